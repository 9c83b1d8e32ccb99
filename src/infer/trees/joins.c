#include "infer/trees/joins.h"

#include "base/sets.h"

enum { WORK_PER_ITEM = 8 };

/* Takes one from `ends` for each join to a step, and unless NULL puts the join there. */
static inline void deal_joins(const fg_network *network, const uint32_t *step_of, uint32_t *ends,
                              fg_join *joins) {
    for (uint32_t term = network->term_count; term-- > 0;) {
        const uint32_t *edges = &network->first_edge[term];
        if (edges[1] - edges[0] < 2) {
            continue;
        }
        const uint32_t leader = fg_leader_of(network, step_of, term);
        for (uint32_t edge = edges[0]; edge < edges[1]; edge++) {
            const uint32_t step = step_of[network->edge_node[edge]];
            ends[step] -= step != leader;
            if (joins && step != leader) {
                joins[ends[step]] = (fg_join){leader, edge};
            }
        }
    }
}

/* Each step adopts the roots of the earlier subtrees that it touches (Liu). */
static fg_status find_parents(fg_context *context, uint32_t count, const fg_joins *found,
                              uint32_t *parent) {
    fg_arena scratch;
    fg_arena_init(&scratch, context);
    uint32_t *above = FG_TAKE(&scratch, uint32_t, count);
    FG_TRY(scratch.status);
    for (uint32_t step = 0; step < count; step++) {
        parent[step] = FG_NO_STEP;
        above[step] = step;
        for (uint32_t i = found->first[step]; i < found->first[step + 1]; i++) {
            const uint32_t top = fg_sets_root(above, found->joins[i].leader);
            if (top != step) {
                parent[top] = above[top] = step;
            }
        }
    }
    fg_arena_free(&scratch);
    return FG_OK;
}

fg_status fg_find_joins(fg_context *context, const fg_network *network, const uint32_t *order,
                        fg_arena *arena, fg_joins *found) {
    const uint32_t count = network->node_count;
    FG_TRY(fg_spend(context, WORK_PER_ITEM * fg_network_size(network)));
    uint32_t *step_of = FG_TAKE(arena, uint32_t, count);
    uint32_t *parent = FG_TAKE(arena, uint32_t, count);
    uint32_t *first = FG_ZEROS(arena, uint32_t, (size_t)count + 1);
    FG_TRY(arena->status);
    for (uint32_t step = 0; step < count; step++) {
        step_of[order[step]] = step;
    }

    /* A dry run leaves minus the counts. Summed, they are the ends, from which the second run works
     * back to the starts. */
    deal_joins(network, step_of, first, NULL);
    uint32_t total = 0;
    for (size_t step = 0; step <= count; step++) {
        first[step] = total -= first[step];
    }
    fg_join *joins = FG_TAKE(arena, fg_join, total);
    FG_TRY(arena->status);
    deal_joins(network, step_of, first, joins);
    *found = (fg_joins){step_of, first, joins, parent};
    return find_parents(context, count, found, parent);
}
