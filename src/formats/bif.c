/* Reads the Bayesian Interchange Format, in the dialects of JavaBayes, bnlearn, aGrUM and pgmpy:
 *
 *     variable rain { type discrete [ 2 ] { yes, no }; property anything ; }
 *     probability ( wet | rain ) { (yes) 0.9, 0.1;  default 0.2, 0.8; }
 *     probability ( "wet" "rain" ) { table 0.9 0.2 0.1 0.8; }
 *
 * A flat table has the child slowest. Commas, the bar and quotes are all optional, and writers put
 * spaces and commas inside labels without quoting them. So a list is read in each of three ways in
 * turn, until one gives what the rest of the file says that it must. */
#include "formats/bayes.h"
#include "formats/catalogue.h"

static const fg_syntax syntax = {'/', "{}()[];,|\""};
static const fg_list_syntax number_list = {",", ';'};

/* What ends a label that has no quotes, from the reading with the most labels to the fewest. */
typedef enum { AT_SPACE_OR_COMMA, AT_COMMA, AT_COMMA_AND_SPACE, SPLITTINGS } splitting;

typedef struct {
    fg_scanner scanner;
    fg_bayes network;
    fg_span *labels; /* the list that was read last */
    size_t label_count, label_capacity;
    fg_scanner *postponed; /* probability blocks that came before their variables */
    size_t postponed_count, postponed_capacity;
} reader;

/* The bracket that ends a list, and whether a bar separates as a comma does. */
typedef struct {
    char closer;
    bool has_bar;
} list_kind;

static const list_kind a_name = {'{', false}, state_list = {'}', false}, row_label = {')', false},
                       family = {')', true};

/* Most of any label. */
static bool is_plain(char c) {
    return (c >= 'A' && c <= 'z') || (c >= '0' && c <= '9');
}

static bool ends_label(const fg_scanner *scanner, list_kind kind, splitting split) {
    switch (*scanner->at) {
    case '\n':
    case '\r':
        return true;
    case ' ':
    case '\t':
        return split == AT_SPACE_OR_COMMA;
    case ',':
        return split != AT_COMMA_AND_SPACE || scanner->at + 1 == scanner->end ||
               fg_is_space(scanner->at[1]);
    case '|':
        return kind.has_bar;
    case '/':
        return fg_scan_at_comment(scanner);
    default:
        return false;
    }
}

static fg_status read_label(reader *in, list_kind kind, splitting split, fg_span *label) {
    fg_scanner *scanner = &in->scanner;
    if (fg_scan_sees(scanner, '"')) {
        return fg_scan_quoted(scanner, in->network.scratch, label);
    }
    const char *start = scanner->at;
    /* Parentheses that a label opens are its own to close. */
    for (size_t open = 0; scanner->at < scanner->end; scanner->at++) {
        const char c = *scanner->at;
        if (is_plain(c)) {
            continue;
        }
        if (c == ')' && open > 0) {
            open--;
        } else if (c == kind.closer || c == ';' || ends_label(scanner, kind, split)) {
            break;
        }
        open += c == '(';
    }
    *label = fg_span_trimmed((fg_span){start, (size_t)(scanner->at - start), scanner->line});
    return label->length > 0 ? FG_OK : fg_scan_unexpected(scanner, "a name or a closing bracket");
}

/* Reads labels into in->labels, and passes the closing bracket. */
static fg_status read_list(reader *in, list_kind kind, splitting split) {
    for (in->label_count = 0; !fg_scan_take(&in->scanner, kind.closer); in->label_count++) {
        FG_TRY(fg_scan_pay(&in->scanner));
        in->labels = fg_arena_grow(in->network.scratch, in->labels, &in->label_capacity,
                                   in->label_count + 1, sizeof *in->labels);
        FG_TRY(in->network.scratch->status);
        FG_TRY(read_label(in, kind, split, &in->labels[in->label_count]));
        if (!fg_scan_take(&in->scanner, ',') && kind.has_bar) {
            fg_scan_take(&in->scanner, '|');
        }
    }
    return FG_OK;
}

static bool all_declared(const reader *in) {
    for (size_t i = 0; i < in->label_count; i++) {
        if (!fg_bayes_lookup(&in->network, in->labels[i])) {
            return false;
        }
    }
    return true;
}

/* Tries each reading for one with `count` labels, or with declared variables only in a family.
 * Failing that, leaves the first reading, for the caller to explain. */
static fg_status read_fitting_list(reader *in, list_kind kind, size_t count) {
    const fg_scanner start = in->scanner;
    for (splitting split = 0; split < SPLITTINGS; split++) {
        FG_TRY(read_list(in, kind, split));
        if (kind.has_bar ? all_declared(in) : in->label_count == count) {
            return FG_OK;
        }
        in->scanner = start;
    }
    return read_list(in, kind, AT_SPACE_OR_COMMA);
}

/* Passes the free text of a property, which runs to a semicolon outside any line's quotes. */
static fg_status skip_property(fg_scanner *scanner) {
    while (scanner->at < scanner->end && *scanner->at != ';') {
        const char *next = scanner->at + 1;
        if (*scanner->at == '"') {
            const char *close = next;
            while (close < scanner->end && *close != '"' && *close != '\n') {
                close++;
            }
            next = close < scanner->end && *close == '"' ? close + 1 : next;
        }
        scanner->line += *scanner->at == '\n';
        scanner->at = next;
    }
    return fg_scan_expect(scanner, ';');
}

static fg_status read_network(reader *in) {
    FG_TRY(read_list(in, a_name, AT_COMMA));
    while (!fg_scan_take(&in->scanner, '}')) {
        FG_TRY(fg_scan_pay(&in->scanner));
        if (!fg_scan_take_word(&in->scanner, "property")) {
            return fg_scan_unexpected(&in->scanner, "\"property\" or \"}\"");
        }
        FG_TRY(skip_property(&in->scanner));
    }
    return FG_OK;
}

static fg_status read_states(reader *in, fg_bayes_node *node) {
    fg_scanner *scanner = &in->scanner;
    if (!fg_scan_take_word(scanner, "discrete")) {
        return fg_scan_unexpected(scanner, "\"discrete\", the only type that BIF has");
    }
    size_t count;
    FG_TRY(fg_scan_expect(scanner, '['));
    FG_TRY(fg_scan_count(scanner, "the number of states", 1, FG_MAX_NETWORK_ENTRIES, &count));
    FG_TRY(fg_scan_expect(scanner, ']'));
    const long line = scanner->line;
    FG_TRY(fg_scan_expect(scanner, '{'));
    FG_TRY(read_fitting_list(in, state_list, count));
    if (in->label_count != count) {
        return FG_FAIL_AT(scanner->context, line, FG_INVALID,
                          "\"%s\" is declared with %zu states, but lists %zu", node->name, count,
                          in->label_count);
    }
    for (size_t i = 0; i < count; i++) {
        FG_TRY(fg_bayes_add_state(&in->network, node, in->labels[i]));
    }
    fg_scan_take(scanner, ';');
    return FG_OK;
}

/* `property clamped = yes;` is how the writer keeps a graph's data. Others are passed over. */
static fg_status read_variable_property(reader *in, fg_bayes_node *node) {
    fg_scanner ahead = in->scanner;
    if (fg_scan_take_word(&ahead, FG_BIF_DATA_PROPERTY) && fg_scan_take(&ahead, '=')) {
        in->scanner = ahead;
        FG_TRY(read_label(in, state_list, AT_COMMA_AND_SPACE, &node->observed));
    }
    return skip_property(&in->scanner);
}

static fg_status read_variable(reader *in) {
    fg_scanner *scanner = &in->scanner;
    fg_span name;
    fg_bayes_node *node;
    FG_TRY(read_label(in, a_name, AT_COMMA_AND_SPACE, &name));
    FG_TRY(fg_bayes_add_node(&in->network, name, &node));
    FG_TRY(fg_scan_expect(scanner, '{'));
    while (!fg_scan_take(scanner, '}')) {
        FG_TRY(fg_scan_pay(scanner));
        if (fg_bayes_states(node) == 0 && fg_scan_take_word(scanner, "type")) {
            FG_TRY(read_states(in, node));
        } else if (fg_scan_take_word(scanner, "property")) {
            FG_TRY(read_variable_property(in, node));
        } else {
            return fg_scan_unexpected(scanner, "one \"type\", \"property\" or \"}\"");
        }
    }
    return FG_OK;
}

static fg_status read_labelled_row(reader *in, fg_bayes_node *child) {
    const long line = in->scanner.line;
    FG_TRY(read_fitting_list(in, row_label, child->parent_count));
    if (in->label_count != child->parent_count) {
        return FG_FAIL_AT(in->network.context, line, FG_INVALID,
                          "\"%s\" has %zu parents, but this row names %zu states", child->name,
                          child->parent_count, in->label_count);
    }
    size_t row = 0;
    for (size_t i = 0; i < child->parent_count; i++) {
        size_t state;
        FG_TRY(fg_bayes_state(&in->network, child->parents[i], in->labels[i], &state));
        row = row * fg_bayes_states(child->parents[i]) + state;
    }
    double *probs = child->probs + row * fg_bayes_states(child);
    if (probs[0] >= 0) {
        return FG_FAIL_AT(in->network.context, line, FG_INVALID,
                          "this row of \"%s\" has been given already", child->name);
    }
    FG_TRY(fg_bayes_read_row(&in->scanner, number_list, child, probs));
    return fg_bayes_close_row(&in->network, child, row, line);
}

static void fill_missing_rows(fg_bayes_node *child, const double *fallback) {
    const size_t states = fg_bayes_states(child);
    for (double *row = child->probs; row < child->probs + child->rows * states; row += states) {
        if (!(row[0] >= 0)) {
            memcpy(row, fallback, states * sizeof *row);
        }
    }
}

static fg_status read_entries(reader *in, fg_bayes_node *child) {
    fg_scanner *scanner = &in->scanner;
    double *fallback = NULL;
    bool has_rows = false;
    while (!fg_scan_take(scanner, '}')) {
        FG_TRY(fg_scan_pay(scanner));
        if (fg_scan_take(scanner, '(')) {
            FG_TRY(read_labelled_row(in, child));
            has_rows = true;
        } else if (!has_rows && fg_scan_take_word(scanner, "table")) {
            FG_TRY(fg_bayes_read_table(scanner, number_list, child, FG_CHILD_SLOWEST));
            has_rows = true;
        } else if (!fallback && fg_scan_take_word(scanner, "default")) {
            fallback = FG_TAKE(in->network.scratch, double, fg_bayes_states(child));
            FG_TRY(in->network.scratch->status);
            FG_TRY(fg_bayes_read_row(scanner, number_list, child, fallback));
        } else if (fg_scan_take_word(scanner, "property")) {
            FG_TRY(skip_property(scanner));
            continue;
        } else {
            return fg_scan_unexpected(scanner, "a row, one \"table\", one \"default\" or \"}\"");
        }
        FG_TRY(fg_scan_expect(scanner, ';'));
    }
    if (fallback) {
        fill_missing_rows(child, fallback);
    }
    return fg_bayes_close_table(&in->network, child, FG_PRINTED_ROW_TOLERANCE);
}

/* Notes where a block starts, and passes over the rest of it. */
static fg_status postpone(reader *in, fg_scanner start) {
    fg_arena *arena = in->network.scratch;
    in->postponed = fg_arena_grow(arena, in->postponed, &in->postponed_capacity,
                                  in->postponed_count + 1, sizeof start);
    FG_TRY(arena->status);
    in->postponed[in->postponed_count++] = start;
    while (fg_scan_more(&in->scanner) && !fg_scan_take(&in->scanner, '}')) {
        FG_TRY(fg_scan_pay(&in->scanner));
        fg_span ignored;
        if (fg_scan_take_word(&in->scanner, "property")) {
            FG_TRY(skip_property(&in->scanner));
        } else if (fg_scan_sees(&in->scanner, '"')) {
            FG_TRY(fg_scan_quoted(&in->scanner, arena, &ignored));
        } else if (fg_span_is(fg_scan_word(&in->scanner), "/")) {
            break; /* a comment that never ends, which the second reading will refuse */
        }
    }
    return FG_OK;
}

static fg_status read_probability(reader *in, bool may_postpone) {
    const fg_scanner start = in->scanner;
    FG_TRY(fg_scan_expect(&in->scanner, '('));
    if (fg_scan_sees(&in->scanner, ')')) {
        return fg_scan_unexpected(&in->scanner, "a variable's name");
    }
    FG_TRY(read_fitting_list(in, family, 0));
    if (may_postpone && !all_declared(in)) {
        return postpone(in, start);
    }
    fg_bayes_node *child;
    FG_TRY(fg_bayes_child(&in->network, in->labels[0], &child));
    for (size_t i = 1; i < in->label_count; i++) {
        FG_TRY(fg_bayes_add_parent(&in->network, child, in->labels[i]));
    }
    FG_TRY(fg_bayes_open_table(&in->network, child, start.line));
    FG_TRY(fg_scan_expect(&in->scanner, '{'));
    return read_entries(in, child);
}

static fg_status read_block(reader *in) {
    FG_TRY(fg_scan_pay(&in->scanner));
    if (fg_scan_take_word(&in->scanner, "probability")) {
        return read_probability(in, true);
    }
    if (fg_scan_take_word(&in->scanner, "variable")) {
        return read_variable(in);
    }
    if (fg_scan_take_word(&in->scanner, "network")) {
        return read_network(in);
    }
    if (fg_scan_take(&in->scanner, ';')) {
        return FG_OK;
    }
    return fg_scan_unexpected(&in->scanner, "\"network\", \"variable\" or \"probability\"");
}

fg_status fg_read_bif(fg_context *context, fg_file file, fg_arena *scratch, fg_arena *arena,
                      fg_imported *model) {
    reader in = {.scanner = fg_scan(context, fg_whole_file(file), &syntax),
                 .network = fg_bayes_in(context, scratch, arena)};
    while (fg_scan_more(&in.scanner)) {
        FG_TRY(read_block(&in));
    }
    for (size_t i = 0; i < in.postponed_count; i++) {
        in.scanner = in.postponed[i];
        FG_TRY(read_probability(&in, false));
    }
    return fg_bayes_finish(&in.network, model);
}
