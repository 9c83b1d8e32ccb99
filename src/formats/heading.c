#include "formats/heading.h"

#include <ctype.h>
#include <stdlib.h>

#include "base/memory.h"
#include "formats/sheet.h"
#include "formats/symbols.h"

enum { ROWS_SEARCHED = 32 };
enum { FOLDED_NAMES, CHOSEN_COLUMNS, TARGETS }; /* scopes of the symbols */

typedef struct {
    fg_context *context;
    const fg_graph *graph;
    fg_columns chosen;
    fg_arena *arena;
    fg_symbols symbols;
    const char **folded; /* by the number of a folded name: its variable's, or NULL if several's */
} reader;

/* A column's name, understood. */
typedef struct {
    const char *key; /* NULL if it is no reference */
    fg_reference reference;
    size_t component;
} meaning;

static fg_span fold(fg_arena *arena, const char *text) {
    const size_t length = strlen(text);
    char *folded = fg_arena_text(arena, text, length);
    for (size_t i = 0; folded && i < length; i++) {
        folded[i] = (char)tolower((unsigned char)folded[i]);
    }
    return fg_span_of(folded ? folded : "", 0);
}

static fg_status index_names(reader *in) {
    const size_t count = fg_variable_slots(in->graph);
    FG_TRY(fg_spend(in->context, 100 * (double)(count + in->chosen.count)));
    in->folded = FG_TAKE(in->arena, const char *, count);
    for (size_t id = 0; id < count && in->arena->status == FG_OK; id++) {
        in->folded[id] = fg_variable_at(in->graph, id)->name;
        const fg_span name = fold(in->arena, in->folded[id]);
        const size_t twin = fg_symbol_find(&in->symbols, FOLDED_NAMES, name);
        if (twin == FG_NO_SYMBOL) {
            FG_TRY(fg_symbol_add(&in->symbols, FOLDED_NAMES, name, id));
        } else {
            in->folded[twin] = NULL;
        }
    }
    for (size_t i = 0; i < in->chosen.count; i++) {
        const fg_span name = fold(in->arena, in->chosen.names[i]);
        if (fg_symbol_find(&in->symbols, CHOSEN_COLUMNS, name) == FG_NO_SYMBOL) {
            FG_TRY(fg_symbol_add(&in->symbols, CHOSEN_COLUMNS, name, i));
        }
    }
    return in->arena->status;
}

static fg_status read_reference(reader *in, const char *text, meaning *column) {
    const size_t id = fg_symbol_find(&in->symbols, FOLDED_NAMES, fold(in->arena, text));
    const fg_value key = fg_text(id != FG_NO_SYMBOL && in->folded[id] ? in->folded[id] : text);
    FG_TRY(fg_spend(in->context, 500));
    const fg_status status =
        fg_reference_read(in->context, in->graph, &key, in->arena, &column->reference);
    column->key = status == FG_OK ? fg_arena_text(in->arena, key.text, strlen(key.text)) : NULL;
    return status == FG_INVALID || status == FG_OK ? in->arena->status : status;
}

/* Where there is no key, the context's error says why. */
static fg_status understand(reader *in, fg_span name, meaning *column) {
    *column = (meaning){0};
    FG_TRY(read_reference(in, name.text, column));
    const char *dot = strrchr(name.text, '.');
    if (column->key || !dot || dot[1] == '\0' || dot[1 + strspn(dot + 1, "0123456789")] != '\0') {
        return FG_OK;
    }
    const char *stem = fg_arena_text(in->arena, name.text, (size_t)(dot - name.text));
    FG_TRY(in->arena->status);
    column->component = strtoul(dot + 1, NULL, 10);
    return read_reference(in, stem, column);
}

static size_t choice_of(reader *in, const char *name) {
    return fg_symbol_find(&in->symbols, CHOSEN_COLUMNS, fold(in->arena, name));
}

/* Rows rank by how many variables they name; with none, by whether they are the first with text. */
typedef struct {
    size_t names;
    char delimiter;
    long line;
} candidate;

/* Variables may be named 0, 1, 2, ..., but below a row with a name such cells are data. */
static fg_status search_rows(reader *in, fg_sheet *sheet, candidate *best) {
    bool below_a_name = false;
    for (size_t row = 0; row < ROWS_SEARCHED && fg_sheet_more(sheet); row++) {
        FG_TRY(fg_sheet_next(sheet));
        candidate this = {0, (char)csv_get_delim(&sheet->parser), sheet->line};
        for (size_t i = 0; i < sheet->cell_count; i++) {
            meaning column;
            FG_TRY(understand(in, sheet->cells[i], &column));
            this.names += column.key && !(below_a_name && isdigit((unsigned char)*column.key));
        }
        below_a_name |= this.names > 0;
        if (this.names > best->names || (best->line == 0 && sheet->cell_count > 0)) {
            *best = this;
        }
        if (this.names > 1) {
            break; /* what follows is data, even if its labels are the names of variables */
        }
    }
    return FG_OK;
}

static fg_status search(reader *in, fg_file file, candidate *best) {
    *best = (candidate){0};
    for (const char *delimiter = ",;\t"; *delimiter != '\0'; delimiter++) {
        fg_sheet sheet;
        fg_sheet_open(&sheet, in->context, file, *delimiter);
        const fg_status status = search_rows(in, &sheet, best);
        fg_sheet_close(&sheet);
        /* Quotes need not pair up under the wrong delimiter. */
        FG_TRY(status == FG_MALFORMED ? FG_OK : status);
    }
    if (best->line == 0) {
        return FG_FAIL_AT(in->context, 1, FG_MALFORMED, "the file has no row of column names");
    }
    return FG_OK;
}

static fg_status find_target(reader *in, fg_csv_heading *heading, const meaning *column,
                             fg_target **target) {
    const fg_span key = fg_span_of(column->key, 0);
    const size_t known = fg_symbol_find(&in->symbols, TARGETS, key);
    if (known != FG_NO_SYMBOL) {
        *target = &heading->targets[known];
        return FG_OK;
    }
    const fg_variable *variable = fg_variable_at(in->graph, column->reference.variable);
    size_t *columns = FG_TAKE(in->arena, size_t, variable->size);
    FG_TRY(in->arena->status);
    for (size_t i = 0; i < variable->size; i++) {
        columns[i] = SIZE_MAX;
    }
    *target = &heading->targets[heading->target_count];
    **target = (fg_target){column->key, variable, column->reference, columns};
    return fg_symbol_add(&in->symbols, TARGETS, key, heading->target_count++);
}

static fg_status add_column(reader *in, fg_csv_heading *heading, fg_span name, size_t index) {
    meaning column;
    FG_TRY(understand(in, name, &column));
    if (!column.key) {
        return FG_FAIL_AT(in->context, name.line, FG_INVALID,
                          "column %zu: %s; rename it, or list the columns to read in ?columns=",
                          index + 1, in->context->error.detail);
    }
    fg_target *target;
    FG_TRY(find_target(in, heading, &column, &target));
    if (column.component >= target->variable->size ||
        target->columns[column.component] != SIZE_MAX) {
        return FG_FAIL_AT(in->context, name.line, FG_INVALID,
                          "the column \"%.*s\" is one too many for \"%s\"", FG_SPAN(name),
                          column.key);
    }
    target->columns[column.component] = index;
    return FG_OK;
}

static fg_status check_components(reader *in, const fg_csv_heading *heading) {
    for (size_t t = 0; t < heading->target_count; t++) {
        const fg_target *target = &heading->targets[t];
        for (size_t i = 0; i < target->variable->size; i++) {
            if (target->columns[i] == SIZE_MAX) {
                return FG_FAIL_AT(in->context, heading->line, FG_INVALID,
                                  "\"%s\" has %zu components, but there is no column \"%s.%zu\"",
                                  target->key, target->variable->size, target->key, i);
            }
        }
    }
    if (heading->target_count == 0) {
        return FG_FAIL_AT(in->context, heading->line, FG_INVALID, "no column names a variable");
    }
    return FG_OK;
}

/* pandas and R head their index with nothing, and pandas reads that back as "Unnamed: 0". */
static bool is_index(const fg_sheet *sheet, size_t column) {
    const fg_span name = sheet->cells[column];
    return column == 0 && (name.length == 0 || fg_span_is(name, "Unnamed: 0"));
}

static fg_status read_columns(reader *in, fg_sheet *sheet, fg_csv_heading *heading) {
    while (sheet->line < heading->line) {
        FG_TRY(fg_sheet_next(sheet));
    }
    heading->width = sheet->cell_count;
    heading->unnamed = FG_ZEROS(in->arena, bool, heading->width);
    heading->targets = FG_TAKE(in->arena, fg_target, heading->width);
    bool *found = FG_ZEROS(in->arena, bool, in->chosen.count);
    FG_TRY(in->arena->status);
    for (size_t i = 0; i < heading->width; i++) {
        const size_t choice = choice_of(in, sheet->cells[i].text);
        if (in->chosen.names ? choice == FG_NO_SYMBOL : is_index(sheet, i)) {
            continue;
        }
        if (choice != FG_NO_SYMBOL) {
            found[choice] = true;
        }
        heading->unnamed[i] = sheet->cells[i].length == 0;
        FG_TRY(heading->unnamed[i] ? FG_OK : add_column(in, heading, sheet->cells[i], i));
    }
    for (size_t i = 0; i < in->chosen.count; i++) {
        const size_t choice = choice_of(in, in->chosen.names[i]);
        FG_TRY(in->arena->status);
        if (!found[choice]) {
            return FG_FAIL_AT(in->context, heading->line, FG_INVALID,
                              "the file has no column \"%.80s\"", in->chosen.names[i]);
        }
    }
    return check_components(in, heading);
}

fg_status fg_csv_heading_find(fg_context *context, const fg_graph *graph, fg_file file,
                              fg_columns chosen, fg_arena *arena, fg_csv_heading *heading) {
    reader in = {context, graph, chosen, arena, fg_symbols_in(arena), NULL};
    candidate best;
    FG_TRY(index_names(&in));
    FG_TRY(search(&in, file, &best));
    *heading = (fg_csv_heading){.delimiter = best.delimiter, .line = best.line};
    fg_sheet sheet;
    fg_sheet_open(&sheet, context, file, best.delimiter);
    const fg_status status = read_columns(&in, &sheet, heading);
    fg_sheet_close(&sheet);
    return status;
}
