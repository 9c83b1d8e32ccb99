/* What inference has found out about a revision, or about a structure that several share. These are
 * the only parts of a graph that change, each once, by whichever thread gets there first. */
#include <stdatomic.h>

#include "base/memory.h"
#include "graph/draft.h"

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
