/* Variables with more elements or fewer, or with another id. The factors on them are the caller's
 * to see to. */
#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "graph/strip.h"
#include "graph/variable.h"
#include "math/dense.h"

typedef struct {
    fg_variable variable; /* first, so that a pointer to it is one to the shared object */
    const fg_variable *origin;
    fg_strip start;
} altered;

const fg_variable *fg_variable_origin(const fg_variable *variable) {
    return variable->is_altered ? ((const altered *)variable)->origin : variable;
}

static void finish_altered(void *object) {
    const altered *finished = object;
    fg_release(finished->origin);
    fg_release(finished->start.claim);
}

/* Elements first to end of the variable, or NULL if memory runs out. */
static altered *copy_of(fg_context *context, const fg_variable *variable, size_t first,
                        size_t end) {
    altered *copy = fg_shared_new(context, sizeof *copy, finish_altered);
    if (!copy) {
        return NULL;
    }
    const fg_variable *origin = fg_variable_origin(variable);
    copy->origin = fg_retain(origin);
    copy->variable = *variable;
    copy->variable.is_altered = true;
    copy->variable.folded += first;
    copy->variable.count = end - first;
    if (variable->start) {
        copy->start = (fg_strip){
            (const char *)(variable->start + first * variable->size),
            (end - first) * variable->size * sizeof(double),
            origin == variable ? NULL : fg_retain(((const altered *)variable)->start.claim)};
    }
    return copy;
}

/* Takes over the reference to the copy, and passes a failure on. */
static fg_status install(fg_draft *draft, altered *copy, fg_status status) {
    if (status != FG_OK) {
        fg_release(copy);
        return status;
    }
    copy->variable.start = (const double *)copy->start.items;
    return fg_put_variable(draft, &copy->variable);
}

/* The start of the last `added` elements is the one given, or a gap. */
static fg_status extend_start(fg_draft *draft, altered *copy, size_t added, const fg_value *given) {
    const fg_variable *variable = &copy->variable;
    const fg_reference fresh = {.variable = variable->id,
                                .count = added,
                                .step = 1,
                                .start = (int32_t)(variable->count - added)};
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
    altered *copy = copy_of(draft->context, variable, 0, variable->count);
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
    altered *copy = copy_of(draft->context, variable, 0, variable->count);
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
    altered *copy = copy_of(context, variable, first, end);
    FG_TRY(copy ? install(draft, copy, FG_OK) : context->error.status);
    if (first == 0) {
        return FG_OK;
    }
    fg_holdings *holdings = fg_holdings_to_change(draft, id);
    if (!holdings) {
        return context->error.status;
    }
    FG_TRY(fg_column_crop(context, &holdings->data, first * size, end * size));
    return fg_column_crop(context, &holdings->likelihood, first * states, end * states);
}
