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

fg_status fg_blends_new(const fg_subsystem *subsystem, uint32_t only, size_t room, fg_arena *arena,
                        fg_blends *blends) {
    const fg_component *component = &subsystem->model->component;
    const uint32_t count = subsystem->network.node_count;
    *blends = (fg_blends){.each = FG_ZEROS(arena, fg_blend, count), .count = count, .weight = 1};
    for (uint32_t node = 0; blends->each && node < count; node++) {
        const uint32_t outer = subsystem->nodes[node];
        if ((only == FG_NOTHING || outer == only) && fg_node_wanted(component, outer)) {
            blends->each[node] = fg_blend_new(component, outer, room, arena);
            blends->wanted++;
        }
    }
    return arena->status;
}

bool fg_blends_want(void *blends, uint32_t node) {
    return ((const fg_blends *)blends)->each[node].mean != NULL;
}

void fg_blends_take(void *blends, uint32_t node, const double *mean, const double *cov,
                    size_t stride) {
    const fg_blends *all = blends;
    if (fg_blends_want(blends, node)) {
        fg_blend_add(&all->each[node], all->weight, mean, cov, stride);
    }
}

fg_status fg_blends_give(const fg_blends *blends) {
    for (const fg_blend *blend = blends->each; blend < blends->each + blends->count; blend++) {
        FG_TRY(blend->mean ? fg_blend_give(blend) : FG_OK);
    }
    return FG_OK;
}
