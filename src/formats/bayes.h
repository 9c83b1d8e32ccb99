/* A Bayesian network as it is read from a file: what BIF, XMLBIF, NET and XDSL have in common.
 *
 * Add a node and its states; then its parents, once they have their states; then open its table and
 * fill it. Every refusal names the nodes at fault and carries the line. */
#ifndef FG_FORMATS_BAYES_H
#define FG_FORMATS_BAYES_H

#include "formats/symbols.h"

/* Over all tables. Default rows and noisy gates let a short file describe more than it holds. */
enum { FG_MAX_NETWORK_ENTRIES = 1 << 27 };

/* How far a row of probabilities that were rounded for print may be from a sum of one. */
#define FG_PRINTED_ROW_TOLERANCE 0.0201

typedef struct fg_bayes_node {
    const char *name;
    size_t id;
    long line;
    fg_builder labels; /* texts; their number is that of the states */
    fg_span observed;  /* the label of its data; text is NULL without any */

    struct fg_bayes_node **parents;
    size_t parent_count, parent_capacity;

    long table_line; /* 0 until the table is open */
    size_t rows;     /* joint states of the parents, the last fastest */
    double *probs;   /* rows x states */
} fg_bayes_node;

static inline size_t fg_bayes_states(const fg_bayes_node *node) {
    return node->labels.length;
}

typedef struct {
    fg_context *context;
    fg_arena *scratch;
    fg_arena *arena; /* for what the model keeps: names, labels and probabilities */
    fg_symbols symbols;
    fg_bayes_node **nodes;
    size_t count, capacity;
    size_t entries;
} fg_bayes;

fg_bayes fg_bayes_in(fg_context *context, fg_arena *scratch, fg_arena *arena);

fg_status fg_bayes_add_node(fg_bayes *network, fg_span name, fg_bayes_node **node);
fg_status fg_bayes_add_state(fg_bayes *network, fg_bayes_node *node, fg_span label);

/* Refuses a decision, a utility, or any other node that is not a discrete chance node. */
fg_status fg_bayes_refuse_kind(fg_context *context, fg_span name, fg_span kind);

/* `lookup` gives NULL for an unknown name. `child` refuses it, and a node that has its table. */
fg_bayes_node *fg_bayes_lookup(const fg_bayes *network, fg_span name);
fg_status fg_bayes_child(fg_bayes *network, fg_span name, fg_bayes_node **child);
fg_status fg_bayes_state(fg_bayes *network, const fg_bayes_node *node, fg_span label,
                         size_t *state);

fg_status fg_bayes_add_parent(fg_bayes *network, fg_bayes_node *child, fg_span name);

/* Makes room for the probabilities, which start as NaN. */
fg_status fg_bayes_open_table(fg_bayes *network, fg_bayes_node *child, long line);

typedef enum { FG_CHILD_FASTEST, FG_CHILD_SLOWEST } fg_table_order;

/* Reads a whole table, or one row, up to the `closer` or the end of the text, and passes over any
 * of the `fillers` between the numbers. Refuses too many or too few. */
typedef struct {
    const char *fillers;
    char closer;
} fg_list_syntax;
#define FG_BARE_LIST ((fg_list_syntax){"", '\0'})
fg_status fg_bayes_read_table(fg_scanner *scanner, fg_list_syntax syntax, fg_bayes_node *child,
                              fg_table_order order);
fg_status fg_bayes_read_row(fg_scanner *scanner, fg_list_syntax syntax, const fg_bayes_node *child,
                            double *row);

/* Refuses a row that is missing, or whose sum is zero or further than `tolerance` from one; scales
 * the others to one. */
fg_status fg_bayes_close_table(fg_bayes *network, fg_bayes_node *child, double tolerance);

/* The same for one row, as soon as it is read, so that the refusal has the row's own line. */
fg_status fg_bayes_close_row(fg_bayes *network, fg_bayes_node *child, size_t row, long line);

/* Refuses an empty network, a node with no table, and a cycle. */
fg_status fg_bayes_finish(fg_bayes *network, fg_imported *model);

#endif
