/* Lists of references, and inference on graphs in which they are clamped. */
#ifndef FG_INFER_QUERIES_SELECTION_H
#define FG_INFER_QUERIES_SELECTION_H

#include "factord/queries.h"

/* The size of what some references select. Every count saturates. */
typedef struct {
    size_t elements, discrete_elements;
    size_t numbers;      /* in all the elements */
    size_t joint_states; /* of the discrete ones */
    bool all_real;
} fg_selection_tally;

fg_selection_tally fg_tally_of(const fg_graph *graph, const fg_reference *references, size_t count);

/* One single reference for each element. A failure shows in the arena's status, here and below. */
fg_reference *fg_split_references(fg_arena *arena, const fg_reference *references, size_t count,
                                  size_t elements);

/* As an edit takes it. */
fg_value fg_reference_document(fg_arena *arena, const fg_graph *graph,
                               const fg_reference *reference);

/* A list of those, and the numbers in one element of each. */
fg_value fg_reference_documents(fg_arena *arena, const fg_graph *graph,
                                const fg_reference *references, size_t count);
const size_t *fg_element_sizes(fg_arena *arena, const fg_graph *graph,
                               const fg_reference *references, size_t count);

/* A query for the marginals of these references, by the same method as another. */
fg_query fg_query_like(const fg_query *other, const fg_reference *beliefs, size_t count);

static inline bool fg_allows_exact(const fg_query *query) {
    return query->method == FG_METHOD_AUTO || query->method == FG_METHOD_EXACT;
}

/* Infers with the references clamped to `values`, which hold their numbers one after another. */
fg_status fg_infer_given(fg_context *context, const fg_graph *graph, const fg_reference *given,
                         size_t count, const double *values, const fg_query *query, fg_arena *arena,
                         fg_answer *answer);

/* Exact inference. FG_DECLINED unless every continuous posterior is Gaussian. */
fg_status fg_infer_if_gaussian(fg_context *context, const fg_graph *graph, const fg_query *query,
                               fg_arena *arena, fg_answer *answer);

/* Joint draws of the query's beliefs, as rows of all their numbers. */
fg_status fg_draw_rows(fg_context *context, const fg_graph *graph, const fg_query *query,
                       size_t draws, fg_arena *arena, double **rows, fg_report *report);

/* The report of an answer that is made of several, before any has been added to it. */
fg_report fg_report_start(void);

/* Keeps the method of the first part, or of the first that is not exact. */
void fg_report_add(fg_report *report, const fg_report *part);

#endif
