/* Inputs: a channel's argument together with its values, as the factor types compute with it.
 *
 * One description serves both when a factor is checked and when it is lowered. In a check there are
 * no operands yet, so constants are known and variables are not. */
#ifndef FG_FACTORS_INPUT_H
#define FG_FACTORS_INPUT_H

#include "graph/factor.h"

typedef struct {
    const fg_argument *argument; /* NULL if the channel is empty; the input is then known */
    int rank;
    const size_t *shape;
    size_t size;
    fg_rows values;
    bool known;
    fg_sums gradient;
} fg_input;

/* The batch with which a factor is checked. */
static inline fg_batch fg_unbound(const fg_factor *factor) {
    return (fg_batch){.factor = factor, .count = factor->count};
}

/* The index-th argument of a channel. */
fg_input fg_input_of(const fg_batch *batch, int channel, int index);

static inline fg_input fg_input_named(const fg_batch *batch, const char *channel) {
    return fg_input_of(batch, fg_channel_named(batch->factor->type, channel), 0);
}

/* One item along an input's first axis. */
fg_input fg_input_part(fg_input input, size_t index);

/* One state's part of an input that is `by_state`. Any other input is returned as it is. */
fg_input fg_input_in_state(fg_input input, size_t state);

/* How many of a plate's rows have numbers of their own. */
static inline size_t fg_distinct_rows(size_t stride, size_t count) {
    return stride == 0 && count > 0 ? 1 : count;
}

/* Whether an input's numbers still have to be checked: constants when the factor is added, and
 * variables each time that it is lowered. */
bool fg_is_unchecked(const fg_batch *batch, const fg_input *input);

bool fg_all_finite(size_t n, const double *x);

/* Whether the input has this shape. It may leave out axes of length 1. */
bool fg_has_shape(const fg_input *input, int rank, const size_t *shape);

/* Each refuses the factor unless all of the channel's arguments are so. */
fg_status fg_require_discrete(fg_error *error, const fg_factor *factor, int channel);
fg_status fg_require_continuous(fg_error *error, const fg_factor *factor, int channel);

/* Refuses the factor unless exactly one of the two channels is filled, and gives that one. */
fg_status fg_require_either(fg_error *error, const fg_factor *factor, int first, int second);
int fg_either(const fg_factor *factor, int first, int second);

/* Refuses a filled channel as having no meaning in this situation: "for a discrete variable". */
fg_status fg_require_empty(fg_error *error, const fg_factor *factor, int channel,
                           const char *situation);

#endif
