/* POST /information: which observation would tell the most. */
#include <math.h>

#include "factord/queries.h"
#include "graph/revision.h"
#include "routes/answer.h"
#include "routes/append.h"
#include "routes/input.h"
#include "routes/route.h"

static fg_status read_cost(call *self, const fg_value *given, const fg_query *query,
                           const double **cost) {
    fg_error *error = &self->context.error;
    size_t count = 0;
    for (size_t i = 0; i < query->belief_count; i++) {
        count += query->beliefs[i].count;
    }
    FG_TRY(fg_read_shaped(error, given, 1, &count, &self->arena, cost));
    for (size_t i = 0; i < count; i++) {
        if (!((*cost)[i] > 0 && isfinite((*cost)[i]))) {
            return fg_in_item(error, i,
                              FG_FAIL(error, FG_INVALID, "a cost must be a number above zero"));
        }
    }
    return FG_OK;
}

static fg_status read_question(call *self, const fg_value *input, fg_query *query,
                               fg_interest *interest) {
    fg_error *error = &self->context.error;
    FG_TRY(
        question_read_references(self, input, "about", &interest->about, &interest->about_count));
    FG_TRY(
        question_read_references(self, input, "candidates", &query->beliefs, &query->belief_count));
    const fg_value *cost = fg_given(input, "cost");
    FG_TRY(cost ? fg_in_field(error, "cost", read_cost(self, cost, query, &interest->cost))
                : FG_OK);
    FG_TRY(fg_read_count(error, input, "samples", 2, FG_MAX_SAMPLES, &interest->samples));
    FG_TRY(question_read_seed(error, input, &query->seed));
    return question_read_method(error, input, &query->method, &query->sweeps);
}

/* A candidate that was named alone keeps the name that it was given. */
static fg_value name_best(call *self, const fg_value *input, const fg_query *query,
                          const fg_ranking *ranking) {
    size_t listed = 0;
    for (size_t before = 0; before + query->beliefs[listed].count <= ranking->best; listed++) {
        before += query->beliefs[listed].count;
    }
    const fg_value given = fg_item(fg_field(input, "candidates"), listed);
    return query->beliefs[listed].single && given.kind == FG_TEXT
               ? given
               : answer_name_element(self, &ranking->best_element);
}

static fg_status information(call *self) {
    fg_value input;
    FG_TRY(input_read(
        self,
        NAMES("about", "candidates", "cost", "data", "append", "samples", "seed", METHOD_FIELDS),
        &input));
    const fg_value *append = fg_given(&input, "append");
    FG_TRY(append ? append_privately(self, append) : FG_OK);
    FG_TRY(question_suppose(self, fg_given(&input, "data")));

    fg_query query = fg_query_default();
    fg_interest interest = {0};
    fg_ranking ranking;
    FG_TRY(read_question(self, &input, &query, &interest));
    FG_TRY(fg_information(&self->context, self->revision.graph, &query, &interest, &self->arena,
                          &ranking));

    answer_put_revision(self);
    fg_put(&self->fields, "gain", fg_stack(&self->arena, ranking.gain, ranking.count, 0, NULL));
    if (ranking.standard_error) {
        fg_put(&self->fields, "standard_error",
               fg_stack(&self->arena, ranking.standard_error, ranking.count, 0, NULL));
    }
    fg_put(&self->fields, "best", name_best(self, &input, &query, &ranking));
    fg_put(&self->fields, "best_index", fg_number((double)ranking.best));
    answer_put_report(&self->fields, &ranking.report);
    return FG_OK;
}

const route information_route = {"POST", GRAPH_PATH "/information",
                                 .operation = {"information", OPERATION_READ, .run = information}};
