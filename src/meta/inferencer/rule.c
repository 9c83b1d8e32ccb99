#include "meta/inferencer/rule.h"

#include <math.h>

#include "base/sets.h"
#include "factord/inferencer.h"
#include "factord/open.h"
#include "math/dense.h"
#include "meta/inferencer/function.h"

typedef struct {
    fg_context *context;
    fg_error *error;
    const fg_graph *graph;
    fg_arena *arena;
    fg_edge_rule *rule;
} reader;

static fg_status read_values(const reader *self, fg_rule_variable *entry) {
    const fg_variable *variable = entry->variable;
    const fg_parameter *parameter = fg_parameter_of(self->graph, variable->id);
    if (!parameter && !fg_has_data(self->graph, variable->id)) {
        return FG_OK;
    }
    const size_t size = variable->count * variable->size;
    double *values = FG_TAKE(self->arena, double, size);
    FG_TRY(self->arena->status);
    fg_read_data(self->graph, variable->id, 0, variable->count, values);
    for (size_t i = 0; parameter && parameter->seen && i < size; i++) {
        values[i] = isnan(values[i]) ? parameter->seen[i] : values[i];
    }
    const bool whole = fg_count_nan(size, values) == 0;
    entry->values = whole ? values : NULL;
    return whole || !parameter
               ? FG_OK
               : FG_FAIL(self->error, FG_INVALID,
                         "the Inferencer's parameter \"%s\" has no value; `teach` it, or give its "
                         "optimiser an `init`",
                         variable->name);
}

static fg_rule_variable *variable_at(const fg_edge_rule *rule, const fg_argument *argument) {
    return argument->source == FG_FROM_VARIABLE
               ? &rule->variables[rule->same[argument->reference.variable]]
               : NULL;
}

static bool is_of_an_edge(const fg_edge_rule *rule, const fg_argument *argument) {
    const fg_rule_variable *entry = variable_at(rule, argument);
    return entry && !entry->values;
}

bool fg_concerns_edges(const fg_edge_rule *rule, const fg_factor *factor) {
    for (int i = 0; i < factor->argument_count; i++) {
        if (is_of_an_edge(rule, &factor->arguments[i])) {
            return true;
        }
    }
    return false;
}

static bool can_be_defined(const fg_edge_rule *rule, const fg_argument *argument) {
    return is_of_an_edge(rule, argument) && !variable_at(rule, argument)->variable->is_array;
}

static bool is_a_wire(const fg_edge_rule *rule, const fg_factor *factor) {
    return factor->type->role == FG_ROLE_RELAY && can_be_defined(rule, &factor->arguments[0]) &&
           can_be_defined(rule, &factor->arguments[1]);
}

static void merge_relayed(const reader *self) {
    fg_edge_rule *rule = self->rule;
    for (size_t id = 0; id < fg_factor_slots(self->graph); id++) {
        const fg_factor *factor = fg_factor_at(self->graph, id);
        if (factor && is_a_wire(rule, factor)) {
            fg_sets_join(rule->same, factor->arguments[0].reference.variable,
                         factor->arguments[1].reference.variable);
        }
    }
    for (uint32_t id = 0; id < rule->variable_count; id++) {
        rule->same[id] = fg_sets_root(rule->same, id);
    }
}

/* Finds one of the inputs or outputs, which must have one of these names. */
static fg_status find_port(const reader *self, const char *role, fg_value port,
                           const char *const *names, int *index, uint32_t *id) {
    *index = fg_word_index(names, port.text);
    const fg_variable *variable = fg_variable_named(self->graph, port.text);
    if (*index < 0 || !variable) {
        return FG_FAIL(self->error, FG_INVALID, "an Inferencer has no %s \"%s\"; it may have %s",
                       role, port.text, fg_list_words(names).text);
    }
    *id = self->rule->same[variable->id];
    return variable->domain != FG_DISCRETE && !variable->is_array && variable->size == 1 &&
                   !self->rule->variables[*id].values
               ? FG_OK
               : FG_FAIL(self->error, FG_INVALID,
                         "the Inferencer's %s \"%s\" must be one number, and neither clamped nor a "
                         "parameter",
                         role, port.text);
}

static fg_status read_ports(const reader *self) {
    fg_edge_rule *rule = self->rule;
    fg_interface ports;
    FG_TRY(fg_graph_interface(self->context, self->graph, self->arena, &ports));
    if (!ports.is_open || ports.outputs.length == 0) {
        return FG_FAIL(self->error, FG_INVALID, "an Inferencer needs `outputs`, from among %s",
                       fg_list_words(fg_control_names).text);
    }
    int index;
    uint32_t id;
    for (size_t i = 0; i < ports.inputs.length; i++) {
        FG_TRY(find_port(self, "input", fg_item(&ports.inputs, i), fg_feature_names, &index, &id));
        fg_rule_variable *entry = &rule->variables[id];
        if (entry->feature >= 0 && entry->feature != index) {
            return FG_FAIL(self->error, FG_INVALID,
                           "the Inferencer relays its input \"%s\" to its input \"%s\"",
                           fg_feature_names[entry->feature], fg_feature_names[index]);
        }
        entry->last_feature = entry->feature = index;
        rule->shaper.reads[index] = true;
    }
    for (size_t i = 0; i < ports.outputs.length; i++) {
        FG_TRY(
            find_port(self, "output", fg_item(&ports.outputs, i), fg_control_names, &index, &id));
        rule->outputs[index] = id;
        rule->shaper.sets[index] = true;
    }
    return FG_OK;
}

static fg_status read_factor(const reader *self, const fg_factor *factor) {
    if (!fg_concerns_edges(self->rule, factor) || is_a_wire(self->rule, factor)) {
        return FG_OK;
    }
    bool fits;
    FG_TRY(fg_is_a_function(self->context, factor, self->arena, &fits));
    if (!fits || !can_be_defined(self->rule, factor->arguments)) {
        return FG_FAIL(self->error, FG_INVALID,
                       "factor \"%s\" does not fit an Inferencer, where each variable is the `of` "
                       "of one `gaussian` or `network`, or is relayed; and none is an array",
                       factor->name);
    }
    fg_rule_variable *child = variable_at(self->rule, factor->arguments);
    if (child->factor || child->feature >= 0) {
        return FG_FAIL(self->error, FG_INVALID, "factor \"%s\" defines \"%s\", which %s",
                       factor->name, child->variable->name,
                       child->factor ? "another factor does" : "is an input");
    }
    child->factor = factor;
    return FG_OK;
}

static bool is_ready(const fg_edge_rule *rule, const bool *ordered, const fg_factor *factor) {
    for (int i = 1; i < factor->argument_count; i++) {
        const fg_rule_variable *read = variable_at(rule, &factor->arguments[i]);
        if (read && read->factor && !ordered[read->variable->id]) {
            return false;
        }
    }
    return true;
}

static void add_step(fg_edge_rule *rule, fg_rule_variable *entry) {
    const fg_factor *factor = entry->factor;
    for (int i = 1; i < factor->argument_count; i++) {
        const fg_rule_variable *read = variable_at(rule, &factor->arguments[i]);
        if (read && read->last_feature > entry->last_feature) {
            entry->last_feature = read->last_feature;
        }
    }
    for (int i = 1; fg_is_live(entry->last_feature) && i < factor->argument_count; i++) {
        fg_rule_variable *read = variable_at(rule, &factor->arguments[i]);
        if (read) {
            read->read_live = true;
        }
    }
    rule->order[rule->step_count++] = entry->variable->id;
}

static fg_status put_in_order(const reader *self) {
    fg_edge_rule *rule = self->rule;
    bool *ordered = FG_ZEROS(self->arena, bool, rule->variable_count);
    FG_TRY(self->arena->status);
    for (size_t before = SIZE_MAX; before != rule->step_count;) {
        before = rule->step_count;
        FG_TRY(fg_spend(self->context, 30 * (double)rule->variable_count));
        for (uint32_t id = 0; id < rule->variable_count; id++) {
            fg_rule_variable *entry = &rule->variables[id];
            if (entry->factor && !ordered[id] && is_ready(rule, ordered, entry->factor)) {
                ordered[id] = true;
                add_step(rule, entry);
            }
        }
    }
    for (uint32_t id = 0; id < rule->variable_count; id++) {
        const fg_rule_variable *entry = &rule->variables[rule->same[id]];
        if (!entry->values && entry->feature < 0 && !entry->factor) {
            return FG_FAIL(self->error, FG_INVALID,
                           "nothing in the Inferencer defines \"%s\"; make it an input, a "
                           "parameter, or the `of` of a factor",
                           entry->variable->name);
        }
        if (rule->variables[id].factor && !ordered[id]) {
            return FG_FAIL(self->error, FG_INVALID,
                           "the Inferencer defines \"%s\" through a circle of factors",
                           entry->variable->name);
        }
    }
    return FG_OK;
}

static fg_status find_live_controls(const reader *self) {
    fg_edge_rule *rule = self->rule;
    for (int control = 0; control < FG_CONTROL_COUNT; control++) {
        const int feature =
            rule->shaper.sets[control] ? rule->variables[rule->outputs[control]].last_feature : -1;
        const int first_barred = (int)fg_limits_of[control].first_barred;
        rule->shaper.live[control] = fg_is_live(feature);
        if (feature >= first_barred) {
            return FG_FAIL(self->error, FG_INVALID,
                           "\"%s\" moves the answer, and follows \"%s\"; it may follow none of %s",
                           fg_control_names[control], fg_feature_names[feature],
                           fg_list_words(fg_feature_names + first_barred).text);
        }
    }
    return FG_OK;
}

fg_status fg_rule_read(fg_context *context, const fg_graph *graph, fg_arena *arena,
                       fg_edge_rule *rule) {
    const reader self = {context, &context->error, graph, arena, rule};
    const size_t count = fg_variable_slots(graph);
    FG_TRY(fg_spend(context, 200 * (double)(count + fg_factor_slots(graph))));
    *rule = (fg_edge_rule){.shaper = {.start = fg_rule_start, .evaluate = fg_rule_evaluate},
                           .variables = FG_TAKE(arena, fg_rule_variable, count),
                           .same = fg_sets_new(arena, (uint32_t)count),
                           .variable_count = count,
                           .order = FG_TAKE(arena, uint32_t, count)};
    FG_TRY(arena->status);
    for (size_t id = 0; id < count; id++) {
        rule->variables[id] = (fg_rule_variable){
            .variable = fg_variable_at(graph, id), .feature = -1, .last_feature = -1};
        FG_TRY(read_values(&self, &rule->variables[id]));
    }
    merge_relayed(&self);
    FG_TRY(read_ports(&self));
    for (size_t id = 0; id < fg_factor_slots(graph); id++) {
        FG_TRY(fg_factor_at(graph, id) ? read_factor(&self, fg_factor_at(graph, id)) : FG_OK);
    }
    FG_TRY(put_in_order(&self));
    return find_live_controls(&self);
}

fg_status fg_shaper_from(fg_context *context, const fg_graph *inferencer, fg_arena *arena,
                         const fg_shaper **shaper) {
    fg_edge_rule *rule = FG_TAKE(arena, fg_edge_rule, 1);
    FG_TRY(arena->status);
    *shaper = &rule->shaper;
    return fg_rule_read(context, inferencer, arena, rule);
}

fg_status fg_check_inferencer(fg_context *context, const fg_graph *inferencer) {
    fg_arena arena;
    fg_arena_init(&arena, context);
    fg_edge_rule rule;
    const fg_status status = fg_rule_read(context, inferencer, &arena, &rule);
    fg_arena_free(&arena);
    return status;
}
