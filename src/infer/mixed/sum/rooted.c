#include "infer/mixed/sum/rooted.h"

#include <math.h>

/* A sum under this share of its terms is rounding, and is taken as the zero that it should be. */
static const double rounding = 1e-12;

/* Likewise of a variance that is left once earlier components are known. */
static const double null_variance = 1e-14;

static double unless_rounding(double sum, double magnitude) {
    return fabs(sum) > rounding * magnitude ? sum : 0;
}

static double project(size_t size, const double *row, const double *column, double start) {
    double sum = start;
    double magnitude = fabs(start);
    for (size_t i = 0; i < size; i++) {
        sum += row[i] * column[i];
        magnitude += fabs(row[i] * column[i]);
    }
    return unless_rounding(sum, magnitude);
}

/* column_c -= share seen_c gain */
static void deflate(const fg_rooted *belief, double share) {
    for (size_t c = 0; c < belief->count; c++) {
        double *column = belief->columns + c * belief->size;
        for (size_t i = 0; i < belief->size && belief->seen[c] != 0; i++) {
            column[i] = unless_rounding(column[i] - share * belief->seen[c] * belief->gain[i],
                                        fabs(column[i]));
        }
    }
}

/* The row is spent on fixing one flat z, whose column then stands for the row's noise. */
static void fix_flat_column(fg_rooted *belief, size_t pivot, double noise) {
    double *column = belief->columns + pivot * belief->size;
    double *first_flat = belief->columns + (belief->count - belief->flat--) * belief->size;
    for (size_t i = 0; i < belief->size; i++) {
        belief->gain[i] = column[i] / belief->seen[pivot];
    }
    deflate(belief, 1);
    for (size_t i = 0; i < belief->size; i++) {
        column[i] = first_flat[i];
        first_flat[i] = noise * belief->gain[i];
    }
}

/* Potter's update. Returns the variance of the row's offset. */
static double narrow_columns(const fg_rooted *belief, double noise) {
    const size_t proper = belief->count - belief->flat;
    double variance = noise * noise;
    for (size_t c = 0; c < proper; c++) {
        variance += belief->seen[c] * belief->seen[c];
    }
    const double precision = variance > 0 ? 1 / variance : 0;
    for (size_t i = 0; i < belief->size; i++) {
        double sum = 0;
        for (size_t c = 0; c < proper; c++) {
            sum += belief->columns[c * belief->size + i] * belief->seen[c];
        }
        belief->gain[i] = sum * precision;
    }
    deflate(belief, 1 / (1 + noise * sqrt(precision)));
    return variance;
}

fg_surprise fg_rooted_absorb(fg_rooted *belief, const double *row, double offset, double noise) {
    size_t pivot = 0;
    double slope = 0; /* of the row along that flat column */
    for (size_t c = 0; c < belief->count; c++) {
        belief->seen[c] = project(belief->size, row, belief->columns + c * belief->size, 0);
        if (c >= belief->count - belief->flat && fabs(belief->seen[c]) > slope) {
            pivot = c;
            slope = fabs(belief->seen[c]);
        }
    }
    double error = -offset;
    for (size_t i = 0; i < belief->size; i++) {
        error += row[i] * belief->mean[i];
    }
    fg_surprise surprise = {.variance = slope * slope / (2 * M_PI)};
    if (slope > 0) {
        fix_flat_column(belief, pivot, noise);
    } else {
        surprise.variance = narrow_columns(belief, noise);
        surprise.misfit = surprise.variance > 0 ? error * error / surprise.variance
                          : project(belief->size, row, belief->mean, -offset) != 0 ? INFINITY
                                                                                   : 0;
    }
    for (size_t i = 0; i < belief->size; i++) {
        belief->mean[i] -= error * belief->gain[i];
    }
    return surprise;
}

void fg_rooted_cov(const fg_rooted *belief, const size_t *indices, size_t count, double *cov) {
    const size_t end = (belief->count - belief->flat) * belief->size;
    for (size_t i = 0; i < count; i++) {
        const double *one = belief->columns + (indices ? indices[i] : i);
        for (size_t j = 0; j <= i; j++) {
            const double *other = belief->columns + (indices ? indices[j] : j);
            double sum = 0;
            for (size_t at = 0; at < end; at += belief->size) {
                sum += one[at] * other[at];
            }
            cov[i * count + j] = cov[j * count + i] = sum;
        }
    }
}

bool fg_rooted_is_fixed(const fg_rooted *belief, size_t index, double magnitude) {
    double variance;
    fg_rooted_cov(belief, &index, 1, &variance);
    bool is = variance <= null_variance * magnitude;
    for (size_t c = belief->count - belief->flat; c < belief->count; c++) {
        is &= belief->columns[c * belief->size + index] == 0;
    }
    return is;
}

/* Cholesky's method, passing over the pivots that are zero. */
void fg_find_root(size_t size, const double *cov, size_t stride, double *columns) {
    for (size_t c = 0; c < size; c++) {
        double *column = columns + c * stride;
        for (size_t i = c; i < size; i++) {
            double rest = cov[c * size + i];
            for (size_t earlier = 0; earlier < c; earlier++) {
                rest -= columns[earlier * stride + c] * columns[earlier * stride + i];
            }
            if (i == c && !(rest > null_variance * cov[c * size + c])) {
                break;
            }
            column[i] = i == c ? sqrt(rest) : rest / column[c];
        }
    }
}
