/* Choosing among the ways of starting a whole component. */
#include "infer/laplace/start.h"

#include <math.h>
#include <string.h>

#include "infer/forms/concave.h"

/* Drawing a start in has to gain this much. It is tried if the energy is so many times that. */
static const double least_gain_per_row = 0.1, wild_energy = 20;

/* A sequence that comes this near to a mode in so few steps is all but linear on the way there. */
static const double quick_tolerance = 1e-4;
enum { QUICK_STEPS = 5, CONCAVE_STEPS = 30 };

/* No stretch of a good fit has a misfit that exceeds this for each row by more than that. */
static const double plausible_misfit = 2, most_excess = 40;

enum { DRAWING_RATIO = 8, MOST_BLIND_DRAWS = 20 };

static fg_status refuse_start(fg_error *error) {
    const fg_error cause = *error;
    return FG_FAIL(error, FG_INVALID,
                   "no values were found at which the model can be evaluated; give its variables a "
                   "`start`. At the first that were tried: %s",
                   cause.detail);
}

static fg_status open_with_footing(fg_estimate *estimate, fg_selection whole, fg_fit *fit) {
    const fg_status status = fg_find_footing(fit, estimate, whole);
    return status == FG_INVALID ? refuse_start(&estimate->context->error) : status;
}

/* Poses */

static bool relates_poses(const fg_component *component, uint32_t term) {
    return fg_is_pose_relation(fg_plate_of(component, term)->batch.factor);
}

/* Poses come first, from their relations alone, and then what hangs from them, such as landmarks.
 */
static fg_status start_around_poses(fg_estimate *estimate, const bool *held, fg_arena *scratch) {
    fg_selection part;
    fg_fit fit = {0};
    FG_TRY(fg_select_terms(estimate->component, relates_poses, NULL, scratch, &part));
    fg_status status = part.term_count > 0 ? fg_fit_open(&fit, estimate, part) : FG_INVALID;
    status = status == FG_OK ? fg_start_poses(&fit) : status;
    fg_fit_close(&fit);
    FG_TRY(status == FG_INVALID ? FG_OK : status);
    FG_TRY(fg_select_around(estimate->component, held, scratch, &part));
    return fg_fit_part(estimate, part);
}

static fg_status open_poses(fg_estimate *estimate, fg_selection whole, const bool *held,
                            fg_arena *scratch, fg_fit *fit) {
    const bool are_all_held = !memchr(held, false, estimate->component->network->node_count);
    if (!are_all_held) {
        FG_TRY(fg_start_from_priors(estimate, held, NULL));
        FG_TRY(start_around_poses(estimate, held, scratch));
    }
    FG_TRY(open_with_footing(estimate, whole, fit));
    return are_all_held ? fg_start_poses(fit) : FG_OK;
}

/* Sequences */

/* Whether each stretch of terms fits as well as its noise allows. */
static bool fits_throughout(const fg_fit *fit) {
    double excess = 0, violation = 0;
    for (uint32_t i = 0; i < fit->network.term_count; i++) {
        const fg_fit_term term = fg_fit_term_at(fit, i);
        excess = fmax(excess, 0) + fg_misfit_of(&term, &violation) - plausible_misfit * term.height;
        if (!(excess <= most_excess)) {
            return false;
        }
    }
    return true;
}

/* Whether the log density is concave, so that all starts lead to one mode. */
static fg_status check_one_mode(const fg_fit *fit, fg_arena *scratch, bool *has) {
    *has = !fit->has_robust_noise;
    for (size_t i = 0; *has && i < fit->group_count; i++) {
        FG_TRY(fg_is_log_concave(fit->groups[i].plate, fit->groups[i].free, scratch, has));
    }
    return FG_OK;
}

/* Most sequences are held near their readings, and need not be fitted in order: a few steps of the
 * whole fit do as well. If they do not, this leaves the estimate as it was, and the fit closed. */
static fg_status fit_at_once(fg_estimate *estimate, fg_selection whole, fg_arena *scratch,
                             fg_fit *fit, bool *fits) {
    const size_t bytes = estimate->number_count * sizeof(double);
    const double *start = fg_arena_copy(scratch, estimate->numbers, bytes, 1);
    FG_TRY(scratch->status);
    fg_status status = fg_fit_open(fit, estimate, whole);
    bool is_sure = false;
    status = status == FG_OK ? check_one_mode(fit, scratch, &is_sure) : status;
    fg_descent descent = {.tolerance = quick_tolerance,
                          .most_steps = is_sure ? CONCAVE_STEPS : QUICK_STEPS};
    if (status == FG_OK && (is_sure || !fit->has_curvatures)) {
        status = fg_descend(fit, &descent);
    }
    *fits = status == FG_OK && descent.converged && !descent.met_flat &&
            (is_sure || fits_throughout(fit));
    if (!*fits) {
        fg_fit_close(fit);
        memcpy(estimate->numbers, start, bytes);
    }
    return status == FG_INVALID ? FG_OK : status;
}

static fg_status open_sequence(fg_estimate *estimate, fg_selection whole, const bool *held,
                               fg_arena *scratch, fg_fit *fit) {
    bool fits;
    FG_TRY(fg_start_from_priors(estimate, held, NULL));
    FG_TRY(fit_at_once(estimate, whole, scratch, fit, &fits));
    if (fits) {
        return FG_OK;
    }
    FG_TRY(fg_start_sequence(estimate, held, NULL, scratch));
    return open_with_footing(estimate, whole, fit);
}

/* All else */

static void draw_towards(const double *centre, fg_estimate *estimate) {
    for (size_t i = 0; i < estimate->number_count; i++) {
        estimate->numbers[i] = centre[i] + (estimate->numbers[i] - centre[i]) / DRAWING_RATIO;
    }
}

/* A weight of 1, or even a nudge, is far too much for a regressor in the thousands, and Newton's
 * method takes a step for each unit of an exponent. So while the start is wildly improbable, it is
 * drawn in towards the centre. It never gets there, since that may be a saddle. */
static fg_status draw_in(fg_fit *fit, const double *centre, fg_arena *scratch) {
    fg_estimate *estimate = fit->estimate;
    const size_t count = estimate->number_count;
    const double least_gain = least_gain_per_row * (double)fit->selection.term_count;
    if (!fit->has_curvatures || fit->has_hard_rows ||
        fit->score.energy < wild_energy * least_gain) {
        return FG_OK;
    }
    double *kept = FG_TAKE(scratch, double, count);
    FG_TRY(scratch->status);
    fg_status status = FG_OK;
    for (double energy = INFINITY; status == FG_OK && fit->score.energy < energy - least_gain;) {
        energy = fit->score.energy;
        memcpy(kept, estimate->numbers, count * sizeof *kept);
        draw_towards(centre, estimate);
        status = fg_fit_evaluate(fit);
    }
    FG_TRY(status == FG_INVALID ? FG_OK : status);
    memcpy(estimate->numbers, kept, count * sizeof *kept);
    return fg_fit_evaluate(fit);
}

static fg_status open_near_priors(fg_estimate *estimate, fg_selection whole, const bool *held,
                                  fg_arena *scratch, fg_fit *fit) {
    double *centre = FG_TAKE(scratch, double, estimate->number_count);
    FG_TRY(scratch->status);
    FG_TRY(fg_start_from_priors(estimate, held, centre));
    fg_status status = open_with_footing(estimate, whole, fit);
    const fg_error refusal = status == FG_INVALID ? estimate->context->error : (fg_error){0};
    for (int draws = 0; status == FG_INVALID && draws < MOST_BLIND_DRAWS; draws++) {
        draw_towards(centre, estimate); /* the density may have overflowed */
        fg_fit_close(fit);
        status = fg_fit_open(fit, estimate, whole);
    }
    if (status == FG_INVALID) {
        estimate->context->error = refusal;
    }
    FG_TRY(status);
    return draw_in(fit, centre, scratch);
}

fg_status fg_open_at_start(fg_estimate *estimate, fg_selection whole, fg_arena *scratch,
                           fg_fit *fit) {
    const uint32_t count = estimate->component->network->node_count;
    bool *held = FG_TAKE(scratch, bool, count);
    FG_TRY(scratch->status);
    bool has_poses = false;
    for (uint32_t node = 0; node < count; node++) {
        const bool is_pose = fg_chart_at(estimate, node)->space;
        held[node] = fg_take_start(estimate, node) || is_pose;
        has_poses |= is_pose;
    }
    if (has_poses) {
        return open_poses(estimate, whole, held, scratch, fit);
    }
    return fg_has_sequence(estimate, held) ? open_sequence(estimate, whole, held, scratch, fit)
                                           : open_near_priors(estimate, whole, held, scratch, fit);
}
