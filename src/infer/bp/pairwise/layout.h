/* A pairwise network, laid out for the vector kernels.
 *
 * Its links, the terms with two edges, go in groups of FG_GROUP, one to each lane of a vector.
 * Messages and beliefs keep their states together, and the kernels turn them into lanes as they
 * load them. So a link may join any two nodes at the same cost, and nothing here knows of grids.
 *
 * Nodes and groups are in the order of their stripes (stripes.h). */
#ifndef FG_INFER_BP_PAIRWISE_LAYOUT_H
#define FG_INFER_BP_PAIRWISE_LAYOUT_H

#include "infer/component.h"
#include "math/simd.h"

enum { FG_GROUP = FG_MAX_WIDTH, FG_MOST_PAIRWISE_STATES = 256 };

/* No entry of a message may be less. */
#define FG_LEAST_PAIRWISE_MESSAGE 1e-50

/* Link FG_GROUP x g + lane is in group g. Lanes that are left over repeat its last link, and no
 * node reads what they send. */
typedef struct {
    const double *shared; /* the table that all its links have, scaled; or NULL */
    size_t first_packed;  /* numbers in the packed tables of the groups before it */
    uint32_t first_message;
    uint16_t states[2]; /* by end */
    uint8_t links;
    uint8_t in_logs; /* a bit for each lane, about its source */
    bool ragged;     /* some links have fewer states. Their messages are filled up with ones */
} fg_link_group;

typedef struct {
    uint32_t first_node, first_group;
} fg_stripe_start;

typedef struct {
    const fg_network *network;

    size_t stripe_count;
    const fg_stripe_start *stripes; /* and then the end */

    size_t group_count;
    const fg_link_group *groups;   /* and then an empty one */
    const uint32_t *term_of;       /* by link */
    const double *const *sources;  /* by link: its table, with a row for each state of end 0 */
    const uint32_t *end_belief[2]; /* by end and link: into beliefs */
    double *messages;              /* group by group, then end by end, then link by link */

    /* By a node's position. Those that start with `first` are followed by their end. */
    const uint32_t *node_at;
    const uint32_t *first_belief; /* into beliefs and local */
    const uint32_t *first_inlet;
    const uint32_t *inlets; /* into messages: those that come to each node */
    double *local;          /* the product of a node's unary terms, scaled to a largest of 1 */
    double *beliefs;

    size_t fewest_states, most_states;
    size_t most_packed; /* numbers in one group's tables */
    double log_scale;   /* what scaling took out of the unary terms and the shared tables */
} fg_pairwise;

static inline size_t fg_message_numbers(const fg_pairwise *net) {
    return net->groups[net->group_count].first_message;
}

/* Where the message to one end of a link starts. */
static inline size_t fg_message_place(const fg_link_group *group, int end, size_t lane) {
    return group->first_message + (end ? FG_GROUP * (size_t)group->states[0] : 0) +
           lane * group->states[end];
}

static inline uint32_t fg_link_edge(const fg_pairwise *net, size_t link, int end) {
    return net->network->first_edge[net->term_of[link]] + (uint32_t)end;
}

static inline size_t fg_link_states(const fg_pairwise *net, size_t link, int end) {
    return net->network->sizes[net->network->edge_node[fg_link_edge(net, link, end)]];
}

/* How many links the network has, or 0 if it does not have the shape for the vector path. */
size_t fg_count_links(const fg_network *network);

/* Leaves the messages and beliefs to be set. FG_DECLINED if most of the work would be on padding,
 * or if a node's unary terms rule out all its states. */
fg_status fg_pairwise_lay_out(const fg_component *component, bool may_share, fg_arena *arena,
                              fg_pairwise *net);

#endif
