#include "infer/mixed/gibbs/tour.h"

#include "math/vector_inline.h"

/* So many pivots can be multiplied without leaving the range of a double. */
enum { PIVOTS_PER_LOG = 4 };

typedef struct {
    const fg_tours *task;
    const fg_gibbs_tree *tree;
    fg_gibbs_chain *chains; /* by lane */
    double *tallies;        /* of the first of those, or NULL */
    bool at_peak;
    fg_vector dropped; /* the sum of the constant terms of the messages that were sent */
    fg_vector *messages;
    fg_vector *sum, *spare;      /* triangles */
    fg_vector *outcomes;         /* by the state of a leaf: its logarithm; then all their moments */
    uint32_t *placed, row_count; /* the unknowns of the sum */
} tourist;

static void place(tourist *t, fg_unknowns unknowns) {
    for (uint32_t i = 1; i < unknowns.count; i++) {
        if (t->task->places[unknowns.items[i]] == 0) {
            t->task->places[unknowns.items[i]] = t->row_count;
            t->placed[t->row_count++] = unknowns.items[i];
        }
    }
}

static void forget_places(tourist *t) {
    for (; t->row_count > 1; t->row_count--) {
        t->task->places[t->placed[t->row_count - 1]] = 0;
    }
}

static void add_to_sum(const tourist *t, fg_unknowns unknowns, const fg_vector *gaussian) {
    uint32_t *rows = t->placed + t->tree->widest;
    for (size_t i = 0; i < unknowns.count; i++) {
        const size_t row = rows[i] = t->task->places[unknowns.items[i]];
        for (size_t j = 0; j <= i; j++) {
            t->sum[rows[j] <= row ? fg_triangle_size(row) + rows[j]
                                  : fg_triangle_size(rows[j]) + row] += *gaussian++;
        }
    }
}

/* Integrates out the last rows, or for the best state maximises over them. Each is left as its
 * unknown's regression on those before it, negated, and then its variance given those. */
static void eliminate(const tourist *t, fg_vector *matrix, size_t rows, size_t kept) {
    fg_vector pivots = fg_splat(1);
    for (size_t k = rows; k-- > kept;) {
        fg_vector *last = matrix + fg_triangle_size(k);
        const fg_vector pivot = fg_select(last[k] > 0, last[k], fg_splat(NAN));
        last[k] = 1 / pivot;
        for (size_t i = k; i-- > 0;) {
            const fg_vector ratio = last[i] * last[k];
            fg_vector *row = matrix + fg_triangle_size(i);
            for (size_t j = 0; j <= i; j++) {
                row[j] -= ratio * last[j];
            }
            last[i] = ratio;
        }
        pivots *= pivot;
        if ((k - kept) % PIVOTS_PER_LOG == 0 && !t->at_peak) {
            *matrix += fg_log(pivots);
            pivots = fg_splat(1);
        }
    }
}

static fg_vector *message_of(const tourist *t, uint32_t vertex) {
    return t->messages + t->tree->vertices[vertex].message_at;
}

/* Its constant term is dropped: that is the same for every state of the leaves that it reaches. */
static void send_sum(tourist *t, uint32_t vertex) {
    const size_t kept = t->tree->vertices[vertex].shared.count;
    eliminate(t, t->sum, t->row_count, kept);
    t->dropped += *t->sum;
    *t->sum = fg_splat(0);
    memcpy(message_of(t, vertex), t->sum, fg_triangle_size(kept) * sizeof *t->sum);
    forget_places(t);
}

static void clear_sum(const tourist *t) {
    memset(t->sum, 0, fg_triangle_size(t->row_count) * sizeof *t->sum);
}

static void pass_on(tourist *t, uint32_t to, const uint32_t from[2]) {
    const fg_vertex *vertices = t->tree->vertices;
    place(t, vertices[to].shared);
    place(t, vertices[from[0]].shared);
    place(t, vertices[from[1]].shared);
    clear_sum(t);
    add_to_sum(t, vertices[from[0]].shared, message_of(t, from[0]));
    add_to_sum(t, vertices[from[1]].shared, message_of(t, from[1]));
    send_sum(t, to);
}

static void send_leaf(tourist *t, uint32_t index) {
    const fg_leaf *leaf = &t->tree->leaves[index];
    const size_t size = fg_triangle_size(leaf->scope.count);
    const double *chosen[FG_WIDTH];
    for (int lane = 0; lane < FG_WIDTH; lane++) {
        chosen[lane] = leaf->gaussians + size * fg_joint_state(t->tree->model, leaf->switches,
                                                               t->chains[lane].states);
    }
    for (size_t i = 0; i < size; i++) {
        fg_vector entry;
#pragma GCC unroll 8
        for (int lane = 0; lane < FG_WIDTH; lane++) {
            entry[lane] = chosen[lane][i];
        }
        t->spare[i] = entry;
    }
    place(t, t->tree->vertices[index].shared);
    place(t, leaf->scope);
    clear_sum(t);
    add_to_sum(t, leaf->scope, t->spare);
    send_sum(t, index);
}

/* The mean of u u', from rows that have been eliminated. */
static void find_moments(const fg_vector *matrix, size_t rows, fg_vector *moments) {
    *moments = fg_splat(1);
    for (size_t k = 1; k < rows; k++) {
        const fg_vector *ratios = matrix + fg_triangle_size(k);
        fg_vector *row = moments + fg_triangle_size(k);
        row[k] = ratios[k];
        for (size_t j = 0; j < k; j++) {
            row[j] = fg_splat(0);
            for (size_t i = 0; i < k; i++) {
                row[j] -=
                    ratios[i] * moments[i > j ? fg_triangle_size(i) + j : fg_triangle_size(j) + i];
            }
            row[k] -= ratios[j] * row[j];
        }
    }
}

static fg_vector *moments_of(const tourist *t, const fg_leaf *leaf, size_t state) {
    return t->outcomes + leaf->state_count + state * fg_triangle_size(leaf->hosted_rows);
}

static void weigh_states(tourist *t, uint32_t index) {
    const fg_leaf *leaf = &t->tree->leaves[index];
    const size_t size = fg_triangle_size(leaf->scope.count);
    place(t, leaf->scope);
    clear_sum(t);
    add_to_sum(t, t->tree->vertices[index].shared, message_of(t, index));
    forget_places(t);
    for (size_t state = 0; state < leaf->state_count; state++) {
        for (size_t i = 0; i < size; i++) {
            t->spare[i] = t->sum[i] + leaf->gaussians[state * size + i];
        }
        eliminate(t, t->spare, leaf->scope.count, 1);
        t->outcomes[state] = leaf->logs[state] - 0.5 * *t->spare;
        find_moments(t->spare, t->tallies ? leaf->hosted_rows : 1, moments_of(t, leaf, state));
    }
}

static void add_coupling(const tourist *t, const fg_leaf *leaf, const fg_coupling *coupling) {
    const double *values[FG_WIDTH];
    for (int lane = 0; lane < FG_WIDTH; lane++) {
        values[lane] = coupling->view.values +
                       fg_entry_at(coupling->nodes, coupling->strides, t->chains[lane].states);
    }
    for (size_t state = 0; state < leaf->state_count; state++) {
        fg_vector value;
#pragma GCC unroll 8
        for (int lane = 0; lane < FG_WIDTH; lane++) {
            value[lane] = values[lane][coupling->entries[state]];
        }
        t->outcomes[state] += coupling->view.in_logs ? value : fg_log(value);
    }
}

static void add_to_tally(const tourist *t, size_t at, fg_vector amount) {
    double *tally = t->tallies + at * FG_CHAINS;
    fg_store(tally, fg_load(tally) + amount);
}

static void tally_state(const tourist *t, const fg_leaf *leaf, size_t state, fg_vector weight) {
    const fg_vector *moments = moments_of(t, leaf, state);
    add_to_tally(t, leaf->tally_at + state, weight);
    for (size_t i = 0; i < fg_triangle_size(leaf->hosted_rows); i++) {
        add_to_tally(t, leaf->tally_at + leaf->state_count + i, weight * moments[i]);
    }
}

/* Each lane takes the first state at which the running sum of the odds passes its uniform share. */
static bool draw_states(const tourist *t, const fg_leaf *leaf) {
    fg_vector most = fg_splat(-INFINITY);
    for (size_t state = 0; state < leaf->state_count; state++) {
        most = fg_max(t->outcomes[state], most);
    }
    fg_vector *odds = t->outcomes + t->tree->largest_outcomes;
    fg_vector total = fg_splat(0);
    for (size_t state = 0; state < leaf->state_count; state++) {
        total += odds[state] = fg_exp(t->task->power * (t->outcomes[state] - most));
    }
    if (isnan(fg_sum_across(total))) {
        return false;
    }
    fg_vector rest;
    for (int lane = 0; lane < FG_WIDTH; lane++) {
        rest[lane] = total[lane] * fg_random_uniform(&t->chains[lane].random);
    }
    const fg_vector weight = t->task->weight / total;
    fg_vector picks = fg_splat(0);
    for (size_t state = 0; state < leaf->state_count; state++) {
        picks = fg_select((rest > 0) & (odds[state] > 0), fg_splat((double)state), picks);
        rest -= odds[state];
        if (t->tallies) {
            tally_state(t, leaf, state, weight * odds[state]);
        }
    }
    for (int lane = 0; lane < FG_WIDTH; lane++) {
        fg_set_leaf_state(t->tree, leaf, (uint32_t)picks[lane], t->chains[lane].states);
    }
    return true;
}

static bool draw_leaf(tourist *t, uint32_t index) {
    const fg_leaf *leaf = &t->tree->leaves[index];
    weigh_states(t, index);
    for (const fg_coupling *coupling = leaf->couplings; coupling; coupling = coupling->next) {
        add_coupling(t, leaf, coupling);
    }
    return draw_states(t, leaf);
}

static void send(tourist *t, uint32_t to, const uint32_t from[2]) {
    if (from[0] == FG_NOTHING) {
        send_leaf(t, to);
    } else {
        pass_on(t, to, from);
    }
}

static fg_status go_round(tourist *t) {
    const fg_gibbs_tree *tree = t->tree;
    fg_context *context = tree->model->lowered.context;
    const double work = tree->work / (double)tree->step_count;
    for (const fg_tour_step *step = tree->steps; step < tree->steps + tree->step_count; step++) {
        FG_TRY(fg_spend(context, work));
        if (step->draws && !draw_leaf(t, step->to)) {
            return FG_FAIL(&context->error, FG_DECLINED,
                           "some state of the switches cannot be weighed");
        }
        send(t, step->to, step->from);
    }
    return FG_OK;
}

static void send_all_up(tourist *t) {
    for (uint32_t i = 0; i < t->tree->vertex_count; i++) {
        const uint32_t vertex = t->tree->postorder[i];
        send(t, vertex, t->tree->vertices[vertex].children);
    }
}

static tourist tourist_for(const fg_tours *task, size_t first_chain) {
    const fg_gibbs_tree *tree = task->tree;
    tourist t = {.task = task,
                 .tree = tree,
                 .chains = task->chains + first_chain,
                 .tallies = task->tallies ? task->tallies + first_chain : NULL,
                 .at_peak = tree->model->lowered.query->goal == FG_FIND_BEST,
                 .messages = (fg_vector *)task->room,
                 .placed = task->places + tree->unknown_count,
                 .row_count = 1};
    t.sum = t.messages + tree->message_size;
    t.spare = t.sum + fg_triangle_size(tree->widest);
    t.outcomes = t.spare + fg_triangle_size(tree->widest);
    return t;
}

static void weigh(const fg_tours *task, double *logs) {
    for (size_t first = 0; first < FG_CHAINS; first += FG_WIDTH) {
        tourist t = tourist_for(task, first);
        send_all_up(&t);
        fg_store(logs + first, -0.5 * t.dropped);
    }
}

static fg_status run(const fg_tours *task) {
    for (size_t first = 0; first < FG_CHAINS; first += FG_WIDTH) {
        tourist t = tourist_for(task, first);
        send_all_up(&t);
        for (size_t i = 0; i < task->count; i++) {
            FG_TRY(go_round(&t));
        }
    }
    return FG_OK;
}

const fg_tour_kernels FG_KERNELS(fg_tour) = {run, weigh};
