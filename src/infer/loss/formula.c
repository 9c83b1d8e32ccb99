#include "infer/loss/formula.h"

#include <string.h>

#include "base/memory.h"
#include "graph/revision.h"
#include "infer/loss/points.h"
#include "math/dense.h"

enum { BLOCK = 64 }; /* points */

static size_t stride_of(const fg_argument *argument) {
    const bool repeats = argument->source == FG_FROM_VARIABLE ? argument->reference.single
                                                              : argument->source != FG_FROM_EACH;
    return repeats ? 0 : argument->size;
}

fg_rows fg_loss_rows(const fg_loss_variable *variables, const fg_argument *argument, size_t row) {
    const size_t stride = stride_of(argument);
    if (fg_is_constant(argument)) {
        return (fg_rows){argument->numbers + row * stride, stride};
    }
    const size_t first = fg_element(&argument->reference, row) * argument->size;
    return (fg_rows){variables[argument->reference.variable].values + first, stride};
}

fg_sums fg_loss_sums(const fg_loss_variable *variables, const fg_argument *argument, size_t row) {
    double *gradient = argument->source == FG_FROM_VARIABLE
                           ? variables[argument->reference.variable].gradient
                           : NULL;
    return (fg_sums){gradient ? gradient + fg_element(&argument->reference, row) * argument->size
                              : NULL,
                     stride_of(argument)};
}

bool fg_reads_of(const fg_factor *loss, const fg_argument *input) {
    const fg_argument *of = fg_argument_of(loss, FG_LOSS_OF);
    bool same =
        input->source == FG_FROM_VARIABLE && input->reference.variable == of->reference.variable;
    for (size_t row = 0; same && row < loss->count; row++) {
        same = fg_element(&input->reference, row) == fg_element(&of->reference, row);
    }
    return same;
}

static const fg_argument *input_of(const fg_loss_formula *f, int i) {
    return &f->factor->arguments[f->argument->first_input + i];
}

static void make_room(fg_loss_formula *f, size_t rows, fg_arena *arena) {
    f->inputs = FG_TAKE(arena, fg_rows, (size_t)f->argument->input_count);
    f->sums = FG_TAKE(arena, fg_sums, (size_t)f->argument->input_count);
    f->values = FG_TAKE(arena, double, fg_multiply_sizes(rows, f->argument->size));
    f->seeds = FG_ZEROS(arena, double, fg_multiply_sizes(rows, f->argument->size));
}

/* In a channel */

/* Aims the inputs at a row. Returns for how many rows their strides hold. */
static size_t aim_at(const fg_loss_formula *f, size_t row) {
    size_t run = f->factor->count;
    for (int i = 0; i < f->argument->input_count; i++) {
        const fg_argument *input = input_of(f, i);
        f->inputs[i] = fg_loss_rows(f->variables, input, row);
        f->sums[i] = fg_loss_sums(f->variables, input, row);
        if (input->source == FG_FROM_VARIABLE && !input->reference.single) {
            run = fg_min_size(run, fg_run_length(&input->reference));
        }
    }
    return run;
}

fg_status fg_evaluate_channel(fg_loss_formula *f, fg_arena *arena) {
    make_room(f, f->factor->count, arena);
    FG_TRY(arena->status);
    for (size_t row = 0, run = 0; row < f->factor->count; row += run) {
        run = aim_at(f, row);
        FG_TRY(fg_formula_evaluate(f->context, f->argument->formula, f->inputs, run,
                                   f->values + row * f->argument->size));
    }
    return FG_OK;
}

fg_status fg_pull_back_channel(const fg_loss_formula *f) {
    const size_t size = f->argument->size;
    for (size_t row = 0, run = 0; row < f->factor->count; row += run) {
        run = aim_at(f, row);
        FG_TRY(fg_formula_pull_back(f->context, f->argument->formula, f->inputs, run,
                                    (fg_rows){f->seeds + row * size, size}, f->sums));
    }
    return FG_OK;
}

/* As the function */

void fg_open_function(fg_loss_formula *f, fg_arena *arena) {
    const fg_argument *of = fg_argument_of(f->factor, FG_LOSS_OF);
    make_room(f, BLOCK, arena);
    f->points = FG_TAKE(arena, double, fg_multiply_sizes(3 * (size_t)BLOCK, of->size));
    f->reads_of = FG_TAKE(arena, bool, (size_t)f->argument->input_count);
    if (arena->status == FG_OK) {
        f->slopes = f->points + BLOCK * of->size;
        f->normals = f->slopes + BLOCK * of->size;
        for (int i = 0; i < f->argument->input_count; i++) {
            f->reads_of[i] = fg_reads_of(f->factor, input_of(f, i));
        }
    }
}

static void aim_at_points(const fg_loss_formula *f, size_t row, size_t size) {
    for (int i = 0; i < f->argument->input_count; i++) {
        if (f->reads_of[i]) {
            f->inputs[i] = (fg_rows){f->points, size};
            f->sums[i] = (fg_sums){f->slopes, size};
        } else {
            f->inputs[i] = (fg_rows){fg_loss_rows(f->variables, input_of(f, i), row).data, 0};
            f->sums[i] = (fg_sums){fg_loss_sums(f->variables, input_of(f, i), row).data, 0};
        }
    }
}

/* The points are in place. Leaves the slope at each, times its weight and the scale. */
static fg_status add_block(const fg_loss_formula *f, size_t count, size_t size,
                           const double *weights, double scale, fg_cost *cost) {
    const fg_formula *formula = f->argument->formula;
    FG_TRY(fg_formula_evaluate(f->context, formula, f->inputs, count, f->values));
    for (size_t i = 0; i < count * formula->size; i++) {
        cost->value += weights[i / formula->size] * f->values[i];
        f->seeds[i] = weights[i / formula->size] * scale;
    }
    fg_fill(count * size, 0, f->slopes);
    FG_TRY(fg_formula_pull_back(f->context, formula, f->inputs, count,
                                (fg_rows){f->seeds, formula->size}, f->sums));
    for (size_t i = 0; i < count && scale > 0; i++) {
        fg_axpy(size, 1 / scale, f->slopes + i * size, cost->d_mean);
    }
    return FG_OK;
}

/* By Stein's lemma, the expected Hessian is E[slope z'] T, where z = T (x - mean) is white. */
static fg_status average(const fg_loss_formula *f, const fg_cost_terms *terms, double scale,
                         fg_cost *cost) {
    const size_t n = terms->size;
    fg_gaussian_points points = fg_gaussian_points_of(n, terms->mean, terms->cov, cost->scratch);
    double *moments = cost->scratch + n * (2 * n + 1); /* which the points are done with */
    fg_fill(n * n, 0, moments);
    for (size_t first = 0; first < points.count; first += BLOCK) {
        const size_t count = fg_min_size(BLOCK, points.count - first);
        double weights[BLOCK];
        FG_TRY(fg_spend(f->context, (double)(count * n * (2 * n + 30))));
        for (size_t i = 0; i < count; i++) {
            weights[i] = fg_next_point(&points, first + i, f->points + i * n);
            memcpy(f->normals + i * points.rank, points.normal, points.rank * sizeof(double));
        }
        FG_TRY(add_block(f, count, n, weights, scale, cost));
        fg_multiply(n, points.rank, count, scale > 0 ? 1 / scale : 0, f->slopes, FG_TRANSPOSED,
                    f->normals, FG_AS_IS, moments);
    }
    fg_multiply(n, n, points.rank, 0.5, moments, FG_AS_IS, points.whitener, FG_AS_IS,
                cost->curvature);
    fg_multiply(n, n, points.rank, 0.5, points.whitener, FG_TRANSPOSED, moments, FG_TRANSPOSED,
                cost->curvature);
    cost->kind = fg_kind_with(&points, cost->kind);
    return FG_OK;
}

fg_status fg_expect_function(const fg_loss_formula *f, const fg_cost_terms *terms, size_t row,
                             double scale, fg_cost *cost) {
    static const double certain = 1;
    FG_TRY(fg_clear_cost(f->context, terms, cost));
    aim_at_points(f, row, terms->size);
    if (terms->cov) {
        return average(f, terms, scale, cost);
    }
    memcpy(f->points, terms->mean, terms->size * sizeof *f->points);
    return add_block(f, 1, terms->size, &certain, scale, cost);
}
