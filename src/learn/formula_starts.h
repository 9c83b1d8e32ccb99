/* The default starts of what formulas read. Nothing is known of those numbers but what the
 * objective says, so a start is tried, and moved if it will not do.
 *
 * In the wrong units it may overflow, or lie so far out that there is no curvature to go by. Then
 * it is shrunk. And a formula may need its numbers in order, as an ordinal regression does its cut
 * points. Then they are lined up as the formulas name them, rising or else falling. If it needs a
 * sign, as a rate does or the logarithm of a probability, one of them is made an intercept.
 *
 * An array of gains, as in `a * (ability - b)`, would start at a saddle, and those of its numbers
 * that had the wrong sign could never cross zero. So an array is also tried with all above zero. */
#ifndef FG_LEARN_FORMULA_STARTS_H
#define FG_LEARN_FORMULA_STARTS_H

#include "learn/run.h"

/* Between fg_run_start and the first step. If no start will do, the run stays where it was. */
fg_status fg_adjust_formula_starts(fg_run *run);

#endif
