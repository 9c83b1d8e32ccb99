#include "graph/resize.h"

#include <assert.h>
#include <string.h>

#include "base/memory.h"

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
    reference->start += reference->index ? 0 : (int32_t)((ptrdiff_t)first * reference->step);
    reference->index = reference->index ? reference->index + first : NULL;
}

static void finish_resized(void *object) {
    fg_resized *finished = object;
    for (int i = 0; i < finished->factor.argument_count; i++) {
        fg_release(finished->rows[i].claim);
    }
    fg_release(finished->factor.origin);
    fg_arena_free(&finished->arena);
}

/* A list is written from its elements from now on. Any other subscript may be the last copy's. */
static void own_subscript(fg_argument *argument, fg_arena *arena) {
    if (argument->reference.listed) {
        argument->subscript = NULL;
    } else if (argument->source == FG_FROM_VARIABLE) {
        argument->subscript = fg_arena_join(arena, argument->subscript, "");
    }
}

fg_status fg_resize_start(fg_context *context, const fg_factor *factor, size_t first, size_t end,
                          fg_resized **copy) {
    const fg_strip *old_rows = factor->origin ? ((const fg_resized *)factor)->rows : NULL;
    const size_t count = (size_t)factor->argument_count;
    *copy = NULL;
    FG_TRY(fg_spend(context, 500 + 100 * (double)count));
    fg_resized *made = *copy = fg_shared_new(context, sizeof *made, finish_resized);
    if (!made) {
        return context->error.status;
    }
    fg_arena_init(&made->arena, context);
    made->arguments = fg_arena_copy(&made->arena, factor->arguments, count, sizeof(fg_argument));
    fg_strip *rows = FG_ZEROS(&made->arena, fg_strip, count);
    FG_TRY(made->arena.status);
    made->rows = rows;
    made->factor = *factor;
    made->factor.origin = fg_retain(fg_factor_origin(factor));
    made->factor.arguments = made->arguments;
    made->factor.count = end - first;
    made->factor.folded += first;
    for (size_t i = 0; i < count; i++) {
        if (fg_runs_along(&made->arguments[i])) {
            rows[i] = old_rows ? old_rows[i] : rows[i];
            narrow(&made->arguments[i], &rows[i], first, end);
        }
        if (made->arguments[i].source == FG_FROM_EACH) {
            made->factor.prepared = NULL; /* it may be row by row too */
        }
        own_subscript(&made->arguments[i], &made->arena);
    }
    return made->arena.status;
}

static fg_status extend(fg_context *context, fg_strip *strip, size_t bytes, void **added) {
    const fg_strip old = *strip;
    FG_TRY(fg_strip_extend(context, old, bytes, strip, added));
    fg_release(old.claim);
    return FG_OK;
}

fg_status fg_resize_add_numbers(fg_context *context, fg_resized *copy, int argument, size_t rows,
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
        const int32_t element = (int32_t)(fg_element(more, i) - shift);
        elements[i] = (uint32_t)element;
        list->start = list->count == 0 ? element : list->start;
        list->step = list->count == 1 ? element - list->start : list->step;
        even &= list->step > 0 && element == list->start + (ptrdiff_t)list->count * list->step;
    }
    list->index = even ? NULL : (const uint32_t *)rows->items;
    return FG_OK;
}

/* Gives a list a strip of its own, with its elements lowered by `shift`. */
static fg_status copy_list(fg_context *context, fg_resized *copy, int argument, size_t shift) {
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

fg_status fg_resize_add_elements(fg_context *context, fg_resized *copy, int argument,
                                 const fg_variable *variable, const fg_reference *elements) {
    fg_strip *rows = &copy->rows[argument];
    assert(variable->id == elements->variable);
    FG_TRY(rows->claim ? FG_OK : copy_list(context, copy, argument, 0));
    return add_to_list(context, &copy->arguments[argument].reference, rows, elements, 0);
}

fg_status fg_resize_shift(fg_context *context, fg_resized *copy, int argument, size_t dropped,
                          bool *fits) {
    fg_reference *reference = &copy->arguments[argument].reference;
    *fits = reference->count == 0 || fg_extent_of(reference).first >= dropped;
    if (*fits && reference->listed) {
        return copy_list(context, copy, argument, dropped);
    }
    reference->start -= (int32_t)dropped;
    return FG_OK;
}

static const char *pinned_subscript(const fg_factor *factor, const fg_variable *variable,
                                    const fg_reference *reference, fg_arena *arena) {
    const ptrdiff_t step = reference->step;
    const ptrdiff_t start = reference->start + (ptrdiff_t)variable->folded;
    if (reference->single) {
        return fg_arena_printf(arena, "[%td]", start);
    }
    const ptrdiff_t first = start - (ptrdiff_t)factor->folded * step;
    const ptrdiff_t last = start + ((ptrdiff_t)reference->count - 1) * step;
    const ptrdiff_t stop = last + (step > 0 ? 1 : -1);
    if (reference->count + factor->folded == 0) {
        return "[0:0]";
    }
    return stop < 0 ? fg_arena_printf(arena, "[%td::%td]", first, step)
                    : fg_arena_printf(arena, "[%td:%td:%td]", first, stop, step);
}

fg_status fg_resize_finish(fg_context *context, const fg_graph *graph, fg_resized *copy) {
    const fg_factor *factor = &copy->factor;
    FG_TRY(fg_spend(context, 100 * (double)factor->argument_count));
    for (int i = 0; i < factor->argument_count; i++) {
        fg_argument *argument = &copy->arguments[i];
        fg_reference *reference = &argument->reference;
        if (!reference->from_end || !fg_can_rewrite(factor, argument)) {
            continue;
        }
        reference->from_end = false;
        if (!reference->listed) {
            argument->subscript = pinned_subscript(
                factor, fg_variable_at(graph, reference->variable), reference, &copy->arena);
        }
    }
    return copy->arena.status;
}
