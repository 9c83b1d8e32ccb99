#include "infer/forms/enumerated.h"

#include "base/memory.h"
#include "factors/input.h"
#include "infer/forms/plate.h"
#include "infer/lower.h"
#include "infer/terms/nodes.h"

enum { MOST_STATES = 1 << 12 };

static bool is_hidden(const fg_batch *batch, int argument) {
    return batch->factor->arguments[argument].in_formula && !batch->operands[argument].known;
}

/* The joint states of the formulas' unknowns. It is 0 if they are too many, or if anything
 * continuous is unknown besides the argument that is `integrated`, as in form.h. */
static size_t count_states(const fg_plate *plate, int integrated) {
    size_t states = plate->form.kind == FG_FORM_NONE;
    for (int i = 0; i < plate->form.port_count; i++) {
        const int argument = plate->form.ports[i].argument;
        const size_t own = plate->batch.factor->arguments[argument].states;
        states = fg_multiply_sizes(states, is_hidden(&plate->batch, argument)
                                               ? own
                                               : own > 0 || argument + 1 == integrated);
    }
    return states <= MOST_STATES ? states : 0;
}

static fg_status lower_state(fg_context *context, const fg_batch *batch, size_t state,
                             fg_arena *arena, fg_plate *part) {
    const size_t count = (size_t)batch->factor->argument_count;
    fg_operand *operands = fg_arena_copy(arena, batch->operands, count, sizeof *operands);
    double *indices = FG_TAKE(arena, double, count);
    FG_TRY(arena->status);
    FG_TRY(fg_spend(context, 200 * (double)count));
    for (size_t i = count; i-- > 0;) {
        if (is_hidden(batch, (int)i)) {
            indices[i] = (double)(state % batch->factor->arguments[i].states);
            state /= batch->factor->arguments[i].states;
            operands[i] = (fg_operand){.values.data = &indices[i], .known = true};
        }
    }
    return fg_lower_batch(context, &(fg_batch){batch->factor, batch->count, operands}, arena, part);
}

/* Linear rows with nothing unknown are a table without ports, of their log densities. */
static fg_status tabulate(fg_context *context, const fg_plate *part, fg_arena *arena,
                          fg_form *table) {
    const size_t count = part->batch.count;
    fg_scores scores = {.log_density = FG_TAKE(arena, double, count)};
    FG_TRY(arena->status);
    FG_TRY(fg_score_known(context, part, 0, count, &scores));
    *table = (fg_form){.kind = FG_FORM_TABLE,
                       .child = -1,
                       .size = 1,
                       .table = {scores.log_density, 1},
                       .in_logs = true};
    return scores.is_singular
               ? FG_FAIL(&context->error, FG_DECLINED,
                         "factor \"%.80s\" has no noise in some state", part->batch.factor->name)
               : FG_OK;
}

/* Counts are integrated out as they are lowered. */
static fg_status integrate(fg_context *context, fg_arena *arena, fg_plate *part) {
    const fg_factor_type *type = part->batch.factor->type;
    if (!type->integrate) {
        return FG_OK;
    }
    part->form = (fg_form){.child = -1};
    return type->integrate(context, &part->batch, arena, &part->form);
}

static fg_status join_ports(const fg_batch *batch, const fg_form *part, fg_arena *arena,
                            fg_form *form) {
    form->ports = FG_TAKE(arena, fg_port, (size_t)batch->factor->argument_count);
    FG_TRY(arena->status);
    for (int i = 0; i < batch->factor->argument_count; i++) {
        if (is_hidden(batch, i)) {
            form->ports[form->port_count++] =
                (fg_port){.argument = i, .size = batch->factor->arguments[i].states};
        }
    }
    form->child = part->child < 0 ? -1 : form->port_count + part->child;
    for (int i = 0; i < part->port_count; i++) {
        form->ports[form->port_count++] = part->ports[i];
    }
    return FG_OK;
}

/* Which operands the rows share does not depend on the state, so the parts are all alike. What is
 * integrated out is predicted from the counts of its own row, so then no rows share a table. */
static fg_status join_tables(fg_context *context, const fg_form *parts, fg_arena *arena,
                             fg_plate *plate) {
    const fg_form *first = parts;
    const size_t size = fg_multiply_sizes(plate->part_count, first->size);
    const size_t stride = first->table.stride || first->integrated ? size : 0;
    const size_t rows = fg_distinct_rows(stride, plate->batch.count);
    double *tables = FG_TAKE(arena, double, fg_multiply_sizes(rows, size));
    FG_TRY(arena->status);
    for (size_t state = 0; state < plate->part_count; state++) {
        FG_TRY(fg_spend(context, 3 * (double)(rows * first->size)));
        const fg_rows part = parts[state].table;
        for (size_t i = 0; i < first->size; i++) { /* outside, since a part's row is so short */
            double *to = tables + state * first->size + i;
            for (size_t row = 0; row < rows; row++) {
                to[row * size] = fg_row(part, row)[i];
            }
        }
    }
    plate->form = (fg_form){.kind = FG_FORM_TABLE,
                            .size = size,
                            .table = {tables, stride},
                            .integrated = first->integrated,
                            .in_logs = first->in_logs};
    return join_ports(&plate->batch, first, arena, &plate->form);
}

static fg_status enumerate(fg_context *context, int integrated, fg_arena *arena, fg_plate *plate) {
    const size_t states = count_states(plate, integrated);
    if (states < 2) {
        return FG_OK;
    }
    fg_plate *parts = FG_TAKE(arena, fg_plate, states);
    fg_form *tables = FG_TAKE(arena, fg_form, states);
    FG_TRY(arena->status);
    for (size_t state = 0; state < states; state++) {
        FG_TRY(lower_state(context, &plate->batch, state, arena, &parts[state]));
        FG_TRY(integrated ? integrate(context, arena, &parts[state]) : FG_OK);
        fg_form *form = &tables[state];
        *form = parts[state].form;
        FG_TRY(form->kind == FG_FORM_LINEAR ? tabulate(context, &parts[state], arena, form)
                                            : FG_OK);
        if (form->kind != FG_FORM_TABLE || form->integrated != integrated) {
            return FG_OK;
        }
    }
    plate->parts = parts;
    plate->part_count = states;
    return join_tables(context, tables, arena, plate);
}

fg_status fg_enumerate(fg_context *context, fg_arena *arena, fg_plate *plate) {
    return enumerate(context, 0, arena, plate);
}

bool fg_misses_outcomes(const fg_plate *plate) {
    const fg_factor *factor = plate->batch.factor;
    return (fg_counts_outcomes(factor) || factor->type->integrate) &&
           factor->arguments->source == FG_FROM_VARIABLE && !plate->batch.operands->known &&
           count_states(plate, 1) > 1;
}

fg_status fg_enumerate_missing(fg_context *context, fg_arena *arena, fg_plate *plate) {
    return enumerate(context, 1, arena, plate);
}

/* Each row counts by the probability of the state. */
static fg_status weigh_rows(fg_context *context, const fg_plate *plate, size_t state,
                            fg_arena *arena, const fg_plate *part) {
    const size_t count = plate->batch.count;
    double *weights = FG_TAKE(arena, double, count);
    fg_scores scores = {.weights = weights, .log_density = FG_TAKE(arena, double, count)};
    FG_TRY(arena->status);
    for (size_t row = 0; row < count; row++) {
        weights[row] = fg_sum_row(plate->form.counts, row)[state];
    }
    return fg_score_known(context, part, 0, count, &scores);
}

fg_status fg_share_counts(fg_context *context, const fg_plate *plate, size_t state, fg_arena *arena,
                          fg_plate *part) {
    *part = plate->parts[state];
    FG_TRY(fg_make_adjoints(arena, part));
    if (part->form.kind == FG_FORM_LINEAR) {
        return weigh_rows(context, plate, state, arena, part);
    }
    const size_t size = part->form.size;
    const fg_sums from = plate->form.counts;
    const fg_sums to = part->form.counts;
    const size_t rows = fg_distinct_rows(from.stride, plate->batch.count);
    for (size_t i = 0; i < size; i++) {
        for (size_t row = 0; row < rows; row++) {
            fg_sum_row(to, row)[i] += fg_sum_row(from, row)[state * size + i];
        }
    }
    return FG_OK;
}
