#include "infer/grid/remainder.h"

#include <math.h>

#include "base/memory.h"
#include "infer/energy.h"
#include "infer/gradient.h"
#include "infer/lower.h"
#include "infer/plate.h"

enum { WORK_PER_SLICE = 1000, WORK_PER_ROW = 20, WORK_PER_PART = 5000 };

/* A network being filled in. */
typedef struct {
    fg_network *network;
    fg_node *nodes;
    fg_term *terms;
    uint32_t *sizes, *first_edge, *edge_node, *edge_port;
    uint32_t *renamed; /* by node of the component: 1 + its number here, or 0 */
} builder;

static fg_status start_network(const fg_network *outer, fg_arena *arena, fg_network *network,
                               builder *b) {
    const size_t edges = outer->first_edge[outer->term_count];
    *b = (builder){network,
                   FG_TAKE(arena, fg_node, outer->node_count),
                   FG_TAKE(arena, fg_term, outer->term_count),
                   FG_TAKE(arena, uint32_t, outer->node_count),
                   FG_ZEROS(arena, uint32_t, outer->term_count + 1),
                   FG_TAKE(arena, uint32_t, edges),
                   FG_TAKE(arena, uint32_t, edges),
                   FG_ZEROS(arena, uint32_t, outer->node_count)};
    *network =
        (fg_network){0, 0, b->nodes, b->sizes, b->terms, b->first_edge, b->edge_node, b->edge_port};
    return arena->status;
}

/* False if the row has no unknown port. */
static bool add_term(const builder *b, const fg_slice *slice, const fg_form *form, fg_term term) {
    const fg_network *outer = slice->component->network;
    const uint32_t first = b->first_edge[b->network->term_count];
    uint32_t end = first;
    for (int port = 0; port < form->port_count; port++) {
        const fg_wiring *wiring = &slice->wirings[form->ports[port].argument];
        const uint32_t node = wiring->fixed ? FG_NOTHING : fg_wired_node(wiring, term.row);
        if (node == FG_NOTHING) {
            continue;
        }
        if (!b->renamed[node]) {
            b->nodes[b->network->node_count] = outer->nodes[node];
            b->sizes[b->network->node_count] = outer->sizes[node];
            b->renamed[node] = ++b->network->node_count;
        }
        uint32_t edge = first;
        while (edge < end && b->edge_node[edge] != b->renamed[node] - 1) {
            edge++;
        }
        if (edge == end) {
            b->edge_node[end] = b->renamed[node] - 1;
            b->edge_port[end++] = (uint32_t)port;
        }
    }
    if (end > first) {
        b->terms[b->network->term_count++] = term;
        b->first_edge[b->network->term_count] = end;
    }
    return end > first;
}

static fg_status choose_solver(fg_remainder *r, fg_exact_part *part) {
    const fg_goal goal = r->query.goal;
    const fg_solver *solver = fg_exact_solver_for(part->component.kind);
    fg_analysis analysis;
    const fg_status status = fg_analyse(solver, &part->component, &analysis);
    part->plan = analysis.plan;
    part->run = goal == FG_FIND_BEST    ? solver->best
                : goal == FG_FIND_DRAWS ? solver->draw
                                        : solver->run;
    r->work += WORK_PER_PART + analysis.work;
    return status;
}

static fg_status make_part(fg_remainder *r, fg_form_kind kind, fg_arena *arena,
                           fg_exact_part *part) {
    builder b;
    FG_TRY(start_network(r->layout->component->network, arena, &part->network, &b));
    for (uint32_t i = 0; i < r->slices.count; i++) {
        const fg_slice *slice = &r->slices.items[i];
        const fg_form *form = &r->problem.plates[i].form;
        for (uint32_t row = 0; form->kind == kind && row < slice->plate.batch.count; row++) {
            r->has_edges[slice->terms[row]] = add_term(&b, slice, form, (fg_term){i, row});
        }
    }
    part->component = (fg_component){&r->problem, kind, NULL, &part->network};
    return part->network.term_count > 0 ? choose_solver(r, part) : FG_OK;
}

/* The states of a remainder that does not report want nothing. */
static fg_status make_problem(fg_remainder *r, fg_arena *arena) {
    const fg_problem *outer = r->layout->component->problem;
    r->query = *outer->query;
    r->query.draws = 1;
    r->query.quantile_count = 0;
    r->problem = *outer;
    r->problem.query = &r->query;
    r->problem.arena = &r->scratch;
    r->problem.plates = FG_TAKE(arena, fg_plate, r->slices.count);
    r->problem.plate_count = r->slices.count;
    if (!r->reports && r->slices.count > 0) {
        r->query.goal = r->query.goal == FG_FIND_BEST ? FG_FIND_BEST : FG_FIND_MARGINALS;
        r->problem.states =
            fg_arena_copy(arena, outer->states, outer->state_count, sizeof(fg_state));
        for (size_t id = 0; r->problem.states && id < outer->state_count; id++) {
            r->problem.states[id].marginals = (fg_marginals){0};
        }
    }
    return arena->status;
}

fg_status fg_remainder_open(fg_remainder *remainder, const fg_grid_layout *layout, unsigned classes,
                            bool reports, fg_arena *arena) {
    const fg_component *component = layout->component;
    *remainder = (fg_remainder){.layout = layout,
                                .has_edges = FG_ZEROS(arena, bool, component->network->term_count),
                                .reports = reports};
    fg_arena_init(&remainder->scratch, component->problem->context);
    FG_TRY(fg_make_slices(component, layout->class_of, classes, arena, &remainder->slices));
    FG_TRY(make_problem(remainder, arena));
    if (remainder->slices.count == 0) {
        return FG_OK;
    }
    for (size_t i = 0; i < remainder->slices.count; i++) {
        fg_slice *slice = &remainder->slices.items[i];
        fg_plate *plate = &remainder->problem.plates[i];
        FG_TRY(fg_fix_slice(slice, layout->places, arena));
        FG_TRY(reports ? fg_open_accounts(slice, arena) : FG_OK);
        *plate = slice->plate;
        FG_TRY(fg_probe_slice(slice, layout->places, arena, &plate->form));
        remainder->work += WORK_PER_SLICE + WORK_PER_ROW * (double)plate->batch.count;
    }
    FG_TRY(make_part(remainder, FG_FORM_TABLE, arena, &remainder->parts[0]));
    return make_part(remainder, FG_FORM_LINEAR, arena, &remainder->parts[1]);
}

void fg_remainder_close(fg_remainder *remainder) {
    fg_release(remainder->parts[0].plan);
    fg_release(remainder->parts[1].plan);
    fg_arena_free(&remainder->scratch);
}

/* Lowers a slice, and scores the runs of its rows that are in neither network. */
static fg_status lower(fg_remainder *r, size_t index, const double *values, double *log_z) {
    const fg_slice *slice = &r->slices.items[index];
    const size_t count = slice->plate.batch.count;
    fg_plate *plate = &r->problem.plates[index];
    FG_TRY(fg_lower_slice(slice, r->layout->places, values, &r->scratch, plate));
    if (r->reports && slice->plate.form.kind == FG_FORM_NONE &&
        (r->query.parts || slice->account_count > 0 || plate->form.integrated)) {
        FG_TRY(fg_make_adjoints(&r->scratch, plate));
    }
    for (size_t first = 0, end = 0; first < count; first = ++end) {
        while (end < count && !r->has_edges[slice->terms[end]]) {
            end++;
        }
        fg_scores scores = {0};
        FG_TRY(end > first ? fg_score_known(r->problem.context, plate, first, end - first, &scores)
                           : FG_OK);
        *log_z += scores.is_singular ? -INFINITY : scores.sum;
    }
    return FG_OK;
}

static fg_status solve_part(fg_remainder *r, const fg_exact_part *part, double *log_z) {
    fg_outcome outcome = {.seed = fg_random_bits(&r->random)};
    FG_TRY(part->run(&part->component, part->plan, &r->scratch, &outcome));
    *log_z += outcome.undefined ? -INFINITY : outcome.log_z;
    fg_arena *lasting = r->layout->component->problem->arena;
    if (outcome.undefined && !r->undefined) {
        r->undefined = fg_arena_printf(lasting, "%s", outcome.undefined);
    }
    return lasting->status;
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
        const size_t at = (component->network->nodes[node].element - state->marginals.first) * size;
        if (state->marginals.draws) {
            plate->batch.factor->type->draw(&plate->batch, &plate->form, row, &r->random,
                                            state->marginals.draws + at);
            continue;
        }
        FG_TRY(plate->batch.factor->type->predict(r->problem.context, &plate->batch, &plate->form,
                                                  row, &r->scratch, state->marginals.mean + at,
                                                  state->marginals.cov + at * size));
    }
    return FG_OK;
}

/* A plate that has a form of its own gets adjoints, from which the rest follows later. */
static fg_status report(fg_remainder *r, size_t index, double weight) {
    const fg_slice *slice = &r->slices.items[index];
    const fg_plate *plate = &r->problem.plates[index];
    if (slice->plate.form.kind == FG_FORM_NONE) {
        double energy = 0;
        FG_TRY(r->query.parts ? fg_plate_energy(&r->problem, plate, &energy) : FG_OK);
        slice->whole->energy += weight * energy;
        FG_TRY(fg_pull_back(r->problem.context, plate, &r->scratch));
        FG_TRY(plate->form.integrated ? predict(r, slice, plate) : FG_OK);
    }
    fg_settle_accounts(slice, weight);
    return FG_OK;
}

static fg_status solve(fg_remainder *r, const double *values, double weight, double *log_z) {
    for (size_t i = 0; i < r->slices.count; i++) {
        FG_TRY(fg_spend(r->problem.context, WORK_PER_SLICE));
        FG_TRY(lower(r, i, values, log_z));
    }
    for (size_t i = 0; i < FG_LENGTH(r->parts); i++) {
        FG_TRY(r->parts[i].run ? solve_part(r, &r->parts[i], log_z) : FG_OK);
    }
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
