#include "factors/tabular.h"

#include <float.h>
#include <math.h>

#include "base/memory.h"
#include "math/dense.h"

/* How far probabilities may miss a sum of one. Three thirds written to three places pass. */
static const double ROUNDING = 2e-3;

/* How far below zero rounding may leave a probability that a formula gives as a difference. */
static const double CANCELLATION = 64 * DBL_EPSILON;

static int axis_count(const fg_factor *factor, const fg_tabular *tabular) {
    return (tabular->axes < 0 ? 0 : fg_arguments_in(factor, tabular->axes)) + (tabular->child >= 0);
}

static const fg_argument *axis_at(const fg_factor *factor, const fg_tabular *tabular, int axis,
                                  int count) {
    return tabular->child >= 0 && axis == count - 1 ? fg_argument_of(factor, tabular->child)
                                                    : fg_argument_of(factor, tabular->axes) + axis;
}

static fg_status check_shape(fg_error *error, const fg_factor *factor, const fg_tabular *tabular,
                             const fg_input *values) {
    const int rank = axis_count(factor, tabular);
    if (rank > FG_MAX_RANK) {
        return fg_refuse_channel(error, factor, tabular->axes,
                                 "gives the table %d axes, and the most is %d", rank, FG_MAX_RANK);
    }
    size_t shape[FG_MAX_RANK];
    for (int axis = 0; axis < rank; axis++) {
        shape[axis] = axis_at(factor, tabular, axis, rank)->states;
    }
    if (!fg_has_shape(values, rank, shape)) {
        return fg_refuse_channel(
            error, factor, tabular->values, "must have %s, an axis for each variable%s, not %s",
            fg_name_shape(rank, shape).text, tabular->child >= 0 ? " with `of` last" : "",
            fg_name_shape(values->rank, values->shape).text);
    }
    return FG_OK;
}

/* Checks the table of one row, whose first entry is the `first` of the whole plate. */
static fg_status check_table(fg_error *error, const fg_factor *factor, const fg_tabular *tabular,
                             const double *table, size_t size, size_t first) {
    const bool is_worked_out = tabular->entries == FG_PROBABILITIES &&
                               fg_argument_of(factor, tabular->values)->source == FG_FROM_FORMULA;
    for (size_t i = 0; i < size; i++) {
        if (table[i] < (is_worked_out ? -CANCELLATION : 0)) {
            return fg_refuse_channel(error, factor, tabular->values,
                                     "must not be negative, but entry %zu is %g", first + i,
                                     table[i]);
        }
    }
    if (tabular->entries != FG_PROBABILITIES) {
        return FG_OK;
    }
    const size_t states = fg_argument_of(factor, tabular->child)->states;
    for (size_t i = 0; i < size; i += states) {
        const double sum = fg_sum(states, table + i);
        if (!(fabs(sum - 1) <= ROUNDING)) {
            return fg_refuse_channel(error, factor, tabular->values,
                                     "must sum to 1 along its last axis, but row %zu sums to %.9g",
                                     (first + i) / states, sum);
        }
    }
    return FG_OK;
}

static fg_status check_values(fg_context *context, const fg_batch *batch, const fg_tabular *tabular,
                              const fg_input *values) {
    if (tabular->entries == FG_LOG_WEIGHTS || !fg_is_unchecked(batch, values)) {
        return FG_OK;
    }
    const size_t rows = fg_distinct_rows(values->values.stride, batch->count);
    FG_TRY(fg_spend(context, (double)rows * (double)values->size));
    for (size_t row = 0; row < rows; row++) {
        FG_TRY(check_table(&context->error, batch->factor, tabular, fg_row(values->values, row),
                           values->size, row * values->size));
    }
    return FG_OK;
}

fg_status fg_tabular_check(fg_context *context, const fg_factor *factor,
                           const fg_tabular *tabular) {
    fg_error *error = &context->error;
    if (tabular->axes >= 0) {
        FG_TRY(fg_require_discrete(error, factor, tabular->axes));
    }
    if (tabular->child >= 0) {
        FG_TRY(fg_require_discrete(error, factor, tabular->child));
    }
    FG_TRY(fg_require_continuous(error, factor, tabular->values));
    const fg_batch batch = fg_unbound(factor);
    const fg_input values = fg_input_of(&batch, tabular->values, 0);
    FG_TRY(check_shape(error, factor, tabular, &values));
    return check_values(context, &batch, tabular, &values);
}

static bool is_normalised(fg_rows tables, size_t rows, size_t size, size_t states) {
    for (size_t row = 0; row < rows; row++) {
        for (size_t i = 0; i < size; i += states) {
            double sum = 0;
            bool is_negative = false;
            for (size_t j = i; j < i + states; j++) {
                sum += fg_row(tables, row)[j];
                is_negative |= fg_row(tables, row)[j] < 0;
            }
            if (is_negative || fabs(sum - 1) > (double)states * DBL_EPSILON) {
                return false;
            }
        }
    }
    return true;
}

static fg_status normalise(fg_context *context, size_t count, size_t size, size_t states,
                           fg_arena *arena, fg_rows *tables) {
    const size_t rows = fg_distinct_rows(tables->stride, count);
    FG_TRY(fg_spend(context, (double)rows * (double)size));
    if (is_normalised(*tables, rows, size, states)) {
        return FG_OK;
    }
    double *scaled = FG_TAKE(arena, double, fg_multiply_sizes(rows, size));
    FG_TRY(arena->status);
    for (size_t row = 0; row < rows; row++) {
        const double *table = fg_row(*tables, row);
        for (size_t i = 0; i < size; i += states) {
            const double scale = 1 / fg_sum(states, table + i);
            for (size_t j = i; j < i + states; j++) {
                scaled[row * size + j] = table[j] < 0 ? 0 : scale * table[j];
            }
        }
    }
    *tables = (fg_rows){scaled, tables->stride ? size : 0};
    return FG_OK;
}

fg_status fg_tabular_prepare(fg_context *context, const fg_factor *factor,
                             const fg_tabular *tabular, fg_arena *own, const void **prepared) {
    const fg_argument *probs = fg_argument_of(factor, tabular->values);
    if (!probs || probs->source != FG_FROM_CONSTANT) {
        return FG_OK;
    }
    fg_rows table = {probs->numbers, 0};
    FG_TRY(normalise(context, 1, probs->size, fg_argument_of(factor, tabular->child)->states, own,
                     &table));
    *prepared = table.data;
    return FG_OK;
}

fg_status fg_tabular_lower(fg_context *context, const fg_batch *batch, const fg_tabular *tabular,
                           fg_arena *arena, fg_form *form) {
    const fg_factor *factor = batch->factor;
    const fg_input values = fg_input_of(batch, tabular->values, 0);
    if (!values.known) {
        return FG_OK;
    }
    FG_TRY(check_values(context, batch, tabular, &values));
    const int rank = axis_count(factor, tabular);
    fg_port *ports = FG_TAKE(arena, fg_port, (size_t)rank);
    FG_TRY(arena->status);
    for (int axis = 0; axis < rank; axis++) {
        const fg_argument *argument = axis_at(factor, tabular, axis, rank);
        ports[axis] =
            (fg_port){.argument = (int)(argument - factor->arguments), .size = argument->states};
    }
    *form = (fg_form){.kind = FG_FORM_TABLE,
                      .ports = ports,
                      .port_count = rank,
                      .child = tabular->child >= 0 ? rank - 1 : -1,
                      .size = values.size,
                      .table = values.values,
                      .in_logs = tabular->entries == FG_LOG_WEIGHTS};
    if (factor->prepared) {
        form->table.data = factor->prepared;
    } else if (tabular->entries == FG_PROBABILITIES) {
        return normalise(context, batch->count, form->size, ports[rank - 1].size, arena,
                         &form->table);
    }
    return FG_OK;
}

/* dF/d log entry = -count. An entry that is zero is never visited, and is given no gradient. */
fg_status fg_tabular_pull_back(fg_context *context, const fg_batch *batch,
                               const fg_tabular *tabular, const fg_form *form) {
    const fg_sums gradient = fg_input_of(batch, tabular->values, 0).gradient;
    if (!gradient.data) {
        return FG_OK;
    }
    const size_t rows = fg_distinct_rows(form->counts.stride, batch->count);
    FG_TRY(fg_spend(context, (double)rows * (double)form->size));
    for (size_t row = 0; row < rows; row++) {
        const double *table = fg_row(form->table, row);
        const double *counts = fg_sum_row(form->counts, row);
        double *to = fg_sum_row(gradient, row);
        for (size_t i = 0; i < form->size; i++) {
            if (form->in_logs) {
                to[i] -= counts[i];
            } else if (table[i] > 0) {
                to[i] -= counts[i] / table[i];
            }
        }
    }
    return FG_OK;
}
