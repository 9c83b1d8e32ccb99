#include "factors/mixture_blocks.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "math/dense.h"

static void pack_coefficients(const fg_form *state, size_t width, double *coefficients) {
    for (size_t i = 0; i < state->height; i++) {
        double *to = coefficients + i * width;
        for (const fg_port *port = state->ports + 1; port < state->ports + state->port_count;
             port++) {
            memcpy(to, port->matrix.data + i * port->size, port->size * sizeof *to);
            to += port->size;
        }
        *to = -state->offset.data[i];
    }
}

fg_status fg_mixture_open_blocks(const fg_context *context, const fg_mixture *mixture,
                                 fg_arena *arena, fg_mixture_blocks *b) {
    const size_t height = mixture->forms->height;
    size_t width = 1;
    for (int i = 1; i < mixture->forms->port_count; i++) {
        width += mixture->forms->ports[i].size;
    }
    *b = (fg_mixture_blocks){
        .kernels = FG_KERNELS_FOR(fg_mixture, context->isa),
        .strips = FG_KERNELS_FOR(fg_strips, context->isa),
        .mixture = mixture,
        .linear = mixture->forms->working,
        .height = height,
        .width = width,
        .moment_count = height * (height + width),
        .coefficients = FG_TAKE(arena, double, fg_multiply_sizes(mixture->states, height * width))};
    FG_TRY(arena->status);
    b->is_diagonal = height == 1 || fg_noise_layout(&b->linear->noise).spread != FG_SPREAD_DENSE;
    for (size_t state = 0; state < mixture->states; state++) {
        pack_coefficients(&mixture->forms[state], width, b->coefficients + state * height * width);
    }
    return FG_OK;
}

fg_status fg_mixture_reader_init(const fg_mixture_blocks *b, bool weighs, fg_arena *arena,
                                 fg_mixture_reader *reader) {
    const size_t columns = b->height + b->width;
    const size_t moments = weighs ? fg_multiply_sizes(b->mixture->states, b->moment_count) : 0;
    *reader = (fg_mixture_reader){
        .children = FG_ZEROS(arena, double, fg_multiply_sizes(b->height, FG_STRIP)),
        .strips = FG_ZEROS(arena, double, fg_multiply_sizes(columns, FG_STRIP)),
        .moments = FG_ZEROS(arena, double, moments),
        .complete = FG_TAKE(arena, double, FG_STRIP)};
    FG_TRY(arena->status);
    fg_fill(FG_STRIP, 1, reader->complete);
    fg_fill(FG_STRIP, 1, reader->strips + (columns - 1) * FG_STRIP);
    return FG_OK;
}

static void turn(const fg_mixture_blocks *b, const fg_input *input, size_t first, size_t count,
                 double *strips) {
    const double *rows = fg_row(input->values, first);
    if (input->values.stride != input->size) {
        for (size_t row = 0; row < count; row++, rows += input->values.stride) {
            for (size_t i = 0; i < input->size; i++) {
                strips[i * FG_STRIP + row] = rows[i];
            }
        }
    } else if (input->size == 1) {
        memcpy(strips, rows, count * sizeof *strips);
    } else {
        b->strips->to_strips(input->size, count, rows, strips);
    }
}

/* Returns them as strips. A whole block of scalars that has no gaps already is one. */
static const double *load_children(const fg_mixture_blocks *b, const fg_mixture_reader *reader,
                                   size_t first, size_t count) {
    const fg_input *child = &b->linear->products[0].vector;
    if (child->known && child->values.stride == 1 && count == FG_STRIP) {
        const double *strip = fg_row(child->values, first);
        for (size_t i = 0; i < FG_STRIP; i += FG_MAX_WIDTH) { /* a chain's lanes take turns */
            __builtin_prefetch(strip + FG_STRIP + i);
        }
        return strip;
    }
    turn(b, child, first, count, reader->children);
    if (!child->known) {
        fg_fill(count, 1, reader->complete);
        for (size_t i = 0; i < b->height * FG_STRIP; i++) {
            if (isnan(reader->children[i])) {
                reader->children[i] = reader->complete[i % FG_STRIP] = 0;
            }
        }
    }
    return reader->children;
}

/* Loads `count` rows, and returns their children. The lanes after them keep finite numbers. */
static const double *load_block(const fg_mixture_blocks *b, const fg_mixture_reader *reader,
                                size_t first, size_t count) {
    double *regressors = reader->strips + b->height * FG_STRIP;
    for (int i = 1; i < b->linear->product_count; i++) {
        turn(b, &b->linear->products[i].vector, first, count, regressors);
        regressors += b->linear->products[i].vector.size * FG_STRIP;
    }
    return load_children(b, reader, first, count);
}

static fg_residuals residuals_in(const fg_mixture_blocks *b, const fg_mixture_reader *reader,
                                 const double *children, size_t state) {
    return (fg_residuals){b->height, b->width, b->coefficients + state * b->height * b->width,
                          children, reader->strips + b->height * FG_STRIP};
}

/* Scoring */

/* The inverse of the covariance's Cholesky factor, and the log density at the mean. */
static bool whiten(size_t n, const double *cov, double *lower, double *inverse, double *peak) {
    memcpy(lower, cov, n * n * sizeof *lower);
    if (!fg_cholesky(n, lower)) {
        return false;
    }
    fg_identity(n, inverse);
    fg_solve_lower(n, lower, FG_AS_IS, n, inverse);
    *peak = 0;
    for (size_t i = 0; i < n; i++) {
        *peak -= log(lower[i * n + i]) + FG_LOG_TWO_PI / 2;
    }
    return true;
}

fg_status fg_mixture_whiten(fg_context *context, fg_arena *arena, fg_mixture_blocks *b) {
    const size_t states = b->mixture->states;
    const size_t square = b->height * b->height;
    b->inverses = FG_TAKE(arena, double, fg_multiply_sizes(states + 1, square));
    b->peaks = FG_TAKE(arena, double, states);
    FG_TRY(arena->status);
    for (size_t state = 0; state < states; state++) {
        FG_TRY(fg_spend(context, (double)(square * b->height)));
        if (!whiten(b->height, b->mixture->forms[state].cov.data, b->inverses + states * square,
                    b->inverses + state * square, &b->peaks[state])) {
            return FG_DECLINED;
        }
    }
    return FG_OK;
}

void fg_mixture_score_block(const fg_mixture_blocks *b, const fg_mixture_reader *reader,
                            size_t first, size_t count, double *scores) {
    const double *children = load_block(b, reader, first, count);
    for (size_t state = 0; state < b->mixture->states; state++) {
        const fg_residuals residuals = residuals_in(b, reader, children, state);
        const double *inverse = b->inverses + state * b->height * b->height;
        double *out = scores + state * FG_STRIP;
        if (b->is_diagonal) {
            b->kernels->score_diagonal(&residuals, inverse, b->peaks[state], out);
        } else {
            b->kernels->residuals(&residuals, reader->strips);
            b->kernels->score(b->height, inverse, b->peaks[state], reader->strips, out);
        }
    }
    for (size_t row = 0; !b->linear->products[0].vector.known && row < count; row++) {
        for (size_t state = 0; reader->complete[row] == 0 && state < b->mixture->states; state++) {
            scores[state * FG_STRIP + row] = 0;
        }
    }
}

/* Weighing */

void fg_mixture_weigh_block(const fg_mixture_blocks *b, const fg_mixture_reader *reader,
                            size_t first, size_t count, double *weights, double *totals) {
    const double *children = load_block(b, reader, first, count);
    for (size_t state = 0; state < b->mixture->states; state++, weights += FG_STRIP) {
        fg_fill(FG_STRIP - count, 0, weights + count);
        totals[state] += b->kernels->sift(reader->complete, weights);
        const fg_residuals residuals = residuals_in(b, reader, children, state);
        double *sums = reader->moments + state * b->moment_count;
        if (b->is_diagonal) {
            b->kernels->moments_diagonal(&residuals, weights, sums);
        } else {
            b->kernels->residuals(&residuals, reader->strips);
            b->kernels->moments(b->height, b->width, weights, reader->strips, sums);
        }
    }
}

/* From a state's weight N and sums R = r r' and C = r regressors', with W the inverse covariance:
 * d_cov = (N W - W R W) / 2, and W C is the parents' d_matrix and then -d_offset. `scratch` holds
 * height x (3 height + width) numbers. */
static void add_adjoints(const fg_mixture_blocks *b, const fg_form *state, double weight,
                         double *sums, double *scratch) {
    const size_t n = b->height;
    const size_t columns = n + b->width;
    double *precision = scratch + n * n;
    double *product = precision + n * n;
    memcpy(scratch, state->cov.data, n * n * sizeof *scratch);
    fg_cholesky(n, scratch);
    fg_cholesky_inverse(n, scratch, precision);
    for (size_t i = 0; i < n; i++) {
        for (size_t j = 0; j < i; j++) {
            sums[j * columns + i] = sums[i * columns + j];
        }
    }
    fg_set_product(n, columns, n, precision, FG_AS_IS, sums, FG_AS_IS, product);

    fg_axpy(n * n, weight / 2, precision, state->d_cov.data);
    for (size_t i = 0; i < n; i++) {
        const double *from = product + i * columns;
        fg_multiply(1, n, n, -0.5, from, FG_AS_IS, precision, FG_AS_IS, state->d_cov.data + i * n);
        from += n;
        for (const fg_port *port = state->ports + 1; port < state->ports + state->port_count;
             from += port++->size) {
            if (port->learns) {
                fg_axpy(port->size, 1, from, port->d_matrix.data + i * port->size);
            }
        }
        state->d_offset.data[i] -= *from;
    }
}

fg_status fg_mixture_hand_in(fg_context *context, const fg_mixture_blocks *b,
                             const fg_mixture_reader *readers, size_t count, fg_arena *scratch) {
    const fg_mixture *mixture = b->mixture;
    double *room = FG_TAKE(scratch, double, b->moment_count + 2 * b->height * b->height);
    FG_TRY(scratch->status);
    for (size_t i = 1; i < count; i++) {
        fg_axpy(mixture->states * b->moment_count, 1, readers[i].moments, readers->moments);
    }
    for (size_t state = 0; state < mixture->states; state++) {
        FG_TRY(fg_spend(context, 3 * (double)(b->moment_count * b->height)));
        add_adjoints(b, &mixture->forms[state], mixture->totals[state],
                     readers->moments + state * b->moment_count, room);
    }
    return FG_OK;
}
