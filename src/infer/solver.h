/* The interface between the planner and the solvers. */
#ifndef FG_INFER_SOLVER_H
#define FG_INFER_SOLVER_H

#include "infer/component.h"

/* What analysing a component's structure yields. */
typedef struct {
    double work;  /* of one run, in fg_spend's units */
    double bytes; /* of its scratch memory */
    void *plan;   /* a shared object (base/memory.h) for `run`, or NULL; the planner releases it */
    fg_arena *scratch; /* given to the solver, and freed when `analyse` returns */
} fg_analysis;

/* Starts as exact and converged in one sweep. Texts are static or in the problem's arena. */
typedef struct {
    double log_z;
    const char *undefined; /* if Z does not exist: why, naming a variable or factor */
    bool exact, converged;
    size_t sweeps;
    double residual;
    double standard_error; /* of a log Z that is sampled */
    uint64_t seed;         /* given to the solver: the query's, made distinct for each component */
    const char *reason;    /* in place of the solver's usual one, or NULL */
} fg_outcome;

/* FG_DECLINED passes the component on, and is allowed as long as it leaves the adjoints as it found
 * them. `scratch` is freed when it returns. */
typedef fg_status fg_solver_run(const fg_component *component, const void *plan, fg_arena *scratch,
                                fg_outcome *outcome);

typedef struct {
    const char *name;        /* the report's `method` */
    const char *reason;      /* the report's `reason` */
    const char *free_energy; /* what kind of number log_z is when the outcome is not exact */
    fg_method method;        /* the request that selects it: FG_METHOD_EXACT for exact solvers,
                                FG_METHOD_AUTO if none does */
    fg_form_kind kind; /* the components that it takes; FG_FORM_NONE: any, if it is asked for */
    bool on_chains;    /* takes the chain shape, and not the network */

    /* Optional. Reads no numbers, so its plan can be cached by structure. FG_DECLINED passes the
     * component on, with the error's detail as the reason. */
    fg_status (*analyse)(const fg_component *component, fg_analysis *analysis);

    /* Gives log Z, the marginals that are wanted, and the adjoints that forms want. Where Z does
     * not exist it still gives the marginals that do. For a plate that has no form it adds to the
     * plate's energy, and to those of its operands' gradients that are wanted. */
    fg_solver_run *run;

    /* Optional. `best` gives one draw, with the logarithm of its density as log_z. `draw` gives as
     * many as the query asks for, from the outcome's seed. */
    fg_solver_run *best, *draw;
} fg_solver;

/* NULL if the solver has none for that goal. */
static inline fg_solver_run *fg_method_for(const fg_solver *solver, fg_goal goal) {
    return goal == FG_FIND_BEST ? solver->best : goal == FG_FIND_DRAWS ? solver->draw : solver->run;
}

/* In the order in which the planner tries them. */
/* clang-format off */
#define FG_SOLVERS(X) \
    X(fg_hmm_solver) \
    X(fg_alike_solver) \
    X(fg_kalman_solver) \
    X(fg_forest_solver) \
    X(fg_junction_tree_solver) \
    X(fg_elimination_solver) \
    X(fg_conjugate_solver) \
    X(fg_mixture_solver) \
    X(fg_discrete_bp_solver) \
    X(fg_gaussian_bp_solver) \
    X(fg_discrete_response_solver) \
    X(fg_gaussian_response_solver) \
    X(fg_grid_solver) \
    X(fg_collapsed_solver) \
    X(fg_collapsed_whole_solver) \
    X(fg_nested_solver) \
    X(fg_vmp_solver) \
    X(fg_gaussian_sum_solver) \
    X(fg_switching_gibbs_solver) \
    X(fg_switching_solver) \
    X(fg_ep_solver) \
    X(fg_collapsed_nested_solver) \
    X(fg_collapsed_small_solver) \
    X(fg_laplace_solver) \
    X(fg_completion_solver)
/* clang-format on */

#define FG_DECLARE_SOLVER(name) extern const fg_solver name;
FG_SOLVERS(FG_DECLARE_SOLVER)

/* Calls the solver's `analyse`, if it has one. The caller releases the plan, whatever the outcome.
 */
fg_status fg_analyse(const fg_solver *solver, const fg_component *component, fg_analysis *analysis);

/* FG_DECLINED if the solver has no method for the query's goal, or its `analyse` declines. */
fg_status fg_would_take(const fg_solver *solver, const fg_component *component);

/* For a component that has no posterior: gives NaN for every marginal or draw. */
fg_status fg_give_nothing(const fg_component *component);

/* What makes a solver slow or unsure on a component that it could take. */
typedef enum {
    FG_MANY_PARTS,   /* the graph has thousands like it */
    FG_FEW_SITES,    /* and so many like it, each with just one or two factors that have no form */
    FG_AMPLE_DATA,   /* so that parameters are nearly independent of the other unknowns */
    FG_MUCH_DATA,    /* so that the posterior is nearly Gaussian, too */
    FG_JUMPS,        /* in the density, across several dimensions */
    FG_FUNNEL,       /* unknowns whose spread is unknown too */
    FG_MANY_CHOICES, /* discrete unknowns, among which a mean field or messages do well */
    FG_NEARLY_GAUSSIAN, /* but for likelihoods of a few projections */
    FG_INNER_MODE,      /* it would leave to Laplace's approximation what lies off its grid */
    FG_BRANCHES_OUT,    /* it follows a chain, and this is a narrow tree */
} fg_strain;

/* For a solver under strain, in `analyse` or at the start of `run`: FG_DECLINED if no method was
 * asked for, and the planner has a solver that is at ease there. */
fg_status fg_give_way(const fg_component *component, fg_strain strain);

/* fg_infer_densities with `chooser` in the planner's place, and NaN for beliefs that do not exist.
 * Every component comes as a network with nothing set aside, and goes to the solver that is
 * returned, with `plan` passed on to its run. */
typedef struct fg_chooser {
    const fg_solver *(*choose)(const fg_component *component);
    const void *plan;
} fg_chooser;
fg_status fg_infer_with(fg_context *context, const fg_graph *graph, const fg_query *query,
                        const fg_chooser *chooser, fg_arena *arena, fg_answer *answer);

#endif
