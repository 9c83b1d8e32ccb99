/* Leaving plateaus. As a variance or a probability nears zero, the objective goes flat in its
 * logarithm however steeply it falls in the value itself, and a search there seems to have
 * converged. So before it is believed, such numbers are tried at sizes that would matter. */
#ifndef FG_LEARN_SEARCH_PLATEAU_H
#define FG_LEARN_SEARCH_PLATEAU_H

#include "learn/search/lbfgs.h"

/* Moves the point, which has its gradient, if that gains more than `negligible`. */
fg_status fg_leave_plateau(fg_lbfgs *lbfgs, unsigned wanted, double negligible, fg_point *point,
                           bool *moved);

#endif
