/* One pass through the stages (staged.h), forward and back. Values and gradients lie in the states
 * of a problem that is loaded and never solved. */
#ifndef FG_INFER_NEURAL_STAGES_H
#define FG_INFER_NEURAL_STAGES_H

#include "base/random.h"
#include "factors/neural.h"
#include "infer/problem.h"

typedef struct {
    const fg_factor *factor;
    fg_state *output;
    fg_perceptron *perceptron; /* of this pass */
    double *noise, *drawn;     /* of an inverse; NULL for a network */
} fg_stage;

typedef struct {
    fg_problem problem;
    fg_stage *all; /* in the order in which they run */
    size_t count;
    size_t pairs; /* of draws, the most that any inverse asks for; 0 if there are none */
    fg_random random;
} fg_stages;

/* Loads the problem, with its parameters' gradients in `results`, and finds the stages. */
fg_status fg_find_stages(fg_stages *stages, bool with_inverses, fg_arena *results);

/* Odd passes mirror the noise of the one before. *entropy is that of the inverses. */
fg_status fg_run_stages(fg_stages *stages, size_t pass, fg_arena *arena, double *entropy);

/* From the outputs' gradients, which it clears, to the parameters'. The entropy has this weight. */
fg_status fg_pull_back_stages(fg_stages *stages, double weight, fg_arena *arena);

/* An inverse's posterior in this pass, for some elements of its output. */
fg_status fg_posterior_of(const fg_stage *stage, const fg_reference *elements, fg_arena *arena,
                          fg_belief *belief);

#endif
