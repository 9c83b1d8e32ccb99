/* Energies and gradients under the Gaussian at a fit's estimate, to second order in its spread.
 *
 * The gradient of the Laplace free energy is the expectation of that of the energy, under a
 * Gaussian whose mean has been shifted for the skew. The shift stands for how the curvature changes
 * as the mode moves. For residuals it is only as good as Gauss-Newton's curvature. */
#ifndef FG_INFER_LAPLACE_EXPECTATIONS_H
#define FG_INFER_LAPLACE_EXPECTATIONS_H

#include "infer/laplace/fit.h"

/* Adds to the adjoints of linear plates, and to the energies and wanted gradients of the others.
 * The fit is of the whole component, tempered, and expanded at its mode; afterwards it is only fit
 * to be closed. */
fg_status fg_give_expectations(fg_fit *fit);

/* The steps from the mode to the mean, for the skew of the general terms. The fit is expanded at
 * its mode, and stays so. */
fg_status fg_find_skew(fg_fit *fit, double *steps);

#endif
