/* Expectation propagation on one component again and again, as its numbers change a little. */
#ifndef FG_INFER_EP_EP_H
#define FG_INFER_EP_EP_H

#include "infer/solver.h"

/* What one run leaves for the next. Start with the arena, the floor and zeros. */
typedef struct {
    fg_arena *arena;
    double floor; /* a log Z that is far below this may be left rough */
    double *sites;
    double boldness;
} fg_ep_memory;

/* fg_ep_solver's `run` or `draw`, from the last sites that settled above the floor. */
fg_status fg_ep_resume(const void *plan, fg_ep_memory *memory, fg_arena *scratch,
                       fg_outcome *outcome);

#endif
