/* Writes a Bayesian network as BIF with labelled rows, the one dialect that every tool reads alike.
 * An array's elements become variables named `x[0]`, `x[1]`, ..., and states with no labels become
 * `s0`, `s1`, ..., so that the same references and indices serve once the file is read back. */
#include <math.h>

#include "formats/catalogue.h"
#include "formats/tables.h"

static bool is_plain(char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_' ||
           c == '-' || c == '.';
}

static void print_word(fg_printer *out, const char *text) {
    const char *end = text;
    while (is_plain(*end)) {
        end++;
    }
    if (end > text && *end == '\0') {
        fg_print(out, text);
    } else {
        fg_print_quoted(out, text);
    }
}

static void print_name(fg_printer *out, const fg_table_axis *axis) {
    print_word(out, axis->variable->is_array ? fg_name_element(axis->variable, axis->element).text
                                             : axis->variable->name);
}

static void print_state(fg_printer *out, const fg_variable *variable, size_t state) {
    if (variable->labels) {
        print_word(out, variable->labels->items[state].text);
    } else {
        fg_print(out, "s");
        fg_print_count(out, state);
    }
}

static void print_variable(fg_printer *out, const fg_table_axis *axis) {
    const fg_variable *variable = axis->variable;
    fg_print(out, "variable ");
    print_name(out, axis);
    fg_print(out, " {\n  type discrete [ ");
    fg_print_count(out, variable->states);
    for (size_t state = 0; state < variable->states && out->status == FG_OK; state++) {
        fg_print(out, state > 0 ? ", " : " ] { ");
        print_state(out, variable, state);
    }
    fg_print(out, " };\n");
    if (!isnan(axis->state)) {
        fg_print(out, "  property " FG_BIF_DATA_PROPERTY " = ");
        print_state(out, variable, (size_t)axis->state);
        fg_print(out, ";\n");
    }
    fg_print(out, "}\n");
}

static void print_table(fg_printer *out, const fg_tables *tables, fg_plate_table table) {
    const fg_form *form = &table.plate->form;
    const int parents = form->port_count - 1;
    const size_t states = form->ports[parents].size;
    fg_print(out, "probability ( ");
    print_name(out, &tables->axes[fg_table_axis_at(tables, table, parents)]);
    for (int port = 0; port < parents; port++) {
        fg_print(out, port > 0 ? ", " : " | ");
        print_name(out, &tables->axes[fg_table_axis_at(tables, table, port)]);
    }
    fg_print(out, " ) {\n");
    for (size_t first = 0; first < form->size && out->status == FG_OK; first += states) {
        size_t stride = form->size;
        for (int port = 0; port < parents; port++) {
            const fg_variable *parent =
                tables->axes[fg_table_axis_at(tables, table, port)].variable;
            stride /= parent->states;
            fg_print(out, port > 0 ? ", " : "  (");
            print_state(out, parent, first / stride % parent->states);
        }
        fg_print(out, parents > 0 ? ") " : "  table ");
        fg_print_entries(out, table, first, states, ", ");
        fg_print(out, ";\n");
    }
    fg_print(out, "}\n");
}

/* An element's name must do as a variable's. */
static fg_status check_name(fg_context *context, const fg_graph *graph, const fg_table_axis *axis) {
    if (!axis->variable->is_array) {
        return FG_OK;
    }
    const fg_element_name name = fg_name_element(axis->variable, axis->element);
    if (strlen(name.text) > FG_MAX_NAME || fg_variable_named(graph, name.text)) {
        return FG_FAIL(&context->error, FG_INVALID,
                       "the name %s would be too long, or taken; export as uai or json", name.text);
    }
    return FG_OK;
}

static fg_status print_network(fg_printer *out, const fg_tables *tables) {
    FG_TRY(fg_tables_check_directed(out->context, tables, out->arena));
    fg_print(out, "network unknown {\n}\n");
    for (size_t i = 0; i < tables->axis_count && out->status == FG_OK; i++) {
        FG_TRY(check_name(out->context, tables->graph, &tables->axes[i]));
        print_variable(out, &tables->axes[i]);
    }
    for (size_t i = 0; i < tables->table_count && out->status == FG_OK; i++) {
        print_table(out, tables, tables->tables[i]);
    }
    return out->status;
}

fg_status fg_write_bif(fg_context *context, const fg_graph *graph, fg_arena *arena, fg_file *file) {
    return fg_write_tables(context, graph, print_network, arena, file);
}
