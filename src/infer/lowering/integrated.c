/* Variables that a factor type has integrated out by itself, such as the missing readings of a
 * mixture. No solver sees them; their beliefs follow afterwards, from the form's counts, and their
 * draws from the states that were drawn. */
#include <math.h>

#include "base/random.h"
#include "infer/forms/enumerated.h"
#include "infer/forms/plate.h"
#include "infer/lower.h"
#include "math/counts.h"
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
               ? outcomes->marginals.count == 0 || has_states_to_draw_from(problem, plate)
               : problem->query->goal != FG_FIND_BEST;
}

/* Draws take more than the two moments that a type predicts, and so do quantiles, but for a
 * mixture of Gaussians. */
static bool may_stay_integrated(const fg_problem *problem, const fg_plate *plate) {
    const fg_state *state = &problem->states[fg_integrated_of(plate)->variable];
    return fg_draw_count(problem->query) == 0 &&
           !(state->marginals.quantiles && plate->form.port_count == 0);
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
                       ? fg_enumerate_missing(problem->context, problem->arena, plate)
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

static size_t moment_count(const prediction *p) {
    return p->size * (1 + p->size);
}

/* For each entry of the table, a mean and a covariance. A form that has its counts all on one entry
 * predicts that entry's. */
static fg_status predict_each(const prediction *p, double **moments) {
    const fg_plate *plate = p->plate;
    fg_form sure = plate->form;
    sure.counts = (fg_sums){FG_ZEROS(p->scratch, double, sure.size), 0};
    *moments = FG_TAKE(p->scratch, double, sure.size *moment_count(p));
    FG_TRY(p->scratch->status);
    for (size_t entry = 0; entry < sure.size; entry++) {
        const fg_plate *part = plate->parts ? &plate->parts[entry] : NULL;
        double *mean = *moments + entry * moment_count(p);
        sure.counts.data[entry] = 1;
        FG_TRY(plate->batch.factor->type->predict(
            p->problem->context, part ? &part->batch : &plate->batch, part ? &part->form : &sure,
            p->row, p->scratch, mean, mean + p->size));
        sure.counts.data[entry] = 0;
    }
    return FG_OK;
}

/* Of one component: a mixture of counts if the table was enumerated, and otherwise of Gaussians. */
static fg_status predict_quantiles(const prediction *p, const double *moments, size_t i) {
    const fg_query *query = p->problem->query;
    const size_t entries = p->plate->form.size;
    const double *weights = fg_sum_row(p->plate->form.counts, p->row);
    double *parts = FG_TAKE(p->scratch, double, 2 * entries);
    fg_count_law *laws = FG_TAKE(p->scratch, fg_count_law, entries);
    FG_TRY(p->scratch->status);
    for (size_t entry = 0; entry < entries; entry++, moments += moment_count(p)) {
        const double variance = fmax(moments[p->size + i * (p->size + 1)], 0);
        parts[2 * entry] = moments[i];
        parts[2 * entry + 1] = sqrt(variance);
        laws[entry] = fg_count_law_of(moments[i], variance);
    }
    double *quantiles = p->wanted->quantiles + (p->at * p->size + i) * query->quantile_count;
    const double work = p->plate->parts ? FG_COUNT_QUANTILE_WORK : FG_QUANTILE_WORK;
    for (size_t q = 0; q < query->quantile_count; q++) {
        FG_TRY(fg_spend(p->problem->context, work * (double)entries));
        quantiles[q] = p->plate->parts
                           ? fg_count_quantile(entries, laws, weights, query->quantiles[q])
                           : fg_mixture_quantile(entries, weights, 1, parts, query->quantiles[q]);
    }
    return FG_OK;
}

static void mix_parts(const prediction *p, const double *moments, double *mean, double *cov) {
    const double *weights = fg_sum_row(p->plate->form.counts, p->row);
    fg_fill(p->size, 0, mean);
    fg_fill(p->size * p->size, 0, cov);
    double total = 0;
    for (size_t entry = 0; entry < p->plate->form.size; entry++, moments += moment_count(p)) {
        if (weights[entry] > 0) {
            total += weights[entry];
            fg_mix_moments(p->size, weights[entry] / total, moments, moments + p->size, p->size,
                           mean, cov);
        }
    }
}

static fg_status predict_marginal(const prediction *p) {
    const fg_plate *plate = p->plate;
    double *mean = p->wanted->mean + p->at * p->size;
    double *cov = p->wanted->cov + p->at * p->size * p->size;
    double *moments = NULL;
    FG_TRY(fg_spend(p->problem->context, (double)(plate->form.size * p->size * p->size) + 200));
    FG_TRY(plate->parts || p->wanted->quantiles ? predict_each(p, &moments) : FG_OK);
    const double *known = fg_row(plate->batch.operands[plate->form.integrated - 1].values, p->row);
    for (size_t i = 0; i < p->size && p->wanted->quantiles; i++) {
        FG_TRY(isnan(known[i]) ? predict_quantiles(p, moments, i) : FG_OK);
    }
    if (plate->parts) {
        mix_parts(p, moments, mean, cov);
        return FG_OK;
    }
    return plate->batch.factor->type->predict(p->problem->context, &plate->batch, &plate->form,
                                              p->row, p->scratch, mean, cov);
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
