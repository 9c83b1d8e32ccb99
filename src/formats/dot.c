/* Draws a graph in Graphviz's language. Variables are ellipses, shaded where they have data and
 * dashed where they are parameters; factors are boxes; arrays and plates are folded, and doubled in
 * outline; and arrows show which way each edge carries messages. */
#include "formats/catalogue.h"
#include "formats/printer.h"
#include "graph/revision.h"

/* Graphviz reads &name; within a label as an entity. */
static void print_label(fg_printer *out, const char *name, const char *detail, size_t copies) {
    fg_print(out, " [label=\"");
    for (size_t plain; name[plain = strcspn(name, "&\"\\")] != '\0'; name += plain + 1) {
        fg_print_bytes(out, name, plain);
        fg_print_escaped(out, name[plain] == '&' ? "&amp;" : (char[]){name[plain], '\0'});
    }
    fg_print(out, name);
    fg_print(out, detail ? "\\n" : "");
    fg_print(out, detail ? detail : "");
    if (copies > 0) {
        fg_print(out, " × ");
        fg_print_count(out, copies);
    }
    fg_print(out, copies > 0 ? "\", peripheries=2" : "\"");
}

static void print_node(fg_printer *out, const char *prefix, size_t id) {
    fg_print(out, prefix);
    fg_print_count(out, id);
}

static void print_variable(fg_printer *out, const fg_graph *graph, size_t id) {
    const fg_variable *variable = fg_variable_at(graph, id);
    print_node(out, "  v", id);
    print_label(out, variable->name, NULL, variable->is_array ? variable->count : 0);
    fg_print(out, fg_has_data(graph, id)       ? ", style=filled];\n"
                  : fg_parameter_of(graph, id) ? ", style=dashed];\n"
                                               : "];\n");
}

static void print_factor(fg_printer *out, const fg_factor *factor, size_t id) {
    static const char *const arrows[] = {
        [FG_EMITTING] = "forward", [FG_ABSORBING] = "back", [FG_BIDIRECTIONAL] = "none"};
    print_node(out, "  f", id);
    print_label(out, factor->name, factor->type->name, factor->count > 1 ? factor->count : 0);
    fg_print(out, ", shape=box];\n");
    for (int i = 0; i < factor->argument_count; i++) {
        const fg_argument *argument = &factor->arguments[i];
        if (argument->source == FG_FROM_VARIABLE) {
            const fg_channel *channel = &factor->type->channels[argument->channel];
            print_node(out, "  f", id);
            print_node(out, " -> v", argument->reference.variable);
            print_label(out, channel->name, NULL, 0);
            fg_print(out, ", dir=");
            fg_print(out, arrows[channel->direction]);
            fg_print(out, "];\n");
        }
    }
}

fg_status fg_write_dot(fg_context *context, const fg_graph *graph, fg_arena *arena, fg_file *file) {
    fg_printer out = fg_printer_in(context, arena);
    fg_print(&out, "digraph {\n  edge [fontsize=10];\n");
    for (size_t id = 0; id < fg_variable_slots(graph) && out.status == FG_OK; id++) {
        print_variable(&out, graph, id);
    }
    for (size_t id = 0; id < fg_factor_slots(graph) && out.status == FG_OK; id++) {
        const fg_factor *factor = fg_factor_at(graph, id);
        if (factor) {
            print_factor(&out, factor, id);
        }
    }
    fg_print(&out, "}\n");
    return fg_printer_finish(&out, file);
}
