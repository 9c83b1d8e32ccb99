/* What the cases of a relation add to its factor's energy and gradient. */
#include <string.h>

#include "infer/forms/gradient.h"
#include "infer/mixed/relations.h"
#include "math/dense.h"

static fg_plate *source_of(const fg_mixed *model, const fg_relation *relation) {
    const fg_component *component = &model->component;
    return &component->problem->plates[fg_network_term(component->network, relation->term).plate];
}

/* The energy of a plate that has a form is read off its adjoints. */
static bool wants_energy(const fg_mixed *model, const fg_relation *relation) {
    return model->lowered.query->parts && source_of(model, relation)->form.kind == FG_FORM_NONE;
}

static bool wants_adjoints(const fg_mixed *model, const fg_switch_case *which) {
    return fg_wants_adjoints(&model->lowered.plates[which->term.plate].form);
}

bool fg_wants_credit(const fg_mixed *model, const fg_relation *relation) {
    return wants_energy(model, relation) || wants_adjoints(model, relation->cases);
}

/* A white row has the mean u and the variance 1 - D. */
static double energy_of(const fg_white_rows *rows, const fg_linear_posterior *posterior) {
    double energy = -rows->log_det;
    for (size_t i = 0; i < rows->height - rows->hard; i++) {
        const double mean = posterior->multiplier[i];
        energy +=
            0.5 * (FG_LOG_TWO_PI + mean * mean + 1 - posterior->complement[i * (rows->height + 1)]);
    }
    return energy;
}

/* Undoes the transform T. A weight w scales every adjoint if u becomes w u, the cross term w times
 * itself, and D becomes w D + (w^2 - w) u u'. */
static void add_adjoints(const fg_mixed *model, const fg_relation *relation,
                         const fg_switch_case *which, double weight,
                         const fg_linear_posterior *white) {
    const size_t height = which->rows.height;
    const double *transform = which->transform;
    double *u = memset(model->spare, 0, fg_spare_size(height, relation->width) * sizeof(double));
    double *half = u + height;
    double *complement = half + height * height;
    double *cross = complement + height * height;
    fg_multiply(height, 1, height, 1, transform, FG_TRANSPOSED, white->multiplier, FG_AS_IS, u);
    fg_multiply(height, height, height, 1, transform, FG_TRANSPOSED, white->complement, FG_AS_IS,
                half);
    fg_multiply(height, height, height, weight, half, FG_AS_IS, transform, FG_AS_IS, complement);
    fg_multiply(height, height, 1, weight * (weight - 1), u, FG_AS_IS, u, FG_AS_IS, complement);
    fg_multiply(height, relation->width, height, weight, transform, FG_TRANSPOSED, white->cross,
                FG_AS_IS, cross);
    fg_scale(height, weight, u);
    fg_lone_case lone;
    fg_isolate_case(model, relation, which, &lone);
    fg_term_adjoints(&lone.component, 0, &(fg_linear_posterior){u, complement, white->mean, cross});
}

void fg_credit_case(const fg_mixed *model, const fg_relation *relation, const fg_switch_case *which,
                    double probability, const fg_linear_posterior *posterior) {
    if (wants_energy(model, relation)) {
        source_of(model, relation)->energy += probability * energy_of(&which->rows, posterior);
    }
    if (wants_adjoints(model, which)) {
        add_adjoints(model, relation, which, probability, posterior);
    }
}

fg_status fg_mixed_pull_back(const fg_mixed *model, fg_arena *scratch) {
    for (size_t i = 0; i < model->lowered.plate_count; i++) {
        /* A copy of one of the problem's own plates is pulled back with those. */
        const fg_plate *plate = &model->lowered.plates[i];
        FG_TRY(plate->settled ? FG_OK : fg_pull_back(model->lowered.context, plate, scratch));
    }
    return FG_OK;
}
