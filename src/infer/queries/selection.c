#include "infer/queries/selection.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "graph/private.h"
#include "infer/densities.h"

fg_selection_tally fg_tally_of(const fg_graph *graph, const fg_reference *references,
                               size_t count) {
    fg_selection_tally tally = {.joint_states = 1, .all_real = true};
    for (size_t i = 0; i < count; i++) {
        const fg_variable *variable = fg_variable_at(graph, references[i].variable);
        const size_t elements = references[i].count;
        tally.elements = fg_add_sizes(tally.elements, elements);
        tally.numbers = fg_add_sizes(tally.numbers, fg_multiply_sizes(elements, variable->size));
        tally.discrete_elements += variable->domain == FG_DISCRETE ? elements : 0;
        tally.all_real &= variable->domain == FG_REAL;
        for (size_t k = 0; k < elements && variable->states > 1 && tally.joint_states < SIZE_MAX;
             k++) {
            tally.joint_states = fg_multiply_sizes(tally.joint_states, variable->states);
        }
    }
    return tally;
}

fg_reference *fg_split_references(fg_arena *arena, const fg_reference *references, size_t count,
                                  size_t elements) {
    fg_reference *singles = FG_TAKE(arena, fg_reference, elements);
    for (size_t i = 0, at = 0; singles && i < count; i++) {
        for (size_t k = 0; k < references[i].count; k++) {
            singles[at++] = (fg_reference){.variable = references[i].variable,
                                           .single = true,
                                           .count = 1,
                                           .start = (int32_t)fg_element(&references[i], k)};
        }
    }
    return singles;
}

/* Always by index, since text such as "x[3]" could be the name of another variable. */
fg_value fg_reference_document(fg_arena *arena, const fg_graph *graph,
                               const fg_reference *reference) {
    const fg_variable *variable = fg_variable_at(graph, reference->variable);
    if (!variable->is_array) {
        return fg_text(variable->name);
    }
    double *index = FG_TAKE(arena, double, reference->count);
    for (size_t i = 0; index && i < reference->count; i++) {
        index[i] = (double)(variable->folded + fg_element(reference, i));
    }
    fg_builder record = fg_build(arena, 2);
    fg_put(&record, "var", fg_text(variable->name));
    fg_put(&record, "index", fg_stack(arena, index, reference->count, 0, NULL));
    return fg_built_record(&record);
}

fg_value fg_reference_documents(fg_arena *arena, const fg_graph *graph,
                                const fg_reference *references, size_t count) {
    fg_builder list = fg_build(arena, count);
    for (size_t i = 0; i < count; i++) {
        fg_push(&list, fg_reference_document(arena, graph, &references[i]));
    }
    return fg_built_list(&list);
}

const size_t *fg_element_sizes(fg_arena *arena, const fg_graph *graph,
                               const fg_reference *references, size_t count) {
    size_t *sizes = FG_TAKE(arena, size_t, count);
    for (size_t i = 0; sizes && i < count; i++) {
        sizes[i] = fg_variable_at(graph, references[i].variable)->size;
    }
    return sizes;
}

fg_query fg_query_like(const fg_query *other, const fg_reference *beliefs, size_t count) {
    return (fg_query){.beliefs = beliefs,
                      .belief_count = count,
                      .method = other->method,
                      .sweeps = other->sweeps,
                      .seed = other->seed};
}

static fg_value data_for(fg_arena *arena, const fg_graph *graph, const fg_reference *given,
                         size_t count, const double *values) {
    fg_builder data = fg_build(arena, count);
    for (size_t i = 0; i < count; i++) {
        const fg_variable *variable = fg_variable_at(graph, given[i].variable);
        fg_reference listed = given[i];
        listed.single = !variable->is_array;
        if (listed.count > 0) {
            fg_builder item = fg_build(arena, 2);
            fg_put(&item, "of", fg_reference_document(arena, graph, &listed));
            fg_put(&item, "value", fg_elements_value(arena, variable, &listed, values));
            fg_push(&data, fg_built_record(&item));
        }
        values += listed.count * variable->size;
    }
    return fg_built_list(&data);
}

fg_status fg_infer_given(fg_context *context, const fg_graph *graph, const fg_reference *given,
                         size_t count, const double *values, const fg_query *query, fg_arena *arena,
                         fg_answer *answer) {
    const fg_graph *clamped;
    FG_TRY(fg_edit_field(context, graph, "data", data_for(arena, graph, given, count, values),
                         arena, &clamped));
    const fg_status status = fg_infer_densities(context, clamped, query, arena, answer);
    fg_graph_release(clamped);
    return status;
}

/* A form that has integrated something out hides a mixture. */
static fg_status check_gaussian(void *user, const fg_problem *problem, const fg_answer *answer) {
    bool *is_gaussian = user;
    *is_gaussian = answer->report.exact;
    for (size_t i = 0; i < problem->plate_count; i++) {
        const fg_form *form = &problem->plates[i].form;
        *is_gaussian &=
            form->kind == FG_FORM_LINEAR || (form->kind == FG_FORM_TABLE && !form->integrated);
    }
    return FG_OK;
}

fg_status fg_infer_if_gaussian(fg_context *context, const fg_graph *graph, const fg_query *query,
                               fg_arena *arena, fg_answer *answer) {
    fg_query exact = *query;
    exact.method = FG_METHOD_EXACT;
    bool is_gaussian = false;
    const fg_status status = fg_infer_visiting(
        context, graph, &exact, &(fg_visitor){check_gaussian, &is_gaussian}, arena, answer);
    const bool is_of_another_kind =
        status == FG_OK ? !is_gaussian : status == FG_POLARITY || status == FG_TOO_EXPENSIVE;
    return is_of_another_kind ? FG_DECLINED : status;
}

fg_status fg_draw_rows(fg_context *context, const fg_graph *graph, const fg_query *query,
                       size_t draws, fg_arena *arena, double **rows, fg_report *report) {
    fg_query drawing = *query;
    drawing.goal = FG_FIND_DRAWS;
    drawing.draws = draws;
    fg_answer answer;
    FG_TRY(fg_infer_densities(context, graph, &drawing, arena, &answer));
    fg_report_add(report, &answer.report);

    const size_t width = fg_tally_of(graph, query->beliefs, query->belief_count).numbers;
    double *column = *rows = FG_TAKE(arena, double, fg_multiply_sizes(draws, width));
    FG_TRY(arena->status);
    for (size_t i = 0; i < query->belief_count; i++) {
        const size_t size = query->beliefs[i].count * answer.beliefs[i].variable->size;
        for (size_t draw = 0; size > 0 && draw < draws; draw++) {
            memcpy(column + draw * width, answer.beliefs[i].draws + draw * size,
                   size * sizeof(double));
        }
        column += size;
    }
    return FG_OK;
}

fg_report fg_report_start(void) {
    return (fg_report){.exact = true, .converged = true};
}

void fg_report_add(fg_report *report, const fg_report *part) {
    if (!report->method || (report->exact && !part->exact)) {
        report->method = part->method;
    }
    report->exact &= part->exact;
    report->converged &= part->converged;
    report->sweeps = fg_max_size(report->sweeps, part->sweeps);
    report->residual = fmax(report->residual, part->residual);
}
