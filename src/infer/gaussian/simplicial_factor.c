/* The simplicial method's way in: all the terms are added up, and then each cell in turn is taken
 * out of the later ones. */
#include "infer/gaussian/simplicial.h"

/* Millions of like numbers round alike, so they are summed in parts of this many. */
enum { PART = 1024 };

static fg_status set_up(fg_factorisation *cholesky, fg_arena *arena) {
    const fg_sparse *system = cholesky->system;
    const fg_simplicial_plan *plan = system->plan->simplicial;
    const size_t block_bytes = sizeof(double) * plan->cell_size * plan->cell_size;
    const fg_simplicial factors = {
        .plan = *plan,
        .pivots = fg_arena_take(arena, plan->cell_count, block_bytes),
        .links = fg_arena_take(arena, plan->first_link[plan->cell_count], block_bytes),
        .probe = fg_take_scratch_vector(system, 1)};
    cholesky->factors = fg_arena_copy(arena, &factors, 1, sizeof factors);
    return arena->status;
}

/* A term's share of [H, A' b] is the product of its rows, transposed, and themselves; or for a
 * curvature, the rows as they are. */
typedef struct {
    size_t height, width;
    bool is_curvature;
    fg_block rows;
} share;

/* The share's entries in s rows from `row` and so many columns from `column`. */
FG_INLINE void find_block(size_t s, size_t columns, const share *term, size_t row, size_t column,
                          double *block) {
    FOR_CELL(size_t i = 0; i < s; i++) {
        FOR_CELL(size_t j = 0; j < columns; j++) {
            block[i * columns + j] =
                term->is_curvature ? fg_block_row(term->rows, row + i)[column + j] : 0;
        }
    }
    const size_t depth = term->is_curvature ? 0 : term->height;
    FOR_CELL(size_t k = 0; k < depth; k++) {
        const double *left = fg_block_row(term->rows, k) + row;
        const double *right = fg_block_row(term->rows, k) + column;
        FOR_CELL(size_t i = 0; i < s; i++) {
            FOR_CELL(size_t j = 0; j < columns; j++) {
                block[i * columns + j] += left[i] * right[j];
            }
        }
    }
}

FG_INLINE void add_block(size_t s, const double *block, bool transposed, double *to) {
    FOR_CELL(size_t i = 0; i < s; i++) {
        FOR_CELL(size_t j = 0; j < s; j++) {
            to[i * s + j] += transposed ? block[j * s + i] : block[i * s + j];
        }
    }
}

/* Until the cells are taken out, `probe` is the greatest share that a term has of the diagonal. */
FG_INLINE void add_share(size_t s, const fg_simplicial *factors, const uint32_t *unknowns,
                         share term, double *right_side) {
    double block[LARGEST_BLOCK];
    for (size_t a = 0; a < term.width; a += s) {
        const size_t first = unknowns[a];
        find_block(s, 1, &term, a, term.width, block);
        FOR_CELL(size_t i = 0; i < s; i++) {
            right_side[first + i] += block[i];
        }
        find_block(s, s, &term, a, a, block);
        add_block(s, block, false, factors->pivots + first * s);
        FOR_CELL(size_t i = 0; i < s; i++) {
            double *greatest = &factors->probe[first + i];
            *greatest = block[i * s + i] > *greatest ? block[i * s + i] : *greatest;
        }
        for (size_t b = a + s; b < term.width; b += s) {
            bool reversed;
            double *link = link_between(s, factors, first / s, unknowns[b] / s, &reversed);
            find_block(s, s, &term, a, b, block);
            add_block(s, block, reversed, link);
        }
    }
}

/* Returns the rows' share of b' b. */
FG_INLINE double add_rows(size_t s, const fg_simplicial *factors, const uint32_t *unknowns,
                          share term, double *right_side) {
    add_share(s, factors, unknowns, term, right_side);
    double offsets = 0;
    for (size_t i = 0; !term.is_curvature && i < term.height; i++) {
        const double offset = fg_block_row(term.rows, i)[term.width];
        offsets += offset * offset;
    }
    return offsets;
}

/* Likewise. A term that is as tall as a cell is common enough to have code of its own. */
FG_INLINE double add_term(size_t s, const fg_simplicial *factors, const fg_reader *reader,
                          double *right_side) {
    const fg_block rows = fg_reader_whitened(reader);
    const fg_equations *equations = &reader->equations;
    if (equations->height == s && !equations->is_curvature) {
        return add_rows(s, factors, reader->unknowns, (share){s, reader->width, false, rows},
                        right_side);
    }
    const share term = {equations->height, reader->width, equations->is_curvature, rows};
    return add_rows(s, factors, reader->unknowns, term, right_side);
}

FG_INLINE fg_status assemble(size_t s, fg_factorisation *cholesky, const fg_simplicial *factors) {
    const fg_sparse *system = cholesky->system;
    const size_t count = system->plan->unknown_count;
    fg_reader *reader = &cholesky->reader;
    memset(factors->pivots, 0, count * s * sizeof(double));
    memset(factors->links, 0, factors->plan.first_link[count / s] * s * s * sizeof(double));
    memset(factors->probe, 0, count * sizeof(double));
    memset(system->means, 0, count * sizeof(double));
    fg_cholesky_sums part = {.pivots = FG_EMPTY_PRODUCT};
    for (uint32_t term = 0; term < system->network->term_count; term++) {
        FG_TRY(fg_spend_on_term(system, term));
        fg_reader_read(reader, term);
        part.offsets += add_term(s, factors, reader, system->means);
        part.rows += reader->equations.is_curvature ? 0 : (double)reader->equations.height;
        if (term % PART == PART - 1) {
            fg_move_sums(&part, &cholesky->sums);
        }
    }
    fg_move_sums(&part, &cholesky->sums);
    return FG_OK;
}

/* Notes the diagonal, starts the probe, and adds the priors. */
FG_INLINE void prepare(size_t s, fg_factorisation *cholesky, const fg_simplicial *factors) {
    bool any_dominant = false;
    for (uint32_t unknown = 0; unknown < cholesky->system->plan->unknown_count; unknown++) {
        double *diagonal = &factors->pivots[unknown * s + unknown % s];
        any_dominant |= fg_is_dominant(cholesky, factors->probe[unknown], *diagonal);
        cholesky->diagonal[unknown] = *diagonal;
        factors->probe[unknown] = fg_probe_for(unknown, *diagonal);
        const fg_prior prior = fg_prior_on(cholesky, unknown);
        *diagonal += prior.damping;
        cholesky->system->means[unknown] += prior.pull;
    }
    cholesky->may_have_dominant_term &= any_dominant;
}

/* Factors a pivot in place, and gives D. */
FG_INLINE void factor_pivot(size_t s, double *pivot, double *values) {
    FOR_CELL(size_t k = 0; k < s; k++) {
        values[k] = pivot[k * s + k];
        pivot[k * s + k] = 1 / values[k];
        FOR_CELL(size_t i = k + 1; i < s; i++) {
            const double unit = pivot[k * s + i] * pivot[k * s + k];
            FOR_CELL(size_t j = i; j < s; j++) {
                pivot[i * s + j] -= unit * pivot[k * s + j];
            }
            pivot[k * s + i] = unit;
        }
    }
}

/* With the cell's rows V = D U, each pair of later cells loses U[a]' V[b]. Their link is sure to be
 * there, and the links of a come in the same order as those of the cell. */
FG_INLINE void update_later_cells(size_t s, const fg_simplicial *factors, size_t cell,
                                  const double *pivot, double *right_side) {
    const fg_simplicial_plan *plan = &factors->plan;
    const size_t end = plan->first_link[cell + 1];
    for (size_t a = plan->first_link[cell]; s > 1 && a < end; a++) {
        divide_forward(s, s, pivot, factors->links + a * s * s);
    }
    for (size_t a = plan->first_link[cell]; a < end; a++) {
        const size_t later = plan->later[a];
        double *link = factors->links + a * s * s;
        double unit[LARGEST_BLOCK];
        divide_by_pivots(s, s, pivot, link, unit);
        subtract_product(s, s, unit, FG_TRANSPOSED, link, factors->pivots + later * s * s);
        subtract_product(s, 1, unit, FG_TRANSPOSED, right_side + cell * s, right_side + later * s);
        subtract_product(s, 1, unit, FG_TRANSPOSED, factors->probe + cell * s,
                         factors->probe + later * s);
        for (size_t b = a + 1, target = plan->first_link[later]; b < end; b++, target++) {
            while (plan->later[target] != plan->later[b]) {
                target++;
            }
            subtract_product(s, s, unit, FG_TRANSPOSED, factors->links + b * s * s,
                             factors->links + target * s * s);
        }
        divide_backward(s, s, pivot, unit);
        copy_numbers(s * s, unit, link);
    }
}

/* False if a pivot cannot be trusted. */
FG_INLINE bool take_out(size_t s, const fg_factorisation *cholesky, const fg_simplicial *factors,
                        size_t cell, fg_cholesky_sums *sums) {
    double *right_side = cholesky->system->means + cell * s;
    double *probe = factors->probe + cell * s;
    double pivot[LARGEST_BLOCK];
    double values[FG_LARGEST_CELL];
    copy_numbers(s * s, factors->pivots + cell * s * s, pivot);
    factor_pivot(s, pivot, values);
    copy_numbers(s * s, pivot, factors->pivots + cell * s * s);
    divide_forward(s, 1, pivot, right_side);
    divide_forward(s, 1, pivot, probe);
    update_later_cells(s, factors, cell, pivot, cholesky->system->means);
    bool trusted = true;
    FOR_CELL(size_t i = 0; i < s; i++) {
        const fg_pivot taken = {values[i], pivot[i * s + i], right_side[i], probe[i]};
        trusted &= fg_take_pivot(cholesky, (uint32_t)(cell * s + i), taken, sums);
    }
    divide_by_pivots(s, 1, pivot, right_side, right_side);
    return trusted;
}

FG_INLINE fg_status factor_cells(size_t s, fg_factorisation *cholesky, bool *accurate) {
    const fg_simplicial factors = *(const fg_simplicial *)cholesky->factors;
    FG_TRY(assemble(s, cholesky, &factors));
    prepare(s, cholesky, &factors);
    fg_cholesky_sums part = {.pivots = FG_EMPTY_PRODUCT};
    *accurate = isfinite(cholesky->sums.offsets);
    for (uint32_t turn = 0; *accurate && turn < factors.plan.cell_count; turn++) {
        FG_TRY(spend_on_cell(cholesky, turn));
        *accurate = take_out(s, cholesky, &factors, factors.plan.order[turn], &part);
        if (turn % PART == PART - 1) {
            fg_move_sums(&part, &cholesky->sums);
        }
    }
    fg_move_sums(&part, &cholesky->sums);
    cholesky->misfit = cholesky->sums.offsets - cholesky->sums.explained;
    return FG_OK;
}

static fg_status factor(fg_factorisation *cholesky, bool *accurate) {
    return BY_CELL_SIZE(factor_cells, cholesky->system->plan->simplicial->cell_size, cholesky,
                        accurate);
}

const fg_cholesky_method fg_simplicial_method = {
    .reach = 1,
    .set_up = set_up,
    .factor = factor,
    .solve = fg_simplicial_solve,
    .load = fg_simplicial_load,
    .load_noise = fg_simplicial_load_noise,
    .invert = fg_simplicial_invert,
};
