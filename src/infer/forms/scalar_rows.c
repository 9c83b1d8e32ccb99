#include "infer/forms/scalar_rows.h"

#include <math.h>
#include <string.h>

#include "math/dense.h"
#include "math/vector.h"

static void find_residuals(const fg_plate *plate, size_t first, size_t count, double *residuals) {
    const fg_form *form = &plate->form;
    for (size_t i = 0; i < count; i++) {
        residuals[i] = -*fg_row(form->offset, first + i);
    }
    for (int port = 0; port < form->port_count; port++) {
        const fg_rows matrix = form->ports[port].matrix;
        const fg_rows values = fg_port_operand(plate, port)->values;
        for (size_t j = 0; j < form->ports[port].size; j++) {
            for (size_t i = 0; i < count; i++) {
                residuals[i] += fg_row(matrix, first + i)[j] * fg_row(values, first + i)[j];
            }
        }
    }
}

static void add_to_rows(fg_sums sums, size_t first, size_t count, double sign,
                        const double *terms) {
    if (sums.stride == 0) {
        *sums.data += sign * fg_sum(count, terms);
        return;
    }
    for (size_t i = 0; i < count; i++) {
        *fg_sum_row(sums, first + i) += sign * terms[i];
    }
}

/* As form.h has them, with u the residual times the precision, and D the precision. */
static void add_adjoints(const fg_plate *plate, size_t first, size_t count, const double *weights,
                         const double *residuals, const double *precisions) {
    const fg_form *form = &plate->form;
    double multipliers[FG_SCALAR_ROWS];
    double by_variance[FG_SCALAR_ROWS];
    for (size_t i = 0; i < count; i++) {
        const double weight = weights ? weights[first + i] : 1;
        const double u = residuals[i] * precisions[i];
        multipliers[i] = weight * u;
        by_variance[i] = weight * (precisions[i] - u * u) / 2;
    }
    add_to_rows(form->d_offset, first, count, -1, multipliers);
    add_to_rows(form->d_cov, first, count, 1, by_variance);
    for (int port = 0; port < form->port_count; port++) {
        const fg_sums d_matrix = form->ports[port].d_matrix;
        const fg_rows values = fg_port_operand(plate, port)->values;
        for (size_t i = 0; d_matrix.data && i < count; i++) {
            fg_axpy(form->ports[port].size, multipliers[i], fg_row(values, first + i),
                    fg_sum_row(d_matrix, first + i));
        }
    }
}

bool fg_score_scalar_rows(fg_isa isa, const fg_plate *plate, size_t first, size_t count,
                          fg_scores *scores) {
    const fg_rows cov = plate->form.cov;
    const size_t distinct = cov.stride > 0 ? count : 1;
    double residuals[FG_SCALAR_ROWS];
    double precisions[FG_SCALAR_ROWS];
    double logs[FG_SCALAR_ROWS];
    precisions[0] = 1 / *fg_row(cov, first);
    for (size_t i = 1; i < distinct; i++) {
        precisions[i] = 1 / *fg_row(cov, first + i);
    }
    fg_log_all(isa, distinct, precisions, logs);
    fg_fill(count - distinct, precisions[0], precisions + distinct);
    fg_fill(count - distinct, logs[0], logs + distinct);
    find_residuals(plate, first, count, residuals);
#pragma omp simd
    for (size_t i = 0; i < count; i++) {
        logs[i] = 0.5 * (logs[i] - FG_LOG_TWO_PI - residuals[i] * precisions[i] * residuals[i]);
    }
    const double sum = fg_sum(count, logs);
    if (!isfinite(sum)) {
        return false;
    }
    scores->sum += sum;
    if (scores->log_density) {
        memcpy(scores->log_density + first, logs, count * sizeof *logs);
    }
    if (fg_wants_adjoints(&plate->form)) {
        add_adjoints(plate, first, count, scores->weights, residuals, precisions);
    }
    return true;
}
