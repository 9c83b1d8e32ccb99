#include "infer/discrete/junction/plan.h"

#include <math.h>

#include "base/cache.h"
#include "base/memory.h"
#include "base/parallel.h"
#include "infer/discrete/junction/grouping.h"
#include "infer/discrete/ordering/search.h"
#include "infer/discrete/table_kernels.h"

enum {
    MOST_TILE = 1 << 14,   /* entries, so that it stays in the second cache */
    LEAST_TILE = 64,       /* it takes in another axis, however long, until it has this many */
    MOST_KEPT = 1 << 16,   /* in all; past that, making a table again is as quick as fetching it */
    TILES_PER_LANE = 4,    /* a lane's scratch, in tiles */
    LARGE_PLAN = 32 << 20, /* bytes */
    MOST_FOLDED_STATES = 12, /* of a clique's members, added up; so it has at most 81 entries */
};

/* A tiny clique costs more to describe and to visit than its table does to fill. */
static bool is_tiny_together(size_t child_own, size_t child_separator, size_t parent_own,
                             size_t parent_separator) {
    (void)child_separator;
    return child_own + parent_own + parent_separator <= MOST_FOLDED_STATES;
}

/* The network with each edge to a one-state node turned to another node of the same term, so that
 * such nodes join nothing. */
static fg_status detach_constants(const fg_network *network, fg_arena *scratch,
                                  fg_network *detached) {
    *detached = *network;
    uint32_t node = 0;
    while (node < network->node_count && network->sizes[node] > 1) {
        node++;
    }
    if (node == network->node_count) {
        return FG_OK;
    }
    uint32_t *edge_node = FG_TAKE(scratch, uint32_t, network->first_edge[network->term_count]);
    FG_TRY(scratch->status);
    for (uint32_t term = 0; term < network->term_count; term++) {
        const uint32_t *edges = &network->first_edge[term];
        uint32_t stand_in = edges[0];
        while (stand_in + 1 < edges[1] && network->sizes[network->edge_node[stand_in]] == 1) {
            stand_in++;
        }
        for (uint32_t edge = edges[0]; edge < edges[1]; edge++) {
            const bool constant = network->sizes[network->edge_node[edge]] == 1;
            edge_node[edge] = network->edge_node[constant ? stand_in : edge];
        }
    }
    detached->edge_node = edge_node;
    return FG_OK;
}

static fg_clique_layout lay_out_clique(fg_junction_plan *plan, const uint32_t *sizes,
                                       uint32_t clique) {
    const fg_clique_tree *tree = &plan->tree;
    const uint32_t *members = tree->members + tree->first_member[clique];
    const uint32_t rank = (uint32_t)(tree->first_member[clique + 1] - tree->first_member[clique]);
    fg_clique_layout layout = {.message_at = plan->message_total,
                               .message_size = 1,
                               .tile_size = 1,
                               .tile_count = 1,
                               .kept_at = FG_NOT_KEPT};
    for (uint32_t axis = rank; axis-- > 0;) {
        const uint32_t size = sizes[members[axis]];
        plan->largest_tile = fg_max_size(plan->largest_tile, size);
        layout.message_size *= axis < tree->own_count[clique] ? 1 : size;
        if (layout.leading_axes == 0 &&
            (layout.tile_size < LEAST_TILE || layout.tile_size * size <= MOST_TILE)) {
            layout.tile_size *= size;
        } else {
            layout.tile_count *= size;
            layout.leading_axes++;
        }
    }
    if (layout.tile_count == 1 && plan->kept_total + layout.tile_size <= MOST_KEPT) {
        layout.kept_at = (uint32_t)plan->kept_total;
        plan->kept_total += layout.tile_size;
    }
    plan->message_total += layout.message_size;
    plan->largest_tile = fg_max_size(plan->largest_tile, layout.tile_size);
    return layout;
}

static size_t yield_of(const fg_junction_plan *plan, const uint32_t *sizes, uint32_t clique) {
    const fg_clique_tree *tree = &plan->tree;
    size_t yield = 0;
    for (uint32_t i = tree->first_child[clique]; i < tree->first_child[clique + 1]; i++) {
        yield += plan->layouts[tree->children[i]].message_size;
    }
    for (uint32_t axis = 0; axis < tree->own_count[clique]; axis++) {
        yield += sizes[tree->members[tree->first_member[clique] + axis]];
    }
    return yield;
}

static double work_of(const fg_junction_plan *plan, uint32_t clique) {
    const fg_clique_tree *tree = &plan->tree;
    const fg_clique_layout *layout = &plan->layouts[clique];
    const double operands = 1.0 + tree->own_count[clique] +
                            (tree->first_term[clique + 1] - tree->first_term[clique]) +
                            (tree->first_child[clique + 1] - tree->first_child[clique]);
    return fg_table_work(operands * layout->tile_count, layout->tile_size) + layout->message_size;
}

static fg_status lay_out(const fg_network *network, fg_junction_plan *plan) {
    fg_clique_layout *layouts = FG_TAKE(&plan->arena, fg_clique_layout, plan->tree.clique_count);
    float *work = FG_TAKE(&plan->arena, float, plan->tree.clique_count);
    FG_TRY(plan->arena.status);
    plan->layouts = layouts;
    plan->work = work;
    for (uint32_t clique = 0; clique < plan->tree.clique_count; clique++) {
        layouts[clique] = lay_out_clique(plan, network->sizes, clique);
        work[clique] = (float)work_of(plan, clique);
        plan->total_work += work[clique];
        plan->largest_yield =
            fg_max_size(plan->largest_yield, yield_of(plan, network->sizes, clique));
    }
    for (uint32_t term = 0; term < network->term_count; term++) {
        const uint32_t arity = fg_arity(network, term);
        plan->largest_arity = fg_max_size(plan->largest_arity, arity);
    }
    return FG_OK;
}

static fg_status fill_plan(fg_context *context, const fg_network *network, fg_arena *scratch,
                           fg_junction_plan *plan) {
    fg_attempt best = {.order = FG_TAKE(scratch, uint32_t, network->node_count)};
    FG_TRY(scratch->status);
    fg_network detached;
    FG_TRY(detach_constants(network, scratch, &detached));
    FG_TRY(fg_find_order(context, &detached, &best));
    plan->entries = best.entries;
    if (plan->entries > FG_MOST_ENTRIES) {
        return FG_OK;
    }
    FG_TRY(fg_clique_tree_build(context, &detached, best.order, is_tiny_together, &plan->arena,
                                &plan->tree));
    /* A group may be large enough to have groups of its own. */
    for (uint32_t count = 0; count < plan->tree.clique_count;) {
        count = plan->tree.clique_count;
        FG_TRY(fg_group_operands(context, &detached, &plan->arena, &plan->tree));
    }
    return lay_out(network, plan);
}

static void finish_plan(void *plan) {
    fg_arena_free(&((fg_junction_plan *)plan)->arena);
}

static fg_status make_plan(fg_context *context, const fg_network *network,
                           fg_junction_plan **made) {
    fg_junction_plan *plan = fg_shared_new(context, sizeof *plan, finish_plan);
    if (!plan) {
        return context->error.status;
    }
    fg_arena scratch;
    fg_arena_init(&scratch, context);
    fg_arena_init(&plan->arena, context);
    const fg_status status = fill_plan(context, network, &scratch, plan);
    fg_arena_free(&scratch);
    if (status != FG_OK) {
        fg_release(plan);
        return status;
    }
    /* The scratch leaves holes between the plan's arrays, too short for the messages to use. */
    if (plan->arena.bytes > LARGE_PLAN) {
        fg_return_holes();
    }
    *made = plan;
    return FG_OK;
}

static fg_key key_of(const fg_network *network) {
    const size_t edge_count = network->first_edge[network->term_count];
    fg_key key = fg_key_start("junction tree");
    key = fg_key_mix(key, network->sizes, network->node_count * sizeof(uint32_t));
    key = fg_key_mix(key, network->first_edge, network->term_count * sizeof(uint32_t));
    return fg_key_mix(key, network->edge_node, edge_count * sizeof(uint32_t));
}

static fg_status decline(fg_context *context, double entries) {
    return FG_FAIL(&context->error, FG_DECLINED,
                   "the graph is too wide for exact inference: the best junction tree that was "
                   "found has %s %.1g entries",
                   isinf(entries) ? "well over" : "about",
                   isinf(entries) ? FG_MOST_ENTRIES : entries);
}

fg_status fg_junction_analyse(fg_context *context, const fg_network *network,
                              fg_analysis *analysis) {
    const fg_key key = key_of(network);
    fg_junction_plan *plan = fg_cache_find(context->cache, key);
    if (!plan) {
        FG_TRY(make_plan(context, network, &plan));
        fg_cache_keep(context->cache, key, plan, sizeof *plan + plan->arena.bytes);
    }
    if (plan->entries > FG_MOST_ENTRIES) {
        const fg_status status = decline(context, plan->entries);
        fg_release(plan);
        return status;
    }
    const size_t per_lane = TILES_PER_LANE * plan->largest_tile + plan->largest_yield;
    const size_t numbers = plan->message_total + plan->kept_total +
                           2 * (size_t)plan->tree.clique_count +
                           per_lane * (size_t)fg_lanes(context);
    *analysis = (fg_analysis){
        .work = 2 * plan->total_work, .bytes = (double)(numbers * sizeof(double)), .plan = plan};
    return FG_OK;
}
