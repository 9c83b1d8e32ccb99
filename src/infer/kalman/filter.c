/* The forward pass: a covariance filter whose readings are scalars, taken in turn.
 *
 * All that it knows of the past is the pass's estimate and origin, and the sums for log Z. It
 * follows the size of the terms behind each variance, and declines where too much has cancelled. */
#include "base/memory.h"
#include "infer/kalman/settling.h"
#include "infer/kalman/update.h"
#include "math/log_product.h"

enum { SHORTEST_RUN = 24, FIRST_REVIEW = 16, LONGEST_REVIEW = 512 };

#define NEGLIGIBLE_VARIANCE 1e-29 /* as a share: the square of a few roundings */
#define VANISHED_SPREAD 1e-150    /* its square would soon be subnormal, which is slow */

typedef struct kalman_filter {
    /* What has yet to go into the pass's log Z is -(misfit + log variances) / 2. */
    double misfit;
    fg_log_product variances;
    double *terms; /* for each component, the size of the terms summed into its variance */
    size_t review; /* the step at which to ask next whether the origin still matters */
    kalman_settling settling;
} filter;

/* An origin that is not flat is the state at a seam, which the early half knows more of (halves.h).
 */
static bool has_flat_origin(const kalman_pass *pass) {
    return pass->model.schedule->first == 0;
}

/* Any covariance may be added to a flat origin. One on the scale of the process noise keeps the
 * first innovations' variances like the later ones, even where readings are exact. */
static void blur_origin(kalman_pass *pass, filter *self) {
    const kalman_model *model = &pass->model;
    const size_t n = model->size;
    double *variances = self->terms;
    scale(n, 1, model->transition.variances, variances);
    for (size_t round = 1; round < n; round++) {
        weigh_squares(n, variances, 1, model->transition.transposed.entries, pass->vectors[0]);
        for (size_t i = 0; i < n; i++) {
            variances[i] = variances[i] > 0 ? variances[i] : pass->vectors[0][i];
        }
    }
    for (size_t j = 0; j < model->reading_count; j++) {
        const kalman_reading *reading = &model->readings[j];
        if (reading->variance == 0 && reading->direct >= 0 && variances[reading->direct] == 0) {
            variances[reading->direct] = 1;
        }
    }
    for (size_t i = 0; i < n; i++) {
        variances[i] = fmax(variances[i], model->schedule->least_blur);
        pass->estimate.cov[i * padded(n) + i] = variances[i];
    }
}

FG_INLINE fg_status leave_trail(size_t n, kalman_pass *pass, size_t step) {
    kalman_trail *trail = &pass->trail;
    const kalman_estimate *estimate = &pass->estimate;
    pack(n, 1, estimate->mean, trail_mean(trail, step));
    double *cov = trail_cov(trail, step);
    FG_TRY(pass->arena->status);
    pack(n, n, estimate->cov, cov);
    if (estimate->has_spread) {
        double *spread = fg_kalman_trail_matrix(trail, trail->spread_pages, step);
        FG_TRY(pass->arena->status);
        pack(n, n, estimate->spread, spread);
    }
    return FG_OK;
}

/* Returns the reading's share of the misfit. `squares` are those of its row. */
FG_INLINE double inform_origin(size_t n, kalman_pass *pass, const kalman_reading *reading,
                               kalman_update *update, const double *squares) {
    kalman_origin *origin = &pass->origin;
    weigh_squares(n, squares, 1, pass->estimate.spread, pass->vectors[0]);
    add_scaled(n, update->precision, pass->vectors[0], origin->column_scales);
    origin->innovation_scale += update->precision * update->innovation * update->innovation;
    origin->value_scale += update->precision * reading->value * reading->value + 1;
    condition_spread(n, reading, update, pass->estimate.spread);
    return FG_KERNELS(fg_kalman_origin_add)(origin, update->sensitivity, update->innovation,
                                            update->precision);
}

/* Does the rest, once the covariance has been conditioned on a reading. False if the innovation's
 * variance is zero, or lost in rounding. */
FG_INLINE bool absorb(size_t n, kalman_pass *pass, filter *self, const kalman_reading *reading,
                      kalman_update *update) {
    kalman_estimate *estimate = &pass->estimate;
    double *squares = pass->vectors[1];
    for (size_t i = 0; i < n; i += FG_WIDTH) {
        fg_store(squares + i, fg_load(reading->row + i) * fg_load(reading->row + i));
    }
    if (!isnormal(update->variance) ||
        !is_accurate(update->variance, 0, dot(n, squares, self->terms))) {
        return false;
    }
    if (pins_component(reading, update)) {
        self->terms[reading->direct] = diagonal(n, estimate->cov, (size_t)reading->direct);
    }
    condition_mean(n, reading, update, estimate->mean);
    fg_multiply_in(&self->variances, update->variance);
    self->misfit += estimate->has_spread
                        ? inform_origin(n, pass, reading, update, squares)
                        : update->innovation * update->innovation * update->precision;
    return true;
}

FG_INLINE void predict(size_t n, kalman_pass *pass, filter *self) {
    const kalman_transition *transition = &pass->model.transition;
    kalman_estimate *estimate = &pass->estimate;
    weigh_squares(n, estimate->cov, padded(n) + 1, transition->transposed.entries, self->terms);
    add_scaled(n, 1, transition->variances, self->terms);
    apply_to_both_sides(n, &transition->matrix, &transition->transposed, transition->cov,
                        estimate->cov, pass->matrices, estimate->cov);
    predict_mean(n, transition, estimate->mean, pass->vectors[0]);
    swap_arrays(&estimate->mean, &pass->vectors[0]);
    if (estimate->has_spread) {
        apply_map(n, &transition->matrix, estimate->spread, pass->matrices[0]);
        swap_arrays(&estimate->spread, &pass->matrices[0]);
    }
}

/* Takes the estimate from the prediction for the model's step to that for the next. */
FG_INLINE fg_status filter_step(size_t n, kalman_pass *pass, filter *self) {
    const kalman_model *model = &pass->model;
    if (model->step >= pass->trail.first) {
        FG_TRY(leave_trail(n, pass, model->step));
    }
    for (size_t j = 0, conditioned = 0; j < model->reading_count; j++) {
        conditioned = j < conditioned ? conditioned : condition_cov(n, pass, j);
        if (!absorb(n, pass, self, &model->readings[j], &pass->updates[j])) {
            return fg_kalman_decline(pass, "a reading is all but implied by the earlier ones");
        }
    }
    self->variances.logs += (double)model->reading_count * FG_LOG_TWO_PI - 2 * model->log_det;
    const double floor = variance_floor(model);
    for (size_t i = 0; i < n; i++) {
        if (!is_accurate(diagonal(n, pass->estimate.cov, i), floor, self->terms[i])) {
            return fg_kalman_decline(pass, "a filtered variance loses too many digits");
        }
    }
    if (model->transition.piece) {
        predict(n, pass, self);
    }
    return FG_OK;
}

static fg_status filter_any_step(kalman_pass *pass, filter *self) {
    return SPECIALISED(filter_step, pass->model.size, pass, self);
}

/* Drops the spread once the origin's uncertainty adds nothing to the next step's prediction. */
static void review_origin(kalman_pass *pass) {
    const size_t n = pass->model.size;
    kalman_estimate *estimate = &pass->estimate;
    for (size_t i = 0; i < n * padded(n); i++) {
        estimate->spread[i] = fabs(estimate->spread[i]) < VANISHED_SPREAD ? 0 : estimate->spread[i];
    }
    FG_KERNELS(fg_kalman_origin_solve)(&pass->origin);
    if (has_flat_origin(pass) && !FG_KERNELS(fg_kalman_origin_is_determined)(&pass->origin)) {
        return;
    }
    multiply(n, NULL, 1, estimate->spread, pass->origin.root, pass->matrices[0]);
    for (size_t i = 0; i < n; i++) {
        const double *row = pass->matrices[0] + i * padded(n);
        const double variance = diagonal(n, estimate->cov, i) + variance_floor(&pass->model);
        if (!(dot(n, row, row) <= NEGLIGIBLE_VARIANCE * variance)) {
            return;
        }
    }
    standardise(n, pass);
    estimate->has_spread = false;
    pass->spread_end = pass->model.step + 1;
}

/* With the covariance settled, filters on for as long as the model stays the same. */
static fg_status run_steadily(kalman_pass *pass, filter *self, size_t limit) {
    const kalman_model *model = &pass->model;
    const size_t first = pass->step;
    const size_t end = FG_KERNELS(fg_kalman_next_change)(model, limit);
    if (end < first + SHORTEST_RUN) {
        return FG_OK;
    }
    double each = -2 * model->log_det;
    for (size_t j = 0; j < model->reading_count; j++) {
        each += FG_LOG_TWO_PI + log(pass->updates[j].variance);
    }
    self->variances.logs += (double)(end - first) * each;
    pass->step = end;
    FG_TRY(fg_kalman_trail_add_run(&pass->trail, first, end, pass->estimate.cov));
    return FG_KERNELS(fg_kalman_filter_steadily)(pass, first, end, &self->misfit);
}

static fg_status filter_steps(kalman_pass *pass, filter *self, size_t end) {
    const kalman_model *model = &pass->model;
    const double work = step_work(model->size, model->schedule->most_rows);
    while (pass->step < end) {
        FG_TRY(fg_spend(pass->context, work));
        FG_TRY(move_to(pass, pass->step));
        FG_TRY(filter_any_step(pass, self));
        pass->step++;
        if (model->changed) {
            restart_settling(&self->settling);
        }
        if (pass->estimate.has_spread && pass->step == self->review && model->transition.piece) {
            review_origin(pass);
            self->review += fg_min_size((pass->step - model->schedule->first) / 4, LONGEST_REVIEW);
        }
        if (has_settled(&self->settling, pass->estimate.cov, variance_floor(model)) &&
            !pass->estimate.has_spread) {
            FG_TRY(run_steadily(pass, self, end));
        }
    }
    return FG_OK;
}

fg_status FG_KERNELS(fg_kalman_filter_init)(kalman_pass *pass) {
    const size_t n = pass->model.size;
    filter *self = pass->filter = FG_TAKE(pass->arena, filter, 1);
    FG_TRY(pass->arena->status);
    *self = (filter){.variances = FG_EMPTY_PRODUCT,
                     .terms = new_vectors(pass->arena, n, 1),
                     .review = pass->step + FIRST_REVIEW};
    FG_TRY(fg_kalman_settling_init(n, pass->arena, &self->settling));
    FG_TRY(move_to(pass, pass->step));
    for (size_t i = 0; i < n; i++) {
        pass->estimate.spread[i * padded(n) + i] = 1;
    }
    pass->estimate.has_spread = true;
    if (has_flat_origin(pass)) {
        blur_origin(pass, self);
    }
    return FG_OK;
}

fg_status FG_KERNELS(fg_kalman_filter)(kalman_pass *pass, size_t end) {
    filter *self = pass->filter;
    FG_TRY(filter_steps(pass, self, end));
    pass->log_z -= (self->misfit + fg_log_of_product(self->variances)) / 2;
    self->misfit = 0;
    self->variances = FG_EMPTY_PRODUCT;
    return isfinite(pass->log_z) ? FG_OK : fg_kalman_decline(pass, "the numbers have overflowed");
}
