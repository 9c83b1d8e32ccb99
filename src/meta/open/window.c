#include "meta/open/window.h"

#include "graph/private.h"
#include "graph/subgraph.h"

void fg_contents_add_part(fg_contents *contents, uint32_t part, fg_arena *arena) {
    uint32_t *parts = fg_arena_grow(arena, contents->parts, &contents->part_capacity,
                                    contents->part_count + 1, sizeof *parts);
    if (parts) {
        contents->parts = parts;
        parts[contents->part_count++] = part;
    }
}

void fg_contents_add_law(fg_contents *contents, fg_boundary_law law, fg_arena *arena) {
    fg_boundary_law *laws = fg_arena_grow(arena, contents->laws, &contents->law_capacity,
                                          contents->law_count + 1, sizeof *laws);
    if (laws) {
        contents->laws = laws;
        laws[contents->law_count++] = law;
    }
}

/* The unknowns in the window are those that bear the division's latest stamp. */
typedef struct {
    fg_context *context;
    fg_division *division;
    uint32_t last;
    fg_arena *scratch;
    fg_part_window *window;
    size_t boundary_capacity;
    fg_extract chosen;
    size_t variable_capacity, factor_capacity;
} survey;

static fg_status add_id(survey *self, uint32_t **ids, size_t *count, size_t *capacity,
                        uint32_t id) {
    *ids = fg_arena_grow(self->scratch, *ids, capacity, *count + 1, sizeof id);
    FG_TRY(self->scratch->status);
    (*ids)[(*count)++] = id;
    return FG_OK;
}

static fg_status add_to_boundary(survey *self, uint32_t variable, size_t element) {
    fg_part_window *window = self->window;
    window->boundary = fg_arena_grow(self->scratch, window->boundary, &self->boundary_capacity,
                                     window->count + 1, sizeof *window->boundary);
    FG_TRY(self->scratch->status);
    window->boundary[window->count++] =
        (fg_reference){.variable = variable, .single = true, .count = 1, .start = (int32_t)element};
    return FG_OK;
}

static fg_status stamp(survey *self, const fg_reference *reference) {
    const uint32_t now = self->division->stamp;
    fg_touched *touched = &self->division->variables[reference->variable];
    if (!touched->elements) {
        return FG_OK;
    }
    FG_TRY(fg_spend(self->context, 20 * (double)reference->count));
    FG_TRY(touched->stamp == now
               ? FG_OK
               : add_id(self, &self->chosen.variables, &self->chosen.variable_count,
                        &self->variable_capacity, reference->variable));
    touched->stamp = now;
    for (size_t i = 0; i < reference->count; i++) {
        fg_touch *touch = &touched->elements[fg_element(reference, i)];
        if (touch->stamp != now && touch->last > self->last) {
            FG_TRY(add_to_boundary(self, reference->variable, fg_element(reference, i)));
        }
        touch->stamp = now;
    }
    return FG_OK;
}

static fg_status survey_part(survey *self, uint32_t part) {
    const fg_buckets *factors = &self->division->factors;
    for (uint32_t at = factors->first[part]; at < factors->first[part + 1]; at++) {
        const fg_factor *factor = fg_factor_at(self->division->graph, factors->items[at]);
        FG_TRY(add_id(self, &self->chosen.slots, &self->chosen.slot_count, &self->factor_capacity,
                      factors->items[at]));
        for (int i = 0; i < factor->argument_count; i++) {
            const fg_argument *argument = &factor->arguments[i];
            FG_TRY(argument->source == FG_FROM_VARIABLE ? stamp(self, &argument->reference)
                                                        : FG_OK);
        }
    }
    return FG_OK;
}

/* The i-th number of some value that lies in the variable's domain. */
static double any_value(const fg_variable *variable, size_t i) {
    const size_t side = variable->rank > 0 ? variable->shape[variable->rank - 1] : 1;
    switch (variable->domain) {
    case FG_POSITIVE:
        return 1;
    case FG_SIMPLEX:
    case FG_POSE3:
        return i % side == side - 1;
    case FG_COVARIANCE:
        return i / side % side == i % side;
    default:
        return 0;
    }
}

/* The rest of an array would count in Z, so it is clamped. */
static fg_status pin_the_rest(const survey *self, const fg_variable *variable, fg_builder *data) {
    const fg_touch *touches = self->division->variables[variable->id].elements;
    double *values = NULL;
    FG_TRY(fg_spend(self->context, 5 * (double)variable->count));
    for (size_t element = 0; element < variable->count; element++) {
        if (touches[element].stamp == self->division->stamp) {
            continue;
        }
        if (!values) {
            values = FG_TAKE(self->scratch, double, variable->count * variable->size);
            FG_TRY(self->scratch->status);
            fg_read_data(self->division->graph, variable->id, 0, variable->count, values);
        }
        for (size_t i = 0; i < variable->size; i++) {
            values[element * variable->size + i] = any_value(variable, i);
        }
    }
    if (values) {
        const fg_reference whole = fg_reference_whole(variable);
        fg_put(data, variable->name, fg_elements_value(self->scratch, variable, &whole, values));
    }
    return self->scratch->status;
}

static fg_status build_graph(const survey *self, const fg_contents *contents) {
    const fg_graph *whole = self->division->graph;
    fg_builder factors = fg_build(self->scratch, contents->law_count);
    for (size_t i = 0, names = 0; i < contents->law_count; i++) {
        const char *name = fg_private_name(whole, "", &names, self->scratch);
        fg_push(&factors, fg_law_as_factor(whole, contents->laws[i], name, self->scratch));
    }
    fg_builder data = fg_build(self->scratch, 0);
    for (size_t i = 0; i < self->chosen.variable_count; i++) {
        FG_TRY(pin_the_rest(self, fg_variable_at(whole, self->chosen.variables[i]), &data));
    }
    fg_builder edit = fg_build(self->scratch, 2);
    fg_put(&edit, "factors", fg_built_list(&factors));
    fg_put(&edit, "data", fg_built_record(&data));
    const fg_graph *parts;
    FG_TRY(fg_subgraph(self->context, whole, &self->chosen, self->scratch, &parts));
    const fg_status status = fg_edit_built(self->context, parts, &edit, &self->window->graph);
    fg_graph_release(parts);
    return status;
}

fg_status fg_window_open(fg_context *context, fg_division *division, const fg_contents *contents,
                         uint32_t last, fg_arena *scratch, fg_part_window *window) {
    *window = (fg_part_window){.query = fg_query_default()};
    survey self = {context, division, last, scratch, .window = window};
    division->stamp++;
    for (size_t i = 0; i < contents->part_count; i++) {
        FG_TRY(survey_part(&self, contents->parts[i]));
    }
    for (const fg_boundary_law *law = contents->laws; law < contents->laws + contents->law_count;
         law++) {
        for (size_t i = 0; i < law->count; i++) {
            FG_TRY(stamp(&self, &law->elements[i]));
        }
    }
    FG_TRY(build_graph(&self, contents));
    fg_reference *own = fg_arena_copy(scratch, window->boundary, window->count, sizeof *own);
    for (size_t i = 0; own && i < window->count; i++) {
        const char *name = fg_variable_at(division->graph, own[i].variable)->name;
        own[i].variable = fg_variable_named(window->graph, name)->id;
    }
    window->query.beliefs = own;
    window->query.belief_count = window->count;
    return scratch->status;
}
