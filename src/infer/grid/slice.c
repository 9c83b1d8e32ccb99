#include "infer/grid/slice.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "infer/forms/enumerated.h"
#include "infer/forms/plate.h"
#include "infer/lower.h"
#include "math/dense.h"

enum { WORK_PER_ARGUMENT = 10, FORM_ACCOUNTS = 3 };

static size_t whole_row(const fg_slice *slice, size_t row) {
    return fg_network_term(slice->component->network, slice->terms[row]).row;
}

static bool is_contiguous(const fg_slice *slice) {
    const size_t last = slice->plate.batch.count - 1;
    return whole_row(slice, last) - whole_row(slice, 0) == last;
}

static fg_rows gather(const fg_slice *slice, fg_rows whole, size_t size, fg_arena *arena) {
    if (!whole.data || whole.stride == 0) {
        return whole;
    }
    if (is_contiguous(slice)) {
        return (fg_rows){fg_row(whole, whole_row(slice, 0)), whole.stride};
    }
    double *numbers = FG_TAKE(arena, double, slice->plate.batch.count *size);
    for (size_t row = 0; numbers && row < slice->plate.batch.count; row++) {
        memcpy(numbers + row * size, fg_row(whole, whole_row(slice, row)), size * sizeof *numbers);
    }
    return (fg_rows){numbers, size};
}

/* The node of the row's term that is this element, if there is one. */
static uint32_t find_node(const fg_slice *slice, size_t row, fg_node element) {
    const fg_network *network = slice->component->network;
    const fg_node sought = fg_representative(slice->component->problem, element);
    const uint32_t *first = &network->first_edge[slice->terms[row]];
    for (uint32_t edge = first[0]; edge < first[1]; edge++) {
        const fg_node node = fg_network_node(network, network->edge_node[edge]);
        if (node.variable == sought.variable && node.element == sought.element) {
            return network->edge_node[edge];
        }
    }
    return FG_NOTHING;
}

/* Also makes the argument's reference that of the slice's rows. */
static fg_status wire(const fg_slice *slice, fg_argument *argument, fg_arena *arena,
                      fg_wiring *wiring) {
    fg_reference *reference = &argument->reference;
    const bool is_shared = reference->single || argument->by_state;
    const size_t rows = is_shared ? 1 : slice->plate.batch.count;
    const size_t span = argument->by_state ? reference->count : 1;
    uint32_t *elements = FG_TAKE(arena, uint32_t, rows * span);
    uint32_t *nodes = FG_TAKE(arena, uint32_t, rows * span);
    FG_TRY(arena->status);
    *wiring = (fg_wiring){.rows = 1, .span = span, .any = FG_NOTHING};
    for (size_t i = 0; i < rows * span; i++) {
        elements[i] = (uint32_t)fg_element(reference, is_shared ? i : whole_row(slice, i));
        nodes[i] = find_node(slice, is_shared ? 0 : i, (fg_node){reference->variable, elements[i]});
        if (nodes[i] != FG_NOTHING) {
            wiring->nodes = nodes;
            wiring->any = nodes[i];
        }
        wiring->rows = elements[i] == elements[0] ? wiring->rows : rows;
    }
    if (!is_shared && !reference->index && is_contiguous(slice)) {
        reference->start = (int32_t)elements[0];
        reference->count = rows;
    } else if (!is_shared) {
        *reference =
            (fg_reference){.variable = reference->variable, .count = rows, .index = elements};
    }
    return FG_OK;
}

static fg_status gather_form(fg_slice *slice, fg_arena *arena) {
    fg_form *form = &slice->plate.form;
    *form = slice->whole->form;
    form->ports = fg_arena_copy(arena, form->ports, (size_t)form->port_count, sizeof(fg_port));
    FG_TRY(arena->status);
    form->integrated = 0; /* that is the whole plate's affair */
    form->table = gather(slice, form->table, form->size, arena);
    form->offset = gather(slice, form->offset, form->height, arena);
    form->cov = gather(slice, form->cov, form->height * form->height, arena);
    form->counts = form->d_offset = form->d_cov = (fg_sums){0};
    for (fg_port *port = form->ports; port < form->ports + form->port_count; port++) {
        port->matrix = gather(slice, port->matrix, form->height * port->size, arena);
        port->d_matrix = (fg_sums){0};
    }
    return arena->status;
}

static bool is_open_port(const fg_plate *plate, int argument) {
    return !plate->batch.operands[argument].known && fg_port_for(&plate->form, argument);
}

static fg_status make_slice(const fg_component *component, const uint32_t *terms, size_t count,
                            fg_arena *arena, fg_slice *slice) {
    fg_plate *whole =
        &component->problem->plates[fg_network_term(component->network, terms[0]).plate];
    const size_t width = (size_t)whole->batch.factor->argument_count;
    FG_TRY(fg_spend(component->problem->context, WORK_PER_ARGUMENT * (double)(count * width)));
    fg_factor *factor = fg_arena_copy(arena, whole->batch.factor, 1, sizeof *factor);
    fg_argument *arguments =
        fg_arena_copy(arena, whole->batch.factor->arguments, width, sizeof *arguments);
    fg_operand *operands = FG_TAKE(arena, fg_operand, width);
    *slice = (fg_slice){component, whole, terms, .plate.batch = {factor, count, operands},
                        .wirings = FG_ZEROS(arena, fg_wiring, width)};
    FG_TRY(arena->status);
    factor->arguments = arguments;
    factor->count = count;
    factor->prepared = NULL;
    for (int i = 0; i < factor->argument_count; i++) {
        const fg_operand *operand = &whole->batch.operands[i];
        operands[i] =
            (fg_operand){.values = gather(slice, operand->values, arguments[i].size, arena),
                         .known = operand->known};
        if (is_open_port(whole, i)) {
            FG_TRY(wire(slice, &arguments[i], arena, &slice->wirings[i]));
            operands[i].known = !slice->wirings[i].nodes;
        }
    }
    return gather_form(slice, arena);
}

fg_status fg_make_slices(const fg_component *component, const uint8_t *class_of, unsigned classes,
                         fg_arena *arena, fg_slices *slices) {
    const fg_network *network = component->network;
    uint32_t *chosen = FG_TAKE(arena, uint32_t, network->term_count);
    size_t capacity = 0;
    *slices = (fg_slices){0};
    FG_TRY(arena->status);
    for (uint32_t first = 0, end = 0; first < network->term_count; first = end) {
        end = fg_end_of_plate(network, first);
        for (unsigned class = 0; classes >> class; class ++) {
            size_t count = 0;
            for (uint32_t term = first; term < end && (classes >> class & 1); term++) {
                if ((class_of ? class_of[term] : 0) == class) {
                    chosen[count++] = term;
                }
            }
            if (count == 0) {
                continue;
            }
            slices->items =
                fg_arena_grow(arena, slices->items, &capacity, slices->count + 1, sizeof(fg_slice));
            FG_TRY(arena->status);
            FG_TRY(make_slice(component, chosen, count, arena, &slices->items[slices->count++]));
            chosen += count;
        }
    }
    return FG_OK;
}

static fg_status lower(const fg_slice *slice, const fg_batch *batch, fg_arena *arena,
                       fg_plate *plate) {
    fg_context *context = slice->component->problem->context;
    FG_TRY(fg_lower_batch(context, batch, arena, plate));
    const fg_status status = fg_misses_outcomes(plate) ? fg_enumerate_missing(context, arena, plate)
                                                       : fg_enumerate(context, arena, plate);
    return status == FG_DECLINED ? FG_INVALID : status; /* every point must have the same form */
}

/* A batch without rows, whose fixed arguments vary by row, has no numbers to be checked. */
fg_status fg_probe_slice(const fg_slice *slice, const uint32_t *places, fg_arena *arena,
                         fg_form *form) {
    *form = slice->plate.form;
    if (form->kind != FG_FORM_NONE) {
        return FG_OK;
    }
    const fg_factor *factor = slice->plate.batch.factor;
    const fg_batch empty = {factor, 0,
                            fg_arena_copy(arena, slice->plate.batch.operands,
                                          (size_t)factor->argument_count, sizeof(fg_operand))};
    FG_TRY(arena->status);
    for (int i = 0; i < factor->argument_count; i++) {
        const size_t size = factor->arguments[i].size;
        empty.operands[i].gradient = slice->whole->batch.operands[i].gradient;
        if (fg_is_fixed(&slice->wirings[i], places)) {
            empty.operands[i] =
                (fg_operand){.values = {FG_ZEROS(arena, double, size), size}, .known = true};
        }
    }
    FG_TRY(arena->status);
    fg_plate plate;
    const fg_status status = lower(slice, &empty, arena, &plate);
    *form = status == FG_OK ? plate.form : *form;
    return status == FG_INVALID ? FG_OK : status;
}

int fg_normalised_argument(const fg_form *form) {
    return form->child >= 0 ? form->ports[form->child].argument : form->integrated - 1;
}

fg_status fg_fix_slice(fg_slice *slice, const uint32_t *places, fg_arena *arena) {
    const fg_batch *batch = &slice->plate.batch;
    for (int i = 0; i < batch->factor->argument_count; i++) {
        fg_wiring *wiring = &slice->wirings[i];
        if (!fg_is_fixed(wiring, places)) {
            continue;
        }
        const size_t size = batch->factor->arguments[i].size;
        wiring->fixed = FG_TAKE(arena, double, wiring->rows *size);
        FG_TRY(arena->status);
        for (size_t row = 0; row < wiring->rows; row++) {
            memcpy(wiring->fixed + row * size, fg_row(batch->operands[i].values, row),
                   size * sizeof(double));
        }
        batch->operands[i] =
            (fg_operand){.values = {wiring->fixed, wiring->rows > 1 ? size : 0}, .known = true};
    }
    return FG_OK;
}

fg_status fg_lower_slice(const fg_slice *slice, const uint32_t *places, const double *values,
                         fg_arena *scratch, fg_plate *plate) {
    const fg_batch *batch = &slice->plate.batch;
    for (int i = 0; i < batch->factor->argument_count; i++) {
        const fg_wiring *wiring = &slice->wirings[i];
        const size_t size = wiring->fixed ? batch->factor->arguments[i].size / wiring->span : 0;
        for (size_t at = 0; wiring->fixed && at < wiring->rows * wiring->span; at++) {
            for (size_t k = 0; wiring->nodes[at] != FG_NOTHING && k < size; k++) {
                wiring->fixed[at * size + k] = values[places[wiring->nodes[at]] + k];
            }
        }
    }
    *plate = slice->plate;
    return plate->form.kind == FG_FORM_NONE ? lower(slice, batch, scratch, plate) : FG_OK;
}

static fg_sums open_account(fg_slice *slice, fg_sums whole, size_t size, fg_arena *arena) {
    if (!whole.data) {
        return whole;
    }
    const size_t rows = whole.stride ? slice->plate.batch.count : 1;
    const fg_sums own = {FG_ZEROS(arena, double, rows *size), whole.stride ? size : 0};
    slice->accounts[slice->account_count++] = (fg_account){own, whole, size};
    return own;
}

fg_status fg_open_accounts(fg_slice *slice, fg_arena *arena) {
    const fg_batch *batch = &slice->plate.batch;
    const fg_form *whole = &slice->whole->form;
    fg_form *form = &slice->plate.form;
    slice->accounts =
        FG_TAKE(arena, fg_account, (size_t)batch->factor->argument_count + FORM_ACCOUNTS);
    FG_TRY(arena->status);
    form->counts = open_account(slice, whole->counts, form->size, arena);
    form->d_offset = open_account(slice, whole->d_offset, form->height, arena);
    form->d_cov = open_account(slice, whole->d_cov, form->height * form->height, arena);
    for (int i = 0; i < form->port_count; i++) {
        form->ports[i].d_matrix = open_account(slice, whole->ports[i].d_matrix,
                                               form->height * form->ports[i].size, arena);
    }
    for (int i = 0; i < batch->factor->argument_count && form->kind == FG_FORM_NONE; i++) {
        const fg_argument *argument = &batch->factor->arguments[i];
        if (argument->source == FG_FROM_VARIABLE) {
            batch->operands[i].gradient = open_account(
                slice, slice->whole->batch.operands[i].gradient, argument->size, arena);
        }
    }
    return arena->status;
}

void fg_settle_accounts(const fg_slice *slice, double weight) {
    for (size_t i = 0; i < slice->account_count; i++) {
        const fg_account *account = &slice->accounts[i];
        const size_t rows = account->own.stride ? slice->plate.batch.count : 1;
        for (size_t row = 0; row < rows; row++) {
            fg_axpy(account->size, weight, fg_sum_row(account->own, row),
                    fg_sum_row(account->whole, whole_row(slice, row)));
        }
        fg_fill(rows * account->size, 0, account->own.data);
    }
}

fg_status fg_refuse_moving_wall(const fg_slice *slice) {
    return FG_FAIL(&slice->component->problem->context->error, FG_POLARITY,
                   "factor \"%.80s\" rules out some values of its unknowns, so its parameters have "
                   "no gradient; give it noise, or give them priors in place of optimisers",
                   slice->plate.batch.factor->name);
}
