/* The grammar of formulas, by recursive descent:
 *
 *     sum     = product (("+" | "-") product)*
 *     product = signed (("*" | "/" | "@") signed)*
 *     signed  = ("-" | "+") signed | indexed (("^" | "**") signed)?
 *     indexed = atom ("[" range ("," range)? "]")*
 *     range   = name | integer | integer? ":" integer?
 *     atom    = number | name | name "(" sum ("," sum)* ")" | "(" sum ")" | "[" sum ("," sum)* "]"
 *
 * The first failure sticks in the tape's status, and everything after it does nothing. */
#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "math/formula/tape.h"

typedef struct {
    fg_formula_tape *tape;
    fg_resolver *resolve;
    void *user;
    const char *at;
    const char *blamed; /* where the first failure was */
} parser;

static fg_expression parse_sum(parser *from);

static bool failed(const parser *from) {
    return from->tape->status != FG_OK;
}

/* Puts a failure that has just happened down to this place in the text. */
static fg_expression located(parser *from, const char *place, fg_expression value) {
    from->blamed = failed(from) && !from->blamed ? place : from->blamed;
    return value;
}

static char peek(parser *from) {
    from->at += strspn(from->at, " \t\r\n");
    return *from->at;
}

static bool accept(parser *from, char token) {
    const bool there = !failed(from) && peek(from) == token;
    from->at += there;
    return there;
}

static void expect(parser *from, char token) {
    if (!accept(from, token)) {
        located(from, from->at, fg_tape_fail(from->tape, "expected \"%c\"", token));
    }
}

static bool is_letter(char c) {
    return isalpha((unsigned char)c) || c == '_' || (unsigned char)c >= 0x80;
}

static const char *end_of_name(const char *at) {
    while (is_letter(*at) || isdigit((unsigned char)*at) || *at == '.') {
        at++;
    }
    return at;
}

const char *fg_formula_next_name(const char *text, size_t *length, size_t *subscript) {
    for (parser from = {.at = text}; *from.at != '\0';) {
        const char *start = from.at;
        from.at = end_of_name(start); /* or of a number, up to the sign of its exponent */
        *length = (size_t)(from.at - start);
        if (is_letter(*start) && peek(&from) != '(') {
            *subscript = *from.at == '[' ? strcspn(start + *length, "]") + 1 : 0;
            return start;
        }
        from.at += *length == 0;
    }
    return NULL;
}

/* Sums separated by commas, up to the closing bracket. NULL after a failure. */
static fg_expression *parse_list(parser *from, char closing, size_t *count) {
    fg_expression *items = NULL;
    size_t capacity = 0;
    *count = 0;
    do {
        const fg_expression item = parse_sum(from);
        items = fg_arena_grow(from->tape->arena, items, &capacity, *count + 1, sizeof item);
        if (!items) {
            from->tape->status = from->tape->arena->status;
            return NULL;
        }
        items[(*count)++] = item;
    } while (accept(from, ','));
    expect(from, closing);
    return failed(from) ? NULL : items;
}

static fg_expression look_up(parser *from, const char *name) {
    fg_formula_tape *tape = from->tape;
    const size_t length = peek(from) == '[' ? strcspn(from->at, "]") : 0;
    const char *subscript = length > 0 && from->at[length] == ']'
                                ? fg_arena_text(tape->arena, from->at, length + 1)
                                : NULL;
    bool took_subscript = false;
    fg_expression value;
    fg_status status = tape->arena->status;
    if (status == FG_OK) {
        status = from->resolve(from->user, name, subscript, &took_subscript, &value);
    }
    if (status == FG_NOT_FOUND) {
        return strcmp(name, "pi") == 0
                   ? fg_tape_number(tape, M_PI)
                   : fg_tape_fail(tape, "\"%.80s\" is neither a variable nor bound by `with`",
                                  name);
    }
    tape->status = status;
    from->at += took_subscript ? length + 1 : 0;
    return status == FG_OK ? value : fg_tape_number(tape, 0);
}

static fg_expression parse_name(parser *from) {
    fg_formula_tape *tape = from->tape;
    const char *start = from->at;
    from->at = end_of_name(start);
    const char *name = fg_arena_text(tape->arena, start, (size_t)(from->at - start));
    if (!name) {
        tape->status = tape->arena->status;
        return fg_tape_number(tape, 0);
    }
    if (!accept(from, '(')) {
        return located(from, start, look_up(from, name));
    }
    size_t count;
    const fg_expression *arguments = parse_list(from, ')', &count);
    return arguments ? located(from, start, fg_tape_call(tape, name, arguments, count))
                     : fg_tape_number(tape, 0);
}

static fg_expression parse_atom(parser *from) {
    fg_formula_tape *tape = from->tape;
    const char first = peek(from);
    const char *start = from->at;
    if (accept(from, '(')) {
        const fg_expression inner = parse_sum(from);
        expect(from, ')');
        return inner;
    }
    if (accept(from, '[')) {
        size_t count;
        const fg_expression *items = parse_list(from, ']', &count);
        return items ? located(from, start, fg_tape_stack(tape, items, count))
                     : fg_tape_number(tape, 0);
    }
    if (is_letter(first) && !failed(from)) {
        return parse_name(from);
    }
    char *end = (char *)start;
    const double number = isdigit((unsigned char)first) || first == '.' ? strtod(start, &end) : NAN;
    if (end == start || !isfinite(number)) {
        return located(from, start,
                       fg_tape_fail(tape, "expected a finite number, a name or a bracket"));
    }
    from->at = end;
    return fg_tape_number(tape, number);
}

/* A whole number, counted from the end if negative; `otherwise` if there is none. */
static long parse_index(parser *from, long length, long otherwise) {
    char *end;
    const long index = strtol(from->at, &end, 10);
    const bool given = end != from->at;
    from->at = end;
    return !given ? otherwise : index < 0 ? index + length : index;
}

/* Moves *axis on if the range keeps it. */
static fg_expression parse_range(parser *from, fg_expression value, int *axis) {
    peek(from);
    const char *place = from->at;
    if (*axis >= value.rank) {
        return located(from, place, fg_tape_fail(from->tape, "there is no axis left to index"));
    }
    if (is_letter(*place)) {
        return located(from, place, fg_tape_pick(from->tape, value, *axis, parse_name(from)));
    }
    const long length = (long)value.shape[*axis];
    const long start = parse_index(from, length, 0);
    const bool has_start = from->at != place;
    const bool drop = !accept(from, ':');
    const long stop = drop ? start + (start < length) : parse_index(from, length, length);
    if ((drop && !has_start) || start < 0 || start >= stop || stop > length) {
        return located(from, place,
                       fg_tape_fail(from->tape,
                                    "expected a whole index or range within %ld components",
                                    length));
    }
    value = fg_tape_slice(from->tape, value, *axis, (size_t)start, (size_t)stop, drop);
    *axis += !drop;
    return value;
}

static fg_expression parse_indexed(parser *from) {
    fg_expression value = parse_atom(from);
    while (accept(from, '[')) {
        int axis = 0;
        do {
            value = parse_range(from, value, &axis);
        } while (accept(from, ','));
        expect(from, ']');
    }
    return value;
}

static bool accept_power(parser *from) {
    if (peek(from) == '*' && from->at[1] == '*') {
        from->at++;
        return accept(from, '*');
    }
    return accept(from, '^');
}

static fg_expression parse_signed(parser *from) {
    fg_formula_tape *tape = from->tape;
    if (tape->depth >= FG_MAX_FORMULA_DEPTH) {
        return located(from, from->at,
                       fg_tape_fail(tape, "it is nested over %d deep", FG_MAX_FORMULA_DEPTH));
    }
    tape->depth++;
    fg_expression value;
    if (accept(from, '-')) {
        value = parse_signed(from);
        value = fg_tape_binary(tape, FG_OP_MULTIPLY, fg_tape_number(tape, -1), value);
    } else if (accept(from, '+')) {
        value = parse_signed(from);
    } else {
        value = parse_indexed(from);
        const char *place = from->at;
        if (accept_power(from)) {
            value =
                located(from, place, fg_tape_binary(tape, FG_OP_POWER, value, parse_signed(from)));
        }
    }
    tape->depth--;
    return value;
}

static fg_expression parse_product(parser *from) {
    fg_expression value = parse_signed(from);
    while (accept(from, '*') || accept(from, '/') || accept(from, '@')) {
        const char *place = from->at - 1;
        const fg_expression other = parse_signed(from);
        value =
            located(from, place,
                    *place == '@'
                        ? fg_tape_matmul(from->tape, value, other)
                        : fg_tape_binary(from->tape, *place == '*' ? FG_OP_MULTIPLY : FG_OP_DIVIDE,
                                         value, other));
    }
    return value;
}

static fg_expression parse_sum(parser *from) {
    fg_expression value = parse_product(from);
    while (accept(from, '+') || accept(from, '-')) {
        const char *place = from->at - 1;
        const fg_expression other = parse_product(from);
        value = located(
            from, place,
            fg_tape_binary(from->tape, *place == '+' ? FG_OP_ADD : FG_OP_SUBTRACT, value, other));
    }
    return value;
}

fg_status fg_formula_parse(fg_formula_tape *tape, const char *text, fg_resolver *resolve,
                           void *user, fg_expression *out) {
    parser from = {.tape = tape, .resolve = resolve, .user = user, .at = text};
    *out = parse_sum(&from);
    if (peek(&from) != '\0') {
        located(&from, from.at, fg_tape_fail(tape, "expected an operator"));
    }
    if (tape->status != FG_INVALID || !from.blamed) {
        return tape->status;
    }
    size_t character = 1;
    for (const char *at = text; at < from.blamed; at++) {
        character += (*at & 0xC0) != 0x80;
    }
    fg_error *error = &tape->context->error;
    return FG_FAIL(error, FG_INVALID, "at character %zu of the formula (\"%.20s\"): %s", character,
                   *from.blamed ? from.blamed : "the end", error->detail);
}
