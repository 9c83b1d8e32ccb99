/* The loss functions: what one row of a loss costs on average, and the derivatives of that. */
#ifndef FG_INFER_LOSS_COST_H
#define FG_INFER_LOSS_COST_H

#include "factors/loss.h"

/* One row, whose prediction is Gaussian. */
typedef struct {
    fg_loss_function function;
    bool from_logits; /* of a cross-entropy; otherwise the prediction is probabilities, and sure */
    double delta;
    size_t size;
    const double *mean;
    const double *cov;  /* NULL if the prediction is sure */
    size_t target_size; /* size; or 1, for a number that fills it or for a class */
    const double *target;
} fg_cost_terms;

typedef struct {
    double value;
    double d_delta;
    double *d_mean;   /* size */
    double *d_target; /* size; a target of one number has only the first */
    double
        *curvature; /* size x size: the expected Hessian, or 2 d value / d cov; only with a cov */
    double *scratch;
    const char *kind; /* NULL while all are in closed form; "quadrature" or "monte_carlo" */
} fg_cost;

/* Room for the costs of predictions of this size. A failure shows in the arena's status. */
fg_cost fg_cost_new(fg_arena *arena, size_t size, bool uncertain);

/* Zeroes the cost and its derivatives. */
fg_status fg_clear_cost(fg_context *context, const fg_cost_terms *terms, fg_cost *cost);

fg_status fg_expect_cost(fg_context *context, const fg_cost_terms *terms, fg_cost *cost);

/* The commonest loss, many rows at once: the summed cross-entropy of sure logits, two or more in
 * a row, against each row's class. `scratch` holds rows x (size + 1) numbers. Unless `gradient` is
 * NULL, adds `weight` times the logits' to it. */
double fg_cost_of_classes(fg_isa isa, size_t rows, size_t size, const double *logits,
                          const double *classes, double weight, double *gradient, double *scratch);

#endif
