/* Stating the rows that an edit has changed, in a Gaussian tree. Nodes that are new to it are given
 * their anchors first, near where they will end up. */
#include <math.h>

#include "infer/incremental/gaussian.h"
#include "infer/incremental/mirror.h"
#include "infer/incremental/statement.h"
#include "infer/laplace/start.h"

/* Rotations lose nothing to large offsets, but an anchor near a wild reading would outlast it. */
static bool needs_no_start(const fg_mirror *mirror) {
    return !mirror->is_nonlinear && mirror->tree.algebra == &fg_rotation_algebra;
}

static fg_status set_anchors(fg_update *update, const fg_estimate *estimate, const bool *anchored) {
    const fg_excerpt *excerpt = fg_excerpt_of(estimate->component);
    fg_anchors *anchors = &update->mirror->anchors;
    for (uint32_t node = 0; node < excerpt->network.node_count; node++) {
        const size_t size = fg_chart_at(estimate, node)->variable->size;
        if (anchored && anchored[node]) {
            fg_read_anchor(anchors, excerpt->sites[node], size, fg_value_at(estimate, node));
        } else {
            FG_TRY(fg_set_anchor(update->context, anchors, excerpt->sites[node], size,
                                 fg_value_at(estimate, node)));
        }
    }
    return FG_OK;
}

static fg_status descend(fg_estimate *estimate, bool is_nonlinear, fg_arena *scratch, fg_fit *fit) {
    const fg_sweep_options options = fg_query_default().sweeps;
    fg_descent descent = {.tolerance = options.tolerance, .most_steps = options.max_sweeps};
    if (is_nonlinear) {
        FG_TRY(fg_is_adrift(estimate->component) ? FG_DECLINED
                                                 : fg_find_mode(estimate, scratch, fit, &descent));
        return descent.converged && !descent.met_flat && !descent.fades ? FG_OK : FG_DECLINED;
    }
    fg_selection whole;
    FG_TRY(fg_select_around(estimate->component, NULL, scratch, &whole));
    FG_TRY(fg_fit_open(fit, estimate, whole));
    descent.most_steps = 2;
    FG_TRY(fg_descend(fit, &descent));
    return descent.met_flat ? FG_DECLINED : FG_OK;
}

/* A tree is built about the mode that a batch solve finds. */
static fg_status anchor_all(fg_update *update, fg_estimate *estimate, fg_arena *scratch) {
    fg_fit fit = {0};
    const fg_status status = needs_no_start(update->mirror)
                                 ? FG_OK
                                 : descend(estimate, update->mirror->is_nonlinear, scratch, &fit);
    fg_fit_close(&fit);
    FG_TRY(status);
    return set_anchors(update, estimate, NULL);
}

/* Puts the node at its last anchor, moved by its step, or by the data that it has been given. */
static void recall(const fg_anchors *anchors, uint32_t site, bool is_anchored,
                   const fg_chart *chart, double *value) {
    fg_read_anchor(anchors, site, chart->variable->size, value);
    if (is_anchored) {
        fg_read_step(anchors, site, chart->dimension, chart->scratch);
        fg_chart_move(chart, chart->scratch, value);
    }
    for (size_t i = 0; chart->known && i < chart->variable->size; i++) {
        value[i] = isnan(chart->known[i]) ? value[i] : chart->known[i];
    }
}

/* Where the node's array was, one element earlier, if the tree knows. */
static bool recall_predecessor(const fg_mirror *mirror, const fg_estimate *estimate,
                               uint32_t node) {
    const fg_excerpt *excerpt = fg_excerpt_of(estimate->component);
    const fg_node element = fg_original_of(excerpt, fg_network_node(&excerpt->network, node));
    const uint32_t site =
        element.element == 0
            ? FG_NO_SITE
            : fg_site_of(&mirror->ledger, (fg_node){element.variable, element.element - 1});
    if (site == FG_NO_SITE || !fg_has_anchor(&mirror->anchors, site)) {
        return false;
    }
    recall(&mirror->anchors, site, false, fg_chart_at(estimate, node), fg_value_at(estimate, node));
    return true;
}

static fg_status anchor_new_nodes(fg_update *update, fg_estimate *estimate, fg_arena *scratch) {
    const fg_mirror *mirror = update->mirror;
    const fg_excerpt *excerpt = fg_excerpt_of(estimate->component);
    const uint32_t count = excerpt->network.node_count;
    bool *anchored = FG_TAKE(scratch, bool, 3 * (size_t)count);
    FG_TRY(scratch->status);
    bool *settled = anchored + count, *guessed = settled + count;
    for (uint32_t node = 0; node < count; node++) {
        const uint32_t site = excerpt->sites[node];
        anchored[node] = settled[node] =
            fg_home_of_node(&mirror->tree, site) &&
            fg_number_of(&update->changes.sites, site) == FG_UNNUMBERED;
        guessed[node] = fg_has_anchor(&mirror->anchors, site);
        if (guessed[node]) {
            recall(&mirror->anchors, site, anchored[node], fg_chart_at(estimate, node),
                   fg_value_at(estimate, node));
        } else {
            guessed[node] = recall_predecessor(mirror, estimate, node);
        }
    }
    FG_TRY(needs_no_start(mirror) ? FG_OK : fg_start_onward(estimate, settled, guessed, scratch));
    return set_anchors(update, estimate, anchored);
}

/* The planner may have a better method for a kind of term that the mirror has not had. */
static fg_status check_kinds(fg_mirror *mirror, const fg_tree_term *terms, size_t count) {
    for (size_t i = 0; i < count; i++) {
        const fg_statement *statement = terms[i].numbers;
        const fg_group_kind kind = statement ? statement->kind : FG_GROUP_LINEAR;
        if (statement && statement->is_robust && !mirror->has_robust_noise) {
            mirror->has_robust_noise = true;
            fg_tree_release(&mirror->tempered);
            mirror->tempered = fg_tree_share(&mirror->tree); /* as there is nothing to temper yet */
        }
        mirror->has_curvatures |= kind == FG_GROUP_GENERAL && mirror->tree.updates == 0;
        if (kind != FG_GROUP_LINEAR &&
            !(mirror->is_nonlinear && (kind != FG_GROUP_GENERAL || mirror->has_curvatures))) {
            return FG_DECLINED;
        }
    }
    return FG_OK;
}

fg_status fg_state_gaussians(fg_update *update, const fg_component *component,
                             fg_tree_term *terms) {
    fg_arena *arena = component->problem->arena;
    const fg_network *network = component->network;
    fg_estimate estimate;
    FG_TRY(fg_check_charts(component));
    FG_TRY(fg_estimate_init(&estimate, component, true, arena));
    FG_TRY((update->mirror->tree.updates == 0 ? anchor_all : anchor_new_nodes)(update, &estimate,
                                                                               arena));
    FG_TRY(fg_state_about(&estimate, terms));
    return check_kinds(update->mirror, terms, (size_t)network->term_count + network->node_count);
}
