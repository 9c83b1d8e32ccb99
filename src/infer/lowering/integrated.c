/* Variables that a factor type has integrated out by itself, such as the missing readings of a
 * mixture. No solver sees them; their beliefs follow afterwards, from the form's counts, and their
 * draws from the states that were drawn. */
#include <math.h>

#include "base/random.h"
#include "infer/forms/enumerated.h"
#include "infer/forms/plate.h"
#include "infer/forms/prediction.h"
#include "infer/lower.h"
#include "infer/terms/nodes.h"
#include "math/dense.h"
#include "math/mixture.h"

enum { OWN_STREAM = 0x10000001 }; /* added to the seed, so as not to repeat a solver's numbers */

const fg_reference *fg_integrated_of(const fg_plate *plate) {
    return &plate->batch.factor->arguments[plate->form.integrated - 1].reference;
}

/* An outcome is drawn afterwards, from the states that were drawn, so those must be kept. */
static bool has_states_to_draw_from(const fg_problem *problem, const fg_plate *plate) {
    for (int port = 0; port < plate->form.port_count; port++) {
        const size_t id = fg_port_reference(plate, port)->variable;
        if (plate->form.ports[port].argument > 0 &&
            problem->states[id].marginals.count < problem->states[id].variable->count) {
            return false;
        }
    }
    return true;
}

static bool may_integrate_outcomes(const fg_problem *problem, const fg_plate *plate) {
    const fg_state *outcomes = &problem->states[plate->batch.factor->arguments->reference.variable];
    return problem->query->goal == FG_FIND_DRAWS
               ? outcomes->marginals.count == 0 ||
                     (plate->batch.factor->type->draw && has_states_to_draw_from(problem, plate))
               : problem->query->goal != FG_FIND_BEST;
}

/* Draws take more than the two moments that a type predicts, and so do quantiles, but for a
 * mixture of Gaussians. */
static bool may_stay_integrated(const fg_problem *problem, const fg_plate *plate) {
    const fg_state *state = &problem->states[fg_integrated_of(plate)->variable];
    return fg_draw_count(problem->query) == 0 &&
           !(state->marginals.quantiles && plate->form.port_count == 0);
}

fg_status fg_integrate_outcomes(fg_problem *problem, fg_plate *plate) {
    FG_TRY(fg_enumerate_missing(problem->context, problem->arena, plate));
    return fg_make_adjoints(problem->arena, plate);
}

fg_status fg_settle_integrated(fg_problem *problem) {
    fg_uses uses = {0};
    for (size_t i = 0; i < problem->plate_count; i++) {
        fg_plate *plate = &problem->plates[i];
        if (!plate->form.integrated && !fg_misses_outcomes(plate)) {
            continue;
        }
        FG_TRY(uses.first ? FG_OK : fg_find_uses(problem, &uses));
        if (!plate->form.integrated) {
            FG_TRY(may_integrate_outcomes(problem, plate) && fg_is_leaf(problem, &uses, plate, 0)
                       ? fg_integrate_outcomes(problem, plate)
                       : FG_OK);
        } else if (!may_stay_integrated(problem, plate) ||
                   !fg_is_leaf(problem, &uses, plate, plate->form.integrated - 1)) {
            FG_TRY(fg_drop_form(problem->arena, plate));
        }
        if (plate->form.integrated) {
            problem->states[fg_integrated_of(plate)->variable].settled = true;
        }
    }
    return FG_OK;
}

/* One row of a plate, whose integrated argument is wanted. */
typedef struct {
    const fg_problem *problem;
    const fg_plate *plate;
    size_t row, size;
    const fg_marginals *wanted;
    size_t at; /* the element, among those wanted */
    fg_arena *scratch;
} prediction;

/* Of one component: a mixture of counts, or of Gaussians. */
static fg_status predict_quantiles(const prediction *p, const double *moments, size_t i) {
    const fg_query *query = p->problem->query;
    const size_t entries = p->plate->form.size;
    const bool counts = fg_counts_outcomes(p->plate->batch.factor);
    const double *weights = fg_sum_row(p->plate->form.counts, p->row);
    double *parts = FG_TAKE(p->scratch, double, 2 * entries);
    fg_count_law *laws = FG_TAKE(p->scratch, fg_count_law, entries);
    FG_TRY(p->scratch->status);
    for (size_t entry = 0; entry < entries; entry++, moments += p->size * (1 + p->size)) {
        const double variance = fmax(moments[p->size + i * (p->size + 1)], 0);
        parts[2 * entry] = moments[i];
        parts[2 * entry + 1] = sqrt(variance);
        laws[entry] = fg_count_law_of(moments[i], variance);
    }
    double *quantiles = p->wanted->quantiles + (p->at * p->size + i) * query->quantile_count;
    const double work = counts ? FG_COUNT_QUANTILE_WORK : FG_QUANTILE_WORK;
    for (size_t q = 0; q < query->quantile_count; q++) {
        FG_TRY(fg_spend(p->problem->context, work * (double)entries));
        quantiles[q] = counts
                           ? fg_count_quantile(entries, laws, weights, query->quantiles[q])
                           : fg_mixture_quantile(entries, weights, 1, parts, query->quantiles[q]);
    }
    return FG_OK;
}

static fg_status predict_marginal(const prediction *p) {
    const fg_plate *plate = p->plate;
    fg_context *context = p->problem->context;
    if (p->wanted->quantiles) {
        double *moments;
        FG_TRY(fg_predict_entries(context, plate, p->row, p->scratch, &moments));
        const fg_rows known = plate->batch.operands[plate->form.integrated - 1].values;
        for (size_t i = 0; i < p->size; i++) {
            FG_TRY(isnan(fg_row(known, p->row)[i]) ? predict_quantiles(p, moments, i) : FG_OK);
        }
    }
    return fg_predict_row(context, plate, p->row, p->scratch, p->wanted->mean + p->at * p->size,
                          p->wanted->cov + p->at * p->size * p->size);
}

static const fg_plate *part_in_draw(const prediction *p, size_t draw) {
    size_t entry = 0;
    for (int port = 0; port < p->plate->form.port_count; port++) {
        const fg_reference *reference = fg_port_reference(p->plate, port);
        const fg_marginals *drawn = &p->problem->states[reference->variable].marginals;
        const double known = *fg_row(fg_port_operand(p->plate, port)->values, p->row);
        const double state = isnan(known)
                                 ? drawn->draws[draw * drawn->count + fg_element(reference, p->row)]
                                 : known;
        entry = entry * p->plate->form.ports[port].size + (size_t)state;
    }
    return &p->plate->parts[entry];
}

static fg_status draw_outcomes(const prediction *p, fg_random *random) {
    for (size_t draw = 0; draw < fg_draw_count(p->problem->query); draw++) {
        FG_TRY(fg_spend(p->problem->context, 100 * (double)p->size));
        const fg_plate *part = part_in_draw(p, draw);
        part->batch.factor->type->draw(&part->batch, &part->form, p->row, random,
                                       p->wanted->draws +
                                           (draw * p->wanted->count + p->at) * p->size);
    }
    return FG_OK;
}

static fg_status predict(const fg_problem *problem, const fg_plate *plate, fg_random *random,
                         fg_arena *scratch) {
    const fg_reference *reference = fg_integrated_of(plate);
    const fg_state *state = &problem->states[reference->variable];
    prediction p = {.problem = problem,
                    .plate = plate,
                    .size = state->variable->size,
                    .wanted = &state->marginals,
                    .scratch = scratch};
    for (; p.wanted->count > 0 && p.row < plate->batch.count; p.row++) {
        const size_t element = fg_element(reference, p.row);
        if (fg_is_wanted(p.wanted, element) &&
            (!state->values || fg_count_nan(p.size, state->values + element * p.size) > 0)) {
            p.at = element - p.wanted->first;
            FG_TRY(p.wanted->draws ? draw_outcomes(&p, random) : predict_marginal(&p));
            fg_arena_free(scratch);
        }
    }
    return FG_OK;
}

fg_status fg_predict_integrated(const fg_problem *problem) {
    fg_arena scratch;
    fg_arena_init(&scratch, problem->context);
    fg_random random = fg_random_seeded(problem->query->seed + OWN_STREAM);
    fg_status status = FG_OK;
    for (size_t i = 0; i < problem->plate_count && status == FG_OK; i++) {
        if (problem->plates[i].form.integrated) {
            status = predict(problem, &problem->plates[i], &random, &scratch);
        }
    }
    fg_arena_free(&scratch);
    return status;
}
