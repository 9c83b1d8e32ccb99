#include "infer/terms/linear_term.h"

#include <math.h>

#include "base/memory.h"
#include "math/dense.h"

enum { WORK_PER_TERM = 50 };

fg_status fg_find_term_noise(const fg_component *component, uint32_t term, fg_arena *arena,
                             fg_term_noise *noise, fg_source_of_rows *source) {
    fg_context *context = component->problem->context;
    const fg_plate *plate = fg_plate_of(component, term);
    const size_t n = plate->form.height;
    const double *cov = fg_row(plate->form.cov, fg_network_term(component->network, term).row);
    if (cov == noise->cov) {
        return FG_OK;
    }
    FG_TRY(fg_spend(context, WORK_PER_TERM + (double)(n * n * n)));
    double *transform = FG_TAKE(arena, double, 2 * n * n);
    FG_TRY(arena->status);
    fg_whitening whitening;
    if (!fg_whiten(n, cov, transform, transform + n * n, &whitening)) {
        return FG_FAIL(&context->error, FG_DECLINED,
                       "factor \"%.80s\" has a covariance that is not semidefinite",
                       plate->batch.factor->name);
    }
    *noise = (fg_term_noise){cov, transform, (uint32_t)(n - whitening.rank), whitening.log_det};
    source->tallest = fg_max_size(source->tallest, n);
    source->any_hard |= noise->hard > 0;
    return FG_OK;
}

void fg_read_linear_term(const fg_component *component, uint32_t term, fg_equations *equations) {
    equations->height = fg_plate_of(component, term)->form.height;
    fg_term_rows(component, term, equations->matrix, equations->offset);
    for (size_t i = 0; equations->hard > 0 && i < equations->height; i++) {
        equations->offset_size[i] = fabs(equations->offset[i]);
    }
}
