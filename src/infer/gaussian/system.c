#include "infer/gaussian/system.h"

#include <math.h>

#include "infer/gaussian/cholesky.h"
#include "infer/gaussian/flat.h"
#include "infer/gaussian/multipliers.h"
#include "infer/gaussian/qr.h"

/* Below this, rotations take hard rows as quickly as multipliers can be set up. */
enum { FEWEST_FOR_MULTIPLIERS = 64 };

fg_status fg_sparse_new(fg_context *context, const fg_network *network, const fg_sparse_plan *plan,
                        fg_source_of_rows source, fg_arena *arena, fg_sparse **system) {
    double *means = FG_TAKE(arena, double, plan->unknown_count);
    *system = FG_TAKE(arena, fg_sparse, 1);
    FG_TRY(arena->status);
    const double entries = (double)source.tallest * (double)plan->widest_term;
    const double reading_work = network->term_count * (20 + fmin(entries, 1e3));
    **system = (fg_sparse){.context = context,
                           .arena = arena,
                           .network = network,
                           .plan = plan,
                           .source = source,
                           .kernels = FG_KERNELS_FOR(fg_blocks, context->isa),
                           .reading_work = reading_work,
                           .first_multiplier = plan->unknown_count,
                           .means = means,
                           .frontal = plan->frontal};
    return FG_OK;
}

void fg_sparse_lend(fg_sparse *system, fg_loan loan) {
    system->loan = loan;
}

static fg_status solve_hard(fg_sparse *system, const fg_sink *sink, fg_arena *scratch,
                            fg_solution *solution) {
    bool accurate = false;
    if (system->plan->unknown_count >= FEWEST_FOR_MULTIPLIERS && !sink->damping &&
        sink->draw_count == 0) {
        FG_TRY(fg_solve_by_multipliers(system, sink, solution, &accurate));
    }
    return accurate ? FG_OK : fg_qr_solve(system, sink, scratch, solution);
}

static fg_status solve_soft(fg_sparse *system, const fg_sink *sink, fg_arena *scratch,
                            fg_solution *solution) {
    bool shifts = false;
    FG_TRY(sink->only_log_z ? fg_shifts_freely(system, scratch, &shifts) : FG_OK);
    if (shifts) {
        solution->flat_node = 0;
        return FG_OK;
    }
    bool accurate;
    FG_TRY(fg_cholesky_solve(system, sink, scratch, solution, &accurate));
    solution->unstable = !accurate && sink->cholesky_only;
    return accurate || sink->cholesky_only ? FG_OK : fg_qr_solve(system, sink, scratch, solution);
}

fg_status fg_sparse_solve(fg_sparse *system, const fg_sink *sink, fg_solution *solution) {
    *solution = (fg_solution){.means = system->means,
                              .explained = NAN,
                              .flat_node = FG_NOTHING,
                              .redundant_term = FG_NOTHING,
                              .impossible_term = FG_NOTHING};
    fg_arena scratch;
    fg_arena_init(&scratch, system->context);
    const fg_status status =
        (system->source.any_hard ? solve_hard : solve_soft)(system, sink, &scratch, solution);
    fg_arena_free(&scratch);
    return status;
}
