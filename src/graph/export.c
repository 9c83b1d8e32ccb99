/* A graph as the edit that would build it. */
#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "base/packing.h"
#include "base/record.h"
#include "graph/attachment.h"
#include "graph/declaration.h"
#include "graph/draft.h"
#include "graph/open/interface.h"
#include "math/dense.h"

typedef struct {
    fg_context *context;
    const fg_graph *graph;
    fg_arena *arena;
    bool *covered; /* by variable: a data factor carries all of its data */
    bool packs;
    size_t next_slot; /* of the factors */
} exporter;

static const double *gather(fg_arena *arena, const fg_column *column, const fg_reference *reference,
                            size_t width) {
    double *numbers = FG_TAKE(arena, double, reference->count *width);
    const size_t run = fg_run_length(reference);
    for (size_t i = 0; numbers && i < reference->count; i += run) {
        fg_column_read(column, fg_element(reference, i) * width, run * width, numbers + i * width);
    }
    return numbers;
}

static fg_value soft_evidence(fg_arena *arena, fg_value likelihood) {
    return fg_record_with(arena, "likelihood", likelihood);
}

static fg_value data_at(const exporter *from, const fg_reference *reference) {
    fg_arena *arena = from->arena;
    const fg_holdings *holdings = fg_holdings_of(from->graph, reference->variable);
    const fg_variable *variable = fg_variable_at(from->graph, reference->variable);
    const size_t count = reference->count;
    const size_t states = holdings->likelihood.root ? variable->states : 0;
    const double *hard = gather(arena, &holdings->data, reference, variable->size);
    const double *soft = gather(arena, &holdings->likelihood, reference, states);
    if (arena->status != FG_OK) {
        return fg_null();
    }
    if (fg_count_nan(count * states, soft) == count * states) {
        return fg_elements_value(arena, variable, reference, hard);
    }
    if (fg_count_nan(count, hard) == count) {
        return soft_evidence(arena, reference->single
                                        ? fg_tensor(soft, 1, &variable->states)
                                        : fg_stack(arena, soft, count, 1, &variable->states));
    }
    const fg_reference one = {.single = true, .count = 1};
    fg_builder mixed = fg_build(arena, count);
    for (size_t i = 0; i < count; i++) {
        const double *row = soft + i * states;
        fg_push(&mixed, isnan(row[0]) ? fg_elements_value(arena, variable, &one, hard + i)
                                      : soft_evidence(arena, fg_tensor(row, 1, &variable->states)));
    }
    return fg_built_list(&mixed);
}

static fg_value export_factor(const exporter *from, const fg_factor *factor) {
    const bool is_data = factor->type->role == FG_ROLE_DATA;
    fg_builder record = fg_build(from->arena, 1 + fg_count_factor_fields(factor) + is_data);
    fg_put(&record, "name", fg_text(factor->name));
    fg_put_factor_fields(&record, from->graph, factor);
    if (is_data) {
        const fg_reference *of = &factor->arguments[0].reference;
        fg_put(&record, "value", data_at(from, of));
        from->covered[of->variable] |=
            fg_run_length(of) == fg_variable_at(from->graph, of->variable)->count;
    }
    return fg_built_record(&record);
}

/* Widens [*first, *end) to the elements that have numbers in the column. */
static void span_of(const fg_column *column, size_t count, size_t width, size_t *first,
                    size_t *end) {
    for (size_t at = 0, length; at < count * width; at += length) {
        length = count * width - at;
        const fg_cell *cells = fg_column_view(column, at, &length);
        size_t low = 0;
        size_t high = cells ? length : 0;
        while (low < high && isnan(cells[low].number)) {
            low++;
        }
        while (low < high && isnan(cells[high - 1].number)) {
            high--;
        }
        if (low < high) {
            *first = fg_min_size(*first, (at + low) / width);
            *end = fg_max_size(*end, (at + high - 1) / width + 1);
        }
    }
}

/* The whole variable, unless its data is a small stretch of a long array. */
static void export_data(const exporter *from, const fg_variable *variable, fg_builder *data) {
    enum { SHORT = 1000 };
    const fg_holdings *holdings = fg_holdings_of(from->graph, variable->id);
    size_t first = variable->count;
    size_t end = 0;
    span_of(&holdings->data, variable->count, variable->size, &first, &end);
    span_of(&holdings->likelihood, variable->count, variable->states, &first, &end);
    if (end == 0) {
        return;
    }
    fg_reference reference = fg_reference_whole(variable);
    const char *key = variable->name;
    if (variable->count > SHORT && 2 * (end - first) < variable->count) {
        const char *slice = fg_arena_printf(from->arena, "%s[%zu:%zu]", key,
                                            variable->folded + first, variable->folded + end);
        if (slice && !fg_variable_named(from->graph, slice)) {
            key = slice;
            reference.start = (int32_t)first;
            reference.count = end - first;
        }
    }
    fg_put(data, key, data_at(from, &reference));
}

static void export_parameter(fg_arena *arena, const fg_variable *variable,
                             const fg_parameter *parameter, fg_builder *values,
                             fg_builder *states) {
    const fg_reference whole = fg_reference_whole(variable);
    const size_t size = variable->count * variable->size;
    fg_put(values, variable->name, fg_elements_value(arena, variable, &whole, parameter->value));

    fg_builder state = fg_build(arena, 3);
    if (parameter->steps > 0) {
        fg_put(&state, "steps", fg_number((double)parameter->steps));
    }
    if (!fg_numbers_equal(size, parameter->value, parameter->seen)) {
        fg_put(&state, "seen", fg_elements_value(arena, variable, &whole, parameter->seen));
    }
    if (parameter->slot_count > 0) {
        fg_put(&state, "slots", fg_stack(arena, parameter->slots, parameter->slot_count, 1, &size));
    }
    if (state.length > 0) {
        fg_put(states, variable->name, fg_built_record(&state));
    }
}

static void put_unless_empty(fg_builder *document, const char *key, const fg_builder *record) {
    if (record->length > 0) {
        fg_put(document, key, fg_built_record(record));
    }
}

static fg_status list_variables(void *user, size_t first, size_t count, fg_arena *arena,
                                fg_value *list) {
    const exporter *from = user;
    fg_builder variables = fg_build(arena, count);
    for (size_t id = first; id < first + count; id++) {
        FG_TRY(fg_spend(from->context, 50));
        fg_push(&variables, fg_variable_declaration(fg_variable_at(from->graph, id), arena));
    }
    *list = fg_built_list(&variables);
    return arena->status;
}

static fg_status list_factors(void *user, size_t first, size_t count, fg_arena *arena,
                              fg_value *list) {
    exporter *whole = user;
    exporter from = *whole;
    from.arena = arena;
    fg_builder factors = fg_build(arena, count);
    size_t slot = first > 0 ? whole->next_slot : 0;
    for (; factors.length < count && arena->status == FG_OK; slot++) {
        const fg_factor *factor = fg_factor_at(from.graph, slot);
        if (factor) {
            FG_TRY(fg_spend(from.context, 100 + (double)factor->count));
            fg_push(&factors, export_factor(&from, factor));
        }
    }
    whole->next_slot = slot;
    *list = fg_built_list(&factors);
    return arena->status;
}

/* Packing copies the numbers that a plain list borrows, so it pays only where they are few. */
static fg_status put_list(exporter *from, const char *key, size_t length, fg_batch_maker *make,
                          fg_builder *document) {
    enum { FEWEST_PACKED = 256, MOST_BYTES_EACH = 400 };
    fg_value list;
    const fg_status status = from->packs && length >= FEWEST_PACKED
                                 ? fg_pack(from->context, length, make, from,
                                           MOST_BYTES_EACH * length, from->arena, &list)
                                 : FG_DECLINED;
    FG_TRY(status == FG_DECLINED ? make(from, 0, length, from->arena, &list) : status);
    fg_put(document, key, list);
    return FG_OK;
}

static fg_status export_holdings(const exporter *from, fg_builder *document) {
    fg_builder data = fg_build(from->arena, 0);
    fg_builder parameters = fg_build(from->arena, 0);
    fg_builder states = fg_build(from->arena, 0);
    for (size_t id = 0; id < from->graph->variable_count; id++) {
        const fg_variable *variable = fg_variable_at(from->graph, id);
        const fg_parameter *parameter = fg_parameter_of(from->graph, id);
        FG_TRY(fg_spend(from->context, 50 + 2 * (double)variable->count * (double)variable->size));
        if (!from->covered[id]) {
            export_data(from, variable, &data);
        }
        if (parameter && parameter->value) {
            export_parameter(from->arena, variable, parameter, &parameters, &states);
        }
    }
    put_unless_empty(document, "data", &data);
    put_unless_empty(document, "parameters", &parameters);
    put_unless_empty(document, "optimiser_state", &states);
    return from->arena->status;
}

static fg_status export_contents(exporter *from, fg_builder *document) {
    from->covered = FG_ZEROS(from->arena, bool, from->graph->variable_count);
    FG_TRY(from->arena->status);
    FG_TRY(put_list(from, "factors", from->graph->factor_count, list_factors, document));
    return export_holdings(from, document);
}

fg_status fg_export_contents(fg_context *context, const fg_graph *graph, fg_builder *document) {
    return export_contents(&(exporter){context, graph, document->arena, .packs = false}, document);
}

static fg_status export_graph(exporter *from, fg_value *document) {
    fg_builder whole = fg_build(from->arena, 5);
    FG_TRY(put_list(from, "variables", from->graph->variable_count, list_variables, &whole));
    FG_TRY(export_contents(from, &whole));
    fg_export_interface(from->graph, &whole);
    FG_TRY(fg_list_attachments(from->context, from->graph, true, &whole));
    *document = fg_built_record(&whole);
    return from->arena->status;
}

fg_status fg_graph_export(fg_context *context, const fg_graph *graph, fg_arena *arena,
                          fg_value *document) {
    return export_graph(&(exporter){context, graph, arena, .packs = false}, document);
}

fg_status fg_graph_export_packed(fg_context *context, const fg_graph *graph, fg_arena *arena,
                                 fg_value *document) {
    return export_graph(&(exporter){context, graph, arena, .packs = true}, document);
}
