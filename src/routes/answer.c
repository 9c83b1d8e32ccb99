#include "routes/answer.h"

#include <string.h>

#include "factord/formats.h"
#include "graph/revision.h"

/* The numbers of each element referred to, along a leading axis unless it is a single one. */
static fg_value by_element(fg_arena *arena, const double *numbers, const fg_reference *of, int rank,
                           const size_t *shape) {
    return of->single ? fg_tensor(numbers, rank, shape)
                      : fg_stack(arena, numbers, of->count, rank, shape);
}

/* Numbers that have the variable's axes and then these. */
static fg_value with_axes(fg_arena *arena, const double *numbers, const fg_reference *of,
                          const fg_variable *variable, int rank, const size_t *axes) {
    const int whole = variable->rank + rank;
    size_t *shape = FG_TAKE(arena, size_t, (size_t)whole);
    if (!shape) {
        return fg_null();
    }
    for (int axis = 0; axis < whole; axis++) {
        shape[axis] = axis < variable->rank ? variable->shape[axis] : axes[axis - variable->rank];
    }
    return by_element(arena, numbers, of, whole, shape);
}

/* A covariance has the variable's axes twice, unless it is over fewer coordinates than that. */
static fg_value covariances(fg_arena *arena, const fg_belief *belief, const fg_reference *of) {
    const fg_variable *variable = belief->variable;
    if (variable->dimension == variable->size) {
        return with_axes(arena, belief->cov, of, variable, variable->rank, variable->shape);
    }
    const size_t square[] = {variable->dimension, variable->dimension};
    const size_t *shape = fg_arena_copy(arena, square, 2, sizeof *square);
    return shape ? by_element(arena, belief->cov, of, 2, shape) : fg_null();
}

static fg_value describe_belief(fg_arena *arena, const fg_query *query, const fg_belief *belief,
                                const fg_reference *of) {
    const fg_variable *variable = belief->variable;
    fg_builder record = fg_build(arena, 2);
    if (variable->domain == FG_DISCRETE) {
        if (variable->labels) {
            fg_put(&record, "states", *variable->labels);
        }
        fg_put(&record, "probs", by_element(arena, belief->probs, of, 1, &variable->states));
        return fg_built_record(&record);
    }
    fg_put(&record, "mean", by_element(arena, belief->mean, of, variable->rank, variable->shape));
    fg_put(&record, "cov", covariances(arena, belief, of));
    if (belief->quantiles) {
        fg_put(&record, "quantiles",
               with_axes(arena, belief->quantiles, of, variable, 1, &query->quantile_count));
    }
    return fg_built_record(&record);
}

static bool is_packed(const question *asked, const fg_answer *answer, size_t belief) {
    return asked->packed && asked->query.beliefs[belief].single && answer->beliefs[belief].probs;
}

/* Each belief's number of states, by its key, and then all their probabilities in that order. */
static fg_value pack_beliefs(fg_arena *arena, const question *asked, const fg_answer *answer) {
    const size_t count = asked->query.belief_count;
    size_t total = 0;
    for (size_t i = 0; i < count; i++) {
        total += is_packed(asked, answer, i) ? answer->beliefs[i].variable->states : 0;
    }
    double *probs = FG_TAKE(arena, double, total);
    double *next = probs;
    fg_builder sizes = fg_build(arena, count);
    for (size_t i = 0; probs && i < count; i++) {
        if (is_packed(asked, answer, i)) {
            const size_t states = answer->beliefs[i].variable->states;
            fg_put(&sizes, asked->keys[i], fg_number((double)states));
            next = mempcpy(next, answer->beliefs[i].probs, states * sizeof *next);
        }
    }
    fg_builder packed = fg_build(arena, 2);
    fg_put(&packed, "sizes", fg_built_record(&sizes));
    fg_put(&packed, "probs", fg_stack(arena, probs, total, 0, NULL));
    return fg_built_record(&packed);
}

void answer_put_text(fg_builder *record, const char *key, const char *text) {
    if (text) {
        fg_put(record, key, fg_text(text));
    }
}

fg_builder answer_report(fg_arena *arena, const fg_report *report) {
    fg_builder record = fg_build(arena, 8);
    answer_put_text(&record, "method", report->method);
    fg_put(&record, "exact", fg_boolean(report->exact));
    fg_put(&record, "converged", fg_boolean(report->converged));
    fg_put(&record, "sweeps", fg_number((double)report->sweeps));
    fg_put(&record, "residual", fg_number(report->residual));
    answer_put_text(&record, "reason", report->reason);
    answer_put_text(&record, "free_energy", report->free_energy);
    answer_put_text(&record, "undefined", report->undefined);
    if (report->standard_error > 0) {
        fg_put(&record, "standard_error", fg_number(report->standard_error));
    }
    return record;
}

void answer_put_report(fg_builder *record, const fg_report *report) {
    const fg_builder fields = answer_report(record->arena, report);
    fg_put(record, "report", fg_built_record(&fields));
}

void answer_put_into(fg_builder *record, const question *asked, const fg_answer *answer) {
    fg_arena *arena = record->arena;
    fg_put(record, "free_energy", fg_number(answer->free_energy));
    answer_put_report(record, &answer->report);
    if (!asked->keys) {
        return;
    }
    const fg_query *query = &asked->query;
    fg_builder beliefs = fg_build(arena, asked->packed ? 0 : query->belief_count);
    for (size_t i = 0; i < query->belief_count; i++) {
        if (!is_packed(asked, answer, i)) {
            fg_put(&beliefs, asked->keys[i],
                   describe_belief(arena, query, &answer->beliefs[i], &query->beliefs[i]));
        }
    }
    fg_put(record, "beliefs", fg_built_record(&beliefs));
    if (asked->packed) {
        fg_put(record, "packed", pack_beliefs(arena, asked, answer));
    }
}

fg_value answer_name_element(call *self, const fg_reference *element) {
    const fg_variable *variable = fg_variable_at(self->revision.graph, element->variable);
    return fg_text(fg_arena_printf(&self->arena, "%s",
                                   fg_name_element(variable, fg_element(element, 0)).text));
}

void answer_put_revision(call *self) {
    fg_put(&self->fields, "revision", fg_number((double)self->revision.number));
}

void answer_put_heading(fg_builder *record, const char *name, const revision *state) {
    fg_put(record, "name", fg_text(name));
    fg_put(record, "revision", fg_number((double)state->number));
    const fg_graph *graph = state->graph;
    fg_put(record, "variable_count", fg_number(graph ? (double)fg_variable_slots(graph) : 0));
    fg_put(record, "factor_count", fg_number(graph ? (double)fg_factor_count(graph) : 0));
}

void answer_put_all(call *self, const fg_value *record) {
    for (size_t i = 0; i < record->length; i++) {
        fg_put(&self->fields, record->keys[i], record->items[i]);
    }
}

void answer_put(call *self, const question *asked, const fg_answer *answer) {
    answer_put_revision(self);
    answer_put_into(&self->fields, asked, answer);
    self->free_energy = answer->free_energy;
    self->converged = answer->report.converged;
}

fg_status answer_write(call *self, const fg_value *input) {
    question asked = question_default();
    FG_TRY(question_read_beliefs(self, input, "beliefs", false, &asked));
    if (!asked.keys) {
        answer_put_revision(self);
        return FG_OK;
    }
    fg_answer answer;
    FG_TRY(fg_infer(&self->context, self->revision.graph, &asked.query, &self->arena, &answer));
    answer_put(self, &asked, &answer);
    return FG_OK;
}

fg_status answer_as_table(call *self, const question *asked, bool forced) {
    FG_TRY(self->arena.status);
    if (!forced && self->request.accept != ACCEPT_CSV) {
        return FG_OK;
    }
    if (asked->by_index) {
        return FG_FAIL(&self->context.error, FG_INVALID,
                       "for CSV, ask for elements as \"x[4,0,4]\", not with `var` and `index`");
    }
    if (asked->packed) {
        return FG_FAIL(&self->context.error, FG_INVALID, "for CSV, leave out `packed`");
    }
    const fg_value answer = fg_built_record(&self->fields);
    fg_file table;
    FG_TRY(fg_export_beliefs(&self->context, self->revision.graph, &answer, &self->arena, &table));
    return call_send_bytes(self, fg_format_named("csv")->media_type, table.bytes, table.size);
}
