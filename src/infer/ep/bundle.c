#include "infer/ep/bundle.h"

#include <string.h>

#include "base/memory.h"
#include "base/parallel.h"
#include "infer/ep/bundler.h"
#include "infer/ep/site.h"
#include "math/dense.h"

/* Of a round of chunks: the least that is worth a second thread, and the most. */
static const double shared_work = 1e5;
static const double round_work = 4e6;

/* Past this, rounding alone moves an equation by a hundredth of its noise. */
static const double largest_offset = 1e14;

fg_status fg_bundler_new(fg_context *context, size_t count, const fg_bundle *bundles,
                         fg_arena *arena, fg_bundler **bundler) {
    size_t width = 0;
    size_t height = 0;
    for (const fg_bundle *bundle = bundles; bundle < bundles + count; bundle++) {
        width = fg_max_size(width, bundle->width);
        height = fg_max_size(height, fg_min_size(bundle->count, FG_CHUNK) * bundle->shared->size);
    }
    const size_t stride = fg_padded(width + 1);
    fg_bundler *made = *bundler = FG_TAKE(arena, fg_bundler, 1);
    FG_TRY(arena->status);
    *made = (fg_bundler){context, arena, FG_KERNELS_FOR(fg_blocks, context->isa),
                         .zeros = FG_ZEROS(arena, double, stride),
                         .diagonal = FG_TAKE(arena, double, stride)};
    for (int part = 0; part < FG_BUNDLE_PARTS; part++) {
        made->chunks[part] = FG_ZEROS(arena, double, height *stride);
        made->squares[part] = FG_ZEROS(arena, double, width *stride);
    }
    return arena->status;
}

/* Chunks */

typedef struct {
    const fg_bundler *bundler;
    const fg_bundle *bundle;
    fg_chunk_task *task;
    size_t first, count, parts;
} chunk_round;

static void run_part(void *user, size_t part, int lane) {
    const chunk_round *round = user;
    const size_t end = round->first + round->count * (part + 1) / round->parts;
    (void)lane;
    for (size_t at = round->first + round->count * part / round->parts; at < end; at += FG_CHUNK) {
        round->task(round->bundler, round->bundle, (int)part, at, fg_min_size(FG_CHUNK, end - at));
    }
}

static double work_per_row(const fg_bundle *bundle) {
    const double width = bundle->width;
    return (double)bundle->shared->size * (5 + width + width * width / 32);
}

fg_status fg_for_chunks(const fg_bundler *bundler, const fg_bundle *bundle, fg_chunk_task *task) {
    const double work = work_per_row(bundle);
    const size_t most = (size_t)(round_work / work) + 1;
    for (size_t first = 0; first < bundle->count; first += most) {
        chunk_round round = {bundler, bundle, task, first, fg_min_size(most, bundle->count - first),
                             1};
        FG_TRY(fg_spend(bundler->context, work * (double)round.count));
        if (work * (double)round.count < shared_work) {
            run_part(&round, 0, 0);
        } else {
            round.parts = FG_BUNDLE_PARTS;
            fg_parallel(bundler->context, round.parts, run_part, &round);
        }
    }
    return FG_OK;
}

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

FG_INLINE void note_rows(size_t size, const fg_bundle *bundle, size_t first, size_t count,
                         fg_block products) {
    const size_t width = bundle->width;
    for (size_t i = 0; i < count; i++) {
        const size_t row = bundle->rows[first + i];
        const double *slopes = bundle->matrix + (first + i) * size * width;
        double *belief = bundle->shared->beliefs + row * fg_site_length(size);
        double halves[FG_PROJECTED_SQUARE];
        for (size_t a = 0; a < size; a++) {
            const double *product = fg_block_row(products, i * size + a);
            belief[a] = bundle->shared->offsets[row * size + a] + product[width];
            for (size_t b = 0; b < size; b++) {
                double sum = 0;
#pragma omp simd reduction(+ : sum)
                for (size_t j = 0; j < width; j++) {
                    sum += product[j] * slopes[b * width + j];
                }
                halves[a * size + b] = sum;
            }
        }
        for (size_t k = 0; k < size * size; k++) {
            belief[size + k] = halves[k] + halves[k % size * size + k / size];
        }
    }
}

static void note_chunk(const fg_bundler *bundler, const fg_bundle *bundle, int part, size_t first,
                       size_t count) {
    const size_t size = bundle->shared->size;
    const size_t width = bundle->width;
    const fg_block products = {bundler->chunks[part], fg_stride_of(bundle)};
    for (size_t band = 0; band < products.stride; band += FG_BAND) {
        bundler->kernels->multiply_onto(count * size, fg_min_size(FG_BAND, products.stride - band),
                                        fg_min_size(band + FG_BAND, width), 1,
                                        (fg_block_view){fg_bundle_matrix(bundle, first), width, 1},
                                        fg_block_at(square_of(bundler, bundle, 0), 0, band),
                                        (fg_block){bundler->zeros, 0},
                                        fg_block_at(products, 0, band));
    }
    if (size == 1) {
        note_rows(1, bundle, first, count, products);
    } else {
        note_rows(size, bundle, first, count, products);
    }
}

fg_status fg_note_beliefs(fg_bundler *bundler, const fg_bundle *bundle, const double *mean,
                          const double *cov) {
    load_half(bundler, bundle, mean, cov);
    return fg_for_chunks(bundler, bundle, note_chunk);
}

fg_status fg_visit_crosses(fg_bundler *bundler, const fg_bundle *bundle, const double *cov,
                           fg_cross_taker *take, void *user) {
    const size_t size = bundle->shared->size;
    const size_t width = bundle->width;
    const fg_block crosses = {bundler->chunks[0], width};
    load_cov(bundler, bundle, cov);
    for (size_t first = 0; first < bundle->count; first += FG_CHUNK) {
        const size_t count = fg_min_size(FG_CHUNK, bundle->count - first);
        FG_TRY(fg_spend(bundler->context, 2 * work_per_row(bundle) * (double)count));
        bundler->kernels->multiply_onto(count * size, width, width, 1,
                                        (fg_block_view){fg_bundle_matrix(bundle, first), width, 1},
                                        square_of(bundler, bundle, 0),
                                        (fg_block){bundler->zeros, 0}, crosses);
        for (size_t i = 0; i < count; i++) {
            take(user, bundle, bundle->rows[first + i], fg_block_row(crosses, i * size));
        }
    }
    return FG_OK;
}

void fg_gather_pulls(fg_bundler *bundler, const fg_bundle *bundle, fg_rows pulls, double *slope) {
    const size_t width = bundle->width;
    double *sum = bundle->basis ? bundler->chunks[0] : slope;
    fg_fill(width, 0, sum);
    for (size_t i = 0; i < bundle->count; i++) {
        for (size_t a = 0; a < bundle->shared->size; a++) {
            fg_axpy(width, fg_row(pulls, bundle->rows[i])[a],
                    fg_bundle_matrix(bundle, i) + a * width, sum);
        }
    }
    if (bundle->basis) {
        fg_set_product(1, width, width, sum, FG_AS_IS, bundle->basis, FG_AS_IS, slope);
    }
}
