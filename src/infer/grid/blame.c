#include "infer/grid/blame.h"

#include "infer/grid/space.h"

fg_status fg_leave_undefined(const fg_component *component, const char *why, fg_outcome *outcome) {
    outcome->undefined = why;
    return fg_give_nothing(component);
}

/* The name of the node behind the axis goes between the two texts. */
static fg_status blame(const fg_grid_layout *layout, int axis, const char *before,
                       const char *after, fg_outcome *outcome) {
    const fg_component *component = layout->component;
    const uint32_t *node = layout->nodes;
    for (; (size_t)axis >= fg_coordinate_count(component, *node); node++) {
        axis -= (int)fg_coordinate_count(component, *node);
    }
    const char *why = fg_arena_printf(component->problem->arena, "%s \"%s\" %s", before,
                                      fg_name_node(component, *node).text, after);
    return fg_leave_undefined(component, why, outcome);
}

fg_status fg_blame_width(const fg_grid_layout *layout, int axis, fg_outcome *outcome) {
    return blame(layout, axis, "the posterior of",
                 "is improper, or wider than doubles can hold; give it a firmer prior or more data",
                 outcome);
}

fg_status fg_blame_rise(const fg_grid_layout *layout, int axis, fg_outcome *outcome) {
    return blame(layout, axis, "the density rises without end as", "nears the limit of its range",
                 outcome);
}
