#include "learn/refit.h"

#include <math.h>
#include <string.h>

#include "graph/declaration.h"
#include "graph/private.h"
#include "math/dense.h"

/* The channels that hold tables, and the types of the parameters that stand in for them. */
static const char *const table_channels[] = {"probs", "values", "log_values", NULL};
static const char *const table_types[] = {"simplex", "positive", "real"};

static const char *channel_of(const fg_refit *refit) {
    return refit->factor->type->channels[refit->table->channel].name;
}

fg_value fg_with_table(fg_arena *arena, const fg_refit *refit, fg_value table) {
    const fg_value declaration = fg_factor_declaration(refit->graph, refit->factor, arena);
    fg_builder factor = fg_build(arena, declaration.length + 1);
    fg_put(&factor, "name", fg_text(refit->factor->name));
    for (size_t i = 0; i < declaration.length; i++) {
        const bool is_table = strcmp(declaration.keys[i], channel_of(refit)) == 0;
        fg_put(&factor, declaration.keys[i], is_table ? table : declaration.items[i]);
    }
    return fg_built_record(&factor);
}

static fg_status find_table(fg_error *error, const fg_graph *graph, fg_value name,
                            fg_refit *refit) {
    const fg_factor *factor = name.kind == FG_TEXT ? fg_factor_named(graph, name.text) : NULL;
    if (!factor) {
        return FG_FAIL(error, FG_INVALID, "\"%.300s\" is not the name of a factor",
                       name.kind == FG_TEXT ? name.text : "");
    }
    for (int i = 0; i < factor->argument_count; i++) {
        *refit = (fg_refit){factor, &factor->arguments[i], NULL, graph};
        if (fg_word_index(table_channels, channel_of(refit)) >= 0 &&
            (refit->table->source == FG_FROM_CONSTANT || refit->table->source == FG_FROM_EACH)) {
            return FG_OK;
        }
    }
    return FG_FAIL(error, FG_INVALID,
                   "the factor \"%s\" has no constant table to refit; hold its numbers with an "
                   "optimiser",
                   factor->name);
}

/* Probabilities that were accepted as rounded must sum to one exactly, as a simplex. */
static fg_status first_values(fg_error *error, const fg_refit *refit, size_t size, size_t states,
                              double *values) {
    const char *channel = channel_of(refit);
    if (strcmp(channel, "probs") == 0) {
        for (double *row = values; row < values + size; row += states) {
            double sum = 0;
            for (size_t i = 0; i < states; i++) {
                sum += row[i];
            }
            fg_scale(states, 1 / sum, row);
        }
        return FG_OK;
    }
    const double nothing = strcmp(channel, "values") == 0 ? 0 : -INFINITY;
    for (size_t i = 0; i < size; i++) {
        if (values[i] == nothing) {
            return FG_FAIL(error, FG_INVALID,
                           "the potential \"%s\" rules some states out, so it cannot be refitted",
                           refit->factor->name);
        }
    }
    return FG_OK;
}

static fg_status declare(fg_error *error, const fg_refit *refit, fg_builder *variables,
                         fg_builder *factors) {
    fg_arena *arena = variables->arena;
    const fg_argument *table = refit->table;
    const bool each = table->source == FG_FROM_EACH;
    const size_t count = each ? refit->factor->count : 1;
    double *values = fg_arena_copy(arena, table->numbers, count * table->size, sizeof *values);
    double *shape = FG_TAKE(arena, double, (size_t)table->rank);
    FG_TRY(arena->status);
    FG_TRY(first_values(error, refit, count * table->size, table->shape[table->rank - 1], values));
    for (int axis = 0; axis < table->rank; axis++) {
        shape[axis] = (double)table->shape[axis];
    }
    const fg_value name = fg_text(refit->parameter);
    fg_builder variable = fg_build(arena, 4);
    fg_put(&variable, "name", name);
    fg_put(&variable, "type",
           fg_text(table_types[fg_word_index(table_channels, channel_of(refit))]));
    fg_put(&variable, "shape", fg_stack(arena, shape, (size_t)table->rank, 0, NULL));
    fg_put(&variable, "count", each ? fg_number((double)count) : fg_null());
    fg_push(variables, fg_built_record(&variable));

    fg_builder optimiser = fg_build(arena, 4);
    fg_put(&optimiser, "name", name);
    fg_put(&optimiser, "type", fg_text("optimiser"));
    fg_put(&optimiser, "of", name);
    fg_put(&optimiser, "init", fg_stack(arena, values, count, table->rank, table->shape));
    fg_push(factors, fg_built_record(&optimiser));
    fg_push(factors, fg_with_table(arena, refit, name));
    return FG_OK;
}

/* A factor that is named again, or whose child has one state, has nothing more to learn. */
static bool has_nothing_to_learn(const fg_refits *refits, const fg_refit *refit) {
    for (size_t i = 0; i < refits->count; i++) {
        if (refits->all[i].factor == refit->factor) {
            return true;
        }
    }
    const bool has_child = strcmp(channel_of(refit), "probs") == 0;
    return refit->table->size == 1 || (has_child && refit->factor->arguments[0].states == 1);
}

fg_status fg_open_tables(fg_context *context, const fg_graph *graph, const fg_value *names,
                         fg_arena *arena, fg_refits *refits, const fg_graph **working) {
    fg_error *error = &context->error;
    const size_t count = names ? fg_length(names) : 0;
    *refits = (fg_refits){FG_TAKE(arena, fg_refit, count), 0};
    fg_builder variables = fg_build(arena, count);
    fg_builder factors = fg_build(arena, 2 * count);
    size_t drawn = 0;
    for (size_t i = 0; i < count; i++) {
        FG_TRY(arena->status);
        FG_TRY(fg_spend(context, 1000 + (double)refits->count));
        fg_refit *refit = &refits->all[refits->count];
        fg_status status = find_table(error, graph, fg_item(names, i), refit);
        if (status == FG_OK && !has_nothing_to_learn(refits, refit)) {
            refit->parameter = fg_private_name(graph, refit->factor->name, &drawn, arena);
            refits->count++;
            status = declare(error, refit, &variables, &factors);
        }
        FG_TRY(fg_in_field(error, "learn", fg_in_item(error, i, status)));
    }
    fg_builder edit = fg_build(arena, 2);
    fg_put(&edit, "variables", fg_built_list(&variables));
    fg_put(&edit, "factors", fg_built_list(&factors));
    return fg_edit_built(context, graph, &edit, working);
}

bool fg_soften_zeros(const fg_parameter_block *block, double *values) {
    const double trace = 1e-9 / (double)block->side; /* too little to upset a row's sum */
    bool any = false;
    for (size_t i = block->first; i < block->first + block->size; i++) {
        any |= values[i] == 0;
        values[i] = values[i] == 0 ? trace : values[i];
    }
    return any;
}
