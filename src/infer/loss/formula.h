/* The formulas in a loss. One in a numeric channel has known inputs, and is evaluated over the
 * whole plate. One that is the loss's `function` may also read `of`, and is averaged over that
 * belief. */
#ifndef FG_INFER_LOSS_FORMULA_H
#define FG_INFER_LOSS_FORMULA_H

#include "infer/loss/cost.h"
#include "infer/loss/term.h"

/* The known numbers of a constant or a variable, from one row on. The stride holds for as long as
 * the reference's run does. */
fg_rows fg_loss_rows(const fg_loss_variable *variables, const fg_argument *argument, size_t row);

/* Likewise, where their gradient is added up, if anywhere. */
fg_sums fg_loss_sums(const fg_loss_variable *variables, const fg_argument *argument, size_t row);

/* Whether an input of the loss's function is its `of`, row by row. */
bool fg_reads_of(const fg_factor *loss, const fg_argument *input);

typedef struct {
    fg_context *context;
    const fg_loss_variable *variables;
    const fg_factor *factor;
    const fg_argument *argument;
    double *values, *seeds; /* by row of the plate, or for a function by point */

    /* Private */
    fg_rows *inputs;
    fg_sums *sums;
    bool *reads_of; /* by input */
    double *points, *slopes, *normals;
} fg_loss_formula;

/* Evaluates a channel's formula. The seeds start at zero, and are the loss's derivatives. */
fg_status fg_evaluate_channel(fg_loss_formula *formula, fg_arena *arena);

/* Carries the seeds back to the variables' gradients. */
fg_status fg_pull_back_channel(const fg_loss_formula *formula);

/* Makes room to average a function. A failure shows in the arena's status. */
void fg_open_function(fg_loss_formula *function, fg_arena *arena);

/* fg_expect_cost for a function, in one row whose `of` has the terms' mean and cov. It adds `scale`
 * times the derivatives for the other inputs to their gradients. The curvature may be indefinite.
 */
fg_status fg_expect_function(const fg_loss_formula *function, const fg_cost_terms *terms,
                             size_t row, double scale, fg_cost *cost);

#endif
