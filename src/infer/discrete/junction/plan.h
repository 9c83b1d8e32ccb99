/* The plan of a junction tree: a clique tree, and where its numbers go. It depends on the network's
 * structure alone, and is cached by that, refusals included.
 *
 * A clique's table has its members as axes, the last one fastest, so the separator's entries lie
 * together. No large table is ever held whole: it is made and used one tile at a time, a tile being
 * the trailing axes for one state of the leading ones. */
#ifndef FG_INFER_DISCRETE_JUNCTION_PLAN_H
#define FG_INFER_DISCRETE_JUNCTION_PLAN_H

#include "infer/solver.h"
#include "infer/trees/clique_tree.h"

#define FG_NOT_KEPT UINT32_MAX

typedef struct {
    size_t message_at; /* among all the messages */
    uint32_t message_size;
    uint32_t tile_size, tile_count;
    uint32_t leading_axes;
    uint32_t kept_at; /* among the small tables that are kept between the passes, or FG_NOT_KEPT */
} fg_clique_layout;

/* A node with one state is in no clique but its own, and edges to it have no place in the tree. */
typedef struct {
    fg_arena arena;
    double entries; /* of the best order that was found; over FG_MOST_ENTRIES, there is no more */
    fg_clique_tree tree;
    const fg_clique_layout *layouts;
    const float *work; /* by clique, of one pass */
    double total_work;

    /* Counts of numbers. */
    size_t message_total, kept_total;
    size_t largest_tile;  /* or the longest axis */
    size_t largest_yield; /* one clique's beliefs: for its children and its own nodes */
    size_t largest_arity;
} fg_junction_plan;

/* As a solver's `analyse`: FG_DECLINED if the network is too wide. */
fg_status fg_junction_analyse(fg_context *context, const fg_network *network,
                              fg_analysis *analysis);

#endif
