#include "infer/discrete/ordering/search.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "infer/discrete/ordering/subnetwork.h"

/* Further attempts seldom gain a factor of a hundred on the first few. */
static const double hopeless_entries = 100 * FG_MOST_ENTRIES;

/* The work that a search may take: for each entry of its best order, and at most. */
static const double work_per_entry = 0.3;
static const double most_work = 2e8;
static const double most_work_on_a_long_shot = 2e7;

enum {
    SAMPLE_NODES = 4096,
    LEAST_SAMPLED_NODES = 4 * SAMPLE_NODES,
};

/* Sweeping through the layers from both ends suits grids and strips, where least fill leaves seams
 * much wider than need be. Noisy attempts follow these. */
static const fg_greedy_rule first_rules[] = {FG_LEAST_FILL, FG_LEAST_MEAN_FILL, FG_LEAST_RANK};
enum { FIRST_RULES = FG_LENGTH(first_rules) };
static const double noise_levels[] = {0.4, 0.2, 0.8, 1.6};

static bool is_worth_another(const fg_attempt *best, unsigned attempts) {
    if (best->entries > FG_MOST_ENTRIES) {
        return attempts < FIRST_RULES ||
               (isfinite(best->entries) && best->work < most_work_on_a_long_shot);
    }
    const double work_by_then = best->work / attempts * (attempts + 1);
    return work_by_then < work_per_entry * best->entries &&
           (attempts < FIRST_RULES || work_by_then < most_work);
}

/* best->work is that of all the attempts. */
static fg_status search(fg_context *context, const fg_network *network, fg_arena *scratch,
                        fg_attempt *best) {
    fg_attempt attempt = {.order = FG_TAKE(scratch, uint32_t, network->node_count)};
    FG_TRY(scratch->status);
    *best = (fg_attempt){.order = best->order, .entries = INFINITY};
    for (unsigned attempts = 0; is_worth_another(best, attempts); attempts++) {
        fg_greedy greedy = {.rule = FG_LEAST_MEAN_FILL,
                            .seed = attempts,
                            .most_entries = fmin(best->entries, hopeless_entries)};
        if (attempts < FIRST_RULES) {
            greedy.rule = first_rules[attempts];
        } else {
            greedy.noise = noise_levels[attempts % FG_LENGTH(noise_levels)];
        }
        if (greedy.rule == FG_LEAST_RANK) {
            fg_layers layers;
            FG_TRY(fg_find_layers(context, network, scratch, &layers));
            greedy.rank = layers.depth;
        }
        FG_TRY(fg_order_greedily(context, network, &greedy, &attempt));
        best->work += attempt.work;
        if (attempt.entries < best->entries) {
            best->entries = attempt.entries;
            best->length = attempt.length;
            memcpy(best->order, attempt.order, attempt.length * sizeof(uint32_t));
        }
    }
    return FG_OK;
}

/* Searches among some of the nodes. The order is in the numbers of the whole network. */
static fg_status search_among(fg_context *context, const fg_network *network, const uint32_t *nodes,
                              uint32_t count, fg_arena *scratch, fg_attempt *best) {
    fg_network part;
    FG_TRY(fg_subnetwork(context, network, nodes, count, scratch, &part));
    FG_TRY(search(context, &part, scratch, best));
    for (uint32_t step = 0; step < best->length; step++) {
        best->order[step] = nodes[best->order[step]];
    }
    return FG_OK;
}

/* A network is at least as wide as any part of it, so one corner can rule out a large mesh. Those
 * with hardly more joins than a tree has are not worth sampling. */
static fg_status sample_a_corner(fg_context *context, const fg_network *network, fg_arena *scratch,
                                 fg_attempt *best) {
    const double joins = network->first_edge[network->term_count] - network->term_count;
    if (network->node_count < LEAST_SAMPLED_NODES || joins < 1.1 * network->node_count) {
        return FG_OK;
    }
    fg_layers layers;
    FG_TRY(fg_find_layers(context, network, scratch, &layers));
    return search_among(context, network, layers.nodes, SAMPLE_NODES, scratch, best);
}

/* Orders the nodes that are not yet in `best`. */
static fg_status order_the_core(fg_context *context, const fg_network *network, fg_arena *scratch,
                                fg_attempt *best) {
    bool *gone = FG_ZEROS(scratch, bool, network->node_count);
    uint32_t *core = FG_TAKE(scratch, uint32_t, network->node_count - best->length);
    FG_TRY(scratch->status);
    for (uint32_t step = 0; step < best->length; step++) {
        gone[best->order[step]] = true;
    }
    uint32_t count = 0;
    for (uint32_t node = 0; node < network->node_count; node++) {
        if (!gone[node]) {
            core[count++] = node;
        }
    }
    fg_attempt rest = {.order = best->order + best->length};
    FG_TRY(search_among(context, network, core, count, scratch, &rest));
    best->length += rest.length;
    best->entries += rest.entries;
    best->work += rest.work;
    return FG_OK;
}

static fg_status find_order(fg_context *context, const fg_network *network, fg_arena *scratch,
                            fg_attempt *best) {
    *best = (fg_attempt){.order = best->order};
    FG_TRY(sample_a_corner(context, network, scratch, best));
    fg_arena_free(scratch);
    if (best->entries > FG_MOST_ENTRIES) {
        best->entries = INFINITY;
        return FG_OK;
    }
    const fg_greedy harmless = {.rule = FG_HARMLESS_ONLY, .most_entries = hopeless_entries};
    FG_TRY(fg_order_greedily(context, network, &harmless, best));
    if (isinf(best->entries) || best->length == network->node_count) {
        return FG_OK;
    }
    return order_the_core(context, network, scratch, best);
}

fg_status fg_find_order(fg_context *context, const fg_network *network, fg_attempt *best) {
    fg_arena scratch;
    fg_arena_init(&scratch, context);
    const fg_status status = find_order(context, network, &scratch, best);
    fg_arena_free(&scratch);
    return status;
}
