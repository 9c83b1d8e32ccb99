/* Loopy pairwise models, for belief propagation. */
#ifndef TESTS_UNIT_BAND_MODEL_H
#define TESTS_UNIT_BAND_MODEL_H

#include "table_model.h"

/* A line with chords, whose plates give runs of nodes, scattered ones, and shared tables. */
static inline table_model *model_band(uint64_t seed, size_t count, size_t states, double spread) {
    table_model *model = model_new(seed);
    model->spread = spread;
    model->zeros = 0;

    model_add_variable(model, states, count, 0.05);
    model_add_factor(model, (model_factor){LOG_WEIGHTS, count, true, 1, {{0, 0}}, 0, NULL});
    for (size_t gap = 1; gap < 20; gap *= 4) {
        model_add_factor(model, (model_factor){.entries = model_pick(model, 2),
                                               .rows = count - gap,
                                               .each = gap != 4,
                                               .port_count = 2,
                                               .ports = {{0, gap}, {0, 0}}});
    }
    return model;
}

/* A lone variable with one state keeps a graph off the vector path, and adds log(1) to log Z. */
static inline const fg_graph *off_the_vector_path(const fg_graph *graph) {
    return edited(graph, json("{'variables': [{'name': 'odd', 'type': 'discrete', 'states': 1}]}"));
}

#endif
