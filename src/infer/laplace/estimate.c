#include "infer/laplace/estimate.h"

#include "base/memory.h"
#include "infer/terms/nodes.h"

enum { WORK_PER_NODE = 30 };

fg_chart fg_chart_of_node(const fg_component *component, uint32_t node, double *scratch) {
    const fg_state *state = fg_state_of_node(component, node);
    const size_t at = fg_network_node(component->network, node).element * state->variable->size;
    return fg_chart_for(state->variable, state->values ? state->values + at : NULL,
                        component->network->sizes[node], scratch);
}

fg_status fg_check_charts(const fg_component *component) {
    FG_TRY(fg_decline_counts(component, false, "the Laplace approximation cannot take"));
    for (uint32_t node = 0; node < component->network->node_count; node++) {
        const fg_chart chart = fg_chart_of_node(component, node, NULL);
        if (chart.dimension == 0) {
            return FG_FAIL(&component->problem->context->error, FG_DECLINED,
                           "the Laplace approximation cannot take %s, which is %s",
                           fg_name_node(component, node).text,
                           chart.variable->domain == FG_DISCRETE ? "discrete" : "partly fixed");
        }
    }
    return FG_OK;
}

static bool is_partly_known(const fg_component *component, uint32_t node) {
    return component->network->sizes[node] < fg_state_of_node(component, node)->variable->size;
}

static bool starts_run(const fg_component *component, uint32_t node) {
    return node == 0 ||
           fg_state_of_node(component, node - 1) != fg_state_of_node(component, node) ||
           is_partly_known(component, node - 1) || is_partly_known(component, node);
}

fg_status fg_estimate_init(fg_estimate *estimate, const fg_component *component, bool in_charts,
                           fg_arena *arena) {
    const uint32_t count = component->network->node_count;
    FG_TRY(fg_spend(component->problem->context, WORK_PER_NODE * (double)count));
    uint32_t *run_of = FG_TAKE(arena, uint32_t, count);
    *estimate = (fg_estimate){.component = component,
                              .context = component->problem->context,
                              .in_charts = in_charts,
                              .run_of = run_of,
                              .places = FG_TAKE(arena, uint32_t, count)};
    FG_TRY(arena->status);
    for (uint32_t node = 0; node < count; node++) {
        const size_t size = fg_state_of_node(component, node)->variable->size;
        estimate->run_count += starts_run(component, node);
        run_of[node] = estimate->run_count - 1;
        estimate->places[node] = FG_NOTHING;
        estimate->number_count += size;
        estimate->largest = fg_max_size(estimate->largest, size);
    }
    fg_node_run *runs = FG_TAKE(arena, fg_node_run, estimate->run_count);
    double *scratch = FG_TAKE(arena, double, estimate->largest);
    double *value = estimate->numbers = FG_TAKE(arena, double, estimate->number_count);
    FG_TRY(arena->status);
    estimate->runs = runs;
    for (uint32_t node = 0; node < count; node++) {
        fg_node_run *run = &runs[run_of[node]];
        if (node == 0 || run_of[node - 1] != run_of[node]) {
            *run = (fg_node_run){fg_chart_of_node(component, node, scratch), value, node, 0};
        }
        run->count++;
        fg_chart_default(&run->chart, value);
        value += run->chart.variable->size;
    }
    return FG_OK;
}
