#include "infer/laplace/start.h"

#include <math.h>
#include <string.h>

#include "base/random.h"
#include "factors/pose_relation.h"
#include "infer/plate.h"
#include "math/dense.h"

/* Priors tend to be centred on the symmetries of a model, which are saddles or singular, so a start
 * is nudged off them by this share of a unit or of a standard deviation. */
static const double nudge = 1e-2;

static const double rough_tolerance = 1e-3;

/* Drawing a start in has to gain this much. It is tried if the energy is so many times that. */
static const double least_gain_per_row = 0.1, wild_energy = 20;

/* A sequence that comes this near to a mode in so few steps is all but linear on the way there. */
static const double quick_tolerance = 1e-4;
enum { QUICK_STEPS = 5 };

/* The most, for each number, that a stretch of so many rows of a good fit may have. */
static const double plausible_misfit = 3;
enum { STRETCH = 32 };

enum { DRAWING_RATIO = 8, ROUGH_STEPS = 30, MOST_SHAKES = 60, SHAKES_PER_DECADE = 10 };

/* Moves a node at random, by about `size` in each coordinate; or less, where `precisions` says so.
 */
static void shake(const fg_estimate *estimate, uint32_t node, double size, const double *precisions,
                  fg_random *random) {
    const fg_chart *chart = fg_chart_at(estimate, node);
    for (size_t k = 0; k < chart->dimension; k++) {
        chart->scratch[k] =
            size * fg_random_normal(random) / sqrt(precisions ? fmax(precisions[k], 1) : 1);
    }
    fg_chart_move(chart, chart->scratch, fg_value_at(estimate, node));
}

static fg_status shake_until_open(fg_fit *fit, fg_estimate *estimate, fg_selection selection,
                                  fg_arena *scratch) {
    const double **origins = FG_TAKE(scratch, const double *, selection.node_count);
    for (uint32_t i = 0; origins && i < selection.node_count; i++) {
        const uint32_t node = selection.nodes[i];
        origins[i] = fg_arena_copy(scratch, fg_value_at(estimate, node),
                                   fg_chart_at(estimate, node)->variable->size, sizeof(double));
    }
    FG_TRY(scratch->status);
    fg_random random = fg_random_seeded(1);
    fg_status status = FG_INVALID;
    for (int round = 1; round <= MOST_SHAKES + 1 && status == FG_INVALID; round++) {
        const double size =
            round > MOST_SHAKES ? 0 : nudge * pow(10, (double)round / SHAKES_PER_DECADE);
        for (uint32_t i = 0; i < selection.node_count; i++) {
            const uint32_t node = selection.nodes[i];
            const fg_chart *chart = fg_chart_at(estimate, node);
            memcpy(fg_value_at(estimate, node), origins[i], chart->variable->size * sizeof(double));
            shake(estimate, node, fg_chart_is_curved(chart) ? log1p(size) : size, NULL, &random);
        }
        fg_fit_close(fit);
        status = fg_fit_open(fit, estimate, selection);
    }
    return status;
}

fg_status fg_find_footing(fg_fit *fit, fg_estimate *estimate, fg_selection selection) {
    fg_status status = fg_fit_open(fit, estimate, selection);
    if (status == FG_INVALID) {
        fg_arena scratch;
        fg_arena_init(&scratch, estimate->context);
        status = shake_until_open(fit, estimate, selection, &scratch);
        fg_arena_free(&scratch);
    }
    return status;
}

static fg_status descend_roughly(fg_fit *fit, fg_estimate *estimate, fg_selection selection) {
    FG_TRY(fg_find_footing(fit, estimate, selection));
    return fg_descend(fit, &(fg_descent){.tolerance = rough_tolerance, .most_steps = ROUGH_STEPS});
}

fg_status fg_fit_part(fg_estimate *estimate, fg_selection selection) {
    fg_fit fit = {0};
    const fg_status status =
        selection.term_count > 0 ? descend_roughly(&fit, estimate, selection) : FG_OK;
    fg_fit_close(&fit);
    return status == FG_INVALID ? FG_OK : status;
}

typedef bool term_test(const fg_component *component, uint32_t term);

/* The terms that pass and have a node that is not `held`, with those nodes. */
static fg_status select_terms(const fg_component *component, term_test *passes, const bool *held,
                              fg_arena *arena, fg_selection *selection) {
    const fg_network *network = component->network;
    uint32_t *terms = FG_TAKE(arena, uint32_t, network->term_count);
    uint32_t *nodes = FG_ZEROS(arena, uint32_t, network->node_count); /* first, whether each is */
    FG_TRY(arena->status);
    *selection = (fg_selection){.terms = terms, .nodes = nodes};
    for (uint32_t term = 0; term < network->term_count; term++) {
        const uint32_t end = !passes || passes(component, term) ? network->first_edge[term + 1] : 0;
        bool any = false;
        for (uint32_t edge = network->first_edge[term]; edge < end; edge++) {
            const uint32_t node = network->edge_node[edge];
            nodes[node] = !held || !held[node];
            any = any || nodes[node];
        }
        terms[selection->term_count] = term;
        selection->term_count += any;
    }
    for (uint32_t node = 0; node < network->node_count; node++) {
        if (nodes[node]) {
            nodes[selection->node_count++] = node;
        }
    }
    return FG_OK;
}

fg_status fg_select_around(const fg_component *component, const bool *held, fg_arena *arena,
                           fg_selection *selection) {
    return select_terms(component, NULL, held, arena, selection);
}

/* Priors with known arguments, and the linear relations that carry them on. */
static bool is_prior_knowledge(const fg_component *component, uint32_t term) {
    const fg_plate *plate = fg_plate_of(component, term);
    const fg_factor *factor = plate->batch.factor;
    if (plate->form.kind == FG_FORM_LINEAR) {
        return true;
    }
    const fg_argument *first = &factor->arguments[plate->form.ports[0].argument];
    return plate->form.port_count == 1 &&
           factor->type->channels[first->channel].direction == FG_EMITTING;
}

/* A prior that knows its mean puts its node there, which is inside its support if it is finite. */
static fg_status take_prior_means(fg_estimate *estimate, fg_selection priors, fg_arena *scratch) {
    const fg_network *network = estimate->component->network;
    const fg_plate *lowered = NULL;
    fg_form form = {0};
    double *mean = NULL;
    for (const uint32_t *term = priors.terms; term < priors.terms + priors.term_count; term++) {
        const fg_plate *plate = fg_plate_of(estimate->component, *term);
        const uint32_t node = network->edge_node[network->first_edge[*term]];
        const size_t size = fg_chart_at(estimate, node)->variable->size;
        if (plate->form.kind != FG_FORM_NONE || !plate->batch.factor->type->predict) {
            continue;
        }
        if (plate != lowered) {
            lowered = plate;
            FG_TRY(fg_ask_for_form(estimate->context, &plate->batch, scratch, &form));
            mean = form.integrated ? FG_TAKE(scratch, double, size *(size + 1)) : NULL;
            FG_TRY(scratch->status);
        }
        if (mean) {
            FG_TRY(plate->batch.factor->type->predict(estimate->context, &plate->batch, &form,
                                                      fg_network_term(network, *term).row, scratch,
                                                      mean, mean + size));
            if (isfinite(fg_dot(size, mean, mean))) {
                memcpy(fg_value_at(estimate, node), mean, size * sizeof *mean);
            }
        }
    }
    return FG_OK;
}

/* Unless it is NULL, `centre` becomes what the start lies around, laid out as the estimate's
 * numbers: the values before their nudge, with zeros for the reals that have no prior. */
static fg_status fit_priors(fg_estimate *estimate, const bool *held, fg_arena *scratch,
                            double *centre) {
    fg_selection priors;
    FG_TRY(select_terms(estimate->component, is_prior_knowledge, held, scratch, &priors));
    FG_TRY(take_prior_means(estimate, priors, scratch));
    fg_fit fit = {0};
    fg_status status = priors.term_count > 0 ? descend_roughly(&fit, estimate, priors) : FG_INVALID;
    status = status == FG_OK && !fit.has_curvatures ? fg_fit_find_diagonal(&fit) : status;
    fg_random random = fg_random_seeded(0);
    for (uint32_t node = 0; node < estimate->component->network->node_count; node++) {
        const uint32_t place = estimate->places[node];
        const bool is_fitted = status == FG_OK && fit.has_diagonal && place != FG_NOTHING;
        const fg_chart *chart = fg_chart_at(estimate, node);
        const double *value = fg_value_at(estimate, node);
        const bool is_blank = !held[node] && place == FG_NOTHING && !chart->known &&
                              chart->variable->domain == FG_REAL;
        for (size_t i = 0; centre && i < chart->variable->size; i++) {
            *centre++ = is_blank ? 0 : value[i];
        }
        if (!held[node]) {
            shake(estimate, node, nudge, is_fitted ? fit.diagonal + fit.first_unknown[place] : NULL,
                  &random);
        }
    }
    fg_fit_close(&fit);
    return status == FG_INVALID ? FG_OK : status;
}

static fg_status start_from_priors(fg_estimate *estimate, const bool *held, double *centre) {
    fg_arena scratch;
    fg_arena_init(&scratch, estimate->context);
    const fg_status status = fit_priors(estimate, held, &scratch, centre);
    fg_arena_free(&scratch);
    return status;
}

bool fg_take_start(const fg_estimate *estimate, uint32_t node) {
    const fg_chart *chart = fg_chart_at(estimate, node);
    const size_t size = chart->variable->size;
    if (!chart->variable->start) {
        return false;
    }
    const double *start =
        chart->variable->start + fg_network_node(estimate->component->network, node).element * size;
    const bool by_component =
        chart->variable->domain == FG_REAL || chart->variable->domain == FG_POSITIVE;
    if (fg_count_nan(size, start) > (by_component ? size - 1 : 0)) {
        return false;
    }
    for (size_t i = 0; i < size; i++) {
        if (!isnan(start[i]) && (!chart->known || isnan(chart->known[i]))) {
            fg_value_at(estimate, node)[i] = start[i];
        }
    }
    return true;
}

/* Poses come first, from their relations alone, and then what hangs from them, such as landmarks.
 */
static bool relates_poses(const fg_component *component, uint32_t term) {
    return fg_is_pose_relation(fg_plate_of(component, term)->batch.factor);
}

static fg_status start_around_poses(fg_estimate *estimate, const bool *held, fg_arena *scratch) {
    fg_selection part;
    fg_fit fit = {0};
    FG_TRY(select_terms(estimate->component, relates_poses, NULL, scratch, &part));
    fg_status status = part.term_count > 0 ? fg_fit_open(&fit, estimate, part) : FG_INVALID;
    status = status == FG_OK ? fg_start_poses(&fit) : status;
    fg_fit_close(&fit);
    FG_TRY(status == FG_INVALID ? FG_OK : status);
    FG_TRY(fg_select_around(estimate->component, held, scratch, &part));
    return fg_fit_part(estimate, part);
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
        for (size_t i = 0; i < count; i++) {
            estimate->numbers[i] = centre[i] + (kept[i] - centre[i]) / DRAWING_RATIO;
        }
        status = fg_fit_evaluate(fit);
    }
    FG_TRY(status == FG_INVALID ? FG_OK : status);
    memcpy(estimate->numbers, kept, count * sizeof *kept);
    return fg_fit_evaluate(fit);
}

/* Whether each stretch of each plate's rows fits as well as its noise allows. */
static bool fits_throughout(const fg_fit *fit) {
    for (const fg_group *group = fit->groups; group < fit->groups + fit->group_count; group++) {
        double misfit = 0, violation = 0;
        for (size_t row = 0; row < group->row_count; row++) {
            const fg_fit_term term = fg_term_of(group, row);
            misfit = (row % STRETCH > 0 ? misfit : 0) + fg_misfit_of(&term, &violation);
            if (!(misfit <= plausible_misfit * STRETCH * term.height)) {
                return false;
            }
        }
    }
    return true;
}

/* Most sequences are held near their readings, and need not be fitted in order: a few steps of the
 * whole fit do as well. If they do not, this leaves the estimate as it was, and the fit closed. */
static fg_status fit_at_once(fg_estimate *estimate, fg_selection whole, fg_arena *scratch,
                             fg_fit *fit, bool *fits) {
    const size_t bytes = estimate->number_count * sizeof(double);
    const double *start = fg_arena_copy(scratch, estimate->numbers, bytes, 1);
    FG_TRY(scratch->status);
    fg_descent descent = {.tolerance = quick_tolerance, .most_steps = QUICK_STEPS};
    fg_status status = fg_fit_open(fit, estimate, whole);
    status = status == FG_OK && !fit->has_curvatures ? fg_descend(fit, &descent) : status;
    *fits = status == FG_OK && descent.converged && !descent.met_flat && fits_throughout(fit);
    if (!*fits) {
        fg_fit_close(fit);
        memcpy(estimate->numbers, start, bytes);
    }
    return status == FG_INVALID ? FG_OK : status;
}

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

static fg_status open_poses(fg_estimate *estimate, fg_selection whole, const bool *held,
                            fg_arena *scratch, fg_fit *fit) {
    const bool are_all_held = !memchr(held, false, estimate->component->network->node_count);
    if (!are_all_held) {
        FG_TRY(start_from_priors(estimate, held, NULL));
        FG_TRY(start_around_poses(estimate, held, scratch));
    }
    FG_TRY(open_with_footing(estimate, whole, fit));
    return are_all_held ? fg_start_poses(fit) : FG_OK;
}

static fg_status open_sequence(fg_estimate *estimate, fg_selection whole, const bool *held,
                               fg_arena *scratch, fg_fit *fit) {
    bool fits;
    FG_TRY(start_from_priors(estimate, held, NULL));
    FG_TRY(fit_at_once(estimate, whole, scratch, fit, &fits));
    if (fits) {
        return FG_OK;
    }
    FG_TRY(fg_start_sequence(estimate, held, NULL, scratch));
    return open_with_footing(estimate, whole, fit);
}

static fg_status open_near_priors(fg_estimate *estimate, fg_selection whole, const bool *held,
                                  fg_arena *scratch, fg_fit *fit) {
    double *centre = FG_TAKE(scratch, double, estimate->number_count);
    FG_TRY(scratch->status);
    FG_TRY(start_from_priors(estimate, held, centre));
    FG_TRY(open_with_footing(estimate, whole, fit));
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
    return (has_poses ? open_poses
            : fg_has_sequence(estimate, held)
                ? open_sequence
                : open_near_priors)(estimate, whole, held, scratch, fit);
}
