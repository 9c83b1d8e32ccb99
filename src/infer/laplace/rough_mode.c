#include "infer/laplace/rough_mode.h"

#include "infer/laplace/start.h"

static const fg_descent rough_descent = {.tolerance = 1e-4, .most_steps = 50};

static fg_status read_mode(fg_fit *fit, fg_arena *arena, fg_rough_mode *mode) {
    const fg_estimate *estimate = fit->estimate;
    const uint32_t count = fit->selection.node_count;
    FG_TRY(fg_fit_expand(fit));
    FG_TRY(fg_fit_find_diagonal(fit));
    *mode =
        (fg_rough_mode){fg_arena_copy(arena, fit->first_unknown, count, sizeof(uint32_t)),
                        FG_TAKE(arena, double, fit->unknown_count),
                        fg_arena_copy(arena, fit->diagonal, fit->unknown_count, sizeof(double))};
    for (uint32_t node = 0; node < count && arena->status == FG_OK; node++) {
        fg_unknown_part(fg_chart_at(estimate, node), fg_value_at(estimate, node),
                        mode->values + mode->first_unknown[node]);
    }
    return arena->status;
}

fg_status fg_find_rough_mode(const fg_component *component, fg_arena *arena, fg_rough_mode *mode) {
    fg_estimate estimate;
    fg_fit fit = {0};
    fg_descent descent = rough_descent;
    FG_TRY(fg_check_charts(component));
    FG_TRY(fg_estimate_init(&estimate, component, true, arena));
    fg_status status = fg_find_mode(&estimate, arena, &fit, &descent);
    status = status == FG_OK ? read_mode(&fit, arena, mode) : status;
    fg_fit_close(&fit);
    return status;
}
