/* The window is the newest LAG to LAG + STRIDE elements of each array that has grown. Readings in
 * it can be corrected at no extra cost. A change to anything older, or a question about it, goes
 * back to a checkpoint that is older still. If there is none, as after a change to a parameter, the
 * next one is made from the whole graph.
 *
 * So it is, too, if the checkpoint is a surface and the posterior has moved off that; and each time
 * that such a graph has grown by half, since only the whole graph would show a distant mode that
 * has been gaining. On average that adds the same small cost to every append. */
#include "infer/live/recent.h"

#include "base/memory.h"
#include "graph/private.h"
#include "infer/densities.h"
#include "infer/live/checkpoint.h"

enum {
    LAG = 24,
    STRIDE = 40,
    STAGE_RATIO = 4,
    SHORTEST = 128,  /* a shorter array is quicker to infer whole */
    MOST_SLOTS = 512 /* variables or factors; folding them costs as much as inferring them */
};

typedef struct {
    fg_context *context;
    const fg_graph *graph;
    const fg_query *query;
    const fg_recent_job *job;
    fg_arena scratch;
    size_t length;                     /* of the longest array that has grown */
    size_t lag;                        /* the newest elements that the window must have */
    const live_checkpoint *checkpoint; /* that made the window; NULL if that is the whole graph */
    const fg_graph *window;
    const live_checkpoint *stage; /* a reference to one that is not handed on, or NULL */
    bool has_loop;                /* a factor has reached back past the window */
} viewer;

static size_t grown_length(const fg_graph *graph) {
    size_t length = 0;
    for (size_t id = 0; id < fg_variable_slots(graph); id++) {
        const fg_variable *variable = fg_variable_at(graph, id);
        const fg_parameter *parameter = fg_parameter_of(graph, id);
        if (parameter && !parameter->value) {
            return 0; /* its default start follows all of the data */
        }
        length = fg_max_size(length, variable->has_grown ? variable->count : 0);
    }
    return length;
}

static size_t lag_for(const fg_graph *graph, const fg_query *query) {
    size_t lag = LAG;
    for (const fg_reference *asked = query->beliefs; asked < query->beliefs + query->belief_count;
         asked++) {
        const fg_variable *variable = fg_variable_at(graph, asked->variable);
        if (variable->has_grown && asked->count > 0) {
            lag = fg_max_size(lag, variable->count - fg_extent_of(asked).first);
        }
    }
    return lag;
}

static bool suits(const fg_graph *graph, const fg_query *query) {
    return query->goal == FG_FIND_MARGINALS && query->method == FG_METHOD_AUTO && !query->parts &&
           !query->gradient && !query->counted && !query->chooser &&
           fg_factor_slots(graph) <= MOST_SLOTS && fg_variable_slots(graph) <= MOST_SLOTS;
}

static size_t dropped_from(const viewer *self, size_t id) {
    return fg_variable_at(self->window, id)->folded - fg_variable_at(self->graph, id)->folded;
}

static bool window_has_beliefs(const viewer *self) {
    for (size_t i = 0; i < self->query->belief_count; i++) {
        const fg_reference *asked = &self->query->beliefs[i];
        if (asked->count > 0 && fg_extent_of(asked).first < dropped_from(self, asked->variable)) {
            return false;
        }
    }
    return true;
}

static bool still_holds(const viewer *self, const live_checkpoint *checkpoint) {
    return checkpoint->witness &&
           fg_still_holds(checkpoint->witness, checkpoint->reached, self->graph);
}

/* Opens the window of the latest checkpoint that still holds and leaves the beliefs in it, or else
 * the whole graph. A factor that reaches back past the window makes the fold fail. */
static fg_status open_window(viewer *self, const live_checkpoint *checkpoint) {
    for (; checkpoint; checkpoint = checkpoint->fallback) {
        if (!still_holds(self, checkpoint)) {
            continue;
        }
        fg_graph_release(self->window);
        self->window = NULL;
        self->checkpoint = checkpoint;
        const fg_status status = fg_edit_field(self->context, self->graph, "fold", checkpoint->fold,
                                               NULL, &self->window);
        if (fg_is_interruption(status) || (status == FG_OK && window_has_beliefs(self))) {
            return status;
        }
        self->has_loop = status != FG_OK;
        if (self->has_loop) {
            break;
        }
    }
    fg_graph_release(self->window);
    self->window = fg_graph_retain(self->graph);
    self->checkpoint = NULL;
    return FG_OK;
}

static bool has_surface(const viewer *self) {
    return self->checkpoint && self->checkpoint->dates.expires_at > 0;
}

/* A surface costs many solves, so it is not for a private revision, which nothing inherits from. */
static bool is_shared(const viewer *self) {
    return fg_memo_of(self->graph)->is_shared;
}

static size_t older_length(const viewer *self) {
    return self->length - self->lag;
}

/* Of what the window has beyond the lag. */
static fg_status summarise_window(viewer *self, size_t lag, live_licence licence,
                                  live_summary *summary) {
    const fg_graph *window = self->window;
    size_t *dropped = FG_ZEROS(&self->scratch, size_t, fg_variable_slots(window));
    FG_TRY(self->scratch.status);
    for (size_t id = 0; id < fg_variable_slots(window); id++) {
        const fg_variable *variable = fg_variable_at(window, id);
        if (variable->has_grown && variable->count > lag && !fg_parameter_of(window, id)) {
            dropped[id] = variable->count - lag;
        }
    }
    return fg_live_summarise(self->context, window, dropped, licence, &self->scratch, summary);
}

/* Gives the graph the checkpoint that follows the window's, unless it has one of its own. */
static fg_status advance(viewer *self, const live_summary *summary, live_dates dates) {
    const live_checkpoint *made;
    FG_TRY(fg_checkpoint_new(self->context, self->graph, self->checkpoint, self->window, summary,
                             dates, &made));
    fg_hand_on(self->graph, FG_CHECKPOINT, made);
    return open_window(self, fg_latest_heirloom(self->graph, FG_CHECKPOINT, NULL));
}

/* Leaves the graph without a checkpoint until it is this much longer. */
static fg_status give_up(viewer *self, size_t wait) {
    FG_TRY(open_window(self, NULL));
    FG_TRY(advance(self, NULL, (live_dates){.retry_at = older_length(self) + wait}));
    return open_window(self, NULL);
}

/* Folds a long window in stages, so that its checkpoint has fallbacks as if it had grown that long
 * a step at a time. Stops at anything but an exact fold. */
static fg_status fold_in_stages(viewer *self) {
    for (size_t lag; (lag = grown_length(self->window) / STAGE_RATIO) >= self->lag + STRIDE;) {
        live_summary summary;
        const fg_status status = summarise_window(self, lag, LIVE_EXACT, &summary);
        if (status != FG_OK) {
            return status == FG_DECLINED ? FG_OK : status;
        }
        const live_checkpoint *made;
        FG_TRY(fg_checkpoint_new(self->context, self->graph, self->checkpoint, self->window,
                                 &summary, (live_dates){0}, &made));
        fg_release(self->stage);
        self->stage = made;
        FG_TRY(open_window(self, made));
        if (self->checkpoint != made) {
            break;
        }
    }
    return FG_OK;
}

/* If the window cannot be folded, the next try waits until the graph is a quarter longer, so
 * failures cost little. */
static fg_status shorten_window(viewer *self) {
    live_summary summary;
    const live_licence licence = is_shared(self) ? LIVE_FOR_NOW : LIVE_EXACT;
    fg_status status = summarise_window(self, self->lag, licence, &summary);
    if (has_surface(self) && (status == FG_DECLINED || (status == FG_OK && !summary.is_surface))) {
        FG_TRY(open_window(self, NULL));
        status = summarise_window(self, self->lag, licence, &summary);
    }
    if (status == FG_DECLINED) {
        return give_up(self, self->length / 4);
    }
    FG_TRY(status);
    const size_t expires_at = has_surface(self)    ? self->checkpoint->dates.expires_at
                              : summary.is_surface ? older_length(self) * 3 / 2
                                                   : 0;
    return advance(self, &summary, (live_dates){.expires_at = expires_at});
}

static fg_status rebase(const viewer *self, fg_arena *arena, fg_reference *reference) {
    const size_t dropped = dropped_from(self, reference->variable);
    reference->start -= (int32_t)dropped;
    if (reference->index) {
        uint32_t *index = FG_TAKE(arena, uint32_t, reference->count);
        for (size_t i = 0; index && i < reference->count; i++) {
            index[i] = reference->index[i] - (uint32_t)dropped;
        }
        reference->index = index;
    }
    return arena->status;
}

static fg_status run_on_window(viewer *self) {
    fg_query query = *self->query;
    fg_reference *references = FG_TAKE(&self->scratch, fg_reference, query.belief_count);
    FG_TRY(self->scratch.status);
    for (size_t i = 0; i < query.belief_count; i++) {
        references[i] = query.beliefs[i];
        FG_TRY(rebase(self, &self->scratch, &references[i]));
    }
    query.beliefs = references;
    return self->job->run(self->job->user, self->window, &query);
}

/* What moved the posterior off a surface is among the newest elements. So the next surface waits
 * until it will have them too. */
static fg_status run_on_whole(viewer *self) {
    FG_TRY(give_up(self, LAG));
    return run_on_window(self);
}

static fg_status view(viewer *self) {
    bool own;
    const live_checkpoint *latest = fg_latest_heirloom(self->graph, FG_CHECKPOINT, &own);
    const live_dates dates = latest ? latest->dates : (live_dates){0};
    const bool has_expired =
        !own && is_shared(self) && dates.expires_at > 0 && older_length(self) >= dates.expires_at;
    FG_TRY(open_window(self, has_expired ? NULL : latest));
    if (!own && self->has_loop) {
        FG_TRY(give_up(self, 1));
    } else if (!own && grown_length(self->window) >= self->lag + STRIDE &&
               older_length(self) >= dates.retry_at && (is_shared(self) || !has_surface(self))) {
        FG_TRY(dates.expires_at == 0 ? fold_in_stages(self) : FG_OK);
        FG_TRY(shorten_window(self));
    }
    const fg_status status = run_on_window(self);
    const fg_report *report = self->job->report;
    const bool holds = status == FG_OK && report->converged && !report->undefined;
    return has_surface(self) && !holds && !fg_is_interruption(status) ? run_on_whole(self) : status;
}

fg_status fg_run_on_recent(fg_context *context, const fg_graph *graph, const fg_query *query,
                           const fg_recent_job *job) {
    viewer self = {.context = context, .graph = graph, .query = query, .job = job};
    self.length = suits(graph, query) ? grown_length(graph) : 0;
    self.lag = self.length >= SHORTEST ? lag_for(graph, query) : SHORTEST;
    if (self.length < 2 * self.lag) {
        return job->run(job->user, graph, query);
    }
    fg_arena_init(&self.scratch, context);
    const fg_status status = view(&self);
    fg_graph_release(self.window);
    fg_release(self.stage);
    fg_arena_free(&self.scratch);
    return status;
}

typedef struct {
    fg_context *context;
    const fg_graph *whole;
    fg_arena *arena;
    fg_answer *answer;
} inference;

/* The beliefs outlive the window, so they borrow the whole graph's variables. */
static fg_status infer(void *user, const fg_graph *graph, const fg_query *query) {
    const inference *self = user;
    if (graph == self->whole) {
        return FG_DECLINED;
    }
    FG_TRY(fg_infer_visiting(self->context, graph, query, NULL, self->arena, self->answer));
    fg_belief *beliefs =
        fg_arena_copy(self->arena, self->answer->beliefs, query->belief_count, sizeof *beliefs);
    for (size_t i = 0; beliefs && i < query->belief_count; i++) {
        beliefs[i].variable = fg_variable_at(self->whole, query->beliefs[i].variable);
    }
    self->answer->beliefs = beliefs;
    return self->arena->status;
}

bool fg_has_checkpoint(const fg_graph *graph) {
    const live_checkpoint *latest = fg_latest_heirloom(graph, FG_CHECKPOINT, NULL);
    return latest && latest->witness;
}

fg_status fg_infer_recent(fg_context *context, const fg_graph *graph, const fg_query *query,
                          fg_arena *arena, fg_answer *answer) {
    inference self = {context, graph, arena, answer};
    return fg_run_on_recent(context, graph, query, &(fg_recent_job){infer, &self, &answer->report});
}
