/* Three passes: scan.h checks the tokens and sets the nests of numbers aside, cJSON builds a tree
 * of the rest, and the two become a document. The recursion here is bounded by WIRE_MAX_DEPTH. */
#include "wire/json.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "formats/decimal.h"
#include "wire/array.h"
#include "wire/scan.h"
#include "wire/tree.h"

enum {
    NS_PER_VALUE = 100,
    NS_PER_NUMBER = 20,
    NUMBERS_AT_ONCE = 1 << 16,
    FEW_KEYS = 12, /* so few that comparing all pairs beats sorting */
};

typedef struct {
    fg_context *context;
    fg_arena *arena;
    const char *data; /* what follows the JSON; NULL unless the body is binary */
    size_t data_length;
    const wire_nest *next_nest;
} reader;

static fg_status convert(reader *from, const cJSON *node, fg_value *value);

static size_t count_children(const cJSON *node) {
    size_t count = 0;
    for (const cJSON *child = node->child; child; child = child->next) {
        count++;
    }
    return count;
}

static fg_status refuse_overflow(fg_error *error) {
    return FG_FAIL(error, FG_MALFORMED, "the number is too large for a double");
}

static fg_status check_rank(const reader *from, int rank) {
    return rank <= FG_MAX_RANK ? FG_OK
                               : FG_FAIL(&from->context->error, FG_MALFORMED,
                                         "an array may have at most %d axes", FG_MAX_RANK);
}

/* Reads the next item of a nest. The scan has vouched for all but its size, which fails this. */
static bool read_number(const char **at, const char *end, double *number) {
    const char *start = *at;
    while (*start != '-' && *start != 'n' && (*start < '0' || *start > '9')) {
        start++;
    }
    *number = NAN;
    *at = start +
          (*start == 'n' ? strlen("null") : fg_decimal_parse(start, (size_t)(end - start), number));
    return *at > start;
}

/* Points the error at the item that comes so far into the nest. */
static fg_status in_nest(fg_error *error, const wire_nest *nest, size_t index, fg_status status) {
    for (int axis = nest->rank; axis-- > 0; index /= nest->shape[axis]) {
        fg_in_item(error, index % nest->shape[axis], status);
    }
    return status;
}

static fg_status convert_nest(const reader *from, const wire_nest *nest, fg_value *tensor) {
    fg_error *error = &from->context->error;
    const size_t count = fg_shape_size(nest->rank, nest->shape);
    if (count == 0) {
        *tensor = fg_list(NULL, 0);
        return FG_OK;
    }
    FG_TRY(check_rank(from, nest->rank));
    double *numbers = FG_TAKE(from->arena, double, count);
    FG_TRY(from->arena->status);
    const char *at = nest->start;
    for (size_t i = 0; i < count; i++) {
        if (i % NUMBERS_AT_ONCE == 0) {
            const size_t slice = fg_min_size(count - i, NUMBERS_AT_ONCE);
            FG_TRY(fg_spend(from->context, NS_PER_NUMBER * (double)slice));
        }
        if (!read_number(&at, nest->end, &numbers[i])) {
            return in_nest(error, nest, i, refuse_overflow(error));
        }
    }
    *tensor = fg_stack(from->arena, numbers, nest->shape[0], nest->rank - 1, nest->shape + 1);
    tensor->from_text = true;
    return from->arena->status;
}

/* The rank of a value as part of a tensor, or -1 if it cannot be one. */
static int numeric_rank(const fg_value *value) {
    if (value->kind == FG_TENSOR) {
        return value->rank;
    }
    return value->kind == FG_NUMBER || value->kind == FG_NULL ? 0 : -1;
}

static bool same_numeric_shape(const fg_value *a, const fg_value *b) {
    const int rank = numeric_rank(a);
    return rank >= 0 && rank == numeric_rank(b) &&
           (rank == 0 || memcmp(a->shape, b->shape, (size_t)rank * sizeof *a->shape) == 0);
}

/* A list that holds raw arrays may prove to be a rectangular nest, which must be one tensor. */
static fg_status stack_if_rectangular(const reader *from, fg_value *list) {
    const fg_value *items = list->items;
    for (size_t i = 0; i < list->length; i++) {
        if (!same_numeric_shape(&items[0], &items[i])) {
            return FG_OK;
        }
    }
    const int rank = numeric_rank(&items[0]);
    const size_t *shape = rank > 0 ? items[0].shape : &list->length; /* unread at rank 0 */
    const size_t size = fg_shape_size(rank, shape);
    FG_TRY(check_rank(from, rank + 1));
    FG_TRY(fg_spend(from->context, 2.0 * (double)size * (double)list->length));
    double *numbers = FG_TAKE(from->arena, double, fg_multiply_sizes(size, list->length));
    FG_TRY(from->arena->status);
    for (size_t i = 0; i < list->length; i++) {
        if (rank > 0) {
            memcpy(numbers + i * size, items[i].numbers, size * sizeof *numbers);
        } else {
            numbers[i] = items[i].kind == FG_NULL ? NAN : items[i].number;
        }
    }
    *list = fg_stack(from->arena, numbers, list->length, rank, shape);
    return from->arena->status;
}

static fg_status convert_array(reader *from, const cJSON *array, fg_value *value) {
    if (!array->child) {
        return convert_nest(from, from->next_nest++, value);
    }
    fg_value *items = FG_TAKE(from->arena, fg_value, count_children(array));
    FG_TRY(from->arena->status);
    size_t count = 0;
    for (const cJSON *child = array->child; child; child = child->next, count++) {
        FG_TRY(fg_in_item(&from->context->error, count, convert(from, child, &items[count])));
    }
    *value = fg_list(items, count);
    return from->data ? stack_if_rectangular(from, value) : FG_OK;
}

static int compare_keys(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* Once sorted, a key need only be compared with the one before it. */
static fg_status check_distinct(const reader *from, const char **keys, size_t count) {
    const bool sort = count > FEW_KEYS;
    if (sort) {
        keys = fg_arena_copy(from->arena, keys, count, sizeof *keys);
        FG_TRY(from->arena->status);
        qsort(keys, count, sizeof *keys, compare_keys);
    }
    fg_error *error = &from->context->error;
    for (size_t i = 1; i < count; i++) {
        for (size_t j = sort ? i - 1 : 0; j < i; j++) {
            if (strcmp(keys[i], keys[j]) == 0) {
                fg_error_set(error, FG_MALFORMED, "the key \"%s\" appears twice", keys[i]);
                return fg_in_field(error, keys[i], FG_MALFORMED);
            }
        }
    }
    return FG_OK;
}

static fg_status convert_object(reader *from, const cJSON *object, fg_value *value) {
    const size_t count = count_children(object);
    fg_value *items = FG_TAKE(from->arena, fg_value, count);
    const char **keys = FG_TAKE(from->arena, const char *, count);
    FG_TRY(from->arena->status);
    size_t i = 0;
    for (const cJSON *child = object->child; child; child = child->next, i++) {
        keys[i] = fg_arena_text(from->arena, child->string, strlen(child->string));
        FG_TRY(from->arena->status);
        FG_TRY(fg_in_field(&from->context->error, keys[i], convert(from, child, &items[i])));
    }
    FG_TRY(check_distinct(from, keys, count));
    const fg_value record = {.kind = FG_RECORD, .length = count, .items = items, .keys = keys};
    if (from->data && wire_describes_array(&record)) {
        return wire_read_array(from->context, &record, from->data, from->data_length, from->arena,
                               value);
    }
    *value = record;
    return FG_OK;
}

static fg_status convert(reader *from, const cJSON *node, fg_value *value) {
    switch (node->type) {
    case cJSON_Array:
        return convert_array(from, node, value);
    case cJSON_Object:
        return convert_object(from, node, value);
    case cJSON_String:
        *value = fg_text(fg_arena_text(from->arena, node->valuestring, strlen(node->valuestring)));
        return from->arena->status;
    case cJSON_Number:
        *value = fg_number(node->valuedouble);
        return isfinite(node->valuedouble) ? FG_OK : refuse_overflow(&from->context->error);
    case cJSON_NULL:
        *value = fg_null();
        return FG_OK;
    default:
        *value = fg_boolean(cJSON_IsTrue(node));
        return FG_OK;
    }
}

static fg_status check_ending(const wire_outline *outline, size_t offset, fg_error *error) {
    /* The scan has refused every byte up to the space that is not white space. */
    while (offset < outline->length && outline->text[offset] <= ' ') {
        offset++;
    }
    return offset == outline->length
               ? FG_OK
               : wire_refuse_syntax(outline, offset, "more follows the value", error);
}

static fg_status parse_with(reader *from, const char *text, size_t length, fg_arena *scratch,
                            fg_value *document) {
    fg_error *error = &from->context->error;
    wire_outline outline;
    FG_TRY(wire_scan(from->context, text, length, scratch, &outline));
    FG_TRY(fg_spend(from->context, NS_PER_VALUE * (double)outline.values));
    size_t used;
    const cJSON *tree = wire_tree(scratch, outline.text, outline.length, &used);
    FG_TRY(scratch->status);
    if (!tree) {
        return wire_refuse_syntax(&outline, used,
                                  "a comma, colon, bracket or surrogate is missing or out of place",
                                  error);
    }
    FG_TRY(check_ending(&outline, used, error));
    from->next_nest = outline.nests;
    return convert(from, tree, document);
}

static fg_status parse(reader *from, const char *text, size_t length, fg_value *document) {
    static const char byte_order_mark[] = {'\xEF', '\xBB', '\xBF'};
    fg_context *context = from->context;
    if (length == 0) {
        return FG_FAIL(&context->error, FG_MALFORMED, "expected JSON, but the body is empty");
    }
    if (length >= sizeof byte_order_mark &&
        memcmp(text, byte_order_mark, sizeof byte_order_mark) == 0) {
        text += sizeof byte_order_mark;
        length -= sizeof byte_order_mark;
    }
    fg_arena scratch;
    fg_arena_init(&scratch, context);
    const fg_status status = parse_with(from, text, length, &scratch, document);
    fg_arena_free(&scratch);
    return status;
}

fg_status wire_parse_json(fg_context *context, const char *text, size_t length, fg_arena *arena,
                          fg_value *document) {
    reader from = {.context = context, .arena = arena};
    return parse(&from, text, length, document);
}

fg_status wire_parse_binary(fg_context *context, const char *body, size_t length,
                            size_t json_length, fg_arena *arena, fg_value *document) {
    if (json_length > length) {
        return FG_FAIL(&context->error, FG_MALFORMED,
                       "Inference-Header-Content-Length is %zu, but the body has only %zu bytes",
                       json_length, length);
    }
    reader from = {.context = context,
                   .arena = arena,
                   .data = json_length ? body + json_length : NULL,
                   .data_length = length - json_length};
    return parse(&from, body, json_length, document);
}
