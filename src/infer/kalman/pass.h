/* What the passes over a linear chain share. solver.c tells how they fit together.
 *
 * In the formulas, P is a covariance given the origin, A and Q are the transition's matrix and
 * covariance, and a reading has the row h and the variance R. All arrays are padded. */
#ifndef FG_INFER_KALMAN_PASS_H
#define FG_INFER_KALMAN_PASS_H

#include "infer/kalman/algebra.h"
#include "infer/kalman/model.h"
#include "infer/kalman/origin.h"
#include "infer/kalman/trail.h"

/* A result below this share of the terms that it was summed from has lost too many digits. */
#define KALMAN_LEAST_SHARE 1e-7

/* The state is N(mean + spread origin, cov). In the smoother the origin is standardised. */
typedef struct {
    double *mean, *cov, *spread;
    bool has_spread; /* false once the origin no longer matters */
} kalman_estimate;

/* How one reading moved the estimate, and what the smoother made of it. */
typedef struct {
    double *gain;        /* k = P h / F */
    double variance;     /* F = h' P h + R */
    double precision;    /* 1 / F */
    double innovation;   /* v = value - h' mean */
    double *sensitivity; /* h' spread */

    double multiplier;         /* u, as in form.h */
    double *multiplier_spread; /* its derivative by the origin */
    double *curvature;         /* N k, with the N of all that follows the reading */
} kalman_update;

/* What later readings say of a state with the prediction N(mean, P): its posterior has the mean
 * `mean + P r` and the covariance `P - P N P`. Both stay finite however singular P is. */
typedef struct {
    double *slope;        /* r */
    double *curvature;    /* N */
    double *slope_spread; /* the derivative of r by the origin */
} kalman_message;

/* One step, as the smoother hands it to adjoints.c. The pass holds its filtered estimate. */
typedef struct {
    kalman_estimate posterior;
    kalman_message next; /* to the next step's prediction */
    bool settled;        /* all matrices are those of the step before */
} kalman_smoothed;

typedef struct {
    fg_context *context;
    fg_arena *arena;
    kalman_model model;
    kalman_origin origin;
    kalman_trail trail;
    kalman_estimate estimate;
    kalman_update *updates;           /* one for each reading of the step */
    size_t step;                      /* the next to be filtered */
    double log_z;                     /* of those so far, at the likeliest origin */
    size_t spread_end;                /* the first step whose estimate has no spread */
    double *vectors[2], *matrices[2]; /* scratch */
    double *group_rows, *group_work;  /* likewise, with a row for each reading of a group */

    /* The least precision of a later reading, in the state's units, or 0. adjoints.c notes it. */
    double vaguest;

    /* The private room of the files so named. Most take it on first use. */
    struct kalman_filter *filter;
    struct kalman_smoother *smoother;
    struct kalman_steady *steady;
    struct kalman_leaves *leaves;
    struct kalman_adjoints *adjoints;
    struct kalman_regression *regression;
} kalman_pass;

/* Puts the origin at the schedule's first step. The pass has yet to be given a trail. */
fg_status FG_KERNELS(fg_kalman_begin)(const kalman_schedule *schedule, fg_arena *arena,
                                      kalman_pass *pass);
fg_status FG_KERNELS(fg_kalman_filter_init)(kalman_pass *pass);

/* Filters on up to step `end`. */
fg_status FG_KERNELS(fg_kalman_filter)(kalman_pass *pass, size_t end);

/* Walks the trail back, once the origin has its posterior, and gives all that is wanted there. It
 * starts with the message that the last walk ended with, if any. */
fg_status FG_KERNELS(fg_kalman_smooth)(kalman_pass *pass);

/* These two take steps first to end, which have the model and the gains that the pass has now. One
 * carries the estimate's mean over them, and adds to *misfit the sum of v^2 / F. The other carries
 * the slope back over them and gives the state's marginals, all with the covariance `cov`;
 * `predicted` is the run's, and so is packed. */
fg_status FG_KERNELS(fg_kalman_filter_steadily)(kalman_pass *pass, size_t first, size_t end,
                                                double *misfit);
fg_status FG_KERNELS(fg_kalman_smooth_steadily)(kalman_pass *pass, size_t first, size_t end,
                                                const double *predicted, const double *cov,
                                                double *slope);

/* For the model's step. */
fg_status fg_kalman_give_leaves(kalman_pass *pass, const kalman_estimate *posterior);
fg_status FG_KERNELS(fg_kalman_add_adjoints)(kalman_pass *pass, const kalman_smoothed *smoothed);

/* The model's step's smoothed covariance given the origin, from the next step's, with the sizes of
 * the terms in its variances. False if there is no such way, or if the arena has failed. */
bool fg_kalman_regress(kalman_pass *pass, const double *next_cov, double *cov, double *terms);

/* Fails with FG_DECLINED, saying what went wrong at the model's step. */
fg_status fg_kalman_decline(const kalman_pass *pass, const char *trouble);

static inline kalman_estimate new_estimate(fg_arena *arena, size_t n) {
    return (kalman_estimate){new_vectors(arena, n, 1), new_matrix(arena, n), new_matrix(arena, n),
                             false};
}

static inline fg_status move_to(kalman_pass *pass, size_t step) {
    if (FG_KERNELS(fg_kalman_model_move)(&pass->model, step)) {
        return FG_OK;
    }
    FG_TRY(pass->arena->status);
    return fg_kalman_decline(pass, "a factor cannot be solved for the next state");
}

/* Variances below this need only be right beside it. Exact readings of one component make others
 * truly zero, which no subtraction gives to any relative accuracy. */
static inline double variance_floor(const kalman_model *model) {
    return model->has_exact_readings && model->size > 1 && isfinite(model->least_noise)
               ? model->least_noise
               : 0;
}

static inline bool is_accurate(double variance, double floor, double terms) {
    return variance + floor >= KALMAN_LEAST_SHARE * terms && isfinite(terms);
}

/* The most readings that update a covariance together, as one product of matrices. */
static inline size_t group_limit(size_t n) {
    return n <= FG_MAX_WIDTH ? 1 : n < 2 * FG_MAX_WIDTH ? FG_MAX_WIDTH : 2 * FG_MAX_WIDTH;
}

/* Of one step in one pass, in fg_spend's units. */
static inline double step_work(size_t size, size_t readings) {
    const double n = (double)padded(size);
    return 30 + n * n * (n + (double)readings) / 16 + 10 * (double)readings;
}

#endif
