/* Lists of pairs against plain arrays. */
#include "infer/terms/pairs.h"

#include "base/random.h"
#include "support.h"

static bool holds(const fg_pairs *list, const fg_index_pair *expected, uint32_t index) {
    const fg_index_pair found = fg_pair_at(list, index);
    return found.first == expected[index].first && found.second == expected[index].second;
}

/* Runs break at every pair, now and then, or hardly ever. */
START_TEST(a_list_gives_back_what_was_added) {
    static const uint32_t counts[] = {1, 32, 1024, 1025, 1056, 16384, 40001};
    static const size_t mean_runs[] = {1, 40, 100000};
    const uint32_t count = counts[_i / 3];
    fg_random random = fg_random_seeded(_i);
    fg_index_pair *expected = FG_TAKE(&arena, fg_index_pair, count);
    fg_pairs list;
    fg_pair_writer writer = fg_pairs_begin(&arena, count, &list);
    fg_index_pair next = {0};
    bool right = true;
    for (uint32_t i = 0; i < count && right; i++, next.second++) {
        if (fg_random_below(&random, mean_runs[_i % 3]) == 0) {
            ++*(fg_random_below(&random, 2) ? &next.first : &next.second);
        }
        expected[i] = next;
        right =
            fg_pairs_add(&writer, next.first, next.second) == FG_OK && holds(&list, expected, i);
    }
    for (uint32_t i = 0; i < count && right; i++) {
        right = holds(&list, expected, i);
    }
    for (uint32_t i = count, end = count; i-- > 0 && right;) {
        end = i + 1 < count && expected[i + 1].first != expected[i].first ? i + 1 : end;
        right = i % 97 > 0 || fg_pairs_run_end(&list, i, count) == end;
    }
    ck_assert(right);
}
END_TEST

START_TEST(a_run_takes_under_a_byte_a_pair) {
    enum { COUNT = 100000 };
    const size_t before = arena.bytes;
    fg_pairs list;
    fg_pair_writer writer = fg_pairs_begin(&arena, COUNT, &list);
    for (uint32_t i = 0; i < COUNT; i++) {
        fg_pairs_add(&writer, 7, i);
    }
    assert_ok(arena.status);
    ck_assert_uint_lt(arena.bytes - before, COUNT);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, a_list_gives_back_what_was_added, 0, 7 * 3);
    tcase_add_test(tests, a_run_takes_under_a_byte_a_pair);
}
