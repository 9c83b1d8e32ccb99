/* What the graphs that training derives leave out: see structure.h. */
#include "learn/structure/marks.h"

static fg_value list_factors(const fg_structure *s, bool when_free) {
    fg_builder names = fg_build(s->arena, 0);
    for (size_t id = 0; id < fg_factor_slots(s->graph); id++) {
        const fg_factor *density = fg_factor_in_role(s->graph, id, FG_ROLE_DENSITY);
        const fg_factor *loss = fg_factor_in_role(s->graph, id, FG_ROLE_LOSS);
        const fg_factor *factor = density ? density : loss;
        if (factor && ((loss && when_free) || !fg_any_random(s, factor, when_free))) {
            fg_push(&names, fg_text(factor->name));
        }
    }
    return fg_built_list(&names);
}

fg_value fg_penalties(const fg_structure *s) {
    return list_factors(s, false);
}

fg_value fg_absent_when_free(const fg_structure *s) {
    return list_factors(s, true);
}

fg_value fg_released_when_free(const fg_structure *s, bool *has_inputs) {
    fg_builder references = fg_build(s->arena, 0);
    *has_inputs = false;
    for (size_t id = 0; id < fg_variable_slots(s->graph); id++) {
        const fg_variable *variable = fg_variable_at(s->graph, id);
        if (!s->observed[id] || fg_parameter_of(s->graph, id)) {
            continue;
        }
        double *index = FG_TAKE(s->arena, double, variable->count);
        size_t count = 0;
        for (size_t element = 0; index && element < variable->count; element++) {
            index[count] = (double)element;
            count += (s->marks[fg_node_at(s, id, element)] & FG_SCORED) != 0;
        }
        *has_inputs |= count < variable->count;
        if (count == variable->count) {
            fg_push(&references, fg_text(variable->name));
        } else if (count > 0) {
            fg_builder some = fg_build(s->arena, 2);
            fg_put(&some, "var", fg_text(variable->name));
            fg_put(&some, "index", fg_stack(s->arena, index, count, 0, NULL));
            fg_push(&references, fg_built_record(&some));
        }
    }
    return fg_built_list(&references);
}
