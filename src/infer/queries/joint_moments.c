/* The joint of continuous elements. It is the belief of a private child that stacks them, wherever
 * the method can give that; otherwise it is taken from draws. */
#include <math.h>
#include <string.h>

#include "infer/queries/joiner.h"
#include "math/dense.h"

enum { DRAWS = 1 << 15 };

static fg_status infer_child(const fg_joiner *j, fg_answer *answer) {
    const fg_joint *joint = j->joint;
    const size_t count = joint->element_count;
    const fg_linear_probe child = {
        fg_private_name(j->graph, "joint", &(size_t){0}, j->scratch),
        fg_reference_documents(j->scratch, j->graph, joint->elements, count),
        fg_column_blocks(j->scratch, (fg_rows){0}, joint->size,
                         fg_element_sizes(j->scratch, j->graph, joint->elements, count), count),
        .height = joint->size};
    const fg_graph *probed;
    FG_TRY(fg_add_probe(j->context, j->graph, &child, j->scratch, &probed));

    const fg_reference stack = fg_reference_whole(fg_variable_named(probed, child.name));
    const fg_query query = fg_query_like(j->query, &stack, 1);
    const fg_status status = fg_infer_densities(j->context, probed, &query, j->arena, answer);
    fg_graph_release(probed);
    return status;
}

/* Whether another way might succeed. Draws also name the user's own variables in a refusal. */
static bool is_about_the_probe(fg_status status) {
    return status == FG_DECLINED || status == FG_TOO_EXPENSIVE || status == FG_POLARITY ||
           status == FG_INVALID || status == FG_UNDERDETERMINED || status == FG_IMPOSSIBLE_DATA;
}

/* FG_DECLINED if the child drives the planner to another method. */
static fg_status by_child(fg_joiner *j) {
    fg_answer answer;
    FG_TRY(infer_child(j, &answer));
    const char *planned = answer.report.method;
    FG_TRY(answer.report.exact ? FG_OK : fg_planned_method(j, &planned));
    if (strcmp(planned, answer.report.method) != 0) {
        return FG_DECLINED;
    }
    j->joint->mean = answer.beliefs[0].mean;
    j->joint->cov = answer.beliefs[0].cov;
    fg_report_add(&j->joint->report, &answer.report);
    j->joint->report.reason = "It is the belief of one variable that stacks these elements.";
    return FG_OK;
}

/* Clamps an element at its mean plus `push` times one row of its own covariance. Every mean then
 * moves by `push` times its covariance with that component, which fills in the rest of the row. A
 * push that is as large as the means themselves keeps the digits of their differences. */
static fg_status find_response(fg_joiner *j, size_t element, size_t first, size_t component,
                               double *cov) {
    const fg_joint *joint = j->joint;
    const size_t size = joint->size;
    const size_t width = fg_joined_variable(j, element)->size;
    double *row = cov + component * size;
    double reach = 1;
    for (size_t i = 0; i < size; i++) {
        reach = cov[i * (size + 1)] > 0
                    ? fmax(reach, fabs(joint->mean[i]) / sqrt(cov[i * (size + 1)]))
                    : reach;
    }
    const double push = reach / sqrt(row[component]);
    double *value = fg_arena_copy(j->scratch, joint->mean + first, width, sizeof(double));
    FG_TRY(j->scratch->status);
    fg_axpy(width, push, row + first, value);
    const fg_query query =
        fg_query_like(j->query, joint->elements + element + 1, joint->element_count - element - 1);
    fg_answer answer;
    FG_TRY(fg_infer_given(j->context, j->graph, &joint->elements[element], 1, value, &query,
                          j->scratch, &answer));
    for (size_t i = 0, at = first + width; i < query.belief_count; i++) {
        for (size_t k = 0; k < answer.beliefs[i].variable->size; k++, at++) {
            row[at] = cov[at * size + component] =
                (answer.beliefs[i].mean[k] - joint->mean[at]) / push;
        }
    }
    return FG_OK;
}

/* FG_DECLINED unless the posterior is Gaussian. */
static fg_status by_responses(fg_joiner *j) {
    fg_joint *joint = j->joint;
    const size_t size = joint->size;
    const fg_query query = fg_query_like(j->query, joint->elements, joint->element_count);
    fg_answer answer;
    FG_TRY(fg_infer_if_gaussian(j->context, j->graph, &query, j->scratch, &answer));
    double *mean = FG_TAKE(j->arena, double, size);
    double *cov = FG_ZEROS(j->arena, double, size *size);
    FG_TRY(j->arena->status);
    joint->mean = mean;
    joint->cov = cov;
    for (size_t element = 0, first = 0; element < joint->element_count; element++) {
        const fg_belief *belief = &answer.beliefs[element];
        const size_t width = belief->variable->size;
        for (size_t i = 0; i < width; i++) {
            mean[first + i] = belief->mean[i];
            memcpy(cov + (first + i) * size + first, belief->cov + i * width, width * sizeof *cov);
        }
        first += width;
    }
    for (size_t element = 0, first = 0; element + 1 < joint->element_count; element++) {
        const size_t end = first + fg_joined_variable(j, element)->size;
        for (size_t i = first; i < end; i++) {
            FG_TRY(cov[i * (size + 1)] > 0 ? find_response(j, element, first, i, cov) : FG_OK);
        }
        first = end;
    }
    fg_report_add(&joint->report, &answer.report);
    joint->report.reason = "It follows from how each element responds when another is clamped.";
    return FG_OK;
}

static fg_status by_draws(fg_joiner *j) {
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

fg_status fg_find_joint_moments(fg_joiner *j) {
    const size_t last = fg_joined_variable(j, j->joint->element_count - 1)->size;
    bool spares_a_chain;
    FG_TRY(fg_spares_a_chain(j, j->joint->size - last + 1, &spares_a_chain));
    fg_status status = spares_a_chain ? by_responses(j) : FG_DECLINED;
    /* Belief propagation would take the child's parents as independent. */
    if (is_about_the_probe(status) && j->query->method != FG_METHOD_BP) {
        status = by_child(j);
    }
    fg_arena_free(j->scratch);
    return is_about_the_probe(status) ? by_draws(j) : status;
}
