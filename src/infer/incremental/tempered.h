/* A mirror with robust noise has a second tree, of the same terms tempered (laplace/residuals.h).
 * The first finds the mode. This one follows it once in each revision, and only its covariances and
 * its volume mean anything. */
#ifndef FG_INFER_INCREMENTAL_TEMPERED_H
#define FG_INFER_INCREMENTAL_TEMPERED_H

#include "infer/incremental/mirror.h"

/* Repeats in the second tree all that the update has done to the first. */
fg_status fg_temper_tree(fg_update *update);

double fg_robust_log_z(const fg_mirror *mirror);

#endif
