/* The scales of coordinates: how far each can move before the objective bends. They make training
 * indifferent to units. Most are guessed from what a parameter means to the factors that read it.
 * All arrays are whole vectors, of which only the block's part is touched. */
#ifndef FG_LEARN_SEARCH_SCALES_H
#define FG_LEARN_SEARCH_SCALES_H

#include "learn/search/curvature.h"

void fg_guess_scales(const fg_space *space, const fg_parameter_block *block, const double *values,
                     double *scales);

/* What the guesses for a block of logits are to be multiplied by. A logit's information is its
 * expected count, so rare entries and rare rows have further to go. */
void fg_stretch_logits(const fg_parameter_block *block, const fg_point *point, double *stretches);

/* The same for any block, by measuring: each scale then spans one unit of curvature. It costs an
 * inference or two for each coordinate whose curvature is not known, or for all the elements of an
 * array that is read by row. `trial` is overwritten. */
fg_status fg_measure_stretches(fg_objective *objective, const fg_parameter_block *block,
                               const fg_point *point, const fg_curvature *known, fg_point *trial,
                               double *stretches);

/* How many coordinates that probes in turn, if none is known. */
static inline size_t fg_probes_for(const fg_parameter_block *block) {
    return block->is_by_row ? block->variable->size : block->size;
}

#endif
