/* Components: the independent parts of a problem, in the two shapes that solvers take. */
#ifndef FG_INFER_COMPONENT_H
#define FG_INFER_COMPONENT_H

#include "infer/problem.h"
#include "infer/terms/pairs.h"

/* A plate along a chain. Its row r sits at step first + r.
 *
 * Every port besides `state`, `next` and `leaf` is known in all rows. The leaf is the form's child:
 * it has gaps, and nothing else touches its variable, so it is integrated out where it is missing.
 * The solver owes the marginals that are wanted of it, save for wholly known elements. */
typedef struct {
    const fg_plate *plate;
    size_t first;
    int state; /* the port that is the chain's element at that step */
    int next;  /* in a link, the port that is the element after it; otherwise -1 */
    int leaf;  /* or -1, as it always is in a link */
} fg_piece;

/* One array, each of whose elements meets only its two neighbours. Recognised from slices, so
 * nothing here grows with its length. A discrete state may be known at some steps. */
typedef struct {
    fg_state *state;
    const fg_piece *links; /* by `first`; they join each step to the next once, or there are none */
    size_t link_count;
    const fg_piece *sites; /* by `first`; they may overlap and leave gaps */
    size_t site_count;

    /* Unless this is NULL, the chain is discrete and holds several sequences end to end. It is the
     * plate of a site at step 0, and its rows sit at the first step of each sequence, in order. The
     * one link's rows lead to all the other steps, in order. Each has one table for all rows. */
    const fg_plate *starts;
} fg_chain;

/* An element that is not wholly known. */
typedef struct {
    uint32_t variable, element;
} fg_node;

/* One row of a plate. */
typedef struct {
    uint32_t plate, row;
} fg_term;

/* Any structure at all, element by element. Term t has the edges first_edge[t] to first_edge[t +
 * 1]: at least one, and to distinct nodes. A node may have no edges, and the whole need not be
 * connected: small parts of one kind come together. */
typedef struct {
    uint32_t node_count, term_count;
    fg_pairs nodes;        /* for fg_network_node */
    const uint32_t *sizes; /* of each node: its states, or its unknown components */
    fg_pairs terms;        /* for fg_network_term */
    const uint32_t *first_edge;
    const uint32_t *edge_node;
    const uint32_t *edge_port; /* for fg_edge_port; NULL if each port not known is an edge */
} fg_network;

_Static_assert(sizeof(fg_node) == sizeof(fg_index_pair) && sizeof(fg_term) == sizeof(fg_index_pair),
               "an array of either can be a list of pairs");

static inline fg_node fg_network_node(const fg_network *network, size_t node) {
    const fg_index_pair pair = fg_pair_at(&network->nodes, node);
    return (fg_node){pair.first, pair.second};
}

static inline fg_term fg_network_term(const fg_network *network, size_t term) {
    const fg_index_pair pair = fg_pair_at(&network->terms, term);
    return (fg_term){pair.first, pair.second};
}

/* Where the run of terms that are of this one's plate ends. */
static inline uint32_t fg_end_of_plate(const fg_network *network, uint32_t term) {
    return (uint32_t)fg_pairs_run_end(&network->terms, term, network->term_count);
}

static inline uint32_t fg_arity(const fg_network *network, uint32_t term) {
    return network->first_edge[term + 1] - network->first_edge[term];
}

/* The sizes of a term's nodes, added up. */
static inline size_t fg_term_unknowns(const fg_network *network, uint32_t term) {
    size_t unknowns = 0;
    for (uint32_t edge = network->first_edge[term]; edge < network->first_edge[term + 1]; edge++) {
        unknowns += network->sizes[network->edge_node[edge]];
    }
    return unknowns;
}

/* By edge: its term. NULL if the arena fails. */
const uint32_t *fg_edge_terms(const fg_network *network, fg_arena *arena);

/* Nodes plus edges: what the work of one pass over it follows. */
static inline double fg_network_size(const fg_network *network) {
    return (double)network->node_count + network->first_edge[network->term_count];
}

typedef struct {
    fg_problem *problem;
    fg_form_kind kind;     /* that all its plates have; FG_FORM_NONE if they differ */
    const fg_chain *chain; /* one of these two is set */
    const fg_network *network;
} fg_component;

static inline const fg_plate *fg_plate_of(const fg_component *component, uint32_t term) {
    return &component->problem->plates[fg_network_term(component->network, term).plate];
}

/* The first port of a term that is the node at one of its edges. */
static inline uint32_t fg_edge_port(const fg_component *component, uint32_t term, uint32_t edge) {
    if (component->network->edge_port) {
        return component->network->edge_port[edge];
    }
    const fg_plate *plate = fg_plate_of(component, term);
    uint32_t port = 0;
    for (uint32_t at = component->network->first_edge[term]; at <= edge; port++) {
        at += !fg_port_operand(plate, (int)port)->known;
    }
    return port - 1;
}

/* A term's table with the known ports substituted. The entry for states s of the term's edges is
 * at the sum of s[e] strides[e], in both arrays. */
typedef struct {
    const double *values;
    double *counts; /* to add the term's joint belief to, or NULL */
    bool in_logs;
} fg_table_view;

/* Fills in one stride for each edge. */
fg_table_view fg_term_table(const fg_component *component, uint32_t term, size_t *strides);

/* A linear term with all that is known substituted: r = matrix x - offset, where x is the unknown
 * components of the term's nodes, edge after edge. Fills in matrix (the form's height x the sum of
 * the nodes' sizes) and offset. The covariance is the form's, at the term's row. */
void fg_term_rows(const fg_component *component, uint32_t term, double *matrix, double *offset);

/* A linear term's posterior, in the words of form.h, over x as fg_term_rows lays it out. */
typedef struct {
    const double *multiplier; /* u: height */
    const double *complement; /* D: height x height */
    const double *mean;       /* E[x] */
    const double *cross;      /* inverse(cov) Cov(r, x): height x the length of x */
} fg_linear_posterior;

/* Whether the form of any of a network's terms wants adjoints. */
bool fg_any_wants_adjoints(const fg_component *component);

/* Adds a term's share to the adjoints of its form, which must want them. */
void fg_term_adjoints(const fg_component *component, uint32_t term,
                      const fg_linear_posterior *posterior);

/* Whether a node's marginal is wanted. Giving one that is not does no harm. */
bool fg_node_wanted(const fg_component *component, uint32_t node);
void fg_give_probs(const fg_component *component, uint32_t node, const double *probs);

/* Where fg_give_probs would put them, for a solver to work in; NULL if they are not wanted. */
double *fg_room_for_probs(const fg_component *component, uint32_t node);

/* Over the node's unknown components, with `stride` numbers between the rows of cov. */
void fg_give_moments(const fg_component *component, uint32_t node, const double *mean,
                     const double *cov, size_t stride);

/* The node's state, or its unknown components, in one draw. */
void fg_give_draw(const fg_component *component, uint32_t node, size_t draw, const double *values);

fg_element_name fg_name_node(const fg_component *component, uint32_t node);

/* FG_DECLINED, as "`why` n, which is a count", if some node, or some wanted one, is a count. */
fg_status fg_decline_counts(const fg_component *component, bool only_wanted, const char *why);

/* Fails with FG_IMPOSSIBLE_DATA, naming the factor at which the contradiction showed and the data
 * nearest to it. */
fg_status fg_impossible(const fg_problem *problem, const fg_plate *plate, size_t row);

#endif
