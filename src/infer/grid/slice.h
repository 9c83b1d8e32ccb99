/* Slices: some terms of a component that come from one plate, as a batch of their own, in which a
 * solver can fix nodes at values of its choosing. Nothing here depends on the rest of the plate. */
#ifndef FG_INFER_GRID_SLICE_H
#define FG_INFER_GRID_SLICE_H

#include "infer/terms/nodes.h"

/* The nodes behind one argument. */
typedef struct {
    const uint32_t *nodes; /* rows x span, FG_NOTHING where known; NULL if that is everywhere */
    size_t rows, span;     /* 1 row if all share their nodes; a span above 1 under by_state */
    uint32_t any;          /* one of them */
    double *fixed;         /* the operand's values, once the nodes have been fixed; or NULL */
} fg_wiring;

/* Sums over the slice's rows that belong in those over the plate's. */
typedef struct {
    fg_sums own, whole;
    size_t size;
} fg_account;

typedef struct {
    const fg_component *component;
    fg_plate *whole;
    const uint32_t *terms; /* for each row */
    fg_plate plate;        /* with the whole plate's form, if that has one; without adjoints */
    fg_wiring *wirings;    /* by argument */
    fg_account *accounts;
    size_t account_count;
} fg_slice;

typedef struct {
    fg_slice *items;
    size_t count;
} fg_slices;

/* A slice for each plate and each class of terms that has its bit in `classes`. With a NULL
 * class_of, all terms are of class 0. */
fg_status fg_make_slices(const fg_component *component, const uint8_t *class_of, unsigned classes,
                         fg_arena *arena, fg_slices *slices);

static inline uint32_t fg_wired_node(const fg_wiring *wiring, size_t row) {
    return wiring->nodes ? wiring->nodes[wiring->rows > 1 ? row * wiring->span : 0] : FG_NOTHING;
}

/* `places` gives, by node, where its whole value starts in a vector of values; or FG_NOTHING if it
 * stays unknown. An argument's nodes are all fixed, or none is. */
static inline bool fg_is_fixed(const fg_wiring *wiring, const uint32_t *places) {
    return wiring->nodes && places[wiring->any] != FG_NOTHING;
}

/* The kind and ports of the form that the slice would have. Reads no values. */
fg_status fg_probe_slice(const fg_slice *slice, const uint32_t *places, fg_arena *arena,
                         fg_form *form);

/* The argument over which that form is normalised, or -1. */
int fg_normalised_argument(const fg_form *form);

fg_status fg_fix_slice(fg_slice *slice, const uint32_t *places, fg_arena *arena);

/* The slice in its form, at these values. Fails with FG_INVALID where the factor has none. */
fg_status fg_lower_slice(const fg_slice *slice, const uint32_t *places, const double *values,
                         fg_arena *scratch, fg_plate *plate);

/* Gives the slice adjoints or gradients of its own, wherever the whole plate wants them. Settling
 * moves what has been added to them since, times the weight, to the whole plate. */
fg_status fg_open_accounts(fg_slice *slice, fg_arena *arena);
void fg_settle_accounts(const fg_slice *slice, double weight);

/* Fails with FG_POLARITY, for a factor that is zero for some values of its unknowns and has
 * parameters: the gradient of its density misses what moving that wall would do. */
fg_status fg_refuse_moving_wall(const fg_slice *slice);

#endif
