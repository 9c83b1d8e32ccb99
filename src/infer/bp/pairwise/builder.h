/* What the steps of laying a network out share. */
#ifndef FG_INFER_BP_PAIRWISE_BUILDER_H
#define FG_INFER_BP_PAIRWISE_BUILDER_H

#include "base/buckets.h"
#include "infer/bp/pairwise/layout.h"

typedef struct {
    const fg_component *component;
    const fg_network *network;
    fg_arena *arena;
    fg_arena *scratch;
    bool may_share; /* tables */

    fg_pairwise *net;
    fg_stripe_start *stripes; /* the net's */
    fg_buckets nodes_in;      /* by stripe; an index among the items is a position */
    fg_buckets links_in;      /* by stripe: their terms */
    uint32_t *degree;         /* by node: its links */
} fg_pairwise_builder;

static inline uint32_t fg_end_node(const fg_network *network, uint32_t term, int end) {
    return network->edge_node[network->first_edge[term] + (uint32_t)end];
}

/* An odd number of cache lines, or the planes would compete for cache sets. */
static inline size_t fg_plane_size(size_t items) {
    return ((items + FG_GROUP - 1) / FG_GROUP | 1) * FG_GROUP;
}

/* order.c: the stripes, the order of nodes and links in them, and whether they lie in planes. */
fg_status fg_order_pairwise(fg_pairwise_builder *builder);

/* runs.c */
fg_status fg_find_runs(fg_pairwise_builder *builder);

/* groups.c: the groups, and each link's term. */
fg_status fg_form_groups(fg_pairwise_builder *builder);

/* tables.c */

/* A link's table, with a row for each state of its first end. It is the form's own if it can be. */
fg_status fg_link_table(const fg_component *component, uint32_t term, fg_arena *arena,
                        const double **table);

typedef struct {
    const double *values; /* the largest is 1 */
    double log_scale;
} fg_scaled_table;

/* For a form whose rows share their table. */
fg_status fg_scale_shared(fg_isa isa, const fg_form *form, fg_arena *arena, fg_scaled_table *table);

/* Fills in `local`, and uses `beliefs` as scratch. */
fg_status fg_multiply_unary(const fg_component *component, fg_arena *arena, fg_pairwise *net);

#endif
