/* The vector path (pairwise/solve.h) under a shaper's controls (controls.h). It floods, so
 * priorities mean nothing to it. */
#ifndef FG_INFER_BP_SHAPING_PAIRWISE_H
#define FG_INFER_BP_SHAPING_PAIRWISE_H

#include "infer/bp/pairwise/kernels.h"
#include "infer/bp/passing.h"

/* fg_pairwise_solve, for a problem that is shaped. */
fg_status fg_shape_pairwise(const fg_component *component, fg_passing *passing,
                            fg_outcome *outcome);

/* What the kernel reads and writes. Any array is NULL if it would be plain, or is not wanted. */
typedef struct {
    size_t links;

    /* By end and then by link. */
    double *reflections; /* the power of its own old message that a cavity is multiplied by */
    double *powers, *dampings, *momenta;
    double *changes, *straightnesses; /* written by the sweeps that measure the residual */

    double
        *last_steps; /* as many as there are numbers in the messages; in the kernel's own order */
} fg_link_controls;

typedef struct {
    fg_pairwise_kernel *send; /* the range's `steering` starts with an fg_link_controls */
} fg_shaping_kernels;

FG_KERNELS_DECLARE(fg_shaping_kernels, fg_shaped_links);

#endif
