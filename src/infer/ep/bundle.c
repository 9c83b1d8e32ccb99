#include "infer/ep/bundle.h"

#include <string.h>

#include "base/memory.h"
#include "infer/ep/bundler.h"
#include "infer/ep/site.h"
#include "math/dense.h"

/* Past this, rounding alone moves an equation by a hundredth of its noise. */
static const double largest_offset = 1e14;

/* Equations */

static const double *site_of(const fg_bundle *bundle, size_t i) {
    return bundle->shared->sites + bundle->rows[i] * fg_site_length(bundle->shared->size);
}

static void read_row(const fg_bundle *bundle, size_t i, double *matrix, double *offset) {
    const size_t size = bundle->shared->size;
    const size_t width = bundle->width;
    const double *slopes = fg_bundle_matrix(bundle, i);
    double own[FG_LONGEST_SITE];
    fg_site_equations(size, site_of(bundle, i), own);
    for (size_t a = 0; a < size; a++, matrix += width) {
        const double *root = own + (a + 1) * size;
        offset[a] = own[a];
        for (size_t k = a; k < size; k++) {
            offset[a] -= root[k] * bundle->shared->offsets[bundle->rows[i] * size + k];
            for (size_t j = 0; j < width; j++) {
                matrix[j] = (k > a ? matrix[j] : 0) + root[k] * slopes[k * width + j];
            }
        }
    }
}

void fg_read_bundle(const fg_bundle *bundle, fg_equations *equations) {
    const size_t size = bundle->shared->size;
    const size_t width = bundle->width;
    equations->height = fg_bundle_height(bundle);
    for (size_t i = 0; bundle->condensed && i < width; i++) {
        const double *row = bundle->condensed + i * (width + 1);
        memcpy(equations->matrix + i * width, row, width * sizeof *row);
        equations->offset[i] = row[width];
    }
    for (size_t i = 0; !bundle->condensed && i < bundle->count; i++) {
        read_row(bundle, i, equations->matrix + i * size * width, equations->offset + i * size);
    }
}

static double square_error(double value, double offset) {
    const double error = value - offset;
    return fmax(fabs(offset), error * error) < largest_offset ? error * error : NAN;
}

double fg_bundle_misfit(const fg_bundle *bundle, const double *mean) {
    const size_t size = bundle->shared->size;
    const size_t width = bundle->width;
    double sum = 0;
    for (size_t i = 0; bundle->condensed && i < width; i++) {
        const double *row = bundle->condensed + i * (width + 1);
        sum += square_error(fg_dot(width, row, mean), row[width]);
    }
    for (size_t i = 0; !bundle->condensed && i < bundle->count; i++) {
        const double *s = bundle->shared->beliefs + bundle->rows[i] * fg_site_length(size);
        double own[FG_LONGEST_SITE];
        fg_site_equations(size, site_of(bundle, i), own);
        for (size_t a = 0; a < size; a++) {
            sum += square_error(fg_dot(size, own + (a + 1) * size, s), own[a]);
        }
    }
    return sum;
}

/* Beliefs */

static fg_block square_of(const fg_bundler *bundler, const fg_bundle *bundle, int index) {
    return (fg_block){bundler->squares[index], fg_stride_of(bundle)};
}

/* Leaves basis cov in the first square. */
static void load_cov(const fg_bundler *bundler, const fg_bundle *bundle, const double *cov) {
    const size_t width = bundle->width;
    const fg_block square = square_of(bundler, bundle, 0);
    if (bundle->basis) {
        bundler->kernels->multiply_onto(
            width, width, width, 1, (fg_block_view){bundle->basis, width, 1},
            (fg_block){(double *)cov, width}, (fg_block){bundler->zeros, 0}, square);
        return;
    }
    for (size_t i = 0; i < width; i++) {
        for (size_t j = 0; j < width; j++) {
            fg_block_row(square, i)[j] = cov[i * width + j];
        }
    }
}

/* Leaves [H, mean] there, in the bundle's basis, for the upper triangular H with H + H' = cov. */
static void load_half(const fg_bundler *bundler, const fg_bundle *bundle, const double *mean,
                      const double *cov) {
    const size_t width = bundle->width;
    const fg_block square = square_of(bundler, bundle, 0);
    load_cov(bundler, bundle, cov);
    if (bundle->basis) {
        double *spare = bundler->squares[1];
        for (size_t i = 0; i < width * width; i++) {
            spare[i] = fg_block_row(square, i % width)[i / width];
        }
        load_cov(bundler, bundle, spare);
    }
    for (size_t i = 0; i < width; i++) {
        double *row = fg_block_row(square, i);
        for (size_t j = 0; j < i; j++) {
            row[j] = 0;
        }
        row[i] /= 2;
        row[width] = bundle->basis ? fg_dot(width, bundle->basis + i * width, mean) : mean[i];
    }
}

static fg_block room_of(const fg_chunk *chunk) {
    return (fg_block){chunk->bundler->chunks[chunk->part], fg_stride_of(chunk->bundle)};
}

/* From the products of the chunk's matrix with [H, mean]. */
FG_INLINE void note_rows(size_t size, const fg_chunk *chunk) {
    const fg_bundle *bundle = chunk->bundle;
    const fg_block products = room_of(chunk);
    const fg_rows matrix = fg_chunk_matrix(chunk);
    double halves[FG_PROJECTED_SQUARE][FG_CHUNK_ROWS];
    for (size_t k = 0; k < size * size; k++) {
        chunk->bundler->tall->dots(
            chunk->count, bundle->width,
            (fg_rows){fg_block_row(products, k / size), size * products.stride},
            (fg_rows){fg_row(matrix, k % size), size * matrix.stride}, halves[k]);
    }
    for (size_t i = 0; i < chunk->count; i++) {
        const size_t row = bundle->rows[chunk->first + i];
        double *belief = bundle->shared->beliefs + row * fg_site_length(size);
        for (size_t a = 0; a < size; a++) {
            belief[a] = bundle->shared->offsets[row * size + a] +
                        fg_block_row(products, i * size + a)[bundle->width];
        }
        for (size_t k = 0; k < size * size; k++) {
            belief[size + k] = halves[k][i] + halves[k % size * size + k / size][i];
        }
    }
}

static void note_chunk(const fg_chunk *chunk, const void *user) {
    const fg_bundler *bundler = chunk->bundler;
    const size_t size = chunk->bundle->shared->size;
    const size_t width = chunk->bundle->width;
    const fg_block products = room_of(chunk);
    (void)user;
    for (size_t band = 0, columns; band < products.stride; band += columns) {
        columns =
            (products.stride - band - 1) % FG_BAND + 1; /* the narrow band is the shallowest */
        bundler->kernels->multiply_onto(
            chunk->count * size, columns, fg_min_size(band + columns, width), 1,
            (fg_block_view){fg_chunk_matrix(chunk).data, width, 1},
            fg_block_at(square_of(bundler, chunk->bundle, 0), 0, band),
            (fg_block){bundler->zeros, 0}, fg_block_at(products, 0, band));
    }
    if (size == 1) {
        note_rows(1, chunk);
    } else {
        note_rows(size, chunk);
    }
}

fg_status fg_note_beliefs(fg_bundler *bundler, const fg_bundle *bundle, const double *mean,
                          const double *cov) {
    load_half(bundler, bundle, mean, cov);
    return fg_for_chunks(bundler, bundle, FG_SQUARE_WORK, note_chunk, NULL);
}

/* Crosses */

/* After load_cov: leaves Cov(s, x) of the chunk's rows in its room. */
static fg_block find_crosses(const fg_chunk *chunk) {
    const fg_bundler *bundler = chunk->bundler;
    const size_t width = chunk->bundle->width;
    const fg_block crosses = {room_of(chunk).data, width};
    bundler->kernels->multiply_onto(chunk->count * chunk->bundle->shared->size, width, width, 1,
                                    (fg_block_view){fg_chunk_matrix(chunk).data, width, 1},
                                    square_of(bundler, chunk->bundle, 0),
                                    (fg_block){bundler->zeros, 0}, crosses);
    return crosses;
}

fg_status fg_visit_crosses(fg_bundler *bundler, const fg_bundle *bundle, const double *cov,
                           fg_cross_taker *take, void *user) {
    const size_t size = bundle->shared->size;
    const size_t width = bundle->width;
    load_cov(bundler, bundle, cov);
    for (fg_chunk chunk = {bundler, bundle, .first = 0}; chunk.first < bundle->count;
         chunk.first += FG_CHUNK_ROWS) {
        chunk.count = fg_min_size(FG_CHUNK_ROWS, bundle->count - chunk.first);
        FG_TRY(fg_spend(bundler->context,
                        (double)(chunk.count * size * (160 + width * (32 + width))) / 16));
        const fg_block crosses = find_crosses(&chunk);
        for (size_t i = 0; i < chunk.count; i++) {
            take(user, bundle, bundle->rows[chunk.first + i], fg_block_row(crosses, i * size));
        }
    }
    return FG_OK;
}

static const double *lean_of(const fg_chunk *chunk, const double *leans, size_t i) {
    const fg_bundle *bundle = chunk->bundle;
    return leans + bundle->rows[chunk->first + i] * fg_lean_length(bundle->shared->size);
}

static void add_thirds(const fg_chunk *chunk, const void *leans) {
    const size_t size = chunk->bundle->shared->size;
    const size_t width = chunk->bundle->width;
    const fg_block crosses = find_crosses(chunk);
    double *thirds = chunk->bundler->sums[chunk->part];
    double *squares = thirds + fg_stride_of(chunk->bundle);
    for (size_t i = 0; i < chunk->count; i++) {
        const double *lean = lean_of(chunk, leans, i);
        const double scale = lean[size] > 0 ? 1 / lean[size] : 0;
        double *along = fg_block_row(crosses, i * size);
        const double first = size == 1 ? lean[0] : 1;
        if (size > 1) {
            fg_scale(width, lean[0], along);
            fg_multiply(1, width, size - 1, 1, lean + 1, FG_AS_IS, along + width, FG_AS_IS, along);
        }
#pragma omp simd
        for (size_t j = 0; j < width; j++) {
            const double x = first * along[j];
            const double third = x * scale * x * x;
            thirds[j] += third;
            squares[j] += third * third;
        }
    }
}

static void add_leans(const fg_chunk *chunk, const void *leans) {
    const size_t size = chunk->bundle->shared->size;
    double pulls[FG_CHUNK_ROWS * FG_MOST_PROJECTED];
    for (size_t a = 0; a < size; a++) {
        for (size_t i = 0; i < chunk->count; i++) {
            pulls[i * size + a] = lean_of(chunk, leans, i)[a];
        }
    }
    fg_add_chunk_rows(chunk, pulls);
}

fg_status fg_sum_leans(fg_bundler *bundler, const fg_bundle *bundle, const double *cov,
                       const double *leans, fg_lean_sums *sums) {
    const size_t width = bundle->width;
    double *slope = bundler->diagonal;
    FG_TRY(fg_sum_chunks(bundler, bundle, FG_LINEAR_WORK, add_leans, leans));
    if (bundle->basis) {
        fg_set_product(1, width, width, bundler->sums[0], FG_AS_IS, bundle->basis, FG_AS_IS, slope);
    } else {
        memcpy(slope, bundler->sums[0], width * sizeof *slope);
    }
    load_cov(bundler, bundle, cov);
    *sums = (fg_lean_sums){slope, bundler->sums[0], bundler->sums[0] + fg_stride_of(bundle)};
    return fg_sum_chunks(bundler, bundle, FG_SQUARE_WORK, add_thirds, leans);
}
