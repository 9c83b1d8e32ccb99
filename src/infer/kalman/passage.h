/* The smoother's message on its way back through a step's readings, whose updates (update.h) have
 * just been repeated. It leaves in each update what the adjoints need. */
#ifndef FG_INFER_KALMAN_PASSAGE_H
#define FG_INFER_KALMAN_PASSAGE_H

#include "infer/kalman/update.h"

/* Through one reading, with L = I - k h' and u = k' r - v / F, r becomes r - h u = L' r + h v / F.
 * Its spread does likewise, and N becomes L' N L + h h' / F.
 *
 * At a pinned component the diagonal of L is the tiny R / F, which no subtraction would give. So
 * each of the three functions below redoes that component, with `others` for the rest of k. */
typedef struct {
    const double *row;
    const double *others; /* NULL unless a component is pinned */
    size_t pinned;
    double kept; /* R / F */
} passage;

FG_INLINE void pass_slope(size_t n, const passage *way, kalman_update *update, double *slope) {
    const double pull = update->innovation * update->precision;
    update->multiplier = dot(n, update->gain, slope) - pull;
    if (way->others) {
        slope[way->pinned] = way->kept * slope[way->pinned] +
                             way->row[way->pinned] * (pull - dot(n, way->others, slope));
    } else {
        add_scaled(n, -update->multiplier, way->row, slope);
    }
}

/* matrix becomes L' matrix - h (factor own)', and `out` is k' matrix + factor own. */
FG_INLINE void pass_rows(size_t n, const passage *way, const double *gain, double factor,
                         const double *own, double *matrix, double *out) {
    combine(n, NULL, way->others ? way->others : gain, matrix, out);
    add_scaled(n, factor, own, out);
    if (way->others) {
        double *pinned = matrix + way->pinned * padded(n);
        for (size_t j = 0; j < n; j++) {
            const double rest = out[j];
            out[j] += gain[way->pinned] * pinned[j];
            pinned[j] = way->kept * pinned[j] - way->row[way->pinned] * rest;
        }
    } else {
        add_outer(n, -1, way->row, out, matrix);
    }
}

/* One side is taken after the other, so that L also shrinks the rounding error of the first.
 * Expanded, the sum would cancel after a long gap. */
FG_INLINE void pass_curvature(size_t n, const passage *way, kalman_update *update,
                              double *curvature, double *work) {
    combine(n, NULL, update->gain, curvature, update->curvature);
    if (way->others) {
        combine(n, NULL, way->others, curvature, work);
        for (size_t i = 0; i < n; i++) {
            double *entry = &curvature[i * padded(n) + way->pinned];
            *entry = way->kept * *entry - way->row[way->pinned] * work[i];
        }
    } else {
        add_outer(n, -1, update->curvature, way->row, curvature);
    }
    pass_rows(n, way, update->gain, -update->precision, way->row, curvature, work);
}

/* The same through several readings at once, none of which pins a component. Their L multiply to
 * I - K' G, where K has their gains as rows, and row j of G is h' times the L of those before it.
 */
OUT_OF_LINE void pass_curvature_of_group(size_t n, kalman_pass *pass, size_t first, size_t count,
                                         double *curvature) {
    const kalman_reading *readings = pass->model.readings + first;
    const kalman_update *updates = pass->updates + first;
    double *rows = pass->group_rows;
    double *work = pass->group_work;
    for (size_t j = 0; j < count; j++) {
        scale(n, 1, readings[j].row, rows + j * padded(n));
        for (size_t i = 0; i < j; i++) {
            add_scaled(n, -dot(n, readings[j].row, updates[i].gain), rows + i * padded(n),
                       rows + j * padded(n));
        }
    }
    multiply_rows(n, count, updates->gain, curvature, work);
    subtract_outers(n, count, work, rows, curvature);
    multiply_rows(n, count, updates->gain, curvature, work);
    for (size_t j = 0; j < count; j++) {
        add_scaled(n, -updates[j].precision, rows + j * padded(n), work + j * padded(n));
    }
    subtract_outers(n, count, rows, work, curvature);
}

/* Takes N back through as many of the readings before `end` as make a group, and returns the first
 * of them. The adjoints need each reading's own N k, which a group does not give. */
FG_INLINE size_t pass_group(size_t n, kalman_pass *pass, size_t end, double *curvature) {
    const kalman_model *model = &pass->model;
    size_t first = end;
    while (group_limit(n) > 1 && end - first < group_limit(n) && first > 0 &&
           !pins_component(&model->readings[first - 1], &pass->updates[first - 1])) {
        first--;
    }
    if (end - first < 2 || model->stretch->wants_adjoints) {
        return end;
    }
    pass_curvature_of_group(n, pass, first, end - first, curvature);
    return first;
}

/* If the step is `settled`, N is left as it is. */
FG_INLINE void back_through_readings(size_t n, kalman_pass *pass, bool settled,
                                     kalman_message *message) {
    size_t behind = settled ? 0 : pass->model.reading_count; /* that N has yet to pass */
    for (size_t j = pass->model.reading_count; j-- > 0;) {
        const kalman_reading *reading = &pass->model.readings[j];
        kalman_update *update = &pass->updates[j];
        passage way = {.row = reading->row};
        if (pins_component(reading, update)) {
            way = (passage){reading->row, pass->vectors[1], (size_t)reading->direct,
                            reading->variance * update->precision};
            scale(n, 1, update->gain, pass->vectors[1]);
            pass->vectors[1][way.pinned] = 0;
        }
        pass_slope(n, &way, update, message->slope);
        behind = j < behind ? pass_group(n, pass, behind, message->curvature) : behind;
        if (j < behind) {
            pass_curvature(n, &way, update, message->curvature, pass->vectors[0]);
            behind = j;
        }
        if (pass->estimate.has_spread) {
            pass_rows(n, &way, update->gain, update->precision, update->sensitivity,
                      message->slope_spread, update->multiplier_spread);
        }
    }
}

#endif
