#include "infer/neural/pooled.h"

#include "base/memory.h"
#include "math/dense.h"
#include "math/mixture.h"

bool fg_can_pool(const fg_graph *graph, const fg_query *query) {
    bool can = query->goal == FG_FIND_MARGINALS && query->method == FG_METHOD_AUTO &&
               !query->chooser && query->quantile_count == 0;
    for (size_t i = 0; i < query->belief_count; i++) {
        can &= fg_variable_at(graph, query->beliefs[i].variable)->domain <= FG_COVARIANCE;
    }
    return can;
}

fg_pooled *fg_pooled_new(const fg_graph *graph, const fg_query *query, fg_arena *arena) {
    fg_pooled *all = FG_TAKE(arena, fg_pooled, query->belief_count);
    for (size_t i = 0; all && i < query->belief_count; i++) {
        const fg_variable *variable = fg_variable_at(graph, query->beliefs[i].variable);
        const size_t count = query->beliefs[i].count;
        const size_t numbers = count * (variable->states ? variable->states : variable->size);
        all[i] = (fg_pooled){
            .variable = variable,
            .count = count,
            .first = FG_ZEROS(arena, double, numbers),
            .cov = FG_ZEROS(arena, double,
                            variable->states ? 0 : fg_multiply_sizes(numbers, variable->size))};
    }
    return all;
}

/* `covs` is NULL for a draw. */
static void pool_moments(fg_pooled *pooled, double weight, const double *means,
                         const double *covs) {
    const size_t n = pooled->variable->size;
    for (size_t at = 0; at < pooled->count * n; at += n) {
        fg_mix_moments(n, weight / (pooled->weight + weight), means + at,
                       covs ? covs + at * n : NULL, n, pooled->first + at, pooled->cov + at * n);
    }
}

void fg_pool_belief(fg_pooled *pooled, double weight, const fg_belief *belief) {
    const fg_variable *variable = pooled->variable;
    if (variable->states) {
        fg_axpy(pooled->count * variable->states, weight, belief->probs, pooled->first);
    } else {
        pool_moments(pooled, weight, belief->mean, belief->cov);
    }
    pooled->weight += weight;
}

void fg_pool_draw(fg_pooled *pooled, double weight, const double *values) {
    const size_t states = pooled->variable->states;
    for (size_t element = 0; states && element < pooled->count; element++) {
        pooled->first[element * states + (size_t)values[element]] += weight;
    }
    if (!states) {
        pool_moments(pooled, weight, values, NULL);
    }
    pooled->weight += weight;
}

const fg_belief *fg_pooled_beliefs(const fg_pooled *pooled, size_t count, fg_arena *arena) {
    fg_belief *beliefs = FG_TAKE(arena, fg_belief, count);
    for (size_t i = 0; beliefs && i < count; i++) {
        const fg_pooled *sums = &pooled[i];
        const fg_variable *variable = sums->variable;
        if (variable->states) {
            fg_scale(sums->count * variable->states, 1 / sums->weight, sums->first);
            beliefs[i] = (fg_belief){.variable = variable, .probs = sums->first};
        } else {
            beliefs[i] = (fg_belief){.variable = variable, .mean = sums->first, .cov = sums->cov};
        }
    }
    return beliefs;
}
