/* What a factor takes one of its arguments for. */
#ifndef FG_INFER_START_USE_H
#define FG_INFER_START_USE_H

#include "graph/revision.h"
#include "math/interval.h"

typedef enum {
    FG_AS_NUMBER,      /* nothing more is known */
    FG_AS_LOCATION,    /* in the units of the factor's child */
    FG_AS_COEFFICIENT, /* multiplies `partner` */
    FG_AS_VARIANCE,
    FG_AS_PRECISION,
    FG_AS_WEIGHT, /* of a perceptron */
    FG_AS_BIAS,
} fg_meaning;

typedef struct {
    const fg_factor *factor; /* NULL if there is none */
    const fg_argument *argument;
    const fg_argument *partner;
    fg_meaning meaning;
} fg_use;

/* Channels of one name mean the same in every type. */
fg_use fg_use_of(const fg_factor *factor, const fg_argument *argument);

/* The interval outside which the factor is zero or undefined, if constants say so; or an empty one.
 */
fg_interval fg_support_of(const fg_factor *factor, const fg_argument *argument);

#endif
