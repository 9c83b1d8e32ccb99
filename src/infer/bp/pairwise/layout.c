#include "infer/bp/pairwise/layout.h"

#include <stdlib.h>

#include "base/buckets.h"
#include "base/memory.h"
#include "infer/bp/pairwise/stripes.h"
#include "infer/bp/pairwise/tables.h"
#include "infer/bp/passing.h"

enum {
    LEAST_STRIPE = 2 * FG_GROUP, /* nodes, or as many as have ... */
    STRIPE_STATES = 256,         /* ... this many states, if that is more */
    FREE_PADDING = 1 << 20,      /* numbers of packed tables, beyond twice those that are real */
    WORK_PER_LINK = 30,
};

typedef struct {
    const fg_component *component;
    const fg_network *network;
    fg_arena *arena, *scratch;
    fg_pairwise *net;
    bool may_share;

    fg_stripe_start *stripes;
    fg_buckets terms_in;     /* by stripe: its links */
    uint32_t *belief_of;     /* first_belief, by node */
    fg_scaled_table *scaled; /* by plate, once a group shares its table */
    fg_link_group *groups;
} builder;

size_t fg_count_links(const fg_network *network) {
    bool suits = true;
    for (uint32_t node = 0; node < network->node_count && suits; node++) {
        suits = network->sizes[node] >= 2 && network->sizes[node] <= FG_MOST_PAIRWISE_STATES;
    }
    for (uint32_t term = 0; term < network->term_count && suits; term++) {
        suits = fg_arity(network, term) <= 2;
    }
    return suits ? network->first_edge[network->term_count] - network->term_count : 0;
}

static uint32_t node_of(const fg_network *network, uint32_t term, int end) {
    return network->edge_node[network->first_edge[term] + (uint32_t)end];
}

static fg_status place_nodes(builder *self, const fg_stripes *stripes) {
    const uint32_t count = self->network->node_count;
    uint32_t *first_belief = FG_TAKE(self->arena, uint32_t, (size_t)count + 1);
    fg_buckets nodes_in;
    FG_TRY(fg_buckets_fill(self->arena, stripes->of_node, count, stripes->count, &nodes_in));
    for (size_t stripe = 0; stripe <= stripes->count; stripe++) {
        self->stripes[stripe].first_node = nodes_in.first[stripe];
    }
    size_t numbers = 0;
    for (uint32_t position = 0; position < count; position++) {
        const uint32_t node = nodes_in.items[position];
        first_belief[position] = self->belief_of[node] = (uint32_t)numbers;
        numbers += self->network->sizes[node];
    }
    first_belief[count] = (uint32_t)numbers;
    self->net->node_at = nodes_in.items;
    self->net->first_belief = first_belief;
    return numbers < UINT32_MAX ? FG_OK : FG_DECLINED;
}

/* By the states at each end, and then as they were. */
static int compare_shapes(const void *left, const void *right, void *user) {
    const fg_network *network = user;
    const uint32_t a = *(const uint32_t *)left;
    const uint32_t b = *(const uint32_t *)right;
    for (int end = 0; end < 2; end++) {
        const int difference = (int)network->sizes[node_of(network, a, end)] -
                               (int)network->sizes[node_of(network, b, end)];
        if (difference != 0) {
            return difference;
        }
    }
    return a < b ? -1 : a > b;
}

/* A link is in the later of its nodes' stripes. */
static fg_status order_links(builder *self, const fg_stripes *stripes) {
    const fg_network *network = self->network;
    uint32_t *stripe_of = FG_TAKE(self->scratch, uint32_t, network->term_count);
    FG_TRY(self->scratch->status);
    for (uint32_t term = 0; term < network->term_count; term++) {
        stripe_of[term] = fg_arity(network, term) == 1
                              ? stripes->count
                              : (uint32_t)fg_max_size(stripes->of_node[node_of(network, term, 0)],
                                                      stripes->of_node[node_of(network, term, 1)]);
    }
    FG_TRY(fg_buckets_fill(self->scratch, stripe_of, network->term_count, stripes->count,
                           &self->terms_in));
    const uint32_t *first = self->terms_in.first;
    const bool mixed = self->net->fewest_states < self->net->most_states;
    for (size_t stripe = 0; mixed && stripe < stripes->count; stripe++) {
        qsort_r(self->terms_in.items + first[stripe], first[stripe + 1] - first[stripe],
                sizeof(uint32_t), compare_shapes, (void *)network);
    }
    return FG_OK;
}

/* Sharing pays if the plate can fill groups of its own in most stripes. */
static bool shares_a_table(const builder *self, const fg_plate *plate) {
    return self->may_share && plate->form.table.stride == 0 && plate->form.port_count == 2 &&
           plate->batch.count >= FG_GROUP * self->net->stripe_count;
}

/* Takes a link into a group, unless two groups would cost less. */
static bool widen(fg_link_group *group, size_t rows, size_t columns) {
    const size_t most_rows = fg_max_size(group->states[0], rows);
    const size_t most_columns = fg_max_size(group->states[1], columns);
    if (most_rows * most_columns > (size_t)group->states[0] * group->states[1] + rows * columns) {
        return false;
    }
    group->ragged |= group->links > 0 && (rows != group->states[0] || columns != group->states[1]);
    group->states[0] = (uint16_t)most_rows;
    group->states[1] = (uint16_t)most_columns;
    return true;
}

/* The shape of the group that takes the first few of `count` links. */
static fg_link_group form_group(const builder *self, const uint32_t *terms, size_t count) {
    const fg_network *network = self->network;
    const fg_plate *first = fg_plate_of(self->component, terms[0]);
    fg_link_group group = {0};
    for (; group.links < fg_min_size(count, FG_GROUP); group.links++) {
        const uint32_t term = terms[group.links];
        const fg_plate *plate = fg_plate_of(self->component, term);
        if ((plate != first && (shares_a_table(self, first) || shares_a_table(self, plate))) ||
            !widen(&group, network->sizes[node_of(network, term, 0)],
                   network->sizes[node_of(network, term, 1)])) {
            break;
        }
    }
    return group;
}

static fg_status form_groups(builder *self) {
    fg_pairwise *net = self->net;
    const uint32_t *first = self->terms_in.first;
    fg_link_group *groups = NULL;
    size_t capacity = 0;
    for (size_t stripe = 0; stripe < net->stripe_count; stripe++) {
        for (size_t at = first[stripe]; at < first[stripe + 1];) {
            const size_t expected = first[net->stripe_count] / FG_GROUP + 2 * net->stripe_count;
            groups = fg_arena_grow(self->arena, groups, &capacity,
                                   fg_max_size(expected, net->group_count + 2), sizeof *groups);
            FG_TRY(self->arena->status);
            groups[net->group_count] =
                form_group(self, self->terms_in.items + at, first[stripe + 1] - at);
            at += groups[net->group_count++].links;
        }
        self->stripes[stripe + 1].first_group = (uint32_t)net->group_count;
    }
    groups[net->group_count] = (fg_link_group){0};
    net->groups = self->groups = groups;
    return FG_OK;
}

static fg_status share_table(builder *self, fg_link_group *group, uint32_t term) {
    const fg_plate *plate = fg_plate_of(self->component, term);
    if (!shares_a_table(self, plate)) {
        return FG_OK;
    }
    fg_scaled_table *scaled = &self->scaled[self->network->terms[term].plate];
    FG_TRY(scaled->values ? FG_OK
                          : fg_scale_shared(self->component->problem->context->isa, &plate->form,
                                            self->arena, scaled));
    group->shared = scaled->values;
    self->net->log_scale += group->links * scaled->log_scale;
    return FG_OK;
}

/* Gives each group its tables and its messages. */
static fg_status place_groups(builder *self) {
    fg_pairwise *net = self->net;
    const uint32_t *terms = self->terms_in.items;
    size_t messages = 0;
    size_t real = 0;
    for (fg_link_group *group = self->groups; group->links > 0; terms += group++->links) {
        FG_TRY(share_table(self, group, *terms));
        const size_t entries = group->shared ? 0 : (size_t)group->states[0] * group->states[1];
        real += group->links * entries;
        messages += FG_GROUP * ((size_t)group->states[0] + group->states[1]);
        net->most_packed = fg_max_size(net->most_packed, FG_GROUP * entries);
        group[1].first_packed = group->first_packed + FG_GROUP * entries;
        group[1].first_message = (uint32_t)messages;
    }
    const size_t packed = net->groups[net->group_count].first_packed;
    return messages < UINT32_MAX && packed <= 2 * real + FREE_PADDING ? FG_OK : FG_DECLINED;
}

static fg_status fill_lanes(builder *self) {
    fg_pairwise *net = self->net;
    const size_t links = net->group_count * FG_GROUP;
    uint32_t *term_of = FG_TAKE(self->arena, uint32_t, links);
    const double **sources = FG_TAKE(self->arena, const double *, links);
    uint32_t *ends[] = {FG_TAKE(self->arena, uint32_t, links),
                        FG_TAKE(self->arena, uint32_t, links)};
    FG_TRY(self->arena->status);
    const uint32_t *next = self->terms_in.items;
    for (size_t link = 0; link < links; link++) {
        fg_link_group *group = &self->groups[link / FG_GROUP];
        const uint32_t term = term_of[link] = link % FG_GROUP < group->links ? *next++ : next[-1];
        FG_TRY(fg_link_source(self->component, term, self->arena, &sources[link]));
        group->in_logs |= fg_plate_of(self->component, term)->form.in_logs << link % FG_GROUP;
        for (int end = 0; end < 2; end++) {
            ends[end][link] = self->belief_of[node_of(self->network, term, end)];
        }
    }
    net->term_of = term_of;
    net->sources = sources;
    net->end_belief[0] = ends[0];
    net->end_belief[1] = ends[1];
    return FG_OK;
}

static fg_status list_inlets(builder *self) {
    fg_pairwise *net = self->net;
    const fg_network *network = self->network;
    const size_t links = self->terms_in.first[net->stripe_count];
    uint32_t *first_inlet = FG_ZEROS(self->arena, uint32_t, (size_t)network->node_count + 1);
    uint32_t *inlets = FG_TAKE(self->arena, uint32_t, 2 * links);
    FG_TRY(self->arena->status);
    uint32_t *next = FG_ZEROS(self->scratch, uint32_t, network->node_count); /* first a count */
    FG_TRY(self->scratch->status);
    for (size_t i = 0; i < links; i++) {
        next[node_of(network, self->terms_in.items[i], 0)]++;
        next[node_of(network, self->terms_in.items[i], 1)]++;
    }
    for (uint32_t position = 0; position < network->node_count; position++) {
        first_inlet[position + 1] = first_inlet[position] + next[net->node_at[position]];
        next[net->node_at[position]] = first_inlet[position];
    }
    const uint32_t *term = self->terms_in.items;
    for (const fg_link_group *group = net->groups; group->links > 0; group++) {
        for (size_t lane = 0; lane < group->links; lane++, term++) {
            for (int end = 0; end < 2; end++) {
                inlets[next[node_of(network, *term, end)]++] =
                    (uint32_t)fg_message_place(group, end, lane);
            }
        }
    }
    net->first_inlet = first_inlet;
    net->inlets = inlets;
    return FG_OK;
}

static fg_status build(builder *self) {
    fg_pairwise *net = self->net;
    const fg_problem *problem = self->component->problem;
    fg_stripes stripes;
    FG_TRY(fg_spend(problem->context, WORK_PER_LINK * (double)self->network->term_count));
    FG_TRY(fg_cut_stripes(self->network,
                          (uint32_t)fg_max_size(LEAST_STRIPE, STRIPE_STATES / net->fewest_states),
                          self->scratch, &stripes));
    self->belief_of = FG_TAKE(self->scratch, uint32_t, self->network->node_count);
    self->scaled = FG_ZEROS(self->scratch, fg_scaled_table, problem->plate_count);
    FG_TRY(self->scratch->status);
    net->stripe_count = stripes.count;
    net->stripes = self->stripes = FG_ZEROS(self->arena, fg_stripe_start, net->stripe_count + 1);
    FG_TRY(place_nodes(self, &stripes));
    FG_TRY(order_links(self, &stripes));
    FG_TRY(form_groups(self));
    FG_TRY(place_groups(self));
    FG_TRY(fill_lanes(self));
    FG_TRY(list_inlets(self));
    net->local = FG_TAKE(self->arena, double, net->first_belief[self->network->node_count]);
    net->beliefs = FG_TAKE(self->arena, double, net->first_belief[self->network->node_count]);
    FG_TRY(self->arena->status);
    return fg_multiply_unary(self->component, self->belief_of, self->scratch, net);
}

fg_status fg_pairwise_lay_out(const fg_component *component, bool may_share, fg_arena *arena,
                              fg_pairwise *net) {
    const fg_network *network = component->network;
    *net = (fg_pairwise){.network = network, .fewest_states = SIZE_MAX};
    for (uint32_t node = 0; node < network->node_count; node++) {
        net->fewest_states = fg_min_size(net->fewest_states, network->sizes[node]);
        net->most_states = fg_max_size(net->most_states, network->sizes[node]);
    }
    fg_arena scratch;
    fg_arena_init(&scratch, component->problem->context);
    const fg_status status = build(&(builder){.component = component,
                                              .network = network,
                                              .arena = arena,
                                              .scratch = &scratch,
                                              .net = net,
                                              .may_share = may_share});
    fg_arena_free(&scratch); /* before the messages, which may then have its memory */
    FG_TRY(status);
    net->messages = FG_TAKE(arena, double, fg_message_numbers(net));
    return arena->status;
}
