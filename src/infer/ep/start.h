/* First sites. Empty ones leave the prior, which may be flat. And where there are many sites to an
 * unknown, they would all overshoot from there at once. */
#ifndef FG_INFER_EP_START_H
#define FG_INFER_EP_START_H

#include "infer/ep/model.h"

/* What the mode says, if there is robust noise. Otherwise log Z is NaN. */
typedef struct {
    double log_z;      /* by Laplace's approximation, with those weights */
    bool is_scattered; /* nearly all rows are outliers, so that there are many modes */
} fg_ep_guess;

/* From empty sites: gives each group's sites the one precision that suits its rows best; and those
 * of robust noise the weights that they have at a mode. Where noise is unknown, all are fitted
 * about a mode. */
fg_status fg_ep_guess_sites(fg_ep_model *model, fg_ep_guess *guess);

#endif
