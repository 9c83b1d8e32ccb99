/* A pool: rows of a Gaussian relation that share their real nodes and their noise, summed up.
 *
 * Each row has the residual r = matrix x - offset, in units where its precision is the parameter's
 * P, or the identity. The pool keeps a few rows and a scatter that have the same weighted sum of
 * r r' for every x, so a sweep's work on it does not grow with the data. If the rows share their
 * matrix that is the mean offset; single equations that do not are rotated into a triangle. */
#ifndef FG_INFER_VMP_POOL_H
#define FG_INFER_VMP_POOL_H

#include "infer/vmp/conjugate.h"

typedef enum {
    FG_POOL_FIXED,    /* each row has weight 1 */
    FG_POOL_SWITCHED, /* each has the probability of its switch's state */
    FG_POOL_BARREN,   /* one row, which carries a prediction on to its child */
    FG_POOL_LEAF,     /* no rows: it is there for the moments of x */
} fg_pool_kind;

typedef struct {
    fg_pool_kind kind;
    bool is_triangle;
    size_t height, width;
    uint32_t node_count;
    const uint32_t *nodes;     /* x is their unknown components */
    const fg_conjugate *noise; /* or NULL */
    size_t block;              /* its first */
    bool is_diagonal;          /* each component of r has a block of its own */
} fg_pool_shape;

typedef struct fg_rows_pool {
    fg_pool_shape shape;
    struct fg_rows_pool *next;
    double weight;
    double log_scale; /* of fixed rows: the sum of their densities' known constants */
    double *matrix, *offset, *scatter;

    double *precision; /* E[P] */
    double log_det;    /* E[log|P|] */
    double *transform; /* makes the rows standard normal */

    double *mean, *cov; /* of x */
    double *misfit;     /* E[sum of r r'], less the scatter */
    double *fitted;     /* E[matrix x] */
    double blur;        /* tr(E[P] Cov(matrix x)) */
} fg_rows_pool;

/* The numbers of scratch that the functions below take. */
static inline size_t fg_pool_scratch(size_t height, size_t width) {
    return (3 * height + 1) * (height + width + 1);
}

/* An empty pool, or NULL. `matrix` is the one that its rows will share, if they do. */
fg_rows_pool *fg_rows_pool_new(const fg_pool_shape *shape, const double *matrix, fg_arena *arena);
bool fg_pool_takes(const fg_rows_pool *pool, const fg_pool_shape *shape, const double *matrix);

void fg_pool_clear(fg_rows_pool *pool);
void fg_pool_absorb(fg_rows_pool *pool, double weight, const double *matrix, const double *offset,
                    double *scratch);

/* Sets `precision` and `log_det` from the parameter's belief, and `blur` from those. */
void fg_pool_read_noise(fg_rows_pool *pool, double *scratch);

/* E[inverse(P)]. Where that is infinite it gives inverse(E[P]), and returns false. */
bool fg_pool_predict_noise(const fg_rows_pool *pool, double *cov);

/* inverse(P), for a draw of the parameter's variable. */
void fg_pool_drawn_noise(const fg_rows_pool *pool, const double *drawn, double *scratch,
                         double *cov);

/* The number of rows that it stands as: a triangle leaves out those that are empty, all but one. */
size_t fg_pool_height(const fg_rows_pool *pool);

/* Sets `transform`. */
void fg_pool_whiten(fg_rows_pool *pool, double *scratch);

/* With new moments of x: sets `misfit` and `fitted`. Returns what the bound must add to log Z of a
 * system, to take the pool's rows out of it again. */
double fg_pool_observe(fg_rows_pool *pool, double *scratch);

/* The next three are for the block of the noise that starts at a row. The first gives its natural
 * parameters. */
const double *fg_pool_noise_at(const fg_rows_pool *pool, size_t row);

/* Of the eigenvalues of the covariance of its whitened rows: how far those determine themselves. */
typedef struct {
    double sum, squares;
} fg_leverage;
fg_leverage fg_pool_leverage(const fg_rows_pool *pool, size_t row, double *scratch);

/* Leaves this share of its precision in `transform`. */
void fg_pool_weaken(fg_rows_pool *pool, size_t row, double share);

/* Adds Cov(matrix x), for any matrix of the pool's shape. `scratch` is left with matrix Cov(x). */
void fg_pool_add_blur(const fg_rows_pool *pool, const double *matrix, double *scratch, double *sum);

/* Adds the rows' statistics to what the parameter has gathered. */
void fg_pool_tell_noise(const fg_rows_pool *pool);

/* E[log f], summed over the rows of a fixed pool. */
double fg_pool_bound(const fg_rows_pool *pool);

#endif
