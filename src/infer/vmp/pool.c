#include "infer/vmp/pool.h"

#include <math.h>
#include <string.h>

#include "math/dense.h"

static size_t rows_of(const fg_pool_shape *shape) {
    return shape->is_triangle ? shape->width : shape->height;
}

static double *carve(double **room, size_t count) {
    *room += count;
    return *room - count;
}

fg_rows_pool *fg_rows_pool_new(const fg_pool_shape *shape, const double *matrix, fg_arena *arena) {
    const size_t h = shape->height;
    const size_t w = shape->width;
    const size_t rows = rows_of(shape);
    fg_rows_pool *pool = FG_ZEROS(arena, fg_rows_pool, 1);
    double *room = FG_ZEROS(arena, double, (rows + w) * (w + 1) + h * (4 * h + 1));
    const uint32_t *nodes = fg_arena_copy(arena, shape->nodes, shape->node_count, sizeof *nodes);
    if (arena->status != FG_OK) {
        return NULL;
    }
    pool->shape = *shape;
    pool->shape.nodes = nodes;
    pool->matrix = carve(&room, rows * w);
    pool->offset = carve(&room, rows);
    pool->scatter = carve(&room, h * h);
    pool->precision = carve(&room, h * h);
    pool->transform = carve(&room, h * h);
    pool->misfit = carve(&room, h * h);
    pool->fitted = carve(&room, h);
    pool->mean = carve(&room, w);
    pool->cov = carve(&room, w * w);
    if (!shape->is_triangle) {
        memcpy(pool->matrix, matrix, h * w * sizeof *matrix);
    }
    return pool;
}

bool fg_pool_takes(const fg_rows_pool *pool, const fg_pool_shape *shape, const double *matrix) {
    const fg_pool_shape *own = &pool->shape;
    bool same = own->kind == shape->kind && own->is_triangle == shape->is_triangle &&
                own->noise == shape->noise && own->block == shape->block &&
                own->node_count == shape->node_count &&
                memcmp(own->nodes, shape->nodes, shape->node_count * sizeof *shape->nodes) == 0;
    for (size_t i = 0; same && !shape->is_triangle && i < shape->height * shape->width; i++) {
        same = pool->matrix[i] == matrix[i];
    }
    return same;
}

void fg_pool_clear(fg_rows_pool *pool) {
    const fg_pool_shape *shape = &pool->shape;
    pool->weight = 0;
    fg_fill(shape->is_triangle ? shape->width * shape->width : 0, 0, pool->matrix);
    fg_fill(rows_of(shape), 0, pool->offset);
    fg_fill(shape->height * shape->height, 0, pool->scatter);
}

/* Givens rotations, after which only the row's offset is left. */
static void rotate_in(fg_rows_pool *pool, double *row, double offset) {
    const size_t w = pool->shape.width;
    for (size_t i = 0; i < w; i++) {
        double *own = pool->matrix + i * w;
        const double length = sqrt(own[i] * own[i] + row[i] * row[i]);
        if (row[i] == 0 || length == 0) {
            continue;
        }
        const double cosine = own[i] / length;
        const double sine = row[i] / length;
#pragma omp simd
        for (size_t j = i; j < w; j++) {
            const double kept = own[j];
            own[j] = cosine * kept + sine * row[j];
            row[j] = cosine * row[j] - sine * kept;
        }
        const double kept = pool->offset[i];
        pool->offset[i] = cosine * kept + sine * offset;
        offset = cosine * offset - sine * kept;
    }
    *pool->scatter += offset * offset;
}

void fg_pool_absorb(fg_rows_pool *pool, double weight, const double *matrix, const double *offset,
                    double *scratch) {
    const size_t h = pool->shape.height;
    const double before = pool->weight;
    pool->weight += weight;
    if (pool->shape.is_triangle) {
        const double root = sqrt(weight);
        for (size_t j = 0; j < pool->shape.width; j++) {
            scratch[j] = root * matrix[j];
        }
        rotate_in(pool, scratch, root * *offset);
        return;
    }
    const double share = weight / pool->weight; /* Welford's update */
    for (size_t i = 0; i < h; i++) {
        scratch[i] = offset[i] - pool->offset[i];
        pool->offset[i] += share * scratch[i];
    }
    for (size_t i = 0; i < h; i++) {
        const double scaled = before * share * scratch[i];
        for (size_t j = 0; j < h; j++) {
            pool->scatter[i * h + j] += scaled * scratch[j];
        }
    }
}

/* Noise */

/* P is block diagonal. These are the side of its blocks, and the one that starts at row i. */
static size_t side_of(const fg_pool_shape *shape) {
    return shape->noise ? shape->noise->side : 1;
}

static size_t block_at(const fg_pool_shape *shape, size_t i) {
    return shape->block + (shape->is_diagonal ? i : 0);
}

static size_t numbers_at(const fg_pool_shape *shape, size_t i) {
    return block_at(shape, i) * fg_block_length(shape->noise);
}

/* A block is the whole matrix or one number, so it is contiguous there. */
static void put_block(const fg_pool_shape *shape, size_t i, double scale, const double *block,
                      double *matrix) {
    fg_axpy(side_of(shape) * side_of(shape), scale, block, matrix + i * (shape->height + 1));
}

void fg_pool_add_blur(const fg_rows_pool *pool, const double *matrix, double *scratch,
                      double *sum) {
    const size_t h = pool->shape.height;
    const size_t w = pool->shape.width;
    for (size_t i = 0; i < h; i++) {
        for (size_t j = 0; j < w; j++) {
            scratch[i * w + j] = fg_dot(w, matrix + i * w, pool->cov + j * w);
        }
        for (size_t j = 0; j < h; j++) {
            sum[i * h + j] += fg_dot(w, scratch + i * w, matrix + j * w);
        }
    }
}

void fg_pool_read_noise(fg_rows_pool *pool, double *scratch) {
    static const double known[] = {0, 1};
    const fg_pool_shape *shape = &pool->shape;
    const size_t h = shape->height;
    fg_fill(h * h, 0, pool->precision);
    pool->log_det = 0;
    for (size_t i = 0; i < h; i += side_of(shape)) {
        const double *expected =
            shape->noise ? shape->noise->expected + numbers_at(shape, i) : known;
        pool->log_det += expected[0];
        put_block(shape, i, 1, expected + 1, pool->precision);
    }
    if (shape->kind == FG_POOL_SWITCHED && !shape->is_triangle) {
        fg_fill(h * h, 0, scratch);
        fg_pool_add_blur(pool, pool->matrix, scratch + h * h, scratch);
        pool->blur = fg_dot(h * h, pool->precision, scratch);
    }
}

bool fg_pool_predict_noise(const fg_rows_pool *pool, double *cov) {
    const fg_pool_shape *shape = &pool->shape;
    bool finite = true;
    fg_identity(shape->height, cov);
    fg_scale(shape->height * shape->height, !shape->noise, cov);
    for (size_t i = 0; shape->noise && i < shape->height; i += side_of(shape)) {
        const double *natural = shape->noise->natural + numbers_at(shape, i);
        const double spare = natural[0] - (double)(side_of(shape) + 1) / 2;
        finite &= spare > 0;
        put_block(shape, i, 1 / (spare > 0 ? spare : natural[0]), natural + 1, cov);
    }
    return finite;
}

void fg_pool_drawn_noise(const fg_rows_pool *pool, const double *drawn, double *scratch,
                         double *cov) {
    const fg_pool_shape *shape = &pool->shape;
    const size_t h = shape->height;
    const size_t side = side_of(shape);
    fg_identity(h, cov);
    if (!shape->noise) {
        return;
    }
    double *given = fg_is_inverted(shape->noise->family) ? cov : scratch;
    fg_fill(h * h, 0, given);
    for (size_t i = 0; i < h; i += side) {
        put_block(shape, i, 1, drawn + block_at(shape, i) * side * side, given);
    }
    if (given != cov) {
        fg_invert(h, given, scratch + h * h, cov);
    }
}

void fg_pool_tell_noise(const fg_rows_pool *pool) {
    const fg_pool_shape *shape = &pool->shape;
    const size_t h = shape->height;
    const size_t side = side_of(shape);
    for (size_t i = 0; shape->noise && shape->kind != FG_POOL_BARREN && i < h; i += side) {
        double *gathered = shape->noise->gathered + numbers_at(shape, i);
        gathered[0] += pool->weight / 2;
        for (size_t j = 0; j < side * side; j++) {
            const size_t at = i * (h + 1) + j;
            gathered[1 + j] += (pool->misfit[at] + pool->scatter[at]) / 2;
        }
    }
}

/* The system's side */

static size_t filled_rows(const fg_rows_pool *pool) {
    size_t rows = 0;
    for (size_t i = 0; i < pool->shape.width; i++) {
        rows += pool->matrix[i * (pool->shape.width + 1)] != 0;
    }
    return rows > 0 ? rows : 1;
}

size_t fg_pool_height(const fg_rows_pool *pool) {
    return pool->shape.is_triangle ? filled_rows(pool) : pool->shape.height;
}

void fg_pool_whiten(fg_rows_pool *pool, double *scratch) {
    const size_t h = pool->shape.height;
    if (pool->shape.kind == FG_POOL_BARREN) {
        fg_pool_predict_noise(pool, scratch);
        fg_cholesky(h, scratch);
        fg_identity(h, pool->transform);
        fg_solve_lower(h, scratch, FG_AS_IS, h, pool->transform);
        return;
    }
    memcpy(scratch, pool->precision, h * h * sizeof *scratch);
    fg_cholesky(h, scratch);
    const double root = pool->shape.is_triangle ? 1 : sqrt(pool->weight);
    for (size_t i = 0; i < h; i++) {
        for (size_t j = 0; j < h; j++) {
            pool->transform[i * h + j] = root * scratch[j * h + i];
        }
    }
}

static void find_misfit(fg_rows_pool *pool, double *scratch) {
    const size_t h = pool->shape.height;
    const size_t w = pool->shape.width;
    fg_fill(h * h, 0, pool->misfit);
    for (size_t row = 0; row < rows_of(&pool->shape); row += h) {
        const double *matrix = pool->matrix + row * w;
        if (pool->shape.is_triangle && matrix[row] == 0) {
            continue;
        }
        fg_pool_add_blur(pool, matrix, scratch, pool->misfit);
        for (size_t i = 0; i < h; i++) {
            pool->fitted[i] = fg_dot(w, matrix + i * w, pool->mean);
            scratch[i] = pool->fitted[i] - pool->offset[row + i];
        }
        for (size_t i = 0; i < h; i++) {
            fg_axpy(h, scratch[i], scratch, pool->misfit + i * h);
        }
    }
    fg_scale(h * h, pool->shape.is_triangle ? 1 : pool->weight, pool->misfit);
}

/* A barren row's density sums to one once it has its transform's determinant. Any other's expected
 * logarithm is taken out, which leaves the entropy. */
double fg_pool_observe(fg_rows_pool *pool, double *scratch) {
    const size_t h = pool->shape.height;
    if (pool->shape.kind == FG_POOL_BARREN) {
        double log_det = pool->log_scale + (double)h * FG_LOG_TWO_PI / 2;
        for (size_t i = 0; i < h; i++) {
            log_det += log(pool->transform[i * (h + 1)]);
        }
        return log_det;
    }
    find_misfit(pool, scratch);
    return pool->shape.width == 0 ? 0
                                  : (fg_dot(h * h, pool->precision, pool->misfit) +
                                     (double)fg_pool_height(pool) * FG_LOG_TWO_PI) /
                                        2;
}

const double *fg_pool_noise_at(const fg_rows_pool *pool, size_t row) {
    return pool->shape.noise->natural + numbers_at(&pool->shape, row);
}

fg_leverage fg_pool_leverage(const fg_rows_pool *pool, size_t row, double *scratch) {
    const size_t h = pool->shape.height;
    const size_t w = pool->shape.width;
    const size_t count = pool->shape.is_triangle ? w : side_of(&pool->shape);
    const double scale = pool->shape.is_triangle ? *pool->transform * *pool->transform : 1;
    const double *rows = pool->shape.is_triangle ? pool->matrix : scratch + w;
    if (!pool->shape.is_triangle) {
        fg_set_product(count, w, h, pool->transform + row * h, FG_AS_IS, pool->matrix, FG_AS_IS,
                       scratch + w);
    }
    fg_leverage leverage = {0};
    for (size_t i = 0; i < count; i++) {
        fg_set_product(1, w, w, rows + i * w, FG_AS_IS, pool->cov, FG_AS_IS, scratch);
        for (size_t j = 0; j < count; j++) {
            const double entry = scale * fg_dot(w, scratch, rows + j * w);
            leverage.sum += i == j ? entry : 0;
            leverage.squares += entry * entry;
        }
    }
    return leverage;
}

void fg_pool_weaken(fg_rows_pool *pool, size_t row, double share) {
    const size_t h = pool->shape.height;
    fg_scale(side_of(&pool->shape) * h, sqrt(share), pool->transform + row * h);
}

double fg_pool_bound(const fg_rows_pool *pool) {
    const size_t square = pool->shape.height * pool->shape.height;
    return pool->log_scale +
           (pool->weight * pool->log_det - fg_dot(square, pool->precision, pool->misfit) -
            fg_dot(square, pool->precision, pool->scatter)) /
               2;
}
