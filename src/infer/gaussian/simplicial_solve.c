/* The simplicial method's way out: substitutions, and the selected inversion. */
#include "infer/gaussian/simplicial.h"

enum { WORK_PER_UNKNOWN = 10 };

static const fg_simplicial *factors_of(const fg_factorisation *cholesky) {
    return cholesky->factors;
}

FG_INLINE fg_status solve(size_t s, const fg_factorisation *cholesky, double *x) {
    const fg_simplicial factors = *factors_of(cholesky);
    const fg_simplicial_plan *plan = &factors.plan;
    for (uint32_t turn = plan->cell_count; turn-- > 0;) {
        FG_TRY(spend_on_cell(cholesky, turn));
        const size_t cell = plan->order[turn];
        double own[FG_LARGEST_CELL];
        copy_numbers(s, x + cell * s, own);
        divide_backward(s, 1, factors.pivots + cell * s * s, own);
        for (size_t a = plan->first_link[cell]; a < plan->first_link[cell + 1]; a++) {
            subtract_product(s, 1, factors.links + a * s * s, FG_AS_IS, x + plan->later[a] * s,
                             own);
        }
        copy_numbers(s, own, x + cell * s);
    }
    return FG_OK;
}

fg_status fg_simplicial_solve(const fg_factorisation *cholesky, double *x) {
    return BY_CELL_SIZE(solve, factors_of(cholesky)->plan.cell_size, cholesky, x);
}

FG_INLINE double load(size_t s, const fg_simplicial *factors, double *x) {
    const fg_simplicial_plan *plan = &factors->plan;
    double explained = 0;
    for (uint32_t turn = 0; turn < plan->cell_count; turn++) {
        const size_t cell = plan->order[turn];
        const double *pivot = factors->pivots + cell * s * s;
        double *own = x + cell * s;
        for (size_t a = plan->first_link[cell]; a < plan->first_link[cell + 1]; a++) {
            subtract_product(s, 1, factors->links + a * s * s, FG_TRANSPOSED, own,
                             x + plan->later[a] * s);
        }
        divide_forward(s, 1, pivot, own);
        FOR_CELL(size_t i = 0; i < s; i++) {
            explained += own[i] * pivot[i * s + i] * own[i];
        }
        divide_by_pivots(s, 1, pivot, own, own);
    }
    return explained;
}

double fg_simplicial_load(const fg_factorisation *cholesky, double *x) {
    return BY_CELL_SIZE(load, factors_of(cholesky)->plan.cell_size, factors_of(cholesky), x);
}

void fg_simplicial_load_noise(const fg_factorisation *cholesky, fg_random *random, double *x) {
    const fg_simplicial *factors = factors_of(cholesky);
    const size_t s = factors->plan.cell_size;
    for (size_t unknown = 0; unknown < cholesky->system->plan->unknown_count; unknown++) {
        x[unknown] = sqrt(factors->pivots[unknown * s + unknown % s]) * fg_random_normal(random);
    }
}

FG_INLINE void transpose(size_t s, const double *block, double *out) {
    FOR_CELL(size_t i = 0; i < s; i++) {
        FOR_CELL(size_t j = 0; j < s; j++) {
            out[i * s + j] = block[j * s + i];
        }
    }
}

/* The covariance of each later cell with this one: cross[b] = -(the sum of cov[b][a] G[a]'). */
FG_INLINE void find_crosses(size_t s, const fg_simplicial *factors, size_t first, size_t count,
                            double *gains, double *crosses) {
    const uint32_t *later = factors->plan.later + first;
    const size_t block = s * s;
    for (size_t a = 0; a < count; a++) {
        double *cross = crosses + a * block;
        transpose(s, factors->links + (first + a) * block, gains + a * block);
        memset(cross, 0, block * sizeof *cross);
        subtract_product(s, s, factors->pivots + later[a] * block, FG_AS_IS, gains + a * block,
                         cross);
    }
    for (size_t a = 0; a + 1 < count; a++) {
        for (size_t b = a + 1, link = factors->plan.first_link[later[a]]; b < count; b++, link++) {
            while (factors->plan.later[link] != later[b]) {
                link++;
            }
            const double *cov = factors->links + link * block;
            subtract_product(s, s, cov, FG_AS_IS, gains + b * block, crosses + a * block);
            subtract_product(s, s, cov, FG_TRANSPOSED, gains + a * block, crosses + b * block);
        }
    }
}

/* Takahashi's recurrence. `gains` and `crosses` are scratch, with a block for each link. */
FG_INLINE void invert_cell(size_t s, const fg_simplicial *factors, size_t cell, double *gains,
                           double *crosses) {
    const size_t first = factors->plan.first_link[cell];
    const size_t count = factors->plan.first_link[cell + 1] - first;
    double *pivot = factors->pivots + cell * s * s;
    double cov[LARGEST_BLOCK] = {0};
    FOR_CELL(size_t i = 0; i < s; i++) {
        cov[i * s + i] = 1;
    }
    divide_forward(s, s, pivot, cov);
    divide_by_pivots(s, s, pivot, cov, cov);
    divide_backward(s, s, pivot, cov);

    find_crosses(s, factors, first, count, gains, crosses);
    for (size_t a = 0; a < count; a++) {
        double *link = factors->links + (first + a) * s * s;
        subtract_product(s, s, link, FG_AS_IS, crosses + a * s * s, cov);
        transpose(s, crosses + a * s * s, link);
    }
    FOR_CELL(size_t i = 0; i < s; i++) {
        FOR_CELL(size_t j = i; j < s; j++) {
            pivot[i * s + j] = pivot[j * s + i] = cov[i * s + j];
        }
    }
}

/* The covariance of whole cells that share a term or a node, as a packed matrix. */
FG_INLINE void gather_cov(size_t s, const fg_simplicial *factors, size_t width,
                          const uint32_t *unknowns, double *cov) {
    for (size_t a = 0; a < width; a += s) {
        for (size_t b = a; b < width; b += s) {
            bool reversed = false;
            const double *block =
                a == b ? factors->pivots + unknowns[a] * s
                       : link_between(s, factors, unknowns[a] / s, unknowns[b] / s, &reversed);
            FOR_CELL(size_t i = 0; i < s; i++) {
                FOR_CELL(size_t j = 0; j < s; j++) {
                    cov[(a + i) * width + b + j] = cov[(b + j) * width + a + i] =
                        reversed ? block[j * s + i] : block[i * s + j];
                }
            }
        }
    }
}

FG_INLINE fg_status give_nodes(size_t s, const fg_factorisation *cholesky, uint32_t *unknowns,
                               double *cov) {
    const fg_sparse *system = cholesky->system;
    const fg_simplicial *factors = factors_of(cholesky);
    const fg_sink *sink = cholesky->sink;
    const uint32_t count = system->network->node_count;
    const double work = WORK_PER_UNKNOWN * (double)system->plan->unknown_count;
    for (uint32_t node = 0; node < count; node++) {
        FG_TRY(fg_spend_on_item(system->context, node, count, work));
        const uint32_t first = system->plan->first_unknown[node];
        const size_t size = system->plan->first_unknown[node + 1] - first;
        if (size == s) {
            sink->node(sink->user, node, system->means + first, factors->pivots + first * s, s);
        } else if (sink->wants_node(sink->user, node)) {
            for (uint32_t i = 0; i < size; i++) {
                unknowns[i] = first + i;
            }
            gather_cov(s, factors, size, unknowns, cov);
            sink->node(sink->user, node, system->means + first, cov, size);
        }
    }
    return FG_OK;
}

FG_INLINE fg_status give_terms(size_t s, fg_factorisation *cholesky, double *cov) {
    const fg_sparse *system = cholesky->system;
    fg_reader *reader = &cholesky->reader;
    for (uint32_t term = 0; term < system->network->term_count; term++) {
        FG_TRY(fg_spend_on_term(system, term));
        if (cholesky->sink->wants_term(cholesky->sink->user, term)) {
            fg_reader_read(reader, term);
            gather_cov(s, factors_of(cholesky), reader->width, reader->unknowns, cov);
            fg_cholesky_give_term(cholesky, (fg_block){cov, reader->width});
        }
    }
    return FG_OK;
}

FG_INLINE fg_status invert(size_t s, fg_factorisation *cholesky, fg_arena *scratch) {
    const fg_simplicial factors = *factors_of(cholesky);
    const size_t widest = (factors.plan.most_links + 1) * s; /* no term or node is wider */
    double *gains = FG_TAKE(scratch, double, widest *s);
    double *crosses = FG_TAKE(scratch, double, widest *s);
    double *cov = FG_TAKE(scratch, double, widest *widest);
    uint32_t *unknowns = FG_TAKE(scratch, uint32_t, widest);
    FG_TRY(scratch->status);
    for (uint32_t turn = factors.plan.cell_count; turn-- > 0;) {
        FG_TRY(spend_on_cell(cholesky, turn));
        invert_cell(s, &factors, factors.plan.order[turn], gains, crosses);
    }
    FG_TRY(cholesky->sink->node ? give_nodes(s, cholesky, unknowns, cov) : FG_OK);
    return cholesky->sink->term ? give_terms(s, cholesky, cov) : FG_OK;
}

fg_status fg_simplicial_invert(fg_factorisation *cholesky, fg_arena *scratch) {
    return BY_CELL_SIZE(invert, factors_of(cholesky)->plan.cell_size, cholesky, scratch);
}
