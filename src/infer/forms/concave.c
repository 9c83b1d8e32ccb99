#include "infer/forms/concave.h"

#include "infer/forms/formulas.h"

fg_status fg_is_log_concave(const fg_plate *plate, const bool *free, fg_arena *scratch, bool *is) {
    const fg_batch *batch = &plate->batch;
    *is = plate->form.kind != FG_FORM_TABLE;
    for (int i = 0; *is && i < batch->factor->argument_count; i++) {
        const fg_argument *argument = &batch->factor->arguments[i];
        fg_dependence dependence = {.affine = true};
        const bool is_held = free && !free[i] && argument->source != FG_FROM_FORMULA;
        if (batch->operands[i].known || is_held) {
            continue;
        }
        if (argument->source == FG_FROM_FORMULA) {
            FG_TRY(fg_dependence_of(batch, i, scratch, &dependence));
        }
        *is = dependence.affine &&
              (argument->source == FG_FROM_FORMULA || argument->domain == FG_REAL) &&
              (plate->form.kind == FG_FORM_LINEAR || argument->in_formula ||
               (batch->factor->type->channels[argument->channel].flags & FG_CHANNEL_CONCAVE));
    }
    return FG_OK;
}
