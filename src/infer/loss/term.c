#include "infer/loss/term.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "graph/revision.h"
#include "infer/loss/formula.h"
#include "infer/loss/points.h"
#include "math/dense.h"

enum { BLOCK_NUMBERS = 1024 };

/* A curvature that is nothing beside any other, and still a precision. */
static const double FLATTEST = 1e-100;

typedef struct {
    fg_context *context;
    const fg_loss_variable *variables;
    fg_loss_term *term;
    const fg_argument *arguments[FG_LOSS_DELTA + 1]; /* by channel; NULL if empty or inferred */
    fg_loss_formula formulas[FG_LOSS_DELTA + 1];     /* likewise, where they are formulas */
    fg_cost_terms terms;
    fg_cost cost;
    double *scratch;
} evaluation;

/* A channel's numbers in one row. A weight or a delta that is left out is 1. */
static const double *values_at(const evaluation *e, int channel, size_t row) {
    static const double one = 1;
    const fg_argument *argument = e->arguments[channel];
    if (!argument) {
        return &one;
    }
    return argument->source == FG_FROM_FORMULA ? e->formulas[channel].values + row * argument->size
                                               : fg_loss_rows(e->variables, argument, row).data;
}

/* Where a channel's gradient in one row is added up, or NULL. */
static double *gradient_at(const evaluation *e, int channel, size_t row) {
    const fg_argument *argument = e->arguments[channel];
    if (!argument) {
        return NULL;
    }
    return argument->source == FG_FROM_FORMULA ? e->formulas[channel].seeds + row * argument->size
                                               : fg_loss_sums(e->variables, argument, row).data;
}

static void credit(const evaluation *e, int channel, size_t row, double scale,
                   const double *slopes) {
    double *gradient = gradient_at(e, channel, row);
    if (gradient) {
        fg_axpy(e->arguments[channel]->size, scale, slopes, gradient);
    }
}

/* Adds the cost of e->terms, which has this probability, to the loss and to its gradients. */
static fg_status add_cost(evaluation *e, size_t row, double probability) {
    const double scale = probability * *values_at(e, FG_LOSS_WEIGHT, row);
    FG_TRY(e->terms.function == FG_FORMULA_LOSS
               ? fg_expect_function(&e->formulas[FG_LOSS_FUNCTION], &e->terms, row, scale, &e->cost)
               : fg_expect_cost(e->context, &e->terms, &e->cost));
    e->term->value += scale > 0 ? scale * e->cost.value : 0;
    credit(e, FG_LOSS_OF, row, scale, e->cost.d_mean);
    credit(e, FG_LOSS_TARGET, row, scale, e->cost.d_target);
    credit(e, FG_LOSS_DELTA, row, scale, &e->cost.d_delta);
    credit(e, FG_LOSS_WEIGHT, row, probability, &e->cost.value);
    return FG_OK;
}

static void note_strength(fg_loss_term *term, double strength) {
    term->strongest = fmax(term->strongest, strength);
    term->strength += strength;
}

/* A formula need not be convex, as a tilt must. Its curvature is made diagonally dominant, in units
 * of the deviations, and what that adds is kept to be taken away again. */
static void make_convex(const evaluation *e, size_t row, double *curvature) {
    const size_t n = e->terms.size;
    const double *cov = e->terms.cov;
    double *excess = e->term->excess + row * n * n;
    fg_fill(n * n, 0, excess);
    memcpy(e->term->means + row * n, e->terms.mean, n * sizeof(double));
    for (size_t i = 0; i < n; i++) {
        const double variance = cov[i * n + i];
        double added = FLATTEST;
        for (size_t j = 0; j < n && variance > 0; j++) {
            added += 2 * fabs(curvature[i * n + j]) * sqrt(fmax(cov[j * n + j], 0) / variance);
        }
        excess[i * n + i] = added;
    }
    fg_axpy(n * n, 1, excess, curvature);
}

/* The quadratic with the cost's slope and curvature at the mean. It needs a centre, so where the
 * cost is flat it is bent a little: too little to show beside the slope over the belief's width. */
static void expand_gaussian(evaluation *e, size_t row) {
    const double bend = 1e-8;
    const size_t n = e->terms.size;
    const double weight = *values_at(e, FG_LOSS_WEIGHT, row);
    double *curvature = e->term->curvature + row * n * n;
    double *centre = e->term->centre + row * n;
    double strength = 0;
    for (size_t i = 0; i < n * n; i++) {
        curvature[i] = weight * e->cost.curvature[i];
    }
    if (e->term->excess) {
        make_convex(e, row, curvature);
    }
    for (size_t i = 0; i < n; i++) {
        double *diagonal = &curvature[i * n + i];
        const double deviation = sqrt(fmax(e->terms.cov[i * n + i], 0));
        const double reach = fmax(deviation, bend * fabs(e->terms.mean[i]));
        const double width = reach > 1e-100 ? reach : bend;
        centre[i] = -weight * e->cost.d_mean[i];
        strength += deviation * (fabs(centre[i]) + deviation * *diagonal);
        *diagonal += bend * (fabs(*diagonal) + (fabs(centre[i]) + 1e-30 / width) / width);
    }
    memcpy(e->scratch, curvature, n * n * sizeof *curvature);
    fg_cholesky(n, e->scratch);
    fg_solve_factored(n, e->scratch, 1, centre);
    fg_axpy(n, 1, e->terms.mean, centre);
    note_strength(e->term, strength);
}

/* Each component stands at the same quantile. The slope and the curvature that are left in the cost
 * are those of the line that best fits the slopes. */
static fg_status add_quantiles(evaluation *e, size_t row, const double *quantiles) {
    const fg_cost_terms moments = e->terms;
    const size_t n = moments.size;
    double *point = e->scratch;
    double *slopes = point + n;
    double *bends = slopes + n;
    fg_fill(2 * n, 0, slopes);
    e->terms.mean = point;
    e->terms.cov = NULL;
    for (size_t k = 0; k < FG_LINE_POINTS; k++) {
        double normal;
        const double weight = fg_line_point(FG_LINE_POINTS, k, &normal);
        for (size_t i = 0; i < n; i++) {
            point[i] = quantiles[i * FG_LINE_POINTS + k];
        }
        FG_TRY(add_cost(e, row, weight));
        for (size_t i = 0; i < n; i++) {
            slopes[i] += weight * e->cost.d_mean[i];
            bends[i] += weight * e->cost.d_mean[i] * (point[i] - moments.mean[i]);
        }
    }
    e->terms = moments;
    FG_TRY(fg_clear_cost(e->context, &moments, &e->cost));
    for (size_t i = 0; i < n; i++) {
        const double variance = moments.cov[i * n + i];
        const double bend = e->term->excess ? bends[i] : fmax(bends[i], 0);
        e->cost.d_mean[i] = slopes[i];
        e->cost.curvature[i * n + i] = variance > 0 ? bend / variance : 0;
    }
    return FG_OK;
}

static fg_status add_continuous_row(evaluation *e, size_t row, size_t element) {
    static const double zero = 0;
    const size_t n = e->terms.size;
    e->terms.mean = e->term->belief.mean + element * n;
    e->terms.cov = e->term->belief.cov + element * n * n;
    if (e->term->subject == FG_SUBJECT_BOTH) {
        e->terms.target = &zero;
        e->terms.target_size = 1;
    }
    const double *quantiles = e->term->quantiles;
    FG_TRY(quantiles ? add_quantiles(e, row, quantiles + element * n * FG_LINE_POINTS)
                     : add_cost(e, row, 1));
    if (e->term->curvature) {
        expand_gaussian(e, row);
    }
    return FG_OK;
}

/* The cost of each of the subject's states, with the row's weight. */
static fg_status cost_states(evaluation *e, size_t row, const double *probs, double *costs) {
    const fg_loss_term *term = e->term;
    const size_t states = term->belief.variable->states;
    const double weight = *values_at(e, FG_LOSS_WEIGHT, row);
    if (term->subject == FG_SUBJECT_OF && e->terms.function == FG_CROSS_ENTROPY) {
        e->terms.mean = probs; /* the belief itself is the prediction */
        FG_TRY(add_cost(e, row, 1));
        for (size_t state = 0; state < states; state++) {
            costs[state] = weight * e->cost.d_mean[state];
        }
        return FG_OK;
    }
    const size_t targets =
        term->subject == FG_SUBJECT_OF ? 1 : fg_argument_of(term->factor, FG_LOSS_TARGET)->states;
    double *pair = e->scratch;
    e->terms.mean = term->subject == FG_SUBJECT_TARGET ? e->terms.mean : &pair[0];
    e->terms.target = term->subject == FG_SUBJECT_OF ? e->terms.target : &pair[1];
    for (size_t state = 0; state < states; state++) {
        pair[0] = (double)state;
        pair[1] = (double)(term->subject == FG_SUBJECT_BOTH ? targets - 1 : state);
        FG_TRY(probs[state] > 0 ? add_cost(e, row, probs[state]) : FG_OK);
        costs[state] = probs[state] > 0 ? weight * e->cost.value : 0;
    }
    return FG_OK;
}

static fg_status add_discrete_row(evaluation *e, size_t row, size_t element) {
    const size_t states = e->term->belief.variable->states;
    const double *probs = e->term->belief.probs + element * states;
    double *costs = e->term->costs + row * states;
    FG_TRY(cost_states(e, row, probs, costs));

    /* A constant changes nothing, so it is taken out. */
    const double mean = fg_dot(states, probs, costs);
    double strength = 0;
    for (size_t state = 0; state < states; state++) {
        costs[state] = probs[state] > 0 ? costs[state] - mean : 0;
        strength = fmax(strength, fabs(costs[state]));
    }
    note_strength(e->term, strength);
    return FG_OK;
}

static fg_status add_row(evaluation *e, size_t row) {
    const fg_loss_term *term = e->term;
    for (int channel = FG_LOSS_TARGET; channel <= FG_LOSS_DELTA; channel++) {
        if (e->arguments[channel] && !fg_is_constant(e->arguments[channel])) {
            FG_TRY(fg_loss_check_values(&e->context->error, term->factor, channel,
                                        (fg_rows){values_at(e, channel, row), 0}, 1));
        }
    }
    e->terms.mean = values_at(e, FG_LOSS_OF, row);
    e->terms.target = values_at(e, FG_LOSS_TARGET, row);
    e->terms.delta = *values_at(e, FG_LOSS_DELTA, row);
    if (term->subject == FG_SUBJECT_NONE) {
        return add_cost(e, row, 1);
    }
    const size_t element = term->repeats ? 0 : row;
    return term->belief.probs ? add_discrete_row(e, row, element)
                              : add_continuous_row(e, row, element);
}

/* The commonest losses, a block of rows at a time */

static bool is_packed(const fg_argument *argument, size_t count) {
    return argument->source == FG_FROM_EACH || argument->source == FG_FROM_FORMULA ||
           (argument->source == FG_FROM_VARIABLE && fg_run_length(&argument->reference) == count);
}

static bool goes_by_blocks(const evaluation *e) {
    const size_t count = e->term->factor->count;
    const fg_argument *target = e->arguments[FG_LOSS_TARGET];
    const fg_argument *weight = e->arguments[FG_LOSS_WEIGHT];
    if (e->term->subject != FG_SUBJECT_NONE || !target || !is_packed(target, count) ||
        !is_packed(e->arguments[FG_LOSS_OF], count) ||
        (weight && weight->source != FG_FROM_CONSTANT)) {
        return false;
    }
    if (e->terms.function == FG_SQUARED_LOSS) {
        return target->size == e->terms.size;
    }
    return e->terms.function == FG_CROSS_ENTROPY && e->terms.from_logits && target->size == 1 &&
           ((e->terms.size > 1 && target->states) || (e->terms.size > 2 && fg_is_constant(target)));
}

/* `misses` is room for the block's numbers. */
static double cost_of_squares(const evaluation *e, size_t first, size_t count, double weight,
                              double *misses) {
    memcpy(misses, values_at(e, FG_LOSS_OF, first), count * sizeof *misses);
    fg_axpy(count, -1, values_at(e, FG_LOSS_TARGET, first), misses);
    for (int side = FG_LOSS_OF; side <= FG_LOSS_TARGET; side++) {
        double *gradient = gradient_at(e, side, first);
        if (gradient) {
            fg_axpy(count, side == FG_LOSS_OF ? weight : -weight, misses, gradient);
        }
    }
    return fg_dot(count, misses, misses) / 2;
}

static fg_status add_blocks(const evaluation *e, fg_arena *arena) {
    const size_t count = e->term->factor->count;
    const size_t size = e->terms.size;
    const size_t block = 1 + BLOCK_NUMBERS / size;
    const double weight = *values_at(e, FG_LOSS_WEIGHT, 0);
    double *scratch = FG_TAKE(arena, double, block *(size + 1));
    FG_TRY(arena->status);
    for (size_t first = 0; first < count && weight > 0; first += block) {
        const size_t rows = fg_min_size(block, count - first);
        FG_TRY(fg_spend(e->context, 3 * (double)(rows * size)));
        const double cost =
            e->terms.function == FG_SQUARED_LOSS
                ? cost_of_squares(e, first, rows * size, weight, scratch)
                : fg_cost_of_classes(e->context->isa, rows, size, values_at(e, FG_LOSS_OF, first),
                                     values_at(e, FG_LOSS_TARGET, first), weight,
                                     gradient_at(e, FG_LOSS_OF, first), scratch);
        e->term->value += weight * cost;
    }
    return FG_OK;
}

static bool has_formula(const evaluation *e, int channel) {
    return e->arguments[channel] && e->arguments[channel]->source == FG_FROM_FORMULA;
}

static fg_status add_rows(evaluation *e, bool gradient, fg_arena *arena) {
    const fg_factor *factor = e->term->factor;
    for (int channel = 0; channel <= FG_LOSS_DELTA; channel++) {
        e->formulas[channel] = (fg_loss_formula){.context = e->context,
                                                 .variables = e->variables,
                                                 .factor = factor,
                                                 .argument = fg_argument_of(factor, channel)};
        FG_TRY(has_formula(e, channel) ? fg_evaluate_channel(&e->formulas[channel], arena) : FG_OK);
    }
    if (e->terms.function == FG_FORMULA_LOSS) {
        fg_open_function(&e->formulas[FG_LOSS_FUNCTION], arena);
        FG_TRY(arena->status);
    }
    const bool by_blocks = goes_by_blocks(e);
    FG_TRY(by_blocks ? add_blocks(e, arena) : FG_OK);
    for (size_t row = 0; !by_blocks && row < factor->count; row++) {
        FG_TRY(add_row(e, row));
    }
    for (int channel = 0; gradient && channel <= FG_LOSS_DELTA; channel++) {
        FG_TRY(has_formula(e, channel) ? fg_pull_back_channel(&e->formulas[channel]) : FG_OK);
    }
    e->term->kind = e->term->kind ? e->term->kind : e->cost.kind;
    return FG_OK;
}

fg_status fg_evaluate_loss(fg_context *context, const fg_loss_variable *variables, bool gradient,
                           fg_arena *arena, fg_loss_term *term) {
    const fg_factor *factor = term->factor;
    const fg_argument *of = fg_argument_of(factor, FG_LOSS_OF);
    const fg_argument *target = fg_argument_of(factor, FG_LOSS_TARGET);
    const fg_loss_function function = fg_loss_function_of(factor);
    const size_t n = function == FG_CROSS_ENTROPY && of->states ? of->states : of->size;
    const bool discrete = term->subject != FG_SUBJECT_NONE && term->belief.probs;
    const bool gaussian = term->subject != FG_SUBJECT_NONE && !discrete;
    const bool of_known = term->subject == FG_SUBJECT_NONE || term->subject == FG_SUBJECT_TARGET;
    const bool target_known = term->subject == FG_SUBJECT_NONE || term->subject == FG_SUBJECT_OF;
    evaluation e = {
        .context = context,
        .variables = variables,
        .term = term,
        .arguments = {[FG_LOSS_OF] = of_known ? of : NULL,
                      [FG_LOSS_TARGET] = target_known ? target : NULL,
                      [FG_LOSS_WEIGHT] = fg_argument_of(factor, FG_LOSS_WEIGHT),
                      [FG_LOSS_DELTA] = fg_argument_of(factor, FG_LOSS_DELTA)},
        .terms = {function, of->domain == FG_REAL, .size = n,
                  .target_size = target ? target->size : 0},
        .cost = fg_cost_new(arena, n, gaussian),
        .scratch = FG_TAKE(arena, double, gaussian ? n *(n + 2) : 2),
    };
    if (discrete) {
        term->costs = FG_TAKE(arena, double, factor->count * term->belief.variable->states);
    } else if (gaussian && gradient) {
        term->curvature = FG_TAKE(arena, double, fg_multiply_sizes(factor->count, n * n));
        term->centre = FG_TAKE(arena, double, factor->count *n);
    }
    if (gaussian && gradient && function == FG_FORMULA_LOSS) {
        term->excess = FG_TAKE(arena, double, fg_multiply_sizes(factor->count, n * n));
        term->means = FG_TAKE(arena, double, factor->count *n);
    }
    FG_TRY(arena->status);
    return add_rows(&e, gradient, arena);
}
