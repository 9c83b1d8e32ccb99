/* The table is put together from columns, which the kernel works out: one for each state of an
 * outcome that is a port, and otherwise one for each component. */
#include "factors/counting.h"

#include "math/dense.h"

enum { OF };

/* From `lower` to `pull_back`. */
typedef struct {
    fg_input parameter;
    size_t columns;
    double *slopes; /* by column, and then by row */
} column_slopes;

/* One component of an input, down the rows. */
static fg_rows component_of(const fg_input *input, size_t i) {
    return (fg_rows){input->values.data + (input->size > 1 ? i : 0), input->values.stride};
}

static void add_column(size_t rows, const double *logs, fg_sums entries) {
    for (size_t row = 0; row < rows; row++) {
        *fg_sum_row(entries, row) += logs[row];
    }
}

fg_status fg_lower_counts(fg_context *context, const fg_counting *counting, const fg_batch *batch,
                          fg_arena *arena, fg_form *form) {
    const int channel = fg_either(batch->factor, counting->linked, counting->plain);
    const fg_input of = fg_input_of(batch, OF, 0);
    const fg_input parameter = fg_input_of(batch, channel, 0);
    const fg_input trials =
        counting->family == FG_BINOMIAL ? fg_input_of(batch, counting->trials, 0) : of;
    const bool has_port = of.argument->states > 0 && !of.known;
    double *tables;
    size_t rows;
    FG_TRY(fg_make_log_table_with(context, batch, has_port, arena, form, &tables, &rows));
    const size_t columns = form->size * of.size;
    double *logs = columns == 1 ? tables : FG_TAKE(arena, double, rows);
    double *slopes = parameter.gradient.data ? FG_TAKE(arena, double, columns *rows) : NULL;
    form->working = fg_arena_copy(arena, &(column_slopes){parameter, columns, slopes}, 1,
                                  sizeof(column_slopes));
    FG_TRY(arena->status);
    fg_fill(columns == 1 ? 0 : rows * form->size, 0, tables);
    for (size_t i = 0; i < columns; i++) {
        const double state = (double)i;
        const fg_count_rows column = {counting->family, channel == counting->linked,
                                      has_port ? (fg_rows){&state, 0} : component_of(&of, i),
                                      component_of(&trials, i), component_of(&parameter, i)};
        FG_KERNELS_FOR(fg_counting, context->isa)
            ->score(&column, rows, logs, slopes ? slopes + i * rows : NULL);
        add_column(columns == 1 ? 0 : rows, logs, (fg_sums){tables + i % form->size, form->size});
    }
    return FG_OK;
}

/* An entry that is never visited gives no gradient, even where its slope is infinite. */
static inline double weighted(double weight, double slope) {
    return weight * (weight != 0 ? slope : 0);
}

static void add_slopes(size_t rows, fg_rows weights, const double *slopes, fg_sums gradient) {
    if (weights.stride == 1 && gradient.stride == 1) {
#pragma omp simd
        for (size_t row = 0; row < rows; row++) {
            gradient.data[row] += weighted(weights.data[row], slopes[row]);
        }
        return;
    }
    for (size_t row = 0; row < rows; row++) {
        *fg_sum_row(gradient, row) += weighted(*fg_row(weights, row), slopes[row]);
    }
}

fg_status fg_pull_back_counts(fg_context *context, const fg_batch *batch, const fg_form *form,
                              fg_arena *arena) {
    (void)arena;
    const column_slopes *kept = form->working;
    const fg_sums gradient = kept->parameter.gradient;
    const size_t rows = fg_distinct_rows(form->counts.stride, batch->count);
    for (size_t i = 0; kept->slopes && i < kept->columns; i++) {
        add_slopes(rows, (fg_rows){form->counts.data + i % form->size, form->counts.stride},
                   kept->slopes + i * rows,
                   (fg_sums){gradient.data + i % kept->parameter.size, gradient.stride});
    }
    return fg_spend(context, (double)(rows * kept->columns));
}
