/* A component as expectation propagation sees it: a linear-Gaussian system over its real nodes, in
 * which each term without a form is a site. A prediction is a site that stays empty. */
#ifndef FG_INFER_EP_MODEL_H
#define FG_INFER_EP_MODEL_H

#include "factors/robust.h"
#include "infer/ep/bundle.h"
#include "infer/ep/site.h"
#include "infer/terms/linear_term.h"

/* The sites of one slice. The arrays are by row, in the lengths of site.h. */
typedef struct {
    fg_site_rows rows; /* first, so that a bundle leads back to its group */
    fg_projection projection;
    fg_bundle *bundles;
    size_t bundle_count;
    bool is_idle; /* predictions that nothing is wanted of; it has no bundles and no numbers */

    double *kept, *aims;    /* the last sites that were accepted, and where they would go */
    double *proposed;       /* where the present ones would */
    double least_precision; /* of a site on one number, as a share of its belief's */
    double *leans;          /* as in site.h */
    uint8_t *efforts;       /* as in proposals.c */
    double *walls;          /* as in tilt.h; NULL until some row needs them */
} fg_site_group;

typedef struct {
    uint32_t term; /* the component's */
    fg_term_noise noise;
} fg_ep_linear_term;

/* A shared object (base/memory.h) that borrows from the component's problem, so is never cached. */
typedef struct {
    fg_arena arena;
    fg_component component;
    fg_context *context;
    uint32_t *places; /* by node: its number in the system, or FG_NOTHING if it is only predicted */
    uint32_t *nodes;  /* the other way round */
    fg_site_group *groups;
    size_t group_count, site_count;

    /* The system's terms are the bundles, and then the linear terms. */
    fg_network network;
    fg_bundle *bundles;
    size_t bundle_count;
    fg_ep_linear_term *linear_terms;
    const fg_sparse_plan *plan;
    const uint32_t *first_unknowns; /* by node of the system */
    size_t unknown_count;
    double work; /* of one sweep */

    fg_sparse *system;
    fg_bundler *bundler;
    fg_rules rules;
    double log_scale;       /* what the system's log Z lacks of the terms' own constants */
    double *damping, *pull; /* as in fg_sink, while the response is being found */
    double boldness;        /* the most of the way to the proposed sites that a sweep may go */
} fg_ep_model;

/* Reads no numbers. FG_DECLINED if the component is not of this kind. The caller releases *made,
 * whatever the outcome. */
fg_status fg_ep_outline(const fg_component *component, fg_ep_model **made);

/* Then analyses the system. */
fg_status fg_ep_plan(fg_ep_model *model);

/* numbers.c */

/* Adds the numbers, with empty sites. */
fg_status fg_ep_fill(fg_ep_model *model);

/* Brings the system up to date with the sites. Clears *is_proper if they give no beliefs. */
fg_status fg_ep_condense(const fg_ep_model *model, bool *is_proper);

/* Does that, solves the system, and sets the sites' beliefs. *log_z is that of the
 * system with each site taken as 1 at its mean; NaN if the sites give no beliefs. */
fg_status fg_ep_solve(const fg_ep_model *model, fg_solution *solution, double *log_z);

static inline bool fg_is_predictive(const fg_site_group *group) {
    return group->projection.outcome >= 0;
}

static inline size_t fg_site_count(const fg_site_group *group) {
    return group->projection.factor.count;
}

/* Of each of the arrays that hold its sites, as far as those move. */
static inline size_t fg_moving_length(const fg_site_group *group) {
    return fg_is_predictive(group) ? 0 : fg_site_count(group) * fg_site_length(group->rows.size);
}

/* Whether the factor is robust noise on one number, and so is its s. */
static inline bool fg_is_robust_group(const fg_site_group *group) {
    const fg_factor *factor = &group->projection.factor;
    return group->rows.size == 1 && fg_is_robust(factor) && factor->arguments->size == 1 &&
           !group->projection.reads_noise;
}

static inline bool fg_has_robust_sites(const fg_site_group *group) {
    return fg_is_robust_group(group) && !fg_is_predictive(group);
}

static inline const fg_site_group *fg_site_group_of(const fg_bundle *bundle) {
    return (const fg_site_group *)bundle->shared;
}

static inline bool fg_has_robust_noise(const fg_ep_model *model) {
    bool has = false;
    for (size_t i = 0; i < model->group_count; i++) {
        has |= fg_has_robust_sites(&model->groups[i]);
    }
    return has;
}

static inline bool fg_has_own_noise(const fg_ep_model *model) {
    bool has = false;
    for (size_t i = 0; i < model->group_count; i++) {
        has |= model->groups[i].projection.has_own_noise;
    }
    return has;
}

/* Whether a term of the system is a bundle of sites that move. */
static inline bool fg_has_sites(const fg_ep_model *model, uint32_t term) {
    return term < model->bundle_count && !fg_is_predictive(fg_site_group_of(&model->bundles[term]));
}

/* How many sites there are to an unknown, but at least 1. */
static inline double fg_crowding(const fg_ep_model *model) {
    return fmax(1, (double)model->site_count / (double)model->unknown_count);
}

/* Where each of a bundle's unknowns is among the system's. */
void fg_list_unknowns(const fg_ep_model *model, const fg_bundle *bundle, uint32_t *unknowns);

#endif
