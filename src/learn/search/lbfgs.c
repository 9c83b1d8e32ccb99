#include "learn/search/lbfgs.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "factors/loss.h"
#include "learn/search/scales.h"
#include "math/dense.h"

enum {
    LONG_MEMORY = 30, /* pairs, while they are cheap beside an inference */
    KINKED_MEMORY = 100,
    SHORT_MEMORY = 8,
    CHEAP_SIZE = 2000,
    MOST_TRIALS = 50,
    MOST_PROBED = 1000,   /* numbers whose curvature takes an inference each */
    PATIENCE = 30,        /* steps before a metric is measured, besides what that costs */
    LITTLE_PATIENCE = 10, /* in its place, where some of the metric can be worked out */
};

/* The Wolfe conditions: a step gains this share of what its slope promises, and ends on a slope
 * that is at most this share of it. */
static const double SUFFICIENT = 1e-4;
static const double FLATTER = 0.9;

/* The furthest that any but a real number is moved in one step, in units of its guessed scale. */
static const double LEAP = 4;

/* A share of the objective that is well clear of any tolerance. */
static const double VISIBLE = 1e-3;

/* A gain that approximate inference may hide. It leaves the point within 0.03 standard errors. */
static const double BLUR = 1e-3;

#define EACH_MOVED(block, l)                                                                       \
    FG_EACH_BLOCK(block, &(l)->objective->space)                                                   \
    if ((l)->rules[(block) - (l)->objective->space.blocks] == FG_RULE_LBFGS)

static bool has_kinks(const fg_graph *graph) {
    bool has = false;
    for (size_t id = 0; id < fg_factor_slots(graph); id++) {
        has |= fg_factor_at(graph, id) && fg_is_kinked_loss(fg_factor_at(graph, id));
    }
    return has;
}

fg_status fg_lbfgs_init(fg_objective *objective, const fg_rule *rules, fg_lbfgs *lbfgs) {
    fg_arena *arena = objective->arena;
    bool may_search = false;
    FG_EACH_BLOCK(block, &objective->space) {
        may_search |= block->moves && (block->optimiser.rule == FG_RULE_LBFGS ||
                                       block->optimiser.rule == FG_RULE_AUTO);
    }
    const size_t n = may_search ? objective->space.size : 0;
    const bool kinked = has_kinks(objective->graphs.whole);
    const size_t capacity = n > CHEAP_SIZE ? SHORT_MEMORY : kinked ? KINKED_MEMORY : LONG_MEMORY;
    *lbfgs = (fg_lbfgs){.objective = objective,
                        .rules = rules,
                        .has_kinks = kinked,
                        .capacity = capacity,
                        .pairs = FG_ZEROS(arena, double *, capacity + 1),
                        .weights = FG_TAKE(arena, double, capacity),
                        .start = FG_ZEROS(arena, double, n),
                        .slopes = FG_ZEROS(arena, double, n),
                        .scales = FG_ZEROS(arena, double, n),
                        .direction = FG_ZEROS(arena, double, n),
                        .coordinates = FG_ZEROS(arena, double, n),
                        .guesses = FG_ZEROS(arena, double, n),
                        .stretches = FG_ZEROS(arena, double, n),
                        .trial = fg_point_new(objective),
                        .best = fg_point_new(objective)};
    return arena->status;
}

void fg_lbfgs_reset(fg_lbfgs *l) {
    l->count = l->metric.count = l->unmeasured_steps = 0;
    l->measured = l->is_too_wide = false;
}

/* The pair after the newest, zeroed. */
static fg_status open_pair(const fg_lbfgs *l, double **pair) {
    const size_t size = 2 * l->objective->space.size;
    if (!l->pairs[l->count]) {
        l->pairs[l->count] = FG_TAKE(l->objective->arena, double, size);
        FG_TRY(l->objective->arena->status);
    }
    *pair = l->pairs[l->count];
    fg_fill(size, 0, *pair);
    return FG_OK;
}

/* Remembers that pair, if the objective bent upwards along it. */
static void close_pair(fg_lbfgs *l) {
    const size_t n = l->objective->space.size;
    const double bend = fg_dot(n, l->pairs[l->count], l->pairs[l->count] + n);
    if (!(bend > 0 && isnormal(bend))) {
        return;
    }
    if (l->count < l->capacity) {
        l->count++;
        return;
    }
    double *oldest = l->pairs[0];
    memmove(l->pairs, l->pairs + 1, l->capacity * sizeof *l->pairs);
    l->pairs[l->capacity] = oldest;
}

fg_status fg_lbfgs_recall(fg_lbfgs *l) {
    size_t slots = SIZE_MAX;
    EACH_MOVED(block, l) {
        const size_t held = block->parameter->slot_count;
        slots = slots == SIZE_MAX || slots == held ? held : 0;
    }
    for (size_t slot = 0; slots != SIZE_MAX && slot + 1 < slots; slot += 2) {
        double *pair;
        FG_TRY(fg_spend(l->objective->context, 4 * (double)l->objective->space.size));
        FG_TRY(open_pair(l, &pair));
        EACH_MOVED(block, l) {
            for (size_t half = 0; half < 2; half++) {
                memcpy(pair + half * l->objective->space.size + block->first,
                       block->parameter->slots + (slot + half) * block->size,
                       block->size * sizeof *pair);
            }
        }
        close_pair(l);
    }
    return FG_OK;
}

void fg_lbfgs_slots(const fg_lbfgs *l, const fg_parameter_block *block, double *slots) {
    for (size_t slot = 0; slot < 2 * l->count; slot++) {
        memcpy(slots + slot * block->size,
               l->pairs[slot / 2] + slot % 2 * l->objective->space.size + block->first,
               block->size * sizeof *slots);
    }
}

/* Directions */

static bool is_held(const fg_lbfgs *l, size_t i) {
    const fg_space *space = &l->objective->space;
    const double slack = 1e-9 * l->guesses[i];
    return space->frozen[i] || !isfinite(l->start[i]) ||
           (l->slopes[i] > 0 && l->start[i] <= space->least[i] + slack) ||
           (l->slopes[i] < 0 && l->start[i] >= space->most[i] - slack);
}

/* A coordinate that is held has no scale and no slope. */
static void start_at(const fg_lbfgs *l, const fg_point *point) {
    const fg_space *space = &l->objective->space;
    fg_fill(space->size, 0, l->scales);
    fg_fill(space->size, 0, l->slopes);
    EACH_MOVED(block, l) {
        fg_to_coordinates(block, point->values, l->start);
        fg_to_slopes(space, block, point->values, point->gradient, l->slopes);
        fg_guess_scales(space, block, point->values, l->guesses);
        if (!l->measured && block->variable->domain == FG_SIMPLEX) {
            fg_stretch_logits(block, point, l->stretches);
        } else if (!l->measured) {
            fg_fill(block->size, 1, l->stretches + block->first);
        }
        for (size_t i = block->first; i < block->first + block->size; i++) {
            const double kept = l->metric.count > 0 ? l->metric.scales[i] : 0;
            l->scales[i] = kept > 0 ? kept : l->guesses[i] * l->stretches[i];
            if (is_held(l, i)) {
                l->scales[i] = l->slopes[i] = 0;
            }
        }
    }
}

static size_t count_probes(const fg_lbfgs *l, const fg_curvature *known) {
    size_t count = 0;
    EACH_MOVED(block, l) {
        count += block->size == 0 || fg_covers(known, block->first) ? 0 : fg_probes_for(block);
    }
    return count;
}

/* The metric can follow the scales at once if little of it needs differences. */
static fg_status measure(fg_lbfgs *l, const fg_point *point, size_t size) {
    fg_curvature known;
    start_at(l, point);
    FG_TRY(fg_find_search_curvature(l->objective, point, l->scales, &known));
    l->is_too_wide = size - known.count > MOST_PROBED;
    if (!l->measured && count_probes(l, &known) <= MOST_PROBED) {
        EACH_MOVED(block, l) {
            FG_TRY(
                fg_measure_stretches(l->objective, block, point, &known, &l->trial, l->stretches));
        }
        l->measured = true;
        l->count = l->unmeasured_steps = 0;
        if (known.count == 0 && !l->has_kinks) {
            return FG_OK;
        }
        start_at(l, point);
    }
    if (l->is_too_wide) {
        return FG_OK;
    }
    l->count = l->unmeasured_steps = 0;
    return fg_measure_metric(l->objective, point, l->scales, &known, &l->trial, &l->metric);
}

/* A difference costs an inference, of which a step takes up to two. */
static size_t patience(const fg_lbfgs *l, size_t size) {
    const size_t known = l->metric.count > 0 ? l->metric.known : 0;
    if (l->has_kinks) { /* which only the memory knows of, and a measurement clears that */
        return KINKED_MEMORY + 4 * size;
    }
    return (known > 0 ? LITTLE_PATIENCE + known / 16 : PATIENCE) + (size - known) / 2;
}

fg_status fg_lbfgs_measure(fg_lbfgs *l, const fg_point *point) {
    size_t size = 0;
    bool unknown = false;
    EACH_MOVED(block, l) {
        size += block->size;
        unknown |= block->in_formula;
    }
    if (!unknown || l->is_too_wide || (l->measured && l->unmeasured_steps < patience(l, size))) {
        return FG_OK;
    }
    return measure(l, point, size);
}

/* In place: slopes to those along directions of about equal curvature, and a step along those to
 * one in the coordinates. */
static void to_round(const fg_lbfgs *l, double *slopes) {
    EACH_MOVED(block, l) {
        if (block->biases && !l->measured) {
            fg_centre_slopes(block, slopes);
        }
    }
    for (size_t i = 0; i < l->objective->space.size; i++) {
        slopes[i] *= l->scales[i];
    }
    fg_slopes_in_basis(&l->metric, slopes);
}

static void from_round(const fg_lbfgs *l, double *step) {
    fg_step_from_basis(&l->metric, step);
    for (size_t i = 0; i < l->objective->space.size; i++) {
        step[i] *= l->scales[i];
    }
    EACH_MOVED(block, l) {
        if (block->biases && !l->measured) {
            fg_uncentre_step(block, step);
        }
    }
}

/* The multiple of the squared scales that stands for the inverse Hessian before the pairs correct
 * it. With no pairs, that which moves the steepest coordinate by its scale. A measured scale is the
 * width of a minimum, though, and from far above one such a step would be lost in rounding: it is
 * lengthened, up to Newton's, until it promises a gain that shows. A pair that crosses a kink
 * says nothing of the other directions, so there a metric is taken as it is. */
static double first_guess(const fg_lbfgs *l, double objective) {
    const size_t n = l->objective->space.size;
    const double *step = l->count > 0 ? l->pairs[l->count - 1] : NULL;
    double *slopes = memcpy(l->coordinates, step ? step + n : l->slopes, n * sizeof *slopes);
    to_round(l, slopes);
    double size = 0;
    for (size_t i = 0; i < n; i++) {
        size = step ? size + slopes[i] * slopes[i] : fmax(size, fabs(slopes[i]));
    }
    if ((!step || l->has_kinks) && l->metric.count > 0) {
        return 1;
    }
    if (size > 0 && !step && l->measured) {
        return fmax(1 / size, fmin(1, VISIBLE * fabs(objective) / size / size));
    }
    return size > 0 ? (step ? fg_dot(n, step, step + n) : 1) / size : 0;
}

/* The two-loop recursion. Returns the slope along the direction. */
static double find_direction(const fg_lbfgs *l, double objective) {
    const size_t n = l->objective->space.size;
    double *d = l->direction;
    fg_fill(n, 0, d);
    fg_axpy(n, -1, l->slopes, d);
    for (size_t k = l->count; k-- > 0;) {
        const double *step = l->pairs[k];
        l->weights[k] = fg_dot(n, step, d) / fg_dot(n, step, step + n);
        fg_axpy(n, -l->weights[k], step + n, d);
    }
    to_round(l, d);
    fg_scale(n, first_guess(l, objective), d);
    from_round(l, d);
    for (size_t k = 0; k < l->count; k++) {
        const double *step = l->pairs[k];
        fg_axpy(n, l->weights[k] - fg_dot(n, step + n, d) / fg_dot(n, step, step + n), step, d);
    }
    for (size_t i = 0; i < n; i++) {
        d[i] = l->scales[i] > 0 ? d[i] : 0;
    }
    return fg_dot(n, l->slopes, d);
}

/* The line search */

/* Evaluates the trial, and fills in the pair that leads to it. */
static fg_status try_length(fg_lbfgs *l, const fg_point *from, double length, unsigned wanted,
                            double *pair) {
    const fg_space *space = &l->objective->space;
    memcpy(l->trial.values, from->values, space->size * sizeof *from->values);
    EACH_MOVED(block, l) {
        for (size_t i = block->first; i < block->first + block->size; i++) {
            const double most =
                block->variable->domain == FG_REAL ? INFINITY : LEAP * l->guesses[i];
            l->coordinates[i] = l->start[i] + fmax(-most, fmin(most, length * l->direction[i]));
        }
        fg_to_values(space, block, l->coordinates, l->trial.values);
    }
    FG_TRY(fg_evaluate(l->objective, wanted, &l->trial));
    double *change = pair + space->size;
    EACH_MOVED(block, l) {
        if (isfinite(l->trial.objective)) {
            fg_to_slopes(space, block, l->trial.values, l->trial.gradient, change);
        }
    }
    for (size_t i = 0; i < space->size; i++) {
        pair[i] = l->scales[i] > 0 ? l->coordinates[i] - l->start[i] : 0;
        change[i] = l->scales[i] > 0 ? change[i] - l->slopes[i] : 0;
    }
    return FG_OK;
}

/* The standard error of an objective that is estimated from draws. */
static double noise_of(const fg_report *report) {
    const bool is_drawn = report->free_energy && strcmp(report->free_energy, "monte_carlo") == 0;
    return is_drawn && isfinite(report->residual) ? report->residual : 0;
}

/* Lengths of a step: the longest that ended too steeply, and the shortest that gained too little.
 */
typedef struct {
    double too_short, too_long;
    bool is_sharp; /* the objective at the second is finite and exact */
} bracket;

/* Lengthens a step, or shortens it to the minimum of a parabola. Between one of each it bisects,
 * since only a step that crosses a kink tells the memory of it. 0 if there is none worth trying. */
static double next_length(bracket lengths, double slope, double rise) {
    const double length = lengths.too_long;
    if (isinf(length)) {
        return 4 * lengths.too_short;
    }
    if (lengths.too_short > 0) {
        return lengths.is_sharp ? (lengths.too_short + length) / 2 : 0;
    }
    return length * fmin(0.5, fmax(0.1, slope * length / (2 * (slope * length - rise))));
}

/* Gives up where rounding or noise would hide the gain. */
static fg_status search(fg_lbfgs *l, unsigned wanted, double slope, fg_point *point,
                        fg_search *outcome) {
    const size_t n = l->objective->space.size;
    const double noise = noise_of(&point->report);
    const double rounding = fmax(8 * DBL_EPSILON * fabs(point->objective), noise / 10);
    double *pair;
    FG_TRY(open_pair(l, &pair));
    double length = 1;
    double lowest = point->objective;
    bracket lengths = {0, INFINITY, false};
    bool pair_is_best = false;
    *outcome =
        point->report.exact || -slope < fmax(BLUR, noise) ? FG_SEARCH_SETTLED : FG_SEARCH_BLOCKED;
    for (int trial = 0; trial < MOST_TRIALS && -slope * (length - lengths.too_short) > rounding;
         trial++) {
        FG_TRY(try_length(l, point, length, wanted, pair));
        l->met_edge |= isinf(l->trial.objective);
        const double rise = l->trial.objective - point->objective;
        const double promised = fg_dot(n, l->slopes, pair);
        pair_is_best = l->trial.objective < lowest && rise <= SUFFICIENT * promised;
        if (pair_is_best) {
            lowest = l->trial.objective;
            fg_swap_points(&l->trial, &l->best);
            if (fg_dot(n, pair, pair + n) >= (FLATTER - 1) * promised) {
                break;
            }
            lengths.too_short = length;
        } else {
            lengths = (bracket){lengths.too_short, length, point->report.exact && isfinite(rise)};
        }
        length = next_length(lengths, slope, rise);
        if (fg_out_of_time(l->objective->context)) {
            *outcome = FG_SEARCH_BLOCKED;
            break;
        }
    }
    if (lowest < point->objective) {
        fg_swap_points(point, &l->best);
        *outcome = FG_SEARCH_MOVED;
    } else if (isfinite(lengths.too_long) && isinf(l->trial.objective)) {
        *outcome = FG_SEARCH_BLOCKED;
    }
    if (pair_is_best) {
        close_pair(l);
    }
    return FG_OK;
}

fg_status fg_lbfgs_step(fg_lbfgs *l, unsigned wanted, double negligible, fg_point *point,
                        fg_search *outcome) {
    const size_t n = l->objective->space.size;
    FG_TRY(fg_spend(l->objective->context,
                    (double)n * (100 + 8 * (double)l->count + 2 * (double)l->metric.count)));
    start_at(l, point);
    l->met_edge = false;
    l->unmeasured_steps++;
    for (;;) {
        const double slope = find_direction(l, point->objective);
        *outcome = FG_SEARCH_SETTLED;
        if (-slope > (l->count > 0 ? negligible / 1000 : negligible)) {
            FG_TRY(search(l, wanted, slope, point, outcome));
        } else if (slope <= 0) {
            return FG_OK;
        }
        if (*outcome == FG_SEARCH_MOVED || l->count == 0) {
            return FG_OK;
        }
        l->count = 0; /* the memory misleads: try steepest descent */
    }
}
