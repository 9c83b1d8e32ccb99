/* Rows of robust noise on one number, as they would be with plain noise. */
#ifndef FG_INFER_EP_PLAIN_H
#define FG_INFER_EP_PLAIN_H

#include "infer/ep/model.h"

/* Writes each row's peak in s, and its precision. */
fg_status fg_find_plain_sites(const fg_ep_model *model, const fg_site_group *group, double *peaks);

/* Gives the moments and the energy of a group of missing readings, from its beliefs. */
fg_status fg_predict_readings(const fg_ep_model *model, const fg_site_group *group);

#endif
