/* Inference: beliefs, free energy and its gradient, for one revision of a graph. These calls change
 * nothing, and any number may run at once on one graph. */
#ifndef FACTORD_INFER_H
#define FACTORD_INFER_H

#include "factord/graph.h"

/* X(constant, name). `auto` is exact wherever that is affordable; `exact` refuses otherwise. */
#define FG_METHODS(X)                                                                              \
    X(FG_METHOD_AUTO, "auto")                                                                      \
    X(FG_METHOD_EXACT, "exact")                                                                    \
    X(FG_METHOD_BP, "bp")                                                                          \
    X(FG_METHOD_LINEAR_RESPONSE, "linear_response")                                                \
    X(FG_METHOD_GRID, "grid")                                                                      \
    X(FG_METHOD_VMP, "vmp")                                                                        \
    X(FG_METHOD_EP, "ep")                                                                          \
    X(FG_METHOD_LAPLACE, "laplace")

#define FG_SCHEDULES(X)                                                                            \
    X(FG_SCHEDULE_AUTO, "auto")                                                                    \
    X(FG_SCHEDULE_TREE, "tree")                                                                    \
    X(FG_SCHEDULE_FLOODING, "flooding")                                                            \
    X(FG_SCHEDULE_SEQUENTIAL, "sequential")                                                        \
    X(FG_SCHEDULE_FORWARD_BACKWARD, "forward_backward")                                            \
    X(FG_SCHEDULE_RESIDUAL, "residual")

#define FG_CONSTANT(constant, name) constant,
typedef enum { FG_METHODS(FG_CONSTANT) } fg_method;
typedef enum { FG_SCHEDULES(FG_CONSTANT) } fg_schedule;
#undef FG_CONSTANT

/* Names by constant, ending with NULL. */
extern const char *const fg_method_names[];
extern const char *const fg_schedule_names[];

typedef struct {
    fg_schedule schedule;
    double damping; /* the share of the old message that is kept, in [0, 1); NaN: as needed */
    double tolerance;
    size_t max_sweeps;
    const struct fg_shaper *shaper; /* an Inferencer's hold on belief propagation, or NULL */
} fg_sweep_options;

typedef enum {
    FG_FIND_MARGINALS,
    FG_FIND_BEST,  /* the most probable joint assignment; the answer's free energy is its energy */
    FG_FIND_DRAWS, /* joint draws */
    FG_FIND_PLAN,  /* the methods that would be used and their cost, without running them */
} fg_goal;

typedef struct {
    fg_goal goal;
    size_t draws;
    uint64_t seed;           /* of draws, and of any method that is random */
    const double *quantiles; /* probabilities, strictly between 0 and 1 */
    size_t quantile_count;
    const fg_reference *beliefs;
    size_t belief_count;
    fg_method method;
    fg_sweep_options sweeps;
    bool parts;                       /* also energy, entropy, and each factor's share */
    bool gradient;                    /* also dF/d value for each parameter */
    const struct fg_chooser *chooser; /* the engine's own: NULL leaves the choice to the planner */
    const char *counted; /* likewise: a factor whose form gets adjoints even without `parts` */
    const struct fg_flat_data *flat; /* likewise: data that is loaded already, or NULL */
} fg_query;

/* Asks for the free energy alone. */
fg_query fg_query_default(void);

typedef struct {
    const char *method; /* of the least exact, then the largest, component */
    const char *reason; /* why that method, as a sentence */
    bool exact;         /* the answer is right, to rounding */
    bool converged;     /* the iteration stopped moving */
    size_t sweeps;
    double residual;
    const char *free_energy; /* what kind of number it is: "exact", "bethe", "undefined", ... */
    const char *undefined;   /* why there is no free energy, or NULL */
    double standard_error;   /* of a free energy that is sampled; otherwise 0 */
} fg_report;

/* One marginal for each element referred to. */
typedef struct {
    const fg_variable *variable;
    const double *probs;     /* count x states, if it is discrete */
    const double *mean;      /* otherwise count x size */
    const double *cov;       /* and count x dimension x dimension */
    const double *quantiles; /* and, if they were asked for, count x size x quantile_count */
    const double
        *draws; /* in place of all those: draws x count x size, with one draw for the best */
} fg_belief;

typedef struct {
    const char *factor;
    double energy;    /* E[-log f], or E[loss] */
    const char *kind; /* as in fg_report's free_energy */
    bool is_loss;
} fg_share;

typedef struct {
    const fg_variable *variable;
    double *values; /* count x size; the answer's own, so they may be added to */
} fg_gradient;

/* One part of the graph, and how it is solved. */
typedef struct {
    const char *method, *reason;
    const char *variable;  /* one of the part's */
    bool exact;            /* the method is, as against an approximation */
    size_t unknowns;       /* elements */
    double seconds, bytes; /* estimates */
} fg_plan_step;

typedef struct {
    fg_report report;
    double free_energy;       /* -log_z + loss; NaN where the report says that it is undefined */
    double log_z, loss;       /* likewise */
    const fg_belief *beliefs; /* as in the query */

    double energy, entropy; /* these and the shares, with `parts` */
    const fg_share *shares;
    size_t share_count;

    const fg_gradient *gradients; /* with `gradient` */
    size_t gradient_count;

    const fg_plan_step
        *plan; /* for FG_FIND_PLAN, which gives nothing else but the report's method */
    size_t step_count;
} fg_answer;

/* The answer borrows from the arena and from the graph. Fails with FG_IMPOSSIBLE_DATA if Z is zero,
 * FG_UNDERDETERMINED if a belief that was asked for does not exist, and FG_POLARITY if no solver
 * can take some factor with the channels that are unknown. */
fg_status fg_infer(fg_context *context, const fg_graph *graph, const fg_query *query,
                   fg_arena *arena, fg_answer *answer);

/* The graph with private `data`, or none if NULL, over its own. Parameters keep the default starts
 * that the graph's own data gives them. */
fg_status fg_suppose(fg_context *context, const fg_graph *graph, const fg_value *data,
                     fg_arena *arena, const fg_graph **supposed);

/* fg_infer with private `data`, as an edit takes it, over the graph's own. *log_evidence is the log
 * probability of that data given the graph's data that it neither hides nor overrides, or NaN where
 * that does not exist. */
fg_status fg_what_if(fg_context *context, const fg_graph *graph, const fg_value *data,
                     const fg_query *query, fg_arena *arena, fg_answer *answer,
                     double *log_evidence);

#endif
