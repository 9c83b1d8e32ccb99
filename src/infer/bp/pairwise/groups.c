/* Dealing each stripe's links, in their order, into groups. */
#include "base/memory.h"
#include "infer/bp/pairwise/builder.h"

enum { FREE_PADDING = 1 << 20 }; /* numbers of packed tables, beyond twice those that are real */

/* Sharing pays if the plate can fill groups of its own in most stripes. */
static bool shares_a_table(const fg_pairwise_builder *self, const fg_plate *plate) {
    return self->may_share && plate->form.table.stride == 0 && plate->form.port_count == 2 &&
           plate->batch.count >= FG_GROUP * self->net->stripe_count;
}

/* Makes room in a group for one more link, unless two groups would cost less. */
static bool widen(fg_link_group *group, const fg_network *network, uint32_t term) {
    const size_t rows = network->sizes[fg_end_node(network, term, 0)];
    const size_t columns = network->sizes[fg_end_node(network, term, 1)];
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
static fg_link_group shape_group(const fg_pairwise_builder *self, const uint32_t *terms,
                                 size_t count) {
    const fg_plate *first = fg_plate_of(self->component, terms[0]);
    fg_link_group group = {.shared = shares_a_table(self, first)};
    widen(&group, self->network, terms[0]);
    for (group.links = 1; group.links < fg_min_size(count, FG_GROUP); group.links++) {
        const fg_plate *plate = fg_plate_of(self->component, terms[group.links]);
        const bool alike = plate == first && plate->form.port_count == 2;
        if (!alike && (group.shared || shares_a_table(self, plate) ||
                       !widen(&group, self->network, terms[group.links]))) {
            break;
        }
    }
    const bool square = group.states[0] == group.states[1] && !group.ragged;
    group.square = square && group.states[0] <= UINT8_MAX ? (uint8_t)group.states[0] : 0;
    return group;
}

static fg_status shape_groups(fg_pairwise_builder *self, fg_link_group **shaped) {
    fg_pairwise *net = self->net;
    const uint32_t *first = self->links_in.first;
    size_t capacity = first[net->stripe_count] / FG_GROUP + 2 * net->stripe_count + 1;
    fg_link_group *groups = FG_TAKE(self->arena, fg_link_group, capacity);
    FG_TRY(self->arena->status);
    for (size_t stripe = 0; stripe < net->stripe_count; stripe++) {
        for (size_t at = first[stripe]; at < first[stripe + 1];) {
            groups =
                fg_arena_grow(self->arena, groups, &capacity, net->group_count + 2, sizeof *groups);
            FG_TRY(self->arena->status);
            groups[net->group_count] =
                shape_group(self, self->links_in.items + at, first[stripe + 1] - at);
            at += groups[net->group_count++].links;
        }
        self->stripes[stripe + 1].first_group = (uint32_t)net->group_count;
    }
    groups[net->group_count] = (fg_link_group){0};
    net->groups = *shaped = groups;
    return FG_OK;
}

/* Gives each group room for its packed tables and its messages. */
static fg_status place_groups(fg_pairwise *net, fg_link_group *groups) {
    size_t real = 0;
    for (fg_link_group *group = groups; group->links > 0; group++) {
        const size_t entries = group->shared ? 0 : (size_t)group->states[0] * group->states[1];
        real += group->links * entries;
        net->most_packed = fg_max_size(net->most_packed, FG_GROUP * entries);
        group[1].first_packed = group->first_packed + FG_GROUP * entries;
    }
    size_t messages = 0;
    for (int end = 0; end < 2; end++) {
        for (size_t i = 0; i <= net->group_count; i++) {
            groups[i].first_message[end] = (uint32_t)messages;
            messages += groups[i].links ? FG_GROUP * fg_item_stride(net, groups[i].states[end]) : 0;
        }
    }
    net->message_stride = net->in_planes ? fg_plane_size(messages) : 1;
    net->message_numbers = net->in_planes ? net->most_states * net->message_stride : messages;
    const size_t packed = groups[net->group_count].first_packed;
    return net->message_numbers < UINT32_MAX && packed <= 2 * real + FREE_PADDING ? FG_OK
                                                                                  : FG_DECLINED;
}

/* `terms` has one for each lane. */
static fg_status fill_lanes(const fg_pairwise_builder *self, const uint32_t *terms,
                            fg_link_group *group) {
    const size_t entries = (size_t)group->states[0] * group->states[1];
    const double *tables[FG_GROUP];
    uint32_t beliefs[2][FG_GROUP];
    bool tables_in_step = !group->ragged;
    bool beliefs_in_step = self->net->in_planes;
    for (size_t lane = 0; lane < FG_GROUP; lane++) {
        FG_TRY(fg_link_table(self->component, terms[lane], self->arena, &tables[lane]));
        tables_in_step &= lane == 0 || tables[lane] == tables[lane - 1] + entries;
        group->in_logs |= fg_plate_of(self->component, terms[lane])->form.in_logs << lane;
        for (int end = 0; end < 2; end++) {
            beliefs[end][lane] = self->net->belief_of[fg_end_node(self->network, terms[lane], end)];
            beliefs_in_step &= beliefs[end][lane] == beliefs[end][0] + lane;
        }
    }
    group->table = tables[0];
    group->first_belief[0] = beliefs[0][0];
    group->first_belief[1] = beliefs[1][0];
    if (!tables_in_step && !group->shared) {
        group->tables = fg_arena_copy(self->arena, tables, 1, sizeof tables);
    }
    if (!beliefs_in_step) {
        group->beliefs = fg_arena_copy(self->arena, beliefs, 1, sizeof beliefs);
    }
    return self->arena->status;
}

/* `scaled` is by plate. */
static fg_status share_table(const fg_pairwise_builder *self, uint32_t term,
                             fg_scaled_table *scaled, fg_link_group *group) {
    scaled += fg_network_term(self->network, term).plate;
    if (!scaled->values) {
        FG_TRY(fg_scale_shared(self->component->problem->context->isa,
                               &fg_plate_of(self->component, term)->form, self->arena, scaled));
    }
    group->table = scaled->values;
    self->net->log_scale += group->links * scaled->log_scale;
    return FG_OK;
}

fg_status fg_form_groups(fg_pairwise_builder *builder) {
    fg_pairwise *net = builder->net;
    fg_link_group *groups;
    FG_TRY(shape_groups(builder, &groups));
    FG_TRY(place_groups(net, groups));
    size_t plates = 0;
    for (const fg_link_group *group = groups; group->links > 0; group++) {
        plates = group->shared ? builder->component->problem->plate_count : plates;
    }
    fg_scaled_table *scaled = FG_ZEROS(builder->scratch, fg_scaled_table, plates);
    FG_TRY(builder->scratch->status);
    uint32_t *terms = FG_TAKE(builder->arena, uint32_t, net->group_count * FG_GROUP);
    FG_TRY(builder->arena->status);
    net->term_of = terms;
    const uint32_t *next = builder->links_in.items;
    for (fg_link_group *group = groups; group->links > 0; group++, terms += FG_GROUP) {
        for (size_t lane = 0; lane < FG_GROUP; lane++) {
            terms[lane] = lane < group->links ? *next++ : next[-1];
        }
        FG_TRY(fill_lanes(builder, terms, group));
        FG_TRY(group->shared ? share_table(builder, *terms, scaled, group) : FG_OK);
    }
    return FG_OK;
}
