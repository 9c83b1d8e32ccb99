/* Groups that are densities of a residual with known noise. Each row becomes the equations of its
 * linearisation (Gauss-Newton), which robust noise scales by the root of its weight. */
#ifndef FG_INFER_LAPLACE_RESIDUALS_H
#define FG_INFER_LAPLACE_RESIDUALS_H

#include "infer/laplace/group.h"

/* Sets the score and the equations. Fails with FG_INVALID outside the factor's domain. The arena
 * is the group's own, and this may free the scratch. */
fg_status fg_evaluate_residuals(fg_group *group, fg_arena *arena, fg_arena *scratch);

/* Sets the equations of an FG_GROUP_RESIDUAL that has its batch to those after these steps, with no
 * weights. */
fg_status fg_linearise_group(fg_group *group, const double *steps, fg_arena *scratch, fg_rows *cov);

/* Fills in the equations of a relation between poses. */
void fg_compare_poses(const fg_pose_space *space, const fg_slot_binding bindings[FG_POSE_PARTS],
                      fg_fit_term *term);

#endif
