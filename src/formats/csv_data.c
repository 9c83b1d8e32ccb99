/* Reads CSV as data, whose rows are the elements of arrays, or as cases, one to a row.
 *
 * A row with nothing in it may be a gap in the layout or a row of missing values. For data, the
 * arrays' length decides. Among cases it counts if it has cells and is not at the end. */
#include <math.h>

#include "base/growth.h"
#include "formats/catalogue.h"
#include "formats/cell.h"
#include "formats/heading.h"
#include "formats/sheet.h"
#include "graph/revision.h"
#include "math/dense.h"

typedef enum { BLANK_LINE, EMPTY_CELLS, FILLED } row_kind;

/* A whole file, as numbers. A row has those of each target in turn. */
typedef struct {
    fg_context *context;
    fg_arena *arena; /* scratch */
    fg_csv_heading heading;
    fg_cell_reader cells;
    size_t width;
    double *numbers;
    unsigned char *kinds;
    size_t rows, number_capacity, kind_capacity;
    size_t filled;    /* how many rows are FILLED */
    size_t last_used; /* the rows up to and including the last of those */
    long last_line;
} table;

static fg_status classify(const table *in, const fg_sheet *sheet, row_kind *kind) {
    *kind = sheet->cell_count == 0 ? BLANK_LINE : EMPTY_CELLS;
    for (size_t i = 0; i < sheet->cell_count; i++) {
        if (sheet->cells[i].length == 0) {
            continue;
        }
        if (i >= in->heading.width || in->heading.unnamed[i]) {
            return FG_FAIL_AT(in->context, sheet->line, FG_INVALID,
                              "\"%.*s\" is in column %zu, which has no name on line %ld",
                              FG_SPAN(sheet->cells[i]), i + 1, in->heading.line);
        }
        *kind = FILLED;
    }
    return FG_OK;
}

static fg_status read_target(table *in, const fg_sheet *sheet, const fg_target *target,
                             double *numbers) {
    const fg_variable *variable = target->variable;
    for (size_t i = 0; i < variable->size; i++) {
        if (target->columns[i] >= sheet->cell_count) {
            return FG_FAIL_AT(in->context, sheet->line, FG_INVALID,
                              "this row has %zu cells, and so none for \"%s\" in column %zu",
                              sheet->cell_count, target->key, target->columns[i] + 1);
        }
        FG_TRY(fg_cell_read(&in->cells, variable, sheet->cells[target->columns[i]], &numbers[i]));
    }
    const bool checked = variable->domain == FG_DISCRETE || variable->domain == FG_REAL;
    return checked ? FG_OK
                   : fg_on_line(in->context, sheet->line,
                                fg_check_domain(in->context, variable, numbers, 1, true));
}

static fg_status read_row(table *in, const fg_sheet *sheet) {
    row_kind kind;
    FG_TRY(classify(in, sheet, &kind));
    if (kind == BLANK_LINE && in->heading.width > 1) {
        return FG_OK;
    }
    in->numbers = fg_arena_regrow(in->arena, in->numbers, &in->number_capacity, in->rows + 1,
                                  in->width * sizeof(double));
    in->kinds = fg_arena_regrow(in->arena, in->kinds, &in->kind_capacity, in->rows + 1, 1);
    FG_TRY(in->arena->status);
    double *numbers = in->numbers + in->rows * in->width;
    in->kinds[in->rows++] = kind;
    if (kind != FILLED) {
        fg_fill(in->width, NAN, numbers);
        return fg_spend(in->context, (double)in->width);
    }
    for (size_t t = 0; t < in->heading.target_count; t++) {
        FG_TRY(read_target(in, sheet, &in->heading.targets[t], numbers));
        numbers += in->heading.targets[t].variable->size;
    }
    in->filled++;
    in->last_used = in->rows;
    in->last_line = sheet->line;
    return FG_OK;
}

static fg_status read_rows(table *in, fg_file file) {
    fg_sheet sheet;
    fg_sheet_open(&sheet, in->context, file, in->heading.delimiter);
    fg_status status = FG_OK;
    while (status == FG_OK && fg_sheet_more(&sheet)) {
        status = fg_sheet_next(&sheet);
        if (status == FG_OK && sheet.line > in->heading.line) {
            status = read_row(in, &sheet);
        }
    }
    fg_sheet_close(&sheet);
    FG_TRY(status);
    if (in->rows == 0) {
        return FG_FAIL_AT(in->context, in->heading.line, FG_INVALID,
                          "there are no rows below the column names");
    }
    return fg_cell_check_marks(&in->cells, in->heading.delimiter);
}

static fg_status gather_target(const table *in, const fg_target *target, size_t offset,
                               fg_arena *arena, fg_builder *data) {
    const size_t count = target->reference.count;
    const size_t size = target->variable->size;
    const bool gaps_are_layout = in->filled == count;
    if (!gaps_are_layout && (in->last_used > count || in->rows < count)) {
        return FG_FAIL_AT(in->context, in->last_line, FG_INVALID,
                          "the file has %zu rows of data, but \"%s\" takes %zu; %s", in->filled,
                          target->key, count,
                          target->reference.single ? "send several rows to infer or train, as cases"
                                                   : "head the column with a slice that fits");
    }
    FG_TRY(fg_spend(in->context, 20 * (double)in->rows));
    double *numbers = FG_TAKE(arena, double, count *size);
    FG_TRY(arena->status);
    for (size_t row = 0, kept = 0; kept < count; row++) {
        if (!gaps_are_layout || in->kinds[row] == FILLED) {
            memcpy(numbers + kept++ * size, in->numbers + row * in->width + offset,
                   size * sizeof *numbers);
        }
    }
    fg_put(data, target->key,
           fg_elements_value(arena, target->variable, &target->reference, numbers));
    return arena->status;
}

static fg_status as_data(const table *in, fg_arena *arena, fg_value *document) {
    fg_builder data = fg_build(arena, in->heading.target_count);
    for (size_t t = 0, offset = 0; t < in->heading.target_count; t++) {
        FG_TRY(gather_target(in, &in->heading.targets[t], offset, arena, &data));
        offset += in->heading.targets[t].variable->size;
    }
    *document = fg_built_record(&data);
    return FG_OK;
}

/* A missing value is left out, as null would hide the graph's own data. */
static fg_value case_of(const table *in, size_t row, fg_arena *arena) {
    const double *numbers =
        fg_arena_copy(arena, in->numbers + row * in->width, in->width, sizeof(double));
    fg_builder data = fg_build(arena, in->heading.target_count);
    for (size_t t = 0; numbers && t < in->heading.target_count; t++) {
        const fg_target *target = &in->heading.targets[t];
        const size_t size = target->variable->size;
        if (fg_count_nan(size, numbers) < size) {
            fg_put(&data, target->key,
                   fg_elements_value(arena, target->variable, &target->reference, numbers));
        }
        numbers += size;
    }
    return fg_built_record(&data);
}

static fg_status as_cases(const table *in, fg_arena *arena, fg_value *document) {
    for (size_t t = 0; t < in->heading.target_count; t++) {
        const fg_target *target = &in->heading.targets[t];
        if (target->reference.count != 1) {
            return FG_FAIL_AT(in->context, in->heading.line, FG_INVALID,
                              "each row is a case, so a column is one element, such as \"%s[0]\"; "
                              "clamp takes whole arrays",
                              target->variable->name);
        }
    }
    fg_builder cases = fg_build(arena, in->last_used);
    for (size_t row = 0; row < in->last_used; row++) {
        FG_TRY(fg_spend(in->context, 50 * (double)in->width));
        if (in->kinds[row] != BLANK_LINE) {
            fg_push(&cases, case_of(in, row, arena));
        }
    }
    *document = fg_built_list(&cases);
    return arena->status;
}

typedef fg_status shaper(const table *in, fg_arena *arena, fg_value *document);

static fg_status read_csv(fg_context *context, const fg_graph *graph, fg_file file,
                          fg_columns columns, shaper *shape, fg_arena *arena, fg_value *document) {
    table in = {.context = context, .cells = {.context = context}};
    FG_TRY(fg_csv_heading_find(context, graph, file, columns, arena, &in.heading));
    for (size_t t = 0; t < in.heading.target_count; t++) {
        in.width += in.heading.targets[t].variable->size;
    }
    in.last_line = in.heading.line;
    fg_arena scratch;
    fg_arena_init(&scratch, context);
    in.arena = &scratch;
    fg_status status = read_rows(&in, file);
    if (status == FG_OK) {
        status = shape(&in, arena, document);
    }
    fg_arena_free(&scratch);
    return status;
}

fg_status fg_read_csv_data(fg_context *context, const fg_graph *graph, fg_file file,
                           fg_columns columns, fg_arena *arena, fg_value *document) {
    return read_csv(context, graph, file, columns, as_data, arena, document);
}

fg_status fg_read_csv_cases(fg_context *context, const fg_graph *graph, fg_file file,
                            fg_columns columns, fg_arena *arena, fg_value *document) {
    return read_csv(context, graph, file, columns, as_cases, arena, document);
}
