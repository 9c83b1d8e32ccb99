#include "infer/ep/plain.h"

#include <math.h>

#include "base/memory.h"
#include "infer/ep/answers.h"
#include "infer/lower.h"
#include "math/tails.h"

enum { BLOCK = 256, WORK_PER_ROW = 50 };

/* The residual is start + slope s, with a missing reading taken as zero. */
typedef struct {
    double start, slope, variance;
} plain_row;

static fg_status read_block(const fg_site_group *group, size_t first, size_t count,
                            fg_arena *scratch, plain_row *found) {
    fg_projection plain = group->projection;
    fg_argument *arguments = fg_arena_copy(scratch, plain.factor.arguments,
                                           (size_t)plain.factor.argument_count, sizeof *arguments);
    FG_TRY(scratch->status);
    arguments[fg_robustness_of(&plain.factor, 1).argument].word = FG_NOT_ROBUST;
    plain.factor.arguments = arguments;
    uint32_t rows[BLOCK];
    double s[2 * BLOCK];
    for (size_t i = 0; i < 2 * count; i++) {
        rows[i / 2] = (uint32_t)(first + i / 2);
        s[i] = (double)(i % 2);
    }
    const double zero = 0;
    fg_plate plate;
    FG_TRY(
        fg_lower_projected(&plain, (fg_projected_rows){rows, count, 2, s, &zero}, scratch, &plate));
    for (size_t i = 0; i < count; i++) {
        double ends[2];
        fg_known_residual(&plate, 2 * i, &ends[0], NULL);
        fg_known_residual(&plate, 2 * i + 1, &ends[1], NULL);
        found[i] = (plain_row){ends[0], ends[1] - ends[0], *fg_row(plate.form.cov, 2 * i)};
    }
    return FG_OK;
}

/* Of the block that starts at `first`, whose length it leaves in *count. */
static fg_status read_rows(const fg_ep_model *model, const fg_site_group *group, size_t first,
                           plain_row *found, size_t *count) {
    *count = fg_min_size(BLOCK, fg_site_count(group) - first);
    FG_TRY(fg_spend(model->context, WORK_PER_ROW * (double)*count));
    fg_arena scratch;
    fg_arena_init(&scratch, model->context);
    const fg_status status = read_block(group, first, *count, &scratch, found);
    fg_arena_free(&scratch);
    return status;
}

fg_status fg_find_plain_sites(const fg_ep_model *model, const fg_site_group *group, double *peaks) {
    for (size_t first = 0, count; first < fg_site_count(group); first += count) {
        plain_row rows[BLOCK];
        FG_TRY(read_rows(model, group, first, rows, &count));
        for (const plain_row *row = rows; row < rows + count; row++) {
            *peaks++ = row->slope == 0 ? 0 : -row->start / row->slope;
            *peaks++ = row->slope * row->slope / row->variance;
        }
    }
    return FG_OK;
}

/* Of the noise, where its `cov` is 1. */
typedef struct {
    double variance, entropy;
} unit_noise;

static unit_noise unit_noise_of(const fg_factor *factor) {
    const fg_robustness robustness = fg_robustness_of(factor, 1);
    const double k = robustness.tuning;
    if (robustness.kind != FG_HUBER) {
        const double energy = (k + 1) / 2 * (fg_digamma((k + 1) / 2) - fg_digamma(k / 2));
        return (unit_noise){k > 2 ? k / (k - 2) : INFINITY, robustness.log_normaliser + energy};
    }
    const double within = 2 * fg_normal_cdf(k) - 1; /* of the threshold: masses, in proportion */
    const double beyond = 2 * fg_normal_pdf(k) / k;
    return (unit_noise){(within + 2 * beyond * (1 + 1 / (k * k))) / (within + beyond),
                        robustness.log_normaliser + (within / 2 + beyond) / (within + beyond)};
}

fg_status fg_predict_readings(const fg_ep_model *model, const fg_site_group *group) {
    const unit_noise noise = unit_noise_of(&group->projection.factor);
    for (size_t first = 0, count; first < fg_site_count(group); first += count) {
        plain_row rows[BLOCK];
        FG_TRY(read_rows(model, group, first, rows, &count));
        for (size_t i = 0; i < count; i++) {
            const plain_row row = rows[i];
            const double *belief = group->rows.beliefs + 2 * (first + i);
            const double mean = -row.start - row.slope * belief[0];
            const double variance =
                row.slope * row.slope * belief[1] + noise.variance * row.variance;
            group->projection.slice->whole->energy += noise.entropy + log(row.variance) / 2;
            fg_give_moments(&model->component, fg_outcome_node(group, first + i), &mean, &variance,
                            1);
        }
    }
    return FG_OK;
}
