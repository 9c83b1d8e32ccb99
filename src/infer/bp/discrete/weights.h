/* Weights: numbers from 0 to 1 that cannot underflow. One that is zero, or at least FG_FAINT,
 * stands for itself. Any other is faint and is kept as its logarithm, which its sign gives away. So
 * ordinary models cost no logarithms, and extreme ones cost them only where they are extreme. */
#ifndef FG_INFER_BP_DISCRETE_WEIGHTS_H
#define FG_INFER_BP_DISCRETE_WEIGHTS_H

#include <math.h>
#include <stdbool.h>
#include <stddef.h>

#include "infer/discrete/by_states.h"
#include "math/special.h"

#define FG_FAINT 1e-100
#define FG_LOG_FAINT (-230.25850929940458)

static inline bool fg_any_faint(size_t size, const double *weights) {
    bool faint = false;
    for (size_t s = 0; s < size; s++) {
        faint |= weights[s] < 0;
    }
    return faint;
}

static inline double fg_log_of_weight(double weight) {
    return weight < 0 ? weight : log(weight);
}

static inline double fg_value_of_weight(double weight) {
    return weight < 0 ? exp(weight) : weight;
}

static inline double fg_weight_of_value(double value) {
    return value < FG_FAINT && value > 0 ? log(value) : value;
}

/* Logarithms can double with each trip round a loop. The floor keeps their sums from overflowing
 * into a zero that the model does not have. */
static inline double fg_weight_of_log(double log_value) {
    if (log_value >= FG_LOG_FAINT) {
        return exp(log_value);
    }
    return log_value == -INFINITY ? 0 : fmax(log_value, -1e290);
}

/* fmax, without its care for NaN, which costs a call. */
static inline double fg_larger(double a, double b) {
    return a > b ? a : b;
}

/* Turns values into weights that sum to one, and returns their sum. Zeros alone stay zeros. */
FG_INLINE double fg_normalise_values(size_t n, double *x) {
    double sum = 0;
    FG_EACH_STATE(i, n) {
        sum += x[i];
    }
    const double scale = sum > 0 ? 1 / sum : 0;
    FG_EACH_STATE(i, n) {
        x[i] = fg_weight_of_value(x[i] * scale);
    }
    return sum;
}

/* The same for logarithms. The largest comes off first, as adding to it may change nothing. */
static inline double fg_normalise_logs(size_t n, double *x) {
    double high = -INFINITY;
    for (size_t i = 0; i < n; i++) {
        high = x[i] > high ? x[i] : high;
    }
    double sum = 0;
    for (size_t i = 0; i < n; i++) {
        sum += x[i] == high ? 1 : x[i] - high > FG_LOG_UNNOTICED ? exp(x[i] - high) : 0;
    }
    const double rest = sum > 1 ? log(sum) : 0;
    for (size_t i = 0; i < n; i++) {
        x[i] = x[i] == -INFINITY ? 0 : fg_weight_of_log(x[i] - high - rest);
    }
    return high == -INFINITY ? high : high + rest;
}

/* Of weights that sum to one, with the states spread evenly from -1 to 1. */
FG_INLINE double fg_mean_state(size_t states, const double *weights, size_t stride) {
    double sum = 0;
    FG_EACH_STATE(s, states) {
        sum += (double)s * fg_larger(weights[s * stride], 0);
    }
    return states > 1 ? 2 * sum / (double)(states - 1) - 1 : 0;
}

/* Likewise, from 0 if they are flat to 1. For two states it is the square of the mean. */
FG_INLINE double fg_certainty(size_t states, const double *weights, size_t stride) {
    double squares = 0;
    FG_EACH_STATE(s, states) {
        squares += fg_larger(weights[s * stride], 0) * weights[s * stride];
    }
    return states > 1 ? ((double)states * squares - 1) / (double)(states - 1) : 1;
}

#endif
