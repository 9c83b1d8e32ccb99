/* Probes: private additions to a graph that move no belief, and from which a joint one is read.
 * A failure to allocate shows in the arena's status. */
#ifndef FG_INFER_QUERIES_PROBES_H
#define FG_INFER_QUERIES_PROBES_H

#include "infer/densities.h"
#include "math/rows.h"

/* The first `height` rows of a matrix, cut into a block of columns for each of `count` elements.
 * A NULL matrix is the identity, whose blocks put the elements one above another. */
fg_value fg_column_blocks(fg_arena *arena, fg_rows matrix, size_t height, const size_t *widths,
                          size_t count);

/* A vector, and the factor that makes it the sum of blocks x elements + mean, with that noise. Both
 * have the name. */
typedef struct {
    const char *name;
    fg_value elements, blocks; /* lists */
    size_t height;
    fg_value mean; /* or null */
    double variance;
} fg_linear_probe;
void fg_declare_probe(const fg_linear_probe *probe, fg_builder *variables, fg_builder *factors);

/* The graph with only that added. The vector is its last variable. */
fg_status fg_add_probe(fg_context *context, const fg_graph *graph, const fg_linear_probe *probe,
                       fg_arena *arena, const fg_graph **probed);

/* The exact joint belief of a list of discrete elements, as the counts of a table of ones over
 * them. It has this shape, with an axis for each. */
fg_status fg_count_joint(fg_context *context, const fg_graph *graph, fg_value elements,
                         const size_t *shape, fg_arena *arena, double *joint, fg_answer *answer);

#endif
