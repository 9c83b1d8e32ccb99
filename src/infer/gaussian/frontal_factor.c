/* The multifrontal method's inward pass. Beside each front's matrix ride the right side, the probe,
 * and the diagonal of H, to which each pivot is compared. */
#include "base/parallel.h"
#include "infer/gaussian/frontal.h"

static fg_status set_up(fg_factorisation *cholesky) {
    const fg_sparse *system = cholesky->system;
    const fg_frontal_plan *plan = system->plan->frontal;
    const uint32_t clique_count = plan->fronts.tree.clique_count;
    const int lane_count = plan->jobs.clique_count > 1 ? fg_lanes(system->context) : 1;
    fg_arena *arena = system->arena;
    const fg_frontal factors = {
        .cholesky = cholesky,
        .plan = plan,
        .kernels = system->kernels,
        .panels = FG_TAKE(arena, double, plan->panel_at[clique_count]),
        .parcels = FG_TAKE(arena, double, plan->parcel_at[plan->jobs.clique_count]),
        .opened = FG_TAKE(arena, bool, clique_count),
        .sums = FG_TAKE(arena, fg_cholesky_sums, plan->jobs.clique_count),
        .lanes = FG_TAKE(arena, fg_frontal_lane, lane_count)};
    FG_TRY(arena->status);
    for (fg_frontal_lane *lane = factors.lanes; lane < factors.lanes + lane_count; lane++) {
        lane->stack = FG_TAKE(arena, double, plan->stack_size);
        lane->vector = FG_TAKE(arena, double, fg_padded(plan->fronts.widest + 32));
        FG_TRY(fg_assembly_init(&lane->assembly, system, arena));
    }
    cholesky->factors = fg_arena_copy(arena, &factors, 1, sizeof factors);
    return arena->status;
}

/* A clique's front, which is cleared when it is first needed. */
static fg_block open_front(const fg_frontal *factors, int lane, uint32_t clique) {
    const fg_block front = fg_front_on(factors, lane, clique);
    if (!factors->opened[clique]) {
        factors->opened[clique] = true;
        const size_t width = fg_front_of(&factors->plan->fronts, clique).width;
        for (size_t first = 0; first < width; first += FG_MAX_WIDTH) {
            /* The kernels work on whole bands of rows, from the diagonal block on. */
            for (size_t i = first; i < width && i < first + FG_MAX_WIDTH; i++) {
                memset(fg_block_row(front, i) + first, 0, (front.stride - first) * sizeof(double));
            }
        }
    }
    return front;
}

/* Adds a child's Schur complement to its parent's front. */
static void extend_add(fg_front child, fg_upper complement, size_t parent_width, fg_block parent) {
    const uint32_t *places = child.in_parent;
    for (size_t i = 0; i < child.separator; i++) {
        const double *from = fg_upper_row(complement, i);
        double *to = fg_block_row(parent, places[i]);
#pragma GCC unroll 4
        for (size_t j = i; j < child.separator; j++) {
            to[places[j]] += from[j];
        }
        for (size_t j = 0; j < FG_EXTRA_COLUMNS; j++) {
            to[parent_width + j] += from[child.separator + j];
        }
    }
}

static void collect_parcels(const fg_frontal *factors, uint32_t clique, fg_block matrix) {
    const fg_frontal_plan *plan = factors->plan;
    const fg_clique_tree *tree = &plan->fronts.tree;
    for (uint32_t i = tree->first_child[clique]; i < tree->first_child[clique + 1]; i++) {
        const uint32_t child = tree->children[i];
        if (plan->job[child] != plan->job[clique]) {
            extend_add(fg_front_of(&plan->fronts, child), fg_parcel_of(factors, child),
                       fg_front_of(&plan->fronts, clique).width, matrix);
        }
    }
}

static void hand_up(const fg_frontal *factors, int lane, uint32_t clique, fg_block matrix) {
    const fg_fronts *fronts = &factors->plan->fronts;
    const fg_front front = fg_front_of(fronts, clique);
    const fg_upper complement = {fg_block_at(matrix, front.own, front.own).data, matrix.stride,
                                 false};
    if (fg_has_parent_at_hand(factors->plan, clique)) {
        const uint32_t parent = fronts->tree.parent[clique];
        extend_add(front, complement, fg_front_of(fronts, parent).width,
                   open_front(factors, lane, parent));
        return;
    }
    const fg_upper parcel = fg_parcel_of(factors, clique);
    for (size_t i = 0; i < front.separator; i++) {
        memcpy(fg_upper_row(parcel, i) + i, fg_upper_row(complement, i) + i,
               (parcel.stride - i) * sizeof(double));
    }
}

/* The diagonal of an own row is complete. Cleared, it is passed on to no other row. */
static void set_diagonal_aside(const fg_factorisation *cholesky, fg_front front, fg_block matrix) {
    for (size_t i = 0; i < front.own; i++) {
        double *extras = fg_block_row(matrix, i) + front.width;
        if (cholesky->sink->damping) {
            fg_block_row(matrix, i)[i] += cholesky->sink->damping[front.unknowns[i]];
        }
        if (cholesky->sink->pull) {
            extras[FG_RIGHT_SIDE] += cholesky->sink->pull[front.unknowns[i]];
        }
        cholesky->diagonal[front.unknowns[i]] = extras[FG_DIAGONAL];
        extras[FG_PROBE] += fg_probe_for(front.unknowns[i], extras[FG_DIAGONAL]);
        extras[FG_DIAGONAL] = 0;
    }
}

/* False if a pivot cannot be trusted. */
static bool take_pivots(const fg_frontal *factors, uint32_t clique, fg_block matrix,
                        fg_cholesky_sums *sums) {
    const fg_front front = fg_front_of(&factors->plan->fronts, clique);
    const fg_block panel = {fg_panel_of(factors, clique), matrix.stride};
    for (size_t i = 0; i < front.own; i++) {
        const double *row = fg_block_row(matrix, i);
        const fg_pivot pivot = {row[i], fg_block_row(panel, i)[i], row[front.width + FG_RIGHT_SIDE],
                                row[front.width + FG_PROBE]};
        if (!fg_take_pivot(factors->cholesky, front.unknowns[i], pivot, sums)) {
            return false;
        }
    }
    return true;
}

static bool factor_job(void *user, uint32_t job, int lane) {
    const fg_frontal *factors = user;
    const fg_frontal_plan *plan = factors->plan;
    fg_assembly *assembly = &factors->lanes[lane].assembly;
    fg_cholesky_sums sums = {.pivots = 1};
    assembly->rows = assembly->offsets = 0;
    for (uint32_t i = plan->cliques.first[job]; i < plan->cliques.first[job + 1]; i++) {
        const uint32_t clique = plan->cliques.items[i];
        const fg_front front = fg_front_of(&plan->fronts, clique);
        const fg_block matrix = open_front(factors, lane, clique);
        collect_parcels(factors, clique, matrix);
        fg_assemble(assembly, clique, matrix);
        set_diagonal_aside(factors->cholesky, front, matrix);
        factors->kernels->factor(fg_shape_of(front), matrix.data, fg_panel_of(factors, clique));
        if (!take_pivots(factors, clique, matrix, &sums)) {
            return false;
        }
        hand_up(factors, lane, clique, matrix);
    }
    sums.rows = assembly->rows;
    sums.offsets = assembly->offsets;
    factors->sums[job] = sums;
    return isfinite(sums.offsets);
}

static fg_status factor(fg_factorisation *cholesky, bool *accurate) {
    fg_frontal *factors = cholesky->factors;
    const fg_frontal_plan *plan = factors->plan;
    memset(factors->opened, 0, plan->fronts.tree.clique_count * sizeof(bool));
    uint32_t stopped_at;
    FG_TRY(fg_clique_tree_walk(cholesky->system->context, &plan->jobs, FG_INWARD, plan->job_work,
                               factor_job, factors, &stopped_at));
    *accurate = stopped_at == FG_NO_CLIQUE;
    for (uint32_t job = 0; *accurate && job < plan->jobs.clique_count; job++) {
        fg_move_sums(&factors->sums[job], &cholesky->sums);
    }
    return FG_OK;
}

const fg_cholesky_method fg_frontal_method = {
    .set_up = set_up,
    .factor = factor,
    .solve = fg_frontal_solve,
    .load = fg_frontal_load,
    .load_noise = fg_frontal_load_noise,
    .invert = fg_frontal_invert,
};
