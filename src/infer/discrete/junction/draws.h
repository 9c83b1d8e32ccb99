/* Joint states from a junction tree whose inward pass is done. Each clique, from the roots down,
 * chooses its own nodes given its separator: at random, or the best after a pass that maximised. */
#ifndef FG_INFER_DISCRETE_JUNCTION_DRAWS_H
#define FG_INFER_DISCRETE_JUNCTION_DRAWS_H

#include "infer/discrete/junction/clique.h"

fg_status fg_junction_draw(fg_context *context, const fg_calibration *run, fg_arena *scratch);

#endif
