#include "infer/neural/pooled.h"

#include "base/memory.h"
#include "math/dense.h"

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
                            variable->states ? 0 : fg_multiply_sizes(numbers, variable->size)),
            .surprise = FG_TAKE(arena, double, variable->size)};
    }
    return all;
}

/* Spread is summed about the running mean, so that a large mean costs no digits. */
static void pool_means(fg_pooled *pooled, double weight, const double *means) {
    const size_t n = pooled->variable->size;
    const double share = weight / (pooled->weight + weight);
    for (size_t element = 0; element < pooled->count; element++) {
        double *mean = pooled->first + element * n;
        for (size_t i = 0; i < n; i++) {
            pooled->surprise[i] = means[element * n + i] - mean[i];
        }
        fg_axpy(n, share, pooled->surprise, mean);
        fg_multiply(n, n, 1, share * pooled->weight, pooled->surprise, FG_AS_IS, pooled->surprise,
                    FG_AS_IS, pooled->cov + element * n * n);
    }
}

void fg_pool_belief(fg_pooled *pooled, double weight, const fg_belief *belief) {
    const fg_variable *variable = pooled->variable;
    if (variable->states) {
        fg_axpy(pooled->count * variable->states, weight, belief->probs, pooled->first);
    } else {
        pool_means(pooled, weight, belief->mean);
        fg_axpy(pooled->count * variable->size * variable->size, weight, belief->cov, pooled->cov);
    }
    pooled->weight += weight;
}

void fg_pool_draw(fg_pooled *pooled, double weight, const double *values) {
    const size_t states = pooled->variable->states;
    for (size_t element = 0; states && element < pooled->count; element++) {
        pooled->first[element * states + (size_t)values[element]] += weight;
    }
    if (!states) {
        pool_means(pooled, weight, values);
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
            fg_scale(sums->count * variable->size * variable->size, 1 / sums->weight, sums->cov);
            beliefs[i] = (fg_belief){.variable = variable, .mean = sums->first, .cov = sums->cov};
        }
    }
    return beliefs;
}
