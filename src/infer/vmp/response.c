/* M times a vector is one sweep from a belief that has been moved a little, with every part updated
 * from the moved ones. The discrete nodes and the real nodes' covariance are not in the vectors,
 * but follow them. M is symmetric in the product that V defines, so Lanczos's method finds its
 * eigenvalues, the outermost first. */
#include "infer/vmp/response.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "math/dense.h"
#include "math/eigen.h"

enum { FEWEST_DIRECTIONS = 12, MOST_DIRECTIONS = 384, MOST_VAIN_PROBES = 4 };

/* It may take this work, or this many times the ascent's sweeps; and this many numbers. */
static const double spare_work = 1e9;
static const double spare_share = 2;
static const double spare_numbers = 1e6;

/* Of an ascent that is near enough to its fixed point. */
static const double most_residual = 1e-3;

/* In standard deviations: the shortest step, and what is left of a vector that adds nothing; after
 * a known one, and after a random one. */
static const double least_step = 2e-4;
static const double negligible_rest = 0.005;
static const double negligible_probe = 0.02;

static const double least_gain = 0.002;
static const double most_gain = 500;

/* A direction (response.h), and its dual: the change in the parameters' statistics, and then the
 * pulls on the real nodes. A direction times another's dual is their product. */
typedef struct {
    double *direction, *dual;
} change;

typedef struct {
    fg_vmp *vmp;
    fg_arena *arena;
    size_t split, length; /* where the real unknowns start in a vector, and end */
    double step;
    fg_random random;

    double *settled; /* as a direction */
    double *covs;    /* the pools', end to end */
    double *moved;   /* as a direction */
    double *still;   /* where a sweep goes from the settled belief */

    change *basis;
    size_t count, most;
    double *projected; /* M in that basis: most x most, above the diagonal */
} responder;

/* Sweeping */

static void set_covs(const responder *r, bool saves) {
    double *own = r->covs;
    for (const fg_rows_pool *pool = r->vmp->reals.pools; pool; pool = pool->next) {
        const size_t count =
            pool->shape.kind == FG_POOL_SWITCHED ? pool->shape.width * pool->shape.width : 0;
        memcpy(saves ? own : pool->cov, saves ? pool->cov : own, count * sizeof *own);
        own += count;
    }
}

static fg_status expect_all(const fg_vmp_model *model) {
    return fg_vmp_expect(model) ? FG_OK : FG_DECLINED;
}

/* One sweep from `moved`. Writes where it goes, and leaves the parameters settled. */
static fg_status sweep(const responder *r, double *to) {
    fg_vmp *vmp = r->vmp;
    const fg_vmp_model *model = &vmp->model;
    memcpy(model->natural, r->moved, r->split * sizeof(double));
    FG_TRY(expect_all(model));
    set_covs(r, false);
    FG_TRY(fg_reals_impose(&vmp->reals, r->moved + r->split));
    FG_TRY(fg_vmp_update_states(vmp, NULL, false));
    FG_TRY(fg_vmp_update_reals(vmp, false));
    if (vmp->reals.system) {
        memcpy(to + r->split, vmp->reals.means, (r->length - r->split) * sizeof(double));
    }
    FG_TRY(fg_reals_impose(&vmp->reals, r->moved + r->split));
    fg_vmp_gather(vmp);
    for (size_t i = 0; i < model->conjugate_count; i++) {
        fg_conjugate_update(&model->conjugates[i]);
    }
    memcpy(to, model->natural, r->split * sizeof(double));
    memcpy(model->natural, r->settled, r->split * sizeof(double));
    return expect_all(model);
}

/* M times a direction. */
static fg_status apply(const responder *r, const double *given, double *image) {
    for (size_t i = 0; i < r->length; i++) {
        r->moved[i] = r->settled[i] + r->step * given[i];
    }
    FG_TRY(sweep(r, image));
    for (size_t i = 0; i < r->length; i++) {
        image[i] = (image[i] - r->still[i]) / r->step;
    }
    return FG_OK;
}

static void take_draw(void *user, size_t index, const double *values) {
    const responder *r = user;
    double *mean = r->basis[r->count].direction;
    (void)index;
    for (size_t i = r->split; i < r->length; i++) {
        mean[i] = values[i - r->split] - r->settled[i];
    }
}

/* Leaves M times a random change, of about one standard deviation in every direction, after the
 * basis. */
static fg_status probe(responder *r) {
    const fg_vmp_model *model = &r->vmp->model;
    double *next = r->basis[r->count].direction;
    for (const fg_conjugate *c = model->conjugates; c < model->conjugates + model->conjugate_count;
         c++) {
        fg_conjugate_jostle(c, &r->random, model->scratch, next + (c->natural - model->natural));
    }
    const fg_sink sink = {
        .user = r, .draw = take_draw, .draw_count = 1, .seed = fg_random_bits(&r->random)};
    FG_TRY(r->vmp->reals.system ? fg_reals_draw(&r->vmp->reals, &sink) : FG_OK);
    return apply(r, next, next);
}

/* Lanczos's method */

/* Takes the basis out of the vector that follows it, and normalises that. Returns the length that
 * was left. Unless NULL, `column` is that of `projected` which gets the overlaps.
 *
 * Sweeps have errors of the order of the step. Those would grow from vector to vector if one pass
 * were thought enough, or if a dual were combined from others and not found afresh. */
static double orthogonalise(const responder *r, double *column) {
    const fg_vmp_model *model = &r->vmp->model;
    const change next = r->basis[r->count];
    for (size_t turn = 2 * r->count; turn-- > 0;) {
        const size_t i = turn % r->count;
        const double overlap = fg_dot(r->length, r->basis[i].dual, next.direction);
        fg_axpy(r->length, -overlap, r->basis[i].direction, next.direction);
        if (column) {
            column[i * r->most] += overlap;
        }
    }
    for (const fg_conjugate *c = model->conjugates; c < model->conjugates + model->conjugate_count;
         c++) {
        const ptrdiff_t at = c->natural - model->natural;
        fg_conjugate_vary(c, next.direction + at, model->scratch, next.dual + at);
    }
    fg_reals_find_pulls(&r->vmp->reals, next.direction + r->split, next.dual + r->split);
    const double rest = sqrt(fmax(fg_dot(r->length, next.direction, next.dual), 0));
    fg_scale(r->length, rest > 0 ? 1 / rest : 0, next.direction);
    fg_scale(r->length, rest > 0 ? 1 / rest : 0, next.dual);
    return rest;
}

/* A probe may by chance miss what is left to find, so a few are tried. */
static fg_status start_afresh(responder *r, bool *has_found) {
    *has_found = false;
    for (int tries = 0; tries < MOST_VAIN_PROBES && !*has_found; tries++) {
        FG_TRY(probe(r));
        *has_found = orthogonalise(r, NULL) >= negligible_probe;
    }
    return FG_OK;
}

static fg_status make_change(const responder *r, change *made) {
    *made = (change){FG_ZEROS(r->arena, double, r->length), FG_ZEROS(r->arena, double, r->length)};
    return r->arena->status;
}

static fg_status find_basis(responder *r) {
    fg_context *context = r->vmp->model.context;
    double rest = 0;
    FG_TRY(make_change(r, r->basis));
    while (r->count < r->most && !fg_out_of_time(context)) {
        FG_TRY(fg_spend(context, 3 * (double)(r->count * r->length)));
        bool has_found = true;
        FG_TRY(rest < negligible_rest ? start_afresh(r, &has_found) : FG_OK);
        if (!has_found) {
            break;
        }
        FG_TRY(make_change(r, &r->basis[r->count + 1]));
        FG_TRY(apply(r, r->basis[r->count].direction, r->basis[r->count + 1].direction));
        r->count++;
        rest = orthogonalise(r, r->projected + r->count - 1);
    }
    return FG_OK;
}

static fg_status find_directions(const responder *r, fg_vmp_response *response) {
    const size_t n = r->count;
    double *values = FG_TAKE(r->arena, double, n *n);
    double *vectors = FG_TAKE(r->arena, double, n *n);
    FG_TRY(r->arena->status);
    *response = (fg_vmp_response){0, r->length, FG_ZEROS(&r->vmp->arena, double, n * r->length),
                                  FG_TAKE(&r->vmp->arena, double, n)};
    FG_TRY(r->vmp->arena.status);
    FG_TRY(fg_spend(r->vmp->model.context, (double)(n * n) * (double)(10 * n + r->length)));
    for (size_t i = 0; i < n; i++) {
        for (size_t j = i; j < n; j++) {
            values[i * n + j] = values[j * n + i] = r->projected[i * r->most + j];
        }
    }
    fg_diagonalise(n, values, vectors);
    for (size_t k = 0; k < n; k++) {
        const double m = fmax(values[k * (n + 1)], -1);
        const double gain = m < most_gain * (1 - m) ? m / (1 - m) : most_gain;
        double *direction = response->directions + response->count * r->length;
        if (fabs(gain) < least_gain) {
            continue;
        }
        for (size_t i = 0; i < n; i++) {
            fg_axpy(r->length, vectors[k * n + i], r->basis[i].direction, direction);
        }
        response->gains[response->count++] = gain;
    }
    return FG_OK;
}

/* The whole */

static size_t affordable_directions(const responder *r, size_t sweeps) {
    const double work = r->vmp->work;
    const double by_work = fmax(spare_work / work, spare_share * (double)sweeps);
    const double by_room =
        fmax(spare_numbers, (double)r->vmp->arena.bytes / sizeof(double)) / (3 * (double)r->length);
    return (size_t)fmin(fmax(fmin(by_work, by_room), FEWEST_DIRECTIONS),
                        fmin(MOST_DIRECTIONS, (double)r->length));
}

static fg_status open_responder(responder *r) {
    const fg_vmp *vmp = r->vmp;
    size_t covs = 0;
    for (const fg_rows_pool *pool = vmp->reals.pools; pool; pool = pool->next) {
        covs += pool->shape.kind == FG_POOL_SWITCHED ? pool->shape.width * pool->shape.width : 0;
    }
    r->settled = FG_TAKE(r->arena, double, r->length);
    r->moved = FG_TAKE(r->arena, double, r->length);
    r->covs = FG_TAKE(r->arena, double, covs);
    r->basis = FG_TAKE(r->arena, change, r->most + 1);
    r->projected = FG_ZEROS(r->arena, double, r->most * r->most);
    r->still = FG_TAKE(r->arena, double, r->length);
    FG_TRY(r->arena->status);
    memcpy(r->settled, vmp->model.natural, r->split * sizeof(double));
    if (vmp->reals.system) {
        memcpy(r->settled + r->split, vmp->reals.means, (r->length - r->split) * sizeof(double));
    }
    set_covs(r, true);
    return FG_OK;
}

static fg_status sweep_in_place(const responder *r) {
    memcpy(r->moved, r->settled, r->length * sizeof(double));
    return sweep(r, r->still);
}

/* A step that leaves some belief improper ends the search, and what it has found stands. */
static fg_status respond(responder *r, fg_vmp_response *response) {
    fg_vmp *vmp = r->vmp;
    FG_TRY(open_responder(r));
    FG_TRY(sweep_in_place(r));
    const fg_status status = find_basis(r);
    FG_TRY(status == FG_DECLINED ? FG_OK : status);
    FG_TRY(sweep_in_place(r));
    FG_TRY(fg_reals_read_noise(&vmp->reals));
    return find_directions(r, response);
}

fg_status fg_vmp_respond(fg_vmp *vmp, const fg_outcome *outcome, fg_vmp_response *response) {
    if (!(outcome->residual < most_residual)) {
        return FG_OK;
    }
    FG_TRY(fg_vmp_update_reals(vmp, false));
    fg_arena scratch;
    fg_arena_init(&scratch, vmp->model.context);
    responder r = {vmp,
                   &scratch,
                   vmp->model.length,
                   vmp->model.length + fg_real_count(&vmp->reals),
                   fmax(least_step, sqrt(fmin(outcome->residual, 1e-5))),
                   .random = fg_random_seeded(0)};
    r.most = affordable_directions(&r, outcome->sweeps);
    const fg_status status = respond(&r, response);
    fg_arena_free(&scratch);
    return status;
}
