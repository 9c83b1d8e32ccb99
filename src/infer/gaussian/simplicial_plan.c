/* A node is linked to from each step on the paths up to it, in the elimination tree, from the
 * leaders of its terms. One walk over those paths counts the links, and a second lists them. */
#include "base/memory.h"
#include "infer/gaussian/plan.h"
#include "infer/trees/joins.h"

/* Fronts are quicker past this many updates of blocks for each cell and each term. */
static const double most_updates_per_cell = 36;
static const double most_updates_per_term = 6;

enum { WORK_PER_LINK = 5, WORK_PER_CELL = 10 };

typedef struct {
    const fg_network *network;
    const fg_sparse_plan *plan;
    uint32_t cell_size;
    fg_joins joins;
    uint32_t *met_by; /* by step: the last step whose paths went through it */
    uint32_t *listed; /* by step: how many cells of later nodes its own are linked to so far */
    uint32_t *first_link, *later;
} builder;

static uint32_t choose_cell_size(const fg_network *network) {
    bool thirds = true;
    bool halves = true;
    for (uint32_t node = 0; node < network->node_count && (thirds || halves); node++) {
        thirds &= network->sizes[node] % 3 == 0;
        halves &= network->sizes[node] % 2 == 0;
    }
    return thirds ? 3 : (halves ? 2 : 1);
}

/* Constant divisors cost no division. */
static uint32_t in_cells(const builder *b, uint32_t unknowns) {
    return b->cell_size == 3 ? unknowns / 3 : unknowns >> (b->cell_size - 1);
}

static uint32_t first_cell(const builder *b, uint32_t node) {
    return in_cells(b, b->plan->first_unknown[node]);
}

static double pairs_among(double cells) {
    return cells * (cells + 1) / 2;
}

/* What the terms' blocks come to beyond their allowance. */
static double excess_of_terms(const builder *b) {
    const fg_network *network = b->network;
    if (pairs_among(in_cells(b, (uint32_t)b->plan->widest_term)) <= most_updates_per_term) {
        return 0;
    }
    double excess = 0;
    for (uint32_t term = 0; term < network->term_count; term++) {
        excess += pairs_among(in_cells(b, (uint32_t)fg_term_unknowns(network, term))) -
                  most_updates_per_term;
    }
    return excess > 0 ? excess : 0;
}

/* Links each cell of a step's node to the cells `first` to `end`, after the node's own. */
static void add_links(const builder *b, uint32_t step, uint32_t first, uint32_t end) {
    const uint32_t node = b->plan->order[step];
    const uint32_t last_own = first_cell(b, node + 1) - 1;
    for (uint32_t cell = first_cell(b, node); cell <= last_own; cell++) {
        uint32_t *links = b->later + b->first_link[cell] + (last_own - cell) + b->listed[step];
        for (uint32_t other = first; other < end; other++) {
            *links++ = other;
        }
    }
}

/* Counts the links between nodes, and lists them too once there is room. */
static void walk_paths(const builder *b) {
    const fg_joins *joins = &b->joins;
    for (uint32_t step = 0; step < b->network->node_count; step++) {
        const uint32_t first = first_cell(b, b->plan->order[step]);
        const uint32_t end = first_cell(b, b->plan->order[step] + 1);
        b->met_by[step] = step;
        b->listed[step] = 0;
        for (uint32_t i = joins->first[step]; i < joins->first[step + 1]; i++) {
            for (uint32_t at = joins->joins[i].leader; b->met_by[at] != step;
                 at = joins->parent[at]) {
                if (b->later) {
                    add_links(b, at, first, end);
                }
                b->met_by[at] = step;
                b->listed[at] += end - first;
            }
        }
    }
}

/* Fills in the plan's sizes, and returns the number of updates. */
static double measure(const builder *b, fg_simplicial_plan *made, size_t *link_count) {
    double updates = 0;
    for (uint32_t step = 0; step < b->network->node_count; step++) {
        const size_t own = in_cells(b, b->network->sizes[b->plan->order[step]]);
        for (size_t links = b->listed[step]; links < b->listed[step] + own; links++) {
            updates += pairs_among((double)links);
            *link_count += links;
            made->most_links = fg_max_size(made->most_links, links);
        }
    }
    return updates;
}

/* Makes room for each cell's links, and lists those within its node. */
static void link_own_cells(const builder *b) {
    uint32_t link = 0;
    for (uint32_t node = 0; node < b->network->node_count; node++) {
        const uint32_t end = first_cell(b, node + 1);
        for (uint32_t cell = first_cell(b, node); cell < end; cell++) {
            for (uint32_t other = cell + 1; other < end; other++) {
                b->later[link++] = other;
            }
            b->first_link[cell + 1] = link += b->listed[b->joins.step_of[node]];
        }
    }
}

static const uint32_t *order_cells(const builder *b, uint32_t cell_count, fg_arena *arena) {
    if (cell_count == b->network->node_count) {
        return b->plan->order;
    }
    uint32_t *order = FG_TAKE(arena, uint32_t, cell_count);
    for (uint32_t step = 0, count = 0; order && step < b->network->node_count; step++) {
        const uint32_t node = b->plan->order[step];
        for (uint32_t cell = first_cell(b, node); cell < first_cell(b, node + 1); cell++) {
            order[count++] = cell;
        }
    }
    return order;
}

static fg_status lay_out(fg_context *context, builder *b, fg_arena *scratch, fg_sparse_plan *plan) {
    fg_simplicial_plan made = {b->cell_size, .cell_count = in_cells(b, plan->unknown_count)};
    const double allowed = most_updates_per_cell * made.cell_count - excess_of_terms(b);
    if (plan->updates > allowed) {
        return FG_OK;
    }
    FG_TRY(fg_find_joins(context, b->network, plan->order, scratch, &b->joins));
    b->met_by = FG_TAKE(scratch, uint32_t, b->network->node_count);
    b->listed = FG_TAKE(scratch, uint32_t, b->network->node_count);
    FG_TRY(scratch->status);
    FG_TRY(fg_spend(context, WORK_PER_CELL * (double)made.cell_count));
    walk_paths(b);
    size_t link_count = 0;
    const double updates = measure(b, &made, &link_count);
    if (updates > allowed || link_count > UINT32_MAX) {
        return FG_OK;
    }

    FG_TRY(fg_spend(context, WORK_PER_LINK * (double)link_count));
    made.first_link = b->first_link = FG_ZEROS(&plan->arena, uint32_t, (size_t)made.cell_count + 1);
    made.later = b->later = FG_TAKE(&plan->arena, uint32_t, link_count);
    made.order = order_cells(b, made.cell_count, &plan->arena);
    made.work = b->cell_size * b->cell_size *
                (updates + WORK_PER_CELL * ((double)made.cell_count + b->network->term_count));
    plan->simplicial = fg_arena_copy(&plan->arena, &made, 1, sizeof made);
    FG_TRY(plan->arena.status);
    link_own_cells(b);
    walk_paths(b);
    return FG_OK;
}

fg_status fg_plan_simplicial(fg_context *context, const fg_network *network, fg_sparse_plan *plan) {
    fg_arena scratch;
    fg_arena_init(&scratch, context);
    builder b = {.network = network, .plan = plan, .cell_size = choose_cell_size(network)};
    const fg_status status = lay_out(context, &b, &scratch, plan);
    fg_arena_free(&scratch);
    return status;
}
