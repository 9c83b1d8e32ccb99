/* The kernel lets go of a corked reply only after 200 ms, so a forgotten cork would just be slow.
 */
#include "server/burst.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <unistd.h>

#include "support.h"

enum { SOCKETS = 20 * BURST_REPLIES + 1 };

static bool is_corked(int link) {
    int corked = 0;
    ck_assert_int_eq(getsockopt(link, IPPROTO_TCP, TCP_CORK, &corked, &(socklen_t){sizeof corked}),
                     0);
    return corked;
}

START_TEST(a_lone_reply_is_not_held_and_no_other_stays_held) {
    burst replies = {.sender = _i ? sender_start() : NULL};
    int links[SOCKETS];
    for (size_t i = 0; i < SOCKETS; i++) {
        links[i] = socket(AF_INET, SOCK_STREAM, 0);
    }
    for (size_t i = 0; i < SOCKETS; i++) {
        burst_add(&replies, links[i], 100);
        ck_assert(is_corked(links[i]) == (i > 0));
    }
    burst_end(&replies);
    sender_stop(replies.sender);
    for (size_t i = 0; i < SOCKETS; i++) {
        ck_assert(!is_corked(links[i]));
        close(links[i]);
    }
}

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, a_lone_reply_is_not_held_and_no_other_stays_held, 0, 2);
}
