/* What losses depend on, and the ways in which they can be lowered without learning anything.
 *
 * Dependence is judged variable by variable: two are in one group if factors tie them together
 * through variables that are not always observed. */
#ifndef FG_LEARN_STRUCTURE_COLLAPSE_H
#define FG_LEARN_STRUCTURE_COLLAPSE_H

#include "learn/space.h"
#include "learn/structure/structure.h"

/* Refuses as FG_COLLAPSE a loss whose weight is learned, or whose two sides are both learned and
 * held by no data. Sets, by variable, a loss that depends on it or NULL. */
fg_status fg_check_losses(fg_context *context, const fg_graph *graph, const fg_space *space,
                          const fg_structure *structure, fg_arena *arena,
                          const fg_factor ***dependent);

/* A `ratio` would lower F by raising its logit everywhere, so its weights learn by classification
 * alone. Replaces *graph with one that lacks the ratios whose weights move, or refuses as
 * FG_COLLAPSE if there is no loss to train them. */
fg_status fg_set_ratios_aside(fg_context *context, const fg_space *space, fg_arena *arena,
                              const fg_graph **graph);

#endif
