/* The kernels over links, which work on one link in each lane. */
#define FG_MOST_CONSTANT_STATES 6

#include "infer/bp/pairwise/crossing.h"

FG_INLINE void fg_update_links(const fg_pairwise_range *range, size_t count, fg_crossing *it,
                               fg_extremes *seen) {
    (void)count; /* is 1 */
    fg_find_cavities(&it->ends[0], range->measures);
    fg_find_cavities(&it->ends[1], range->measures);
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

/* From normalised beliefs, cavities are scaled so that each edge's integral is 1, which leaves no
 * share for the edges. */
static fg_pairwise_result weigh(const fg_pairwise_range *range) {
    const fg_pairwise *net = range->net;
    double *packed = range->room + net->most_states * FG_CROSSING_VECTORS * FG_GROUP;
    fg_vector least = fg_splat(1);
    fg_vector log_z = {0};
    for (size_t link = range->first * FG_GROUP; link < range->end * FG_GROUP; link += FG_WIDTH) {
        const fg_link_group *group = &net->groups[link / FG_GROUP];
        fg_crossing it;
        fg_open_crossing(net, group, link, group->states[0], group->states[1], packed,
                         (fg_vector *)range->room, &it);
        double log_scales[FG_WIDTH] = {0};
        if (!group->shared) {
            FG_KERNELS(fg_link_tables).pack_vector(range, link, (double *)it.table, log_scales);
        }
        fg_find_cavities(&it.ends[0], true);
        fg_find_cavities(&it.ends[1], true);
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

const fg_link_kernels FG_KERNELS(fg_links) = {fg_send_range, weigh};
