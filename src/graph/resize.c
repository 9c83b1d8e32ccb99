#include "graph/resize.h"

#include <assert.h>

#include "base/memory.h"
#include "graph/declaration.h"

static fg_strip narrowed(fg_strip strip, size_t row_bytes, size_t first, size_t end) {
    fg_retain(strip.claim);
    return (fg_strip){strip.items ? strip.items + first * row_bytes : NULL,
                      strip.items ? (end - first) * row_bytes : 0, strip.claim};
}

static void narrow(fg_argument *argument, fg_strip *rows, size_t first, size_t end) {
    fg_reference *reference = &argument->reference;
    if (argument->source == FG_FROM_EACH) {
        rows->items = (const char *)argument->numbers;
        *rows = narrowed(*rows, argument->size * sizeof(double), first, end);
        argument->numbers = (const double *)rows->items;
        return;
    }
    *rows = narrowed(*rows, sizeof(uint32_t), first, end);
    reference->count = end - first;
    reference->start += reference->index ? 0 : (ptrdiff_t)first * reference->step;
    reference->index = reference->index ? reference->index + first : NULL;
}

fg_status fg_resize_start(fg_context *context, const fg_factor *factor, size_t first, size_t end,
                          fg_bound **copy) {
    const fg_bound *old = (const fg_bound *)factor;
    const size_t count = (size_t)factor->argument_count;
    *copy = NULL;
    FG_TRY(fg_spend(context, 500 + 100 * (double)count));
    fg_bound *made = *copy = fg_bound_new(context, 0);
    if (!made) {
        return context->error.status;
    }
    made->arguments = fg_arena_copy(&made->arena, factor->arguments, count, sizeof(fg_argument));
    fg_strip *rows = FG_ZEROS(&made->arena, fg_strip, count);
    FG_TRY(made->arena.status);
    made->origin = fg_retain(fg_factor_origin(factor));
    made->rows = rows;
    made->factor = *factor;
    made->factor.arguments = made->arguments;
    made->factor.count = end - first;
    made->factor.folded += first;
    for (size_t i = 0; i < count; i++) {
        if (fg_runs_along(&made->arguments[i])) {
            rows[i] = old->rows ? old->rows[i] : rows[i];
            narrow(&made->arguments[i], &rows[i], first, end);
        }
        if (made->arguments[i].source == FG_FROM_EACH) {
            made->factor.prepared = NULL; /* it may be row by row too */
        }
    }
    return FG_OK;
}

static fg_status extend(fg_context *context, fg_strip *strip, size_t bytes, void **added) {
    const fg_strip old = *strip;
    FG_TRY(fg_strip_extend(context, old, bytes, strip, added));
    fg_release(old.claim);
    return FG_OK;
}

fg_status fg_resize_add_numbers(fg_context *context, fg_bound *copy, int argument, size_t rows,
                                double **added) {
    fg_strip *numbers = &copy->rows[argument];
    const size_t bytes = fg_multiply_sizes(rows, copy->arguments[argument].size * sizeof(double));
    FG_TRY(extend(context, numbers, bytes, (void **)added));
    copy->arguments[argument].numbers = (const double *)numbers->items;
    return FG_OK;
}

/* As in fg_reference_read, an even rise needs no index. */
static fg_status add_to_list(fg_context *context, fg_reference *list, fg_strip *rows,
                             const fg_reference *more, size_t shift) {
    uint32_t *elements;
    FG_TRY(fg_spend(context, 5 * (double)more->count));
    FG_TRY(extend(context, rows, more->count * sizeof *elements, (void **)&elements));
    bool even = !list->index;
    for (size_t i = 0; i < more->count; i++, list->count++) {
        const ptrdiff_t element = (ptrdiff_t)(fg_element(more, i) - shift);
        elements[i] = (uint32_t)element;
        list->start = list->count == 0 ? element : list->start;
        list->step = list->count == 1 ? element - list->start : list->step;
        even &= list->step > 0 && element == list->start + (ptrdiff_t)list->count * list->step;
    }
    list->index = even ? NULL : (const uint32_t *)rows->items;
    return FG_OK;
}

/* Gives a list a strip of its own, with its elements lowered by `shift`. */
static fg_status copy_list(fg_context *context, fg_bound *copy, int argument, size_t shift) {
    fg_reference *list = &copy->arguments[argument].reference;
    fg_strip *rows = &copy->rows[argument];
    const fg_reference old = *list;
    const fg_strip former = *rows;
    *list = (fg_reference){.variable = old.variable, .listed = true, .step = 1};
    *rows = (fg_strip){0};
    const fg_status status = add_to_list(context, list, rows, &old, shift);
    fg_release(former.claim);
    return status;
}

fg_status fg_resize_add_elements(fg_context *context, fg_bound *copy, int argument,
                                 const fg_variable *variable, const fg_reference *elements) {
    fg_strip *rows = &copy->rows[argument];
    assert(variable->id == elements->variable);
    FG_TRY(rows->claim ? FG_OK : copy_list(context, copy, argument, 0));
    return add_to_list(context, &copy->arguments[argument].reference, rows, elements, 0);
}

fg_status fg_resize_shift(fg_context *context, fg_bound *copy, int argument, size_t dropped,
                          bool *fits) {
    fg_reference *reference = &copy->arguments[argument].reference;
    *fits = reference->count == 0 || fg_extent_of(reference).first >= dropped;
    if (*fits && reference->listed) {
        return copy_list(context, copy, argument, dropped);
    }
    reference->start -= (ptrdiff_t)dropped;
    return FG_OK;
}

fg_status fg_resize_finish(fg_context *context, const fg_graph *graph, fg_bound *copy) {
    FG_TRY(fg_spend(context, 100 * (double)copy->factor.argument_count));
    copy->factor.declaration = fg_restate_declaration(graph, &copy->factor, &copy->arena);
    return copy->arena.status;
}
