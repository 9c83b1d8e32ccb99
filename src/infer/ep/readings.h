/* Missing readings: outcomes that are Gaussian or robust once s is known. */
#ifndef FG_INFER_EP_READINGS_H
#define FG_INFER_EP_READINGS_H

#include "base/random.h"
#include "infer/ep/model.h"

/* Gives one row's moments, quantiles and energy, as a mixture over its belief about s. Robust noise
 * has no quantiles. */
fg_status fg_predict_reading(fg_ep_model *model, const fg_site_group *group, uint32_t row,
                             fg_arena *scratch);

/* Gives a draw of one row's Gaussian reading. */
fg_status fg_draw_reading(const fg_site_group *group, uint32_t row, const double *s,
                          fg_random *random, size_t draw, fg_arena *scratch);

#endif
