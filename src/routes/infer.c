/* POST /infer: an answer under private data, or one for each of many cases. */
#include <math.h>

#include "routes/answer.h"
#include "routes/append.h"
#include "routes/input.h"
#include "routes/joint.h"
#include "routes/route.h"

/* A case that cannot happen, or that leaves a belief open, fails alone. */
static fg_status answer_case(call *self, const fg_value *input, const question *asked,
                             const fg_value *data, fg_value *result) {
    fg_context *context = &self->context;
    fg_answer answer;
    double log_evidence;
    const fg_status status = fg_what_if(context, self->revision.graph, data, &asked->query,
                                        &self->arena, &answer, &log_evidence);
    fg_builder record = fg_build(&self->arena, 4);
    if (status == FG_OK) {
        answer_put_into(&record, asked, &answer);
        fg_put(&record, "log_evidence", fg_number(log_evidence));
        FG_TRY(joint_put(self, input, data, &asked->query, &record));
    } else if (status == FG_IMPOSSIBLE_DATA || status == FG_UNDERDETERMINED) {
        fg_put(&record, "code", fg_text(fg_status_code(status)));
        fg_put(&record, "detail",
               fg_text(fg_arena_printf(&self->arena, "%s", context->error.detail)));
    } else {
        return status;
    }
    *result = fg_built_record(&record);
    return self->arena.status;
}

/* The engine points into a case as if it were an edit's `data`. */
static fg_status locate_case(fg_error *error, size_t index, fg_status status) {
    input_unwrap_error(error, "data", status);
    return fg_in_field(error, "cases", fg_in_item(error, index, status));
}

static fg_status answer_cases(call *self, const fg_value *input, const question *asked,
                              const fg_value *cases) {
    const size_t count = fg_length(cases);
    fg_value *results = FG_TAKE(&self->arena, fg_value, count);
    FG_TRY(self->arena.status);
    for (size_t i = 0; i < count; i++) {
        const fg_value data = fg_item(cases, i);
        FG_TRY(locate_case(&self->context.error, i,
                           answer_case(self, input, asked, &data, &results[i])));
        fg_report_progress(&self->context, &(fg_progress){"case", i + 1, count, NAN, NAN});
    }
    answer_put_revision(self);
    fg_put(&self->fields, "cases", fg_list(results, count));
    return FG_OK;
}

static fg_status answer_once(call *self, const fg_value *input, const question *asked,
                             const fg_value *data) {
    fg_answer answer;
    double log_evidence;
    FG_TRY(fg_what_if(&self->context, self->revision.graph, data, &asked->query, &self->arena,
                      &answer, &log_evidence));
    answer_put(self, asked, &answer);
    fg_put(&self->fields, "log_evidence", fg_number(log_evidence));
    return joint_put(self, input, data, &asked->query, &self->fields);
}

static fg_status infer(call *self) {
    fg_value input;
    FG_TRY(input_read_cases(self,
                            NAMES("data", "cases", "append", "beliefs", "packed", "joint",
                                  "quantiles", "seed", METHOD_FIELDS),
                            &input));
    const fg_value *data = fg_given(&input, "data");
    const fg_value *cases = fg_given(&input, "cases");
    const fg_value *append = fg_given(&input, "append");
    FG_TRY(append ? append_privately(self, append) : FG_OK);
    if (cases && data) {
        FG_TRY(question_suppose(self, data));
    }
    question asked = question_default();
    FG_TRY(question_read(self, &input, "beliefs", &asked));
    FG_TRY(fg_read_boolean(&self->context.error, &input, "packed", &asked.packed));
    if (fg_given(&input, "joint") && !fg_given(&input, "beliefs")) {
        asked.query.belief_count = 0;
        asked.keys = NULL;
    }
    FG_TRY(cases ? answer_cases(self, &input, &asked, cases)
                 : answer_once(self, &input, &asked, data));
    return answer_as_table(self, &asked, false);
}

const route infer_route = {"POST", GRAPH_PATH "/infer",
                           .operation = {"infer", OPERATION_READ, .run = infer}};
