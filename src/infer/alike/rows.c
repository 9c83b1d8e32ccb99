#include "infer/alike/rows.h"

#include <math.h>
#include <stdlib.h>
#include <xxhash.h>

#include "base/memory.h"
#include "infer/alike/stack.h"
#include "math/dense.h"

enum { BLOCK = 64 }; /* rows */

typedef struct {
    alike_stack stack;
    const fg_block_kernels *kernels;
    const fg_state *states;
    size_t rows[BLOCK], count; /* that are being solved */
    fg_block values;           /* x, with zeros and then with means where it is unknown */
    fg_block sides;            /* c, and then u */
    fg_block solved;           /* the means, and then the misfit */
    double *zeros;
    size_t *places; /* by column: among the unknowns, or SIZE_MAX */
    double log_z;
} solver;

#define EACH_PORT(port, s)                                                                         \
    for (const alike_port *(port) = (s)->stack.ports;                                              \
         (port) < (s)->stack.ports + (s)->stack.port_count; (port)++)

static void gather(const solver *s) {
    EACH_PORT(port, s) {
        for (size_t i = 0; !port->repeats && i < s->count; i++) {
            memcpy(fg_block_at(s->values, i, port->column).data, fg_row(port->values, s->rows[i]),
                   port->size * sizeof(double));
        }
    }
    for (size_t i = 0; i < s->count; i++) {
        for (size_t j = 0; j < s->stack.unknown_count; j++) {
            fg_block_row(s->values, i)[s->stack.unknowns[j]] = 0;
        }
        double *side = fg_block_row(s->sides, i);
        for (size_t k = 0; k < s->stack.piece_count; k++) {
            const fg_form *form = &s->stack.pieces[k].plate->form;
            side = mempcpy(side, fg_row(form->offset, s->rows[i]), form->height * sizeof *side);
        }
    }
}

static void solve(solver *s) {
    const alike_stack *stack = &s->stack;
    const size_t n = stack->unknown_count;
    s->kernels->multiply(s->count, stack->height, stack->width, -1, fg_block_as_is(s->values),
                         stack->matrix, s->sides);
    s->kernels->multiply_onto(s->count, stack->height, stack->height, 1, fg_block_as_is(s->sides),
                              stack->solving, (fg_block){s->zeros, 0}, s->solved);
    double squares = 0;
    for (size_t i = 0; i < s->count; i++) {
        const double *solved = fg_block_row(s->solved, i);
        for (size_t j = 0; j < n; j++) {
            fg_block_row(s->values, i)[stack->unknowns[j]] = solved[j];
        }
        squares += fg_dot(stack->height - n, solved + n, solved + n);
    }
    s->log_z += (double)s->count * stack->log_scale - squares / 2;
}

static void give_marginals(const solver *s, const alike_port *port) {
    const fg_reference *reference = fg_port_reference(port->piece->plate, port->port);
    const fg_marginals *marginals = &s->states[reference->variable].marginals;
    const size_t size = port->size;
    const size_t *places = s->places + port->column;
    const double *given = NULL; /* all the rows have one covariance */
    for (size_t row = 0; row < s->count; row++) {
        const size_t at = fg_element(reference, s->rows[row]) - marginals->first;
        if (at >= marginals->count) {
            continue;
        }
        double *cov = marginals->cov + at * size * size;
        memcpy(marginals->mean + at * size, fg_block_at(s->values, row, port->column).data,
               size * sizeof *cov);
        for (size_t k = 0; !given && k < size * size; k++) {
            const size_t i = places[k / size];
            const size_t j = places[k % size];
            cov[k] =
                i == SIZE_MAX || j == SIZE_MAX ? 0 : s->stack.cov[i * s->stack.unknown_count + j];
        }
        given = given ? memcpy(cov, given, size * size * sizeof *cov) : cov;
    }
}

/* What each row adds to a form's adjoints through u. */
static void credit_rows(const solver *s, const fg_form *form, size_t top) {
    const fg_block u = fg_block_at(s->sides, 0, top);
    for (size_t i = 0; i < s->count; i++) {
        fg_axpy(form->height, -1, fg_block_row(u, i), fg_sum_row(form->d_offset, s->rows[i]));
    }
    s->kernels->multiply(form->height, form->height, s->count, -0.5, fg_block_transposed(u), u,
                         (fg_block){form->d_cov.data, form->height});
}

/* What `count` rows add to them whatever their values: D to the covariance's. */
static void credit_spread(const solver *s, const fg_form *form, size_t top, size_t count) {
    const size_t n = s->stack.unknown_count;
    const fg_block misfit = fg_block_at(s->stack.tableau, n, top);
    s->kernels->multiply(form->height, form->height, s->stack.height - n, 0.5 * (double)count,
                         fg_block_transposed(misfit), misfit,
                         (fg_block){form->d_cov.data, form->height});
}

/* d_matrix = u E[x]' + G' */
static void credit_matrix(const solver *s, const alike_port *port) {
    const fg_form *form = &port->piece->plate->form;
    const fg_block d_matrix = {form->ports[port->port].d_matrix.data, port->size};
    if (!d_matrix.data) {
        return;
    }
    s->kernels->multiply(form->height, port->size, s->count, 1,
                         fg_block_transposed(fg_block_at(s->sides, 0, port->top)),
                         fg_block_at(s->values, 0, port->column), d_matrix);
    for (size_t j = 0; j < port->size; j++) {
        const size_t place = s->places[port->column + j];
        for (size_t i = 0; place != SIZE_MAX && i < form->height; i++) {
            fg_block_row(d_matrix, i)[j] +=
                (double)s->count * fg_block_row(s->stack.tableau, place)[port->top + i];
        }
    }
}

/* `ended` is how many rows had these gaps, if these are their last; and otherwise 0. */
static void credit(const solver *s, size_t ended) {
    const alike_stack *stack = &s->stack;
    const size_t n = stack->unknown_count;
    size_t top = 0;
    for (const fg_piece *piece = stack->pieces; piece < stack->pieces + stack->piece_count;
         top += piece++->plate->form.height) {
        const fg_form *form = &piece->plate->form;
        if (!fg_wants_adjoints(form)) {
            continue;
        }
        s->kernels->multiply_onto(s->count, form->height, stack->height - n, -1,
                                  fg_block_as_is(fg_block_at(s->solved, 0, n)),
                                  fg_block_at(stack->tableau, n, top), (fg_block){s->zeros, 0},
                                  fg_block_at(s->sides, 0, top));
        credit_rows(s, form, top);
        if (ended > 0) {
            credit_spread(s, form, top, ended);
        }
    }
    EACH_PORT(port, s) {
        credit_matrix(s, port);
    }
}

/* Rows by their gaps */

typedef struct {
    XXH128_hash_t gaps; /* wide enough that equal hashes mean equal gaps */
    size_t row;
} keyed_row;

static int by_gaps(const void *a, const void *b) {
    const keyed_row *one = a;
    const keyed_row *other = b;
    const int order = XXH128_cmp(&one->gaps, &other->gaps);
    return order != 0 ? order : (one->row > other->row) - (one->row < other->row);
}

static bool has_own_gaps(const alike_port *port) {
    return alike_brings_unknowns(port) && port->values.stride > 0;
}

/* *sorted is NULL if all the rows have the same gaps. */
static fg_status sort_by_gaps(const solver *s, size_t first, size_t count, fg_arena *arena,
                              keyed_row **sorted) {
    bool differ = false;
    EACH_PORT(port, s) {
        differ |= has_own_gaps(port);
    }
    *sorted = NULL;
    if (!differ) {
        return FG_OK;
    }
    bool *gaps = FG_ZEROS(arena, bool, s->stack.width);
    *sorted = FG_TAKE(arena, keyed_row, count);
    FG_TRY(arena->status);
    FG_TRY(fg_spend(s->stack.context, (double)count * (100 + (double)s->stack.width)));
    for (size_t row = first; row < first + count; row++) {
        EACH_PORT(port, s) {
            for (size_t j = 0; has_own_gaps(port) && j < port->size; j++) {
                gaps[port->column + j] = isnan(fg_row(port->values, row)[j]);
            }
        }
        (*sorted)[row - first] = (keyed_row){XXH3_128bits(gaps, s->stack.width), row};
    }
    qsort(*sorted, count, sizeof **sorted, by_gaps);
    return FG_OK;
}

/* Rows that have the same gaps: those that are listed, or else those from `first` on. */
static fg_status solve_group(solver *s, const keyed_row *listed, size_t first, size_t count) {
    alike_stack *stack = &s->stack;
    FG_TRY(fg_alike_factorise(stack, listed ? listed->row : first));
    memset(s->places, 0xff, stack->width * sizeof *s->places);
    for (size_t j = 0; j < stack->unknown_count; j++) {
        s->places[stack->unknowns[j]] = j;
    }
    const double each = 20 + (double)(stack->height * (3 * stack->height + stack->width)) / 16;
    for (size_t done = 0; done < count; done += s->count) {
        s->count = fg_min_size(BLOCK, count - done);
        FG_TRY(fg_spend(stack->context, each * (double)s->count));
        for (size_t i = 0; i < s->count; i++) {
            s->rows[i] = listed ? listed[done + i].row : first + done + i;
        }
        gather(s);
        solve(s);
        credit(s, done + s->count == count ? count : 0);
        EACH_PORT(port, s) {
            if (alike_brings_unknowns(port)) {
                give_marginals(s, port);
            }
        }
    }
    return FG_OK;
}

fg_status fg_solve_alike(fg_context *context, const fg_state *states, const fg_piece *pieces,
                         size_t piece_count, size_t first, size_t count, fg_arena *scratch,
                         double *log_z) {
    solver s = {.kernels = FG_KERNELS_FOR(fg_blocks, context->isa), .states = states};
    FG_TRY(fg_alike_stack(context, pieces, piece_count, scratch, &s.stack));
    s.values = fg_alike_block(scratch, BLOCK, s.stack.width);
    s.sides = fg_alike_block(scratch, BLOCK, s.stack.height);
    s.solved = fg_alike_block(scratch, BLOCK, s.stack.height);
    s.zeros = fg_alike_block(scratch, 1, s.stack.height).data;
    s.places = FG_TAKE(scratch, size_t, s.stack.width);
    FG_TRY(scratch->status);
    keyed_row *sorted;
    FG_TRY(sort_by_gaps(&s, first, count, scratch, &sorted));
    for (size_t begin = 0, end = 0; begin < count; begin = end) {
        end = sorted ? begin + 1 : count;
        while (end < count && XXH128_isEqual(sorted[begin].gaps, sorted[end].gaps)) {
            end++;
        }
        FG_TRY(solve_group(&s, sorted ? sorted + begin : NULL, first, end - begin));
    }
    *log_z += s.log_z;
    return FG_OK;
}
