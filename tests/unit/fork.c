/* Calls side by side, with and without a second thread. */
#include "base/fork.h"

#include "support.h"

static void add_pool(int threads) {
    context.pool = threads > 0 ? fg_pool_new(threads) : NULL;
}

static fg_status fork_and_drop_pool(fg_branch *branch, void *user) {
    const fg_status status = fg_fork(&context, branch, user);
    fg_pool_free(context.pool);
    context.pool = NULL;
    return status;
}

static fg_status spend_by_index(void *user, size_t index, fg_context *own) {
    (void)user;
    return fg_spend(own, 100 * (double)(index + 1));
}

START_TEST(the_caller_pays_for_all_the_work) {
    add_pool(_i);
    context.allowance = 1000;
    assert_ok(fork_and_drop_pool(spend_by_index, NULL));
    ck_assert_double_eq(context.allowance, 700);
}

static fg_status fail_from(void *first, size_t index, fg_context *own) {
    return index < *(size_t *)first ? FG_OK
                                    : FG_FAIL(&own->error, FG_INVALID, "branch %zu fails", index);
}

START_TEST(the_first_failure_is_the_callers) {
    size_t first = (size_t)_i / 2;
    add_pool(_i % 2);
    assert_refused(fork_and_drop_pool(fail_from, &first), FG_INVALID,
                   first == 0 ? "branch 0" : "branch 1");
}

static bool give_up(void *user) {
    (void)user;
    return false;
}

static fg_status go_on_for_ever(void *user, size_t index, fg_context *own) {
    (void)user;
    (void)index;
    for (;;) {
        FG_TRY(fg_spend(own, 1e5));
    }
}

START_TEST(cancelling_the_caller_ends_every_branch) {
    add_pool(_i);
    context.monitor.carry_on = give_up;
    assert_refused(fork_and_drop_pool(go_on_for_ever, NULL), FG_CANCELLED, "cancelled");
}

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, the_caller_pays_for_all_the_work, 0, 2);
    tcase_add_loop_test(tests, the_first_failure_is_the_callers, 0, 4);
    tcase_add_loop_test(tests, cancelling_the_caller_ends_every_branch, 0, 2);
}
