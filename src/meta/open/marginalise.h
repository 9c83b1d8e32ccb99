/* The one operation on open models that integrates: it sums the latent variables out. */
#ifndef FG_META_MARGINALISE_H
#define FG_META_MARGINALISE_H

#include "factord/open.h"

/* The pure model with the same wires and the same kernel, at the parameters' present values. It has
 * a factor for each output element, given the inputs and the outputs before it, and a potential if
 * the kernel is not normalised. The wires must all be discrete, or the model linear-Gaussian. */
fg_status fg_marginalise(fg_context *context, const fg_graph *graph, fg_arena *scratch,
                         const fg_graph **pure);

/* The rest is private to this folder. */

/* One element of a wire. */
typedef struct {
    const fg_variable *variable;
    fg_value here, there; /* references to it, in the model and in its kernel */
    size_t first;         /* its place among the numbers of all the elements */
    const fg_reference *wire;
    const char *wire_name; /* in the kernel */
} fg_pin;

typedef struct {
    fg_context *context;
    fg_arena *arena;
    const fg_graph *graph;
    fg_pin *pins;  /* of distinct wires; the inputs' come first */
    size_t *sizes; /* by pin: its numbers */
    size_t count, input_count;
    size_t size, input_size; /* numbers */
    fg_builder factors;
} fg_kernel;

/* These add the factors. */
fg_status fg_tabulate_kernel(fg_kernel *kernel);
fg_status fg_regress_kernel(fg_kernel *kernel);

/* References to the first `count` pins. */
fg_value fg_list_pins(const fg_kernel *kernel, size_t first, size_t count, bool in_model);

/* A potential on the first `count` pins, unless it is 1 throughout. */
void fg_add_weights(fg_kernel *kernel, size_t count, fg_value log_values);

/* Refuses an answer that is approximate, or has no normaliser. */
fg_status fg_require_exact(const fg_kernel *kernel, const fg_answer *answer);

#endif
