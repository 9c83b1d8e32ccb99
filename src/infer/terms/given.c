#include "infer/terms/given.h"

#include "infer/lower.h"
#include "infer/terms/nodes.h"

bool fg_find_given(const fg_component *component, uint32_t node, fg_given_marginal *given) {
    const fg_state *state = fg_state_of_node(component, node);
    const fg_marginals *wanted = &state->marginals;
    const size_t element = fg_network_node(component->network, node).element;
    if (!wanted->mean || !fg_is_wanted(wanted, element)) {
        return false;
    }
    const size_t size = state->variable->size;
    const size_t at = (element - wanted->first) * size;
    const size_t levels = component->problem->query->quantile_count;
    *given = (fg_given_marginal){size, state->values ? state->values + element * size : NULL,
                                 wanted->mean + at, wanted->cov + at * size,
                                 wanted->quantiles ? wanted->quantiles + at * levels : NULL};
    return true;
}

void fg_widen_given(const fg_given_marginal *given, double scale, const double *shift) {
    const double *own = shift;
    for (size_t i = 0; i < given->size; i++) {
        if (!fg_is_inferred(given, i)) {
            continue;
        }
        const double *other = shift;
        for (size_t j = 0; j < given->size; j++) {
            given->cov[i * given->size + j] +=
                fg_is_inferred(given, j) ? scale * (*own * *other++) : 0;
        }
        own++;
    }
}
