/* The order of links and nodes: by stripe, and within one so that neighbours are alike. All sorts
 * are stable counting sorts, from the least significant key. */
#include "base/memory.h"
#include "infer/bp/pairwise/builder.h"
#include "infer/bp/pairwise/stripes.h"
#include "infer/bp/passing.h"

enum {
    LEAST_STRIPE = 2 * FG_GROUP, /* nodes, or as many as have ... */
    STRIPE_STATES = 256,         /* ... this many states, if that is more */
    HIGHEST_SORTED_DEGREE = 64,
};

typedef enum {
    LINK_DIRECTION,
    LINK_COLUMNS,
    LINK_ROWS,
    LINK_SIDES,
    LINK_STRIPE,
    NODE_DEGREE,
    NODE_SIDE,
    NODE_STRIPE
} criterion;

typedef struct {
    fg_pairwise_builder *builder;
    fg_stripes stripes;
    uint32_t *keys; /* scratch */
} sorter;

static size_t side_of(const fg_network *network, uint32_t node) {
    return node >= network->node_count / 2;
}

/* Where the stripes do not keep two threads apart, each gets a side of the nodes and the links on
 * that side. Then only a link across hands a message from one core to the other. */
static bool has_sides(const sorter *self) {
    const fg_pairwise *net = self->builder->net;
    return self->stripes.count <= 2 && !net->in_planes && net->fewest_states == net->most_states;
}

static inline size_t key_of(const sorter *self, criterion by, uint32_t item) {
    const fg_network *network = self->builder->network;
    const uint32_t *stripe_of = self->stripes.of_node;
    switch (by) {
    case LINK_DIRECTION:
        return fg_end_node(network, item, 1) + self->stripes.bandwidth -
               fg_end_node(network, item, 0);
    case LINK_COLUMNS:
    case LINK_ROWS:
        return network->sizes[fg_end_node(network, item, by == LINK_COLUMNS)];
    case LINK_SIDES:
        return 2 * side_of(network, fg_end_node(network, item, 0)) +
               side_of(network, fg_end_node(network, item, 1));
    case LINK_STRIPE:
        return fg_max_size(stripe_of[fg_end_node(network, item, 0)],
                           stripe_of[fg_end_node(network, item, 1)]);
    case NODE_DEGREE:
        return fg_min_size(self->builder->degree[item], HIGHEST_SORTED_DEGREE);
    case NODE_SIDE:
        return side_of(network, item);
    default:
        return stripe_of[item];
    }
}

static inline fg_status sort(const sorter *self, criterion by, size_t key_count, uint32_t count,
                             fg_buckets *list) {
    const uint32_t *items = list->items;
    for (uint32_t i = 0; i < count; i++) {
        self->keys[i] = (uint32_t)key_of(self, by, items[i]);
    }
    FG_TRY(fg_buckets_fill(self->builder->scratch, self->keys, count, (uint32_t)key_count, list));
    for (uint32_t i = 0; i < count; i++) {
        list->items[i] = items[list->items[i]];
    }
    return FG_OK;
}

/* Whether three links in four join the nodes after those of the link before. */
static bool are_in_step(const fg_network *network, const uint32_t *terms, uint32_t count) {
    size_t in_step = 0;
    for (uint32_t i = 1; i < count; i++) {
        in_step += fg_end_node(network, terms[i], 0) == fg_end_node(network, terms[i - 1], 0) + 1 &&
                   fg_end_node(network, terms[i], 1) == fg_end_node(network, terms[i - 1], 1) + 1;
    }
    return 4 * in_step >= 3 * (size_t)count;
}

/* A grid whose links come node by node is put in step by sorting them by their direction. */
static fg_status try_planes(const sorter *self, uint32_t count, fg_buckets *links) {
    fg_pairwise *net = self->builder->net;
    net->in_planes = are_in_step(net->network, links->items, count);
    if (!net->in_planes) {
        fg_buckets sorted = *links;
        FG_TRY(sort(self, LINK_DIRECTION, 2 * (size_t)self->stripes.bandwidth + 1, count, &sorted));
        net->in_planes = are_in_step(net->network, sorted.items, count);
        *links = net->in_planes ? sorted : *links;
    }
    return FG_OK;
}

static fg_status order_links(const sorter *self, uint32_t count) {
    fg_pairwise_builder *builder = self->builder;
    const fg_network *network = builder->network;
    fg_buckets *links = &builder->links_in;
    uint32_t *next = links->items = FG_TAKE(builder->scratch, uint32_t, count);
    builder->degree = FG_ZEROS(builder->scratch, uint32_t, network->node_count);
    FG_TRY(builder->scratch->status);
    for (uint32_t term = 0; term < network->term_count; term++) {
        if (fg_arity(network, term) == 2) {
            *next++ = term;
            builder->degree[fg_end_node(network, term, 0)]++;
            builder->degree[fg_end_node(network, term, 1)]++;
        }
    }
    if (builder->net->fewest_states < builder->net->most_states) {
        FG_TRY(sort(self, LINK_COLUMNS, FG_MOST_PAIRWISE_STATES + 1, count, links));
        FG_TRY(sort(self, LINK_ROWS, FG_MOST_PAIRWISE_STATES + 1, count, links));
    } else if (self->stripes.bandwidth > 0) {
        FG_TRY(try_planes(self, count, links));
    }
    FG_TRY(has_sides(self) ? sort(self, LINK_SIDES, 4, count, links) : FG_OK);
    return sort(self, LINK_STRIPE, self->stripes.count, count, links);
}

static fg_status order_nodes(const sorter *self) {
    fg_pairwise_builder *builder = self->builder;
    const uint32_t count = builder->network->node_count;
    fg_buckets *nodes = &builder->nodes_in;
    if (builder->net->in_planes) {
        return fg_buckets_fill(builder->scratch, self->stripes.of_node, count, self->stripes.count,
                               nodes);
    }
    FG_TRY(fg_buckets_fill(builder->scratch, builder->network->sizes, count,
                           FG_MOST_PAIRWISE_STATES + 1, nodes));
    FG_TRY(sort(self, NODE_DEGREE, HIGHEST_SORTED_DEGREE + 1, count, nodes));
    FG_TRY(has_sides(self) ? sort(self, NODE_SIDE, 2, count, nodes) : FG_OK);
    return sort(self, NODE_STRIPE, self->stripes.count, count, nodes);
}

fg_status fg_order_pairwise(fg_pairwise_builder *builder) {
    const fg_network *network = builder->network;
    fg_pairwise *net = builder->net;
    const uint32_t links = network->first_edge[network->term_count] - network->term_count;
    const size_t least = fg_max_size(LEAST_STRIPE, STRIPE_STATES / net->fewest_states);
    sorter self = {builder, .keys = FG_TAKE(builder->scratch, uint32_t,
                                            fg_max_size(links, network->node_count))};
    FG_TRY(fg_cut_stripes(builder->component->problem->context, network, (uint32_t)least,
                          builder->scratch, &self.stripes));
    net->stripe_count = self.stripes.count;
    net->stripes = builder->stripes =
        FG_ZEROS(builder->arena, fg_stripe_start, net->stripe_count + 1);
    FG_TRY(builder->arena->status);
    FG_TRY(order_links(&self, links));
    return order_nodes(&self);
}
