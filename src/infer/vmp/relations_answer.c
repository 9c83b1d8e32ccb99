/* What is read off relations once their pools have observed the belief. With L the known noise's
 * Cholesky factor, a row's own residual is L r, and its noise is L inverse(P) L'. */
#include <math.h>
#include <string.h>

#include "infer/forms/gradient.h"
#include "infer/forms/plate.h"
#include "infer/vmp/relations.h"
#include "infer/vmp/stand_in.h"
#include "math/dense.h"

static const fg_rows_pool *pool_of(const fg_relations *r, size_t i, size_t state) {
    return r->pools[i * r->case_count + state];
}

static double weight_of(const fg_relations *r, size_t i, size_t state, const double *probs) {
    return r->switches[i] == FG_VMP_NONE ? pool_of(r, i, state) != NULL
                                         : probs[r->model->nodes[r->switches[i]].index + state];
}

/* Of the row that has been read. */
static void residual_at(const fg_reading *reading, const double *x, double *residual) {
    const size_t w = reading->shape.width;
    for (size_t j = 0; j < reading->shape.height; j++) {
        residual[j] = fg_dot(w, reading->matrix + j * w, x) - reading->offset[j];
    }
}

static void unwhiten(const fg_reading *reading, double sign, const double *white, double *out) {
    const size_t h = reading->shape.height;
    for (size_t j = 0; j < h; j++) {
        out[j] = sign * fg_dot(j + 1, reading->lower + j * h, white);
    }
}

fg_status fg_relations_residual(fg_relations *r, size_t i, double *residual) {
    FG_TRY(fg_relations_read(r, i, 0));
    residual_at(&r->reading, pool_of(r, i, 0)->mean, r->scratch);
    unwhiten(&r->reading, 1, r->scratch, residual);
    return FG_OK;
}

/* One row's expectations, in the relations' scratch. */
typedef struct {
    double *residual; /* E[r] */
    double *squares;  /* E[r r'] */
    double *cross;    /* Cov(r, x) */
    double *spare;
} row_moments;

static row_moments expect_row(const fg_relations *r, const fg_rows_pool *pool) {
    const size_t h = r->height;
    double *cross = r->scratch + h + h * h;
    const row_moments m = {r->scratch, r->scratch + h, cross, cross + h * pool->shape.width};
    residual_at(&r->reading, pool->mean, m.residual);
    fg_fill(h * h, 0, m.squares);
    fg_pool_add_blur(pool, r->reading.matrix, m.cross, m.squares);
    return m;
}

/* out = weight inverse(L') E[P] a, where a has `columns` columns. */
static void weigh(const fg_relations *r, const fg_rows_pool *pool, double weight, size_t columns,
                  const double *a, double *out) {
    const size_t h = r->height;
    fg_fill(h * columns, 0, out);
    fg_multiply(h, columns, h, weight, pool->precision, FG_AS_IS, a, FG_AS_IS, out);
    fg_solve_lower(h, r->reading.lower, FG_TRANSPOSED, columns, out);
}

/* That of the known noise is the symmetric part of inverse(L') (I - E[P r r']) inverse(L) / 2. */
static void add_noise_adjoint(const fg_relations *r, const fg_rows_pool *pool, double weight,
                              const row_moments *m, double *d_cov) {
    const size_t h = r->height;
    double *half = m->spare;
    double *whole = half + h * h;
    fg_identity(h, half);
    fg_multiply(h, h, h, -1, pool->precision, FG_AS_IS, m->squares, FG_AS_IS, half);
    fg_solve_lower(h, r->reading.lower, FG_TRANSPOSED, h, half);
    fg_transpose(h, half, whole);
    fg_solve_lower(h, r->reading.lower, FG_TRANSPOSED, h, whole);
    for (size_t i = 0; i < h * h; i++) {
        d_cov[i] += weight * (whole[i] + whole[i % h * h + i / h]) / 4;
    }
}

/* In the words of form.h. */
static void add_adjoints(const fg_relations *r, size_t i, size_t state, double weight,
                         const row_moments *m) {
    const fg_plate *plate = &r->cases[state];
    const fg_rows_pool *pool = pool_of(r, i, state);
    const size_t h = r->height;
    const size_t w = pool->shape.width;
    add_noise_adjoint(r, pool, weight, m, fg_sum_row(plate->form.d_cov, i));
    double *u = m->spare;
    double *cross = u + h;
    weigh(r, pool, weight, 1, m->residual, u);
    weigh(r, pool, weight, w, m->cross, cross);
    fg_axpy(h, -1, u, fg_sum_row(plate->form.d_offset, i));
    const ptrdiff_t *columns = r->reading.columns;
    for (int p = 0; p < plate->form.port_count; columns += plate->form.ports[p++].size) {
        const fg_port *port = &plate->form.ports[p];
        const double *values = fg_row(fg_port_operand(plate, p)->values, i);
        for (size_t at = 0; port->d_matrix.data && at < h * port->size; at++) {
            const size_t row = at / port->size;
            const ptrdiff_t column = columns[at % port->size];
            fg_sum_row(port->d_matrix, i)[at] +=
                column < 0 ? u[row] * values[at % port->size]
                           : u[row] * pool->mean[column] + cross[row * w + (size_t)column];
        }
    }
}

static fg_status credit_row(fg_relations *r, size_t i, size_t state, double weight) {
    const fg_rows_pool *pool = pool_of(r, i, state);
    const size_t h = r->height;
    FG_TRY(fg_relations_read(r, i, state));
    const row_moments m = expect_row(r, pool);
    fg_multiply(h, h, 1, 1, m.residual, FG_AS_IS, m.residual, FG_AS_IS, m.squares);
    r->group->plate->energy -= weight * (r->reading.log_scale + pool->log_det / 2 -
                                         fg_dot(h * h, pool->precision, m.squares) / 2);
    if (fg_wants_adjoints(&r->cases[state].form)) {
        add_adjoints(r, i, state, weight, &m);
    }
    return FG_OK;
}

fg_status fg_relations_credit(fg_relations *r, const double *probs) {
    const fg_vmp_model *model = r->model;
    for (size_t state = 0; state < r->case_count; state++) {
        fg_plate *plate = &r->cases[state];
        FG_TRY(fg_wants_gradient(&plate->batch) ? fg_make_adjoints(model->arena, plate) : FG_OK);
        for (size_t i = 0; i < r->group->count; i++) {
            const double weight = weight_of(r, i, state, probs);
            const bool counts = weight > 0 && model->children[r->group->first + i] == FG_VMP_NONE;
            FG_TRY(counts ? credit_row(r, i, state, weight) : FG_OK);
        }
        FG_TRY(fg_pull_back(model->context, plate, model->arena));
    }
    fg_vmp_return_gradients(model, r->group);
    return FG_OK;
}

/* The cases are pooled one by one, about the running mean. */
fg_status fg_relations_predict(fg_relations *r, size_t i, const double *probs, double *mean,
                               double *cov) {
    const size_t h = r->height;
    bool finite = true;
    double total = 0;
    fg_fill(h, 0, mean);
    fg_fill(h * h, 0, cov);
    for (size_t state = 0; state < r->case_count; state++) {
        const double weight = weight_of(r, i, state, probs);
        if (weight == 0) {
            continue;
        }
        FG_TRY(fg_relations_read(r, i, state));
        const row_moments m = expect_row(r, pool_of(r, i, state));
        finite &= fg_pool_predict_noise(pool_of(r, i, state), m.spare);
        fg_axpy(h * h, 1, m.spare, m.squares);
        fg_set_product(h, h, h, r->reading.lower, FG_AS_IS, m.squares, FG_AS_IS, m.spare);
        fg_multiply(h, h, h, weight, m.spare, FG_AS_IS, r->reading.lower, FG_TRANSPOSED, cov);

        double *surprise = m.spare;
        unwhiten(&r->reading, -1, m.residual, surprise);
        fg_axpy(h, -1, mean, surprise);
        fg_multiply(h, h, 1, weight * total / (total + weight), surprise, FG_AS_IS, surprise,
                    FG_AS_IS, cov);
        total += weight;
        fg_axpy(h, weight / total, surprise, mean);
    }
    for (size_t j = 0; !finite && j < h; j++) {
        cov[j * (h + 1)] = INFINITY;
    }
    return FG_OK;
}

fg_status fg_relations_draw(fg_relations *r, size_t i, double *const *drawn, fg_random *random,
                            double *leaf) {
    size_t state = r->switches[i] == FG_VMP_NONE ? 0 : (size_t)*drawn[r->switches[i]];
    while (!pool_of(r, i, state)) {
        state++;
    }
    FG_TRY(fg_relations_read(r, i, state));
    const fg_pool_shape *shape = &r->reading.shape;
    const size_t h = r->height;
    double *residual = r->scratch;
    double *cov = residual + h;
    double *x = cov + h * h;
    for (size_t node = 0, at = 0; node < shape->node_count; node++) {
        const size_t size = r->model->component->network->sizes[shape->nodes[node]];
        memcpy(x + at, drawn[shape->nodes[node]], size * sizeof *x);
        at += size;
    }
    residual_at(&r->reading, x, residual);
    fg_pool_drawn_noise(pool_of(r, i, state), shape->noise ? drawn[shape->noise->node] : NULL, x,
                        cov);
    fg_cholesky(h, cov);
    for (size_t j = 0; j < h; j++) {
        x[j] = fg_random_normal(random);
        residual[j] += fg_dot(j + 1, cov + j * h, x);
    }
    unwhiten(&r->reading, -1, residual, leaf);
    return FG_OK;
}
