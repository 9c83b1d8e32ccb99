/* Variables with more elements or fewer, or with another id. The factors on them are the caller's
 * to see to. */
#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "graph/declared.h"
#include "math/dense.h"

/* Elements first to end of the variable, or NULL if memory runs out. */
static fg_declared *copy_of(fg_context *context, const fg_variable *variable, size_t first,
                            size_t end) {
    const fg_declared *old = (const fg_declared *)variable;
    const size_t fields = old->declaration.length + 2;
    fg_declared *copy = fg_declared_new(context, fields * (sizeof(fg_value) + sizeof(char *)));
    if (copy) {
        copy->variable = *variable;
        copy->variable.folded += first;
        copy->variable.count = end - first;
        copy->by_label = old->by_label;
        copy->numeric_labels = old->numeric_labels;
        copy->origin = fg_retain(fg_variable_origin(variable));
    }
    if (copy && variable->start) {
        copy->start = (fg_strip){(const char *)(variable->start + first * variable->size),
                                 (end - first) * variable->size * sizeof(double),
                                 fg_retain(old->start.claim)};
    }
    return copy;
}

static fg_value declaration_of(fg_declared *copy) {
    const fg_variable *variable = &copy->variable;
    const fg_value given = fg_variable_declaration(copy->origin);

    fg_builder record = fg_build(&copy->arena, given.length + 2);
    for (size_t i = 0; i < given.length; i++) {
        const char *key = given.keys[i];
        if (strcmp(key, "count") == 0) {
            fg_put(&record, key, fg_number((double)(variable->folded + variable->count)));
        } else if (strcmp(key, "folded") != 0 && strcmp(key, "start") != 0) {
            fg_put(&record, key, given.items[i]);
        }
    }
    if (variable->folded > 0) {
        fg_put(&record, "folded", fg_number((double)variable->folded));
    }
    if (variable->start && variable->count > 0) {
        fg_put(&record, "start",
               fg_stack(&copy->arena, variable->start, variable->count, variable->rank,
                        variable->shape));
    }
    return fg_built_record(&record);
}

/* Takes over the reference to the copy, and passes a failure on. */
static fg_status install(fg_draft *draft, fg_declared *copy, fg_status status) {
    copy->variable.start = (const double *)copy->start.items;
    if (status == FG_OK) {
        copy->declaration = declaration_of(copy);
        status = copy->arena.status;
    }
    fg_entry *entry = status == FG_OK ? fg_entry_to_change(draft, copy->variable.id) : NULL;
    if (!entry) {
        fg_release(copy);
        return draft->context->error.status;
    }
    fg_release(entry->variable);
    entry->variable = &copy->variable;
    draft->changed = draft->restructured = true;
    return FG_OK;
}

/* The start of the last `added` elements is the one given, or a gap. */
static fg_status extend_start(fg_draft *draft, fg_declared *copy, size_t added,
                              const fg_value *given) {
    const fg_variable *variable = &copy->variable;
    const fg_reference fresh = {.variable = variable->id,
                                .count = added,
                                .step = 1,
                                .start = (ptrdiff_t)(variable->count - added)};
    const double *numbers = NULL;
    FG_TRY(given ? fg_read_elements(draft->context, variable, &fresh, given, draft->arena, &numbers)
                 : FG_OK);
    const fg_strip old = copy->start;
    const size_t missing = (old.items ? added : variable->count) * variable->size;
    double *room;
    FG_TRY(fg_spend(draft->context, (double)missing));
    FG_TRY(
        fg_strip_extend(draft->context, old, missing * sizeof *room, &copy->start, (void **)&room));
    fg_release(old.claim);
    fg_fill(missing, NAN, room);
    if (numbers) {
        memcpy(room + missing - added * variable->size, numbers,
               added * variable->size * sizeof *room);
    }
    return FG_OK;
}

fg_status fg_lengthen_variable(fg_draft *draft, const fg_variable *variable, size_t count,
                               const fg_value *start) {
    if (count == variable->count && !start) {
        return FG_OK;
    }
    fg_declared *copy = copy_of(draft->context, variable, 0, variable->count);
    if (!copy) {
        return draft->context->error.status;
    }
    copy->variable.count = count;
    copy->variable.has_grown = true;
    fg_status status = fg_check_variable_size(draft->context, &copy->variable);
    if (status == FG_OK && (start || variable->start)) {
        status = extend_start(draft, copy, count - variable->count, start);
    }
    return install(draft, copy, status);
}

fg_status fg_renumber_variable(fg_draft *draft, const fg_variable *variable, size_t id) {
    fg_declared *copy = copy_of(draft->context, variable, 0, variable->count);
    if (!copy) {
        return draft->context->error.status;
    }
    copy->variable.id = (uint32_t)id;
    return install(draft, copy, FG_OK);
}

fg_status fg_crop_variable(fg_draft *draft, const fg_variable *variable, size_t first, size_t end) {
    fg_context *context = draft->context;
    const size_t id = variable->id;
    const size_t size = variable->size;
    const size_t states = variable->states;
    if (first == 0 && end == variable->count) {
        return FG_OK;
    }
    FG_TRY(fg_spend(context, 500 + (first > 0 ? (double)((end - first) * (size + states)) : 0)));
    fg_declared *copy = copy_of(context, variable, first, end);
    FG_TRY(copy ? install(draft, copy, FG_OK) : context->error.status);
    fg_entry *entry = fg_entry_to_change(draft, id);
    if (!entry || first == 0) {
        return entry ? FG_OK : context->error.status;
    }
    FG_TRY(fg_column_crop(context, &entry->data, first * size, end * size));
    return fg_column_crop(context, &entry->likelihood, first * states, end * states);
}
