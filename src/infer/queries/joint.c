/* Joint beliefs. Where inference is exact, one private factor yields the joint: for discrete
 * elements a table of ones, whose counts it is, and for real ones a child that stacks them.
 * Approximate methods would take the elements of such a factor as independent, so there the table
 * is built by the chain rule, and moments are taken from draws. */
#include <string.h>

#include "graph/private.h"
#include "infer/densities.h"
#include "infer/queries/selection.h"
#include "math/dense.h"

enum { MOST_CONDITIONINGS = 4096, DRAWS = 1 << 15 };

typedef struct {
    fg_context *context;
    const fg_graph *graph;
    const fg_query *query;
    fg_arena *arena, *scratch;
    fg_joint *joint;
    double *probs;
    const char *name; /* of the private factor, and of its child */
} joiner;

static const fg_variable *variable_of(const joiner *j, size_t element) {
    return fg_variable_at(j->graph, j->joint->elements[element].variable);
}

static fg_builder start_factor(const joiner *j, const char *type, const char *channel) {
    fg_builder elements = fg_build(j->scratch, j->joint->element_count);
    for (size_t i = 0; i < j->joint->element_count; i++) {
        fg_push(&elements, fg_reference_document(j->scratch, j->graph, &j->joint->elements[i]));
    }
    fg_builder factor = fg_build(j->scratch, 6);
    fg_put(&factor, "type", fg_text(type));
    fg_put(&factor, "name", fg_text(j->name));
    fg_put(&factor, channel, fg_built_list(&elements));
    return factor;
}

static fg_status read_counts(void *user, const fg_problem *problem, const fg_answer *answer) {
    (void)answer;
    const joiner *j = user;
    for (size_t i = 0; i < problem->plate_count; i++) {
        if (strcmp(problem->plates[i].batch.factor->name, j->name) == 0) {
            memcpy(j->probs, problem->plates[i].form.counts.data, j->joint->size * sizeof(double));
        }
    }
    return FG_OK;
}

static fg_status by_counts(joiner *j) {
    fg_fill(j->joint->size, 1, j->probs);
    fg_builder factor = start_factor(j, "potential", "over");
    fg_put(&factor, "values", fg_tensor(j->probs, (int)j->joint->element_count, j->joint->shape));
    const fg_value declaration = fg_built_record(&factor);
    const fg_graph *probed;
    FG_TRY(fg_edit_field(j->context, j->graph, "factors", fg_list(&declaration, 1), j->scratch,
                         &probed));
    fg_query query = fg_query_like(j->query, NULL, 0);
    query.method = FG_METHOD_EXACT;
    query.counted = j->name;
    fg_answer answer;
    const fg_status status = fg_infer_visiting(j->context, probed, &query,
                                               &(fg_visitor){read_counts, j}, j->scratch, &answer);
    fg_graph_release(probed);
    FG_TRY(status);
    fg_report_add(&j->joint->report, &answer.report);
    return FG_OK;
}

/* Splits one entry of the table of the first `axis` elements among the states of the next. */
static fg_status split_entry(joiner *j, size_t axis, size_t entry) {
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

static fg_status by_chain_rule(joiner *j) {
    fg_joint *joint = j->joint;
    if (joint->size / joint->shape[joint->element_count - 1] > MOST_CONDITIONINGS) {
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
    double total = 0;
    for (size_t i = 0; i < joint->size; i++) {
        total += j->probs[i];
    }
    if (total == 0) {
        return FG_FAIL(&j->context->error, FG_IMPOSSIBLE_DATA,
                       "the data has probability zero in every joint state; correct or release it");
    }
    fg_scale(joint->size, 1 / total, j->probs);
    joint->report.reason = "Each element was inferred with those before it clamped.";
    return FG_OK;
}

/* Each matrix puts one element in its place in the stack. */
static fg_value placing_matrices(const joiner *j) {
    const size_t height = j->joint->size;
    fg_builder matrices = fg_build(j->scratch, j->joint->element_count);
    for (size_t i = 0, row = 0; i < j->joint->element_count; i++) {
        const size_t *width = &variable_of(j, i)->size;
        double *matrix = FG_ZEROS(j->scratch, double, height **width);
        for (size_t k = 0; matrix && k < *width; k++) {
            matrix[row++ * *width + k] = 1;
        }
        fg_push(&matrices, fg_stack(j->scratch, matrix, height, 1, width));
    }
    return fg_built_list(&matrices);
}

static fg_status by_child(joiner *j) {
    const fg_value length = fg_number((double)j->joint->size);
    fg_builder child = fg_build(j->scratch, 3);
    fg_put(&child, "name", fg_text(j->name));
    fg_put(&child, "type", fg_text("real"));
    fg_put(&child, "shape", length);
    fg_builder factor = start_factor(j, "gaussian", "given");
    fg_put(&factor, "of", fg_text(j->name));
    fg_put(&factor, "A", placing_matrices(j));
    fg_put(&factor, "cov", fg_number(0));
    fg_builder edit = fg_build(j->scratch, 2);
    fg_put(&edit, "variables", fg_built_record(&child));
    fg_put(&edit, "factors", fg_built_record(&factor));
    const fg_graph *probed;
    FG_TRY(fg_edit_built(j->context, j->graph, &edit, &probed));

    const fg_reference stack = fg_reference_whole(fg_variable_named(probed, j->name));
    fg_query query = fg_query_like(j->query, &stack, 1);
    query.method = query.method == FG_METHOD_AUTO ? FG_METHOD_EXACT : query.method;
    fg_answer answer;
    const fg_status status = fg_infer_densities(j->context, probed, &query, j->arena, &answer);
    fg_graph_release(probed);
    FG_TRY(status);
    j->joint->mean = answer.beliefs[0].mean;
    j->joint->cov = answer.beliefs[0].cov;
    fg_report_add(&j->joint->report, &answer.report);
    return FG_OK;
}

static fg_status by_draws(joiner *j) {
    fg_joint *joint = j->joint;
    const size_t size = joint->size;
    const fg_query query = fg_query_like(j->query, joint->elements, joint->element_count);
    double *rows;
    FG_TRY(fg_draw_rows(j->context, j->graph, &query, DRAWS, j->scratch, &rows, &joint->report));
    double *mean = FG_ZEROS(j->arena, double, size);
    double *cov = FG_ZEROS(j->arena, double, size *size);
    FG_TRY(j->arena->status);
    for (size_t draw = 0; draw < DRAWS; draw++) {
        fg_axpy(size, 1.0 / DRAWS, rows + draw * size, mean);
    }
    for (double *row = rows; row < rows + DRAWS * size; row += size) {
        FG_TRY(fg_spend(j->context, (double)(size * size)));
        fg_axpy(size, -1, mean, row);
        for (size_t i = 0; i < size; i++) {
            fg_axpy(size, row[i] / (DRAWS - 1), row, cov + i * size);
        }
    }
    joint->mean = mean;
    joint->cov = cov;
    joint->report.exact = false;
    joint->report.reason = "The moments are those of 32,768 joint draws.";
    return FG_OK;
}

static fg_status check_size(fg_error *error, fg_tally tally) {
    if (tally.elements == 0) {
        return FG_FAIL(error, FG_INVALID, "a joint belief needs at least one element");
    }
    if (tally.discrete_elements > 0 && tally.discrete_elements < tally.elements) {
        return FG_FAIL(error, FG_INVALID,
                       "a joint belief is of discrete elements or of continuous ones, not both; "
                       "draw samples instead");
    }
    if (tally.joint_states > FG_MAX_JOINT_ENTRIES || tally.discrete_elements > FG_MAX_RANK ||
        tally.numbers > FG_MAX_JOINT_NUMBERS) {
        return FG_FAIL(
            error, FG_TOO_EXPENSIVE,
            "a joint belief has at most %d discrete elements with %d joint states, or %d "
            "continuous numbers; ask for fewer, or draw samples instead",
            FG_MAX_RANK, FG_MAX_JOINT_ENTRIES, FG_MAX_JOINT_NUMBERS);
    }
    return FG_OK;
}

/* Their numbers are no vector: an angle wraps round. */
static fg_status refuse_poses(const joiner *j) {
    for (size_t i = 0; i < j->query->belief_count; i++) {
        const fg_variable *variable = fg_variable_at(j->graph, j->query->beliefs[i].variable);
        if (variable->domain == FG_POSE2 || variable->domain == FG_POSE3) {
            return FG_FAIL(
                &j->context->error, FG_INVALID,
                "\"%.80s\" is a pose, and poses have no joint belief; draw samples instead",
                variable->name);
        }
    }
    return FG_OK;
}

static fg_status start_table(joiner *j, size_t entries) {
    size_t *shape = FG_TAKE(j->arena, size_t, j->joint->element_count);
    j->probs = FG_TAKE(j->arena, double, entries);
    FG_TRY(j->arena->status);
    for (size_t i = 0; i < j->joint->element_count; i++) {
        shape[i] = variable_of(j, i)->states;
    }
    j->joint->size = entries;
    j->joint->shape = shape;
    j->joint->probs = j->probs;
    return FG_OK;
}

static fg_status join(joiner *j) {
    const fg_query *query = j->query;
    const fg_tally tally = fg_tally_of(j->graph, query->beliefs, query->belief_count);
    const bool discrete = tally.discrete_elements > 0;
    FG_TRY(check_size(&j->context->error, tally));
    FG_TRY(refuse_poses(j));
    *j->joint = (fg_joint){.elements = fg_split_references(j->arena, query->beliefs,
                                                           query->belief_count, tally.elements),
                           .element_count = tally.elements,
                           .size = tally.numbers,
                           .report = fg_report_start()};
    j->name = fg_private_name(j->graph, "joint", &(size_t){0}, j->arena);
    FG_TRY(j->arena->status);
    FG_TRY(discrete ? start_table(j, tally.joint_states) : FG_OK);

    if (query->method == FG_METHOD_LINEAR_RESPONSE && !discrete) {
        FG_TRY(by_child(j));
        j->joint->report.reason = "It follows from how each element responds to a pull on another.";
        return FG_OK;
    }
    if (query->method == FG_METHOD_AUTO || query->method == FG_METHOD_EXACT) {
        const fg_status status = discrete ? by_counts(j) : by_child(j);
        const bool is_out_of_reach = status == FG_TOO_EXPENSIVE || status == FG_POLARITY;
        /* The other way also names the user's own variables in these refusals. */
        const bool is_about_the_child =
            !discrete && (status == FG_INVALID || status == FG_UNDERDETERMINED);
        if (!is_out_of_reach && !is_about_the_child) {
            j->joint->report.reason = "It is the belief of one factor over these elements.";
            return status;
        }
        fg_arena_free(j->scratch);
    }
    return discrete ? by_chain_rule(j) : by_draws(j);
}

fg_status fg_infer_joint(fg_context *context, const fg_graph *graph, const fg_query *query,
                         fg_arena *arena, fg_joint *joint) {
    fg_arena scratch;
    fg_arena_init(&scratch, context);
    joiner j = {.context = context,
                .graph = graph,
                .query = query,
                .arena = arena,
                .scratch = &scratch,
                .joint = joint};
    const fg_status status = join(&j);
    fg_arena_free(&scratch);
    return status;
}
