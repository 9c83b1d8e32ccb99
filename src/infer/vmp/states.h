/* The joint belief of the discrete nodes. Each has a field, the sum of the logarithms of all that
 * bears on it alone. Nodes that tables link go to the exact solvers; the others need no more. */
#ifndef FG_INFER_VMP_STATES_H
#define FG_INFER_VMP_STATES_H

#include "infer/vmp/model.h"
#include "infer/vmp/run.h"

typedef struct {
    const fg_vmp_model *model;
    double *fields, *probs; /* by entry */
    double log_z;

    double *base; /* the part of the fields that never changes */
    struct fg_state_table *singles, *links;
    size_t single_count, link_count;
    size_t *strides;    /* by edge of the network */
    fg_network network; /* the links, and then each node's field */
    uint32_t *first_edge, *edge_node;
    uint32_t *nodes;     /* the component's */
    uint32_t *linked_as; /* the reverse of that, or FG_VMP_NONE */
    fg_markov_run *runs; /* that make up the network, if long ones do */
    size_t run_count;
    fg_analysis analysis; /* of its junction tree, where that is needed */
    bool gives;
    uint32_t *draws; /* by draw, then node of the network */
} fg_states;

/* Starts with the terms that have a table as their form. */
fg_status fg_states_init(const fg_vmp_model *model, fg_states *states);

/* Adds a term, as component.h's fg_term_table gives it, over its discrete nodes. Its values are
 * read anew by each update, and its counts are added to. They must be logarithms. */
void fg_states_add(fg_states *states, uint32_t term, fg_table_view view, const size_t *strides);

/* After the last of those. The caller releases the analysis's plan, whatever the outcome. */
fg_status fg_states_open(fg_states *states);

/* Sets the fields to what the tables put there. The caller may then add to them. */
fg_status fg_states_reset(const fg_states *states);

/* The best belief, given the fields. With `gives` it also gives the marginals, and the counts of
 * forms, that are wanted. */
fg_status fg_states_update(fg_states *states, bool gives);

/* Prepares joint draws of that belief; and gives one node's state in one of them. */
fg_status fg_states_draw(fg_states *states, size_t count, uint64_t seed);
size_t fg_states_drawn(const fg_states *states, size_t draw, uint32_t node, fg_random *random);

#endif
