/* Nodes are closed in the order in which they were opened (Cuthill and McKee), and a term is taken
 * as soon as all its nodes are open. Hubs never get a turn, since closing one would open
 * everything. */
#include "infer/mixed/sum/plan.h"

#include <string.h>

#include "base/buckets.h"
#include "base/growth.h"
#include "base/memory.h"

enum {
    HUB_DEGREE = 16,
    MOST_JOINT_STATES = 4096, /* of the switches of a stage */
    SPARE_NUMBERS = 4,
};

typedef struct {
    fg_mixed *model;
    const fg_network *network;
    fg_filter_plan *found;
    fg_buckets terms_at; /* by node */
    uint32_t *untaken;   /* by node: how many of its terms */
    bool *is_open;       /* by node: or ever was */
    uint32_t *queue;     /* the nodes, as they were opened */
    uint32_t *roots;     /* the nodes, in the order in which to start from them */
    uint32_t opened, taken;
    size_t longest;                   /* of the arrays */
    size_t node_count, node_capacity; /* of found->nodes */
    uint32_t moving_stages;           /* that hand on a real node which is no hub */
    bool has_new[2];                  /* the stage has opened a real node; a switch */
} orderer;

static uint32_t degree_of(const orderer *o, uint32_t node) {
    return o->terms_at.first[node + 1] - o->terms_at.first[node];
}

/* Of its variable's elements. */
static size_t count_of(const orderer *o, uint32_t node) {
    return fg_state_of_node(&o->model->component, node)->variable->count;
}

/* A short array beside a long one, such as the mean of several series, joins whole chains. */
static bool is_hub(const orderer *o, uint32_t node) {
    return degree_of(o, node) > HUB_DEGREE || HUB_DEGREE * count_of(o, node) < o->longest;
}

static uint32_t count_unopened(const orderer *o, uint32_t term) {
    const fg_node_list nodes = fg_nodes_of_term(o->network, term);
    uint32_t count = 0;
    for (uint32_t i = 0; i < nodes.count; i++) {
        count += !o->is_open[nodes.nodes[i]];
    }
    return count;
}

static fg_status list_node(orderer *o, uint32_t node) {
    o->found->nodes = fg_arena_regrow(&o->model->arena, o->found->nodes, &o->node_capacity,
                                      o->node_count + 1, sizeof(uint32_t));
    FG_TRY(o->model->arena.status);
    o->found->nodes[o->node_count++] = node;
    return FG_OK;
}

/* A stage that is far wider than any relation is a cut through a field or a tree, across which far
 * more explanations are open than a filter can follow. */
static fg_status check_stage(const orderer *o) {
    size_t numbers = 0;
    size_t joint_states = 1;
    for (size_t i = o->found->stages[o->found->count].first_node; i < o->node_count; i++) {
        const uint32_t node = o->found->nodes[i];
        if (fg_is_switch(o->model, node)) {
            joint_states = fg_multiply_sizes(joint_states, o->network->sizes[node]);
        } else {
            numbers += o->network->sizes[node];
        }
    }
    return numbers <= fg_min_size(2 * o->model->widest + SPARE_NUMBERS, FG_MOST_OPEN_NUMBERS) &&
                   joint_states <= MOST_JOINT_STATES
               ? FG_OK
               : FG_FAIL(&o->model->lowered.context->error, FG_DECLINED,
                         "too many variables are joined at once for a filter to follow them");
}

/* Whether the nodes that are handed on hold more of this one's array than any relation reads. */
static bool is_on_a_branch(const orderer *o, uint32_t first, uint32_t node) {
    const uint32_t variable = fg_network_node(o->network, node).variable;
    size_t numbers = 0;
    for (size_t i = first; i < o->node_count; i++) {
        const uint32_t other = o->found->nodes[i];
        numbers +=
            fg_network_node(o->network, other).variable == variable ? o->network->sizes[other] : 0;
    }
    return numbers > o->model->widest;
}

static fg_status end_stage(orderer *o) {
    FG_TRY(check_stage(o));
    fg_filter_stage *ended = &o->found->stages[o->found->count++];
    const uint32_t end = (uint32_t)o->node_count;
    bool moves = false;
    for (uint32_t i = ended->first_node; i < end; i++) {
        const uint32_t node = o->found->nodes[i];
        if (o->untaken[node] > 0) {
            FG_TRY(list_node(o, node));
            const bool moves_on = !fg_is_switch(o->model, node) && !is_hub(o, node);
            moves |= moves_on;
            o->found->branches |= moves_on && is_on_a_branch(o, end, node);
        }
    }
    o->moving_stages += moves;
    ended[1] = (fg_filter_stage){o->taken, end, (uint32_t)o->node_count - end};
    o->has_new[0] = o->has_new[1] = false;
    return fg_spend(o->model->lowered.context, 200);
}

static void take_term(orderer *o, uint32_t term) {
    o->found->terms[o->taken++] = term;
    for (uint32_t edge = o->network->first_edge[term]; edge < o->network->first_edge[term + 1];
         edge++) {
        o->untaken[o->network->edge_node[edge]]--;
        o->found->last_stage[o->network->edge_node[edge]] = o->found->count;
    }
}

static fg_status open_node(orderer *o, uint32_t node) {
    o->is_open[node] = true;
    o->has_new[fg_is_switch(o->model, node)] = true;
    o->queue[o->opened++] = node;
    o->found->last_stage[node] = o->found->count;
    for (uint32_t i = o->terms_at.first[node]; i < o->terms_at.first[node + 1]; i++) {
        const uint32_t term = o->terms_at.items[i];
        if (count_unopened(o, term) == 0) {
            take_term(o, term);
        }
    }
    return list_node(o, node);
}

/* A stage opens real nodes once, and switches once. */
static fg_status open_nodes(orderer *o, fg_node_list list) {
    bool is_full = false;
    for (const uint32_t *node = list.nodes; node < list.nodes + list.count; node++) {
        is_full |= !o->is_open[*node] && o->has_new[fg_is_switch(o->model, *node)];
    }
    FG_TRY(is_full ? end_stage(o) : FG_OK);
    for (const uint32_t *node = list.nodes; node < list.nodes + list.count; node++) {
        FG_TRY(o->is_open[*node] ? FG_OK : open_node(o, *node));
    }
    return FG_OK;
}

/* The node's term that opens the fewest nodes. Relations go before tables, so that a step's
 * readings come before the next step's switch. */
static uint32_t cheapest_term(const orderer *o, uint32_t node) {
    uint32_t cheapest = 0;
    uint32_t least = UINT32_MAX;
    for (uint32_t i = o->terms_at.first[node]; i < o->terms_at.first[node + 1]; i++) {
        const uint32_t term = o->terms_at.items[i];
        const uint32_t unopened = count_unopened(o, term);
        const uint32_t cost = 2 * unopened + fg_is_table(o->model, term);
        if (unopened > 0 && cost < least) {
            cheapest = term;
            least = cost;
        }
    }
    return cheapest;
}

static fg_status spread_from(orderer *o, uint32_t root) {
    uint32_t turn = o->opened;
    FG_TRY(open_nodes(o, (fg_node_list){&root, 1}));
    for (; turn < o->opened; turn++) {
        const uint32_t node = o->queue[turn];
        while (o->untaken[node] > 0 && !is_hub(o, node)) {
            FG_TRY(open_nodes(o, fg_nodes_of_term(o->network, cheapest_term(o, node))));
        }
    }
    return FG_OK;
}

/* Chains are best entered at their start, so early elements come first, and hubs last. */
static fg_status rank_roots(const orderer *o, fg_arena *spare, uint32_t *roots) {
    const uint32_t count = o->network->node_count;
    for (uint32_t node = 0; node < count; node++) {
        roots[node] =
            is_hub(o, node)
                ? count
                : (uint32_t)fg_min_size(fg_network_node(o->network, node).element, count - 1);
    }
    fg_buckets ranked;
    FG_TRY(fg_buckets_fill(spare, roots, count, count + 1, &ranked));
    memcpy(roots, ranked.items, count * sizeof *roots);
    return FG_OK;
}

static fg_status list_terms(orderer *o, fg_arena *scratch, fg_arena *spare) {
    const fg_network *network = o->network;
    const uint32_t edge_count = network->first_edge[network->term_count];
    FG_TRY(fg_buckets_fill(scratch, network->edge_node, edge_count, network->node_count,
                           &o->terms_at));
    const uint32_t *edge_term = fg_edge_terms(network, spare);
    FG_TRY(spare->status);
    for (uint32_t i = 0; i < edge_count; i++) {
        o->terms_at.items[i] = edge_term[o->terms_at.items[i]];
    }
    return FG_OK;
}

static fg_status set_up(orderer *o, fg_arena *scratch) {
    const uint32_t count = o->network->node_count;
    o->untaken = FG_TAKE(scratch, uint32_t, count);
    o->is_open = FG_ZEROS(scratch, bool, count);
    o->queue = FG_TAKE(scratch, uint32_t, count);
    o->roots = FG_TAKE(scratch, uint32_t, count);
    fg_arena spare;
    fg_arena_init(&spare, o->model->lowered.context);
    fg_status status = list_terms(o, scratch, &spare);
    fg_arena_free(&spare);
    FG_TRY(status);
    for (uint32_t node = 0; node < count; node++) {
        o->untaken[node] = degree_of(o, node);
        o->longest = fg_max_size(o->longest, count_of(o, node));
    }
    status = rank_roots(o, &spare, o->roots);
    fg_arena_free(&spare);
    return status;
}

fg_status fg_plan_filter(fg_mixed *model, fg_arena *scratch, fg_filter_plan *plan) {
    const fg_network *network = model->component.network;
    fg_arena *arena = &model->arena;
    *plan =
        (fg_filter_plan){.stages = FG_TAKE(arena, fg_filter_stage, (size_t)network->node_count + 1),
                         .terms = FG_TAKE(arena, uint32_t, network->term_count),
                         .last_stage = FG_TAKE(arena, uint32_t, network->node_count)};
    FG_TRY(arena->status);
    plan->stages[0] = (fg_filter_stage){0};
    orderer o = {.model = model, .network = network, .found = plan};
    FG_TRY(set_up(&o, scratch));
    for (uint32_t i = 0; i < network->node_count; i++) {
        FG_TRY(o.is_open[o.roots[i]] ? FG_OK : spread_from(&o, o.roots[i]));
    }
    FG_TRY(end_stage(&o));
    return o.moving_stages > plan->count / 4 ? FG_OK
                                             : FG_FAIL(&model->lowered.context->error, FG_DECLINED,
                                                       "the real variables are no chain");
}
