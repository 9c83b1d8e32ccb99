#include "learn/row_batches.h"

#include <string.h>

#include "base/memory.h"
#include "graph/private.h"
#include "learn/structure/structure.h"

bool fg_is_random(const fg_graph *graph, const fg_argument *argument) {
    return argument->source == FG_FROM_VARIABLE &&
           !fg_parameter_of(graph, argument->reference.variable);
}

bool fg_follows_rows(const fg_graph *graph, const fg_argument *argument) {
    if (!fg_is_random(graph, argument)) {
        return argument->source == FG_FROM_VARIABLE
                   ? argument->by_state || argument->reference.single
                   : argument->source != FG_FROM_EACH;
    }
    const fg_reference *reference = &argument->reference;
    const fg_variable *variable = fg_variable_at(graph, reference->variable);
    return !argument->by_state &&
           (!variable->is_array ||
            (reference->open_ended && fg_run_length(reference) == variable->count));
}

/* An undirected factor calls for the free graph, of which one copy serves all the cases. A loss on
 * parameters and data counts once in each, as a plate's rows do. */
bool fg_keeps_rows_apart(const fg_graph *graph, const fg_factor *factor) {
    bool reads_random = false;
    bool follows = true;
    for (int i = 0; i < factor->argument_count; i++) {
        reads_random |= fg_is_random(graph, &factor->arguments[i]);
        follows &= fg_follows_rows(graph, &factor->arguments[i]);
    }
    return !reads_random || factor->type->role == FG_ROLE_DATA ||
           (follows && (factor->type->role != FG_ROLE_DENSITY || fg_is_directed(factor)));
}

static fg_status refuse(fg_error *error, const char *name, const char *fault) {
    fg_error_set(
        error, FG_INVALID,
        "a `batch` is drawn from `cases`, or from the rows of clamped arrays, and \"%s\" %s", name,
        fault);
    return fg_in_field(error, "batch", FG_INVALID);
}

fg_status fg_count_independent_rows(fg_error *error, const fg_graph *graph, size_t *count) {
    *count = 0;
    for (size_t id = 0; id < fg_variable_slots(graph); id++) {
        const fg_variable *variable = fg_variable_at(graph, id);
        if (fg_parameter_of(graph, id)) {
            continue;
        }
        if (!variable->is_array || (*count > 0 && variable->count != *count)) {
            return refuse(error, variable->name, "is not an array as long as the others");
        }
        if (variable->folded > 0 || variable->start || fg_has_likelihood(graph, id)) {
            return refuse(error, variable->name, "has soft evidence, a `start` or folded elements");
        }
        *count = variable->count;
    }
    for (size_t id = 0; id < fg_factor_slots(graph); id++) {
        const fg_factor *factor = fg_factor_at(graph, id);
        if (factor && !fg_keeps_rows_apart(graph, factor)) {
            return refuse(error, factor->name,
                          "is not a directed factor or a loss that reads whole arrays, row by row");
        }
    }
    return *count > 0 ? FG_OK : refuse(error, "cases", "is not given");
}

/* States lose their labels, so that the data can be their indices. */
static fg_value with_count(fg_arena *arena, const fg_variable *variable, size_t count) {
    fg_variable resized = *variable;
    resized.labels = NULL;
    resized.is_array = true;
    resized.count = count;
    return fg_variable_declaration(&resized, arena);
}

static fg_status resize(fg_context *context, const fg_graph *graph, size_t count, fg_arena *arena,
                        const fg_graph **resized) {
    fg_builder names = fg_build(arena, fg_variable_slots(graph));
    fg_builder variables = fg_build(arena, fg_variable_slots(graph));
    for (size_t id = 0; id < fg_variable_slots(graph); id++) {
        if (!fg_parameter_of(graph, id)) {
            fg_push(&names, fg_text(fg_variable_at(graph, id)->name));
            fg_push(&variables, with_count(arena, fg_variable_at(graph, id), count));
        }
    }
    fg_builder clamps = fg_build(arena, 0);
    for (size_t id = 0; id < fg_factor_slots(graph); id++) {
        const fg_factor *factor = fg_factor_at(graph, id);
        if (factor && factor->type->role == FG_ROLE_DATA &&
            fg_is_random(graph, factor->arguments)) {
            fg_push(&clamps, fg_text(factor->name));
        }
    }
    fg_builder edit = fg_build(arena, 2);
    fg_put(&edit, "remove", fg_built_list(&clamps));
    fg_put(&edit, "release", fg_built_list(&names));
    const fg_graph *released;
    FG_TRY(fg_edit_built(context, graph, &edit, &released));
    const fg_status status =
        fg_edit_field(context, released, "variables", fg_built_list(&variables), arena, resized);
    fg_graph_release(released);
    return status;
}

fg_status fg_with_rows(fg_context *context, const fg_graph *graph, size_t count,
                       const fg_graph **resized) {
    fg_arena scratch;
    fg_arena_init(&scratch, context);
    const fg_status status = resize(context, graph, count, &scratch, resized);
    fg_arena_free(&scratch);
    return status;
}

fg_value fg_data_of_rows(const fg_graph *graph, const fg_case *rows, size_t count,
                         fg_arena *arena) {
    fg_builder data = fg_build(arena, fg_variable_slots(graph));
    for (size_t id = 0; id < fg_variable_slots(graph); id++) {
        const fg_variable *variable = fg_variable_at(graph, id);
        if (fg_parameter_of(graph, id) || !fg_has_data(graph, id)) {
            continue;
        }
        double *numbers = FG_TAKE(arena, double, fg_multiply_sizes(count, variable->size));
        for (size_t i = 0; numbers && i < count; i++) {
            fg_read_data(graph, id, rows ? rows[i].index : i, 1, numbers + i * variable->size);
        }
        fg_put(&data, variable->name,
               fg_stack(arena, numbers, count, variable->rank, variable->shape));
    }
    return fg_built_record(&data);
}
