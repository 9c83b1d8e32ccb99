/* Marginals of a network of small tables that has no loops. Its terms are the cliques of its
 * junction tree, which need not be built, and all that is kept is a number for each state.
 *
 * A term whose nodes are all leaves but one, its parent, sends that
 *
 *     message(p) = the sum over the leaves' states c of table(c, p) weight(c)
 *
 * and on the way back its joint belief is table(c, p) weight(c) belief(p) / message(p). A node adds
 * up the logarithms of its messages, however many there are, and exponentiates them as a leaf. */
#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "infer/discrete/forest_plan.h"
#include "infer/discrete/range_flags.h"
#include "infer/solver.h"
#include "math/simd.h"
#include "math/vector.h"

enum { WORK_PER_TERM = 60, TERMS_PER_SPEND = 256, LOOK_AHEAD = 8 };

/* A weight that is possible is raised to at least exp(least_log). No message may notice that: the
 * sum of all the table's entries that it draws on is at most widest_spread times as large. */
static const double least_log = -200;
static const double widest_spread = 1e60;

typedef struct {
    const fg_component *component;
    const fg_network *network;
    fg_context *context;
    const fg_sending *order;
    size_t *first_state; /* by node */
    double *numbers;     /* by state: logarithms, then weights, and in the end beliefs */
    bool *is_leaf;       /* by node: it has been one. The rest are roots */
    long double log_z;
} forest;

typedef struct {
    uint32_t node, state;
    size_t stride;
} axis;

/* A term, at one joint state of its leaves. */
typedef struct {
    fg_table_view view;
    size_t leaf_count, at; /* `at` is where the table has that state */
    axis leaves[FG_FOREST_EDGES], parent;
} cursor;

static double *numbers_of(const forest *f, uint32_t node) {
    return f->numbers + f->first_state[node];
}

static void open_term(const forest *f, fg_sending from, cursor *c) {
    const uint32_t *edges = &f->network->first_edge[from.term];
    size_t strides[FG_FOREST_EDGES];
    c->view = fg_term_table(f->component, from.term, strides);
    c->leaf_count = c->at = 0;
    for (uint32_t edge = edges[0]; edge < edges[1]; edge++) {
        *(edge == from.edge ? &c->parent : &c->leaves[c->leaf_count++]) =
            (axis){f->network->edge_node[edge], 0, strides[edge - edges[0]]};
    }
}

/* False after the last, when it is back at the first. */
static inline bool next_state(const forest *f, cursor *c) {
    for (size_t i = 0; i < c->leaf_count; i++) {
        c->at += c->leaves[i].stride;
        if (++c->leaves[i].state < f->network->sizes[c->leaves[i].node]) {
            return true;
        }
        c->at -= c->leaves[i].stride * c->leaves[i].state;
        c->leaves[i].state = 0;
    }
    return false;
}

static inline double weight_at(const forest *f, const cursor *c) {
    double weight = 1;
    for (size_t i = 0; i < c->leaf_count; i++) {
        weight *= numbers_of(f, c->leaves[i].node)[c->leaves[i].state];
    }
    return weight;
}

static inline double entry_at(const cursor *c, size_t parent_state) {
    const double entry = c->view.values[c->at + parent_state * c->parent.stride];
    return c->view.in_logs ? exp(entry) : entry;
}

/* False if it cannot be trusted. */
static bool find_message(const forest *f, cursor *c, double *message) {
    bool sound = true;
    for (size_t p = 0; p < f->network->sizes[c->parent.node]; p++) {
        double sum = 0;
        double drawn_on = 0;
        do {
            const double entry = entry_at(c, p);
            sum += entry * weight_at(f, c);
            drawn_on += entry;
        } while (next_state(f, c));
        message[p] = sum;
        sound &= sum == 0 || drawn_on <= widest_spread * sum;
    }
    return sound;
}

/* Its largest logarithm is 0 already. */
static void exponentiate(const forest *f, uint32_t node) {
    f->is_leaf[node] = true;
    double *logs = numbers_of(f, node);
    for (size_t i = 0; i < f->network->sizes[node]; i++) {
        logs[i] = logs[i] < least_log && isfinite(logs[i]) ? least_log : logs[i];
    }
    fg_exp_all(f->context->isa, f->network->sizes[node], logs, 0, logs);
}

static bool send(forest *f, fg_sending from) {
    cursor c;
    open_term(f, from, &c);
    const size_t states = f->network->sizes[c.parent.node];
    double message[FG_FOREST_ENTRIES];
    for (size_t i = 0; i < c.leaf_count; i++) {
        exponentiate(f, c.leaves[i].node);
    }
    bool sound = true;
    if (c.leaf_count == 0 && c.view.in_logs) {
        for (size_t p = 0; p < states; p++) {
            message[p] = c.view.values[p * c.parent.stride];
        }
    } else {
        sound = find_message(f, &c, message);
        fg_log_all(f->context->isa, states, message, message);
    }
    double *logs = numbers_of(f, c.parent.node);
    double most = -INFINITY;
    for (size_t p = 0; p < states; p++) {
        logs[p] += message[p];
        most = logs[p] > most ? logs[p] : most;
    }
    for (size_t p = 0; p < states; p++) {
        logs[p] -= most;
    }
    f->log_z += most;
    return sound && isfinite(most);
}

/* Makes a node's belief from numbers in proportion to it, and returns their sum. */
static double conclude(const forest *f, uint32_t node, const double *numbers) {
    double total = 0;
    for (size_t i = 0; i < f->network->sizes[node]; i++) {
        total += numbers[i];
    }
    for (size_t i = 0; i < f->network->sizes[node]; i++) {
        numbers_of(f, node)[i] = numbers[i] / total;
    }
    return total;
}

static void reply(const forest *f, fg_sending to) {
    cursor c;
    open_term(f, to, &c);
    const size_t states = f->network->sizes[c.parent.node];
    const double *belief = numbers_of(f, c.parent.node);
    double message[FG_FOREST_ENTRIES];
    double sums[FG_FOREST_EDGES][FG_FOREST_ENTRIES];
    for (size_t i = 0; i < c.leaf_count; i++) {
        memset(sums[i], 0, f->network->sizes[c.leaves[i].node] * sizeof(double));
    }
    if (c.leaf_count > 0) {
        find_message(f, &c, message);
    }
    do {
        const double weight = weight_at(f, &c);
        double total = 0;
        for (size_t p = 0; p < states; p++) {
            const double joint = c.leaf_count == 0 || belief[p] == 0
                                     ? belief[p]
                                     : entry_at(&c, p) * weight / message[p] * belief[p];
            total += joint;
            if (c.view.counts) {
                c.view.counts[c.at + p * c.parent.stride] += joint;
            }
        }
        for (size_t i = 0; i < c.leaf_count; i++) {
            sums[i][c.leaves[i].state] += total;
        }
    } while (next_state(f, &c));
    for (size_t i = 0; i < c.leaf_count; i++) {
        conclude(f, c.leaves[i].node, sums[i]);
    }
}

/* Parents lie anywhere in memory, so those of the terms to come are fetched, in two stages. */
FG_INLINE void look_ahead(const forest *f, uint32_t turn, int heading) {
    const uint32_t soon = turn + (uint32_t)(heading * LOOK_AHEAD);
    const uint32_t later = soon + (uint32_t)(heading * LOOK_AHEAD);
    if (soon < f->network->term_count && later < f->network->term_count) {
        const uint32_t node = f->network->edge_node[f->order[later].edge];
        __builtin_prefetch(&f->first_state[node]);
        __builtin_prefetch(&f->network->sizes[node]);
        __builtin_prefetch(numbers_of(f, f->network->edge_node[f->order[soon].edge]), 1);
    }
}

static fg_status spend_at(const forest *f, uint32_t turn) {
    const size_t terms = fg_min_size(TERMS_PER_SPEND, f->network->term_count - turn);
    return turn % TERMS_PER_SPEND ? FG_OK : fg_spend(f->context, (double)(WORK_PER_TERM * terms));
}

/* The junction tree, which comes next, works in logarithms or names the culprit. */
static fg_status decline(const forest *f) {
    return FG_FAIL(&f->context->error, FG_DECLINED, "a number is zero or out of range");
}

static fg_status pass_inward(forest *f) {
    fg_clear_range_flags();
    for (uint32_t turn = 0; turn < f->network->term_count; turn++) {
        FG_TRY(spend_at(f, turn));
        look_ahead(f, turn, 1);
        FG_TRY(send(f, f->order[turn]) ? FG_OK : decline(f));
    }
    FG_TRY(fg_has_left_range() ? decline(f) : FG_OK);
    for (uint32_t node = 0; node < f->network->node_count; node++) {
        if (!f->is_leaf[node]) {
            double *logs = numbers_of(f, node);
            fg_exp_all(f->context->isa, f->network->sizes[node], logs, 0, logs);
            f->log_z += log(conclude(f, node, logs));
        }
    }
    return isfinite((double)f->log_z) ? FG_OK : decline(f);
}

static bool is_anything_wanted(const fg_problem *problem) {
    bool wanted = problem->query->belief_count > 0;
    for (size_t i = 0; i < problem->plate_count && !wanted; i++) {
        wanted = fg_wants_adjoints(&problem->plates[i].form);
    }
    return wanted;
}

static fg_status pass_outward(const forest *f) {
    for (uint32_t turn = 0; turn < f->network->term_count; turn++) {
        FG_TRY(spend_at(f, turn));
        look_ahead(f, f->network->term_count - 1 - turn, -1);
        const fg_sending to = f->order[f->network->term_count - 1 - turn];
        const uint32_t *edges = &f->network->first_edge[to.term];
        if (edges[1] - edges[0] > 1 || fg_plate_of(f->component, to.term)->form.counts.data) {
            reply(f, to);
        }
    }
    for (uint32_t node = 0; node < f->network->node_count; node++) {
        fg_give_probs(f->component, node, numbers_of(f, node));
    }
    return FG_OK;
}

static fg_status run(const fg_component *component, const void *plan, fg_arena *scratch,
                     fg_outcome *outcome) {
    const fg_network *network = component->network;
    forest f = {.component = component,
                .network = network,
                .context = component->problem->context,
                .order = ((const fg_forest_plan *)plan)->order,
                .first_state = FG_TAKE(scratch, size_t, network->node_count),
                .is_leaf = FG_ZEROS(scratch, bool, network->node_count)};
    FG_TRY(scratch->status);
    size_t states = 0;
    for (uint32_t node = 0; node < network->node_count; states += network->sizes[node++]) {
        f.first_state[node] = states;
    }
    f.numbers = FG_ZEROS(scratch, double, states);
    FG_TRY(scratch->status);
    FG_TRY(pass_inward(&f));
    outcome->log_z = (double)f.log_z;
    return is_anything_wanted(component->problem) ? pass_outward(&f) : FG_OK;
}

static fg_status analyse(const fg_component *component, fg_analysis *analysis) {
    fg_context *context = component->problem->context;
    const fg_network *network = component->network;
    fg_forest_plan *plan = NULL;
    const fg_status status = fg_plan_forest(context, network, &plan);
    FG_TRY(status == FG_DECLINED ? FG_FAIL(&context->error, status, "it is no tree of small tables")
                                 : status);
    *analysis = (fg_analysis){.work = 2.0 * WORK_PER_TERM * network->term_count, .plan = plan};
    for (uint32_t node = 0; node < network->node_count; node++) {
        analysis->bytes += (double)(sizeof(size_t) + network->sizes[node] * sizeof(double));
    }
    return FG_OK;
}

const fg_solver fg_forest_solver = {
    .name = "junction_tree",
    .reason = "The variables are discrete, and there are no loops.",
    .method = FG_METHOD_EXACT,
    .kind = FG_FORM_TABLE,
    .analyse = analyse,
    .run = run,
};
