/* Reads Hugin's NET language, for discrete chance nodes:
 *
 *     net { any = attribute; }
 *     node wet { states = ("yes" "no"); }
 *     potential (wet | rain) { data = ((9 1) (2 8)); }
 *
 * All of that may be inside one `class`. Tables have the child fastest, their rows are weights, and
 * one with no data is uniform. */
#include <math.h>

#include "base/memory.h"
#include "formats/bayes.h"
#include "formats/catalogue.h"

static const fg_syntax syntax = {'%', "{}()=;|,\""};

typedef struct {
    fg_scanner scanner;
    fg_bayes network;
} reader;

static fg_status read_item(fg_scanner *scanner, fg_arena *arena, fg_span *item) {
    FG_TRY(fg_scan_pay(scanner));
    if (fg_scan_sees(scanner, '"')) {
        return fg_scan_quoted(scanner, arena, item);
    }
    if (!fg_scan_more(scanner) || fg_scan_sees(scanner, '}') || fg_scan_sees(scanner, ';')) {
        return fg_scan_unexpected(scanner, "a name, or the rest of an attribute");
    }
    *item = fg_scan_word(scanner);
    return FG_OK;
}

/* Passes `name = value;`, leaving *value at its start. */
static fg_status read_attribute(reader *in, fg_span *name, fg_scanner *value) {
    *name = fg_scan_word(&in->scanner);
    FG_TRY(fg_scan_expect(&in->scanner, '='));
    *value = in->scanner;
    while (!fg_scan_take(&in->scanner, ';')) {
        fg_span ignored;
        FG_TRY(read_item(&in->scanner, in->network.scratch, &ignored));
    }
    return FG_OK;
}

/* Passes a block of attributes, and finds the values of two. An absent one's `at` stays NULL. */
static fg_status read_attributes(reader *in, const char *const names[2], fg_scanner values[2]) {
    FG_TRY(fg_scan_expect(&in->scanner, '{'));
    while (!fg_scan_take(&in->scanner, '}')) {
        fg_span name;
        fg_scanner value;
        FG_TRY(read_attribute(in, &name, &value));
        for (size_t i = 0; names && i < 2; i++) {
            values[i] = fg_span_is(name, names[i]) ? value : values[i];
        }
    }
    return FG_OK;
}

/* Numbered and interval nodes leave their labels empty. Such a state takes its value or lower bound
 * as its label, or else its index. */
static fg_status read_states(fg_bayes *network, fg_scanner *labels, fg_scanner *values,
                             fg_bayes_node *node) {
    FG_TRY(fg_scan_expect(labels, '('));
    const bool has_values = values->at && fg_scan_take(values, '(');
    while (!fg_scan_take(labels, ')')) {
        fg_span label;
        FG_TRY(read_item(labels, network->scratch, &label)); /* aGrUM leaves numbers unquoted */
        if (has_values && !fg_scan_sees(values, ')')) {
            const fg_span value = fg_scan_word(values);
            label = label.length > 0 ? label : value;
        }
        if (label.length == 0) {
            const char *index = fg_arena_printf(network->scratch, "%zu", fg_bayes_states(node));
            FG_TRY(network->scratch->status);
            label = fg_span_of(index, label.line);
        }
        FG_TRY(fg_bayes_add_state(network, node, label));
        fg_scan_take(labels, ',');
    }
    return FG_OK;
}

static fg_status read_node(reader *in) {
    static const char *const names[] = {"states", "state_values"};
    fg_span name;
    fg_bayes_node *node;
    fg_scanner values[2] = {0};
    FG_TRY(read_item(&in->scanner, in->network.scratch, &name));
    FG_TRY(fg_bayes_add_node(&in->network, name, &node));
    FG_TRY(read_attributes(in, names, values));
    return values[0].at ? read_states(&in->network, &values[0], &values[1], node) : FG_OK;
}

static fg_status read_family(reader *in, fg_bayes_node **child) {
    fg_scanner *scanner = &in->scanner;
    fg_span name;
    FG_TRY(fg_scan_expect(scanner, '('));
    FG_TRY(read_item(&in->scanner, in->network.scratch, &name));
    FG_TRY(fg_bayes_child(&in->network, name, child));
    if (!fg_scan_take(scanner, '|') && !fg_scan_sees(scanner, ')')) {
        return fg_scan_unexpected(scanner, "\"|\" or \")\" after a potential's one child");
    }
    while (!fg_scan_take(scanner, ')')) {
        FG_TRY(read_item(&in->scanner, in->network.scratch, &name));
        FG_TRY(fg_bayes_add_parent(&in->network, *child, name));
        fg_scan_take(scanner, ',');
    }
    return FG_OK;
}

static fg_status read_potential(reader *in) {
    static const char *const names[] = {"data", "model_data"};
    const long line = in->scanner.line;
    fg_bayes_node *child;
    fg_scanner values[2] = {0};
    FG_TRY(read_family(in, &child));
    FG_TRY(fg_bayes_open_table(&in->network, child, line));
    FG_TRY(read_attributes(in, names, values));
    if (values[0].at) {
        FG_TRY(
            fg_bayes_read_table(&values[0], (fg_list_syntax){"(),", ';'}, child, FG_CHILD_FASTEST));
    } else if (values[1].at) {
        return FG_FAIL_AT(in->network.context, values[1].line, FG_INVALID,
                          "\"%s\" is given by expressions alone; save it with its table's data",
                          child->name);
    } else {
        for (size_t i = 0; i < child->rows * fg_bayes_states(child); i++) {
            child->probs[i] = 1;
        }
    }
    return fg_bayes_close_table(&in->network, child, INFINITY);
}

static fg_status read_statement(reader *in, bool in_class) {
    static const char *const other_kinds[] = {"decision", "utility",  "continuous",
                                              "function", "instance", "temporal"};
    fg_scanner *scanner = &in->scanner;
    FG_TRY(fg_scan_pay(scanner));
    fg_scan_take_word(scanner, "discrete");
    if (fg_scan_take_word(scanner, "node")) {
        return read_node(in);
    }
    if (fg_scan_take_word(scanner, "potential")) {
        return read_potential(in);
    }
    if (fg_scan_take_word(scanner, "net")) {
        return read_attributes(in, NULL, NULL);
    }
    for (size_t i = 0; i < FG_LENGTH(other_kinds); i++) {
        if (fg_scan_take_word(scanner, other_kinds[i])) {
            fg_scan_take_word(scanner, "node");
            return fg_bayes_refuse_kind(scanner->context, fg_scan_word(scanner),
                                        fg_span_of(other_kinds[i], 0));
        }
    }
    fg_span name;
    fg_scanner value;
    return in_class ? read_attribute(in, &name, &value)
                    : fg_scan_unexpected(scanner, "\"net\", \"node\" or \"potential\"");
}

fg_status fg_read_hugin(fg_context *context, fg_file file, fg_arena *scratch, fg_arena *arena,
                        fg_imported *model) {
    reader in = {fg_scan(context, fg_whole_file(file), &syntax),
                 fg_bayes_in(context, scratch, arena)};
    const bool in_class = fg_scan_take_word(&in.scanner, "class");
    if (in_class) {
        fg_scan_word(&in.scanner);
        FG_TRY(fg_scan_expect(&in.scanner, '{'));
    }
    while (in_class ? !fg_scan_take(&in.scanner, '}') : fg_scan_more(&in.scanner)) {
        FG_TRY(read_statement(&in, in_class));
    }
    FG_TRY(fg_scan_finish(&in.scanner, "the end of the file after its one class"));
    return fg_bayes_finish(&in.network, model);
}
