/* The system that has a multiplier for each of another's hard rows: see multipliers.h. Its terms
 * are the other's. So are its first nodes, and after them comes one for each term that has hard
 * rows. */
#ifndef FG_INFER_GAUSSIAN_AUGMENTED_H
#define FG_INFER_GAUSSIAN_AUGMENTED_H

#include "infer/gaussian/reader.h"

typedef struct {
    const fg_sparse *outer;
    fg_reader reader; /* of the outer system */
    fg_network network;
    const fg_sparse_plan *plan; /* a reference, or NULL */
    fg_sparse *system;

    uint32_t *first_hard; /* by term, and one more: its first multiplier */
    double *scales;       /* by multiplier */

    /* By outer unknown. */
    double *precisions; /* what the soft rows give it by themselves, or a stand-in for that */
    bool *fixed;        /* a hard row has it alone */
} fg_augmented;

/* Leaves `system` NULL if it would cost more than rotations. Whatever the status, release `plan`.
 */
fg_status fg_augment(const fg_sparse *outer, fg_arena *arena, fg_augmented *augmented);

#endif
