#include "math/mesh.h"

#include <math.h>

#include "base/memory.h"

enum { MOST_CORNERS = FG_STENCIL * FG_STENCIL * FG_STENCIL };

size_t fg_mesh_stride(const fg_mesh *mesh, int axis) {
    size_t stride = 1;
    for (int j = axis + 1; j < mesh->rank; j++) {
        stride *= mesh->shape[j];
    }
    return stride;
}

/* The nodes of one axis that count at a point, and how much. */
typedef struct {
    size_t first, count;
    double weights[FG_STENCIL];
} stencil;

/* Lagrange's polynomial for node k is the product over i != k of (t - i) / (k - i). The products
 * over the nodes before and after k are kept, each with its derivative. */
static stencil stencil_at(size_t length, double z, bool is_slope) {
    static const double inverse_factorials[FG_STENCIL] = {1, 1, 1. / 2, 1. / 6, 1. / 24, 1. / 120};
    const double per_unit = (double)(length - 1) / 2;
    const double place = (z + 1) * per_unit;
    stencil s = {.count = fg_min_size(length, FG_STENCIL)};
    s.first = place > 2 ? fg_min_size((size_t)place - 2, length - s.count) : 0;
    const double t = place - (double)s.first;
    double before[FG_STENCIL][2] = {{1, 0}};
    for (size_t k = 1; k < s.count; k++) {
        const double gap = t - (double)(k - 1);
        before[k][0] = before[k - 1][0] * gap;
        before[k][1] = before[k - 1][1] * gap + before[k - 1][0];
    }
    double after[2] = {1, 0};
    for (size_t k = s.count; k-- > 0;) {
        s.weights[k] = inverse_factorials[k] * inverse_factorials[s.count - 1 - k] *
                       (is_slope ? per_unit * (before[k][1] * after[0] + before[k][0] * after[1])
                                 : before[k][0] * after[0]);
        after[1] = after[1] * ((double)k - t) - after[0];
        after[0] *= (double)k - t;
    }
    return s;
}

/* Lists the lines along the last axis that count, with their weights, and then sums along those. */
double fg_mesh_at(const fg_mesh *mesh, const double *z, int axis) {
    const int last = mesh->rank - 1;
    size_t starts[MOST_CORNERS];
    double weights[MOST_CORNERS];
    size_t count = 1;
    starts[0] = 0;
    weights[0] = 1;
    for (int j = 0; j < last; j++) {
        const stencil s = stencil_at(mesh->shape[j], z[j], j == axis);
        for (size_t k = s.count; k-- > 0;) {
            for (size_t i = 0; i < count; i++) {
                starts[k * count + i] = (starts[i] + s.first + k) * mesh->shape[j + 1];
                weights[k * count + i] = weights[i] * s.weights[k];
            }
        }
        count *= s.count;
    }
    const stencil s = stencil_at(mesh->shape[last], z[last], last == axis);
    double sum = 0;
    for (size_t k = 0; k < s.count; k++) {
        double across = 0;
        for (size_t i = 0; i < count; i++) {
            across += weights[i] * mesh->values[starts[i] + s.first + k];
        }
        sum += s.weights[k] * across;
    }
    return sum;
}

/* Half-way between the middle nodes of a stencil, the error is 5 / 1024 of the sixth difference. */
double fg_mesh_error(const fg_mesh *mesh, size_t place, int axis) {
    static const double difference[FG_STENCIL + 1] = {1, -6, 15, -20, 15, -6, 1};
    const size_t stride = fg_mesh_stride(mesh, axis);
    const size_t index = fg_mesh_index(mesh, place, axis);
    const size_t first = index > 3 ? fg_min_size(index - 3, mesh->shape[axis] - FG_STENCIL - 1) : 0;
    double sum = 0;
    for (size_t k = 0; k <= FG_STENCIL; k++) {
        sum += difference[k] * mesh->values[place - index * stride + (first + k) * stride];
    }
    return fabs(sum) * 5 / 1024;
}
