#include "infer/collapsed/answer.h"

#include <math.h>
#include <string.h>

#include "infer/collapsed/cloud.h"
#include "infer/collapsed/ridges.h"
#include "infer/grid/blame.h"
#include "infer/grid/joint_draws.h"
#include "infer/grid/marginals.h"

/* What a sample is worth, in independent draws; and points for each of those. */
enum { FRUGAL_WORTH = 400, USUAL_WORTH = 1600, LARGEST_WORTH = 100000 };
enum { USUAL_POINTS = 3, MOST_POINTS = 20 };

/* A standard error that counts as converged, in standard deviations. */
static const double largest_error = 0.05;

static double wanted_worth(const fg_query *query, double work) {
    const double usual =
        work * USUAL_POINTS * USUAL_WORTH > FG_PATIENT_WORK ? FRUGAL_WORTH : USUAL_WORTH;
    const double finer = sqrt(fg_query_default().sweeps.tolerance / query->sweeps.tolerance);
    const double for_draws =
        fmin((double)fg_draw_count(query), FG_PATIENT_WORK / USUAL_POINTS / work);
    return fmin(fmax(usual * fmax(finer, 1), for_draws), LARGEST_WORTH);
}

double fg_sampling_work(int dimension, double work, const fg_query *query) {
    return fg_search_work(dimension, work) + USUAL_POINTS * wanted_worth(query, work) * work;
}

size_t fg_most_points(double work, const fg_query *query) {
    const double worth = wanted_worth(query, work);
    const double affordable =
        fmin(FG_PATIENT_WORK / FRUGAL_WORTH / work, USUAL_POINTS * LARGEST_WORTH / worth);
    return (size_t)(worth * fmax(fmin(affordable, MOST_POINTS), USUAL_POINTS));
}

static fg_status find_best(fg_posterior *posterior, fg_hill *best, fg_arena *arena,
                           fg_outcome *outcome) {
    fg_random unused = fg_random_seeded(0);
    FG_TRY(fg_ascend(posterior, 1e-12, arena, best));
    outcome->log_z = best->height;
    outcome->converged = best->is_peak;
    return fg_give_draws_at(posterior, (fg_rows){best->shape.centre, 0}, &unused, arena);
}

/* Takes points at even steps of their weights, in a random order. */
static fg_status give_draws(const fg_posterior *posterior, const fg_points *points,
                            fg_random *random, fg_arena *arena) {
    const size_t each = fg_draws_per_point(posterior);
    const size_t count = (posterior->layout->component->problem->query->draws + each - 1) / each;
    const size_t n = points->coordinates.stride;
    double *drawn = FG_ZEROS(arena, double, count *n);
    FG_TRY(arena->status);
    const double offset = fg_random_uniform(random);
    double passed = points->weights[0];
    for (size_t i = 0, point = 0; i < count; i++) {
        while (passed * (double)count < (double)i + offset && point + 1 < points->count) {
            passed += points->weights[++point];
        }
        double *place = drawn + fg_random_below(random, i + 1) * n;
        memmove(drawn + i * n, place, n * sizeof *drawn);
        memcpy(place, fg_row(points->coordinates, point), n * sizeof *drawn);
    }
    return fg_give_draws_at(posterior, (fg_rows){drawn, n}, random, arena);
}

static fg_status solve(fg_posterior *posterior, bool may_decline, fg_arena *arena,
                       fg_outcome *outcome) {
    const fg_query *query = posterior->layout->component->problem->query;
    fg_hills hills;
    FG_TRY(fg_find_hills(posterior, arena, &hills));
    outcome->exact = false;
    if (query->goal == FG_FIND_BEST) {
        return find_best(posterior, hills.items, arena, outcome);
    }
    for (size_t i = 0; i < hills.count; i++) {
        FG_TRY(fg_survey_hill(posterior, arena, &hills.items[i]));
    }
    const bool is_settled = !posterior->coupled.is_unsettled; /* beside a peak */
    int axis;
    FG_TRY(fg_follow_ridges(posterior, arena, &hills, &axis));
    if (axis >= 0) {
        return fg_blame_width(posterior->layout, axis, outcome);
    }
    posterior->wall = NULL; /* far from the mass, zeros come of overflow */
    const double wanted = wanted_worth(query, posterior->integrand.work);
    fg_random random = fg_random_seeded(query->goal == FG_FIND_DRAWS ? outcome->seed : 0);
    fg_cloud cloud;
    FG_TRY(fg_draw_cloud(posterior, &hills, wanted,
                         fg_most_points(posterior->integrand.work, query), &random, arena, &cloud));
    outcome->log_z = cloud.log_z;
    outcome->sweeps = cloud.rounds;
    outcome->residual = outcome->standard_error = 1 / sqrt(cloud.worth);
    outcome->converged = is_settled && outcome->residual <= largest_error;
    if (may_decline && !outcome->converged && !fg_out_of_time(posterior->integrand.context)) {
        return FG_FAIL(&posterior->integrand.context->error, FG_DECLINED,
                       "the sample is worth only %.0f draws", cloud.worth);
    }
    return query->goal == FG_FIND_DRAWS ? give_draws(posterior, &cloud.points, &random, arena)
                                        : fg_sum_over_points(posterior, &cloud.points, arena);
}

fg_status fg_answer_by_sampling(const fg_component *component, fg_grid_choice choice,
                                bool may_decline, fg_arena *scratch, fg_outcome *outcome) {
    fg_grid_layout layout;
    fg_posterior posterior;
    FG_TRY(fg_lay_out_grid(component, choice, scratch, &layout));
    fg_status status = fg_posterior_open(&posterior, &layout, scratch);
    status = status == FG_OK ? solve(&posterior, may_decline, scratch, outcome) : status;
    fg_posterior_close(&posterior);
    return status;
}
