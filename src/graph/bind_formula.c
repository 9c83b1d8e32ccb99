/* Formulas as arguments. All that a formula names becomes a further argument of the factor, so that
 * the rest of the engine sees its variables as it sees any others. */
#include <string.h>

#include "graph/binder.h"

typedef struct {
    const char *name; /* with its subscript, if that picks elements of an array */
    fg_expression value;
} meaning;

/* One formula, which may be bound by another's `with`. */
typedef struct {
    fg_binder *to;
    fg_formula_tape *tape;
    const fg_argument *result;
    const fg_value *with;
    fg_binding *bindings; /* by field of `with`; one has no name until it is used */
    meaning *known;
    size_t known_count, known_capacity;
} scope;

static fg_status compile(fg_binder *to, fg_formula_tape *tape, const fg_argument *result,
                         const fg_value *record, fg_expression *out, const fg_wording **wording);

static const char *keep_text(fg_binder *to, const char *text) {
    return fg_arena_text(&to->arena, text, strlen(text));
}

/* Notes in the binding what the value has become. */
static fg_status add_input(const scope *in, const fg_value *value, fg_binding *binding,
                           fg_expression *out) {
    fg_binder *to = in->to;
    if (fg_field(value, "formula")) {
        return compile(to, in->tape, in->result, value, out, &binding->formula);
    }
    fg_argument *inputs = fg_arena_grow(&to->scratch, to->inputs, &to->input_capacity,
                                        to->input_count + 1, sizeof *inputs);
    FG_TRY(to->scratch.status);
    to->inputs = inputs;
    binding->argument = to->first_input + (int)to->input_count;
    fg_argument *input = &inputs[to->input_count++];
    *input = (fg_argument){.channel = in->result->channel, .in_formula = true};
    FG_TRY(fg_bind_numbers(to, value, input));
    FG_TRY(fg_tape_input(in->tape, (uint32_t)(binding->argument - in->result->first_input),
                         input->rank, input->shape, out));
    out->states = input->states;
    return FG_OK;
}

bool fg_subscript_picks_elements(const fg_graph *graph, const fg_value *value) {
    const fg_variable *variable =
        value->kind == FG_TEXT ? fg_variable_named(graph, value->text) : NULL;
    return variable && variable->is_array && variable->rank == 0;
}

static fg_status resolve(void *user, const char *name, const char *subscript, bool *took_subscript,
                         fg_expression *out) {
    scope *in = user;
    fg_arena *scratch = in->tape->arena;
    FG_TRY(fg_spend(in->to->context, 100 + 5 * (double)in->known_count));
    const fg_value *bound = in->with ? fg_field(in->with, name) : NULL;
    if (!bound && !fg_variable_named(in->to->graph, name)) {
        return FG_NOT_FOUND;
    }
    fg_value value = bound ? *bound : fg_text(name);
    fg_binding unbound = {0};
    fg_binding *binding = bound ? &in->bindings[bound - in->with->items] : &unbound;
    binding->name = binding->name || !bound ? binding->name : keep_text(in->to, name);
    *took_subscript = subscript && fg_subscript_picks_elements(in->to->graph, &value);
    if (*took_subscript) {
        binding->array = binding->array || !bound ? binding->array : keep_text(in->to, value.text);
        binding = &unbound;
        value.text = fg_arena_printf(scratch, "%s%s", value.text, subscript);
        name = fg_arena_printf(scratch, "%s%s", name, subscript);
    }
    FG_TRY(in->to->arena.status);
    in->known = fg_arena_grow(scratch, in->known, &in->known_capacity, in->known_count + 1,
                              sizeof(meaning));
    FG_TRY(scratch->status);
    for (size_t i = 0; i < in->known_count; i++) {
        if (strcmp(in->known[i].name, name) == 0) {
            *out = in->known[i].value;
            return FG_OK;
        }
    }
    if (in->to->input_count >= FG_MAX_INPUTS) {
        return FG_FAIL(&in->to->context->error, FG_TOO_EXPENSIVE,
                       "a factor's formulas may have %d names", FG_MAX_INPUTS);
    }
    FG_TRY(add_input(in, &value, binding, out));
    in->known[in->known_count++] = (meaning){name, *out};
    return FG_OK;
}

static fg_status compile(fg_binder *to, fg_formula_tape *tape, const fg_argument *result,
                         const fg_value *record, fg_expression *out, const fg_wording **wording) {
    static const char *const fields[] = {"formula", "with", NULL};
    fg_error *error = &to->context->error;
    const char *text = "";
    FG_TRY(fg_check_fields(error, record, fields));
    FG_TRY(fg_read_text(error, record, "formula", &text));
    const fg_value *with = fg_given(record, "with");
    if (with && (with->kind != FG_RECORD || with->length > FG_MAX_INPUTS)) {
        return fg_in_field(error, "with",
                           FG_FAIL(error, FG_INVALID,
                                   "`with` is an object that binds up to %d names", FG_MAX_INPUTS));
    }
    const size_t count = with ? with->length : 0;
    const fg_wording worded = {keep_text(to, text), FG_ZEROS(&to->arena, fg_binding, count), count};
    *wording = fg_arena_copy(&to->arena, &worded, 1, sizeof worded);
    FG_TRY(to->arena.status);
    scope in = {to, tape, result, with, .bindings = worded.bindings};
    FG_TRY(fg_in_field(error, "formula", fg_formula_parse(tape, text, resolve, &in, out)));
    for (size_t i = 0; i < count; i++) {
        if (!in.bindings[i].name) {
            fg_error_set(error, FG_INVALID, "the formula does not use \"%.80s\"", with->keys[i]);
            return fg_in_field(error, "with", fg_in_field(error, with->keys[i], FG_INVALID));
        }
    }
    return FG_OK;
}

fg_status fg_bind_formula(fg_binder *to, const fg_value *record, fg_argument *argument) {
    fg_formula_tape *tape = &(fg_formula_tape){.context = to->context, .arena = &to->scratch};
    fg_expression value;
    argument->source = FG_FROM_FORMULA;
    argument->domain = FG_REAL;
    argument->first_input = to->first_input + (int)to->input_count;
    fg_worded_formula *made = FG_TAKE(&to->arena, fg_worded_formula, 1);
    FG_TRY(to->arena.status);
    argument->formula = &made->formula;
    FG_TRY(compile(to, tape, argument, record, &value, &made->wording));
    argument->input_count = to->first_input + (int)to->input_count - argument->first_input;
    fg_bind_shape(to, value.rank, value.shape, argument);
    FG_TRY(to->arena.status);
    return fg_formula_finish(tape, &value, &to->arena, &made->formula);
}

fg_status fg_adopt_inputs(fg_binder *to) {
    fg_factor *factor = to->factor;
    if (to->input_count == 0) {
        return FG_OK;
    }
    fg_argument *all =
        FG_TAKE(&to->arena, fg_argument, (size_t)factor->argument_count + to->input_count);
    FG_TRY(to->arena.status);
    memcpy(all, to->arguments, (size_t)factor->argument_count * sizeof *all);
    memcpy(all + factor->argument_count, to->inputs, to->input_count * sizeof *all);
    factor->arguments = to->arguments = all;
    factor->argument_count += (int)to->input_count;
    return FG_OK;
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as one declaration */
static const char *alias_in(const fg_wording *wording, int argument) {
    const char *alias = NULL;
    for (size_t i = 0; i < wording->count && !alias; i++) {
        const fg_binding *binding = &wording->bindings[i];
        alias = binding->argument == argument ? binding->name
                : binding->formula            ? alias_in(binding->formula, argument)
                                              : NULL;
    }
    return alias;
}

const char *fg_alias_of(const fg_factor *factor, const fg_argument *argument) {
    const int index = (int)(argument - factor->arguments);
    const fg_argument *formula = fg_argument_of(factor, argument->channel);
    while (argument->in_formula && index >= formula->first_input + formula->input_count) {
        formula++;
    }
    return argument->in_formula ? alias_in(fg_wording_of(formula), index) : NULL;
}
