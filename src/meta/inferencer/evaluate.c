/* A rule at a run of edges: each of its factors is a plate with a row for each edge.
 *
 * What follows no live feature is worked out once. Of that, only what the live factors read is kept
 * for every edge; or if the rule learns, the features too, from which the rest is made again. */
#include <string.h>

#include "base/memory.h"
#include "math/dense.h"
#include "meta/inferencer/function.h"
#include "meta/inferencer/rule.h"

/* Arrays are by variable. */
typedef struct {
    const fg_edge_rule *rule;
    fg_context *context;
    size_t edge_count;
    double **kept; /* a row for every edge, or NULL */

    /* For the run under way. */
    size_t first, count;
    fg_rows *values;
    double **gradients; /* laid out like the values; NULL where none is wanted */
    fg_function_call *calls;
    fg_arena scratch;
} machine;

static size_t size_of(const machine *self, size_t id) {
    return self->rule->variables[id].variable->size;
}

static fg_operand operand_for(const machine *self, const fg_argument *argument) {
    if (argument->source != FG_FROM_VARIABLE) {
        const double *numbers = fg_is_constant(argument) ? argument->numbers : NULL;
        return (fg_operand){.values = {numbers, 0}, .known = true};
    }
    const uint32_t id = self->rule->same[argument->reference.variable];
    const fg_rows values = self->values[id];
    const size_t start = fg_element(&argument->reference, 0) * size_of(self, id);
    double *gradient = self->gradients[id];
    const size_t stride = self->rule->variables[id].values ? 0 : size_of(self, id);
    return (fg_operand){
        {values.data + start, values.stride}, true, {gradient ? gradient + start : NULL, stride}};
}

static void copy_rows(size_t count, size_t size, fg_rows from, double *to) {
    if (from.stride == size) {
        memcpy(to, from.data, count * size * sizeof *to);
        return;
    }
    for (size_t i = 0; i < size; i++) {
        for (size_t row = 0; row < count; row++) {
            to[row * size + i] = fg_row(from, row)[i];
        }
    }
}

/* A variable has rows of its own even if they are all alike, as its gradient does. */
static fg_status take_step(machine *self, uint32_t id) {
    const fg_factor *factor = self->rule->variables[id].factor;
    fg_operand *operands = FG_TAKE(&self->scratch, fg_operand, (size_t)factor->argument_count);
    FG_TRY(self->scratch.status);
    for (int i = 1; i < factor->argument_count; i++) {
        operands[i] = operand_for(self, &factor->arguments[i]);
    }
    fg_function_call *call = &self->calls[id];
    call->batch = (fg_batch){factor, self->count, operands};
    FG_TRY(fg_call_function(self->context, &self->scratch, call));
    self->values[id] = call->result;
    if (call->result.stride == 0) {
        double *rows = FG_TAKE(&self->scratch, double, self->count *size_of(self, id));
        FG_TRY(self->scratch.status);
        copy_rows(self->count, size_of(self, id), call->result, rows);
        self->values[id] = (fg_rows){rows, size_of(self, id)};
    }
    return FG_OK;
}

static fg_status take_steps(machine *self, bool live) {
    const fg_edge_rule *rule = self->rule;
    for (size_t step = 0; step < rule->step_count; step++) {
        if (fg_is_live(rule->variables[rule->order[step]].last_feature) == live) {
            FG_TRY(take_step(self, rule->order[step]));
        }
    }
    return FG_OK;
}

/* Starts a run with the values that are shared, given as features, or kept. */
static void begin_run(machine *self, const fg_edge_run *edges) {
    self->first = edges->first;
    self->count = edges->count;
    for (size_t id = 0; id < self->rule->variable_count; id++) {
        const fg_rule_variable *entry = &self->rule->variables[id];
        self->gradients[id] = NULL;
        if (entry->feature >= 0 && edges->features[entry->feature]) {
            self->values[id] = (fg_rows){edges->features[entry->feature], 1};
        } else if (self->kept[id]) {
            const size_t size = size_of(self, id);
            self->values[id] = (fg_rows){self->kept[id] + edges->first * size, size};
        } else {
            self->values[id] = (fg_rows){entry->values, 0};
        }
    }
}

static void give_results(const machine *self, const fg_edge_run *edges, bool live) {
    for (int control = 0; control < FG_CONTROL_COUNT; control++) {
        if (edges->controls[control]) {
            copy_rows(self->count, 1, self->values[self->rule->outputs[control]],
                      edges->controls[control]);
        }
    }
    for (size_t id = 0; !live && id < self->rule->variable_count; id++) {
        if (self->kept[id]) {
            copy_rows(self->count, size_of(self, id), self->values[id],
                      self->kept[id] + self->first * size_of(self, id));
        }
    }
}

fg_status fg_rule_evaluate(void *state, const fg_edge_run *edges, bool live) {
    machine *self = state;
    begin_run(self, edges);
    const fg_status status = take_steps(self, live);
    if (status == FG_OK) {
        give_results(self, edges, live);
    }
    fg_arena_free(&self->scratch);
    return status;
}

fg_status fg_rule_start(const fg_shaper *shaper, fg_context *context, size_t edge_count,
                        fg_arena *arena, void **state) {
    const fg_edge_rule *rule = (const fg_edge_rule *)shaper;
    const size_t count = rule->variable_count;
    machine *self = *state = FG_TAKE(arena, machine, 1);
    FG_TRY(arena->status);
    *self = (machine){.rule = rule,
                      .context = context,
                      .edge_count = edge_count,
                      .kept = FG_ZEROS(arena, double *, count),
                      .values = FG_TAKE(arena, fg_rows, count),
                      .gradients = FG_TAKE(arena, double *, count),
                      .calls = FG_TAKE(arena, fg_function_call, count)};
    fg_arena_init(&self->scratch, context);
    for (size_t id = 0; id < count && arena->status == FG_OK; id++) {
        const fg_rule_variable *entry = &rule->variables[id];
        const bool needed = entry->read_live || (rule->learns && entry->feature >= 0);
        if (needed && !entry->values && !fg_is_live(entry->last_feature)) {
            self->kept[id] = fg_arena_take(arena, edge_count, size_of(self, id) * sizeof(double));
        }
    }
    return arena->status;
}

static fg_status pull_back_run(machine *self, double *const *slopes, double *const *gradients) {
    const fg_edge_rule *rule = self->rule;
    for (size_t id = 0; id < rule->variable_count; id++) {
        self->gradients[id] = rule->variables[id].factor
                                  ? FG_ZEROS(&self->scratch, double, self->count *size_of(self, id))
                                  : gradients[id];
    }
    FG_TRY(self->scratch.status);
    FG_TRY(take_steps(self, false));
    for (int control = 0; control < FG_CONTROL_COUNT; control++) {
        if (slopes[control] && rule->shaper.sets[control] &&
            self->gradients[rule->outputs[control]]) {
            fg_axpy(self->count, 1, slopes[control] + self->first,
                    self->gradients[rule->outputs[control]]);
        }
    }
    for (size_t step = rule->step_count; step-- > 0;) {
        const uint32_t id = rule->order[step];
        if (!fg_is_live(rule->variables[id].last_feature)) {
            FG_TRY(fg_pull_back_function(self->context, &self->calls[id], self->gradients[id],
                                         &self->scratch));
        }
    }
    return FG_OK;
}

static bool has_slope(double *const *slopes, const fg_edge_run *edges) {
    for (int control = 0; control < FG_CONTROL_COUNT; control++) {
        for (size_t i = 0; slopes[control] && i < edges->count; i++) {
            if (slopes[control][edges->first + i] != 0) {
                return true;
            }
        }
    }
    return false;
}

/* A run without slopes may never have been evaluated, so that nothing of it was kept. */
fg_status fg_rule_pull_back(void *state, double *const slopes[FG_CONTROL_COUNT],
                            double *const *gradients) {
    machine *self = state;
    fg_status status = FG_OK;
    for (size_t first = 0; first < self->edge_count && status == FG_OK; first += FG_EDGES_AT_ONCE) {
        const fg_edge_run edges = {
            .first = first, .count = fg_min_size(FG_EDGES_AT_ONCE, self->edge_count - first)};
        if (has_slope(slopes, &edges)) {
            begin_run(self, &edges);
            status = pull_back_run(self, slopes, gradients);
            fg_arena_free(&self->scratch);
        }
    }
    return status;
}
