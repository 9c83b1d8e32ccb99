/* The losses of a graph, each with its subject: the variable whose belief it is averaged over. */
#ifndef FG_INFER_LOSS_SUBJECTS_H
#define FG_INFER_LOSS_SUBJECTS_H

#include "infer/loss/term.h"

typedef struct {
    fg_context *context;
    const fg_graph *graph;
    const fg_graph *joined; /* the graph with a private subject for each loss that needs one */
    fg_arena *scratch;
    fg_loss_variable *variables; /* by id */
    fg_loss_term *terms;
    size_t term_count;
    fg_builder new_variables, new_factors;
    size_t names;
} fg_losses;

/* Given the context, the graph and the scratch, fills in the rest. Whatever it returns, the caller
 * releases `joined`. */
fg_status fg_gather_losses(fg_losses *losses);

#endif
