#include "chain_answer.h"

#include <math.h>

#include "support.h"

/* Unlike fmax, this keeps NaN. */
static double worse(double a, double b) {
    return isnan(a) || a > b ? a : b;
}

/* Errors are in standard deviations, with `floor` added to each variance. */
static double marginals_error(const fg_state *got, const fg_state *truth, double floor) {
    const size_t n = truth->variable->size;
    double error = 0;
    for (size_t k = 0; k < got->marginals.count; k++) {
        const double *mean = truth->marginals.mean + (got->marginals.first + k) * n;
        const double *cov = truth->marginals.cov + (got->marginals.first + k) * n * n;
        for (size_t i = 0; i < n; i++) {
            const double deviation = sqrt(fabs(cov[i * n + i]) + floor + 1e-150);
            error = worse(error, fabs(got->marginals.mean[k * n + i] - mean[i]) /
                                     (deviation + fabs(mean[i]) + 1e-3));
            for (size_t j = 0; j < n; j++) {
                error =
                    worse(error, fabs(got->marginals.cov[(k * n + i) * n + j] - cov[i * n + j]) /
                                     (deviation * sqrt(fabs(cov[j * n + j]) + floor + 1e-150)));
            }
        }
    }
    return error;
}

static double sums_error(fg_sums got, fg_sums truth, size_t rows, size_t size) {
    double error = 0;
    double largest = 1;
    for (size_t i = 0; got.data && i < (got.stride ? rows : 1) * size; i++) {
        error = worse(error, fabs(got.data[i] - truth.data[i]));
        largest = fmax(largest, fabs(truth.data[i]));
    }
    return error / largest;
}

double adjoints_error(const fg_plate *plate, const fg_form *truth) {
    const fg_form *form = &plate->form;
    const size_t rows = plate->batch.count;
    double error = worse(sums_error(form->d_offset, truth->d_offset, rows, form->height),
                         sums_error(form->d_cov, truth->d_cov, rows, form->height * form->height));
    for (int i = 0; i < form->port_count; i++) {
        error = worse(error, sums_error(form->ports[i].d_matrix, truth->ports[i].d_matrix, rows,
                                        form->height * form->ports[i].size));
    }
    return error;
}

answer truth_of(chain_recipe recipe) {
    const fg_component component = random_chain(recipe);
    return (answer){recipe, component.problem, solve_densely(&component)};
}

void assert_matches(const fg_problem *got, double log_z, const answer *truth, double tolerance) {
    const chain_recipe *recipe = &truth->recipe;
    const double floor = recipe->noise == 0 ? recipe->process : recipe->prior == 0 ? 1e-20 : 0;
    double marginals = 0;
    double adjoints = 0;
    for (size_t i = 0; i < got->state_count; i++) {
        marginals =
            worse(marginals, marginals_error(&got->states[i], &truth->problem->states[i], floor));
    }
    for (size_t i = 0; i < got->plate_count; i++) {
        adjoints =
            worse(adjoints, adjoints_error(&got->plates[i], &truth->problem->plates[i].form));
    }
    const double error = fabs(log_z - truth->log_z) / (1 + fabs(truth->log_z));
    ck_assert_msg(worse(error, worse(marginals, adjoints)) <= tolerance,
                  "seed %d, isa %d: log Z is off by %.1e, marginals by %.1e, adjoints by %.1e",
                  (int)recipe->seed, context.isa, error, marginals, adjoints);
}
