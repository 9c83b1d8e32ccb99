/* A window: a few parts of a composed graph, with laws that stand in for the earlier parts that
 * they depend on, as a graph of its own. Private to this folder. */
#ifndef FG_META_WINDOW_H
#define FG_META_WINDOW_H

#include "meta/open/division.h"
#include "meta/open/law.h"

typedef struct {
    uint32_t *parts;
    size_t part_count, part_capacity;
    fg_boundary_law *laws;
    size_t law_count, law_capacity;
} fg_contents;

/* Failures show in the arena's status. */
void fg_contents_add_part(fg_contents *contents, uint32_t part, fg_arena *arena);
void fg_contents_add_law(fg_contents *contents, fg_boundary_law law, fg_arena *arena);

typedef struct {
    const fg_graph *graph;
    fg_reference *boundary; /* its unknowns that later parts touch, in the whole graph, singly */
    size_t count;
    fg_query query; /* for the same in its own graph */
} fg_part_window;

/* `last` is the latest of the parts. The caller releases window->graph, even on failure. */
fg_status fg_window_open(fg_context *context, fg_division *division, const fg_contents *contents,
                         uint32_t last, fg_arena *scratch, fg_part_window *window);

#endif
