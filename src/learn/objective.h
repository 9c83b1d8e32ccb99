/* What training lowers, as a function of the parameters.
 *
 * It is F summed over the cases, with the penalties on parameters counted once. If the graph is not
 * safe (structure.h), each case's F is set against that of the free graph, which lacks the data
 * that is scored: the difference is -log p(data) in the normalised model. */
#ifndef FG_LEARN_OBJECTIVE_H
#define FG_LEARN_OBJECTIVE_H

#include "factord/learn.h"
#include "factord/messages.h"
#include "learn/cases.h"
#include "learn/em/em.h"
#include "learn/proximal/proximal.h"
#include "learn/short_cases.h"

/* A place in the space, and what is known there. */
typedef struct {
    double *values;
    double *gradient;
    double *closed_form; /* the values after an EM step */
    bool has_closed_form;
    double objective; /* infinite outside the model's domain */
    double free_energy;
    fg_report report; /* of the least exact inference */
} fg_point;

static inline void fg_swap_points(fg_point *a, fg_point *b) {
    const fg_point held = *a;
    *a = *b;
    *b = held;
}

/* A graph, and those that are derived from it. All are owned. */
typedef struct {
    const fg_graph *whole;
    const fg_graph *bare; /* without penalties; NULL if there are none */
    const fg_graph *free; /* with a fault: without losses and penalties */
} fg_graph_family;

void fg_release_family(const fg_graph_family *graphs);

typedef struct {
    fg_context *context;
    fg_arena *arena;
    fg_query query;
    fg_space space;
    fg_survey *survey;
    fg_em_plan em;
    fg_proximal *proximal; /* or NULL */
    fg_cases cases;
    fg_short_case *short_cases; /* by a case's index; NULL if none can be short */
    fg_cases rows;              /* if batches are drawn from the one case's rows (row_batches.h) */
    const char *fault;          /* why the graph is not safe, or NULL */
    fg_graph_family graphs;
    fg_graph_family shortened; /* to a batch of rows */
    fg_value released;         /* in the free graph */
    bool has_inputs;           /* the free graph differs from case to case */
    bool has_hidden_states;
    fg_error obstacle; /* why the last point had no closed form, or no objective */

    const fg_outside_term *outside;
    const double *statistics; /* that stand in for all inference, or NULL */

    /* See curvature.h. */
    fg_arena for_curvature;
    const struct fg_curvature_memo *curvature;

    /* See fg_objective_drift. */
    bool drifts, warm;
    uint64_t seed;
    const fg_messages *messages[2]; /* of the clamped graph, and of the free one */
} fg_objective;

static inline bool fg_on_batches(const fg_objective *objective) {
    return objective->cases.batch > 0 || objective->rows.batch > 0;
}

/* Whatever it returns, fg_objective_free follows. */
fg_status fg_objective_init(fg_context *context, const fg_graph *graph,
                            const fg_train_options *options, fg_arena *arena,
                            fg_objective *objective);
void fg_objective_free(fg_objective *objective);

/* Lets evaluations differ at one point, as rules with a rate can bear, or stops that. Each then has
 * fresh random draws; and under `bp`, with one set of data and no losses, it sweeps on from the
 * messages that the last one left, so that a few sweeps a step are enough. */
void fg_objective_drift(fg_objective *objective, bool drifts);

/* A failure shows in the objective's arena. */
fg_point fg_point_new(const fg_objective *objective);

/* One of the objective's graphs, with its parameters at these values. */
fg_status fg_place_values(const fg_objective *objective, const fg_graph *graph,
                          const double *values, fg_arena *scratch, const fg_graph **placed);

enum {
    FG_WITH_GRADIENT = 1,
    FG_WITH_CLOSED_FORM = 2, /* needs the gradient */
    FG_ON_BATCH = 4,         /* estimate from the next batch, if there are batches */
    FG_WITHOUT_PENALTIES = 8,
};

/* Fills in the point from its values. Values for which the model has no finite objective are no
 * failure: the objective is then infinite, and `obstacle` has the error. */
fg_status fg_evaluate(fg_objective *objective, unsigned wanted, fg_point *point);

#endif
