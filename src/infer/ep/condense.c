/* With Z the bundle's matrix and P its sites' precisions, Z' P Z = U' D U for a unit triangle U,
 * and the equations are sqrt(D) U basis. A pivot that is small beside its diagonal entry has lost
 * digits. Then Z becomes Z inverse(U), and the basis U basis: that changes nothing, however rough U
 * is, but leaves the columns nearer to orthogonal (shifted Cholesky QR: Fukaya and others, 2020).
 */
#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "infer/ep/bundler.h"
#include "infer/ep/site.h"
#include "math/dense.h"

enum { MOST_REBASINGS = 4 };

/* As shares of a diagonal entry: the least pivot, and what is added to keep all pivots positive. */
static const double least_pivot = 1e-5;
static const double shift = 1e-11;

/* A column that shrinks to this share of its length is a combination of the others. */
static const double negligible = 1e-13;

/* Copies out the chunk's precisions, and its pulls about the offsets. */
FG_INLINE void read_sites(size_t size, const fg_chunk *chunk, double *precisions, double *pulls) {
    const fg_site_rows *shared = chunk->bundle->shared;
    for (size_t i = 0; i < chunk->count; i++) {
        const size_t row = chunk->bundle->rows[chunk->first + i];
        const double *site = shared->sites + row * fg_site_length(size);
        for (size_t a = 0; a < size; a++, pulls++) {
            *pulls = site[a];
            for (size_t b = 0; b < size; b++, precisions++) {
                *precisions = site[(a + 1) * size + b];
                *pulls -= *precisions * shared->offsets[row * size + b];
            }
        }
    }
}

/* Adds Z' [P Z, pull] to the part's square. */
static void add_chunk(const fg_chunk *chunk, const void *user) {
    const size_t size = chunk->bundle->shared->size;
    const fg_tall matrix = {fg_chunk_matrix(chunk), chunk->bundle->width};
    double precisions[FG_CHUNK_ROWS * FG_PROJECTED_SQUARE];
    double pulls[FG_CHUNK_ROWS * FG_MOST_PROJECTED];
    (void)user;
    if (size == 1) {
        read_sites(1, chunk, precisions, pulls);
    } else {
        read_sites(size, chunk, precisions, pulls);
    }
    chunk->bundler->tall->add_gram(
        &(fg_gram){
            chunk->count, size, matrix, matrix, {precisions, size * size}, pulls, .upper = true},
        (fg_block){chunk->bundler->squares[chunk->part], fg_stride_of(chunk->bundle)});
}

/* Leaves the rows of D U in the first square, and the panel (math/block.h) in the second. A column
 * of zeros gets a pivot of 1, and is marked by a zero in `diagonal`. *worst is the least pivot, as
 * a share. */
static fg_status factorise(const fg_bundler *bundler, const fg_bundle *bundle, double raise,
                           double *worst) {
    const fg_front_shape shape = {bundle->width, bundle->width, fg_stride_of(bundle)};
    const size_t length = shape.width * shape.stride;
    double *front = bundler->squares[0];
    for (int part = 0; part < FG_BUNDLE_PARTS; part++) {
        fg_fill(length, 0, bundler->squares[part]);
    }
    FG_TRY(fg_for_chunks(bundler, bundle, FG_SQUARE_WORK, add_chunk, NULL));
    for (int part = 1; part < FG_BUNDLE_PARTS; part++) {
        fg_axpy(length, 1, bundler->squares[part], front);
    }
    for (size_t i = 0; i < shape.width; i++) {
        double *entry = front + i * (shape.stride + 1);
        bundler->diagonal[i] = *entry;
        *entry = *entry == 0 ? 1 : *entry * (1 + raise);
    }
    bundler->kernels->factor(shape, front, bundler->squares[1]);
    *worst = 1;
    for (size_t i = 0; i < shape.width; i++) {
        const double share = front[i * (shape.stride + 1)] / fabs(bundler->diagonal[i]);
        *worst = share > 0 ? fmin(*worst, share) : 0;
    }
    return FG_OK;
}

static void rebase_chunk(const fg_chunk *chunk, const void *panel) {
    const fg_bundle *bundle = chunk->bundle;
    const fg_front_shape shape = {bundle->width, bundle->width, fg_stride_of(bundle)};
    for (size_t i = 0; i < chunk->count * bundle->shared->size; i++) {
        chunk->bundler->kernels->solve_forward(
            shape, panel, fg_bundle_matrix(bundle, chunk->first) + i * shape.width);
    }
}

/* Later columns have been made orthogonal to it, small as it is, and first get that part back. */
static void drop_column(const fg_bundle *bundle, size_t j) {
    const size_t width = bundle->width;
    const size_t later = width - j - 1;
    double *parts = bundle->basis + j * width;
    for (size_t k = j + 1; k < width; k++) {
        fg_axpy(width - k - 1, -parts[k], bundle->basis + k * width + k + 1, parts + k + 1);
    }
    for (size_t i = 0; i < bundle->count * bundle->shared->size; i++) {
        double *entry = bundle->matrix + i * width + j;
        fg_axpy(later, *entry, parts + j + 1, entry + 1);
        *entry = 0;
    }
    fg_fill(later, 0, parts + j + 1);
}

/* Column j of the matrix as it first was is the sum over k of column k times basis[k][j]. */
static void drop_negligible_columns(const fg_bundle *bundle, double *lengths) {
    const size_t width = bundle->width;
    const size_t height = bundle->count * bundle->shared->size;
    fg_fill(width, 0, lengths);
    for (size_t i = 0; i < height; i++) {
        for (size_t j = 0; j < width; j++) {
            lengths[j] += fabs(bundle->matrix[i * width + j]);
        }
    }
    for (size_t j = 0; j < width; j++) {
        double others = 0;
        for (size_t k = 0; k < j; k++) {
            others += lengths[k] * fabs(bundle->basis[k * width + j]);
        }
        if (lengths[j] < negligible * others) {
            drop_column(bundle, j);
        }
    }
}

/* out = the panel's U times the basis. They may be the same, as U is upper triangular. */
static void multiply_basis(const fg_bundler *bundler, const fg_bundle *bundle, fg_block out) {
    const size_t width = bundle->width;
    for (size_t i = 0; i < width; i++) {
        const double *unit = bundler->squares[1] + i * fg_stride_of(bundle);
        double *row = fg_block_row(out, i);
        for (size_t j = 0; j < width; j++) {
            row[j] = bundle->basis ? bundle->basis[i * width + j] : j > i ? unit[j] : j == i;
        }
        for (size_t k = i + 1; bundle->basis && k < width; k++) {
            fg_axpy(width - k, unit[k], bundle->basis + k * (width + 1), row + k);
        }
    }
}

static fg_status rebase(const fg_bundler *bundler, fg_bundle *bundle) {
    const size_t width = bundle->width;
    double *basis = bundle->basis ? bundle->basis : FG_TAKE(bundler->arena, double, width *width);
    FG_TRY(bundler->arena->status);
    multiply_basis(bundler, bundle, (fg_block){basis, width});
    bundle->basis = basis;
    FG_TRY(fg_for_chunks(bundler, bundle, FG_SQUARE_WORK, rebase_chunk, bundler->squares[1]));
    drop_negligible_columns(bundle, bundler->chunks[0]);
    return FG_OK;
}

static void write_equations(const fg_bundler *bundler, const fg_bundle *bundle) {
    const size_t width = bundle->width;
    const fg_block out = {bundle->condensed, width + 1};
    multiply_basis(bundler, bundle, out);
    for (size_t i = 0; i < width; i++) {
        const double *front = bundler->squares[0] + i * fg_stride_of(bundle);
        fg_block_row(out, i)[width] = front[width] / front[i];
        fg_scale(width + 1, bundler->diagonal[i] == 0 ? 0 : sqrt(front[i]), fg_block_row(out, i));
    }
}

fg_status fg_condense(fg_bundler *bundler, fg_bundle *bundle, bool *is_proper) {
    double worst;
    FG_TRY(factorise(bundler, bundle, 0, &worst));
    for (int round = 0; worst < least_pivot && round < MOST_REBASINGS; round++) {
        FG_TRY(factorise(bundler, bundle, shift, &worst));
        if (worst == 0) {
            break;
        }
        FG_TRY(rebase(bundler, bundle));
        FG_TRY(factorise(bundler, bundle, 0, &worst));
    }
    *is_proper &= worst > 0;
    write_equations(bundler, bundle);
    return FG_OK;
}
