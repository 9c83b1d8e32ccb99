#include "infer/vmp/answer.h"

#include <math.h>

#include "base/memory.h"
#include "infer/forms/gradient.h"
#include "infer/terms/nodes.h"
#include "infer/vmp/events.h"
#include "infer/vmp/laws.h"
#include "infer/vmp/successes.h"
#include "infer/vmp/thickening.h"
#include "math/dense.h"

enum { WORK_PER_DRAWN_NUMBER = 50 };

/* The child of the group's i-th row, if that is formless, and it is wanted and read by nothing. */
static uint32_t wanted_leaf(const fg_vmp_model *model, const fg_vmp_group *group, size_t i) {
    const uint32_t child = model->children[group->first + i];
    return child != FG_VMP_NONE && group->conjugacy.family != FG_IS_OTHER &&
                   model->nodes[child].degree == 1 && fg_node_wanted(model->component, child)
               ? child
               : FG_VMP_NONE;
}

/* A Poisson count whose rate has a gamma belief is negative binomial, which its moments settle. */
static fg_status give_count_quantiles(const fg_component *component, uint32_t node,
                                      const double *mean, const double *cov) {
    const size_t size = component->network->sizes[node];
    for (size_t i = 0; i < size; i++) {
        const fg_count_law law = fg_count_law_of(mean[i], cov[i * (size + 1)]);
        FG_TRY(fg_give_count_quantiles(component, node, i, 1, &law, &(double){1}));
    }
    return FG_OK;
}

static fg_status predict_leaves(fg_vmp *vmp, const fg_vmp_group *group) {
    const fg_vmp_model *model = &vmp->model;
    double *mean = NULL;
    for (size_t i = 0; i < group->count; i++) {
        const uint32_t leaf = wanted_leaf(model, group, i);
        if (leaf == FG_VMP_NONE || model->nodes[leaf].role != FG_VMP_LEAF) {
            continue;
        }
        const size_t most =
            group->plate->batch.factor->arguments[fg_vmp_argument(group, group->conjugacy.of)].size;
        mean = mean ? mean : FG_TAKE(model->arena, double, most *(most + 1));
        FG_TRY(model->arena->status);
        FG_TRY(fg_spend(model->context, WORK_PER_DRAWN_NUMBER * (double)(most * most)));
        if (group->relations) {
            FG_TRY(fg_relations_predict(group->relations, i, vmp->states.probs, mean, mean + most));
        } else if (group->conjugacy.family == FG_IS_BINOMIAL) {
            fg_successes_predict(model, group, i, mean, mean + most);
        } else {
            fg_events_predict(model, group, i, mean, mean + most);
            FG_TRY(give_count_quantiles(model->component, leaf, mean, mean + most));
        }
        fg_give_moments(model->component, leaf, mean, mean + most,
                        model->component->network->sizes[leaf]);
    }
    return FG_OK;
}

static fg_status credit(fg_vmp *vmp, const fg_vmp_group *group) {
    if (!vmp->component.problem->query->parts && !fg_wants_gradient(&group->plate->batch)) {
        return FG_OK;
    }
    if (group->relations) {
        return fg_relations_credit(group->relations, vmp->states.probs);
    }
    if (group->conjugacy.family == FG_IS_BINOMIAL) {
        fg_successes_credit(&vmp->model, group);
    }
    return fg_is_law(group->conjugacy.family) ? fg_laws_credit(&vmp->model, group) : FG_OK;
}

fg_status fg_vmp_give_marginals(fg_vmp *vmp, const fg_vmp_response *response) {
    const fg_vmp_model *model = &vmp->model;
    FG_TRY(fg_vmp_update_reals(vmp, true));
    FG_TRY(fg_vmp_update_states(vmp, NULL, true));
    for (size_t i = 0; i < model->group_count; i++) {
        FG_TRY(credit(vmp, &model->groups[i]));
    }
    fg_tables_credit(vmp->tallies);
    for (const fg_conjugate *c = model->conjugates; c < model->conjugates + model->conjugate_count;
         c++) {
        const double *first =
            response->count > 0 ? response->directions + (c->natural - model->natural) : NULL;
        const fg_widening widening = {response->count, {first, response->length}, response->gains};
        FG_TRY(fg_conjugate_give(model->component, c, widening, model->arena));
    }
    double *ratios = NULL;
    FG_TRY(response->length > 0 ? fg_thicken_marginals(&vmp->reals, &ratios) : FG_OK);
    for (size_t k = 0; k < response->count; k++) {
        FG_TRY(fg_reals_widen(&vmp->reals, response->gains[k],
                              fg_direction_of(response, k) + model->length));
    }
    FG_TRY(fg_give_thick_quantiles(&vmp->reals, ratios));
    for (size_t i = 0; i < model->group_count; i++) {
        FG_TRY(predict_leaves(vmp, &model->groups[i]));
    }
    return FG_OK;
}

/* Draws */

typedef struct {
    fg_vmp *vmp;
    const fg_vmp_response *response;
    fg_random random;
    double *change; /* of this draw, as a direction */
    double **drawn; /* by node: its unknown components, or its state */
    double work;    /* of one draw */
    fg_status status;
} drawer;

static fg_status draw_leaves(drawer *d, const fg_vmp_group *group) {
    const fg_vmp_model *model = &d->vmp->model;
    for (size_t i = 0; i < group->count; i++) {
        const uint32_t leaf = wanted_leaf(model, group, i);
        if (leaf == FG_VMP_NONE) {
            continue;
        }
        if (group->relations) {
            FG_TRY(fg_relations_draw(group->relations, i, d->drawn, &d->random, d->drawn[leaf]));
        } else if (fg_is_tabular(group->conjugacy.family)) {
            *d->drawn[leaf] = (double)fg_tables_draw(model, group, i, d->drawn, &d->random);
        } else if (group->conjugacy.family == FG_IS_BINOMIAL) {
            *d->drawn[leaf] = fg_successes_draw(model, group, i, d->drawn, &d->random);
        } else {
            fg_events_draw(model, group, i, d->drawn, &d->random, d->drawn[leaf]);
        }
    }
    return FG_OK;
}

/* Directions that narrow the belief are left out, which overstates no variance by an eighth. */
static const double *draw_change(drawer *d) {
    const fg_vmp_response *response = d->response;
    fg_fill(response->length, 0, d->change);
    for (size_t k = 0; k < response->count; k++) {
        fg_axpy(response->length, sqrt(fmax(response->gains[k], 0)) * fg_random_normal(&d->random),
                fg_direction_of(response, k), d->change);
    }
    return response->count > 0 ? d->change : NULL;
}

static fg_status complete_draw(drawer *d, size_t draw, const double *reals) {
    const fg_vmp_model *model = &d->vmp->model;
    const fg_network *network = model->component->network;
    FG_TRY(fg_spend(model->context, d->work));
    const double *change = draw_change(d);
    size_t first = 0; /* of a real node's unknowns */
    for (uint32_t node = 0; node < network->node_count; node++) {
        const fg_vmp_role role = model->nodes[node].role;
        if (role == FG_VMP_REAL) {
            for (size_t i = 0; i < network->sizes[node]; i++) {
                d->drawn[node][i] =
                    reals[first + i] + (change ? change[model->length + first + i] : 0);
            }
            first += network->sizes[node];
        } else if (role == FG_VMP_DISCRETE) {
            *d->drawn[node] = (double)fg_states_drawn(&d->vmp->states, draw, node, &d->random);
        } else if (role == FG_VMP_PARAMETER) {
            const fg_conjugate *c = fg_vmp_conjugate(model, node);
            fg_conjugate_draw(c, change ? change + (c->natural - model->natural) : NULL, &d->random,
                              model->scratch, d->drawn[node]);
        }
    }
    for (size_t i = 0; i < model->group_count; i++) {
        FG_TRY(draw_leaves(d, &model->groups[i]));
    }
    for (uint32_t node = 0; node < network->node_count; node++) {
        fg_give_draw(model->component, node, draw, d->drawn[node]);
    }
    return FG_OK;
}

static void take_reals(void *user, size_t draw, const double *reals) {
    drawer *d = user;
    d->status = d->status == FG_OK ? complete_draw(d, draw, reals) : d->status;
}

fg_status fg_vmp_give_draws(fg_vmp *vmp, const fg_vmp_response *response, uint64_t seed) {
    const fg_network *network = vmp->component.network;
    const size_t count = vmp->component.problem->query->draws;
    drawer d = {vmp,
                response,
                fg_random_seeded(seed),
                FG_TAKE(&vmp->arena, double, response->length),
                FG_TAKE(&vmp->arena, double *, network->node_count),
                .work = (double)(response->count * response->length)};
    for (uint32_t node = 0; node < network->node_count && vmp->arena.status == FG_OK; node++) {
        d.drawn[node] = FG_ZEROS(&vmp->arena, double, network->sizes[node]);
        d.work += WORK_PER_DRAWN_NUMBER * (double)network->sizes[node];
    }
    FG_TRY(vmp->arena.status);
    FG_TRY(fg_vmp_update_reals(vmp, false));
    FG_TRY(fg_vmp_update_states(vmp, NULL, false));
    FG_TRY(fg_states_draw(&vmp->states, count, fg_random_bits(&d.random)));
    if (vmp->reals.system) {
        bool matters;
        FG_TRY(response->length > 0 ? fg_thicken_pools(&vmp->reals, &matters) : FG_OK);
        const fg_sink sink = {
            .user = &d, .draw = take_reals, .draw_count = count, .seed = fg_random_bits(&d.random)};
        FG_TRY(fg_reals_draw(&vmp->reals, &sink));
        return d.status;
    }
    for (size_t draw = 0; draw < count; draw++) {
        FG_TRY(complete_draw(&d, draw, &(double){0}));
    }
    return FG_OK;
}
