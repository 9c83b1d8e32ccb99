/* Starts for a curve, from the data. A curve's numbers are mostly places on one of its axes,
 * lengths along one, or the inverses of those; and from a start in other units it is flat, and has
 * no gradient to go by. Nothing says which number is what, so many guesses are drawn, and the best
 * is kept. */
#ifndef FG_LEARN_CURVE_STARTS_H
#define FG_LEARN_CURVE_STARTS_H

#include "learn/run.h"

/* Between fg_run_start and the first step of a restart: moves the numbers that formulas read. */
fg_status fg_start_curve(fg_run *run, size_t restart);

#endif
