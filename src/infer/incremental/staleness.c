#include "infer/incremental/staleness.h"

#include <math.h>
#include <string.h>

#include "infer/incremental/statement.h"

/* A slope, and the weight of robust noise, may be out by these shares. */
static const double slope_tolerance = 0.004;
static const double weight_tolerance = 0.003;

/* Between poses, the slopes' errors add up only where they turn, and that is watched apart. */
static const double pose_slope_tolerance = 0.007;

/* A node with more suspects than this is a hub. */
static const double fewest_in_hub = 8;

enum { WORK_PER_SUSPECT = 200 };

fg_status fg_state_anew(fg_sweep *sweep, const fg_numbering *terms, bool at_estimates,
                        fg_term_list *list) {
    if (terms->count == 0) {
        return FG_OK;
    }
    const fg_update *update = sweep->update;
    fg_excerpt excerpt;
    fg_estimate estimate;
    FG_TRY(fg_excerpt_rows(update->context, update->graph, &update->mirror->ledger, terms,
                           sweep->arena, &excerpt));
    FG_TRY(fg_estimate_init(&estimate, &excerpt.component, true, sweep->arena));
    const fg_network *network = &excerpt.network;
    for (uint32_t i = 0; i < network->node_count; i++) {
        fg_swept_node *node;
        FG_TRY(fg_swept_node_at(sweep, excerpt.sites[i],
                                (uint32_t)fg_chart_at(&estimate, i)->dimension, &node));
        FG_TRY(fg_find_estimate(sweep, node));
        memcpy(fg_value_at(&estimate, i), at_estimates ? node->estimate : node->anchor,
               node->variable->size * sizeof(double));
    }
    fg_tree_term *stated =
        FG_ZEROS(sweep->arena, fg_tree_term, (size_t)network->term_count + network->node_count);
    FG_TRY(sweep->arena->status);
    FG_TRY(fg_state_about(&estimate, stated));
    return fg_list_terms(update->mirror->tree.algebra, &excerpt, stated, list);
}

/* Sums of squares over a statement's rows. Columns count by their nodes' variances, so that units
 * do not matter. */
typedef struct {
    double residual, miss; /* as the statement has it, and less the true one */
    double slope, change;  /* likewise */
    size_t width;
} comparison;

static void compare_row(fg_suspect suspect, const double *was, const double *is, double scale,
                        comparison *sums) {
    double residual = 0, slope = 0, change = 0;
    size_t j = 0;
    for (uint32_t i = 0; i < suspect.term->node_count; i++) {
        const fg_swept_node *node = suspect.members[suspect.term->nodes[i]];
        for (uint32_t k = 0; k < node->dimension; k++, j++) {
            residual += was[j] * node->step[k];
            slope += was[j] * was[j] * node->variances[k];
            change += (is[j] - was[j]) * (is[j] - was[j]) * node->variances[k];
        }
    }
    residual -= was[j];
    *sums = (comparison){sums->residual + residual * residual,
                         sums->miss + scale * (residual + is[j]) * (residual + is[j]),
                         sums->slope + scale * slope, sums->change + scale * change, j};
}

/* A curvature's rows count by the variances too, and its residual is its gradient over the root of
 * its size. */
static comparison compare_curvatures(fg_suspect suspect, const double *was, const double *is) {
    comparison sums = {0};
    for (uint32_t i = 0; i < suspect.term->node_count; i++) {
        const fg_swept_node *node = suspect.members[suspect.term->nodes[i]];
        for (uint32_t k = 0; k < node->dimension; k++) {
            compare_row(suspect, was, is, node->variances[k], &sums);
            was += sums.width + 1;
            is += sums.width + 1;
        }
    }
    sums.miss = sums.miss > 0 ? sums.miss / sqrt(sums.slope) : sums.miss;
    return sums;
}

static comparison compare_residuals(fg_suspect suspect, const fg_statement *stated,
                                    const double *is) {
    comparison sums = {0};
    for (size_t row = 0, at = 0; row < stated->height; row++, at += sums.width + 1) {
        compare_row(suspect, stated->rows + at, is + at, stated->weight, &sums);
    }
    return sums;
}

/* When a hub moves, its n terms all go out the same way. Their errors add up n times, and its
 * standard deviation is 1 / sqrt(n) of what one would give it. So each square counts n times. */
static double crowding_of(fg_suspect suspect) {
    uint32_t most = 0;
    for (uint32_t i = 0; i < suspect.term->node_count; i++) {
        const uint32_t count = suspect.members[suspect.term->nodes[i]]->suspect_count;
        most = count > most ? count : most;
    }
    return most > fewest_in_hub ? most / fewest_in_hub : 1;
}

/* `truth` is the rows of a statement about the estimates. */
static fg_staleness staleness_of(fg_suspect suspect, const double *truth) {
    const fg_statement *stated = fg_statement_of(suspect.term);
    const comparison sums = stated->kind == FG_GROUP_GENERAL
                                ? compare_curvatures(suspect, stated->rows, truth)
                                : compare_residuals(suspect, stated, truth);
    const double by_residual = sums.miss / (FG_RESIDUAL_TOLERANCE * FG_RESIDUAL_TOLERANCE);
    const double share = stated->kind == FG_GROUP_POSES ? pose_slope_tolerance : slope_tolerance;
    const double by_slope = sums.change > 0 ? sums.change / (sums.slope * share * share) : 0;
    double log_scale;
    const double weight =
        stated->is_robust ? fg_weight_at(stated, sums.width, sums.residual, &log_scale) : 1;
    return (fg_staleness){
        sqrt(crowding_of(suspect) * (by_slope > by_residual ? by_slope : by_residual)),
        fabs(weight / stated->weight - 1) / weight_tolerance};
}

static fg_status judge_poses(const fg_sweep *sweep, fg_suspect suspect, fg_staleness *staleness) {
    fg_swept_node *of = suspect.members[suspect.term->nodes[0]];
    fg_swept_node *given = suspect.members[suspect.term->nodes[1]];
    FG_TRY(fg_find_estimate(sweep, of));
    FG_TRY(fg_find_estimate(sweep, given));
    double truth[FG_MOST_POSE_NUMBERS];
    fg_restate_poses(fg_statement_of(suspect.term), of->estimate, given->estimate, truth);
    *staleness = staleness_of(suspect, truth);
    return FG_OK;
}

/* Among other rows a term may be lowered to another form, which has its nodes in another order. */
static bool is_comparable(fg_suspect suspect, const fg_tree_term *truth) {
    const fg_statement *was = fg_statement_of(suspect.term), *is = fg_statement_of(truth);
    bool same = was->height == is->height &&
                (was->kind == FG_GROUP_GENERAL) == (is->kind == FG_GROUP_GENERAL);
    for (uint32_t i = 0; same && i < truth->node_count; i++) {
        same = suspect.members[suspect.term->nodes[i]]->site == truth->nodes[i];
    }
    return same;
}

fg_status fg_judge_suspects(fg_sweep *sweep, const fg_staleness **staleness) {
    fg_numbering others = {.arena = sweep->arena};
    size_t *suspect_of = FG_TAKE(sweep->arena, size_t, sweep->suspect_count); /* beside those */
    fg_staleness *found = FG_ZEROS(sweep->arena, fg_staleness, sweep->suspect_count);
    FG_TRY(sweep->arena->status);
    for (size_t i = 0; i < sweep->suspect_count; i++) {
        const fg_suspect suspect = sweep->suspects[i];
        suspect_of[others.count] = i;
        FG_TRY(fg_spend(sweep->update->context, WORK_PER_SUSPECT));
        FG_TRY(fg_statement_of(suspect.term)->kind == FG_GROUP_POSES
                   ? judge_poses(sweep, suspect, &found[i])
                   : fg_enrol(&others, suspect.term->id, NULL));
    }
    fg_term_list truths = {0};
    FG_TRY(fg_state_anew(sweep, &others, true, &truths));
    for (size_t i = 0; i < truths.count; i++) {
        const fg_tree_term *truth = &truths.terms[i].term;
        if (!fg_is_own_term(truth->id)) {
            const size_t at = suspect_of[fg_number_of(&others, truth->id)];
            found[at] = is_comparable(sweep->suspects[at], truth)
                            ? staleness_of(sweep->suspects[at], fg_statement_of(truth)->rows)
                            : (fg_staleness){INFINITY, 0};
        }
    }
    *staleness = found;
    return FG_OK;
}
