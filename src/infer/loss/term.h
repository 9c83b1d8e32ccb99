/* One loss in one inference: its expected value, the gradients of the parameters that it reads
 * itself, and how it would change with the belief that it depends on. */
#ifndef FG_INFER_LOSS_TERM_H
#define FG_INFER_LOSS_TERM_H

#include "factord/infer.h"
#include "factors/loss.h"

/* What is known of a variable before inference. */
typedef struct {
    double *values;   /* count x size, with NaN where unknown; NULL if nothing is known */
    double *gradient; /* to add to, or NULL */
} fg_loss_variable;

/* Whose belief a loss depends on. */
typedef enum {
    FG_SUBJECT_NONE,
    FG_SUBJECT_OF,
    FG_SUBJECT_TARGET, /* which is discrete */
    FG_SUBJECT_BOTH, /* a private variable: `of` less `target`, for states counted from the least */
} fg_subject;

typedef struct {
    const fg_factor *factor;
    fg_subject subject;
    fg_value reference; /* to the subject, as a document */
    bool repeats;       /* the subject is one element for all rows */
    fg_belief belief;
    const double *quantiles; /* FG_LINE_POINTS for each of its numbers; NULL if it is Gaussian */

    double value;
    const char *kind; /* of number that it is, or NULL for a closed form */

    /* With gradients: for each row, a function of the subject whose expectation changes with the
     * belief just as the loss does, to first order. Its strength is how much it varies. */
    double *costs;              /* discrete: one for each state */
    double *curvature, *centre; /* otherwise (x - centre)' curvature (x - centre) / 2 */
    double *excess, *means;     /* or NULL: less another like it, which is smaller, with these */
    double strongest, strength; /* of any one row, and of all together */
} fg_loss_term;

/* Fills in the term's value from its belief, and with `gradient` all that follows that. */
fg_status fg_evaluate_loss(fg_context *context, const fg_loss_variable *variables, bool gradient,
                           fg_arena *arena, fg_loss_term *term);

/* Adds to the variables' gradients what reaches them through the terms' beliefs. `answer` is that
 * of the graph's densities to the query, which asks for gradients. */
fg_status fg_add_belief_gradients(fg_context *context, const fg_graph *graph, const fg_query *query,
                                  const fg_answer *answer, const fg_loss_term *terms, size_t count,
                                  const fg_loss_variable *variables, fg_arena *scratch);

#endif
