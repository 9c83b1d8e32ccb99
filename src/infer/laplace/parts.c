#include "infer/laplace/parts.h"

#include <math.h>
#include <string.h>

static const double rough_tolerance = 1e-3;

enum { ROUGH_STEPS = 30, MOST_SHAKES = 60, SHAKES_PER_DECADE = 10 };

fg_status fg_select_terms(const fg_component *component, fg_term_test *passes, const bool *held,
                          fg_arena *arena, fg_selection *selection) {
    const fg_network *network = component->network;
    uint32_t *terms = FG_TAKE(arena, uint32_t, network->term_count);
    uint32_t *nodes = FG_ZEROS(arena, uint32_t, network->node_count); /* first, whether each is */
    FG_TRY(arena->status);
    *selection = (fg_selection){.terms = terms, .nodes = nodes};
    for (uint32_t term = 0; term < network->term_count; term++) {
        const uint32_t end = !passes || passes(component, term) ? network->first_edge[term + 1] : 0;
        bool any = false;
        for (uint32_t edge = network->first_edge[term]; edge < end; edge++) {
            const uint32_t node = network->edge_node[edge];
            nodes[node] = !held || !held[node];
            any = any || nodes[node];
        }
        terms[selection->term_count] = term;
        selection->term_count += any;
    }
    for (uint32_t node = 0; node < network->node_count; node++) {
        if (nodes[node]) {
            nodes[selection->node_count++] = node;
        }
    }
    return FG_OK;
}

fg_status fg_select_around(const fg_component *component, const bool *held, fg_arena *arena,
                           fg_selection *selection) {
    return fg_select_terms(component, NULL, held, arena, selection);
}

void fg_shake_node(const fg_estimate *estimate, uint32_t node, double size,
                   const double *precisions, fg_random *random) {
    const fg_chart *chart = fg_chart_at(estimate, node);
    for (size_t k = 0; k < chart->dimension; k++) {
        chart->scratch[k] =
            size * fg_random_normal(random) / sqrt(precisions ? fmax(precisions[k], 1) : 1);
    }
    fg_chart_move(chart, chart->scratch, fg_value_at(estimate, node));
}

static fg_status shake_until_open(fg_fit *fit, fg_estimate *estimate, fg_selection selection,
                                  fg_arena *scratch) {
    const double **origins = FG_TAKE(scratch, const double *, selection.node_count);
    for (uint32_t i = 0; origins && i < selection.node_count; i++) {
        const uint32_t node = selection.nodes[i];
        origins[i] = fg_arena_copy(scratch, fg_value_at(estimate, node),
                                   fg_chart_at(estimate, node)->variable->size, sizeof(double));
    }
    FG_TRY(scratch->status);
    fg_random random = fg_random_seeded(1);
    fg_status status = FG_INVALID;
    for (int round = 1; round <= MOST_SHAKES + 1 && status == FG_INVALID; round++) {
        const double size =
            round > MOST_SHAKES ? 0 : FG_NUDGE * pow(10, (double)round / SHAKES_PER_DECADE);
        for (uint32_t i = 0; i < selection.node_count; i++) {
            const uint32_t node = selection.nodes[i];
            const fg_chart *chart = fg_chart_at(estimate, node);
            memcpy(fg_value_at(estimate, node), origins[i], chart->variable->size * sizeof(double));
            fg_shake_node(estimate, node, fg_chart_is_curved(chart) ? log1p(size) : size, NULL,
                          &random);
        }
        fg_fit_close(fit);
        status = fg_fit_open(fit, estimate, selection);
    }
    return status;
}

fg_status fg_find_footing(fg_fit *fit, fg_estimate *estimate, fg_selection selection) {
    fg_status status = fg_fit_open(fit, estimate, selection);
    if (status == FG_INVALID) {
        fg_arena scratch;
        fg_arena_init(&scratch, estimate->context);
        status = shake_until_open(fit, estimate, selection, &scratch);
        fg_arena_free(&scratch);
    }
    return status;
}

fg_status fg_descend_roughly(fg_fit *fit, fg_estimate *estimate, fg_selection selection) {
    FG_TRY(fg_find_footing(fit, estimate, selection));
    return fg_descend(fit, &(fg_descent){.tolerance = rough_tolerance, .most_steps = ROUGH_STEPS});
}

fg_status fg_fit_part(fg_estimate *estimate, fg_selection selection) {
    fg_fit fit = {0};
    const fg_status status =
        selection.term_count > 0 ? fg_descend_roughly(&fit, estimate, selection) : FG_OK;
    fg_fit_close(&fit);
    return status == FG_INVALID ? FG_OK : status;
}
