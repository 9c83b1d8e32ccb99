#include "routes/joint.h"

#include "factord/queries.h"
#include "graph/revision.h"
#include "routes/answer.h"

static fg_value describe(call *self, const fg_joint *joint) {
    fg_arena *arena = &self->arena;
    fg_builder names = fg_build(arena, joint->element_count);
    fg_builder states = fg_build(arena, joint->element_count);
    for (size_t i = 0; i < joint->element_count; i++) {
        const fg_value *labels =
            fg_variable_at(self->revision.graph, joint->elements[i].variable)->labels;
        fg_push(&names, answer_name_element(self, &joint->elements[i]));
        fg_push(&states, labels ? *labels : fg_null());
    }
    fg_builder record = fg_build(arena, 4);
    fg_put(&record, "variables", fg_built_list(&names));
    if (joint->probs) {
        fg_put(&record, "states", fg_built_list(&states));
        fg_put(&record, "probs", fg_tensor(joint->probs, (int)joint->element_count, joint->shape));
    } else {
        fg_put(&record, "mean", fg_stack(arena, joint->mean, joint->size, 0, NULL));
        fg_put(&record, "cov", fg_stack(arena, joint->cov, joint->size, 1, &joint->size));
    }
    answer_put_report(&record, &joint->report);
    return fg_built_record(&record);
}

fg_status joint_put(call *self, const fg_value *input, const fg_value *data, const fg_query *query,
                    fg_builder *record) {
    if (!fg_given(input, "joint")) {
        return FG_OK;
    }
    fg_query asked = *query;
    FG_TRY(question_read_references(self, input, "joint", &asked.beliefs, &asked.belief_count));
    const fg_graph *supposed;
    FG_TRY(fg_suppose(&self->context, self->revision.graph, data, &self->arena, &supposed));
    fg_joint joint;
    const fg_status status = fg_infer_joint(&self->context, supposed, &asked, &self->arena, &joint);
    fg_graph_release(supposed);
    FG_TRY(fg_in_field(&self->context.error, "joint", status));
    fg_put(record, "joint", describe(self, &joint));
    return self->arena.status;
}
