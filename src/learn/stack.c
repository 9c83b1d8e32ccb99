#include "learn/stack.h"

#include "base/memory.h"
#include "graph/private.h"
#include "learn/join.h"
#include "learn/row_batches.h"
#include "learn/short_cases.h"

enum {
    FEWEST_CASES = 16,
    MOST_REPEATS = 8, /* of a case, on average: with more, it is better to merge the equal ones */
};

static bool can_stack(const fg_graph *graph) {
    bool can = true;
    for (size_t id = 0; can && id < fg_variable_slots(graph); id++) {
        const fg_variable *variable = fg_variable_at(graph, id);
        can = fg_parameter_of(graph, id) || (!variable->is_array && !variable->start);
    }
    for (size_t id = 0; can && id < fg_factor_slots(graph); id++) {
        can = !fg_factor_at(graph, id) || fg_keeps_rows_apart(graph, fg_factor_at(graph, id));
    }
    return can;
}

/* Copies a case's data into its row of each column; parameters have none. *plain is cleared if that
 * leaves anything out. */
static fg_status read_case(fg_context *context, const fg_graph *graph, const fg_case *one,
                           double *const *columns, bool *plain) {
    const fg_graph *applied;
    FG_TRY(fg_spend(context, 30 * (double)fg_variable_slots(graph)));
    FG_TRY(fg_apply_case(context, graph, one, &applied));
    for (size_t id = 0; id < fg_variable_slots(graph); id++) {
        *plain &= columns[id] ? !fg_has_likelihood(applied, id) : !fg_has_data(applied, id);
        if (columns[id]) {
            fg_read_data(applied, id, 0, 1,
                         columns[id] + one->index * fg_variable_at(graph, id)->size);
        }
    }
    fg_graph_release(applied);
    return FG_OK;
}

static fg_status stack(fg_context *context, const fg_graph *graph, const fg_value *list,
                       fg_arena *arena, const fg_graph **stacked) {
    const size_t count = list->length;
    const size_t slots = fg_variable_slots(graph);
    double **columns = FG_ZEROS(arena, double *, slots);
    fg_builder data = fg_build(arena, slots);
    for (size_t id = 0; columns && id < slots; id++) {
        const fg_variable *variable = fg_variable_at(graph, id);
        if (!fg_parameter_of(graph, id)) {
            columns[id] = FG_TAKE(arena, double, fg_multiply_sizes(count, variable->size));
            fg_put(&data, variable->name,
                   fg_stack(arena, columns[id], count, variable->rank, variable->shape));
        }
    }
    FG_TRY(arena->status);
    bool plain = true;
    for (size_t i = 0; i < count && plain; i++) {
        FG_TRY(read_case(context, graph, &(fg_case){&list->items[i], i, 1, 0}, columns, &plain));
    }
    if (!plain) {
        return FG_OK;
    }
    const fg_graph *resized;
    FG_TRY(fg_with_rows(context, graph, count, &resized));
    const fg_status status =
        fg_edit_field(context, resized, "data", fg_built_record(&data), arena, stacked);
    fg_graph_release(resized);
    return status;
}

/* A plate counts the expected values of its gaps, which a case alone sets aside. Both are EM, with
 * the same fixed points, but whoever names the rule gets the same steps however the cases are
 * divided. */
fg_status fg_stack_cases(fg_context *context, const fg_graph *graph,
                         const fg_train_options *options, const fg_graph **stacked) {
    const fg_value *list = options->cases;
    *stacked = NULL;
    if (!list || list->kind != FG_LIST || options->statistics || options->outside ||
        options->method != FG_METHOD_AUTO) {
        return FG_OK;
    }
    const bool joins = list->length > 1 && options->batch == 0 && fg_can_join(graph);
    if (!joins && (!can_stack(graph) || (!options->learn && fg_names_em(graph)))) {
        return FG_OK;
    }
    fg_arena scratch;
    fg_arena_init(&scratch, context);
    fg_cases distinct;
    fg_status status = fg_cases_new(context, list, options->batch, 0, &scratch, &distinct);
    if (status == FG_OK && (joins || distinct.count >= FEWEST_CASES) &&
        distinct.count >= list->length / MOST_REPEATS) {
        status = (joins ? fg_join_cases : stack)(context, graph, list, &scratch, stacked);
    }
    fg_arena_free(&scratch);
    return status;
}
