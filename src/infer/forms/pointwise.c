#include "infer/forms/pointwise.h"

#include "factors/residual.h"
#include "infer/forms/formulas.h"
#include "infer/forms/gradient.h"
#include "infer/forms/operands.h"
#include "infer/forms/plate.h"
#include "infer/lower.h"
#include "math/dense.h"

fg_status fg_log_density(fg_context *context, const fg_batch *batch, const double *weights,
                         fg_arena *scratch, double *log_density) {
    fg_plate plate;
    FG_TRY(fg_lower_batch(context, batch, scratch, &plate));
    FG_TRY(fg_wants_gradient(batch) ? fg_make_adjoints(scratch, &plate) : FG_OK);
    fg_scores scores = {.log_density = log_density, .weights = weights};
    FG_TRY(fg_score_known(context, &plate, 0, batch->count, &scores));
    return fg_pull_back(context, &plate, scratch);
}

/* The port that the type gives one argument when that alone is unknown, and is taken as real. NULL
 * if the factor is not linear in it. */
static fg_status probe(fg_context *context, const fg_batch *batch, int index, fg_arena *arena,
                       const fg_port **port) {
    const size_t count = (size_t)batch->factor->argument_count;
    fg_factor factor = *batch->factor;
    fg_argument *arguments = fg_arena_copy(arena, factor.arguments, count, sizeof *arguments);
    const fg_batch probed = {&factor, batch->count,
                             fg_arena_copy(arena, batch->operands, count, sizeof(fg_operand))};
    FG_TRY(arena->status);
    arguments[index].domain = arguments[index].domain == FG_DISCRETE ? FG_DISCRETE : FG_REAL;
    factor.arguments = arguments;
    FG_TRY(fg_make_unknown(arena, arguments[index].size, &probed.operands[index]));
    fg_form form;
    FG_TRY(fg_ask_for_form(context, &probed, arena, &form));
    *port = form.kind == FG_FORM_LINEAR ? fg_port_for(&form, index) : NULL;
    return FG_OK;
}

static bool moves(const fg_factor *factor, const bool *free, int index) {
    const fg_argument *argument = &factor->arguments[index];
    bool any = argument->source == FG_FROM_VARIABLE && free[index];
    for (int i = 0; i < argument->input_count; i++) {
        any |= free[argument->first_input + i];
    }
    return any;
}

static fg_status add_ports(fg_context *context, const fg_batch *batch, const bool *free,
                           const fg_port *own, fg_arena *arena, fg_form *form) {
    const fg_argument *argument = &batch->factor->arguments[own->argument];
    if (argument->source == FG_FROM_VARIABLE) {
        form->ports[form->port_count++] = *own;
    }
    for (int input = argument->first_input; input < argument->first_input + argument->input_count;
         input++) {
        fg_slope slope = {.formula = own->argument, .input = input, .outer = own->matrix};
        FG_TRY(free[input] ? fg_find_slope(context, batch, form->height, true, arena, &slope,
                                           &form->ports[form->port_count++])
                           : FG_OK);
    }
    return FG_OK;
}

fg_status fg_linearise(fg_context *context, const fg_batch *batch, const bool *free,
                       fg_arena *arena, fg_form *form) {
    const fg_factor *factor = batch->factor;
    fg_plate point;
    *form = (fg_form){.child = -1};
    FG_TRY(fg_lower_batch(context, batch, arena, &point));
    if (point.form.kind != FG_FORM_LINEAR) {
        return FG_OK;
    }
    const size_t height = point.form.height;
    double *offsets = FG_TAKE(arena, double, batch->count *height);
    fg_form linear = {.kind = FG_FORM_LINEAR,
                      .ports = FG_TAKE(arena, fg_port, (size_t)factor->argument_count),
                      .child = -1,
                      .height = height,
                      .offset = {offsets, height},
                      .cov = point.form.cov};
    FG_TRY(arena->status);
    for (size_t row = 0; row < batch->count; row++) {
        fg_find_residual(&point.batch, &point.form, row, offsets + row * height, NULL);
    }
    fg_scale(batch->count * height, -1, offsets);
    for (int i = 0; i < factor->argument_count && !factor->arguments[i].in_formula; i++) {
        const fg_port *own = NULL;
        if (!moves(factor, free, i)) {
            continue;
        }
        FG_TRY(probe(context, batch, i, arena, &own));
        if (!own) {
            return FG_OK;
        }
        FG_TRY(add_ports(context, batch, free, own, arena, &linear));
    }
    *form = linear;
    return FG_OK;
}
