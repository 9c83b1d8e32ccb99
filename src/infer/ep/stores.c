#include "infer/ep/stores.h"

#include <string.h>

#include "math/dense.h"

void fg_ep_empty_sites(const fg_ep_model *model) {
    for (size_t i = 0; i < model->group_count; i++) {
        fg_fill(fg_moving_length(&model->groups[i]), 0, model->groups[i].rows.sites);
    }
}

static void copy_sites(const fg_site_group *group, const double *from, double *to) {
    if (!fg_is_predictive(group)) {
        memcpy(to, from, fg_moving_length(group) * sizeof *to);
    }
}

size_t fg_ep_length(const fg_ep_model *model) {
    size_t length = 0;
    for (size_t i = 0; i < model->group_count; i++) {
        length += fg_moving_length(&model->groups[i]);
    }
    return length;
}

void fg_ep_save_sites(const fg_ep_model *model, double *saved) {
    for (const fg_site_group *g = model->groups; g < model->groups + model->group_count; g++) {
        copy_sites(g, g->rows.sites, saved);
        saved += fg_moving_length(g);
    }
}

void fg_ep_load_sites(const fg_ep_model *model, const double *saved) {
    for (const fg_site_group *g = model->groups; g < model->groups + model->group_count; g++) {
        copy_sites(g, saved, g->rows.sites);
        saved += fg_moving_length(g);
    }
}

void fg_ep_move_sites(const fg_ep_model *model, double share) {
    for (const fg_site_group *g = model->groups; g < model->groups + model->group_count; g++) {
        const size_t length = fg_moving_length(g);
#pragma omp simd
        for (size_t i = 0; i < length; i++) {
            g->rows.sites[i] = g->kept[i] + share * (g->aims[i] - g->kept[i]);
        }
    }
}

void fg_ep_keep_sites(const fg_ep_model *model) {
    for (fg_site_group *g = model->groups; g < model->groups + model->group_count; g++) {
        double *spare = g->aims;
        g->aims = g->proposed;
        g->proposed = spare;
        copy_sites(g, g->rows.sites, g->kept);
    }
}
