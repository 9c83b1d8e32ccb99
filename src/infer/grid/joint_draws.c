#include "infer/grid/joint_draws.h"

#include <string.h>

#include "base/memory.h"

static const double most_drawing_work = 2e9;

size_t fg_draws_per_point(const fg_posterior *posterior) {
    const fg_grid_layout *layout = posterior->layout;
    const double work =
        2 * (double)fg_draw_count(layout->component->problem->query) * posterior->integrand.work;
    return layout->is_nested || layout->dimension > FG_MOST_AXES
               ? 1 + (size_t)(work / most_drawing_work)
               : 1;
}

/* The remainder leaves its own in the first draws' places, so those are given last. */
static void place_draws(const fg_grid_layout *layout, uint32_t node, const double *values,
                        size_t first, size_t count) {
    const fg_component *component = layout->component;
    const fg_state *state = fg_state_of_node(component, node);
    const fg_marginals *to = &state->marginals;
    const size_t size = state->variable->size;
    const uint32_t place = layout->places[node];
    double *own =
        to->draws + (fg_network_node(component->network, node).element - to->first) * size;
    for (size_t i = 0; i < count; i++) {
        memmove(own + (first + i) * to->count * size,
                place == FG_NOTHING ? own + i * to->count * size : values + place,
                size * sizeof *own);
    }
}

static fg_status draw_all(const fg_posterior *posterior, fg_remainder *remainder, fg_rows points,
                          fg_random *random) {
    const fg_component *component = posterior->layout->component;
    const size_t count = fg_draw_count(component->problem->query);
    const size_t each = fg_draws_per_point(posterior);
    double *values = FG_TAKE(remainder->arena, double, posterior->space.width);
    uint32_t *wanted = FG_TAKE(remainder->arena, uint32_t, component->network->node_count);
    size_t wanted_count = 0;
    FG_TRY(remainder->arena->status);
    for (uint32_t node = 0; node < component->network->node_count; node++) {
        wanted[wanted_count] = node;
        wanted_count += fg_node_wanted(component, node);
    }
    for (size_t point = (count + each - 1) / each; point-- > 0;) {
        const size_t draws = remainder->query.draws = fg_min_size(each, count - point * each);
        double log_z;
        FG_TRY(fg_spend(component->problem->context, 20 * (double)(draws * (wanted_count + 2))));
        fg_space_values(&posterior->space, fg_row(points, point), values);
        FG_TRY(fg_remainder_solve(remainder, values, 0, fg_random_bits(random), &log_z));
        for (size_t i = 0; i < wanted_count; i++) {
            place_draws(posterior->layout, wanted[i], values, point * each, draws);
        }
    }
    return FG_OK;
}

fg_status fg_give_draws_at(const fg_posterior *posterior, fg_rows points, fg_random *random,
                           fg_arena *arena) {
    fg_remainder remainder;
    fg_status status = fg_remainder_open_for_answers(&remainder, &posterior->coupled, arena);
    status = status == FG_OK ? draw_all(posterior, &remainder, points, random) : status;
    fg_remainder_close(&remainder);
    return status;
}
