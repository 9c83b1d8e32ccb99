/* Reads XMLBIF. Version 0.3 has <OUTCOME> states and <DEFINITION> tables with the child fastest;
 * JavaBayes's earlier form has <VALUE> states and <PROBABILITY> tables with the child slowest. */
#include "formats/bayes.h"
#include "formats/catalogue.h"
#include "formats/xml.h"

static fg_status check_kind(fg_context *context, const fg_bayes_node *node, fg_span kind) {
    if (fg_span_is_any_case(kind, "nature") || fg_span_is_any_case(kind, "chance") ||
        fg_span_is_any_case(kind, "discrete")) {
        return FG_OK;
    }
    return fg_bayes_refuse_kind(context, fg_span_of(node->name, kind.line), kind);
}

static fg_status read_variable(fg_bayes *network, const fg_xml *variable) {
    fg_context *context = network->context;
    const fg_xml *name;
    fg_bayes_node *node;
    FG_TRY(fg_xml_only_child(context, variable, "NAME", &name));
    FG_TRY(fg_bayes_add_node(network, fg_span_trimmed(name->text), &node));
    const char *kind = fg_xml_attribute(variable, "TYPE");
    FG_TRY(kind ? check_kind(context, node, fg_span_of(kind, variable->line)) : FG_OK);
    for (const fg_xml *part = variable->first; part; part = part->next) {
        if (fg_xml_is(part, "OUTCOME") || fg_xml_is(part, "VALUE")) {
            FG_TRY(fg_bayes_add_state(network, node, fg_span_trimmed(part->text)));
        } else if (fg_xml_is(part, "TYPE")) {
            FG_TRY(check_kind(context, node, fg_span_trimmed(part->text)));
        } else if (part != name && !fg_xml_is(part, "PROPERTY")) {
            return fg_xml_unsupported(context, part);
        }
    }
    return FG_OK;
}

static fg_status read_table(fg_bayes *network, const fg_xml *definition, fg_table_order order) {
    fg_context *context = network->context;
    const fg_xml *name;
    const fg_xml *table;
    fg_bayes_node *child;
    FG_TRY(fg_xml_only_child(context, definition, "FOR", &name));
    FG_TRY(fg_bayes_child(network, fg_span_trimmed(name->text), &child));
    for (const fg_xml *part = definition->first; part; part = part->next) {
        if (fg_xml_is(part, "GIVEN")) {
            FG_TRY(fg_bayes_add_parent(network, child, fg_span_trimmed(part->text)));
        } else if (part != name && !fg_xml_is(part, "TABLE") && !fg_xml_is(part, "PROPERTY")) {
            return fg_xml_unsupported(context, part);
        }
    }
    FG_TRY(fg_xml_only_child(context, definition, "TABLE", &table));
    FG_TRY(fg_bayes_open_table(network, child, table->line));
    fg_scanner numbers = fg_xml_words(context, table);
    FG_TRY(fg_bayes_read_table(&numbers, FG_BARE_LIST, child, order));
    return fg_bayes_close_table(network, child, FG_PRINTED_ROW_TOLERANCE);
}

fg_status fg_read_xmlbif(fg_context *context, fg_file file, fg_arena *scratch, fg_arena *arena,
                         fg_imported *model) {
    const fg_xml *root;
    const fg_xml *body;
    FG_TRY(fg_xml_read(context, file, "BIF", scratch, &root));
    FG_TRY(fg_xml_only_child(context, root, "NETWORK", &body));
    fg_bayes network = fg_bayes_in(context, scratch, arena);
    for (const fg_xml *part = body->first; part; part = part->next) {
        FG_TRY(fg_xml_is(part, "VARIABLE") ? read_variable(&network, part) : FG_OK);
    }
    for (const fg_xml *part = body->first; part; part = part->next) {
        if (fg_xml_is(part, "DEFINITION")) {
            FG_TRY(read_table(&network, part, FG_CHILD_FASTEST));
        } else if (fg_xml_is(part, "PROBABILITY")) {
            FG_TRY(read_table(&network, part, FG_CHILD_SLOWEST));
        } else if (!fg_xml_is(part, "VARIABLE") && !fg_xml_is(part, "NAME") &&
                   !fg_xml_is(part, "PROPERTY")) {
            return fg_xml_unsupported(context, part);
        }
    }
    return fg_bayes_finish(&network, model);
}
