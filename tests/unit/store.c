#include <math.h>
#include <semaphore.h>
#include <string.h>

#include "base/codec.h"
#include "base/memory.h"
#include "base/random.h"
#include "ledger.h"
#include "support.h"

enum { LARGE = 300000 }; /* doubles: enough for several pieces */

static ledger book;

static void create(int name, size_t count) {
    const fg_value model = ledger_model(count);
    assert_ok(ledger_write(&book, ledger_create(&book, name, &model)));
}

static void clamp(int name, size_t start, size_t count, double value) {
    const fg_value edit = ledger_clamp(start, count, value);
    assert_ok(ledger_write(&book, ledger_edit(&book, name, &edit)));
}

static void keep_reply(const char *key, fg_value reply) {
    store_write write = {.change = STORE_NO_CHANGE, .name = "unused", .key = key, .reply = &reply};
    store_submit(book.journal, &write);
    ck_assert_int_eq(write.call.error.status, FG_OK);
}

static fg_value history(const char *name, uint64_t before, size_t limit) {
    store_read read = {.subject = name, .before = before, .limit = limit, .arena = &arena};
    store_read_history(book.journal, &read);
    ck_assert_int_eq(read.call.error.status, FG_OK);
    return read.answer;
}

static void take_random_step(fg_random *random, size_t count) {
    const int name = (int)fg_random_below(random, LEDGER_NAMES);
    const store_graph *source = &book.expected[fg_random_below(random, LEDGER_NAMES)];
    const size_t choice = fg_random_below(random, 100);
    if (choice < 8 && source->graph) {
        assert_ok(ledger_write(&book, ledger_fork(&book, name, source)));
    } else if (choice < 9 || !book.expected[name].graph) {
        create(name, count);
    } else if (choice < 10) {
        assert_ok(ledger_write(&book, ledger_delete(&book, name)));
    } else if (choice < 12) {
        ledger_reopen(&book, book.folder);
    } else {
        const size_t length = 1 + fg_random_below(random, count);
        clamp(name, fg_random_below(random, count - length + 1), length, (double)choice);
    }
}

START_TEST(any_run_of_writes_is_there_after_reopening_and_leaves_no_litter) {
    fg_random random = fg_random_seeded((uint64_t)_i);
    for (int step = 0; step < 300; step++) {
        take_random_step(&random, 8000);
    }
    ledger_reopen(&book, book.folder);
    for (int name = 0; name < LEDGER_NAMES; name++) {
        assert_ok(ledger_write(&book, ledger_delete(&book, name)));
    }
    ledger_reopen(&book, book.folder);
    ck_assert_int_eq(ledger_query(&book, "SELECT count(*) FROM entries"), 0);
}

START_TEST(snapshots_keep_the_journal_short) {
    create(0, 10);
    for (int i = 0; i < 1500; i++) {
        clamp(0, (size_t)i % 10, 1, i);
    }
    ledger_await(&book, "SELECT count(*) < 600 FROM entries");
    ck_assert_int_lt(ledger_query(&book, "SELECT count(*) FROM history"), STORE_HISTORY_KEPT + 32);
    const fg_value kept = history(book.expected[0].name, 0, SIZE_MAX);
    ck_assert_uint_eq(kept.length, STORE_HISTORY_KEPT);
    const double oldest = fg_field(&kept.items[kept.length - 1], "revision")->number;
    ck_assert_uint_eq(history(book.expected[0].name, (uint64_t)oldest, SIZE_MAX).length, 0);
    ledger_reopen(&book, book.folder);
}

START_TEST(a_long_line_of_forks_is_compacted_too) {
    create(0, 2000);
    for (int i = 0; i < 200; i++) {
        clamp(i % 2, 0, 2000, i);
        clamp(i % 2, 0, 1000, -i);
        ledger_await(&book, "SELECT max(spent - allowed) <= 0 FROM graphs");
        assert_ok(ledger_write(&book, ledger_fork(&book, 1 - i % 2, &book.expected[i % 2])));
    }
    ck_assert_int_lt(ledger_query(&book, "SELECT count(*) FROM entries"), 50);
    ledger_reopen(&book, book.folder);
}

START_TEST(a_fork_shares_disk_and_memory_with_its_source) {
    create(0, LARGE);
    clamp(0, 0, LARGE, 1);
    ledger_await(&book, "SELECT count(*) = 1 FROM entries");
    const int64_t pages = ledger_query(&book, "PRAGMA page_count");
    assert_ok(ledger_write(&book, ledger_fork(&book, 1, &book.expected[0])));
    assert_ok(ledger_write(&book, ledger_fork(&book, 2, &book.expected[0])));
    assert_ok(ledger_write(&book, ledger_delete(&book, 0)));
    ledger_reopen(&book, book.folder);
    ck_assert_int_le(ledger_query(&book, "PRAGMA page_count"), pages);
    ck_assert_ptr_eq(book.loaded[1].graph, book.loaded[2].graph);
}

START_TEST(a_fork_of_a_revision_that_has_left_the_store_is_written_whole) {
    create(0, 5);
    clamp(0, 1, 3, 7);
    const store_write fork = ledger_fork(&book, 1, &book.expected[0]);
    create(0, 9);
    assert_ok(ledger_write(&book, fork));
    ledger_reopen(&book, book.folder);
}

START_TEST(the_file_shrinks_when_a_graph_goes) {
    const fg_value edit = ledger_clamp(0, 10 * (size_t)LARGE, 1);
    create(0, 10 * (size_t)LARGE);
    assert_ok(ledger_write(&book, ledger_edit(&book, 0, &edit)));
    ck_assert_int_gt(ledger_query(&book, "PRAGMA page_count"), 5000);
    assert_ok(ledger_write(&book, ledger_delete(&book, 0)));
    ledger_await(&book, "SELECT page_count < 1100 FROM pragma_page_count");
}

static void wait_for_semaphore(store_call *call) {
    sem_wait(call->user);
}

static void post_semaphore(store_call *call) {
    sem_post(call->user);
}

START_TEST(a_failed_write_takes_down_those_built_on_it_and_no_others) {
    create(0, 3);
    create(1, 3);
    const fg_value edit = ledger_clamp(0, 3, 1);
    fg_value endless = fg_list(&endless, 1);
    store_write writes[] = {ledger_edit(&book, 0, &edit), ledger_edit(&book, 1, &edit),
                            ledger_edit(&book, 0, &edit)};
    writes[0].edit = &endless;
    writes[2].base++;
    writes[2].revision++;

    sem_t gate;
    sem_t finished;
    sem_init(&gate, 0, 0);
    sem_init(&finished, 0, 0);
    store_read holdup = {{.done = wait_for_semaphore, .user = &gate}, "key", .arena = &arena};
    store_find_reply(book.journal, &holdup);
    for (size_t i = 0; i < FG_LENGTH(writes); i++) {
        writes[i].call = (store_call){.done = post_semaphore, .user = &finished};
        store_submit(book.journal, &writes[i]);
    }
    sem_post(&gate);
    for (size_t i = 0; i < FG_LENGTH(writes); i++) {
        sem_wait(&finished);
    }
    assert_refused(ledger_settle(&book, &writes[0]), FG_INVALID, "too deeply");
    assert_ok(ledger_settle(&book, &writes[1]));
    assert_refused(ledger_settle(&book, &writes[2]), FG_STORAGE, "builds on revision 2");
    ledger_reopen(&book, book.folder);
}

START_TEST(a_reply_keeps_every_bit) {
    fg_random random = fg_random_seeded(1);
    uint64_t *bits = FG_TAKE(&arena, uint64_t, LARGE);
    for (size_t i = 0; i < LARGE; i++) {
        bits[i] = fg_random_bits(&random);
    }
    const fg_value items[] = {json("{'a': [true, false, null, '', '\xC3\xA9', {}, []]}"),
                              fg_tensor((double *)bits, 2, (size_t[]){LARGE / 3, 3}),
                              fg_number(-0.0), fg_number(-INFINITY)};
    const fg_value reply = fg_list(items, FG_LENGTH(items));
    keep_reply("key", reply);
    ledger_reopen(&book, book.folder);
    const fg_value found = ledger_reply(&book, "key");
    ck_assert(fg_value_equal(&found, &reply));
    ck_assert_mem_eq(found.items[1].numbers, bits, LARGE * sizeof *bits);
    ck_assert(signbit(found.items[2].number));
    ck_assert_int_eq(ledger_reply(&book, "other").kind, FG_NULL);
}

START_TEST(only_what_fits_a_byte_exactly_is_narrowed) {
    const double odd_ones[] = {-1, 128, -128, 0.5, -0.0, -NAN, INFINITY};
    const double numbers[] = {0, 127, -127, NAN, odd_ones[_i]};
    const fg_value tensor = fg_tensor(numbers, 1, (size_t[]){FG_LENGTH(numbers)});
    fg_byte_sink sink = {.buffer = FG_TAKE(&arena, char, 256), .capacity = 256};
    fg_value decoded;
    assert_ok(fg_encode(&tensor, &sink, &context.error));
    assert_ok(fg_decode(sink.buffer, sink.buffered, &arena, &decoded));
    ck_assert_mem_eq(decoded.numbers, numbers, sizeof numbers);
    ck_assert_int_eq(sink.buffered < sizeof numbers, _i == 0);
}

START_TEST(replies_expire_by_age_and_by_bulk) {
    keep_reply("old", fg_number(1));
    keep_reply("small", fg_number(2));
    keep_reply("large", ledger_clamp(0, LARGE, 0));
    ledger_query(&book, "UPDATE replies SET time = time - 86400001 WHERE key = 'old'");
    ck_assert_int_eq(ledger_reply(&book, "old").kind, FG_NULL);

    /* Stands for the shelf's limit in later replies. */
    keep_reply("later", ledger_clamp(0, 3000, 0));
    ledger_query(&book, "UPDATE replies SET position = position + (256 << 20) WHERE key = 'later'");
    keep_reply("last large", ledger_clamp(0, 3000, 0));
    keep_reply("last small", fg_number(3));
    ck_assert_int_eq(ledger_reply(&book, "large").kind, FG_NULL);
    ck_assert_int_eq(ledger_reply(&book, "small").kind, FG_NUMBER);
    ck_assert_int_eq(ledger_query(&book, "SELECT count(*) FROM replies"), 4);
    ck_assert_int_eq(ledger_query(&book, "SELECT count(*) FROM pieces"), 0);
}

START_TEST(history_is_paged_newest_first_on_disk_and_in_memory) {
    assert_ok(ledger_open(&book, _i ? book.folder : NULL));
    create(0, 3);
    clamp(0, 0, 1, 1);
    store_write deletion = ledger_delete(&book, 0);
    deletion.actor = "lab";
    assert_ok(ledger_write(&book, deletion));

    const fg_value newest = history("0", 0, 2);
    ck_assert_uint_eq(newest.length, 2);
    ck_assert_str_eq(fg_field(&newest.items[0], "actor")->text, "lab");
    ck_assert_uint_eq(strlen(fg_field(&newest.items[0], "time")->text),
                      strlen("2000-01-01T00:00:00.000Z"));
    const fg_value oldest = history("0", 2, 10);
    ck_assert_uint_eq(oldest.length, 1);
    ck_assert_double_eq(fg_field(&oldest.items[0], "revision")->number, 1);
    ck_assert_uint_eq(history("1", 0, 10).length, 0);
}

START_TEST(a_backup_can_be_opened_and_is_never_overwritten) {
    create(0, LARGE);
    clamp(0, 0, LARGE, 1);
    keep_reply("key", fg_number(1));
    const char *copy = fg_arena_printf(&arena, "%s/backups/first", book.folder);
    assert_ok(store_backup(book.folder, copy, &context.error));
    assert_refused(store_backup(book.folder, copy, &context.error), FG_STORAGE, "already");
    assert_refused(store_backup(book.folder, book.folder, &context.error), FG_STORAGE, "in use");
    ledger_reopen(&book, copy);
    ck_assert_int_eq(ledger_reply(&book, "key").kind, FG_NUMBER);
}

static const char *const damage[][2] = {
    {"UPDATE pieces SET bytes = zeroblob(length(bytes))", "checksum"},
    {"DELETE FROM pieces WHERE id = (SELECT min(id) FROM pieces)", "checksum"},
    {"UPDATE entries SET size = 1", "wrong size"},
    {"DELETE FROM entries WHERE parent IS NULL", "missing"},
    {"DELETE FROM graphs", "belongs to no graph"},
    {"PRAGMA application_id = 1", "not one that factord wrote"},
    {"PRAGMA user_version = 99", "format 99"},
};

START_TEST(damage_is_named) {
    create(0, LARGE);
    clamp(0, 0, LARGE, 1);
    ledger_await(&book, "SELECT count(*) = 1 FROM entries");
    clamp(0, 0, 1, 2);
    ledger_close(&book);
    ledger_query(&book, damage[_i][0]);
    assert_refused(ledger_open(&book, book.folder), FG_STORAGE, damage[_i][1]);
    ck_assert_ptr_nonnull(strstr(context.error.detail, book.folder));
}

START_TEST(an_encoding_that_is_cut_short_is_refused) {
    const fg_value document =
        json("{'a': [[1, 2], [3, 4.5]], 'c': [1], 'b': ['text', 5, true],"
             " 'd': [{'x': 1, 'y': {}}, {'x': [2], 'y': null}, {'y': 3, 'x': 4}]}");
    fg_byte_sink sink = {.buffer = FG_TAKE(&arena, char, 256), .capacity = 256};
    assert_ok(fg_encode(&document, &sink, &context.error));
    fg_value decoded;
    for (size_t length = 0; length < sink.buffered; length++) {
        const char *start = fg_arena_copy(&arena, sink.buffer, length, 1);
        assert_refused(fg_decode(start, length, &arena, &decoded), FG_STORAGE, "damaged");
    }
    assert_ok(fg_decode(sink.buffer, sink.buffered, &arena, &decoded));
    ck_assert(fg_value_equal(&decoded, &document));
}

static void start(void) {
    ledger_start(&book);
}

static void finish(void) {
    ledger_finish(&book);
}

void add_tests(TCase *tests) {
    tcase_add_checked_fixture(tests, start, finish);
    tcase_add_loop_test(tests, any_run_of_writes_is_there_after_reopening_and_leaves_no_litter, 0,
                        3);
    tcase_add_test(tests, snapshots_keep_the_journal_short);
    tcase_add_test(tests, a_long_line_of_forks_is_compacted_too);
    tcase_add_test(tests, a_fork_shares_disk_and_memory_with_its_source);
    tcase_add_test(tests, a_fork_of_a_revision_that_has_left_the_store_is_written_whole);
    tcase_add_test(tests, the_file_shrinks_when_a_graph_goes);
    tcase_add_test(tests, a_failed_write_takes_down_those_built_on_it_and_no_others);
    tcase_add_test(tests, a_reply_keeps_every_bit);
    tcase_add_loop_test(tests, only_what_fits_a_byte_exactly_is_narrowed, 0, 7);
    tcase_add_test(tests, replies_expire_by_age_and_by_bulk);
    tcase_add_loop_test(tests, history_is_paged_newest_first_on_disk_and_in_memory, 0, 2);
    tcase_add_test(tests, a_backup_can_be_opened_and_is_never_overwritten);
    tcase_add_loop_test(tests, damage_is_named, 0, FG_LENGTH(damage));
    tcase_add_test(tests, an_encoding_that_is_cut_short_is_refused);
}
