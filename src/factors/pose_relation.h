/* Relations between poses: what `between` and a `prior` on a pose have in common, the density
 *
 *     N(the coordinates of inverse(mean) inverse(given) of; 0, noise)
 *
 * in the terms of math/pose.h. It has a form only once its poses are known. */
#ifndef FG_FACTORS_POSE_RELATION_H
#define FG_FACTORS_POSE_RELATION_H

#include "factors/noise.h"
#include "math/pose.h"

typedef struct {
    const fg_pose_space *space;
    fg_input poses[FG_POSE_PARTS]; /* one that is left out has the identity for its values */
    fg_noise noise;
} fg_pose_relation;

/* NULL unless the domain is a pose's. */
const fg_pose_space *fg_pose_space_of(fg_domain domain);

bool fg_is_pose_relation(const fg_factor *factor);
fg_pose_relation fg_pose_relation_of(const fg_batch *batch);

/* The three duties of a factor type (graph/factor.h). */
fg_status fg_pose_relation_check(fg_context *context, const fg_factor *factor);
fg_status fg_pose_relation_lower(fg_context *context, const fg_batch *batch, fg_arena *arena,
                                 fg_form *form);
fg_status fg_pose_relation_pull_back(fg_context *context, const fg_batch *batch,
                                     const fg_form *form, fg_arena *scratch);

#endif
