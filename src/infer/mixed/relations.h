/* A component that is linear and Gaussian once its discrete nodes are fixed.
 *
 * Each term that is no table is a relation among real nodes, with one case for each joint state of
 * its discrete nodes, its switches. The cases are found by lowering its factor again with those
 * states known, so nothing here knows a factor type. Nodes have the component's numbers.
 *
 * A relation takes some hundreds of bytes, so a model holds none until it is asked to. */
#ifndef FG_INFER_MIXED_RELATIONS_H
#define FG_INFER_MIXED_RELATIONS_H

#include <math.h>

#include "infer/solver.h"
#include "infer/terms/nodes.h"

/* The entries of matrix x - offset are standard normal, but for the last `hard`, which are zero. */
typedef struct {
    size_t height, hard;
    double *matrix, *offset;
    double log_det; /* of the transform that made them so */
} fg_white_rows;

typedef struct {
    fg_white_rows rows;
    const double *transform;
    fg_term term; /* among the lowered plates */
} fg_switch_case;

typedef struct {
    const uint32_t *nodes;
    uint32_t count;
} fg_node_list;

/* The list's count if the node is not in it. */
static inline uint32_t fg_place_in(fg_node_list list, uint32_t node) {
    uint32_t place = 0;
    while (place < list.count && list.nodes[place] != node) {
        place++;
    }
    return place;
}

static inline fg_node_list fg_nodes_of_term(const fg_network *network, uint32_t term) {
    const uint32_t *span = &network->first_edge[term];
    return (fg_node_list){network->edge_node + span[0], span[1] - span[0]};
}

typedef struct {
    uint32_t term;
    fg_node_list switches; /* the last is the fastest among the cases */
    fg_node_list reals;    /* x is their unknown components, in this order */
    const uint32_t *ports; /* by real node */
    size_t width;
    /* The node, at one port and wholly unknown, that every case is normalised over; or FG_NOTHING.
     */
    uint32_t child;
    size_t case_count;
    fg_switch_case *cases;
} fg_relation;

static inline bool fg_has_hard_case(const fg_relation *relation) {
    for (size_t i = 0; i < relation->case_count; i++) {
        if (relation->cases[i].rows.hard > 0) {
            return true;
        }
    }
    return false;
}

/* Neighbouring terms that are rows of one plate, and were lowered together: once for each joint
 * state of the plate's discrete ports, the last of them fastest. */
typedef struct {
    uint32_t first_term, first_row, first_variant;
} fg_run_of_terms;

/* A shared object (base/memory.h) that borrows from the component's problem, so is never cached. */
typedef struct {
    fg_arena arena;
    fg_component component;
    fg_problem lowered; /* the component's, but with the plates that the cases come from */
    fg_run_of_terms *runs;
    size_t run_count;
    fg_switch_case *alike; /* by lowered plate: its transform, if all its rows have the same */
    size_t tallest, widest;
    double *spare; /* scratch: fg_spare_size(tallest, widest) */
    void *plan;    /* the solver's own, in the arena */

    /* After fg_read_relations. */
    fg_relation *relations;
    uint32_t relation_count;
    uint32_t *numbers; /* scratch, by node: FG_NOTHING between uses */
} fg_mixed;

/* model.c. FG_DECLINED if the component is not of this kind. */
fg_status fg_mixed_new(const fg_component *component, fg_mixed **made);

static inline bool fg_is_switch_port(const fg_plate *plate, int port) {
    return plate->batch.factor->arguments[plate->form.ports[port].argument].domain == FG_DISCRETE &&
           !fg_port_operand(plate, port)->known;
}

/* relations.c. Of one term that is no table; and of all, in the model's arena. */
fg_status fg_read_relation(const fg_mixed *model, uint32_t term, fg_arena *arena,
                           fg_relation *relation);
fg_status fg_read_relations(fg_mixed *model);

static inline bool fg_is_switch(const fg_mixed *model, uint32_t node) {
    return fg_state_of_node(&model->component, node)->variable->domain == FG_DISCRETE;
}

static inline bool fg_is_table(const fg_mixed *model, uint32_t term) {
    return fg_plate_of(&model->component, term)->form.kind == FG_FORM_TABLE;
}

/* cases.c. For a case whose term is set: finds its transform; and fills in its rows as well. */
fg_status fg_whiten_case(const fg_mixed *model, fg_arena *arena, fg_switch_case *made);
fg_status fg_read_case(const fg_mixed *model, const fg_relation *relation, fg_arena *arena,
                       fg_switch_case *made);

/* The last of the switches is the fastest. Here and below, `states` is by node. */
static inline size_t fg_joint_state(const fg_mixed *model, fg_node_list switches,
                                    const uint32_t *states) {
    size_t index = 0;
    for (const uint32_t *node = switches.nodes; node < switches.nodes + switches.count; node++) {
        index = index * model->component.network->sizes[*node] + states[*node];
    }
    return index;
}

static inline const fg_switch_case *fg_case_at(const fg_mixed *model, const fg_relation *relation,
                                               const uint32_t *states) {
    return &relation->cases[fg_joint_state(model, relation->switches, states)];
}

/* In a table over these nodes. */
static inline size_t fg_entry_at(fg_node_list nodes, const size_t *strides,
                                 const uint32_t *states) {
    size_t entry = 0;
    for (uint32_t i = 0; i < nodes.count; i++) {
        entry += strides[i] * states[nodes.nodes[i]];
    }
    return entry;
}

static inline double fg_log_entry(fg_table_view view, size_t entry) {
    return view.in_logs ? view.values[entry] : log(view.values[entry]);
}

/* One case as the only term of a component, which is how component.h reads and credits it. */
typedef struct {
    uint32_t first_edge[2];
    fg_network network;
    fg_component component;
} fg_lone_case;

void fg_isolate_case(const fg_mixed *model, const fg_relation *relation,
                     const fg_switch_case *which, fg_lone_case *lone);

/* Enough to read or to credit one case. */
static inline size_t fg_spare_size(size_t height, size_t width) {
    return height * (2 * height + width + 1);
}

/* credit.c. Whether its energy or its gradient is wanted. */
bool fg_wants_credit(const fg_mixed *model, const fg_relation *relation);

/* Adds to those the share of a case that has this probability. The posterior is that of its white
 * rows, given the case. */
void fg_credit_case(const fg_mixed *model, const fg_relation *relation, const fg_switch_case *which,
                    double probability, const fg_linear_posterior *posterior);

/* After the last of those, carries the gradients back to the factors' operands. */
fg_status fg_mixed_pull_back(const fg_mixed *model, fg_arena *scratch);

#endif
