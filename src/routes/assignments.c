/* Joint values of the variables, under private data: POST /map and POST /sample. */
#include <math.h>

#include "factord/open.h"
#include "graph/revision.h"
#include "routes/answer.h"
#include "routes/input.h"
#include "routes/route.h"
#include "service/timestamp.h"

/* Of one state's label, here and in the reply. */
static const double LABEL_WORK = 20;

static fg_status find(call *self, const fg_value *input, question *asked, fg_answer *answer) {
    FG_TRY(question_read(self, input, "variables", asked));
    double log_evidence;
    FG_TRY(fg_what_if(&self->context, self->revision.graph, fg_given(input, "data"), &asked->query,
                      &self->arena, answer, &log_evidence));
    answer_put_revision(self);
    answer_put_report(&self->fields, &answer->report);
    return FG_OK;
}

/* One draw as data would give it, but with labels for states that have them. */
static fg_status describe_draw(call *self, const fg_variable *variable, const fg_reference *of,
                               const double *numbers, fg_value *draw) {
    if (!variable->labels) {
        *draw = fg_elements_value(&self->arena, variable, of, numbers);
        return self->arena.status;
    }
    FG_TRY(fg_spend(&self->context, LABEL_WORK * (double)of->count));
    fg_value *labels = FG_TAKE(&self->arena, fg_value, of->count);
    FG_TRY(self->arena.status);
    for (size_t i = 0; i < of->count; i++) {
        labels[i] = isnan(numbers[i]) ? fg_null() : variable->labels->items[(size_t)numbers[i]];
    }
    *draw = of->single ? labels[0] : fg_list(labels, of->count);
    return FG_OK;
}

static fg_status describe_draws(call *self, const fg_belief *belief, const fg_reference *of,
                                size_t count, bool labelled, fg_value *draws) {
    const fg_variable *variable = belief->variable;
    if (!labelled || !variable->labels) {
        const fg_value one =
            of->single
                ? (fg_value){.rank = (short)variable->rank, .shape = variable->shape}
                : fg_stack(&self->arena, belief->draws, of->count, variable->rank, variable->shape);
        FG_TRY(self->arena.status);
        *draws = fg_stack(&self->arena, belief->draws, count, one.rank, one.shape);
        return self->arena.status;
    }
    fg_value *each = FG_TAKE(&self->arena, fg_value, count);
    FG_TRY(self->arena.status);
    for (size_t i = 0; i < count; i++) {
        FG_TRY(describe_draw(self, variable, of, belief->draws + i * of->count, &each[i]));
    }
    *draws = fg_list(each, count);
    return FG_OK;
}

static fg_status map(call *self) {
    fg_value input;
    FG_TRY(input_read(self, NAMES("data", "variables", "seed", METHOD_FIELDS), &input));
    question asked = question_default();
    asked.query.goal = FG_FIND_BEST;
    fg_answer answer;
    FG_TRY(find(self, &input, &asked, &answer));
    fg_builder assignment = fg_build(&self->arena, asked.query.belief_count);
    for (size_t i = 0; i < asked.query.belief_count; i++) {
        const fg_belief *belief = &answer.beliefs[i];
        fg_value best;
        FG_TRY(
            describe_draw(self, belief->variable, &asked.query.beliefs[i], belief->draws, &best));
        fg_put(&assignment, asked.keys[i], best);
    }
    fg_put(&self->fields, "energy", fg_number(answer.free_energy));
    fg_put(&self->fields, "assignment", fg_built_record(&assignment));
    return FG_OK;
}

/* By variable, whether it is in the latent space of an open model; NULL for any other graph. */
static fg_status mark_latent(call *self, bool **latent) {
    const fg_graph *graph = self->revision.graph;
    fg_interface interface;
    FG_TRY(fg_graph_interface(&self->context, graph, &self->arena, &interface));
    *latent = interface.is_open ? FG_ZEROS(&self->arena, bool, fg_variable_slots(graph)) : NULL;
    for (size_t i = 0; *latent && i < interface.latent.length; i++) {
        (*latent)[fg_variable_named(graph, interface.latent.items[i].text)->id] = true;
    }
    return self->arena.status;
}

static fg_status put_samples(call *self, const question *asked, const fg_answer *answer,
                             const bool *is_latent, bool labelled) {
    const fg_query *query = &asked->query;
    fg_builder samples = fg_build(&self->arena, query->belief_count);
    fg_builder latent = fg_build(&self->arena, 0);
    for (size_t i = 0; i < query->belief_count; i++) {
        const fg_reference *of = &query->beliefs[i];
        fg_value draws;
        FG_TRY(describe_draws(self, &answer->beliefs[i], of, query->draws, labelled, &draws));
        fg_put(is_latent && is_latent[of->variable] ? &latent : &samples, asked->keys[i], draws);
    }
    fg_put(&self->fields, "seed", fg_number((double)query->seed));
    fg_put(&self->fields, "samples", fg_built_record(&samples));
    if (is_latent) {
        fg_put(&self->fields, "latent", fg_built_record(&latent));
    }
    return FG_OK;
}

static fg_status sample(call *self) {
    fg_value input;
    FG_TRY(input_read(self, NAMES("data", "variables", "count", "labels", "seed", METHOD_FIELDS),
                      &input));
    question asked = question_default();
    asked.query.goal = FG_FIND_DRAWS;
    asked.query.draws = 1;
    asked.query.seed = (uint64_t)timestamp_now();
    FG_TRY(
        fg_read_count(&self->context.error, &input, "count", 1, FG_MAX_COUNT, &asked.query.draws));
    bool labelled = true;
    FG_TRY(fg_read_boolean(&self->context.error, &input, "labels", &labelled));
    fg_answer answer;
    FG_TRY(find(self, &input, &asked, &answer));
    bool *is_latent = NULL;
    FG_TRY(fg_given(&input, "variables") ? FG_OK : mark_latent(self, &is_latent));
    return put_samples(self, &asked, &answer, is_latent, labelled);
}

const route map_route = {"POST", GRAPH_PATH "/map",
                         .operation = {"map", OPERATION_READ, .run = map}};

const route sample_route = {"POST", GRAPH_PATH "/sample",
                            .operation = {"sample", OPERATION_READ, .run = sample}};
