/* Start 0 trusts the priors. The others scale unknown noise to the data, draw unknown probabilities
 * at random, and put the switches where k-means clusters the residuals of one common fit. */
#include "infer/vmp/start.h"

#include <math.h>

#include "base/memory.h"
#include "infer/start/centres.h"
#include "math/dense.h"
#include "math/gamma.h"

enum {
    FEWEST_STARTS = 3,
    MOST_STARTS = 9,
    FEWEST_SWEEPS = 4,
    MOST_SWEEPS = 60,
    MOST_SAMPLED = 2000,
    CLUSTERING_TRIES = 5,
};

static const double affordable_work = 1e8; /* for all the starts, past their least */
static const double trial_tolerance = 1e-3;
static const double firmness = 30; /* the log odds by which a switch is put in its cluster */

/* Noise */

/* A variance that the data of the group's child could have, from its range; or zero. */
static double spread_of(const fg_vmp_model *model, const fg_vmp_group *group) {
    const fg_plate *plate = group->relations ? group->relations->cases : group->plate;
    const int child = plate->form.kind == FG_FORM_LINEAR ? plate->form.child : -1;
    double least = INFINITY;
    double most = -INFINITY;
    for (size_t i = 0; child >= 0 && i < group->count; i++) {
        const double *values = fg_row(fg_port_operand(plate, child)->values,
                                      group->relations ? i : fg_vmp_row(model, group, i));
        for (size_t j = 0; j < plate->form.height; j++) {
            least = values[j] < least ? values[j] : least;
            most = values[j] > most ? values[j] : most;
        }
    }
    const double deviation = (most - least) / 4;
    return deviation > 0 ? deviation * deviation : 0;
}

static void set_noise(const fg_pool_shape *shape, double variance) {
    const fg_conjugate *c = shape->noise;
    for (size_t i = 0; i < (shape->is_diagonal ? shape->height : 1); i++) {
        double *expected = c->expected + (shape->block + i) * fg_block_length(c);
        expected[0] = -(double)c->side * log(variance);
        fg_identity(c->side, expected + 1);
        fg_scale(c->side * c->side, 1 / variance, expected + 1);
    }
}

static void scale_noise(const fg_vmp *vmp) {
    double variance = 0;
    for (size_t i = 0; i < vmp->model.group_count; i++) {
        variance = fmax(variance, spread_of(&vmp->model, &vmp->model.groups[i]));
    }
    for (const fg_rows_pool *pool = vmp->reals.pools; pool && isnormal(variance);
         pool = pool->next) {
        if (pool->shape.noise) {
            set_noise(&pool->shape, variance);
        }
    }
}

/* Parameters */

static void trust_priors(const fg_vmp_model *model) {
    const fg_conjugate *end = model->conjugates + model->conjugate_count;
    fg_fill(model->length, 0, model->gathered);
    for (const fg_conjugate *c = model->conjugates; c < end; c++) {
        for (size_t block = 0; block < c->blocks && c->links; block++) {
            fg_identity(c->side, c->expected + block * fg_block_length(c) + 1);
        }
    }
    for (const fg_conjugate *c = model->conjugates; c < end; c++) {
        fg_conjugate_update(c);
        fg_conjugate_expect(c, model->scratch);
    }
}

static void scatter_probabilities(const fg_tally *tallies, fg_random *random) {
    for (const fg_tally *tally = tallies; tally; tally = tally->next) {
        const fg_conjugate *c = tally->belief;
        for (size_t at = 0; tally->counts && at < c->blocks * c->side; at += c->side) {
            double total = 0;
            for (size_t k = at; k < at + c->side; k++) {
                c->expected[k] = fg_random_log_gamma(random, c->natural[k] + 1);
                total += exp(c->expected[k]);
            }
            for (size_t k = at; k < at + c->side; k++) {
                c->expected[k] -= log(total);
            }
        }
    }
}

/* Switches */

/* The switches of one number of states, each with the residuals of its rows end to end. */
typedef struct {
    size_t states, count, size;
    uint32_t *nodes;
    double *rows; /* with NaN where one has fewer than another */
} features;

static bool is_clustered(const fg_relations *r, size_t i, size_t states) {
    return r->case_count == states && r->switches[i] != FG_VMP_NONE &&
           r->model->children[r->group->first + i] == FG_VMP_NONE;
}

/* Counts each node's residuals into `filled`; and, once it has rows, puts them there. */
static fg_status list_residuals(const fg_vmp_model *model, features *f, const size_t *first,
                                size_t *filled) {
    for (const fg_vmp_group *g = model->groups; g < model->groups + model->group_count; g++) {
        for (size_t i = 0; g->relations && i < g->count; i++) {
            if (is_clustered(g->relations, i, f->states)) {
                const uint32_t node = g->relations->switches[i];
                const size_t height = g->relations->height;
                const bool fits = filled[node] + height <= f->size;
                FG_TRY(f->rows && fits ? fg_relations_residual(g->relations, i,
                                                               f->rows + first[node] + filled[node])
                                       : FG_OK);
                filled[node] += height;
            }
        }
    }
    return FG_OK;
}

static fg_status find_features(const fg_vmp_model *model, fg_arena *scratch, features *f) {
    const uint32_t count = model->component->network->node_count;
    size_t *filled = FG_ZEROS(scratch, size_t, count);
    size_t *first = FG_ZEROS(scratch, size_t, count);
    f->nodes = FG_TAKE(scratch, uint32_t, count);
    FG_TRY(scratch->status);
    FG_TRY(list_residuals(model, f, first, filled));
    size_t total = 0;
    for (uint32_t node = 0; node < count; node++) {
        f->nodes[f->count] = node;
        f->count += filled[node] > 0;
        f->size = fg_max_size(f->size, filled[node]);
        total += filled[node];
        filled[node] = 0;
    }
    f->size = f->count > 0 ? fg_min_size(f->size, 4 * total / f->count) : 0;
    for (size_t i = 0; i < f->count; i++) {
        first[f->nodes[i]] = i * f->size;
    }
    f->rows = FG_TAKE(scratch, double, f->count * f->size);
    FG_TRY(scratch->status);
    fg_fill(f->count * f->size, NAN, f->rows);
    return list_residuals(model, f, first, filled);
}

/* Unless `standardises`, all components share one variance, and so keep their own proportions. */
static fg_status take_sample(const features *f, bool standardises, fg_random *random,
                             fg_arena *scratch, fg_sample *sample) {
    const size_t count = fg_min_size(f->count, fg_max_size(MOST_SAMPLED, 20 * f->states));
    double *rows = FG_ZEROS(scratch, double, (count + 2) * f->size);
    FG_TRY(scratch->status);
    double *mean = rows + count * f->size;
    double *variance = mean + f->size;
    for (size_t i = 0; i < count; i++) {
        const size_t from = count < f->count ? fg_random_below(random, f->count) : i;
        fg_axpy(f->size, 1, f->rows + from * f->size, rows + i * f->size);
    }
    for (size_t j = 0; j < f->size; j++) {
        double seen = 0;
        for (const double *x = rows + j; x < rows + count * f->size; x += f->size) {
            const double step = isnan(*x) ? 0 : *x - mean[j];
            seen += !isnan(*x);
            mean[j] += step / fmax(seen, 1);
            variance[j] += step * step * (1 - 1 / fmax(seen, 1));
        }
        variance[j] = standardises && variance[j] > 0 ? variance[j] / seen : 1;
    }
    *sample = (fg_sample){f->size, count, rows, mean, variance};
    return FG_OK;
}

static size_t nearest_centre(const features *f, const fg_sample *sample, const double *centres,
                             const double *row) {
    size_t nearest = 0;
    double least = INFINITY;
    for (size_t k = 0; k < f->states; k++) {
        double distance = 0;
        for (size_t j = 0; j < f->size; j++) {
            const double gap = row[j] - centres[k * f->size + j];
            distance += isnan(gap) ? 0 : gap * gap / sample->variance[j];
        }
        nearest = distance < least ? k : nearest;
        least = distance < least ? distance : least;
    }
    return nearest;
}

static fg_status cluster(const fg_vmp_model *model, const features *f, bool standardises,
                         fg_random *random, fg_arena *scratch, double *imposed) {
    fg_sample sample;
    double *centres = FG_TAKE(scratch, double, f->states * f->size);
    FG_TRY(take_sample(f, standardises, random, scratch, &sample));
    FG_TRY(fg_find_centres(model->context, &sample, f->states, CLUSTERING_TRIES, random, scratch,
                           centres));
    for (size_t i = 0; i < f->count; i++) {
        FG_TRY(fg_spend(model->context, 2 * (double)(f->states * f->size)));
        imposed[model->nodes[f->nodes[i]].index +
                nearest_centre(f, &sample, centres, f->rows + i * f->size)] = firmness;
    }
    return FG_OK;
}

/* The starts */

typedef struct {
    fg_vmp *vmp;
    uint64_t seed;
    fg_arena arena;
    features *sets; /* one for each number of states that switches have */
    size_t set_count;
    double *imposed;
} starter;

/* Fits the real nodes with each state of each switch at this weight. */
static fg_status fit_evenly(fg_vmp *vmp, double weight) {
    fg_fill(vmp->model.entry_count, weight, vmp->states.probs);
    FG_TRY(fg_reals_read_noise(&vmp->reals));
    return fg_vmp_update_reals(vmp, false);
}

static fg_status find_sets(starter *s) {
    const fg_vmp_model *model = &s->vmp->model;
    s->sets = FG_ZEROS(&s->arena, features, model->group_count);
    s->imposed = FG_TAKE(&s->arena, double, model->entry_count);
    FG_TRY(s->arena.status);
    trust_priors(model);
    scale_noise(s->vmp);
    FG_TRY(fit_evenly(s->vmp, 1));
    for (const fg_vmp_group *g = model->groups; g < model->groups + model->group_count; g++) {
        bool is_new = g->relations && g->relations->case_count > 1;
        for (size_t i = 0; i < s->set_count && is_new; i++) {
            is_new = s->sets[i].states != g->relations->case_count;
        }
        if (is_new) {
            s->sets[s->set_count].states = g->relations->case_count;
            FG_TRY(find_features(model, &s->arena, &s->sets[s->set_count++]));
        }
    }
    return FG_OK;
}

static fg_status begin(starter *s, size_t start) {
    fg_vmp *vmp = s->vmp;
    const fg_vmp_model *model = &vmp->model;
    trust_priors(model);
    if (start == 0) { /* so faint a weight that the data decides only what no prior does */
        FG_TRY(model->entry_count > 0 ? fit_evenly(vmp, 1e-3 / (double)model->entry_count) : FG_OK);
        return fg_vmp_update_states(vmp, NULL, false);
    }
    fg_random random = fg_random_seeded(s->seed + start);
    scale_noise(vmp);
    scatter_probabilities(vmp->tallies, &random);
    fg_fill(model->entry_count, 0, s->imposed);
    for (const features *f = s->sets; f < s->sets + s->set_count; f++) {
        FG_TRY(f->count > 0 ? cluster(model, f, start % 2 == 0, &random, &s->arena, s->imposed)
                            : FG_OK);
    }
    return fg_vmp_update_states(vmp, s->imposed, false);
}

static size_t within(double value, size_t least, size_t most) {
    return (size_t)fmin(fmax(value, (double)least), (double)most);
}

/* The start that trusts the priors comes last, so that a deadline leaves one that breaks ties. */
static fg_status choose(starter *s, size_t *best) {
    fg_vmp *vmp = s->vmp;
    const double sweeps = affordable_work / vmp->work;
    const size_t starts =
        vmp->model.entry_count > 0 ? within(sweeps / MOST_SWEEPS, FEWEST_STARTS, MOST_STARTS) : 2;
    double highest = -INFINITY;
    *best = 1;
    for (size_t start = starts; start-- > 0 && !fg_out_of_time(vmp->model.context);) {
        fg_outcome trial = {0};
        fg_status status = begin(s, start);
        if (status == FG_OK) {
            status = fg_vmp_ascend(vmp, within(sweeps / (double)starts, FEWEST_SWEEPS, MOST_SWEEPS),
                                   trial_tolerance, false, &trial);
        }
        FG_TRY(status == FG_DECLINED ? FG_OK : status);
        if (status == FG_OK && trial.log_z > highest) {
            highest = trial.log_z;
            *best = start;
        }
    }
    return FG_OK;
}

static fg_status start_best(starter *s) {
    size_t best = 0;
    if (s->vmp->model.is_coupled) {
        FG_TRY(s->vmp->model.entry_count > 0 ? find_sets(s) : FG_OK);
        FG_TRY(choose(s, &best));
    }
    return begin(s, best);
}

fg_status fg_vmp_start(fg_vmp *vmp, uint64_t seed) {
    starter s = {.vmp = vmp, .seed = seed};
    fg_arena_init(&s.arena, vmp->model.context);
    const fg_status status = start_best(&s);
    fg_arena_free(&s.arena);
    return status;
}
