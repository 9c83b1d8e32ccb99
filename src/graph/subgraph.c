#include "graph/subgraph.h"

#include "base/memory.h"
#include "graph/declaration.h"
#include "graph/draft.h"

static fg_status add_factor(fg_draft *draft, const fg_graph *graph, const fg_factor *original) {
    const fg_value declaration = fg_factor_declaration(graph, original, draft->arena);
    FG_TRY(draft->arena->status);
    const fg_factor *factor;
    FG_TRY(fg_bind_factor(draft->context, draft->graph, original->name, &declaration, &factor));
    const fg_status status = fg_put_factor(draft, draft->graph->factor_slots++, factor);
    fg_release(factor);
    return status;
}

static fg_status add_variable(fg_draft *draft, const fg_graph *graph, size_t id) {
    const fg_variable *variable = fg_variable_at(graph, id);
    if (fg_variable_named(draft->graph, variable->name)) {
        return FG_OK;
    }
    const fg_value declaration = fg_variable_declaration(variable, draft->arena);
    FG_TRY(draft->arena->status);
    FG_TRY(fg_declare_variable(draft, &declaration));
    const fg_holdings *holdings = fg_holdings_of(graph, id);
    if (holdings->parameter) { /* by name, since the parameter may be shared with another graph */
        FG_TRY(
            add_factor(draft, graph, fg_factor_named(graph, holdings->parameter->optimiser->name)));
    }
    const fg_holdings hard = {.data = holdings->data, .parameter = holdings->parameter};
    return fg_share_holdings(draft, draft->graph->variable_count - 1, &hard);
}

static fg_status add_all(fg_draft *draft, const fg_graph *graph, const fg_extract *chosen) {
    for (size_t k = 0; k < chosen->variable_count; k++) {
        FG_TRY(add_variable(draft, graph, chosen->variables[k]));
    }
    for (size_t k = 0; k < chosen->slot_count; k++) {
        const fg_factor *factor = fg_factor_at(graph, chosen->slots[k]);
        for (int i = 0; i < factor->argument_count; i++) {
            const fg_argument *argument = &factor->arguments[i];
            if (argument->source == FG_FROM_VARIABLE) {
                FG_TRY(add_variable(draft, graph, argument->reference.variable));
            }
        }
        FG_TRY(add_factor(draft, graph, factor));
    }
    return fg_renew_structure_memo(draft);
}

fg_status fg_subgraph(fg_context *context, const fg_graph *graph, const fg_extract *chosen,
                      fg_arena *scratch, const fg_graph **subgraph) {
    fg_draft draft = {context, scratch, .graph = fg_graph_branch(context, NULL)};
    const fg_status status = draft.graph ? add_all(&draft, graph, chosen) : context->error.status;
    *subgraph = status == FG_OK ? fg_graph_retain(draft.graph) : NULL;
    fg_graph_release(draft.graph);
    return status;
}
