#include "infer/mixed/blend.h"

#include <math.h>

#include "base/memory.h"
#include "math/mixture.h"

fg_blend fg_blend_new(const fg_component *component, uint32_t node, size_t room, fg_arena *arena) {
    const size_t size = component->network->sizes[node];
    fg_blend blend = {.component = component,
                      .node = node,
                      .size = size,
                      .room = room,
                      .mean = FG_ZEROS(arena, double, size),
                      .cov = FG_ZEROS(arena, double, size *size)};
    if (component->problem->query->quantile_count > 0) {
        blend.weights = FG_TAKE(arena, double, room);
        blend.parts = FG_TAKE(arena, double, fg_multiply_sizes(2 * size, room));
    }
    return blend;
}

void fg_blend_add(fg_blend *blend, double weight, const double *mean, const double *cov,
                  size_t stride) {
    blend->total += weight;
    fg_mix_moments(blend->size, weight / blend->total, mean, cov, stride, blend->mean, blend->cov);
    for (size_t i = 0; blend->parts && i < blend->size; i++) {
        double *part = blend->parts + 2 * (i * blend->room + blend->count);
        part[0] = mean[i];
        part[1] = sqrt(fmax(cov[i * stride + i], 0));
        blend->weights[blend->count] = weight;
    }
    blend->count++;
}

static fg_status give_quantiles(const fg_blend *blend) {
    const fg_problem *problem = blend->component->problem;
    const fg_query *query = problem->query;
    const fg_node node = fg_network_node(blend->component->network, blend->node);
    const fg_state *state = &problem->states[node.variable];
    const size_t size = state->variable->size;
    const double *parts = blend->parts;
    double *quantiles = state->marginals.quantiles +
                        (node.element - state->marginals.first) * size * query->quantile_count;
    for (size_t i = 0; i < size; i++, quantiles += query->quantile_count) {
        if (state->values && !isnan(state->values[node.element * size + i])) {
            continue;
        }
        for (size_t q = 0; q < query->quantile_count; q++) {
            FG_TRY(fg_spend(problem->context, FG_QUANTILE_WORK * (double)blend->count));
            quantiles[q] = fg_mixture_quantile(blend->count, blend->weights, blend->total, parts,
                                               query->quantiles[q]);
        }
        parts += 2 * blend->room;
    }
    return FG_OK;
}

fg_status fg_blend_give(const fg_blend *blend) {
    fg_give_moments(blend->component, blend->node, blend->mean, blend->cov, blend->size);
    return blend->parts ? give_quantiles(blend) : FG_OK;
}
