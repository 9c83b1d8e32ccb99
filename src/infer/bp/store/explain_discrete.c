/* Discrete belief propagation can have several fixed points, and which it finds depends on the way
 * there. So each trial is the forward call itself, and what is found does give the marginal.
 *
 * With x the logarithms of the evidence, the misfit is r = log target - log belief, less its mean.
 * On a tree x + r is the answer. On loops the other messages respond, and the step is a multiple of
 * r, which the secant of the last step sets. */
#include <math.h>
#include <string.h>

#include "base/record.h"
#include "graph/private.h"
#include "graph/revision.h"
#include "infer/bp/store/explain.h"
#include "infer/densities.h"
#include "math/dense.h"

enum { MOST_TRIALS = 200 };

/* Misfits, in units of the forward call's tolerance: that ends the search; and that is put down to
 * that call's own error, if no step lowers it. */
static const double matched = 10;
static const double nearly_matched = 1e4;

static const double least_tolerance = 1e-13;
static const double longest_step = 4;

typedef struct {
    double *logs, *misfit;
    double squared; /* misfit */
    fg_report report;
} trial;

typedef struct {
    fg_context *context;
    const fg_graph *graph;
    const fg_query *query;
    fg_arena *arena; /* outlasts the trials */
    const double *target;
    size_t states;
    double *likelihood; /* of the last trial */
    size_t sweeps;      /* in all trials */
} search;

static void set_likelihood(const search *self, const double *logs) {
    double high = -INFINITY;
    for (size_t s = 0; s < self->states; s++) {
        high = self->target[s] > 0 ? fmax(high, logs[s]) : high;
    }
    for (size_t s = 0; s < self->states; s++) {
        self->likelihood[s] = self->target[s] > 0 ? exp(logs[s] - high) : 0;
    }
    fg_scale(self->states, 1 / fg_sum(self->states, self->likelihood), self->likelihood);
}

static fg_status find_misfit(const search *self, const double *belief, trial *it) {
    double allowed = 0;
    for (size_t s = 0; s < self->states; s++) {
        if (self->target[s] > 0 && belief[s] == 0) {
            return FG_IMPOSSIBLE_DATA;
        }
        it->misfit[s] = self->target[s] > 0 ? log(self->target[s]) - log(belief[s]) : 0;
        allowed += self->target[s] > 0;
    }
    const double mean = fg_sum(self->states, it->misfit) / allowed;
    for (size_t s = 0; s < self->states; s++) {
        it->misfit[s] -= self->target[s] > 0 ? mean : 0;
    }
    it->squared = fg_dot(self->states, it->misfit, it->misfit);
    return FG_OK;
}

static fg_status run_forwards(search *self, fg_arena *arena, trial *it) {
    const fg_reference *element = self->query->beliefs;
    const fg_element_name name =
        fg_name_element(fg_variable_at(self->graph, element->variable), fg_element(element, 0));
    set_likelihood(self, it->logs);
    const fg_value weights = fg_stack(arena, self->likelihood, self->states, 0, NULL);
    const fg_value data =
        fg_record_with(arena, name.text, fg_record_with(arena, "likelihood", weights));
    const fg_graph *told;
    FG_TRY(fg_edit_field(self->context, self->graph, "data", data, arena, &told));
    fg_answer answer;
    const fg_status status = fg_infer_densities(self->context, told, self->query, arena, &answer);
    fg_graph_release(told);
    FG_TRY(status);
    it->report = answer.report;
    it->report.undefined = NULL; /* no free energy is given */
    it->report.reason = fg_arena_printf(self->arena, "%s", answer.report.reason);
    FG_TRY(self->arena->status);
    self->sweeps += answer.report.sweeps;
    return find_misfit(self, answer.beliefs[0].probs, it);
}

static fg_status attempt(search *self, trial *it) {
    fg_arena arena;
    fg_arena_init(&arena, self->context);
    const fg_status status = run_forwards(self, &arena, it);
    fg_arena_free(&arena);
    return status == FG_IMPOSSIBLE_DATA
               ? fg_refuse_marginal(&self->context->error, self->graph, self->query->beliefs,
                                    "the graph rules out a state that it allows")
               : status;
}

/* Leaves the best trial in *best. *stuck says whether it ended because no step would help. */
static fg_status descend(search *self, double unit, trial *best, trial *next, bool *stuck) {
    FG_TRY(attempt(self, best));
    double step = 1;
    *stuck = false;
    for (int i = 0; i < MOST_TRIALS && sqrt(best->squared) > matched * unit && !*stuck &&
                    !fg_out_of_time(self->context);
         i++) {
        memcpy(next->logs, best->logs, self->states * sizeof(double));
        fg_axpy(self->states, step, best->misfit, next->logs);
        FG_TRY(attempt(self, next));
        const double fall = 1 - fg_dot(self->states, best->misfit, next->misfit) / best->squared;
        const double secant = fall > 0 ? step / fall : INFINITY;
        if (next->squared < best->squared) {
            const trial former = *best;
            *best = *next;
            *next = former;
            step = fmin(secant, longest_step);
        } else {
            step = fmin(secant, step / 2);
            *stuck = step * sqrt(best->squared) < unit;
        }
    }
    return FG_OK;
}

static fg_status find_evidence(search *self, fg_report *report) {
    fg_arena *arena = self->arena;
    trial trials[2];
    for (int i = 0; i < 2; i++) {
        trials[i].logs = FG_ZEROS(arena, double, self->states);
        trials[i].misfit = FG_TAKE(arena, double, self->states);
    }
    FG_TRY(arena->status);
    const double unit = fmax(self->query->sweeps.tolerance, least_tolerance);
    bool stuck;
    FG_TRY(descend(self, unit, &trials[0], &trials[1], &stuck));
    const bool found = sqrt(trials[0].squared) <= nearly_matched * unit;
    if (stuck && !found) {
        return fg_refuse_marginal(&self->context->error, self->graph, self->query->beliefs,
                                  "belief propagation jumps past it, from one fixed point to "
                                  "another, or does not settle");
    }
    set_likelihood(self, trials[0].logs);
    *report = trials[0].report;
    report->sweeps = self->sweeps;
    report->converged &= found;
    report->exact &= found;
    return FG_OK;
}

fg_status fg_explain_discrete(fg_context *context, const fg_graph *graph, const fg_query *query,
                              const double *target, fg_arena *arena, double *likelihood,
                              fg_report *report) {
    search self = {.context = context,
                   .graph = graph,
                   .query = query,
                   .arena = arena,
                   .target = target,
                   .states = fg_variable_at(graph, query->beliefs->variable)->states,
                   .likelihood = likelihood};
    return find_evidence(&self, report);
}
