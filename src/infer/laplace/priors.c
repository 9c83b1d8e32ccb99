/* Starting from what is known beforehand: a variable's own start, or else its priors. */
#include <math.h>
#include <string.h>

#include "infer/forms/plate.h"
#include "infer/laplace/start.h"
#include "math/dense.h"

/* Priors with known arguments, and the linear relations that carry them on. */
static bool is_prior_knowledge(const fg_component *component, uint32_t term) {
    const fg_plate *plate = fg_plate_of(component, term);
    const fg_factor *factor = plate->batch.factor;
    if (plate->form.kind == FG_FORM_LINEAR) {
        return true;
    }
    const fg_argument *first = &factor->arguments[plate->form.ports[0].argument];
    return plate->form.port_count == 1 &&
           factor->type->channels[first->channel].direction == FG_EMITTING;
}

/* A prior that knows its mean puts its node there, which is inside its support if it is finite. */
static fg_status take_prior_means(fg_estimate *estimate, fg_selection priors, fg_arena *scratch) {
    const fg_network *network = estimate->component->network;
    const fg_plate *lowered = NULL;
    fg_form form = {0};
    double *mean = NULL;
    for (const uint32_t *term = priors.terms; term < priors.terms + priors.term_count; term++) {
        const fg_plate *plate = fg_plate_of(estimate->component, *term);
        const uint32_t node = network->edge_node[network->first_edge[*term]];
        const size_t size = fg_chart_at(estimate, node)->variable->size;
        if (plate->form.kind != FG_FORM_NONE || !plate->batch.factor->type->predict) {
            continue;
        }
        if (plate != lowered) {
            lowered = plate;
            FG_TRY(fg_ask_for_form(estimate->context, &plate->batch, scratch, &form));
            mean = form.integrated ? FG_TAKE(scratch, double, size *(size + 1)) : NULL;
            FG_TRY(scratch->status);
        }
        if (mean) {
            FG_TRY(plate->batch.factor->type->predict(estimate->context, &plate->batch, &form,
                                                      fg_network_term(network, *term).row, scratch,
                                                      mean, mean + size));
            if (isfinite(fg_dot(size, mean, mean))) {
                memcpy(fg_value_at(estimate, node), mean, size * sizeof *mean);
            }
        }
    }
    return FG_OK;
}

static fg_status fit_priors(fg_estimate *estimate, const bool *held, fg_arena *scratch,
                            double *centre) {
    fg_selection priors;
    FG_TRY(fg_select_terms(estimate->component, is_prior_knowledge, held, scratch, &priors));
    FG_TRY(take_prior_means(estimate, priors, scratch));
    fg_fit fit = {0};
    fg_status status =
        priors.term_count > 0 ? fg_descend_roughly(&fit, estimate, priors) : FG_INVALID;
    status = status == FG_OK && !fit.has_curvatures ? fg_fit_find_diagonal(&fit) : status;
    fg_random random = fg_random_seeded(0);
    for (uint32_t node = 0; node < estimate->component->network->node_count; node++) {
        const uint32_t place = estimate->places[node];
        const bool is_fitted = status == FG_OK && fit.has_diagonal && place != FG_NOTHING;
        const fg_chart *chart = fg_chart_at(estimate, node);
        const double *value = fg_value_at(estimate, node);
        const bool is_blank = !held[node] && place == FG_NOTHING && !chart->known &&
                              chart->variable->domain == FG_REAL;
        for (size_t i = 0; centre && i < chart->variable->size; i++) {
            *centre++ = is_blank ? 0 : value[i];
        }
        if (!held[node]) {
            fg_shake_node(estimate, node, FG_NUDGE,
                          is_fitted ? fit.diagonal + fit.first_unknown[place] : NULL, &random);
        }
    }
    fg_fit_close(&fit);
    return status == FG_INVALID ? FG_OK : status;
}

fg_status fg_start_from_priors(fg_estimate *estimate, const bool *held, double *centre) {
    fg_arena scratch;
    fg_arena_init(&scratch, estimate->context);
    const fg_status status = fit_priors(estimate, held, &scratch, centre);
    fg_arena_free(&scratch);
    return status;
}

bool fg_take_start(const fg_estimate *estimate, uint32_t node) {
    const fg_chart *chart = fg_chart_at(estimate, node);
    const size_t size = chart->variable->size;
    if (!chart->variable->start) {
        return false;
    }
    const double *start =
        chart->variable->start + fg_network_node(estimate->component->network, node).element * size;
    const bool by_component =
        chart->variable->domain == FG_REAL || chart->variable->domain == FG_POSITIVE;
    if (fg_count_nan(size, start) > (by_component ? size - 1 : 0)) {
        return false;
    }
    for (size_t i = 0; i < size; i++) {
        if (!isnan(start[i]) && (!chart->known || isnan(chart->known[i]))) {
            fg_value_at(estimate, node)[i] = start[i];
        }
    }
    return true;
}
