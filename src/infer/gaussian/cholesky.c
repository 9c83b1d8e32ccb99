#include "infer/gaussian/cholesky.h"

#include "math/dense.h"

/* The most by which a pivot may fall short of its diagonal entry, and of its probe's square. */
static const double most_pivot_loss = 1e6;
static const double most_probe_loss = 1e8;
static const double most_rough_loss = 1e12;

/* A step may be a little off, as the next corrects it. A long chain's variances keep five digits
 * only up to this loss, so it is the limit where twofold numbers can take over. */
static const double most_rough_loss_for_covs = 1e10;

/* A term's multipliers are differences as small as its noise, and so lose those digits twice. So do
 * the variances of a system with negative pivots. */
static const double most_repeated_loss = 1e4;

/* See fg_is_dominant. It is judged in doubles, which cannot tell much more than its square. */
static const double most_dominance = 1e7;

/* With narrower fronts and fewer unknowns, rotations take little time. */
enum { NARROWEST_FOR_TWOFOLD = 48, FEWEST_FOR_TWOFOLD = 3000 };

static fg_status set_up(const fg_sparse *system, const fg_cholesky_method *method,
                        fg_factorisation **made) {
    fg_arena *arena = system->arena;
    fg_factorisation *cholesky = FG_TAKE(arena, fg_factorisation, 1);
    double *diagonal = fg_take_scratch_vector(system, 0);
    FG_TRY(arena->status);
    *cholesky = (fg_factorisation){.system = system, .method = method, .diagonal = diagonal};
    FG_TRY(fg_reader_init(&cholesky->reader, system,
                          system->frontal ? &system->frontal->fronts : NULL, arena));
    FG_TRY(method->set_up(cholesky, arena));
    *made = cholesky;
    return FG_OK;
}

/* A narrow network is left to rotations, unless it is long and the solve is rough: that is a chain
 * of poses or the like, whose bending is too soft for doubles and which is solved many times. */
static bool twofold_pays(const fg_sparse *system, const fg_sink *sink) {
    const fg_frontal_plan *frontal = system->plan->frontal;
    if (system->plan->unknown_count >= FEWEST_FOR_TWOFOLD) {
        return frontal || sink->rough;
    }
    return frontal && frontal->fronts.widest >= NARROWEST_FOR_TWOFOLD;
}

static void begin(fg_factorisation *cholesky, const fg_sink *sink) {
    const fg_sparse *system = cholesky->system;
    const double reach = cholesky->method->reach;
    const bool has_exact_terms =
        sink->term && !sink->only_term_moments && !sink->cholesky_only && !sink->rough;
    const bool has_multipliers = system->first_multiplier < system->plan->unknown_count;
    cholesky->sink = sink;
    cholesky->most_pivot_loss = has_exact_terms || has_multipliers
                                    ? most_repeated_loss * sqrt(reach)
                                    : most_pivot_loss * reach;
    cholesky->most_probe_loss = has_multipliers ? most_pivot_loss * reach : most_probe_loss * reach;
    if (sink->rough && reach == 1) {
        cholesky->most_pivot_loss = cholesky->most_probe_loss = most_rough_loss;
        if ((sink->node || sink->term) && twofold_pays(system, sink)) {
            cholesky->most_probe_loss = most_rough_loss_for_covs;
        }
    }
    cholesky->most_dominance = most_dominance * sqrt(reach);
    cholesky->may_have_dominant_term = has_exact_terms;
    cholesky->sums = (fg_cholesky_sums){.pivots = FG_EMPTY_PRODUCT};
}

static bool dominates(const fg_factorisation *cholesky, fg_block rows) {
    const fg_reader *reader = &cholesky->reader;
    for (size_t j = 0; j < reader->width; j++) {
        double share = 0;
        for (size_t i = 0; i < reader->equations.height; i++) {
            share += fg_block_row(rows, i)[j] * fg_block_row(rows, i)[j];
        }
        if (fg_is_dominant(cholesky, share, cholesky->diagonal[reader->unknowns[j]])) {
            return true;
        }
    }
    return false;
}

/* Clears *accurate if a term that is wanted is dominant. */
static fg_status check_terms(fg_factorisation *cholesky, bool *accurate) {
    const fg_sparse *system = cholesky->system;
    const fg_sink *sink = cholesky->sink;
    for (uint32_t term = 0; *accurate && term < system->network->term_count; term++) {
        FG_TRY(fg_spend_on_term(system, term));
        if (sink->wants_term(sink->user, term)) {
            fg_reader_read(&cholesky->reader, term);
            *accurate = !dominates(cholesky, fg_reader_whitened(&cholesky->reader));
        }
    }
    return FG_OK;
}

/* cross = A cov. The columns of a term on one node are a run, which the kernel can take. */
static void find_cross(const fg_reader *reader, fg_block rows, fg_block cov) {
    const size_t height = reader->equations.height;
    const size_t width = reader->width;
    const uint32_t *columns = reader->columns;
    bool is_run = width >= FG_MAX_WIDTH;
    for (size_t j = 1; is_run && j < width; j++) {
        is_run = columns[j] == columns[0] + j;
    }
    if (is_run) {
        fg_fill(height * width, 0, reader->cross);
        reader->system->kernels->multiply(height, width, width, 1, fg_block_as_is(rows),
                                          fg_block_at(cov, *columns, *columns),
                                          (fg_block){reader->cross, width});
        return;
    }
    for (size_t i = 0; i < height; i++) {
        for (size_t j = 0; j < width; j++) {
            const double *cov_row = fg_block_row(cov, columns[j]);
            double sum = 0;
            for (size_t k = 0; k < width; k++) {
                sum += fg_block_row(rows, i)[k] * cov_row[columns[k]];
            }
            reader->cross[i * width + j] = sum;
        }
    }
}

/* With whitened rows: u = A mean - b, cross = A cov, and D = I - A cov A'. */
void fg_cholesky_give_term(fg_factorisation *cholesky, fg_block cov) {
    fg_reader *reader = &cholesky->reader;
    if (cholesky->sink->only_term_moments) {
        fg_reader_give(reader, cov, cholesky->sink);
        return;
    }
    if (cholesky->refined) {
        fg_reader_recentre(reader, cholesky->centre);
    }
    const double *x = cholesky->refined ? cholesky->correction : cholesky->system->means;
    const size_t height = reader->equations.height;
    const size_t width = reader->width;
    const fg_block rows = fg_reader_whitened(reader);
    find_cross(reader, rows, cov);
    for (size_t i = 0; i < height; i++) {
        const double *row = fg_block_row(rows, i);
        const double *cross = reader->cross + i * width;
        double residual = -row[width];
        for (size_t j = 0; j < width; j++) {
            residual += row[j] * x[reader->unknowns[j]];
        }
        reader->multiplier[i] = residual;
        for (size_t k = 0; k <= i; k++) {
            reader->complement[i * height + k] = reader->complement[k * height + i] =
                (i == k) - fg_dot(width, cross, fg_block_row(rows, k));
        }
    }
    fg_reader_give(reader, cov, cholesky->sink);
}

static fg_status solve(fg_factorisation *cholesky, const fg_sink *sink, fg_arena *scratch,
                       fg_solution *solution, bool *accurate) {
    begin(cholesky, sink);
    FG_TRY(cholesky->method->factor(cholesky, accurate));
    FG_TRY(cholesky->may_have_dominant_term ? check_terms(cholesky, accurate) : FG_OK);
    FG_TRY(*accurate ? fg_cholesky_find_means(cholesky, solution, accurate) : FG_OK);
    if (!*accurate) {
        return FG_OK;
    }
    FG_TRY(sink->draw_count > 0 ? fg_cholesky_draw(cholesky, scratch) : FG_OK);
    FG_TRY(sink->term ? fg_reader_expect_posteriors(&cholesky->reader, sink, scratch) : FG_OK);
    return sink->node || sink->term ? cholesky->method->invert(cholesky, scratch) : FG_OK;
}

static fg_status solve_twofold(fg_sparse *system, const fg_sink *sink, fg_arena *scratch,
                               fg_solution *solution, bool *accurate) {
    if (!system->frontal) {
        FG_TRY(fg_plan_frontal(system->context, system->network, system->plan, system->arena,
                               &system->frontal));
    }
    FG_TRY(system->twofold ? FG_OK : set_up(system, &fg_twofold_method, &system->twofold));
    return solve(system->twofold, sink, scratch, solution, accurate);
}

static fg_status solve_plain(fg_sparse *system, const fg_sink *sink, fg_arena *scratch,
                             fg_solution *solution, bool *accurate) {
    const fg_cholesky_method *method =
        system->plan->frontal ? &fg_frontal_method : &fg_simplicial_method;
    FG_TRY(system->cholesky ? FG_OK : set_up(system, method, &system->cholesky));
    return solve(system->cholesky, sink, scratch, solution, accurate);
}

fg_status fg_cholesky_solve(fg_sparse *system, const fg_sink *sink, fg_arena *scratch,
                            fg_solution *solution, bool *accurate) {
    const bool may_be_twofold = twofold_pays(system, sink) && !sink->cholesky_only;
    const bool skips_doubles = may_be_twofold && system->needs_twofold && !sink->damping;
    *accurate = false;
    FG_TRY(skips_doubles ? FG_OK : solve_plain(system, sink, scratch, solution, accurate));
    if (*accurate || !may_be_twofold) {
        return FG_OK;
    }
    FG_TRY(solve_twofold(system, sink, scratch, solution, accurate));
    system->needs_twofold = *accurate && !sink->damping;
    return FG_OK;
}
