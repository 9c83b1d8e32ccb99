#include "infer/bp/pairwise/layout.h"

#include "base/memory.h"
#include "infer/bp/pairwise/builder.h"
#include "infer/bp/passing.h"

enum { WORK_PER_TERM = 30 };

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

static fg_status place_nodes(fg_pairwise_builder *self) {
    fg_pairwise *net = self->net;
    uint32_t *belief_of = FG_TAKE(self->arena, uint32_t, self->network->node_count);
    FG_TRY(self->arena->status);
    size_t place = 0;
    for (uint32_t position = 0; position < self->network->node_count; position++) {
        const uint32_t node = self->nodes_in.items[position];
        belief_of[node] = (uint32_t)place;
        place += fg_item_stride(net, self->network->sizes[node]);
    }
    net->belief_of = belief_of;
    net->belief_stride = net->in_planes ? fg_plane_size(place) : 1;
    net->belief_numbers = net->in_planes ? net->most_states * net->belief_stride : place;
    return net->belief_numbers < UINT32_MAX ? FG_OK : FG_DECLINED;
}

static fg_status build(fg_pairwise_builder *self) {
    FG_TRY(fg_spend(self->component->problem->context,
                    WORK_PER_TERM * (double)self->network->term_count));
    FG_TRY(fg_order_pairwise(self));
    FG_TRY(place_nodes(self));
    FG_TRY(fg_form_groups(self));
    return fg_find_runs(self);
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
    const fg_status status = build(&(fg_pairwise_builder){.component = component,
                                                          .network = network,
                                                          .arena = arena,
                                                          .scratch = &scratch,
                                                          .net = net,
                                                          .may_share = may_share});
    fg_arena_free(&scratch); /* before the numbers, which may then have its memory */
    FG_TRY(status);
    net->messages = FG_TAKE(arena, double, net->message_numbers);
    net->local = FG_TAKE(arena, double, net->belief_numbers);
    net->beliefs = FG_TAKE(arena, double, net->belief_numbers);
    FG_TRY(arena->status);
    return fg_multiply_unary(component, arena, net);
}
