/* A function of a few coordinates, each from -1 to 1, known by its values on an even mesh. Between
 * the nodes it is the polynomial through the nearest six along each axis. So a quadratic is exact
 * on any mesh, and a rough corner does no harm elsewhere. Nothing here allocates. */
#ifndef FG_MATH_MESH_H
#define FG_MATH_MESH_H

#include <stddef.h>

enum { FG_MOST_MESH_AXES = 4, FG_STENCIL = 6 };

typedef struct {
    int rank;
    size_t shape[FG_MOST_MESH_AXES];
    const double *values;
} fg_mesh;

/* How far apart neighbours along an axis lie among the values. */
size_t fg_mesh_stride(const fg_mesh *mesh, int axis);

static inline size_t fg_mesh_size(const fg_mesh *mesh) {
    return fg_mesh_stride(mesh, -1);
}

/* How far along an axis the node with this place among the values is. */
static inline size_t fg_mesh_index(const fg_mesh *mesh, size_t place, int axis) {
    return place / fg_mesh_stride(mesh, axis) % mesh->shape[axis];
}

/* The function at z, or its derivative along an axis unless that is -1. */
double fg_mesh_at(const fg_mesh *mesh, const double *z, int axis);

/* About how far off the function is next to a node, for want of nodes along an axis. That axis must
 * have more than FG_STENCIL. */
double fg_mesh_error(const fg_mesh *mesh, size_t place, int axis);

#endif
