/* Listing the messages that come to each node, and cutting each stripe's nodes into runs. */
#include <string.h>

#include "infer/bp/pairwise/builder.h"

enum { RUN_MESSAGES = 2048 }; /* are enough for one run, so that threads can share the runs */

/* By position: where its node's messages are. `ends` gets, by node, the end of its list. */
static void list_inlets(const fg_pairwise_builder *self, uint32_t *ends, uint32_t *inlets) {
    const fg_pairwise *net = self->net;
    uint32_t listed = 0;
    for (uint32_t position = 0; position < self->network->node_count; position++) {
        const uint32_t node = self->nodes_in.items[position];
        ends[node] = listed;
        listed += self->degree[node];
    }
    const uint32_t *terms = net->term_of;
    for (const fg_link_group *group = net->groups; group->links > 0; group++, terms += FG_GROUP) {
        uint32_t places[] = {group->first_message[0], group->first_message[1]};
        const uint32_t strides[] = {(uint32_t)fg_item_stride(net, group->states[0]),
                                    (uint32_t)fg_item_stride(net, group->states[1])};
        for (size_t lane = 0, links = group->links; lane < links; lane++) {
            const uint32_t nodes[] = {fg_end_node(self->network, terms[lane], 0),
                                      fg_end_node(self->network, terms[lane], 1)};
            for (int end = 0; end < 2; end++) {
                inlets[ends[nodes[end]]++] = places[end];
                places[end] += strides[end];
            }
        }
    }
}

/* Whether the next node, which has these inlets, may join a run. */
static bool continues(const fg_pairwise *net, const fg_pairwise_run *run,
                      const fg_pairwise_run *next, const uint32_t *inlets) {
    const size_t nodes = next->first_node - run->first_node;
    bool alike = next->states == run->states && next->degree == run->degree &&
                 nodes * run->degree < RUN_MESSAGES;
    for (size_t k = 0; net->in_planes && k < run->degree && alike; k++) {
        alike = inlets[next->first_inlet + k] == inlets[run->first_inlet + k] + nodes;
    }
    return alike;
}

static fg_status cut_runs(fg_pairwise_builder *self, const uint32_t *inlets,
                          fg_pairwise_run **cut) {
    fg_pairwise *net = self->net;
    fg_pairwise_run *runs = NULL;
    size_t capacity = 0;
    fg_pairwise_run next = {0};
    for (size_t stripe = 0; stripe < net->stripe_count; stripe++) {
        for (; next.first_node < self->nodes_in.first[stripe + 1]; next.first_node++) {
            const uint32_t node = self->nodes_in.items[next.first_node];
            next.states = self->network->sizes[node];
            next.degree = self->degree[node];
            if (net->run_count == self->stripes[stripe].first_run ||
                !continues(net, &runs[net->run_count - 1], &next, inlets)) {
                runs =
                    fg_arena_grow(self->scratch, runs, &capacity, net->run_count + 2, sizeof *runs);
                FG_TRY(self->scratch->status);
                runs[net->run_count++] = next;
            }
            next.first_belief += (uint32_t)fg_item_stride(net, next.states);
            next.first_inlet += next.degree;
        }
        self->stripes[stripe + 1].first_run = (uint32_t)net->run_count;
    }
    runs[net->run_count] = next;
    net->runs = *cut = fg_arena_copy(self->arena, runs, net->run_count + 1, sizeof *runs);
    return self->arena->status;
}

fg_status fg_find_runs(fg_pairwise_builder *builder) {
    fg_pairwise *net = builder->net;
    size_t count = 2 * (size_t)builder->links_in.first[net->stripe_count];
    uint32_t *inlets = FG_TAKE(net->in_planes ? builder->scratch : builder->arena, uint32_t, count);
    uint32_t *ends = FG_TAKE(builder->scratch, uint32_t, builder->network->node_count);
    FG_TRY(builder->scratch->status);
    FG_TRY(builder->arena->status);
    list_inlets(builder, ends, inlets);
    fg_pairwise_run *runs;
    FG_TRY(cut_runs(builder, inlets, &runs));
    if (net->in_planes) {
        count = 0;
        for (fg_pairwise_run *run = runs; run < runs + net->run_count; run++) {
            memmove(inlets + count, inlets + run->first_inlet, run->degree * sizeof *inlets);
            run->first_inlet = (uint32_t)count;
            count += run->degree;
        }
        inlets = fg_arena_copy(builder->arena, inlets, count, sizeof *inlets);
    }
    net->inlets = inlets;
    return builder->arena->status;
}
