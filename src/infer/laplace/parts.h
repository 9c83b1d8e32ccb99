/* What the ways of starting share: choosing a part of a component, finding values at which its
 * factors can be evaluated, and fitting it roughly. */
#ifndef FG_INFER_LAPLACE_PARTS_H
#define FG_INFER_LAPLACE_PARTS_H

#include "base/random.h"
#include "infer/laplace/descent.h"

typedef bool fg_term_test(const fg_component *component, uint32_t term);

/* The terms that pass and have a node that is not `held`, with those nodes. Either may be NULL. */
fg_status fg_select_terms(const fg_component *component, fg_term_test *passes, const bool *held,
                          fg_arena *arena, fg_selection *selection);

/* All the nodes that are not `held`, which may be NULL, with all their terms. */
fg_status fg_select_around(const fg_component *component, const bool *held, fg_arena *arena,
                           fg_selection *selection);

/* Priors tend to be centred on the symmetries of a model, which are saddles or singular, so a start
 * is nudged off them by this share of a unit or of a standard deviation. */
#define FG_NUDGE 1e-2

/* Moves a node at random, by about `size` in each coordinate; or less, where `precisions` says so.
 */
void fg_shake_node(const fg_estimate *estimate, uint32_t node, double size,
                   const double *precisions, fg_random *random);

/* fg_fit_open, shaking the free nodes ever harder while the factors cannot be evaluated. If that
 * fails, they are where they were. */
fg_status fg_find_footing(fg_fit *fit, fg_estimate *estimate, fg_selection selection);

/* That, and then a few steps of descent. */
fg_status fg_descend_roughly(fg_fit *fit, fg_estimate *estimate, fg_selection selection);

/* The same with a fit of its own. It leaves a part that has no footing. */
fg_status fg_fit_part(fg_estimate *estimate, fg_selection selection);

#endif
