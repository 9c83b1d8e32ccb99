/* An enumerated table (enumerated.h) as a stream, where the rows differ only in a count.
 *
 * Counts repeat. So the factor is lowered on a short plate, with a row for each count from 0 to the
 * largest. A row of the long plate looks its scores up there, and adds its probabilities there. */
#ifndef FG_INFER_FORMS_TALLIED_H
#define FG_INFER_FORMS_TALLIED_H

#include "infer/problem.h"

/* Gives that form to a plate that has only its batch, or is FG_DECLINED. If it `takes_gaps`,
 * missing counts are integrated out. */
fg_status fg_stream_tallies(fg_context *context, bool takes_gaps, fg_arena *arena, fg_plate *plate);

/* The short plate, with all that its stream was credited; or, for any other plate, itself. */
const fg_plate *fg_gather_tallies(const fg_plate *plate);

#endif
