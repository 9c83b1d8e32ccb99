/* Numbers of about 32 digits, each the unevaluated sum of two doubles (Dekker, 1971). */
#ifndef FG_MATH_TWOFOLD_H
#define FG_MATH_TWOFOLD_H

#include <math.h>
#include <stddef.h>

typedef struct {
    double high, low;
} fg_twofold;

/* Arrays keep the low parts apart, so many places after the high ones. */
static inline fg_twofold fg_twofold_at(const double *high, size_t to_low) {
    return (fg_twofold){high[0], high[to_low]};
}

static inline void fg_twofold_put(double *high, size_t to_low, fg_twofold x) {
    high[0] = x.high;
    high[to_low] = x.low;
}

static inline fg_twofold fg_twofold_of(double x) {
    return (fg_twofold){x, 0};
}

static inline fg_twofold fg_twofold_minus(fg_twofold x) {
    return (fg_twofold){-x.high, -x.low};
}

/* a + b exactly (Knuth). */
static inline fg_twofold fg_exact_sum(double a, double b) {
    const double sum = a + b;
    const double from_b = sum - a;
    return (fg_twofold){sum, (a - (sum - from_b)) + (b - from_b)};
}

/* The same number, with all that one double can hold of it in the high part. A sum needs this
 * before it is rounded or multiplied, but not before more is added to it. */
static inline fg_twofold fg_twofold_tidy(fg_twofold x) {
    return fg_exact_sum(x.high, x.low);
}

static inline fg_twofold fg_twofold_sum(fg_twofold a, fg_twofold b) {
    const fg_twofold highs = fg_exact_sum(a.high, b.high);
    return (fg_twofold){highs.high, a.low + (b.low + highs.low)};
}

/* The high part is an fma so that no compiler fuses it, unrounded, into a later sum. */
static inline fg_twofold fg_twofold_product(fg_twofold a, fg_twofold b) {
    const double high = fma(a.high, b.high, 0);
    return (fg_twofold){high, fma(a.high, b.low, fma(a.low, b.high, fma(a.high, b.high, -high)))};
}

/* sum + a b */
static inline fg_twofold fg_twofold_add_product(fg_twofold sum, fg_twofold a, fg_twofold b) {
    return fg_twofold_sum(sum, fg_twofold_product(a, b));
}

/* One step of Newton's method from the rounded inverse. */
static inline fg_twofold fg_twofold_inverse(fg_twofold x) {
    const double rough = 1 / x.high;
    return (fg_twofold){rough, rough * (fma(-x.high, rough, 1) - x.low * rough)};
}

/* Adds to an entry of an array, and leaves it tidy. */
static inline void fg_twofold_add_to(double *high, size_t to_low, fg_twofold x) {
    fg_twofold_put(high, to_low, fg_twofold_tidy(fg_twofold_sum(fg_twofold_at(high, to_low), x)));
}

#endif
