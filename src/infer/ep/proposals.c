/* Sites on one number are nearly all sites, and go through a kernel. Each row has an effort: the
 * first of the rules that resolves its tilted distribution, or else panels. Once the sweeps are
 * settling an effort never falls, so that they come to a fixed point. */
#include "infer/ep/proposals.h"

#include <math.h>

#include "base/fork.h"
#include "base/memory.h"
#include "infer/ep/panels.h"
#include "infer/ep/tilt_kernel.h"
#include "math/dense.h"

enum { BY_PANELS = FG_RULE_LONGEST + 1, MOST_SCORED = 1536, WORK_PER_POINT = 10 };

/* A group is shared between threads if it has so many rows, and a sweep so much work. */
enum { FEWEST_SHARED = 2 * FG_TILT_STRIP };
static const double shared_work = 3e5;

/* Works through some of a group's rows. */
typedef struct {
    fg_ep_model *model;
    fg_site_group *group;
    fg_projection projection; /* the group's, with this thread's context */
    fg_proposals sums;
    fg_panels *panels; /* made for the first row that needs them */
    fg_arena scratch;
} proposer;

static void add_rows(fg_proposals *sums, const fg_site_group *group, fg_tilt_sums rows) {
    sums->is_broken |= !isfinite(rows.squares + rows.log_z);
    if (rows.largest > sums->largest) {
        sums->largest = rows.largest;
        sums->furthest = group;
        sums->furthest_row = rows.furthest_row;
    }
    sums->widest = fmax(sums->widest, rows.widest);
    sums->squares += rows.squares;
    sums->log_z += rows.log_z;
}

/* One number */

static const fg_tilt_kernels *kernels_of(const proposer *p) {
    return FG_KERNELS_FOR(fg_tilting, p->projection.context->isa);
}

/* Raises the efforts of the rows that the rule does not resolve. */
static fg_status try_rule(const proposer *p, const fg_tilt_trial *trial, fg_tilt_strip *strip) {
    const size_t points = trial->rule->count;
    double s[MOST_SCORED + FG_MAX_WIDTH];
    double logs[MOST_SCORED + FG_MAX_WIDTH];
    uint32_t unresolved[FG_TILT_STRIP];
    FG_TRY(fg_spend(p->projection.context, WORK_PER_POINT * (double)(trial->count * points)));
    kernels_of(p)->place(trial, strip, s);
    FG_TRY(fg_score_projected(
        &p->projection, (fg_projected_rows){trial->rows, trial->count, points, s, NULL}, logs));
    fg_fill(FG_MAX_WIDTH, 0, logs + trial->count * points);
    const size_t count = kernels_of(p)->integrate(trial, logs, strip, unresolved);
    for (size_t i = 0; i < count; i++) {
        p->group->efforts[unresolved[i]]++;
    }
    return FG_OK;
}

/* The short rule sees only the middle of a belief, so no roughness is harmless to it. That rules
 * out a level stretch that ends in a wall. */
static fg_status use_rule(const proposer *p, fg_rule_name name, const uint32_t *rows, size_t count,
                          fg_tilt_strip *strip) {
    fg_tilt_trial trial;
    FG_TRY(fg_find_rule(&p->model->rules, name, &trial.rule));
    trial.harmless =
        name == FG_RULE_SHORT ? 0 : trial.rule->tolerated_roughness / fg_crowding(p->model);
    const size_t most = MOST_SCORED / trial.rule->count;
    for (size_t first = 0; first < count; first += most) {
        trial.rows = rows + first;
        trial.count = fg_min_size(most, count - first);
        FG_TRY(try_rule(p, &trial, strip));
    }
    return FG_OK;
}

static fg_status make_walls(fg_ep_model *model, fg_site_group *group) {
    if (!group->walls) {
        group->walls = FG_TAKE(&model->arena, double, 2 * fg_site_count(group));
        FG_TRY(model->arena.status);
        fg_fill(2 * fg_site_count(group), NAN, group->walls);
    }
    return FG_OK;
}

/* It is slow, so it looks after each row whether the sweep has become hopeless. */
static fg_status use_panels(proposer *p, const uint32_t *rows, size_t count, fg_tilt_strip *strip) {
    FG_TRY(make_walls(p->model, p->group));
    FG_TRY(p->panels ? FG_OK : fg_panels_new(&p->scratch, &p->panels));
    const fg_tilter tilter = {&p->projection, .walls = p->group->walls};
    double squares = p->sums.squares;
    for (size_t i = 0; i < count && !p->sums.is_broken; i++) {
        const size_t at = rows[i] - strip->first;
        const fg_number_tilt tilt = {strip->mean[at], strip->deviation[at], strip->pull[at],
                                     strip->precision[at]};
        fg_tilt_points points;
        fg_number_tilted tilted;
        FG_TRY(fg_integrate_by_panels(p->panels, &tilter, rows[i], tilt, &points, &tilted));
        strip->log_scale[at] = tilted.log_z;
        strip->mass[at] = 1;
        strip->shift[at] = tilted.mean;
        strip->variance[at] = tilted.variance;
        strip->third[at] = tilted.third;
        squares += tilt.deviation > 0 ? tilted.mean * tilted.mean : 0;
        p->sums.is_broken |= !isfinite(tilted.log_z) || squares > p->sums.most_squares;
    }
    return FG_OK;
}

/* The greatest effort among some rows, once each has been lowered by `less` as far as it goes. */
static uint8_t lower_efforts(uint8_t *efforts, size_t count, uint8_t less) {
    uint8_t most = 0;
#pragma omp simd reduction(max : most)
    for (size_t i = 0; i < count; i++) {
        efforts[i] = efforts[i] > less ? efforts[i] - less : 0;
        most = efforts[i] > most ? efforts[i] : most;
    }
    return most;
}

static fg_status propose_strip(proposer *p, fg_tilt_strip *strip) {
    const fg_site_group *group = p->group;
    uint8_t *efforts = group->efforts + strip->first;
    p->sums.is_broken |= !kernels_of(p)->open(group->rows.beliefs, group->rows.sites, strip);
    uint8_t most = lower_efforts(efforts, strip->count, p->sums.is_early);
    for (uint8_t effort = 0; effort <= most && !p->sums.is_broken; effort++) {
        uint32_t rows[FG_TILT_STRIP];
        size_t count = 0;
        for (size_t i = 0; i < strip->count; i++) {
            rows[count] = (uint32_t)(strip->first + i);
            count += efforts[i] == effort;
        }
        if (count > 0) {
            FG_TRY(effort == BY_PANELS ? use_panels(p, rows, count, strip)
                                       : use_rule(p, (fg_rule_name)effort, rows, count, strip));
            most = lower_efforts(efforts, strip->count, 0);
        }
    }
    if (!p->sums.is_broken) {
        add_rows(
            &p->sums, group,
            kernels_of(p)->match(strip, group->least_precision, group->proposed, group->leans));
    }
    return FG_OK;
}

static fg_status propose_numbers(proposer *p, size_t first, size_t end) {
    fg_tilt_strip strip;
    for (strip.first = first; strip.first < end && !fg_is_hopeless(&p->sums);
         strip.first += FG_TILT_STRIP) {
        strip.count = fg_min_size(FG_TILT_STRIP, end - strip.first);
        FG_TRY(propose_strip(p, &strip));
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
    proposer *p = user;
    const size_t at = row * fg_site_length(tilt->size);
    const double distance =
        isfinite(tilted->log_z) ? match_vector(p->group, row, tilt, tilted) : NAN;
    add_rows(&p->sums, p->group,
             (fg_tilt_sums){tilted->log_z, distance * distance, distance, row,
                            p->group->rows.beliefs[at + tilt->size]});
    fg_find_lean(tilt, tilted, points, p->group->leans + row * fg_lean_length(tilt->size));
    return FG_OK;
}

static fg_status propose_vectors(proposer *p) {
    const fg_site_group *group = p->group;
    fg_tilter tilter = {&p->projection, .take = propose_vector, .user = p};
    FG_TRY(fg_find_rule(&p->model->rules, fg_usual_rule(group->rows.size), &tilter.rule));
    return fg_tilt_rows(&tilter, group->rows.beliefs, group->rows.sites, &p->sums.is_broken);
}

/* Shares of a group */

typedef struct {
    fg_ep_model *model;
    fg_site_group *group;
    size_t count;
    fg_proposals sums[FG_BRANCHES];
} shares;

static fg_status propose_share(void *user, size_t index, fg_context *context) {
    shares *all = user;
    const size_t rows = fg_site_count(all->group);
    proposer p = {all->model, all->group, all->group->projection, all->sums[index], .panels = NULL};
    p.projection.context = context;
    fg_arena_init(&p.scratch, context);
    const fg_status status =
        all->group->rows.size == 1
            ? propose_numbers(&p, rows * index / all->count, rows * (index + 1) / all->count)
            : propose_vectors(&p);
    fg_arena_free(&p.scratch);
    all->sums[index] = p.sums;
    return status;
}

/* Branches may not take from the model's arena, so all that they could want is made first. */
static fg_status propose_apart(shares *all) {
    fg_proposals *sums = all->sums;
    for (fg_rule_name name = 0; name <= FG_RULE_LONGEST; name++) {
        const fg_quadrature_rule *rule;
        FG_TRY(fg_find_rule(&all->model->rules, name, &rule));
    }
    FG_TRY(make_walls(all->model, all->group));
    for (all->count = 1; all->count < FG_BRANCHES; all->count++) {
        sums[all->count] = (fg_proposals){sums->most_squares, sums->is_early, .is_broken = false};
    }
    FG_TRY(fg_fork(all->model->context, propose_share, all));
    for (const fg_proposals *own = sums + 1; own < sums + FG_BRANCHES; own++) {
        sums->is_broken |= own->is_broken;
        add_rows(
            sums, all->group,
            (fg_tilt_sums){own->log_z, own->squares, own->largest, own->furthest_row, own->widest});
    }
    return FG_OK;
}

fg_status fg_ep_propose(fg_ep_model *model, fg_site_group *group, fg_proposals *sums) {
    shares all = {model, group, 1, {*sums}};
    const bool is_shared = group->rows.size == 1 && fg_site_count(group) >= FEWEST_SHARED &&
                           model->work >= shared_work;
    FG_TRY(is_shared ? propose_apart(&all) : propose_share(&all, 0, model->context));
    *sums = *all.sums;
    return FG_OK;
}
