/* Poisson counts that are missing. Those that are not are laws (laws.h). */
#ifndef FG_INFER_VMP_EVENTS_H
#define FG_INFER_VMP_EVENTS_H

#include "infer/vmp/model.h"

/* The means and variances of those that are missing from the group's i-th row. */
void fg_events_predict(const fg_vmp_model *model, const fg_vmp_group *group, size_t i, double *mean,
                       double *cov);

/* A draw of them, given a draw of each node that is no leaf. */
void fg_events_draw(const fg_vmp_model *model, const fg_vmp_group *group, size_t i,
                    double *const *drawn, fg_random *random, double *counts);

#endif
