#include "infer/discrete/forest/products.h"

#include <math.h>

#include "infer/discrete/choice.h"
#include "math/dense.h"

/* Logarithms that are closer together than this can multiply a product as plain numbers. */
static const double widest_gap = 200;

static size_t states_of(const fg_products *products, uint32_t node) {
    return products->component->network->sizes[node];
}

fg_status fg_products_open(const fg_component *component, fg_arena *arena, fg_products *products) {
    const fg_network *network = component->network;
    *products = (fg_products){.component = component,
                              .arena = arena,
                              .of_node = FG_TAKE(arena, double *, network->node_count),
                              .spilled = FG_ZEROS(arena, bool, network->node_count)};
    FG_TRY(arena->status);
    for (uint32_t node = 0; node < network->node_count; node++) {
        double *product = fg_room_for_probs(component, node);
        product = product ? product : FG_TAKE(arena, double, network->sizes[node]);
        FG_TRY(arena->status);
        FG_EACH_STATE(s, network->sizes[node]) {
            product[s] = 1;
        }
        products->of_node[node] = product;
    }
    return FG_OK;
}

/* The node's logarithms, which start at zero; or NULL if there is no memory for them. */
static double *spill(fg_products *products, uint32_t node) {
    const size_t states = states_of(products, node);
    if (!products->spilled[node]) {
        double *both = FG_ZEROS(products->arena, double, 2 * states);
        if (!both) {
            return NULL;
        }
        products->of_node[node] = memcpy(both, products->of_node[node], states * sizeof *both);
        products->spilled[node] = true;
    }
    return products->of_node[node] + states;
}

/* Keeps the largest logarithm at zero, so that those near it keep their digits. */
static bool centre(fg_products *products, size_t states, double *logs) {
    const double most = logs[fg_heaviest(states, logs)];
    for (size_t s = 0; s < states; s++) {
        logs[s] -= most;
    }
    products->log_scale += most;
    return isfinite(most);
}

static bool empty_into_logs(fg_products *products, uint32_t node) {
    const size_t states = states_of(products, node);
    double *logs = spill(products, node);
    if (!logs) {
        return false;
    }
    double *product = products->of_node[node];
    for (size_t s = 0; s < states; s++) {
        logs[s] += product[s] == 0 ? -INFINITY : log(product[s]);
        product[s] = 1;
    }
    return centre(products, states, logs);
}

static bool divide_by_largest(fg_products *products, size_t states, double *product) {
    const double most = product[fg_heaviest(states, product)];
    if (most == 0) {
        return false;
    }
    fg_scale(states, 1 / most, product);
    products->log_scale += log(most);
    return true;
}

bool fg_product_rescale(fg_products *products, uint32_t node) {
    const size_t states = states_of(products, node);
    double *product = products->of_node[node];
    const double least = product[fg_heaviest(states, product)] / FG_PRODUCT_SPAN;
    bool fits = true;
    for (size_t s = 0; s < states; s++) {
        fits &= product[s] >= least || product[s] == 0;
    }
    return fits ? divide_by_largest(products, states, product) : empty_into_logs(products, node);
}

static bool add_logs(fg_products *products, uint32_t node, const double *logs, size_t stride) {
    const size_t states = states_of(products, node);
    double *sums = spill(products, node);
    for (size_t s = 0; sums && s < states; s++) {
        sums[s] += logs[s * stride];
    }
    return sums && centre(products, states, sums);
}

bool fg_product_take_logs(fg_products *products, uint32_t node, const double *logs, size_t stride) {
    const size_t states = states_of(products, node);
    double most = -INFINITY;
    double least = INFINITY;
    for (size_t s = 0; s < states; s++) {
        const double entry = logs[s * stride];
        most = entry > most ? entry : most;
        least = entry < least && isfinite(entry) ? entry : least;
    }
    if (products->spilled[node] || !isfinite(most) || most - least > widest_gap) {
        return add_logs(products, node, logs, stride);
    }
    for (size_t s = 0; s < states; s++) {
        products->of_node[node][s] *= exp(logs[s * stride] - most);
    }
    products->log_scale += most;
    return fg_product_take(states, products, node, &(double){1}, 0);
}

bool fg_product_level(fg_products *products, uint32_t node, double least_log) {
    const size_t states = states_of(products, node);
    double *product = products->of_node[node];
    if (!products->spilled[node]) {
        return divide_by_largest(products, states, product);
    }
    const bool possible = empty_into_logs(products, node);
    const double *logs = product + states;
    for (size_t s = 0; s < states; s++) {
        product[s] = exp(logs[s] < least_log && isfinite(logs[s]) ? least_log : logs[s]);
    }
    return possible;
}

void fg_products_give(const fg_products *products) {
    for (uint32_t node = 0; node < products->component->network->node_count; node++) {
        if (products->spilled[node]) {
            fg_give_probs(products->component, node, products->of_node[node]);
        }
    }
}
