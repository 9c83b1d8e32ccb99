/* Linear plates whose rows are alike: they share their matrices and their noise, and no unknown.
 * Factor analysis is such a model, and so, with no unknowns at all, is a regression.
 *
 * The plates are stacked into one residual r = M x - offset. With T whitening its noise and W the
 * columns of T M that are unknown, the factorisation W = Q R serves every row that has the same
 * gaps. For c = offset - M (x where it is known), and Q' T split after W's width into G0 and K:
 *
 *     E[x] = G c, with G = inverse(R) G0        Cov(x) = inverse(R' R)
 *     the misfit is K c                         D = K' K, and u = -D c (form.h)
 *
 * Nothing is subtracted to get D, so stiff noise costs no digits. Private to this folder. */
#ifndef FG_INFER_ALIKE_STACK_H
#define FG_INFER_ALIKE_STACK_H

#include "infer/component.h"
#include "math/block.h"

/* One port of one plate. */
typedef struct {
    const fg_piece *piece;
    int port;
    size_t top, column; /* its place in M; all plates have their `state` in the same columns */
    size_t size;
    fg_rows values;
    bool repeats; /* an earlier one has the same columns */
    bool may_be_unknown;
} alike_port;

/* Whether its columns may hold unknowns that no earlier port has. */
static inline bool alike_brings_unknowns(const alike_port *port) {
    return port->may_be_unknown && !port->repeats;
}

typedef struct {
    fg_context *context;
    const fg_piece *pieces;
    size_t piece_count;
    alike_port *ports;
    size_t port_count;
    size_t height, width;
    fg_block matrix;    /* M transposed */
    fg_block whitened;  /* T M */
    fg_block transform; /* T */
    double log_det;     /* of T */

    /* For the gaps that were last factorised */
    size_t unknown_count;
    size_t *unknowns; /* columns of M */
    fg_block tableau; /* G above K, and R to their right */
    fg_block solving; /* G above K, transposed */
    double *cov;      /* packed */
    double log_scale; /* a row's log Z, but for its misfit */
    double *scratch;
} alike_stack;

/* Zeros, with padded rows. A failure shows in the arena. */
fg_block fg_alike_block(fg_arena *arena, size_t rows, size_t columns);

/* Declines plates whose rows differ, or whose noise is singular. */
fg_status fg_alike_stack(fg_context *context, const fg_piece *pieces, size_t count, fg_arena *arena,
                         alike_stack *stack);

/* For the gaps of this row. Declines if they are undetermined, or too nearly so. */
fg_status fg_alike_factorise(alike_stack *stack, size_t row);

#endif
