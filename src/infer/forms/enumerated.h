/* Tables by enumeration, for a factor whose formulas read hidden discrete variables: a logistic
 * regression on hidden causes, say, or counts whose rate follows a hidden state.
 *
 * The factor is lowered once for each joint state of those variables. If it is a table each time,
 * or Gaussian rows that are all known, the tables laid end to end are one table, with those
 * variables as its first ports. */
#ifndef FG_INFER_FORMS_ENUMERATED_H
#define FG_INFER_FORMS_ENUMERATED_H

#include "infer/problem.h"

/* Gives that table to a plate that has no form, if there is one. FG_DECLINED, with the plate
 * as it was, if only a noise of zero stands in the way. */
fg_status fg_enumerate(fg_context *context, fg_arena *arena, fg_plate *plate);

/* Whether a plate has no such table only because some counts or readings are missing. */
bool fg_misses_outcomes(const fg_plate *plate);

/* Gives such a plate a table with those integrated out, if there is one. */
fg_status fg_enumerate_missing(fg_context *context, fg_arena *arena, fg_plate *plate);

/* Hands the counts of one joint state on to that state's own plate. */
fg_status fg_share_counts(fg_context *context, const fg_plate *plate, size_t state, fg_arena *arena,
                          fg_plate *part);

#endif
