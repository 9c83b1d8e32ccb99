#include "infer/forms/concave.h"

#include "infer/forms/formulas.h"

/* Channels of one name mean the same in every type. */
static bool is_natural_parameter(const fg_factor *factor, const fg_argument *argument) {
    static const char *const names[] = {"logit", "logits", "log_rate", NULL};
    return fg_word_index(names, factor->type->channels[argument->channel].name) >= 0;
}

fg_status fg_is_log_concave(const fg_plate *plate, fg_arena *scratch, bool *is) {
    const fg_batch *batch = &plate->batch;
    *is = plate->form.kind != FG_FORM_TABLE;
    for (int i = 0; *is && i < batch->factor->argument_count; i++) {
        const fg_argument *argument = &batch->factor->arguments[i];
        fg_dependence dependence = {.affine = true};
        if (batch->operands[i].known) {
            continue;
        }
        if (argument->source == FG_FROM_FORMULA) {
            FG_TRY(fg_dependence_of(batch, i, scratch, &dependence));
        }
        *is = dependence.affine &&
              (argument->source == FG_FROM_FORMULA || argument->domain == FG_REAL) &&
              (plate->form.kind == FG_FORM_LINEAR || argument->in_formula ||
               is_natural_parameter(batch->factor, argument));
    }
    return FG_OK;
}
