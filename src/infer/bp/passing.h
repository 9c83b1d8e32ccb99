/* Belief propagation on one network: the message from each term to each of its nodes.
 *
 * The message the other way, the cavity, is the product of the node's other messages. It is always
 * multiplied up and never divided out, so zeros, hard constraints and stiff models need no care.
 * All of it lives in one arena and belongs to one thread. */
#ifndef FG_INFER_BP_PASSING_H
#define FG_INFER_BP_PASSING_H

#include "base/buckets.h"
#include "infer/bp/algebra.h"
#include "infer/solver.h"
#include "infer/trees/peeling.h"

enum { FG_EDGES_PER_MARK = 8, FG_FETCH_LEAD = 4 };

typedef struct {
    const fg_component *component;
    const fg_network *network;
    fg_context *context;
    fg_arena *arena;
    const fg_message_algebra *algebra;
    void *self; /* the algebra's */
    bool forest;
    bool scattered; /* many terms join nodes that lie far apart */

    uint32_t edge_count;
    const uint32_t *term_near; /* of every FG_EDGES_PER_MARK-th edge */
    fg_buckets edges_at;       /* by node */

    const size_t *offset; /* of each edge's message, and then of the end; NULL if all have ... */
    size_t width;         /* ... this many numbers */
    double *messages;
    bool resumed;          /* they did not all start flat */
    size_t earlier_sweeps; /* that the store has had */

    /* By edge: what stands in for the cavity during one sweep. Either may be NULL. */
    const double **held;

    const double *tilt; /* unless NULL, one more message at this node, which no term sends */
    uint32_t tilted;
    struct fg_shaping *shaping; /* or NULL */

    struct fg_hub *hubs; /* partial products, at the nodes that have many edges */
    uint32_t hub_count;
    uint32_t *hub_of; /* by node, if it is one */

    size_t widest;     /* numbers in one term's messages, or one node's */
    double *cavities;  /* room for that many */
    double *proposals; /* likewise */
    double *changes;   /* how far each of the last updated term's messages had to go */
} fg_passing;

/* Where an edge's message starts, or with edge_count where they all end. */
static inline size_t fg_offset_at(const fg_passing *passing, uint32_t edge) {
    return passing->offset ? passing->offset[edge] : edge * passing->width;
}

static inline double *fg_message_on(const fg_passing *passing, uint32_t edge) {
    return passing->messages + fg_offset_at(passing, edge);
}

static inline size_t fg_size_at(const fg_passing *passing, uint32_t edge) {
    return passing->network->sizes[passing->network->edge_node[edge]];
}

static inline size_t fg_width_at(const fg_passing *passing, uint32_t edge) {
    return passing->offset ? passing->offset[edge + 1] - passing->offset[edge] : passing->width;
}

static inline uint32_t fg_degree(const fg_passing *passing, uint32_t node) {
    return passing->edges_at.first[node + 1] - passing->edges_at.first[node];
}

static inline uint32_t fg_term_at(const fg_passing *passing, uint32_t edge) {
    uint32_t term = passing->term_near[edge / FG_EDGES_PER_MARK];
    while (passing->network->first_edge[term + 1] <= edge) {
        term++;
    }
    return term;
}

static inline double fg_work_of(const fg_passing *passing, uint32_t term) {
    return passing->algebra->work(passing->component, term);
}

/* passing.c */

/* Every message starts flat. */
fg_status fg_passing_open(const fg_component *component, fg_arena *arena, fg_passing *passing);
fg_status fg_passing_open_in(const fg_component *component, fg_arena *arena, fg_arena *for_messages,
                             fg_passing *passing);
void fg_passing_flatten(fg_passing *passing);

/* Fills in the cavities of a term's edges, or what is held in their place. */
fg_status fg_passing_gather(fg_passing *passing, uint32_t term, double *cavities);

/* Sends a term's messages from these cavities, and raises *residual to the largest change. With a
 * damping of 1, or where the change is infinite, the old message stays. */
fg_status fg_passing_send(fg_passing *passing, uint32_t term, const double *cavities,
                          double damping, double *residual);

/* Both of the above. */
fg_status fg_passing_update(fg_passing *passing, uint32_t term, double damping, double *residual);

/* Sends the messages that depend on no other: those of the terms with one edge. */
fg_status fg_passing_send_unary(fg_passing *passing);

/* Fails with FG_IMPOSSIBLE_DATA, naming the term. */
fg_status fg_passing_contradiction(const fg_passing *passing, uint32_t term);

/* cavities.c */

fg_status fg_cavities_open(fg_passing *passing);

/* False at a contradiction. Until the next call for the same node, this edge's message is the only
 * one there that may change, unless fg_cavities_forget follows. */
bool fg_cavity(fg_passing *passing, uint32_t edge, double *cavity);
void fg_cavities_forget(fg_passing *passing);

/* A node's messages are three dependent reads away. These start one read each, for the nodes of the
 * terms whose turns come one, two and three times FG_FETCH_LEAD from now. */
void fg_cavities_fetch(const fg_passing *passing, uint32_t soon, uint32_t later, uint32_t last);

/* Starts to read the messages at a node, if there is such a node, for a pass in the nodes' order.
 */
void fg_cavities_fetch_node(const fg_passing *passing, uint32_t node);

/* Sets the tilt, which is borrowed, or with NULL removes it. */
void fg_passing_tilt(fg_passing *passing, uint32_t node, const double *tilt);

/* The product of none of a node's messages: its tilt, or a flat one. */
void fg_passing_start_product(const fg_passing *passing, uint32_t node, double *product);

/* schedules.c */

/* Runs the sweeps that the query asks for, and fills in all of the outcome but log Z. */
fg_status fg_passing_run(fg_passing *passing, fg_outcome *outcome);

/* The terms with more than one edge, each after one that shares a node with it, if any does. */
fg_status fg_list_outward(const fg_passing *passing, fg_arena *arena, uint32_t **terms,
                          uint32_t *count);

/* discrete/decode.c */

/* Gives a solver's `best`, from discrete messages that were run for that goal. */
fg_status fg_passing_decode(fg_passing *passing, fg_outcome *outcome);

/* bethe.c */

/* The product of a node's messages. It lies in `cavities`, until that is next used. */
const double *fg_passing_belief(fg_passing *passing, uint32_t node);

fg_status fg_passing_weigh(fg_passing *passing, fg_outcome *outcome);
fg_status fg_passing_give_marginals(fg_passing *passing);
fg_status fg_passing_give_adjoints(fg_passing *passing);

#endif
