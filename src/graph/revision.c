/* The root of a revision, and finding its variables and factors. */
#include <assert.h>
#include <string.h>

#include "base/memory.h"
#include "graph/draft.h"

void fg_drop_factors(fg_graph *graph) {
    fg_column_release(&graph->factors);
    fg_column_release(&graph->factor_names.cells);
    fg_column_release(&graph->declarations.cells);
    fg_column_release(&graph->types.cells);
    fg_column_release(&graph->followers);
    fg_users_release(&graph->users);
    graph->factor_names = graph->declarations = graph->types = (fg_index){0};
    graph->factor_slots = graph->factor_count = 0;
    memset(graph->by_role, 0, sizeof graph->by_role);
}

static void finish_graph(void *object) {
    fg_graph *graph = object;
    fg_column_release(&graph->variables);
    fg_column_release(&graph->holdings);
    fg_column_release(&graph->variable_names.cells);
    fg_drop_factors(graph);
    fg_release(graph->interface);
    for (int kind = 0; kind < FG_ATTACHMENT_KINDS; kind++) {
        fg_release(graph->attachments[kind]);
    }
    fg_disinherit(graph);
    for (int kind = 0; kind < FG_HEIRLOOM_KINDS; kind++) {
        fg_release(graph->memo.heirlooms[kind].own);
    }
    fg_release(graph->memo.listing);
    fg_release(graph->structure);
}

static fg_index share_index(fg_index index) {
    index.cells = fg_column_share(index.cells);
    return index;
}

fg_graph *fg_graph_branch(fg_context *context, const fg_graph *base) {
    static const fg_graph empty = {.variables.kind = FG_OF_OBJECTS,
                                   .holdings.kind = FG_OF_OBJECTS,
                                   .factors.kind = FG_OF_OBJECTS,
                                   .users.newest.kind = FG_OF_WORDS,
                                   .users.links.kind = FG_OF_WORDS,
                                   .followers.kind = FG_OF_WORDS};
    base = base ? base : &empty;
    fg_graph *graph = fg_shared_new(context, sizeof *graph, finish_graph);
    if (graph) {
        graph->variables = fg_column_share(base->variables);
        graph->holdings = fg_column_share(base->holdings);
        graph->variable_count = base->variable_count;
        graph->variable_names = share_index(base->variable_names);
        graph->factors = fg_column_share(base->factors);
        graph->factor_slots = base->factor_slots;
        graph->factor_count = base->factor_count;
        graph->factor_names = share_index(base->factor_names);
        graph->declarations = share_index(base->declarations);
        graph->types = share_index(base->types);
        graph->users = fg_users_share(base->users);
        graph->followers = fg_column_share(base->followers);
        graph->interface = fg_retain(base->interface);
        for (int kind = 0; kind < FG_ATTACHMENT_KINDS; kind++) {
            graph->attachments[kind] = fg_retain(base->attachments[kind]);
        }
        graph->structure = fg_retain(base->structure);
        for (int kind = 0; kind < FG_HEIRLOOM_KINDS; kind++) {
            graph->memo.heirlooms[kind].inherited = fg_retain(fg_latest_heirloom(base, kind, NULL));
        }
        memcpy(graph->by_role, base->by_role, sizeof graph->by_role);
    }
    return graph;
}

const fg_graph *fg_graph_retain(const fg_graph *graph) {
    return fg_retain(graph);
}

void fg_graph_release(const fg_graph *graph) {
    fg_release(graph);
}

size_t fg_variable_slots(const fg_graph *graph) {
    return graph->variable_count;
}

const fg_variable *fg_variable_at(const fg_graph *graph, size_t id) {
    assert(id < graph->variable_count);
    return fg_column_get(&graph->variables, id).object;
}

fg_status fg_put_variable(fg_draft *draft, const fg_variable *variable) {
    draft->changed = draft->restructured = true;
    return fg_column_put(draft->context, &draft->graph->variables, variable->id, (void *)variable);
}

static const char *variable_name_of(const void *graph, size_t id) {
    return fg_variable_at(graph, id)->name;
}

const fg_variable *fg_variable_named(const fg_graph *graph, const char *name) {
    const size_t id = fg_index_find_name(&graph->variable_names, name, variable_name_of, graph);
    return id == FG_NO_ID ? NULL : fg_variable_at(graph, id);
}

size_t fg_factor_slots(const fg_graph *graph) {
    return graph->factor_slots;
}

size_t fg_factor_count(const fg_graph *graph) {
    return graph->factor_count;
}

const fg_factor *fg_factor_at(const fg_graph *graph, size_t id) {
    return fg_column_get(&graph->factors, id).object;
}

const char *fg_factor_name_of(const void *graph, size_t id) {
    const fg_factor *factor = fg_factor_at(graph, id);
    return factor ? factor->name : NULL;
}

const fg_factor *fg_factor_named(const fg_graph *graph, const char *name) {
    const size_t id = fg_factor_id(graph, name);
    return id == FG_NO_ID ? NULL : fg_factor_at(graph, id);
}

size_t fg_count_role(const fg_graph *graph, fg_role role) {
    return graph->by_role[role];
}
