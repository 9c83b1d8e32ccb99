#include "infer/forms/operands.h"

#include <math.h>
#include <string.h>

#include "math/dense.h"

/* Whether all rows see the same numbers. */
static bool is_shared(const fg_argument *argument) {
    return argument->reference.single || argument->by_state;
}

/* Whether the rows cannot be reached by a stride through the variable's own arrays. */
static bool is_scattered(const fg_argument *argument) {
    return !is_shared(argument) && (argument->reference.index || argument->reference.step < 0);
}

fg_status fg_make_unknown(fg_arena *arena, size_t size, fg_operand *operand) {
    static const double unknown = NAN;
    *operand = (fg_operand){.values.data = &unknown};
    if (size > 1) {
        double *gaps = FG_TAKE(arena, double, size);
        FG_TRY(arena->status);
        fg_fill(size, NAN, gaps);
        operand->values.data = gaps;
    }
    return FG_OK;
}

static fg_status gather(const fg_problem *problem, const fg_argument *argument, size_t count,
                        fg_operand *operand) {
    const fg_state *state = &problem->states[argument->reference.variable];
    const size_t size = argument->size;
    FG_TRY(fg_spend(problem->context, (double)count * (4 + (double)size)));
    double *values = FG_TAKE(problem->arena, double, count *size);
    double *gradient = state->gradient ? FG_ZEROS(problem->arena, double, count *size) : NULL;
    FG_TRY(problem->arena->status);
    for (size_t row = 0; row < count; row++) {
        memcpy(values + row * size, state->values + fg_element(&argument->reference, row) * size,
               size * sizeof *values);
    }
    operand->values = (fg_rows){values, size};
    operand->gradient = (fg_sums){gradient, size};
    return FG_OK;
}

static bool has_gaps(fg_rows rows, size_t count, size_t size) {
    for (size_t row = 0; row < (rows.stride > 0 ? count : 1); row++) {
        for (size_t i = 0; i < size; i++) {
            if (isnan(fg_row(rows, row)[i])) {
                return true;
            }
        }
    }
    return false;
}

static fg_status load_variable(const fg_problem *problem, const fg_argument *argument, size_t count,
                               fg_operand *operand) {
    const fg_reference *reference = &argument->reference;
    const fg_state *state = &problem->states[reference->variable];
    if (!state->values) {
        return fg_make_unknown(problem->arena, argument->size, operand);
    }
    if (is_scattered(argument)) {
        FG_TRY(gather(problem, argument, count, operand));
    } else {
        const size_t start = (size_t)reference->start * state->variable->size;
        const size_t stride = is_shared(argument) ? 0 : (size_t)reference->step * argument->size;
        operand->values = (fg_rows){state->values + start, stride};
        operand->gradient = (fg_sums){state->gradient ? state->gradient + start : NULL, stride};
    }
    operand->known = state->known || !has_gaps(operand->values, count, argument->size);
    return FG_OK;
}

fg_status fg_load_batch(const fg_problem *problem, const fg_factor *factor, fg_batch *batch) {
    fg_operand *operands = FG_TAKE(problem->arena, fg_operand, (size_t)factor->argument_count);
    FG_TRY(problem->arena->status);
    *batch = (fg_batch){factor, factor->count, operands};
    for (int i = 0; i < factor->argument_count; i++) {
        const fg_argument *argument = &factor->arguments[i];
        operands[i] = (fg_operand){.known = argument->source == FG_FROM_WORD};
        if (fg_is_constant(argument)) {
            operands[i] = (fg_operand){.values = fg_constant_rows(argument), .known = true};
        } else if (argument->source == FG_FROM_VARIABLE) {
            FG_TRY(load_variable(problem, argument, factor->count, &operands[i]));
        }
    }
    return FG_OK;
}

void fg_scatter_gradients(const fg_problem *problem, const fg_batch *batch) {
    for (int i = 0; i < batch->factor->argument_count; i++) {
        const fg_argument *argument = &batch->factor->arguments[i];
        const fg_sums rows = batch->operands[i].gradient;
        if (!rows.data || argument->source != FG_FROM_VARIABLE || !is_scattered(argument)) {
            continue;
        }
        double *gradient = problem->states[argument->reference.variable].gradient;
        for (size_t row = 0; row < batch->count; row++) {
            fg_axpy(argument->size, 1, fg_sum_row(rows, row),
                    gradient + fg_element(&argument->reference, row) * argument->size);
        }
    }
}
