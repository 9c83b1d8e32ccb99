/* The numbers of a `surface` factor, for those who make one or want to know where it holds. */
#ifndef FG_FACTORS_SURFACE_H
#define FG_FACTORS_SURFACE_H

#include "factors/types.h"
#include "math/interval.h"
#include "math/mesh.h"

/* Each number x is taken from its interval to the line, as u, and z = frame (u - centre). Where no
 * z is past 1 in size, the mesh is the logarithm of the density of u. */
typedef struct {
    fg_mesh mesh;
    fg_interval intervals[FG_MOST_MESH_AXES];
    const double *centre;
    const double *frame; /* rank x rank */
} fg_surface;

static inline bool fg_is_surface(const fg_factor *factor) {
    return factor->type == &fg_surface_type;
}

/* It borrows from the factor. */
fg_surface fg_surface_of(const fg_factor *factor);

/* The declaration of a surface over the references. A failure shows in the arena's status. */
fg_value fg_surface_declaration(const fg_surface *surface, const char *name, fg_value references,
                                fg_arena *arena);

/* The largest size of any z, at these numbers: above 1 outside the box. */
double fg_surface_reach(const fg_surface *surface, const double *x);

#endif
