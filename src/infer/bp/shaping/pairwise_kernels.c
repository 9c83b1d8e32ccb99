/* The update of shaper.h, and then the steering of general.c, on one link in each lane. */
#define FG_BINARY_CROSSINGS 3

#include <float.h>

#include "infer/bp/pairwise/crossing.h"
#include "infer/bp/shaping/pairwise.h"
#include "infer/bp/shaping/powers.h"

/* Over both ends of so many crossings. */
#define EACH_END(i, count) FG_EACH(i, 2 * (count))

FG_INLINE fg_link_end *end_of(fg_crossing *crossings, size_t i) {
    return &crossings[i / 2].ends[i % 2];
}

/* From the logarithms in a message, whose first is 0, to a largest entry of 1. */
FG_INLINE void exponentiate(fg_link_end *at) {
    fg_vector *logs = at->message;
    if (__builtin_constant_p(at->states) && at->states == 2) {
        const fg_mask rises = logs[1] > 0;
        const fg_vector lesser = fg_exp2_of_negative(fg_min(logs[1], -logs[1]));
        logs[0] = fg_select(rises, lesser, fg_splat(1));
        logs[1] = fg_select(rises, fg_splat(1), lesser);
        return;
    }
    fg_vector high = {0};
    FG_EACH(s, at->states - 1) {
        high = fg_max(logs[s + 1], high);
    }
    for (size_t s = 0; s < at->states; s++) {
        logs[s] = fg_exp2_of_negative(logs[s] - high);
    }
}

/* Each end's message becomes a multiple of a power of itself, or of the old one. The powers are by
 * link, and those of end 1 are `apart` from those of end 0. All the ends go step by step together,
 * as each step is a long chain that would otherwise leave the processor idle. */
FG_INLINE void raise_all(size_t count, fg_crossing *crossings, bool old, const double *powers,
                         size_t apart) {
    EACH_END(i, count) {
        fg_link_end *at = end_of(crossings, i);
        const fg_vector power = fg_load(powers + crossings[i / 2].link + i % 2 * apart);
        const fg_vector *x = old ? at->old : at->message;
        FG_EACH(s, at->states - 1) {
            at->message[s + 1] = power * fg_log2_of_ratio(x[s + 1], x[0]);
        }
        at->message[0] = fg_splat(0);
    }
    EACH_END(i, count) {
        exponentiate(end_of(crossings, i));
    }
}

FG_INLINE void reflect(size_t count, fg_crossing *crossings, const double *powers) {
    raise_all(count, crossings, true, powers, 0);
    EACH_END(i, count) {
        fg_link_end *at = end_of(crossings, i);
        FG_EACH(s, at->states) {
            at->cavity[s] *= at->message[s];
        }
    }
}

FG_INLINE void fill_lacking(fg_crossing *it, fg_link_end *at, fg_vector filling) {
    for (size_t s = 0; it->ragged && s < at->states; s++) {
        at->message[s] = fg_select(at->own_states > (double)s, at->message[s], filling);
    }
}

/* A power below 1 would enlarge what underflow had lost, so no entry may be small beforehand. */
FG_INLINE void correct(size_t count, fg_crossing *crossings, const fg_link_controls *controls,
                       fg_extremes *seen) {
    EACH_END(i, count) {
        fg_link_end *at = end_of(crossings, i);
        fill_lacking(&crossings[i / 2], at, at->message[0]);
        FG_EACH(s, at->states) {
            seen->least_sum = fg_min(at->message[s], seen->least_sum);
        }
    }
    raise_all(count, crossings, false, controls->powers, controls->links);
    EACH_END(i, count) {
        fill_lacking(&crossings[i / 2], end_of(crossings, i), fg_splat(0));
    }
}

/* Takes `share` of the step to the new message, and adds momentum. */
FG_INLINE void steer(const fg_pairwise_range *range, fg_crossing *it, size_t end, fg_vector share) {
    const fg_link_controls *controls = range->steering;
    const size_t place = end * controls->links + it->link;
    const fg_link_end *at = &it->ends[end];
    const fg_vector momentum = controls->momenta ? fg_load(controls->momenta + place) : fg_splat(0);
    const size_t first = (size_t)(fg_messages_to(range->net, it, end) - range->net->messages);
    const size_t stride = range->net->in_planes ? range->net->message_stride : FG_WIDTH;
    fg_vector along = {0};
    fg_vector lengths = fg_splat(DBL_MIN);
    FG_EACH(s, at->states) {
        fg_vector step = share * (at->message[s] - at->old[s]);
        if (controls->last_steps) {
            double *last = controls->last_steps + first + s * stride;
            const fg_vector before = fg_load(last);
            step += momentum * before;
            along += step * before;
            lengths += step * step + before * before;
            fg_store(last, step);
        }
        at->message[s] = fg_max(at->old[s] + step, fg_min(at->old[s], at->message[s]) / 2);
    }
    if (range->measures && controls->straightnesses) {
        fg_store(controls->straightnesses + place, 2 * along / lengths);
    }
}

FG_INLINE void finish_end(const fg_pairwise_range *range, fg_crossing *it, size_t end,
                          fg_extremes *seen) {
    const fg_link_controls *controls = range->steering;
    const size_t place = end * controls->links + it->link;
    fg_link_end *at = &it->ends[end];
    fg_normalise(it, at, seen);
    if (range->measures) {
        if (controls->reflections) {
            fg_find_cavities(at, true);
        }
        const fg_vector change = fg_measure(at);
        seen->residual = fg_max(change, seen->residual);
        if (controls->changes) {
            fg_store(controls->changes + place, fg_min(change, fg_splat(1)));
        }
    }
    if (controls->dampings || controls->last_steps || range->damping > 0) {
        const fg_vector own =
            controls->dampings ? fg_load(controls->dampings + place) : fg_splat(0);
        steer(range, it, end, (1 - range->damping) * (1 - own));
    }
    fg_put_messages(range->net, it, end);
}

FG_INLINE void fg_update_links(const fg_pairwise_range *range, size_t count, fg_crossing *crossings,
                               fg_extremes *seen) {
    const fg_link_controls *controls = range->steering;
    EACH_END(i, count) {
        fg_find_cavities(end_of(crossings, i), range->measures);
    }
    if (controls->reflections) {
        reflect(count, crossings, controls->reflections);
    }
    FG_EACH(i, count) {
        fg_cross(&crossings[i], false);
    }
    if (controls->powers) {
        correct(count, crossings, controls, seen);
    }
    EACH_END(i, count) {
        finish_end(range, &crossings[i / 2], i % 2, seen);
    }
}

const fg_shaping_kernels FG_KERNELS(fg_shaped_links) = {fg_send_range};
