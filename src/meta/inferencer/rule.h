/* An Inferencer, read as a program: its factors, in an order in which each has what it reads. */
#ifndef FG_META_INFERENCER_RULE_H
#define FG_META_INFERENCER_RULE_H

#include "graph/revision.h"
#include "infer/bp/shaping/shaper.h"

/* One of the Inferencer's variables. It has one of the first three, unless it is relayed. */
typedef struct {
    double *values;          /* if it is a parameter or clamped: the rule's own copy */
    int feature;             /* if it is an input, and otherwise -1 */
    const fg_factor *factor; /* whose `of` it is, or NULL */

    const fg_variable *variable;
    int last_feature; /* the greatest that it follows, or -1 */
    bool read_live;   /* by a factor that follows a live feature */
} fg_rule_variable;

typedef struct {
    fg_shaper shaper;            /* first, so that a pointer to it is one to the rule */
    fg_rule_variable *variables; /* by id */
    uint32_t *same;              /* by id: the variable that stands for all relayed to it */
    size_t variable_count;
    uint32_t *order; /* of the variables that factors define */
    size_t step_count;
    uint32_t outputs[FG_CONTROL_COUNT]; /* the variable, if the shaper sets the control */
    bool learns;                        /* fg_rule_pull_back may be called */
} fg_edge_rule;

/* The rule borrows from the arena and from the graph. Refuses a graph that is no Inferencer. */
fg_status fg_rule_read(fg_context *context, const fg_graph *graph, fg_arena *arena,
                       fg_edge_rule *rule);

/* Whether a factor is about edges. Any other is about the parameters, and matters to training. */
bool fg_concerns_edges(const fg_edge_rule *rule, const fg_factor *factor);

/* evaluate.c. The first two are the shaper's. */
fg_status fg_rule_start(const fg_shaper *shaper, fg_context *context, size_t edge_count,
                        fg_arena *arena, void **state);
fg_status fg_rule_evaluate(void *state, const fg_edge_run *edges, bool live);

/* Given slopes in controls that are not live, by edge or NULL, adds to `gradients`, which is by
 * variable and NULL where none is wanted. */
fg_status fg_rule_pull_back(void *state, double *const slopes[FG_CONTROL_COUNT],
                            double *const *gradients);

#endif
