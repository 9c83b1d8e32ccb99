/* Expectation maximisation: the values that minimise the expected energy, with beliefs held fixed.
 *
 * Probabilities become their expected counts, normalised. The means, coefficients and noise of
 * linear relations solve a weighted least-squares problem (linear.c), however they are shared.
 * All that it needs is read off the adjoints of solved problems, so it works under any solver. */
#ifndef FG_LEARN_EM_EM_H
#define FG_LEARN_EM_EM_H

#include "infer/densities.h"
#include "learn/space.h"
#include "learn/structure/structure.h"

/* Which parameters take EM steps, and the beliefs that those steps read. */
typedef struct {
    size_t *beliefs; /* variables */
    size_t belief_count;
    size_t *belief_of; /* by variable: 1 + its place among them, or 0 */
} fg_em_plan;

/* Sets has_closed_form in the blocks whose rule is `em` or the default. `losses` is, by variable, a
 * loss that depends on it, and `fault` why the objective is contrastive, or NULL. Refuses an `em`
 * that cannot apply. */
fg_status fg_em_plan_new(fg_context *context, const fg_graph *graph, const fg_space *space,
                         const fg_factor *const *losses, const fg_structure *structure,
                         const char *fault, fg_arena *arena, fg_em_plan *plan);

/* Has the query ask for the plan's beliefs, of a graph whose arrays may have been cut. */
fg_status fg_em_ask(const fg_em_plan *plan, const fg_graph *graph, fg_arena *arena,
                    fg_query *query);

/* One step, gathered over any number of inferences. */
typedef struct {
    fg_context *context;
    const fg_space *space;
    const fg_em_plan *plan;
    fg_arena *arena;
    double weight; /* of the inference that is visited next */
    struct fg_em_group *groups;
    const char *obstacle; /* why these numbers have no closed form after all, or NULL */
} fg_em_step;

/* An fg_visitor's function, whose user is the step. The query asks for the plan's beliefs. */
fg_status fg_em_visit(void *user, const fg_problem *problem, const fg_answer *answer);

/* Overwrites the values of the blocks that have a closed form, given the whole gradient there. */
fg_status fg_em_finish(const fg_em_step *step, const double *gradient, double *values);

#endif
