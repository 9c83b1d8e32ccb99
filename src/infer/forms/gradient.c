#include "infer/forms/gradient.h"

#include "factors/linear.h"
#include "infer/forms/enumerated.h"
#include "infer/forms/formulas.h"
#include "infer/forms/tallied.h"

bool fg_wants_gradient(const fg_batch *batch) {
    for (int i = 0; i < batch->factor->argument_count; i++) {
        if (batch->operands[i].gradient.data) {
            return true;
        }
    }
    return false;
}

static fg_status pull_back(fg_context *context, const fg_plate *plate, fg_arena *scratch) {
    const fg_batch *batch = &plate->batch;
    if (plate->form.kind == FG_FORM_LINEAR) {
        fg_pull_back_slopes(plate);
        FG_TRY(fg_pull_back_ports(context, batch, &plate->form));
    }
    FG_TRY(batch->factor->type->pull_back(context, batch, &plate->form, scratch));
    return fg_pull_back_formulas(context, plate, scratch);
}

fg_status fg_pull_back(fg_context *context, const fg_plate *plate, fg_arena *scratch) {
    if (!fg_wants_adjoints(&plate->form) || !fg_wants_gradient(&plate->batch)) {
        return FG_OK;
    }
    plate = fg_gather_tallies(plate);
    for (size_t state = 0; state < plate->part_count; state++) {
        fg_plate part;
        FG_TRY(fg_share_counts(context, plate, state, scratch, &part));
        FG_TRY(pull_back(context, &part, scratch));
    }
    return plate->parts ? FG_OK : pull_back(context, plate, scratch);
}
