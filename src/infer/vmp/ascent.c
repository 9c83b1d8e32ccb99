/* Plain sweeps converge slowly where the data says little about a parameter. So after every two,
 * the parameters leap along their path (SQUAREM: Varadhan and Roland, 2008), and a third sweep
 * follows. If that ends with a lower bound the leap is undone. */
#include "infer/vmp/ascent.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "infer/vmp/laws.h"
#include "infer/vmp/successes.h"
#include "math/dense.h"

enum {
    WORK_PER_NUMBER = 40,
    WORK_PER_TERM = 100,
    WORK_PER_ENTRY = 20,
    REACH_GROWTH = 4,
    PATIENCE = 12
};

/* Bounds that differ by this share are the same, to rounding. */
static const double rounding = 1e-14;

/* A leap of length 1 goes nowhere, and one that is little longer is not worth its cost. */
static const double least_leap = 1.2;

/* No greater change is put down to rounding. */
static const double most_rounding = 1e-5;

typedef struct fg_history {
    double *naturals[3]; /* after each of the last sweeps, the latest last */
    double *probs;       /* before the last sweep, or leap */
    double *counts;      /* what the tables have told the parameters */
    double *kept_counts, *units;
    double reach; /* the longest leap that may be tried */
} history;

/* Setting up */

static void finish(void *object) {
    fg_vmp *vmp = object;
    fg_release(vmp->reals.plan);
    fg_release(vmp->states.analysis.plan);
    fg_arena_free(&vmp->arena);
}

static fg_status make_history(fg_vmp *vmp) {
    const size_t length = vmp->model.length;
    history *past = vmp->history = FG_ZEROS(&vmp->arena, history, 1);
    double *numbers = FG_ZEROS(&vmp->arena, double, 6 * length + vmp->model.entry_count);
    FG_TRY(vmp->arena.status);
    *past = (history){.naturals = {numbers, numbers + length, numbers + 2 * length},
                      .counts = numbers + 3 * length,
                      .kept_counts = numbers + 4 * length,
                      .units = numbers + 5 * length,
                      .probs = numbers + 6 * length};
    return FG_OK;
}

fg_status fg_vmp_new(const fg_component *component, fg_vmp **made) {
    fg_context *context = component->problem->context;
    fg_vmp *vmp = *made = fg_shared_new(context, sizeof *vmp, finish);
    if (!vmp) {
        return context->error.status;
    }
    fg_vmp_model *model = &vmp->model;
    fg_arena_init(&vmp->arena, context);
    vmp->component = *component;
    vmp->reals.model = model;
    FG_TRY(fg_vmp_model_init(&vmp->component, &vmp->arena, model));
    for (fg_vmp_group *g = model->groups; g < model->groups + model->group_count; g++) {
        FG_TRY(fg_is_law(g->conjugacy.family) ? fg_laws_add(model, g) : FG_OK);
        FG_TRY(g->conjugacy.family == FG_IS_BINOMIAL ? fg_successes_add(model, g) : FG_OK);
        FG_TRY(fg_is_normal(g->conjugacy.family) ? fg_relations_add(model, g, &vmp->reals.pools)
                                                 : FG_OK);
    }
    FG_TRY(fg_states_init(model, &vmp->states));
    FG_TRY(fg_tables_add(model, &vmp->states, &vmp->tallies));
    FG_TRY(fg_states_open(&vmp->states));
    FG_TRY(fg_reals_open(&vmp->reals));
    vmp->work = WORK_PER_NUMBER * (double)model->length +
                WORK_PER_TERM * (double)vmp->reals.network.term_count +
                WORK_PER_ENTRY * (double)model->entry_count + vmp->states.analysis.work +
                (vmp->reals.plan ? fg_sparse_work(vmp->reals.plan) : 0);
    return make_history(vmp);
}

/* The steps */

fg_status fg_vmp_update_reals(fg_vmp *vmp, bool gives) {
    const fg_vmp_model *model = &vmp->model;
    for (fg_rows_pool *pool = vmp->reals.pools; pool; pool = pool->next) {
        if (pool->shape.kind == FG_POOL_SWITCHED) {
            fg_pool_clear(pool);
        }
    }
    for (const fg_vmp_group *g = model->groups; g < model->groups + model->group_count; g++) {
        FG_TRY(g->relations ? fg_switched_gather(&g->relations->switched, vmp->states.probs)
                            : FG_OK);
    }
    return fg_reals_update(&vmp->reals, gives);
}

void fg_vmp_gather(const fg_vmp *vmp) {
    const fg_vmp_model *model = &vmp->model;
    memcpy(model->gathered, vmp->history->counts, model->length * sizeof *model->gathered);
    for (const fg_rows_pool *pool = vmp->reals.pools; pool; pool = pool->next) {
        fg_pool_tell_noise(pool);
    }
}

static fg_status update_parameters(fg_vmp *vmp) {
    const fg_vmp_model *model = &vmp->model;
    FG_TRY(fg_spend(model->context, WORK_PER_NUMBER * (double)model->length));
    fg_vmp_gather(vmp);
    for (const fg_conjugate *c = model->conjugates; c < model->conjugates + model->conjugate_count;
         c++) {
        fg_conjugate_update(c);
        if (!fg_conjugate_expect(c, model->scratch)) {
            return FG_FAIL(&model->context->error, FG_DECLINED,
                           "the belief of %s is past the range of a double",
                           fg_name_node(model->component, c->node).text);
        }
    }
    return FG_OK;
}

/* The states' log Z holds their entropy, and E[log f] of all that touches them. */
static double find_bound(const fg_vmp *vmp) {
    const fg_vmp_model *model = &vmp->model;
    long double bound = model->constant + vmp->reals.bound + vmp->states.log_z;
    for (const fg_rows_pool *pool = vmp->reals.pools; pool; pool = pool->next) {
        bound += pool->shape.kind == FG_POOL_FIXED ? fg_pool_bound(pool) : 0;
    }
    for (size_t i = 0; i < model->conjugate_count; i++) {
        bound += fg_conjugate_bound(&model->conjugates[i], model->scratch);
    }
    return (double)bound;
}

fg_status fg_vmp_update_states(fg_vmp *vmp, const double *imposed, bool gives) {
    const fg_vmp_model *model = &vmp->model;
    FG_TRY(fg_reals_read_noise(&vmp->reals));
    fg_tables_reset(vmp->tallies);
    FG_TRY(fg_states_reset(&vmp->states));
    fg_axpy(imposed ? model->entry_count : 0, 1, imposed, vmp->states.fields);
    for (const fg_vmp_group *g = model->groups; g < model->groups + model->group_count; g++) {
        FG_TRY(g->relations && !imposed
                   ? fg_switched_score(&g->relations->switched, vmp->states.fields)
                   : FG_OK);
    }
    FG_TRY(model->entry_count > 0 ? fg_states_update(&vmp->states, gives) : FG_OK);
    fg_fill(model->length, 0, model->gathered);
    fg_tables_tell(vmp->tallies);
    memcpy(vmp->history->counts, model->gathered, model->length * sizeof *model->gathered);
    vmp->bound = find_bound(vmp);
    return FG_OK;
}

static fg_status sweep(fg_vmp *vmp) {
    FG_TRY(fg_vmp_update_reals(vmp, false));
    FG_TRY(update_parameters(vmp));
    return fg_vmp_update_states(vmp, NULL, false);
}

/* Iterating */

static void copy(size_t count, const double *from, double *to) {
    memcpy(to, from, count * sizeof *to);
}

/* Notes the parameters, and returns the greatest change in them or in a probability. The real nodes
 * follow from those. */
static double record(const fg_vmp *vmp) {
    const fg_vmp_model *model = &vmp->model;
    history *past = vmp->history;
    double *latest = past->naturals[0];
    past->naturals[0] = past->naturals[1];
    past->naturals[1] = past->naturals[2];
    past->naturals[2] = latest;
    copy(model->length, model->natural, latest);
    for (const fg_conjugate *c = model->conjugates; c < model->conjugates + model->conjugate_count;
         c++) {
        fg_conjugate_units(c, past->units + (c->natural - model->natural));
    }
    double change = 0;
    for (size_t i = 0; i < model->length; i++) {
        change = fmax(change, fabs(latest[i] - past->naturals[1][i]) / past->units[i]);
    }
    for (size_t i = 0; i < model->entry_count; i++) {
        const double step = fabs(vmp->states.probs[i] - past->probs[i]);
        change = step > change ? step : change;
        past->probs[i] = vmp->states.probs[i];
    }
    return change;
}

/* With r the first step and v its change, the leap is to start + 2 s r + s^2 v, for s = |r| / |v|.
 */
static double leap_length(const fg_vmp *vmp) {
    double *const *path = vmp->history->naturals;
    double steps = 0;
    double bends = 0;
    for (size_t i = 0; i < vmp->model.length; i++) {
        const double r = (path[1][i] - path[0][i]) / vmp->history->units[i];
        const double v = (path[2][i] - path[1][i]) / vmp->history->units[i] - r;
        steps += r * r;
        bends += v * v;
    }
    return steps > 0 ? fmin(sqrt(steps / bends), vmp->history->reach) : 1;
}

static bool leap_by(const fg_vmp *vmp, double s) {
    double *const *path = vmp->history->naturals;
    for (size_t i = 0; i < vmp->model.length; i++) {
        const double r = path[1][i] - path[0][i];
        vmp->model.natural[i] = path[0][i] + s * (2 * r + s * (path[2][i] - path[1][i] - r));
    }
    return fg_vmp_expect(&vmp->model);
}

/* The pools keep the moments of the sweep that is undone, but the next step replaces those. */
static fg_status undo_leap(fg_vmp *vmp, double bound) {
    history *past = vmp->history;
    copy(vmp->model.length, past->naturals[2], vmp->model.natural);
    copy(vmp->model.length, past->kept_counts, past->counts);
    copy(vmp->model.entry_count, past->probs, vmp->states.probs);
    fg_vmp_expect(&vmp->model);
    vmp->bound = bound;
    return fg_reals_read_noise(&vmp->reals);
}

static fg_status leap_and_sweep(fg_vmp *vmp, double length) {
    history *past = vmp->history;
    const double bound = vmp->bound;
    copy(vmp->model.length, past->counts, past->kept_counts);
    fg_status status = leap_by(vmp, length) ? fg_vmp_update_states(vmp, NULL, false) : FG_DECLINED;
    status = status == FG_OK ? sweep(vmp) : status;
    FG_TRY(status == FG_DECLINED ? FG_OK : status);
    if (status == FG_DECLINED || !(vmp->bound >= bound - rounding * fabs(bound))) {
        past->reach = fmax(length / REACH_GROWTH, 2);
        return undo_leap(vmp, bound);
    }
    past->reach *= length == past->reach ? REACH_GROWTH : 1;
    record(vmp);
    return FG_OK;
}

/* Data far from zero leaves rounding errors above the tolerance. Sweeps have come down to those
 * once PATIENCE small ones have neither raised the bound nor been the smallest yet. */
typedef struct {
    double least_residual;
    size_t idle;
} floor_watch;

static bool is_down_to_rounding(floor_watch *watch, double residual, double gain) {
    watch->idle = residual < watch->least_residual || residual > most_rounding
                      ? 0
                      : watch->idle + (gain <= 0);
    watch->least_residual = fmin(watch->least_residual, residual);
    return watch->idle >= PATIENCE;
}

fg_status fg_vmp_ascend(fg_vmp *vmp, size_t most_sweeps, double tolerance, bool reports,
                        fg_outcome *outcome) {
    fg_context *context = vmp->model.context;
    size_t plain = 0; /* sweeps since the last leap */
    vmp->history->reach = 2;
    record(vmp);
    outcome->sweeps = 0;
    floor_watch watch = {INFINITY, 0};
    do {
        const double length = plain >= 2 && outcome->sweeps > 2 ? leap_length(vmp) : 1;
        if (length > least_leap) {
            FG_TRY(leap_and_sweep(vmp, length));
            plain = 0;
        } else {
            const double before = vmp->bound;
            FG_TRY(sweep(vmp));
            outcome->residual = vmp->model.is_coupled ? record(vmp) : 0;
            outcome->converged =
                outcome->residual <= tolerance ||
                is_down_to_rounding(&watch, outcome->residual, vmp->bound - before);
            plain++;
        }
        outcome->sweeps++;
        if (reports) {
            fg_report_progress(context, &(fg_progress){"sweep", outcome->sweeps, most_sweeps,
                                                       outcome->residual, -vmp->bound});
        }
    } while (!outcome->converged && outcome->sweeps < most_sweeps && !fg_out_of_time(context));
    outcome->log_z = vmp->bound;
    return FG_OK;
}
