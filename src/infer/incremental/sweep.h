/* A sweep down a Gaussian tree, which finds the nodes that an update has moved and the terms that
 * may have gone stale with that. It enters the cliques that the update has made, and those whose
 * separator has moved, so it costs no more than the part of the graph that has. */
#ifndef FG_INFER_INCREMENTAL_SWEEP_H
#define FG_INFER_INCREMENTAL_SWEEP_H

#include "infer/incremental/mirror.h"
#include "infer/laplace/chart.h"

/* A pose may turn by this many radians from its anchor. That changes no term's rows if its
 * neighbours turn with it, but it moves the arms on which the errors of other angles act. */
#define FG_TURN_TOLERANCE 0.003

typedef struct {
    uint32_t site, dimension;
    const fg_variable *variable;
    double *step;
    double *variances; /* each given the later steps; NULL if the sweep has not reached the node */
    double turn;       /* of a pose, by its step: in tolerances */
    uint32_t suspect_count; /* that have it */
    bool has_moved;         /* since its step was last noted */
    bool is_away;           /* from its anchor, by enough to matter */
    bool is_chosen;         /* for a new anchor, by whoever reads the sweep */

    /* After fg_find_estimate. */
    double *anchor, *estimate;
} fg_swept_node;

typedef struct {
    const fg_tree_term *term;
    fg_swept_node *const *members; /* of its clique */
} fg_suspect;

typedef struct {
    fg_update *update;
    fg_arena *arena;
    fg_numbering sites;
    fg_swept_node **nodes; /* beside those: first what the sweep has reached, from the root down */
    size_t node_capacity;
    fg_suspect *suspects;
    size_t suspect_count, suspect_capacity;
} fg_sweep;

/* `stated` has the terms that the tree's last update was given. Notes the steps that have moved. */
fg_status fg_sweep_tree(fg_update *update, const fg_numbering *stated, fg_arena *arena,
                        fg_sweep *sweep);

/* Any node of the tree. One that the sweep has not reached has the step that was last noted. */
fg_status fg_swept_node_at(fg_sweep *sweep, uint32_t site, uint32_t dimension,
                           fg_swept_node **node);

/* Fills in the rest of a node, unless that has been done. */
fg_status fg_find_estimate(const fg_sweep *sweep, fg_swept_node *node);

#endif
