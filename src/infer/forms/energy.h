/* A plate's expected energy, read off the adjoints that a solver has given its form. */
#ifndef FG_INFER_FORMS_ENERGY_H
#define FG_INFER_FORMS_ENERGY_H

#include "infer/problem.h"

/* E[-log f], summed over the rows. The form has `counts` or `d_cov`, row by row unless its table or
 * covariance is shared. Directions without noise have no energy. */
fg_status fg_plate_energy(const fg_problem *problem, const fg_plate *plate, double *energy);

#endif
