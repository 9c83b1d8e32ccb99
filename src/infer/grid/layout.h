/* Which of a component's nodes go on the grid: as few as will leave every factor with a form, so
 * that an exact solver can take the rest at each point. Or else just its hyperparameters. */
#ifndef FG_INFER_GRID_LAYOUT_H
#define FG_INFER_GRID_LAYOUT_H

#include "infer/grid/integrand.h"
#include "infer/grid/slice.h"

typedef enum {
    FG_TERM_DIRECT,     /* all its nodes are on the grid */
    FG_TERM_REPEATED,   /* likewise, and an earlier one is just the same */
    FG_TERM_COUPLED,    /* some are not */
    FG_TERM_PREDICTIVE, /* it sums to one over a node that nothing else touches, which is wanted */
    FG_TERM_FORECAST,   /* likewise, and that is the one port of its table, and its one node off the
                           grid */
    FG_TERM_IDLE,       /* it sums to one over such a node, and nothing is wanted of it */
    FG_TERM_CLASSES,
} fg_term_class;

enum { FG_MANY_SIBLINGS = 32, FG_MOST_SAMPLED = 64 };

typedef struct {
    bool is_nested;  /* just the hyperparameters */
    bool is_sampled; /* the points are drawn, so their coordinates need not be few */
} fg_grid_choice;

typedef struct {
    const fg_component *component;
    fg_slices slices; /* of all the terms, with nothing fixed */
    uint32_t *places; /* by node, as in slice.h */
    uint32_t *nodes;  /* on the grid, in the order of their axes; free to be permuted */
    int node_count, dimension;
    bool is_nested;    /* the rest needs a solver that takes terms without a form */
    bool has_accounts; /* energies or adjoints are wanted */
    size_t funnel;     /* the most numbers on the grid whose noise is on it too, in one slice */
    double siblings;   /* about how many components like this one its plates hold */
    uint8_t *class_of;
    size_t class_sizes[FG_TERM_CLASSES];
    uint32_t *copies;             /* by term: how many others repeat it */
    bool *is_count, *is_forecast; /* by node */
} fg_grid_layout;

/* FG_DECLINED if there are no such nodes, or if they need more coordinates than FG_MOST_AXES, or
 * than FG_MOST_SAMPLED where they are sampled. */
fg_status fg_lay_out_grid(const fg_component *component, fg_grid_choice choice, fg_arena *arena,
                          fg_grid_layout *layout);

/* The same but for its repeats (repeats.h), which take a pass over all the data to find. */
fg_status fg_outline_grid(const fg_component *component, fg_grid_choice choice, fg_arena *arena,
                          fg_grid_layout *layout);

/* So much that the joint mode is near the mass, and the posterior nearly Gaussian about it. */
bool fg_has_much_data(const fg_grid_layout *layout);

/* But for the coupled terms, whose work their remainder knows. */
double fg_work_per_point(const fg_grid_layout *layout);

#endif
