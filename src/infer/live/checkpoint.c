#include "infer/live/checkpoint.h"

#include <string.h>

#include "base/memory.h"

static void finish_checkpoint(void *object) {
    live_checkpoint *finished = object;
    fg_graph_release(finished->witness);
    fg_release(finished->fallback);
    fg_arena_free(&finished->arena);
}

static const char *name_of(const fg_value *declaration) {
    return fg_field(declaration, "name")->text;
}

static bool declares(const fg_value *factors, const char *name) {
    for (size_t i = 0; i < factors->length; i++) {
        if (strcmp(name_of(&factors->items[i]), name) == 0) {
            return true;
        }
    }
    return false;
}

/* The later record's fields over the earlier one's, but for those that name factors in `skipped`.
 */
static fg_value overlaid(fg_arena *arena, const fg_value *earlier, const fg_value *later,
                         const fg_value *skipped) {
    fg_builder record = fg_build(arena, earlier->length + later->length);
    for (size_t i = 0; i < earlier->length; i++) {
        if (!fg_field(later, earlier->keys[i]) || declares(skipped, earlier->keys[i])) {
            fg_put(&record, earlier->keys[i], earlier->items[i]);
        }
    }
    for (size_t i = 0; i < later->length; i++) {
        if (!declares(skipped, later->keys[i])) {
            fg_put(&record, later->keys[i], later->items[i]);
        }
    }
    return fg_built_record(&record);
}

/* One fold that does what two do in turn. What the second drops of the first's factors is never
 * added. */
static fg_value composed(fg_arena *arena, const fg_value *first, const fg_value *second) {
    const fg_value none = fg_list(NULL, 0);
    const fg_value *old = fg_field(first, "factors");
    const fg_value *new = fg_field(second, "factors");
    const fg_value *rows = fg_field(second, "rows");
    fg_builder factors = fg_build(arena, old->length + new->length);
    for (size_t i = 0; i < old->length; i++) {
        if (!fg_field(rows, name_of(&old->items[i]))) {
            fg_push(&factors, old->items[i]);
        }
    }
    for (size_t i = 0; i < new->length; i++) {
        fg_push(&factors, new->items[i]);
    }
    fg_builder fold = fg_build(arena, 3);
    fg_put(&fold, "elements",
           overlaid(arena, fg_field(first, "elements"), fg_field(second, "elements"), &none));
    fg_put(&fold, "rows", overlaid(arena, fg_field(first, "rows"), rows, old));
    fg_put(&fold, "factors", fg_built_list(&factors));
    return fg_built_record(&fold);
}

static void find_reach(const fg_graph *graph, const live_checkpoint *earlier,
                       const fg_graph *window, const live_summary *summary, size_t *reached) {
    if (earlier) {
        memcpy(reached, earlier->reached, fg_variable_slots(earlier->witness) * sizeof *reached);
    }
    for (size_t id = 0; summary && id < fg_variable_slots(graph); id++) {
        const size_t before =
            fg_variable_at(window, id)->folded - fg_variable_at(graph, id)->folded;
        reached[id] = fg_max_size(reached[id], before + summary->cut.reached[id]);
    }
}

static fg_status fill(fg_context *context, const fg_graph *graph, const live_checkpoint *earlier,
                      const fg_graph *window, const live_summary *summary, live_checkpoint *made) {
    fg_arena *arena = &made->arena;
    const fg_value fold = !summary  ? earlier->fold
                          : earlier ? composed(arena, &earlier->fold, &summary->fold)
                                    : summary->fold;
    FG_TRY(arena->status);
    made->fold = fg_value_copy(arena, &fold);
    made->reached = FG_ZEROS(arena, size_t, fg_variable_slots(graph));
    FG_TRY(arena->status);
    find_reach(graph, earlier, window, summary, made->reached);
    made->witness = fg_witness_of(context, graph);
    return made->witness ? FG_OK : context->error.status;
}

/* A surface has none, as it only holds near where it was made. */
static void link_back(const live_checkpoint *earlier, live_checkpoint *made) {
    while (earlier && earlier->fallback &&
           made->dropped - earlier->dropped >= earlier->dropped - earlier->fallback->dropped) {
        earlier = earlier->fallback;
    }
    made->fallback = made->dates.expires_at == 0 ? fg_retain(earlier) : NULL;
}

fg_status fg_checkpoint_new(fg_context *context, const fg_graph *graph,
                            const live_checkpoint *earlier, const fg_graph *window,
                            const live_summary *summary, live_dates dates,
                            const live_checkpoint **made) {
    live_checkpoint *checkpoint = fg_shared_new(context, sizeof *checkpoint, finish_checkpoint);
    if (!checkpoint) {
        return context->error.status;
    }
    fg_arena_init(&checkpoint->arena, context);
    checkpoint->dates = dates;
    checkpoint->dropped = earlier ? earlier->dropped : 0;
    for (size_t id = 0; summary && id < fg_variable_slots(window); id++) {
        checkpoint->dropped += summary->cut.dropped[id];
    }
    link_back(earlier, checkpoint);
    const fg_status status =
        earlier || summary ? fill(context, graph, earlier, window, summary, checkpoint) : FG_OK;
    *made = status == FG_OK ? fg_retain(checkpoint) : NULL;
    fg_release(checkpoint);
    return status;
}
