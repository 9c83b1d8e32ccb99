/* Joint draws from the Gaussian that the sites make, corrected for skew: see answers.h. */
#include <math.h>
#include <string.h>

#include "base/random.h"
#include "infer/ep/answers.h"
#include "infer/ep/readings.h"
#include "math/dense.h"

typedef struct {
    const fg_ep_model *model;
    const fg_ep_response *response;
    fg_status status; /* of a sink, which cannot return one */
    fg_random random;
    const fg_site_group *group; /* being predicted */
    double *values;             /* by unknown */
    uint32_t *unknowns;         /* of one bundle */
} drawer;

static fg_status draw_state(drawer *d, uint32_t row, size_t draw, const double *s) {
    const fg_site_group *group = d->group;
    double state = -1;
    for (double rest = fg_random_uniform(&d->random);
         rest > 0 && state + 1 < (double)fg_outcome_states(group);) {
        double log_density;
        state++;
        FG_TRY(fg_score_projected(&group->projection, (fg_projected_rows){&row, 1, 1, s, &state},
                                  &log_density));
        rest -= exp(log_density);
    }
    fg_give_draw(&d->model->component, fg_outcome_node(group, row), draw, &state);
    return FG_OK;
}

static fg_status draw_counts(drawer *d, uint32_t row, size_t draw, const double *s,
                             fg_arena *scratch) {
    const fg_projection *projection = &d->group->projection;
    const size_t size = projection->factor.arguments[projection->outcome].size;
    double *counts = FG_TAKE(scratch, double, size);
    fg_plate plate;
    FG_TRY(scratch->status);
    fg_fill(size, NAN, counts);
    FG_TRY(fg_lower_projected(projection, (fg_projected_rows){&row, 1, 1, s, counts}, scratch,
                              &plate));
    projection->factor.type->draw(&plate.batch, &plate.form, 0, &d->random, counts);
    fg_give_draw(&d->model->component, fg_outcome_node(d->group, row), draw, counts);
    return FG_OK;
}

/* A bundle of predictions keeps its first basis. */
static fg_status draw_outcome(drawer *d, const fg_bundle *bundle, size_t i, size_t draw) {
    const size_t size = bundle->shared->size;
    const uint32_t row = bundle->rows[i];
    double s[FG_MOST_PROJECTED];
    for (size_t a = 0; a < size; a++) {
        const double *slopes = fg_bundle_matrix(bundle, i) + a * bundle->width;
        s[a] = bundle->shared->offsets[row * size + a];
        for (size_t j = 0; j < bundle->width; j++) {
            s[a] += slopes[j] * d->values[d->unknowns[j]];
        }
    }
    fg_arena scratch;
    fg_arena_init(&scratch, d->model->context);
    const fg_status status = fg_outcome_states(d->group) > 0 ? draw_state(d, row, draw, s)
                             : fg_is_reading(&d->group->projection.factor)
                                 ? fg_draw_reading(d->group, row, s, &d->random, draw, &scratch)
                                 : draw_counts(d, row, draw, s, &scratch);
    fg_arena_free(&scratch);
    return status;
}

static fg_status draw_outcomes(drawer *d, const fg_bundle *bundle, size_t draw) {
    d->group = fg_site_group_of(bundle);
    fg_list_unknowns(d->model, bundle, d->unknowns);
    for (size_t i = 0; i < bundle->count; i++) {
        FG_TRY(fg_node_wanted(&d->model->component, fg_outcome_node(d->group, bundle->rows[i]))
                   ? draw_outcome(d, bundle, i, draw)
                   : FG_OK);
    }
    return FG_OK;
}

static void give_draw(void *user, size_t draw, const double *gaussian) {
    drawer *d = user;
    const fg_ep_model *model = d->model;
    memcpy(d->values, gaussian, model->unknown_count * sizeof *gaussian);
    fg_correct_draw(model, d->response, d->values);
    for (uint32_t node = 0; node < model->network.node_count; node++) {
        fg_give_draw(&model->component, model->nodes[node], draw,
                     d->values + model->first_unknowns[node]);
    }
    for (uint32_t i = 0; i < model->bundle_count && d->status == FG_OK; i++) {
        d->status = fg_has_sites(model, i) ? FG_OK : draw_outcomes(d, &model->bundles[i], draw);
    }
}

fg_status fg_ep_give_draws(const fg_ep_model *model, const fg_ep_response *response, uint64_t seed,
                           fg_arena *arena) {
    drawer d = {model, response, .random = fg_random_seeded(~seed),
                .values = FG_TAKE(arena, double, model->unknown_count),
                .unknowns = FG_TAKE(arena, uint32_t, model->unknown_count)};
    const fg_sink sink = {.user = &d,
                          .draw = give_draw,
                          .draw_count = model->component.problem->query->draws,
                          .seed = seed};
    fg_solution solution;
    FG_TRY(arena->status);
    FG_TRY(fg_sparse_solve(model->system, &sink, &solution));
    return d.status;
}
