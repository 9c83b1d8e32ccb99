/* Errors, budgets, arenas, the cache, the pool, and small dense algebra. */
#include <math.h>
#include <stdatomic.h>

#include "base/cache.h"
#include "base/memory.h"
#include "base/parallel.h"
#include "base/random.h"
#include "math/dense.h"
#include "math/special.h"
#include "support.h"

START_TEST(a_pointer_is_escaped_and_built_from_the_inside) {
    fg_error error;
    fg_in_field(
        &error, "data",
        fg_in_field(&error, "a/b~", fg_in_item(&error, 3, FG_FAIL(&error, FG_INVALID, "bad"))));
    ck_assert_str_eq(error.pointer, "/data/a~1b~0/3");
}
END_TEST

START_TEST(a_detail_never_holds_half_a_character) {
    fg_error error;
    fg_error_set(&error, FG_INVALID, "<%.4s>", "\xC3\xA9\xE2\x82\xAC");
    ck_assert_str_eq(error.detail, "<\xC3\xA9>");
}
END_TEST

START_TEST(memory_that_could_never_fit_is_told_from_memory_in_use) {
    fg_context small;
    fg_context_init(&small);
    small.budget = fg_budget_new(10000);
    fg_arena first;
    fg_arena second;
    fg_arena_init(&first, &small);
    fg_arena_init(&second, &small);
    ck_assert_ptr_nonnull(FG_TAKE(&first, char, 6000));
    ck_assert_ptr_null(FG_TAKE(&second, char, 6000));
    ck_assert_int_eq(second.status, FG_OVERLOADED);
    ck_assert_ptr_null(FG_TAKE(&first, char, 6000));
    ck_assert_int_eq(first.status, FG_TOO_EXPENSIVE);
    fg_arena_free(&first);
    fg_arena_free(&second);
    ck_assert_ptr_null(FG_TAKE(&second, double, SIZE_MAX / 4));
    ck_assert_uint_eq(fg_budget_used(small.budget), 0);
    fg_budget_free(small.budget);
}
END_TEST

START_TEST(a_cleared_arena_holds_as_much_again_without_growing) {
    fg_arena turn;
    fg_arena_init(&turn, &context);
    size_t held[6];
    for (size_t i = 0; i < FG_LENGTH(held); i++) {
        fg_arena_clear(&turn);
        double *ones = FG_TAKE(&turn, double, 50000);
        fg_fill(50000, 1, ones);
        for (size_t count = 1; count < 9000; count *= 3) {
            ck_assert_ptr_nonnull(FG_ZEROS(&turn, double, count));
        }
        ck_assert_double_eq(fg_sum(50000, ones), 50000);
        held[i] = turn.bytes;
    }
    ck_assert_uint_le(held[5], held[0]);
    fg_arena_free(&turn);
}
END_TEST

static bool say_stop(void *user) {
    return --*(int *)user > 0;
}

START_TEST(work_is_deferred_past_the_allowance_and_cancelled_by_the_monitor) {
    context.allowance = 100;
    assert_ok(fg_spend(&context, 60));
    ck_assert_int_eq(fg_spend(&context, 60), FG_DEFERRED);
    int patience = 2;
    context.allowance = INFINITY;
    context.monitor = (fg_monitor){.carry_on = say_stop, .user = &patience};
    assert_ok(fg_spend(&context, 2e6));
    ck_assert_int_eq(fg_spend(&context, 2e6), FG_CANCELLED);
}
END_TEST

START_TEST(the_cache_drops_what_was_used_least_recently) {
    fg_cache *cache = fg_cache_new(250);
    const fg_key keys[] = {fg_key_start("a"), fg_key_start("b"), fg_key_start("c")};
    for (int i = 0; i < 3; i++) {
        void *object = fg_shared_new(&context, 1, NULL);
        fg_cache_keep(cache, keys[i], object, 100);
        fg_release(object);
        fg_release(fg_cache_find(cache, keys[0]));
    }
    for (int i = 0; i < 3; i++) {
        void *found = fg_cache_find(cache, keys[i]);
        ck_assert_int_eq(found != NULL, i != 1);
        fg_release(found);
    }
    fg_cache_free(cache);
}
END_TEST

static void count_visit(void *user, size_t index, int lane) {
    atomic_fetch_add((atomic_int *)user + index, lane < fg_lanes(&context) ? 1 : 1000);
}

START_TEST(the_pool_runs_each_task_once) {
    enum { TASKS = 500, ROUNDS = 200 };
    atomic_int *visits = FG_ZEROS(&arena, atomic_int, TASKS);
    for (int round = 0; round < ROUNDS; round++) {
        fg_parallel(&context, TASKS, count_visit, visits);
    }
    for (int i = 0; i < TASKS; i++) {
        ck_assert_int_eq(visits[i], ROUNDS);
    }
}
END_TEST

/* S = B B' for a random n x rank B whose rows differ in scale by up to 1e12. */
START_TEST(whitening_finds_the_rank_whatever_the_units) {
    enum { N = 5 };
    const size_t rank = (size_t)_i % (N + 1);
    fg_random random = fg_random_seeded((uint64_t)_i);
    double root[N * N];
    for (size_t i = 0; i < N; i++) {
        const double unit = pow(10, 12 * fg_random_uniform(&random) - 6);
        for (size_t j = 0; j < rank; j++) {
            root[i * rank + j] = unit * fg_random_normal(&random);
        }
    }
    double cov[N * N] = {0};
    double transform[N * N];
    double scratch[N * N];
    fg_whitening whitening;
    fg_multiply(N, N, rank, 1, root, FG_AS_IS, root, FG_TRANSPOSED, cov);
    ck_assert(fg_whiten(N, cov, transform, scratch, &whitening));
    ck_assert_uint_eq(whitening.rank, rank);

    double white_root[N * N] = {0};
    double white[N * N] = {0};
    double expected[N * N];
    fg_multiply(N, rank, N, 1, transform, FG_AS_IS, root, FG_AS_IS, white_root);
    fg_multiply(N, N, rank, 1, white_root, FG_AS_IS, white_root, FG_TRANSPOSED, white);
    fg_identity(N, expected);
    fg_fill((N - rank) * N, 0, expected + rank * N);
    assert_close(FG_LENGTH(white), white, expected, 1e-8);
}
END_TEST

START_TEST(an_indefinite_matrix_is_not_whitened) {
    double transform[4];
    double scratch[4];
    fg_whitening whitening;
    ck_assert(!fg_whiten(2, (double[]){1, 2, 2, 1}, transform, scratch, &whitening));
    ck_assert(!fg_whiten(2, (double[]){0, 1e-9, 1e-9, 1}, transform, scratch, &whitening));
}
END_TEST

START_TEST(the_normal_quantile_inverts_the_distribution) {
    const double probabilities[] = {1e-300, 1e-9, 0.025, 0.4999, 0.5, 0.8, 1 - 1e-9};
    for (size_t i = 0; i < FG_LENGTH(probabilities); i++) {
        const double p = probabilities[i];
        ck_assert_double_eq_tol(fg_normal_cdf(fg_normal_quantile(p)) / p, 1, 1e-11);
    }
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, a_pointer_is_escaped_and_built_from_the_inside);
    tcase_add_test(tests, a_detail_never_holds_half_a_character);
    tcase_add_test(tests, memory_that_could_never_fit_is_told_from_memory_in_use);
    tcase_add_test(tests, a_cleared_arena_holds_as_much_again_without_growing);
    tcase_add_test(tests, work_is_deferred_past_the_allowance_and_cancelled_by_the_monitor);
    tcase_add_test(tests, the_cache_drops_what_was_used_least_recently);
    tcase_add_test(tests, the_pool_runs_each_task_once);
    tcase_add_loop_test(tests, whitening_finds_the_rank_whatever_the_units, 0, 60);
    tcase_add_test(tests, an_indefinite_matrix_is_not_whitened);
    tcase_add_test(tests, the_normal_quantile_inverts_the_distribution);
}
