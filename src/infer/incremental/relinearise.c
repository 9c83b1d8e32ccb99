/* Keeping a nonlinear graph's terms true where its estimates now are: Gauss-Newton's iteration, on
 * just the part of the graph that needs it.
 *
 * A round sweeps the tree, and states each suspect term afresh to see how far its old statement is
 * out. So there is no threshold in the units of a variable, and a part of a map that only turns as
 * a whole costs nothing. The nodes of stale terms are anchored at their estimates, all their terms
 * are stated again, and the tree is updated. */
#include <math.h>

#include "infer/incremental/gaussian.h"
#include "infer/incremental/statement.h"
#include "infer/incremental/sweep.h"

/* A term is stale if its residual is out by this many standard deviations of its noise, or its
 * slope by this share. */
static const double residual_tolerance = 0.05;
static const double slope_tolerance = 0.02;

/* Once any term is stale, those that are this near to it are taken too. */
static const double nearly_stale = 0.5;

/* The most, in standard deviations, by which a term's anchors may part from its estimates. */
static const double most_strain = 1;

/* Near the end of a chain it is cheap to go on until steps are this small. */
static const double polished = 1e-6;

enum { MOST_ROUNDS = 40, WORK_PER_SUSPECT = 200 };
enum { CHAIN_SEPARATOR = 3, POLISHED_NODES = 48, POLISHED_USES = 8, POLISHED_ROUNDS = 8 };

typedef struct {
    fg_update *update;
    fg_arena arena;
    fg_sweep sweep;
    double *errors;         /* by suspect: the square of its error, in tolerances */
    fg_swept_node **chosen; /* for new anchors */
    size_t chosen_count, chosen_capacity;
    fg_numbering restated; /* the terms of those */
} pass;

static const fg_statement *statement_of(const fg_tree_term *term) {
    return term->numbers;
}

/* Lowers these terms, and states them about their nodes' estimates, or else their anchors. */
static fg_status state_anew(pass *r, const fg_numbering *terms, bool at_estimates,
                            fg_term_list *list) {
    if (terms->count == 0) {
        return FG_OK;
    }
    const fg_update *update = r->update;
    fg_excerpt excerpt;
    fg_estimate estimate;
    FG_TRY(fg_excerpt_rows(update->context, update->graph, &update->mirror->ledger, terms,
                           &r->arena, &excerpt));
    FG_TRY(fg_estimate_init(&estimate, &excerpt.component, true, &r->arena));
    const fg_network *network = &excerpt.network;
    for (uint32_t i = 0; i < network->node_count; i++) {
        fg_swept_node *node;
        FG_TRY(fg_swept_node_at(&r->sweep, excerpt.sites[i], (uint32_t)estimate.charts[i].dimension,
                                &node));
        FG_TRY(fg_find_estimate(&r->sweep, node));
        memcpy(estimate.values[i], at_estimates ? node->estimate : node->anchor,
               node->variable->size * sizeof(double));
    }
    fg_tree_term *stated =
        FG_ZEROS(&r->arena, fg_tree_term, (size_t)network->term_count + network->node_count);
    FG_TRY(r->arena.status);
    FG_TRY(fg_state_about(&estimate, stated));
    return fg_list_terms(update->mirror->tree.algebra, &excerpt, stated, list);
}

/* Judging terms */

/* Columns are weighed by their nodes' variances, so that units do not matter. For a curvature the
 * rows are too, and its residual is its gradient over the root of its size. */
static double error_of(fg_suspect suspect, const fg_statement *truth) {
    const fg_tree_term *term = suspect.term;
    const fg_statement *stated = statement_of(term);
    const bool is_curvature = stated->kind == FG_GROUP_GENERAL;
    const double *was = stated->rows, *is = truth->rows;
    double residual = 0, slope = 0, size = 0;
    for (uint32_t row = 0, owner = 0, within = 0; row < stated->height; row++) {
        double miss = 0, change = 0, length = 0, weight = 1;
        for (uint32_t i = 0; i < term->node_count; i++) {
            const fg_swept_node *node = suspect.members[term->nodes[i]];
            for (uint32_t k = 0; k < node->dimension; k++, was++, is++) {
                miss += *was * node->step[k];
                change += (*is - *was) * (*is - *was) * node->variances[k];
                length += *was * *was * node->variances[k];
            }
        }
        miss += *is++ - *was++;
        if (is_curvature) {
            const fg_swept_node *node = suspect.members[term->nodes[owner]];
            weight = node->variances[within];
            within = (within + 1) % node->dimension;
            owner += within == 0;
        }
        residual += weight * miss * miss;
        slope += weight * change;
        size += weight * length;
    }
    residual = is_curvature && residual > 0 ? residual / sqrt(size) : residual;
    const double by_residual = residual / (residual_tolerance * residual_tolerance);
    const double by_slope = slope > 0 ? slope / (size * slope_tolerance * slope_tolerance) : 0;
    return by_residual > by_slope ? by_residual : by_slope;
}

static fg_status judge_poses(pass *r, fg_suspect suspect, fg_statement *room, double *error) {
    fg_swept_node *of = suspect.members[suspect.term->nodes[0]];
    fg_swept_node *given = suspect.members[suspect.term->nodes[1]];
    FG_TRY(fg_find_estimate(&r->sweep, of));
    FG_TRY(fg_find_estimate(&r->sweep, given));
    fg_restate_poses(suspect.term, of->estimate, given->estimate, room);
    *error = error_of(suspect, room);
    return FG_OK;
}

/* Among other rows a term may be lowered to another form, which has its nodes in another order. */
static bool is_comparable(fg_suspect suspect, const fg_tree_term *truth) {
    const fg_statement *was = statement_of(suspect.term), *is = statement_of(truth);
    bool same = was->height == is->height &&
                (was->kind == FG_GROUP_GENERAL) == (is->kind == FG_GROUP_GENERAL);
    for (uint32_t i = 0; same && i < truth->node_count; i++) {
        same = suspect.members[suspect.term->nodes[i]]->site == truth->nodes[i];
    }
    return same;
}

static fg_status judge_suspects(pass *r) {
    const fg_sweep *sweep = &r->sweep;
    FG_TRY(fg_spend(r->update->context, WORK_PER_SUSPECT * (double)sweep->suspect_count));
    fg_numbering others = {.arena = &r->arena};
    size_t *suspect_of = FG_TAKE(&r->arena, size_t, sweep->suspect_count); /* beside those */
    fg_statement *room = fg_arena_take(&r->arena, FG_MOST_POSE_BYTES, 1);
    r->errors = FG_ZEROS(&r->arena, double, sweep->suspect_count);
    FG_TRY(r->arena.status);
    for (size_t i = 0; i < sweep->suspect_count; i++) {
        const fg_suspect suspect = sweep->suspects[i];
        suspect_of[others.count] = i;
        FG_TRY(statement_of(suspect.term)->kind == FG_GROUP_POSES
                   ? judge_poses(r, suspect, room, &r->errors[i])
                   : fg_enrol(&others, suspect.term->id, NULL));
    }
    fg_term_list truths = {0};
    FG_TRY(state_anew(r, &others, true, &truths));
    for (size_t i = 0; i < truths.count; i++) {
        const fg_tree_term *truth = &truths.terms[i].term;
        if (!fg_is_own_term(truth->id)) {
            const size_t at = suspect_of[fg_number_of(&others, truth->id)];
            r->errors[at] = is_comparable(sweep->suspects[at], truth)
                                ? error_of(sweep->suspects[at], statement_of(truth))
                                : INFINITY;
        }
    }
    return FG_OK;
}

/* Choosing nodes */

static fg_status choose(pass *r, fg_swept_node *node) {
    if (node->is_chosen) {
        return FG_OK;
    }
    r->chosen = (fg_swept_node **)fg_arena_grow(&r->arena, (void *)r->chosen, &r->chosen_capacity,
                                                r->chosen_count + 1, sizeof(fg_swept_node *));
    FG_TRY(r->arena.status);
    r->chosen[r->chosen_count++] = node;
    node->is_chosen = true;
    return FG_OK;
}

static fg_status choose_stale(pass *r) {
    const fg_sweep *sweep = &r->sweep;
    bool any = false;
    for (size_t i = 0; i < sweep->suspect_count; i++) {
        any |= !(r->errors[i] <= 1);
    }
    for (size_t i = 0; any && i < sweep->suspect_count; i++) {
        const fg_suspect suspect = sweep->suspects[i];
        for (uint32_t k = 0;
             !(r->errors[i] <= nearly_stale * nearly_stale) && k < suspect.term->node_count; k++) {
            FG_TRY(choose(r, suspect.members[suspect.term->nodes[k]]));
        }
    }
    return FG_OK;
}

static fg_status choose_unpolished(pass *r) {
    const fg_mirror *mirror = r->update->mirror;
    if (r->sweep.widest_separator > CHAIN_SEPARATOR || mirror->rounds > POLISHED_ROUNDS) {
        return FG_OK;
    }
    for (uint32_t i = 0; i < r->sweep.sites.count && i < POLISHED_NODES; i++) {
        fg_swept_node *node = r->sweep.nodes[i];
        bool is_away = false;
        for (uint32_t k = 0; node->variances && k < node->dimension; k++) {
            is_away |= node->step[k] * node->step[k] > polished * polished * node->variances[k];
        }
        if (is_away && fg_count_uses(&mirror->ledger, node->site, POLISHED_USES) < POLISHED_USES) {
            FG_TRY(choose(r, node));
        }
    }
    return FG_OK;
}

/* The square of how far the node's step moves a term's residual. `first` is its first column. */
static double strain_of(const fg_statement *statement, size_t width, size_t first,
                        const fg_swept_node *node) {
    double square = 0;
    for (size_t row = 0; row < statement->height; row++) {
        double move = 0;
        for (size_t k = 0; k < node->dimension; k++) {
            move += statement->rows[row * (width + 1) + first + k] * node->step[k];
        }
        square += move * move;
    }
    return square;
}

/* A term with one node anchored anew and another left far behind would be stale at once. Taking
 * that node now saves a round for each such step outwards. */
static fg_status choose_strained(pass *r, const fg_clique *home, const fg_tree_term *term) {
    const fg_statement *statement = statement_of(term);
    if (statement->kind != FG_GROUP_POSES) {
        return FG_OK;
    }
    const uint32_t n = statement->height;
    for (uint32_t i = 0; i < term->node_count; i++) {
        fg_swept_node *node;
        FG_TRY(fg_swept_node_at(&r->sweep, home->members[term->nodes[i]], n, &node));
        if (!node->is_chosen &&
            strain_of(statement, 2 * (size_t)n, (size_t)i * n, node) > most_strain * most_strain) {
            FG_TRY(choose(r, node));
        }
    }
    return FG_OK;
}

static fg_status move_anchors(pass *r) {
    fg_context *context = r->update->context;
    fg_mirror *mirror = r->update->mirror;
    for (size_t i = 0; i < r->chosen_count; i++) {
        fg_swept_node *node = r->chosen[i];
        FG_TRY(fg_find_estimate(&r->sweep, node));
        node->anchor = node->estimate;
        FG_TRY(fg_set_anchor(context, &mirror->anchors, node->site, node->variable->size,
                             node->anchor));
        for (fg_use use = fg_uses_of(&mirror->ledger, node->site);
             fg_next_use(&mirror->ledger, &use);) {
            const uint32_t count = r->restated.count;
            FG_TRY(fg_spend(context, WORK_PER_SUSPECT));
            FG_TRY(fg_enrol(&r->restated, use.term, NULL));
            if (r->restated.count > count) {
                const fg_clique *home;
                const fg_tree_term *term = fg_find_term(&mirror->tree, use.term, &home);
                FG_TRY(choose_strained(r, home, term));
            }
        }
    }
    return FG_OK;
}

/* Stating their terms again */

static fg_status restate_poses(pass *r, const fg_clique *home, const fg_tree_term *term,
                               fg_new_term *restated) {
    uint32_t *lists = FG_TAKE(&r->arena, uint32_t, 4);
    fg_statement *statement = fg_arena_take(&r->arena, term->bytes, 1);
    FG_TRY(r->arena.status);
    fg_swept_node *ends[2];
    for (int end = 0; end < 2; end++) {
        lists[end] = home->members[term->nodes[end]];
        lists[2 + end] = home->sizes[term->nodes[end]];
        FG_TRY(fg_swept_node_at(&r->sweep, lists[end], lists[2 + end], &ends[end]));
        FG_TRY(fg_find_estimate(&r->sweep, ends[end]));
    }
    *restated = (fg_new_term){*term, lists + 2};
    restated->term.numbers = statement;
    restated->term.nodes = lists;
    restated->term.log_scale = fg_restate_poses(term, ends[0]->anchor, ends[1]->anchor, statement);
    return FG_OK;
}

static fg_status restate(pass *r) {
    fg_numbering others = {.arena = &r->arena};
    fg_term_list list = {FG_TAKE(&r->arena, fg_new_term, r->restated.count), 0, r->restated.count};
    FG_TRY(r->arena.status);
    for (uint32_t i = 0; i < r->restated.count; i++) {
        const fg_clique *home;
        const fg_tree_term *term =
            fg_find_term(&r->update->mirror->tree, (uint32_t)r->restated.keys[i], &home);
        FG_TRY(statement_of(term)->kind == FG_GROUP_POSES
                   ? restate_poses(r, home, term, &list.terms[list.count++])
                   : fg_enrol(&others, term->id, NULL));
    }
    FG_TRY(state_anew(r, &others, false, &list));
    return fg_update_tree(r->update, &list, NULL);
}

/* Leaves `restated` empty if no term is stale. */
static fg_status run_round(pass *r, const fg_numbering *stated) {
    FG_TRY(fg_sweep_tree(r->update, stated, &r->arena, &r->sweep));
    FG_TRY(judge_suspects(r));
    FG_TRY(choose_stale(r));
    FG_TRY(r->chosen_count > 0 && r->update->mirror->rounds > MOST_ROUNDS ? FG_DECLINED : FG_OK);
    FG_TRY(choose_unpolished(r));
    FG_TRY(move_anchors(r));
    return r->chosen_count > 0 ? restate(r) : FG_OK;
}

fg_status fg_relinearise(fg_update *update) {
    fg_numbering stated = update->changes.rows;
    fg_status status = FG_OK;
    for (bool again = update->mirror->is_nonlinear; again && status == FG_OK;) {
        pass r = {.update = update, .restated.arena = &update->arena};
        fg_arena_init(&r.arena, update->context);
        status = run_round(&r, &stated);
        fg_arena_free(&r.arena);
        stated = r.restated;
        again = stated.count > 0;
    }
    return status;
}
