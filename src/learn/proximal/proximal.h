/* The Optimizer: a graph over the parameters, attached to the graph that is trained.
 *
 * A real variable of it that has a parameter's name is that parameter's coordinates. In a step each
 * gets the message N(where its rule would put it, its rate), and the step is the most probable
 * value of the whole: a proximal step on F plus the Optimizer's energies. Variables named
 * NAME.value, NAME.gradient and NAME.step are clamped first, for a learned rule to read.
 *
 * Densities and hard constraints are solved by inference. A loss that the parameters can move
 * counts as an energy too; since it may have a kink, it is split off (split.h), which
 * gives exact zeros. Other losses are for training the Optimizer. */
#ifndef FG_LEARN_PROXIMAL_PROXIMAL_H
#define FG_LEARN_PROXIMAL_PROXIMAL_H

#include "learn/space.h"

typedef struct fg_proximal fg_proximal;

/* Whole vectors, in coordinates but for the first. */
typedef struct {
    const double *stored; /* the values that the graph sees */
    const double *start, *slopes, *last_step, *rates;
} fg_proposal;

/* Sets is_tied in the blocks that the graph's Optimizer has factors on. *proximal is NULL if there
 * are none. It borrows from the graph. */
fg_status fg_proximal_new(fg_context *context, const fg_graph *graph, const fg_space *space,
                          fg_arena *arena, fg_proximal **proximal);

/* Moves the tied blocks' coordinates on from where their rules have put them. */
fg_status fg_proximal_step(fg_proximal *proximal, const fg_proposal *proposal, double *coordinates);

/* The parameter that an Optimizer's variable is, or belongs to; or NULL. */
typedef enum { FG_THE_BLOCK, FG_ITS_VALUE, FG_ITS_GRADIENT, FG_ITS_STEP } fg_parameter_aspect;
const fg_variable *fg_parameter_behind(const fg_graph *base, const fg_variable *variable,
                                       fg_parameter_aspect *part);

/* fg_check_optimizer, which also says of each factor, by id, whether it is a loss that counts in a
 * step. */
fg_status fg_find_step_losses(fg_context *context, const fg_graph *base, const fg_graph *optimizer,
                              fg_arena *arena, const bool **counts);

#endif
