#include "infer/discrete/hmm/recursion.h"

#include <float.h>
#include <stdbool.h>

#include "math/vector_inline.h"

enum { PANEL = 8 }; /* vectors of sums that stay in registers */

/* Scaling waits until a message passes these, which keeps it off the critical path. */
static const double lowest_drift = 0x1p-128;
static const double highest_drift = 0x1p32;
static const double widest_log_drift = 100;

/* One step, as it is being taken. */
typedef struct {
    size_t states, pitch;
    const double *matrix, *evidence, *stored;
    double *before, *message, *belief;
    fg_vector least, most;
} step;

FG_INLINE step step_of(const fg_hmm_stretch *stretch) {
    return (step){.states = stretch->shape.states,
                  .pitch = stretch->shape.pitch,
                  .matrix = stretch->matrix,
                  .evidence = stretch->evidence,
                  .stored = stretch->stored,
                  .before = stretch->beliefs - stretch->next_row,
                  .message = stretch->messages,
                  .belief = stretch->beliefs};
}

FG_INLINE void move_on(step *s, ptrdiff_t next_row) {
    s->before = s->belief;
    s->evidence += next_row;
    s->message += next_row;
    s->belief += next_row;
}

/* The two operations of a step: on probabilities, or on logarithms of which the best is kept. */
FG_INLINE fg_vector both(bool maximises, fg_vector a, fg_vector b) {
    return maximises ? a + b : a * b;
}

FG_INLINE fg_vector either(bool maximises, fg_vector a, fg_vector b) {
    return maximises ? fg_max(a, b) : a + b;
}

/* Adds rows from `first` on to the sums, one row to each of their ways, or starts the sums. */
FG_INLINE void take_rows(const step *s, bool maximises, size_t at, int vectors, int ways,
                         size_t first, bool starts, fg_vector *sums) {
#pragma GCC unroll 8
    for (int k = 0; k < ways * vectors; k++) {
        const size_t i = first + (size_t)(k / vectors);
        const fg_vector entries =
            fg_load(s->matrix + i * s->pitch + at + (size_t)(k % vectors) * FG_WIDTH);
        const fg_vector term = both(maximises, fg_splat(s->before[i]), entries);
        sums[k] = starts ? term : either(maximises, sums[k], term);
    }
}

/* Columns from `at`, a constant number of vectors wide. A narrow panel keeps several sums for each
 * vector, since otherwise every multiplication would wait for the one before. */
FG_INLINE void step_panel(step *s, bool maximises, size_t at, int vectors) {
    const int ways = vectors <= PANEL / 4 ? 4 : vectors <= PANEL / 2 ? 2 : 1;
    fg_vector sums[PANEL];
    take_rows(s, maximises, at, vectors, ways, 0, true, sums);
    for (size_t i = ways; i < s->states; i += ways) {
        take_rows(s, maximises, at, vectors, ways, i, false, sums);
    }
#pragma GCC unroll 8
    for (int v = 0; v < vectors; v++, at += FG_WIDTH) {
        fg_vector sum = ways == 1 ? sums[v] : either(maximises, sums[v], sums[vectors + v]);
        if (ways == 4) {
            sum = either(maximises, sum,
                         either(maximises, sums[2 * vectors + v], sums[3 * vectors + v]));
        }
        fg_store(s->belief + at, both(maximises, sum, fg_load(s->evidence + at)));
        fg_store(s->message + at, sum);
        __builtin_prefetch(s->stored + at, 1);
        s->least = fg_min(s->least, sum);
        s->most = fg_max(s->most, sum);
    }
}

/* By a power of two, which is exact. Returns its exponent. */
FG_INLINE int scale_step(step *s, double most) {
    const fg_bits exponent = (fg_bits)fg_splat(most) >> 52;
    const fg_vector scale = (fg_vector)((2 * 1023 - exponent) << 52);
    for (size_t at = 0; at < s->pitch; at += FG_WIDTH) {
        const fg_vector message = fg_load(s->message + at) * scale;
        fg_store(s->belief + at, message * fg_load(s->evidence + at));
        fg_store(s->message + at, message);
        fg_store(s->before + at, fg_load(s->before + at) * scale);
        s->least = fg_min(s->least, message);
    }
    return (int)exponent[0] - 1023;
}

FG_INLINE void shift_step(step *s, double most) {
    for (size_t at = 0; at < s->pitch; at += FG_WIDTH) {
        const fg_vector message = fg_load(s->message + at) - most;
        fg_store(s->belief + at, message + fg_load(s->evidence + at));
        fg_store(s->message + at, message);
        fg_store(s->before + at, fg_load(s->before + at) - most);
    }
}

/* Brings a message that has drifted back to about 1, if it can. */
FG_INLINE bool correct_drift(step *s, bool maximises, double *log_scale) {
    const double most = fg_max_across(s->most);
    if (maximises ? fabs(most) <= widest_log_drift
                  : most >= lowest_drift && most <= highest_drift) {
        return true;
    }
    if (maximises) {
        shift_step(s, most);
        *log_scale += most;
        return isfinite(most);
    }
    *log_scale += M_LN2 * scale_step(s, most);
    return most >= 1 / (FG_SAFE_RANGE * FG_SAFE_RANGE) && most <= FG_SAFE_RANGE;
}

/* For rows of whole panels and then one of `last_vectors`. */
FG_INLINE size_t propagate_by(fg_hmm_stretch *stretch, bool maximises, int last_vectors) {
    step s = step_of(stretch);
    s.least = fg_splat(stretch->least);
    const size_t last_panel = s.pitch - (size_t)last_vectors * FG_WIDTH;
    const size_t count = stretch->shape.count;
    const ptrdiff_t next_row = stretch->next_row;
    const ptrdiff_t next_stored = next_row > 0 ? (ptrdiff_t)s.states : -(ptrdiff_t)s.states;
    for (size_t index = 0; index < count; index++, move_on(&s, next_row)) {
        s.most = fg_splat(-INFINITY);
        for (size_t at = 0; at < last_panel; at += (size_t)PANEL * FG_WIDTH) {
            step_panel(&s, maximises, at, PANEL);
        }
        step_panel(&s, maximises, last_panel, last_vectors);
        s.stored += next_stored;
        if (!correct_drift(&s, maximises, &stretch->log_scale)) {
            return index;
        }
    }
    stretch->least = -fg_max_across(-s.least);
    return count;
}

FG_INLINE size_t propagate_in(fg_hmm_stretch *stretch, bool maximises) {
    switch (stretch->shape.pitch / FG_WIDTH % PANEL) {
    case 1:
        return propagate_by(stretch, maximises, 1);
    case 2:
        return propagate_by(stretch, maximises, 2);
    case 3:
        return propagate_by(stretch, maximises, 3);
    case 4:
        return propagate_by(stretch, maximises, 4);
    case 5:
        return propagate_by(stretch, maximises, 5);
    case 6:
        return propagate_by(stretch, maximises, 6);
    case 7:
        return propagate_by(stretch, maximises, 7);
    default:
        return propagate_by(stretch, maximises, PANEL);
    }
}

size_t FG_KERNELS(fg_propagate)(fg_hmm_stretch *stretch) {
    return propagate_in(stretch, false);
}

size_t FG_KERNELS(fg_propagate_best)(fg_hmm_stretch *stretch) {
    return propagate_in(stretch, true);
}

FG_INLINE fg_vector log_message(const step *s, size_t at) {
    fg_vector most = fg_splat(-DBL_MAX);
    for (size_t i = 0; i < s->states; i++) {
        most = fg_max(most, s->before[i] + fg_load(s->matrix + i * s->pitch + at));
    }
    fg_vector sum = fg_splat(0);
    for (size_t i = 0; i < s->states; i++) {
        sum += fg_exp(s->before[i] + fg_load(s->matrix + i * s->pitch + at) - most);
    }
    return most + fg_log(sum);
}

size_t FG_KERNELS(fg_propagate_logs)(fg_hmm_stretch *stretch) {
    step s = step_of(stretch);
    for (size_t index = 0; index < stretch->shape.count; index++, move_on(&s, stretch->next_row)) {
        s.most = fg_splat(-INFINITY);
        for (size_t at = 0; at < s.pitch; at += FG_WIDTH) {
            fg_store(s.message + at, log_message(&s, at));
            s.most = fg_max(fg_load(s.message + at), s.most);
        }
        const double most = fg_max_across(s.most);
        if (!isfinite(most)) {
            return index;
        }
        shift_step(&s, most);
        stretch->log_scale += most;
    }
    return stretch->shape.count;
}
