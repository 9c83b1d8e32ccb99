#include "wire/scan.h"

#include <ctype.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "base/growth.h"
#include "base/utf8.h"
#include "wire/json.h"

enum { NS_PER_BYTE = 2, MARK_LENGTH = sizeof "[]" - 1, MANY_VALUES = 1000 };

enum { LONGEST_CJSON_NUMBER = 63 }; /* in characters; it would stop there, and refuse the rest */

typedef struct {
    wire_container container;
    size_t values_before;
} opening;

/* A function named scan_... moves `at` past a token and returns NULL, or stops at a fault and says
 * what it is. One named skip_... returns whether it found its token. */
typedef struct {
    const char *start, *at, *end;
    opening *open; /* one for each level of depth */
    int depth;
    int lists_ahead; /* of the next opening brackets, this many are known to start no nest */
    size_t values;
    fg_arena *arena;
    wire_nest *nests;
    size_t nest_count, nest_capacity;
    size_t saved; /* the bytes by which the outline so far is shorter than the text */
    wire_container *large;
    size_t large_count, large_capacity;
} scanner;

static inline void pass_space(scanner *scan) {
    const char *at = scan->at;
    while (at < scan->end && *at <= ' ' &&
           (*at == ' ' || *at == '\n' || *at == '\t' || *at == '\r')) {
        at++;
    }
    scan->at = at;
}

static inline bool skip_byte(scanner *scan, char byte) {
    const bool found = scan->at < scan->end && *scan->at == byte;
    scan->at += found;
    return found;
}

static inline bool skip_word(scanner *scan, const char *word) {
    const size_t length = strlen(word);
    const bool found =
        (size_t)(scan->end - scan->at) >= length && memcmp(scan->at, word, length) == 0;
    scan->at += found ? length : 0;
    return found;
}

/* Whether each of these eight bytes is from 0x30 to 0x39. */
static inline bool are_digits(const char *text) {
    const uint64_t each = 0x0101010101010101;
    uint64_t bytes;
    memcpy(&bytes, text, sizeof bytes);
    return (bytes & 0xF0 * each) == '0' * each && ((bytes + 6 * each) & 0xF0 * each) == '0' * each;
}

static inline bool skip_digits(scanner *scan) {
    const char *start = scan->at;
    const char *at = start;
    while (scan->end - at >= 8 && are_digits(at)) {
        at += 8;
    }
    while (at < scan->end && *at >= '0' && *at <= '9') {
        at++;
    }
    scan->at = at;
    return at > start;
}

static const char *scan_number(scanner *scan) {
    skip_byte(scan, '-');
    if (skip_byte(scan, '0')) {
        if (skip_digits(scan)) {
            return "a number may not have a leading zero";
        }
    } else if (!skip_digits(scan)) {
        return "a digit must follow the minus sign; JSON has no -Infinity";
    }
    if (skip_byte(scan, '.') && !skip_digits(scan)) {
        return "a digit must follow the decimal point";
    }
    if (skip_byte(scan, 'e') || skip_byte(scan, 'E')) {
        if (!skip_byte(scan, '+')) {
            skip_byte(scan, '-');
        }
        if (!skip_digits(scan)) {
            return "the exponent needs a digit";
        }
    }
    return NULL;
}

static const char *scan_escape(scanner *scan) {
    if (skip_word(scan, "u0000")) {
        return "text may not contain \\u0000";
    }
    if (!skip_byte(scan, 'u')) {
        if (scan->at == scan->end || *scan->at == '\0' || !strchr("\"\\/bfnrt", *scan->at)) {
            return "unknown escape; write a backslash as \\\\";
        }
        scan->at++;
        return NULL;
    }
    for (int i = 0; i < 4; i++, scan->at++) {
        if (scan->at == scan->end || !isxdigit((unsigned char)*scan->at)) {
            return "four hexadecimal digits must follow \\u";
        }
    }
    return NULL;
}

static const char *scan_character(scanner *scan) {
    if (scan->at == scan->end) {
        return "the text has no closing quote";
    }
    if (skip_byte(scan, '\\')) {
        return scan_escape(scan);
    }
    if ((unsigned char)*scan->at < ' ') {
        return "a control character in text must be escaped";
    }
    const size_t length = fg_utf8_character(scan->at, (size_t)(scan->end - scan->at));
    scan->at += length;
    return length ? NULL : "the text is not UTF-8";
}

static void pass_plain_ascii(scanner *scan) {
    const char *at = scan->at;
    while (at < scan->end && (signed char)*at >= ' ' && *at != '"' && *at != '\\') {
        at++;
    }
    scan->at = at;
}

static const char *scan_string(scanner *scan) {
    for (pass_plain_ascii(scan); !skip_byte(scan, '"'); pass_plain_ascii(scan)) {
        const char *fault = scan_character(scan);
        if (fault) {
            return fault;
        }
    }
    return NULL;
}

/* An axis of the shape is 0 until the first list along it has ended, and sets its length. */
static bool skip_nest(scanner *scan, int rank, size_t *shape) {
    if (!skip_byte(scan, '[')) {
        return false;
    }
    size_t count = 0;
    do {
        pass_space(scan);
        const bool found = rank > 1 ? skip_nest(scan, rank - 1, shape + 1)
                                    : skip_word(scan, "null") || !scan_number(scan);
        if (!found) {
            return false;
        }
        pass_space(scan);
    } while (++count != *shape && skip_byte(scan, ','));
    if ((*shape > 0 && count != *shape) || !skip_byte(scan, ']')) {
        return false;
    }
    *shape = count;
    return true;
}

/* By how much the outline is the shorter for this nest. */
static size_t saving(const wire_nest *nest) {
    return (size_t)(nest->end - nest->start) - MARK_LENGTH;
}

static void add_nest(scanner *scan, const char *start, int rank, const size_t *shape) {
    const wire_nest nest = {start, scan->at, rank,
                            fg_arena_copy(scan->arena, shape, (size_t)rank, sizeof *shape)};
    scan->nests = fg_arena_regrow(scan->arena, scan->nests, &scan->nest_capacity,
                                  scan->nest_count + 1, sizeof nest);
    if (scan->nests) {
        scan->nests[scan->nest_count++] = nest;
        scan->saved += saving(&nest);
    }
}

/* At an opening bracket, with room for one more level. Moves on only if a nest starts here. */
static bool take_nest(scanner *scan) {
    const char *start = scan->at;
    size_t shape[WIRE_MAX_DEPTH];
    int rank = 0;
    for (; scan->depth + rank < WIRE_MAX_DEPTH && skip_byte(scan, '['); pass_space(scan)) {
        shape[rank++] = 0;
    }
    if (rank > 1 || !skip_byte(scan, ']')) {
        scan->at = start;
        if (!skip_nest(scan, rank, shape)) {
            /* A first item that was left open is no nest either, and need not be read again. */
            while (scan->lists_ahead + 2 < rank && shape[scan->lists_ahead + 1] == 0) {
                scan->lists_ahead++;
            }
            scan->at = start;
            return false;
        }
    }
    add_nest(scan, start, rank, shape);
    return true;
}

static const char *scan_opening(scanner *scan) {
    if (scan->depth == WIRE_MAX_DEPTH) {
        return "arrays and objects nest too deeply";
    }
    if (scan->lists_ahead > 0) {
        scan->lists_ahead--;
    } else if (*scan->at == '[' && take_nest(scan)) {
        return NULL;
    }
    const size_t offset = (size_t)(scan->at++ - scan->start) - scan->saved;
    scan->open[scan->depth++] = (opening){{offset, .length = 1}, scan->values};
    return NULL;
}

static void close_container(scanner *scan) {
    const opening *closed = &scan->open[--scan->depth];
    if (scan->values - closed->values_before < MANY_VALUES) {
        return;
    }
    scan->large = fg_arena_grow(scan->arena, scan->large, &scan->large_capacity,
                                scan->large_count + 1, sizeof *scan->large);
    if (scan->large) {
        scan->large[scan->large_count++] = closed->container;
    }
}

/* Whether it is in its place is for the parser to say. */
static bool skip_punctuation(scanner *scan) {
    const char mark = *scan->at;
    const bool closes = mark == ']' || mark == '}';
    if (!closes && mark != ',' && mark != ':') {
        return false;
    }
    if (closes && scan->depth > 0) {
        close_container(scan);
    } else if (mark == ',' && scan->depth > 0) {
        scan->open[scan->depth - 1].container.length++;
    }
    scan->at++;
    return true;
}

static const char *scan_lone_number(scanner *scan) {
    const char *start = scan->at;
    const char *fault = scan_number(scan);
    if (!fault && scan->at - start > LONGEST_CJSON_NUMBER) {
        add_nest(scan, start, 0, NULL);
    }
    return fault;
}

static const char *scan_value(scanner *scan) {
    const char first = *scan->at;
    scan->values++;
    if (skip_byte(scan, '"')) {
        return scan_string(scan);
    }
    if (first == '-' || (first >= '0' && first <= '9')) {
        return scan_lone_number(scan);
    }
    if (first == '[' || first == '{') {
        return scan_opening(scan);
    }
    if (skip_word(scan, "null") || skip_word(scan, "true") || skip_word(scan, "false")) {
        return NULL;
    }
    return first == 'N' || first == 'I'
               ? "JSON has no NaN, None or Infinity; write a missing value as null"
               : "unexpected character; text and keys need double quotes";
}

static const char *scan_text(scanner *scan) {
    for (pass_space(scan); scan->at < scan->end; pass_space(scan)) {
        const char *fault = skip_punctuation(scan) ? NULL : scan_value(scan);
        if (fault) {
            return fault;
        }
    }
    if (scan->values == 0) {
        return "there is no value";
    }
    return scan->depth > 0 ? "an array or object is still open at the end" : NULL;
}

static fg_status cut_out_nests(const scanner *scan, wire_outline *outline) {
    outline->nests = scan->nests;
    outline->nest_count = scan->nest_count;
    outline->length -= scan->saved;
    char *next = FG_TAKE(scan->arena, char, outline->length);
    FG_TRY(scan->arena->status);
    outline->text = next;
    const char *rest = outline->source;
    for (size_t i = 0; i < scan->nest_count; i++) {
        next = mempcpy(next, rest, (size_t)(scan->nests[i].start - rest));
        next = mempcpy(next, "[]", MARK_LENGTH);
        rest = scan->nests[i].end;
    }
    memcpy(next, rest, (size_t)(scan->end - rest));
    return FG_OK;
}

static int by_offset(const void *a, const void *b) {
    const size_t left = ((const wire_container *)a)->offset;
    const size_t right = ((const wire_container *)b)->offset;
    return (left > right) - (left < right);
}

fg_status wire_scan(fg_context *context, const char *text, size_t length, fg_arena *arena,
                    wire_outline *outline) {
    FG_TRY(fg_spend(context, NS_PER_BYTE * (double)length));
    opening open[WIRE_MAX_DEPTH];
    scanner scan = {.start = text, .at = text, .end = text + length, .open = open, .arena = arena};
    const char *fault = scan_text(&scan);
    FG_TRY(arena->status);
    *outline =
        (wire_outline){.text = text, .length = length, .values = scan.values, .source = text};
    if (fault) {
        return wire_refuse_syntax(outline, (size_t)(scan.at - text), fault, &context->error);
    }
    if (scan.large_count > 0) {
        qsort(scan.large, scan.large_count, sizeof *scan.large, by_offset);
    }
    outline->large = scan.large;
    outline->large_count = scan.large_count;
    return scan.nest_count > 0 ? cut_out_nests(&scan, outline) : FG_OK;
}

fg_status wire_refuse_syntax(const wire_outline *outline, size_t offset, const char *fault,
                             fg_error *error) {
    const char *place = outline->source + offset;
    for (size_t i = 0; i < outline->nest_count && outline->nests[i].start < place; i++) {
        place += saving(&outline->nests[i]);
    }
    long line = 1;
    long column = 1;
    for (const char *at = outline->source; at < place; at++) {
        const bool starts_character = ((unsigned char)*at & 0xC0) != 0x80;
        line += *at == '\n';
        column = *at == '\n' ? 1 : column + starts_character;
    }
    fg_error_set(error, FG_MALFORMED, "invalid JSON at line %ld, column %ld: %s", line, column,
                 fault);
    error->line = line;
    return FG_MALFORMED;
}
