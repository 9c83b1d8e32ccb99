#include "formats/scanner.h"

#include <math.h>
#include <strings.h>

#include "base/memory.h"
#include "base/utf8.h"
#include "formats/decimal.h"

enum { PAID_AT_ONCE = 64 << 10, WORK_PER_BYTE = 8 };

bool fg_span_is_any_case(fg_span span, const char *text) {
    return strlen(text) == span.length && strncasecmp(span.text, text, span.length) == 0;
}

fg_status fg_span_keep(fg_context *context, fg_span span, fg_arena *arena, const char **text) {
    for (size_t at = 0; at < span.length;) {
        const size_t bytes = fg_utf8_character(span.text + at, span.length - at);
        if (bytes == 0 || span.text[at] == '\0') {
            const fg_span before = {span.text, at, span.line};
            return FG_FAIL_AT(context, span.line, FG_MALFORMED,
                              "the byte 0x%02X after \"%.*s\" is not text; save the file as UTF-8",
                              (unsigned char)span.text[at], FG_SPAN(before));
        }
        at += bytes;
    }
    *text = fg_arena_text(arena, span.text, span.length);
    return arena->status;
}

static void add_word_ends(fg_scanner *scanner, const char *marks) {
    for (const unsigned char *mark = (const unsigned char *)marks; *mark != '\0'; mark++) {
        scanner->ends_word[*mark / 64] |= (uint64_t)1 << *mark % 64;
    }
}

fg_scanner fg_scan(fg_context *context, fg_span text, const fg_syntax *syntax) {
    fg_scanner scanner = {context,   syntax,           text.text, text.text + text.length,
                          text.line, .paid = text.text};
    add_word_ends(&scanner, " \t\n\v\f\r");
    add_word_ends(&scanner, syntax->punctuation);
    return scanner;
}

fg_status fg_scan_pay(fg_scanner *scanner) {
    if (scanner->at < scanner->paid) {
        return FG_OK;
    }
    const char *until = scanner->at + fg_min_size(PAID_AT_ONCE, scanner->end - scanner->at);
    const double bytes = (double)(until - scanner->paid);
    scanner->paid = until;
    return fg_spend(scanner->context, WORK_PER_BYTE * bytes);
}

/* Passes one character. A line ends with LF, CRLF or a lone CR. */
static void advance(fg_scanner *scanner) {
    const char c = *scanner->at++;
    scanner->line +=
        c == '\n' || (c == '\r' && (scanner->at == scanner->end || *scanner->at != '\n'));
}

/* A block comment that never ends is left where it is, for the caller to trip over. */
static bool skip_comment(fg_scanner *scanner) {
    if (scanner->at[0] != '/' || scanner->at[1] != '*') {
        while (scanner->at < scanner->end && *scanner->at != '\n' && *scanner->at != '\r') {
            scanner->at++;
        }
        return true;
    }
    const char *close = memmem(scanner->at + 2, (size_t)(scanner->end - scanner->at) - 2, "*/", 2);
    while (close && scanner->at < close + 2) {
        advance(scanner);
    }
    return close != NULL;
}

bool fg_scan_skip(fg_scanner *scanner) {
    while (scanner->at < scanner->end) {
        if (fg_is_space(*scanner->at)) {
            advance(scanner);
        } else if (!fg_scan_at_comment(scanner) || !skip_comment(scanner)) {
            return true;
        }
    }
    return false;
}

fg_status fg_scan_expect(fg_scanner *scanner, char c) {
    const char what[] = {'"', c, '"', '\0'};
    return fg_scan_take(scanner, c) ? FG_OK : fg_scan_unexpected(scanner, what);
}

static inline bool at_boundary(const fg_scanner *scanner) {
    if (scanner->at == scanner->end) {
        return true;
    }
    const unsigned char c = (unsigned char)*scanner->at;
    return (scanner->ends_word[c / 64] >> c % 64 & 1) || fg_scan_at_comment(scanner);
}

fg_span fg_scan_word(fg_scanner *scanner) {
    const bool more = fg_scan_more(scanner);
    const char *start = scanner->at;
    if (more && at_boundary(scanner)) {
        scanner->at++;
    } else {
        while (!at_boundary(scanner)) {
            scanner->at++;
        }
    }
    return (fg_span){start, (size_t)(scanner->at - start), scanner->line};
}

bool fg_scan_take_word(fg_scanner *scanner, const char *word) {
    fg_scan_more(scanner);
    fg_scanner ahead = *scanner;
    const bool seen = fg_span_is_any_case(fg_scan_word(&ahead), word);
    if (seen) {
        *scanner = ahead;
    }
    return seen;
}

static fg_status unescape(fg_arena *arena, fg_span *text) {
    char *plain = FG_TAKE(arena, char, text->length);
    FG_TRY(arena->status);
    size_t length = 0;
    for (size_t i = 0; i < text->length; i++) {
        const bool escapes =
            text->text[i] == '\\' && (text->text[i + 1] == '"' || text->text[i + 1] == '\\');
        i += escapes;
        plain[length++] = text->text[i];
    }
    *text = (fg_span){plain, length, text->line};
    return FG_OK;
}

fg_status fg_scan_quoted(fg_scanner *scanner, fg_arena *arena, fg_span *text) {
    FG_TRY(fg_scan_expect(scanner, '"'));
    *text = (fg_span){scanner->at, 0, scanner->line};
    bool escapes = false;
    while (scanner->at < scanner->end && *scanner->at != '"') {
        if (*scanner->at == '\\' && scanner->end - scanner->at > 1) {
            escapes = true;
            scanner->at++;
        }
        advance(scanner);
    }
    if (scanner->at == scanner->end) {
        return FG_FAIL_AT(scanner->context, text->line, FG_MALFORMED,
                          "a quotation mark on this line is never closed");
    }
    text->length = (size_t)(scanner->at++ - text->text);
    return escapes ? unescape(arena, text) : FG_OK;
}

/* Reads a number if the next word is one from `least` to `most`. */
static fg_status scan_within(fg_scanner *scanner, const char *what, double least, double most,
                             bool whole, double *number) {
    FG_TRY(fg_scan_pay(scanner));
    fg_scan_more(scanner);
    const char *start = scanner->at;
    scanner->at += fg_decimal_parse(start, (size_t)(scanner->end - start), number);
    if (scanner->at > start && at_boundary(scanner) && *number >= least && *number <= most &&
        (!whole || *number == floor(*number))) {
        return FG_OK;
    }
    scanner->at = start;
    return fg_scan_unexpected(scanner, what);
}

fg_status fg_scan_number(fg_scanner *scanner, const char *what, double *number) {
    return scan_within(scanner, what, -INFINITY, INFINITY, false, number);
}

fg_status fg_scan_weight(fg_scanner *scanner, const char *what, double *weight) {
    return scan_within(scanner, what, 0, INFINITY, false, weight);
}

fg_status fg_scan_count(fg_scanner *scanner, const char *what, size_t least, size_t most,
                        size_t *count) {
    double number = 0;
    const fg_status status = scan_within(scanner, what, (double)least, (double)most, true, &number);
    if (status == FG_MALFORMED) {
        return FG_FAIL_AT(scanner->context, scanner->line, FG_MALFORMED,
                          "%s; it must be a whole number from %zu to %zu",
                          scanner->context->error.detail, least, most);
    }
    FG_TRY(status);
    *count = (size_t)number;
    return FG_OK;
}

fg_status fg_scan_unexpected(fg_scanner *scanner, const char *what) {
    const fg_span word = fg_scan_word(scanner);
    if (word.length == 0) {
        return FG_FAIL_AT(scanner->context, word.line, FG_MALFORMED,
                          "expected %s, but there is nothing more", what);
    }
    const bool looks_spaced = memmem(word.text, word.length, "\u00A0", strlen("\u00A0"));
    return FG_FAIL_AT(scanner->context, word.line, FG_MALFORMED,
                      "expected %s, but found \"%.*s\"%s", what, FG_SPAN(word),
                      looks_spaced ? ", which has a no-break space" : "");
}

fg_status fg_scan_finish(fg_scanner *scanner, const char *what) {
    return fg_scan_more(scanner) ? fg_scan_unexpected(scanner, what) : FG_OK;
}

size_t fg_scan_room(const fg_scanner *scanner) {
    return (size_t)(scanner->end - scanner->at) / 2 + 1;
}
