/* A weighted sample of a posterior, by adaptive multiple importance sampling about its hills. */
#ifndef FG_INFER_COLLAPSED_CLOUD_H
#define FG_INFER_COLLAPSED_CLOUD_H

#include "infer/collapsed/hills.h"
#include "infer/grid/points.h"

typedef struct {
    fg_points points; /* none has a weight of zero */
    double log_z;
    double worth; /* in independent draws */
    size_t rounds;
} fg_cloud;

/* Draws until the sample is worth `wanted` independent draws, or has `most` points, or the time is
 * up. FG_DECLINED if the density is zero at all of them. */
fg_status fg_draw_cloud(fg_posterior *posterior, const fg_hills *hills, double wanted, size_t most,
                        fg_random *random, fg_arena *arena, fg_cloud *cloud);

#endif
