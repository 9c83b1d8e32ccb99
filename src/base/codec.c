#include "base/codec.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "doubles are stored as they are held");

enum {
    TAG_NULL,
    TAG_FALSE,
    TAG_TRUE,
    TAG_NUMBER,
    TAG_TEXT,
    TAG_TENSOR,
    TAG_LIST,
    TAG_RECORD,
    TAG_NARROW,
    TAG_ALIKE,
    TAG_PACKED,
    TAG_FROM_TEXT = 16, /* is added to a tensor's */
};

/* Bounds the recursion, both ways, so that nothing is written that could not be read. */
enum { MAX_DEPTH = 256 };

enum { NARROWED_AT_ONCE = 1024 };

static size_t padding_after(size_t offset) {
    return -offset % sizeof(double);
}

static fg_status put_with_spills(fg_byte_sink *sink, const void *bytes, size_t length) {
    for (size_t done = 0; done < length;) {
        if (sink->buffered == sink->capacity) {
            FG_TRY(sink->spill(sink->user, sink->buffer, sink->buffered));
            sink->spilled += sink->buffered;
            sink->buffered = 0;
        }
        const size_t part = fg_min_size(length - done, sink->capacity - sink->buffered);
        memcpy(sink->buffer + sink->buffered, (const char *)bytes + done, part);
        sink->buffered += part;
        done += part;
    }
    return FG_OK;
}

static inline fg_status put_bytes(fg_byte_sink *sink, const void *bytes, size_t length) {
    if (length > sink->capacity - sink->buffered) {
        return put_with_spills(sink, bytes, length);
    }
    memcpy(sink->buffer + sink->buffered, bytes, length);
    sink->buffered += length;
    return FG_OK;
}

static fg_status put_byte(fg_byte_sink *sink, size_t byte) {
    return put_bytes(sink, &(unsigned char){(unsigned char)byte}, 1);
}

static fg_status put_count(fg_byte_sink *sink, size_t count) {
    for (; count >= 0x80; count >>= 7) {
        FG_TRY(put_byte(sink, count | 0x80));
    }
    return put_byte(sink, count);
}

static fg_status put_text(fg_byte_sink *sink, const char *text) {
    return put_bytes(sink, text, strlen(text) + 1);
}

static double widen(int8_t byte) {
    return byte == INT8_MIN ? NAN : (double)byte;
}

static uint64_t bits_of(double number) {
    uint64_t bits;
    memcpy(&bits, &number, sizeof bits);
    return bits;
}

/* To add this and take it off again rounds a small number to a whole one, in any vector unit. */
static const double ROUNDER = 0x1.8p52;

/* Whether bytes can stand for the numbers, as for nearly all discrete data. */
static bool is_narrow(const double *numbers, size_t count) {
    uint64_t lost = 0;
    for (size_t done = 0; done < count && !lost; done += NARROWED_AT_ONCE) {
        const size_t end = fg_min_size(count, done + NARROWED_AT_ONCE);
#pragma omp simd reduction(| : lost)
        for (size_t i = done; i < end; i++) {
            const double whole = numbers[i] + ROUNDER - ROUNDER;
            lost |= bits_of(fabs(whole) <= INT8_MAX ? whole : NAN) ^ bits_of(numbers[i]);
        }
    }
    return !lost;
}

static fg_status put_narrowed(fg_byte_sink *sink, const double *numbers, size_t count) {
    uint8_t bytes[NARROWED_AT_ONCE];
    for (size_t done = 0; done < count; done += sizeof bytes) {
        const size_t part = fg_min_size(count - done, sizeof bytes);
#pragma omp simd
        for (size_t i = 0; i < part; i++) {
            const double number = numbers[done + i];
            bytes[i] = (uint8_t)(int32_t)(number > INT8_MIN ? number : INT8_MIN);
        }
        FG_TRY(put_bytes(sink, bytes, part));
    }
    return FG_OK;
}

static fg_status put_aligned(fg_byte_sink *sink, const void *bytes, size_t length) {
    FG_TRY(put_bytes(sink, &(uint64_t){0}, padding_after(sink->spilled + sink->buffered)));
    return put_bytes(sink, bytes, length);
}

static fg_status put_tensor(fg_byte_sink *sink, const fg_value *tensor) {
    const size_t count = fg_shape_size(tensor->rank, tensor->shape);
    const bool narrowed = is_narrow(tensor->numbers, count);
    FG_TRY(put_byte(sink, (narrowed ? TAG_NARROW : TAG_TENSOR) +
                              (tensor->from_text ? TAG_FROM_TEXT : 0)));
    FG_TRY(put_count(sink, (size_t)tensor->rank));
    for (int axis = 0; axis < tensor->rank; axis++) {
        FG_TRY(put_count(sink, tensor->shape[axis]));
    }
    return narrowed ? put_narrowed(sink, tensor->numbers, count)
                    : put_aligned(sink, tensor->numbers, count * sizeof(double));
}

static fg_status put_value(fg_byte_sink *sink, const fg_value *value, int depth, fg_error *error);

/* To compare the keys' addresses finds those that one parser or one loop has made. */
static bool are_alike(const fg_value *a, const fg_value *b) {
    return a->kind == FG_RECORD && b->kind == FG_RECORD && a->length == b->length &&
           a->length > 0 && memcmp(a->keys, b->keys, a->length * sizeof *a->keys) == 0;
}

/* Each after its key, unless `keys` is NULL. */
static fg_status put_items(fg_byte_sink *sink, const fg_value *owner, const char *const *keys,
                           int depth, fg_error *error) {
    if (depth == MAX_DEPTH) {
        return FG_FAIL(error, FG_INVALID, "the document nests too deeply to be stored");
    }
    for (size_t i = 0; i < owner->length; i++) {
        const fg_value *item = &owner->items[i];
        FG_TRY(keys ? put_text(sink, keys[i]) : FG_OK);
        if (i > 0 && are_alike(item - 1, item)) {
            FG_TRY(put_byte(sink, TAG_ALIKE));
            FG_TRY(put_items(sink, item, NULL, depth + 1, error));
        } else {
            FG_TRY(put_value(sink, item, depth + 1, error));
        }
    }
    return FG_OK;
}

static fg_status put_value(fg_byte_sink *sink, const fg_value *value, int depth, fg_error *error) {
    switch (value->kind) {
    case FG_NULL:
        return put_byte(sink, TAG_NULL);
    case FG_BOOLEAN:
        return put_byte(sink, value->truth ? TAG_TRUE : TAG_FALSE);
    case FG_NUMBER:
        FG_TRY(put_byte(sink, TAG_NUMBER));
        return put_bytes(sink, &value->number, sizeof value->number);
    case FG_TEXT:
        FG_TRY(put_byte(sink, TAG_TEXT));
        return put_text(sink, value->text);
    case FG_TENSOR:
        return put_tensor(sink, value);
    case FG_PACKED:
        FG_TRY(put_byte(sink, TAG_PACKED));
        FG_TRY(put_count(sink, value->length));
        FG_TRY(put_count(sink, value->byte_count));
        return put_aligned(sink, value->bytes, value->byte_count);
    case FG_LIST:
    case FG_RECORD:
        break;
    }
    FG_TRY(put_byte(sink, value->kind == FG_LIST ? TAG_LIST : TAG_RECORD));
    FG_TRY(put_count(sink, value->length));
    return put_items(sink, value, value->kind == FG_LIST ? NULL : value->keys, depth, error);
}

fg_status fg_encode(const fg_value *document, fg_byte_sink *sink, fg_error *error) {
    return put_value(sink, document, 0, error);
}

typedef struct {
    const char *bytes;
    size_t length, at;
    fg_arena *arena;
} source;

static fg_status get_value(source *from, int depth, const fg_value *before, fg_value *value);

static fg_status expect(const source *from, bool holds) {
    return holds ? FG_OK
                 : FG_FAIL(from->arena->error, FG_STORAGE,
                           "it is damaged: a document cannot be read at byte %zu", from->at);
}

static fg_status get_bytes(source *from, size_t length, const char **bytes) {
    FG_TRY(expect(from, length <= from->length - from->at));
    *bytes = from->bytes + from->at;
    from->at += length;
    return FG_OK;
}

static fg_status get_count(source *from, size_t most, size_t *count) {
    *count = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
        const char *byte = NULL;
        FG_TRY(get_bytes(from, 1, &byte));
        *count |= (size_t)(*byte & 0x7F) << shift;
        if (!(*byte & 0x80)) {
            return expect(from, *count <= most);
        }
    }
    return expect(from, false);
}

static fg_status get_text(source *from, const char **text) {
    return get_bytes(from, strnlen(from->bytes + from->at, from->length - from->at) + 1, text);
}

static fg_status get_aligned(source *from, size_t length, const char **bytes) {
    FG_TRY(get_bytes(from, padding_after(from->at), bytes));
    return get_bytes(from, length, bytes);
}

static fg_status get_doubles(source *from, size_t count, const double **numbers) {
    const char *bytes = NULL;
    FG_TRY(get_aligned(from, fg_multiply_sizes(count, sizeof(double)), &bytes));
    *numbers = (const double *)bytes;
    return FG_OK;
}

static fg_status get_widened(source *from, size_t count, const double **numbers) {
    const char *bytes = NULL;
    FG_TRY(get_bytes(from, count, &bytes));
    double *widened = FG_TAKE(from->arena, double, count);
    FG_TRY(from->arena->status);
    for (size_t i = 0; i < count; i++) {
        widened[i] = widen((int8_t)bytes[i]);
    }
    *numbers = widened;
    return FG_OK;
}

static fg_status get_tensor(source *from, int tag, fg_value *tensor) {
    const bool narrowed = tag % TAG_FROM_TEXT == TAG_NARROW;
    size_t rank = 0;
    FG_TRY(get_count(from, FG_MAX_RANK, &rank));
    FG_TRY(expect(from, rank > 0));
    size_t *shape = FG_TAKE(from->arena, size_t, rank);
    FG_TRY(from->arena->status);
    for (size_t axis = 0; axis < rank; axis++) {
        FG_TRY(get_count(from, SIZE_MAX, &shape[axis]));
    }
    const size_t count = fg_shape_size((int)rank, shape);
    const double *numbers = NULL;
    FG_TRY(narrowed ? get_widened(from, count, &numbers) : get_doubles(from, count, &numbers));
    *tensor = fg_tensor(numbers, (int)rank, shape);
    tensor->from_text = tag >= TAG_FROM_TEXT;
    return FG_OK;
}

/* Its batches are checked as they are read. */
static fg_status get_packed(source *from, fg_value *packed) {
    *packed = (fg_value){.kind = FG_PACKED};
    FG_TRY(get_count(from, from->length - from->at, &packed->length));
    FG_TRY(get_count(from, SIZE_MAX, &packed->byte_count));
    return get_aligned(from, packed->byte_count, &packed->bytes);
}

/* Fills in the items of an owner that has its length. Each comes after its key, unless `keys` is
 * NULL. */
static fg_status get_items(source *from, int depth, const char **keys, fg_value *owner) {
    FG_TRY(expect(from, depth < MAX_DEPTH));
    fg_value *items = FG_TAKE(from->arena, fg_value, owner->length);
    FG_TRY(from->arena->status);
    for (size_t i = 0; i < owner->length; i++) {
        FG_TRY(keys ? get_text(from, &keys[i]) : FG_OK);
        FG_TRY(get_value(from, depth + 1, i > 0 ? &items[i - 1] : NULL, &items[i]));
    }
    owner->items = items;
    return FG_OK;
}

static fg_status get_container(source *from, fg_kind kind, int depth, fg_value *value) {
    size_t length = 0;
    FG_TRY(get_count(from, from->length - from->at, &length));
    const char **keys = kind == FG_RECORD ? FG_TAKE(from->arena, const char *, length) : NULL;
    *value = (fg_value){.kind = kind, .length = length, .keys = keys};
    return get_items(from, depth, keys, value);
}

static fg_status get_alike(source *from, int depth, const fg_value *before, fg_value *record) {
    if (!before || before->kind != FG_RECORD) {
        return expect(from, false);
    }
    *record = *before;
    return get_items(from, depth, NULL, record);
}

/* `before` is the item before this one, or NULL. */
static fg_status get_value(source *from, int depth, const fg_value *before, fg_value *value) {
    const char *bytes = NULL;
    FG_TRY(get_bytes(from, 1, &bytes));
    switch (*bytes) {
    case TAG_NULL:
        *value = fg_null();
        return FG_OK;
    case TAG_FALSE:
    case TAG_TRUE:
        *value = fg_boolean(*bytes == TAG_TRUE);
        return FG_OK;
    case TAG_NUMBER:
        FG_TRY(get_bytes(from, sizeof value->number, &bytes));
        *value = fg_number(0);
        memcpy(&value->number, bytes, sizeof value->number);
        return FG_OK;
    case TAG_TEXT:
        *value = fg_text(NULL);
        return get_text(from, &value->text);
    case TAG_TENSOR:
    case TAG_NARROW:
    case TAG_TENSOR + TAG_FROM_TEXT:
    case TAG_NARROW + TAG_FROM_TEXT:
        return get_tensor(from, *bytes, value);
    case TAG_PACKED:
        return get_packed(from, value);
    case TAG_LIST:
        return get_container(from, FG_LIST, depth, value);
    case TAG_RECORD:
        return get_container(from, FG_RECORD, depth, value);
    case TAG_ALIKE:
        return get_alike(from, depth, before, value);
    default:
        return expect(from, false);
    }
}

fg_status fg_decode(const char *bytes, size_t length, fg_arena *arena, fg_value *document) {
    source from = {.bytes = bytes, .length = length, .arena = arena};
    FG_TRY(get_value(&from, 0, NULL, document));
    return expect(&from, from.at == length);
}

fg_status fg_decode_batch(const fg_value *packed, size_t *at, fg_arena *arena, fg_value *list) {
    source from = {packed->bytes, packed->byte_count, *at, arena};
    FG_TRY(get_value(&from, 0, NULL, list));
    *at = from.at;
    return expect(&from, list->kind == FG_LIST);
}
