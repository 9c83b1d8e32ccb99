#include "factors/linear.h"

#include <string.h>

#include "base/memory.h"
#include "math/dense.h"

static const double zero = 0;
static const double one = 1;

static fg_input input_in(const fg_batch *batch, int channel, int index, size_t state) {
    return channel < 0 ? (fg_input){.known = true}
                       : fg_input_in_state(fg_input_of(batch, channel, index), state);
}

/* The length of A x. A flat list is a column for a scalar x, and a row for any other. */
static size_t height_of(const fg_product *product) {
    const fg_input *matrix = &product->matrix;
    if (matrix->rank == 0) {
        return product->vector.size;
    }
    return matrix->rank > 1 || product->vector.size == 1 ? matrix->shape[0] : 1;
}

fg_status fg_linear_read(const fg_batch *batch, const fg_linear_channels *channels, size_t state,
                         fg_arena *arena, fg_linear **linear) {
    const fg_factor *factor = batch->factor;
    const bool directed = channels->child >= 0;
    const int vectors = channels->vectors < 0 ? 0 : fg_arguments_in(factor, channels->vectors);
    fg_product *products = FG_TAKE(arena, fg_product, (size_t)vectors + 1);
    *linear = FG_TAKE(arena, fg_linear, 1);
    FG_TRY(arena->status);

    int count = 0;
    if (directed) {
        products[count++] = (fg_product){
            .matrix = {.known = true}, .vector = fg_input_of(batch, channels->child, 0), .sign = 1};
    }
    for (int i = 0; i < vectors; i++) {
        products[count++] = (fg_product){.matrix = input_in(batch, channels->matrices, i, state),
                                         .vector = fg_input_of(batch, channels->vectors, i),
                                         .sign = directed ? -1 : 1};
    }
    const bool is_precision =
        channels->precision >= 0 && fg_argument_of(factor, channels->precision);
    const int noise = is_precision ? channels->precision : channels->cov;
    **linear = (fg_linear){
        .batch = *batch,
        .directed = directed,
        .products = products,
        .product_count = count,
        .offset = input_in(batch, channels->offset, 0, state),
        .noise = {input_in(batch, noise, 0, state), is_precision, height_of(&products[0])},
    };
    return FG_OK;
}

fg_layout fg_product_layout(const fg_linear *linear, const fg_product *product) {
    return (fg_layout){product->matrix.rank == 0 ? FG_SPREAD_IDENTITY : FG_SPREAD_DENSE,
                       linear->noise.height, product->vector.size};
}

fg_layout fg_offset_layout(const fg_linear *linear) {
    return (fg_layout){linear->offset.rank == 0 ? FG_SPREAD_FILL : FG_SPREAD_DENSE,
                       linear->noise.height, 1};
}

/* Checking */

static fg_status check_product(fg_error *error, const fg_linear *linear,
                               const fg_product *product) {
    const fg_factor *factor = linear->batch.factor;
    const fg_input *matrix = &product->matrix;
    const size_t shape[] = {linear->noise.height, product->vector.size};
    if (matrix->rank == 0 ? shape[0] == shape[1] : fg_has_shape(matrix, 2, shape)) {
        return FG_OK;
    }
    if (!matrix->argument) {
        return fg_refuse_channel(error, factor, product->vector.argument->channel,
                                 "has %zu components where %zu are needed", shape[1], shape[0]);
    }
    return fg_refuse_channel(error, factor, matrix->argument->channel,
                             "must be a %zu x %zu matrix, not %s", shape[0], shape[1],
                             fg_name_shape(matrix->rank, matrix->shape).text);
}

static fg_status check_offset(fg_error *error, const fg_linear *linear) {
    const fg_input *offset = &linear->offset;
    const fg_input *child = &linear->products[0].vector;
    const size_t column[] = {linear->noise.height, 1};
    if (offset->rank == 0 || fg_has_shape(offset, 2, column) ||
        (linear->directed && fg_has_shape(offset, child->rank, child->shape))) {
        return FG_OK;
    }
    return fg_refuse_channel(error, linear->batch.factor, offset->argument->channel,
                             "has %s, but must be a number or have %zu components",
                             fg_name_shape(offset->rank, offset->shape).text, column[0]);
}

static fg_status check_state(fg_context *context, const fg_batch *batch,
                             const fg_linear_channels *channels, size_t state, fg_arena *scratch) {
    fg_linear *linear;
    FG_TRY(fg_linear_read(batch, channels, state, scratch, &linear));
    for (int i = 0; i < linear->product_count; i++) {
        FG_TRY(check_product(&context->error, linear, &linear->products[i]));
    }
    FG_TRY(check_offset(&context->error, linear));
    FG_TRY(fg_noise_check_shape(&context->error, batch->factor, &linear->noise));
    return fg_noise_check_values(context, batch, &linear->noise, scratch);
}

fg_status fg_linear_check(fg_context *context, const fg_factor *factor,
                          const fg_linear_channels *channels, size_t states) {
    const int used[] = {channels->child,  channels->vectors, channels->matrices,
                        channels->offset, channels->cov,     channels->precision};
    for (size_t i = 0; i < FG_LENGTH(used); i++) {
        if (used[i] >= 0) {
            FG_TRY(fg_require_continuous(&context->error, factor, used[i]));
        }
    }
    const fg_batch batch = fg_unbound(factor);
    fg_arena scratch;
    fg_arena_init(&scratch, context);
    fg_status status = FG_OK;
    for (size_t state = 0; state < states && status == FG_OK; state++) {
        status = check_state(context, &batch, channels, state, &scratch);
    }
    fg_arena_free(&scratch);
    return status;
}

/* Lowering */

/* Whether a solver for linear forms can take the input as a port: it knows no other domain than the
 * real line, and no part of a variable. */
static bool can_be_port(const fg_input *input) {
    return input->known || (input->argument->domain == FG_REAL && !input->argument->by_state);
}

static bool has_linear_form(const fg_linear *linear) {
    for (int i = 0; i < linear->product_count; i++) {
        const fg_product *product = &linear->products[i];
        if (!can_be_port(&product->matrix) || !can_be_port(&product->vector) ||
            (!product->matrix.known && !product->vector.known)) {
            return false;
        }
    }
    return can_be_port(&linear->offset) && linear->noise.input.known;
}

static fg_port port_for(const fg_linear *linear, const fg_input *input) {
    return (fg_port){.argument = (int)(input->argument - linear->batch.factor->arguments),
                     .size = input->size};
}

/* Where A is the unknown, its port's matrix M has M vec(A) = A x. For each placement of A, this is
 * the component of x that it multiplies, and where that stands in M. */
static fg_placement transposed_placement(fg_layout layout, size_t unknowns, size_t i) {
    const fg_placement at = fg_placement_at(layout, i);
    return (fg_placement){.source = at.place % layout.width,
                          .place = at.place / layout.width * unknowns + at.source};
}

static fg_status lower_in_matrix(fg_context *context, const fg_linear *linear,
                                 const fg_product *product, fg_arena *arena, fg_port *port) {
    const fg_layout layout = fg_product_layout(linear, product);
    const fg_rows vectors = product->vector.values;
    const size_t rows = fg_distinct_rows(vectors.stride, linear->batch.count);
    const size_t size = fg_multiply_sizes(layout.height, product->matrix.size);
    FG_TRY(fg_spend(context, (double)rows * (double)size));
    double *numbers = FG_ZEROS(arena, double, fg_multiply_sizes(rows, size));
    FG_TRY(arena->status);
    for (size_t i = 0; i < fg_placement_count(layout); i++) {
        const fg_placement at = transposed_placement(layout, product->matrix.size, i);
        for (size_t row = 0; row < rows; row++) {
            numbers[row * size + at.place] = product->sign * fg_row(vectors, row)[at.source];
        }
    }
    *port = port_for(linear, &product->matrix);
    port->matrix = (fg_rows){numbers, vectors.stride ? size : 0};
    port->learns = product->vector.gradient.data != NULL;
    return FG_OK;
}

static fg_status lower_product(fg_context *context, const fg_linear *linear,
                               const fg_product *product, fg_arena *arena, fg_port *port) {
    const fg_input *matrix = &product->matrix;
    if (!matrix->known) {
        return lower_in_matrix(context, linear, product, arena, port);
    }
    *port = port_for(linear, &product->vector);
    port->learns = matrix->gradient.data != NULL;
    port->negated =
        linear->borrows && product->sign < 0 && matrix->values.stride > 0 && !product->vector.known;
    return fg_broadcast(context, fg_product_layout(linear, product),
                        matrix->argument ? matrix->values : (fg_rows){&one, 0},
                        port->negated ? 1 : product->sign, linear->batch.count, arena,
                        &port->matrix);
}

static fg_status lower_offset(fg_context *context, const fg_linear *linear, fg_arena *arena,
                              fg_form *form) {
    const fg_input *offset = &linear->offset;
    const size_t count = linear->batch.count;
    if (offset->argument && offset->known) {
        return fg_broadcast(context, fg_offset_layout(linear), offset->values, 1, count, arena,
                            &form->offset);
    }
    if (offset->argument) {
        const fg_layout layout = {offset->rank == 0 ? FG_SPREAD_FILL : FG_SPREAD_IDENTITY,
                                  form->height, offset->size};
        fg_port *port = &form->ports[form->port_count++];
        *port = port_for(linear, offset);
        FG_TRY(fg_broadcast(context, layout, (fg_rows){&one, 0}, -1, count, arena, &port->matrix));
    }
    return fg_broadcast(context, (fg_layout){FG_SPREAD_FILL, form->height, 1}, (fg_rows){&zero, 0},
                        1, count, arena, &form->offset);
}

static void unshare(size_t count, size_t size, fg_arena *arena, fg_rows *rows) {
    double *copies = rows->stride ? NULL : FG_TAKE(arena, double, fg_multiply_sizes(count, size));
    for (size_t row = 0; copies && row < count; row++) {
        memcpy(copies + row * size, rows->data, size * sizeof *copies);
    }
    *rows = copies ? (fg_rows){copies, size} : *rows;
}

/* Where rows have noise of their own to learn, its closed-form estimate needs each row's adjoints,
 * which solvers keep apart only for numbers that are not shared. */
static fg_status keep_rows_apart(const fg_linear *linear, fg_arena *arena, fg_form *form) {
    const size_t count = linear->batch.count;
    unshare(count, form->height, arena, &form->offset);
    for (fg_port *port = form->ports; port < form->ports + form->port_count; port++) {
        if (port->learns) {
            unshare(count, form->height * port->size, arena, &port->matrix);
        }
    }
    return arena->status;
}

fg_status fg_linear_form(fg_context *context, fg_linear *linear, fg_arena *arena, fg_form *form) {
    if (!has_linear_form(linear)) {
        return FG_OK;
    }
    FG_TRY(fg_noise_check_values(context, &linear->batch, &linear->noise, arena));
    *form = (fg_form){.kind = FG_FORM_LINEAR,
                      .ports = FG_TAKE(arena, fg_port, (size_t)linear->product_count + 1),
                      .port_count = linear->product_count,
                      .child = linear->directed ? 0 : -1,
                      .height = linear->noise.height,
                      .working = linear};
    FG_TRY(arena->status);
    for (int i = 0; i < linear->product_count; i++) {
        FG_TRY(lower_product(context, linear, &linear->products[i], arena, &form->ports[i]));
    }
    FG_TRY(lower_offset(context, linear, arena, form));
    FG_TRY(fg_noise_lower(context, &linear->noise, linear->batch.count, arena, &form->cov));
    return linear->noise.input.gradient.data && form->cov.stride
               ? keep_rows_apart(linear, arena, form)
               : FG_OK;
}

fg_status fg_linear_lower(fg_context *context, const fg_batch *batch,
                          const fg_linear_channels *channels, fg_arena *arena, fg_form *form) {
    fg_linear *linear;
    FG_TRY(fg_linear_read(batch, channels, 0, arena, &linear));
    return fg_linear_form(context, linear, arena, form);
}

fg_status fg_linear_borrow(fg_context *context, const fg_batch *batch,
                           const fg_linear_channels *channels, fg_arena *arena, fg_form *form) {
    fg_linear *linear;
    FG_TRY(fg_linear_read(batch, channels, 0, arena, &linear));
    linear->borrows = true;
    return has_linear_form(linear) ? fg_linear_form(context, linear, arena, form) : FG_DECLINED;
}

/* Pulling back */

static void pull_back_product(const fg_linear *linear, const fg_product *product,
                              const fg_port *port) {
    const fg_layout layout = fg_product_layout(linear, product);
    const size_t count = linear->batch.count;
    if (product->matrix.known) {
        fg_broadcast_back(layout, port->d_matrix, product->sign, count, product->matrix.gradient);
        return;
    }
    const size_t rows = fg_distinct_rows(port->d_matrix.stride, count);
    for (size_t i = 0; i < fg_placement_count(layout); i++) {
        const fg_placement at = transposed_placement(layout, product->matrix.size, i);
        for (size_t row = 0; row < rows; row++) {
            fg_sum_row(product->vector.gradient, row)[at.source] +=
                product->sign * fg_sum_row(port->d_matrix, row)[at.place];
        }
    }
}

fg_status fg_linear_pull_back(fg_context *context, const fg_batch *batch, const fg_form *form,
                              fg_arena *scratch) {
    const fg_linear *linear = form->working;
    const size_t count = batch->count;
    for (int i = 0; i < linear->product_count; i++) {
        if (form->ports[i].learns) {
            pull_back_product(linear, &linear->products[i], &form->ports[i]);
        }
    }
    if (linear->offset.known && linear->offset.gradient.data) {
        fg_broadcast_back(fg_offset_layout(linear), form->d_offset, 1, count,
                          linear->offset.gradient);
    }
    return fg_noise_pull_back(context, &linear->noise, count, form, scratch);
}

/* A known x enters r = matrix x - offset as the offset -matrix x, so dF/dx = -matrix' d_offset. */
fg_status fg_pull_back_ports(fg_context *context, const fg_batch *batch, const fg_form *form) {
    const size_t rows = fg_distinct_rows(form->d_offset.stride, batch->count);
    for (int i = 0; i < form->port_count; i++) {
        const fg_port *port = &form->ports[i];
        const fg_sums gradient = batch->operands[port->argument].gradient;
        if (!gradient.data) {
            continue;
        }
        FG_TRY(fg_spend(context, (double)rows * (double)(form->height * port->size)));
        for (size_t row = 0; row < rows; row++) {
            fg_multiply(1, port->size, form->height, -1, fg_sum_row(form->d_offset, row), FG_AS_IS,
                        fg_row(port->matrix, row), FG_AS_IS, fg_sum_row(gradient, row));
        }
    }
    return FG_OK;
}
