/* This program's own pwrite64, fsync and fdatasync take the place of the C library's, for SQLite
 * too. They count down to a fault, and note what has been written but not flushed. */
#include <errno.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "ledger.h"
#include "support.h"

enum { COUNT = 40000, SMALL = 1500 }; /* doubles: clamping COUNT makes a snapshot due */

static ledger book;

static atomic_long calls_to_fault; /* 0: no fault is planned */
static atomic_bool lasting, faulted;
static atomic_int unflushed = -1; /* the file that was last written, until it is flushed */

static void plan_fault(long call, bool for_good) {
    faulted = false;
    lasting = for_good;
    calls_to_fault = call;
}

/* Says whether the fault happened. */
static bool mend_disk(void) {
    calls_to_fault = 0;
    lasting = false;
    return faulted;
}

static bool fails(int cause) {
    const bool now = (calls_to_fault > 0 && --calls_to_fault == 0) || (lasting && faulted);
    if (now) {
        faulted = true;
        errno = cause;
    }
    return now;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the library's are reserved */
ssize_t pwrite64(int file, const void *bytes, size_t length, off64_t offset) {
    unflushed = file;
    return fails(ENOSPC) ? -1 : syscall(SYS_pwrite64, file, bytes, length, offset);
}

/* Nothing here outlives the machine, so it need not really flush. */
int fdatasync(int file) {
    if (fails(EIO)) {
        return -1;
    }
    atomic_compare_exchange_strong(&unflushed, &file, -1);
    return 0;
}

int fsync(int file) {
    return fdatasync(file);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

/* Leaves graph 0, and graph 1 as an edited fork of it. */
static void populate(void) {
    const fg_value model = ledger_model(COUNT);
    const fg_value edit = ledger_clamp(0, SMALL, 1);
    assert_ok(ledger_write(&book, ledger_create(&book, 0, &model)));
    assert_ok(ledger_write(&book, ledger_fork(&book, 1, &book.expected[0])));
    assert_ok(ledger_write(&book, ledger_edit(&book, 1, &edit)));
}

enum { REPLACE, EDIT, FORK, DELETE, KINDS_OF_WRITE };

static store_write plan_write(int kind, const fg_value *model, const fg_value *edit) {
    switch (kind) {
    case REPLACE:
        return ledger_create(&book, 1, model);
    case EDIT:
        return ledger_edit(&book, 1, edit);
    case FORK:
        return ledger_fork(&book, 2, &book.expected[1]);
    default:
        return ledger_delete(&book, 1);
    }
}

START_TEST(a_write_happens_whole_or_not_at_all_whichever_disk_call_fails) {
    const fg_value model = ledger_model(7);
    const fg_value edit = ledger_clamp(SMALL, SMALL, 2);
    long refusals = 0;
    for (bool met_fault = true; met_fault;) {
        ledger_start(&book);
        populate();
        store_write write = plan_write(_i / 2, &model, &edit);
        write.key = "key";
        write.reply = &model;
        plan_fault(refusals + 1, _i % 2);
        const fg_status status = ledger_write(&book, write);
        met_fault = mend_disk();
        ck_assert_int_eq(status, met_fault ? FG_STORAGE : FG_OK);
        refusals += met_fault;

        assert_ok(ledger_write(&book, ledger_edit(&book, 0, &edit)));
        ledger_reopen(&book, book.folder);
        ck_assert_int_eq(ledger_reply(&book, "key").kind, met_fault ? FG_NULL : FG_RECORD);
        ledger_finish(&book);
    }
    ck_assert_int_eq(refusals, 2); /* a small commit is one write and one flush */
}

/* The disk fails for good at some point in a large write, its snapshot or the final checkpoint. */
START_TEST(nothing_is_lost_whenever_the_disk_fills) {
    const fg_value edit = ledger_clamp(0, COUNT, 2);
    long call = 1;
    for (bool met_fault = true; met_fault; call += 3) {
        ledger_start(&book);
        populate();
        plan_fault(call, true);
        store_write write = ledger_edit(&book, 1, &edit);
        if (ledger_write(&book, write) == FG_OK) {
            while (!faulted && ledger_query(&book, "SELECT max(spent > allowed) FROM graphs")) {
                usleep(200);
            }
        }
        ledger_close(&book);
        met_fault = mend_disk();
        const int64_t stored = ledger_query(&book, "SELECT revision FROM graphs WHERE name = '1'");
        ck_assert_int_ge(stored, (int64_t)book.expected[1].revision);
        if (stored > (int64_t)book.expected[1].revision) { /* written, but its flush failed */
            write = ledger_edit(&book, 1, &edit);
            ledger_settle(&book, &write);
        }
        ledger_reopen(&book, book.folder);
        ledger_finish(&book);
    }
    ck_assert_int_gt(call, 100);
}

START_TEST(a_store_that_could_not_be_created_can_be_later) {
    ledger_start(&book);
    long call = 1;
    for (bool met_fault = true; met_fault; call++) {
        const char *folder = fg_arena_printf(&arena, "%s/%ld", book.folder, call);
        ledger_close(&book);
        plan_fault(call, true);
        const fg_status status = ledger_open(&book, folder);
        ledger_close(&book);
        met_fault = mend_disk();
        ck_assert(status == FG_OK || status == FG_STORAGE);
        ledger_reopen(&book, folder);
    }
    ck_assert_int_gt(call, 10);
    ledger_finish(&book);
}

typedef struct {
    sem_t given;
    int unflushed;
} acknowledgement;

/* On the journal's thread, which may go straight on to pad the log. */
static void acknowledge(store_call *call) {
    acknowledgement *seen = call->user;
    seen->unflushed = unflushed;
    sem_post(&seen->given);
}

/* A power cut loses what was not flushed. */
START_TEST(a_write_is_flushed_before_it_is_acknowledged) {
    acknowledgement seen;
    sem_init(&seen.given, 0, 0);
    ledger_start(&book);
    populate();
    for (int i = 0; i < 20; i++) {
        const fg_value edit = ledger_clamp(0, 1, i);
        store_write write = ledger_edit(&book, 0, &edit);
        write.call = (store_call){.done = acknowledge, .user = &seen};
        unflushed = INT32_MAX;
        store_submit(book.journal, &write);
        sem_wait(&seen.given);
        assert_ok(ledger_settle(&book, &write));
        ck_assert_int_eq(seen.unflushed, -1);
    }
    ledger_finish(&book);
    sem_destroy(&seen.given);
}

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, a_write_happens_whole_or_not_at_all_whichever_disk_call_fails, 0,
                        2 * KINDS_OF_WRITE);
    tcase_add_test(tests, nothing_is_lost_whenever_the_disk_fills);
    tcase_add_test(tests, a_store_that_could_not_be_created_can_be_later);
    tcase_add_test(tests, a_write_is_flushed_before_it_is_acknowledged);
}
