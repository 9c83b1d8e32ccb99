/* `greater`: whether one number exceeds another, as in a contest or a censored reading. */
#include "base/memory.h"
#include "factors/likelihood.h"
#include "math/normal_tail.h"
#include "math/tails.h"

enum { OF, LEFT, RIGHT, MARGIN, COV };
enum { BLOCK = 256 };

static const fg_channel channels[] = {
    [OF] = {"of", FG_TAKES_VARIABLE, FG_BIDIRECTIONAL, FG_CHANNEL_REQUIRED,
            "The outcome: two states, of which state 1 means that `left` is greater.", NULL},
    [LEFT] = {"left", FG_TAKES_NUMBERS, FG_BIDIRECTIONAL, FG_CHANNEL_REQUIRED | FG_CHANNEL_CONCAVE,
              "A number.", NULL},
    [RIGHT] = {"right", FG_TAKES_NUMBERS, FG_BIDIRECTIONAL,
               FG_CHANNEL_SUBTRACTED | FG_CHANNEL_CONCAVE,
               "The number that it is compared with. Default: 0.", NULL},
    [MARGIN] = {"margin", FG_TAKES_NUMBERS, FG_BIDIRECTIONAL,
                FG_CHANNEL_SUBTRACTED | FG_CHANNEL_CONCAVE,
                "By how much it must be greater. Default: 0.", NULL},
    [COV] = {"cov", FG_TAKES_NUMBERS, FG_ABSORBING, 0,
             "The variance of Gaussian noise in the difference. Default: 0.", NULL},
    {0},
};

static const fg_polarity polarities[] = {
    {"of", ""}, {"left", ""}, {"right", ""}, {"margin", ""}, {0}};

typedef struct {
    fg_input left, right, margin, cov;
} comparison;

static comparison comparison_of(const fg_batch *batch) {
    return (comparison){fg_input_of(batch, LEFT, 0), fg_input_of(batch, RIGHT, 0),
                        fg_input_of(batch, MARGIN, 0), fg_input_of(batch, COV, 0)};
}

/* The lead in standard deviations. Without noise it is infinite, and a tie is not greater. */
static double score_of(const comparison *c, size_t row) {
    const double lead = fg_number_at(&c->left, row, 0) - fg_number_at(&c->right, row, 0) -
                        fg_number_at(&c->margin, row, 0);
    const double variance = fg_number_at(&c->cov, row, 0);
    return variance > 0 ? lead / sqrt(variance) : lead > 0 ? INFINITY : -INFINITY;
}

static fg_status check(fg_context *context, const fg_factor *factor) {
    const fg_batch batch = fg_unbound(factor);
    FG_TRY(fg_require_binary(&context->error, factor));
    for (int channel = LEFT; channel <= COV; channel++) {
        FG_TRY(fg_require_numbers(&context->error, factor, channel, 1));
    }
    return fg_require_range(context, &batch, COV, FG_AT_LEAST_ZERO);
}

static fg_status lower(fg_context *context, const fg_batch *batch, fg_arena *arena, fg_form *form) {
    if (!fg_parameters_known(batch)) {
        return FG_OK;
    }
    const comparison c = comparison_of(batch);
    double *tables;
    size_t rows;
    FG_TRY(fg_require_range(context, batch, COV, FG_AT_LEAST_ZERO));
    FG_TRY(fg_make_log_table(context, batch, arena, form, &tables, &rows));
    for (size_t first = 0; first < rows; first += BLOCK) {
        const size_t count = fg_min_size(BLOCK, rows - first);
        double z[BLOCK];
        double upset[BLOCK];
        double expected[BLOCK];
        for (size_t i = 0; i < count; i++) {
            z[i] = score_of(&c, first + i);
        }
        FG_KERNELS_FOR(fg_normal_tail, context->isa)->logs(count, z, upset, expected);
        for (size_t i = 0; i < count; i++) {
            tables[2 * (first + i) + (z[i] <= 0)] = upset[i];
            tables[2 * (first + i) + (z[i] > 0)] = expected[i];
        }
    }
    return FG_OK;
}

static fg_status pull_back(fg_context *context, const fg_batch *batch, const fg_form *form,
                           fg_arena *arena) {
    (void)arena;
    const comparison c = comparison_of(batch);
    const size_t rows = fg_distinct_rows(form->counts.stride, batch->count);
    FG_TRY(fg_spend(context, 80 * (double)rows));
    for (size_t row = 0; row < rows; row++) {
        const double z = score_of(&c, row);
        if (isinf(z)) {
            continue;
        }
        const double *counts = fg_sum_row(form->counts, row);
        const double variance = fg_number_at(&c.cov, row, 0);
        const double d_z =
            counts[0] * fg_log_normal_cdf_slope(-z) - counts[1] * fg_log_normal_cdf_slope(z);
        const double d_lead = d_z / sqrt(variance);
        fg_add_slope(&c.left, row, 0, d_lead);
        fg_add_slope(&c.right, row, 0, -d_lead);
        fg_add_slope(&c.margin, row, 0, -d_lead);
        fg_add_slope(&c.cov, row, 0, -0.5 * d_z * z / variance);
    }
    return FG_OK;
}

const fg_factor_type fg_greater_type = {
    .name = "greater",
    .about = "of = (left + noise > right + margin).",
    .role = FG_ROLE_DENSITY,
    .channels = channels,
    .polarities = polarities,
    .check = check,
    .lower = lower,
    .pull_back = pull_back,
};
