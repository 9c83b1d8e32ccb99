/* Laws: the priors of parameters, and Poisson counts. All that they tell a parameter is fixed, save
 * where both the child and its rate or scale are unknown, which makes a link (conjugate.h). */
#ifndef FG_INFER_VMP_LAWS_H
#define FG_INFER_VMP_LAWS_H

#include "infer/vmp/model.h"

/* Adds the group to the parameters' fixed terms and links, and to the model's constant. */
fg_status fg_laws_add(fg_vmp_model *model, fg_vmp_group *group);

/* Adds to the plate's energy and gradients. */
fg_status fg_laws_credit(const fg_vmp_model *model, const fg_vmp_group *group);

#endif
