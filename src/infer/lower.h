/* The stages of one inference, in their order. Private to this folder. */
#ifndef FG_INFER_LOWER_H
#define FG_INFER_LOWER_H

#include "infer/lowering/states.h"
#include "infer/solver.h"

/* aliases.c: the elements that relays join are one node, that of their representative. */
fg_status fg_merge_relays(fg_problem *problem);
bool fg_is_relayed(const fg_problem *problem, size_t variable);
fg_node fg_representative(const fg_problem *problem, fg_node element);
void fg_want_representatives(fg_problem *problem);
void fg_share_marginals(const fg_problem *problem);
void fg_share_gradients(const fg_problem *problem);

/* plates.c: a plate for each density and for each variable's soft evidence. */
fg_status fg_lower_plates(fg_problem *problem);

/* Lowers in full each plate whose form is for chains alone, and that no chain has settled. */
fg_status fg_replace_streams(fg_problem *problem);

/* Each adds one plate, for which the problem has room. Soft evidence is count x states, with NaN
 * where there is none. Its plate is a unary table over the stretch that has some, if any does, and
 * has ones in the gaps. */
fg_status fg_lower_density(fg_problem *problem, const fg_factor *factor);
fg_status fg_lower_likelihood(fg_problem *problem, const fg_variable *variable, double *table);

/* uses.c: for each variable that is not wholly known, the plates that have it as an argument. */
typedef struct {
    const uint32_t *first;  /* by variable, and one past the last */
    const uint32_t *plates; /* rising, with a plate listed once for each such argument */
} fg_uses;
fg_status fg_find_uses(const fg_problem *problem, fg_uses *uses);

/* Whether this argument is all that touches its variable, and has each unknown element once. */
bool fg_is_leaf(const fg_problem *problem, const fg_uses *uses, const fg_plate *plate,
                int argument);

/* integrated.c: the variables that factor types have integrated out themselves. */
const fg_reference *fg_integrated_of(const fg_plate *plate);
fg_status fg_integrate_outcomes(fg_problem *problem, fg_plate *plate); /* if fg_misses_outcomes */
fg_status fg_settle_integrated(fg_problem *problem);
fg_status fg_predict_integrated(const fg_problem *problem);

/* chain.c: sets chain->state to NULL unless the variable is a chain. */
fg_status fg_find_chain(fg_problem *problem, const fg_uses *uses, size_t variable, fg_chain *chain);
void fg_settle_chain(fg_problem *problem, const fg_uses *uses, size_t variable);

/* network.c: all that is not settled, as one network. Rows with no unknowns go into *outcome. */
fg_status fg_expand(fg_problem *problem, fg_network *network, fg_outcome *outcome);

/* known_rows.c: adds rows first to first + count, which have no unknowns, to the outcome. */
fg_status fg_score_rows(const fg_problem *problem, fg_plate *plate, size_t first, size_t count,
                        fg_outcome *outcome);

typedef struct {
    const double *weights; /* by row, on the adjoints; NULL for ones */
    double *log_density;   /* by row; if NULL, scoring stops at the first row that is impossible */
    double sum;
    size_t impossible_row;
    bool is_singular; /* some row is a hard constraint, whose delta the sum leaves out */
} fg_scores;
fg_status fg_score_known(fg_context *context, const fg_plate *plate, size_t first, size_t count,
                         fg_scores *scores);

/* term.c: fg_term_adjoints for a row with no unknowns. */
void fg_known_row_adjoints(const fg_plate *plate, size_t row, const fg_linear_posterior *posterior);

/* prune.c: sets aside the leaves of normalised factors that nothing wanted depends on. The first
 * takes whole arrays, which spares their expansion. */
fg_status fg_prune_plates(fg_problem *problem);
fg_status fg_prune(fg_problem *problem, fg_network *network);

/* A leaf has an energy, and a best value, although it sums to one. */
static inline bool fg_may_prune(const fg_query *query) {
    return !query->parts && query->goal != FG_FIND_BEST;
}

/* split.c: deals the nodes out to `count` parts. A term goes with its nodes, and is dropped if one
 * of them is. `out` may be the network itself. */
#define FG_DROPPED UINT32_MAX
fg_status fg_deal(fg_problem *problem, const fg_network *network, const uint32_t *part_of,
                  size_t count, fg_network *out);

fg_form_kind fg_kind_of(const fg_problem *problem, const fg_network *network);

/* The connected parts, or with `by_kind` their unions that have one kind. */
fg_status fg_split_network(fg_problem *problem, const fg_network *network, bool by_kind,
                           fg_network **parts, size_t *count);

/* planner.c: solves everything, and fills in the answer's report and log_z. */
fg_status fg_solve(fg_problem *problem, fg_arena *results, fg_answer *answer);

/* blame.c: fails with FG_POLARITY, naming the factor and channel that no solver can take.
 * `obstacle`, unless NULL, is why the last one declined. */
fg_status fg_refuse_polarity(const fg_component *component, const char *obstacle);

/* beliefs.c */
fg_status fg_collect_beliefs(const fg_problem *problem, fg_arena *results, fg_answer *answer);

static inline bool fg_is_wanted(const fg_marginals *marginals, size_t element) {
    return element - marginals->first < marginals->count;
}

/* Widens the range that is wanted, before its arrays exist. */
void fg_want(fg_marginals *marginals, size_t first, size_t end);

#endif
