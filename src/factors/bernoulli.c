/* `bernoulli`: a yes or a no. */
#include "base/memory.h"
#include "factors/likelihood.h"
#include "math/special.h"
#include "math/vector.h"

enum { OF, LOGIT, PROBABILITY };
enum { BLOCK = 256 };

static const fg_channel channels[] = {
    [OF] = {"of", FG_TAKES_VARIABLE, FG_BIDIRECTIONAL, FG_CHANNEL_REQUIRED,
            "The outcome: a discrete variable with two states.", NULL},
    [LOGIT] = {"logit", FG_TAKES_NUMBERS, FG_BIDIRECTIONAL, 0, "The log odds of state 1.", NULL},
    [PROBABILITY] = {"probability", FG_TAKES_NUMBERS, FG_BIDIRECTIONAL, 0,
                     "In place of `logit`, the probability of state 1.", NULL},
    {0},
};

static const fg_polarity polarities[] = {{"of", ""}, {"logit", ""}, {"probability", ""}, {0}};

static fg_status check(fg_context *context, const fg_factor *factor) {
    fg_error *error = &context->error;
    const fg_batch batch = fg_unbound(factor);
    FG_TRY(fg_require_binary(error, factor));
    FG_TRY(fg_require_either(error, factor, LOGIT, PROBABILITY));
    FG_TRY(fg_require_numbers(error, factor, fg_either(factor, LOGIT, PROBABILITY), 1));
    return fg_require_range(context, &batch, PROBABILITY, FG_ZERO_TO_ONE);
}

/* The likelier state has the logarithm -log(1 + e), with e = exp(-|logit|), and the other is
 * |logit| below it. The term in e - (sum - 1) restores what rounding the sum lost. */
static void from_logits(fg_isa isa, size_t count, fg_rows logits, double *tables) {
    double e[BLOCK];
    double logs[BLOCK];
#pragma omp simd
    for (size_t i = 0; i < count; i++) {
        e[i] = -fabs(*fg_row(logits, i));
    }
    fg_exp_all(isa, count, e, 0, e);
#pragma omp simd
    for (size_t i = 0; i < count; i++) {
        logs[i] = 1 + e[i];
        e[i] = (e[i] - (logs[i] - 1)) / logs[i];
    }
    fg_log_all(isa, count, logs, logs);
#pragma omp simd
    for (size_t i = 0; i < count; i++) {
        const double half = 0.5 * *fg_row(logits, i);
        const double likelier = -(logs[i] + e[i]);
        tables[2 * i] = likelier - (fabs(half) + half);
        tables[2 * i + 1] = likelier - (fabs(half) - half);
    }
}

static void from_probabilities(fg_isa isa, size_t count, fg_rows probabilities, double *tables) {
    for (size_t i = 0; i < count; i++) {
        tables[2 * i + 1] = *fg_row(probabilities, i);
        tables[2 * i] = 1 - tables[2 * i + 1];
    }
    fg_log_all(isa, 2 * count, tables, tables);
}

static fg_status lower(fg_context *context, const fg_batch *batch, fg_arena *arena, fg_form *form) {
    if (!fg_parameters_known(batch)) {
        return FG_OK;
    }
    const int channel = fg_either(batch->factor, LOGIT, PROBABILITY);
    const fg_rows values = fg_input_of(batch, channel, 0).values;
    double *tables;
    size_t rows;
    FG_TRY(fg_require_range(context, batch, PROBABILITY, FG_ZERO_TO_ONE));
    FG_TRY(fg_make_log_table(context, batch, arena, form, &tables, &rows));
    for (size_t first = 0; first < rows; first += BLOCK) {
        (channel == LOGIT ? from_logits : from_probabilities)(
            context->isa, fg_min_size(BLOCK, rows - first),
            (fg_rows){fg_row(values, first), values.stride}, tables + 2 * first);
    }
    return FG_OK;
}

/* A state that is never visited gives no gradient, even where its probability is zero. */
static double per_probability(double count, double probability) {
    return count == 0 ? 0 : count / probability;
}

static void by_probabilities(size_t count, fg_rows probabilities, const double *counts,
                             double *slopes) {
    for (size_t i = 0; i < count; i++) {
        const double p = *fg_row(probabilities, i);
        slopes[i] = per_probability(counts[2 * i], 1 - p) - per_probability(counts[2 * i + 1], p);
    }
}

static void by_logits(fg_isa isa, size_t count, const double *tables, const double *counts,
                      double *slopes) {
    double probs[2 * BLOCK];
    fg_exp_all(isa, 2 * count, tables, 0, probs);
#pragma omp simd
    for (size_t i = 0; i < count; i++) {
        slopes[i] = counts[2 * i] * probs[2 * i + 1] - counts[2 * i + 1] * probs[2 * i];
    }
}

static fg_status pull_back(fg_context *context, const fg_batch *batch, const fg_form *form,
                           fg_arena *arena) {
    (void)arena;
    const int channel = fg_either(batch->factor, LOGIT, PROBABILITY);
    const fg_input input = fg_input_of(batch, channel, 0);
    const size_t rows = fg_distinct_rows(form->counts.stride, batch->count);
    FG_TRY(fg_spend(context, 20 * (double)rows));
    for (size_t first = 0; first < rows; first += BLOCK) {
        const size_t count = fg_min_size(BLOCK, rows - first);
        const double *counts = fg_sum_row(form->counts, first);
        double slopes[BLOCK];
        if (channel == LOGIT) {
            by_logits(context->isa, count, fg_row(form->table, first), counts, slopes);
        } else {
            by_probabilities(count, (fg_rows){fg_row(input.values, first), input.values.stride},
                             counts, slopes);
        }
        for (size_t i = 0; i < count; i++) {
            fg_add_slope(&input, first + i, 0, slopes[i]);
        }
    }
    return FG_OK;
}

static fg_conjugacy conjugacy(const fg_factor *factor) {
    return (fg_conjugacy){fg_argument_of(factor, LOGIT) ? FG_IS_OTHER : FG_IS_BERNOULLI, OF, -1,
                          PROBABILITY};
}

const fg_factor_type fg_bernoulli_type = {
    .name = "bernoulli",
    .about = "A two-state outcome, from its log odds or its probability.",
    .role = FG_ROLE_DENSITY,
    .channels = channels,
    .polarities = polarities,
    .check = check,
    .conjugacy = conjugacy,
    .lower = lower,
    .pull_back = pull_back,
};
