/* Each round draws from one Student's t for each hill, in opposite pairs. Every point so far is
 * weighed against the mixture of all the proposals so far, so a poor early one does little harm.
 * Each hill's next proposal then takes the moments of the points that it accounts for. */
#include "infer/collapsed/cloud.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "math/dense.h"
#include "math/gamma.h"
#include "math/tails.h"

enum { FIRST_ROUND = 512, MOST_ROUNDS = 64, TEMPERINGS = 30 };

/* A round adds this share to the points. */
static const double growth = 0.6;

/* Weights are flattened until they are worth this many draws: always to adapt, and at the end only
 * in a sample that has failed. */
static const double least_worth = 60;

/* Points lighter than this share of an independent draw are thinned. */
static const double light_share = 0.25;

typedef struct {
    fg_ellipsoid shape;
    double count; /* of the points drawn from it */
} proposal;

typedef struct {
    fg_posterior *posterior;
    fg_random *random;
    size_t n, hill_count;
    double degrees, log_constant; /* of the t */

    proposal *proposals; /* by round, and then by hill */
    size_t proposal_count;
    double shares[FG_MOST_HILLS]; /* of the weight, by hill */

    size_t count;
    double *points, *heights;
    double *log_crowding; /* the sum of the proposals' densities, each times its count */
    double *weights;      /* they sum to one */
    uint8_t *hill_of;
    double worth;
    double rounds_worth, log_z_sum; /* see estimate_z */
} sampler;

static double log_density(const sampler *s, const fg_ellipsoid *shape, double log_volume,
                          const double *point) {
    double y[FG_MOST_SAMPLED];
    return s->log_constant - log_volume -
           (s->degrees + (double)s->n) / 2 * log1p(fg_whiten_point(shape, point, y) / s->degrees);
}

/* Adds one proposal to the crowding of the points from `first` on. */
static fg_status add_crowding(sampler *s, const proposal *from, size_t first) {
    const double log_volume = fg_log_diagonal(s->n, from->shape.lower) - log(from->count);
    for (size_t i = first; i < s->count; i++) {
        FG_TRY(fg_spend(s->posterior->integrand.context, (double)(s->n * (s->n + 10))));
        const double own = log_density(s, &from->shape, log_volume, s->points + i * s->n);
        s->log_crowding[i] = own + fg_softplus(s->log_crowding[i] - own);
    }
    return FG_OK;
}

static void draw_pair(sampler *s, const fg_ellipsoid *shape) {
    double y[FG_MOST_SAMPLED];
    const double stretch =
        sqrt(s->degrees / 2 * exp(-fg_random_log_gamma(s->random, s->degrees / 2)));
    for (size_t i = 0; i < s->n; i++) {
        y[i] = stretch * fg_random_normal(s->random);
    }
    for (int side = 0; side < 2; side++) {
        fg_point_in(shape, y, s->points + s->count * s->n);
        fg_scale(s->n, -1, y);
        s->log_crowding[s->count++] = -INFINITY;
    }
}

/* Sets the weights of the points from `first` on, raised to a power. Returns their worth. */
static double set_weights(sampler *s, size_t first, double power, double *log_total) {
    const size_t count = s->count - first;
    double *weights = s->weights + first;
    double largest = -INFINITY;
    for (size_t i = first; i < s->count; i++) {
        s->weights[i] = isfinite(s->heights[i]) ? s->heights[i] - s->log_crowding[i] : -INFINITY;
        largest = fmax(largest, s->weights[i]);
    }
    for (size_t i = 0; i < count; i++) {
        weights[i] = exp(power * (weights[i] - largest));
    }
    const double total = fg_sum(count, weights);
    fg_scale(count, 1 / total, weights);
    *log_total = largest + log(total);
    return 1 / fg_dot(count, weights, weights);
}

/* A proposal is fitted to the points before it, so weighing them against it would lower Z. Z is
 * therefore the mean of each round's own estimate, by that round's worth. */
static void estimate_z(sampler *s, size_t first) {
    double log_z;
    const double worth = set_weights(s, first, 1, &log_z);
    if (worth > 0) {
        s->rounds_worth += worth;
        s->log_z_sum = log_z + log(worth) + fg_softplus(s->log_z_sum - log_z - log(worth));
    }
}

/* From the last proposals: half of the points by the hills' shares, and half evenly. */
static fg_status draw_round(sampler *s, size_t count) {
    const size_t first = s->count;
    proposal *fresh = s->proposals + s->proposal_count - s->hill_count;
    for (size_t hill = 0; hill < s->hill_count; hill++) {
        const double share = (s->shares[hill] + 1 / (double)s->hill_count) / 2;
        const size_t pairs = (size_t)(share * (double)count / 2);
        for (size_t i = 0; i < pairs; i++) {
            draw_pair(s, &fresh[hill].shape);
        }
        fresh[hill].count = 2 * (double)pairs;
    }
    FG_TRY(fg_log_densities(s->posterior, s->count - first,
                            (fg_rows){s->points + first * s->n, s->n}, s->heights + first));
    for (size_t hill = 0; hill < s->hill_count; hill++) {
        FG_TRY(add_crowding(s, &fresh[hill], 0));
    }
    estimate_z(s, first);
    for (const proposal *old = s->proposals; old < fresh; old++) {
        FG_TRY(add_crowding(s, old, first));
    }
    return FG_OK;
}

/* Returns the worth of the weights that it leaves, which may be flattened. */
static double weigh(sampler *s) {
    double unused;
    double worth = s->worth = set_weights(s, 0, 1, &unused);
    for (int i = 1; i <= TEMPERINGS && worth < least_worth; i++) {
        worth = set_weights(s, 0, pow(0.8, i), &unused);
    }
    return worth;
}

/* Gives each point to the hill whose last proposal makes the most of it. */
static void assign_points(sampler *s) {
    const proposal *last = s->proposals + s->proposal_count - s->hill_count;
    double log_volumes[FG_MOST_HILLS];
    for (size_t hill = 0; hill < s->hill_count; hill++) {
        log_volumes[hill] = fg_log_diagonal(s->n, last[hill].shape.lower) - log(last[hill].count);
        s->shares[hill] = 0;
    }
    for (size_t i = 0; i < s->count; i++) {
        double best = -INFINITY;
        s->hill_of[i] = 0;
        for (size_t hill = 0; s->hill_count > 1 && hill < s->hill_count; hill++) {
            const double own =
                log_density(s, &last[hill].shape, log_volumes[hill], s->points + i * s->n);
            s->hill_of[i] = own > best ? (uint8_t)hill : s->hill_of[i];
            best = fmax(best, own);
        }
        s->shares[s->hill_of[i]] += s->weights[i];
    }
}

/* The old shape counts as some draws of its own, which steadies a covariance of few. */
static fg_status adapt(const sampler *s, size_t hill, double worth, const fg_ellipsoid *shape,
                       double *cov) {
    const size_t n = s->n;
    const double own_worth = worth * s->shares[hill];
    const double trust = own_worth / (own_worth + 4 * (double)n);
    double mean[FG_MOST_SAMPLED] = {0};
    double y[FG_MOST_SAMPLED];
    fg_identity(n, cov);
    fg_scale(n * n, 1 - trust, cov);
    for (size_t i = 0; i < s->count; i++) {
        if (s->hill_of[i] == hill && s->weights[i] > 1e-4 / (double)s->count) {
            const double weight = trust * s->weights[i] / s->shares[hill];
            FG_TRY(fg_spend(s->posterior->integrand.context, (double)(n * (n + 10))));
            fg_whiten_point(shape, s->points + i * n, y);
            fg_axpy(n, weight, y, mean);
            fg_multiply(n, n, 1, weight, y, FG_AS_IS, y, FG_AS_IS, cov);
        }
    }
    fg_multiply(n, n, 1, -1, mean, FG_AS_IS, mean, FG_AS_IS, cov);
    fg_point_in(shape, mean, y);
    memcpy(shape->centre, y, n * sizeof *y);
    fg_reshape(shape, cov);
    return FG_OK;
}

static fg_status propose(sampler *s, double worth, fg_arena *arena) {
    double *cov = FG_TAKE(arena, double, s->n * s->n);
    assign_points(s);
    for (size_t hill = 0; hill < s->hill_count; hill++) {
        proposal *next = &s->proposals[s->proposal_count++];
        next->shape = fg_copy_ellipsoid(&(next - s->hill_count)->shape, arena);
        FG_TRY(arena->status);
        FG_TRY(adapt(s, hill, worth, &next->shape, cov));
    }
    return FG_OK;
}

/* Each light point stays with a chance in proportion to its weight, so no mean is biased. */
static fg_points thin(const sampler *s, double worth) {
    const double light = light_share / worth;
    double owed = light * fg_random_uniform(s->random);
    size_t kept = 0;
    for (size_t i = 0; i < s->count; i++) {
        const bool is_light = s->weights[i] < light;
        owed += is_light ? s->weights[i] : 0;
        if (!is_light || owed >= light) {
            owed -= is_light ? light : 0;
            memmove(s->points + kept * s->n, s->points + i * s->n, s->n * sizeof(double));
            s->weights[kept++] = fmax(s->weights[i], light);
        }
    }
    fg_scale(kept, 1 / fg_sum(kept, s->weights), s->weights);
    return (fg_points){kept, NULL, {s->points, s->n}, s->weights};
}

fg_status fg_draw_cloud(fg_posterior *posterior, const fg_hills *hills, double wanted, size_t most,
                        fg_random *random, fg_arena *arena, fg_cloud *cloud) {
    fg_context *context = posterior->integrand.context;
    const size_t n = (size_t)posterior->space.dimension;
    const double degrees = 4 + (double)n / 2;
    sampler s = {.posterior = posterior,
                 .random = random,
                 .n = n,
                 .hill_count = hills->count,
                 .log_z_sum = -INFINITY,
                 .degrees = degrees,
                 .log_constant = fg_log_gamma((degrees + (double)n) / 2) -
                                 fg_log_gamma(degrees / 2) - (double)n / 2 * log(degrees * M_PI),
                 .proposals = FG_TAKE(arena, proposal, MOST_ROUNDS * hills->count),
                 .points = FG_TAKE(arena, double, most *n),
                 .heights = FG_TAKE(arena, double, most),
                 .log_crowding = FG_TAKE(arena, double, most),
                 .weights = FG_TAKE(arena, double, most),
                 .hill_of = FG_TAKE(arena, uint8_t, most)};
    FG_TRY(arena->status);
    for (; s.proposal_count < hills->count; s.proposal_count++) {
        s.proposals[s.proposal_count].shape = hills->items[s.proposal_count].shape;
        s.shares[s.proposal_count] = 1 / (double)hills->count;
    }
    for (size_t round = 1;; round++) {
        const size_t count = fg_max_size(FIRST_ROUND, (size_t)(growth * (double)s.count));
        FG_TRY(draw_round(&s, fg_min_size(count, most - s.count)));
        const double worth = weigh(&s);
        if (isnan(worth)) {
            return FG_FAIL(&context->error, FG_DECLINED, "the density is zero all about its peak");
        }
        if (s.worth >= wanted || s.count + FIRST_ROUND > most || round == MOST_ROUNDS ||
            fg_out_of_time(context)) {
            *cloud = (fg_cloud){thin(&s, worth), s.log_z_sum - log(s.rounds_worth), s.worth, round};
            return FG_OK;
        }
        FG_TRY(propose(&s, worth, arena));
    }
}
