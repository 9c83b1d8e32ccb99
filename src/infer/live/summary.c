/* From a cut to the fold that sums up the older part: a factor for each group of the boundary, and
 * one with no variables for log Z; or else one surface for all of that. */
#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "base/record.h"
#include "graph/private.h"
#include "infer/densities.h"
#include "infer/grid/summary.h"
#include "infer/live/group.h"
#include "infer/live/tether.h"
#include "math/dense.h"

#define LEAST_PROBABILITY 1e-250 /* below this, it may have underflowed */
#define LEAST_PIVOT 1e-7         /* of a variance: below this, a covariance may have lost it */

enum { SHORTEST_FOR_MOMENTS = 256 };

typedef struct {
    fg_context *context;
    const fg_graph *graph;
    fg_arena *arena;
    live_summary *summary;
    live_licence licence;
    live_group *groups;
    size_t group_count;
    fg_builder copies;     /* the edit that adds the groups' copies */
    const fg_graph *older; /* with those */
    fg_answer answer;      /* on that, with a belief for each group */
    size_t names;          /* drawn so far */
    bool doubtful;         /* some covariance is nearly singular */
} summariser;

static fg_status infer_plainly(const summariser *self, const fg_graph *graph, fg_query query,
                               fg_answer *answer) {
    query.sweeps = fg_query_default().sweeps;
    return fg_infer_visiting(self->context, graph, &query, NULL, self->arena, answer);
}

static const char *new_name(summariser *self) {
    return fg_private_name(self->graph, "folded", &self->names, self->arena);
}

static fg_status build_older(summariser *self) {
    const live_summary *summary = self->summary;
    fg_builder variables = {.arena = self->arena};
    fg_builder factors = {.arena = self->arena};
    self->groups = FG_TAKE(self->arena, live_group, summary->boundary_count);
    FG_TRY(self->arena->status);
    for (size_t at = 0; at < summary->boundary_count;) {
        live_group *group = &self->groups[self->group_count++];
        FG_TRY(fg_live_group(self->context, summary->boundary + at, summary->boundary_count - at,
                             self->arena, group));
        if (group->stacked) {
            fg_live_stack(group, new_name(self), &variables, &factors);
        }
        at += group->count;
    }
    self->copies = fg_build(self->arena, 2);
    fg_put(&self->copies, "variables", fg_built_list(&variables));
    fg_put(&self->copies, "factors", fg_built_list(&factors));
    const fg_graph *part;
    FG_TRY(fg_older_part(self->context, self->graph, &summary->cut, &part));
    const fg_status status = fg_edit_built(self->context, part, &self->copies, &self->older);
    fg_graph_release(part);
    return status;
}

/* Asks for each group's belief, in a graph that has their copies. */
static fg_status infer_groups(const summariser *self, const fg_graph *graph, fg_query query,
                              fg_answer *answer) {
    fg_reference *references = FG_TAKE(self->arena, fg_reference, self->group_count);
    FG_TRY(self->arena->status);
    for (size_t i = 0; i < self->group_count; i++) {
        FG_TRY(fg_reference_read(self->context, graph, &self->groups[i].asked, self->arena,
                                 &references[i]));
    }
    query.beliefs = references;
    query.belief_count = self->group_count;
    FG_TRY(infer_plainly(self, graph, query, answer));
    const fg_report *report = &answer->report;
    return query.goal == FG_FIND_PLAN || (report->converged && !report->undefined)
               ? FG_OK
               : FG_FAIL(&self->context->error, FG_DECLINED, "%s",
                         report->undefined ? report->undefined
                                           : "inference on them is not conclusive");
}

static bool is_continuous(const summariser *self) {
    bool is = false;
    for (size_t i = 0; i < self->group_count; i++) {
        is |= !self->groups[i].discrete;
    }
    return is;
}

/* A relay left in the newer part could make exact what the older one alone only approximates. */
static bool may_approximate(const summariser *self) {
    return self->licence == LIVE_FOR_GOOD && is_continuous(self) &&
           fg_count_role(self->graph, FG_ROLE_RELAY) == 0;
}

/* A discrete belief needs an exact method. Any other must be Gaussian, or may be taken to be. */
static fg_status check_methods(const summariser *self) {
    static const char *const gaussian[] = {"kalman",           "elimination",   "ep", "laplace",
                                           "forward_backward", "junction_tree", NULL};
    fg_answer plan;
    FG_TRY(infer_groups(self, self->older, (fg_query){.goal = FG_FIND_PLAN}, &plan));
    for (const fg_plan_step *step = plan.plan; step < plan.plan + plan.step_count; step++) {
        if ((is_continuous(self) && fg_word_index(gaussian, step->method) < 0) ||
            !(step->exact || may_approximate(self))) {
            return FG_FAIL(
                &self->context->error, FG_DECLINED,
                "\"%s\" is inferred by the method \"%s\", whose belief no prior can state",
                step->variable, step->method);
        }
    }
    return FG_OK;
}

/* Whether the whole graph has parameters that are integrated, as their joint mode is far off. */
static fg_status has_integrated_parameters(const summariser *self, bool *has) {
    static const char *const integrators[] = {"grid", "collapsed", "nested", NULL};
    fg_answer plan;
    *has = false;
    FG_TRY(infer_plainly(self, self->graph, (fg_query){.goal = FG_FIND_PLAN}, &plan));
    for (const fg_plan_step *step = plan.plan; step < plan.plan + plan.step_count; step++) {
        *has |= fg_word_index(integrators, step->method) >= 0;
    }
    return FG_OK;
}

/* Such a graph is folded into its true mean and covariance. It waits for a long part, whose
 * posterior is nearer a Gaussian, and since each fold adds its sampling error. */
static fg_status infer_moments(summariser *self) {
    size_t longest = 0;
    for (size_t id = 0; id < fg_variable_slots(self->graph); id++) {
        longest = fg_max_size(longest, self->summary->cut.dropped[id]);
    }
    self->summary->is_too_short = longest < SHORTEST_FOR_MOMENTS;
    return self->summary->is_too_short
               ? FG_DECLINED
               : infer_groups(self, self->older, (fg_query){0}, &self->answer);
}

/* An older part is often so small that the planner would integrate it. A Gaussian is all that can
 * be kept of that, so the methods that give one are asked for in turn; but not where even a surface
 * has failed. */
static fg_status infer_older(summariser *self) {
    static const fg_method approximations[] = {FG_METHOD_EP, FG_METHOD_LAPLACE};
    const fg_status refusal = check_methods(self);
    if (refusal == FG_OK) {
        FG_TRY(infer_groups(self, self->older, (fg_query){0}, &self->answer));
        return self->answer.report.exact || may_approximate(self)
                   ? FG_OK
                   : FG_FAIL(&self->context->error, FG_DECLINED, "inference on them is not exact");
    }
    const bool may_retry =
        refusal == FG_DECLINED && may_approximate(self) && !self->summary->is_surface;
    const fg_error reason = self->context->error;
    for (size_t i = 0; may_retry && i < FG_LENGTH(approximations); i++) {
        const fg_status status =
            infer_groups(self, self->older, (fg_query){.method = approximations[i]}, &self->answer);
        if (status == FG_OK || fg_is_interruption(status)) {
            return status;
        }
    }
    self->context->error = reason;
    return refusal;
}

/* The Laplace approximation, after an edit. */
static fg_status fit_edited(const summariser *self, const fg_graph *graph, const fg_builder *edit,
                            fg_answer *answer) {
    const fg_graph *edited;
    FG_TRY(fg_edit_built(self->context, graph, edit, &edited));
    const fg_status status =
        infer_groups(self, edited, (fg_query){.method = FG_METHOD_LAPLACE}, answer);
    fg_graph_release(edited);
    return status;
}

/* Finds the older part's beliefs again, about the mode of the whole graph (tether.h). Poses are
 * left as they are: their factors do not change as they all move together. */
static fg_status relinearise(summariser *self) {
    const fg_belief *own = self->answer.beliefs;
    fg_belief *tethers = FG_TAKE(self->arena, fg_belief, self->group_count);
    fg_belief *beliefs = FG_TAKE(self->arena, fg_belief, self->group_count);
    FG_TRY(self->arena->status);
    for (size_t i = 0; i < self->group_count; i++) {
        FG_TRY(own[i].variable->domain == FG_REAL ? FG_OK : FG_DECLINED);
    }
    fg_answer whole, held;
    fg_builder factors = {.arena = self->arena}, edit = fg_build(self->arena, 1);
    FG_TRY(fit_edited(self, self->graph, &self->copies, &whole));
    for (size_t i = 0; i < self->group_count; i++) {
        FG_TRY(fg_make_tether(&own[i], whole.beliefs[i].mean, self->arena, &tethers[i]));
        fg_push(&factors,
                fg_live_gaussian(&self->groups[i], new_name(self), &tethers[i], self->arena));
    }
    fg_put(&edit, "factors", fg_built_list(&factors));
    FG_TRY(fit_edited(self, self->older, &edit, &held));
    for (size_t i = 0; i < self->group_count; i++) {
        beliefs[i] = held.beliefs[i];
        beliefs[i].variable = own[i].variable;
        FG_TRY(fg_cut_tether(&tethers[i], self->arena, &beliefs[i], &held.log_z));
    }
    self->answer.beliefs = beliefs;
    self->answer.log_z = held.log_z;
    return FG_OK;
}

/* Where that fails, the older part's own mode will do. */
static fg_status try_relinearising(summariser *self) {
    const size_t names = self->names;
    const bool is_linearised = strcmp(self->answer.report.method, "laplace") == 0;
    const fg_status status = is_linearised ? relinearise(self) : FG_OK;
    self->names = names;
    return fg_is_interruption(status) ? status : FG_OK;
}

/* From log Z with the group in that state, which cannot underflow. Later readings may yet favour
 * it. */
static fg_status weigh_state(const summariser *self, const live_group *group, size_t state,
                             double *log_probability) {
    const fg_variable *first = group->elements->variable;
    const fg_value data = fg_record_with(
        self->arena, group->asked.text,
        first->labels && !group->stacked ? first->labels->items[state] : fg_number((double)state));
    const fg_graph *clamped;
    FG_TRY(fg_edit_field(self->context, self->older, "data", data, self->arena, &clamped));
    fg_answer answer;
    const fg_status status = infer_plainly(self, clamped, (fg_query){0}, &answer);
    fg_graph_release(clamped);
    *log_probability = status == FG_OK ? answer.log_z - self->answer.log_z : -INFINITY;
    return status == FG_IMPOSSIBLE_DATA ? FG_OK : status;
}

static fg_status state_discrete(summariser *self, const live_group *group, const double *probs,
                                fg_builder *factors) {
    double *logs = FG_TAKE(self->arena, double, group->size);
    FG_TRY(self->arena->status);
    for (size_t state = 0; state < group->size; state++) {
        logs[state] = log(probs[state]);
        FG_TRY(probs[state] < LEAST_PROBABILITY ? weigh_state(self, group, state, &logs[state])
                                                : FG_OK);
    }
    fg_push(factors, fg_live_potential(group, new_name(self), logs, self->arena));
    return FG_OK;
}

static fg_status state_gaussian(summariser *self, const live_group *group, const fg_belief *belief,
                                fg_builder *factors) {
    const size_t n = belief->variable->dimension;
    double *root = fg_arena_copy(self->arena, belief->cov, n * n, sizeof(double));
    FG_TRY(self->arena->status);
    self->doubtful |= !fg_cholesky(n, root);
    for (size_t i = 0; i < n * n; i += n + 1) {
        self->doubtful |= root[i] * root[i] < LEAST_PIVOT * belief->cov[i];
    }
    fg_push(factors, fg_live_gaussian(group, new_name(self), belief, self->arena));
    return FG_OK;
}

static fg_status write_fold(summariser *self, const fg_builder *factors) {
    const fg_cut *cut = &self->summary->cut;
    fg_builder elements = {.arena = self->arena};
    fg_builder rows = {.arena = self->arena};
    for (size_t id = 0; id < fg_variable_slots(self->graph); id++) {
        const fg_variable *variable = fg_variable_at(self->graph, id);
        if (cut->dropped[id] > 0) {
            fg_put(&elements, variable->name,
                   fg_number((double)(variable->folded + cut->dropped[id])));
        }
    }
    for (size_t id = 0; id < fg_factor_slots(self->graph); id++) {
        const fg_factor *factor = fg_factor_at(self->graph, id);
        if (cut->rows[id] > 0) {
            fg_put(&rows, factor->name, fg_number((double)(factor->folded + cut->rows[id])));
        }
    }
    fg_builder fold = fg_build(self->arena, 3);
    fg_put(&fold, "elements", fg_built_record(&elements));
    fg_put(&fold, "rows", fg_built_record(&rows));
    fg_put(&fold, "factors", fg_built_list(factors));
    FG_TRY(self->arena->status);
    const fg_value borrowed = fg_built_record(&fold);
    self->summary->fold = fg_value_copy(self->arena, &borrowed);
    return self->arena->status;
}

static fg_status state_groups(summariser *self) {
    fg_builder factors = {.arena = self->arena};
    for (size_t i = 0; i < self->group_count; i++) {
        const live_group *group = &self->groups[i];
        const fg_belief *belief = &self->answer.beliefs[i];
        FG_TRY(group->discrete ? state_discrete(self, group, belief->probs, &factors)
                               : state_gaussian(self, group, belief, &factors));
    }
    const live_group nothing = {.texts = fg_list(NULL, 0)};
    fg_push(&factors,
            fg_live_potential(&nothing, new_name(self), &self->answer.log_z, self->arena));
    return write_fold(self, &factors);
}

/* A covariance may be nearly singular because the model is, or because a vague direction has
 * drowned the others in rounding. In that case folding changes log Z. */
static fg_status check_harmless(const summariser *self) {
    fg_answer whole, folded;
    const fg_graph *rest;
    FG_TRY(infer_plainly(self, self->graph, (fg_query){0}, &whole));
    FG_TRY(fg_edit_field(self->context, self->graph, "fold", self->summary->fold, NULL, &rest));
    const fg_status status = infer_plainly(self, rest, (fg_query){0}, &folded);
    fg_graph_release(rest);
    FG_TRY(status);
    return fabs(folded.log_z - whole.log_z) <= 1e-9 + 1e-13 * fabs(whole.log_z)
               ? FG_OK
               : FG_FAIL(&self->context->error, FG_DECLINED,
                         "they leave some direction so vague that a prior would lose the others");
}

static fg_status state_by_beliefs(summariser *self) {
    FG_TRY(build_older(self));
    bool takes_moments = false;
    FG_TRY(may_approximate(self) && !self->summary->is_surface
               ? has_integrated_parameters(self, &takes_moments)
               : FG_OK);
    FG_TRY(takes_moments ? infer_moments(self) : infer_older(self));
    FG_TRY(try_relinearising(self));
    FG_TRY(state_groups(self));
    return self->doubtful ? check_harmless(self) : FG_OK;
}

/* References to the boundary, in the graph's order, if a surface could be over it. */
static bool list_static_boundary(const summariser *self, fg_builder *references) {
    const live_summary *summary = self->summary;
    size_t numbers = 0;
    for (size_t id = 0;
         id < fg_variable_slots(self->graph) && summary->boundary_count <= FG_MOST_AXES; id++) {
        for (const live_element *one = summary->boundary;
             one < summary->boundary + summary->boundary_count; one++) {
            const fg_variable *variable = one->variable;
            if (variable->id == id && !variable->has_grown &&
                fg_count_nan(variable->size, one->known) == variable->size) {
                fg_push(references, fg_live_reference(one, self->arena));
                numbers += variable->size;
            }
        }
    }
    return numbers > 0 && numbers <= FG_MOST_AXES && references->length == summary->boundary_count;
}

/* A conjugate posterior is exact, but neither a table nor a Gaussian. */
static bool needs_surface(const summariser *self, const fg_answer *plan) {
    return self->licence == LIVE_FOR_GOOD && strcmp(plan->report.method, "conjugate") == 0;
}

static fg_status state_by_surface(summariser *self, const fg_graph *older, fg_value references) {
    fg_answer plan;
    fg_value surface;
    fg_builder factors = {.arena = self->arena};
    const char *name = new_name(self);
    FG_TRY(self->arena->status);
    FG_TRY(infer_plainly(self, older, (fg_query){.goal = FG_FIND_PLAN}, &plan));
    FG_TRY(plan.report.exact && !needs_surface(self, &plan) ? FG_DECLINED : FG_OK);
    self->summary->is_surface = true;
    FG_TRY((self->licence == LIVE_FOR_GOOD ? fg_sum_up_for_good : fg_sum_up_as_surface)(
        self->context, older, references, name, self->arena, &surface));
    fg_push(&factors, surface);
    return write_fold(self, &factors);
}

static fg_status try_surface(summariser *self) {
    fg_builder references = {.arena = self->arena};
    const fg_graph *older;
    FG_TRY(list_static_boundary(self, &references) ? FG_OK : FG_DECLINED);
    FG_TRY(fg_older_part(self->context, self->graph, &self->summary->cut, &older));
    const fg_status status = state_by_surface(self, older, fg_built_list(&references));
    fg_graph_release(older);
    return status;
}

/* A checkpoint serves the densities alone, but a final fold would take a loss's rows with it. */
static fg_status check_losses(const summariser *self) {
    for (size_t id = 0; self->licence == LIVE_FOR_GOOD && id < fg_factor_slots(self->graph); id++) {
        const fg_factor *factor = fg_factor_at(self->graph, id);
        if (self->summary->cut.rows[id] > 0 && factor->type->role == FG_ROLE_LOSS) {
            return FG_FAIL(&self->context->error, FG_DECLINED,
                           "the loss \"%.80s\" on them goes on changing with later readings",
                           factor->name);
        }
    }
    return FG_OK;
}

static fg_status summarise(summariser *self, size_t *dropped) {
    FG_TRY(fg_live_cut(self->context, self->graph, dropped, self->arena, self->summary));
    FG_TRY(check_losses(self));
    fg_status status = self->licence == LIVE_EXACT ? FG_DECLINED : try_surface(self);
    if (status != FG_OK && !fg_is_interruption(status)) {
        status = state_by_beliefs(self);
        self->summary->is_surface &=
            status != FG_OK; /* it stays set only to say that one was tried for */
    }
    fg_graph_release(self->older);
    return status == FG_OK || fg_is_interruption(status) ? status : FG_DECLINED;
}

fg_status fg_live_summarise(fg_context *context, const fg_graph *graph, size_t *dropped,
                            live_licence licence, fg_arena *arena, live_summary *summary) {
    summariser self = {
        .context = context, .graph = graph, .arena = arena, .summary = summary, .licence = licence};
    return summarise(&self, dropped);
}
