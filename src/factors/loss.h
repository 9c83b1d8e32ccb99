/* What a `loss` factor asks for. Expectations and their gradients are in infer/loss/loss.c. */
#ifndef FG_FACTORS_LOSS_H
#define FG_FACTORS_LOSS_H

#include "graph/factor.h"

/* The channels. */
enum { FG_LOSS_OF, FG_LOSS_TARGET, FG_LOSS_FUNCTION, FG_LOSS_WEIGHT, FG_LOSS_DELTA };

typedef enum {
    FG_SQUARED_LOSS,
    FG_ABSOLUTE_LOSS,
    FG_HUBER_LOSS,
    FG_CROSS_ENTROPY,
    FG_FORMULA_LOSS,
} fg_loss_function;

fg_loss_function fg_loss_function_of(const fg_factor *factor);

/* Whether the factor, of any type, is a loss whose slope or curvature jumps. */
bool fg_is_kinked_loss(const fg_factor *factor);

/* Refuses known values of one channel, for `rows` rows, that are out of their range. */
fg_status fg_loss_check_values(fg_error *error, const fg_factor *factor, int channel,
                               fg_rows values, size_t rows);

#endif
