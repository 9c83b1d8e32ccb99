#include "infer/vmp/stand_in.h"

#include <math.h>
#include <string.h>

#include "factors/input.h"
#include "infer/forms/formulas.h"
#include "math/dense.h"

static const double rounding = 1e-12;

static fg_status gather_operand(const fg_vmp_model *model, const fg_vmp_group *group, size_t size,
                                fg_operand *operand) {
    FG_TRY(fg_spend(model->context, (double)group->count * (2 + (double)size)));
    double *values = FG_TAKE(model->arena, double, group->count *size);
    double *gradient =
        operand->gradient.data ? FG_ZEROS(model->arena, double, group->count *size) : NULL;
    FG_TRY(model->arena->status);
    for (size_t i = 0; i < group->count; i++) {
        memcpy(values + i * size, fg_row(operand->values, fg_vmp_row(model, group, i)),
               size * sizeof *values);
    }
    *operand = (fg_operand){
        {values, size}, fg_count_nan(group->count * size, values) == 0, {gradient, size}};
    return FG_OK;
}

static fg_status gather_rows(const fg_vmp_model *model, fg_vmp_group *group) {
    const fg_batch *whole = &group->plate->batch;
    const fg_factor *factor = whole->factor;
    fg_operand *operands = fg_arena_copy(model->arena, whole->operands,
                                         (size_t)factor->argument_count, sizeof *operands);
    FG_TRY(model->arena->status);
    group->batch = (fg_batch){factor, group->count, operands};
    for (int i = 0; i < factor->argument_count; i++) {
        if (operands[i].values.stride > 0 && factor->arguments[i].source != FG_FROM_FORMULA) {
            FG_TRY(gather_operand(model, group, factor->arguments[i].size, &operands[i]));
        }
    }
    return FG_OK;
}

void fg_vmp_return_gradients(const fg_vmp_model *model, const fg_vmp_group *group) {
    const fg_factor *factor = group->batch.factor;
    for (int a = 0; a < factor->argument_count; a++) {
        const fg_sums own = group->batch.operands[a].gradient;
        const fg_sums whole = group->plate->batch.operands[a].gradient;
        if (factor->arguments[a].source != FG_FROM_VARIABLE || own.data == whole.data) {
            continue;
        }
        for (size_t i = 0; own.data && i < group->count; i++) {
            fg_axpy(factor->arguments[a].size, 1, fg_sum_row(own, i),
                    fg_sum_row(whole, fg_vmp_row(model, group, i)));
        }
    }
}

/* Makes the parameter's operand known, with the identity in its gaps. */
static fg_status fill_gaps(const fg_vmp_model *model, fg_vmp_group *group) {
    const fg_argument *argument = &group->batch.factor->arguments[group->parameter];
    fg_operand *operand = &group->batch.operands[group->parameter];
    const size_t count = fg_distinct_rows(operand->values.stride, group->count) * argument->size;
    const size_t side = argument->domain == FG_COVARIANCE ? argument->shape[argument->rank - 1] : 1;
    double *values = fg_arena_copy(model->arena, operand->values.data, count, sizeof *values);
    FG_TRY(model->arena->status);
    for (size_t i = 0; i < count; i++) {
        values[i] = isnan(values[i]) ? i % (side * side) % (side + 1) == 0 : values[i];
    }
    operand->values.data = values;
    operand->known = true;
    return FG_OK;
}

/* Whether an affine formula multiplies its input by a number. It is tried on square roots that
 * stand in no simple ratio to each other. */
static fg_status is_multiple(const fg_vmp_model *model, const fg_vmp_group *group, int formula,
                             bool *multiple) {
    const fg_batch *batch = &group->batch;
    const size_t size = batch->factor->arguments[formula].size;
    const fg_operand saved = batch->operands[group->parameter];
    double *probe = FG_TAKE(model->arena, double, size);
    FG_TRY(model->arena->status);
    for (size_t i = 0; i < size; i++) {
        probe[i] = sqrt(M_PI + (double)i);
    }
    batch->operands[group->parameter] = (fg_operand){.values.data = probe, .known = true};
    FG_TRY(fg_evaluate_formula(model->context, batch, formula, false, model->arena));
    batch->operands[group->parameter] = saved;
    const fg_rows out = batch->operands[formula].values;
    for (size_t row = 0; row < fg_distinct_rows(out.stride, batch->count); row++) {
        const double ratio = fg_row(out, row)[0] / probe[0];
        for (size_t i = 1; i < size; i++) {
            *multiple &= fabs(fg_row(out, row)[i] / probe[i] - ratio) <= rounding * fabs(ratio);
        }
    }
    return FG_OK;
}

/* Sets the group's parameter to the formula's unknown input, if it has any. */
static fg_status examine_formula(const fg_vmp_model *model, fg_vmp_group *group, int index,
                                 bool *proportional) {
    const fg_batch *batch = &group->batch;
    const fg_argument *formula = &batch->factor->arguments[index];
    int unknowns = 0;
    for (int i = formula->first_input; i < formula->first_input + formula->input_count; i++) {
        group->parameter = batch->operands[i].known ? group->parameter : i;
        unknowns += !batch->operands[i].known;
    }
    if (unknowns == 0) {
        return FG_OK;
    }
    fg_dependence dependence;
    FG_TRY(fg_dependence_of(batch, index, model->arena, &dependence));
    const size_t size = batch->factor->arguments[group->parameter].size;
    *proportional = unknowns == 1 && dependence.affine && !formula->by_state &&
                    (size == 1 || size == formula->size);
    if (!*proportional) {
        return FG_OK;
    }
    FG_TRY(fg_evaluate_formula(model->context, batch, index, true, model->arena));
    const fg_rows at_zero = batch->operands[index].values;
    for (size_t i = 0; i < fg_distinct_rows(at_zero.stride, batch->count) * formula->size; i++) {
        *proportional &= at_zero.data[i] == 0;
    }
    return size > 1 ? is_multiple(model, group, index, proportional) : FG_OK;
}

fg_status fg_vmp_stand_in(const fg_vmp_model *model, fg_vmp_group *group) {
    FG_TRY(gather_rows(model, group));
    const int index = fg_vmp_argument(group, group->conjugacy.parameter);
    bool proportional = true;
    if (index >= 0 && group->batch.factor->arguments[index].source == FG_FROM_FORMULA) {
        FG_TRY(examine_formula(model, group, index, &proportional));
    } else if (index >= 0 && !group->batch.operands[index].known) {
        group->parameter = index;
    }
    if (!proportional) {
        return fg_vmp_decline(model, group, "has a formula that is no multiple of one parameter");
    }
    return group->parameter >= 0 ? fill_gaps(model, group) : FG_OK;
}

fg_vmp_place fg_vmp_find_parameter(const fg_vmp_model *model, const fg_vmp_group *group, size_t i,
                                   size_t component) {
    const bool is_number =
        group->parameter >= 0 && group->batch.factor->arguments[group->parameter].size == 1;
    return fg_vmp_locate(model, group, i, group->parameter, is_number ? 0 : component);
}

fg_channel_row fg_channel_in(const fg_vmp_group *group, int argument, size_t row) {
    static const double one = 1;
    if (argument < 0) {
        return (fg_channel_row){&one, NULL, 1};
    }
    const fg_operand *operand = &group->batch.operands[argument];
    return (fg_channel_row){fg_row(operand->values, row),
                            operand->gradient.data ? fg_sum_row(operand->gradient, row) : NULL,
                            group->batch.factor->arguments[argument].size};
}
