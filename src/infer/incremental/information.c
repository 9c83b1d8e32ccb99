/* Gaussians in information form, exp(h' x - x' H x / 2), eliminated by Cholesky factorisation.
 *
 * A message is the upper triangle of H, row by row. Each row ends with h, a probe, and the diagonal
 * entry as it was before any elimination. Those two show lost digits as in gaussian/cholesky.c. */
#include <math.h>

#include "infer/incremental/gaussian.h"
#include "infer/incremental/statement.h"
#include "math/dense.h"
#include "math/log_product.h"

/* How far a pivot may fall short of its diagonal entry, and of its probe's square; and how large a
 * square may be that log Z is a difference of, once it is scaled by its pivot's loss. */
typedef struct {
    double pivot, probe, square;
} limits;

static const limits exact = {1e6, 1e8, 1e8}, rough = {1e12, 1e12, 1e13};

typedef struct {
    fg_front_shape shape;
    double *front, *diagonal;
    double *products; /* room for a row of a term's */
    uint32_t *first_column, *columns;
    double squares; /* of the terms' offsets */
} assembly;

static size_t message_size(size_t width) {
    return width * (width + 1) / 2 + width * (FG_SIDE_COLUMNS + 1);
}

static fg_clique_cost measure(const fg_clique *clique) {
    const fg_front_shape shape = fg_shape_of_clique(clique);
    fg_clique_cost cost = fg_measure_front(shape);
    cost.bytes += (double)message_size(shape.width - shape.own) * sizeof(double);
    cost.scratch_bytes += (2 * (double)shape.width + 1) * sizeof(double);
    return cost;
}

static double *entry_at(const assembly *a, size_t one, size_t other) {
    return a->front + (one < other ? one * a->shape.stride + other : other * a->shape.stride + one);
}

static double *side_of(const assembly *a, size_t row) {
    return a->front + row * a->shape.stride + a->shape.width;
}

/* Adds row i of a term's products, from its diagonal on. The right side comes last in it. */
FG_INLINE void add_products(assembly *a, size_t i, size_t width, const double *products) {
#pragma GCC unroll 6
    for (size_t j = i; j < width; j++) {
        *entry_at(a, a->columns[i], a->columns[j]) += products[j];
    }
    side_of(a, a->columns[i])[FG_OFFSET_COLUMN] += products[width];
    a->diagonal[a->columns[i]] += fabs(products[i]);
}

FG_INLINE void add_rows(assembly *a, const fg_statement *term, size_t height, size_t width,
                        double *restrict products) {
#pragma GCC unroll 7
    for (size_t i = 0; i <= width; i++) {
#pragma GCC unroll 3
        for (size_t k = 0; k < height; k++) {
            const double *row = term->rows + k * (width + 1);
            const double scale = term->weight * row[i];
#pragma GCC unroll 7
            for (size_t j = i; j <= width; j++) {
                products[j] = (k > 0 ? products[j] : 0) + scale * row[j];
            }
        }
        if (i < width) {
            add_products(a, i, width, products);
        }
    }
    a->squares += products[width];
}

static fg_status add_term(assembly *a, const fg_tree_term *term) {
    const fg_statement *stated = term->numbers;
    const size_t width =
        fg_list_columns(a->first_column, term->nodes, term->node_count, a->columns);
    if (stated->kind == FG_GROUP_GENERAL) {
        for (size_t i = 0; i < width; i++) {
            add_products(a, i, width, stated->rows + i * (width + 1));
        }
    } else if (stated->height == 3 && width == 6) { /* as between planar poses */
        double products[6 + 1];
        add_rows(a, stated, 3, 6, products);
    } else {
        add_rows(a, stated, stated->height, width, a->products);
    }
    return stated->hard == 0 ? FG_OK : FG_DECLINED;
}

/* In a child that was ordered along with its parent the columns rise, and many are adjacent. */
static void add_message(assembly *a, fg_tree_child child) {
    const fg_clique *clique = child.clique;
    const fg_front_shape shape = fg_shape_of_clique(clique);
    const uint32_t *columns = a->columns;
    const size_t width = fg_list_columns(a->first_column, child.places,
                                         clique->member_count - clique->own_count, a->columns);
    size_t adjacent = width - 1; /* from this one on */
    while (adjacent > 0 && columns[adjacent - 1] + 1 == columns[adjacent]) {
        adjacent--;
    }
    const double *from = (const double *)clique->numbers + shape.own * shape.stride;
    for (size_t i = 0; i < width; i++) {
        size_t j = i;
        for (const size_t end = columns[i] <= columns[adjacent] ? adjacent
                                : i < adjacent                  ? width
                                                                : i;
             j < end; j++) {
            *entry_at(a, columns[i], columns[j]) += *from++;
        }
        double *to = a->front + columns[i] * a->shape.stride + columns[j < width ? j : 0];
#pragma omp simd
        for (size_t k = 0; k < width - j; k++) {
            to[k] += from[k];
        }
        from += width - j;
        for (size_t k = 0; k < FG_SIDE_COLUMNS; k++) {
            side_of(a, columns[i])[k] += *from++;
        }
        a->diagonal[columns[i]] += *from++;
    }
}

/* Each own row's probe gains a number of the size of the root of its diagonal, as if at random. */
static void add_probes(const assembly *a, const fg_clique *clique) {
    uint64_t state = clique->members[0];
    for (size_t i = 0; i < a->shape.own; i++) {
        state = (state + 1) * UINT64_C(0x9E3779B97F4A7C15);
        side_of(a, i)[FG_PROBE_COLUMN] += sqrt(a->diagonal[i]) * 0x1p-62 * (double)(int64_t)state;
    }
}

/* Integrating out a row with pivot d and right-hand side y gives sqrt(2 pi / d) exp(y^2 / 2d). */
static fg_status weigh_pivots(const assembly *a, fg_clique *clique, limits most,
                              double *log_scale) {
    const double *panel = clique->numbers;
    double misfit = a->squares;
    fg_log_product product = FG_EMPTY_PRODUCT;
    for (size_t i = 0; i < a->shape.own; i++) {
        const double variance = panel[i * a->shape.stride + i];
        const double *side = side_of(a, i);
        const double square = side[FG_OFFSET_COLUMN] * side[FG_OFFSET_COLUMN] * variance;
        const double loss = a->diagonal[i] * variance;
        if (!(variance > 0 && loss <= most.pivot && square * loss <= most.square &&
              side[FG_PROBE_COLUMN] * side[FG_PROBE_COLUMN] * variance <= most.probe)) {
            return FG_DECLINED;
        }
        fg_multiply_in(&product, variance);
        misfit -= square;
    }
    clique->misfit = misfit;
    *log_scale = ((double)a->shape.own * FG_LOG_TWO_PI - misfit + fg_log_of_product(product)) / 2;
    return FG_OK;
}

static void write_message(const assembly *a, double *to) {
    for (size_t i = a->shape.own; i < a->shape.width; i++) {
        const size_t count = a->shape.width + FG_SIDE_COLUMNS - i;
        memcpy(to, entry_at(a, i, i), count * sizeof *to);
        to[count] = a->diagonal[i];
        to += count + 1;
    }
}

static fg_status eliminate(const fg_context *context, fg_clique *clique, void *scratch, limits most,
                           double *log_scale) {
    assembly a = {.shape = fg_shape_of_clique(clique), .front = scratch};
    a.diagonal = a.front + a.shape.width * a.shape.stride;
    a.products = a.diagonal + a.shape.width;
    a.first_column = (uint32_t *)(a.products + a.shape.width + 1);
    a.columns = a.first_column + clique->member_count + 1;
    fg_clear_front(a.shape.width, (fg_block){a.front, a.shape.stride});
    fg_fill(a.shape.width, 0, a.diagonal);
    fg_find_columns(clique, a.first_column);
    for (uint32_t i = 0; i < clique->term_count; i++) {
        FG_TRY(add_term(&a, &clique->terms[i]));
    }
    for (uint32_t i = 0; i < clique->child_count; i++) {
        add_message(&a, clique->children[i]);
    }
    add_probes(&a, clique);
    double *panel = memset(clique->numbers, 0, a.shape.own * a.shape.stride * sizeof *panel);
    FG_KERNELS_FOR(fg_blocks, context->isa)->factor(a.shape, a.front, panel);
    write_message(&a, panel + a.shape.own * a.shape.stride);
    return weigh_pivots(&a, clique, most, log_scale);
}

static fg_status eliminate_exactly(fg_context *context, fg_clique *clique, void *scratch,
                                   double *log_scale) {
    return eliminate(context, clique, scratch, exact, log_scale);
}

static fg_status eliminate_roughly(fg_context *context, fg_clique *clique, void *scratch,
                                   double *log_scale) {
    return eliminate(context, clique, scratch, rough, log_scale);
}

const fg_algebra fg_cholesky_algebra = {FG_GAUSSIAN_METHODS, .measure = measure,
                                        .eliminate = eliminate_exactly};
const fg_algebra fg_rough_algebra = {FG_GAUSSIAN_METHODS, .measure = measure,
                                     .eliminate = eliminate_roughly};
