/* The model's numbers, and the Gaussian that they make. */
#include <math.h>

#include "base/memory.h"
#include "infer/ep/model.h"
#include "math/dense.h"

/* With this many rows to each of a bundle's unknowns, the sum of its sites stays positive even if
 * some of them are not. */
enum { MANY_ROWS = 32 };

static fg_status find_matrices(fg_ep_model *model, fg_site_group *group, fg_arena *scratch) {
    const size_t size = group->rows.size;
    fg_row_matrix *matrices = FG_TAKE(scratch, fg_row_matrix, fg_site_count(group));
    FG_TRY(scratch->status);
    for (fg_bundle *bundle = group->bundles; bundle < group->bundles + group->bundle_count;
         bundle++) {
        const size_t width = bundle->width;
        bundle->matrix = FG_ZEROS(&model->arena, double, bundle->count *size *width);
        if (fg_is_condensed(bundle)) {
            bundle->condensed = FG_ZEROS(&model->arena, double, width *(width + 1));
        }
        FG_TRY(model->arena.status);
        for (size_t i = 0; i < bundle->count; i++) {
            matrices[bundle->rows[i]] = (fg_row_matrix){fg_bundle_matrix(bundle, i), width};
        }
    }
    return fg_find_projections(&group->projection, model->places, matrices, group->rows.offsets);
}

/* An outlier under robust noise widens a belief, so its site has a negative precision. */
static double least_precision_of(const fg_site_group *group) {
    const fg_bundle *bundle = group->bundles;
    const bool may_widen = fg_has_robust_sites(group) && group->bundle_count == 1 &&
                           bundle->count >= MANY_ROWS * bundle->width;
    return may_widen ? -4.0 * bundle->width / bundle->count : FG_LEAST_PRECISION;
}

static fg_status fill_group(fg_ep_model *model, fg_site_group *group) {
    fg_arena *arena = &model->arena;
    const size_t size = group->rows.size;
    const size_t count = fg_site_count(group);
    const size_t length = count * fg_site_length(size);
    const size_t moving = fg_moving_length(group);
    FG_TRY(fg_spend(model->context, 10 * (double)length));
    group->rows.offsets = FG_ZEROS(arena, double, count *size);
    group->rows.sites = FG_ZEROS(arena, double, length);
    group->rows.beliefs = FG_TAKE(arena, double, length);
    group->kept = FG_TAKE(arena, double, moving);
    group->aims = FG_TAKE(arena, double, moving);
    group->proposed = FG_TAKE(arena, double, moving);
    group->leans = FG_TAKE(arena, double, count *fg_lean_length(size));
    group->efforts = FG_ZEROS(arena, uint8_t, count);
    group->least_precision = least_precision_of(group);
    FG_TRY(arena->status);
    fg_arena scratch;
    fg_arena_init(&scratch, model->context);
    const fg_status status = find_matrices(model, group, &scratch);
    fg_arena_free(&scratch);
    return status;
}

static void read_term(void *user, uint32_t index, fg_equations *equations) {
    const fg_ep_model *model = user;
    if (index < model->bundle_count) {
        equations->hard = 0;
        equations->transform = NULL;
        fg_read_bundle(&model->bundles[index], equations);
        return;
    }
    const fg_ep_linear_term *linear = &model->linear_terms[index - model->bundle_count];
    equations->hard = linear->noise.hard;
    equations->transform = linear->noise.transform;
    fg_read_linear_term(&model->component, linear->term, equations);
}

fg_status fg_ep_fill(fg_ep_model *model) {
    fg_source_of_rows source = {.read = read_term, .user = model};
    model->rules.arena = &model->arena;
    for (size_t i = 0; i < model->group_count; i++) {
        FG_TRY(model->groups[i].is_idle ? FG_OK : fill_group(model, &model->groups[i]));
    }
    for (size_t i = 0; i < model->bundle_count; i++) {
        const size_t height = fg_bundle_height(&model->bundles[i]);
        source.tallest = fg_max_size(source.tallest, height);
        model->log_scale += FG_LOG_TWO_PI * (double)height / 2;
    }
    fg_term_noise noise = {0};
    for (size_t i = 0; i < model->network.term_count - model->bundle_count; i++) {
        fg_ep_linear_term *linear = &model->linear_terms[i];
        FG_TRY(fg_find_term_noise(&model->component, linear->term, &model->arena, &noise, &source));
        linear->noise = noise;
        model->log_scale += noise.log_det;
    }
    FG_TRY(fg_bundler_new(model->context, model->bundle_count, model->bundles, &model->arena,
                          &model->bundler));
    return fg_sparse_new(model->context, &model->network, model->plan, source, &model->arena,
                         &model->system);
}

/* Solving */

typedef struct {
    const fg_ep_model *model;
    double misfit;
    fg_status status;
} listener;

static bool has_sites(void *user, uint32_t term) {
    return fg_has_sites(((const listener *)user)->model, term);
}

static void note_beliefs(void *user, uint32_t term, const fg_linear_posterior *posterior,
                         const double *cov) {
    listener *l = user;
    const fg_bundle *bundle = &l->model->bundles[term];
    if (l->status == FG_OK) {
        l->status = fg_note_beliefs(l->model->bundler, bundle, posterior->mean, cov);
        l->misfit += l->status == FG_OK ? fg_bundle_misfit(bundle, posterior->mean) : 0;
    }
}

fg_status fg_ep_condense(const fg_ep_model *model, bool *is_proper) {
    for (uint32_t i = 0; i < model->bundle_count && *is_proper; i++) {
        FG_TRY(model->bundles[i].condensed && fg_has_sites(model, i)
                   ? fg_condense(model->bundler, &model->bundles[i], is_proper)
                   : FG_OK);
    }
    return FG_OK;
}

fg_status fg_ep_solve(const fg_ep_model *model, fg_solution *solution, double *log_z) {
    bool is_proper = true;
    *log_z = NAN;
    FG_TRY(fg_ep_condense(model, &is_proper));
    if (!is_proper) {
        return FG_OK;
    }
    listener l = {model, 0, FG_OK};
    const fg_sink sink = {.wants_term = has_sites,
                          .term = note_beliefs,
                          .with_term_cov = true,
                          .only_term_moments = true,
                          .user = &l,
                          .damping = model->damping,
                          .pull = model->pull};
    FG_TRY(fg_sparse_solve(model->system, &sink, solution));
    const double log_system =
        solution->flat_node == FG_NOTHING && solution->redundant_term == FG_NOTHING
            ? solution->log_z
            : 0;
    if (solution->impossible_term == FG_NOTHING) {
        *log_z = log_system + model->log_scale + l.misfit / 2;
    }
    return l.status;
}
