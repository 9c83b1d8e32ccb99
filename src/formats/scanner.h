/* A cursor over a text file that counts lines and skips the format's comments. It never reads past
 * the end, needs no NUL, and announces its work to the context as it advances. */
#ifndef FG_FORMATS_SCANNER_H
#define FG_FORMATS_SCANNER_H

#include <stdint.h>
#include <string.h>

#include "factord/formats.h"

/* A stretch of a file, and the line that it starts on. */
typedef struct {
    const char *text;
    size_t length;
    long line;
} fg_span;

/* The arguments for "%.*s". */
#define FG_SPAN(span) (int)((span).length < 80 ? (span).length : 80), (span).text

static inline bool fg_span_is(fg_span span, const char *text) {
    size_t same = 0;
    while (same < span.length && text[same] != '\0' && text[same] == span.text[same]) {
        same++;
    }
    return same == span.length && text[same] == '\0';
}

static inline fg_span fg_span_of(const char *text, long line) {
    return (fg_span){text, strlen(text), line};
}

static inline fg_span fg_whole_file(fg_file file) {
    return (fg_span){file.bytes, file.size, 1};
}

static inline bool fg_is_space(char c) {
    return c == ' ' || (c >= '\t' && c <= '\r');
}

bool fg_span_is_any_case(fg_span span, const char *text);

static inline fg_span fg_span_trimmed(fg_span span) {
    while (span.length > 0 && fg_is_space(span.text[0])) {
        span.text++;
        span.length--;
    }
    while (span.length > 0 && fg_is_space(span.text[span.length - 1])) {
        span.length--;
    }
    return span;
}

/* FG_FAIL for a line of a file. */
#define FG_FAIL_AT(context, at, status, ...)                                                       \
    (fg_error_set(&(context)->error, status, __VA_ARGS__), (context)->error.line = (at), (status))

/* Gives the line to an error that came from elsewhere, unless status is FG_OK, and returns that. */
static inline fg_status fg_on_line(fg_context *context, long line, fg_status status) {
    if (status != FG_OK) {
        context->error.line = line;
        context->error.pointer[0] = '\0';
    }
    return status;
}

/* A copy with a NUL. Refuses what is not UTF-8. */
fg_status fg_span_keep(fg_context *context, fg_span span, fg_arena *arena, const char **text);

typedef struct {
    char comment;            /* starts one that ends with the line; '/' for both of C's; or 0 */
    const char *punctuation; /* characters that are words by themselves */
} fg_syntax;

typedef struct {
    fg_context *context;
    const fg_syntax *syntax;
    const char *at, *end;
    long line;
    const char *paid;      /* the work up to here has been announced */
    uint64_t ends_word[4]; /* a bit for each character: the spaces and the punctuation */
} fg_scanner;

fg_scanner fg_scan(fg_context *context, fg_span text, const fg_syntax *syntax);

/* Announces the work of the text ahead. Loops that read no numbers call this in each turn. */
fg_status fg_scan_pay(fg_scanner *scanner);

/* Whether a comment starts at the cursor, which is not at the end. */
static inline bool fg_scan_at_comment(const fg_scanner *scanner) {
    const char *at = scanner->at;
    return *at == scanner->syntax->comment && *at != '\0' &&
           (*at != '/' || (scanner->end - at > 1 && (at[1] == '/' || at[1] == '*')));
}

/* All that follow first skip spaces and comments. */

/* Whether there is more to read. The second is the first with its commonest cases inline. */
bool fg_scan_skip(fg_scanner *scanner);

static inline bool fg_scan_more(fg_scanner *scanner) {
    scanner->at += scanner->at < scanner->end && *scanner->at == ' ';
    return (scanner->at != scanner->end && *scanner->at > ' ' &&
            *scanner->at != scanner->syntax->comment) ||
           fg_scan_skip(scanner);
}

/* Whether this character is next; `take` also passes it, and `expect` refuses any other. */
static inline bool fg_scan_sees(fg_scanner *scanner, char c) {
    return fg_scan_more(scanner) && *scanner->at == c;
}

static inline bool fg_scan_take(fg_scanner *scanner, char c) {
    const bool seen = fg_scan_sees(scanner, c);
    scanner->at += seen;
    return seen;
}

fg_status fg_scan_expect(fg_scanner *scanner, char c);

/* Up to the next space, comment or punctuation. Empty only at the end. */
fg_span fg_scan_word(fg_scanner *scanner);
bool fg_scan_take_word(fg_scanner *scanner, const char *word);

/* The inside of a string in double quotes, in which a backslash escapes the next character.
 * Borrows from the file, or from the arena if it had escapes. */
fg_status fg_scan_quoted(fg_scanner *scanner, fg_arena *arena, fg_span *text);

/* `what` names the thing wanted, such as "a probability". A weight is not negative. */
fg_status fg_scan_number(fg_scanner *scanner, const char *what, double *number);
fg_status fg_scan_weight(fg_scanner *scanner, const char *what, double *weight);
fg_status fg_scan_count(fg_scanner *scanner, const char *what, size_t least, size_t most,
                        size_t *count);

/* Refuses the next word as FG_MALFORMED. */
fg_status fg_scan_unexpected(fg_scanner *scanner, const char *what);

/* Refuses all but the end of the text. */
fg_status fg_scan_finish(fg_scanner *scanner, const char *what);

/* The most numbers that the rest of the text could hold. */
size_t fg_scan_room(const fg_scanner *scanner);

#endif
