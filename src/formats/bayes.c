#include "formats/bayes.h"

#include <math.h>
#include <stdio.h>

#include "base/memory.h"
#include "formats/cycles.h"
#include "formats/outline.h"
#include "math/dense.h"

/* Nodes' names are in scope 0 of the symbols, and the states of node i in scope i + 1, but for its
 * first few: those are found sooner by looking at each. */
enum { NODE_SCOPE = 0, FEW_STATES = 8 };

static size_t scope_of(const fg_bayes_node *node) {
    return node->id + 1;
}

static size_t find_state(const fg_bayes *network, const fg_bayes_node *node, fg_span label) {
    for (size_t state = 0; state < fg_min_size(fg_bayes_states(node), FEW_STATES); state++) {
        if (fg_span_is(label, node->labels.items[state].text)) {
            return state;
        }
    }
    return fg_bayes_states(node) > FEW_STATES
               ? fg_symbol_find(&network->symbols, scope_of(node), label)
               : FG_NO_SYMBOL;
}

fg_bayes fg_bayes_in(fg_context *context, fg_arena *scratch, fg_arena *arena) {
    return (fg_bayes){context, scratch, arena, .symbols = fg_symbols_in(scratch)};
}

fg_bayes_node *fg_bayes_lookup(const fg_bayes *network, fg_span name) {
    const size_t id = fg_symbol_find(&network->symbols, NODE_SCOPE, name);
    return id == FG_NO_SYMBOL ? NULL : network->nodes[id];
}

fg_status fg_bayes_add_node(fg_bayes *network, fg_span name, fg_bayes_node **node) {
    const fg_bayes_node *twin = fg_bayes_lookup(network, name);
    if (twin) {
        return FG_FAIL_AT(network->context, name.line, FG_INVALID,
                          "the variable \"%s\" is declared again, after line %ld", twin->name,
                          twin->line);
    }
    fg_arena *scratch = network->scratch;
    network->nodes = fg_arena_grow(scratch, network->nodes, &network->capacity, network->count + 1,
                                   sizeof(fg_bayes_node *));
    *node = FG_TAKE(scratch, fg_bayes_node, 1);
    FG_TRY(scratch->status);
    **node =
        (fg_bayes_node){.id = network->count, .line = name.line, .labels = fg_build(scratch, 4)};
    FG_TRY(fg_span_keep(network->context, name, network->arena, &(*node)->name));
    network->nodes[network->count++] = *node;
    return fg_symbol_add(&network->symbols, NODE_SCOPE, name, (*node)->id);
}

fg_status fg_bayes_add_state(fg_bayes *network, fg_bayes_node *node, fg_span label) {
    if (find_state(network, node, label) != FG_NO_SYMBOL) {
        return FG_FAIL_AT(network->context, label.line, FG_INVALID,
                          "\"%s\" has the state \"%.*s\" twice", node->name, FG_SPAN(label));
    }
    const char *text;
    FG_TRY(fg_span_keep(network->context, label, network->scratch, &text));
    if (fg_bayes_states(node) >= FEW_STATES) {
        FG_TRY(fg_symbol_add(&network->symbols, scope_of(node), label, fg_bayes_states(node)));
    }
    fg_push(&node->labels, fg_text(text));
    return network->scratch->status;
}

fg_status fg_bayes_refuse_kind(fg_context *context, fg_span name, fg_span kind) {
    return FG_FAIL_AT(context, name.line, FG_INVALID,
                      "\"%.*s\" is a node of the kind \"%.*s\", and only discrete chance nodes can "
                      "be read; remove or convert it",
                      FG_SPAN(name), FG_SPAN(kind));
}

static fg_status find_node(fg_bayes *network, fg_span name, fg_bayes_node **node) {
    *node = fg_bayes_lookup(network, name);
    if (!*node) {
        return FG_FAIL_AT(network->context, name.line, FG_INVALID,
                          "no variable named \"%.*s\" is declared", FG_SPAN(name));
    }
    if (fg_bayes_states(*node) == 0) {
        return FG_FAIL_AT(network->context, (*node)->line, FG_INVALID,
                          "the variable \"%s\" has no states", (*node)->name);
    }
    return FG_OK;
}

fg_status fg_bayes_child(fg_bayes *network, fg_span name, fg_bayes_node **child) {
    FG_TRY(find_node(network, name, child));
    if ((*child)->table_line != 0) {
        return FG_FAIL_AT(network->context, name.line, FG_INVALID,
                          "\"%s\" has a table already, on line %ld", (*child)->name,
                          (*child)->table_line);
    }
    return FG_OK;
}

fg_status fg_bayes_state(fg_bayes *network, const fg_bayes_node *node, fg_span label,
                         size_t *state) {
    *state = find_state(network, node, label);
    if (*state == FG_NO_SYMBOL) {
        return FG_FAIL_AT(network->context, label.line, FG_INVALID,
                          "\"%.*s\" is not a state of \"%s\", which is declared on line %ld",
                          FG_SPAN(label), node->name, node->line);
    }
    return FG_OK;
}

fg_status fg_bayes_add_parent(fg_bayes *network, fg_bayes_node *child, fg_span name) {
    fg_bayes_node *parent;
    FG_TRY(find_node(network, name, &parent));
    for (size_t i = 0; i < child->parent_count; i++) {
        if (child->parents[i] == parent) {
            return FG_FAIL_AT(network->context, name.line, FG_INVALID,
                              "\"%s\" is listed twice as a parent of \"%s\"", parent->name,
                              child->name);
        }
    }
    if (child->parent_count + 1 == FG_MAX_RANK) {
        return FG_FAIL_AT(network->context, name.line, FG_TOO_EXPENSIVE,
                          "\"%s\" has more than %d parents", child->name, FG_MAX_RANK - 1);
    }
    child->parents = fg_arena_grow(network->scratch, child->parents, &child->parent_capacity,
                                   child->parent_count + 1, sizeof(fg_bayes_node *));
    FG_TRY(network->scratch->status);
    child->parents[child->parent_count++] = parent;
    return FG_OK;
}

fg_status fg_bayes_open_table(fg_bayes *network, fg_bayes_node *child, long line) {
    child->table_line = line;
    child->rows = 1;
    for (size_t i = 0; i < child->parent_count; i++) {
        child->rows = fg_multiply_sizes(child->rows, fg_bayes_states(child->parents[i]));
    }
    const size_t size = fg_multiply_sizes(child->rows, fg_bayes_states(child));
    network->entries = fg_add_sizes(network->entries, size);
    if (network->entries > FG_MAX_NETWORK_ENTRIES) {
        return FG_FAIL_AT(network->context, line, FG_TOO_EXPENSIVE,
                          "the table of \"%s\" takes the network past %d entries; give it fewer "
                          "parents",
                          child->name, FG_MAX_NETWORK_ENTRIES);
    }
    FG_TRY(fg_spend(network->context, 4.0 * (double)size));
    child->probs = FG_TAKE(network->arena, double, size);
    FG_TRY(network->arena->status);
    fg_fill(size, NAN, child->probs);
    return FG_OK;
}

/* Passes fillers, and says whether the list goes on. */
static bool list_continues(fg_scanner *scanner, fg_list_syntax syntax) {
    while (fg_scan_more(scanner) && *scanner->at != syntax.closer) {
        const char *filler = syntax.fillers;
        while (*filler != '\0' && *filler != *scanner->at) {
            filler++;
        }
        if (*filler == '\0') {
            return true;
        }
        scanner->at++;
    }
    return false;
}

static fg_status read_rows(fg_scanner *scanner, fg_list_syntax syntax, const fg_bayes_node *child,
                           size_t rows, fg_table_order order, double *probs) {
    const size_t states = fg_bayes_states(child);
    const size_t size = rows * states;
    fg_scan_more(scanner);
    const long line = scanner->line;
    size_t count = 0;
    for (; list_continues(scanner, syntax); count++) {
        double probability;
        FG_TRY(fg_scan_weight(scanner, "a probability", &probability));
        if (count < size) {
            probs[order == FG_CHILD_FASTEST ? count : count % rows * states + count / rows] =
                probability;
        }
    }
    if (count != size) {
        return FG_FAIL_AT(scanner->context, line, FG_INVALID,
                          "\"%s\" needs %zu probabilities here, but has %zu", child->name, size,
                          count);
    }
    return FG_OK;
}

fg_status fg_bayes_read_table(fg_scanner *scanner, fg_list_syntax syntax, fg_bayes_node *child,
                              fg_table_order order) {
    return read_rows(scanner, syntax, child, child->rows, order, child->probs);
}

fg_status fg_bayes_read_row(fg_scanner *scanner, fg_list_syntax syntax, const fg_bayes_node *child,
                            double *row) {
    return read_rows(scanner, syntax, child, 1, FG_CHILD_FASTEST, row);
}

typedef struct {
    char text[200];
} row_name;

/* ` given (low, yes)`, or nothing for a root. */
static row_name name_row(const fg_bayes_node *child, size_t row) {
    row_name name = {""};
    size_t used = 0;
    size_t stride = child->rows;
    for (size_t i = 0; i < child->parent_count && used < sizeof name.text; i++) {
        const fg_bayes_node *parent = child->parents[i];
        stride /= fg_bayes_states(parent);
        const char *label = parent->labels.items[row / stride % fg_bayes_states(parent)].text;
        used += (size_t)snprintf(name.text + used, sizeof name.text - used, "%s%s%s",
                                 i == 0 ? " given (" : ", ", label,
                                 i + 1 == child->parent_count ? ")" : "");
    }
    return name;
}

static fg_status refuse_row(fg_bayes *network, const fg_bayes_node *child, size_t row, long line) {
    const size_t states = fg_bayes_states(child);
    double sum = 0;
    for (size_t state = 0; state < states; state++) {
        sum += child->probs[row * states + state];
    }
    if (isnan(sum)) {
        return FG_FAIL_AT(network->context, line, FG_INVALID,
                          "the probabilities of \"%s\"%s are missing", child->name,
                          name_row(child, row).text);
    }
    return FG_FAIL_AT(network->context, line, FG_INVALID,
                      "the probabilities of \"%s\"%s sum to %g, not to 1", child->name,
                      name_row(child, row).text, sum);
}

fg_status fg_bayes_close_table(fg_bayes *network, fg_bayes_node *child, double tolerance) {
    const size_t row =
        fg_normalise_rows(child->probs, child->rows, fg_bayes_states(child), tolerance);
    return row == child->rows ? FG_OK : refuse_row(network, child, row, child->table_line);
}

fg_status fg_bayes_close_row(fg_bayes *network, fg_bayes_node *child, size_t row, long line) {
    const size_t states = fg_bayes_states(child);
    return fg_normalise_rows(child->probs + row * states, 1, states, FG_PRINTED_ROW_TOLERANCE) == 1
               ? FG_OK
               : refuse_row(network, child, row, line);
}

static size_t parent_at(const void *network, size_t id, size_t index) {
    const fg_bayes_node *node = ((const fg_bayes *)network)->nodes[id];
    return index < node->parent_count ? node->parents[index]->id : FG_NO_NODE;
}

static fg_status refuse_cycles(fg_bayes *network) {
    size_t node;
    size_t parent;
    FG_TRY(fg_find_cycle(network, network->count, parent_at, network->scratch, &node, &parent));
    if (node == FG_NO_NODE) {
        return FG_OK;
    }
    return FG_FAIL_AT(network->context, network->nodes[node]->table_line, FG_INVALID,
                      "\"%s\" is its own ancestor, through its parent \"%s\"",
                      network->nodes[node]->name, network->nodes[parent]->name);
}

/* *labels are those of the node before, which this one shares if it can. */
static fg_status outline_node(fg_bayes *network, const fg_bayes_node *node, fg_value *labels,
                              fg_outline *outline) {
    if (node->table_line == 0) {
        return FG_FAIL_AT(network->context, node->line, FG_INVALID,
                          "the variable \"%s\" has no table of probabilities", node->name);
    }
    const size_t parents = node->parent_count;
    fg_value *given = FG_TAKE(network->arena, fg_value, parents);
    size_t *shape = FG_TAKE(network->arena, size_t, parents + 1);
    const fg_value own = fg_built_list(&node->labels);
    *labels = fg_value_equal(labels, &own) ? *labels : fg_value_copy(network->arena, &own);
    FG_TRY(network->arena->status);
    for (size_t axis = 0; axis < parents; axis++) {
        given[axis] = fg_text(node->parents[axis]->name);
        shape[axis] = fg_bayes_states(node->parents[axis]);
    }
    shape[parents] = fg_bayes_states(node);
    fg_outline_discrete(outline, node->name, *labels, node->line);
    fg_outline_table(outline, node->name, given, fg_tensor(node->probs, (int)parents + 1, shape),
                     node->table_line);
    if (node->observed.text) {
        size_t state;
        FG_TRY(fg_bayes_state(network, node, node->observed, &state));
        fg_put(&outline->data, node->name, labels->items[state]);
    }
    return fg_spend(network->context, 300);
}

fg_status fg_bayes_finish(fg_bayes *network, fg_imported *model) {
    if (network->count == 0) {
        return FG_FAIL_AT(network->context, 1, FG_INVALID, "the file declares no variables");
    }
    fg_outline outline = fg_outline_in(network->arena, network->count, network->count);
    fg_value labels = fg_null();
    for (size_t i = 0; i < network->count; i++) {
        FG_TRY(outline_node(network, network->nodes[i], &labels, &outline));
    }
    FG_TRY(refuse_cycles(network));
    return fg_outline_finish(&outline, model);
}
