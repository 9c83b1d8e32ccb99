#include "infer/bp/gaussian/equations.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "math/dense.h"

/* Hard equations that agree this closely are one equation. */
static const double agreed = 1e-9;

fg_system fg_system_new(fg_arena *arena, size_t count, size_t unknowns) {
    return (fg_system){.numbers = FG_TAKE(arena, double, fg_multiply_sizes(count, unknowns + 1)),
                       .equations = FG_TAKE(arena, fg_equation, count)};
}

double *fg_system_add(fg_system *system, bool hard, double scale, const double *a, size_t first,
                      size_t size, double b) {
    double *row = fg_system_row(system, system->count);
    for (size_t j = 0; j < system->unknowns; j++) {
        row[j] = j - first < size ? scale * a[j - first] : 0;
    }
    row[system->unknowns] = scale * b;
    system->equations[system->count++] = (fg_equation){.hard = hard, .reach = fabs(scale * b)};
    return row;
}

static bool says_anything(size_t size, const double *row) {
    size_t j = 0;
    while (j < size && row[j] == 0) {
        j++;
    }
    return j < size;
}

fg_gaussian_message fg_read_gaussian(size_t size, const double *message) {
    fg_gaussian_message read = {.numbers = message};
    for (; read.count < size && says_anything(size, message); message += size + 1) {
        read.count++;
        read.hard += signbit(*message) != 0;
    }
    return read;
}

void fg_system_add_message(fg_system *system, const double *message, size_t first, size_t size) {
    for (size_t i = 0; i < size && says_anything(size, message); i++, message += size + 1) {
        fg_system_add(system, signbit(*message), 1, message, first, size, message[size]);
    }
}

static double difference(double a, double b) {
    return fabs(a - b) > FG_CANCELLED_SHARE * fabs(a) ? a - b : 0;
}

/* Brings the open equation of this kind with the largest coefficient to the front of the open ones,
 * and notes its pivot. False if all are zero. */
static bool choose_pivot(fg_system *system, bool hard, size_t first, size_t end) {
    double largest = 0;
    size_t best = 0;
    size_t pivot = 0;
    for (size_t i = system->settled; i < system->count; i++) {
        const double *row = fg_system_row(system, i);
        for (size_t j = first; j < end && system->equations[i].hard == hard; j++) {
            if (fabs(row[j]) > largest) {
                largest = fabs(row[j]);
                best = i;
                pivot = j;
            }
        }
    }
    if (largest == 0) {
        return false;
    }
    double *front = fg_system_row(system, system->settled);
    double *chosen = fg_system_row(system, best);
    for (size_t j = 0; front != chosen && j <= system->unknowns; j++) {
        const double kept = front[j];
        front[j] = chosen[j];
        chosen[j] = kept;
    }
    fg_equation equation = system->equations[best];
    equation.pivot = pivot;
    system->equations[best] = system->equations[system->settled];
    system->equations[system->settled] = equation;
    return true;
}

static void substitute(size_t n, const double *hard, size_t pivot, double *row) {
    const double share = row[pivot] / hard[pivot];
    for (size_t j = 0; j < n; j++) {
        row[j] = difference(row[j], share * hard[j]);
    }
    row[n] -= share * hard[n];
}

/* A Givens rotation. The pivot is the larger coefficient, so the tangent cannot overflow. */
static void rotate(size_t n, double *soft, size_t pivot, double *row) {
    const double tangent = row[pivot] / soft[pivot];
    const double cosine = 1 / sqrt(1 + tangent * tangent);
    for (size_t j = 0; j <= n; j++) {
        const double turned = tangent * soft[j];
        soft[j] = cosine * (soft[j] + tangent * row[j]);
        row[j] = cosine * (j < n ? difference(row[j], turned) : row[j] - turned);
    }
}

static void settle(fg_system *system) {
    const fg_equation *equation = &system->equations[system->settled];
    const size_t pivot = equation->pivot;
    double *own = fg_system_row(system, system->settled++);
    for (size_t i = system->settled; i < system->count; i++) {
        double *row = fg_system_row(system, i);
        if (row[pivot] == 0) {
            continue;
        }
        if (equation->hard) {
            double *reach = &system->equations[i].reach;
            *reach = fmax(*reach, fabs(row[pivot] / own[pivot]) * equation->reach);
            substitute(system->unknowns, own, pivot, row);
        } else {
            rotate(system->unknowns, own, pivot, row);
        }
        row[pivot] = 0;
    }
}

size_t fg_system_eliminate(fg_system *system, size_t first, size_t end) {
    const size_t before = system->settled;
    const size_t most = fg_min_size(system->count, before + end - first);
    while (system->settled < most && choose_pivot(system, true, first, end)) {
        settle(system);
    }
    while (system->settled < most && choose_pivot(system, false, first, end)) {
        settle(system);
    }
    return system->settled - before;
}

double fg_system_log_volume(const fg_system *system) {
    double sum = 0;
    for (size_t i = 0; i < system->settled; i++) {
        sum -= log(fabs(fg_system_row(system, i)[system->equations[i].pivot]));
        sum += system->equations[i].hard ? 0 : FG_LOG_TWO_PI / 2;
    }
    return sum;
}

void fg_system_drop_settled(fg_system *system) {
    system->count -= system->settled;
    memmove(system->numbers, fg_system_row(system, system->settled),
            system->count * (system->unknowns + 1) * sizeof(double));
    memmove(system->equations, system->equations + system->settled,
            system->count * sizeof(fg_equation));
    system->settled = 0;
}

double fg_system_log_remainder(const fg_system *system) {
    double squares = 0;
    bool redundant = false;
    for (size_t i = system->settled; i < system->count; i++) {
        const double b = fg_system_row(system, i)[system->unknowns];
        if (!system->equations[i].hard) {
            squares += b * b;
        } else if (fabs(b) > agreed * system->equations[i].reach) {
            return -INFINITY;
        } else {
            redundant = true;
        }
    }
    return redundant ? INFINITY : -fmin(squares, 1e300) / 2;
}

/* Hard equations are scaled to a pivot of size one, or they would drift along a chain. */
bool fg_system_to_message(fg_system *system, double *message, double *log_scale) {
    const size_t n = system->unknowns;
    fg_system_eliminate(system, 0, n);
    double log_rest = fg_system_log_remainder(system);
    for (size_t i = 0; i < system->settled; i++) {
        const double *row = fg_system_row(system, i);
        double scale = 1;
        if (system->equations[i].hard) {
            scale = 1 / row[system->equations[i].pivot];
            log_rest += log_scale ? log(fabs(scale)) : 0;
        }
        scale = copysign(scale, system->equations[i].hard ? -row[0] : row[0]);
        for (size_t j = 0; j <= n; j++) {
            message[i * (n + 1) + j] = scale * row[j];
        }
    }
    fg_fill((n - system->settled) * (n + 1), 0, message + system->settled * (n + 1));
    if (log_scale) {
        *log_scale = log_rest;
    }
    return log_rest > -INFINITY;
}

void fg_system_solve(const fg_system *system, double *solution) {
    const size_t n = system->unknowns;
    fg_fill(n * (n + 1), 0, solution);
    for (size_t j = 0; j < n; j++) {
        solution[j * (n + 1) + j] = 1;
    }
    for (size_t i = system->settled; i-- > 0;) {
        const double *row = fg_system_row(system, i);
        const size_t pivot = system->equations[i].pivot;
        double *own = solution + pivot * (n + 1);
        own[pivot] = system->equations[i].hard ? 0 : 1;
        own[n] = row[n];
        for (size_t j = 0; j < n; j++) {
            if (j == pivot || row[j] == 0) {
                continue;
            }
            const double *other = solution + j * (n + 1);
            for (size_t k = 0; k < n; k++) {
                own[k] = difference(own[k], row[j] * other[k]);
            }
            own[n] -= row[j] * other[n];
        }
        fg_scale(n + 1, 1 / row[pivot], own);
    }
}
