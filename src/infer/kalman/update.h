/* The arithmetic of one filter step. The smoother and the steady kernels repeat parts of it, so
 * that gains and innovations need not be stored. */
#ifndef FG_INFER_KALMAN_UPDATE_H
#define FG_INFER_KALMAN_UPDATE_H

#include "infer/kalman/pass.h"

enum { MOST_SHRINKAGE = 64 };

/* Whether a reading of one component shrinks its variance so far that subtracting would lose
 * digits. That component is then scaled by R / F, which is the same and loses none. */
FG_INLINE bool pins_component(const kalman_reading *reading, const kalman_update *update) {
    return reading->direct >= 0 && update->variance > MOST_SHRINKAGE * reading->variance;
}

/* Whether it could, judging by a covariance that it or earlier readings have yet to shrink. */
FG_INLINE bool may_pin_component(size_t n, const kalman_reading *reading, const double *cov) {
    if (reading->direct < 0) {
        return false;
    }
    const double entry = reading->row[reading->direct];
    return !(entry * entry * diagonal(n, cov, (size_t)reading->direct) <
             (MOST_SHRINKAGE - 2) * reading->variance);
}

/* Sets F and k from P h. */
FG_INLINE void find_gain(size_t n, const kalman_reading *reading, const double *along,
                         kalman_update *update) {
    update->variance = dot(n, reading->row, along) + reading->variance;
    update->precision = 1 / update->variance;
    scale(n, update->precision, along, update->gain);
}

/* P -= P h h' P / F. `work` is a vector. */
FG_INLINE void condition_on_one(size_t n, const kalman_reading *reading, kalman_update *update,
                                double *cov, double *work) {
    combine(n, NULL, reading->row, cov, work);
    find_gain(n, reading, work, update);
    add_outer(n, -1, work, update->gain, cov);
    if (pins_component(reading, update)) {
        const size_t pinned = (size_t)reading->direct;
        const double factor = reading->variance / reading->row[pinned];
        for (size_t i = 0; i < n; i++) {
            cov[pinned * padded(n) + i] = cov[i * padded(n) + pinned] = factor * update->gain[i];
        }
    }
}

/* The same for several readings in turn, none of which pins a component. Only their P h are kept up
 * to date meanwhile, so P is read and written once. */
OUT_OF_LINE void condition_on_group(size_t n, kalman_pass *pass, size_t first, size_t count) {
    const kalman_reading *readings = pass->model.readings + first;
    kalman_update *updates = pass->updates + first;
    double *along = pass->group_work;
    for (size_t j = 0; j < count; j++) {
        scale(n, 1, readings[j].row, pass->group_rows + j * padded(n));
    }
    multiply_rows(n, count, pass->group_rows, pass->estimate.cov, along);
    for (size_t i = 0; i < count; i++) {
        find_gain(n, &readings[i], along + i * padded(n), &updates[i]);
        for (size_t j = i + 1; j < count; j++) {
            add_scaled(n, -dot(n, readings[j].row, along + i * padded(n)), updates[i].gain,
                       along + j * padded(n));
        }
    }
    subtract_outers(n, count, along, updates->gain, pass->estimate.cov);
}

/* Conditions the estimate's covariance on some of the step's readings from `first` on, and returns
 * where it stopped. A reading that pins a component is taken alone. */
FG_INLINE size_t condition_cov(size_t n, kalman_pass *pass, size_t first) {
    const kalman_model *model = &pass->model;
    size_t count = 0;
    while (group_limit(n) > 1 && count < group_limit(n) && first + count < model->reading_count &&
           !may_pin_component(n, &model->readings[first + count], pass->estimate.cov)) {
        count++;
    }
    if (count > 1) {
        condition_on_group(n, pass, first, count);
        return first + count;
    }
    condition_on_one(n, &model->readings[first], &pass->updates[first], pass->estimate.cov,
                     pass->vectors[0]);
    return first + 1;
}

FG_INLINE void condition_mean(size_t n, const kalman_reading *reading, kalman_update *update,
                              double *mean) {
    update->innovation = reading->value - dot(n, reading->row, mean);
    add_scaled(n, update->innovation, update->gain, mean);
}

FG_INLINE void condition_spread(size_t n, const kalman_reading *reading, kalman_update *update,
                                double *spread) {
    combine(n, NULL, reading->row, spread, update->sensitivity);
    add_outer(n, -1, update->gain, update->sensitivity, spread);
    if (pins_component(reading, update)) {
        const size_t pinned = (size_t)reading->direct;
        scale(n, reading->variance * update->precision / reading->row[pinned], update->sensitivity,
              spread + pinned * padded(n));
    }
}

FG_INLINE void predict_mean(size_t n, const kalman_transition *transition, const double *mean,
                            double *out) {
    combine(n, transition->drift, mean, transition->transposed.entries, out);
}

FG_INLINE void swap_arrays(double **a, double **b) {
    double *held = *a;
    *a = *b;
    *b = held;
}

/* Makes an estimate one of the solved origin's standardised departure from its mean. */
FG_INLINE void standardise(size_t n, kalman_pass *pass) {
    kalman_estimate *estimate = &pass->estimate;
    for (size_t i = 0; i < n; i++) {
        estimate->mean[i] += dot(n, estimate->spread + i * padded(n), pass->origin.mean);
    }
    multiply(n, NULL, 1, estimate->spread, pass->origin.root, pass->matrices[0]);
    swap_arrays(&estimate->spread, &pass->matrices[0]);
}

#endif
