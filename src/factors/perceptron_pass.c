/* The forward and backward passes of a perceptron. The outputs of a layer, and their gradients,
 * have their rows padded to whole vectors; no product reads the padding, so it never reaches a
 * result. The rows are dealt out to parts, by their work alone, and each part sums its own share of
 * the gradients. */
#include <string.h>

#include "base/memory.h"
#include "base/parallel.h"
#include "factors/perceptron.h"
#include "math/block.h"
#include "math/dense.h"

enum {
    BLOCK = 128, /* rows */
    MOST_PARTS = 8,
    ROWS_FOR_SUMS = 32, /* cost some four times as much as a part's own sums of the gradients */
};

/* In fg_spend's units: the least that is worth a part, and the most that one does at a time. */
static const double LEAST_WORK = 5e4;
static const double MOST_WORK = 2e6;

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

/* Dealing out the rows */

typedef struct dealer {
    const fg_perceptron *perceptron;
    fg_isa isa;
    void (*do_block)(const struct dealer *dealer, size_t part, size_t first, size_t rows);
    double work; /* of a row */
    size_t parts;
    size_t first, share; /* of the rows in this round, and how many each part has */

    /* Backward */
    const double *d_outputs;
    double scale;
    struct layer_sums *sums; /* by part, and then by layer, with one more for the last deltas */
} dealer;

static dealer dealer_for(const fg_context *context, const fg_perceptron *p, double passes) {
    dealer d = {.perceptron = p, .isa = context->isa};
    for (size_t k = 0; k < p->layer_count; k++) {
        const fg_layer *layer = &p->passes[k].layer;
        d.work += passes * (double)layer->outputs * (1 + (double)layer->inputs / 16);
    }
    /* The more parts there are, the less likely that another finds a core, so the more rows each
     * needs. */
    d.parts = 1;
    for (size_t parts = 2;
         parts <= MOST_PARTS && p->batch.count >= ROWS_FOR_SUMS * parts * (parts - 1) &&
         d.work * (double)p->batch.count >= (double)parts * LEAST_WORK;
         parts *= 2) {
        d.parts = parts;
    }
    return d;
}

static void do_share(void *user, size_t part, int lane) {
    (void)lane;
    const dealer *d = user;
    const size_t end = fg_min_size(d->perceptron->batch.count, d->first + (part + 1) * d->share);
    for (size_t first = d->first + part * d->share; first < end; first += BLOCK) {
        d->do_block(d, part, first, fg_min_size(BLOCK, end - first));
    }
}

static fg_status deal(fg_context *context, dealer *d) {
    const size_t count = d->perceptron->batch.count;
    d->share =
        fg_min_size((count + d->parts - 1) / d->parts, BLOCK + (size_t)(MOST_WORK / d->work));
    for (d->first = 0; d->first < count; d->first += d->parts * d->share) {
        FG_TRY(fg_spend(context, 500 + d->work * (double)(d->parts * d->share)));
        fg_parallel(context, d->parts, do_share, d);
    }
    return FG_OK;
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

static layer_pass open_layer(fg_isa isa, fg_layer layer, fg_block_view below, size_t count,
                             fg_arena *arena) {
    const size_t stride = fg_padded(layer.outputs);
    const layer_pass pass = {layer, stride, below,
                             FG_TAKE(arena, double, (layer.inputs + 1) * stride),
                             FG_TAKE(arena, double, fg_multiply_sizes(count, stride))};
    if (!pass.forward) {
        return pass;
    }
    FG_KERNELS_FOR(fg_perceptron, isa)
        ->transpose(layer.outputs, layer.inputs, layer.weights.values.data, pass.forward, stride);
    double *biases = pass.forward + layer.inputs * stride;
    fg_fill(stride, 0, biases);
    if (layer.biases.argument) {
        memcpy(biases, layer.biases.values.data, layer.outputs * sizeof *biases);
    }
    return pass;
}

static void run_block(const dealer *d, size_t part, size_t first, size_t rows) {
    (void)part;
    const fg_perceptron *p = d->perceptron;
    const fg_perceptron_kernels *kernels = FG_KERNELS_FOR(fg_perceptron, d->isa);
    const layer_pass *last = &p->passes[p->layer_count - 1];
    for (const layer_pass *pass = p->passes; pass <= last; pass++) {
        const fg_layer *layer = &pass->layer;
        double *block = pass->outputs + first * pass->stride;
        multiply(d->isa, rows, pass->stride, layer->inputs, from_row(pass->below, first),
                 (fg_block_view){pass->forward, pass->stride, 1},
                 pass->forward + layer->inputs * pass->stride, (fg_block){block, pass->stride});
        if (pass < last) {
            kernels->activate(p->activation, rows * pass->stride, block);
        }
    }
    const size_t width = last->layer.outputs;
    kernels->copy_rows(rows, width, last->outputs + first * last->stride, last->stride, 1,
                       p->outputs + first * width, width);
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
        passes[k] = open_layer(context->isa, layer, below, batch->count, arena);
        below = (fg_block_view){passes[k].outputs, passes[k].stride, 1};
        width = layer.outputs;
    }
    *p = (fg_perceptron){
        *batch, inputs, activation ? (fg_activation)activation->word : FG_TANH,
        passes, count,  FG_TAKE(arena, double, fg_multiply_sizes(batch->count, width))};
    FG_TRY(arena->status);
    dealer d = dealer_for(context, p, 1);
    d.do_block = run_block;
    FG_TRY(deal(context, &d));
    return fg_all_finite(batch->count * width, p->outputs)
               ? FG_OK
               : fg_refuse_channel(&context->error, factor, inputs + FG_WEIGHTS_AFTER,
                                   "gives an output that is not finite");
}

/* Backward */

/* One part's room for one layer. Each is NULL if it is not wanted. */
typedef struct layer_sums {
    double *d_inputs; /* of a block */
    double *d_weights, *d_biases;
} layer_sums;

/* `deltas` is the gradient of a block's outputs, before the activation. */
static void credit_layer(fg_isa isa, const layer_pass *pass, size_t first, size_t rows,
                         const double *deltas, const layer_sums *sums) {
    const fg_layer *layer = &pass->layer;
    if (sums->d_weights) {
        multiply(isa, layer->outputs, layer->inputs, rows, (fg_block_view){deltas, 1, pass->stride},
                 from_row(pass->below, first), sums->d_weights,
                 (fg_block){sums->d_weights, layer->inputs});
    }
    if (sums->d_biases) {
        FG_KERNELS_FOR(fg_perceptron, isa)
            ->add_rows(rows, layer->outputs, deltas, pass->stride, sums->d_biases);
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

static void pull_back_block(const dealer *d, size_t part, size_t first, size_t rows) {
    const fg_perceptron *p = d->perceptron;
    const fg_perceptron_kernels *kernels = FG_KERNELS_FOR(fg_perceptron, d->isa);
    const layer_sums *sums = d->sums + part * (p->layer_count + 1);
    const layer_pass *last = &p->passes[p->layer_count - 1];
    const size_t width = last->layer.outputs;
    kernels->copy_rows(rows, width, d->d_outputs + first * width, width, d->scale,
                       sums[p->layer_count].d_inputs, last->stride);
    for (size_t k = p->layer_count; k-- > 0;) {
        const layer_pass *pass = &p->passes[k];
        credit_layer(d->isa, pass, first, rows, sums[k + 1].d_inputs, &sums[k]);
        if (sums[k].d_inputs) {
            pull_back_layer(d->isa, pass, rows, sums[k + 1].d_inputs, sums[k].d_inputs);
        }
        if (k > 0) {
            kernels->pull_back(p->activation, rows * pass->below.down,
                               from_row(pass->below, first).data, sums[k].d_inputs);
        }
    }
    if (sums->d_inputs) {
        credit_inputs(p, first, rows, sums->d_inputs);
    }
}

/* The first part adds to the gradient itself. */
static double *sums_for(const fg_input *input, size_t part, fg_arena *scratch) {
    return part > 0 && input->gradient.data ? FG_ZEROS(scratch, double, input->size)
                                            : input->gradient.data;
}

static void make_room(const fg_perceptron *p, bool for_inputs, size_t part, fg_arena *scratch,
                      layer_sums *sums) {
    const size_t rows = fg_min_size(BLOCK, p->batch.count) + 1;
    for (size_t k = 0; k < p->layer_count; k++) {
        const fg_layer *layer = &p->passes[k].layer;
        sums[k].d_weights = sums_for(&layer->weights, part, scratch);
        sums[k].d_biases = sums_for(&layer->biases, part, scratch);
        sums[k + 1].d_inputs = FG_ZEROS(scratch, double, rows * p->passes[k].stride);
    }
    if (for_inputs) {
        sums->d_inputs = FG_ZEROS(scratch, double, rows *fg_padded(p->passes->layer.inputs));
    }
}

static void add_part(const fg_input *input, const double *sums) {
    if (sums) {
        fg_axpy(input->size, 1, sums, input->gradient.data);
    }
}

fg_status fg_perceptron_pull_back(fg_context *context, const fg_perceptron *p, double scale,
                                  const double *d_outputs, fg_arena *scratch) {
    dealer d = dealer_for(context, p, 2);
    bool for_inputs = false;
    for (int i = 0; i < fg_arguments_in(p->batch.factor, p->inputs); i++) {
        const fg_sums gradient = fg_input_of(&p->batch, p->inputs, i).gradient;
        for_inputs |= gradient.data != NULL;
        if (gradient.data && (gradient.stride == 0 || i > 0)) {
            d.parts = 1; /* two rows might add to one number */
        }
    }
    const size_t each = p->layer_count + 1;
    d.do_block = pull_back_block;
    d.d_outputs = d_outputs;
    d.scale = scale;
    d.sums = FG_ZEROS(scratch, layer_sums, d.parts * each);
    for (size_t part = 0; d.sums && part < d.parts; part++) {
        make_room(p, for_inputs, part, scratch, d.sums + part * each);
    }
    FG_TRY(scratch->status);
    FG_TRY(deal(context, &d));
    for (size_t part = 1; part < d.parts; part++) {
        for (size_t k = 0; k < p->layer_count; k++) {
            add_part(&p->passes[k].layer.weights, d.sums[part * each + k].d_weights);
            add_part(&p->passes[k].layer.biases, d.sums[part * each + k].d_biases);
        }
    }
    return FG_OK;
}
