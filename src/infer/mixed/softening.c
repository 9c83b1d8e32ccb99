#include "infer/mixed/softening.h"

#include <math.h>

#include "math/dense.h"

static void note_row(const fg_network *network, const fg_relation *relation, const double *row,
                     double *sharpness) {
    for (uint32_t i = 0; i < relation->reals.count; i++) {
        const uint32_t node = relation->reals.nodes[i];
        double *most = &sharpness[fg_network_node(network, node).variable];
        *most = fmax(*most, fg_largest_magnitude(network->sizes[node], row));
        row += network->sizes[node];
    }
}

/* A variable that is in no soft row takes the sharpness of the sharpest. */
const double *fg_find_sharpness(const fg_mixed *model, fg_arena *arena) {
    const size_t count = model->lowered.state_count;
    double *sharpness = FG_ZEROS(arena, double, count);
    if (!sharpness) {
        return NULL;
    }
    const fg_relation *end = model->relations + model->relation_count;
    for (const fg_relation *relation = model->relations; relation < end; relation++) {
        for (size_t i = 0; i < relation->case_count; i++) {
            const fg_white_rows *rows = &relation->cases[i].rows;
            for (size_t row = 0; row < rows->height - rows->hard; row++) {
                note_row(model->component.network, relation, rows->matrix + row * relation->width,
                         sharpness);
            }
        }
    }
    const double sharpest = fg_largest_magnitude(count, sharpness);
    for (size_t id = 0; id < count; id++) {
        sharpness[id] = sharpness[id] > 0 ? sharpness[id] : sharpest;
    }
    return sharpness;
}

double fg_sharpest_noise(const fg_mixed *model, const double *sharpness,
                         const fg_relation *relation, const double *row) {
    const fg_network *network = model->component.network;
    double noise = INFINITY;
    for (uint32_t i = 0; i < relation->reals.count; i++) {
        const uint32_t node = relation->reals.nodes[i];
        const double slope = fg_largest_magnitude(network->sizes[node], row);
        noise = slope > 0 ? fmin(noise, slope / sharpness[fg_network_node(network, node).variable])
                          : noise;
        row += network->sizes[node];
    }
    return isfinite(noise) ? noise : 0;
}
