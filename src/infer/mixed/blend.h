/* The marginal of one real node under a mixture of Gaussians, gathered one Gaussian at a time. */
#ifndef FG_INFER_MIXED_BLEND_H
#define FG_INFER_MIXED_BLEND_H

#include "infer/mixed/subsystem.h"

typedef struct {
    const fg_component *component;
    uint32_t node;
    size_t size;
    size_t count, room; /* of Gaussians */
    double total;
    double *mean, *cov;

    /* Only if quantiles are wanted. */
    double *weights;
    double *parts; /* by component, then Gaussian: a mean and a deviation */
} fg_blend;

/* A failure shows in the arena's status. */
fg_blend fg_blend_new(const fg_component *component, uint32_t node, size_t room, fg_arena *arena);

/* The weight is above zero. There are `stride` numbers between the rows of cov. */
void fg_blend_add(fg_blend *blend, double weight, const double *mean, const double *cov,
                  size_t stride);

/* Gives the moments, and the quantiles of the mixture itself. */
fg_status fg_blend_give(const fg_blend *blend);

/* For the nodes of a subsystem: a blend for each, whose mean is NULL where it is not wanted. A sink
 * that has it as its user, or as the first member of that, can take the next two as callbacks. */
typedef struct {
    fg_blend *each;
    uint32_t count, wanted;
    double weight; /* of the solve in hand */
} fg_blends;
bool fg_blends_want(void *blends, uint32_t node);
void fg_blends_take(void *blends, uint32_t node, const double *mean, const double *cov,
                    size_t stride);

/* For just one of the component's nodes, unless that is FG_NOTHING. */
fg_status fg_blends_new(const fg_subsystem *subsystem, uint32_t only, size_t room, fg_arena *arena,
                        fg_blends *blends);
fg_status fg_blends_give(const fg_blends *blends);

#endif
