/* Inference from a store (strands.h): each component starts from the messages in it, and may leave
 * its own in a new one. */
#include "infer/bp/store/store.h"

#include "base/memory.h"
#include "infer/bp/solve.h"
#include "infer/bp/store/strands.h"
#include "infer/densities.h"

typedef struct {
    const fg_messages *from; /* either may be NULL */
    fg_messages *to;
    fg_store_visit *visit;
    void *user;
} session;

/* The messages are made where they will stay. */
static fg_status run(const fg_component *component, const void *plan, fg_arena *scratch,
                     fg_outcome *outcome) {
    const session *self = plan;
    fg_passing passing;
    FG_TRY(fg_passing_open_in(component, scratch, self->to ? &self->to->arena : scratch, &passing));
    FG_TRY(self->from ? fg_passing_load(&passing, self->from) : FG_OK);
    passing.earlier_sweeps = self->from ? self->from->sweeps : 0;
    FG_TRY(self->visit(self->user, &passing, outcome));
    if (!self->to) {
        return FG_OK;
    }
    self->to->sweeps = fg_max_size(self->to->sweeps, passing.earlier_sweeps + outcome->sweeps);
    return fg_passing_save(&passing, self->to);
}

static const fg_solver *choose(const fg_component *component) {
    static const fg_solver from_store = {
        .name = "bp",
        .reason = "These beliefs come from the message store.",
        .free_energy = "bethe",
        .method = FG_METHOD_BP,
        .run = run,
    };
    return component->kind == FG_FORM_NONE ? NULL : &from_store;
}

static fg_status infer_in(const session *self, fg_context *context, const fg_graph *graph,
                          const fg_query *query, bool with_losses, fg_arena *arena,
                          fg_answer *answer) {
    fg_query chosen = *query;
    chosen.chooser = &(fg_chooser){choose, self};
    return (with_losses ? fg_infer : fg_infer_densities)(context, graph, &chosen, arena, answer);
}

fg_status fg_store_walk(fg_context *context, const fg_graph *graph, const fg_messages *from,
                        const fg_query *query, fg_store_visit *visit, void *user, fg_arena *arena,
                        fg_answer *answer, const fg_messages **to) {
    session self = {.from = from, .visit = visit, .user = user};
    if (to) {
        FG_TRY(fg_store_new(context, &self.to));
    }
    const fg_status status = infer_in(&self, context, graph, query, false, arena, answer);
    if (status != FG_OK) {
        fg_release(self.to);
    } else if (to) {
        fg_store_seal(self.to);
        *to = self.to;
    }
    return status;
}

fg_status fg_store_visit_all(fg_context *context, const fg_graph *graph, const fg_messages *from,
                             fg_store_visit *visit, void *user, fg_arena *scratch,
                             const fg_messages **to) {
    const fg_query query = fg_query_default();
    fg_answer unread;
    return fg_store_walk(context, graph, from, &query, visit, user, scratch, &unread, to);
}

static fg_status solve(void *user, fg_passing *passing, fg_outcome *outcome) {
    (void)user;
    return fg_passing_solve(passing, outcome);
}

static fg_status only_read(fg_context *context, const fg_graph *graph, const fg_messages *from,
                           const fg_query *query, fg_arena *arena, fg_answer *answer) {
    fg_query reading = *query;
    reading.sweeps.max_sweeps = 0;
    session self = {.from = from, .visit = solve};
    return infer_in(&self, context, graph, &reading, true, arena, answer);
}

/* Losses may take several inferences, which must all see the same messages: they are read off the
 * new store. */
fg_status fg_messages_step(fg_context *context, const fg_graph *graph, const fg_messages *from,
                           const fg_query *query, fg_arena *arena, fg_answer *answer,
                           const fg_messages **to) {
    const fg_messages *stepped = NULL;
    fg_status status;
    if (query->sweeps.max_sweeps == 0) {
        stepped = fg_messages_retain(from);
        status = only_read(context, graph, from, query, arena, answer);
    } else {
        status = fg_store_walk(context, graph, from, query, solve, NULL, arena, answer, &stepped);
        if (status == FG_OK && fg_count_role(graph, FG_ROLE_LOSS) > 0) {
            const size_t sweeps = answer->report.sweeps;
            status = only_read(context, graph, stepped, query, arena, answer);
            answer->report.sweeps = sweeps;
        }
    }
    if (status == FG_OK && to) {
        *to = stepped;
    } else {
        fg_messages_release(stepped);
    }
    return status;
}
