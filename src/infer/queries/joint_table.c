/* The joint of discrete elements. Under exact inference it is the counts of a table of ones over
 * them. Approximate methods would take the elements of such a table as independent, so there it is
 * built by the chain rule. */
#include "infer/queries/joiner.h"
#include "math/dense.h"

enum { MOST_CONDITIONINGS = 4096 };

static fg_status by_counts(fg_joiner *j) {
    const fg_joint *joint = j->joint;
    const fg_value elements =
        fg_reference_documents(j->scratch, j->graph, joint->elements, joint->element_count);
    fg_answer answer;
    FG_TRY(fg_count_joint(j->context, j->graph, elements, joint->shape, j->scratch, j->probs,
                          &answer));
    fg_report_add(&j->joint->report, &answer.report);
    j->joint->report.reason = "It is the belief of one factor over these elements.";
    return FG_OK;
}

/* Splits one entry of the table of the first `axis` elements among the states of the next. */
static fg_status split_entry(fg_joiner *j, size_t axis, size_t entry) {
    const fg_joint *joint = j->joint;
    const size_t states = joint->shape[axis];
    const double probability = j->probs[entry];
    fg_fill(states, 0, j->probs + entry * states);
    if (probability == 0) {
        return FG_OK;
    }
    double given[FG_MAX_RANK];
    for (size_t i = axis, rest = entry; i-- > 0; rest /= joint->shape[i]) {
        given[i] = (double)(rest % joint->shape[i]);
    }
    const fg_query query = fg_query_like(j->query, &joint->elements[axis], 1);
    fg_answer answer;
    const fg_status status = fg_infer_given(j->context, j->graph, joint->elements, axis, given,
                                            &query, j->scratch, &answer);
    if (status == FG_OK) {
        fg_axpy(states, probability, answer.beliefs[0].probs, j->probs + entry * states);
        fg_report_add(&j->joint->report, &answer.report);
    }
    fg_arena_free(j->scratch);
    /* An approximation may have given weight to states that turn out to be impossible. */
    return status == FG_IMPOSSIBLE_DATA && axis > 0 ? FG_OK : status;
}

static size_t conditionings(const fg_joint *joint) {
    return joint->size / joint->shape[joint->element_count - 1];
}

static fg_status by_chain_rule(fg_joiner *j) {
    fg_joint *joint = j->joint;
    if (conditionings(joint) > MOST_CONDITIONINGS) {
        return FG_FAIL(&j->context->error, FG_TOO_EXPENSIVE,
                       "without exact inference, a joint takes one inference for each joint state "
                       "of all its elements but the last, and the limit is %d; ask for fewer",
                       MOST_CONDITIONINGS);
    }
    j->probs[0] = 1;
    for (size_t axis = 0, entries = 1; axis < joint->element_count;
         entries *= joint->shape[axis++]) {
        for (size_t entry = entries; entry-- > 0;) {
            FG_TRY(split_entry(j, axis, entry));
        }
    }
    const double total = fg_sum(joint->size, j->probs);
    if (total == 0) {
        return FG_FAIL(&j->context->error, FG_IMPOSSIBLE_DATA,
                       "the data has probability zero in every joint state; correct or release it");
    }
    fg_scale(joint->size, 1 / total, j->probs);
    joint->report.reason = "Each element was inferred with those before it clamped.";
    return FG_OK;
}

static fg_status start_table(fg_joiner *j) {
    size_t *shape = FG_TAKE(j->arena, size_t, j->joint->element_count);
    j->probs = FG_TAKE(j->arena, double, j->joint->size);
    FG_TRY(j->arena->status);
    for (size_t i = 0; i < j->joint->element_count; i++) {
        shape[i] = fg_joined_variable(j, i)->states;
    }
    j->joint->shape = shape;
    j->joint->probs = j->probs;
    return FG_OK;
}

fg_status fg_find_joint_table(fg_joiner *j) {
    bool spares_a_chain;
    FG_TRY(start_table(j));
    FG_TRY(fg_spares_a_chain(j, conditionings(j->joint) + 1, &spares_a_chain));
    if (fg_allows_exact(j->query) && !spares_a_chain) {
        const fg_status status = by_counts(j);
        if (status != FG_TOO_EXPENSIVE && status != FG_POLARITY) {
            return status;
        }
        fg_arena_free(j->scratch);
    }
    return by_chain_rule(j);
}
