/* The rows of a relation whose switch is unknown, which every sweep weighs anew.
 *
 * They are kept in blocks, turned on their side as factors/mixture_kernel.h wants them. Where all
 * of a block's rows have one pool in some state, as in a mixture, they run through those kernels.
 */
#ifndef FG_INFER_VMP_SWITCHED_H
#define FG_INFER_VMP_SWITCHED_H

#include "factors/mixture_kernel.h"
#include "infer/vmp/pool.h"

/* One block of rows in one state. */
typedef struct {
    double *numbers;      /* a strip for log_scale, for each offset, and for a triangle's matrix */
    fg_rows_pool *common; /* the pool of all its rows, if they suit the kernels */
} fg_switched_sheet;

typedef struct {
    fg_context *context;
    size_t count, states, height;
    size_t strips, pitch;       /* of a sheet: how many, and how long each is */
    fg_rows_pool *const *pools; /* by row, then state */
    ptrdiff_t *entries; /* by row: the first of its switch, or -1 if it is not one of these */
    fg_switched_sheet *sheets; /* by block, then state */
    double *draft;             /* the numbers of the sheet that is being written */
    double *whiteners, *scratch;
    const fg_rows_pool **whitened; /* by state: the pool that its whitener is for */
} fg_switched;

/* Given the context, count, states, height and pools. `extra` is the widest triangle, or 0. */
fg_status fg_switched_init(fg_switched *s, size_t extra, fg_arena *arena);

/* Sheets are written in order: each one's rows are put, and then it is closed. */
void fg_switched_put(const fg_switched *s, size_t row, size_t entry, const fg_pool_shape *shape,
                     double log_scale, const double *offset, const double *matrix);
fg_status fg_switched_close(const fg_switched *s, size_t block, size_t state, fg_arena *arena);

/* Adds the rows to their pools. `probs` is by entry. */
fg_status fg_switched_gather(const fg_switched *s, const double *probs);

/* Adds E[log f] of the rows to their switches' fields. */
fg_status fg_switched_score(const fg_switched *s, double *fields);

#endif
