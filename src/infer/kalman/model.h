/* One step of a chain, in the terms of a state-space model:
 *
 *     value = row x + noise of `variance`         for each reading, independently
 *     next x = matrix x + drift + noise of `cov`  the transition
 *
 * Values and drift follow from the forms' targets (targets.h).
 * The model is a cursor: moving it to a neighbouring step redoes only what differs. Vectors and
 * matrices of the state's size are padded as in padded.h. */
#ifndef FG_INFER_KALMAN_MODEL_H
#define FG_INFER_KALMAN_MODEL_H

#include "infer/kalman/map.h"
#include "infer/kalman/schedule.h"

/* The rows that the model uses of a form: `transform` times the listed ones. */
typedef struct {
    size_t count;
    const size_t *components;
    const double *transform; /* count x count, packed; NULL for the identity */
    double log_det;          /* log |det transform| */
} kalman_view;

typedef struct {
    const double *row;
    double variance, value;
    int direct; /* the one component that the row reads, or -1 if there are several */
} kalman_reading;

typedef struct {
    const fg_piece *piece;
    double *target;
    bool *missing;
    bool correlated; /* its covariance is not diagonal */
    kalman_view view;
    size_t first_reading;

    /* For sites.c. */
    size_t first_row, first_entry;  /* its share of the room */
    size_t noise_version, version;  /* of its covariance, and of that and its matrix */
    const kalman_reading *readings; /* by row of the view if correlated, else by component */
} kalman_site;

typedef struct {
    const fg_piece *piece; /* NULL at the schedule's last step */
    double *target;
    kalman_view view; /* its transform is the inverse of the next state's matrix */
    kalman_map matrix, transposed;
    double *cov, *drift;
    double *variances; /* the diagonal of cov */
    bool varies;       /* the drift differs from step to step */
    double *inverse, *work;
} kalman_transition;

typedef struct {
    size_t size; /* of the state */
    fg_arena *arena;
    const kalman_schedule *schedule;
    const kalman_stretch *stretch;
    size_t step;
    bool changed; /* more than values and drift differs from the step that it was at before */

    kalman_site *sites;
    size_t site_count;
    kalman_reading *readings;
    size_t reading_count;
    kalman_transition transition;
    double log_det; /* of all the views: what turns the model's density into the forms' */

    /* Of all the steps visited so far. */
    bool has_exact_readings; /* after the first step */
    double least_noise;      /* the least variance above zero, in the state's units */

    double *targets; /* of the sites, one after another */
    struct kalman_site_room *site_room;
} kalman_model;

fg_status FG_KERNELS(fg_kalman_model_init)(const kalman_schedule *schedule, fg_arena *arena,
                                           kalman_model *model);

/* False if the step has no such model, as when its link cannot be solved for the next state, or if
 * the arena has failed. */
bool FG_KERNELS(fg_kalman_model_move)(kalman_model *model, size_t step);

/* Sets the readings' values and the drift from the targets as they stand. */
void FG_KERNELS(fg_kalman_model_substitute)(kalman_model *model);

/* The first step after the current one at which more than values and drift differs, or `end` if
 * that comes sooner. */
size_t FG_KERNELS(fg_kalman_next_change)(const kalman_model *model, size_t end);

/* For model.c, from sites.c and transition.c. The moves bring their part to the model's step,
 * afresh if `anew`, and set `changed` if need be. */
fg_status FG_KERNELS(fg_kalman_sites_init)(kalman_model *model);
bool FG_KERNELS(fg_kalman_move_sites)(kalman_model *model, bool anew);
bool FG_KERNELS(fg_kalman_move_transition)(kalman_model *model, bool anew);

/* The i-th of a view's rows, of a vector that has a number for each of the form's. */
static inline double seen_through(const kalman_view *view, const double *vector, size_t i) {
    if (!view->transform) {
        return vector[view->components[i]];
    }
    double sum = 0;
    for (size_t j = 0; j < view->count; j++) {
        sum += view->transform[i * view->count + j] * vector[view->components[j]];
    }
    return sum;
}

/* Of noise that is added to a row of this squared length times the state. */
static inline void note_noise(kalman_model *model, double variance, double squared_length) {
    if (variance > 0 && variance < model->least_noise * squared_length) {
        model->least_noise = variance / squared_length;
    }
}

#endif
