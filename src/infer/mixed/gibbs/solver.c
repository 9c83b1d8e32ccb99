/* The solver for many switches that are no chain. Expectation propagation gives a start and a first
 * log Z where it can, and sampling does the rest. */
#include <math.h>

#include "infer/mixed/ep/propagation.h"
#include "infer/mixed/gibbs/sampler.h"

static fg_status run(const fg_component *component, const void *plan, fg_arena *arena,
                     fg_outcome *outcome) {
    uint32_t *likeliest = FG_ZEROS(arena, uint32_t, component->network->node_count);
    FG_TRY(arena->status);
    outcome->log_z = NAN;
    const fg_status status = fg_propagate_switches(plan, likeliest, &outcome->log_z);
    FG_TRY(status == FG_DECLINED ? FG_OK : status);
    FG_TRY(fg_sampler_run(plan, (fg_hints){status == FG_OK, likeliest}, arena, outcome));
    if (isnan(outcome->log_z) && !outcome->undefined) {
        outcome->undefined = "neither expectation propagation nor sampling could estimate it";
    }
    return FG_OK;
}

const fg_solver fg_switching_gibbs_solver = {
    .name = "switching_gibbs",
    .reason = "The model is linear and Gaussian given its switches, so those are sampled, with the "
              "real variables integrated out.",
    .free_energy = "gibbs",
    .method = FG_METHOD_AUTO,
    .kind = FG_FORM_NONE,
    .analyse = fg_sampler_analyse,
    .run = run,
    .best = run,
    .draw = run,
};
