/* A step is undamped for as long as that works, since damping slows the soft modes of a large graph
 * most. One that overshoots is first shortened, which needs no new factorisation; damping is for
 * directions that are bad at any length, and for flat ones.
 *
 * Hard rows are linearised too (sequential quadratic programming), and their violation is added to
 * the energy at a price that makes the step a descent. */
#include "infer/laplace/descent.h"

#include <math.h>
#include <string.h>

#include "math/dense.h"

/* Damping is a share of the diagonal. */
static const double damping_for_flats = 1e-10, first_damping = 1e-6, most_damping = 1e12;

/* The share of its forecast that a step must gain, and the share of the energy that is noise. */
static const double enough_gain = 1e-4, rounding = 1e-14;

/* A whole step that gains less than this share has overshot. */
static const double swinging_gain = 0.4;

/* Where no step gains, a residual under this is put down to rounding. */
static const double stalled_residual = 1e-6;

static const double feasible_violation = 1e-11;
static const double longest_curved_step = 3; /* a logarithm's, or a logit's */

/* Settled steps that each take this much from the logarithm of the curvature are fading. */
static const double fading = 0.5;

enum { MOST_SHORTENINGS = 8, MOST_FADING_STEPS = 4, MOST_VAIN_MENDS = 3 };

typedef struct {
    fg_fit *fit;
    fg_arena *scratch;
    double damping, least_damping;
    double *pulls; /* by unknown: the damping, as precisions; NULL until there is any */
    double *saved; /* the values of the free nodes */
    const double *steps;
    double *kept_steps; /* room for those, while the system is solved for others */
    fg_forecast forecast;
    int fading_steps;
    int mends_left;    /* that may yet be tried in vain: see mend_stretch */
    double price;      /* of a violation */
    bool has_undamped; /* damping was dropped to test for convergence, and nothing has been gained
                          since */
} search;

static void copy_values(const search *s, bool restore) {
    const fg_fit *fit = s->fit;
    double *saved = s->saved;
    for (uint32_t place = 0; place < fit->selection.node_count; place++) {
        const uint32_t node = fit->selection.nodes[place];
        const size_t size = fg_chart_at(fit->estimate, node)->variable->size;
        double *value = fg_value_at(fit->estimate, node);
        fg_copy_few(size, restore ? saved : value, restore ? value : saved);
        saved += size;
    }
}

static fg_status make_pulls(search *s) {
    s->pulls = s->pulls ? s->pulls : FG_TAKE(s->scratch, double, s->fit->unknown_count);
    return s->scratch->status;
}

static fg_status solve_damped(search *s, fg_solution *solution) {
    fg_fit *fit = s->fit;
    if (s->damping > 0) {
        FG_TRY(fit->has_curvatures ? FG_OK : fg_fit_find_diagonal(fit));
        FG_TRY(make_pulls(s));
        memcpy(s->pulls, fit->diagonal, fit->unknown_count * sizeof(double));
        fg_scale(fit->unknown_count, s->damping, s->pulls);
    }
    return fg_fit_solve(fit, (fg_sink){.damping = s->damping > 0 ? s->pulls : NULL}, solution);
}

/* Leaves `steps` NULL if there is none: the hard rows contradict each other here. */
static fg_status find_step(search *s, fg_descent *descent) {
    fg_solution solution;
    FG_TRY(solve_damped(s, &solution));
    if (solution.flat_node != FG_NOTHING && s->damping == 0) {
        descent->met_flat = true;
        s->damping = s->least_damping = damping_for_flats;
        FG_TRY(solve_damped(s, &solution));
    }
    s->steps = solution.impossible_term == FG_NOTHING ? solution.means : NULL;
    s->forecast = (fg_forecast){solution.explained / 2, solution.explained};
    if (s->steps && isnan(solution.explained)) {
        FG_TRY(fg_fit_forecast(s->fit, s->steps, &s->forecast));
    }
    const double violation = s->fit->score.violation;
    s->price = violation > 0 ? fmax(0, s->forecast.length - 2 * s->forecast.gain) / violation : 0;
    return FG_OK;
}

static double first_share(const search *s) {
    const fg_fit *fit = s->fit;
    double longest = longest_curved_step;
    for (uint32_t place = 0; place < fit->selection.node_count; place++) {
        const fg_domain domain =
            fg_chart_at(fit->estimate, fit->selection.nodes[place])->variable->domain;
        for (uint32_t i = fit->first_unknown[place];
             (domain == FG_POSITIVE || domain == FG_SIMPLEX) && i < fit->first_unknown[place + 1];
             i++) {
            longest = fmax(longest, fabs(s->steps[i]));
        }
    }
    return longest_curved_step / longest;
}

static double merit(const search *s) {
    return s->fit->score.energy + s->price * s->fit->score.violation;
}

static uint32_t angles_at(const fg_fit *fit, uint32_t place) {
    return (uint32_t)fg_angle_count(
        fg_chart_at(fit->estimate, fit->selection.nodes[place])->variable);
}

/* From the point that was last evaluated, solves for all but the poses' rotations, and moves there.
 * FG_INVALID if that leads nowhere. */
static fg_status refit_translations(search *s) {
    fg_fit *fit = s->fit;
    FG_TRY(fg_fit_find_diagonal(fit));
    FG_TRY(make_pulls(s));
    fg_fill(fit->unknown_count, 0, s->pulls);
    for (uint32_t place = 0; place < fit->selection.node_count; place++) {
        const uint32_t end = fit->first_unknown[place + 1];
        for (uint32_t i = end - angles_at(fit, place); i < end; i++) {
            s->pulls[i] = most_damping * fit->diagonal[i];
        }
    }
    fg_solution solution;
    FG_TRY(fg_fit_solve(fit, (fg_sink){.damping = s->pulls}, &solution));
    if (solution.flat_node != FG_NOTHING) {
        return FG_INVALID;
    }
    FG_TRY(fg_fit_move(fit, solution.means, 1));
    return fg_fit_evaluate(fit);
}

/* A step that bends a long chain of poses also stretches it, to second order, and is refused though
 * its rotations are good. Shorter or damped steps would take hundreds of turns. But given the
 * rotations, the translations are linear: so this solves for them again where the step has led. */
static fg_status mend_stretch(search *s, double goal) {
    s->steps = memcpy(s->kept_steps, s->steps, s->fit->unknown_count * sizeof(double));
    const fg_status status = refit_translations(s);
    s->mends_left -= status != FG_OK || merit(s) > goal;
    return status;
}

/* Where Gauss-Newton's curvature is about half of the true one, as along the scale of a product,
 * whole steps swing from side to side and gain next to nothing. After one that gained this share of
 * its forecast, this moves to the bottom of the parabola through it, if that is lower. */
static fg_status curb_swing(const search *s, double yield) {
    const double swung = merit(s);
    copy_values(s, true);
    FG_TRY(fg_fit_move(s->fit, s->steps, 1 / (2 - yield)));
    const fg_status status = fg_fit_evaluate(s->fit);
    if (status != FG_INVALID && (status != FG_OK || merit(s) <= swung)) {
        return status;
    }
    copy_values(s, true);
    FG_TRY(fg_fit_move(s->fit, s->steps, 1));
    return fg_fit_evaluate(s->fit);
}

/* Takes the longest of ever shorter steps that gains enough, and gives how many were refused. If
 * all `most` are, the estimate is where it was. */
static fg_status search_line(search *s, int most, int *refused) {
    const fg_score before = s->fit->score;
    const double start = merit(s) + rounding * (fabs(before.energy) + before.misfit);
    const double gain = fmax(0, s->forecast.gain + s->price * before.violation);
    const bool may_mend = s->mends_left > 0 && s->damping == 0 && most > 1;
    double share = first_share(s);
    copy_values(s, false);
    for (*refused = 0; *refused < most; ++*refused) {
        const double goal = start - enough_gain * share * gain;
        FG_TRY(fg_fit_move(s->fit, s->steps, share));
        fg_status status = fg_fit_evaluate(s->fit);
        if (status == FG_OK && merit(s) <= goal && share == 1 && most > 1 &&
            start - merit(s) < swinging_gain * gain) {
            return curb_swing(s, (start - merit(s)) / gain);
        }
        if (status == FG_OK && merit(s) > goal && may_mend && *refused == 0) {
            status = mend_stretch(s, goal);
        }
        if (status == FG_OK && merit(s) <= goal) {
            return FG_OK;
        }
        FG_TRY(status == FG_INVALID ? FG_OK : status);
        copy_values(s, true);
        share /= 4;
    }
    return fg_fit_evaluate(s->fit);
}

static void adapt_damping(search *s, int refused) {
    if (refused == 0) {
        s->damping = s->damping > first_damping / 1e3 ? s->damping / 10 : s->least_damping;
    } else if (refused > 1) {
        s->damping = fmax(s->damping * (refused == MOST_SHORTENINGS ? 1e3 : 10), first_damping);
    }
}

/* Sets *finished if there is no more to do. A damped step is short whether it has converged or not.
 */
static fg_status take_step(search *s, fg_descent *descent, bool *finished) {
    fg_fit *fit = s->fit;
    const double log_diagonal = fit->has_diagonal ? fit->log_diagonal : -INFINITY;
    FG_TRY(fg_fit_expand(fit));
    FG_TRY(find_step(s, descent));
    descent->residual = s->forecast.length / (2 + fit->score.misfit);
    if (!s->steps || !isfinite(descent->residual)) {
        descent->residual = 0;
        *finished = true;
        return FG_OK;
    }
    const bool feasible = fit->score.violation <= feasible_violation * fg_fit_hard_scale(fit);
    const bool undamped = s->damping <= s->least_damping;
    const bool settled = feasible && descent->residual <= descent->tolerance;
    const double energy = fit->score.energy;
    int refused;
    FG_TRY(search_line(s, settled ? 1 : MOST_SHORTENINGS, &refused));
    if (settled && fit->has_curvatures && fit->log_diagonal < log_diagonal - fading) {
        *finished = descent->fades = ++s->fading_steps == MOST_FADING_STEPS;
        return FG_OK;
    }
    const bool stalled = refused > 0 && feasible && fit->score.energy >= energy;
    descent->converged = undamped && (settled || (stalled && descent->residual < stalled_residual));
    if (settled && !undamped && !s->has_undamped) {
        s->has_undamped = true;
        s->damping = s->least_damping;
        return FG_OK;
    }
    s->has_undamped &= fit->score.energy > energy - descent->tolerance * (2 + fit->score.misfit);
    *finished = descent->converged || settled;
    adapt_damping(s, refused);
    *finished = *finished || s->damping > most_damping;
    return FG_OK;
}

static fg_status descend(fg_fit *fit, fg_descent *descent, fg_arena *scratch) {
    fg_context *context = fit->estimate->context;
    size_t size = 0;
    bool has_poses = false;
    for (uint32_t place = 0; place < fit->selection.node_count; place++) {
        size += fg_chart_at(fit->estimate, fit->selection.nodes[place])->variable->size;
        has_poses |= angles_at(fit, place) > 0;
    }
    const bool mends = has_poses && !fit->has_curvatures && !fit->has_hard_rows;
    search s = {.fit = fit,
                .scratch = scratch,
                .mends_left = mends ? MOST_VAIN_MENDS : 0,
                .kept_steps = mends ? FG_TAKE(scratch, double, fit->unknown_count) : NULL,
                .saved = FG_TAKE(scratch, double, size)};
    FG_TRY(scratch->status);
    bool finished = false;
    while (!finished && descent->steps < descent->most_steps && !fg_out_of_time(context)) {
        FG_TRY(take_step(&s, descent, &finished));
        descent->steps++;
        if (descent->reports) {
            fg_report_progress(context, &(fg_progress){"sweep", descent->steps, descent->most_steps,
                                                       descent->residual, NAN});
        }
    }
    return FG_OK;
}

fg_status fg_descend(fg_fit *fit, fg_descent *descent) {
    fg_arena scratch;
    fg_arena_init(&scratch, fit->estimate->context);
    const fg_status status = descend(fit, descent, &scratch);
    fg_arena_free(&scratch);
    return status;
}
