/* Laplace's method on one component again and again, as its numbers change a little. */
#ifndef FG_INFER_LAPLACE_LAPLACE_H
#define FG_INFER_LAPLACE_LAPLACE_H

#include "infer/solver.h"

/* The best mode so far. Start with the arena, the record and zeros. */
typedef struct {
    fg_arena *arena;
    double record;   /* the log Z that a mode must pass to be kept; infinite to keep none */
    double **values; /* by variable, or NULL: NaN for an element that has none */
    size_t runs;
} fg_laplace_memory;

/* fg_laplace_solver's method for the query's goal, from the mode in memory if there is one.
 * Real means allow for the skew of all but Gaussian residuals. */
fg_status fg_laplace_resume(const fg_component *component, fg_laplace_memory *memory,
                            fg_arena *scratch, fg_outcome *outcome);

#endif
