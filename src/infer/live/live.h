/* Summing up the older part of a graph. Private to this folder.
 *
 * The rows that touch dropped elements form the older part, and the unknowns that it shares with
 * the rest are the boundary. Integrating out all else leaves Z(older) p(boundary | older), which
 * ordinary inference on that part gives and ordinary factors can state. So no solver knows of
 * folding. */
#ifndef FG_INFER_LIVE_LIVE_H
#define FG_INFER_LIVE_LIVE_H

#include "factord/live.h"
#include "graph/crop.h"

/* A boundary element. The older part makes those of different groups independent. */
typedef struct {
    const fg_variable *variable;
    size_t element;
    const double *known; /* its components, NaN where unknown */
    uint32_t group;
} live_element;

typedef struct {
    fg_cut cut;
    live_element *boundary; /* by group */
    size_t boundary_count;
    fg_value fold; /* as an edit takes it */

    bool is_surface;   /* so it holds only near the present posterior; or one was tried for */
    bool is_too_short; /* it was declined only because a longer part is awaited */
} live_summary;

/* Both fail with FG_DECLINED, and the reason as the detail, where there is no summary. The result
 * borrows from the arena and the graph.
 *
 * cut.c: fills in the cut and the boundary, given how many elements each variable drops. */
fg_status fg_live_cut(fg_context *context, const fg_graph *graph, size_t *dropped, fg_arena *arena,
                      live_summary *summary);

/* What a summary may be, beyond what the one before may. */
typedef enum {
    LIVE_EXACT,
    LIVE_FOR_NOW,  /* a surface (grid/summary.h), for a few static unknowns */
    LIVE_FOR_GOOD, /* a Gaussian approximation; and it cannot be taken back */
} live_licence;

/* summary.c: fills in all of it. */
fg_status fg_live_summarise(fg_context *context, const fg_graph *graph, size_t *dropped,
                            live_licence licence, fg_arena *arena, live_summary *summary);

#endif
