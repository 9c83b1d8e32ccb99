/* The update of shaper.h, and then the steering of general.c, on one link in each lane. */
#include <float.h>

#include "infer/bp/pairwise/crossing.h"
#include "infer/bp/shaping/pairwise.h"
#include "infer/bp/shaping/powers.h"

/* Each end's message becomes a multiple of x^power whose largest entry is 1. The ends go step by
 * step together, as each step is a long chain that would otherwise leave the processor idle. */
FG_INLINE void raise_both(fg_crossing *it, const fg_vector power[2], fg_vector *const x[2]) {
    fg_vector high[2] = {0};
    FG_EACH(end, 2) {
        fg_vector *logs = it->ends[end].message;
        FG_EACH(s, it->ends[end].states - 1) {
            logs[s + 1] = power[end] * fg_log2_of_ratio(x[end][s + 1], x[end][0]);
            high[end] = fg_max(logs[s + 1], high[end]);
        }
        logs[0] = fg_splat(0);
    }
    FG_EACH(end, 2) {
        const size_t states = it->ends[end].states;
        fg_vector *raised = it->ends[end].message;
        if (__builtin_constant_p(states) && states == 2) {
            const fg_mask rises = raised[1] > 0;
            const fg_vector lesser = fg_exp2_of_negative(fg_min(raised[1], -raised[1]));
            raised[0] = fg_select(rises, lesser, fg_splat(1));
            raised[1] = fg_select(rises, fg_splat(1), lesser);
            continue;
        }
        for (size_t s = 0; s < states; s++) {
            raised[s] = fg_exp2_of_negative(raised[s] - high[end]);
        }
    }
}

FG_INLINE void reflect(fg_crossing *it, fg_vector power) {
    raise_both(it, (fg_vector[]){power, power}, (fg_vector *[]){it->ends[0].old, it->ends[1].old});
    FG_EACH(end, 2) {
        FG_EACH(s, it->ends[end].states) {
            it->ends[end].cavity[s] *= it->ends[end].message[s];
        }
    }
}

FG_INLINE void fill_lacking(fg_crossing *it, fg_link_end *at, fg_vector filling) {
    for (size_t s = 0; it->ragged && s < at->states; s++) {
        at->message[s] = fg_select(at->own_states > (double)s, at->message[s], filling);
    }
}

/* A power below 1 would enlarge what underflow had lost, so no entry may be small beforehand. */
FG_INLINE void correct(fg_crossing *it, const double *powers, size_t links, fg_extremes *seen) {
    FG_EACH(end, 2) {
        fg_link_end *at = &it->ends[end];
        fill_lacking(it, at, at->message[0]);
        FG_EACH(s, at->states) {
            seen->least_sum = fg_min(at->message[s], seen->least_sum);
        }
    }
    raise_both(it, (fg_vector[]){fg_load(powers), fg_load(powers + links)},
               (fg_vector *[]){it->ends[0].message, it->ends[1].message});
    FG_EACH(end, 2) {
        fill_lacking(it, &it->ends[end], fg_splat(0));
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
    }
    if (controls->reflections) {
        reflect(it, fg_load(controls->reflections + it->link));
    }
    fg_cross(it, false);
    if (controls->powers) {
        correct(it, controls->powers + it->link, controls->links, seen);
    }
    finish_end(range, it, 0, seen);
    finish_end(range, it, 1, seen);
}

const fg_shaping_kernels FG_KERNELS(fg_shaped_links) = {fg_send_range};
