/* Sites on one number are nearly all sites, and go through a kernel. Each row has an effort: the
 * first of the rules that resolves its tilted distribution, or else panels. Once the sweeps are
 * settling an effort never falls, so that they come to a fixed point. */
#include "infer/ep/proposals.h"

#include <math.h>

#include "base/memory.h"
#include "infer/ep/panels.h"
#include "infer/ep/tilt_kernel.h"
#include "math/dense.h"

enum { BY_PANELS = FG_RULE_LONGEST + 1, MOST_SCORED = 1536, WORK_PER_POINT = 10 };

/* The errors of many weak sites add up, so a rule must also find a density smooth in proportion to
 * its site's strength, or else to its tolerance over the crowding. The short rule sees only the
 * middle of a belief, and must do the first, which rules out a level stretch that ends in a wall.
 */
static const double relative_roughness = 0.02;

typedef struct {
    fg_ep_model *model;
    fg_site_group *group;
    fg_proposals *sums;
    fg_panels *panels; /* made for the first row that needs them */
    fg_arena scratch;
} proposer;

static void count_row(const proposer *p, size_t row, double log_z, double distance) {
    fg_proposals *sums = p->sums;
    const size_t size = p->group->rows.size;
    const double variance = p->group->rows.beliefs[row * fg_site_length(size) + size];
    sums->is_broken |= !isfinite(distance + log_z);
    if (distance > sums->largest) {
        sums->largest = distance;
        sums->furthest = p->group;
        sums->furthest_row = row;
    }
    sums->widest = variance > sums->widest ? variance : sums->widest;
    sums->squares += distance * distance;
    sums->log_z += log_z;
}

static bool is_hopeless(const fg_proposals *sums) {
    return sums->is_broken || sums->squares > sums->most_squares;
}

/* One number */

static inline fg_number_tilt tilt_of(const fg_site_group *group, size_t row) {
    return fg_tilt_number(group->rows.beliefs + 2 * row, group->rows.sites + 2 * row);
}

static inline void propose_number(const proposer *p, size_t row, fg_number_tilt tilt,
                                  fg_number_tilted tilted) {
    const fg_site_group *group = p->group;
    count_row(p, row, tilted.log_z,
              fg_match_number(tilt, tilted, group->least_precision, group->proposed + 2 * row,
                              group->leans + 2 * row));
}

static bool is_resolved(fg_rule_name name, double crowding, const fg_quadrature_rule *rule,
                        const fg_tilt_strips *strips, size_t i) {
    const double strength = fabs(strips->pull[i] + strips->mean[i]) +
                            fabs(strips->precision[i] + 1 - strips->variance[i]);
    const double roughness = strips->roughness[i];
    return roughness < rule->tolerated_roughness &&
           (roughness < relative_roughness * strength ||
            (name != FG_RULE_SHORT && roughness * crowding < rule->tolerated_roughness));
}

/* Raises the efforts of the rows that the rule does not resolve. */
static fg_status try_rule(const proposer *p, fg_rule_name name, const fg_quadrature_rule *rule,
                          const uint32_t *rows, size_t count) {
    fg_context *context = p->model->context;
    fg_number_tilt tilts[FG_TILT_STRIP];
    const double crowding = fg_crowding(p->model);
    fg_tilt_strips strips;
    double s[MOST_SCORED];
    double logs[MOST_SCORED];
    FG_TRY(fg_spend(context, WORK_PER_POINT * (double)(count * rule->count)));
    for (size_t i = 0; i < count; i++) {
        const fg_number_tilt tilt = tilts[i] = tilt_of(p->group, rows[i]);
        strips.pull[i] = tilt.pull;
        strips.precision[i] = tilt.precision;
        for (size_t k = 0; k < rule->count; k++) {
            s[i * rule->count + k] = tilt.mean + tilt.deviation * rule->t[k];
        }
    }
    FG_TRY(fg_score_projected(&p->group->projection,
                              (fg_projected_rows){rows, count, rule->count, s, NULL}, logs));
    FG_KERNELS_FOR(fg_tilting, context->isa)->integrate(rule, count, logs, &strips);
    for (size_t i = 0; i < count; i++) {
        if (is_resolved(name, crowding, rule, &strips, i)) {
            propose_number(p, rows[i], tilts[i],
                           (fg_number_tilted){strips.log_z[i], strips.mean[i], strips.variance[i],
                                              strips.third[i]});
        } else {
            p->group->efforts[rows[i]]++;
        }
    }
    return FG_OK;
}

static fg_status prepare_panels(proposer *p) {
    fg_site_group *group = p->group;
    if (!group->walls) {
        group->walls = FG_TAKE(&p->model->arena, double, 2 * fg_site_count(group));
        FG_TRY(p->model->arena.status);
        fg_fill(2 * fg_site_count(group), NAN, group->walls);
    }
    return p->panels ? FG_OK : fg_panels_new(&p->scratch, &p->panels);
}

static fg_status use_panels(proposer *p, uint32_t row) {
    FG_TRY(prepare_panels(p));
    const fg_tilter tilter = {&p->group->projection, .walls = p->group->walls};
    const fg_number_tilt tilt = tilt_of(p->group, row);
    fg_tilt_points points;
    fg_number_tilted tilted;
    FG_TRY(fg_integrate_by_panels(p->panels, &tilter, row, tilt, &points, &tilted));
    propose_number(p, row, tilt, tilted);
    return FG_OK;
}

static fg_status spend_effort(proposer *p, int effort, const uint32_t *rows, size_t count) {
    if (effort == BY_PANELS) {
        for (size_t i = 0; i < count && !is_hopeless(p->sums); i++) {
            FG_TRY(use_panels(p, rows[i]));
        }
        return FG_OK;
    }
    const fg_quadrature_rule *rule;
    FG_TRY(fg_find_rule(&p->model->rules, (fg_rule_name)effort, &rule));
    const size_t most = MOST_SCORED / rule->count;
    for (size_t first = 0; first < count; first += most) {
        FG_TRY(try_rule(p, (fg_rule_name)effort, rule, rows + first,
                        fg_min_size(most, count - first)));
    }
    return FG_OK;
}

static fg_status propose_strip(proposer *p, uint32_t first, uint32_t end) {
    uint8_t *efforts = p->group->efforts;
    for (uint32_t row = first; row < end; row++) {
        const double *belief = p->group->rows.beliefs + 2 * (size_t)row;
        p->sums->is_broken |= isnan(belief[0] + belief[1]);
        efforts[row] -= p->sums->is_early && efforts[row] > 0;
    }
    for (int effort = 0; effort <= BY_PANELS && !is_hopeless(p->sums); effort++) {
        uint32_t rows[FG_TILT_STRIP];
        size_t count = 0;
        size_t later = 0;
        for (uint32_t row = first; row < end; row++) {
            rows[count] = row;
            count += efforts[row] == effort;
            later += efforts[row] > effort;
        }
        if (count + later == 0) {
            break;
        }
        FG_TRY(count > 0 ? spend_effort(p, effort, rows, count) : FG_OK);
    }
    return FG_OK;
}

static fg_status propose_numbers(proposer *p) {
    const uint32_t count = (uint32_t)fg_site_count(p->group);
    for (uint32_t first = 0; first < count && !is_hopeless(p->sums); first += FG_TILT_STRIP) {
        FG_TRY(propose_strip(p, first, (uint32_t)fg_min_size(first + FG_TILT_STRIP, count)));
    }
    return FG_OK;
}

/* Several numbers */

/* No density is log-concave in both a residual and its noise. The term between them is zero on
 * average, so their sites are kept apart, and each is then proper. */
static double match_vector(const fg_site_group *group, size_t row, const fg_tilt *tilt,
                           const fg_tilted *tilted) {
    const size_t at = row * fg_site_length(tilt->size);
    const size_t split = tilt->size - group->projection.noise_size;
    return split == 0 || split == tilt->size
               ? fg_match_moments(tilt, tilted, group->proposed + at)
               : fg_match_apart(tilt, tilted, split, group->rows.beliefs + at,
                                group->rows.sites + at, group->proposed + at);
}

static fg_status propose_vector(void *user, size_t row, const fg_tilt *tilt,
                                const fg_tilted *tilted, const fg_tilt_points *points) {
    const proposer *p = user;
    count_row(p, row, tilted->log_z,
              isfinite(tilted->log_z) ? match_vector(p->group, row, tilt, tilted) : NAN);
    fg_find_lean(tilt, tilted, points, p->group->leans + row * fg_lean_length(tilt->size));
    return FG_OK;
}

static fg_status propose_vectors(proposer *p) {
    const fg_site_group *group = p->group;
    fg_tilter tilter = {&group->projection, .take = propose_vector, .user = p};
    FG_TRY(fg_find_rule(&p->model->rules, fg_usual_rule(group->rows.size), &tilter.rule));
    return fg_tilt_rows(&tilter, group->rows.beliefs, group->rows.sites, &p->sums->is_broken);
}

fg_status fg_ep_propose(fg_ep_model *model, fg_site_group *group, fg_proposals *sums) {
    proposer p = {model, group, sums, .panels = NULL};
    fg_arena_init(&p.scratch, model->context);
    const fg_status status = group->rows.size == 1 ? propose_numbers(&p) : propose_vectors(&p);
    fg_arena_free(&p.scratch);
    return status;
}
