/* The kernels over links, which work on one link in each lane. */
#include <float.h>

#include "base/memory.h"
#include "infer/bp/pairwise/crossing.h"

static void read_tables(const fg_pairwise *net, size_t link, size_t entries, fg_vector *table) {
    fg_lane_rows sources;
    FG_EACH_LANE(lane) {
        sources.of[lane] = (double *)net->sources[link + lane];
    }
    fg_load_lanes(&sources, entries, table, 1);
}

/* The entries that a link lacks are `nothing`. */
static void read_ragged_tables(const fg_pairwise *net, size_t link, fg_vector nothing,
                               fg_vector *table) {
    const uint16_t *states = net->groups[link / FG_GROUP].states;
    for (size_t entry = 0; entry < (size_t)states[0] * states[1]; entry++) {
        table[entry] = nothing;
    }
    for (size_t lane = 0; lane < FG_WIDTH; lane++) {
        const double *source = net->sources[link + lane];
        const size_t rows = fg_link_states(net, link + lane, 0);
        const size_t columns = fg_link_states(net, link + lane, 1);
        for (size_t i = 0; i < rows; i++) {
            for (size_t j = 0; j < columns; j++) {
                table[i * states[1] + j][lane] = *source++;
            }
        }
    }
}

/* While one vector of tables is worked on, the next comes from memory, a line for each entry. */
FG_INLINE void fetch_ahead(const double *const *sources, size_t entry) {
    __builtin_prefetch(sources[entry % FG_WIDTH] + (entry - entry % FG_WIDTH));
}

static void pack(const fg_pairwise_range *range, size_t link, double *packed, double *log_scales) {
    const fg_pairwise *net = range->net;
    const fg_link_group *group = &net->groups[link / FG_GROUP];
    const size_t entries = (size_t)group->states[0] * group->states[1];
    const int64_t bits = group->in_logs >> link % FG_GROUP;
    const fg_mask in_logs = ((((fg_mask){0} + bits) >> fg_lane_numbers()) & 1) != 0;
    fg_vector *table = (fg_vector *)packed;
    if (group->ragged) {
        read_ragged_tables(net, link, fg_select(in_logs, fg_splat(-INFINITY), fg_splat(0)), table);
    } else {
        read_tables(net, link, entries, table);
    }
    fg_vector high = fg_select(in_logs, fg_splat(-DBL_MAX), fg_splat(DBL_MIN));
    for (size_t entry = 0; entry < entries; entry++) {
        high = fg_max(high, table[entry]);
    }
    const fg_vector scale = 1 / high;
    const fg_vector exponent = range->exponents ? fg_load(range->exponents + link) : fg_splat(1);
    const bool takes_logs = range->exponents && group->in_logs != UINT8_MAX;
    const double *const *next =
        net->sources + fg_min_size(link + FG_WIDTH, net->group_count * FG_GROUP - FG_WIDTH);
    for (size_t entry = 0; entry < entries; entry++) {
        fetch_ahead(next, entry);
        const fg_vector scaled = fg_select(in_logs, table[entry] - high, table[entry] * scale);
        if (takes_logs) {
            const fg_vector logs = fg_log(table[entry]) - fg_log(high);
            table[entry] = fg_exp(exponent * fg_select(in_logs, scaled, logs));
        } else {
            table[entry] = bits ? fg_select(in_logs, fg_exp(exponent * scaled), scaled) : scaled;
        }
    }
    if (log_scales) {
        fg_store(log_scales, fg_select(in_logs, high, fg_log(high)));
    }
}

FG_INLINE void fg_update_links(const fg_pairwise_range *range, fg_crossing *it, fg_extremes *seen) {
    fg_divide(&it->ends[0], range->measures);
    fg_divide(&it->ends[1], range->measures);
    if (range->maximises) {
        fg_cross(it, true);
    } else {
        fg_cross(it, false);
    }
    FG_EACH(end, 2) {
        fg_normalise(it, &it->ends[end], seen);
        if (range->measures) {
            seen->residual = fg_max(fg_measure(&it->ends[end]), seen->residual);
        }
        if (range->damping > 0) {
            fg_damp(&it->ends[end], fg_splat(range->damping));
        }
        fg_put_messages(range->net, it, end);
    }
}

static fg_pairwise_result send(const fg_pairwise_range *range) {
    return fg_send_range(range);
}

/* Cavities are scaled so that each edge's integral is 1, which leaves no share for the edges. */
static fg_pairwise_result weigh(const fg_pairwise_range *range) {
    const fg_pairwise *net = range->net;
    double *packed = range->room + net->most_states * FG_CROSSING_VECTORS * FG_GROUP;
    fg_vector least = fg_splat(1);
    fg_vector log_z = {0};
    for (size_t link = range->first * FG_GROUP; link < range->end * FG_GROUP; link += FG_WIDTH) {
        const fg_link_group *group = &net->groups[link / FG_GROUP];
        fg_crossing it;
        fg_open_crossing(net, link, group->states[0], group->states[1], packed,
                         (fg_vector *)range->room, &it);
        double log_scales[FG_WIDTH] = {0};
        if (!group->shared) {
            pack(range, link, (double *)it.table, log_scales);
        }
        fg_divide(&it.ends[0], true);
        fg_divide(&it.ends[1], true);
        fg_cross(&it, false);
        fg_vector sum = {0};
        for (size_t s = 0; s < it.ends[0].states; s++) {
            sum += it.ends[0].cavity[s] * it.ends[0].message[s];
        }
        least = fg_min(sum, least);
        const fg_mask real = fg_lane_numbers() + (int64_t)(link % FG_GROUP) < group->links;
        log_z += fg_select(real, fg_log(sum) + fg_load(log_scales), fg_splat(0));
    }
    return (fg_pairwise_result){.log_z = fg_sum_across(log_z),
                                .unsafe = fg_any_below(least, FG_LEAST_SUM)};
}

const fg_link_kernels FG_KERNELS(fg_links) = {send, weigh, pack};
