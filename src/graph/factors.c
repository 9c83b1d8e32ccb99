/* The set of a graph's factors: adding, replacing and removing them, so that sending one twice
 * never counts it twice. */
#include <string.h>

#include "base/digits.h"
#include "base/memory.h"
#include "graph/declaration.h"
#include "graph/draft.h"

static fg_status append(fg_draft *draft, const fg_factor *factor) {
    return fg_put_factor(draft, draft->graph->factor_slots++, factor);
}

/* As fg_put_factor, but the data that a data factor held goes with it. */
static fg_status displace(fg_draft *draft, size_t id, const fg_factor *factor) {
    const fg_factor *old = fg_factor_at(draft->graph, id);
    if (old->type->role == FG_ROLE_DATA) {
        FG_TRY(fg_unclamp(draft, &old->arguments[0].reference));
    }
    return fg_put_factor(draft, id, factor);
}

static fg_status note_name(const fg_draft *draft, const fg_factor *factor) {
    if (!draft->names) {
        return FG_OK;
    }
    fg_arena *arena = draft->names->arena;
    fg_push(draft->names, fg_text(fg_arena_text(arena, factor->name, strlen(factor->name))));
    return arena->status;
}

static fg_status add_named(fg_draft *draft, const fg_factor *factor) {
    FG_TRY(note_name(draft, factor));
    const size_t id = fg_factor_id(draft->graph, factor->name);
    if (id == FG_NO_ID) {
        return append(draft, factor);
    }
    if (fg_same_factor(fg_factor_at(draft->graph, id), factor)) {
        return FG_OK;
    }
    if (!(draft->flags & FG_EDIT_REPLACE) || !draft->base || id >= draft->base->factor_slots) {
        fg_error *error = &draft->context->error;
        fg_error_set(error, FG_EXISTS,
                     "a different factor is already named \"%s\"; choose another name, or replace "
                     "it with ?replace=true",
                     factor->name);
        return fg_in_field(error, "name", FG_EXISTS);
    }
    return displace(draft, id, factor);
}

/* Twins within one edit are meant: two equal readings. */
static fg_status add_unnamed(fg_draft *draft, const fg_factor *factor) {
    const fg_factor *twin;
    FG_TRY(fg_find_twin(draft, factor, &twin));
    FG_TRY(note_name(draft, twin ? twin : factor));
    if (!twin) {
        return append(draft, factor);
    }
    return draft->flags & FG_EDIT_REPLACE
               ? FG_OK
               : FG_FAIL(&draft->context->error, FG_EXISTS,
                         "this repeats the factor \"%s\", and would count it twice; give it a name "
                         "of its own if that is meant",
                         twin->name);
}

typedef struct {
    char text[64];
} invented_name;

static invented_name numbered(const char *type, size_t number) {
    enum { LONGEST_TYPE = 32 };
    invented_name name;
    char *end = mempcpy(name.text, type, strnlen(type, LONGEST_TYPE));
    *end++ = '_';
    char digits[FG_MAX_DIGITS + 1] = "";
    stpcpy(end, fg_digits_before(digits + FG_MAX_DIGITS, number));
    return name;
}

/* The type and a number. It depends on the live factors alone, so a replay finds the same name.
 * Removals leave long runs of numbers taken, whose end is found by doubling and then halving. */
static invented_name invent_name(fg_draft *draft, const fg_value *declaration) {
    const fg_value *given = fg_field(declaration, "type");
    const char *type = given && given->kind == FG_TEXT ? given->text : "";
    size_t taken = fg_max_size(draft->graph->factor_count, draft->last_number);
    size_t leap = 1;
    for (; fg_factor_named(draft->graph, numbered(type, taken + leap).text); leap *= 2) {
        taken += leap;
    }
    for (leap /= 2; leap > 0; leap /= 2) {
        taken += fg_factor_named(draft->graph, numbered(type, taken + leap).text) ? leap : 0;
    }
    draft->last_number = taken + 1;
    return numbered(type, taken + 1);
}

fg_status fg_declare_factor(fg_draft *draft, const fg_value *declaration) {
    fg_error *error = &draft->context->error;
    if (declaration->kind != FG_RECORD) {
        return FG_FAIL(error, FG_INVALID, "a factor is an object with a \"type\" and its channels");
    }
    fg_index_prefetch_name(&draft->graph->factor_names, fg_field(declaration, "name"));
    const char *name = NULL;
    FG_TRY(fg_read_name(error, declaration, &name));
    const invented_name invented = name ? (invented_name){""} : invent_name(draft, declaration);
    const fg_factor *factor;
    FG_TRY(fg_bind_factor(draft->context, draft->graph, name ? name : invented.text, declaration,
                          &factor));
    fg_status status = name ? add_named(draft, factor) : add_unnamed(draft, factor);
    if (status == FG_OK && factor->type->role == FG_ROLE_DATA) {
        status =
            fg_in_field(error, "value",
                        fg_clamp(draft, &factor->arguments[0].reference,
                                 fg_field(declaration, "value"), draft->flags & FG_EDIT_REPLACE));
    }
    fg_release(factor);
    return status;
}

fg_status fg_remove_factor(fg_draft *draft, const fg_value *name) {
    fg_error *error = &draft->context->error;
    if (name->kind != FG_TEXT) {
        return FG_FAIL(error, FG_INVALID, "expected the name of a factor");
    }
    FG_TRY(fg_spend(draft->context, 1000));
    const size_t id = fg_factor_id(draft->graph, name->text);
    if (id == FG_NO_ID) {
        return FG_FAIL(error, FG_NOT_FOUND, "there is no factor named \"%.300s\"", name->text);
    }
    return displace(draft, id, NULL);
}

/* `graph` has the variables that the old factor was bound to. */
static fg_status rebind(fg_draft *draft, size_t id, const fg_factor *old, const fg_graph *graph) {
    fg_error *error = &draft->context->error;
    const fg_value declaration = fg_factor_declaration(graph, old, draft->arena);
    FG_TRY(draft->arena->status);
    const fg_factor *factor = NULL;
    fg_status status =
        fg_bind_factor(draft->context, draft->graph, old->name, &declaration, &factor);
    if (status == FG_OK) {
        status = fg_put_factor(draft, id, factor);
    }
    if (status == FG_INVALID) {
        fg_error_set(error, FG_INVALID, "the factor \"%.80s\" would no longer fit: %s", old->name,
                     error->detail);
    }
    fg_release(factor);
    return status;
}

fg_status fg_rebind_factor(fg_draft *draft, size_t id, const fg_factor *old) {
    return rebind(draft, id, old, draft->graph);
}

fg_status fg_rebind_users(fg_draft *draft, const fg_value *declaration) {
    const char *name = fg_field(declaration, "name")->text;
    const fg_variable *was = fg_variable_named(draft->base, name);
    if (!was ||
        fg_variable_origin(was) == fg_variable_origin(fg_variable_at(draft->graph, was->id))) {
        return FG_OK;
    }
    for (fg_user_walk walk = fg_walk_users(draft->base, was->id); fg_next_user(&walk);) {
        const fg_factor *factor = fg_factor_at(draft->graph, walk.slot);
        if (factor && fg_factor_origin(factor) == fg_factor_origin(walk.factor)) {
            FG_TRY(rebind(draft, walk.slot, factor, draft->base));
        }
    }
    return FG_OK;
}
