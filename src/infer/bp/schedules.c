/* The orders in which terms are updated. One sweep is:
 *
 *   flooding          every term, from the messages as they were before the sweep
 *   sequential        every term in turn, from the newest messages
 *   forward_backward  that, and then the same in reverse
 *   tree              inward along a spanning tree and then outward, which solves a forest
 *   residual          as many updates as there are terms, around the nodes that have moved most
 *
 * Terms with one edge send once, before the first sweep. */
#include <math.h>

#include "infer/bp/iterate.h"
#include "infer/bp/passing.h"
#include "infer/bp/queue.h"
#include "infer/bp/shaping/general.h"

/* A forest whose residual is no larger than this is taken to be solved. */
static const double exact_residual = 1e-8;

typedef struct {
    fg_passing *passing;
    fg_schedule schedule;
    uint32_t *order; /* the terms with more than one edge */
    uint32_t count;
    bool repeating;   /* this is not the first sweep */
    double *cavities; /* flooding: of every edge */
    fg_queue stale;   /* residual: nodes, by how far their messages have moved since their turn */
} sweeper;

static fg_status list_in_turn(const fg_passing *passing, fg_arena *arena, uint32_t **terms,
                              uint32_t *count) {
    *terms = FG_TAKE(arena, uint32_t, passing->network->term_count);
    FG_TRY(arena->status);
    *count = 0;
    for (uint32_t term = 0; term < passing->network->term_count; term++) {
        if (fg_arity(passing->network, term) > 1) {
            (*terms)[(*count)++] = term;
        }
    }
    return FG_OK;
}

typedef struct {
    const fg_passing *passing;
    bool *node_seen, *term_seen;
    uint32_t *terms;
    uint32_t count;
} search;

static void list_terms_at(search *self, uint32_t node) {
    const fg_passing *passing = self->passing;
    if (self->node_seen[node]) {
        return;
    }
    self->node_seen[node] = true;
    for (uint32_t i = passing->edges_at.first[node]; i < passing->edges_at.first[node + 1]; i++) {
        const uint32_t term = fg_term_at(passing, passing->edges_at.items[i]);
        if (!self->term_seen[term] && fg_arity(passing->network, term) > 1) {
            self->term_seen[term] = true;
            self->terms[self->count++] = term;
        }
    }
}

static fg_status list_breadth_first(const fg_passing *passing, fg_arena *arena, uint32_t **terms,
                                    uint32_t *count) {
    const fg_network *network = passing->network;
    search self = {passing, FG_ZEROS(arena, bool, network->node_count),
                   FG_ZEROS(arena, bool, network->term_count),
                   FG_TAKE(arena, uint32_t, network->term_count), 0};
    FG_TRY(arena->status);
    uint32_t explored = 0;
    for (uint32_t root = 0; root < network->node_count; root++) {
        list_terms_at(&self, root);
        for (; explored < self.count; explored++) {
            const uint32_t *edges = &network->first_edge[self.terms[explored]];
            for (uint32_t edge = edges[0]; edge < edges[1]; edge++) {
                list_terms_at(&self, network->edge_node[edge]);
            }
        }
    }
    *terms = self.terms;
    *count = self.count;
    return FG_OK;
}

/* A forest's peeling, unlike a search, keeps close to the order of memory. */
fg_status fg_list_outward(const fg_passing *passing, fg_arena *arena, uint32_t **terms,
                          uint32_t *count) {
    if (!passing->forest) {
        return list_breadth_first(passing, arena, terms, count);
    }
    fg_peeling peeling = {.terms = FG_TAKE(arena, uint32_t, fg_most_turns(passing->network))};
    FG_TRY(arena->status);
    FG_TRY(fg_peel(passing->context, passing->network, &peeling));
    for (uint32_t i = 0, j = peeling.count - 1; i < peeling.count / 2; i++, j--) {
        const uint32_t term = peeling.terms[i];
        peeling.terms[i] = peeling.terms[j];
        peeling.terms[j] = term;
    }
    *terms = peeling.terms;
    *count = peeling.count;
    return FG_OK;
}

typedef enum { FORWARD, BACKWARD } direction;

static uint32_t term_in_turn(const sweeper *sweep, direction way, uint32_t turn) {
    return sweep->order[way == FORWARD ? turn : sweep->count - 1 - turn];
}

static void fetch_ahead(const sweeper *sweep, direction way, uint32_t turn) {
    if (sweep->passing->scattered && sweep->count - turn > 3 * FG_FETCH_LEAD) {
        fg_cavities_fetch(sweep->passing, term_in_turn(sweep, way, turn + FG_FETCH_LEAD),
                          term_in_turn(sweep, way, turn + 2 * FG_FETCH_LEAD),
                          term_in_turn(sweep, way, turn + 3 * FG_FETCH_LEAD));
    }
}

static fg_status pass(sweeper *sweep, direction way, double damping, double *residual) {
    for (uint32_t i = 0; i < sweep->count; i++) {
        fetch_ahead(sweep, way, i);
        FG_TRY(fg_passing_update(sweep->passing, term_in_turn(sweep, way, i), damping, residual));
    }
    return FG_OK;
}

static double *flooded_cavities(const sweeper *sweep, uint32_t term) {
    return sweep->cavities +
           fg_offset_at(sweep->passing, sweep->passing->network->first_edge[term]);
}

static fg_status flood(sweeper *sweep, double damping, double *residual) {
    fg_passing *passing = sweep->passing;
    for (uint32_t i = 0; i < sweep->count; i++) {
        const uint32_t term = sweep->order[i];
        fetch_ahead(sweep, FORWARD, i);
        FG_TRY(fg_spend(passing->context, 0.5 * fg_work_of(passing, term)));
        FG_TRY(fg_passing_gather(passing, term, flooded_cavities(sweep, term)));
    }
    for (uint32_t i = 0; i < sweep->count; i++) {
        const uint32_t term = sweep->order[i];
        FG_TRY(fg_passing_send(passing, term, flooded_cavities(sweep, term), damping, residual));
    }
    fg_cavities_forget(passing);
    return FG_OK;
}

static fg_status update_and_queue(sweeper *sweep, uint32_t term, double damping) {
    const fg_network *network = sweep->passing->network;
    double residual = 0;
    FG_TRY(fg_passing_update(sweep->passing, term, damping, &residual));
    for (uint32_t i = 0; i < fg_arity(network, term); i++) {
        const uint32_t edge = network->first_edge[term] + i;
        fg_queue_raise(&sweep->stale, network->edge_node[edge],
                       fg_priority_at(sweep->passing, edge) * sweep->passing->changes[i]);
    }
    return FG_OK;
}

/* Nodes queue, and not edges, so that a change at a hub is noted once and not for each neighbour.
 */
static fg_status follow_residuals(sweeper *sweep, double damping, double *residual) {
    const fg_passing *passing = sweep->passing;
    for (size_t updates = 0; updates < sweep->count;) {
        const double highest = fg_queue_highest(&sweep->stale);
        if (highest == 0 || isinf(highest)) {
            break;
        }
        const uint32_t *edges = &passing->edges_at.first[fg_queue_serve(&sweep->stale)];
        for (uint32_t i = edges[0]; i < edges[1]; i++) {
            const uint32_t term = fg_term_at(passing, passing->edges_at.items[i]);
            if (fg_arity(passing->network, term) > 1) {
                FG_TRY(update_and_queue(sweep, term, damping));
                updates++;
            }
        }
    }
    *residual = fg_queue_highest(&sweep->stale);
    return FG_OK;
}

static fg_status sweep_by_schedule(sweeper *sweep, double damping, double *residual) {
    switch (sweep->schedule) {
    case FG_SCHEDULE_FLOODING:
        return flood(sweep, damping, residual);
    case FG_SCHEDULE_RESIDUAL:
        return follow_residuals(sweep, damping, residual);
    case FG_SCHEDULE_FORWARD_BACKWARD:
        FG_TRY(pass(sweep, FORWARD, damping, residual));
        return pass(sweep, BACKWARD, damping, residual);
    case FG_SCHEDULE_TREE:
        FG_TRY(pass(sweep, BACKWARD, damping, residual));
        FG_TRY(pass(sweep, FORWARD, damping, residual));
        *residual = sweep->passing->forest && damping == 0 ? 0 : *residual;
        return FG_OK;
    default:
        return fg_has_turns(sweep->passing) ? fg_take_turns(sweep->passing, damping, residual)
                                            : pass(sweep, FORWARD, damping, residual);
    }
}

/* Queues what each term would send, without sending it. */
static fg_status queue_all(sweeper *sweep) {
    for (uint32_t i = 0; i < sweep->count; i++) {
        FG_TRY(update_and_queue(sweep, sweep->order[i], 1));
    }
    return FG_OK;
}

static fg_status sweep_once(void *user, fg_sweeps *sweeps) {
    sweeper *sweep = user;
    fg_passing *passing = sweep->passing;
    FG_TRY(sweep->repeating ? passing->algebra->keep(passing->self, passing->arena) : FG_OK);
    sweep->repeating = true;
    FG_TRY(fg_shaping_begin_sweep(passing, sweep->schedule, sweeps));
    FG_TRY(sweep_by_schedule(sweep, sweeps->damping, &sweeps->residual));
    fg_shaping_end_sweep(passing, sweep->schedule, sweeps);
    if (!passing->held) {
        return FG_OK;
    }
    /* Messages that were sent from held cavities are not where they will end. */
    passing->held = NULL;
    sweeps->residual = fmax(sweeps->residual, 1);
    return sweep->schedule == FG_SCHEDULE_RESIDUAL ? queue_all(sweep) : FG_OK;
}

static fg_status prepare(sweeper *sweep, fg_arena *arena) {
    fg_passing *passing = sweep->passing;
    FG_TRY(fg_passing_send_unary(passing));
    if (sweep->schedule == FG_SCHEDULE_TREE) {
        return fg_list_outward(passing, arena, &sweep->order, &sweep->count);
    }
    FG_TRY(list_in_turn(passing, arena, &sweep->order, &sweep->count));
    if (sweep->schedule == FG_SCHEDULE_FLOODING) {
        sweep->cavities = FG_TAKE(arena, double, fg_offset_at(passing, passing->edge_count));
    } else if (sweep->schedule == FG_SCHEDULE_RESIDUAL) {
        FG_TRY(fg_queue_open(arena, passing->network->node_count, &sweep->stale));
        return queue_all(sweep);
    }
    return arena->status;
}

static fg_status run_sweeps(fg_passing *passing, fg_sweep_options options, fg_outcome *outcome) {
    sweeper sweep = {.passing = passing, .schedule = options.schedule};
    if (sweep.schedule == FG_SCHEDULE_AUTO) {
        sweep.schedule = passing->forest ? FG_SCHEDULE_TREE : FG_SCHEDULE_SEQUENTIAL;
    }
    if (passing->forest && isnan(options.damping)) {
        options.damping = 0;
    }
    fg_arena arena;
    fg_arena_init(&arena, passing->context);
    fg_status status = prepare(&sweep, &arena);
    if (status == FG_OK) {
        status = fg_iterate(passing->context, &options, sweep_once, &sweep, outcome);
    }
    fg_arena_free(&arena);
    return status;
}

/* With no sweeps, the residual is how far the messages would go. */
static fg_status only_measure(fg_passing *passing, double tolerance, fg_outcome *outcome) {
    double residual = 0;
    passing->held = NULL;
    for (uint32_t term = 0; term < passing->network->term_count; term++) {
        FG_TRY(fg_passing_update(passing, term, 1, &residual));
    }
    outcome->sweeps = 0;
    outcome->residual = fmin(residual, 1);
    outcome->converged = residual <= tolerance;
    return FG_OK;
}

fg_status fg_passing_run(fg_passing *passing, fg_outcome *outcome) {
    const fg_sweep_options *options = &passing->component->problem->query->sweeps;
    FG_TRY(options->max_sweeps > 0 ? run_sweeps(passing, *options, outcome)
                                   : only_measure(passing, options->tolerance, outcome));
    outcome->exact = passing->forest && outcome->converged && outcome->residual <= exact_residual;
    return FG_OK;
}
