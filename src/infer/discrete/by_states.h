/* Loops over a few states, which cost several times their arithmetic unless they are unrolled. */
#ifndef FG_INFER_DISCRETE_BY_STATES_H
#define FG_INFER_DISCRETE_BY_STATES_H

#include "math/simd.h"

/* Calls an inline function whose first argument is a number of states, as a constant if it is
 * small. */
#define FG_BY_STATES(body, states, ...)                                                            \
    ((states) == 2   ? body(2, __VA_ARGS__)                                                        \
     : (states) == 3 ? body(3, __VA_ARGS__)                                                        \
     : (states) == 4 ? body(4, __VA_ARGS__)                                                        \
                     : body(states, __VA_ARGS__))

#define FG_EACH_STATE(s, states) _Pragma("GCC unroll 4") for (size_t s = 0; (s) < (states); (s)++)

#endif
