/* The fused solver for linear-Gaussian chains: a Kalman filter and a disturbance smoother.
 *
 *     clamps     known components of the state, as exact readings
 *     schedule   which pieces sit at which steps, and which steps are needed
 *     model      one step as readings (sites.c) and a transition (transition.c)
 *     filter     forwards: log Z, the origin's posterior, and a trail of predictions
 *     smoother   backwards: the state's marginals, and through leaves.c and adjoints.c the rest
 *     steady     both passes, where settling.c finds that the covariances have converged
 *     halves     runs the passes, on a long chain in two halves side by side
 *
 * Time is linear in the steps and cubic in the state's size, or quadratic in a steady run. Files
 * that are compiled for each instruction set call each other by names that carry it (FG_KERNELS).
 *
 * The process noise is never inverted. Each subtraction that could lose more than seven digits is
 * checked. The chain is declined if one does and regression.c has no way round, or if it has a flat
 * direction or a redundant exact reading. */
#include "infer/solver.h"
#include "infer/forms/plate.h"
#include "infer/kalman/clamps.h"
#include "infer/kalman/halves.h"
#include "infer/kalman/pass.h"

enum { FEWEST_HALVED = 32 };  /* steps */
#define LEAST_HALVED_WORK 2e5 /* of the filter, in fg_spend's units */

fg_status fg_kalman_decline(const kalman_pass *pass, const char *trouble) {
    return FG_FAIL(
        &pass->context->error, FG_DECLINED, "at %s, %s",
        fg_name_element(pass->model.schedule->chain->state->variable, pass->model.step).text,
        trouble);
}

static fg_status analyse(const fg_component *component, fg_analysis *analysis) {
    const fg_chain *chain = component->chain;
    const fg_variable *variable = chain->state->variable;
    if (chain->link_count == 0) {
        return FG_FAIL(&component->problem->context->error, FG_DECLINED,
                       "nothing links the elements of %s", variable->name);
    }
    const double numbers = (double)variable->count * (double)variable->size;
    *analysis = (fg_analysis){.work = 4 * numbers * (double)variable->size,
                              .bytes = numbers * sizeof(double)};
    return FG_OK;
}

/* The chain has its plates to itself, so their adjoints were zero before it began. */
static void take_back_adjoints(const fg_chain *chain) {
    for (size_t i = 0; i < chain->link_count; i++) {
        fg_clear_adjoints(chain->links[i].plate);
    }
    for (size_t i = 0; i < chain->site_count; i++) {
        fg_clear_adjoints(chain->sites[i].plate);
    }
}

/* Whether the stretch at this step is likely to be taken as a steady run, and so far more quickly.
 */
static bool may_settle(const kalman_schedule *schedule, size_t step) {
    const kalman_stretch *stretch = schedule->stretches;
    while (stretch->end <= step) {
        stretch++;
    }
    bool may = stretch->uniform && !stretch->wants_adjoints;
    for (size_t i = 0; i < stretch->site_count; i++) {
        may &= schedule->sites[stretch->first_site + i]->leaf < 0;
    }
    return may;
}

/* By its size alone, so that no answer depends on the number of threads. */
static bool is_worth_halving(const kalman_schedule *schedule) {
    const size_t n = schedule->chain->state->variable->size;
    const double work = may_settle(schedule, schedule->end / 2) ? (double)(n * n + 3) / 3
                                                                : step_work(n, schedule->most_rows);
    return schedule->end >= FEWEST_HALVED && (double)schedule->end * work >= LEAST_HALVED_WORK;
}

/* The schedule with only its adjoints wanted, or with all but them. */
static fg_status divide(const kalman_schedule *whole, bool adjoints, fg_arena *arena,
                        kalman_schedule *part) {
    *part = *whole;
    part->wants_covs &= !adjoints;
    part->stretches =
        fg_arena_copy(arena, whole->stretches, whole->stretch_count, sizeof *whole->stretches);
    FG_TRY(arena->status);
    for (size_t i = 0; i < part->stretch_count; i++) {
        part->stretches[i].wants_adjoints &= adjoints;
        part->stretches[i].wants_leaves &= !adjoints;
    }
    return FG_OK;
}

/* Given the origin, an exact reading pulls on the stiff links before it far harder than it does in
 * the end, and their derivatives cancel. An origin that is blurred as widely as the noisy readings
 * gives way instead. That costs digits, so it is the second choice, and none for variances: they
 * get a run of their own. */
static fg_status run_in_one_piece(const kalman_kernels *kernels, const kalman_schedule *schedule,
                                  fg_arena *scratch, double *log_z) {
    double blur = 0;
    const fg_status status = kernels->in_one_piece(schedule, scratch, log_z, &blur);
    if (status != FG_DECLINED || blur == 0) {
        return status;
    }
    take_back_adjoints(schedule->chain);
    kalman_schedule part;
    FG_TRY(divide(schedule, true, scratch, &part));
    part.least_blur = blur;
    FG_TRY(kernels->in_one_piece(&part, scratch, log_z, &blur));
    if (!schedule->wants_covs) {
        return FG_OK;
    }
    FG_TRY(divide(schedule, false, scratch, &part));
    return kernels->in_one_piece(&part, scratch, log_z, &blur);
}

static fg_status run_passes(const kalman_schedule *schedule, fg_arena *scratch, double *log_z) {
    const kalman_kernels *kernels = FG_KERNELS_FOR(fg_kalman, schedule->problem->context->isa);
    if (is_worth_halving(schedule)) {
        const fg_status status = kernels->in_halves(schedule, schedule->end / 2, log_z);
        if (status != FG_DECLINED) {
            return status;
        }
        take_back_adjoints(schedule->chain);
    }
    return run_in_one_piece(kernels, schedule, scratch, log_z);
}

/* A chain with no prior and no data yet, of which only log Z is asked, as by every what-if on it.
 */
static bool is_idle_and_flat(const kalman_schedule *schedule) {
    return !schedule->has_readings && schedule->end == 1 && schedule->smooth_from == schedule->end;
}

static fg_status run(const fg_component *component, const void *plan, fg_arena *scratch,
                     fg_outcome *outcome) {
    fg_chain chain = *component->chain;
    kalman_schedule schedule;
    (void)plan;
    FG_TRY(fg_kalman_add_clamps(scratch, &chain));
    FG_TRY(fg_kalman_schedule(component->problem, &chain, scratch, &schedule));
    if (is_idle_and_flat(&schedule)) {
        outcome->undefined =
            fg_arena_printf(component->problem->arena, "no prior or data determines %s",
                            fg_name_element(chain.state->variable, 0).text);
        return component->problem->arena->status;
    }
    const fg_status status = run_passes(&schedule, scratch, &outcome->log_z);
    if (status == FG_OK) {
        fg_kalman_restore_clamps(chain.state);
    } else if (status == FG_DECLINED) {
        take_back_adjoints(&chain);
    }
    return status;
}

const fg_solver fg_kalman_solver = {
    .name = "kalman",
    .reason = "The graph is a linear-Gaussian chain, which a Kalman smoother solves exactly.",
    .free_energy = "exact",
    .method = FG_METHOD_EXACT,
    .kind = FG_FORM_LINEAR,
    .on_chains = true,
    .analyse = analyse,
    .run = run,
};
