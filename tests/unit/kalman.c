/* The Kalman solver on components built by hand, against dense algebra and finite differences. */
#include <math.h>

#include "base/memory.h"
#include "base/random.h"
#include "kalman_runs.h"
#include "support.h"

static chain_recipe ordinary(int seed, size_t steps, size_t size, size_t height) {
    return (chain_recipe){.seed = (uint64_t)seed,
                          .steps = steps,
                          .size = size,
                          .height = height,
                          .sensors = 1,
                          .prior = 4,
                          .process = 0.5,
                          .noise = 1,
                          .decay = 0.9};
}

static chain_recipe any_structure(int seed) {
    fg_random random = fg_random_seeded((uint64_t)seed);
    const size_t size = 1 + fg_random_below(&random, 5);
    chain_recipe recipe = ordinary(seed, 7, size, 1 + fg_random_below(&random, 3));
    const uint64_t bits = fg_random_bits(&random);
    recipe.sensors = 1 + (bits & 1);
    recipe.missing = bits & 2 ? 0.3 : 0;
    recipe.singular = bits & 4;
    recipe.direct = bits & 8;
    recipe.varying = bits & 16;
    recipe.controlled = bits & 32;
    recipe.undirected = bits & 64;
    recipe.piece_rows = fg_random_below(&random, 4);
    return recipe;
}

START_TEST(any_structure_matches_dense_algebra) {
    assert_solved(any_structure(_i), 1e-11);
}

START_TEST(any_structure_can_be_solved_in_halves) {
    context.isa = (fg_isa)(_i % ((int)fg_isa_best() + 1));
    ck_assert(assert_solved_in_halves_or_declined(any_structure(_i), 1e-11));
}

START_TEST(known_components_of_the_state_are_substituted) {
    chain_recipe recipe = any_structure(_i);
    recipe.clamped = _i % 2 ? 0.15 : 0.7;
    recipe.singular = false;
    assert_solved(recipe, 1e-11);
}

static const size_t sizes[] = {6, 8, 9, 12, 17, 26};

START_TEST(sizes_that_fill_no_vector_are_right) {
    chain_recipe recipe = ordinary(_i, 3, sizes[_i], sizes[_i] / 2 + 1);
    recipe.missing = 0.2;
    assert_solved(recipe, 1e-11);
}

/* In a large state they update the covariance in groups, which those that pin a component break. */
START_TEST(readings_taken_together_are_right) {
    chain_recipe recipe = ordinary(_i, 3, _i % 2 ? 9 : 17, 9);
    recipe.sensors = 2;
    recipe.direct = _i >= 2;
    recipe.noise = recipe.direct ? 0.02 : 1;
    recipe.missing = 0.1;
    assert_solved(recipe, 1e-11);
}

START_TEST(a_transition_that_is_mostly_zeros_is_right) {
    chain_recipe recipe = ordinary(_i, 4, 9 + 4 * (size_t)_i, 2);
    recipe.sparse = true;
    recipe.piece_rows = 2;
    assert_solved(recipe, 1e-11);
}

static const double priors[] = {0, 1e-12, 1e7, 1e12, 1e20, INFINITY};

START_TEST(priors_of_any_width_lose_no_digits) {
    chain_recipe recipe = ordinary(_i, 12, 3, 2);
    recipe.prior = priors[_i];
    recipe.direct = true;
    recipe.gap_end = 1;
    assert_solved(recipe, 1e-10);
}

START_TEST(states_that_hardly_move_lose_no_digits) {
    chain_recipe recipe = ordinary(_i, 30, 1 + _i % 2, 1);
    recipe.decay = 0;
    recipe.sensors = 2;
    recipe.process = _i & 2 ? 1e-16 : 0;
    recipe.prior = _i & 4 ? 1e20 : INFINITY;
    assert_solved(recipe, 1e-11);
}

START_TEST(exact_and_nearly_exact_readings_lose_no_digits) {
    chain_recipe recipe = ordinary(_i, 20, 1 + _i % 3, 1);
    recipe.noise = _i < 3 ? 1e-16 : 0;
    recipe.direct = true;
    recipe.missing = 0.2;
    assert_solved(recipe, 1e-11);
}

static chain_recipe hostile(int seed) {
    static const double scales[] = {1e-16, 1e-10, 1e-5, 1, 1, 1e5, 1e10};
    fg_random random = fg_random_seeded((uint64_t)seed + 1000);
    chain_recipe recipe = any_structure(seed);
    recipe.process = scales[fg_random_below(&random, FG_LENGTH(scales))];
    recipe.prior = priors[fg_random_below(&random, FG_LENGTH(priors))];
    recipe.decay = (double)fg_random_below(&random, 4);
    recipe.singular &= recipe.process == 1;
    return recipe;
}

START_TEST(hostile_scales_are_solved_in_halves_or_declined) {
    assert_solved_in_halves_or_declined(hostile(_i), 1e-7);
}

/* Whatever the scales, the answer is right or there is none. */
START_TEST(hostile_scales_are_solved_or_declined) {
    chain_recipe recipe = hostile(_i);
    recipe.adjoints = true;
    const fg_component component = random_chain(recipe);
    if (_i % 3 == 0) {
        want_adjoints_alone(&component, _i % 2);
    }
    double log_z;
    const fg_status status = solve(&component, &log_z);
    if (status == FG_OK) {
        const answer truth = truth_of(recipe);
        assert_matches(component.problem, log_z, &truth, 1e-7);
        return;
    }
    ck_assert_int_eq(status, FG_DECLINED);
    const fg_problem *untouched = random_chain(recipe).problem;
    for (size_t i = 0; i < untouched->plate_count; i++) {
        ck_assert(adjoints_error(&component.problem->plates[i], &untouched->plates[i].form) == 0);
    }
}

/* Given the origin, a known state tells a link before it 1e16 times too much. In the later recipes
 * another follows, so that the links between the two truly know that much. */
static const int cancelling_seeds[] = {221, 385, 1049};

START_TEST(a_derivative_that_the_origin_cancels_is_found_another_way) {
    chain_recipe recipe = hostile(cancelling_seeds[_i]);
    recipe.clamped = 0.2;
    ck_assert_double_eq(recipe.process, 1e-16);
    assert_solved(recipe, 1e-9);
}

/* Some components are never read, so a matrix's derivative is a sum over their vast variance. */
START_TEST(a_vague_walk_that_is_partly_read_has_the_right_derivatives) {
    chain_recipe recipe = ordinary(_i, 7, 4, 2);
    recipe.decay = 0;
    recipe.direct = true;
    recipe.prior = _i & 1 ? 1e12 : 1e20;
    recipe.process = _i & 2 ? 1 : _i & 4 ? 1e-10 : 0;
    assert_solved(recipe, 1e-10);
}

/* What is never read is a mixture of components, so its vast variance is summed with rounding. */
START_TEST(a_matrix_is_not_learned_across_a_vague_direction) {
    chain_recipe recipe = ordinary(_i, 7, 2, 1);
    recipe.decay = 0;
    recipe.prior = 1e12;
    recipe.adjoints = true;
    const fg_component component = random_chain(recipe);
    double log_z;
    want_adjoints_alone(&component, true);
    assert_refused(solve(&component, &log_z), FG_DECLINED, "a matrix's derivative");
    want_adjoints_alone(&component, false);
    assert_ok(solve(&component, &log_z));
    const answer truth = truth_of(recipe);
    assert_matches(component.problem, log_z, &truth, 1e-9);
}

START_TEST(a_flat_direction_is_declined) {
    chain_recipe recipe = ordinary(_i, 40, 2, 1);
    recipe.prior = INFINITY;
    recipe.decay = 0;
    const fg_component component = random_chain(recipe);
    double log_z;
    assert_refused(solve(&component, &log_z), FG_DECLINED, "first state");
}

START_TEST(a_redundant_exact_reading_is_declined) {
    chain_recipe recipe = ordinary(_i, 5, 2, 3);
    recipe.noise = 0;
    const fg_component component = random_chain(recipe);
    double log_z;
    assert_refused(solve(&component, &log_z), FG_DECLINED, "implied");
}

START_TEST(a_settled_chain_matches_dense_algebra) {
    chain_recipe recipe = ordinary(_i, 150, 1, 1);
    recipe.decay = 0.5;
    recipe.controlled = _i & 1;
    recipe.undirected = _i & 2;
    assert_solved(recipe, 1e-12);
}

/* The answer step by step: a covariance with a copy for each row is never taken for steady. */
static answer without_steady_runs(chain_recipe recipe) {
    const fg_component component = random_chain(recipe);
    answer truth = {recipe, component.problem, 0};
    for (size_t i = 0; i < component.problem->plate_count; i++) {
        fg_plate *plate = &component.problem->plates[i];
        const size_t entries = plate->form.height * plate->form.height;
        double *copies = FG_TAKE(&arena, double, plate->batch.count *entries);
        for (size_t k = 0; k < plate->batch.count * entries; k++) {
            copies[k] = plate->form.cov.data[k % entries];
        }
        plate->form.cov = (fg_rows){copies, entries};
    }
    assert_ok(solve(&component, &truth.log_z));
    return truth;
}

static double work_to_solve(const fg_component *component, double *log_z) {
    const double allowance = 1e15;
    context.allowance = allowance;
    assert_ok(solve(component, log_z));
    return allowance - context.allowance;
}

START_TEST(steady_runs_change_no_answer) {
    chain_recipe recipe = _i < 6 ? ordinary(_i, 0, 1, 1) : any_structure(_i);
    recipe.steps = 2400;
    recipe.size += _i % 7 == 6 ? 6 : 0;
    recipe.decay = 0.7;
    recipe.varying = false;
    recipe.missing /= 1000;
    recipe.piece_rows *= 700;
    recipe.gap_first = 1000;
    recipe.gap_end = 1400;
    recipe.adjoints = _i % 4 == 0;
    context.isa = (fg_isa)(_i % ((int)fg_isa_best() + 1));
    const answer truth = without_steady_runs(recipe);
    const fg_component component = random_chain(recipe);
    double log_z;
    assert_ok(solve(&component, &log_z));
    assert_matches(component.problem, log_z, &truth, 1e-11);
}

static const size_t windows[][2] = {{0, 0}, {0, 1}, {899, 1}, {400, 300}, {790, 60}, {799, 1}};

START_TEST(any_window_of_marginals_is_right) {
    chain_recipe recipe = ordinary(_i, 900, 2, 2);
    recipe.missing = 0.002;
    recipe.gap_first = 800;
    recipe.gap_end = 900;
    const answer truth = without_steady_runs(recipe);
    const fg_component component = random_chain(recipe);
    want_only(&component, windows[_i][0], windows[_i][1]);
    double log_z;
    assert_ok(solve(&component, &log_z));
    assert_matches(component.problem, log_z, &truth, 1e-11);
}

START_TEST(work_follows_what_is_wanted) {
    chain_recipe recipe = ordinary(1, 20000, 4, 2);
    double log_z;
    const fg_component settling = random_chain(recipe);
    const double settled = work_to_solve(&settling, &log_z);
    recipe.missing = 0.1;
    const fg_component unsettled = random_chain(recipe);
    const double everything = work_to_solve(&unsettled, &log_z);
    want_only(&unsettled, 0, 0);
    ck_assert_double_lt(settled, everything / 5);
    ck_assert_double_lt(work_to_solve(&unsettled, &log_z), everything / 2);
}

START_TEST(with_no_prior_and_no_data_there_is_no_z) {
    chain_recipe recipe = ordinary(1, 50, 2, 1);
    recipe.prior = INFINITY;
    recipe.missing = 1;
    const fg_component component = random_chain(recipe);
    want_only(&component, 0, 0);
    fg_outcome outcome = {0};
    assert_ok(fg_kalman_solver.run(&component, NULL, &arena, &outcome));
    ck_assert_pstr_eq(outcome.undefined, "no prior or data determines x");
}

START_TEST(threads_change_no_bit) {
    chain_recipe recipe = ordinary(2, 3000, 9, 2);
    recipe.missing = _i ? 0.1 : 0;
    recipe.adjoints = _i;
    const fg_component alone = random_chain(recipe);
    const fg_component shared = random_chain(recipe);
    answer truth = {recipe, alone.problem, 0};
    double log_z;
    assert_ok(solve(&alone, &truth.log_z));
    context.pool = fg_pool_new(2);
    assert_ok(solve(&shared, &log_z));
    fg_pool_free(context.pool);
    context.pool = NULL;
    assert_matches(shared.problem, log_z, &truth, 0);
}

/* Moves the first entry of a form's array, which in a covariance is on the diagonal. */
static void assert_derivative(const fg_component *component, fg_rows numbers, double expected) {
    const double step = 1e-6;
    double *entry = (double *)numbers.data;
    const double value = *entry;
    double above, below;
    *entry = value + step;
    assert_ok(solve(component, &above));
    *entry = value - step;
    assert_ok(solve(component, &below));
    *entry = value;
    ck_assert_double_eq_tol((below - above) / (2 * step), expected, 1e-5 * (1 + fabs(expected)));
}

START_TEST(adjoints_match_finite_differences) {
    chain_recipe recipe = any_structure(_i);
    const fg_component moved = random_chain(recipe);
    recipe.adjoints = true;
    const fg_component component = random_chain(recipe);
    double log_z;
    assert_ok(solve(&component, &log_z));
    for (size_t i = 0; i < moved.problem->plate_count; i++) {
        const fg_form *form = &moved.problem->plates[i].form;
        const fg_form *adjoints = &component.problem->plates[i].form;
        assert_derivative(&moved, form->offset, *adjoints->d_offset.data);
        assert_derivative(&moved, form->cov, *adjoints->d_cov.data);
        for (int port = form->child + 1; port < form->port_count; port++) {
            assert_derivative(&moved, form->ports[port].matrix,
                              *adjoints->ports[port].d_matrix.data);
        }
    }
}

START_TEST(any_allocation_may_fail) {
    chain_recipe recipe = ordinary(3, 500, 9, 9); /* which is cut in halves */
    recipe.missing = 0.001;
    recipe.adjoints = true;
    const fg_component component = random_chain(recipe);
    want_only(&component, 400, 100);
    fg_budget *whole = context.budget;
    fg_status status = FG_OVERLOADED;
    for (size_t bytes = 0; status != FG_OK; bytes += 4096 + bytes / 16) {
        double log_z;
        context.budget = fg_budget_new(bytes);
        status = solve(&component, &log_z);
        ck_assert(status == FG_OK || status == FG_OVERLOADED || status == FG_TOO_EXPENSIVE);
        ck_assert_uint_eq(fg_budget_used(context.budget), 0);
        fg_budget_free(context.budget);
    }
    context.budget = whole;
}

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, any_structure_matches_dense_algebra, 0, 80);
    tcase_add_loop_test(tests, any_structure_can_be_solved_in_halves, 0, 40);
    tcase_add_loop_test(tests, known_components_of_the_state_are_substituted, 0, 30);
    tcase_add_loop_test(tests, sizes_that_fill_no_vector_are_right, 0, FG_LENGTH(sizes));
    tcase_add_loop_test(tests, readings_taken_together_are_right, 0, 4);
    tcase_add_loop_test(tests, a_transition_that_is_mostly_zeros_is_right, 0, 3);
    tcase_add_loop_test(tests, priors_of_any_width_lose_no_digits, 0, FG_LENGTH(priors));
    tcase_add_loop_test(tests, states_that_hardly_move_lose_no_digits, 0, 8);
    tcase_add_loop_test(tests, exact_and_nearly_exact_readings_lose_no_digits, 0, 6);
    tcase_add_loop_test(tests, hostile_scales_are_solved_or_declined, 0, 200);
    tcase_add_loop_test(tests, hostile_scales_are_solved_in_halves_or_declined, 0, 100);
    tcase_add_loop_test(tests, a_vague_walk_that_is_partly_read_has_the_right_derivatives, 0, 6);
    tcase_add_loop_test(tests, a_derivative_that_the_origin_cancels_is_found_another_way, 0,
                        FG_LENGTH(cancelling_seeds));
    tcase_add_loop_test(tests, a_matrix_is_not_learned_across_a_vague_direction, 0, 3);
    tcase_add_loop_test(tests, a_flat_direction_is_declined, 0, 3);
    tcase_add_loop_test(tests, a_redundant_exact_reading_is_declined, 0, 3);
    tcase_add_loop_test(tests, a_settled_chain_matches_dense_algebra, 0, 4);
    tcase_add_loop_test(tests, steady_runs_change_no_answer, 0, 30);
    tcase_add_loop_test(tests, any_window_of_marginals_is_right, 0, FG_LENGTH(windows));
    tcase_add_test(tests, work_follows_what_is_wanted);
    tcase_add_test(tests, with_no_prior_and_no_data_there_is_no_z);
    tcase_add_loop_test(tests, threads_change_no_bit, 0, 2);
    tcase_add_loop_test(tests, adjoints_match_finite_differences, 0, 20);
    tcase_add_test(tests, any_allocation_may_fail);
}
