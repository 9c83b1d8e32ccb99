#include "infer/grid/search.h"

#include <math.h>
#include <stdlib.h>

#include "base/memory.h"

enum {
    FRUGAL_SCOUTS_PER_AXIS = 8, /* where each takes the costly work below */
    FEWEST_SCOUTS_PER_AXIS = 32,
    MOST_SCOUTS_PER_AXIS = 128,
    MORE_SCOUTS = 8, /* times as many, in each further round */
    MOST_RANKED = 1024,
    MOST_WIDENINGS = 3,
    MOST_FRUITLESS_CLIMBS = 4,
};

/* Of the first round, of a scout that is costly, and of the largest round. */
static const double scouting_work = 5e4;
static const double costly_work = 2e5;
static const double most_scouting_work = 1e8;
static const double work_per_scout = 500;

/* How far the scouts of a prior's tails go, in its own scale. */
static const double tail_reach = 12;

static const double climbing_slack = 0.1;
static const double negligible_log_mass = 25;

/* A frame that leans this far has followed a ridge that never falls. */
static const double steepest_lean = 1e7;

typedef struct {
    fg_grid_point share; /* its place in the unit cube */
    fg_grid_point point;
    double height;
} scout;

/* One round of scouts. */
typedef struct {
    size_t count;
    double widening;
    bool is_far; /* among the landmarks, or in the tails */
} sortie;

typedef struct {
    const fg_integrand *f;
    fg_arena *arena;
    fg_modes *found;
    int hills;     /* climbs that ended away from the heaviest mode, however low */
    bool is_rough; /* in some sortie, many of the highest scouts each had a hill to itself */
} search;

static double landmark_at(const fg_axis *axis, double share) {
    const double place = share * (double)(axis->landmark_count - 1);
    const double *below = axis->landmarks + (size_t)place;
    return *below + (place - floor(place)) * (below[1] - *below);
}

/* Over a prior, shares are spread as by the logistic distribution, and further at the ends. */
static double coordinate_at(const fg_axis *axis, double share, sortie plan) {
    if (plan.is_far && axis->landmark_count > 1) {
        return landmark_at(axis, share);
    }
    if (plan.is_far && axis->growth != FG_STAYS_BOUNDED && !axis->is_guess) {
        return axis->centre + tail_reach * axis->scale * (2 * share - 1);
    }
    const double z = 0.55 * log(share / (1 - share));
    const double stretch = axis->is_guess ? 2.5 : 0.6;
    return axis->centre + plan.widening * axis->scale * sinh(stretch * z) / stretch;
}

static int compare_scouts(const void *first, const void *second) {
    const scout *a = first;
    const scout *b = second;
    return (a->height < b->height) - (a->height > b->height);
}

/* By Roberts's sequence: coordinate j steps by the j-th power of 1 / r, where r^(d+1) = r + 1.
 * Leaves those of finite height, the highest first. */
static fg_status send_scouts(const fg_integrand *f, sortie plan, fg_arena *arena, scout **scouts,
                             size_t *count) {
    static const double roots[] = {1, 1.6180339887, 1.3247179572, 1.2207440846, 1.1673039783};
    fg_grid_point *points = FG_ZEROS(arena, fg_grid_point, *count);
    double *heights = FG_TAKE(arena, double, *count);
    scout *all = *scouts = FG_ZEROS(arena, scout, *count);
    FG_TRY(arena->status);
    for (int j = 0; j < f->dimension; j++) {
        const double step = pow(roots[f->dimension], -1 - j);
        double share = 0.503 + 0.002 * j;
        for (size_t i = 0; i < *count; i++) {
            all[i].share.at[j] = share;
            points[i].at[j] = coordinate_at(&f->axes[j], share, plan);
            share += share + step < 1 ? step : step - 1;
        }
    }
    FG_TRY(f->evaluate(f->user, *count, points, heights));
    size_t alive = 0;
    for (size_t i = 0; i < *count; i++) {
        all[alive] = (scout){all[i].share, points[i], heights[i]};
        alive += isfinite(heights[i]) != 0;
    }
    qsort(all, alive, sizeof *all, compare_scouts);
    *count = alive;
    return FG_OK;
}

static bool has_higher_neighbour(const scout *scouts, size_t index, double reach) {
    for (size_t other = index; other-- > 0;) {
        const fg_grid_point gap = fg_along(scouts[index].share, -1, scouts[other].share);
        double square = 0;
        for (int j = 0; j < FG_MOST_AXES; j++) {
            square += gap.at[j] * gap.at[j];
        }
        if (square < reach * reach) {
            return true;
        }
    }
    return false;
}

/* Whether the straight way from the point to some mode keeps rising. */
static fg_status is_on_known_hill(const fg_integrand *f, const fg_modes *found, const scout *from,
                                  bool *is_known) {
    static const double shares[] = {0.03, 0.15, 0.37, 0.62, 0.85};
    enum { STOPS = FG_LENGTH(shares) };
    *is_known = false;
    for (int m = 0; m < found->count && !*is_known; m++) {
        fg_grid_point way[STOPS];
        double heights[STOPS];
        for (int i = 0; i < STOPS; i++) {
            way[i] = fg_towards(from->point, shares[i], found->modes[m].peak);
        }
        FG_TRY(f->evaluate(f->user, STOPS, way, heights));
        *is_known = true;
        for (int i = 0; i < STOPS; i++) {
            *is_known &= heights[i] >= (i > 0 ? heights[i - 1] : from->height) - climbing_slack;
        }
    }
    return FG_OK;
}

static double log_mass(const fg_integrand *f, const fg_mode *mode) {
    return mode->height + fg_log_volume(mode, f->dimension);
}

/* False if the mode is one that is known, or has too little mass. */
static bool add_mode(const fg_integrand *f, const fg_mode *mode, fg_modes *found) {
    for (int m = 0; m < found->count; m++) {
        if (fg_distance_squared(&found->modes[m], f->dimension, mode->peak) < 4 &&
            fg_distance_squared(mode, f->dimension, found->modes[m].peak) < 4) {
            return false;
        }
    }
    const double mass = log_mass(f, mode);
    if (found->count > 0 && mass < log_mass(f, found->modes) - negligible_log_mass) {
        return false;
    }
    found->is_cut_short |= found->count == FG_MOST_MODES;
    int place = found->count < FG_MOST_MODES ? found->count++ : FG_MOST_MODES - 1;
    for (; place > 0 && log_mass(f, &found->modes[place - 1]) < mass; place--) {
        found->modes[place] = found->modes[place - 1];
    }
    found->modes[place] = *mode;
    while (log_mass(f, &found->modes[found->count - 1]) <
           log_mass(f, found->modes) - negligible_log_mass) {
        found->count--;
    }
    return true;
}

/* Its first steps are about as long as the way to the next scout. */
static fg_status climb_from(search *s, const scout *from, sortie plan, double spacing,
                            int *fruitless) {
    const fg_integrand *f = s->f;
    fg_modes *found = s->found;
    fg_mode mode = {.peak = from->point, .height = from->height};
    for (int j = 0; j < f->dimension; j++) {
        const double share = from->share.at[j];
        const double next = share + (share < 0.5 ? spacing : -spacing) / 4;
        const double step = fabs(coordinate_at(&f->axes[j], next, plan) - mode.peak.at[j]);
        mode.frame[j].at[j] = step > 0 ? step : spacing * f->axes[j].scale;
    }
    FG_TRY(fg_climb(f, climbing_slack, &mode));
    s->hills += found->count == 0 || fg_distance_squared(found->modes, f->dimension, mode.peak) > 9;
    *fruitless = add_mode(f, &mode, found) && !found->is_cut_short ? 0 : *fruitless + 1;
    return FG_OK;
}

/* Once the time is up, one mode will do. */
static bool is_late(const search *s) {
    const bool is = s->found->count > 0 && fg_out_of_time(s->f->context);
    s->found->is_cut_short |= is;
    return is;
}

static fg_status scout_and_climb(search *s, sortie plan) {
    if (is_late(s)) {
        return FG_OK;
    }
    const fg_integrand *f = s->f;
    const double spacing = pow((double)plan.count, -1.0 / f->dimension);
    const size_t ranked =
        fg_min_size(fg_max_size(plan.count / 4, FEWEST_SCOUTS_PER_AXIS), MOST_RANKED);
    const int hills_before = s->hills;
    size_t count = plan.count;
    scout *scouts;
    FG_TRY(send_scouts(f, plan, s->arena, &scouts, &count));
    size_t i = 0;
    for (int fruitless = 0; i < count && i < ranked &&
                            fruitless < MOST_FRUITLESS_CLIMBS + s->found->count && !is_late(s);
         i++) {
        FG_TRY(fg_spend(f->context, (double)i));
        bool is_known = has_higher_neighbour(scouts, i, (1 + 0.9 / f->dimension) * spacing);
        FG_TRY(is_known ? FG_OK : is_on_known_hill(f, s->found, &scouts[i], &is_known));
        FG_TRY(is_known ? FG_OK : climb_from(s, &scouts[i], plan, spacing, &fruitless));
    }
    const size_t hills = (size_t)(s->hills - hills_before);
    s->is_rough |= hills > 2 && 8 * hills > i;
    return FG_OK;
}

static fg_status scout_near_and_far(search *s, size_t count) {
    s->is_rough = false;
    FG_TRY(scout_and_climb(s, (sortie){count, 1, false}));
    bool has_landmarks = false;
    for (int j = 0; j < s->f->dimension; j++) {
        has_landmarks |= s->f->axes[j].landmark_count > 0;
    }
    return has_landmarks || s->f->work < costly_work ? scout_and_climb(s, (sortie){count, 1, true})
                                                     : FG_OK;
}

/* Where the likelihood is level, a narrow peak can hide between the scouts. */
static bool is_like_prior(const fg_integrand *f, const fg_mode *mode) {
    bool is = false;
    for (int j = 0; j < f->dimension; j++) {
        is |= f->axes[j].landmark_count > 0 && 2 * fabs(mode->frame[j].at[j]) > f->axes[j].scale;
    }
    return is;
}

static bool is_boxed(const fg_integrand *f) {
    bool is = true;
    for (int j = 0; j < f->dimension; j++) {
        is &= f->axes[j].is_boxed;
    }
    return is;
}

static size_t first_scouts(const fg_integrand *f) {
    const double each = fmin(scouting_work / f->work / f->dimension, MOST_SCOUTS_PER_AXIS);
    return (size_t)f->dimension * (f->work > costly_work
                                       ? FRUGAL_SCOUTS_PER_AXIS
                                       : fg_max_size((size_t)each, FEWEST_SCOUTS_PER_AXIS));
}

fg_status fg_find_modes(const fg_integrand *f, fg_arena *arena, fg_modes *found) {
    found->count = 0;
    found->is_cut_short = false;
    if (f->dimension == 0) {
        found->modes[0] = (fg_mode){0};
        FG_TRY(f->evaluate(f->user, 1, &found->modes->peak, &found->modes->height));
        found->count = isfinite(found->modes->height) != 0;
        return FG_OK;
    }
    search s = {.f = f, .arena = arena, .found = found};
    const size_t first = first_scouts(f);
    const double most = most_scouting_work / (2 * (f->work + work_per_scout));
    FG_TRY(is_boxed(f) || f->has_one_mode
               ? scout_and_climb(&s, (sortie){FRUGAL_SCOUTS_PER_AXIS, 1, false})
               : FG_OK);
    if (found->count > 0) {
        return FG_OK;
    }
    FG_TRY(scout_near_and_far(&s, first));
    bool wants_more = found->count == 0 ||
                      (f->work < costly_work && is_like_prior(f, found->modes)) ||
                      (s.hills > 1 && (double)(MORE_SCOUTS * first) < most);
    for (size_t count = MORE_SCOUTS * first; wants_more; count *= MORE_SCOUTS) {
        FG_TRY(scout_near_and_far(&s, count));
        wants_more =
            s.is_rough && (double)(MORE_SCOUTS * count) < most && !fg_out_of_time(f->context);
    }
    for (int round = 1; found->count == 0 && round <= MOST_WIDENINGS; round++) {
        FG_TRY(scout_and_climb(&s, (sortie){first, pow(30, round), false}));
    }
    return FG_OK;
}

/* Compares two far points on a ray. In a logarithm the density must fall; in a plain number it must
 * fall faster than one over the distance. */
static fg_status diverges(const fg_integrand *f, const fg_mode *mode, fg_grid_point direction,
                          bool is_linear, bool *does) {
    const double near = is_linear ? 1e6 : 60;
    const double far = is_linear ? 1e12 : 120;
    const fg_grid_point ray[] = {fg_along(mode->peak, near, direction),
                                 fg_along(mode->peak, far, direction)};
    const double least_rise = (is_linear ? log(near / far) : 0) - 1e-3;
    double heights[2];
    *does = true;
    if (f->evaluate_prior) {
        FG_TRY(f->evaluate_prior(f->user, 2, ray, heights));
        *does = isfinite(heights[0]) && heights[1] - heights[0] > least_rise;
    }
    FG_TRY(*does ? f->evaluate(f->user, 2, ray, heights) : FG_OK);
    *does = *does && isfinite(heights[0]) && heights[1] - heights[0] > least_rise;
    return FG_OK;
}

fg_status fg_find_divergence(const fg_integrand *f, const fg_mode *mode, int *axis) {
    fg_grid_point outwards = {0};
    bool does = false;
    *axis = -1;
    for (int j = 0; j < f->dimension && !does; j++) {
        const bool is_linear = f->axes[j].growth == FG_GROWS_LINEARLY;
        for (int sign = -1; sign <= 1 && !does; sign += 2) {
            fg_grid_point direction = {0};
            direction.at[j] = sign * (is_linear ? fmax(fabs(mode->frame[j].at[j]), 1) : 1);
            FG_TRY(diverges(f, mode, direction, is_linear, &does));
        }
        for (int i = 0; i < j; i++) {
            does |= fabs(mode->frame[j].at[i]) > steepest_lean * fabs(mode->frame[i].at[i]);
        }
        outwards.at[j] = f->axes[j].is_guess ? mode->peak.at[j] - f->axes[j].centre : 0;
        FG_TRY(does || outwards.at[j] == 0 ? FG_OK : diverges(f, mode, outwards, true, &does));
        *axis = does ? j : -1;
    }
    return FG_OK;
}
