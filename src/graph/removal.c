/* Removing variables. Ids stay dense, so the last variable takes the id that falls free, and the
 * cost follows the factors on that one. */
#include "base/memory.h"
#include "graph/draft.h"

static fg_status move_last(fg_draft *draft, size_t id) {
    fg_context *context = draft->context;
    fg_graph *graph = draft->graph;
    const size_t last = graph->variable_count - 1;
    const fg_variable *variable = fg_variable_at(graph, last);
    void *holdings = fg_column_get(&graph->holdings, last).object;
    FG_TRY(fg_column_put(context, &graph->holdings, id, fg_retain(holdings)));
    FG_TRY(fg_renumber_variable(draft, variable, id));
    FG_TRY(fg_index_remove_name(context, &graph->variable_names, variable->name, last));
    FG_TRY(fg_index_add_name(context, &graph->variable_names, variable->name, id));
    for (fg_user_walk walk = fg_walk_users(graph, last); fg_next_user(&walk);) {
        FG_TRY(fg_rebind_factor(draft, walk.slot, walk.factor));
    }
    return FG_OK;
}

fg_status fg_remove_variable(fg_draft *draft, const fg_value *name) {
    fg_context *context = draft->context;
    fg_graph *graph = draft->graph;
    if (name->kind != FG_TEXT) {
        return FG_FAIL(&context->error, FG_INVALID, "expected the name of a variable");
    }
    FG_TRY(fg_spend(context, 1000));
    const fg_variable *variable = fg_variable_named(graph, name->text);
    if (!variable) {
        return FG_FAIL(&context->error, FG_NOT_FOUND, "there is no variable named \"%.300s\"",
                       name->text);
    }
    const size_t id = variable->id;
    fg_user_walk walk = fg_walk_users(graph, id);
    if (fg_next_user(&walk)) {
        return FG_FAIL(&context->error, FG_INVALID,
                       "the factor \"%.80s\" is on \"%.80s\"; name it under \"remove\" too",
                       walk.factor->name, variable->name);
    }
    FG_TRY(fg_index_remove_name(context, &graph->variable_names, variable->name, id));
    FG_TRY(fg_users_forget(context, &graph->users, id));
    const size_t last = graph->variable_count - 1;
    FG_TRY(id < last ? move_last(draft, id) : FG_OK);
    FG_TRY(fg_users_forget(context, &graph->users, last));
    graph->variable_count = last;

    fg_disinherit(graph); /* what it inherits knows variables by their ids */
    draft->changed = draft->restructured = draft->displaced = true;
    FG_TRY(fg_column_put(context, &graph->holdings, last, NULL));
    return fg_column_put(context, &graph->variables, last, NULL);
}
