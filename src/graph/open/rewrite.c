/* Rewriting what a declaration refers to, for its variables' new homes. */
#include <string.h>

#include "base/memory.h"
#include "graph/binder.h"
#include "graph/open/assembly.h"

/* One that `grows` is written from the end, so that it follows the array when that is appended to.
 */
static fg_value slice_in_home(fg_arena *arena, const fg_home *home, size_t first, size_t end,
                              ptrdiff_t step, bool grows) {
    if (grows && home->folded + first == 0 && end == home->count && step == 1) {
        return fg_text(home->name);
    }
    const char *stop = !grows              ? fg_arena_printf(arena, "%zu", home->folded + end)
                       : end < home->count ? fg_arena_printf(arena, "-%zu", home->count - end)
                                           : "";
    const char *stride = step > 1 ? fg_arena_printf(arena, ":%td", step) : "";
    return arena->status != FG_OK ? fg_null()
                                  : fg_text(fg_arena_printf(arena, "%s[%zu:%s%s]", home->name,
                                                            home->folded + first, stop, stride));
}

fg_value fg_run_in_home(fg_arena *arena, const fg_home *home, size_t first, size_t count,
                        bool single) {
    return !home->is_array ? fg_text(home->name)
           : single ? fg_text(fg_arena_printf(arena, "%s[%zu]", home->name, home->folded + first))
                    : slice_in_home(arena, home, first, first + count, 1, true);
}

/* As a wire, an array's name means whatever `keep` has left of it. */
fg_value fg_wire_in_home(fg_arena *arena, const fg_home *home, const fg_reference *wire,
                         size_t copy) {
    const size_t first = home->offset + copy * home->stride + (size_t)wire->start;
    return !wire->single && wire->count == home->count
               ? fg_text(home->name)
               : fg_run_in_home(arena, home, first, wire->count, wire->single);
}

static fg_value renamed(fg_arena *arena, const fg_value *text, const fg_variable *variable,
                        const char *name) {
    return text->kind == FG_TEXT
               ? fg_text(fg_arena_printf(arena, "%s%s", name, text->text + strlen(variable->name)))
               : fg_indexed(arena, name, *fg_field(text, "index"));
}

fg_value fg_list_in_home(fg_arena *arena, const fg_home *home, const fg_reference *reference,
                         size_t rows, size_t first_copy, size_t copies) {
    const size_t count = rows * copies;
    double *elements = FG_TAKE(arena, double, count);
    for (size_t i = 0; elements && i < count; i++) {
        const size_t start = home->offset + (first_copy + i / rows) * home->stride;
        elements[i] = (double)(home->folded + start + fg_element(reference, i % rows));
    }
    return fg_indexed(arena, home->name, fg_stack(arena, elements, count, 0, NULL));
}

fg_status fg_read_in_part(fg_composition *into, const fg_copying *from, const fg_value *text,
                          fg_reference *reference) {
    const fg_graph *graph = from->part->graph;
    return from->factor ? fg_reference_read_rows(into->context, graph, text, from->factor->folded,
                                                 into->arena, reference)
                        : fg_reference_read(into->context, graph, text, into->arena, reference);
}

/* Into one copy. A slice that grew still does. */
static fg_value move_alone(fg_arena *arena, const fg_home *home, const fg_variable *variable,
                           const fg_reference *reference, size_t copy) {
    const size_t base = home->offset + copy * home->stride;
    const size_t first = base + (size_t)reference->start;
    if (reference->single || !home->is_array) {
        return fg_run_in_home(arena, home, first, 1, true);
    }
    if (reference->listed || reference->step < 0) {
        return fg_list_in_home(arena, home, reference, reference->count, copy, 1);
    }
    const size_t end = reference->open_ended ? base + variable->count - reference->margin
                       : reference->count > 0
                           ? base + fg_element(reference, reference->count - 1) + 1
                           : first;
    return slice_in_home(arena, home, first, end, reference->step, reference->open_ended);
}

fg_status fg_move_reference(fg_composition *into, const fg_copying *from, const fg_value *text,
                            size_t rows, size_t copy, fg_value *moved) {
    fg_arena *arena = into->arena;
    fg_reference reference;
    FG_TRY(fg_read_in_part(into, from, text, &reference));
    const fg_variable *variable = fg_variable_at(from->part->graph, reference.variable);
    const fg_home *home = &from->homes[reference.variable];
    const size_t copies =
        copy != FG_ALL_COPIES || (home->shared && reference.single) ? 1 : from->copies;
    rows = reference.single && copies > 1 ? rows : reference.count;
    const bool unbroken = !reference.index && fg_run_length(&reference) == rows &&
                          (copies == 1 || home->stride == rows);
    const bool numbered_alike =
        home->count == variable->count && home->is_array == variable->is_array &&
        home->folded + variable->folded == 0 && !(from->factor && from->factor->folded > 0);
    FG_TRY(fg_spend(into->context, 300 + (unbroken ? 0 : 10 * (double)rows * (double)copies)));
    if (copies == 1) {
        *moved = numbered_alike ? renamed(arena, text, variable, home->name)
                                : move_alone(arena, home, variable, &reference,
                                             copy != FG_ALL_COPIES ? copy : 0);
    } else if (unbroken) {
        const size_t first = home->offset + (size_t)reference.start;
        *moved = fg_run_in_home(arena, home, first, rows * copies, false);
    } else {
        *moved = fg_list_in_home(arena, home, &reference, rows, 0, copies);
    }
    return arena->status;
}

fg_value fg_tile(fg_arena *arena, const fg_value *value, size_t copies, bool along_first) {
    if (value->kind != FG_NUMBER && value->kind != FG_TENSOR) {
        return *value;
    }
    const bool is_tensor = value->kind == FG_TENSOR;
    const int skipped = is_tensor && along_first;
    const size_t size = is_tensor ? fg_shape_size(value->rank, value->shape) : 1;
    double *numbers = fg_arena_take(arena, copies, size * sizeof *numbers);
    for (size_t copy = 0; numbers && copy < copies; copy++) {
        memcpy(numbers + copy * size, is_tensor ? value->numbers : &value->number,
               size * sizeof *numbers);
    }
    return fg_stack(arena, numbers, copies * (skipped ? value->length : 1),
                    is_tensor ? value->rank - skipped : 0,
                    is_tensor ? value->shape + skipped : NULL);
}

/* A formula being written anew, with every name that it uses bound by its `with`. */
typedef struct {
    fg_composition *into;
    const fg_copying *from;
    size_t rows;
    const fg_value *old_with;
    fg_builder with;
    char *text;
    size_t length, capacity;
} restatement;

static fg_status write_text(restatement *to, const char *text, size_t length) {
    to->text = fg_arena_grow(to->into->arena, to->text, &to->capacity, to->length + length + 1, 1);
    FG_TRY(to->into->arena->status);
    memcpy(to->text + to->length, text, length);
    to->length += length;
    to->text[to->length] = '\0';
    return FG_OK;
}

/* An element of an array gets a name of its own, since its home may number it otherwise. */
static const char *name_for_element(const restatement *to, const char *name,
                                    const char *whole_text) {
    const fg_value bound = fg_built_record(&to->with);
    for (size_t number = to->with.length;; number++) {
        const char *fresh = fg_arena_printf(to->into->arena, "%s_%zu", name, number);
        if (!fresh || (!strstr(whole_text, fresh) && !fg_field(&bound, fresh))) {
            return fresh;
        }
    }
}

/* Writes the name at *at, binds it, and moves *at past it. */
static fg_status restate_name(restatement *to, const char *whole_text, const char **at,
                              size_t length, size_t subscript) {
    fg_arena *arena = to->into->arena;
    const fg_graph *graph = to->from->part->graph;
    const char *name = fg_arena_text(arena, *at, length);
    FG_TRY(arena->status);
    const fg_value *bound = to->old_with ? fg_field(to->old_with, name) : NULL;
    const bool is_constant = !bound && !fg_variable_named(graph, name);
    fg_value value = bound ? *bound : fg_text(name);
    *at += length;
    if (subscript > 0 && fg_subscript_picks_elements(graph, &value)) {
        const char *bracket = strchr(*at, '[');
        *at += subscript;
        value.text = fg_arena_printf(arena, "%s%.*s", value.text, (int)(*at - bracket), bracket);
        name = name_for_element(to, name, whole_text);
        FG_TRY(arena->status);
    }
    const fg_value done = fg_built_record(&to->with);
    if (!is_constant && !fg_field(&done, name)) {
        FG_TRY(fg_move_argument(to->into, to->from, &value, to->rows, &value));
        fg_put(&to->with, name, value);
    }
    return write_text(to, name, strlen(name));
}

static fg_status move_formula(fg_composition *into, const fg_copying *from, const fg_value *record,
                              size_t rows, fg_value *moved) {
    restatement to = {into, from, rows, fg_given(record, "with"), .with = fg_build(into->arena, 4)};
    const char *text = fg_field(record, "formula")->text;
    const char *at = text;
    size_t length;
    size_t subscript;
    for (const char *name; (name = fg_formula_next_name(at, &length, &subscript));) {
        FG_TRY(write_text(&to, at, (size_t)(name - at)));
        at = name;
        FG_TRY(restate_name(&to, text, &at, length, subscript));
    }
    FG_TRY(write_text(&to, at, strlen(at)));
    fg_builder restated = fg_build(into->arena, 2);
    fg_put(&restated, "formula", fg_text(to.text));
    fg_put(&restated, "with", fg_built_record(&to.with));
    *moved = fg_built_record(&restated);
    return into->arena->status;
}

fg_status fg_move_argument(fg_composition *into, const fg_copying *from, const fg_value *value,
                           size_t rows, fg_value *moved) {
    const fg_value old = *value;
    if (old.kind == FG_TEXT || fg_field(&old, "var")) {
        return fg_move_reference(into, from, &old, rows, FG_ALL_COPIES, moved);
    }
    if (fg_field(&old, "formula")) {
        return move_formula(into, from, &old, rows, moved);
    }
    *moved = old;
    if (old.kind != FG_LIST && old.kind != FG_RECORD) {
        return FG_OK;
    }
    fg_value *items = fg_arena_copy(into->arena, old.items, old.length, sizeof *items);
    FG_TRY(into->arena->status);
    moved->items = items;
    if (fg_field(&old, "each")) {
        items[0] =
            from->copies > 1 ? fg_tile(into->arena, &old.items[0], from->copies, true) : items[0];
        return into->arena->status;
    }
    const fg_value *by_state = fg_field(&old, "by_state");
    if (by_state && by_state->kind == FG_TEXT) { /* one value, even if it is an array */
        const fg_variable *whole = fg_variable_named(from->part->graph, by_state->text);
        if (whole && from->homes[whole->id].stride == 0) {
            fg_copying rowless = *from;
            rowless.factor = NULL;
            return fg_move_reference(into, &rowless, by_state, rows, 0, &items[0]);
        }
    }
    for (size_t i = 0; i < old.length; i++) {
        FG_TRY(fg_move_argument(into, from, &old.items[i], rows, &items[i]));
    }
    return FG_OK;
}
