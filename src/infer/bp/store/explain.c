/* Message passing backwards: the message that would give a variable a chosen marginal.
 *
 * For a Gaussian it is the marginal divided by the variable's other messages. On loops those
 * respond to it, and so do a shaper's features, so the division is repeated until it settles. */
#include "infer/bp/store/explain.h"

#include <math.h>
#include <string.h>

#include "infer/bp/discrete/weights.h"
#include "infer/bp/iterate.h"
#include "infer/bp/shaping/general.h"
#include "infer/bp/store/contents.h"
#include "infer/bp/store/store.h"

typedef struct {
    const fg_reference *element;
    const fg_value *marginal;
    fg_builder message;
    double *target; /* the marginal as a message, in the same arena; NULL until the node is met */
    size_t size;

    /* For a Gaussian. */
    fg_passing *passing;
    uint32_t node;
    double *tilt, *proposal;
    fg_outcome inner;
} explainer;

fg_status fg_refuse_marginal(fg_error *error, const fg_graph *graph, const fg_reference *element,
                             const char *reason) {
    const fg_variable *variable = fg_variable_at(graph, element->variable);
    return FG_FAIL(error, FG_IMPOSSIBLE_DATA, "no message gives %s that marginal: %s",
                   fg_name_element(variable, fg_element(element, 0)).text, reason);
}

static fg_status divide(explainer *self, const double *others, fg_arena *scratch) {
    const fg_problem *problem = self->passing->component->problem;
    const fg_status status =
        fg_gaussian_divide(self->size, self->target, others, scratch, self->proposal);
    return status == FG_INVALID
               ? fg_refuse_marginal(
                     &problem->context->error, problem->graph, self->element,
                     "a Gaussian message can only narrow a belief, and neither may be exact")
               : status;
}

static fg_status adjust_in(fg_arena *scratch, explainer *self, fg_sweeps *round) {
    fg_passing *passing = self->passing;
    fg_passing_tilt(passing, self->node, self->tilt);
    FG_TRY(fg_passing_shape(passing, scratch));
    FG_TRY(fg_passing_run(passing, &self->inner));
    fg_passing_tilt(passing, self->node, NULL);
    const double *others = fg_passing_belief(passing, self->node);
    FG_TRY(divide(self, others, scratch));
    round->residual = self->inner.converged
                          ? passing->algebra->distance(passing->self, self->size, others,
                                                       self->tilt, self->proposal)
                          : INFINITY;
    if (round->damping > 0) {
        passing->algebra->damp(passing->self, self->size, round->damping, self->tilt,
                               self->proposal);
    }
    memcpy(self->tilt, self->proposal, passing->algebra->width(self->size) * sizeof(double));
    return FG_OK;
}

static fg_status adjust(void *user, fg_sweeps *round) {
    explainer *self = user;
    fg_arena scratch;
    fg_arena_init(&scratch, self->passing->context);
    const fg_status status = adjust_in(&scratch, self, round);
    self->passing->shaping = NULL;
    fg_arena_free(&scratch);
    return status;
}

static fg_status explain_gaussian(explainer *self, fg_outcome *outcome) {
    fg_passing *passing = self->passing;
    const size_t width = passing->algebra->width(self->size);
    self->tilt = FG_TAKE(passing->arena, double, width);
    self->proposal = FG_TAKE(passing->arena, double, width);
    FG_TRY(passing->arena->status);
    passing->algebra->flatten(self->size, self->tilt);

    /* Each round is only as exact as the run within it. */
    fg_sweep_options rounds = passing->component->problem->query->sweeps;
    rounds.damping = NAN;
    rounds.tolerance *= 10;
    FG_TRY(fg_iterate(passing->context, &rounds, adjust, self, outcome));
    outcome->exact = self->inner.exact && outcome->converged;
    const fg_variable *variable = fg_variable_at(
        passing->component->problem->graph, fg_network_node(passing->network, self->node).variable);
    fg_content_put(variable, passing->network->sizes[self->node], self->tilt, &self->message);
    return self->message.arena->status;
}

static fg_status read_target(explainer *self, fg_passing *passing, uint32_t node) {
    self->passing = passing;
    self->node = node;
    self->size = passing->network->sizes[node];
    self->target = FG_TAKE(self->message.arena, double, passing->algebra->width(self->size));
    FG_TRY(self->message.arena->status);
    return fg_in_field(&passing->context->error, "marginal",
                       fg_content_read(passing, node, self->marginal, self->target));
}

static fg_status visit(void *user, fg_passing *passing, fg_outcome *outcome) {
    explainer *self = user;
    const fg_network *network = passing->network;
    for (uint32_t node = 0; node < network->node_count; node++) {
        if (fg_network_node(network, node).variable == self->element->variable &&
            fg_network_node(network, node).element == fg_element(self->element, 0)) {
            FG_TRY(read_target(self, passing, node));
            return passing->component->kind == FG_FORM_TABLE ? FG_OK
                                                             : explain_gaussian(self, outcome);
        }
    }
    return FG_OK;
}

static fg_status explain_discrete(explainer *self, fg_context *context, const fg_graph *graph,
                                  fg_query query, fg_report *report) {
    fg_arena *arena = self->message.arena;
    double *likelihood = FG_TAKE(arena, double, self->size);
    FG_TRY(arena->status);
    for (size_t s = 0; s < self->size; s++) {
        self->target[s] = fg_value_of_weight(self->target[s]);
    }
    query.method = FG_METHOD_BP;
    query.beliefs = self->element;
    query.belief_count = 1;
    FG_TRY(fg_explain_discrete(context, graph, &query, self->target, arena, likelihood, report));
    fg_put(&self->message, "probs", fg_stack(arena, likelihood, self->size, 0, NULL));
    return arena->status;
}

fg_status fg_messages_explain(fg_context *context, const fg_graph *graph,
                              const fg_reference *element, const fg_value *marginal,
                              const fg_sweep_options *sweeps, fg_arena *arena, fg_value *message,
                              fg_report *report) {
    const fg_variable *variable = fg_variable_at(graph, element->variable);
    explainer self = {.element = element, .marginal = marginal, .message = fg_build(arena, 3)};
    fg_query query = fg_query_default();
    query.sweeps = *sweeps;
    fg_answer answer;
    FG_TRY(fg_store_walk(context, graph, NULL, &query, visit, &self, arena, &answer, NULL));
    if (!self.target) {
        return fg_in_field(
            &context->error, "variable",
            FG_FAIL(&context->error, FG_INVALID,
                    "%s receives no messages: it is observed, a parameter, or relayed to an "
                    "earlier variable",
                    fg_name_element(variable, fg_element(element, 0)).text));
    }
    *report = answer.report;
    FG_TRY(variable->domain == FG_DISCRETE ? explain_discrete(&self, context, graph, query, report)
                                           : FG_OK);
    *message = fg_built_record(&self.message);
    return FG_OK;
}
