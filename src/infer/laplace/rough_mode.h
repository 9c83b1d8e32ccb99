/* A mode as the start of another method. */
#ifndef FG_INFER_LAPLACE_ROUGH_MODE_H
#define FG_INFER_LAPLACE_ROUGH_MODE_H

#include "infer/component.h"

/* By unknown, for a component whose nodes are all real. */
typedef struct {
    const uint32_t *first_unknown; /* by node */
    double *values;
    double *stiffness; /* the curvature along each, with the others held */
} fg_rough_mode;

/* FG_DECLINED or FG_INVALID if none is found. */
fg_status fg_find_rough_mode(const fg_component *component, fg_arena *arena, fg_rough_mode *mode);

#endif
