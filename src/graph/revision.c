/* The root of a revision, and reading from it. */
#include <assert.h>
#include <stdatomic.h>
#include <string.h>

#include "base/memory.h"
#include "graph/draft.h"
#include "math/dense.h"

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

void fg_disinherit(fg_graph *graph) {
    for (int kind = 0; kind < FG_HEIRLOOM_KINDS; kind++) {
        fg_release(graph->memo.heirlooms[kind].inherited);
        graph->memo.heirlooms[kind].inherited = NULL;
    }
}

const void *fg_latest_heirloom(const fg_graph *graph, fg_heirloom_kind kind, bool *is_own) {
    const void *own = graph->memo.heirlooms[kind].own;
    if (is_own) {
        *is_own = own != NULL;
    }
    return own ? own : graph->memo.heirlooms[kind].inherited;
}

void fg_hand_on(const fg_graph *graph, fg_heirloom_kind kind, const void *object) {
    const void *none = NULL;
    if (!atomic_compare_exchange_strong(&fg_memo_of(graph)->heirlooms[kind].own, &none, object)) {
        fg_release(object);
    }
}

const fg_graph *fg_graph_retain(const fg_graph *graph) {
    return fg_retain(graph);
}

void fg_graph_release(const fg_graph *graph) {
    fg_release(graph);
}

fg_graph_memo *fg_memo_of(const fg_graph *graph) {
    return (fg_graph_memo *)&graph->memo;
}

fg_status fg_structure_memo(fg_context *context, const fg_graph *graph, fg_memo_kind kind,
                            fg_derive *derive, const void **found) {
    void *known = atomic_load(&graph->structure[kind]);
    if (!known) {
        void *made = NULL;
        const fg_status status = derive(context, graph, &made);
        if (status == FG_OK &&
            atomic_compare_exchange_strong(&graph->structure[kind], &known, made)) {
            known = made;
        } else {
            fg_release(made);
        }
        FG_TRY(status);
    }
    *found = known;
    return FG_OK;
}

static void finish_slots(void *slots) {
    for (int kind = 0; kind < FG_MEMO_COUNT; kind++) {
        fg_release(((_Atomic(void *) *)slots)[kind]);
    }
}

fg_status fg_renew_structure_memo(const fg_draft *draft) {
    fg_graph *graph = draft->graph;
    if (draft->restructured || !graph->structure) {
        fg_release(graph->structure);
        graph->structure =
            fg_shared_new(draft->context, FG_MEMO_COUNT * sizeof *graph->structure, finish_slots);
    }
    return graph->structure ? FG_OK : draft->context->error.status;
}

static void finish_holdings(void *object) {
    fg_holdings *holdings = object;
    fg_column_release(&holdings->data);
    fg_column_release(&holdings->likelihood);
    fg_release(holdings->parameter);
}

const fg_holdings *fg_holdings_of(const fg_graph *graph, size_t id) {
    static const fg_holdings none = {0};
    const fg_holdings *holdings = fg_column_get(&graph->holdings, id).object;
    return holdings ? holdings : &none;
}

fg_holdings *fg_holdings_to_change(fg_draft *draft, size_t id) {
    size_t length = 1;
    fg_cell *cell = fg_column_edit(draft->context, &draft->graph->holdings, id, &length);
    if (!cell) {
        return NULL;
    }
    fg_holdings *old = cell->object;
    if (old && fg_is_sole(old)) {
        return old;
    }
    fg_holdings *copy = fg_shared_new(draft->context, sizeof *copy, finish_holdings);
    if (!copy) {
        return NULL;
    }
    if (old) {
        *copy = (fg_holdings){fg_column_share(old->data), fg_column_share(old->likelihood),
                              fg_retain(old->parameter)};
        fg_release(old);
    }
    cell->object = copy;
    return copy;
}

fg_status fg_share_holdings(fg_draft *draft, size_t id, const fg_holdings *other) {
    fg_holdings *holdings = fg_holdings_to_change(draft, id);
    if (!holdings) {
        return draft->context->error.status;
    }
    assert(!holdings->data.root && !holdings->likelihood.root);
    holdings->data = fg_column_share(other->data);
    holdings->likelihood = fg_column_share(other->likelihood);
    fg_release(holdings->parameter);
    holdings->parameter = fg_retain(other->parameter);
    return FG_OK;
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

const char *fg_variable_name_of(const void *graph, size_t id) {
    return fg_variable_at(graph, id)->name;
}

const fg_variable *fg_variable_named(const fg_graph *graph, const char *name) {
    const size_t id = fg_index_find_name(&graph->variable_names, name, fg_variable_name_of, graph);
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

const char *fg_factor_name_by_age(const fg_graph *graph, size_t age) {
    return fg_factor_name_of(graph, graph->factor_slots - 1 - age);
}

const fg_factor *fg_factor_named(const fg_graph *graph, const char *name) {
    const size_t id = fg_factor_id(graph, name);
    return id == FG_NO_ID ? NULL : fg_factor_at(graph, id);
}

size_t fg_count_role(const fg_graph *graph, fg_role role) {
    return graph->by_role[role];
}

bool fg_has_data(const fg_graph *graph, size_t variable) {
    return fg_holdings_of(graph, variable)->data.root != NULL;
}

bool fg_has_likelihood(const fg_graph *graph, size_t variable) {
    return fg_holdings_of(graph, variable)->likelihood.root != NULL;
}

void fg_read_data(const fg_graph *graph, size_t variable, size_t first, size_t count, double *out) {
    const fg_holdings *holdings = fg_holdings_of(graph, variable);
    const size_t size = fg_variable_at(graph, variable)->size;
    fg_column_read(&holdings->data, first * size, count * size, out);
}

bool fg_has_gaps(const fg_graph *graph, size_t variable, fg_extent span) {
    const fg_holdings *holdings = fg_holdings_of(graph, variable);
    const size_t size = fg_variable_at(graph, variable)->size;
    for (size_t at = span.first * size, length; at < span.end * size; at += length) {
        length = span.end * size - at;
        const fg_cell *cells = fg_column_view(&holdings->data, at, &length);
        if (!cells || fg_count_nan(length, &cells->number) > 0) {
            return true;
        }
    }
    return false;
}

void fg_read_likelihood(const fg_graph *graph, size_t variable, size_t first, size_t count,
                        double *out) {
    const fg_holdings *holdings = fg_holdings_of(graph, variable);
    const size_t states = fg_variable_at(graph, variable)->states;
    fg_column_read(&holdings->likelihood, first * states, count * states, out);
}

const fg_parameter *fg_parameter_of(const fg_graph *graph, size_t variable) {
    return fg_holdings_of(graph, variable)->parameter;
}
