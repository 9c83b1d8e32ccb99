#include "infer/laplace/memory.h"

#include <string.h>

#include "base/memory.h"
#include "infer/laplace/parts.h"

enum { MOST_STEPS = 30 };

fg_status fg_remember_mode(fg_laplace_memory *memory, const fg_estimate *estimate) {
    const fg_component *component = estimate->component;
    if (!memory->values) {
        memory->values = FG_ZEROS(memory->arena, double *, component->problem->state_count);
        FG_TRY(memory->arena->status);
    }
    for (uint32_t node = 0; node < component->network->node_count; node++) {
        const fg_node at = fg_network_node(component->network, node);
        const fg_variable *variable = fg_chart_at(estimate, node)->variable;
        double **values = &memory->values[at.variable];
        if (!*values) {
            *values = FG_TAKE(memory->arena, double, variable->count * variable->size);
            FG_TRY(memory->arena->status);
            fg_fill(variable->count * variable->size, NAN, *values);
        }
        memcpy(*values + at.element * variable->size, fg_value_at(estimate, node),
               variable->size * sizeof(double));
    }
    return FG_OK;
}

/* With a nudge, since what was a mode may now be a saddle. */
static void recall(const fg_laplace_memory *memory, const fg_estimate *estimate) {
    const fg_network *network = estimate->component->network;
    fg_random random = fg_random_seeded(0);
    for (uint32_t node = 0; node < network->node_count; node++) {
        const fg_node at = fg_network_node(network, node);
        const size_t size = fg_chart_at(estimate, node)->variable->size;
        const double *values = memory->values[at.variable];
        if (values && !isnan(values[at.element * size])) {
            memcpy(fg_value_at(estimate, node), values + at.element * size, size * sizeof *values);
            fg_shake_node(estimate, node, FG_NUDGE / 10, NULL, &random);
        }
    }
}

fg_status fg_find_mode_again(const fg_laplace_memory *memory, fg_estimate *estimate,
                             fg_arena *arena, fg_fit *fit, fg_descent *descent) {
    const size_t bytes = estimate->number_count * sizeof(double);
    const double *before = fg_arena_copy(arena, estimate->numbers, bytes, 1);
    fg_selection whole;
    FG_TRY(fg_select_around(estimate->component, NULL, arena, &whole));
    recall(memory, estimate);
    fg_descent again = {.tolerance = descent->tolerance,
                        .most_steps = fg_min_size(descent->most_steps, MOST_STEPS)};
    fg_status status = fg_fit_open(fit, estimate, whole);
    status = status == FG_OK ? fg_descend(fit, &again) : status;
    if (status == FG_OK && again.converged) {
        *descent = again;
        return FG_OK;
    }
    fg_fit_close(fit);
    memcpy(estimate->numbers, before, bytes);
    return status == FG_INVALID ? FG_OK : status;
}
