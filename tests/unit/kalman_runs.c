#include "kalman_runs.h"

#include "infer/kalman/clamps.h"
#include "infer/kalman/halves.h"
#include "support.h"

fg_status solve(const fg_component *component, double *log_z) {
    fg_arena scratch;
    fg_outcome outcome = {0};
    fg_arena_init(&scratch, &context);
    const fg_status status = fg_kalman_solver.run(component, NULL, &scratch, &outcome);
    fg_arena_free(&scratch);
    *log_z = outcome.log_z;
    return status;
}

fg_status solve_in_halves(const fg_component *component, double *log_z) {
    fg_chain chain = *component->chain;
    kalman_schedule schedule;
    assert_ok(fg_kalman_add_clamps(&arena, &chain));
    assert_ok(fg_kalman_schedule(component->problem, &chain, &arena, &schedule));
    return schedule.end < 3 ? FG_DECLINED
                            : FG_KERNELS_FOR(fg_kalman, context.isa)
                                  ->in_halves(&schedule, schedule.end / 2, log_z);
}

void want_only(const fg_component *component, size_t first, size_t count) {
    for (size_t i = 0; i < component->problem->state_count; i++) {
        fg_marginals *marginals = &component->problem->states[i].marginals;
        marginals->first = i == 0 ? first : first / 2;
        marginals->count = count;
    }
}

void want_adjoints_alone(const fg_component *component, bool of_matrices) {
    want_only(component, 0, 0);
    for (size_t i = 0; !of_matrices && i < component->problem->plate_count; i++) {
        const fg_form *form = &component->problem->plates[i].form;
        for (int port = 0; port < form->port_count; port++) {
            form->ports[port].d_matrix.data = NULL;
        }
    }
}

void assert_solved(chain_recipe recipe, double tolerance) {
    recipe.adjoints = true;
    const answer truth = truth_of(recipe);
    for (int run = 0; run < 3 * ((int)fg_isa_best() + 1); run++) {
        context.isa = (fg_isa)(run / 3);
        recipe.adjoints = run % 3 > 0;
        const fg_component component = random_chain(recipe);
        if (run % 3 == 2) {
            want_adjoints_alone(&component, run % 2);
        }
        double log_z;
        assert_ok(solve(&component, &log_z));
        assert_matches(component.problem, log_z, &truth, tolerance);
    }
}

bool assert_solved_in_halves_or_declined(chain_recipe recipe, double tolerance) {
    recipe.adjoints = true;
    const fg_component component = random_chain(recipe);
    if (recipe.seed % 3 == 0) {
        want_adjoints_alone(&component, recipe.seed % 2);
    }
    double log_z;
    const fg_status status = solve_in_halves(&component, &log_z);
    if (status == FG_OK) {
        const answer truth = truth_of(recipe);
        assert_matches(component.problem, log_z, &truth, tolerance);
    }
    ck_assert(status == FG_OK || status == FG_DECLINED);
    return status == FG_OK;
}
