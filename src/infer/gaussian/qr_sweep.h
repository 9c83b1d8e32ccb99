/* Elimination by rotations, a clique at a time. A clique's triangle takes the rows of its terms and
 * the messages of its children, and its own message is the rows that start in its separator.
 *
 * Only messages are kept. An outward pass absorbs each clique again, which gives the same triangle
 * to the last bit. It all runs on the context's thread. */
#ifndef FG_INFER_GAUSSIAN_QR_SWEEP_H
#define FG_INFER_GAUSSIAN_QR_SWEEP_H

#include "infer/gaussian/reader.h"
#include "infer/gaussian/triangle.h"

typedef struct {
    struct fg_qr_message_row *rows;
    uint32_t count;
} fg_qr_message;

typedef struct {
    const fg_sparse *system;
    const fg_fronts *fronts;
    fg_arena *arena;
    fg_reader reader;
    fg_triangle triangle;
    fg_qr_message *messages; /* by clique */

    bool unweighted;              /* takes the rows' bare coefficients, all as hard rows */
    const bool *pinned;           /* by unknown: is held at zero; or NULL */
    const double *centre;         /* by unknown: is taken from x; or NULL */
    const double *damping, *pull; /* as in fg_sink */
    uint64_t noise; /* unless 0, the seed of a draw of the noise, which is added to the offsets */

    /* The tapes of a clique's terms and of its children's messages, and the longest so far. */
    fg_qr_tape term_tape, child_tape;
    fg_qr_tape longest_term_tape, longest_child_tape;
} fg_qr_sweep;

fg_status fg_qr_sweep_init(fg_qr_sweep *sweep, const fg_sparse *system, const fg_fronts *fronts,
                           fg_arena *arena);

/* Builds the triangle: from the terms in order, and then from the children in order. */
fg_status fg_qr_sweep_absorb(fg_qr_sweep *sweep, uint32_t clique);

/* Keeps the message of the clique that was last absorbed. A later sweep may overwrite it. */
fg_status fg_qr_sweep_send(fg_qr_sweep *sweep, uint32_t clique);

#endif
