/* The inverse of a Cholesky factor, for matrices of up to a few thousand rows. */
#ifndef FG_LEARN_SEARCH_INVERSE_ROOT_H
#define FG_LEARN_SEARCH_INVERSE_ROOT_H

#include "factord/context.h"

/* Reads the upper triangle of a = L L', and replaces all of it with inverse(L). FG_DECLINED, with a
 * as it was, unless that is positive definite. */
fg_status fg_invert_root(fg_context *context, size_t n, double *a);

#endif
