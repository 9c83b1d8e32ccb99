#include "infer/mixed/gibbs/estimates.h"

#include <math.h>

#include "base/memory.h"
#include "math/dense.h"

fg_estimates fg_estimates_new(const fg_chains *chains) {
    const fg_gibbs_tree *tree = chains->tree;
    const size_t most = tree->largest_outcomes + tree->widest * (tree->widest + 1);
    return (fg_estimates){chains, FG_TAKE(chains->arena, double, most)};
}

static double mean_of(const double by_chain[FG_CHAINS]) {
    return fg_sum(FG_CHAINS, by_chain) / FG_CHAINS;
}

static double error_of(const double by_chain[FG_CHAINS]) {
    const double mean = mean_of(by_chain);
    double squares = 0;
    for (int i = 0; i < FG_CHAINS; i++) {
        squares += (by_chain[i] - mean) * (by_chain[i] - mean);
    }
    return sqrt(squares / (FG_CHAINS * (FG_CHAINS - 1)));
}

/* By chain. The first, of the constant's square, is the weight that each chain has tallied. */
static const double *moment_of(const fg_estimates *e, const fg_leaf *leaf, size_t a, size_t b) {
    const size_t entry = fg_triangle_size(fg_max_size(a, b)) + fg_min_size(a, b);
    return e->chains->tallies + FG_CHAINS * (leaf->tally_at + leaf->state_count + entry);
}

/* Leaves the probabilities in e->values, and returns their largest error. The switch goes on to its
 * next state at every `stride` of the leaf's. */
static double estimate_switch(const fg_estimates *e, const fg_leaf *leaf, size_t size,
                              size_t stride) {
    const double weight = *moment_of(e, leaf, 0, 0);
    double error = 0;
    for (size_t k = 0; k < size; k++) {
        double probs[FG_CHAINS] = {0};
        for (size_t run = k * stride; run < leaf->state_count; run += size * stride) {
            for (size_t state = run; state < run + stride; state++) {
                fg_axpy(FG_CHAINS, 1 / weight,
                        e->chains->tallies + FG_CHAINS * (leaf->tally_at + state), probs);
            }
        }
        e->values[k] = mean_of(probs);
        error = fmax(error, error_of(probs));
    }
    const double total = fg_sum(size, e->values);
    for (size_t k = 0; k < size; k++) {
        e->values[k] /= total;
    }
    return error;
}

/* Likewise the mean and then the covariance of a node whose rows start at `first`. */
static double estimate_real(const fg_estimates *e, const fg_leaf *leaf, size_t size, size_t first) {
    const double weight = *moment_of(e, leaf, 0, 0);
    double *mean = e->values;
    double *cov = mean + size;
    for (size_t i = 0; i < size; i++) {
        mean[i] = mean_of(moment_of(e, leaf, first + i, 0)) / weight;
        for (size_t j = 0; j <= i; j++) {
            cov[i * size + j] = cov[j * size + i] =
                mean_of(moment_of(e, leaf, first + i, first + j)) / weight - mean[i] * mean[j];
        }
    }
    double error = 0;
    for (size_t i = 0; i < size; i++) {
        const double *sums = moment_of(e, leaf, first + i, 0);
        const double variance = cov[i * (size + 1)];
        double squares[FG_CHAINS]; /* about the mean, but for a constant */
        memcpy(squares, moment_of(e, leaf, first + i, first + i), sizeof squares);
        fg_axpy(FG_CHAINS, -2 * mean[i], sums, squares);
        error =
            fmax(error, fmax(error_of(sums) / sqrt(variance), error_of(squares) / (2 * variance)));
        mean[i] += e->chains->centre[leaf->scope.items[first + i]];
    }
    return error / (3 * weight);
}

static double estimate_leaf(const fg_estimates *e, const fg_leaf *leaf, bool gives) {
    const fg_component *component = &e->chains->tree->model->component;
    double error = 0;
    for (size_t i = leaf->switches.count, stride = 1; i-- > 0;) {
        const uint32_t node = leaf->switches.nodes[i];
        const size_t size = component->network->sizes[node];
        *e->values = 1;
        error = size > 1 ? fmax(error, estimate_switch(e, leaf, size, stride)) : error;
        if (gives) {
            fg_give_probs(component, node, e->values);
        }
        stride *= size;
    }
    for (size_t i = 0, first = 1; i < leaf->hosted.count; i++) {
        const uint32_t node = leaf->hosted.nodes[i];
        const size_t size = component->network->sizes[node];
        error = fmax(error, estimate_real(e, leaf, size, first));
        if (gives) {
            fg_give_moments(component, node, e->values, e->values + size, size);
        }
        first += size;
    }
    return error;
}

double fg_estimates_error(const fg_estimates *e) {
    double error = 0;
    for (uint32_t i = 0; i < e->chains->tree->leaf_count; i++) {
        error = fmax(error, estimate_leaf(e, &e->chains->tree->leaves[i], false));
    }
    return error;
}

void fg_estimates_give(const fg_estimates *e) {
    for (uint32_t i = 0; i < e->chains->tree->leaf_count; i++) {
        estimate_leaf(e, &e->chains->tree->leaves[i], true);
    }
}
