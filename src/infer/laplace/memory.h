/* A mode that is kept as the start of later searches. It is kept by variable, so it also serves a
 * component that has a few more nodes. */
#ifndef FG_INFER_LAPLACE_MEMORY_H
#define FG_INFER_LAPLACE_MEMORY_H

#include "infer/laplace/descent.h"
#include "infer/laplace/laplace.h"

fg_status fg_remember_mode(fg_laplace_memory *memory, const fg_estimate *estimate);

/* As fg_find_mode, from the mode in memory. If that does not converge, it leaves the estimate and
 * the descent as they were, and the fit closed. */
fg_status fg_find_mode_again(const fg_laplace_memory *memory, fg_estimate *estimate,
                             fg_arena *arena, fg_fit *fit, fg_descent *descent);

#endif
