#include "meta/inferencer/function.h"

#include "base/memory.h"
#include "factors/linear.h"
#include "infer/forms/formulas.h"
#include "math/dense.h"

/* A form is the same whatever its child is known to be, so any numbers will do. */
static fg_status make_up(size_t size, fg_arena *arena, fg_operand *operand) {
    double *ones = FG_TAKE(arena, double, size);
    FG_TRY(arena->status);
    fg_fill(size, 1, ones);
    *operand = (fg_operand){.values = {ones, 0}, .known = true};
    return FG_OK;
}

fg_status fg_is_a_function(fg_context *context, const fg_factor *factor, fg_arena *arena,
                           bool *is_one) {
    *is_one = false;
    if (factor->type->role != FG_ROLE_DENSITY || factor->count != 1) {
        return FG_OK;
    }
    const fg_batch batch = {factor, 1, FG_TAKE(arena, fg_operand, (size_t)factor->argument_count)};
    FG_TRY(arena->status);
    for (int i = 0; i < factor->argument_count; i++) {
        const fg_argument *argument = &factor->arguments[i];
        if (argument->source == FG_FROM_VARIABLE && argument->domain == FG_DISCRETE) {
            return FG_OK;
        }
        FG_TRY(make_up(argument->size, arena, &batch.operands[i]));
        if (fg_is_constant(argument)) {
            batch.operands[i].values.data = argument->numbers;
        }
    }
    fg_form form = {.child = -1};
    FG_TRY(factor->type->lower(context, &batch, arena, &form));
    *is_one =
        form.kind == FG_FORM_LINEAR && form.child >= 0 && form.ports[form.child].argument == 0;
    return FG_OK;
}

static void subtract_port(const fg_function_call *call, const fg_port *port, double *result) {
    const size_t height = call->form.height;
    const fg_rows x = call->batch.operands[port->argument].values;
    for (size_t i = 0; i < height; i++) {
        for (size_t j = 0; j < port->size; j++) {
            for (size_t row = 0; row < call->batch.count; row++) {
                result[row * height + i] -=
                    fg_row(port->matrix, row)[i * port->size + j] * fg_row(x, row)[j];
            }
        }
    }
}

static fg_status solve_for_child(fg_context *context, fg_arena *arena, fg_function_call *call) {
    const fg_form *form = &call->form;
    const size_t count = call->batch.count;
    call->result = form->offset;
    if (form->port_count == 1) {
        return FG_OK;
    }
    double *result = fg_arena_take(arena, count, form->height * sizeof(double));
    FG_TRY(arena->status);
    for (size_t i = 0; i < form->height; i++) {
        for (size_t row = 0; row < count; row++) {
            result[row * form->height + i] = fg_row(form->offset, row)[i];
        }
    }
    for (int i = 0; i < form->port_count; i++) {
        if (i != form->child) {
            FG_TRY(fg_spend(context, (double)(count * form->height * form->ports[i].size)));
            subtract_port(call, &form->ports[i], result);
        }
    }
    call->result = (fg_rows){result, form->height};
    return FG_OK;
}

fg_status fg_call_function(fg_context *context, fg_arena *arena, fg_function_call *call) {
    const fg_factor *factor = call->batch.factor;
    FG_TRY(make_up(factor->arguments->size, arena, call->batch.operands));
    for (int i = 1; i < factor->argument_count; i++) {
        if (factor->arguments[i].source == FG_FROM_FORMULA) {
            FG_TRY(fg_run_formula(context, &call->batch, i, false, arena));
        }
    }
    call->form = (fg_form){.child = -1};
    FG_TRY(factor->type->lower(context, &call->batch, arena, &call->form));
    return solve_for_child(context, arena, call);
}

static fg_status find_d_matrix(const fg_function_call *call, fg_port *port, fg_arena *arena) {
    const fg_form *form = &call->form;
    const size_t rows = fg_distinct_rows(port->matrix.stride, call->batch.count);
    port->d_matrix =
        (fg_sums){fg_arena_zeros(arena, rows, form->height * port->size * sizeof(double)),
                  port->matrix.stride ? form->height * port->size : 0};
    FG_TRY(arena->status);
    for (size_t row = 0; row < call->batch.count; row++) {
        fg_multiply(form->height, port->size, 1, -1, fg_sum_row(form->d_offset, row), FG_AS_IS,
                    fg_row(call->batch.operands[port->argument].values, row), FG_AS_IS,
                    fg_sum_row(port->d_matrix, row));
    }
    return FG_OK;
}

fg_status fg_pull_back_function(fg_context *context, fg_function_call *call, double *d_result,
                                fg_arena *arena) {
    fg_form *form = &call->form;
    form->d_offset = (fg_sums){d_result, form->height};
    form->d_cov = (fg_sums){FG_ZEROS(arena, double, form->height * form->height), 0};
    FG_TRY(arena->status);
    for (int i = 0; i < form->port_count; i++) {
        FG_TRY(form->ports[i].learns ? find_d_matrix(call, &form->ports[i], arena) : FG_OK);
    }
    FG_TRY(call->batch.factor->type->pull_back(context, &call->batch, form, arena));
    FG_TRY(fg_pull_back_ports(context, &call->batch, form));
    return fg_pull_back_formulas(context, &(fg_plate){.batch = call->batch}, arena);
}
