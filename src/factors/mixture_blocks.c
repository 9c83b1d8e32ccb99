/* The complete rows of a mixture, a block at a time. A state's residual is the child plus its
 * coefficients times the regressors, which are the parents and then a constant 1. */
#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "base/parallel.h"
#include "factors/mixture.h"
#include "factors/mixture_kernel.h"
#include "math/dense.h"

/* The rows are cut into parts by their size alone, so that sums do not depend on the threads. */
enum { MOST_PARTS = 8 };
static const double least_work_per_part = 5e4;
static const double slice = 1e6; /* for each part, between two calls of fg_spend */

/* A run of the rows, with the scratch to work on them. */
typedef struct {
    size_t next, end;
    double *children; /* strips */
    double *strips;   /* the residuals, and then the regressors */
    double *complete; /* a strip: 1 for each row that has no gaps, and otherwise 0 */
    double *by_state; /* a strip for each state */
    double *sums;     /* when weighing: for each state its moments, and then for each its weight */
} part;

typedef struct blocks {
    fg_context *context;
    const fg_mixture_kernels *kernels;
    const fg_mixture *mixture;
    const fg_linear *linear; /* of the first state */
    size_t height, width;
    double *coefficients; /* states x height x width */
    double block_work;
    size_t part_count;
    part parts[MOST_PARTS];

    /* Takes a block of `count` rows from p->next on, which has been loaded. */
    void (*take)(const struct blocks *b, const part *p, size_t count);
    double *table, *inverses, *peaks; /* when scoring */
    const double *counts;             /* when weighing */
} blocks;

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

/* Each part has sums of its own, so it has at least as many rows as those have columns. */
static fg_status cut_parts(blocks *b, fg_arena *scratch) {
    const size_t rows = b->linear->batch.count;
    const size_t columns = b->height + b->width;
    const size_t block_count = (rows + FG_STRIP - 1) / FG_STRIP;
    const double worthwhile = (double)block_count * b->block_work / least_work_per_part;
    const size_t affordable = rows / (FG_STRIP + b->mixture->states * columns);
    b->part_count = fg_max_size(1, fg_min_size((size_t)fmin(worthwhile, MOST_PARTS), affordable));
    for (size_t i = 0; i < b->part_count; i++) {
        part *p = &b->parts[i];
        *p = (part){.next = i * block_count / b->part_count * FG_STRIP,
                    .end = fg_min_size((i + 1) * block_count / b->part_count * FG_STRIP, rows),
                    .children = FG_ZEROS(scratch, double, fg_multiply_sizes(b->height, FG_STRIP)),
                    .strips = FG_ZEROS(scratch, double, fg_multiply_sizes(columns, FG_STRIP)),
                    .complete = FG_TAKE(scratch, double, FG_STRIP),
                    .by_state =
                        FG_TAKE(scratch, double, fg_multiply_sizes(b->mixture->states, FG_STRIP))};
        FG_TRY(scratch->status);
        fg_fill(FG_STRIP, 1, p->complete);
        fg_fill(FG_STRIP, 1, p->strips + (columns - 1) * FG_STRIP);
    }
    return FG_OK;
}

static fg_status open_blocks(fg_context *context, const fg_mixture *mixture, fg_arena *scratch,
                             blocks *b) {
    const size_t height = mixture->forms->height;
    size_t width = 1;
    for (int i = 1; i < mixture->forms->port_count; i++) {
        width += mixture->forms->ports[i].size;
    }
    *b = (blocks){.context = context,
                  .kernels = FG_KERNELS_FOR(fg_mixture, context->isa),
                  .mixture = mixture,
                  .linear = mixture->forms->working,
                  .height = height,
                  .width = width,
                  .coefficients =
                      FG_TAKE(scratch, double, fg_multiply_sizes(mixture->states, height * width)),
                  .block_work = FG_STRIP * (double)mixture->states *
                                (2 + (double)(height * (height + width)) / 8)};
    FG_TRY(scratch->status);
    for (size_t state = 0; state < mixture->states; state++) {
        pack_coefficients(&mixture->forms[state], width, b->coefficients + state * height * width);
    }
    return cut_parts(b, scratch);
}

static void turn(const blocks *b, const fg_input *input, size_t first, size_t count,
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
        b->kernels->to_strips(input->size, count, rows, strips);
    }
}

/* Loads `count` rows. The lanes after them keep finite numbers from before. */
static void load_block(const blocks *b, const part *p, size_t count) {
    const fg_input *child = &b->linear->products[0].vector;
    turn(b, child, p->next, count, p->children);
    if (!child->known) {
        fg_fill(count, 1, p->complete);
        for (size_t i = 0; i < b->height * FG_STRIP; i++) {
            if (isnan(p->children[i])) {
                p->children[i] = p->complete[i % FG_STRIP] = 0;
            }
        }
    }
    double *regressors = p->strips + b->height * FG_STRIP;
    for (int i = 1; i < b->linear->product_count; i++) {
        turn(b, &b->linear->products[i].vector, p->next, count, regressors);
        regressors += b->linear->products[i].vector.size * FG_STRIP;
    }
}

static size_t rows_per_slice(const blocks *b) {
    return FG_STRIP * (1 + (size_t)(slice / b->block_work));
}

static void take_slice(void *user, size_t index, int lane) {
    (void)lane;
    const blocks *b = user;
    part p = b->parts[index];
    const size_t end = fg_min_size(p.end, p.next + rows_per_slice(b));
    for (; p.next < end; p.next += FG_STRIP) {
        const size_t count = fg_min_size(FG_STRIP, end - p.next);
        load_block(b, &p, count);
        b->take(b, &p, count);
    }
}

static fg_status take_all_rows(blocks *b) {
    for (;;) {
        size_t rows = 0;
        for (const part *p = b->parts; p < b->parts + b->part_count; p++) {
            rows += fg_min_size(p->end - p->next, rows_per_slice(b));
        }
        if (rows == 0) {
            return FG_OK;
        }
        FG_TRY(fg_spend(b->context, (double)rows / FG_STRIP * b->block_work));
        fg_parallel(b->context, b->part_count, take_slice, b);
        for (part *p = b->parts; p < b->parts + b->part_count; p++) {
            p->next = fg_min_size(p->end, p->next + rows_per_slice(b));
        }
    }
}

static void find_residuals(const blocks *b, const part *p, size_t state) {
    b->kernels->residuals(b->height, b->width, b->coefficients + state * b->height * b->width,
                          p->children, p->strips + b->height * FG_STRIP, p->strips);
}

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

static void score_block(const blocks *b, const part *p, size_t count) {
    const size_t states = b->mixture->states;
    for (size_t state = 0; state < states; state++) {
        find_residuals(b, p, state);
        b->kernels->score(b->height, b->inverses + state * b->height * b->height, b->peaks[state],
                          p->strips, p->by_state + state * FG_STRIP);
    }
    b->kernels->to_rows(states, count, p->by_state, b->table + p->next * states);
}

fg_status fg_mixture_score_blocks(fg_context *context, const fg_mixture *mixture, fg_arena *scratch,
                                  double *table) {
    blocks b;
    FG_TRY(open_blocks(context, mixture, scratch, &b));
    const size_t states = mixture->states;
    const size_t square = b.height * b.height;
    b.take = score_block;
    b.table = table;
    b.inverses = FG_TAKE(scratch, double, fg_multiply_sizes(states + 1, square));
    b.peaks = FG_TAKE(scratch, double, states);
    FG_TRY(scratch->status);
    for (size_t state = 0; state < states; state++) {
        FG_TRY(fg_spend(context, (double)(square * b.height)));
        if (!whiten(b.height, mixture->forms[state].cov.data, b.inverses + states * square,
                    b.inverses + state * square, &b.peaks[state])) {
            return FG_DECLINED;
        }
    }
    return take_all_rows(&b);
}

/* From a state's weight N and sums R = r r' and C = r regressors', with W the inverse covariance:
 * d_cov = (N W - W R W) / 2, and W C is the parents' d_matrix and then -d_offset. `scratch` holds
 * height x (3 height + width) numbers. */
static void add_adjoints(const blocks *b, const fg_form *state, double weight, double *sums,
                         double *scratch) {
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
    fg_fill(n * columns, 0, product);
    fg_multiply(n, columns, n, 1, precision, FG_AS_IS, sums, FG_AS_IS, product);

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

static size_t moments_size(const blocks *b) {
    return b->height * (b->height + b->width);
}

static void weigh_block(const blocks *b, const part *p, size_t count) {
    const size_t states = b->mixture->states;
    double *totals = p->sums + states * moments_size(b);
    b->kernels->to_strips(states, count, b->counts + p->next * states, p->by_state);
    for (size_t state = 0; state < states; state++) {
        double *weights = p->by_state + state * FG_STRIP;
        fg_fill(FG_STRIP - count, 0, weights + count);
        totals[state] += b->kernels->sift(p->complete, weights);
        find_residuals(b, p, state);
        b->kernels->moments(b->height, b->width, weights, p->strips,
                            p->sums + state * moments_size(b));
    }
}

fg_status fg_mixture_weigh_blocks(fg_context *context, const fg_mixture *mixture,
                                  const double *counts, fg_arena *scratch) {
    blocks b;
    FG_TRY(open_blocks(context, mixture, scratch, &b));
    const size_t states = mixture->states;
    const size_t size = moments_size(&b);
    const size_t sum_count = fg_multiply_sizes(states, size + 1);
    b.take = weigh_block;
    b.counts = counts;
    for (size_t i = 0; i < b.part_count; i++) {
        b.parts[i].sums = FG_ZEROS(scratch, double, sum_count);
    }
    double *room = FG_TAKE(scratch, double, size + 2 * b.height * b.height);
    FG_TRY(scratch->status);
    FG_TRY(take_all_rows(&b));

    double *sums = b.parts[0].sums;
    for (size_t i = 1; i < b.part_count; i++) {
        fg_axpy(sum_count, 1, b.parts[i].sums, sums);
    }
    fg_axpy(states, 1, sums + states * size, mixture->totals);
    for (size_t state = 0; state < states; state++) {
        FG_TRY(fg_spend(context, 3 * (double)(size * b.height)));
        add_adjoints(&b, &mixture->forms[state], mixture->totals[state], sums + state * size, room);
    }
    return FG_OK;
}
