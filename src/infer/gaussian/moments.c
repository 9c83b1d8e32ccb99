#include "infer/gaussian/moments.h"

#include <math.h>

#include "math/dense.h"

/* The share of its terms under which a discrepancy between gains is taken for rounding. */
static const double gain_rounding = 0x1p-42;

/* The clique is x = loadings [w, e, 1], where w is the separator followed by r, and e is the noise
 * of the own rows, which is independent of w. V is the variances of the message rows. */
typedef struct {
    fg_front front;
    const fg_triangle *triangle;
    const uint32_t *slots;
    size_t rows;    /* of the message */
    size_t inputs;  /* the length of w */
    size_t known;   /* how many columns the next two have */
    fg_block given; /* of w: its mean, its gain from the message's offsets, its covariance */
    fg_block found; /* likewise of x, and then its covariance with e */
    fg_block loadings;
} clique;

fg_status fg_moment_finder_init(fg_moment_finder *finder, size_t widest, fg_arena *arena) {
    const size_t columns = fg_padded(3 * widest + 1);
    *finder = (fg_moment_finder){.slots = FG_TAKE(arena, uint32_t, widest),
                                 .scratch = {FG_TAKE(arena, double, 2 * widest * columns),
                                             FG_TAKE(arena, double, widest *columns),
                                             FG_TAKE(arena, double, widest *columns),
                                             FG_TAKE(arena, double, 2 * widest * widest)}};
    return arena->status;
}

static const fg_weighted_row *message_row(const clique *c, size_t row) {
    return c->triangle->slots[c->slots[row]];
}

static void gather_separator(const clique *c, fg_block parent, const fg_duals *message,
                             bool with_cov) {
    const size_t separator = c->front.separator;
    for (size_t i = 0; i < separator; i++) {
        const double *from = fg_block_row(parent, c->front.in_parent[i]);
        double *gain = fg_block_row(c->given, i) + 1;
        double *cov = gain + c->rows;
        gain[-1] = from[0];
        for (size_t k = 0; k < c->rows; k++) {
            gain[k] = fg_dual_cross(message, k)[i];
        }
        for (size_t j = 0; with_cov && j < separator; j++) {
            cov[j] = from[1 + c->front.in_parent[j]];
        }
        for (size_t k = 0; with_cov && k < c->rows; k++) {
            cov[separator + k] = gain[k] * message_row(c, k)->variance;
        }
    }
}

/* b + r has the mean b + V u, the gain I - V D, and the covariances V K' and (I - V D) V. */
static void gather_residuals(const clique *c, const fg_duals *message, bool with_cov) {
    const size_t separator = c->front.separator;
    for (size_t i = 0; i < c->rows; i++) {
        const fg_weighted_row *row = message_row(c, i);
        double *gain = fg_block_row(c->given, separator + i) + 1;
        double *cov = gain + c->rows;
        gain[-1] = row->values[c->front.width] + row->variance * *fg_dual_multiplier(message, i);
        for (size_t k = 0; k < c->rows; k++) {
            gain[k] = (i == k) - row->variance * fg_dual_complement(message, i)[k];
        }
        for (size_t j = 0; with_cov && j < separator; j++) {
            cov[j] = row->variance * fg_dual_cross(message, i)[j];
        }
        for (size_t k = 0; with_cov && k < c->rows; k++) {
            cov[separator + k] = gain[k] * message_row(c, k)->variance;
        }
    }
}

/* The loadings by back-substitution, with none yet on r. */
static void substitute_back(const clique *c) {
    const fg_front front = c->front;
    const size_t length = c->inputs + front.own + 1;
    memset(c->loadings.data, 0, front.width * c->loadings.stride * sizeof(double));
    for (size_t j = 0; j < front.separator; j++) {
        fg_block_row(c->loadings, front.own + j)[j] = 1;
    }
    for (size_t i = front.own; i-- > 0;) {
        const double *row = c->triangle->slots[i]->values;
        double *loading = fg_block_row(c->loadings, i);
        for (size_t j = 0; j < front.separator; j++) {
            loading[j] = -row[front.own + j];
        }
        loading[c->inputs + i] = 1;
        loading[length - 1] = row[front.width];
        for (size_t j = i + 1; j < front.own; j++) {
            if (row[j] != 0) {
                fg_axpy(length, -row[j], fg_block_row(c->loadings, j), loading);
            }
        }
        for (size_t j = 0; j < length; j++) {
            loading[j] /= row[i];
        }
    }
}

/* Loadings G on the separator become G - G K U, with G K on b + r. */
static void load_residuals(const clique *c, double *spare) {
    const fg_front front = c->front;
    const fg_block rows = {spare, front.separator};
    for (size_t k = 0; k < c->rows; k++) {
        memcpy(fg_block_row(rows, k), message_row(c, k)->values + front.own,
               front.separator * sizeof(double));
    }
    const fg_block on_residuals = fg_block_at(c->loadings, 0, front.separator);
    c->triangle->kernels->multiply(front.width, c->rows, front.separator, 1,
                                   fg_block_as_is(c->loadings), fg_block_at(c->given, 0, 1),
                                   on_residuals);
    c->triangle->kernels->multiply(front.width, front.separator, c->rows, -1,
                                   fg_block_as_is(on_residuals), rows, c->loadings);
}

/* The gain of x is G K (I + E), where E = I - V D - U K is zero but for errors. Feeding them back
 * keeps them from growing. But K magnifies them along a vague direction, where the derivatives of
 * matrices then sum to far less than their terms, so what is mere rounding is left out. */
static void find_gain(const clique *c, double *spare) {
    const size_t separator = c->front.separator;
    double *sizes = spare + c->rows * c->rows;
    const fg_block feedback = {spare, c->rows};
    for (size_t i = 0; i < c->rows; i++) {
        const double *row = message_row(c, i)->values + c->front.own;
        double *error = fg_block_row(feedback, i);
        memcpy(error, fg_block_row(c->given, separator + i) + 1, c->rows * sizeof *error);
        fg_fill(c->rows, 0, sizes);
        for (size_t j = c->slots[i] - c->front.own; j < separator; j++) {
            const double *gain = fg_block_row(c->given, j) + 1;
#pragma omp simd
            for (size_t k = 0; k < c->rows; k++) {
                error[k] -= row[j] * gain[k];
                sizes[k] += fabs(row[j] * gain[k]);
            }
        }
        for (size_t k = 0; k < c->rows; k++) {
            error[k] = (i == k) + (fabs(error[k]) > gain_rounding * sizes[k] ? error[k] : 0);
        }
    }
    c->triangle->kernels->multiply(c->front.width, c->rows, c->rows, 1,
                                   fg_block_as_is(fg_block_at(c->loadings, 0, separator)), feedback,
                                   fg_block_at(c->found, 0, 1));
}

static void find_cov(const clique *c, double *spare, fg_block moments) {
    const size_t width = c->front.width;
    const size_t depth = c->inputs + c->front.own;
    const fg_block transposed = {spare, width};
    c->triangle->kernels->multiply(width, c->inputs, c->inputs, 1, fg_block_as_is(c->loadings),
                                   fg_block_at(c->given, 0, 1 + c->rows),
                                   fg_block_at(c->found, 0, 1 + c->rows));
    for (size_t i = 0; i < width; i++) {
        const double *loading = fg_block_row(c->loadings, i);
        for (size_t k = 0; k < c->front.own; k++) {
            fg_block_row(c->found, i)[c->known + k] =
                loading[c->inputs + k] * c->triangle->slots[k]->variance;
        }
        for (size_t k = 0; k < depth; k++) {
            fg_block_row(transposed, k)[i] = loading[k];
        }
    }
    const fg_block cov = fg_block_at(moments, 0, 1);
    for (size_t i = 0; i < width; i++) {
        memset(fg_block_row(cov, i), 0, width * sizeof(double));
    }
    c->triangle->kernels->multiply(width, width, depth, 1,
                                   fg_block_as_is(fg_block_at(c->found, 0, 1 + c->rows)),
                                   transposed, cov);
    for (size_t i = 0; i < width; i++) {
        for (size_t j = 0; j < i; j++) {
            fg_block_row(cov, i)[j] = fg_block_row(cov, j)[i];
        }
    }
}

/* An own row is met exactly whatever its offset, so it has no multiplier. */
static void fill_duals(const clique *c, const fg_duals *message, const fg_duals *duals) {
    const size_t width = c->front.width;
    for (size_t slot = 0; slot < width; slot++) {
        memset(fg_block_row(duals->table, slot), 0, (1 + 2 * width) * sizeof(double));
    }
    for (size_t slot = 0; slot < c->front.own; slot++) {
        for (size_t j = 0; j <= slot; j++) {
            fg_dual_cross(duals, slot)[j] = fg_block_row(c->loadings, j)[c->inputs + slot];
        }
    }
    for (size_t i = 0; i < c->rows; i++) {
        const size_t slot = c->slots[i];
        *fg_dual_multiplier(duals, slot) = *fg_dual_multiplier(message, i);
        for (size_t j = 0; j < width; j++) {
            fg_dual_cross(duals, slot)[j] = fg_block_row(c->found, j)[1 + i];
        }
        for (size_t k = 0; k < c->rows; k++) {
            fg_dual_complement(duals, slot)[c->slots[k]] = fg_dual_complement(message, i)[k];
        }
    }
}

void fg_find_moments(const fg_moment_finder *finder, fg_front front, const fg_triangle *triangle,
                     fg_block parent, const fg_duals *message, fg_block moments,
                     const fg_duals *duals) {
    clique c = {.front = front, .triangle = triangle, .slots = finder->slots};
    for (size_t slot = front.own; slot < front.width; slot++) {
        if (triangle->slots[slot]) {
            finder->slots[c.rows++] = (uint32_t)slot;
        }
    }
    c.inputs = front.separator + c.rows;
    c.known = 1 + c.rows + (finder->with_cov ? c.inputs : 0);
    c.given = (fg_block){finder->scratch[0], c.known};
    c.found = (fg_block){finder->scratch[1], c.known + front.own};
    c.loadings = (fg_block){finder->scratch[2], c.inputs + front.own + 1};

    gather_separator(&c, parent, message, finder->with_cov);
    gather_residuals(&c, message, finder->with_cov);
    substitute_back(&c);
    load_residuals(&c, finder->scratch[3]);
    memset(c.found.data, 0, front.width * c.found.stride * sizeof(double));
    triangle->kernels->multiply(front.width, 1, c.inputs, 1, fg_block_as_is(c.loadings), c.given,
                                c.found);
    find_gain(&c, finder->scratch[3]);
    for (size_t i = 0; i < front.width; i++) {
        fg_block_row(moments, i)[0] =
            fg_block_row(c.found, i)[0] + fg_block_row(c.loadings, i)[c.inputs + front.own];
    }
    if (finder->with_cov) {
        find_cov(&c, finder->scratch[3], moments);
    }
    fill_duals(&c, message, duals);
}
