#include "infer/grid/remainder.h"

#include <math.h>

#include "base/memory.h"
#include "infer/energy.h"
#include "infer/gradient.h"
#include "infer/lower.h"
#include "infer/plate.h"

enum {
    WORK_PER_SLICE = 1000,
    WORK_PER_LOWERING = 2,
    WORK_PER_ROW = 100,
    WORK_PER_PART = 5000,
    WORK_PER_NESTED_EDGE = 1500,
    SHORTEST_CHAIN = 8,
    MOST_INNER_SWEEPS = 200
};

/* For a network without a form, the most accurate first. */
static const fg_solver *const inner_solvers[] = {&fg_conjugate_solver, &fg_ep_solver,
                                                 &fg_laplace_solver};

/* An inner solver's log Z is off by about the square of its residual. Past the second of these it
 * means nothing. */
static const double inner_tolerance = 1e-4;
static const double wild_residual = 0.1;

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

static fg_run *method_of(const fg_remainder *r, const fg_solver *solver) {
    return fg_method_for(solver, r->query.goal);
}

static fg_status try_solver(fg_remainder *r, const fg_solver *solver, fg_remainder_part *part) {
    fg_analysis analysis = {0};
    const fg_status status =
        method_of(r, solver) ? fg_analyse(solver, &part->component, &analysis) : FG_DECLINED;
    if (status != FG_OK) {
        fg_release(analysis.plan);
        return status;
    }
    part->solver = solver;
    part->plan = analysis.plan;
    r->work += WORK_PER_PART + analysis.work;
    return FG_OK;
}

/* Under a nested grid, all rows are in the part of kind FG_FORM_NONE. */
static fg_status make_part(fg_remainder *r, fg_form_kind kind) {
    fg_remainder_part *part = &r->parts[kind];
    builder b;
    FG_TRY(start_network(r->layout->component->network, r->arena, &part->network, &b));
    for (uint32_t i = 0; i < r->slices.count; i++) {
        const fg_slice *slice = &r->slices.items[i];
        const fg_form *form = &r->problem.plates[i].form;
        for (uint32_t row = 0;
             (form->kind == kind || kind == FG_FORM_NONE) && row < slice->plate.batch.count;
             row++) {
            r->has_edges[slice->terms[row]] = add_term(&b, slice, form, (fg_term){i, row});
        }
    }
    part->component = (fg_component){&r->problem, kind, NULL, &part->network};
    r->work += WORK_PER_ROW * (double)part->network.term_count;
    return part->network.term_count > 0 && kind != FG_FORM_NONE
               ? try_solver(r, fg_exact_solver_for(kind), part)
               : FG_OK;
}

/* The inner solvers take discrete nodes only as predictions, and those are not in log Z. */
static fg_status make_nested_part(fg_remainder *r) {
    const fg_remainder_part *part = &r->parts[FG_FORM_NONE];
    FG_TRY(make_part(r, FG_FORM_NONE));
    r->work += WORK_PER_NESTED_EDGE * fg_network_size(&part->network);
    for (uint32_t node = 0; node < part->network.node_count && !r->reports; node++) {
        if (fg_state_of_node(&part->component, node)->variable->domain == FG_DISCRETE) {
            return FG_FAIL(&r->problem.context->error, FG_DECLINED,
                           "a nested grid cannot take %s, which is discrete",
                           fg_name_node(&part->component, node).text);
        }
    }
    return FG_OK;
}

static fg_status make_parts(fg_remainder *r) {
    r->has_parts = true;
    if (r->layout->is_nested) {
        return make_nested_part(r);
    }
    FG_TRY(make_part(r, FG_FORM_TABLE));
    return make_part(r, FG_FORM_LINEAR);
}

/* The chains' solvers take a variable whole, and so every plate around it. */
static fg_status find_chain(fg_remainder *r) {
    const fg_component *outer = r->layout->component;
    fg_uses uses;
    FG_TRY(fg_find_uses(&r->problem, &uses));
    for (size_t id = 0; id < r->problem.state_count && !r->chain.state; id++) {
        const fg_variable *variable = r->problem.states[id].variable;
        const uint32_t node = variable->count < SHORTEST_CHAIN
                                  ? FG_NOTHING
                                  : fg_node_of_element(outer, (fg_node){(uint32_t)id, 0});
        size_t plates = 0;
        for (uint32_t use = uses.first[id]; use < uses.first[id + 1]; use++) {
            plates += use == uses.first[id] || uses.plates[use] != uses.plates[use - 1];
        }
        if (node != FG_NOTHING && plates == r->slices.count &&
            fg_node_of_element(outer, (fg_node){(uint32_t)id, (uint32_t)variable->count - 1}) ==
                node + variable->count - 1) {
            FG_TRY(fg_find_chain(&r->problem, &uses, id, &r->chain));
        }
    }
    if (!r->chain.state) {
        return FG_DECLINED;
    }
    const bool is_discrete = r->chain.state->variable->domain == FG_DISCRETE;
    r->along_chain.component =
        (fg_component){&r->problem, is_discrete ? FG_FORM_TABLE : FG_FORM_LINEAR, &r->chain, NULL};
    return try_solver(r, is_discrete ? &fg_hmm_solver : &fg_kalman_solver, &r->along_chain);
}

/* The states of a remainder that does not report want nothing. */
static fg_status make_problem(fg_remainder *r, fg_arena *arena) {
    const fg_problem *outer = r->layout->component->problem;
    r->query = *outer->query;
    r->query.draws = 1;
    r->query.quantile_count = 0;
    r->query.method = FG_METHOD_AUTO;
    r->query.sweeps.max_sweeps = MOST_INNER_SWEEPS;
    r->query.sweeps.tolerance = inner_tolerance;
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
    r->problem.arena = r->arena; /* for the chain's pieces */
    const fg_status status = find_chain(r);
    r->problem.arena = &r->scratch;
    return status;
}

static bool may_be_chain(const fg_grid_layout *layout, unsigned classes) {
    return !layout->is_nested && classes >> FG_TERM_COUPLED & 1 &&
           !(classes >> FG_TERM_DIRECT & 1) &&
           layout->class_sizes[FG_TERM_COUPLED] >= SHORTEST_CHAIN &&
           layout->class_sizes[FG_TERM_FORECAST] == 0;
}

fg_status fg_remainder_open(fg_remainder *remainder, const fg_grid_layout *layout, unsigned classes,
                            bool reports, fg_arena *arena) {
    const fg_component *component = layout->component;
    *remainder = (fg_remainder){.layout = layout,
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
    return remainder->has_parts ? FG_OK : make_parts(remainder);
}

void fg_remainder_close(fg_remainder *remainder) {
    fg_release(remainder->along_chain.plan);
    for (size_t i = 0; i < FG_LENGTH(remainder->parts); i++) {
        fg_release(remainder->parts[i].plan);
    }
    fg_arena_free(&remainder->scratch);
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
        FG_TRY(fg_spend(r->problem.context, WORK_PER_ROW * (double)size));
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

static fg_status solve_part(fg_remainder *r, const fg_remainder_part *part, double *log_z) {
    fg_outcome outcome = {.converged = true, .sweeps = 1, .seed = fg_random_bits(&r->random)};
    FG_TRY(method_of(r, part->solver)(&part->component, part->plan, &r->scratch, &outcome));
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

/* These solvers' plans may hold numbers. The one that is found first is kept to, so that log Z
 * stays smooth. Where it fails, the density is taken to be zero. */
static fg_status solve_nested(fg_remainder *r, double *log_z) {
    fg_remainder_part *part = &r->parts[FG_FORM_NONE];
    const fg_solver *kept = part->solver;
    fg_status status = FG_DECLINED;
    for (size_t i = 0; i < FG_LENGTH(inner_solvers) && status == FG_DECLINED; i++) {
        fg_release(part->plan);
        part->plan = NULL;
        status =
            !kept || kept == inner_solvers[i] ? try_solver(r, inner_solvers[i], part) : FG_DECLINED;
    }
    status = status == FG_OK ? solve_part(r, part, log_z) : status;
    return status == FG_DECLINED && part->solver ? FG_INVALID : status;
}

static fg_status solve_networks(fg_remainder *r, double *log_z) {
    FG_TRY(r->has_parts ? FG_OK : make_parts(r));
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
