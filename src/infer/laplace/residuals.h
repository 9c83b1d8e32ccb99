/* Groups that are densities of a residual with known noise. Each row becomes the equations of its
 * linearisation (Gauss-Newton), which robust noise scales by the root of its weight.
 *
 * That weight belongs to a bound on the energy. It makes each step a descent, but a belief too
 * narrow, and the true curvature at the mode is as blind to the tails. So beliefs come from rows
 * that are tempered: they pull as before, but none is stiffer than its noise's Fisher information.
 * A row that alone determines its unknowns should add nothing to F. Its weight's Gaussian has too
 * little volume for that, and the tempered one too much, by nearly the same factor for every kind
 * and size of noise. So F takes the geometric mean of the two volumes. */
#ifndef FG_INFER_LAPLACE_RESIDUALS_H
#define FG_INFER_LAPLACE_RESIDUALS_H

#include "infer/laplace/group.h"

static inline double fg_tempered_weight(const fg_robustness *robustness, double weight) {
    return weight < robustness->information ? weight : robustness->information;
}

/* What a row of this weight has been scaled by the root of. */
static inline double fg_stiffness_of(const fg_group *group, double weight) {
    return group->is_tempered ? fg_tempered_weight(&group->robustness, weight) : weight;
}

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
