/* The moments of what a table has integrated out, in one row. Each entry of the table has a law for
 * it, and the row's counts weigh those. */
#ifndef FG_INFER_FORMS_PREDICTION_H
#define FG_INFER_FORMS_PREDICTION_H

#include "infer/problem.h"

/* For each entry in turn, a mean and then a covariance. */
fg_status fg_predict_entries(fg_context *context, const fg_plate *plate, size_t row,
                             fg_arena *scratch, double **moments);

/* Those of their mixture. */
fg_status fg_predict_row(fg_context *context, const fg_plate *plate, size_t row, fg_arena *scratch,
                         double *mean, double *cov);

#endif
