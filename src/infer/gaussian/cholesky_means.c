/* The means, log Z and draws of a factored system.
 *
 * The misfit |A x - b|^2 is b' b - b' A x, which costs nothing but cancels when the means are large
 * beside the noise. Then the residuals are formed afresh, and the means refined from them. */
#include "infer/gaussian/cholesky.h"
#include "math/dense.h"

/* The most by which the numbers that made the misfit may exceed it. */
static const double most_cancellation = 1e4;

/* A refinement that lowers the misfit by less than this share of it leaves nothing to refine. */
static const double settled = 1e-3;

enum { MOST_REFINEMENTS = 3, WORK_PER_DEVIATE = 30 };

/* With r = b - A centre, gives A' r and r' r, the multipliers' priors included. */
static fg_status measure_residuals(fg_factorisation *cholesky, double *g, double *misfit) {
    const fg_sparse *system = cholesky->system;
    fg_reader *reader = &cholesky->reader;
    long double sum = 0;
    fg_fill(system->plan->unknown_count, 0, g);
    for (uint32_t term = 0; term < system->network->term_count; term++) {
        FG_TRY(fg_spend_on_term(system, term));
        fg_reader_read(reader, term);
        fg_reader_recentre(reader, cholesky->centre);
        const fg_block rows = fg_reader_whitened(reader);
        for (size_t i = 0; i < reader->equations.height; i++) {
            const double *row = fg_block_row(rows, i);
            const double residual = row[reader->width];
            sum += residual * residual;
            for (size_t j = 0; j < reader->width; j++) {
                g[reader->unknowns[j]] += row[j] * residual;
            }
        }
    }
    for (size_t i = system->first_multiplier; i < system->plan->unknown_count; i++) {
        sum -= cholesky->centre[i] * cholesky->centre[i];
        g[i] += cholesky->centre[i];
    }
    *misfit = (double)sum;
    return FG_OK;
}

static fg_status refine(fg_factorisation *cholesky, double *misfit) {
    const fg_sparse *system = cholesky->system;
    const size_t count = system->plan->unknown_count;
    if (!cholesky->centre) {
        cholesky->centre = FG_TAKE(system->arena, double, count);
        cholesky->correction = FG_TAKE(system->arena, double, count);
    }
    FG_TRY(system->arena->status);
    cholesky->refined = true;
    for (int round = 0; round < MOST_REFINEMENTS; round++) {
        memcpy(cholesky->centre, system->means, count * sizeof(double));
        FG_TRY(measure_residuals(cholesky, cholesky->correction, misfit));
        const double explained = cholesky->method->load(cholesky, cholesky->correction);
        FG_TRY(cholesky->method->solve(cholesky, cholesky->correction));
        fg_axpy(count, 1, cholesky->correction, system->means);
        *misfit -= explained;
        if (fabs(explained) <= settled * (1 + *misfit)) {
            break;
        }
    }
    return FG_OK;
}

/* The sum of H[j][j] x[j]^2, which the rounding errors of b' A x go with. */
static double magnitude_of_means(const fg_factorisation *cholesky) {
    const double *means = cholesky->system->means;
    const size_t count = cholesky->system->plan->unknown_count;
    double sum = 0;
#pragma omp simd reduction(+ : sum)
    for (size_t j = 0; j < count; j++) {
        sum += cholesky->diagonal[j] * means[j] * means[j];
    }
    return sum;
}

fg_status fg_cholesky_find_means(fg_factorisation *cholesky, fg_solution *solution,
                                 bool *accurate) {
    const fg_sink *sink = cholesky->sink;
    const fg_cholesky_sums *sums = &cholesky->sums;
    cholesky->refined = false;
    FG_TRY(cholesky->method->solve(cholesky, cholesky->system->means));
    double misfit = cholesky->misfit;
    if (!sink->rough && !sink->damping && !sink->cholesky_only &&
        sums->offsets + magnitude_of_means(cholesky) >
            most_cancellation * cholesky->method->reach * (misfit + sums->rows)) {
        if (!cholesky->method->load) {
            *accurate = false;
            return FG_OK;
        }
        FG_TRY(refine(cholesky, &misfit));
    }
    /* A multiplier brings a row of its own, its prior. */
    const double spare_rows = sums->rows - cholesky->system->first_multiplier;
    solution->misfit = misfit;
    solution->explained = sums->explained;
    solution->log_z =
        -0.5 * (spare_rows * FG_LOG_TWO_PI + fg_log_of_product(sums->pivots) + misfit);
    return FG_OK;
}

fg_status fg_cholesky_draw(const fg_factorisation *cholesky, fg_arena *scratch) {
    const fg_sparse *system = cholesky->system;
    const fg_sink *sink = cholesky->sink;
    const size_t count = system->plan->unknown_count;
    double *x = FG_TAKE(scratch, double, count);
    FG_TRY(scratch->status);
    fg_random random = fg_random_seeded(sink->seed);
    for (size_t index = 0; index < sink->draw_count; index++) {
        FG_TRY(fg_spend(system->context, WORK_PER_DEVIATE * (double)count));
        cholesky->method->load_noise(cholesky, &random, x);
        FG_TRY(cholesky->method->solve(cholesky, x));
        fg_axpy(count, 1, system->means, x);
        sink->draw(sink->user, index, x);
    }
    return FG_OK;
}
