/* Moving the sites of all groups between the arrays that hold them. */
#ifndef FG_INFER_EP_STORES_H
#define FG_INFER_EP_STORES_H

#include "infer/ep/model.h"

void fg_ep_empty_sites(const fg_ep_model *model);

/* Accepts the sites, and makes those that are proposed their aims. */
void fg_ep_keep_sites(const fg_ep_model *model);

/* Sets them this share of the way from those that were kept to their aims. */
void fg_ep_move_sites(const fg_ep_model *model, double share);

/* Copies the sites of all groups but predictions to or from one array of this length. */
size_t fg_ep_length(const fg_ep_model *model);
void fg_ep_save_sites(const fg_ep_model *model, double *saved);
void fg_ep_load_sites(const fg_ep_model *model, const double *saved);

#endif
