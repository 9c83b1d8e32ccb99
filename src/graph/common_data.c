/* The data on which two revisions agree. Chunks that they share are passed over unread. */
#include <math.h>

#include "graph/draft.h"

/* The draft gets its graph only once there is something to change. */
static fg_holdings *holdings_to_change(fg_draft *draft, size_t id) {
    draft->graph = draft->graph ? draft->graph : fg_graph_branch(draft->context, draft->base);
    return draft->graph ? fg_holdings_to_change(draft, id) : NULL;
}

/* Clears the numbers of one chunk, from cell `at` on, that `other` does not have too. */
static fg_status keep_agreed_run(fg_draft *draft, size_t id, const fg_column *other, size_t at,
                                 size_t *length) {
    const fg_cell *ours = fg_column_view(&fg_holdings_of(draft->base, id)->data, at, length);
    const fg_cell *theirs = fg_column_view(other, at, length);
    fg_cell *kept = NULL;
    FG_TRY(fg_spend(draft->context, ours ? 100 + (double)*length : 100));
    for (size_t i = 0; ours && i < *length; i++) {
        if (isnan(ours[i].number) || (theirs && theirs[i].number == ours[i].number)) {
            continue;
        }
        if (!kept) {
            fg_holdings *holdings = holdings_to_change(draft, id);
            kept = holdings ? fg_column_edit(draft->context, &holdings->data, at, length) : NULL;
        }
        if (!kept) {
            return draft->context->error.status;
        }
        kept[i].number = NAN;
    }
    return FG_OK;
}

/* Soft evidence stands or falls with its whole element, which has the cell `at`. */
static fg_status keep_agreed_element(fg_draft *draft, size_t id, size_t at, size_t *length) {
    const fg_holdings *ours = fg_holdings_of(draft->base, id);
    const size_t states = fg_variable_at(draft->base, id)->states;
    const fg_cell *cell = fg_column_view(&ours->likelihood, at, length);
    FG_TRY(fg_spend(draft->context, 100 + (double)states));
    *length = cell ? states - at % states : *length;
    if (!cell || isnan(cell->number)) {
        return FG_OK;
    }
    fg_holdings *holdings = holdings_to_change(draft, id);
    return holdings ? fg_column_clear(draft->context, &holdings->likelihood, at - at % states,
                                      states, &draft->changed)
                    : draft->context->error.status;
}

static fg_status keep_agreed(fg_draft *draft, size_t id, const fg_holdings *theirs, bool soft) {
    const fg_holdings *ours = fg_holdings_of(draft->base, id);
    const fg_variable *variable = fg_variable_at(draft->base, id);
    const fg_column *column = soft ? &ours->likelihood : &ours->data;
    const fg_column *other = soft ? &theirs->likelihood : &theirs->data;
    const size_t end =
        column->root ? variable->count * (soft ? variable->states : variable->size) : 0;
    for (size_t at = 0, length; (at = fg_column_next_difference(column, other, at, end)) < end;
         at += length) {
        length = end - at;
        FG_TRY(soft ? keep_agreed_element(draft, id, at, &length)
                    : keep_agreed_run(draft, id, other, at, &length));
    }
    return FG_OK;
}

static fg_status keep_all_agreed(fg_draft *draft, const fg_graph *other) {
    const fg_column *holdings = &draft->base->holdings;
    const size_t count = draft->base->variable_count;
    for (size_t id = 0;
         (id = fg_column_next_difference(holdings, &other->holdings, id, count)) < count; id++) {
        FG_TRY(keep_agreed(draft, id, fg_holdings_of(other, id), false));
        FG_TRY(keep_agreed(draft, id, fg_holdings_of(other, id), true));
    }
    return FG_OK;
}

fg_status fg_common_data(fg_context *context, const fg_graph *graph, const fg_graph *other,
                         const fg_graph **common) {
    fg_draft draft = {.context = context, .base = graph};
    const fg_status status = keep_all_agreed(&draft, other);
    if (status == FG_OK) {
        *common = fg_graph_retain(draft.graph ? draft.graph : graph);
    }
    fg_graph_release(draft.graph);
    return status;
}
