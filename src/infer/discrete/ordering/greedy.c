#include "infer/discrete/ordering/greedy.h"

#include <math.h>

#include "base/random.h"
#include "infer/discrete/ordering/fill_graph.h"

#define UNQUEUED UINT32_MAX
#define CHOSEN (UINT32_MAX - 1)

typedef struct {
    double score;
    uint32_t node;
} candidate;

typedef struct {
    const fg_greedy *greedy;
    fg_fill_graph graph;
    fg_random random;
    candidate *heap; /* binary, with the least score first */
    uint32_t heap_size;
    uint32_t *place; /* by node: in the heap, UNQUEUED or CHOSEN */
    uint32_t *order;
    uint32_t chosen; /* how many of the order are settled; the last few may not have gone yet */
} chooser;

static void put(chooser *c, uint32_t place, candidate item) {
    c->heap[place] = item;
    c->place[item.node] = place;
}

/* Fills a hole in the heap, moving the item up or down from there. */
static void settle(chooser *c, uint32_t hole, candidate item) {
    while (hole > 0 && item.score < c->heap[(hole - 1) / 2].score) {
        put(c, hole, c->heap[(hole - 1) / 2]);
        hole = (hole - 1) / 2;
    }
    for (size_t child; (child = 2 * (size_t)hole + 1) < c->heap_size; hole = (uint32_t)child) {
        child += child + 1 < c->heap_size && c->heap[child + 1].score < c->heap[child].score;
        if (c->heap[child].score >= item.score) {
            break;
        }
        put(c, hole, c->heap[child]);
    }
    put(c, hole, item);
}

static void choose(chooser *c, uint32_t node) {
    const uint32_t place = c->place[node];
    if (place != UNQUEUED && place < --c->heap_size) {
        settle(c, place, c->heap[c->heap_size]);
    }
    c->place[node] = CHOSEN;
    c->order[c->chosen++] = node;
}

/* Ties go to the smaller clique. */
static double score_of(chooser *c, uint32_t node) {
    const fg_fill_vertex *vertex = &c->graph.vertices[node];
    if (vertex->clique_bits > (uint64_t)FG_WIDEST_CLIQUE * FG_BIT) {
        return INFINITY;
    }
    double score = (double)vertex->fill + 1e-5 * (double)vertex->clique_bits;
    if (c->greedy->rule == FG_LEAST_MEAN_FILL) {
        score /= (double)vertex->around;
    }
    if (c->greedy->noise > 0) {
        score *= 1 + c->greedy->noise * fg_random_uniform(&c->random);
    }
    return c->greedy->rule == FG_LEAST_RANK ? c->greedy->rank[node] - 1 / (1 + score) : score;
}

/* A harmless node stays so while others like it go, so it can be put in the order at once. */
static void reconsider(chooser *c, uint32_t node) {
    if (c->place[node] == CHOSEN || (c->greedy->stays && c->greedy->stays[node])) {
        return;
    }
    if (c->graph.vertices[node].fill == 0) {
        choose(c, node);
    } else if (c->greedy->rule != FG_HARMLESS_ONLY) {
        const uint32_t hole = c->place[node] == UNQUEUED ? c->heap_size++ : c->place[node];
        settle(c, hole, (candidate){score_of(c, node), node});
    }
}

static fg_status eliminate_all(chooser *c, uint32_t node_count, fg_attempt *attempt) {
    for (uint32_t node = 0; node < node_count; node++) {
        c->place[node] = UNQUEUED;
        reconsider(c, node);
    }
    while (attempt->length < c->chosen || c->heap_size > 0) {
        if (attempt->length == c->chosen) {
            if (isinf(c->heap[0].score)) {
                return FG_DECLINED;
            }
            choose(c, c->heap[0].node);
        }
        double entries;
        FG_TRY(fg_fill_graph_eliminate(&c->graph, c->order[attempt->length++], &entries));
        attempt->entries += entries;
        if (attempt->entries > c->greedy->most_entries) {
            return FG_DECLINED;
        }
        for (uint32_t i = 0; i < c->graph.changed_count; i++) {
            reconsider(c, c->graph.changed[i]);
        }
    }
    return FG_OK;
}

static fg_status attempt_in(fg_context *context, const fg_network *network, chooser *c,
                            fg_arena *scratch, fg_attempt *attempt) {
    const bool needs_heap = c->greedy->rule != FG_HARMLESS_ONLY;
    c->heap = FG_TAKE(scratch, candidate, needs_heap ? network->node_count : 0);
    c->place = FG_TAKE(scratch, uint32_t, network->node_count);
    FG_TRY(scratch->status);
    FG_TRY(fg_fill_graph_build(context, network, scratch, &c->graph));
    return eliminate_all(c, network->node_count, attempt);
}

fg_status fg_order_greedily(fg_context *context, const fg_network *network, const fg_greedy *greedy,
                            fg_attempt *attempt) {
    *attempt = (fg_attempt){.order = attempt->order};
    chooser c = {
        .greedy = greedy, .random = fg_random_seeded(greedy->seed), .order = attempt->order};
    fg_arena scratch;
    fg_arena_init(&scratch, context);
    const fg_status status = attempt_in(context, network, &c, &scratch, attempt);
    fg_arena_free(&scratch);
    attempt->work = fg_fill_graph_work(&c.graph);
    if (status == FG_DECLINED) {
        attempt->entries = INFINITY;
        return FG_OK;
    }
    return status;
}
