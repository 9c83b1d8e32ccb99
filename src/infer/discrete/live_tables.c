/* Terms and messages are packed tables of logarithms whose largest is 0. They outlive the data that
 * they were made from, so a state that is too unlikely for a double today must be able to come back
 * tomorrow. Beliefs are made afresh for each question, and are probabilities.
 *
 * A clique keeps only its message. Its table has its members as axes, the last one fastest, and is
 * formed again on the way down. */
#include "infer/discrete/live_tables.h"

#include <math.h>

#include "base/memory.h"
#include "infer/discrete/ordering/search.h"
#include "infer/discrete/table_kernels.h"
#include "math/dense.h"
#include "math/vector.h"

static const double work_per_exponential = 3;

/* A clique's numbers. */
typedef struct {
    double shift; /* what was taken from the sum of its operands' numbers */
    double logs[];
} message;

/* A table, with what the kernels need to lay an operand over it. */
typedef struct {
    const fg_table_kernels *kernels;
    fg_table table;
    size_t *strides;
} workpiece;

static double entries_of(const uint32_t *sizes, uint32_t first, uint32_t end) {
    double entries = 1;
    for (uint32_t axis = first; axis < end; axis++) {
        entries *= sizes[axis];
    }
    return entries;
}

static size_t table_size(const fg_clique *clique) {
    return (size_t)entries_of(clique->sizes, 0, clique->member_count);
}

static size_t message_size(const fg_clique *clique) {
    return (size_t)entries_of(clique->sizes, clique->own_count, clique->member_count);
}

/* `room` is for the strides and then the offsets. */
static workpiece open_table(const fg_context *context, const fg_clique *clique, double *entries,
                            void *room) {
    size_t *strides = room;
    return (workpiece){FG_KERNELS_FOR(fg_tables, context->isa),
                       {entries, table_size(clique), clique->member_count, clique->sizes,
                        strides + clique->member_count},
                       strides};
}

/* The strides of a packed operand whose axes are these of the table's. */
static const size_t *lay_over(const workpiece *piece, const uint32_t *places, uint32_t count) {
    memset(piece->strides, 0, piece->table.rank * sizeof *piece->strides);
    size_t stride = 1;
    for (uint32_t i = count; i-- > 0; stride *= piece->table.axes[places[i]]) {
        piece->strides[places[i]] = stride;
    }
    return piece->strides;
}

static const size_t *lay_child_over(const workpiece *piece, fg_tree_child child) {
    return lay_over(piece, child.places, child.clique->member_count - child.clique->own_count);
}

static void add_operands(const workpiece *piece, const fg_clique *clique) {
    for (const fg_tree_term *term = clique->terms; term < clique->terms + clique->term_count;
         term++) {
        piece->kernels->combine(&piece->table, FG_ADD, term->numbers,
                                lay_over(piece, term->nodes, term->node_count));
    }
    for (uint32_t i = 0; i < clique->child_count; i++) {
        const message *sent = clique->children[i].clique->numbers;
        piece->kernels->combine(&piece->table, FG_ADD, sent->logs,
                                lay_child_over(piece, clique->children[i]));
    }
}

/* Takes the largest from all. FG_DECLINED if every state is impossible. */
static fg_status centre(const fg_context *context, size_t size, double *logs, double *largest) {
    *largest = fg_largest(context->isa, size, logs);
    FG_TRY(isfinite(*largest) ? FG_OK : FG_DECLINED);
    FG_KERNELS_FOR(fg_tables, context->isa)->rescale(size, 1, -*largest, logs);
    return FG_OK;
}

/* Its offsets are kept from term to term, and grow to fit. */
typedef struct {
    size_t *offsets;
    size_t capacity;
} term_scratch;

static fg_status state_term(const fg_component *component, uint32_t index, term_scratch *scratch,
                            fg_tree_term *term) {
    fg_context *context = component->problem->context;
    fg_arena *arena = component->problem->arena;
    const fg_network *network = component->network;
    const uint32_t *nodes = network->edge_node + network->first_edge[index];
    const uint32_t rank = network->first_edge[index + 1] - network->first_edge[index];
    const fg_form *form = &fg_plate_of(component, index)->form;
    FG_TRY(form->kind == FG_FORM_TABLE && rank <= FG_MOST_TABLE_AXES &&
                   form->size <= UINT32_MAX / sizeof(double)
               ? FG_OK
               : FG_DECLINED);
    uint32_t axes[FG_MOST_TABLE_AXES];
    for (uint32_t axis = 0; axis < rank; axis++) {
        axes[axis] = network->sizes[nodes[axis]];
    }
    const size_t size = (size_t)entries_of(axes, 0, rank);
    FG_TRY(fg_spend(context, fg_table_work(1, (double)size) + work_per_exponential * (double)size));
    double *logs = FG_TAKE(arena, double, size);
    scratch->offsets = fg_arena_grow(arena, scratch->offsets, &scratch->capacity,
                                     fg_offset_room(size), sizeof *scratch->offsets);
    FG_TRY(arena->status);

    size_t strides[FG_MOST_TABLE_AXES];
    const fg_table_view view = fg_term_table(component, index, strides);
    const fg_table packed = {logs, size, rank, axes, scratch->offsets};
    FG_KERNELS_FOR(fg_tables, context->isa)->combine(&packed, FG_COPY, view.values, strides);
    if (!view.in_logs) {
        fg_log_all(context->isa, size, logs, logs);
    }
    term->numbers = logs;
    term->bytes = (uint32_t)(size * sizeof *logs);
    return centre(context, size, logs, &term->log_scale);
}

static fg_status state(struct fg_update *update, const fg_component *component,
                       fg_tree_term *terms) {
    (void)update;
    term_scratch scratch = {0};
    for (uint32_t term = 0; term < component->network->term_count; term++) {
        FG_TRY(state_term(component, term, &scratch, &terms[term]));
    }
    return FG_OK;
}

/* The nodes that go last stay in view. Otherwise elimination would start beside them too, and carry
 * them through every clique from there on. */
static fg_status order_nodes(fg_context *context, const fg_network *network, const bool *is_last,
                             uint32_t *order) {
    const fg_greedy rule = {
        .rule = FG_LEAST_FILL, .stays = is_last, .most_entries = FG_MOST_ENTRIES};
    fg_attempt attempt = {.order = order};
    FG_TRY(fg_order_greedily(context, network, &rule, &attempt));
    for (uint32_t node = 0; node < network->node_count; node++) {
        if (is_last[node]) {
            order[attempt.length++] = node;
        }
    }
    return isfinite(attempt.entries) ? FG_OK : FG_DECLINED;
}

/* The scratch has a table, or two of the message's size, and then a workpiece's room. */
static fg_clique_cost measure(const fg_clique *clique) {
    const double entries = entries_of(clique->sizes, 0, clique->member_count);
    const double sent = entries_of(clique->sizes, clique->own_count, clique->member_count);
    const double room = clique->member_count + 1.5 * entries + (double)fg_offset_room(0);
    const double operands = 2.0 + clique->term_count + clique->child_count;
    return (fg_clique_cost){.bytes = (double)sizeof(message) + sent * sizeof(double),
                            .belief_bytes = entries * sizeof(double),
                            .scratch_bytes = (2 * entries + room) * sizeof(double),
                            .work =
                                fg_table_work(operands, entries) + work_per_exponential * entries};
}

static fg_status eliminate(fg_context *context, fg_clique *clique, void *scratch,
                           double *log_scale) {
    double *entries = scratch;
    const workpiece piece = open_table(context, clique, entries, entries + table_size(clique));
    fg_fill(piece.table.size, 0, entries);
    add_operands(&piece, clique);

    message *sent = clique->numbers;
    const size_t size = message_size(clique);
    if (size == piece.table.size) {
        memcpy(sent->logs, entries, size * sizeof *entries);
    } else {
        fg_fill(size, -INFINITY, sent->logs);
        piece.kernels->fold_logs(&piece.table, size, sent->logs);
    }
    FG_TRY(centre(context, size, sent->logs, &sent->shift));
    *log_scale = sent->shift;
    return FG_OK;
}

/* belief = exp(operands - message) x the separator's belief, which the parent's sums to. */
static void descend(const fg_context *context, fg_clique_belief parent, fg_tree_child child,
                    void *scratch, void *belief) {
    const fg_clique *clique = child.clique;
    const size_t size = message_size(clique);
    double *separator = scratch;
    double *reply = separator + size;
    const bool is_root = clique->own_count == clique->member_count;
    fg_fill(size, is_root ? 1 : 0, separator);
    if (!is_root) {
        const workpiece above =
            open_table(context, parent.clique, (double *)parent.belief, reply + size);
        above.kernels->project(&above.table, separator, lay_child_over(&above, child));
    }

    const message *sent = clique->numbers;
    const workpiece piece = open_table(context, clique, belief, reply + size);
    memcpy(reply, sent->logs, size * sizeof *reply);
    piece.kernels->divide_logs(size, separator, -sent->shift, reply);
    fg_fill(piece.table.size, 0, belief);
    add_operands(&piece, clique);
    for (size_t at = 0; at < piece.table.size; at += size) {
        fg_axpy(size, 1, reply, piece.table.entries + at);
    }
    fg_exp_all(context->isa, piece.table.size, belief, 0, belief);
}

static fg_status give(const struct fg_mirror *model, fg_clique_belief from, uint32_t member,
                      const fg_component *component, uint32_t node) {
    (void)model;
    const fg_clique *clique = from.clique;
    const size_t states = clique->sizes[member];
    const size_t run = (size_t)entries_of(clique->sizes, member + 1, clique->member_count);
    double *probs = FG_ZEROS(component->problem->arena, double, states);
    FG_TRY(component->problem->arena->status);
    const double *belief = from.belief;
    double total = 0;
    for (size_t at = 0, size = table_size(clique); at < size; at++) {
        probs[at / run % states] += belief[at];
        total += belief[at];
    }
    for (size_t i = 0; i < states; i++) {
        probs[i] /= total;
    }
    fg_give_probs(component, node, probs);
    return FG_OK;
}

const fg_algebra fg_table_algebra = {
    .method = "junction_tree",
    .order = order_nodes,
    .state = state,
    .measure = measure,
    .eliminate = eliminate,
    .descend = descend,
    .give = give,
};
