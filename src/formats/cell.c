#include "formats/cell.h"

#include <math.h>
#include <stdio.h>

#include "base/memory.h"
#include "formats/decimal.h"
#include "graph/revision.h"

static const char minus[] = "\u2212";

static bool is_missing(fg_span cell) {
    static const char *const markers[] = {"",     "NA",   "N/A",  "#N/A", "NaN",
                                          "<NA>", "null", "None", "?",    "*"};
    for (size_t i = 0; i < FG_LENGTH(markers); i++) {
        if (fg_span_is_any_case(cell, markers[i])) {
            return true;
        }
    }
    return false;
}

static bool parse_all(const char *text, size_t length, double *number) {
    return length > 0 && fg_decimal_parse(text, length, number) == length;
}

/* Whether the mark has one to three digits before it, not starting with 0, and three after it. */
static bool could_group_thousands(fg_span cell, const char *mark) {
    const char *first = cell.text + (cell.text[0] == '-' || cell.text[0] == '+');
    return mark > first && mark - first <= 3 && *first != '0' &&
           strspn(mark + 1, "0123456789") == 3 && mark[4] == '\0';
}

static void tally(fg_mark *seen, fg_span cell, const char *mark) {
    if (seen->line == 0) {
        seen->line = cell.line;
        snprintf(seen->example, sizeof seen->example, "%s", cell.text);
    }
    seen->surely_decimal = seen->surely_decimal || !could_group_thousands(cell, mark);
}

/* With a decimal comma, or with the minus sign that Nordic locales write in place of a hyphen. */
static bool read_localised(fg_cell_reader *reader, fg_span cell, double *number) {
    char plain[64];
    const bool negative = strncmp(cell.text, minus, strlen(minus)) == 0;
    const size_t length = (size_t)snprintf(plain, sizeof plain, "%s%s", negative ? "-" : "",
                                           cell.text + (negative ? strlen(minus) : 0));
    char *mark = strpbrk(plain, ".,");
    const bool has_comma = mark && *mark == ',';
    if (has_comma) {
        *mark = '.';
    }
    if (length >= sizeof plain || !parse_all(plain, length, number)) {
        return false;
    }
    if (mark) {
        *mark = has_comma ? ',' : '.';
        tally(has_comma ? &reader->comma : &reader->point, fg_span_of(plain, cell.line), mark);
    }
    return true;
}

static bool read_number(fg_cell_reader *reader, fg_span cell, double *number) {
    if (parse_all(cell.text, cell.length, number)) {
        const char *point = memchr(cell.text, '.', cell.length);
        if (point) {
            tally(&reader->point, cell, point);
        }
        return true;
    }
    return (cell.text[0] == minus[0] || strchr(cell.text, ',')) &&
           read_localised(reader, cell, number);
}

/* Spreadsheets and pandas rewrite true as TRUE, and 2 as 2.0. This finds the one label that the
 * cell could have been, by its letters, or by its value if `number` is not NaN; or else -1. */
static ptrdiff_t rewritten_label(const fg_variable *variable, fg_span cell, double number) {
    ptrdiff_t found = -1;
    for (size_t state = 0; state < variable->states; state++) {
        const char *label = variable->labels->items[state].text;
        double value;
        if (isnan(number) ? fg_span_is_any_case(cell, label)
                          : parse_all(label, strlen(label), &value) && value == number) {
            if (found >= 0) {
                return -1;
            }
            found = (ptrdiff_t)state;
        }
    }
    return found;
}

/* The engine has the last word on what is left: an index, a truth, or a mistake to explain. */
static fg_status read_as_document(fg_context *context, const fg_variable *variable, fg_span cell,
                                  double number, double *value) {
    const bool is_true = fg_span_is_any_case(cell, "true");
    const bool is_index = number >= 0 && !fg_has_numeric_labels(variable);
    const fg_value given = is_index                                        ? fg_number(number)
                           : is_true || fg_span_is_any_case(cell, "false") ? fg_boolean(is_true)
                                                                           : fg_text(cell.text);
    const fg_reference one = {.variable = variable->id, .single = true, .count = 1};
    fg_arena arena;
    fg_arena_init(&arena, context);
    const double *state;
    const fg_status status = fg_read_elements(context, variable, &one, &given, &arena, &state);
    *value = status == FG_OK ? *state : NAN;
    fg_arena_free(&arena);
    return fg_on_line(context, cell.line, status);
}

static fg_status read_state(fg_cell_reader *reader, const fg_variable *variable, fg_span cell,
                            double *value) {
    ptrdiff_t state = variable->labels ? fg_state_labelled(variable, cell.text) : -1;
    double number = NAN;
    if (state < 0 && cell.length > 0) {
        number = read_number(reader, cell, &number) ? number : NAN;
        FG_TRY(fg_spend(reader->context, variable->labels ? 20 * (double)variable->states : 0));
        state = variable->labels ? rewritten_label(variable, cell, number) : -1;
    }
    if (state >= 0 || (isnan(number) && is_missing(cell))) {
        *value = state >= 0 ? (double)state : NAN;
        return FG_OK;
    }
    return read_as_document(reader->context, variable, cell, number, value);
}

fg_status fg_cell_read(fg_cell_reader *reader, const fg_variable *variable, fg_span cell,
                       double *value) {
    if (variable->domain == FG_DISCRETE) {
        return read_state(reader, variable, cell, value);
    }
    if (read_number(reader, cell, value)) {
        return FG_OK;
    }
    *value = NAN;
    if (is_missing(cell)) {
        return FG_OK;
    }
    return FG_FAIL_AT(
        reader->context, cell.line, FG_INVALID,
        "\"%.*s\" is not a number for \"%s\"; write it like -1234.5, with no units or "
        "thousands separators, or leave the cell empty",
        FG_SPAN(cell), variable->name);
}

fg_status fg_cell_check_marks(const fg_cell_reader *reader, char delimiter) {
    if (reader->point.line > 0 && reader->comma.line > 0) {
        return FG_FAIL_AT(reader->context, reader->comma.line, FG_INVALID,
                          "%s has a comma, but %s on line %ld has a point; use one decimal mark "
                          "and no thousands separators",
                          reader->comma.example, reader->point.example, reader->point.line);
    }
    /* Semicolons are what spreadsheets write where the comma is the decimal mark. */
    const fg_mark *unusual = delimiter == ';' ? &reader->point : &reader->comma;
    if (unusual->line > 0 && !unusual->surely_decimal) {
        return FG_FAIL_AT(reader->context, unusual->line, FG_INVALID,
                          "%s could be a fraction or thousands; save the file with commas between "
                          "cells, decimal points and no thousands separators",
                          unusual->example);
    }
    return FG_OK;
}
