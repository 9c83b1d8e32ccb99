#include "infer/forms/plate.h"

#include <string.h>

#include "base/memory.h"
#include "infer/forms/formulas.h"

fg_status fg_drop_form(fg_arena *arena, fg_plate *plate) {
    const fg_factor *factor = plate->batch.factor;
    fg_form *form = &plate->form;
    *form =
        (fg_form){.child = -1, .ports = FG_TAKE(arena, fg_port, (size_t)factor->argument_count)};
    FG_TRY(arena->status);
    for (int i = 0; i < factor->argument_count; i++) {
        const fg_argument *argument = &factor->arguments[i];
        if (argument->source == FG_FROM_VARIABLE && !plate->batch.operands[i].known) {
            form->ports[form->port_count++] = (fg_port){
                .argument = i, .size = argument->states > 0 ? argument->states : argument->size};
        }
    }
    return FG_OK;
}

fg_status fg_ask_for_form(fg_context *context, const fg_batch *batch, fg_arena *arena,
                          fg_form *form) {
    *form = (fg_form){.child = -1};
    const fg_status status = batch->factor->type->lower(context, batch, arena, form);
    if (status != FG_OK) {
        context->error.pointer[0] = '\0'; /* it leads into the factor, not into this request */
    }
    return status;
}

const fg_port *fg_port_for(const fg_form *form, int argument) {
    for (int i = 0; i < form->port_count; i++) {
        if (form->ports[i].argument == argument) {
            return &form->ports[i];
        }
    }
    return NULL;
}

static bool is_open_formula(const fg_batch *batch, int argument) {
    return batch->factor->arguments[argument].source == FG_FROM_FORMULA &&
           !batch->operands[argument].known;
}

/* Whether the residual, which `probe` has with the open formulas as ports, is linear in what they
 * read. A coefficient's port learns through its vector, which the final form has no place for. */
static fg_status is_linear_throughout(const fg_batch *batch, const fg_form *probe, fg_arena *arena,
                                      bool *linear) {
    const fg_factor *factor = batch->factor;
    *linear = probe->kind == FG_FORM_LINEAR;
    for (int i = 0; i < factor->argument_count && *linear; i++) {
        const fg_argument *argument = &factor->arguments[i];
        if (is_open_formula(batch, i)) {
            const fg_port *port = fg_port_for(probe, i);
            const bool is_coefficient =
                factor->type->channels[argument->channel].flags & FG_CHANNEL_PAIRED;
            fg_dependence dependence;
            FG_TRY(fg_dependence_of(batch, i, arena, &dependence));
            *linear = dependence.affine && port && !(port->learns && is_coefficient);
        } else if (argument->in_formula && !batch->operands[i].known) {
            *linear = argument->domain == FG_REAL;
        }
    }
    return FG_OK;
}

/* Adds the ports for the unknowns of the formula at one of the probe's ports. */
static fg_status add_slopes(fg_context *context, const fg_port *outer, fg_arena *arena,
                            fg_plate *plate, fg_slope *slopes) {
    const fg_batch *batch = &plate->batch;
    const fg_argument *formula = &batch->factor->arguments[outer->argument];
    fg_form *form = &plate->form;
    fg_dependence dependence;
    FG_TRY(fg_dependence_of(batch, outer->argument, arena, &dependence));
    if (form->child >= 0 && form->ports[form->child].argument == outer->argument) {
        form->child = -1;
    }
    for (int input = formula->first_input; input < formula->first_input + formula->input_count;
         input++) {
        if (!batch->operands[input].known) {
            fg_slope *slope = &slopes[plate->slope_count++];
            fg_port *port = &form->ports[form->port_count++];
            *slope = (fg_slope){.formula = outer->argument, .input = input, .outer = outer->matrix};
            FG_TRY(fg_find_slope(context, batch, form->height, dependence.slope_varies, arena,
                                 slope, port));
            port->learns |= outer->learns;
        }
    }
    return FG_OK;
}

static fg_status lower_affine(fg_context *context, const fg_form *probe, fg_arena *arena,
                              fg_plate *plate) {
    const fg_batch *batch = &plate->batch;
    const size_t arguments = (size_t)batch->factor->argument_count;
    bool *open = FG_ZEROS(arena, bool, (size_t)probe->port_count);
    fg_slope *slopes = FG_TAKE(arena, fg_slope, arguments);
    fg_port *ports = FG_TAKE(arena, fg_port, arguments);
    FG_TRY(arena->status);
    for (int i = 0; i < probe->port_count; i++) {
        open[i] = is_open_formula(batch, probe->ports[i].argument);
        FG_TRY(open[i] ? fg_evaluate_formula(context, batch, probe->ports[i].argument, true, arena)
                       : FG_OK);
    }
    fg_form *form = &plate->form;
    FG_TRY(fg_ask_for_form(context, batch, arena, form));
    form->ports = memcpy(ports, form->ports, (size_t)form->port_count * sizeof *ports);
    plate->slopes = slopes;
    for (int i = 0; i < probe->port_count; i++) {
        FG_TRY(open[i] ? add_slopes(context, &probe->ports[i], arena, plate, slopes) : FG_OK);
    }
    return FG_OK;
}

fg_status fg_lower_batch(fg_context *context, const fg_batch *batch, fg_arena *arena,
                         fg_plate *plate) {
    *plate = (fg_plate){.batch = *batch};
    bool has_open_formula = false;
    for (int i = 0; i < batch->factor->argument_count; i++) {
        if (batch->factor->arguments[i].source == FG_FROM_FORMULA) {
            FG_TRY(fg_evaluate_formula(context, batch, i, false, arena));
            has_open_formula |= !batch->operands[i].known;
        }
    }
    FG_TRY(fg_ask_for_form(context, batch, arena, &plate->form));
    if (!has_open_formula) {
        return plate->form.kind == FG_FORM_NONE ? fg_drop_form(arena, plate) : FG_OK;
    }
    const fg_form probe = plate->form;
    bool linear;
    FG_TRY(is_linear_throughout(batch, &probe, arena, &linear));
    return linear ? lower_affine(context, &probe, arena, plate) : fg_drop_form(arena, plate);
}

fg_status fg_make_adjoints(fg_arena *arena, fg_plate *plate) {
    fg_form *form = &plate->form;
    if (form->kind == FG_FORM_TABLE) {
        form->counts = fg_sums_new(arena, form->table.stride > 0, plate->batch.count, form->size);
    }
    if (form->kind != FG_FORM_LINEAR) {
        return arena->status;
    }
    bool offsets_by_row = form->offset.stride > 0;
    for (int i = 0; i < form->port_count; i++) {
        fg_port *port = &form->ports[i];
        const fg_sums gradient = fg_port_operand(plate, i)->gradient;
        offsets_by_row |= gradient.data && (gradient.stride > 0 || port->matrix.stride > 0);
        if (port->learns) {
            port->d_matrix = fg_sums_new(arena, port->matrix.stride > 0, plate->batch.count,
                                         form->height * port->size);
        }
    }
    form->d_offset = fg_sums_new(arena, offsets_by_row, plate->batch.count, form->height);
    form->d_cov =
        fg_sums_new(arena, form->cov.stride > 0, plate->batch.count, form->height * form->height);
    return arena->status;
}

static void clear_sums(fg_sums sums, size_t rows, size_t size) {
    if (sums.data) {
        memset(sums.data, 0, (sums.stride > 0 ? rows : 1) * size * sizeof *sums.data);
    }
}

void fg_clear_adjoints(const fg_plate *plate) {
    const fg_form *form = &plate->form;
    const size_t rows = plate->batch.count;
    clear_sums(form->counts, rows, form->size);
    clear_sums(form->d_offset, rows, form->height);
    clear_sums(form->d_cov, rows, form->height * form->height);
    for (int port = 0; port < form->port_count; port++) {
        clear_sums(form->ports[port].d_matrix, rows, form->height * form->ports[port].size);
    }
}
