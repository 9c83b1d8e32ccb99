/* A group's own batch: its rows alone, with the identity standing in for the unknown parameter.
 *
 * The parameter's channel then holds a known multiplier: the identity itself for a plain variable,
 * and the exposure for a formula such as `exposure * rate`. */
#ifndef FG_INFER_VMP_STAND_IN_H
#define FG_INFER_VMP_STAND_IN_H

#include "infer/vmp/model.h"

/* Sets the group's `batch` and `parameter`. FG_DECLINED unless the channel is in proportion to one
 * unknown variable, or has none. */
fg_status fg_vmp_stand_in(const fg_vmp_model *model, fg_vmp_group *group);

/* Adds the gradients of the group's batch to those of its plate. */
void fg_vmp_return_gradients(const fg_vmp_model *model, const fg_vmp_group *group);

/* The parameter behind a component of the channel, in the group's i-th row. */
fg_vmp_place fg_vmp_find_parameter(const fg_vmp_model *model, const fg_vmp_group *group, size_t i,
                                   size_t component);

/* A channel's numbers in one row. */
typedef struct {
    const double *values;
    double *gradient;
    size_t size;
} fg_channel_row;

/* In the group's batch. An argument of -1 is the number 1. */
fg_channel_row fg_channel_in(const fg_vmp_group *group, int argument, size_t row);

#endif
