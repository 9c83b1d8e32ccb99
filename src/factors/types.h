/* The factor types. Each is fg_NAME_type, in NAME.c, and has one line here. */
#ifndef FG_FACTORS_TYPES_H
#define FG_FACTORS_TYPES_H

#include "graph/factor.h"

/* clang-format off */
#define FG_FACTOR_TYPES(X) \
    X(data)                \
    X(prior)               \
    X(relay)               \
    X(loss)                \
    X(optimiser)           \
    X(table)               \
    X(potential)           \
    X(gaussian)            \
    X(constraint)          \
    X(between)             \
    X(bernoulli)           \
    X(binomial)            \
    X(softmax)             \
    X(poisson)             \
    X(greater)             \
    X(network)             \
    X(inverse)             \
    X(ratio)               \
    X(surface)
/* clang-format on */

#define FG_DECLARE_TYPE(name) extern const fg_factor_type fg_##name##_type;
FG_FACTOR_TYPES(FG_DECLARE_TYPE)
#undef FG_DECLARE_TYPE

#endif
