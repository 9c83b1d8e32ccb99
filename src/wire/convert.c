/* The recursion here is bounded by WIRE_MAX_DEPTH. */
#include "wire/convert.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "formats/decimal.h"
#include "wire/array.h"

enum {
    NS_PER_NUMBER = 20,
    NUMBERS_AT_ONCE = 1 << 16,
    FEW_KEYS = 12, /* so few that comparing all pairs beats sorting */
};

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

static fg_status check_rank(const wire_converter *from, int rank) {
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

static fg_status convert_nest(const wire_converter *from, const wire_nest *nest, fg_value *tensor) {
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
    const size_t *shape =
        fg_arena_copy(from->arena, nest->shape, (size_t)nest->rank, sizeof *shape);
    FG_TRY(from->arena->status);
    *tensor = fg_tensor(numbers, nest->rank, shape);
    tensor->from_text = true;
    return FG_OK;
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
fg_status wire_finish_list(const wire_converter *from, fg_value *list) {
    if (!from->data.bytes) {
        return FG_OK;
    }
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

static fg_status convert_array(wire_converter *from, const cJSON *array, fg_value *value) {
    if (!array->child) {
        return convert_nest(from, from->next_nest++, value);
    }
    fg_value *items = FG_TAKE(from->arena, fg_value, count_children(array));
    FG_TRY(from->arena->status);
    size_t count = 0;
    for (const cJSON *child = array->child; child; child = child->next, count++) {
        FG_TRY(fg_in_item(&from->context->error, count, wire_convert(from, child, &items[count])));
    }
    *value = fg_list(items, count);
    return wire_finish_list(from, value);
}

static int compare_keys(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* Once sorted, a key need only be compared with the one before it. */
fg_status wire_check_distinct(const wire_converter *from, const char *const *keys, size_t count) {
    const bool sort = count > FEW_KEYS;
    if (sort) {
        const char **sorted = fg_arena_copy(from->scratch, keys, count, sizeof *keys);
        FG_TRY(from->scratch->status);
        qsort(sorted, count, sizeof *keys, compare_keys);
        keys = sorted;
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

static bool has_keys(const cJSON *object, size_t count, const wire_keys *known) {
    if (known->count != count || !known->keys) {
        return false;
    }
    const cJSON *child = object->child;
    for (size_t i = 0; child && strcmp(child->string, known->keys[i]) == 0; i++) {
        child = child->next;
    }
    return !child;
}

static fg_status convert_keys(wire_converter *from, const cJSON *object, fg_value *record) {
    for (const wire_keys *known = from->recent; known < from->recent + WIRE_RECENT_KEYS; known++) {
        if (has_keys(object, record->length, known)) {
            record->keys = known->keys;
            return FG_OK;
        }
    }
    const char **keys = FG_TAKE(from->arena, const char *, record->length);
    size_t i = 0;
    for (const cJSON *child = object->child; keys && child; child = child->next) {
        keys[i++] = fg_arena_text(from->arena, child->string, strlen(child->string));
    }
    FG_TRY(from->arena->status);
    record->keys = keys;
    from->recent[from->key_lists++ % WIRE_RECENT_KEYS] = (wire_keys){keys, record->length};
    return wire_check_distinct(from, keys, record->length);
}

static fg_status convert_object(wire_converter *from, const cJSON *object, fg_value *value) {
    const size_t count = count_children(object);
    fg_value *items = FG_TAKE(from->arena, fg_value, count);
    FG_TRY(from->arena->status);
    fg_value record = {.kind = FG_RECORD, .length = count, .items = items};
    FG_TRY(convert_keys(from, object, &record));
    for (const cJSON *child = object->child; child; child = child->next) {
        FG_TRY(
            fg_in_field(&from->context->error, child->string, wire_convert(from, child, items++)));
    }
    if (from->data.bytes && wire_describes_array(&record)) {
        return wire_read_array(from->context, &record, from->data, from->arena, value);
    }
    *value = record;
    return FG_OK;
}

fg_status wire_convert(wire_converter *from, const cJSON *node, fg_value *value) {
    if (cJSON_IsString(node)) {
        *value = fg_text(fg_arena_text(from->arena, node->valuestring, strlen(node->valuestring)));
        return from->arena->status;
    }
    if (cJSON_IsObject(node)) {
        return convert_object(from, node, value);
    }
    if (cJSON_IsArray(node)) {
        return convert_array(from, node, value);
    }
    if (cJSON_IsNumber(node)) {
        *value = fg_number(node->valuedouble);
        return isfinite(node->valuedouble) ? FG_OK : refuse_overflow(&from->context->error);
    }
    *value = cJSON_IsNull(node) ? fg_null() : fg_boolean(cJSON_IsTrue(node));
    return FG_OK;
}

void wire_change_arena(wire_converter *from, fg_arena *arena) {
    from->arena = arena;
    memset(from->recent, 0, sizeof from->recent);
}
