/* Between the values of parameters and their coordinates: see space.h. */
#include <float.h>
#include <math.h>
#include <string.h>

#include "learn/space.h"
#include "math/dense.h"

bool fg_floored_cholesky(size_t n, const double *least, double *matrix) {
    bool raised = false;
    for (size_t i = 0; i < n; i++) {
        double *row = matrix + i * n;
        for (size_t j = 0; j < i; j++) {
            row[j] = (row[j] - fg_dot(j, row, matrix + j * n)) / matrix[j * n + j];
        }
        const double floor = fmax(least ? least[i] : 0, fmax(DBL_EPSILON * row[i], DBL_MIN));
        const double pivot = row[i] - fg_dot(i, row, row);
        raised = raised || !(pivot >= floor);
        row[i] = sqrt(fmax(pivot, floor));
        fg_fill(n - i - 1, 0, row + i + 1);
    }
    return raised;
}

static void covariance_to_coordinates(size_t n, double *matrix) {
    fg_floored_cholesky(n, NULL, matrix);
    for (size_t j = 0; j < n; j++) {
        for (size_t i = j + 1; i < n; i++) {
            matrix[i * n + j] /= matrix[j * n + j];
        }
        matrix[j * n + j] = log(matrix[j * n + j]);
    }
}

void fg_to_coordinates(const fg_parameter_block *block, const double *values, double *coordinates) {
    const fg_domain domain = block->variable->domain;
    double *own =
        memmove(coordinates + block->first, values + block->first, block->size * sizeof *values);
    if (domain == FG_COVARIANCE) {
        for (size_t i = 0; i < block->size; i += fg_unit_of(block)) {
            covariance_to_coordinates(block->side, own + i);
        }
    } else if (domain != FG_REAL) {
        for (size_t i = 0; i < block->size; i++) {
            own[i] = log(own[i]);
        }
    }
}

static void softmax(size_t n, const double *logits, double *probs) {
    double largest = -INFINITY;
    for (size_t i = 0; i < n; i++) {
        largest = fmax(largest, logits[i]);
    }
    double sum = 0;
    for (size_t i = 0; i < n; i++) {
        sum += probs[i] = exp(logits[i] - largest);
    }
    fg_scale(n, 1 / sum, probs);
}

static void covariance_from(size_t n, const double *coordinates, double *lower, double *cov) {
    for (size_t i = 0; i < n; i++) {
        for (size_t j = 0; j <= i; j++) {
            const double coordinate = coordinates[i * n + j];
            lower[i * n + j] = j == i ? exp(coordinate) : coordinate * lower[j * n + j];
            cov[i * n + j] = cov[j * n + i] = fg_dot(j + 1, lower + i * n, lower + j * n);
        }
    }
}

void fg_to_values(const fg_space *space, const fg_parameter_block *block, double *coordinates,
                  double *values) {
    const size_t end = block->first + block->size;
    if (block->is_plain) {
        memcpy(values + block->first, coordinates + block->first, block->size * sizeof *values);
        return;
    }
    for (size_t i = block->first; i < end; i++) { /* NaN stays, to be found out */
        coordinates[i] = coordinates[i] < space->least[i]  ? space->least[i]
                         : coordinates[i] > space->most[i] ? space->most[i]
                                                           : coordinates[i];
    }
    for (size_t i = block->first; i < end; i += fg_unit_of(block)) {
        if (space->frozen[i]) {
            continue;
        }
        switch (block->variable->domain) {
        case FG_POSITIVE:
            values[i] = exp(coordinates[i]);
            break;
        case FG_SIMPLEX:
            softmax(block->side, coordinates + i, values + i);
            break;
        case FG_COVARIANCE:
            covariance_from(block->side, coordinates + i, space->scratch, values + i);
            break;
        default:
            values[i] = coordinates[i];
        }
    }
}

/* With S = L L', dF/dL = (G + G') L. A diagonal coordinate scales its whole column. */
static void covariance_slopes(size_t n, const double *cov, const double *gradient, double *lower,
                              double *slopes) {
    memcpy(lower, cov, n * n * sizeof *lower);
    fg_floored_cholesky(n, NULL, lower);
    for (size_t i = 0; i < n; i++) {
        for (size_t j = 0; j <= i; j++) {
            double d_lower = 0;
            for (size_t k = j; k < n; k++) {
                d_lower += (gradient[i * n + k] + gradient[k * n + i]) * lower[k * n + j];
            }
            slopes[j * n + j] += d_lower * lower[i * n + j];
            slopes[i * n + j] += j < i ? d_lower * lower[j * n + j] : 0;
        }
    }
}

void fg_to_slopes(const fg_space *space, const fg_parameter_block *block, const double *values,
                  const double *gradient, double *slopes) {
    const fg_domain domain = block->variable->domain;
    const size_t n = block->side;
    if (block->is_plain) {
        memcpy(slopes + block->first, gradient + block->first, block->size * sizeof *slopes);
        return;
    }
    fg_fill(block->size, 0, slopes + block->first);
    for (size_t i = block->first; i < block->first + block->size; i += fg_unit_of(block)) {
        if (space->frozen[i]) {
            continue;
        }
        if (domain == FG_COVARIANCE) {
            covariance_slopes(n, values + i, gradient + i, space->scratch, slopes + i);
            continue;
        }
        const double mean = domain == FG_SIMPLEX ? fg_dot(n, values + i, gradient + i) : 0;
        for (size_t j = i; j < i + n; j++) {
            slopes[j] = domain == FG_REAL ? gradient[j] : values[j] * (gradient[j] - mean);
        }
    }
}

void fg_centre_slopes(const fg_parameter_block *block, double *slopes) {
    const size_t width = block->size / block->biases->size;
    for (size_t i = 0; i < block->biases->size; i++) {
        fg_axpy(width, -slopes[block->biases->first + i], block->centre,
                slopes + block->first + i * width);
    }
}

void fg_uncentre_step(const fg_parameter_block *block, double *step) {
    const size_t width = block->size / block->biases->size;
    fg_multiply(block->biases->size, 1, width, -1, step + block->first, FG_AS_IS, block->centre,
                FG_AS_IS, step + block->biases->first);
}
