/* Mixtures: a linear relation whose switch is unknown, and all else known but for gaps in the
 * child. Its form is a table over the switch, of each state's log density at what is observed.
 *
 * Rows that are complete, and share their states' numbers, run through vector kernels a block at a
 * time. All others take a general path, one by one. */
#ifndef FG_FACTORS_MIXTURE_H
#define FG_FACTORS_MIXTURE_H

#include "factors/linear.h"

/* The table's `working`. */
typedef struct {
    size_t states;
    fg_form *forms; /* each state's relation; after pull_back, with adjoints weighted by counts */
    double *totals; /* and by then, the sum of each state's counts over the rows with any data */
    bool in_blocks;
} fg_mixture;

/* The duties of a factor type (graph/factor.h). With no chooser, the first has one state and no
 * port. */
fg_status fg_mixture_lower(fg_context *context, const fg_batch *batch,
                           const fg_linear_channels *channels, const fg_argument *chooser,
                           fg_arena *arena, fg_form *form);
fg_status fg_mixture_stream(fg_context *context, const fg_batch *batch,
                            const fg_linear_channels *channels, const fg_argument *chooser,
                            fg_arena *arena, fg_form *form);
fg_status fg_mixture_pull_back(fg_context *context, const fg_batch *batch, const fg_form *form,
                               fg_arena *arena);
fg_status fg_mixture_predict(fg_context *context, const fg_form *form, size_t row,
                             fg_arena *scratch, double *mean, double *cov);

/* mixture_table.c. The complete rows of a mixture that is `in_blocks`: their entries of the table,
 * and their part of the states' adjoints. The first is FG_DECLINED if a covariance is singular. */
fg_status fg_mixture_score_table(fg_context *context, const fg_mixture *mixture, fg_arena *scratch,
                                 double *table);
fg_status fg_mixture_weigh_table(fg_context *context, const fg_mixture *mixture,
                                 const double *counts, fg_arena *scratch);

/* mixture_stream.c. The same, where no row is partly missing and no table is held. The first is
 * also FG_DECLINED if that would not pay. */
fg_status fg_mixture_open_stream(fg_context *context, const fg_mixture *mixture, fg_arena *arena,
                                 const fg_stream **stream);
fg_status fg_mixture_weigh_stream(fg_context *context, const fg_form *form, fg_arena *scratch);

#endif
