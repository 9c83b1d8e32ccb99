/* Known rows of a linear form of height 1, which are scored a block at a time. */
#ifndef FG_INFER_FORMS_SCALAR_ROWS_H
#define FG_INFER_FORMS_SCALAR_ROWS_H

#include "infer/lower.h"

enum { FG_SCALAR_ROWS = 256 }; /* the most in a block */

/* False, with nothing done, unless all their densities are positive and finite. */
bool fg_score_scalar_rows(fg_isa isa, const fg_plate *plate, size_t first, size_t count,
                          fg_scores *scores);

#endif
