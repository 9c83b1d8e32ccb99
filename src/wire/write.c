#include "wire/write.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/digits.h"
#include "base/memory.h"
#include "base/utf8.h"
#include "formats/decimal.h"

enum {
    FIRST_CHUNK = 1024,
    LARGEST_CHUNK = 1 << 20,
    LEAST_BORROWED = 8192, /* bytes: a smaller tensor is cheaper to copy than to send alone */
    NS_PER_BYTE = 4,
};

/* Output, gathered in chunks that double in size. The work of filling a chunk is announced when it
 * is taken. After a failure, which `status` keeps, writing does nothing. */
typedef struct {
    fg_context *context;
    fg_arena *arena; /* NULL if there is only the chunk that it was given */
    fg_status status;
    wire_segment *segments;
    size_t count, capacity;
    size_t length;            /* of the segments */
    char *start, *next, *end; /* the open segment, and the free rest of its chunk */
} stream;

static void add_segment(stream *out, const void *bytes, size_t length) {
    if (out->status != FG_OK || length == 0) {
        return;
    }
    out->segments = fg_arena_grow(out->arena, out->segments, &out->capacity, out->count + 1,
                                  sizeof *out->segments);
    out->status = out->arena->status;
    if (out->status == FG_OK) {
        out->segments[out->count++] = (wire_segment){bytes, length};
        out->length += length;
    }
}

static void close_segment(stream *out) {
    add_segment(out, out->start, (size_t)(out->next - out->start));
    out->start = out->next;
}

static size_t stream_length(const stream *out) {
    return out->length + (size_t)(out->next - out->start);
}

static bool open_chunk(stream *out, size_t needed) {
    if (!out->arena) {
        out->status = FG_TOO_LARGE;
        return false;
    }
    close_segment(out);
    const size_t size = fg_max_size(needed, fg_min_size(FIRST_CHUNK + out->length, LARGEST_CHUNK));
    if (out->status == FG_OK) {
        out->status = fg_spend(out->context, NS_PER_BYTE * (double)size);
    }
    char *chunk = NULL;
    if (out->status == FG_OK) {
        chunk = FG_TAKE(out->arena, char, size);
        out->status = out->arena->status;
    }
    out->start = out->next = chunk;
    out->end = chunk ? chunk + size : NULL;
    return chunk != NULL;
}

static inline bool make_room(stream *out, size_t needed) {
    return (size_t)(out->end - out->next) >= needed || open_chunk(out, needed);
}

static inline void put_bytes(stream *out, const void *bytes, size_t length) {
    if (length > 0 && make_room(out, length)) {
        out->next = mempcpy(out->next, bytes, length);
    }
}

static inline void put(stream *out, const char *text) {
    put_bytes(out, text, strlen(text));
}

static inline void put_comma_before(stream *out, size_t index) {
    if (index > 0) {
        put(out, ",");
    }
}

static void put_whole(stream *out, int64_t whole) {
    char text[FG_DECIMAL_ROOM];
    char *const end = text + sizeof text;
    char *start = fg_digits_before(end, (uint64_t)llabs(whole));
    if (whole < 0) {
        *--start = '-';
    }
    put_bytes(out, start, (size_t)(end - start));
}

/* Clients tell integers from reals by their spelling: 1e+05 is no count, and -0 loses its sign. */
static void put_number(stream *out, double number) {
    if (!isfinite(number)) {
        put(out, "null");
    } else if (number == 0 && signbit(number)) {
        put(out, "-0.0");
    } else if (fabs(number) <= 0x1p53 && (double)(int64_t)number == number) {
        put_whole(out, (int64_t)number);
    } else if (make_room(out, FG_DECIMAL_ROOM)) {
        out->next += fg_decimal_print(number, out->next);
    }
}

/* By byte: whether it is ASCII that needs no escape. */
static const bool plain_ascii[256] = {
    [' ' ... '"' - 1] = true,
    ['"' + 1 ... '\\' - 1] = true,
    ['\\' + 1 ... 0x7F] = true,
};

/* Copies as much plain ASCII as the open chunk takes, and returns the rest of the text. Most texts
 * are so short that finding their end first would cost more than copying them. */
static const char *put_plain_ascii(stream *out, const char *text) {
    char *next = out->next;
    for (const char *end = out->end; next != end && plain_ascii[(unsigned char)*text];) {
        *next++ = *text++;
    }
    out->next = next;
    return text;
}

static void put_escape(stream *out, unsigned char byte) {
    static const char hex[] = "0123456789abcdef";
    if (byte < ' ') {
        put(out, (const char[]){'\\', 'u', '0', '0', hex[byte >> 4], hex[byte & 15], '\0'});
    } else if (byte < 0x80) {
        put(out, (const char[]){'\\', (char)byte, '\0'});
    } else {
        put(out, "\\ufffd");
    }
}

/* Returns the rest of the text. */
static const char *put_character(stream *out, const char *text) {
    const unsigned char lead = (unsigned char)*text;
    const size_t length = lead < 0x80 ? plain_ascii[lead] : fg_utf8_character(text, SIZE_MAX);
    if (length == 0) {
        put_escape(out, lead);
        return text + 1;
    }
    put_bytes(out, text, length);
    return text + length;
}

static void put_text(stream *out, const char *text) {
    put(out, "\"");
    while (*(text = put_plain_ascii(out, text))) {
        text = put_character(out, text);
    }
    put(out, "\"");
}

/* Returns the end of the numbers that it wrote. */
static const double *put_nest(stream *out, const double *numbers, int rank, const size_t *shape) {
    put(out, "[");
    for (size_t i = 0; i < shape[0] && out->status == FG_OK; i++) {
        put_comma_before(out, i);
        if (rank > 1) {
            numbers = put_nest(out, numbers, rank - 1, shape + 1);
        } else {
            put_number(out, *numbers++);
        }
    }
    put(out, "]");
    return numbers;
}

static void put_raw_array(stream *json, stream *data, const fg_value *tensor) {
    put(json, "{\"dtype\":\"f64\",\"shape\":[");
    for (size_t axis = 0; axis < (size_t)tensor->rank; axis++) {
        put_comma_before(json, axis);
        put_number(json, (double)tensor->shape[axis]);
    }
    put(json, "],\"offset\":");
    put_number(json, (double)stream_length(data));
    put(json, "}");

    const size_t bytes = fg_shape_size(tensor->rank, tensor->shape) * sizeof(double);
    if (bytes < LEAST_BORROWED) {
        put_bytes(data, tensor->numbers, bytes);
    } else {
        close_segment(data);
        add_segment(data, tensor->numbers, bytes);
    }
}

/* Tensors go to `data`, unless that is NULL. */
static void put_value(stream *json, stream *data, const fg_value *value) {
    switch (value->kind) {
    case FG_NULL:
    case FG_PACKED: /* is in no reply */
        put(json, "null");
        break;
    case FG_BOOLEAN:
        put(json, value->truth ? "true" : "false");
        break;
    case FG_NUMBER:
        put_number(json, value->number);
        break;
    case FG_TEXT:
        put_text(json, value->text);
        break;
    case FG_TENSOR:
        if (data) {
            put_raw_array(json, data, value);
        } else {
            put_nest(json, value->numbers, value->rank, value->shape);
        }
        break;
    case FG_LIST:
    case FG_RECORD:
        put_bytes(json, value->kind == FG_LIST ? "[" : "{", 1);
        for (size_t i = 0; i < value->length && json->status == FG_OK; i++) {
            put_comma_before(json, i);
            if (value->kind == FG_RECORD) {
                put_text(json, value->keys[i]);
                put(json, ":");
            }
            put_value(json, data, &value->items[i]);
        }
        put_bytes(json, value->kind == FG_LIST ? "]" : "}", 1);
        break;
    }
}

fg_status wire_write_json(fg_context *context, const fg_value *document, fg_arena *arena,
                          wire_body *body) {
    stream json = {.context = context, .arena = arena};
    put_value(&json, NULL, document);
    close_segment(&json);
    FG_TRY(json.status);
    *body = (wire_body){json.segments, json.count, json.length, json.length};
    return FG_OK;
}

size_t wire_print_json(const fg_value *document, char *text, size_t room) {
    stream json = {0};
    json.start = json.next = text;
    json.end = text + room;
    put_value(&json, NULL, document);
    return json.status == FG_OK ? stream_length(&json) : 0;
}

fg_status wire_write_binary(fg_context *context, const fg_value *document, fg_arena *arena,
                            wire_body *body) {
    stream out = {.context = context, .arena = arena};
    stream data = out;
    put_value(&out, &data, document);
    put_bytes(&out, "       ", -stream_length(&out) % sizeof(double));
    close_segment(&out);
    close_segment(&data);
    FG_TRY(data.status);

    const size_t json_length = out.length;
    for (size_t i = 0; i < data.count; i++) {
        add_segment(&out, data.segments[i].bytes, data.segments[i].length);
    }
    FG_TRY(out.status);
    *body = (wire_body){out.segments, out.count, out.length, json_length};
    return FG_OK;
}

char *wire_join(fg_arena *arena, const wire_body *body) {
    char *text = FG_TAKE(arena, char, body->length + 1);
    if (text) {
        char *next = text;
        for (size_t i = 0; i < body->count; i++) {
            next = mempcpy(next, body->segments[i].bytes, body->segments[i].length);
        }
        *next = '\0';
    }
    return text;
}
