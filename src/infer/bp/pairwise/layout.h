/* A pairwise network, laid out for the vector kernels.
 *
 * Its links, the terms with two edges, go in groups of FG_GROUP, one to each lane of a vector.
 * Groups and nodes are in the order of their stripes (stripes.h), in which a node has a position.
 * Messages and beliefs lie in one of two ways:
 *
 *   in planes  one for each state, if all nodes have the same states and most links are in step
 *              with the one before, as on a grid. A vector is then loaded as it lies.
 *   in rows    with their states together, which the kernels turn into lanes as they load them.
 *              That takes more shuffling, but costs the same whichever nodes a link joins. */
#ifndef FG_INFER_BP_PAIRWISE_LAYOUT_H
#define FG_INFER_BP_PAIRWISE_LAYOUT_H

#include "infer/component.h"
#include "math/simd.h"

enum { FG_GROUP = FG_MAX_WIDTH, FG_MOST_PAIRWISE_STATES = 256 };

/* No entry of a message may be less. */
#define FG_LEAST_PAIRWISE_MESSAGE 1e-50

/* Link FG_GROUP x g + lane is in group g. Lanes that are left over repeat its last link, and no
 * node reads what they send. Tables have a row for each state of end 0. */
typedef struct {
    const double *table; /* the first link's as it was given, or the scaled one that all share */
    uint32_t first_belief[2]; /* by end, the first link's */

    /* Each is NULL if the links are in step: if each one's follow those of the one before. */
    const double *const *tables; /* by lane */
    const uint32_t *beliefs;     /* by end and lane */

    size_t first_packed; /* numbers in the packed tables of the groups before it */
    uint32_t first_message[2];
    uint16_t states[2];
    uint8_t square; /* the states at both ends of every link, if they are the same and few; or 0 */
    uint8_t links;
    uint8_t in_logs; /* a bit for each lane */
    bool shared : 1;
    bool ragged : 1; /* some links have fewer states. Their messages are filled up with ones */
} fg_link_group;

/* Successive nodes with the same states and degree. In planes their messages are successive too, so
 * that only the first node's need be listed. Most of a grid's row is then one run. */
typedef struct {
    uint32_t first_node; /* by position */
    uint32_t first_belief, first_inlet;
    uint32_t states, degree;
} fg_pairwise_run;

typedef struct {
    uint32_t first_run, first_group;
} fg_stripe_start;

/* Stripes, groups and runs each end with one more, which says where the last ends. */
typedef struct {
    const fg_network *network;
    size_t stripe_count, group_count, run_count;
    const fg_stripe_start *stripes;
    const fg_link_group *groups;
    const fg_pairwise_run *runs;

    const uint32_t *term_of;   /* by link */
    const uint32_t *belief_of; /* by node: into beliefs and local */

    const uint32_t *inlets; /* into messages: those that come to each node that is listed */

    double *messages; /* to every link's end 0, and then to every end 1 */
    double *local;    /* the product of a node's unary terms, scaled to a largest of 1 */
    double *beliefs;  /* that times its messages, and not always normalised */

    bool in_planes;
    size_t message_stride, belief_stride; /* from one state to the next */
    size_t message_numbers, belief_numbers;

    size_t fewest_states, most_states;
    size_t most_packed; /* numbers in one group's tables */
    double log_scale;   /* what scaling took out of the unary terms and the shared tables */
} fg_pairwise;

/* From one message or belief to the next. */
static inline size_t fg_item_stride(const fg_pairwise *net, size_t states) {
    return net->in_planes ? 1 : states;
}

/* Where the message to one end of a link starts. */
static inline size_t fg_message_place(const fg_pairwise *net, size_t link, int end) {
    const fg_link_group *group = &net->groups[link / FG_GROUP];
    return group->first_message[end] + link % FG_GROUP * fg_item_stride(net, group->states[end]);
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
