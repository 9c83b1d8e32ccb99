#include "infer/mixed/ep/site.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "infer/mixed/softening.h"
#include "math/dense.h"
#include "math/eigen.h"
#include "math/mixture.h"

static const double least_novelty = 1e-9;   /* of a row that adds a direction, as a share of it */
static const double hardness = 1e3;         /* of a hard row, over the sharpest soft one */
static const double least_precision = 1e-5; /* of a site, as a share of the tilted precision */
static const double least_share = 1e-6;     /* of a case, in the starting site */

/* Vectors and matrices as large as any site needs. A tilted belief is about the current mean. */
struct fg_site_room {
    double *residual;          /* of a case, at the current mean */
    double *pull, *mean, *cov; /* its tilted belief: mean = cov pull */
    double *mixed_mean, *mixed_cov;
    double *a, *b, *c;       /* spare */
    const double *sharpness; /* softening.h */
};

fg_status fg_site_room_new(const fg_mixed *model, fg_arena *arena, fg_site_room **made) {
    const size_t n = fg_max_size(model->tallest, model->widest);
    fg_site_room room = {FG_TAKE(arena, double, n),    FG_TAKE(arena, double, n),
                         FG_TAKE(arena, double, n),    FG_TAKE(arena, double, n *n),
                         FG_TAKE(arena, double, n),    FG_TAKE(arena, double, n *n),
                         FG_TAKE(arena, double, n *n), FG_TAKE(arena, double, n *n),
                         FG_TAKE(arena, double, n *n), NULL};
    FG_TRY(fg_find_sharpness(model, arena, &room.sharpness));
    *made = fg_arena_copy(arena, &room, 1, sizeof room);
    return arena->status;
}

static double *copy(size_t count, const double *from, double *to) {
    return memcpy(to, from, count * sizeof *to);
}

static size_t height_of(const fg_site *site) {
    return site->relation->cases->rows.height;
}

static const double *matrix_of(const fg_site *site, size_t index) {
    return site->cases + index * height_of(site) * site->size;
}

static fg_status soften_case(const fg_mixed *model, const double *sharpness,
                             const fg_relation *relation, fg_arena *arena, fg_switch_case *hard) {
    fg_white_rows *rows = &hard->rows;
    const size_t height = rows->height;
    double *transform = fg_arena_copy(arena, hard->transform, height * height, sizeof(double));
    rows->matrix = fg_arena_copy(arena, rows->matrix, height * relation->width, sizeof(double));
    rows->offset = fg_arena_copy(arena, rows->offset, height, sizeof(double));
    FG_TRY(arena->status);
    for (size_t i = height - rows->hard; i < height; i++) {
        double *row = rows->matrix + i * relation->width;
        const double scale = hardness / fg_sharpest_noise(model, sharpness, relation, row);
        if (!isfinite(scale)) {
            return FG_FAIL(&model->lowered.context->error, FG_DECLINED,
                           "factor \"%.80s\" switches among exact constraints; give it some noise",
                           fg_plate_of(&model->component, relation->term)->batch.factor->name);
        }
        fg_scale(relation->width, scale, row);
        fg_scale(height, scale, transform + i * height);
        rows->offset[i] *= scale;
        rows->log_det += log(scale);
    }
    hard->transform = transform;
    rows->hard = 0;
    return FG_OK;
}

/* Replaces the relation with a copy. */
static fg_status soften(const fg_mixed *model, const double *sharpness, fg_arena *arena,
                        const fg_relation **relation) {
    fg_relation *own = fg_arena_copy(arena, *relation, 1, sizeof *own);
    fg_switch_case *cases =
        fg_arena_copy(arena, (*relation)->cases, (*relation)->case_count, sizeof *cases);
    FG_TRY(arena->status);
    own->cases = cases;
    *relation = own;
    for (size_t i = 0; i < own->case_count; i++) {
        FG_TRY(cases[i].rows.hard > 0 ? soften_case(model, sharpness, own, arena, &cases[i])
                                      : FG_OK);
    }
    return FG_OK;
}

/* Gram-Schmidt over the rows of all the cases, twice over for accuracy. Returns the basis's size.
 */
static size_t find_basis(const fg_relation *relation, double *basis) {
    const size_t width = relation->width;
    const size_t height = relation->cases->rows.height;
    size_t size = 0;
    for (size_t i = 0; i < relation->case_count * height && size < width; i++) {
        double *row = copy(width, relation->cases[i / height].rows.matrix + i % height * width,
                           basis + size * width);
        const double before = sqrt(fg_dot(width, row, row));
        for (size_t k = 0; k < 2 * size; k++) {
            const double *earlier = basis + k % size * width;
            fg_axpy(width, -fg_dot(width, earlier, row), earlier, row);
        }
        const double after = sqrt(fg_dot(width, row, row));
        if (after > least_novelty * before) {
            fg_scale(width, 1 / after, row);
            size++;
        }
    }
    return size;
}

fg_status fg_site_init(const fg_mixed *model, const fg_relation *relation, fg_site_room *room,
                       fg_arena *arena, fg_site *site) {
    FG_TRY(fg_has_hard_case(relation) ? soften(model, room->sharpness, arena, &relation) : FG_OK);
    const size_t width = relation->width;
    const size_t height = relation->cases->rows.height;
    const size_t size = find_basis(relation, room->a);
    *site = (fg_site){.relation = relation,
                      .size = size,
                      .basis = fg_arena_copy(arena, room->a, size * width, sizeof(double)),
                      .cases = FG_TAKE(arena, double, relation->case_count *height *size),
                      .precision = FG_ZEROS(arena, double, size *size),
                      .shift = FG_ZEROS(arena, double, size),
                      .root = FG_TAKE(arena, double, size *size),
                      .rows = {.height = size,
                               .matrix = FG_TAKE(arena, double, size *width),
                               .offset = FG_TAKE(arena, double, size)},
                      .mean = FG_TAKE(arena, double, size),
                      .inverse = FG_TAKE(arena, double, size *size),
                      .x_mean = FG_TAKE(arena, double, width),
                      .cross = FG_TAKE(arena, double, size *width)};
    FG_TRY(arena->status);
    for (size_t i = 0; i < relation->case_count; i++) {
        fg_set_product(height, size, width, relation->cases[i].rows.matrix, FG_AS_IS, site->basis,
                       FG_TRANSPOSED, site->cases + i * height * size);
    }
    return FG_OK;
}

/* With precision = R R', the rows are R'v - inverse(R) shift. */
static bool write_rows(fg_site *site) {
    const size_t size = site->size;
    if (!fg_cholesky(size, copy(size * size, site->precision, site->root))) {
        return false;
    }
    fg_set_product(size, site->relation->width, size, site->root, FG_TRANSPOSED, site->basis,
                   FG_AS_IS, site->rows.matrix);
    fg_solve_lower(size, site->root, FG_AS_IS, 1, copy(size, site->shift, site->rows.offset));
    return true;
}

/* Weighing each case's precision by its variance too makes the site's variance their mean. */
static double starting_weight(const fg_site *site, const double *probs, size_t index) {
    const fg_switch_case *cases = site->relation->cases;
    const double log_variance =
        -2 * (cases[index].rows.log_det - cases[0].rows.log_det) / (double)height_of(site);
    return (probs[index] + least_share) * exp(log_variance);
}

bool fg_site_start(fg_site *site, const double *probs) {
    const size_t size = site->size;
    double total = 0;
    for (size_t i = 0; i < site->relation->case_count; i++) {
        total += starting_weight(site, probs, i);
    }
    for (size_t i = 0; i < site->relation->case_count; i++) {
        const double weight = starting_weight(site, probs, i) / total;
        const double *matrix = matrix_of(site, i);
        fg_multiply(size, size, height_of(site), weight, matrix, FG_TRANSPOSED, matrix, FG_AS_IS,
                    site->precision);
        fg_multiply(size, 1, height_of(site), weight, matrix, FG_TRANSPOSED,
                    site->relation->cases[i].rows.offset, FG_AS_IS, site->shift);
    }
    return write_rows(site);
}

bool fg_site_observe(fg_site *site, const double *mean, const double *cov, fg_site_room *room) {
    const size_t size = site->size;
    const size_t width = site->relation->width;
    fg_set_product(size, 1, width, site->basis, FG_AS_IS, copy(width, mean, site->x_mean), FG_AS_IS,
                   site->mean);
    fg_set_product(size, width, width, site->basis, FG_AS_IS, cov, FG_AS_IS, site->cross);
    fg_set_product(size, size, width, site->cross, FG_AS_IS, site->basis, FG_TRANSPOSED, room->a);
    if (!fg_cholesky(size, room->a)) {
        return false;
    }
    fg_cholesky_inverse(size, room->a, site->inverse);
    double *residual = room->residual;
    fg_set_product(size, 1, size, site->root, FG_TRANSPOSED, site->mean, FG_AS_IS, residual);
    fg_axpy(size, -1, site->rows.offset, residual);
    site->log_height = 0.5 * ((double)size * FG_LOG_TWO_PI + fg_dot(size, residual, residual)) -
                       fg_log_diagonal(size, room->a);
    return true;
}

static void find_cavity_precision(const fg_site *site, double *cavity) {
    fg_axpy(site->size * site->size, -1, site->precision,
            copy(site->size * site->size, site->inverse, cavity));
}

/* Leaves a case's tilted belief in the room, and returns the logarithm of its weight: NaN if it has
 * none. The cavity pulls away from the mean just as hard as the site pulls towards it. */
static double tilt(const fg_site *site, size_t index, fg_site_room *room) {
    const size_t size = site->size;
    const fg_white_rows *rows = &site->relation->cases[index].rows;
    const double *matrix = matrix_of(site, index);
    fg_multiply(rows->height, 1, size, -1, matrix, FG_AS_IS, site->mean, FG_AS_IS,
                copy(rows->height, rows->offset, room->residual));
    fg_set_product(size, 1, size, site->precision, FG_AS_IS, site->mean, FG_AS_IS, room->pull);
    fg_axpy(size, -1, site->shift, room->pull);
    fg_multiply(size, 1, rows->height, 1, matrix, FG_TRANSPOSED, room->residual, FG_AS_IS,
                room->pull);

    double *lower = room->a;
    find_cavity_precision(site, lower);
    fg_multiply(size, size, rows->height, 1, matrix, FG_TRANSPOSED, matrix, FG_AS_IS, lower);
    if (!fg_cholesky(size, lower)) {
        return NAN;
    }
    fg_cholesky_inverse(size, lower, room->cov);
    fg_set_product(size, 1, size, room->cov, FG_AS_IS, room->pull, FG_AS_IS, room->mean);
    const double misfit =
        fg_dot(rows->height, room->residual, room->residual) - fg_dot(size, room->pull, room->mean);
    return site->log_height + rows->log_det - fg_log_diagonal(size, lower) -
           0.5 * ((double)rows->height * FG_LOG_TWO_PI + misfit);
}

bool fg_site_weigh(const fg_site *site, fg_site_room *room, double *logs) {
    for (size_t i = 0; i < site->relation->case_count; i++) {
        logs[i] = tilt(site, i, room);
        if (!isfinite(logs[i])) {
            return false;
        }
    }
    return true;
}

static void mix_tilted(const fg_site *site, const double *probs, fg_site_room *room) {
    const size_t size = site->size;
    fg_fill(size, 0, room->mixed_mean);
    fg_fill(size * size, 0, room->mixed_cov);
    double total = 0;
    for (size_t i = 0; i < site->relation->case_count; i++) {
        if (probs[i] > 0) {
            tilt(site, i, room);
            total += probs[i];
            fg_mix_moments(size, probs[i] / total, room->mean, room->cov, size, room->mixed_mean,
                           room->mixed_cov);
        }
    }
}

/* out = L' matrix L */
static void whiten(size_t size, const double *lower, const double *matrix, double *spare,
                   double *out) {
    fg_set_product(size, size, size, matrix, FG_AS_IS, lower, FG_AS_IS, spare);
    fg_set_product(size, size, size, lower, FG_TRANSPOSED, spare, FG_AS_IS, out);
}

/* Where the mixture's covariance L L' is the identity, the site should be I less the cavity. Gives
 * the change in its precision, and returns the size of that in those units. */
static double find_change(const fg_site *site, const double *lower, fg_site_room *room,
                          double *change) {
    const size_t size = site->size;
    find_cavity_precision(site, room->a);
    whiten(size, lower, room->a, room->b, change);
    for (size_t i = 0; i < size * size; i++) {
        change[i] = (i % (size + 1) == 0) - change[i];
    }
    fg_raise_eigenvalues(size, least_precision, change, room->a, room->b);
    whiten(size, lower, site->precision, room->b, room->a);
    fg_axpy(size * size, -1, room->a, change);
    const double length = fg_largest_magnitude(size * size, change);
    fg_solve_lower(size, lower, FG_TRANSPOSED, size, change);
    fg_transpose(size, change, room->a);
    fg_solve_lower(size, lower, FG_TRANSPOSED, size, copy(size * size, room->a, change));
    return length;
}

/* The belief's precision and mean both move, so the shift changes by
 * (inverse + change) mixed_mean + change mean. */
bool fg_site_move(fg_site *site, const double *probs, double step, fg_site_room *room,
                  double *distance) {
    const size_t size = site->size;
    mix_tilted(site, probs, room);
    double *lower = room->mixed_cov;
    if (!fg_cholesky(size, lower)) {
        return false;
    }
    double *change = room->c;
    *distance = fmax(*distance, find_change(site, lower, room, change));
    fg_axpy(size * size, step, change, site->precision);
    fg_multiply(size, 1, size, step, site->inverse, FG_AS_IS, room->mixed_mean, FG_AS_IS,
                site->shift);
    fg_multiply(size, 1, size, step, change, FG_AS_IS, room->mixed_mean, FG_AS_IS, site->shift);
    fg_multiply(size, 1, size, step, change, FG_AS_IS, site->mean, FG_AS_IS, site->shift);
    fg_solve_lower(size, lower, FG_AS_IS, 1, room->mixed_mean);
    *distance = fmax(*distance, fg_largest_magnitude(size, room->mixed_mean));
    return write_rows(site);
}

/* Tilting changes the belief of v, and x follows it by the regression K = inverse cross. */
void fg_site_credit(const fg_mixed *model, const fg_site *site, const double *probs,
                    fg_site_room *room) {
    const size_t size = site->size;
    const size_t width = site->relation->width;
    const size_t height = height_of(site);
    double *regression = room->mixed_cov;
    fg_set_product(size, width, size, site->inverse, FG_AS_IS, site->cross, FG_AS_IS, regression);
    for (size_t i = 0; i < site->relation->case_count; i++) {
        const double *matrix = matrix_of(site, i);
        tilt(site, i, room);
        fg_scale(height, -1, room->residual);
        fg_multiply(height, 1, size, 1, matrix, FG_AS_IS, room->mean, FG_AS_IS, room->residual);
        fg_multiply(width, 1, size, 1, regression, FG_TRANSPOSED, room->mean, FG_AS_IS,
                    copy(width, site->x_mean, room->mixed_mean));
        fg_set_product(height, size, size, matrix, FG_AS_IS, room->cov, FG_AS_IS, room->a);
        fg_identity(height, room->b);
        fg_multiply(height, height, size, -1, room->a, FG_AS_IS, matrix, FG_TRANSPOSED, room->b);
        fg_set_product(height, width, size, room->a, FG_AS_IS, regression, FG_AS_IS, room->c);
        fg_credit_case(model, site->relation, &site->relation->cases[i], probs[i],
                       &(fg_linear_posterior){room->residual, room->b, room->mixed_mean, room->c});
    }
}
