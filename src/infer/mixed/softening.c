#include "infer/mixed/softening.h"

#include <math.h>

#include "math/dense.h"

static void note_row(const fg_network *network, const fg_relation *relation, const double *row,
                     double *squares) {
    for (uint32_t i = 0; i < relation->reals.count; i++) {
        const uint32_t node = relation->reals.nodes[i];
        const double slope = fg_largest_magnitude(network->sizes[node], row);
        squares[node] += slope * slope;
        row += network->sizes[node];
    }
}

static fg_status note_term(const fg_mixed *model, uint32_t term, fg_arena *scratch,
                           double *squares) {
    fg_relation relation;
    FG_TRY(fg_read_relation(model, term, scratch, &relation));
    for (size_t i = 0; i < relation.case_count; i++) {
        const fg_white_rows *rows = &relation.cases[i].rows;
        for (size_t row = 0; row < rows->height - rows->hard; row++) {
            note_row(model->component.network, &relation, rows->matrix + row * relation.width,
                     squares);
        }
    }
    return FG_OK;
}

static fg_status note_terms(const fg_mixed *model, double *squares) {
    fg_arena scratch;
    fg_arena_init(&scratch, model->lowered.context);
    fg_status status = FG_OK;
    for (uint32_t term = 0; term < model->component.network->term_count && status == FG_OK;
         term++) {
        status = fg_is_table(model, term) ? FG_OK : note_term(model, term, &scratch, squares);
        fg_arena_free(&scratch);
    }
    return status;
}

static bool may_have_hard_rows(const fg_mixed *model) {
    bool may = false;
    for (size_t i = 0; i < model->lowered.plate_count; i++) {
        may |= !model->alike[i].transform || model->alike[i].rows.hard > 0;
    }
    return may;
}

/* A variable that is in no soft row takes the sharpness of the sharpest. */
fg_status fg_find_sharpness(const fg_mixed *model, fg_arena *arena, const double **found) {
    *found = NULL;
    if (!may_have_hard_rows(model)) {
        return FG_OK;
    }
    const size_t count = model->lowered.state_count;
    const fg_network *network = model->component.network;
    double *sharpness = FG_ZEROS(arena, double, count);
    double *squares = FG_ZEROS(arena, double, network->node_count);
    FG_TRY(arena->status);
    FG_TRY(note_terms(model, squares));
    for (uint32_t node = 0; node < network->node_count; node++) {
        double *most = &sharpness[fg_network_node(network, node).variable];
        *most = fmax(*most, sqrt(squares[node]));
    }
    const double sharpest = fg_largest_magnitude(count, sharpness);
    for (size_t id = 0; id < count; id++) {
        sharpness[id] = sharpness[id] > 0 ? sharpness[id] : sharpest;
    }
    *found = sharpness;
    return FG_OK;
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
