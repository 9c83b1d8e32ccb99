/* A discrete kernel. The chain rule peels one table off the wires' joint distribution for each
 * output, last first. */
#include <math.h>

#include "infer/queries/probes.h"
#include "meta/open/marginalise.h"

enum { MOST_ENTRIES = 1 << 26 };

/* Turns the joint over the first `count` pins into the last one's table, and gives the others'
 * joint. */
static double *peel(fg_kernel *kernel, const size_t *shape, size_t count, double *joint) {
    const size_t states = shape[count - 1];
    const size_t rows = fg_shape_size((int)count - 1, shape);
    double *sums = FG_ZEROS(kernel->arena, double, rows);
    for (size_t row = 0; sums && row < rows; row++) {
        double *probs = joint + row * states;
        for (size_t state = 0; state < states; state++) {
            sums[row] += probs[state];
        }
        for (size_t state = 0; state < states; state++) {
            probs[state] = sums[row] > 0 ? probs[state] / sums[row] : 1 / (double)states;
        }
    }
    fg_builder table = fg_build(kernel->arena, 4);
    fg_put(&table, "type", fg_text("table"));
    fg_put(&table, "of", kernel->pins[count - 1].there);
    fg_put(&table, "given", fg_list_pins(kernel, 0, count - 1, false));
    fg_put(&table, "probs", fg_tensor(joint, (int)count, shape));
    fg_push(&kernel->factors, fg_built_record(&table));
    return sums;
}

fg_status fg_tabulate_kernel(fg_kernel *kernel) {
    size_t *shape = FG_TAKE(kernel->arena, size_t, kernel->count);
    FG_TRY(kernel->arena->status);
    for (size_t i = 0; i < kernel->count; i++) {
        shape[i] = kernel->pins[i].variable->states;
    }
    const size_t entries = fg_shape_size((int)kernel->count, shape);
    if (entries > MOST_ENTRIES || kernel->count > FG_MAX_RANK) {
        return FG_FAIL(&kernel->context->error, FG_TOO_EXPENSIVE,
                       "a kernel's table may have %d entries and %d axes", MOST_ENTRIES,
                       FG_MAX_RANK);
    }
    FG_TRY(fg_spend(kernel->context, 20 * (double)entries));
    double *joint = FG_TAKE(kernel->arena, double, entries);
    FG_TRY(kernel->arena->status);
    fg_answer answer;
    FG_TRY(fg_count_joint(kernel->context, kernel->graph,
                          fg_list_pins(kernel, 0, kernel->count, true), shape, kernel->arena, joint,
                          &answer));
    FG_TRY(fg_require_exact(kernel, &answer));
    for (size_t count = kernel->count; count > kernel->input_count; count--) {
        joint = peel(kernel, shape, count, joint);
        FG_TRY(kernel->arena->status);
    }
    for (size_t i = 0; i < fg_shape_size((int)kernel->input_count, shape); i++) {
        joint[i] = log(joint[i]) + answer.log_z;
    }
    fg_add_weights(kernel, kernel->input_count, fg_tensor(joint, (int)kernel->input_count, shape));
    return kernel->arena->status;
}
