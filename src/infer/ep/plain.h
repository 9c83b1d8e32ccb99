/* Rows of Gaussian or robust noise, as they would be with plain noise. */
#ifndef FG_INFER_EP_PLAIN_H
#define FG_INFER_EP_PLAIN_H

#include "infer/ep/model.h"

/* fg_lower_projected, with zero for a reading that is missing. */
fg_status fg_lower_plain(const fg_projection *projection, fg_projected_rows rows, fg_arena *arena,
                         fg_plate *plate);

/* For robust noise on one number: writes each row's peak in s, and its precision. */
fg_status fg_find_plain_sites(const fg_ep_model *model, const fg_site_group *group, double *peaks);

#endif
