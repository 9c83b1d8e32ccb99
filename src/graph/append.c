/* An edit's `append`: arrays get longer, and so do the plates along them.
 *
 * An open-ended slice follows its array, and what is spelled out row by row is given its new rows.
 * Any other reference stays on the elements that it meant, even if it counted from the end. The
 * cost follows the number of factors and the rows that are added, not the arrays' lengths. */
#include <stdio.h>
#include <string.h>

#include "base/memory.h"
#include "graph/draft.h"
#include "graph/resize.h"

typedef struct {
    fg_draft *draft;
    const fg_factor *old;
    const fg_value *given; /* the factor's entry in `each`, or NULL */
    fg_resized *copy;
} growth;

static fg_status grow_array(fg_draft *draft, const fg_value *counts, const char *name,
                            const fg_value *starts) {
    fg_error *error = &draft->context->error;
    const fg_variable *old = fg_variable_named(draft->graph, name);
    if (!old || !old->is_array || fg_parameter_of(draft->graph, old->id)) {
        fg_error_set(error, FG_INVALID, "\"%.300s\" cannot grow: %s", name,
                     !old            ? "there is no such variable"
                     : old->is_array ? "it is a parameter"
                                     : "it has no `count`");
        return fg_in_field(error, "count", fg_in_field(error, name, FG_INVALID));
    }
    size_t count = old->folded + old->count;
    FG_TRY(fg_in_field(error, "count",
                       fg_read_count(error, counts, name, count, FG_MAX_COUNT, &count)));
    const fg_value *start = starts ? fg_given(starts, name) : NULL;
    const fg_status status = fg_lengthen_variable(draft, old, count - old->folded, start);
    return fg_in_field(error, start ? "start" : "count", fg_in_field(error, name, status));
}

static fg_status grow_arrays(fg_draft *draft, const fg_value *counts, const fg_value *starts) {
    fg_error *error = &draft->context->error;
    for (size_t i = 0; starts && i < starts->length; i++) {
        if (!counts || !fg_given(counts, starts->keys[i])) {
            fg_error_set(error, FG_INVALID, "`count` does not grow \"%.300s\"", starts->keys[i]);
            return fg_in_field(error, "start", fg_in_field(error, starts->keys[i], FG_INVALID));
        }
    }
    for (size_t i = 0; counts && i < counts->length; i++) {
        FG_TRY(fg_spend(draft->context, 1000));
        FG_TRY(grow_array(draft, counts, counts->keys[i], starts));
    }
    return FG_OK;
}

/* The key of an argument's rows: its name in `with`, or its channel, with its place in any list. */
static fg_phrase key_of(const fg_factor *factor, const fg_argument *argument) {
    const char *channel = factor->type->channels[argument->channel].name;
    fg_phrase key;
    if (argument->in_formula || fg_arguments_in(factor, argument->channel) == 1) {
        const char *alias = fg_alias_of(factor, argument);
        snprintf(key.text, sizeof key.text, "%s", alias ? alias : channel);
    } else {
        snprintf(key.text, sizeof key.text, "%s[%td]", channel,
                 argument - fg_argument_of(factor, argument->channel));
    }
    return key;
}

/* The one item of a list goes by either name. */
static bool is_key_of(const fg_factor *factor, const fg_argument *argument, const char *key) {
    const fg_phrase usual = key_of(factor, argument);
    const size_t length = strlen(usual.text);
    const bool is_listed =
        factor->type->channels[argument->channel].flags & (FG_CHANNEL_LIST | FG_CHANNEL_PAIRED);
    return strncmp(key, usual.text, length) == 0 &&
           (key[length] == '\0' ||
            (is_listed && !argument->in_formula &&
             fg_arguments_in(factor, argument->channel) == 1 && strcmp(key + length, "[0]") == 0));
}

static const fg_variable *variable_of(const fg_graph *graph, const fg_argument *argument) {
    return fg_variable_at(graph, argument->reference.variable);
}

static bool has_grown(const fg_draft *draft, const fg_argument *argument) {
    return argument->source == FG_FROM_VARIABLE &&
           variable_of(draft->graph, argument)->count > variable_of(draft->base, argument)->count;
}

static bool is_affected(const fg_draft *draft, const fg_factor *factor) {
    for (int i = 0; i < factor->argument_count; i++) {
        const fg_reference *reference = &factor->arguments[i].reference;
        if ((reference->open_ended || reference->from_end) &&
            has_grown(draft, &factor->arguments[i])) {
            return true;
        }
    }
    return false;
}

static fg_status check_keys(const growth *self) {
    fg_error *error = &self->draft->context->error;
    if (self->given->kind != FG_RECORD) {
        return FG_FAIL(error, FG_INVALID, "expected an object from channels to their new rows");
    }
    for (size_t k = 0; k < self->given->length; k++) {
        const char *key = self->given->keys[k];
        bool known = false;
        for (int i = 0; !known && i < self->old->argument_count; i++) {
            const fg_argument *argument = &self->old->arguments[i];
            known = fg_is_spelled_out(argument) && fg_can_rewrite(self->old, argument) &&
                    is_key_of(self->old, argument, key);
        }
        if (!known) {
            fg_error_set(error, FG_INVALID,
                         "factor \"%.80s\" has no `each` or index list at `%.80s`; name a channel, "
                         "an item of one as in `over[1]`, or a name in a formula's `with`",
                         self->old->name, key);
            return fg_in_field(error, key, FG_INVALID);
        }
    }
    return FG_OK;
}

/* `rows` is a list of them, or one alone. The first that a plate gets also set their shape. */
static fg_status add_numbers(const growth *self, int index, const fg_value *rows, size_t *count) {
    fg_context *context = self->draft->context;
    fg_argument *argument = &self->copy->arguments[index];
    fg_arena *arena = &self->copy->arena;
    if (self->old->count == 0 && rows->kind == FG_TENSOR) {
        argument->rank = (uint8_t)(rows->rank - 1);
        argument->shape =
            fg_arena_copy(arena, rows->shape + 1, (size_t)argument->rank, sizeof(size_t));
        argument->size = fg_shape_size(argument->rank, rows->shape + 1);
    }
    *count = rows->kind == FG_TENSOR ? fg_shape_size(rows->rank, rows->shape) / argument->size
                                     : fg_length(rows);
    const fg_value expected = fg_stack(arena, NULL, fg_max_size(*count, rows->kind == FG_TENSOR),
                                       argument->rank, argument->shape);
    FG_TRY(arena->status);
    if (expected.length == 0) {
        return FG_OK;
    }
    const double *numbers;
    double *room;
    FG_TRY(fg_read_shaped(&context->error, rows, expected.rank, expected.shape, self->draft->arena,
                          &numbers));
    FG_TRY(fg_resize_add_numbers(context, self->copy, index, *count, &room));
    return fg_admit_numbers(context, &self->old->type->channels[argument->channel], numbers,
                            *count * argument->size, room);
}

static fg_status add_elements(const growth *self, int index, const fg_value *indices,
                              size_t *count) {
    fg_draft *draft = self->draft;
    const fg_variable *variable = variable_of(draft->graph, &self->copy->arguments[index]);
    fg_reference elements;
    FG_TRY(fg_read_indices(draft->context, variable, indices, draft->arena, &elements));
    *count = elements.count;
    return fg_resize_add_elements(draft->context, self->copy, index, variable, &elements);
}

static fg_status lengthen_slice(const growth *self, fg_argument *argument, size_t *count) {
    fg_error *error = &self->draft->context->error;
    const fg_variable *variable = variable_of(self->draft->graph, argument);
    fg_reference *slice = &argument->reference;
    const ptrdiff_t span = (ptrdiff_t)(variable->count - slice->margin) - slice->start;
    const size_t rows = span > 0 ? (size_t)((span + slice->step - 1) / slice->step) : 0;
    *count = rows - slice->count;
    slice->count = rows;
    return rows > 0 && slice->start < 0
               ? FG_FAIL(error, FG_INVALID,
                         "factor \"%.80s\" needs elements of \"%s\" that `keep` "
                         "has folded away",
                         self->old->name, variable->name)
               : FG_OK;
}

/* Gives the rows that one argument gains. */
static fg_status grow_argument(const growth *self, int index, size_t *count) {
    fg_error *error = &self->draft->context->error;
    fg_argument *argument = &self->copy->arguments[index];
    *count = 0;
    if (!fg_is_spelled_out(argument)) {
        return argument->reference.open_ended ? lengthen_slice(self, argument, count) : FG_OK;
    }
    const char *key = "";
    for (size_t k = 0; self->given && k < self->given->length; k++) {
        key = is_key_of(&self->copy->factor, argument, self->given->keys[k]) ? self->given->keys[k]
                                                                             : key;
    }
    const fg_value *rows = *key ? fg_given(self->given, key) : NULL;
    const fg_status status = !rows ? FG_OK
                             : argument->source == FG_FROM_EACH
                                 ? add_numbers(self, index, rows, count)
                                 : add_elements(self, index, rows, count);
    return fg_in_field(error, "each",
                       fg_in_field(error, self->old->name, fg_in_field(error, key, status)));
}

static fg_status refuse_uneven(const growth *self, const int *arguments, const size_t *counts) {
    const fg_factor *factor = self->old;
    fg_error *error = &self->draft->context->error;
    const fg_argument *fewer = &factor->arguments[arguments[counts[1] < counts[0]]];
    fg_error_set(error, FG_INVALID,
                 "factor \"%.80s\" would gain %zu rows at `%.80s` and %zu at `%.80s`; %s",
                 factor->name, counts[0], key_of(factor, &factor->arguments[arguments[0]]).text,
                 counts[1], key_of(factor, &factor->arguments[arguments[1]]).text,
                 fg_is_spelled_out(fewer)      ? "give one for each new row under `each`"
                 : fewer->reference.open_ended ? "grow its arrays together under `count`"
                                               : "only a slice with an open end grows");
    return fg_in_field(error, fg_is_spelled_out(fewer) ? "each" : "count", FG_INVALID);
}

static fg_status grow_arguments(const growth *self) {
    int arguments[2] = {-1};
    size_t counts[2] = {0};
    for (int i = 0; i < self->old->argument_count; i++) {
        if (fg_runs_along(&self->old->arguments[i])) {
            const bool later = arguments[0] >= 0;
            arguments[later] = i;
            FG_TRY(grow_argument(self, i, &counts[later]));
            FG_TRY(later && counts[1] != counts[0] ? refuse_uneven(self, arguments, counts)
                                                   : FG_OK);
        }
    }
    self->copy->factor.count += counts[0];
    return FG_OK;
}

/* Notes in *rebind whether the declaration must be read afresh: once to pin its references, or for
 * the shapes of its first rows. */
static fg_status check_references(const growth *self, bool *rebind) {
    fg_error *error = &self->draft->context->error;
    for (int i = 0; i < self->old->argument_count; i++) {
        const fg_argument *argument = &self->old->arguments[i];
        const bool moves = argument->reference.from_end && has_grown(self->draft, argument);
        *rebind |= moves || (argument->source == FG_FROM_EACH && self->old->count == 0);
        if ((moves && !fg_can_rewrite(self->old, argument)) ||
            (argument->by_state && !argument->reference.single &&
             has_grown(self->draft, argument))) {
            fg_error_set(error, FG_INVALID, "\"%s\" cannot grow, since factor \"%.80s\" %s",
                         variable_of(self->draft->graph, argument)->name, self->old->name,
                         moves ? "counts from its end inside a formula; bind that element in `with`"
                               : "takes it by state");
            return fg_in_field(error, "count", FG_INVALID);
        }
    }
    return FG_OK;
}

/* Has the factor's type judge the new rows alone. */
static fg_status check_new_rows(const growth *self) {
    fg_context *context = self->draft->context;
    const fg_factor *grown = &self->copy->factor;
    if (!self->given || !grown->type->check || grown->count == self->old->count) {
        return FG_OK;
    }
    fg_resized *added;
    fg_status status = fg_resize_start(context, grown, self->old->count, grown->count, &added);
    status = status == FG_OK ? grown->type->check(context, &added->factor) : status;
    fg_release(added);
    return status;
}

static fg_status grow_copy(growth *self, size_t id) {
    fg_draft *draft = self->draft;
    fg_error *error = &draft->context->error;
    const char *name = self->old->name;
    bool rebind = false;
    FG_TRY(self->given ? fg_in_field(error, "each", fg_in_field(error, name, check_keys(self)))
                       : FG_OK);
    FG_TRY(check_references(self, &rebind));
    FG_TRY(fg_resize_start(draft->context, self->old, 0, self->old->count, &self->copy));
    FG_TRY(grow_arguments(self));
    if (!rebind && self->copy->factor.count == self->old->count) {
        return FG_OK;
    }
    FG_TRY(fg_resize_finish(draft->context, draft->graph, self->copy));
    fg_status status =
        rebind ? fg_rebind_factor(draft, id, &self->copy->factor) : check_new_rows(self);
    status = status == FG_OK && !rebind ? fg_put_factor(draft, id, &self->copy->factor) : status;
    return fg_in_field(error, "each", fg_in_field(error, name, status));
}

static fg_status grow_plate(fg_draft *draft, const fg_factor *factor, const fg_value *given) {
    growth self = {draft, fg_retain(factor), given, NULL};
    const fg_status status = grow_copy(&self, fg_factor_id(draft->graph, factor->name));
    fg_release(self.copy);
    fg_release(factor);
    return status;
}

/* Those that are named in `each`, and then any others that follow an array. */
static fg_status grow_plates(fg_draft *draft, const fg_value *each) {
    fg_error *error = &draft->context->error;
    for (size_t i = 0; each && i < each->length; i++) {
        const fg_factor *factor = draft->base ? fg_factor_named(draft->base, each->keys[i]) : NULL;
        if (!factor) {
            fg_error_set(error, FG_INVALID, "there is no factor named \"%.300s\"", each->keys[i]);
            return fg_in_field(error, "each", fg_in_field(error, each->keys[i], FG_INVALID));
        }
        FG_TRY(grow_plate(draft, factor, &each->items[i]));
    }
    const size_t slots = draft->base ? draft->base->factor_slots : 0;
    for (size_t id = 0; id < slots && (id = fg_next_follower(draft->base, id)) < slots; id++) {
        const fg_factor *factor = fg_factor_at(draft->base, id);
        FG_TRY(fg_spend(draft->context, 30));
        if (factor == fg_factor_at(draft->graph, id) && is_affected(draft, factor)) {
            FG_TRY(grow_plate(draft, factor, NULL));
        }
    }
    return FG_OK;
}

fg_status fg_append(fg_draft *draft, const fg_value *append) {
    static const char *const fields[] = {"count", "each", "start", NULL};
    fg_error *error = &draft->context->error;
    FG_TRY(fg_check_fields(error, append, fields));
    const fg_value *counts, *each, *starts;
    FG_TRY(fg_read_by_name(error, append, "count", &counts));
    FG_TRY(fg_read_by_name(error, append, "each", &each));
    FG_TRY(fg_read_by_name(error, append, "start", &starts));
    FG_TRY(grow_arrays(draft, counts, starts));
    return grow_plates(draft, each);
}
