/* With k the skewness of a site's tilted distribution, and r its s's correlation with some number,
 * that number's skewness is about the sum over sites of k r^3. Its variance is short by about half
 * the square of that sum, less each site's own square, which the site has seen to. And the sum of
 * the sites' leans is the direction in which all of them are skewed together. */
#include "infer/ep/response.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "infer/ep/stores.h"
#include "infer/ep/sweeps.h"
#include "infer/terms/given.h"
#include "math/dense.h"
#include "math/special.h"

enum {
    SWEEPS_PER_PULL = 20,
    FEWEST_PULLS = 6 /* that the worst numbers get, whatever they cost */
};

/* As shares of a variance: a shortfall that is worth a pull, and one that is worth any cost. */
static const double notable = 0.015;
static const double glaring = 0.1;

/* A skewness that moves no usual quantile by a hundredth of a standard deviation. */
static const double slight_skewness = 0.02;
static const double most_skewness = 2.5;

/* In standard deviations: how far a pull moves the mean. It needs some damping (gaussian/system.h),
 * which is this share of each unknown's precision. */
static const double stride = 0.01;
static const double least_damping = 1e-10;

/* The arrays are by unknown. */
typedef struct {
    fg_ep_model *model;
    fg_ep_response *response;
    fg_arena *arena;
    fg_status status; /* of a sink, which cannot return one */
    double *sites;

    double *variances, *thirds, *own_squares; /* the last two are the sums above, in x's units */
    double *lean;
    double lean_squares; /* the sum of the sites' own */
    uint32_t *unknowns;  /* of one bundle */

    double *pulled_variances, *pulled_thirds;
    double *damping, *pull;
} responder;

/* The survey */

static bool is_wanted(void *user, uint32_t node) {
    const fg_ep_model *model = ((const responder *)user)->model;
    return node < model->network.node_count;
}

static void note_variances(void *user, uint32_t node, const double *mean, const double *cov,
                           size_t pitch) {
    const responder *r = user;
    (void)mean;
    for (size_t i = 0; i < r->model->network.sizes[node]; i++) {
        r->pulled_variances[r->model->first_unknowns[node] + i] = cov[i * (pitch + 1)];
    }
}

static bool has_sites(void *user, uint32_t term) {
    return fg_has_sites(((const responder *)user)->model, term);
}

static void add_bundle(void *user, uint32_t term, const fg_linear_posterior *posterior,
                       const double *cov) {
    responder *r = user;
    const fg_bundle *bundle = &r->model->bundles[term];
    const double *leans = fg_site_group_of(bundle)->leans;
    const size_t size = bundle->shared->size;
    fg_lean_sums sums;
    (void)posterior;
    if (r->status != FG_OK ||
        (r->status = fg_sum_leans(r->model->bundler, bundle, cov, leans, &sums)) != FG_OK) {
        return;
    }
    fg_list_unknowns(r->model, bundle, r->unknowns);
    for (size_t j = 0; j < bundle->width; j++) {
        r->lean[r->unknowns[j]] += sums.slope[j];
        r->thirds[r->unknowns[j]] += sums.thirds[j];
        r->own_squares[r->unknowns[j]] += sums.squares[j];
    }
    for (size_t i = 0; i < bundle->count; i++) {
        r->lean_squares += leans[bundle->rows[i] * fg_lean_length(size) + size];
    }
}

static fg_status survey(responder *r) {
    const size_t count = r->model->unknown_count;
    const fg_sink sink = {is_wanted,  note_variances,        has_sites,
                          add_bundle, .with_term_cov = true, .only_term_moments = true,
                          .user = r};
    fg_solution solution;
    FG_TRY(fg_sparse_solve(r->model->system, &sink, &solution));
    memcpy(r->response->means, solution.means, count * sizeof(double));
    memcpy(r->variances, r->pulled_variances, count * sizeof(double));
    for (size_t j = 0; j < count; j++) {
        r->damping[j] = r->variances[j] > 0 ? least_damping / r->variances[j] : 0;
    }
    return r->status;
}

/* Pulling */

static void set_pull(const responder *r, double strength, const double *direction) {
    for (size_t j = 0; j < r->model->unknown_count; j++) {
        r->pull[j] =
            r->damping[j] > 0 ? strength * direction[j] + r->damping[j] * r->response->means[j] : 0;
    }
}

/* How far the Gaussian, with its sites as they stand, is from the settled mean under this pull; for
 * a unit of strength. With `in_full` it also notes the variances. */
static fg_status find_shift(responder *r, double strength, const double *direction, bool in_full,
                            double *shift) {
    const fg_sink sink = {is_wanted, in_full ? note_variances : NULL, .user = r,
                          .damping = r->damping, .pull = r->pull};
    fg_solution solution;
    set_pull(r, strength, direction);
    FG_TRY(fg_sparse_solve(r->model->system, &sink, &solution));
    for (size_t j = 0; j < r->model->unknown_count; j++) {
        shift[j] = (solution.means[j] - r->response->means[j]) / strength;
    }
    return FG_OK;
}

static fg_status restore_sites(const responder *r) {
    bool is_proper = true;
    r->model->damping = r->model->pull = NULL;
    fg_ep_load_sites(r->model, r->sites);
    return fg_ep_condense(r->model, &is_proper);
}

/* Takes from a direction what earlier pulls have seen to. */
static void conjugate(const responder *r, double *direction) {
    const size_t count = r->model->unknown_count;
    for (const fg_pull *old = r->response->pulls; old < r->response->pulls + r->response->count;
         old++) {
        fg_axpy(count, -fg_dot(count, direction, old->after), old->pull, direction);
    }
}

/* Scales `pull` and `after`, and brings `before` up to date with the earlier pulls. */
static void keep_pull(const responder *r, fg_pull *next, double variance) {
    const size_t count = r->model->unknown_count;
    for (const fg_pull *old = r->response->pulls; old < next; old++) {
        fg_axpy(count, -fg_dot(count, old->before, next->pull), old->before, next->before);
    }
    fg_scale(count, 1 / sqrt(fg_dot(count, next->pull, next->before)), next->before);
    fg_scale(count, 1 / sqrt(variance), next->pull);
    fg_scale(count, 1 / sqrt(variance), next->after);
    r->response->count++;
}

/* The next pull has its direction, and in `before` how the Gaussian alone answers that. */
static fg_status measure(responder *r, fg_pull *next) {
    const size_t count = r->model->unknown_count;
    const double rigid = fg_dot(count, next->pull, next->before);
    const double strength = stride / sqrt(rigid);
    bool has_followed;
    set_pull(r, strength, next->pull);
    r->model->damping = r->damping;
    r->model->pull = r->pull;
    FG_TRY(fg_ep_follow(r->model, &has_followed));
    FG_TRY(find_shift(r, 2 * strength, next->pull, false, next->after));
    const double doubled = 2 * fg_dot(count, next->pull, next->after);
    FG_TRY(find_shift(r, strength, next->pull, true, next->after));
    const double variance = fg_dot(count, next->pull, next->after);
    if (has_followed && variance > rigid / 4) {
        for (size_t j = 0; j < count; j++) {
            r->pulled_thirds[j] +=
                next->after[j] / variance * (r->pulled_variances[j] - r->variances[j]) / strength;
        }
        next->skewness = (doubled - variance - rigid) / (stride * variance);
        keep_pull(r, next, variance);
    }
    return restore_sites(r);
}

/* Pulls along the direction in `lean`, if it has this much variance as the Gaussian stands. */
static fg_status pull_along_lean(responder *r, double least_variance) {
    const size_t count = r->model->unknown_count;
    fg_pull *next = &r->response->pulls[r->response->count];
    if (!next->pull) {
        double *room = FG_TAKE(r->arena, double, 3 * count);
        FG_TRY(r->arena->status);
        *next = (fg_pull){room, room + count, room + 2 * count, 0};
    }
    memcpy(next->pull, r->lean, count * sizeof(double));
    FG_TRY(find_shift(r, 1, next->pull, false, next->before));
    return fg_dot(count, next->pull, next->before) > least_variance ? measure(r, next) : FG_OK;
}

/* An unknown's variance as it now stands; and the share of that which the pulls have measured. */
static double variance_of(const responder *r, size_t j, double *measured) {
    double variance = r->variances[j];
    *measured = 0;
    for (const fg_pull *pull = r->response->pulls; pull < r->response->pulls + r->response->count;
         pull++) {
        variance += pull->after[j] * pull->after[j] - pull->before[j] * pull->before[j];
        *measured += pull->after[j] * pull->after[j];
    }
    *measured /= variance;
    return variance;
}

/* Turns `own_squares` into the share by which each wanted variance may be short. Outliers that have
 * been denied their negative precision make all of them so. */
static void find_shortfalls(const responder *r) {
    const fg_ep_model *model = r->model;
    double least = 0;
    for (const fg_site_group *g = model->groups; g < model->groups + model->group_count; g++) {
        least = fg_has_robust_sites(g) && g->least_precision > 0 ? 2 * notable : least;
    }
    for (uint32_t node = 0; node < model->network.node_count; node++) {
        const bool is_asked = fg_node_wanted(&model->component, model->nodes[node]);
        for (size_t j = model->first_unknowns[node]; j < model->first_unknowns[node + 1]; j++) {
            const double variance = r->variances[j];
            const double excess = r->thirds[j] * r->thirds[j] - r->own_squares[j];
            r->own_squares[j] = is_asked && variance > 0
                                    ? least + excess / (2 * variance * variance * variance)
                                    : 0;
        }
    }
}

static fg_status pull_worst_numbers(responder *r, double spare_sweeps) {
    const size_t count = r->model->unknown_count;
    const double affordable = spare_sweeps / SWEEPS_PER_PULL;
    double *shortfalls = r->own_squares;
    find_shortfalls(r);
    for (size_t tries = 1; tries < FG_MOST_PULLS; tries++) {
        size_t worst = 0;
        double most = 0;
        for (size_t j = 0; j < count; j++) {
            double measured = 1;
            if (shortfalls[j] > most && variance_of(r, j, &measured) > 0 &&
                shortfalls[j] * (1 - measured) > most) {
                most = shortfalls[j] * (1 - measured);
                worst = j;
            }
        }
        const bool is_due = (most > notable && (double)tries < affordable) ||
                            (most > glaring && tries <= FEWEST_PULLS);
        if (!is_due || fg_out_of_time(r->model->context)) {
            break;
        }
        shortfalls[worst] = 0;
        fg_fill(count, 0, r->lean);
        r->lean[worst] = 1;
        conjugate(r, r->lean);
        FG_TRY(pull_along_lean(r, notable * r->variances[worst]));
    }
    return FG_OK;
}

static fg_status respond(responder *r, double spare_sweeps) {
    const size_t count = r->model->unknown_count;
    FG_TRY(survey(r));
    fg_ep_save_sites(r->model, r->sites);
    FG_TRY(pull_along_lean(r, r->lean_squares + 2 * notable * (double)count));
    FG_TRY(pull_worst_numbers(r, spare_sweeps));
    for (size_t j = 0; j < count; j++) {
        double measured;
        const double variance = variance_of(r, j, &measured);
        const double rigid = r->variances[j];
        const double third = r->pulled_thirds[j] / variance + r->thirds[j] / rigid * (1 - measured);
        r->response->skewnesses[j] = rigid > 0 ? third / sqrt(rigid) : 0;
    }
    return FG_OK;
}

/* No number's skewness is over the sum of the sites'. Nor is it over the largest ratio of a site's
 * skewness to its share of its belief's precision, as those shares times r^2 sum to at most 1. */
static bool is_symmetric(const fg_ep_model *model) {
    const bool has_quantiles = model->component.problem->query->quantile_count > 0;
    const double slight = has_quantiles ? slight_skewness : sqrt(2 * notable);
    double sum = 0;
    bool are_all_slight = true;
    for (const fg_site_group *g = model->groups; g < model->groups + model->group_count; g++) {
        const size_t size = g->rows.size;
        for (size_t row = 0; row < fg_site_count(g) && !fg_is_predictive(g); row++) {
            const double square = g->leans[row * fg_lean_length(size) + size];
            const double most =
                size == 1 ? slight * g->rows.sites[2 * row + 1] * g->rows.beliefs[2 * row + 1] : 0;
            sum += sum < slight ? sqrt(square) : 0;
            are_all_slight &= square <= most * fabs(most);
        }
    }
    return sum < slight || (are_all_slight && !fg_has_robust_noise(model));
}

fg_status fg_ep_respond(fg_ep_model *model, double spare_sweeps, fg_arena *arena,
                        fg_ep_response *response) {
    const size_t count = model->unknown_count;
    if (is_symmetric(model)) {
        return FG_OK;
    }
    responder r = {model, response, arena, .sites = FG_TAKE(arena, double, fg_ep_length(model)),
                   .unknowns = FG_TAKE(arena, uint32_t, count)};
    double **arrays[] = {
        &response->means, &response->skewnesses, &r.variances,     &r.thirds,  &r.own_squares,
        &r.lean,          &r.pulled_variances,   &r.pulled_thirds, &r.damping, &r.pull};
    for (size_t i = 0; i < FG_LENGTH(arrays); i++) {
        *arrays[i] = FG_ZEROS(arena, double, count);
    }
    const fg_query *query = model->component.problem->query;
    response->scores = FG_TAKE(arena, double, query->quantile_count);
    FG_TRY(arena->status);
    for (size_t q = 0; q < query->quantile_count; q++) {
        response->scores[q] = fg_normal_quantile(query->quantiles[q]);
    }
    return respond(&r, spare_sweeps);
}

/* Corrections */

/* A standard normal's value, carried to a gamma distribution of mean 0 and variance 1 (Wilson and
 * Hilferty, 1931). That ends on its short side. */
static double skew(double z, double skewness) {
    const double k = fmax(fmin(skewness, most_skewness), -most_skewness) / 6;
    const double u = k * (z - k) > -1 ? z - k : -1 / k;
    return u * (1 + k * u * (1 + k * u / 3));
}

void fg_correct_marginal(const fg_ep_model *model, const fg_ep_response *response, uint32_t node) {
    const fg_component *component = &model->component;
    const fg_query *query = component->problem->query;
    const size_t first = model->first_unknowns[node];
    fg_given_marginal marginal;
    if (!response->means || !fg_find_given(component, model->nodes[node], &marginal)) {
        return;
    }
    for (const fg_pull *pull = response->pulls; pull < response->pulls + response->count; pull++) {
        fg_widen_given(&marginal, 1, pull->after + first);
        fg_widen_given(&marginal, -1, pull->before + first);
    }
    for (size_t i = 0, j = first; marginal.quantiles && i < marginal.size; i++) {
        if (!fg_is_inferred(&marginal, i)) {
            continue;
        }
        const double deviation = sqrt(fmax(marginal.cov[i * (marginal.size + 1)], 0));
        for (size_t q = 0; q < query->quantile_count; q++) {
            marginal.quantiles[i * query->quantile_count + q] =
                marginal.mean[i] + deviation * skew(response->scores[q], response->skewnesses[j]);
        }
        j++;
    }
}

void fg_correct_draw(const fg_ep_model *model, const fg_ep_response *response, double *unknowns) {
    const size_t count = model->unknown_count;
    for (const fg_pull *pull = response->pulls; pull < response->pulls + response->count; pull++) {
        const double gap =
            fg_dot(count, pull->pull, unknowns) - fg_dot(count, pull->pull, response->means);
        const double z = gap / fg_dot(count, pull->pull, pull->before);
        fg_axpy(count, -z, pull->before, unknowns);
        fg_axpy(count, skew(z, pull->skewness), pull->after, unknowns);
    }
}
