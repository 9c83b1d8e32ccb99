/* Reading references: a name, alone or with an index, a slice or a list of indices. Their text
 * counts the elements that have been folded away, and what is read from it does not. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "graph/revision.h"

typedef struct {
    fg_context *context;
    fg_arena *arena;
    const fg_variable *variable;
    const char *text; /* the whole reference, for messages */
    bool for_factor;
    size_t folded; /* the factor's rows */
} reader;

fg_reference fg_reference_whole(const fg_variable *variable) {
    return (fg_reference){.variable = variable->id,
                          .single = !variable->is_array,
                          .open_ended = variable->is_array,
                          .count = variable->count,
                          .step = variable->is_array};
}

static fg_status refuse_syntax(const reader *from) {
    return FG_FAIL(&from->context->error, FG_INVALID,
                   "cannot read the reference \"%.300s\"; write x[3], x[1:], x[:-1:2] or x[4,0,4]",
                   from->text);
}

fg_extent fg_extent_of(const fg_reference *reference) {
    /* The ends of a slice bound it. */
    const size_t leap = reference->index || reference->count < 2 ? 1 : reference->count - 1;
    fg_extent span = {SIZE_MAX, 0};
    for (size_t i = 0; i < reference->count; i += leap) {
        span.first = fg_min_size(span.first, fg_element(reference, i));
        span.end = fg_max_size(span.end, fg_element(reference, i) + 1);
    }
    return span;
}

/* Counts a negative index from the end. With `is_end`, it may be one past the last element. The
 * place is negative if it has been folded away. */
static fg_status resolve(const reader *from, double index, bool is_end, ptrdiff_t *place) {
    const double count = (double)(from->variable->folded + from->variable->count);
    const double resolved = index < 0 ? index + count : index;
    if (!(resolved >= 0 && resolved < count + is_end && resolved == floor(resolved))) {
        return FG_FAIL(&from->context->error, FG_INVALID,
                       "%.15g is out of range in \"%.200s\": the array has %.0f element%s", index,
                       from->text, count, count == 1 ? "" : "s");
    }
    *place = (ptrdiff_t)resolved - (ptrdiff_t)from->variable->folded;
    return FG_OK;
}

static fg_status check_kept(const reader *from, ptrdiff_t place) {
    const fg_variable *variable = from->variable;
    return place >= 0 ? FG_OK
                      : FG_FAIL(&from->context->error, FG_INVALID,
                                "\"%.200s\" reaches index %td, which `keep` has folded away; the "
                                "oldest that is left is %s",
                                from->text, place + (ptrdiff_t)variable->folded,
                                fg_name_element(variable, 0).text);
}

static inline fg_status read_index(const reader *from, double index, ptrdiff_t *element) {
    const double place = index - (double)from->variable->folded;
    if (place >= 0 && place < (double)from->variable->count && place == (int32_t)place) {
        *element = (int32_t)place;
        return FG_OK;
    }
    FG_TRY(resolve(from, index, false, element));
    return check_kept(from, *element);
}

/* Evenly rising indices become a slice, which later passes can see through. Room for the
 * elements is taken only when one breaks the rise. */
static fg_status read_list(const reader *from, const double *indices, size_t count,
                           fg_reference *reference) {
    FG_TRY(fg_spend(from->context, 3 * (double)count));
    fg_reference list = {
        .variable = reference->variable, .listed = true, .count = count, .step = 1};
    ptrdiff_t element = 0;
    size_t rising = 0;
    for (; rising < count; rising++) {
        FG_TRY(read_index(from, indices[rising], &element));
        list.from_end |= indices[rising] < 0;
        list.start = rising == 0 ? (int32_t)element : list.start;
        list.step = rising == 1 ? (int32_t)element - list.start : list.step;
        if (list.step <= 0 || (size_t)element != fg_element(&list, rising)) {
            break;
        }
    }
    uint32_t *elements = rising < count ? FG_TAKE(from->arena, uint32_t, count) : NULL;
    FG_TRY(from->arena->status);
    for (size_t i = 0; elements && i < count; i++) {
        FG_TRY(read_index(from, indices[i], &element));
        list.from_end |= indices[i] < 0;
        elements[i] = (uint32_t)element;
    }
    list.index = elements;
    *reference = list;
    return FG_OK;
}

/* `parts` are start, stop and step, with NaN for those left out. */
static fg_status read_slice(const reader *from, const double *parts, fg_reference *reference) {
    const size_t count = from->variable->count;
    const double stride = isnan(parts[2]) ? 1 : parts[2];
    if (stride == 0 || fabs(stride) > FG_MAX_COUNT) {
        return refuse_syntax(from);
    }
    const ptrdiff_t step = (ptrdiff_t)stride;
    const ptrdiff_t oldest = from->for_factor ? -(ptrdiff_t)from->variable->folded : 0;
    ptrdiff_t start = step > 0 ? oldest : (ptrdiff_t)count - 1;
    ptrdiff_t stop = step > 0 ? (ptrdiff_t)count : oldest - 1;
    if (!isnan(parts[0])) {
        FG_TRY(resolve(from, parts[0], step > 0, &start));
    }
    if (!isnan(parts[1])) {
        FG_TRY(resolve(from, parts[1], true, &stop));
    }
    const ptrdiff_t span = step > 0 ? stop - start : start - stop;
    if (span < 0) {
        return FG_FAIL(&from->context->error, FG_INVALID,
                       "the slice \"%.300s\" ends before it starts", from->text);
    }
    const size_t rows = (size_t)((span + labs(step) - 1) / labs(step));
    if (rows < from->folded) {
        return FG_FAIL(&from->context->error, FG_INVALID,
                       "the slice \"%.300s\" is shorter than `folded`", from->text);
    }
    reference->count = rows - from->folded;
    reference->start =
        reference->count > 0 || step > 0 ? (int32_t)(start + (ptrdiff_t)from->folded * step) : 0;
    reference->step = (int32_t)step;
    reference->open_ended = step > 0 && !(parts[0] < 0) && !(parts[1] >= 0);
    reference->margin = reference->open_ended ? (size_t)((ptrdiff_t)count - stop) : 0;
    reference->from_end =
        !reference->open_ended && (parts[0] < 0 || parts[1] < 0 || (step < 0 && isnan(parts[0])));
    const ptrdiff_t lowest =
        reference->start + (step < 0 ? ((ptrdiff_t)reference->count - 1) * step : 0);
    return reference->count > 0 ? check_kept(from, lowest) : FG_OK;
}

/* Reads whole numbers up to the closing bracket, with NaN where a separator has none before it. */
static bool split(const char *at, char separator, double *numbers, size_t count) {
    for (size_t i = 0; i < count; i++) {
        char *end;
        const long long number = strtoll(at, &end, 10);
        numbers[i] = end == at ? NAN : (double)number;
        at = end + strspn(end, " ");
        if (*at++ != (i + 1 < count ? separator : ']')) {
            return false;
        }
    }
    return *at == '\0';
}

static fg_status read_subscript(const reader *from, const char *subscript,
                                fg_reference *reference) {
    const char separator = strchr(subscript, ':') ? ':' : ',';
    size_t count = 1;
    for (const char *at = subscript; (at = strchr(at, separator)); at++) {
        count++;
    }
    double few[3] = {NAN, NAN, NAN};
    double *numbers = count <= 3 ? few : FG_TAKE(from->arena, double, count);
    FG_TRY(from->arena->status);
    if (!split(subscript, separator, numbers, count) || (separator == ':' && count > 3)) {
        return refuse_syntax(from);
    }
    if (separator == ':') {
        return read_slice(from, numbers, reference);
    }
    for (size_t i = 0; i < count; i++) {
        if (isnan(numbers[i])) {
            return refuse_syntax(from);
        }
    }
    if (count > 1) {
        return read_list(from, numbers, count, reference);
    }
    reference->single = true;
    reference->count = 1;
    reference->from_end = numbers[0] < 0;
    ptrdiff_t element = 0;
    FG_TRY(read_index(from, numbers[0], &element));
    reference->start = (int32_t)element;
    return FG_OK;
}

static fg_status find_array(reader *from, const fg_graph *graph, const char *name,
                            fg_reference *reference) {
    from->variable = fg_variable_named(graph, name);
    if (!from->variable) {
        return FG_FAIL(&from->context->error, FG_INVALID, "there is no variable named \"%.300s\"",
                       name);
    }
    if (!from->variable->is_array) {
        return FG_FAIL(&from->context->error, FG_INVALID,
                       "\"%s\" has no \"count\", so it takes no index", name);
    }
    *reference = (fg_reference){.variable = from->variable->id};
    return FG_OK;
}

static fg_status read_text(reader *from, const fg_graph *graph, fg_reference *reference) {
    const fg_variable *whole = fg_variable_named(graph, from->text);
    if (whole) {
        static const double all[] = {NAN, NAN, NAN};
        from->variable = whole;
        *reference = fg_reference_whole(whole);
        return whole->is_array && from->for_factor ? read_slice(from, all, reference) : FG_OK;
    }
    const char *bracket = strrchr(from->text, '[');
    if (!bracket || bracket - from->text > FG_MAX_NAME) {
        return FG_FAIL(&from->context->error, FG_INVALID, "there is no variable named \"%.300s\"",
                       from->text);
    }
    char name[FG_MAX_NAME + 1];
    memcpy(name, from->text, (size_t)(bracket - from->text));
    name[bracket - from->text] = '\0';
    FG_TRY(find_array(from, graph, name, reference));
    return read_subscript(from, bracket + 1, reference);
}

static fg_status read_record(reader *from, const fg_graph *graph, const fg_value *record,
                             fg_reference *reference) {
    static const char *const fields[] = {"var", "index", NULL};
    fg_error *error = &from->context->error;
    FG_TRY(fg_check_fields(error, record, fields));
    FG_TRY(fg_require(error, record, "var"));
    FG_TRY(fg_require(error, record, "index"));
    FG_TRY(fg_read_text(error, record, "var", &from->text));
    FG_TRY(fg_in_field(error, "var", find_array(from, graph, from->text, reference)));

    return fg_in_field(error, "index",
                       fg_read_indices(from->context, from->variable, fg_field(record, "index"),
                                       from->arena, reference));
}

fg_status fg_read_indices(fg_context *context, const fg_variable *variable, const fg_value *indices,
                          fg_arena *arena, fg_reference *reference) {
    const reader from = {
        .context = context, .arena = arena, .variable = variable, .text = variable->name};
    const size_t count = indices->kind == FG_TENSOR ? fg_shape_size(indices->rank, indices->shape)
                                                    : fg_length(indices);
    const double *numbers;
    *reference = (fg_reference){.variable = variable->id};
    FG_TRY(fg_read_shaped(&context->error, indices, 1, &count, arena, &numbers));
    return read_list(&from, numbers, count, reference);
}

static fg_status read_any(reader from, const fg_graph *graph, const fg_value *text,
                          fg_reference *reference) {
    if (text->kind == FG_TEXT) {
        from.text = text->text;
        return read_text(&from, graph, reference);
    }
    if (text->kind == FG_RECORD) {
        return read_record(&from, graph, text, reference);
    }
    return FG_FAIL(
        &from.context->error, FG_INVALID,
        "expected a reference to a variable, such as \"x\", \"x[1:]\" or {\"var\", \"index\"}");
}

fg_status fg_reference_read(fg_context *context, const fg_graph *graph, const fg_value *text,
                            fg_arena *arena, fg_reference *reference) {
    return read_any((reader){.context = context, .arena = arena}, graph, text, reference);
}

fg_status fg_reference_read_rows(fg_context *context, const fg_graph *graph, const fg_value *text,
                                 size_t folded, fg_arena *arena, fg_reference *reference) {
    const reader from = {.context = context, .arena = arena, .for_factor = true, .folded = folded};
    return read_any(from, graph, text, reference);
}
