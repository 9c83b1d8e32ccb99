/* Folding for good, which keeps a graph's size flat however long it is appended to. */
#include "base/memory.h"
#include "graph/private.h"
#include "infer/live/live.h"
#include "infer/what_if.h"

enum {
    SLACK_SHARE = 8,
    PATIENCE = 16, /* so few elements may not determine a prior yet, and are left for later */
    SURFACE_PATIENCE = 256, /* likewise, for a posterior that is compact enough for a surface */
};

/* How far back from an array's end the next row of some plate may reach. */
static size_t longest_reach(const fg_graph *graph) {
    size_t reach = 0;
    for (size_t id = 0; id < fg_factor_slots(graph); id++) {
        const fg_factor *factor = fg_factor_at(graph, id);
        for (int i = 0; factor && i < factor->argument_count; i++) {
            reach = fg_max_size(reach, factor->arguments[i].reference.margin);
        }
    }
    return reach;
}

/* Returns the most that any array drops. */
static size_t choose_dropped(const fg_graph *graph, const fg_value *counts, size_t keep,
                             size_t *dropped) {
    size_t most = 0;
    for (size_t i = 0; i < counts->length; i++) {
        const fg_variable *variable = fg_variable_named(graph, counts->keys[i]);
        if (variable && variable->count > keep) {
            dropped[variable->id] = variable->count - keep;
            most = fg_max_size(most, dropped[variable->id]);
        }
    }
    return most;
}

fg_status fg_fold_plan(fg_context *context, const fg_graph *graph, const fg_value *counts,
                       size_t keep, fg_builder *edit) {
    fg_arena *arena = edit->arena;
    FG_TRY(fg_spend(context, 10 * (double)(fg_variable_slots(graph) + fg_factor_slots(graph))));
    size_t *dropped = FG_ZEROS(arena, size_t, fg_variable_slots(graph));
    FG_TRY(arena->status);
    const size_t most =
        choose_dropped(graph, counts, fg_max_size(keep, longest_reach(graph)), dropped);
    if (most <= keep / SLACK_SHARE) {
        return FG_OK;
    }
    fg_value starts;
    const fg_graph *pinned;
    FG_TRY(fg_default_starts(context, graph, arena, &starts));
    FG_TRY(fg_edit_field(context, graph, "parameters", starts, arena, &pinned));
    live_summary summary = {0};
    const fg_status status =
        fg_live_summarise(context, pinned, dropped, LIVE_FOR_GOOD, arena, &summary);
    fg_graph_release(pinned);
    if (status == FG_DECLINED && !summary.is_too_short &&
        most > (summary.is_surface ? SURFACE_PATIENCE : PATIENCE)) {
        return FG_FAIL(&context->error, FG_INVALID,
                       "the older elements cannot be folded away: %.300s; leave out `keep`",
                       context->error.detail);
    }
    if (status == FG_OK && starts.length > 0) {
        fg_put(edit, "parameters", starts);
    }
    if (status == FG_OK) {
        fg_put(edit, "fold", summary.fold);
    }
    return status == FG_DECLINED || status == FG_OK ? arena->status : status;
}
