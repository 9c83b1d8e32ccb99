/* How a composed graph divides into its parts: whose each factor is, and which parts touch each
 * unknown. Factors that are in no part, and soft evidence, make one more, the last. Private to
 * this folder. */
#ifndef FG_META_DIVISION_H
#define FG_META_DIVISION_H

#include "base/buckets.h"
#include "graph/revision.h"

/* An element joins the parts up to k with the later ones if first <= k < last. */
typedef struct {
    uint32_t first, last;
    uint32_t place;             /* among its variable's `joints`, if it is one */
    uint32_t stamp;             /* of the last window that it was in (window.h) */
    struct fg_summary *summary; /* of the parts so far that touch it, or NULL (summary.h) */
} fg_touch;

typedef struct {
    fg_touch *elements; /* NULL if no factor is on it, or it has no unknowns */
    uint32_t stamp;
    uint32_t joints; /* its place among the division's, if it has any */
} fg_touched;

typedef struct {
    const fg_graph *graph;
    uint32_t count;
    uint32_t stamp;        /* of the latest window */
    uint32_t *part_of;     /* by factor slot */
    fg_buckets factors;    /* by part: the slots of those that shape beliefs */
    fg_touched *variables; /* by id */
    fg_reference *joints;  /* the elements that several parts touch, a list for each variable */
    size_t joint_count;
} fg_division;

fg_status fg_divide(fg_context *context, const fg_graph *graph, fg_arena *arena,
                    fg_division *division);

#endif
