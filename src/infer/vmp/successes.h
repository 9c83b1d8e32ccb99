/* Binomial counts whose probability has a beta belief. All that they tell it is fixed. */
#ifndef FG_INFER_VMP_SUCCESSES_H
#define FG_INFER_VMP_SUCCESSES_H

#include "infer/vmp/model.h"

/* Adds the group to the parameters' fixed terms, and to the model's constant. FG_DECLINED if a
 * count is a vector, or one that is missing is read by another factor or is wanted for its
 * quantiles. */
fg_status fg_successes_add(fg_vmp_model *model, const fg_vmp_group *group);

/* Adds to the plate's energy. */
void fg_successes_credit(const fg_vmp_model *model, const fg_vmp_group *group);

/* The moments of the count that is missing from the group's i-th row; and a draw of it, given one
 * of each node that is no leaf. */
void fg_successes_predict(const fg_vmp_model *model, const fg_vmp_group *group, size_t i,
                          double *mean, double *variance);
double fg_successes_draw(const fg_vmp_model *model, const fg_vmp_group *group, size_t i,
                         double *const *drawn, fg_random *random);

#endif
