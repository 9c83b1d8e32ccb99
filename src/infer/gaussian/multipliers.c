/* With negative pivots a variance is a difference, and may cancel. So the nodes' covariances are
 * held back until all have been checked, and the terms come from a second solve. */
#include "infer/gaussian/multipliers.h"

#include "infer/gaussian/augmented.h"
#include "infer/gaussian/cholesky.h"
#include "infer/gaussian/flat.h"
#include "math/dense.h"

/* The least share that hard rows may leave of the variance that the soft ones give an unknown. */
static const double least_variance = 1e-5;

enum { WORK_PER_NODE = 20 };

typedef struct {
    fg_augmented augmented;
    const fg_sparse *outer;
    const fg_sink *sink;
    size_t *cov_at; /* by node */
    double *covs;
} relay;

static bool holds_node(void *user, uint32_t node) {
    const relay *r = user;
    return node < r->outer->network->node_count &&
           (r->sink->term || r->sink->wants_node(r->sink->user, node));
}

static void hold_node(void *user, uint32_t node, const double *mean, const double *cov,
                      size_t stride) {
    const relay *r = user;
    (void)mean;
    if (node >= r->outer->network->node_count) {
        return;
    }
    const size_t size = r->outer->network->sizes[node];
    const bool *fixed = r->augmented.fixed + r->outer->plan->first_unknown[node];
    for (size_t i = 0; i < size; i++) {
        for (size_t j = 0; j < size; j++) {
            r->covs[r->cov_at[node] + i * size + j] =
                fixed[i] || fixed[j] ? 0 : cov[i * stride + j];
        }
    }
}

static fg_status make_room_for_covs(relay *r, fg_arena *arena) {
    const fg_network *network = r->outer->network;
    FG_TRY(fg_spend(r->outer->context, WORK_PER_NODE * (double)network->node_count));
    r->cov_at = FG_TAKE(arena, size_t, network->node_count);
    FG_TRY(arena->status);
    size_t total = 0;
    for (uint32_t node = 0; node < network->node_count; node++) {
        r->cov_at[node] = total;
        total += (size_t)network->sizes[node] * network->sizes[node];
    }
    r->covs = FG_TAKE(arena, double, total);
    return arena->status;
}

static bool is_accurate(const relay *r, uint32_t node) {
    const size_t size = r->outer->network->sizes[node];
    const size_t first = r->outer->plan->first_unknown[node];
    for (size_t i = 0; i < size; i++) {
        const double variance = r->covs[r->cov_at[node] + i * size + i];
        if (!r->augmented.fixed[first + i] &&
            !(variance * r->augmented.precisions[first + i] >= least_variance)) {
            return false;
        }
    }
    return true;
}

static void give_nodes(relay *r) {
    const fg_sparse *outer = r->outer;
    for (uint32_t node = 0; r->sink->node && node < outer->network->node_count; node++) {
        if (holds_node(r, node)) {
            r->sink->node(r->sink->user, node, outer->means + outer->plan->first_unknown[node],
                          r->covs + r->cov_at[node], outer->network->sizes[node]);
        }
    }
}

static bool wants_term(void *user, uint32_t term) {
    const relay *r = user;
    return r->sink->wants_term(r->sink->user, term);
}

/* A term with hard rows loses its multipliers' columns, and its rows' scales. */
static void give_term(void *user, uint32_t term, const fg_linear_posterior *posterior,
                      const double *cov) {
    relay *r = user;
    fg_reader *reader = &r->augmented.reader;
    const uint32_t *first_hard = &r->augmented.first_hard[term];
    const size_t hard = first_hard[1] - first_hard[0];
    if (hard == 0) {
        r->sink->term(r->sink->user, term, posterior, cov);
        return;
    }
    fg_reader_read(reader, term);
    const size_t height = reader->equations.height;
    const size_t width = reader->width;
    double *scales = reader->whitened;
    fg_fill(height - hard, 1, scales);
    memcpy(scales + height - hard, r->augmented.scales + first_hard[0], hard * sizeof *scales);
    for (size_t i = 0; i < height; i++) {
        reader->multiplier[i] = scales[i] * posterior->multiplier[i];
        for (size_t j = 0; j < width; j++) {
            reader->cross[i * width + j] = scales[i] * posterior->cross[i * (width + hard) + j];
        }
        for (size_t k = 0; k < height; k++) {
            reader->complement[i * height + k] =
                scales[i] * posterior->complement[i * height + k] * scales[k];
        }
    }
    fg_reader_give(reader, (fg_block){(double *)cov, width + hard}, r->sink);
}

/* Where all the unknowns shift freely, it only remains to see that no hard rows contradict each
 * other. They do not if they are independent, which they are if a damped system can be solved. */
static fg_status solve_flat(relay *r, fg_arena *arena, fg_solution *solution, bool *accurate) {
    double *damping = FG_ZEROS(arena, double, r->augmented.plan->unknown_count);
    FG_TRY(arena->status);
    memcpy(damping, r->augmented.precisions, r->outer->plan->unknown_count * sizeof *damping);
    fg_solution damped;
    FG_TRY(fg_cholesky_solve(r->augmented.system, &(fg_sink){.damping = damping}, arena, &damped,
                             accurate));
    solution->flat_node = *accurate ? 0 : FG_NOTHING;
    return FG_OK;
}

static fg_status solve_and_give(relay *r, fg_arena *arena, fg_solution *solution, bool *accurate) {
    const fg_sparse *outer = r->outer;
    const fg_sink *sink = r->sink;
    const bool has_covs = sink->node || sink->term;
    const fg_sink for_nodes = {
        .wants_node = holds_node, .node = has_covs ? hold_node : NULL, .user = r};
    fg_solution found;
    FG_TRY(has_covs ? make_room_for_covs(r, arena) : FG_OK);
    FG_TRY(fg_cholesky_solve(r->augmented.system, &for_nodes, arena, &found, accurate));
    for (uint32_t node = 0; has_covs && *accurate && node < outer->network->node_count; node++) {
        *accurate = !holds_node(r, node) || is_accurate(r, node);
    }
    if (!*accurate) {
        return FG_OK;
    }
    memcpy(outer->means, r->augmented.system->means, outer->plan->unknown_count * sizeof(double));
    if (sink->term) {
        const fg_sink for_terms = {.wants_term = wants_term,
                                   .term = give_term,
                                   .with_term_cov = sink->with_term_cov,
                                   .user = r};
        FG_TRY(fg_reader_expect_posteriors(&r->augmented.reader, sink, arena));
        FG_TRY(fg_cholesky_solve(r->augmented.system, &for_terms, arena, &found, accurate));
    }
    if (*accurate) {
        give_nodes(r);
        long double log_z = found.log_z;
        for (uint32_t i = 0; i < r->augmented.first_hard[outer->network->term_count]; i++) {
            log_z += log(r->augmented.scales[i]);
        }
        solution->log_z = (double)log_z;
        solution->misfit = found.misfit;
    }
    return FG_OK;
}

static fg_status solve(relay *r, fg_arena *arena, fg_solution *solution, bool *accurate) {
    FG_TRY(fg_augment(r->outer, arena, &r->augmented));
    if (!r->augmented.system) {
        return FG_OK;
    }
    bool shifts = false;
    FG_TRY(r->sink->only_log_z ? fg_shifts_freely(r->outer, arena, &shifts) : FG_OK);
    return (shifts ? solve_flat : solve_and_give)(r, arena, solution, accurate);
}

fg_status fg_solve_by_multipliers(fg_sparse *system, const fg_sink *sink, fg_solution *solution,
                                  bool *accurate) {
    fg_arena arena;
    fg_arena_init(&arena, system->context);
    relay r = {.outer = system, .sink = sink};
    *accurate = false;
    const fg_status status = solve(&r, &arena, solution, accurate);
    fg_release(r.augmented.plan);
    fg_arena_free(&arena);
    return status;
}
