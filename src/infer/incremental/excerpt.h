/* An excerpt: some rows of a graph, lowered as a problem of their own.
 *
 * Each variable is cut down to the elements that those rows read, and each factor to those rows. So
 * all that serves a batch solve works on an excerpt, at a cost that follows the excerpt's size. Its
 * errors name the wrong elements, and are never shown. It must not be moved once it is made. */
#ifndef FG_INFER_INCREMENTAL_EXCERPT_H
#define FG_INFER_INCREMENTAL_EXCERPT_H

#include "infer/incremental/ledger.h"

typedef struct {
    fg_component component; /* first, so that a pointer to it is one to the excerpt */
    fg_problem problem;
    fg_network network;
    fg_query query;
    const fg_ledger *ledger;

    fg_numbering elements;  /* the graph's variable and element, as pairs, rising */
    fg_node *cut_elements;  /* beside those: the excerpt's variable and element */
    size_t *first_element;  /* among those, by the excerpt's variable */
    const uint32_t **terms; /* by plate and row: the term's id */
    uint32_t *sites;        /* by node */
} fg_excerpt;

static inline const fg_excerpt *fg_excerpt_of(const fg_component *component) {
    return (const fg_excerpt *)component;
}

/* Of these terms' rows, and of the soft evidence on what they read. */
fg_status fg_excerpt_rows(fg_context *context, const fg_graph *graph, const fg_ledger *ledger,
                          const fg_numbering *terms, fg_arena *arena, fg_excerpt *excerpt);

/* Of no rows, but of the elements that the query asks about, with room for their marginals. */
fg_status fg_excerpt_beliefs(fg_context *context, const fg_graph *graph, const fg_ledger *ledger,
                             const fg_query *query, fg_arena *arena, fg_arena *results,
                             fg_excerpt *excerpt);

/* The graph's own element for one of the excerpt's. */
fg_node fg_original_of(const fg_excerpt *excerpt, fg_node element);

#endif
