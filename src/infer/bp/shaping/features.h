/* What an edge knows of its surroundings before any message has passed.
 *
 * A node's local belief is the product of its unary terms. A link is a term with two edges, and the
 * transfer along one of them is the matrix by which the node ahead follows the node behind, given
 * the local belief ahead. The gain of a loop is the trace of the product of its transfers: for a
 * single discrete loop, Z is the Bethe estimate times one plus that. A link's strength is the gain
 * of going along it and back, which for two states or scalars is a squared correlation. */
#ifndef FG_INFER_BP_SHAPING_FEATURES_H
#define FG_INFER_BP_SHAPING_FEATURES_H

#include "infer/bp/passing.h"
#include "infer/bp/shaping/shaper.h"

typedef struct {
    const fg_component *component;
    const fg_passing *passing; /* only if the network is Gaussian */
    const uint32_t *edge_term;

    /* By edge: freedom ahead x freedom behind numbers, or NULL unless it is a link's. */
    double **transfers;
    size_t most_freedom; /* of a node that has a link */
    bool is_scalar;      /* every transfer is one number */

    double *strength, *loops, *absolute, *squared; /* by edge, and 0 unless it is a link's */
    double *certainty, *strength_at, *loops_at;    /* by node; the last two are sums */
    double *place; /* by node: in a connected order, from above 0 to 1 */

    double *room; /* for each feature of one run of edges */
} fg_edge_survey;

/* The directions in which a node's belief can move: probabilities lose one to their sum. */
static inline size_t fg_freedom_at(const fg_component *component, uint32_t edge) {
    const fg_network *network = component->network;
    return network->sizes[network->edge_node[edge]] - (component->kind == FG_FORM_TABLE);
}

/* The other edge of a link. */
static inline uint32_t fg_opposite(const fg_edge_survey *survey, uint32_t edge) {
    return 2 * survey->component->network->first_edge[survey->edge_term[edge]] + 1 - edge;
}

/* features.c */

/* Given the survey's first three fields, fills in what the wanted features need of the rest. */
fg_status fg_survey_edges(fg_edge_survey *survey, const bool wanted[FG_FEATURE_COUNT],
                          fg_arena *arena);

/* One that was wanted, and is not live. The numbers last until it is next read. */
const double *fg_read_feature(const fg_edge_survey *survey, fg_feature feature,
                              const fg_edge_run *run);

/* short_loops.c */

/* Each follows from the transfers. The second adds to `loops`, `absolute` and `squared`. */
void fg_find_strengths(const fg_edge_survey *survey);
fg_status fg_find_short_loops(const fg_edge_survey *survey, fg_arena *arena);

#endif
