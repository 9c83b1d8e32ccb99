/* Reads the models of the UAI inference competitions. A file is a stream of numbers, in which line
 * breaks mean nothing:
 *
 *     MARKOV or BAYES
 *     the number of variables, and the states of each
 *     the number of factors, and the size and members of each scope
 *     the size and entries of each table, with the last of its scope fastest
 *
 * In BAYES the child is last. Published files have evidence folded into such tables, or two for one
 * child, so a table that is no conditional distribution stays a potential, and Z is as published.
 */
#include "base/memory.h"
#include "formats/catalogue.h"
#include "formats/outline.h"
#include "formats/scanner.h"

const fg_syntax fg_uai_syntax = {'#', ""};

/* Six digits are the usual print precision. */
static const double conditional_tolerance = 1e-5;

typedef struct {
    const char *name;
    size_t states;
    long line;
    bool has_table;
} variable;

typedef struct {
    long line;
    size_t rank;
    size_t last; /* the variable on the last axis */
    fg_value *names;
    size_t *shape;
} scope;

typedef struct {
    fg_scanner scanner;
    fg_arena *scratch, *arena;
    fg_outline outline;
    bool directed;
    size_t annotated; /* scopes with a comment after them, set out as aGrUM does */
    variable *variables;
    size_t variable_count;
} reader;

static fg_status read_variables(reader *in) {
    fg_scanner *scanner = &in->scanner;
    FG_TRY(fg_scan_count(scanner, "the number of variables", 1, fg_scan_room(scanner),
                         &in->variable_count));
    in->variables = FG_ZEROS(in->scratch, variable, in->variable_count);
    FG_TRY(in->scratch->status);
    for (size_t i = 0; i < in->variable_count; i++) {
        variable *next = &in->variables[i];
        FG_TRY(fg_spend(scanner->context, 300));
        FG_TRY(fg_scan_count(scanner, "a number of states", 1, FG_MAX_COUNT, &next->states));
        next->name = fg_arena_printf(in->arena, "%zu", i);
        next->line = scanner->line;
    }
    return in->arena->status;
}

/* An empty scope gets the first variable, along which its one number will be repeated. */
static fg_status read_scope(reader *in, scope *over) {
    FG_TRY(fg_scan_count(&in->scanner, "the size of a scope", 0, FG_MAX_RANK, &over->rank));
    over->line = in->scanner.line;
    over->last = 0;
    const size_t axes = fg_max_size(over->rank, 1);
    over->names = FG_TAKE(in->arena, fg_value, axes);
    over->shape = FG_TAKE(in->arena, size_t, axes);
    FG_TRY(in->arena->status);
    for (size_t axis = 0; axis < axes; axis++) {
        if (over->rank > 0) {
            FG_TRY(fg_scan_count(&in->scanner, "a variable's index", 0, in->variable_count - 1,
                                 &over->last));
        }
        over->names[axis] = fg_text(in->variables[over->last].name);
        over->shape[axis] = in->variables[over->last].states;
    }
    static const char annotation[] = "   # ";
    in->annotated += (size_t)(in->scanner.end - in->scanner.at) >= strlen(annotation) &&
                     memcmp(in->scanner.at, annotation, strlen(annotation)) == 0;
    return FG_OK;
}

/* aGrUM writes the first parent fastest. Its layout is too weak a sign to act on, so such a file is
 * read neither way if the order matters. */
static fg_status refuse_agrum(const reader *in, const scope *scopes, size_t count) {
    for (size_t i = 0; in->directed && in->annotated == count && i < count; i++) {
        if (scopes[i].rank > 2) {
            return FG_FAIL_AT(in->scanner.context, scopes[i].line, FG_INVALID,
                              "this looks like a file from pyAgrum, which writes the parents of a "
                              "UAI table in the wrong order; save it as BIF, or remove the scopes' "
                              "comments if its order is the standard one");
        }
    }
    return FG_OK;
}

static fg_status read_entries(reader *in, size_t index, const scope *over, double **entries) {
    fg_scanner *scanner = &in->scanner;
    const size_t needed = fg_shape_size((int)over->rank, over->shape);
    size_t size;
    FG_TRY(fg_scan_count(scanner, "the size of a table", 1, FG_MAX_COUNT, &size));
    if (size != needed) {
        return FG_FAIL_AT(scanner->context, scanner->line, FG_INVALID,
                          "table %zu has %zu entries, but its scope on line %ld needs %zu", index,
                          size, over->line, needed);
    }
    if (size > fg_scan_room(scanner)) {
        return FG_FAIL_AT(scanner->context, scanner->line, FG_MALFORMED,
                          "the file ends before the %zu entries of table %zu do", size, index);
    }
    const size_t kept = over->rank > 0 ? size : over->shape[0];
    FG_TRY(fg_spend(scanner->context, 400 + (double)kept));
    *entries = FG_TAKE(in->arena, double, kept);
    FG_TRY(in->arena->status);
    for (size_t i = 0; i < size; i++) {
        FG_TRY(fg_scan_weight(scanner, "a table's entry, 0 or more", &(*entries)[i]));
    }
    for (size_t i = size; i < kept; i++) {
        (*entries)[i] = (*entries)[0];
    }
    return FG_OK;
}

static fg_status read_table(reader *in, size_t index, const scope *over) {
    double *entries;
    FG_TRY(read_entries(in, index, over, &entries));
    const fg_value table = fg_tensor(entries, (int)fg_max_size(over->rank, 1), over->shape);
    variable *child = &in->variables[over->last];
    const size_t rows = fg_shape_size(table.rank - 1, table.shape);
    if (in->directed && over->rank > 0 && !child->has_table &&
        fg_normalise_rows(entries, rows, child->states, conditional_tolerance) == rows) {
        child->has_table = true;
        fg_outline_table(&in->outline, child->name, over->names, table, over->line);
    } else {
        const char *name = fg_arena_printf(in->arena, "f%zu", index);
        fg_outline_potential(&in->outline, name, over->names, table, over->line);
    }
    return in->arena->status;
}

fg_status fg_read_uai(fg_context *context, fg_file file, fg_arena *scratch, fg_arena *arena,
                      fg_imported *model) {
    reader in = {.scanner = fg_scan(context, fg_whole_file(file), &fg_uai_syntax),
                 .scratch = scratch,
                 .arena = arena};
    in.directed = fg_scan_take_word(&in.scanner, "BAYES");
    if (!in.directed && !fg_scan_take_word(&in.scanner, "MARKOV")) {
        return fg_scan_unexpected(&in.scanner, "MARKOV or BAYES");
    }
    FG_TRY(read_variables(&in));
    size_t count;
    FG_TRY(
        fg_scan_count(&in.scanner, "the number of factors", 0, fg_scan_room(&in.scanner), &count));
    scope *scopes = FG_TAKE(scratch, scope, count);
    FG_TRY(scratch->status);
    for (size_t i = 0; i < count; i++) {
        FG_TRY(read_scope(&in, &scopes[i]));
    }
    FG_TRY(refuse_agrum(&in, scopes, count));
    in.outline = fg_outline_in(arena, in.variable_count, count);
    for (const variable *next = in.variables; next < in.variables + in.variable_count; next++) {
        fg_outline_discrete(&in.outline, next->name, fg_number((double)next->states), next->line);
    }
    for (size_t i = 0; i < count; i++) {
        FG_TRY(read_table(&in, i, &scopes[i]));
    }
    FG_TRY(fg_scan_finish(&in.scanner, "the end of the file after the last table"));
    return fg_outline_finish(&in.outline, model);
}
