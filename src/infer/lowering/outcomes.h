/* Outcomes: the counts and states that a factor's `of` holds. Every such factor is normalised over
 * its outcome, so a row whose outcome is missing sums to one, even if the factor has no form. */
#ifndef FG_INFER_LOWERING_OUTCOMES_H
#define FG_INFER_LOWERING_OUTCOMES_H

#include "infer/component.h"

/* Whether the plate has no form, and the outcome of this row is wholly unknown. */
bool fg_lacks_outcome(const fg_plate *plate, size_t row);

/* Whether the node is that outcome of the term, and nothing else to it. */
bool fg_is_missing_outcome(const fg_component *component, uint32_t term, uint32_t node);

#endif
