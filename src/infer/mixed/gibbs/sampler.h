/* Gibbs sampling of the switches, with the real nodes integrated out (tree.h). The same seed gives
 * the same answer, unless a deadline passes.
 *
 * It gives marginals, draws or the best state, but no energies or gradients. */
#ifndef FG_INFER_MIXED_GIBBS_SAMPLER_H
#define FG_INFER_MIXED_GIBBS_SAMPLER_H

#include "infer/solver.h"

/* False if the query wants no nodes, or wants energies or a gradient. Training needs log Z and its
 * gradient to be smooth, and to agree with each other. */
bool fg_sampler_suits(const fg_component *component);

/* As a solver's `analyse`. FG_DECLINED unless it suits, and fits in the time and the memory. */
fg_status fg_sampler_analyse(const fg_component *component, fg_analysis *analysis);

/* Where another method puts the switches. A chain starts at each. */
enum { FG_MOST_HINTS = 16 };
typedef struct {
    size_t count;
    const uint32_t *states; /* by hint, then node */
} fg_hints;

/* Gives what the query wants. The outcome's residual is a standard error (estimates.h). Its log Z
 * comes in as another method's estimate, or NaN, and is replaced only if sampling shows that to be
 * wrong. */
fg_status fg_sampler_run(const void *plan, fg_hints hints, fg_arena *arena, fg_outcome *outcome);

#endif
