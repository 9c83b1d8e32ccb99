/* `softmax`: a choice among several states, from a score for each. */

#include "factors/likelihood.h"
#include "math/dense.h"
#include "math/vector.h"

enum { OF, LOGITS };

static const fg_channel channels[] = {
    [OF] = {"of", FG_TAKES_VARIABLE, FG_BIDIRECTIONAL, FG_CHANNEL_REQUIRED,
            "The choice: a discrete variable.", NULL},
    [LOGITS] = {"logits", FG_TAKES_NUMBERS, FG_BIDIRECTIONAL,
                FG_CHANNEL_REQUIRED | FG_CHANNEL_CONCAVE,
                "For each state, the logarithm of its probability, plus any constant.", NULL},
    {0},
};

static const fg_polarity polarities[] = {{"of", ""}, {"logits", ""}, {0}};

static fg_status check(fg_context *context, const fg_factor *factor) {
    fg_error *error = &context->error;
    FG_TRY(fg_require_discrete(error, factor, OF));
    FG_TRY(fg_require_continuous(error, factor, LOGITS));
    const size_t states = fg_argument_of(factor, OF)->states;
    const size_t size = fg_argument_of(factor, LOGITS)->size;
    if (size != states) {
        return fg_refuse_channel(error, factor, LOGITS,
                                 "must have %zu numbers, one for each state, not %zu", states,
                                 size);
    }
    return FG_OK;
}

static fg_status lower(fg_context *context, const fg_batch *batch, fg_arena *arena, fg_form *form) {
    if (!fg_parameters_known(batch)) {
        return FG_OK;
    }
    const fg_rows logits = fg_input_of(batch, LOGITS, 0).values;
    double *tables;
    size_t rows;
    FG_TRY(fg_make_log_table(context, batch, arena, form, &tables, &rows));
    const size_t states = form->size;
    double *probs = form->working = FG_TAKE(arena, double, rows *states);
    double *sums = FG_TAKE(arena, double, rows);
    FG_TRY(arena->status);
    for (size_t row = 0; row < rows; row++) {
        const double *scores = fg_row(logits, row);
        const double largest = fg_largest(context->isa, states, scores);
        for (size_t i = 0; i < states; i++) {
            tables[row * states + i] = scores[i] - largest;
        }
    }
    fg_exp_all(context->isa, rows * states, tables, 0, probs);
    for (size_t row = 0; row < rows; row++) {
        sums[row] = fg_sum(states, probs + row * states);
        fg_scale(states, 1 / sums[row], probs + row * states);
    }
    fg_log_all(context->isa, rows, sums, sums);
    for (size_t row = 0; row < rows; row++) {
        for (size_t i = row * states; i < (row + 1) * states; i++) {
            tables[i] -= sums[row];
        }
    }
    return FG_OK;
}

/* dF/d logit = the count that the model expects, less the one that it got. */
static fg_status pull_back(fg_context *context, const fg_batch *batch, const fg_form *form,
                           fg_arena *arena) {
    (void)arena;
    const fg_input logits = fg_input_of(batch, LOGITS, 0);
    const size_t rows = fg_distinct_rows(form->counts.stride, batch->count);
    const fg_rows probs = {form->working, form->table.stride};
    FG_TRY(fg_spend(context, 3 * (double)rows * (double)form->size));
    for (size_t row = 0; row < rows; row++) {
        const double *counts = fg_sum_row(form->counts, row);
        const double total = fg_sum(form->size, counts);
        for (size_t i = 0; i < form->size; i++) {
            fg_add_slope(&logits, row, i, total * fg_row(probs, row)[i] - counts[i]);
        }
    }
    return FG_OK;
}

const fg_factor_type fg_softmax_type = {
    .name = "softmax",
    .about = "A discrete variable whose probabilities are in proportion to exp(logits).",
    .role = FG_ROLE_DENSITY,
    .channels = channels,
    .polarities = polarities,
    .check = check,
    .lower = lower,
    .pull_back = pull_back,
};
