#include "infer/incremental/sweep.h"

#include <math.h>

#include "infer/incremental/gaussian.h"
#include "infer/incremental/statement.h"
#include "math/dense.h"

/* The least that counts as a move, in a node's standard deviations given its separator, which are
 * less than its belief's. Formulas and robust weights may change within a standard deviation. Plain
 * poses are linear but for their turns, which are watched apart, in tolerances. */
static const double least_move = 0.03;
static const double least_pose_move = 0.2;
static const double least_turn = 0.5;

/* And as being away from the anchor. */
static const double least_distance = 1e-2;

enum { WORK_PER_NODE = 150 };

typedef struct {
    const fg_clique *clique;
    fg_swept_node **members; /* the separator's are filled in as it is queued */
} visit;

typedef struct {
    fg_sweep *sweep;
    const fg_numbering *stated;
    visit *queue;
    size_t count, capacity;
    double *x; /* as wide as any front so far, twice */
    size_t x_capacity;
} walk;

static fg_status add_node(fg_sweep *sweep, uint32_t site, uint32_t dimension,
                          fg_swept_node **made) {
    FG_TRY(fg_enrol(&sweep->sites, site, NULL));
    sweep->nodes =
        (fg_swept_node **)fg_arena_grow(sweep->arena, (void *)sweep->nodes, &sweep->node_capacity,
                                        sweep->sites.count, sizeof(fg_swept_node *));
    fg_swept_node *node = FG_TAKE(sweep->arena, fg_swept_node, 1);
    double *step = FG_TAKE(sweep->arena, double, 2 * (size_t)dimension);
    FG_TRY(sweep->arena->status);
    const fg_update *update = sweep->update;
    const uint32_t variable = fg_element_at(&update->mirror->ledger, site).variable;
    *node = (fg_swept_node){site, dimension, fg_variable_at(update->graph, variable), .step = step};
    fg_read_step(&update->mirror->anchors, site, dimension, step);
    *made = sweep->nodes[sweep->sites.count - 1] = node;
    return FG_OK;
}

fg_status fg_swept_node_at(fg_sweep *sweep, uint32_t site, uint32_t dimension,
                           fg_swept_node **node) {
    const uint32_t number = fg_number_of(&sweep->sites, site);
    *node = number == FG_UNNUMBERED ? NULL : sweep->nodes[number];
    return *node ? FG_OK : add_node(sweep, site, dimension, node);
}

fg_status fg_find_estimate(const fg_sweep *sweep, fg_swept_node *node) {
    if (node->anchor) {
        return FG_OK;
    }
    const fg_update *update = sweep->update;
    const fg_node element = fg_element_at(&update->mirror->ledger, node->site);
    const fg_variable *variable = node->variable;
    const size_t size = variable->size;
    const bool is_partly_known = node->dimension < variable->dimension;
    node->anchor = FG_TAKE(sweep->arena, double, (is_partly_known ? 3 : 2) * size);
    FG_TRY(sweep->arena->status);
    node->estimate = node->anchor + size;
    double *known = is_partly_known ? node->estimate + size : NULL;
    if (known) {
        fg_read_data(update->graph, element.variable, element.element, 1, known);
    }
    const fg_chart chart =
        fg_chart_for(variable, known, known ? fg_count_nan(size, known) : size, NULL);
    fg_read_anchor(&update->mirror->anchors, node->site, size, node->anchor);
    memcpy(node->estimate, node->anchor, size * sizeof(double));
    fg_chart_move(&chart, node->step, node->estimate);
    return FG_OK;
}

/* Of a pose, between two of its steps: in tolerances. A step in space has half the angle. */
static double turn_between(const fg_swept_node *node, const double *step, const double *other) {
    const size_t count = fg_angle_count(node->variable);
    double square = 0;
    for (size_t k = node->dimension - count; k < node->dimension; k++) {
        const double angle = (count > 1 ? 2 : 1) * (step[k] - (other ? other[k] : 0));
        square += angle * angle;
    }
    return sqrt(square) / FG_TURN_TOLERANCE;
}

/* `panel` is at the node's first pivot. */
static fg_status reach_node(fg_sweep *sweep, const double *x, const double *panel, size_t stride,
                            fg_swept_node *node) {
    const bool is_plain_pose =
        fg_angle_count(node->variable) > 0 && !sweep->update->mirror->has_robust_noise;
    const double least = is_plain_pose ? least_pose_move : least_move;
    node->turn = turn_between(node, x, NULL);
    node->has_moved = turn_between(node, x, node->step) > least_turn;
    node->variances = node->step + node->dimension;
    for (size_t k = 0; k < node->dimension; k++) {
        const double variance = node->variances[k] = panel[k * (stride + 1)];
        const double move = x[k] - node->step[k];
        node->has_moved |= move * move > least * least * variance;
        node->is_away |= x[k] * x[k] > least_distance * least_distance * variance;
        node->step[k] = x[k];
    }
    return node->has_moved ? fg_note_step(sweep->update->context, &sweep->update->mirror->anchors,
                                          node->site, node->dimension, x)
                           : FG_OK;
}

static fg_status solve(walk *w, visit at) {
    const fg_clique *clique = at.clique;
    const fg_front_shape shape = fg_shape_of_clique(clique);
    FG_TRY(fg_spend(w->sweep->update->context,
                    WORK_PER_NODE * (double)clique->own_count + (double)(shape.own * shape.width)));
    w->x = fg_arena_grow(w->sweep->arena, w->x, &w->x_capacity, shape.width, sizeof(double));
    FG_TRY(w->sweep->arena->status);
    double *to = w->x + shape.own;
    for (uint32_t i = clique->own_count; i < clique->member_count; i++) {
        for (uint32_t k = 0; k < clique->sizes[i]; k++) {
            *to++ = at.members[i]->step[k];
        }
    }
    fg_solve_clique(w->sweep->update->context, clique, shape, w->x);
    const double *panel = clique->numbers;
    for (size_t i = 0, column = 0; i < clique->own_count; column += clique->sizes[i++]) {
        FG_TRY(add_node(w->sweep, clique->members[i], clique->sizes[i], &at.members[i]));
        FG_TRY(reach_node(w->sweep, w->x + column, panel + column * (shape.stride + 1),
                          shape.stride, at.members[i]));
    }
    return FG_OK;
}

static bool is_suspect(const walk *w, visit at, const fg_tree_term *term) {
    bool has_moved = false, is_away = false;
    for (uint32_t i = 0; i < term->node_count; i++) {
        has_moved |= at.members[term->nodes[i]]->has_moved;
        is_away |= at.members[term->nodes[i]]->is_away;
    }
    return (has_moved || (is_away && fg_number_of(w->stated, term->id) != FG_UNNUMBERED)) &&
           !fg_is_own_term(term->id) &&
           ((const fg_statement *)term->numbers)->kind != FG_GROUP_LINEAR;
}

static fg_status list_suspects(const walk *w, visit at) {
    fg_sweep *sweep = w->sweep;
    sweep->suspects =
        fg_arena_grow(sweep->arena, sweep->suspects, &sweep->suspect_capacity,
                      sweep->suspect_count + at.clique->term_count, sizeof(fg_suspect));
    FG_TRY(sweep->arena->status);
    const fg_tree_term *terms = at.clique->terms;
    for (const fg_tree_term *term = terms; term < terms + at.clique->term_count; term++) {
        if (is_suspect(w, at, term)) {
            sweep->suspects[sweep->suspect_count++] = (fg_suspect){term, at.members};
            for (uint32_t i = 0; i < term->node_count; i++) {
                at.members[term->nodes[i]]->suspect_count++;
            }
        }
    }
    return FG_OK;
}

static fg_status offer_child(walk *w, fg_swept_node *const *above, fg_tree_child child) {
    fg_sweep *sweep = w->sweep;
    const fg_clique *clique = child.clique;
    const uint32_t count = clique->member_count - clique->own_count;
    bool enters = clique->update == sweep->update->mirror->tree.updates;
    for (uint32_t i = 0; i < count && !enters; i++) {
        enters = above[child.places[i]]->has_moved;
    }
    uint32_t *widest = &sweep->update->mirror->widest_separator;
    *widest = count > *widest ? count : *widest;
    if (!enters) {
        return FG_OK;
    }
    fg_swept_node **members = FG_TAKE(sweep->arena, fg_swept_node *, clique->member_count);
    w->queue = fg_arena_grow(sweep->arena, w->queue, &w->capacity, w->count + 1, sizeof(visit));
    FG_TRY(sweep->arena->status);
    for (uint32_t i = 0; i < count; i++) {
        members[clique->own_count + i] = above[child.places[i]];
    }
    w->queue[w->count++] = (visit){clique, members};
    return FG_OK;
}

fg_status fg_sweep_tree(fg_update *update, const fg_numbering *stated, fg_arena *arena,
                        fg_sweep *sweep) {
    *sweep = (fg_sweep){update, arena, .sites.arena = arena};
    walk w = {sweep, .stated = stated};
    FG_TRY(
        offer_child(&w, NULL, (fg_tree_child){fg_clique_at(&update->mirror->tree, FG_ROOT), NULL}));
    for (size_t done = 0; done < w.count; done++) {
        const visit at = w.queue[done];
        FG_TRY(solve(&w, at));
        FG_TRY(list_suspects(&w, at));
        for (uint32_t i = 0; i < at.clique->child_count; i++) {
            FG_TRY(offer_child(&w, at.members, at.clique->children[i]));
        }
    }
    return FG_OK;
}
