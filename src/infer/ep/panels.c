/* Each panel has the Clenshaw-Curtis rule of nine points, and its error is the difference from the
 * rule of five among them. Both include the panel's ends, so no jump can hide from them. */
#include "infer/ep/panels.h"

#include <math.h>

#include "math/dense.h"
#include "math/vector.h"

enum { POINTS = 9, FIRST_PANELS = 8, MOST_PANELS = 160, MOST_POINTS = POINTS * MOST_PANELS };

/* On the interval from 0 to 1. */
static const double nodes[POINTS] = {
    0,   0.0380602337443566, 0.1464466094067262, 0.3086582838174551,
    0.5, 0.6913417161825449, 0.8535533905932738, 0.9619397662556434,
    1};
static const double fine[POINTS] = {1. / 126,           0.0731093246080091, 44. / 315,
                                    0.1808589293602449, 62. / 315,          0.1808589293602449,
                                    44. / 315,          0.0731093246080091, 1. / 126};
static const double coarse[POINTS] = {1. / 30, 0, 4. / 15, 0, 2. / 5, 0, 4. / 15, 0, 1. / 30};

static const double first_width = 1.75;

/* As shares of the integral: a panel's error, that of one with a jump, and what lies past an end.
 */
static const double tolerated_error = 1e-6;
static const double tolerated_jump = 1e-9;
static const double tolerated_tail = 1e-10;

/* Beyond this a cavity is taken to be improper. */
static const double farthest = 1e12;

typedef struct {
    double low, high;
    bool is_scored;
} panel;

struct fg_panels {
    panel items[MOST_PANELS];
    size_t count;
    double t[MOST_POINTS], logs[MOST_POINTS];
    double exponents[MOST_POINTS], densities[MOST_POINTS]; /* of the integrand */
    double top, total;
};

fg_status fg_panels_new(fg_arena *arena, fg_panels **panels) {
    *panels = FG_TAKE(arena, fg_panels, 1);
    return arena->status;
}

static void split(fg_panels *p, size_t index, double at) {
    if (p->count < MOST_PANELS && at > p->items[index].low && at < p->items[index].high) {
        p->items[p->count++] = (panel){at, p->items[index].high, false};
        p->items[index] = (panel){p->items[index].low, at, false};
    }
}

static void start(fg_panels *p, fg_number_tilt tilt, const double *walls) {
    p->count = FIRST_PANELS;
    for (int i = 0; i < FIRST_PANELS; i++) {
        const double low = first_width * (i - FIRST_PANELS / 2.0);
        p->items[i] = (panel){low, low + first_width, false};
    }
    for (int side = 0; walls && side < 2; side++) {
        for (size_t i = 0; i < p->count; i++) {
            split(p, i, (walls[side] - tilt.mean) / tilt.deviation);
        }
    }
}

static fg_status score(fg_panels *p, const fg_tilter *tilter, uint32_t row, fg_number_tilt tilt) {
    fg_context *context = tilter->projection->context;
    double s[MOST_POINTS];
    double logs[MOST_POINTS];
    size_t fresh = 0;
    for (size_t i = 0; i < p->count; i++) {
        const panel *own = &p->items[i];
        for (size_t k = 0; k < POINTS && !own->is_scored; k++) {
            p->t[i * POINTS + k] = own->low + nodes[k] * (own->high - own->low);
            s[fresh++] = tilt.mean + tilt.deviation * p->t[i * POINTS + k];
        }
    }
    FG_TRY(fg_spend(context, 40 * (double)p->count + 500));
    FG_TRY(fg_score_projected(tilter->projection,
                              (fg_projected_rows){&row, 1, fresh, s, tilter->outcome}, logs));
    const double *next = logs;
    for (size_t i = 0; i < p->count; i++) {
        for (size_t at = i * POINTS; at < (i + 1) * POINTS && !p->items[i].is_scored; at++) {
            const double t = p->t[at];
            p->logs[at] = *next++;
            p->exponents[at] = p->logs[at] - t * (tilt.pull + 0.5 * (1 - tilt.precision) * t);
        }
        p->items[i].is_scored = true;
    }
    p->top = fg_largest(context->isa, p->count * POINTS, p->exponents);
    fg_exp_all(context->isa, p->count * POINTS, p->exponents, isfinite(p->top) ? -p->top : 0,
               p->densities);
    p->total = 0;
    for (size_t i = 0; i < p->count; i++) {
        p->total +=
            (p->items[i].high - p->items[i].low) * fg_dot(POINTS, fine, p->densities + i * POINTS);
    }
    return FG_OK;
}

static bool has_jump(const fg_panels *p, size_t index) {
    return isinf(p->logs[index * POINTS]) != isinf(p->logs[index * POINTS + POINTS - 1]);
}

/* Cuts out the gap between two points in which the density jumps to zero. */
static void close_in(fg_panels *p, size_t index) {
    size_t at = index * POINTS + 1;
    while (isinf(p->logs[at]) == isinf(p->logs[at - 1])) {
        at++;
    }
    split(p, index, p->t[at]);
    split(p, index, p->t[at - 1]);
}

/* False if nothing needs refining. *is_open says whether the mass runs past an end. */
static bool refine(fg_panels *p, bool *is_open) {
    const size_t count = p->count;
    size_t ends[2] = {0, POINTS - 1}; /* the outermost points */
    for (size_t i = 0; i < count; i++) {
        ends[0] = p->t[i * POINTS] < p->t[ends[0]] ? i * POINTS : ends[0];
        ends[1] = p->t[i * POINTS] > p->t[ends[1] - POINTS + 1] ? i * POINTS + POINTS - 1 : ends[1];
    }
    *is_open = false;
    for (int side = 0; side < 2; side++) {
        const double end = p->t[ends[side]];
        if (p->total == 0 || p->densities[ends[side]] > tolerated_tail * p->total) {
            *is_open = true;
            if (p->count < MOST_PANELS && fabs(end) < farthest) {
                p->items[p->count++] = (panel){fmin(end, 2 * end), fmax(end, 2 * end), false};
            }
        }
    }
    for (size_t i = 0; i < count; i++) {
        const double *densities = p->densities + i * POINTS;
        const panel own = p->items[i];
        const double error = (own.high - own.low) * fabs(fg_dot(POINTS, fine, densities) -
                                                         fg_dot(POINTS, coarse, densities));
        if (has_jump(p, i) && error > tolerated_jump * p->total) {
            close_in(p, i);
        } else if (error > tolerated_error * p->total) {
            split(p, i, (own.low + own.high) / 2);
        }
    }
    return p->count > count;
}

/* Given the weights, which it normalises. */
static fg_number_tilted find_moments(fg_panels *p) {
    const size_t count = p->count * POINTS;
    const double total = fg_sum(count, p->densities);
    fg_scale(count, 1 / total, p->densities);
    fg_number_tilted tilted = {total > 0 ? p->top + log(total) - FG_LOG_TWO_PI / 2 : NAN,
                               fg_dot(count, p->densities, p->t), 0, 0};
    for (size_t i = 0; i < count; i++) {
        const double gap = p->t[i] - tilted.mean;
        tilted.variance += p->densities[i] * gap * gap;
        tilted.third += p->densities[i] * gap * gap * gap;
    }
    return tilted;
}

fg_status fg_integrate_by_panels(fg_panels *panels, const fg_tilter *tilter, uint32_t row,
                                 fg_number_tilt tilt, fg_tilt_points *points,
                                 fg_number_tilted *tilted) {
    double *walls = tilter->walls ? tilter->walls + 2 * (size_t)row : NULL;
    bool is_open;
    start(panels, tilt, walls);
    do {
        FG_TRY(score(panels, tilter, row, tilt));
    } while (refine(panels, &is_open));
    for (size_t i = 0; i < panels->count; i++) {
        const panel *own = &panels->items[i];
        for (size_t k = 0; k < POINTS; k++) {
            panels->densities[i * POINTS + k] *= is_open ? 0 : (own->high - own->low) * fine[k];
        }
        if (walls && has_jump(panels, i) && own->high - own->low < 1e-3) {
            walls[0] = tilt.mean + tilt.deviation * own->low;
            walls[1] = tilt.mean + tilt.deviation * own->high;
        }
    }
    *tilted = find_moments(panels);
    *points = (fg_tilt_points){panels->count * POINTS, panels->t, panels->densities, panels->logs};
    return FG_OK;
}
