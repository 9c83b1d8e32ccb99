#include "infer/forms/energy.h"

#include <math.h>

#include "factors/input.h"
#include "math/dense.h"

/* -sum of count log entry, where an entry that is never visited adds nothing. */
static fg_status table_energy(const fg_problem *problem, const fg_plate *plate, double *energy) {
    const fg_form *form = &plate->form;
    const size_t rows = fg_distinct_rows(form->counts.stride, plate->batch.count);
    for (size_t row = 0; row < rows; row++) {
        FG_TRY(fg_spend(problem->context, 5 * (double)form->size));
        const double *table = fg_row(form->table, row);
        const double *counts = fg_sum_row(form->counts, row);
        for (size_t i = 0; i < form->size; i++) {
            if (counts[i] > 0) {
                *energy -= counts[i] * (form->in_logs ? table[i] : log(table[i]));
            }
        }
    }
    return FG_OK;
}

/* The entropy of N(0, cov) within its support: (rank (1 + log 2 pi) + log pdet cov) / 2.
 *
 * With T cov T' = diag(I, 0) and N the rows of T that cov annihilates, Jacobi's identity for
 * complementary minors gives pdet cov = det(N N') / det(T)^2. `scratch` holds 2 n n numbers. */
static double noise_entropy(size_t n, const double *cov, double *scratch) {
    double *transform = scratch;
    double *gram = scratch + n * n;
    fg_whitening whitening;
    fg_whiten(n, cov, transform, gram, &whitening);

    const size_t nullity = n - whitening.rank;
    const double *null_rows = transform + whitening.rank * n;
    fg_set_product(nullity, nullity, n, null_rows, FG_AS_IS, null_rows, FG_TRANSPOSED, gram);
    fg_cholesky(nullity, gram);
    return (double)whitening.rank * (1 + FG_LOG_TWO_PI) / 2 - whitening.log_det +
           fg_log_diagonal(nullity, gram);
}

/* E[r' inverse(cov) r] / 2 = rank / 2 - tr(d_cov cov), so the energy is the noise's own entropy
 * less that trace. */
static fg_status linear_energy(const fg_problem *problem, const fg_plate *plate, double *energy) {
    const fg_form *form = &plate->form;
    const size_t n = form->height;
    const size_t count = plate->batch.count;
    double *scratch = FG_TAKE(problem->arena, double, 2 * n * n);
    FG_TRY(problem->arena->status);

    const size_t distinct = fg_distinct_rows(form->cov.stride, count);
    for (size_t row = 0; row < distinct; row++) {
        FG_TRY(fg_spend(problem->context, 50 + (double)(n * n * n)));
        const double repeats = form->cov.stride ? 1 : (double)count;
        *energy += repeats * noise_entropy(n, fg_row(form->cov, row), scratch);
    }
    for (size_t row = 0; row < fg_distinct_rows(form->d_cov.stride, count); row++) {
        *energy -= fg_dot(n * n, fg_sum_row(form->d_cov, row), fg_row(form->cov, row));
    }
    return FG_OK;
}

fg_status fg_plate_energy(const fg_problem *problem, const fg_plate *plate, double *energy) {
    *energy = 0;
    return plate->form.kind == FG_FORM_TABLE ? table_energy(problem, plate, energy)
                                             : linear_energy(problem, plate, energy);
}
