/* When to build a mirror, and when to give it up. Building costs a few batch solves, so it waits
 * for signs that the graph is growing; and after each attempt that has not paid, for twice as many
 * revisions as before. A private revision builds none, as nothing would inherit it. */
#include "infer/incremental/tracker.h"

#include <math.h>

#include "base/memory.h"
#include "infer/incremental/mirror.h"
#include "infer/live/recent.h"

enum {
    FEWEST_ROWS = 128,  /* a smaller graph is as quick to solve whole */
    FEW_BELIEFS = 16,   /* and so is one of whose rows an eighth more than these are asked about */
    SMALL_SHARE = 8,    /* an edit is small if it adds under this share of the rows */
    SMALL_EDITS = 2,    /* in a row, which show that a graph is growing without `append` */
    MOST_PATIENCE = 63, /* revisions */
};

/* What a revision hands on. An immutable shared object, once it has been. */
typedef struct {
    const fg_mirror *mirror; /* the latest, or NULL */
    bool is_current;         /* it is that of the revision whose own this is */
    size_t wait, patience;   /* revisions until the next build, and that the last one was to wait */
    size_t rows, small_edits;
} tracker;

static void finish_tracker(void *object) {
    fg_release(((tracker *)object)->mirror);
}

static bool is_declined(fg_status status) {
    return status != FG_OK && status != FG_DEFERRED && status != FG_CANCELLED;
}

static fg_status hand_on(fg_context *context, const fg_graph *graph, tracker state) {
    tracker *made = fg_shared_new(context, sizeof *made, finish_tracker);
    if (!made) {
        return context->error.status;
    }
    *made = state;
    fg_retain(made->mirror);
    fg_hand_on(graph, FG_TRACKER, made);
    return FG_OK;
}

static bool suits(const fg_query *query) {
    const fg_sweep_options usual = fg_query_default().sweeps;
    return query->goal == FG_FIND_MARGINALS && query->method == FG_METHOD_AUTO && !query->parts &&
           !query->gradient && !query->counted && !query->chooser && !query->sweeps.shaper &&
           query->sweeps.tolerance == usual.tolerance &&
           query->sweeps.max_sweeps == usual.max_sweeps;
}

static bool asks_little(const fg_query *query, size_t rows) {
    size_t elements = 0;
    for (size_t i = 0; i < query->belief_count; i++) {
        elements += query->beliefs[i].count;
    }
    return elements <= FEW_BELIEFS + rows / SMALL_SHARE;
}

/* Takes a pass over the variables and factors, so it is for when a batch solve is due anyway. */
static bool is_growing(const fg_graph *graph, tracker *state) {
    size_t rows = 0;
    for (size_t id = 0; id < fg_factor_slots(graph); id++) {
        const fg_factor *factor = fg_factor_at(graph, id);
        rows += factor && factor->type->role == FG_ROLE_DENSITY ? factor->count : 0;
    }
    if (rows != state->rows) {
        const bool is_small = rows > state->rows && rows - state->rows <= rows / SMALL_SHARE;
        state->small_edits = is_small ? state->small_edits + 1 : 0;
        state->rows = rows;
    }
    bool has_grown = state->small_edits >= SMALL_EDITS;
    for (size_t id = 0; rows >= FEWEST_ROWS && !has_grown && id < fg_variable_slots(graph); id++) {
        has_grown = fg_variable_at(graph, id)->has_grown;
    }
    return has_grown && rows >= FEWEST_ROWS;
}

typedef struct {
    fg_context *context;
    const fg_graph *graph;
    const fg_query *query;
    tracker state;
    const fg_mirror *made; /* a reference, or NULL */
    fg_mirror_fault fault;
} attempt;

/* A mirror that fails is kept, since the next edit may mend the graph. An outdated one is not. */
static fg_status advance(attempt *a) {
    tracker *state = &a->state;
    const fg_status status =
        fg_mirror_advance(a->context, state->mirror, a->graph, &a->made, &a->fault);
    if (status == FG_OK && state->wait == 0) {
        state->patience = 0;
    } else if (is_declined(status) && a->fault == FG_MIRROR_OUTDATED) {
        state->mirror = NULL;
    }
    return is_declined(status) ? FG_OK : status;
}

static fg_status build_if_due(attempt *a) {
    tracker *state = &a->state;
    if (!fg_memo_of(a->graph)->is_shared || !is_growing(a->graph, state) || state->wait > 0 ||
        isfinite(a->context->deadline) || !asks_little(a->query, state->rows) ||
        fg_has_checkpoint(a->graph)) {
        return FG_OK;
    }
    state->wait = state->patience = fg_min_size(2 * state->patience + 1, MOST_PATIENCE);
    const bool is_stiff = state->mirror && a->fault == FG_MIRROR_SINGULAR;
    const fg_status status = fg_mirror_build(a->context, a->graph, is_stiff, &a->made);
    return is_declined(status) ? FG_OK : status;
}

/* The checkpoint comes before a build, since it holds next to nothing. */
static fg_status follow(attempt *a, fg_arena *arena, fg_answer *answer) {
    tracker *state = &a->state;
    const bool had_mirror = state->mirror != NULL;
    state->wait -= state->wait > 0;
    FG_TRY(had_mirror ? advance(a) : FG_OK);
    fg_status status = state->mirror
                           ? FG_DECLINED
                           : fg_infer_recent(a->context, a->graph, a->query, arena, answer);
    if (status != FG_DECLINED && !had_mirror) {
        return status;
    }
    FG_TRY(status == FG_DECLINED && !a->made ? build_if_due(a) : FG_OK);
    state->mirror = a->made ? a->made : state->mirror;
    state->is_current = a->made != NULL;
    FG_TRY(had_mirror || state->rows >= FEWEST_ROWS ? hand_on(a->context, a->graph, *state)
                                                    : FG_OK);
    return a->made ? fg_mirror_answer(a->context, a->made, a->graph, a->query, arena, answer)
                   : status;
}

fg_status fg_infer_incrementally(fg_context *context, const fg_graph *graph, const fg_query *query,
                                 fg_arena *arena, fg_answer *answer) {
    bool is_own;
    const tracker *latest = fg_latest_heirloom(graph, FG_TRACKER, &is_own);
    const bool has_mirror = latest && latest->mirror;
    if (!suits(query) || (has_mirror && !asks_little(query, latest->mirror->ledger.row_count)) ||
        (is_own && !latest->is_current)) {
        return has_mirror ? FG_DECLINED : fg_infer_recent(context, graph, query, arena, answer);
    }
    if (is_own) {
        return fg_mirror_answer(context, latest->mirror, graph, query, arena, answer);
    }
    attempt a = {context, graph, query, .state = latest ? *latest : (tracker){0}};
    const fg_status status = follow(&a, arena, answer);
    fg_release(a.made);
    return status;
}
