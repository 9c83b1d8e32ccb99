#include "infer/loss/quantiles.h"

#include <math.h>

#include "factors/family.h"
#include "factors/types.h"
#include "graph/revision.h"
#include "infer/densities.h"
#include "infer/loss/points.h"
#include "math/special.h"

enum { MOST_NUMBERS = 4096 }; /* in one loss */

static bool keeps_beliefs_gaussian(const fg_factor *factor) {
    const fg_factor_type *type = factor->type;
    bool reads_states = false;
    bool reads_numbers = false;
    for (int i = 0; i < factor->argument_count; i++) {
        const fg_argument *argument = &factor->arguments[i];
        reads_states |= argument->states > 0;
        reads_numbers |= argument->source == FG_FROM_VARIABLE && !argument->states;
    }
    if (type == &fg_prior_type) {
        return !fg_has_family(factor);
    }
    return type->role != FG_ROLE_DENSITY || type == &fg_table_type || type == &fg_potential_type ||
           !(type->predict || (reads_states && reads_numbers));
}

static bool is_surely_gaussian(const fg_graph *graph, const fg_report *report) {
    bool sure = report->exact;
    for (size_t id = 0; sure && id < fg_factor_slots(graph); id++) {
        sure = !fg_factor_at(graph, id) || keeps_beliefs_gaussian(fg_factor_at(graph, id));
    }
    return sure;
}

static bool depends_on_shape(const fg_loss_term *term) {
    return term->subject != FG_SUBJECT_NONE && !term->belief.probs &&
           fg_loss_function_of(term->factor) != FG_SQUARED_LOSS;
}

static size_t numbers_in(const fg_loss_term *term) {
    return (term->repeats ? 1 : term->factor->count) * term->belief.variable->size;
}

static bool can_use_quantiles(const fg_loss_term *term) {
    const fg_loss_function function = fg_loss_function_of(term->factor);
    return numbers_in(term) <= MOST_NUMBERS &&
           (term->belief.variable->size == 1 || function == FG_ABSOLUTE_LOSS ||
            function == FG_HUBER_LOSS);
}

/* Judged within three deviations of the mean, where rounding does not blur the quantiles. */
static bool looks_gaussian(const fg_loss_term *term, const double *normals,
                           const double *quantiles) {
    const size_t size = term->belief.variable->size;
    for (size_t i = 0; i < numbers_in(term); i++) {
        const double deviation = sqrt(fmax(term->belief.cov[i * size + i % size], 0));
        for (size_t k = 0; k < FG_LINE_POINTS; k++) {
            const double expected = term->belief.mean[i] + normals[k] * deviation;
            if (fabs(normals[k]) < 3 &&
                !(fabs(quantiles[i * FG_LINE_POINTS + k] - expected) <= 1e-6 * deviation)) {
                return false;
            }
        }
    }
    return true;
}

static fg_status find_for(fg_context *context, const fg_graph *graph, const fg_query *query,
                          fg_loss_term *term, fg_arena *arena) {
    double normals[FG_LINE_POINTS];
    double probabilities[FG_LINE_POINTS];
    for (size_t k = 0; k < FG_LINE_POINTS; k++) {
        fg_line_point(FG_LINE_POINTS, k, &normals[k]);
        probabilities[k] = fg_normal_cdf(normals[k]);
    }
    fg_reference subject;
    FG_TRY(fg_reference_read(context, graph, &term->reference, arena, &subject));
    const fg_query asked = {.seed = query->seed,
                            .quantiles = probabilities,
                            .quantile_count = FG_LINE_POINTS,
                            .beliefs = &subject,
                            .belief_count = 1,
                            .method = query->method,
                            .sweeps = query->sweeps};
    fg_answer answer;
    const fg_status status = fg_infer_densities(context, graph, &asked, arena, &answer);
    if (status != FG_OK) { /* not every method gives quantiles */
        return status == FG_INVALID || status == FG_POLARITY ? FG_OK : status;
    }
    const double *quantiles = answer.beliefs->quantiles;
    if (quantiles) {
        term->quantiles = looks_gaussian(term, normals, quantiles) ? NULL : quantiles;
        term->kind = term->quantiles ? "quadrature" : NULL;
    }
    return FG_OK;
}

fg_status fg_find_loss_quantiles(fg_context *context, const fg_graph *graph, const fg_query *query,
                                 const fg_report *report, fg_loss_term *terms, size_t count,
                                 fg_arena *arena) {
    const bool gaussian = is_surely_gaussian(graph, report);
    for (fg_loss_term *term = terms; !gaussian && term < terms + count; term++) {
        if (depends_on_shape(term)) {
            term->kind = "moments";
            FG_TRY(can_use_quantiles(term) ? find_for(context, graph, query, term, arena) : FG_OK);
        }
    }
    return FG_OK;
}
