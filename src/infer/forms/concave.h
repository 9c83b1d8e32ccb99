/* Whether a factor is log-concave in its unknowns. A product of such factors has one mode. */
#ifndef FG_INFER_FORMS_CONCAVE_H
#define FG_INFER_FORMS_CONCAVE_H

#include "infer/problem.h"

/* True of a linear form, and of a known outcome with affine arguments in concave channels. It reads
 * no numbers, and says no where it cannot tell. `free`, unless NULL, says by argument which of the
 * unknowns vary. */
fg_status fg_is_log_concave(const fg_plate *plate, const bool *free, fg_arena *scratch, bool *is);

#endif
