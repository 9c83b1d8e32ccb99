#include "routes/question.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "routes/input.h"

/* Of one belief, here and in the reply. */
static const double BELIEF_WORK = 200;

question question_default(void) {
    return (question){.query = fg_query_default()};
}

static size_t refer_to_all(const fg_graph *graph, fg_reference *references, const char **keys) {
    const size_t count = fg_variable_slots(graph);
    for (size_t id = 0; id < count; id++) {
        const fg_variable *variable = fg_variable_at(graph, id);
        references[id] = fg_reference_whole(variable);
        keys[id] = variable->name;
    }
    return count;
}

static fg_status refer_to_listed(call *self, const fg_value *list, fg_reference *references) {
    for (size_t i = 0; i < fg_length(list); i++) {
        const fg_value item = fg_item(list, i);
        const fg_status status = fg_reference_read(&self->context, self->revision.graph, &item,
                                                   &self->arena, &references[i]);
        FG_TRY(fg_in_item(&self->context.error, i, status));
    }
    return FG_OK;
}

fg_status question_read_references(call *self, const fg_value *input, const char *field,
                                   const fg_reference **references, size_t *count) {
    fg_error *error = &self->context.error;
    FG_TRY(fg_require(error, input, field));
    const fg_value *list = fg_field(input, field);
    *count = fg_length(list);
    FG_TRY(fg_spend(&self->context, BELIEF_WORK * (double)*count));
    fg_reference *read = FG_TAKE(&self->arena, fg_reference, *count);
    FG_TRY(self->arena.status);
    *references = read;
    return fg_in_field(error, field, refer_to_listed(self, list, read));
}

static int by_key_then_place(const void *a, const void *b, void *keys) {
    const size_t i = *(const size_t *)a;
    const size_t j = *(const size_t *)b;
    const int order = strcmp(((const char **)keys)[i], ((const char **)keys)[j]);
    return order ? order : (i > j) - (i < j);
}

/* Sets the key of each reference that repeats an earlier one to NULL. */
static fg_status mark_repeats(call *self, const fg_value *list, const char **keys) {
    fg_error *error = &self->context.error;
    const size_t count = fg_length(list);
    size_t *order = FG_TAKE(&self->arena, size_t, count);
    FG_TRY(self->arena.status);
    for (size_t i = 0; i < count; i++) {
        order[i] = i;
    }
    qsort_r(order, count, sizeof *order, by_key_then_place, (void *)keys);
    for (size_t i = count; i-- > 1;) {
        if (strcmp(keys[order[i]], keys[order[i - 1]]) != 0) {
            continue;
        }
        const fg_value later = fg_item(list, order[i]);
        const fg_value earlier = fg_item(list, order[i - 1]);
        if (!fg_value_equal(&later, &earlier)) {
            return fg_in_item(error, order[i],
                              FG_FAIL(error, FG_INVALID,
                                      "two different beliefs would both be keyed \"%s\"; ask for "
                                      "them in one index list",
                                      keys[order[i]]));
        }
        keys[order[i]] = NULL;
    }
    return FG_OK;
}

static fg_status read_list(call *self, const fg_value *list, fg_reference *references,
                           const char **keys, size_t *count) {
    FG_TRY(refer_to_listed(self, list, references));
    for (size_t i = 0; i < fg_length(list); i++) {
        const fg_value item = fg_item(list, i);
        keys[i] = item.kind == FG_TEXT
                      ? item.text
                      : fg_variable_at(self->revision.graph, references[i].variable)->name;
    }
    FG_TRY(mark_repeats(self, list, keys));
    *count = 0;
    for (size_t i = 0; i < fg_length(list); i++) {
        if (keys[i]) {
            references[*count] = references[i];
            keys[(*count)++] = keys[i];
        }
    }
    return FG_OK;
}

fg_status question_read_beliefs(call *self, const fg_value *input, const char *field, bool all,
                                question *asked) {
    const fg_value *list = fg_given(input, field);
    if (!list && !all) {
        return FG_OK;
    }
    const size_t most = list ? fg_length(list) : fg_variable_slots(self->revision.graph);
    FG_TRY(fg_spend(&self->context, BELIEF_WORK * (double)most));
    fg_reference *references = FG_TAKE(&self->arena, fg_reference, most);
    const char **keys = FG_TAKE(&self->arena, const char *, most);
    FG_TRY(self->arena.status);
    asked->query.beliefs = references;
    asked->keys = keys;
    if (!list) {
        asked->query.belief_count = refer_to_all(self->revision.graph, references, keys);
        return FG_OK;
    }
    for (size_t i = 0; i < most; i++) {
        asked->by_index |= fg_item(list, i).kind == FG_RECORD;
    }
    return fg_in_field(&self->context.error, field,
                       read_list(self, list, references, keys, &asked->query.belief_count));
}

fg_status question_read_method(fg_error *error, const fg_value *input, fg_method *method,
                               fg_sweep_options *sweeps) {
    int chosen_method = (int)*method;
    int schedule = (int)sweeps->schedule;
    FG_TRY(fg_read_choice(error, input, "method", fg_method_names, &chosen_method));
    FG_TRY(fg_read_choice(error, input, "schedule", fg_schedule_names, &schedule));
    *method = (fg_method)chosen_method;
    sweeps->schedule = (fg_schedule)schedule;
    FG_TRY(fg_read_number(error, input, "damping", 0, 1, &sweeps->damping));
    if (sweeps->damping == 1) {
        return fg_in_field(
            error, "damping",
            FG_FAIL(error, FG_INVALID, "damping must be below 1, or no message would ever move"));
    }
    FG_TRY(fg_read_number(error, input, "tolerance", 0, INFINITY, &sweeps->tolerance));
    return fg_read_count(error, input, "max_sweeps", 1, MAX_SWEEPS, &sweeps->max_sweeps);
}

fg_status question_read_training(fg_error *error, const fg_value *input,
                                 fg_train_options *options) {
    const double of_sweeps = options->sweeps.tolerance;
    FG_TRY(question_read_method(error, input, &options->method, &options->sweeps));
    options->sweeps.tolerance = of_sweeps;
    FG_TRY(fg_read_number(error, input, "tolerance", 0, INFINITY, &options->tolerance));
    FG_TRY(fg_read_count(error, input, "steps", 0, FG_MAX_STEPS, &options->steps));
    FG_TRY(fg_read_count(error, input, "batch", 0, FG_MAX_COUNT, &options->batch));
    options->parameters = fg_given(input, "parameters");
    return question_read_seed(error, input, &options->seed);
}

fg_status question_suppose(call *self, const fg_value *data) {
    const fg_graph *supposed;
    FG_TRY(fg_suppose(&self->context, self->revision.graph, data, &self->arena, &supposed));
    revision_set_graph(&self->revision, supposed);
    return FG_OK;
}

fg_status question_read_seed(fg_error *error, const fg_value *input, uint64_t *seed) {
    const size_t exact_as_double = (size_t)1 << 53;
    size_t read = *seed;
    FG_TRY(fg_read_count(error, input, "seed", 0, exact_as_double, &read));
    *seed = read;
    return FG_OK;
}

static fg_status read_quantiles(call *self, const fg_value *list, fg_query *query) {
    fg_error *error = &self->context.error;
    const size_t count = fg_length(list);
    if (count > MAX_QUANTILES) {
        return FG_FAIL(error, FG_INVALID, "ask for at most %d quantiles", MAX_QUANTILES);
    }
    double *levels = FG_TAKE(&self->arena, double, count);
    FG_TRY(self->arena.status);
    for (size_t i = 0; i < count; i++) {
        const fg_value item = fg_item(list, i);
        levels[i] = item.kind == FG_NUMBER ? item.number : NAN;
        if (!(levels[i] > 0 && levels[i] < 1)) {
            return fg_in_item(
                error, i,
                FG_FAIL(error, FG_INVALID, "expected a probability strictly between 0 and 1"));
        }
    }
    query->quantiles = levels;
    query->quantile_count = count;
    return FG_OK;
}

fg_status question_read(call *self, const fg_value *input, const char *field, question *asked) {
    fg_error *error = &self->context.error;
    fg_query *query = &asked->query;
    const fg_value *quantiles = fg_given(input, "quantiles");
    FG_TRY(question_read_method(error, input, &query->method, &query->sweeps));
    FG_TRY(question_read_seed(error, input, &query->seed));
    FG_TRY(quantiles ? fg_in_field(error, "quantiles", read_quantiles(self, quantiles, query))
                     : FG_OK);
    return question_read_beliefs(self, input, field, true, asked);
}
