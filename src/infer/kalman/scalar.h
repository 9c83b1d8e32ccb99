/* A steady run with one number of everything, where the only axis to vectorise is time.
 *
 * A recursion x(t + 1) = a x(t) + c(t) unrolls into x(k) = a^k x(0) + the sum over j < k of
 * a^(k - 1 - j) c(j). The sums for a whole vector of steps take a few doublings and do not wait for
 * x, so one vector waits for the one before by a single product. Counts are multiples of FG_WIDTH.
 */
#ifndef FG_INFER_KALMAN_SCALAR_H
#define FG_INFER_KALMAN_SCALAR_H

#include "math/simd.h"

typedef struct {
    double of_mean, of_input;
} scalar_map;

/* The recursion, and x in every lane. Backwards, the last lane has the first step. */
typedef struct {
    fg_vector x;
    fg_vector of_x;              /* a^k in the lane of the k-th step, counting from one */
    double powers[FG_WIDTH + 1]; /* of a */
} recursion;

FG_INLINE recursion start_recursion(double a, double x, bool backwards) {
    recursion made = {.x = fg_splat(x), .powers = {1}};
    double of_x[FG_WIDTH];
    for (int k = 0; k < FG_WIDTH; k++) {
        of_x[backwards ? FG_WIDTH - 1 - k : k] = made.powers[k + 1] = a * made.powers[k];
    }
    made.of_x = fg_load(of_x);
    return made;
}

#if FG_WIDTH == 8
#define LANES_FROM(k) k, (k) + 1, (k) + 2, (k) + 3, (k) + 4, (k) + 5, (k) + 6, (k) + 7
#elif FG_WIDTH == 4
#define LANES_FROM(k) k, (k) + 1, (k) + 2, (k) + 3
#else
#define LANES_FROM(k) k, (k) + 1
#endif

/* Each lane takes the one of so many steps before it, or one of `filler` if there is none. */
#define DELAYED(vector, steps, backwards, filler)                                                  \
    ((backwards) ? __builtin_shufflevector(vector, filler, LANES_FROM(steps))                      \
                 : __builtin_shufflevector(filler, vector, LANES_FROM(FG_WIDTH - (steps))))

/* Takes a vector of steps with these c, and returns x after each. */
FG_INLINE fg_vector advance(recursion *self, fg_vector pushes, bool backwards) {
    const fg_vector zeros = {0};
    pushes += self->powers[1] * DELAYED(pushes, 1, backwards, zeros);
#if FG_WIDTH > 2
    pushes += self->powers[2] * DELAYED(pushes, 2, backwards, zeros);
#endif
#if FG_WIDTH > 4
    pushes += self->powers[4] * DELAYED(pushes, 4, backwards, zeros);
#endif
    const fg_vector after = pushes + self->of_x * self->x;
    self->x = fg_splat(pushes[backwards ? 0 : FG_WIDTH - 1]) + self->powers[FG_WIDTH] * self->x;
    return after;
}

/* Returns the misfit. Leaves the predictions in `trail` unless that is NULL. */
static inline double filter_scalars(scalar_map next, double drift, scalar_map innovation,
                                    size_t count, const double *inputs, double *mean,
                                    double *trail) {
    recursion steps = start_recursion(next.of_mean, *mean, false);
    fg_vector misfit = {0};
    for (size_t t = 0; t < count; t += FG_WIDTH) {
        const fg_vector input = fg_load(inputs + t);
        const fg_vector first = steps.x;
        const fg_vector after = advance(&steps, next.of_input * input + drift, false);
        const fg_vector means = DELAYED(after, 1, false, first);
        const fg_vector e = innovation.of_mean * means + innovation.of_input * input;
        misfit += e * e;
        if (trail) {
            fg_store(trail + t, means);
        }
    }
    *mean = steps.x[0];
    return fg_sum_across(misfit);
}

static inline void smooth_scalars(double kept, scalar_map own, double predicted, size_t count,
                                  const double *inputs, double *slope, double *trail) {
    recursion steps = start_recursion(kept, *slope, true);
    for (size_t t = count; t > 0;) {
        t -= FG_WIDTH;
        const fg_vector means = fg_load(trail + t);
        const fg_vector slopes =
            advance(&steps, own.of_mean * means + own.of_input * fg_load(inputs + t), true);
        fg_store(trail + t, means + predicted * slopes);
    }
    *slope = steps.x[0];
}

#endif
