/* For kernel files: the steps that update a vector of links, and the loop over a range of them.
 *
 * A file that sends messages defines fg_update_links from these steps, and calls fg_send_range. The
 * plain one is in link_kernels.c. Where links have the same states at both ends, up to
 * FG_MOST_CONSTANT_STATES, those are constants in it, and the arrays of a crossing are registers.
 */
#ifndef FG_INFER_BP_PAIRWISE_CROSSING_H
#define FG_INFER_BP_PAIRWISE_CROSSING_H

#include "infer/bp/pairwise/kernels.h"
#include "infer/bp/pairwise/lanes.h"

/* At most 6. Each costs a copy of fg_update_links, so a file with a long one keeps it low. */
#ifndef FG_MOST_CONSTANT_STATES
#define FG_MOST_CONSTANT_STATES 4
#endif

/* The vectors of links with two states that fg_update_links is given at once. If its steps are long
 * chains, it can then take each for all of them, and keep the processor busy. */
#ifndef FG_BINARY_CROSSINGS
#define FG_BINARY_CROSSINGS 1
#endif

enum {
    FG_ROWS_AT_ONCE = 4,                /* of a table */
    FG_PLANE_LOOKAHEAD = 8 * FG_GROUP,  /* numbers */
    FG_TABLE_LOOKAHEAD = 64 * FG_GROUP, /* numbers */
};

/* The FG_WIDTH links from `link` on, as seen from one end. Arrays are by state. In a ragged group,
 * a state that a link lacks has a belief of 0 and a message of 1. */
typedef struct {
    size_t states;
    fg_vector own_states; /* of each link, if they are ragged */
    fg_vector *belief;    /* of the node there, at any scale */
    fg_vector *old;       /* the message to it */
    fg_vector *cavity;
    fg_vector *message; /* the new one */
} fg_link_end;

typedef struct {
    const fg_link_group *group;
    size_t link;
    bool ragged;
    const double *table; /* packed, unless the group shares one */
    fg_link_end ends[2];
} fg_crossing;

typedef struct {
    fg_vector residual, least_sum, least_message;
} fg_extremes;

FG_INLINE void fg_update_links(const fg_pairwise_range *range, size_t count, fg_crossing *crossings,
                               fg_extremes *seen);

FG_INLINE double *fg_messages_to(const fg_pairwise *net, const fg_crossing *it, size_t end) {
    return net->messages + it->group->first_message[end] +
           it->link % FG_GROUP * fg_item_stride(net, it->ends[end].states);
}

FG_INLINE void fg_load_planes(const double *first, size_t stride, size_t states, fg_vector *to) {
    FG_EACH(s, states) {
        if (!__builtin_constant_p(states) || states > 2) { /* too many streams to be followed */
            __builtin_prefetch(first + s * stride + FG_PLANE_LOOKAHEAD);
        }
        to[s] = fg_load(first + s * stride);
    }
}

FG_INLINE void fg_fetch_beliefs(const fg_pairwise *net, fg_crossing *it, size_t end) {
    fg_link_end *at = &it->ends[end];
    const size_t first_lane = it->link % FG_GROUP;
    if (net->in_planes && __builtin_expect(!it->group->beliefs, true)) {
        fg_load_planes(net->beliefs + it->group->first_belief[end] + first_lane, net->belief_stride,
                       at->states, at->belief);
        return;
    }
    fg_lane_rows rows;
    FG_EACH_LANE(lane) {
        rows.of[lane] = net->beliefs + it->group->beliefs[end * FG_GROUP + first_lane + lane];
    }
    if (net->in_planes) {
        FG_EACH(s, at->states) {
            at->belief[s] = fg_load_column(&rows, s * net->belief_stride);
        }
    } else if (!it->ragged) {
        fg_load_lanes(&rows, at->states, at->belief);
    } else {
        for (size_t lane = 0; lane < FG_WIDTH; lane++) {
            const size_t own = fg_link_states(net, it->link + lane, (int)end);
            at->own_states[lane] = (double)own;
            for (size_t s = 0; s < at->states; s++) {
                at->belief[s][lane] = s < own ? rows.of[lane][s] : 0;
            }
        }
    }
}

FG_INLINE void fg_fetch_messages(const fg_pairwise *net, fg_crossing *it, size_t end) {
    fg_link_end *at = &it->ends[end];
    if (net->in_planes) {
        fg_load_planes(fg_messages_to(net, it, end), net->message_stride, at->states, at->old);
    } else {
        const fg_lane_rows rows = fg_rows_in_step(fg_messages_to(net, it, end), at->states);
        fg_load_lanes(&rows, at->states, at->old);
    }
}

/* Readies a vector of links, whose group's tables are, or are to be, at `packed`. `room` has
 * FG_CROSSING_VECTORS for each state. */
FG_INLINE void fg_open_crossing(const fg_pairwise *net, const fg_link_group *group, size_t link,
                                size_t rows, size_t columns, const double *packed, fg_vector *room,
                                fg_crossing *it) {
    it->group = group;
    it->link = link;
    it->ragged = !__builtin_constant_p(rows) && group->ragged;
    it->table = packed + link % FG_GROUP * rows * columns;
    FG_EACH(end, 2) {
        const size_t states = end ? columns : rows;
        it->ends[end] =
            (fg_link_end){states, {0}, room, room + states, room + 2 * states, room + 3 * states};
        room += 4 * states;
        fg_fetch_messages(net, it, end);
        fg_fetch_beliefs(net, it, end);
    }
}

/* Cavities from beliefs and old messages. Unless `to_scale`, which fg_measure needs, two states
 * need no division: their cavity is taken times the product of the message's entries. That shrinks
 * what underflow can lose and the sum that is checked alike. */
FG_INLINE void fg_find_cavities(fg_link_end *at, bool to_scale) {
    if (__builtin_constant_p(at->states) && at->states == 2 && !to_scale) {
        at->cavity[0] = at->belief[0] * at->old[1];
        at->cavity[1] = at->belief[1] * at->old[0];
        return;
    }
    FG_EACH(s, at->states) {
        at->cavity[s] = at->belief[s] / at->old[s];
    }
}

FG_INLINE fg_vector fg_table_entry(const fg_crossing *it, bool shared, size_t entry) {
    if (shared) {
        return fg_splat(it->group->table[entry]);
    }
    if (!__builtin_constant_p(it->ends[0].states)) {
        __builtin_prefetch(it->table + entry * FG_WIDTH + FG_TABLE_LOOKAHEAD);
    }
    return fg_load(it->table + entry * FG_WIDTH);
}

FG_INLINE fg_vector fg_gather_term(bool maximises, fg_vector sum, fg_vector term) {
    return maximises ? fg_max(sum, term) : sum + term;
}

/* A few rows of the tables give the first end its messages, and add to those of the second. */
FG_INLINE void fg_cross_rows(fg_crossing *it, size_t first, size_t count, bool shared,
                             bool maximises) {
    const fg_link_end *near = &it->ends[0];
    const fg_link_end *far = &it->ends[1];
    fg_vector sums[FG_ROWS_AT_ONCE] = {0};
    fg_vector cavity[FG_ROWS_AT_ONCE];
    FG_EACH(i, count) {
        cavity[i] = near->cavity[first + i];
    }
    FG_EACH(j, far->states) {
        fg_vector column = far->message[j];
        FG_EACH(i, count) {
            const fg_vector entry = fg_table_entry(it, shared, (first + i) * far->states + j);
            sums[i] = fg_gather_term(maximises, sums[i], entry * far->cavity[j]);
            column = fg_gather_term(maximises, column, entry * cavity[i]);
        }
        far->message[j] = column;
    }
    FG_EACH(i, count) {
        near->message[first + i] = sums[i];
    }
}

FG_INLINE void fg_cross_as(fg_crossing *it, bool shared, bool maximises) {
    const size_t rows = it->ends[0].states;
    FG_EACH(j, it->ends[1].states) {
        it->ends[1].message[j] = fg_splat(0);
    }
    size_t first = 0;
    for (; first + FG_ROWS_AT_ONCE <= rows; first += FG_ROWS_AT_ONCE) {
        fg_cross_rows(it, first, FG_ROWS_AT_ONCE, shared, maximises);
    }
    if (rows & 2) {
        fg_cross_rows(it, first, 2, shared, maximises);
    }
    if (rows & 1) {
        fg_cross_rows(it, rows - 1, 1, shared, maximises);
    }
}

/* The messages to both ends, not yet normalised, from the cavities. Each entry is read once. */
FG_INLINE void fg_cross(fg_crossing *it, bool maximises) {
    if (__builtin_expect(it->group->shared, false)) {
        fg_cross_as(it, true, maximises);
    } else {
        fg_cross_as(it, false, maximises);
    }
}

FG_INLINE fg_vector fg_sum_states(size_t states, const fg_vector *by_state) {
    fg_vector sum = by_state[0];
    FG_EACH(s, states - 1) {
        sum += by_state[s + 1];
    }
    return sum;
}

/* Makes a new message sum to one, and notes whether it is safe. It must be 0 at states that its
 * link lacks. */
FG_INLINE void fg_normalise(const fg_crossing *it, fg_link_end *at, fg_extremes *seen) {
    const fg_vector sum = fg_sum_states(at->states, at->message);
    seen->least_sum = fg_min(sum, seen->least_sum);
    const fg_vector scale = 1 / sum;
    fg_vector least = fg_splat(1);
    FG_EACH(s, at->states) {
        at->message[s] *= scale;
        if (it->ragged) {
            at->message[s] = fg_select(at->own_states > (double)s, at->message[s], fg_splat(1));
        }
        least = fg_min(at->message[s], least);
    }
    seen->least_message = fg_min(least, seen->least_message);
}

/* The general path's residual: the move in a probability, or in the belief if that is more. */
FG_INLINE fg_vector fg_measure(const fg_link_end *at) {
    const fg_vector scale = 1 / fg_sum_states(at->states, at->belief);
    fg_vector furthest = {0};
    FG_EACH(s, at->states) {
        const fg_vector step = at->message[s] - at->old[s];
        furthest =
            fg_max(fg_max(step, -step) * fg_max(at->cavity[s] * scale, fg_splat(1)), furthest);
    }
    return furthest;
}

FG_INLINE void fg_damp(fg_link_end *at, fg_vector share) {
    FG_EACH(s, at->states) {
        at->message[s] += share * (at->old[s] - at->message[s]);
    }
}

/* Writes the new messages to one end over the old ones. */
FG_INLINE void fg_put_messages(const fg_pairwise *net, const fg_crossing *it, size_t end) {
    const fg_link_end *at = &it->ends[end];
    double *first = fg_messages_to(net, it, end);
    if (net->in_planes) {
        FG_EACH(s, at->states) {
            fg_store(first + s * net->message_stride, at->message[s]);
        }
    } else {
        const fg_lane_rows rows = fg_rows_in_step(first, at->states);
        fg_store_lanes(&rows, at->states, at->message);
    }
}

/* Whether a lane is below `least`, or is NaN. */
FG_INLINE bool fg_any_below(fg_vector vector, double least) {
    return !(fg_max_across(-vector) <= -least);
}

/* The states that are a constant in the code for a group, or 0. */
FG_INLINE size_t fg_constant_states(const fg_link_group *group) {
    return group->square <= FG_MOST_CONSTANT_STATES ? group->square : 0;
}

/* In rows, beliefs are anywhere. This asks for those of a group that is soon to come. */
FG_INLINE void fg_foresee_beliefs(const fg_pairwise *net, const fg_link_group *group,
                                  size_t states) {
    FG_EACH(i, 2 * FG_GROUP) {
        fg_foresee_row(net->beliefs + group->beliefs[i],
                       states ? states : group->states[i / FG_GROUP]);
    }
}

FG_INLINE bool fg_are_binary(const fg_link_group *first, const fg_link_group *last) {
    while (first < last && first[1].square == 2) {
        first++;
    }
    return first == last;
}

/* Sends from `count` vectors of links, and moves on past them. The range's packed tables lack the
 * first `skipped` numbers. */
FG_INLINE void fg_send_vectors(size_t states, size_t count, const fg_pairwise_range *range,
                               size_t skipped, const fg_link_group **group, size_t *link,
                               fg_extremes *seen) {
    const fg_pairwise *net = range->net;
    fg_vector registers[FG_BINARY_CROSSINGS][FG_CROSSING_VECTORS * FG_MOST_CONSTANT_STATES];
    fg_crossing crossings[FG_BINARY_CROSSINGS];
    FG_EACH(i, count) {
        const fg_link_group *at = *group;
        if (!net->in_planes && *link / FG_GROUP + 2 < net->group_count) {
            fg_foresee_beliefs(net, at + 2, states);
        }
        fg_open_crossing(net, at, *link - *link % FG_WIDTH, states ? states : at->states[0],
                         states ? states : at->states[1],
                         range->packed + (at->first_packed - skipped),
                         states ? registers[i] : (fg_vector *)range->room, &crossings[i]);
        *link += FG_WIDTH;
        *group += FG_WIDTH == FG_GROUP || *link % FG_GROUP == 0;
    }
    fg_update_links(range, count, crossings, seen);
}

/* Sends from a range's groups, from `first` to `end` or for as long as they have these constant
 * states. Returns the next group. */
FG_INLINE size_t fg_send_alike(size_t states, bool usual, const fg_pairwise_range *given,
                               size_t first, size_t end, fg_extremes *all_seen) {
    /* Copies, which stores cannot alias. */
    fg_pairwise net = *given->net;
    fg_pairwise_range range = *given;
    range.net = &net;
    const size_t skipped = net.groups[range.first].first_packed;
    fg_extremes seen = *all_seen;
    if (usual) { /* as they are already, but now the compiler knows */
        net.in_planes = true;
        range.maximises = range.measures = false;
        range.damping = 0;
    }

    const fg_link_group *group = &net.groups[first];
    size_t link = first * FG_GROUP;
    const size_t together = 1 + (states == 2 ? FG_BINARY_CROSSINGS - 1 : 0);
    do {
        const size_t last = link + (together - 1) * FG_WIDTH;
        if (together > 1 && last < end * FG_GROUP &&
            fg_are_binary(group, &net.groups[last / FG_GROUP])) {
            fg_send_vectors(states, together, &range, skipped, &group, &link, &seen);
        } else {
            fg_send_vectors(states, 1, &range, skipped, &group, &link, &seen);
        }
    } while (link < end * FG_GROUP &&
             (states ? group->square : fg_constant_states(group)) == states);
    *all_seen = seen;
    return link / FG_GROUP;
}

/* With few states, even branches that always go the same way would take much of the time. */
FG_INLINE size_t fg_send_by_kind(size_t states, const fg_pairwise_range *range, size_t first,
                                 size_t end, fg_extremes *seen) {
    if (states > FG_MOST_CONSTANT_STATES) {
        return end;
    }
    const bool usual = (states == 2 || states == 3) && range->net->in_planes && !range->maximises &&
                       !range->measures && range->damping == 0;
    return usual ? fg_send_alike(states, true, range, first, end, seen)
                 : fg_send_alike(states, false, range, first, end, seen);
}

/* Each has a function of its own, and so all the registers. */
#define FG_DEFINE_SENDER(states)                                                                   \
    static size_t fg_send_##states(const fg_pairwise_range *range, size_t first, size_t end,       \
                                   fg_extremes *seen) {                                            \
        return fg_send_by_kind(states, range, first, end, seen);                                   \
    }
FG_DEFINE_SENDER(0)
FG_DEFINE_SENDER(2)
FG_DEFINE_SENDER(3)
FG_DEFINE_SENDER(4)
FG_DEFINE_SENDER(5)
FG_DEFINE_SENDER(6)

static fg_pairwise_result fg_send_range(const fg_pairwise_range *range) {
    static size_t (*const senders[])(const fg_pairwise_range *, size_t, size_t, fg_extremes *) = {
        fg_send_0, NULL, fg_send_2, fg_send_3, fg_send_4, fg_send_5, fg_send_6};
    fg_extremes seen = {fg_splat(0), fg_splat(1), fg_splat(1)};
    for (size_t first = range->first; first < range->end;) {
        const size_t end =
            range->packs ? FG_KERNELS(fg_link_tables).pack(range, first) : range->end;
        while (first < end) {
            first =
                senders[fg_constant_states(&range->net->groups[first])](range, first, end, &seen);
        }
    }
    return (fg_pairwise_result){.residual = fg_max_across(seen.residual),
                                .unsafe =
                                    fg_any_below(seen.least_sum, FG_LEAST_SUM) ||
                                    fg_any_below(seen.least_message, FG_LEAST_PAIRWISE_MESSAGE)};
}

#endif
