/* A component as variational message passing sees it.
 *
 * The belief is a product: one joint Gaussian over the real nodes (reals.h), one joint distribution
 * over the discrete nodes (states.h), and a conjugate family for each parameter (conjugate.h).
 * Terms that have a form belong to one of the first two as they are. The others join the parts:
 * they are Gaussian relations (relations.h), tables of unknown probabilities (tables.h), binomial
 * counts (successes.h), or laws (laws.h).
 *
 * A term is barren if it is normalised over a node on which no data depends. Such terms sum to one,
 * so they take no part in the fit, where they would pass for data; they only predict. */
#ifndef FG_INFER_VMP_MODEL_H
#define FG_INFER_VMP_MODEL_H

#include "infer/solver.h"
#include "infer/vmp/conjugate.h"

#define FG_VMP_NONE UINT32_MAX

typedef enum {
    FG_VMP_REAL,
    FG_VMP_DISCRETE,
    FG_VMP_PARAMETER,
    FG_VMP_LEAF, /* continuous, and the child of the one formless term that touches it */
} fg_vmp_role;

typedef struct {
    fg_vmp_role role;
    uint32_t degree;
    size_t
        index; /* real: among the real nodes; parameter: among those; discrete: its first entry */
} fg_vmp_node;

/* The component's terms of one plate. */
typedef struct {
    fg_plate *plate;
    uint32_t first, count;
    fg_conjugacy conjugacy; /* FG_IS_OTHER if the plate has a form */
    fg_batch batch;         /* see stand_in.h */
    int parameter;          /* the unknown argument behind the conjugacy's parameter, or -1 */
    struct fg_relations *relations;
} fg_vmp_group;

typedef struct {
    const fg_component *component;
    fg_context *context;
    fg_arena *arena;
    fg_vmp_group *groups;
    size_t group_count;
    fg_vmp_node *nodes;
    uint32_t *children; /* by term: its child if it is barren, or else FG_VMP_NONE */
    uint32_t real_count;
    size_t entry_count; /* the states of all discrete nodes */

    fg_conjugate *conjugates;
    size_t conjugate_count;
    size_t length; /* of the next two, in which the conjugates' arrays lie end to end */
    double *natural, *gathered;
    double *scratch; /* for conjugate.h */

    long double constant;       /* the part of the bound that nothing moves */
    bool is_coupled;            /* the product is no exact posterior */
    bool has_rough_predictions; /* some barren node is predicted through another */
} fg_vmp_model;

/* Finds the groups, the nodes' roles and the barren terms. FG_DECLINED where it sees no conjugacy.
 */
fg_status fg_vmp_model_init(const fg_component *component, fg_arena *arena, fg_vmp_model *model);

static inline bool fg_is_normal(fg_exponential_family family) {
    return family == FG_IS_NORMAL_BY_COV || family == FG_IS_NORMAL_BY_PRECISION;
}

static inline bool fg_is_tabular(fg_exponential_family family) {
    return family == FG_IS_CATEGORICAL || family == FG_IS_BERNOULLI;
}

static inline bool fg_is_law(fg_exponential_family family) {
    return family != FG_IS_OTHER && family != FG_IS_BINOMIAL && !fg_is_normal(family) &&
           !fg_is_tabular(family);
}

/* The plate's row that is the group's i-th. */
static inline size_t fg_vmp_row(const fg_vmp_model *model, const fg_vmp_group *group, size_t i) {
    return fg_network_term(model->component->network, group->first + i).row;
}

/* The index of a channel's first argument, or -1. */
int fg_vmp_argument(const fg_vmp_group *group, int channel);

/* Where a component of an argument lies, in the group's i-th row. */
typedef struct {
    uint32_t node; /* FG_VMP_NONE if the element is known, or the argument is -1 or no variable */
    size_t component;
} fg_vmp_place;
fg_vmp_place fg_vmp_locate(const fg_vmp_model *model, const fg_vmp_group *group, size_t i,
                           int argument, size_t component);

/* The node's belief, or NULL if it is no parameter. */
fg_conjugate *fg_vmp_conjugate(const fg_vmp_model *model, uint32_t node);

/* fg_conjugate_expect, for all. */
bool fg_vmp_expect(const fg_vmp_model *model);

/* FG_DECLINED, with a reason that reads on from the factor's name. */
fg_status fg_vmp_decline(const fg_vmp_model *model, const fg_vmp_group *group, const char *why);

/* FG_DECLINED, because the node's prior is not conjugate to this use of it. */
fg_status fg_vmp_decline_use(const fg_vmp_model *model, const fg_vmp_group *group, uint32_t node);

#endif
