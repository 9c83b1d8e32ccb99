#include "infer/grid/marginals.h"

#include <math.h>
#include <string.h>

#include "infer/grid/quantiles.h"
#include "math/dense.h"

/* A moment does not exist if the last cells of a tail hold this share of it. */
static const double unending_share = 1e-4;

/* Sums of |x - origin| and of its square: over all cells, and over those that are cut off. */
typedef struct {
    double all[2], last[2];
} tails;

/* One wanted node. Its marginal's arrays hold the conditional at each cell in turn. */
typedef struct {
    uint32_t node;
    size_t size;            /* states, or numbers */
    double *first, *second; /* the marginal's probs, or mean and cov */
    double *quantiles;
    double *origin; /* the first conditional mean, which moments are taken about */
    double *first_sum, *second_sum;
    tails *tails;
    fg_conditional *conditionals; /* by number and then by cell, for quantiles */
} tally;

typedef struct {
    const fg_grid_layout *layout;
    const fg_grid_space *space;
    const fg_points *points;
    tally *tallies;
    size_t count;
    double weight;
} summary;

static fg_status open_tally(const summary *s, uint32_t node, fg_arena *arena, tally *t) {
    const fg_component *component = s->space->component;
    const fg_state *state = fg_state_of_node(component, node);
    const fg_marginals *marginals = &state->marginals;
    const size_t size = marginals->probs ? state->variable->states : state->variable->size;
    const size_t at = (fg_network_node(component->network, node).element - marginals->first) * size;
    *t = (tally){.node = node,
                 .size = size,
                 .first = (marginals->probs ? marginals->probs : marginals->mean) + at,
                 .first_sum = FG_ZEROS(arena, double, size)};
    if (!marginals->probs) {
        t->second = marginals->cov + at * size;
        t->origin = FG_TAKE(arena, double, size);
        t->second_sum = FG_ZEROS(arena, double, size *size);
        t->tails = FG_ZEROS(arena, tails, size);
    }
    if (marginals->quantiles) {
        const size_t count = size * s->points->count;
        t->quantiles = marginals->quantiles + at * component->problem->query->quantile_count;
        t->conditionals = FG_TAKE(arena, fg_conditional, count);
        for (size_t i = 0; t->conditionals && i < count; i++) {
            t->conditionals[i] = (fg_conditional){NAN, 0};
        }
    }
    return arena->status;
}

/* Quantiles are found on the line, where a number on the grid is smooth. A positive one off the
 * grid is taken as log-normal at each cell. */
static fg_interval interval_of(const summary *s, const tally *t, size_t i) {
    const uint32_t place = s->space->places[t->node];
    if (place == FG_NOTHING &&
        fg_state_of_node(s->space->component, t->node)->variable->domain == FG_POSITIVE) {
        return (fg_interval){0, INFINITY};
    }
    return place != FG_NOTHING && isnan(s->space->blank[place + i])
               ? s->space->intervals[place + i]
               : (fg_interval){-INFINITY, INFINITY};
}

static fg_conditional conditional_on_line(fg_interval interval, double mean, double variance) {
    if (isinf(interval.low) || variance == 0) {
        return (fg_conditional){fg_to_line(interval, mean), sqrt(variance)};
    }
    const double log_variance = log1p(variance / (mean * mean));
    return (fg_conditional){log(mean) - log_variance / 2, sqrt(log_variance)};
}

static void add_moments(const summary *s, const tally *t, size_t cell, fg_weighted_point point,
                        const double *values) {
    const double weight = point.weight;
    const size_t n = t->size;
    const uint32_t place = s->space->places[t->node];
    const double *mean = place == FG_NOTHING ? t->first : values + place;
    for (size_t i = 0; i < n && s->weight == 0; i++) {
        t->origin[i] = isfinite(mean[i]) ? mean[i] : 0;
    }
    for (size_t i = 0; i < n; i++) {
        const double gap = mean[i] - t->origin[i];
        const double variance = place == FG_NOTHING ? t->second[i * n + i] : 0;
        const double sizes[] = {fabs(gap), gap * gap + variance};
        t->first_sum[i] += weight * gap;
        for (size_t j = 0; j < n; j++) {
            const double cov = place == FG_NOTHING ? t->second[i * n + j] : 0;
            t->second_sum[i * n + j] += weight * (cov + gap * (mean[j] - t->origin[j]));
        }
        for (int power = 0; power < 2; power++) {
            t->tails[i].all[power] += weight * sizes[power];
            t->tails[i].last[power] += point.is_cut_off ? weight * sizes[power] : 0;
        }
        if (t->conditionals) {
            t->conditionals[i * s->points->count + cell] =
                conditional_on_line(interval_of(s, t, i), mean[i], fmax(variance, 0));
        }
    }
}

static void add_cell(summary *s, size_t cell, fg_weighted_point point, const double *values) {
    for (const tally *t = s->tallies; t < s->tallies + s->count; t++) {
        if (t->second) {
            add_moments(s, t, cell, point, values);
        } else {
            fg_axpy(t->size, point.weight, t->first, t->first_sum);
        }
    }
    s->weight += point.weight;
}

/* A mean that is the same at every cell exists, whatever its rounding errors do in the tails. */
static bool is_unending(const tally *t, size_t i, int power) {
    const tails *sums = &t->tails[i];
    return sums->last[power] > unending_share * sums->all[power] &&
           sums->all[0] + power > 1e-9 * fabs(t->origin[i]);
}

static void give_moments(const tally *t) {
    const size_t n = t->size;
    for (size_t i = 0; i < n; i++) {
        t->first[i] = is_unending(t, i, 0) ? INFINITY : t->origin[i] + t->first_sum[i];
        for (size_t j = 0; j < n; j++) {
            const double cov = t->second_sum[i * n + j] - t->first_sum[i] * t->first_sum[j];
            const bool exists = !is_unending(t, i, 1) && !is_unending(t, j, 1) && !isnan(cov);
            t->second[i * n + j] = exists ? cov : INFINITY;
        }
    }
}

static fg_status give_quantiles(const summary *s, const tally *t) {
    const fg_problem *problem = s->space->component->problem;
    const size_t count = problem->query->quantile_count;
    for (size_t i = 0; i < t->size; i++) {
        double *quantiles = t->quantiles + i * count;
        fg_arena scratch;
        fg_arena_init(&scratch, problem->context);
        const fg_status status =
            fg_find_quantiles(problem->context, s->points, t->conditionals + i * s->points->count,
                              s->layout->is_count[t->node], problem->query, &scratch, quantiles);
        fg_arena_free(&scratch);
        FG_TRY(status);
        for (size_t k = 0; k < count; k++) {
            quantiles[k] = fg_from_line(interval_of(s, t, i), quantiles[k]);
        }
    }
    return FG_OK;
}

static fg_status sum_up(summary *s, fg_remainder *remainder, fg_arena *arena) {
    const fg_component *component = s->space->component;
    s->tallies = FG_TAKE(arena, tally, component->network->node_count);
    double *values = FG_TAKE(arena, double, s->space->width);
    FG_TRY(arena->status);
    for (uint32_t node = 0; node < component->network->node_count; node++) {
        FG_TRY(fg_node_wanted(component, node) && !s->layout->is_forecast[node]
                   ? open_tally(s, node, arena, &s->tallies[s->count++])
                   : FG_OK);
    }
    const bool has_remainder = remainder->slices.count > 0;
    for (size_t i = 0; i < s->points->count && (s->count > 0 || has_remainder); i++) {
        const fg_weighted_point point = fg_point_of(s->points, i);
        if (!point.matters) {
            continue;
        }
        double log_z;
        FG_TRY(fg_spend(component->problem->context, 50 * (double)(s->count + 1)));
        fg_space_values(s->space, point.coordinates, values);
        FG_TRY(has_remainder ? fg_remainder_solve(remainder, values, point.weight, 0, &log_z)
                             : FG_OK);
        add_cell(s, i, point, values);
    }
    for (const tally *t = s->tallies; t < s->tallies + s->count; t++) {
        if (t->second) {
            give_moments(t);
        } else {
            memcpy(t->first, t->first_sum, t->size * sizeof *t->first);
        }
        FG_TRY(t->quantiles ? give_quantiles(s, t) : FG_OK);
    }
    return FG_OK;
}

fg_status fg_sum_over_points(const fg_posterior *posterior, const fg_points *points,
                             fg_arena *arena) {
    const fg_slice *wall = posterior->wall ? posterior->wall : posterior->space.wall;
    FG_TRY(wall ? fg_refuse_moving_wall(wall) : FG_OK);
    summary s = {.layout = posterior->layout, .space = &posterior->space, .points = points};
    fg_remainder remainder;
    fg_status status = fg_remainder_open_for_answers(&remainder, &posterior->coupled, arena);
    status = status == FG_OK ? sum_up(&s, &remainder, arena) : status;
    fg_remainder_close(&remainder);
    return status;
}
