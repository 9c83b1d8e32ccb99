/* Linear relations: what `prior`, `gaussian` and `constraint` have in common, the density
 *
 *     N(sum over products of sign A x - offset; 0, noise).
 *
 * It is linear in whichever of A and x is unknown, and in the offset, so each of those may be
 * inferred. With both of a product unknown, or the noise, it has no linear form. */
#ifndef FG_FACTORS_LINEAR_H
#define FG_FACTORS_LINEAR_H

#include "factors/noise.h"

typedef struct {
    fg_input matrix; /* empty: the identity */
    fg_input vector;
    double sign;
} fg_product;

typedef struct {
    fg_batch batch;
    bool directed; /* the first product is the child, by itself */
    bool borrows;  /* its form may have negated ports */
    fg_product *products;
    int product_count;
    fg_input offset; /* empty: zero */
    fg_noise noise;  /* its height is the relation's */
    fg_rows states;  /* of its switch, which chose the inputs that are `by_state` */
} fg_linear;

/* The channels that hold a relation's parts, or -1 for those that a type lacks. With a child, the
 * products are subtracted from it. */
typedef struct {
    int child, vectors, matrices, offset, cov, precision;
} fg_linear_channels;

/* Reads a batch as a relation. Inputs that are `by_state` are those of the given state. */
fg_status fg_linear_read(const fg_batch *batch, const fg_linear_channels *channels, size_t state,
                         fg_arena *arena, fg_linear **linear);

/* The duty `stream` (graph/factor.h), for a relation with no switch. */
fg_status fg_linear_borrow(fg_context *context, const fg_batch *batch,
                           const fg_linear_channels *channels, fg_arena *arena, fg_form *form);

fg_layout fg_product_layout(const fg_linear *linear, const fg_product *product);
fg_layout fg_offset_layout(const fg_linear *linear);

/* A relation's form has one port for each product, in order, and then one for the offset if that is
 * unknown. It keeps the relation as its `working`. */
fg_status fg_linear_form(fg_context *context, fg_linear *linear, fg_arena *arena, fg_form *form);

/* The three duties of a factor type (graph/factor.h). */
fg_status fg_linear_check(fg_context *context, const fg_factor *factor,
                          const fg_linear_channels *channels, size_t states);
fg_status fg_linear_lower(fg_context *context, const fg_batch *batch,
                          const fg_linear_channels *channels, fg_arena *arena, fg_form *form);
fg_status fg_linear_pull_back(fg_context *context, const fg_batch *batch, const fg_form *form,
                              fg_arena *scratch);

/* Adds to the gradients of the known values that enter any linear form as ports. */
fg_status fg_pull_back_ports(fg_context *context, const fg_batch *batch, const fg_form *form);

#endif
