/* The update of shaper.h, and then the steering of shaping.c, on one link in each lane. */
#include <float.h>

#include "infer/bp/pairwise/crossing.h"
#include "infer/bp/shaping_pairwise.h"

/* A multiple of x^power whose largest entry is 1. `raised` may be x. Two states have one ratio, and
 * so take half the logarithms. */
FG_INLINE void raise_to(size_t states, fg_vector power, const fg_vector *x, fg_vector *raised) {
    if (__builtin_constant_p(states) && states == 2) {
        const fg_vector log_ratio = power * fg_log(x[1] / x[0]);
        const fg_vector lesser = fg_exp(fg_min(log_ratio, -log_ratio));
        raised[0] = fg_select(log_ratio > 0, lesser, fg_splat(1));
        raised[1] = fg_select(log_ratio > 0, fg_splat(1), lesser);
        return;
    }
    fg_vector high = fg_splat(-DBL_MAX);
    for (size_t s = 0; s < states; s++) {
        raised[s] = power * fg_log(x[s]);
        high = fg_max(raised[s], high);
    }
    for (size_t s = 0; s < states; s++) {
        raised[s] = fg_exp(raised[s] - high);
    }
}

FG_INLINE void reflect(fg_link_end *at, fg_vector power) {
    raise_to(at->states, power, at->old, at->message);
    FG_EACH(s, at->states) {
        at->cavity[s] *= at->message[s];
    }
}

/* A power below 1 would enlarge what underflow had lost, so no entry may be small beforehand. */
FG_INLINE void correct(const fg_crossing *it, fg_link_end *at, fg_vector power, fg_extremes *seen) {
    FG_EACH(s, at->states) {
        const fg_vector entry = at->message[s];
        seen->least_sum =
            fg_min(it->ragged ? fg_select(at->own_states > (double)s, entry, fg_splat(1)) : entry,
                   seen->least_sum);
    }
    raise_to(at->states, power, at->message, at->message);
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
    if (controls->powers) {
        correct(it, at, fg_load(controls->powers + place), seen);
    }
    fg_normalise(it, at, seen);
    if (range->measures) {
        if (controls->reflections) {
            fg_divide(at, true);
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

FG_INLINE void fg_update_links(const fg_pairwise_range *range, fg_crossing *it, fg_extremes *seen) {
    const fg_link_controls *controls = range->steering;
    FG_EACH(end, 2) {
        fg_divide(&it->ends[end], range->measures);
        if (controls->reflections) {
            reflect(&it->ends[end], fg_load(controls->reflections + it->link));
        }
    }
    fg_cross(it, false);
    finish_end(range, it, 0, seen);
    finish_end(range, it, 1, seen);
}

const fg_shaping_kernels FG_KERNELS(fg_shaped_links) = {fg_send_range};
