/* The forward and backward passes of a perceptron. The outputs of a layer, and their gradients,
 * have their rows padded to whole vectors; no product reads the padding, so it never reaches a
 * result. */
#include <string.h>

#include "base/memory.h"
#include "factors/perceptron.h"
#include "math/block.h"
#include "math/dense.h"

enum { BLOCK = 128 }; /* rows */

typedef struct fg_layer_pass {
    fg_layer layer;
    size_t stride;       /* the outputs, padded */
    fg_block_view below; /* the inputs of every row */
    double *forward;     /* (inputs + 1) x stride: the weights transposed, and then the biases */
    double *outputs;     /* of every row, after any activation */
} layer_pass;

/* c (rows x columns) = start + a b, where the start is c itself or one row for all. */
static void multiply(fg_isa isa, size_t rows, size_t columns, size_t depth, fg_block_view a,
                     fg_block_view b, double *start, fg_block c) {
    FG_KERNELS_FOR(fg_blocks, isa)
        ->multiply_onto(rows, columns, depth, 1, a, (fg_block){(double *)b.data, b.down},
                        (fg_block){start, start == c.data ? c.stride : 0}, c);
}

static fg_block_view from_row(fg_block_view view, size_t row) {
    return (fg_block_view){view.data + row * view.down, view.down, view.across};
}

static double work_of(const fg_layer *layer, size_t rows) {
    return 300 + (double)(rows * layer->outputs) * (1 + (double)layer->inputs / 16);
}

/* Forward */

/* The inputs side by side. A lone one that is packed already is not copied. */
static const double *join_inputs(const fg_batch *batch, int inputs, size_t width, fg_arena *arena) {
    const fg_input first = fg_input_of(batch, inputs, 0);
    if (first.size == width && first.values.stride == width) {
        return first.values.data;
    }
    double *joined = FG_TAKE(arena, double, fg_multiply_sizes(batch->count, width));
    size_t column = 0;
    for (int i = 0; joined && column < width; i++) {
        const fg_input input = fg_input_of(batch, inputs, i);
        for (size_t row = 0; row < batch->count; row++) {
            memcpy(joined + row * width + column, fg_row(input.values, row),
                   input.size * sizeof *joined);
        }
        column += input.size;
    }
    return joined;
}

static layer_pass open_layer(fg_layer layer, fg_block_view below, size_t count, fg_arena *arena) {
    const size_t stride = fg_padded(layer.outputs);
    const layer_pass pass = {layer, stride, below,
                             FG_ZEROS(arena, double, (layer.inputs + 1) * stride),
                             FG_TAKE(arena, double, fg_multiply_sizes(count, stride))};
    for (size_t j = 0; pass.forward && j < layer.inputs; j++) {
#pragma GCC unroll 4
        for (size_t i = 0; i < layer.outputs; i++) {
            pass.forward[j * stride + i] = layer.weights.values.data[i * layer.inputs + j];
        }
    }
    if (pass.forward && layer.biases.argument) {
        memcpy(pass.forward + layer.inputs * stride, layer.biases.values.data,
               layer.outputs * sizeof(double));
    }
    return pass;
}

static fg_status run_block(fg_context *context, const fg_perceptron *p, size_t first, size_t rows) {
    const fg_perceptron_kernels *kernels = FG_KERNELS_FOR(fg_perceptron, context->isa);
    const layer_pass *last = &p->passes[p->layer_count - 1];
    for (const layer_pass *pass = p->passes; pass <= last; pass++) {
        const fg_layer *layer = &pass->layer;
        double *block = pass->outputs + first * pass->stride;
        FG_TRY(fg_spend(context, work_of(layer, rows)));
        multiply(context->isa, rows, pass->stride, layer->inputs, from_row(pass->below, first),
                 (fg_block_view){pass->forward, pass->stride, 1},
                 pass->forward + layer->inputs * pass->stride, (fg_block){block, pass->stride});
        if (pass < last) {
            kernels->activate(p->activation, rows * pass->stride, block);
        }
    }
    const size_t width = last->layer.outputs;
    kernels->copy_rows(rows, width, last->outputs + first * last->stride, last->stride, 1,
                       p->outputs + first * width, width);
    return FG_OK;
}

fg_status fg_perceptron_run(fg_context *context, const fg_batch *batch, int inputs, fg_arena *arena,
                            fg_perceptron **perceptron) {
    const fg_factor *factor = batch->factor;
    const fg_argument *activation = fg_argument_of(factor, inputs + FG_ACTIVATION_AFTER);
    const size_t count = fg_layer_count(factor, inputs);
    size_t width = fg_input_width(factor, inputs);
    FG_TRY(fg_spend(context, (double)batch->count * (double)width));
    fg_perceptron *p = *perceptron = FG_TAKE(arena, fg_perceptron, 1);
    layer_pass *passes = FG_TAKE(arena, layer_pass, count);
    fg_block_view below = {join_inputs(batch, inputs, width, arena), width, 1};
    FG_TRY(arena->status);
    for (size_t k = 0; k < count; k++) {
        const fg_layer layer = fg_layer_at(batch, inputs, k, width);
        FG_TRY(fg_spend(context, 2 * (double)layer.weights.size));
        passes[k] = open_layer(layer, below, batch->count, arena);
        below = (fg_block_view){passes[k].outputs, passes[k].stride, 1};
        width = layer.outputs;
    }
    *p = (fg_perceptron){
        *batch, inputs, activation ? (fg_activation)activation->word : FG_TANH,
        passes, count,  FG_TAKE(arena, double, fg_multiply_sizes(batch->count, width))};
    FG_TRY(arena->status);
    for (size_t first = 0; first < batch->count; first += BLOCK) {
        FG_TRY(run_block(context, p, first, fg_min_size(BLOCK, batch->count - first)));
    }
    return fg_all_finite(batch->count * width, p->outputs)
               ? FG_OK
               : fg_refuse_channel(&context->error, factor, inputs + FG_WEIGHTS_AFTER,
                                   "gives an output that is not finite");
}

/* Backward */

static bool inputs_want_gradients(const fg_perceptron *p) {
    bool wanted = false;
    for (int i = 0; i < fg_arguments_in(p->batch.factor, p->inputs); i++) {
        wanted |= fg_input_of(&p->batch, p->inputs, i).gradient.data != NULL;
    }
    return wanted;
}

/* `deltas` is the gradient of a block's outputs, before the activation. */
static void credit_layer(fg_isa isa, const layer_pass *pass, size_t first, size_t rows,
                         const double *deltas) {
    const fg_layer *layer = &pass->layer;
    double *d_weights = layer->weights.gradient.data;
    if (d_weights) {
        multiply(isa, layer->outputs, layer->inputs, rows, (fg_block_view){deltas, 1, pass->stride},
                 from_row(pass->below, first), d_weights, (fg_block){d_weights, layer->inputs});
    }
    if (layer->biases.gradient.data) {
        FG_KERNELS_FOR(fg_perceptron, isa)
            ->add_rows(rows, layer->outputs, deltas, pass->stride, layer->biases.gradient.data);
    }
}

/* The gradient of a block's inputs is followed by a row of zeros, from which its sums start. */
static void pull_back_layer(fg_isa isa, const layer_pass *pass, size_t rows, const double *deltas,
                            double *d_inputs) {
    const fg_layer *layer = &pass->layer;
    const fg_block to = {d_inputs, fg_padded(layer->inputs)};
    double *zeros = fg_block_row(to, rows);
    fg_fill(layer->inputs, 0, zeros);
    multiply(isa, rows, layer->inputs, layer->outputs, (fg_block_view){deltas, pass->stride, 1},
             (fg_block_view){layer->weights.values.data, layer->inputs, 1}, zeros, to);
}

static void credit_inputs(const fg_perceptron *p, size_t first, size_t rows,
                          const double *d_inputs) {
    const size_t stride = fg_padded(p->passes->layer.inputs);
    for (int i = 0; i < fg_arguments_in(p->batch.factor, p->inputs); i++) {
        const fg_input input = fg_input_of(&p->batch, p->inputs, i);
        for (size_t row = 0; input.gradient.data && row < rows; row++) {
            fg_axpy(input.size, 1, d_inputs + row * stride,
                    fg_sum_row(input.gradient, first + row));
        }
        d_inputs += input.size;
    }
}

/* deltas[k] is room for the gradient of layer k's inputs, and deltas[k + 1] for its outputs'. */
static fg_status pull_back_block(fg_context *context, const fg_perceptron *p, size_t first,
                                 size_t rows, double *const *deltas) {
    for (size_t k = p->layer_count; k-- > 0;) {
        const layer_pass *pass = &p->passes[k];
        FG_TRY(fg_spend(context, 2 * work_of(&pass->layer, rows)));
        credit_layer(context->isa, pass, first, rows, deltas[k + 1]);
        if (deltas[k]) {
            pull_back_layer(context->isa, pass, rows, deltas[k + 1], deltas[k]);
        }
        if (k > 0) {
            FG_KERNELS_FOR(fg_perceptron, context->isa)
                ->pull_back(p->activation, rows * pass->below.down,
                            from_row(pass->below, first).data, deltas[k]);
        }
    }
    if (deltas[0]) {
        credit_inputs(p, first, rows, deltas[0]);
    }
    return FG_OK;
}

fg_status fg_perceptron_pull_back(fg_context *context, const fg_perceptron *p, double scale,
                                  const double *d_outputs, fg_arena *scratch) {
    const layer_pass *last = &p->passes[p->layer_count - 1];
    const size_t width = last->layer.outputs;
    const size_t room = fg_min_size(BLOCK, p->batch.count) + 1;
    double **deltas = FG_ZEROS(scratch, double *, p->layer_count + 1);
    for (size_t k = !inputs_want_gradients(p); deltas && k <= p->layer_count; k++) {
        const size_t stride = fg_padded(k < p->layer_count ? p->passes[k].layer.inputs : width);
        deltas[k] = FG_ZEROS(scratch, double, room *stride);
    }
    FG_TRY(scratch->status);
    for (size_t first = 0; first < p->batch.count; first += BLOCK) {
        const size_t rows = fg_min_size(BLOCK, p->batch.count - first);
        FG_KERNELS_FOR(fg_perceptron, context->isa)
            ->copy_rows(rows, width, d_outputs + first * width, width, scale,
                        deltas[p->layer_count], last->stride);
        FG_TRY(pull_back_block(context, p, first, rows, deltas));
    }
    return FG_OK;
}
