#include "formats/outline.h"

#include <assert.h>
#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/record.h"
#include "math/dense.h"

fg_outline fg_outline_in(fg_arena *arena, size_t variables, size_t factors) {
    return (fg_outline){.arena = arena,
                        .variables = {fg_build(arena, variables), FG_TAKE(arena, long, variables)},
                        .factors = {fg_build(arena, factors), FG_TAKE(arena, long, factors)},
                        .data = fg_build(arena, 0)};
}

void fg_outline_add(fg_declarations *declarations, const char *const *keys, const fg_value *values,
                    size_t count, long line) {
    fg_builder *list = &declarations->list;
    const fg_value record = fg_record_of(list->arena, keys, values, count);
    if (list->arena->status == FG_OK) {
        assert(list->length < list->capacity);
        declarations->lines[list->length] = line;
        fg_push(list, record);
    }
}

void fg_outline_discrete(fg_outline *outline, const char *name, fg_value states, long line) {
    static const char *const keys[] = {"name", "type", "states"};
    const fg_value values[] = {fg_text(name), fg_text("discrete"), states};
    fg_outline_add(&outline->variables, keys, values, FG_LENGTH(keys), line);
}

void fg_outline_table(fg_outline *outline, const char *child, const fg_value *given, fg_value probs,
                      long line) {
    static const char *const keys[] = {"name", "type", "of", "probs", "given"};
    const size_t parents = (size_t)probs.rank - 1;
    const fg_value values[] = {fg_text(child), fg_text("table"), fg_text(child), probs,
                               fg_list(given, parents)};
    fg_outline_add(&outline->factors, keys, values, FG_LENGTH(keys) - (parents == 0), line);
}

void fg_outline_potential(fg_outline *outline, const char *name, const fg_value *over,
                          fg_value values, long line) {
    static const char *const keys[] = {"name", "type", "over", "values"};
    const fg_value fields[] = {fg_text(name), fg_text("potential"),
                               fg_list(over, (size_t)values.rank), values};
    fg_outline_add(&outline->factors, keys, fields, FG_LENGTH(keys), line);
}

fg_status fg_outline_finish(fg_outline *outline, fg_imported *model) {
    fg_builder edit = fg_build(outline->arena, 3);
    fg_put(&edit, "variables", fg_built_list(&outline->variables.list));
    fg_put(&edit, "factors", fg_built_list(&outline->factors.list));
    if (outline->data.length > 0) {
        fg_put(&edit, "data", fg_built_record(&outline->data));
    }
    *model =
        (fg_imported){fg_built_record(&edit), outline->variables.lines, outline->factors.lines};
    return outline->arena->status;
}

/* The line of the declaration that the pointer leads into, if that is in this list; else 0. */
static long line_in(const char *pointer, const char *list, const long *lines) {
    const size_t length = strlen(list);
    if (!lines || strncmp(pointer, list, length) != 0) {
        return 0;
    }
    return lines[strtoul(pointer + length, NULL, 10)];
}

void fg_import_locate(const fg_imported *model, fg_error *error) {
    error->line = line_in(error->pointer, "/variables/", model->variable_lines) +
                  line_in(error->pointer, "/factors/", model->factor_lines);
    error->pointer[0] = '\0';
}

size_t fg_normalise_rows(double *table, size_t rows, size_t width, double tolerance) {
    for (size_t row = 0; row < rows; row++) {
        const double sum = fg_sum(width, table + row * width);
        if (!(sum > 0 && isfinite(sum) && fabs(sum - 1) <= tolerance)) {
            return row;
        }
    }
    for (double *row = table; row < table + rows * width; row += width) {
        const double sum = fg_sum(width, row);
        /* A row that is off by rounding alone keeps the digits that its author wrote. */
        const bool off = fabs(sum - 1) > (double)width * DBL_EPSILON;
        for (size_t i = 0; off && i < width; i++) {
            row[i] /= sum;
        }
    }
    return rows;
}
