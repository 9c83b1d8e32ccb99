#include "graph/open/assembly.h"

#include <string.h>

#include "base/memory.h"

static fg_status build(fg_composition *from, const fg_graph **graph) {
    fg_builder edit = fg_build(from->arena, 8);
    fg_put(&edit, "variables", fg_built_list(&from->variables));
    fg_put(&edit, "factors", fg_built_list(&from->factors));
    fg_put(&edit, "data", fg_built_list(&from->data));
    fg_put(&edit, "parameters", fg_built_record(&from->parameters));
    fg_put(&edit, "optimiser_state", fg_built_record(&from->states));
    fg_put(&edit, "inputs", fg_built_list(&from->wires[FG_INPUTS]));
    fg_put(&edit, "outputs", fg_built_list(&from->wires[FG_OUTPUTS]));
    fg_put(&edit, "parts", fg_built_record(&from->parts));
    FG_TRY(from->arena->status);
    const fg_value document = fg_built_record(&edit);
    const fg_status status = fg_graph_edit(from->context, NULL, &document, 0, graph);
    from->context->error.pointer[0] = '\0'; /* it leads into a document that the caller never saw */
    return status;
}

fg_status fg_build_assembly(fg_context *context, fg_arena *scratch, fg_assembler *assemble,
                            const void *plan, const fg_graph **graph) {
    const fg_builder empty = {.arena = scratch};
    fg_composition assembly = {
        context, scratch, empty, empty, empty, empty, empty, empty, .wires = {empty, empty}};
    const fg_status status = assemble(&assembly, plan);
    for (int kind = 0; kind < FG_NAME_KINDS; kind++) {
        fg_column_release(&assembly.taken[kind].cells);
    }
    return status == FG_OK ? build(&assembly, graph) : status;
}

/* What one copy holds when it is inferred, and what only the first copy adds to that. */
static void estimate(const fg_graph *graph, double *each, double *once) {
    enum { DECLARATION = 1000, ROW = 16 };
    *each = 0;
    *once = DECLARATION * (double)(graph->variable_count + graph->factor_count);
    for (size_t id = 0; id < graph->variable_count; id++) {
        const fg_variable *variable = fg_variable_at(graph, id);
        *each += sizeof(double) * (double)variable->count *
                 (double)fg_max_size(variable->size, variable->states);
    }
    for (size_t id = 0; id < graph->factor_slots; id++) {
        const fg_factor *factor = fg_factor_at(graph, id);
        for (int i = 0; factor && i < factor->argument_count; i++) {
            const fg_argument *argument = &factor->arguments[i];
            const double bytes = sizeof(double) * (double)argument->size;
            *each += (double)factor->count * (argument->source == FG_FROM_EACH ? 2 * bytes
                                              : argument->reference.index      ? ROW
                                                                               : 0);
            *once += argument->source == FG_FROM_CONSTANT ? bytes : 0;
        }
    }
}

fg_status fg_check_expansion(fg_context *context, const fg_part *parts, size_t count,
                             size_t copies) {
    const double limit = (double)fg_min_size(fg_budget_limit(context->budget), (size_t)1 << 44);
    double bytes = 0;
    for (size_t i = 0; i < count && bytes <= limit; i++) {
        double each;
        double once;
        FG_TRY(fg_spend(
            context, 50 * (double)(parts[i].graph->variable_count + parts[i].graph->factor_slots)));
        estimate(parts[i].graph, &each, &once);
        bytes += once + each * (double)copies;
    }
    return bytes <= limit
               ? FG_OK
               : FG_FAIL(&context->error, FG_TOO_EXPENSIVE,
                         "the model would expand to over %.0f MB, and the limit is %.0f MB",
                         bytes / 1e6, limit / 1e6);
}

bool fg_is_taken(const fg_composition *into, fg_name_kind kind, const char *name) {
    return fg_index_get(&into->taken[kind], fg_hash_text(name)) != 0;
}

/* The index holds, for each name, the last number that was put after it. */
fg_status fg_claim(fg_composition *into, fg_name_kind kind, const char *name,
                   const char **claimed) {
    FG_TRY(into->arena->status);
    fg_index *taken = &into->taken[kind];
    size_t number = fg_index_get(taken, fg_hash_text(name));
    for (*claimed = name; fg_is_taken(into, kind, *claimed);) {
        *claimed = fg_arena_printf(into->arena, "%s_%zu", name, ++number);
        FG_TRY(into->arena->status);
    }
    FG_TRY(fg_index_set(into->context, taken, fg_hash_text(*claimed), 1));
    return fg_index_set(into->context, taken, fg_hash_text(name), fg_max_size(number, 1));
}

void fg_declare_home(fg_composition *into, const fg_variable *variable, const fg_home *home) {
    fg_variable housed = *variable;
    housed.name = home->name;
    housed.is_array = home->is_array;
    housed.count = home->count;
    housed.folded = home->folded;
    housed.start = home->count == variable->count ? variable->start : NULL;
    fg_push(&into->variables, fg_variable_declaration(&housed, into->arena));
}

fg_status fg_add_relay(fg_composition *into, fg_value one, fg_value other) {
    const char *name;
    FG_TRY(fg_claim(into, FG_FACTOR_NAMES, "joint", &name));
    fg_builder ends = fg_build(into->arena, 2);
    fg_push(&ends, one);
    fg_push(&ends, other);
    fg_builder relay = fg_build(into->arena, 3);
    fg_put(&relay, "name", fg_text(name));
    fg_put(&relay, "type", fg_text("relay"));
    fg_put(&relay, "over", fg_built_list(&ends));
    fg_push(&into->factors, fg_built_record(&relay));
    return into->arena->status;
}

static const fg_home *home_of(const fg_copying *from, const fg_argument *argument) {
    return argument->source == FG_FROM_VARIABLE ? &from->homes[argument->reference.variable] : NULL;
}

static bool touches_shared_alone(const fg_copying *from, const fg_factor *factor) {
    bool any = false;
    for (int i = 0; i < factor->argument_count; i++) {
        const fg_home *home = home_of(from, &factor->arguments[i]);
        if (home && !home->shared) {
            return false;
        }
        any |= home != NULL;
    }
    return any;
}

static fg_status copy_datum(fg_composition *into, const fg_copying *from, const fg_value *of,
                            const fg_value *value) {
    fg_reference reference;
    FG_TRY(fg_read_in_part(into, from, of, &reference));
    const fg_home *home = &from->homes[reference.variable];
    for (size_t copy = 0; copy < (home->stride > 0 ? from->copies : 1); copy++) {
        fg_value moved;
        FG_TRY(fg_move_reference(into, from, of, 1, copy, &moved));
        fg_builder pair = fg_build(into->arena, 2);
        fg_put(&pair, "of", moved);
        fg_put(&pair, "value", *value);
        fg_push(&into->data, fg_built_record(&pair));
    }
    return into->arena->status;
}

/* A factor of constants alone has nothing to make it a plate, so one of them is given for each
 * copy. */
static bool needs_each(const fg_copying *from, const fg_factor *factor, const fg_channel *channel) {
    for (int i = 0; i < factor->argument_count; i++) {
        if (factor->arguments[i].source != FG_FROM_CONSTANT) {
            return false;
        }
    }
    return from->copies > 1 && factor->argument_count > 0 &&
           channel == &factor->type->channels[factor->arguments->channel];
}

static fg_status move_channels(fg_composition *into, const fg_copying *from,
                               const fg_factor *factor, const fg_value *exported,
                               fg_builder *declaration) {
    fg_put(declaration, "type", fg_text(factor->type->name));
    for (const fg_channel *channel = factor->type->channels; channel->name; channel++) {
        const fg_value *old = fg_field(exported, channel->name);
        const bool is_stale_init = from->copies > 1 && factor->type->role == FG_ROLE_OPTIMISER &&
                                   channel->takes == FG_TAKES_DOCUMENT;
        if (!old || is_stale_init) {
            continue;
        }
        fg_value value = *old;
        if (needs_each(from, factor, channel)) {
            value = fg_each(into->arena, fg_tile(into->arena, old, from->copies, false));
        } else if (channel->takes == FG_TAKES_VARIABLE || channel->takes == FG_TAKES_NUMBERS) {
            FG_TRY(fg_move_argument(into, from, old, factor->count, &value));
        }
        fg_put(declaration, channel->name, value);
    }
    return into->arena->status;
}

/* Leaves *name NULL if the factor is not copied. */
static fg_status copy_factor(fg_composition *into, const fg_copying *from, const fg_factor *factor,
                             const fg_value *exported, const char **name) {
    const fg_role role = factor->type->role;
    fg_copying how = *from;
    how.factor = factor;
    if (role == FG_ROLE_DATA && from->copies > 1) {
        return copy_datum(into, &how, fg_field(exported, "of"), fg_field(exported, "value"));
    }
    if (role == FG_ROLE_OPTIMISER && home_of(from, factor->arguments)->borrowed) {
        return FG_OK;
    }
    const bool is_common = touches_shared_alone(from, factor);
    how.copies = is_common ? 1 : from->copies;
    fg_builder declaration = fg_build(into->arena, exported->length);
    FG_TRY(move_channels(into, &how, factor, exported, &declaration));
    if (is_common) {
        const fg_value nameless = fg_built_record(&declaration);
        const uint64_t hash = fg_hash_value(&nameless);
        const uint64_t owner = fg_index_get(&into->taken[FG_COMMON_FACTORS], hash);
        if (owner != 0 && owner != (uintptr_t)from->part) {
            return FG_OK;
        }
        FG_TRY(fg_index_set(into->context, &into->taken[FG_COMMON_FACTORS], hash,
                            (uintptr_t)from->part));
    }
    const bool qualified = from->qualifies || fg_is_taken(into, FG_FACTOR_NAMES, factor->name);
    FG_TRY(fg_claim(into, FG_FACTOR_NAMES,
                    qualified
                        ? fg_arena_printf(into->arena, "%s.%s", from->part->label, factor->name)
                        : factor->name,
                    name));
    fg_put(&declaration, "name", fg_text(*name));
    fg_push(&into->factors, fg_built_record(&declaration));
    return into->arena->status;
}

static fg_status add_part(fg_composition *into, const char *label, const fg_builder *names) {
    if (names->length > 0) {
        FG_TRY(fg_claim(into, FG_PART_NAMES, label, &label));
        fg_put(&into->parts, label, fg_built_list(names));
    }
    return into->arena->status;
}

/* The operand's own parts carry over, and its other factors make one more. Uses up `names`. */
static fg_status copy_parts(fg_composition *into, const fg_copying *from, const char **names) {
    const fg_graph *graph = from->part->graph;
    const fg_value parts = fg_parts_of(graph);
    for (size_t i = 0; i < parts.length && !from->qualifies; i++) {
        fg_builder members = fg_build(into->arena, parts.items[i].length);
        for (size_t j = 0; j < parts.items[i].length; j++) {
            const size_t id = fg_factor_id(graph, parts.items[i].items[j].text);
            if (id != FG_NO_ID && names[id]) {
                fg_push(&members, fg_text(names[id]));
                names[id] = NULL;
            }
        }
        FG_TRY(add_part(into, parts.keys[i], &members));
    }
    fg_builder others = fg_build(into->arena, 0);
    for (size_t id = 0; id < graph->factor_slots; id++) {
        if (names[id]) {
            fg_push(&others, fg_text(names[id]));
        }
    }
    return add_part(into, from->part->label, &others);
}

/* Copies of a parameter that is not shared each start from its value, with no state. */
static void copy_held(const fg_copying *from, const fg_value *record, bool are_values,
                      fg_builder *into) {
    for (size_t i = 0; record && i < record->length; i++) {
        const fg_variable *variable = fg_variable_named(from->part->graph, record->keys[i]);
        const fg_home *home = &from->homes[variable->id];
        const bool tiled = home->stride > 0;
        if (!home->borrowed && (are_values || !tiled)) {
            fg_put(into, home->name,
                   tiled ? fg_tile(into->arena, &record->items[i], from->copies, variable->is_array)
                         : record->items[i]);
        }
    }
}

fg_status fg_copy_factor(fg_composition *into, const fg_copying *from, const fg_factor *factor) {
    const fg_value declaration = fg_factor_declaration(from->part->graph, factor, into->arena);
    FG_TRY(into->arena->status);
    const char *name;
    return copy_factor(into, from, factor, &declaration, &name);
}

fg_status fg_copy_part(fg_composition *into, const fg_copying *from) {
    const fg_graph *graph = from->part->graph;
    fg_builder contents = fg_build(into->arena, 1);
    FG_TRY(fg_export_contents(into->context, graph, &contents));
    const fg_value exported = fg_built_record(&contents);
    const char **names = FG_ZEROS(into->arena, const char *, graph->factor_slots);
    FG_TRY(into->arena->status);
    const fg_value *declarations = fg_field(&exported, "factors")->items;
    for (size_t id = 0, live = 0; id < graph->factor_slots; id++) {
        const fg_factor *factor = fg_factor_at(graph, id);
        if (factor) {
            FG_TRY(copy_factor(into, from, factor, &declarations[live++], &names[id]));
        }
    }
    const fg_value *data = fg_field(&exported, "data");
    for (size_t i = 0; data && i < data->length; i++) {
        const fg_value of = fg_text(data->keys[i]);
        FG_TRY(copy_datum(into, from, &of, &data->items[i]));
    }
    copy_held(from, fg_field(&exported, "parameters"), true, &into->parameters);
    copy_held(from, fg_field(&exported, "optimiser_state"), false, &into->states);
    return copy_parts(into, from, names);
}
