/* Sparse Gaussian elimination on random networks, against dense algebra. */
#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "infer/gaussian/multipliers.h"
#include "random_system.h"
#include "support.h"

static const double tolerance = 1e-7;

static void assert_near(double got, double expected) {
    assert_close(1, &got, &expected, tolerance);
}

static bool wants(void *user, uint32_t index) {
    return index % ((const model *)user)->wanted_one_in == 0;
}

static void check_node(void *user, uint32_t node, const double *mean, const double *cov,
                       size_t stride) {
    model *m = user;
    const size_t first = m->first_unknown[node];
    for (size_t i = 0; i < m->sizes[node]; i++) {
        assert_near(mean[i] * m->unit[first + i], m->truth.mean[first + i]);
        for (size_t j = 0; j < m->sizes[node]; j++) {
            assert_near(cov[i * stride + j] * m->unit[first + i] * m->unit[first + j],
                        m->truth.cov[(first + i) * m->unknowns + first + j]);
        }
    }
    m->nodes_checked += wants(m, node);
}

static void check_term(void *user, uint32_t term, const fg_linear_posterior *posterior,
                       const double *cov) {
    model *m = user;
    size_t columns[MOST_EDGES * MOST_SIZE];
    const size_t width = columns_of(m, term, columns);
    const size_t first = m->first_row[term];
    const size_t height = m->first_row[term + 1] - first;
    assert_close(height, posterior->multiplier, &m->truth.multiplier[first], tolerance);
    for (size_t i = 0; i < height; i++) {
        assert_close(height, &posterior->complement[i * height],
                     &m->truth.complement[(first + i) * m->rows + first], tolerance);
        for (size_t j = 0; j < width; j++) {
            assert_near(posterior->mean[j] * m->unit[columns[j]], m->truth.mean[columns[j]]);
            assert_near(posterior->cross[i * width + j] * m->unit[columns[j]],
                        m->truth.cross[(first + i) * m->unknowns + columns[j]]);
        }
    }
    for (size_t i = 0; i < width * width; i++) {
        const size_t row = columns[i / width];
        const size_t column = columns[i % width];
        assert_near(cov[i] * m->unit[row] * m->unit[column],
                    m->truth.cov[row * m->unknowns + column]);
    }
    m->terms_checked++;
}

static void check_solution(const model *m, const fg_solution *solution) {
    ck_assert_uint_eq(solution->flat_node & solution->redundant_term & solution->impossible_term,
                      FG_NOTHING);
    double log_z = solution->log_z;
    for (uint32_t term = 0; term < m->network.term_count; term++) {
        log_z += m->whitenings[term].log_det;
    }
    for (size_t j = 0; j < m->unknowns; j++) {
        assert_near(solution->means[j] * m->unit[j], m->truth.mean[j]);
        log_z += log(m->unit[j]);
    }
    assert_near(log_z, m->truth.log_z);
}

/* One system is solved for its means, for a few marginals, and for everything. */
static void check_model(model *m, const fg_sparse_plan *plan) {
    fg_sparse *system;
    fg_solution solution;
    assert_ok(fg_sparse_new(&context, &m->network, plan, source_of(m), &arena, &system));
    const fg_sink sinks[] = {{0},
                             {.wants_node = wants, .node = check_node, .user = m},
                             {.wants_node = wants,
                              .node = check_node,
                              .wants_term = wants,
                              .term = check_term,
                              .with_term_cov = true,
                              .user = m}};
    for (size_t i = 0; i < FG_LENGTH(sinks); i++) {
        m->wanted_one_in = i == 1 ? 5 : 1;
        m->nodes_checked = m->terms_checked = 0;
        assert_ok(fg_sparse_solve(system, &sinks[i], &solution));
        check_solution(m, &solution);
        const uint32_t wanted = (m->network.node_count - 1) / m->wanted_one_in + 1;
        ck_assert_uint_eq(m->nodes_checked, sinks[i].node ? wanted : 0);
        ck_assert_uint_eq(m->terms_checked, sinks[i].term ? m->network.term_count : 0);
    }
}

static void check_recipe(recipe r, uint64_t models) {
    for (uint64_t seed = 0; seed < models; seed++) {
        model m;
        draw_model(&m, r, seed);
        const fg_sparse_plan *plan;
        assert_ok(fg_sparse_analyse(&context, &m.network, &plan));
        for (fg_isa isa = FG_ISA_PORTABLE; isa <= fg_isa_best(); isa++) {
            context.isa = isa;
            check_model(&m, plan);
        }
        fg_release(plan);
        fg_arena_free(&arena);
    }
}

START_TEST(scalar_networks_match_dense_algebra) {
    check_recipe((recipe){.most_nodes = 40, .most_size = 1}, 40);
}

START_TEST(vector_networks_match_dense_algebra) {
    check_recipe((recipe){.most_nodes = 14, .most_size = 4}, 40);
}

START_TEST(cells_of_two_and_three_match_dense_algebra) {
    check_recipe((recipe){.most_nodes = 12, .most_size = 2, .extra_copies = 1}, 12);
    check_recipe((recipe){.most_nodes = 10, .most_size = 2, .extra_copies = 2}, 12);
}

START_TEST(stiff_terms_lose_no_digits) {
    check_recipe((recipe){.most_nodes = 14, .most_size = 3, .stiff = 0.5}, 80);
}

START_TEST(singular_noise_is_substituted_out) {
    check_recipe((recipe){.most_nodes = 14, .most_size = 3, .stiff = 0.2, .hard = 0.5}, 80);
}

START_TEST(units_do_not_matter) {
    check_recipe((recipe){.most_nodes = 12, .most_size = 3, .units = 60}, 20);
    check_recipe((recipe){.most_nodes = 12, .most_size = 3, .stiff = 0.3, .hard = 0.4, .units = 60},
                 60);
}

START_TEST(wide_fronts_match_dense_algebra) {
    check_recipe((recipe){.most_nodes = 24, .most_size = MOST_SIZE}, 4);
    check_recipe((recipe){.most_nodes = 24, .most_size = MOST_SIZE, .stiff = 0.3, .hard = 0.3}, 4);
}

static void check_damping(model *m, fg_sparse *system) {
    const size_t rows = m->rows + m->unknowns;
    double *matrix = FG_ZEROS(&arena, double, rows * m->unknowns);
    double *offset = FG_ZEROS(&arena, double, rows);
    double *cov = FG_ZEROS(&arena, double, rows *rows);
    double *damping = FG_TAKE(&arena, double, m->unknowns);
    double *pull = FG_TAKE(&arena, double, m->unknowns);
    memcpy(matrix, m->matrix, m->rows * m->unknowns * sizeof *matrix);
    memcpy(offset, m->offset, m->rows * sizeof *offset);
    for (size_t i = 0; i < m->rows; i++) {
        memcpy(cov + i * rows, m->cov + i * m->rows, m->rows * sizeof *cov);
    }
    for (size_t j = 0; j < m->unknowns; j++) {
        damping[j] = exp(fg_random_normal(&m->random));
        pull[j] = fg_random_normal(&m->random);
        offset[m->rows + j] = pull[j] / damping[j];
        matrix[(m->rows + j) * m->unknowns + j] = 1;
        cov[(m->rows + j) * (rows + 1)] = 1 / damping[j];
    }
    fg_solution solution;
    assert_ok(fg_sparse_solve(system, &(fg_sink){.damping = damping, .pull = pull}, &solution));
    assert_close(m->unknowns, solution.means,
                 solve_densely((dense_system){rows, m->unknowns, matrix, offset, cov}).mean,
                 tolerance);
}

START_TEST(damping_and_pull_are_a_prior) {
    for (uint64_t seed = 0; seed < 20; seed++) {
        model m;
        const fg_sparse_plan *plan;
        fg_sparse *system;
        draw_model(&m, (recipe){.most_nodes = 10, .most_size = 3, .hard = 0.3 * (double)(seed % 2)},
                   seed);
        assert_ok(fg_sparse_analyse(&context, &m.network, &plan));
        assert_ok(fg_sparse_new(&context, &m.network, plan, source_of(&m), &arena, &system));
        check_damping(&m, system);
        fg_release(plan);
    }
}

/* Rotations would hide a fault of the fast path by giving the right answer in its place. */
START_TEST(ordinary_models_take_the_fast_path_and_stiff_ones_do_not) {
    int unstable[2] = {0};
    for (uint64_t seed = 0; seed < 40; seed++) {
        model m;
        const fg_sparse_plan *plan;
        fg_sparse *system;
        fg_solution solution;
        draw_model(
            &m,
            (recipe){.most_nodes = 12, .most_size = 3, .stiff = (double)(seed % 2), .units = 20},
            seed);
        assert_ok(fg_sparse_analyse(&context, &m.network, &plan));
        assert_ok(fg_sparse_new(&context, &m.network, plan, source_of(&m), &arena, &system));
        assert_ok(fg_sparse_solve(system, &(fg_sink){.cholesky_only = true}, &solution));
        unstable[seed % 2] += solution.unstable;
        fg_release(plan);
    }
    ck_assert_int_eq(unstable[0], 0);
    ck_assert_int_gt(unstable[1], 10);
}

START_TEST(multipliers_take_most_hard_rows_and_are_right_when_they_do) {
    enum { MODELS = 60 };
    int taken = 0;
    for (uint64_t seed = 0; seed < MODELS; seed++) {
        model m;
        const fg_sparse_plan *plan;
        fg_sparse *system;
        draw_model(&m, (recipe){.most_nodes = 14, .most_size = 3, .hard = 0.4, .units = 3}, seed);
        assert_ok(fg_sparse_analyse(&context, &m.network, &plan));
        assert_ok(fg_sparse_new(&context, &m.network, plan, source_of(&m), &arena, &system));
        m.wanted_one_in = 1;
        const fg_sink sink = {.wants_node = wants,
                              .node = check_node,
                              .wants_term = wants,
                              .term = seed % 2 ? check_term : NULL,
                              .with_term_cov = true,
                              .user = &m};
        fg_solution solution = {.means = system->means,
                                .flat_node = FG_NOTHING,
                                .redundant_term = FG_NOTHING,
                                .impossible_term = FG_NOTHING};
        bool accurate;
        assert_ok(fg_solve_by_multipliers(system, &sink, &solution, &accurate));
        ck_assert_uint_eq(m.nodes_checked, accurate ? m.network.node_count : 0);
        ck_assert_uint_eq(m.terms_checked, accurate && sink.term ? m.network.term_count : 0);
        if (accurate && system->source.any_hard) {
            check_solution(&m, &solution);
            taken++;
        }
        fg_release(plan);
    }
    ck_assert_int_gt(taken, MODELS / 3);
}

START_TEST(plans_are_cached_by_structure) {
    model models[3];
    const fg_sparse_plan *plans[3];
    for (int i = 0; i < 3; i++) {
        draw_model(&models[i], (recipe){.most_nodes = 20, .most_size = 2, .stiff = i}, i / 2);
        assert_ok(fg_sparse_analyse(&context, &models[i].network, &plans[i]));
    }
    ck_assert_ptr_eq(plans[0], plans[1]);
    ck_assert_ptr_ne(plans[0], plans[2]);
    for (int i = 0; i < 3; i++) {
        fg_release(plans[i]);
    }
}

void add_tests(TCase *tests) {
    tcase_add_test(tests, scalar_networks_match_dense_algebra);
    tcase_add_test(tests, vector_networks_match_dense_algebra);
    tcase_add_test(tests, cells_of_two_and_three_match_dense_algebra);
    tcase_add_test(tests, stiff_terms_lose_no_digits);
    tcase_add_test(tests, singular_noise_is_substituted_out);
    tcase_add_test(tests, units_do_not_matter);
    tcase_add_test(tests, wide_fronts_match_dense_algebra);
    tcase_add_test(tests, damping_and_pull_are_a_prior);
    tcase_add_test(tests, ordinary_models_take_the_fast_path_and_stiff_ones_do_not);
    tcase_add_test(tests, multipliers_take_most_hard_rows_and_are_right_when_they_do);
    tcase_add_test(tests, plans_are_cached_by_structure);
}
