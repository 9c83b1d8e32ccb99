/* Message passing backwards: the message that would give a variable a chosen marginal.
 *
 * It is the marginal divided by the variable's other messages. On loops those respond to it, and so
 * do a shaper's features, so the division is repeated until it settles. */
#include <math.h>
#include <string.h>

#include "infer/bp/contents.h"
#include "infer/bp/iterate.h"
#include "infer/bp/shaping.h"
#include "infer/bp/store.h"

typedef struct {
    fg_node wanted;
    const fg_value *marginal;
    fg_builder message;
    bool found;

    fg_passing *passing;
    uint32_t node;
    size_t size;
    double *target, *tilt, *proposal;
    fg_outcome inner;
} explainer;

static fg_status refuse(const explainer *self, const char *reason) {
    return FG_FAIL(&self->passing->context->error, FG_IMPOSSIBLE_DATA,
                   "no message gives %s that marginal: %s",
                   fg_name_node(self->passing->component, self->node).text, reason);
}

static fg_status divide_discrete(explainer *self, const double *others) {
    for (size_t s = 0; s < self->size; s++) {
        if (others[s] == 0 && self->target[s] != 0) {
            return refuse(self, "the graph rules out a state that it allows");
        }
    }
    const fg_algebra *algebra = self->passing->algebra;
    fg_discrete_shaping.raise(self->size, -1, others, self->proposal);
    algebra->multiply(self->passing->self, self->size, self->proposal, self->target, self->proposal,
                      NULL);
    return FG_OK;
}

static fg_status divide(explainer *self, const double *others, fg_arena *scratch) {
    if (self->passing->component->kind == FG_FORM_TABLE) {
        return divide_discrete(self, others);
    }
    const fg_status status =
        fg_gaussian_divide(self->size, self->target, others, scratch, self->proposal);
    return status == FG_INVALID
               ? refuse(self,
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

static fg_status explain_at(explainer *self, fg_outcome *outcome) {
    fg_passing *passing = self->passing;
    const size_t width = passing->algebra->width(self->size);
    self->target = FG_TAKE(passing->arena, double, 3 * width);
    FG_TRY(passing->arena->status);
    self->tilt = self->target + width;
    self->proposal = self->tilt + width;
    FG_TRY(fg_in_field(&passing->context->error, "marginal",
                       fg_content_read(passing, self->node, self->marginal, self->target)));
    passing->algebra->flatten(self->size, self->tilt);

    /* Each round is only as exact as the run within it. */
    fg_sweep_options rounds = passing->component->problem->query->sweeps;
    rounds.damping = NAN;
    rounds.tolerance *= 10;
    FG_TRY(fg_iterate(passing->context, &rounds, adjust, self, outcome));
    outcome->exact = self->inner.exact && outcome->converged;
    fg_content_put(passing, self->node, self->tilt, &self->message);
    return self->message.arena->status;
}

static fg_status visit(void *user, fg_passing *passing, fg_outcome *outcome) {
    explainer *self = user;
    const fg_network *network = passing->network;
    for (uint32_t node = 0; node < network->node_count; node++) {
        if (network->nodes[node].variable == self->wanted.variable &&
            network->nodes[node].element == self->wanted.element) {
            self->found = true;
            self->passing = passing;
            self->node = node;
            self->size = network->sizes[node];
            return explain_at(self, outcome);
        }
    }
    return FG_OK;
}

fg_status fg_messages_explain(fg_context *context, const fg_graph *graph,
                              const fg_reference *element, const fg_value *marginal,
                              const fg_sweep_options *sweeps, fg_arena *arena, fg_value *message,
                              fg_report *report) {
    explainer self = {.wanted = {element->variable, (uint32_t)fg_element(element, 0)},
                      .marginal = marginal,
                      .message = fg_build(arena, 3)};
    fg_query query = fg_query_default();
    query.sweeps = *sweeps;
    fg_answer answer;
    FG_TRY(fg_store_walk(context, graph, NULL, &query, visit, &self, arena, &answer, NULL));
    if (!self.found) {
        return fg_in_field(
            &context->error, "variable",
            FG_FAIL(&context->error, FG_INVALID,
                    "%s receives no messages: it is observed, a parameter, or relayed to an "
                    "earlier variable",
                    fg_name_element(fg_variable_at(graph, element->variable), self.wanted.element)
                        .text));
    }
    *message = fg_built_record(&self.message);
    *report = answer.report;
    return FG_OK;
}
