/* Reading the numbers of a pairwise network's terms into its layout. */
#ifndef FG_INFER_BP_PAIRWISE_TABLES_H
#define FG_INFER_BP_PAIRWISE_TABLES_H

#include "infer/bp/pairwise/layout.h"

/* A link's table, with a row for each state of its first end. It is the form's own if it can be. */
fg_status fg_link_source(const fg_component *component, uint32_t term, fg_arena *arena,
                         const double **source);

typedef struct {
    const double *values; /* the largest is 1 */
    double log_scale;
} fg_scaled_table;

/* For a form whose rows share their table. */
fg_status fg_scale_shared(fg_isa isa, const fg_form *form, fg_arena *arena, fg_scaled_table *table);

/* Fills in `local`, and uses `beliefs` as scratch. `belief_of` is first_belief by node. */
fg_status fg_multiply_unary(const fg_component *component, const uint32_t *belief_of,
                            fg_arena *scratch, fg_pairwise *net);

#endif
