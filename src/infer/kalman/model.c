#include "infer/kalman/model.h"

#include "base/memory.h"
#include "infer/kalman/algebra.h"
#include "infer/kalman/targets.h"

fg_status FG_KERNELS(fg_kalman_model_init)(const kalman_schedule *schedule, fg_arena *arena,
                                           kalman_model *model) {
    const size_t n = schedule->chain->state->variable->size;
    size_t *all = FG_TAKE(arena, size_t, n);
    *model = (kalman_model){
        .size = n,
        .arena = arena,
        .schedule = schedule,
        .transition = {.target = new_vectors(arena, n, 1),
                       .view = {.count = n, .components = all},
                       .matrix = new_map(arena, n),
                       .transposed = new_map(arena, n),
                       .cov = new_matrix(arena, n),
                       .drift = new_vectors(arena, n, 1),
                       .variances = new_vectors(arena, n, 1),
                       .inverse = FG_TAKE(arena, double, n *n),
                       .work = new_vectors(arena, n, 2 * n)},
        .least_noise = INFINITY,
    };
    FG_TRY(arena->status);
    for (size_t i = 0; i < n; i++) {
        all[i] = i;
    }
    return FG_KERNELS(fg_kalman_sites_init)(model);
}

FG_INLINE void substitute_site(kalman_model *model, const kalman_site *site) {
    for (size_t i = 0; i < site->view.count; i++) {
        model->readings[site->first_reading + i].value = seen_through(&site->view, site->target, i);
    }
}

static void substitute_transition(kalman_transition *transition) {
    for (size_t i = 0; i < transition->view.count; i++) {
        transition->drift[i] = seen_through(&transition->view, transition->target, i);
    }
}

void FG_KERNELS(fg_kalman_model_substitute)(kalman_model *model) {
    for (size_t i = 0; i < model->site_count; i++) {
        substitute_site(model, &model->sites[i]);
    }
    substitute_transition(&model->transition);
}

static const kalman_stretch *stretch_at(const kalman_model *model, size_t step) {
    const kalman_stretch *stretch = model->stretch ? model->stretch : model->schedule->stretches;
    while (step >= stretch->end) {
        stretch++;
    }
    while (step < stretch->first) {
        stretch--;
    }
    return stretch;
}

/* Inline, since a call that only fetches counts as one with no effect, and is dropped. */
FG_INLINE void fetch_matrices(const fg_piece *piece, size_t step) {
    const fg_form *form = &piece->plate->form;
    const size_t row = step - piece->first;
    if (row < piece->plate->batch.count) {
        const fg_rows matrix = form->ports[piece->state].matrix;
        fetch_ahead(fg_row(matrix, row), matrix.stride);
        fetch_ahead(fg_row(form->cov, row), form->cov.stride);
    }
}

FG_INLINE void fetch_step(const kalman_model *model, size_t step) {
    if (model->transition.piece) {
        fetch_matrices(model->transition.piece, step);
    }
    for (size_t i = 0; i < model->site_count; i++) {
        fetch_matrices(model->sites[i].piece, step);
    }
}

bool FG_KERNELS(fg_kalman_model_move)(kalman_model *model, size_t step) {
    const kalman_stretch *stretch = stretch_at(model, step);
    const fg_piece *link = step + 1 < model->schedule->end ? stretch->link : NULL;
    kalman_transition *transition = &model->transition;
    const bool new_sites = stretch != model->stretch;
    const bool new_link = link != transition->piece;
    const size_t likely_next = 2 * step - model->step;
    model->stretch = stretch;
    model->step = step;
    model->changed = new_sites || new_link;
    transition->piece = link;
    if (link && new_link) {
        transition->varies = targets_vary(link) || !is_uniform(link);
    }
    if (!FG_KERNELS(fg_kalman_move_sites)(model, new_sites) ||
        (link && (new_link || !stretch->uniform) &&
         !FG_KERNELS(fg_kalman_move_transition)(model, new_link))) {
        return false;
    }
    if (!stretch->uniform) {
        fetch_step(model, likely_next);
    }
    model->log_det = link ? transition->view.log_det : 0;
    for (size_t i = 0; i < model->site_count; i++) {
        const kalman_site *site = &model->sites[i];
        find_targets(site->piece, step, 1, site->target, 1);
        substitute_site(model, site);
        model->log_det += site->view.log_det;
    }
    if (link && (new_link || transition->varies)) {
        find_targets(link, step, 1, transition->target, 1);
        substitute_transition(transition);
    }
    return true;
}

size_t FG_KERNELS(fg_kalman_next_change)(const kalman_model *model, size_t end) {
    if (!model->stretch->uniform) {
        return model->step + 1;
    }
    size_t change = fg_min_size(fg_min_size(model->stretch->end, model->schedule->end - 1), end);
    for (size_t i = 0; i < model->site_count; i++) {
        const kalman_site *site = &model->sites[i];
        const fg_piece *piece = site->piece;
        for (size_t step = model->step + 1; piece->leaf >= 0 && step < change; step++) {
            for (size_t j = 0; j < piece->plate->form.height; j++) {
                if (is_missing(piece, step - piece->first, j) != site->missing[j]) {
                    change = step;
                }
            }
        }
    }
    return fg_max_size(change, model->step + 1);
}
