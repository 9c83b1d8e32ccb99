/* The processor's own record of numbers that have left the range of a double. Work is done in plain
 * probabilities, and again some safer way if these show that something was lost. */
#ifndef FG_INFER_DISCRETE_RANGE_FLAGS_H
#define FG_INFER_DISCRETE_RANGE_FLAGS_H

#include <fenv.h>
#include <stdbool.h>

/* Since this thread last cleared the flags. */
static inline bool fg_has_left_range(void) {
    return fetestexcept(FE_UNDERFLOW | FE_OVERFLOW | FE_INVALID);
}

/* Clearing is much slower than looking, and seldom needed. */
static inline void fg_clear_range_flags(void) {
    if (fg_has_left_range()) {
        feclearexcept(FE_ALL_EXCEPT);
    }
}

#endif
