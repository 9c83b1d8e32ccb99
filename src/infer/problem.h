/* A graph lowered for one inference: data and parameters substituted, relays merged, and every
 * density in its form. All of it lives in one scratch arena and belongs to one thread. */
#ifndef FG_INFER_PROBLEM_H
#define FG_INFER_PROBLEM_H

#include "factord/infer.h"
#include "graph/revision.h"

/* The marginals that are wanted of one variable: elements first to first + count. Its arrays start
 * uninitialised, and NaN in a mean marks a component that nothing determines. */
typedef struct {
    size_t first, count;
    double *probs;     /* count x states */
    double *mean;      /* count x size */
    double *cov;       /* count x dimension x dimension */
    double *quantiles; /* count x size x the query's; those left NaN become a Gaussian's */
    double *draws; /* in place of all those: the query's draws (one for the best) x count x size */
    size_t slack;  /* numbers that `mean` and `cov` each have room for past their end */
} fg_marginals;

/* One variable, in this inference. */
typedef struct {
    const fg_variable *variable;
    const double *values; /* count x size, NaN where unknown; NULL if all of it is unknown */
    bool known;           /* all of it is known */
    double *gradient;     /* dF/d values, if that is wanted */
    fg_marginals marginals;
    bool settled; /* its unknown elements have been seen to, and so are no nodes of a network */
} fg_state;

typedef struct fg_plate {
    fg_batch batch; /* for soft evidence, its factor is a nameless unary one */
    fg_form form;
    const struct fg_slope
        *slopes; /* one for each of the form's last ports that an affine formula added */
    int slope_count;
    double energy; /* of rows that gave the form no adjoints: whoever solves them adds E[-log f]
                      here */
    bool settled;  /* likewise: its rows are no terms */
    const struct fg_plate
        *parts; /* if its table is enumerated (enumerated.h): one for each state */
    size_t part_count;
} fg_plate;

typedef struct {
    fg_context *context;
    fg_arena *arena; /* scratch, freed after the answer has been read */
    const fg_graph *graph;
    const fg_query *query;
    fg_state *states; /* by variable id */
    size_t state_count;
    fg_plate *plates;
    size_t plate_count;
    struct fg_aliases *aliases; /* the elements that relays join, or NULL */
    bool takes_streams; /* it goes to the planner, and nothing reads its tables or counts by row */
    bool is_visited;    /* a visitor reads its forms once it has been solved */
} fg_problem;

/* How many joint values of the variables the query asks for. */
static inline size_t fg_draw_count(const fg_query *query) {
    return query->goal == FG_FIND_DRAWS ? query->draws : query->goal == FG_FIND_BEST;
}

/* The reference behind a port, or NULL if it is a constant. */
static inline const fg_reference *fg_port_reference(const fg_plate *plate, int port) {
    const fg_argument *argument = &plate->batch.factor->arguments[plate->form.ports[port].argument];
    return argument->source == FG_FROM_VARIABLE ? &argument->reference : NULL;
}

/* What is known of a port, row by row. */
static inline const fg_operand *fg_port_operand(const fg_plate *plate, int port) {
    return &plate->batch.operands[plate->form.ports[port].argument];
}

/* Whether a solver owes this form any adjoints. */
static inline bool fg_wants_adjoints(const fg_form *form) {
    return form->counts.data != NULL || form->d_cov.data != NULL;
}

#endif
