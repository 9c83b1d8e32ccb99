#include "factors/likelihood.h"

#include <math.h>

#include "base/memory.h"
#include "factors/counting_kernel.h"

enum { OF };

/* Of filling in one entry of a table, in fg_spend's units. */
static const double entry_work = 20;

/* A missing value is in every range. */
static bool is_outside(double x, fg_range range) {
    switch (range) {
    case FG_ABOVE_ZERO:
        return x <= 0;
    case FG_AT_LEAST_ZERO:
        return x < 0;
    case FG_ZERO_TO_ONE:
        return x < 0 || x > 1;
    case FG_WHOLE_NUMBER:
        return x < 0 || (x < 0x1p52 && x != (double)(int64_t)x);
    default:
        return false;
    }
}

fg_status fg_require_range(fg_context *context, const fg_batch *batch, int channel,
                           fg_range range) {
    static const char *const requirements[] = {
        [FG_ABOVE_ZERO] = "above zero",
        [FG_AT_LEAST_ZERO] = "at least zero",
        [FG_ZERO_TO_ONE] = "from 0 to 1",
        [FG_WHOLE_NUMBER] = "a count: 0, 1, 2 and so on",
    };
    fg_input input = fg_input_of(batch, channel, 0);
    input.known = input.values.data != NULL; /* data with gaps is checked too */
    if (range == FG_ANY_NUMBER || !fg_is_unchecked(batch, &input)) {
        return FG_OK;
    }
    const size_t rows = fg_distinct_rows(input.values.stride, batch->count);
    FG_TRY(fg_spend(context, (double)rows * (double)input.size));
    if (range == FG_WHOLE_NUMBER && input.size == 1 &&
        FG_KERNELS_FOR(fg_counting, context->isa)->are_counts(input.values, rows)) {
        return FG_OK;
    }
    for (size_t row = 0; row < rows; row++) {
        for (size_t i = 0; i < input.size; i++) {
            const double x = fg_row(input.values, row)[i];
            if (is_outside(x, range)) {
                return fg_refuse_channel(&context->error, batch->factor, channel,
                                         "must be %s, but is %.15g in row %zu", requirements[range],
                                         x, row);
            }
        }
    }
    return FG_OK;
}

fg_status fg_require_numbers(fg_error *error, const fg_factor *factor, int channel, size_t size) {
    const fg_argument *argument = fg_argument_of(factor, channel);
    FG_TRY(fg_require_continuous(error, factor, channel));
    if (!argument || argument->size == 1 || argument->size == size) {
        return FG_OK;
    }
    if (size == 1) {
        return fg_refuse_channel(error, factor, channel,
                                 "must be one number, not %zu; {\"each\": [...]} gives one to each "
                                 "factor of a plate",
                                 argument->size);
    }
    return fg_refuse_channel(error, factor, channel, "must be one number or %zu of them, not %zu",
                             size, argument->size);
}

fg_status fg_require_binary(fg_error *error, const fg_factor *factor) {
    if (fg_argument_of(factor, OF)->states != 2) {
        return fg_refuse_channel(error, factor, OF, "must be a discrete variable with two states");
    }
    return FG_OK;
}

bool fg_parameters_known(const fg_batch *batch) {
    for (int i = 1; i < batch->factor->argument_count; i++) {
        if (!batch->operands[i].known) {
            return false;
        }
    }
    return true;
}

fg_status fg_make_log_table(fg_context *context, const fg_batch *batch, fg_arena *arena,
                            fg_form *form, double **tables, size_t *rows) {
    const bool has_port = fg_argument_of(batch->factor, OF)->states > 0;
    return fg_make_log_table_with(context, batch, has_port, arena, form, tables, rows);
}

fg_status fg_make_log_table_with(fg_context *context, const fg_batch *batch, bool has_port,
                                 fg_arena *arena, fg_form *form, double **tables, size_t *rows) {
    const fg_argument *of = fg_argument_of(batch->factor, OF);
    const size_t size = has_port ? of->states : 1;
    bool by_row = false;
    for (int i = has_port; i < batch->factor->argument_count; i++) {
        by_row |= batch->operands[i].values.stride > 0;
    }
    *rows = fg_distinct_rows(by_row, batch->count);
    FG_TRY(fg_spend(context, entry_work * (double)*rows * (double)(size * of->size)));
    *tables = FG_TAKE(arena, double, fg_multiply_sizes(*rows, size));
    fg_port *port = FG_TAKE(arena, fg_port, 1);
    FG_TRY(arena->status);
    *port = (fg_port){.argument = OF, .size = size};
    *form = (fg_form){.kind = FG_FORM_TABLE,
                      .ports = port,
                      .port_count = has_port,
                      .child = has_port ? 0 : -1,
                      .integrated = has_port || batch->operands[OF].known ? 0 : 1 + OF,
                      .size = size,
                      .table = {*tables, by_row ? size : 0},
                      .in_logs = true};
    return FG_OK;
}
