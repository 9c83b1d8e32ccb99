/* Variables that a factor type has integrated out by itself, such as the missing readings of a
 * mixture. No solver sees them; their beliefs follow afterwards, from the form's counts. */
#include <math.h>

#include "infer/lower.h"
#include "infer/plate.h"
#include "math/dense.h"
#include "math/mixture.h"

const fg_reference *fg_integrated_of(const fg_plate *plate) {
    return &plate->batch.factor->arguments[plate->form.integrated - 1].reference;
}

fg_status fg_settle_integrated(fg_problem *problem) {
    fg_uses uses = {0};
    for (size_t i = 0; i < problem->plate_count; i++) {
        fg_plate *plate = &problem->plates[i];
        if (!plate->form.integrated) {
            continue;
        }
        FG_TRY(uses.first ? FG_OK : fg_find_uses(problem, &uses));
        /* Draws take more than the two moments that a type predicts, and so do quantiles, but for
         * a mixture of Gaussians. */
        if (fg_draw_count(problem->query) == 0 &&
            !(problem->states[fg_integrated_of(plate)->variable].marginals.quantiles &&
              plate->form.port_count == 0) &&
            fg_is_leaf(problem, &uses, plate, plate->form.integrated - 1)) {
            problem->states[fg_integrated_of(plate)->variable].settled = true;
        } else {
            FG_TRY(fg_drop_form(problem->arena, plate));
        }
    }
    return FG_OK;
}

/* With the form's counts all on one state, its prediction is that state's Gaussian. */
static fg_status predict_quantiles(const fg_problem *problem, const fg_plate *plate, size_t row,
                                   size_t size, fg_arena *scratch, double *quantiles) {
    const fg_query *query = problem->query;
    const size_t states = plate->form.size;
    fg_form sure = plate->form;
    sure.counts = (fg_sums){FG_ZEROS(scratch, double, states), 0};
    double *mean = FG_TAKE(scratch, double, size *(size + 1));
    double *parts = FG_TAKE(scratch, double, 2 * size * states);
    FG_TRY(scratch->status);
    for (size_t state = 0; state < states; state++) {
        sure.counts.data[state] = 1;
        FG_TRY(plate->batch.factor->type->predict(problem->context, &plate->batch, &sure, row,
                                                  scratch, mean, mean + size));
        sure.counts.data[state] = 0;
        for (size_t i = 0; i < size; i++) {
            parts[2 * (i * states + state)] = mean[i];
            parts[2 * (i * states + state) + 1] = sqrt(fmax(mean[size + i * (size + 1)], 0));
        }
    }
    for (size_t i = 0; i < size * query->quantile_count; i++) {
        FG_TRY(fg_spend(problem->context, FG_QUANTILE_WORK * (double)states));
        quantiles[i] = fg_mixture_quantile(states, fg_sum_row(plate->form.counts, row), 1,
                                           parts + 2 * states * (i / query->quantile_count),
                                           query->quantiles[i % query->quantile_count]);
    }
    return FG_OK;
}

static fg_status predict(const fg_problem *problem, const fg_plate *plate, fg_arena *scratch) {
    const fg_reference *reference = fg_integrated_of(plate);
    const fg_state *state = &problem->states[reference->variable];
    const fg_marginals *wanted = &state->marginals;
    const size_t size = state->variable->size;
    for (size_t row = 0; wanted->count > 0 && row < plate->batch.count; row++) {
        const size_t element = fg_element(reference, row);
        if (!fg_is_wanted(wanted, element) ||
            (state->values && fg_count_nan(size, state->values + element * size) == 0)) {
            continue;
        }
        const size_t at = element - wanted->first;
        FG_TRY(fg_spend(problem->context, (double)(plate->form.size * size * size) + 200));
        FG_TRY(plate->batch.factor->type->predict(problem->context, &plate->batch, &plate->form,
                                                  row, scratch, wanted->mean + at * size,
                                                  wanted->cov + at * size * size));
        if (wanted->quantiles) {
            FG_TRY(
                predict_quantiles(problem, plate, row, size, scratch,
                                  wanted->quantiles + at * size * problem->query->quantile_count));
        }
        fg_arena_free(scratch);
    }
    return FG_OK;
}

fg_status fg_predict_integrated(const fg_problem *problem) {
    fg_arena scratch;
    fg_arena_init(&scratch, problem->context);
    fg_status status = FG_OK;
    for (size_t i = 0; i < problem->plate_count && status == FG_OK; i++) {
        if (problem->plates[i].form.integrated) {
            status = predict(problem, &problem->plates[i], &scratch);
        }
    }
    fg_arena_free(&scratch);
    return status;
}
