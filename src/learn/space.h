/* The parameters of a graph, laid end to end as one vector of numbers, and the unconstrained
 * coordinates in which rules move them:
 *
 *     real        the value
 *     positive    its logarithm
 *     simplex     logits
 *     covariance  of the Cholesky factor L, log L[j][j] and L[i][j] / L[j][j]; none above those
 *
 * Those ratios are regression coefficients. Unlike L's own entries they need not follow a variance
 * as it shrinks, so a strong correlation makes no curved valley.
 *
 * A variance is kept above a floor that scales with the data, as a bound on its coordinate. For a
 * matrix that is the variance of each component given those before it. */
#ifndef FG_LEARN_SPACE_H
#define FG_LEARN_SPACE_H

#include "factors/optimiser.h"
#include "infer/start/survey.h"

/* One parameter. */
typedef struct fg_parameter_block {
    const fg_variable *variable;
    const fg_parameter *parameter;
    fg_optimiser optimiser;
    fg_meaning meaning;
    size_t first, size; /* in the vector */
    size_t side;        /* of a simplex's rows or a covariance's matrices; otherwise 1 */
    bool in_formula;    /* so nothing is known of its units */
    bool is_by_row;     /* an array whose elements a formula reads in different rows */
    bool moves;
    bool is_plain; /* real, with no bound and nothing frozen */
    bool is_tied;  /* by the attached Optimizer */
    bool has_closed_form;
    double pseudocount;
    const struct fg_parameter_block
        *biases;          /* of the weights of a first layer, if both move freely */
    const double *centre; /* and then the mean of its inputs */
} fg_parameter_block;

typedef struct {
    fg_parameter_block *blocks;
    size_t block_count, size;
    fg_parameter_block **block_of; /* by variable; NULL for the others */
    bool *frozen;                  /* each number, by a clamp or because its block does not move */
    double *typical;               /* see fg_typical_sizes */
    double *least, *most;          /* of each coordinate */
    double *scratch;
} fg_space;

/* NOLINTBEGIN(bugprone-macro-parentheses): it declares the name */
#define FG_EACH_BLOCK(block, space)                                                                \
    for (fg_parameter_block *block = (space)->blocks;                                              \
         block < (space)->blocks + (space)->block_count; block++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* The numbers that are constrained together: a row, a matrix, or one. */
static inline size_t fg_unit_of(const fg_parameter_block *block) {
    return block->variable->domain == FG_COVARIANCE ? block->side * block->side : block->side;
}

/* Lays out the graph's parameters. `names`, unless NULL, lists the only ones that may move. */
fg_status fg_space_new(fg_context *context, const fg_graph *graph, const fg_value *names,
                       fg_arena *arena, fg_space *space);

/* Finds the typical sizes and the floors, which no value that is already set will lie under. */
fg_status fg_space_measure(fg_space *space, fg_survey *survey);

/* A block's part of a vector, as the document of its variable. */
fg_value fg_block_value(fg_arena *arena, const fg_parameter_block *block, const double *numbers);

/* In what follows, all arrays are whole vectors, of which only the block's part is touched. */

/* The two arrays may be one. */
void fg_to_coordinates(const fg_parameter_block *block, const double *values, double *coordinates);

/* Moves the coordinates within their bounds first. Frozen values stay as they are. */
void fg_to_values(const fg_space *space, const fg_parameter_block *block, double *coordinates,
                  double *values);

/* The gradient with respect to the coordinates, from that with respect to the values. */
void fg_to_slopes(const fg_space *space, const fg_parameter_block *block, const double *values,
                  const double *gradient, double *slopes);

/* W x + b is W (x - mean) + (b + W mean). Where inputs lie far from zero, W and b can only move
 * together, along a narrow valley, so the default rule steps in W and b + W mean. These take slopes
 * to those coordinates and a step back from them, in place, for a block that has `biases`. */
void fg_centre_slopes(const fg_parameter_block *block, double *slopes);
void fg_uncentre_step(const fg_parameter_block *block, double *step);

/* The least variance of number i, which is on a diagonal, in a block of variances or precisions. */
double fg_variance_floor(const fg_space *space, const fg_parameter_block *block, size_t i);

/* Overwrites an n x n matrix with a Cholesky factor whose squared diagonal is at least `least`,
 * which has n numbers or is NULL. Returns whether any had to be raised. */
bool fg_floored_cholesky(size_t n, const double *least, double *matrix);

bool fg_is_floored(const fg_space *space, const fg_parameter_block *block, const double *values,
                   double *coordinates);

#endif
