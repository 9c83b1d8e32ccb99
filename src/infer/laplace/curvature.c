#include "infer/laplace/curvature.h"

#include <math.h>

#include "base/memory.h"
#include "infer/forms/pointwise.h"
#include "math/dense.h"
#include "math/eigen.h"

/* A pivot under this share of what was taken from it is an error of the differences. */
static const double noise = 1e-7;

/* A slope without curvature gets just enough for the square of its offset to be this. */
static const double most_square = 1e10;

fg_status fg_evaluate_general(fg_group *group, fg_arena *scratch) {
    double *log_densities = FG_TAKE(scratch, double, group->row_count);
    FG_TRY(scratch->status);
    fg_group_load(group, NULL);
    FG_TRY(fg_log_density(group->estimate->context, &group->batch, NULL, scratch, log_densities));
    group->score = (fg_score){0};
    for (size_t row = 0; row < group->row_count; row++) {
        group->score.energy -= log_densities[row];
    }
    for (size_t row = 0; group->constants && row < group->row_count; row++) {
        group->constants[row] = -log_densities[row];
    }
    return FG_OK;
}

static void pull_slot(const fg_group *group, const fg_batch *batch, size_t index, double *slopes) {
    const fg_slot *slot = &group->slots[index];
    const fg_operand *operand = &batch->operands[slot->argument];
    for (size_t term = 0; operand->gradient.data && term < group->term_count; term++) {
        const fg_slot_binding *binding = &fg_bindings_of(group, term)[index];
        if (binding->column != FG_NOTHING) {
            fg_chart_pull(fg_chart_at(group->estimate, binding->node),
                          fg_row(operand->values, term) + slot->offset,
                          fg_sum_row(operand->gradient, term) + slot->offset,
                          slopes + term * group->widest + binding->column);
        }
    }
}

static fg_status differentiate(const fg_group *group, fg_arena *scratch, double *slopes) {
    fg_batch batch = group->batch;
    const int count = batch.factor->argument_count;
    batch.operands = fg_arena_copy(scratch, batch.operands, (size_t)count, sizeof(fg_operand));
    double *log_densities = FG_TAKE(scratch, double, group->row_count);
    for (int i = 0; i < count && scratch->status == FG_OK; i++) {
        const size_t size = fg_rows_apart(group, i) * batch.factor->arguments[i].size;
        batch.operands[i].gradient =
            (fg_sums){group->free[i] ? FG_ZEROS(scratch, double, size) : NULL,
                      batch.operands[i].values.stride};
    }
    FG_TRY(scratch->status);
    FG_TRY(fg_log_density(group->estimate->context, &batch, NULL, scratch, log_densities));
    for (size_t slot = 0; slot < group->slot_count; slot++) {
        pull_slot(group, &batch, slot, slopes);
    }
    return FG_OK;
}

fg_status fg_find_slopes(const fg_group *group, const double *steps, double *slopes) {
    const size_t size = group->term_count * group->widest;
    fg_arena scratch;
    fg_arena_init(&scratch, group->estimate->context);
    fg_group_load(group, steps);
    fg_fill(size, 0, slopes);
    const fg_status status = differentiate(group, &scratch, slopes);
    fg_arena_free(&scratch);
    if (status == FG_INVALID) {
        fg_fill(size, NAN, slopes);
    }
    return status == FG_INVALID ? FG_OK : status;
}

static double finite_or_zero(double x) {
    return isfinite(x) ? x : 0;
}

/* Each mixed derivative is measured twice, and counts half each time. */
static void add_column(const fg_group *group, size_t column, const double *reaches,
                       const double *ahead, const double *behind) {
    for (size_t i = 0; i < group->term_count; i++) {
        const fg_fit_term term = fg_term_of(group, i);
        const size_t at = i * group->widest;
        for (size_t j = 0; column < term.width && j < term.width; j++) {
            const double half =
                finite_or_zero((ahead[at + j] - behind[at + j]) / (4 * reaches[at + column]));
            term.matrix[column * term.width + j] += half;
            term.matrix[j * term.width + column] += half;
        }
    }
}

static fg_status curve_by_columns(const fg_group *group, const double *reaches, double *ahead,
                                  fg_arena *scratch) {
    const size_t size = group->term_count * group->widest;
    double *steps = FG_TAKE(scratch, double, size);
    double *behind = FG_TAKE(scratch, double, size);
    FG_TRY(scratch->status);
    for (size_t column = 0; column < group->widest; column++) {
        fg_step_column(group, column, 1, reaches, steps);
        FG_TRY(fg_find_slopes(group, steps, ahead));
        fg_step_column(group, column, -1, reaches, steps);
        FG_TRY(fg_find_slopes(group, steps, behind));
        add_column(group, column, reaches, ahead, behind);
    }
    return FG_OK;
}

fg_status fg_find_curvatures(const fg_group *group, const double *reaches, fg_arena *scratch) {
    double *slopes = FG_TAKE(scratch, double, fg_multiply_sizes(group->term_count, group->widest));
    FG_TRY(scratch->status);
    FG_TRY(fg_find_slopes(group, NULL, slopes));
    fg_fill(group->term_count * group->equations.stride, 0, group->equations.data);
    for (size_t i = 0; i < group->term_count; i++) {
        const fg_fit_term term = fg_term_of(group, i);
        for (size_t j = 0; j < term.width; j++) {
            fg_offset_of(&term)[j] = finite_or_zero(-slopes[i * group->widest + j]);
        }
    }
    bool found;
    FG_TRY(fg_curve_through_predictor(group, scratch, &found));
    return found ? FG_OK : curve_by_columns(group, reaches, slopes, scratch);
}

/* In units in which the diagonal is 1, so that those of the unknowns do not matter. */
static void clip(size_t n, double *matrix, double *scratch) {
    double *units = scratch + 2 * n * n;
    for (size_t i = 0; i < n; i++) {
        units[i] = matrix[i * (n + 1)] == 0 ? 1 : sqrt(fabs(matrix[i * (n + 1)]));
    }
    for (size_t i = 0; i < n * n; i++) {
        matrix[i] /= units[i / n] * units[i % n];
    }
    fg_raise_eigenvalues(n, 0, matrix, scratch, scratch + n * n);
    for (size_t i = 0; i < n * n; i++) {
        matrix[i] *= units[i / n] * units[i % n];
    }
}

fg_status fg_clip_curvatures(const fg_group *group, fg_arena *scratch) {
    const size_t n = group->widest;
    double *room = FG_TAKE(scratch, double, n *(2 * n + 1));
    FG_TRY(scratch->status);
    for (size_t i = 0; i < group->term_count; i++) {
        const fg_fit_term term = fg_term_of(group, i);
        FG_TRY(fg_spend(group->estimate->context, 100 + 10 * (double)(n * n * n)));
        clip(term.width, term.matrix, room);
    }
    return FG_OK;
}

/* A Cholesky factorisation that raises each pivot until the entries beside it are no greater than a
 * positive matrix's could be (Gill and Murray). */
void fg_convexify(size_t n, const double *scales, double *matrix, double *offset) {
    for (size_t k = 0; k < n; k++) {
        double *row = matrix + k * n;
        double taken = 0;
        for (size_t i = 0; i < k; i++) {
            taken += matrix[i * n + k] * matrix[i * n + k];
        }
        double pivot = fmax(fabs(row[k]), offset[k] * offset[k] / most_square);
        for (size_t j = k + 1; j < n; j++) {
            pivot = fmax(pivot, row[j] * row[j] / scales[j]);
        }
        if (pivot <= noise * taken) {
            fg_fill(n, 0, row);
            offset[k] = 0;
            continue;
        }
        row[k] = pivot;
        fg_fill(k, 0, row);
        fg_scale(n - k, 1 / sqrt(pivot), row + k);
        offset[k] /= sqrt(pivot);
        for (size_t i = k + 1; i < n; i++) {
            fg_axpy(n - i, -row[i], row + i, matrix + i * n + i);
            offset[i] -= row[i] * offset[k];
        }
    }
}
