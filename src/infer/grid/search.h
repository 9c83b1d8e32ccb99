/* Finding where an integrand's mass is. Scouts are spread over the priors; and then over the data's
 * own values, or far into the priors' tails. A climb starts from each that is the highest around
 * and not on a known hill. More are sent for as long as the hills seem to be closer together than
 * they are. */
#ifndef FG_INFER_GRID_SEARCH_H
#define FG_INFER_GRID_SEARCH_H

#include "infer/grid/climb.h"

enum { FG_MOST_MODES = 32 };

typedef struct {
    fg_mode modes[FG_MOST_MODES]; /* those with mass worth counting, the heaviest first */
    int count;                    /* 0 if the integrand was zero wherever it was tried */
    bool is_cut_short;            /* new modes were still turning up, or time ran out */
} fg_modes;

fg_status fg_find_modes(const fg_integrand *f, fg_arena *arena, fg_modes *found);

/* A coordinate along which the integral from this mode diverges, or -1. */
fg_status fg_find_divergence(const fg_integrand *f, const fg_mode *mode, int *axis);

#endif
