/* The multifrontal methods' inward pass. Beside each front's matrix ride the right side, the probe,
 * and the diagonal of H, to which each pivot is compared. */
#include "base/parallel.h"
#include "infer/gaussian/frontal.h"

static fg_status take_room(fg_factorisation *cholesky, fg_frontal factors, fg_arena *arena) {
    const fg_sparse *system = cholesky->system;
    const fg_frontal_plan *plan = system->frontal;
    const int lane_count = plan->jobs.clique_count > 1 ? fg_lanes(system->context) : 1;
    const size_t number = factors.planes * sizeof(double);
    factors.cholesky = cholesky;
    factors.plan = plan;
    factors.opened = FG_TAKE(arena, bool, plan->fronts.tree.clique_count);
    factors.jobs = FG_TAKE(arena, fg_frontal_job, plan->jobs.clique_count);
    factors.lanes = FG_TAKE(arena, fg_frontal_lane, lane_count);
    FG_TRY(arena->status);
    for (uint32_t job = plan->jobs.clique_count; job-- > 0;) {
        const fg_job_sizes *sizes = &plan->job_sizes[job];
        factors.jobs[job].panels = fg_arena_take(arena, sizes->panels, number);
        FG_TRY(arena->status);
        factors.jobs[job].parcel =
            sizes->host == FG_NO_CLIQUE
                ? fg_arena_take(arena, sizes->parcel, number)
                : factors.jobs[sizes->host].panels + factors.planes * sizes->parcel_at;
    }
    for (fg_frontal_lane *lane = factors.lanes; lane < factors.lanes + lane_count; lane++) {
        lane->stack = fg_arena_take(arena, plan->stack_size, number);
        lane->vector = fg_arena_take(arena, fg_padded(plan->fronts.widest + 32), number);
        FG_TRY(fg_assembly_init(&lane->assembly, system, arena));
    }
    cholesky->factors = fg_arena_copy(arena, &factors, 1, sizeof factors);
    return arena->status;
}

static fg_status set_up(fg_factorisation *cholesky, fg_arena *arena) {
    const fg_block_kernels *blocks = cholesky->system->kernels;
    const fg_frontal factors = {.planes = 1,
                                .kernels = {.factor = blocks->factor, .invert = blocks->invert}};
    return take_room(cholesky, factors, arena);
}

static fg_status set_up_twofold(fg_factorisation *cholesky, fg_arena *arena) {
    const size_t count = cholesky->system->plan->unknown_count;
    const fg_frontal factors = {
        .planes = 2,
        .kernels = *FG_KERNELS_FOR(fg_twofold_fronts, cholesky->system->context->isa),
        .means = FG_TAKE(arena, double, 2 * count),
        .deviation = FG_TAKE(arena, double, 2 * count)};
    return take_room(cholesky, factors, arena);
}

/* A clique's front, which is cleared when it is first needed. */
static fg_block open_front(const fg_frontal *factors, int lane, uint32_t clique) {
    for (size_t plane = 0; !factors->opened[clique] && plane < factors->planes; plane++) {
        fg_clear_front(fg_front_of(&factors->plan->fronts, clique).width,
                       fg_front_on(factors, lane, clique, plane));
    }
    factors->opened[clique] = true;
    return fg_front_on(factors, lane, clique, 0);
}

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

/* Adds a child's Schur complement to its parent's front. */
static void add_to_parent(const fg_frontal *factors, int lane, uint32_t child,
                          fg_upper complement) {
    const fg_fronts *fronts = &factors->plan->fronts;
    const uint32_t parent = fronts->tree.parent[child];
    (factors->planes == 1 ? extend_add : fg_extend_add_twofold)(
        fg_front_of(fronts, child), complement, fg_front_of(fronts, parent).width,
        open_front(factors, lane, parent));
}

static void collect_parcels(const fg_frontal *factors, int lane, uint32_t clique) {
    const fg_clique_tree *tree = &factors->plan->fronts.tree;
    for (uint32_t i = tree->first_child[clique]; i < tree->first_child[clique + 1]; i++) {
        if (!fg_has_parent_at_hand(factors->plan, tree->children[i])) {
            add_to_parent(factors, lane, tree->children[i],
                          fg_parcel_of(factors, tree->children[i], 0));
        }
    }
}

static void hand_up(const fg_frontal *factors, int lane, uint32_t clique) {
    const fg_front front = fg_front_of(&factors->plan->fronts, clique);
    if (fg_has_parent_at_hand(factors->plan, clique)) {
        add_to_parent(factors, lane, clique,
                      fg_separator_in(front, fg_front_on(factors, lane, clique, 0)));
        return;
    }
    for (size_t plane = 0; plane < factors->planes; plane++) {
        const fg_upper parcel = fg_parcel_of(factors, clique, plane);
        const fg_upper rows = fg_separator_in(front, fg_front_on(factors, lane, clique, plane));
        fg_copy_upper(factors, front.separator, parcel.stride, rows, parcel);
    }
}

static void keep_panel(const fg_frontal *factors, int lane, uint32_t clique) {
    for (size_t plane = 0; plane < factors->planes; plane++) {
        const fg_upper kept = fg_kept_panel(factors, clique, plane);
        fg_copy_upper(factors, kept.packed ? factors->plan->fronts.own[clique] : 0, kept.stride,
                      fg_upper_of(fg_panel_on(factors, lane, clique, plane)), kept);
    }
}

/* The diagonal of an own row is complete. Cleared, it is passed on to no other row. */
static void complete_own_rows(const fg_frontal *factors, fg_front front, fg_block matrix) {
    const fg_factorisation *cholesky = factors->cholesky;
    const size_t to_low = front.width * matrix.stride;
    for (size_t i = 0; i < front.own; i++) {
        const uint32_t unknown = front.unknowns[i];
        const fg_prior prior = fg_prior_on(cholesky, unknown);
        double *row = fg_block_row(matrix, i);
        double *extras = row + front.width;
        cholesky->diagonal[unknown] = extras[FG_DIAGONAL];
        extras[FG_PROBE] += fg_probe_for(unknown, extras[FG_DIAGONAL]);
        if (factors->planes == 1) {
            row[i] += prior.damping;
            extras[FG_RIGHT_SIDE] += prior.pull;
            extras[FG_DIAGONAL] = 0;
        } else {
            fg_twofold_add_to(row + i, to_low, fg_twofold_of(prior.damping));
            fg_twofold_add_to(extras + FG_RIGHT_SIDE, to_low, fg_twofold_of(prior.pull));
            fg_twofold_put(extras + FG_DIAGONAL, to_low, fg_twofold_of(0));
        }
    }
}

/* False if a pivot cannot be trusted. */
static bool take_pivots(const fg_frontal *factors, fg_front front, fg_block matrix, fg_block panel,
                        fg_frontal_job *job) {
    const size_t right = front.width + FG_RIGHT_SIDE;
    for (size_t i = 0; i < front.own; i++) {
        const double *row = fg_block_row(matrix, i);
        const double *unit = fg_block_row(panel, i);
        const fg_pivot pivot = {row[i], unit[i], row[right], row[front.width + FG_PROBE]};
        if (!fg_take_pivot(factors->cholesky, front.unknowns[i], pivot, &job->sums)) {
            return false;
        }
        if (factors->planes == 2) {
            job->misfit = fg_twofold_tidy(fg_twofold_add_product(
                job->misfit, fg_twofold_at(row + right, front.width * matrix.stride),
                fg_twofold_minus(fg_twofold_at(unit + right, front.own * matrix.stride))));
        }
    }
    return true;
}

static bool factor_job(void *user, uint32_t index, int lane) {
    const fg_frontal *factors = user;
    const fg_frontal_plan *plan = factors->plan;
    fg_assembly *assembly = &factors->lanes[lane].assembly;
    fg_frontal_job job = {factors->jobs[index].panels, factors->jobs[index].parcel,
                          .sums = {.pivots = FG_EMPTY_PRODUCT}};
    assembly->rows = assembly->offsets = 0;
    for (uint32_t i = plan->cliques.first[index]; i < plan->cliques.first[index + 1]; i++) {
        const uint32_t clique = plan->cliques.items[i];
        const fg_front front = fg_front_of(&plan->fronts, clique);
        const fg_block matrix = open_front(factors, lane, clique);
        const fg_block panel = fg_panel_on(factors, lane, clique, 0);
        collect_parcels(factors, lane, clique);
        if (factors->planes == 1) {
            fg_assemble(assembly, clique, matrix);
        } else {
            fg_assemble_twofold(factors, lane, clique, matrix, &job.misfit);
        }
        complete_own_rows(factors, front, matrix);
        factors->kernels.factor(fg_shape_of(front), matrix.data, panel.data);
        if (!take_pivots(factors, front, matrix, panel, &job)) {
            return false;
        }
        keep_panel(factors, lane, clique);
        hand_up(factors, lane, clique);
    }
    job.sums.rows = assembly->rows;
    job.sums.offsets = assembly->offsets;
    factors->jobs[index] = job;
    return isfinite(job.sums.offsets);
}

static fg_status factor(fg_factorisation *cholesky, bool *accurate) {
    fg_frontal *factors = cholesky->factors;
    const fg_frontal_plan *plan = factors->plan;
    memset(factors->opened, 0, plan->fronts.tree.clique_count * sizeof(bool));
    uint32_t stopped_at;
    FG_TRY(fg_clique_tree_walk(cholesky->system->context, &plan->jobs, FG_INWARD, plan->job_work,
                               factor_job, factors, &stopped_at));
    *accurate = stopped_at == FG_NO_CLIQUE;
    fg_twofold misfit = {0, 0};
    for (uint32_t job = 0; *accurate && job < plan->jobs.clique_count; job++) {
        fg_move_sums(&factors->jobs[job].sums, &cholesky->sums);
        misfit = fg_twofold_tidy(fg_twofold_sum(misfit, factors->jobs[job].misfit));
    }
    cholesky->misfit =
        factors->planes == 1 ? cholesky->sums.offsets - cholesky->sums.explained : misfit.high;
    return FG_OK;
}

const fg_cholesky_method fg_frontal_method = {
    .reach = 1,
    .set_up = set_up,
    .factor = factor,
    .solve = fg_frontal_solve,
    .load = fg_frontal_load,
    .load_noise = fg_frontal_load_noise,
    .invert = fg_frontal_invert,
};

/* Its reach is a little short of its digits, so that it takes for determined nothing that rotations
 * would find to be flat. */
const fg_cholesky_method fg_twofold_method = {
    .reach = 1e14,
    .set_up = set_up_twofold,
    .factor = factor,
    .solve = fg_frontal_solve,
    .load_noise = fg_frontal_load_noise,
    .invert = fg_frontal_invert,
};
