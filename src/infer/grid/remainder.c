#include "infer/grid/remainder.h"

#include <math.h>

#include "base/memory.h"
#include "infer/forms/energy.h"
#include "infer/forms/gradient.h"
#include "infer/forms/plate.h"
#include "infer/forms/prediction.h"
#include "infer/grid/parts.h"
#include "infer/lower.h"

enum {
    WORK_PER_SLICE = 1000,
    WORK_PER_LOWERING = 2,
    WORK_PER_COUNT = 100,
    MOST_INNER_SWEEPS = 100
};

/* An inner solver's log Z is off by about the square of its residual. Past the last of these it
 * means nothing. */
static const double weighing_tolerance = 1e-3;
static const double reporting_tolerance = 3e-5;
static const double wild_residual = 0.1;

/* The states of a remainder that does not report want nothing. */
static fg_status make_problem(fg_remainder *r, fg_arena *arena) {
    const fg_problem *outer = r->layout->component->problem;
    r->query = *outer->query;
    r->query.draws = 1;
    r->query.quantile_count = 0;
    r->query.method = FG_METHOD_AUTO;
    r->query.sweeps.max_sweeps = MOST_INNER_SWEEPS;
    r->query.sweeps.tolerance = r->reports ? reporting_tolerance : weighing_tolerance;
    r->problem = *outer;
    r->problem.query = &r->query;
    r->problem.arena = &r->scratch;
    r->problem.plates = FG_TAKE(arena, fg_plate, r->slices.count);
    r->problem.plate_count = r->slices.count;
    if (!r->reports && r->slices.count > 0) {
        r->query.goal = r->query.goal == FG_FIND_BEST ? FG_FIND_BEST : FG_FIND_MARGINALS;
        r->query.parts = r->query.gradient = false;
        r->problem.states =
            fg_arena_copy(arena, outer->states, outer->state_count, sizeof(fg_state));
        for (size_t id = 0; r->problem.states && id < outer->state_count; id++) {
            r->problem.states[id].marginals = (fg_marginals){0};
        }
    }
    return arena->status;
}

/* An inner solver takes a node that other terms touch as a port, and predicts the others itself. */
static fg_status settle_form(const fg_remainder *r, const fg_slice *slice, fg_arena *arena,
                             fg_plate *plate) {
    const bool has_nodes =
        plate->form.integrated && slice->wirings[plate->form.integrated - 1].nodes;
    return r->layout->is_nested && has_nodes ? fg_drop_form(arena, plate) : FG_OK;
}

static fg_status open_slices(fg_remainder *r, const uint8_t *class_of, unsigned classes) {
    const fg_grid_layout *layout = r->layout;
    FG_TRY(fg_make_slices(layout->component, class_of, classes, r->arena, &r->slices));
    FG_TRY(make_problem(r, r->arena));
    r->work = 0;
    for (size_t i = 0; i < r->slices.count; i++) {
        fg_slice *slice = &r->slices.items[i];
        fg_plate *plate = &r->problem.plates[i];
        FG_TRY(fg_fix_slice(slice, layout->places, r->arena));
        FG_TRY(r->reports ? fg_open_accounts(slice, r->arena) : FG_OK);
        *plate = slice->plate;
        FG_TRY(fg_probe_slice(slice, layout->places, r->arena, &plate->form));
        FG_TRY(settle_form(r, slice, r->arena, plate));
        r->work += WORK_PER_SLICE + WORK_PER_LOWERING * (double)plate->batch.count;
    }
    return FG_OK;
}

/* A chain has its missing readings in the same plates as the others. */
static fg_status open_as_chain(fg_remainder *r) {
    const fg_grid_layout *layout = r->layout;
    const size_t count = layout->component->network->term_count;
    uint8_t *is_off_grid = FG_TAKE(r->arena, uint8_t, count);
    FG_TRY(r->arena->status);
    for (size_t term = 0; term < count; term++) {
        is_off_grid[term] = layout->class_of[term] >= FG_TERM_COUPLED;
    }
    FG_TRY(open_slices(r, is_off_grid, 1U << true));
    return fg_make_chain_part(r);
}

static bool may_be_chain(const fg_grid_layout *layout, unsigned classes) {
    return !layout->is_nested && classes >> FG_TERM_COUPLED & 1 &&
           !(classes >> FG_TERM_DIRECT & 1) &&
           layout->class_sizes[FG_TERM_COUPLED] >= FG_SHORTEST_CHAIN &&
           layout->class_sizes[FG_TERM_FORECAST] == 0;
}

fg_status fg_remainder_open(fg_remainder *remainder, const fg_grid_layout *layout, unsigned classes,
                            bool reports, fg_arena *arena) {
    const fg_component *component = layout->component;
    *remainder = (fg_remainder){.layout = layout,
                                .sites = {.arena = arena, .floor = -INFINITY},
                                .mode = {.arena = arena, .record = INFINITY},
                                .arena = arena,
                                .has_edges = FG_ZEROS(arena, bool, component->network->term_count),
                                .reports = reports};
    fg_arena_init(&remainder->scratch, component->problem->context);
    FG_TRY(arena->status);
    const fg_status status = may_be_chain(layout, classes) ? open_as_chain(remainder) : FG_DECLINED;
    if (status != FG_DECLINED) {
        return status;
    }
    remainder->chain.state = NULL;
    FG_TRY(open_slices(remainder, layout->class_of, classes));
    remainder->has_parts = remainder->slices.count == 0;
    return remainder->has_parts ? FG_OK : fg_make_parts(remainder);
}

fg_status fg_remainder_open_for_answers(fg_remainder *remainder, const fg_remainder *weighing,
                                        fg_arena *arena) {
    const fg_grid_layout *layout = weighing->layout;
    const fg_component *component = layout->component;
    bool wants_others = layout->has_accounts;
    for (uint32_t node = 0; node < component->network->node_count; node++) {
        wants_others |= layout->places[node] == FG_NOTHING && fg_node_wanted(component, node) &&
                        !layout->is_forecast[node];
    }
    const unsigned direct = 1U << FG_TERM_DIRECT | 1U << FG_TERM_REPEATED;
    const unsigned others = 1U << FG_TERM_COUPLED | 1U << FG_TERM_PREDICTIVE;
    FG_TRY(fg_remainder_open(remainder, layout,
                             (layout->has_accounts ? direct : 0) | (wants_others ? others : 0),
                             true, arena));
    remainder->mode.values = weighing->mode.values;
    return FG_OK;
}

void fg_remainder_close(fg_remainder *remainder) {
    fg_release(remainder->along_chain.plan);
    for (size_t i = 0; i < FG_LENGTH(remainder->parts); i++) {
        fg_release(remainder->parts[i].plan);
    }
    fg_arena_free(&remainder->scratch);
}

fg_status fg_cost_of_point(const fg_grid_layout *layout, fg_arena *arena, fg_point_cost *cost) {
    fg_remainder remainder;
    const fg_remainder_part *part = &remainder.parts[FG_FORM_NONE];
    fg_status status = fg_remainder_open(&remainder, layout, 1U << FG_TERM_COUPLED, false, arena);
    cost->work = fg_work_per_point(layout) + remainder.work;
    if (status == FG_OK && part->network.term_count > 0) {
        status = fg_analyse_nested_part(&remainder);
    }
    cost->takes_laplace = part->solver == &fg_laplace_solver;
    fg_remainder_close(&remainder);
    return status;
}

/* Solving */

static fg_status lower(fg_remainder *r, size_t index, const double *values) {
    const fg_slice *slice = &r->slices.items[index];
    fg_plate *plate = &r->problem.plates[index];
    FG_TRY(fg_spend(r->problem.context, WORK_PER_SLICE));
    FG_TRY(fg_lower_slice(slice, r->layout->places, values, &r->scratch, plate));
    FG_TRY(settle_form(r, slice, &r->scratch, plate));
    const bool has_adjoints =
        r->reports && slice->plate.form.kind == FG_FORM_NONE &&
        (r->query.parts || slice->account_count > 0 || plate->form.integrated);
    return has_adjoints ? fg_make_adjoints(&r->scratch, plate) : FG_OK;
}

/* For the best assignment: gives the counts that are missing from a slice their likeliest values.
 */
static fg_status maximise_counts(fg_remainder *r, size_t index, double *log_z) {
    const fg_slice *slice = &r->slices.items[index];
    const fg_plate *plate = &r->problem.plates[index];
    const size_t size = plate->batch.factor->arguments->size;
    double *mean = FG_TAKE(&r->scratch, double, size *(size + 2));
    FG_TRY(r->scratch.status);
    double *cov = mean + size;
    double *modes = cov + size * size;
    for (size_t row = 0; row < plate->batch.count; row++) {
        const uint32_t node = fg_wired_node(slice->wirings, row);
        if (node == FG_NOTHING) {
            continue;
        }
        FG_TRY(fg_spend(r->problem.context, WORK_PER_COUNT * (double)size));
        FG_TRY(plate->batch.factor->type->predict(r->problem.context, &plate->batch, &plate->form,
                                                  row, &r->scratch, mean, cov));
        for (size_t i = 0, unknown = 0; i < size; i++) {
            if (isnan(fg_row(plate->batch.operands->values, row)[i])) {
                double log_probability;
                modes[unknown++] =
                    fg_count_mode(fg_count_law_of(mean[i], cov[i * (size + 1)]), &log_probability);
                *log_z += log_probability;
            }
        }
        if (r->reports) {
            fg_give_draw(slice->component, node, 0, modes);
        }
    }
    return FG_OK;
}

/* The runs of a slice's rows that are in no network. */
static fg_status score_rest(const fg_remainder *r, size_t index, double *log_z) {
    const fg_slice *slice = &r->slices.items[index];
    const size_t count = slice->plate.batch.count;
    for (size_t first = 0, end = 0; first < count; first = ++end) {
        while (end < count && !r->has_edges[slice->terms[end]]) {
            end++;
        }
        fg_scores scores = {0};
        FG_TRY(end > first ? fg_score_known(r->problem.context, &r->problem.plates[index], first,
                                            end - first, &scores)
                           : FG_OK);
        *log_z += scores.is_singular ? -INFINITY : scores.sum;
    }
    return FG_OK;
}

static fg_status run_part(fg_remainder *r, const fg_remainder_part *part, fg_outcome *outcome) {
    if (part->solver == &fg_ep_solver) {
        return fg_ep_resume(part->plan, &r->sites, &r->scratch, outcome);
    }
    if (part->solver == &fg_laplace_solver) {
        return fg_laplace_resume(&part->component, &r->mode, &r->scratch, outcome);
    }
    return fg_method_for(part->solver, r->query.goal)(&part->component, part->plan, &r->scratch,
                                                      outcome);
}

static fg_status solve_part(fg_remainder *r, const fg_remainder_part *part, double *log_z) {
    fg_outcome outcome = {.converged = true, .sweeps = 1, .seed = fg_random_bits(&r->random)};
    FG_TRY(run_part(r, part, &outcome));
    *log_z += outcome.undefined || (!outcome.converged && outcome.residual > wild_residual)
                  ? -INFINITY
                  : outcome.log_z;
    r->is_unsettled = !outcome.converged;
    fg_arena *lasting = r->layout->component->problem->arena;
    if (outcome.undefined && !r->undefined) {
        r->undefined = fg_arena_printf(lasting, "%s", outcome.undefined);
    }
    return lasting->status;
}

/* Where the inner solver fails, the density is taken to be zero. A deadline is for the caller to
 * keep, if it has many points: one that is cut short would mean nothing beside the others. */
static fg_status solve_nested(fg_remainder *r, double *log_z) {
    const fg_remainder_part *part = &r->parts[FG_FORM_NONE];
    fg_status status = fg_analyse_nested_part(r);
    fg_context *context = r->problem.context;
    const double deadline = context->deadline;
    context->deadline = r->layout->dimension > 0 ? INFINITY : deadline;
    status = status == FG_OK ? solve_part(r, part, log_z) : status;
    context->deadline = fmin(context->deadline, deadline); /* the monitor may have set one */
    return status == FG_DECLINED && part->solver ? FG_INVALID : status;
}

static fg_status solve_networks(fg_remainder *r, double *log_z) {
    FG_TRY(r->has_parts ? FG_OK : fg_make_parts(r));
    for (size_t i = 0; i < r->slices.count; i++) {
        FG_TRY(score_rest(r, i, log_z));
        FG_TRY(r->query.goal == FG_FIND_BEST && r->problem.plates[i].form.integrated
                   ? maximise_counts(r, i, log_z)
                   : FG_OK);
    }
    if (r->parts[FG_FORM_NONE].network.term_count > 0) {
        return solve_nested(r, log_z);
    }
    for (size_t i = 0; i < FG_LENGTH(r->parts); i++) {
        FG_TRY(r->parts[i].solver ? solve_part(r, &r->parts[i], log_z) : FG_OK);
    }
    return FG_OK;
}

static fg_status predict(fg_remainder *r, const fg_slice *slice, const fg_plate *plate) {
    const fg_component *component = slice->component;
    for (size_t row = 0; row < plate->batch.count; row++) {
        const uint32_t node = fg_wired_node(&slice->wirings[plate->form.integrated - 1], row);
        if (node == FG_NOTHING || !fg_node_wanted(component, node)) {
            continue;
        }
        const fg_state *state = fg_state_of_node(component, node);
        const size_t size = state->variable->size;
        const size_t at =
            (fg_network_node(component->network, node).element - state->marginals.first) * size;
        if (state->marginals.draws) {
            plate->batch.factor->type->draw(&plate->batch, &plate->form, row, &r->random,
                                            state->marginals.draws + at);
            continue;
        }
        FG_TRY(fg_predict_row(r->problem.context, plate, row, &r->scratch,
                              state->marginals.mean + at, state->marginals.cov + at * size));
    }
    return FG_OK;
}

/* A plate that has a form of its own gets adjoints, from which the rest follows later. */
static fg_status report(fg_remainder *r, size_t index, double weight) {
    const fg_slice *slice = &r->slices.items[index];
    const fg_plate *plate = &r->problem.plates[index];
    if (plate->form.kind == FG_FORM_NONE) {
        slice->whole->energy += weight * plate->energy;
    } else if (slice->plate.form.kind == FG_FORM_NONE) {
        double energy = 0;
        FG_TRY(r->query.parts ? fg_plate_energy(&r->problem, plate, &energy) : FG_OK);
        slice->whole->energy += weight * energy;
        FG_TRY(fg_pull_back(r->problem.context, plate, &r->scratch));
        FG_TRY(plate->form.integrated && r->query.goal != FG_FIND_BEST ? predict(r, slice, plate)
                                                                       : FG_OK);
    }
    fg_settle_accounts(slice, weight);
    return FG_OK;
}

static fg_status solve(fg_remainder *r, const double *values, double weight, double *log_z) {
    for (size_t i = 0; i < r->slices.count; i++) {
        FG_TRY(lower(r, i, values));
    }
    const fg_status status = r->chain.state ? solve_part(r, &r->along_chain, log_z) : FG_DECLINED;
    FG_TRY(status == FG_DECLINED ? solve_networks(r, log_z) : status);
    for (size_t i = 0; r->reports && i < r->slices.count; i++) {
        FG_TRY(report(r, i, weight));
    }
    return FG_OK;
}

fg_status fg_remainder_solve(fg_remainder *remainder, const double *values, double weight,
                             uint64_t seed, double *log_z) {
    *log_z = 0;
    remainder->random = fg_random_seeded(seed);
    const fg_status status = solve(remainder, values, weight, log_z);
    fg_arena_free(&remainder->scratch);
    const bool is_zero = status == FG_INVALID || status == FG_IMPOSSIBLE_DATA;
    *log_z = is_zero || !isfinite(*log_z) ? -INFINITY : *log_z;
    return is_zero && !remainder->reports ? FG_OK : status;
}
