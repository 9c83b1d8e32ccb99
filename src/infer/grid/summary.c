/* A flat surface is added over the elements, which puts them all on the grid. Then the planner's
 * place is taken by a solver that interpolates the grid's integrand, in place of integrating it. */
#include "infer/grid/summary.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "factors/surface.h"
#include "graph/private.h"
#include "infer/grid/grid.h"
#include "math/dense.h"
#include "math/vector.h"

enum { FIRST_NODES = FG_STENCIL + 1, MOST_NODES = 100000, MOST_ROUNDS = 16, WORK_PER_NODE = 200 };

/* How far the log density falls from its peak: to a new box's faces, along its axes; to the highest
 * point on them; and to that point in a box that is kept. */
static const double aimed_depth = 30;
static const double least_depth = 22;
static const double least_kept_depth = 14;

/* The same: to the faces of a box that has grown too wide; and to where a new mesh may leave the
 * last one, if there is no data to go back to. */
static const double most_kept_depth = 120;
static const double least_final_depth = 4;

static const double farthest_face = 40; /* in standard deviations */
static const double widening = 0.15;    /* of a box's width, at one face */

/* By dimension: the share of the mass that interpolation may misplace along each axis. A mesh that
 * is kept has more room, as its error grows with the data. */
static const double tolerated_errors[] = {0, 2e-6, 1e-5, 1e-4, 3e-4};
static const double leeway = 3;

/* What the solver is asked for, and what it leaves. */
typedef struct {
    const char *name; /* of the flat surface */
    bool is_final;
    fg_arena *arena;
    fg_surface surface;
    double centre[FG_MOST_AXES], frame[FG_MOST_AXES * FG_MOST_AXES];
    double *numbers; /* the mesh's values */
} request;

typedef struct {
    request *to;
    const fg_integrand *f;
    fg_arena *scratch;
    fg_grid_point centre, halves[FG_MOST_AXES]; /* the box: half j moves no coordinate after j */
} fitter;

static fg_status decline(fg_context *context, const char *why) {
    return FG_FAIL(&context->error, FG_DECLINED, "no surface can state the posterior, which %s",
                   why);
}

/* The box */

/* The inverse of an upper triangular matrix. */
static void invert_upper(size_t n, const double *upper, double *inverse) {
    double lower[FG_MOST_AXES * FG_MOST_AXES];
    fg_transpose(n, upper, lower);
    fg_identity(n, inverse);
    fg_solve_lower(n, lower, FG_TRANSPOSED, n, inverse);
}

static void write_box(const fitter *self) {
    const size_t n = (size_t)self->f->dimension;
    double halves[FG_MOST_AXES * FG_MOST_AXES];
    for (size_t i = 0; i < n * n; i++) {
        halves[i] = self->halves[i % n].at[i / n];
    }
    invert_upper(n, halves, self->to->frame);
    memcpy(self->to->centre, self->centre.at, sizeof self->centre.at);
}

/* False unless the surface has a box of the kind that write_box gives, in these coordinates. */
static bool read_box(fitter *self, const fg_grid_space *space, const fg_slice *slice) {
    const fg_surface old = fg_surface_of(slice->plate.batch.factor);
    const size_t n = (size_t)self->f->dimension;
    bool fits = (size_t)old.mesh.rank == n && slice->plate.batch.count == 1;
    for (size_t i = 0; i < n * n && fits; i++) {
        fits = i % n > i / n || (old.frame[i] == 0) == (i % n < i / n);
    }
    for (size_t j = 0; j < n && fits; j++) {
        double known;
        fits = old.mesh.shape[j] >= FIRST_NODES &&
               fg_place_in_surface(space, slice, 0, j, &known) == j &&
               old.intervals[j].low == space->intervals[j].low &&
               old.intervals[j].high == space->intervals[j].high;
    }
    double halves[FG_MOST_AXES * FG_MOST_AXES];
    if (fits) {
        invert_upper(n, old.frame, halves);
        memcpy(self->centre.at, old.centre, n * sizeof(double));
    }
    for (size_t i = 0; i < n * n && fits; i++) {
        self->halves[i % n].at[i / n] = halves[i];
        self->to->surface.mesh.shape[i % n] = old.mesh.shape[i % n];
    }
    return fits;
}

static fg_status find_face(const fitter *self, const fg_mode *mode, int axis, double *reach) {
    for (double height = mode->height; height > mode->height - aimed_depth;) {
        *reach *= 1.15;
        const fg_grid_point point = fg_along(mode->peak, *reach, mode->frame[axis]);
        FG_TRY(self->f->evaluate(self->f->user, 1, &point, &height));
        if (!isfinite(height) || fabs(*reach) > farthest_face) {
            return decline(self->f->context, "has a wall or a long tail");
        }
    }
    return FG_OK;
}

static fg_status find_box(fitter *self) {
    fg_modes *found = FG_TAKE(self->scratch, fg_modes, 1);
    FG_TRY(self->scratch->status);
    FG_TRY(fg_find_modes(self->f, self->scratch, found));
    if (found->count != 1) {
        return decline(self->f->context, "does not have one mode");
    }
    self->centre = found->modes->peak;
    for (int j = 0; j < self->f->dimension; j++) {
        double below = -4;
        double above = 4;
        FG_TRY(find_face(self, found->modes, j, &below));
        FG_TRY(find_face(self, found->modes, j, &above));
        self->centre = fg_along(self->centre, (above + below) / 2, found->modes->frame[j]);
        self->halves[j] = fg_along((fg_grid_point){0}, (above - below) / 2, found->modes->frame[j]);
    }
    return FG_OK;
}

/* The mesh */

static fg_grid_point node_at(const fitter *self, size_t place) {
    const fg_mesh *mesh = &self->to->surface.mesh;
    fg_grid_point point = self->centre;
    for (int j = 0; j < mesh->rank; j++) {
        const double share = (double)fg_mesh_index(mesh, place, j) / (double)(mesh->shape[j] - 1);
        point = fg_along(point, 2 * share - 1, self->halves[j]);
    }
    return point;
}

static fg_status evaluate_nodes(const fitter *self) {
    fg_mesh *mesh = &self->to->surface.mesh;
    const size_t size = fg_mesh_size(mesh);
    FG_TRY(size <= MOST_NODES ? fg_spend(self->f->context, WORK_PER_NODE * (double)size)
                              : decline(self->f->context, "is not smooth enough"));
    fg_grid_point *points = FG_TAKE(self->scratch, fg_grid_point, size);
    mesh->values = self->to->numbers = FG_TAKE(self->to->arena, double, size);
    FG_TRY(self->scratch->status);
    FG_TRY(self->to->arena->status);
    for (size_t i = 0; i < size; i++) {
        points[i] = node_at(self, i);
    }
    FG_TRY(self->f->evaluate(self->f->user, size, points, self->to->numbers));
    return isfinite(fg_sum(size, mesh->values)) ? FG_OK : decline(self->f->context, "has a wall");
}

/* What is amiss with a mesh, along one axis. */
typedef struct {
    double depths[2]; /* of the highest node on the lower and the upper face */
    double error;     /* as a share of what is tolerated */
} flaws;

static flaws find_flaws(const fitter *self, int axis) {
    const fg_mesh *mesh = &self->to->surface.mesh;
    const size_t size = fg_mesh_size(mesh);
    const double top = fg_largest(self->f->context->isa, size, mesh->values);
    flaws found = {{INFINITY, INFINITY}, 0};
    double mass = 0;
    for (size_t i = 0; i < size; i++) {
        const size_t index = fg_mesh_index(mesh, i, axis);
        const double depth = top - mesh->values[i];
        const double weight = exp(-depth);
        if (index % (mesh->shape[axis] - 1) == 0) {
            found.depths[index > 0] = fmin(found.depths[index > 0], depth);
        }
        found.error += exp(fg_mesh_error(mesh, i, axis) - depth) - weight;
        mass += weight;
    }
    found.error /= mass * tolerated_errors[mesh->rank];
    return found;
}

static fg_status try_kept_mesh(const fitter *self, bool *fits) {
    FG_TRY(evaluate_nodes(self));
    *fits = true;
    bool is_too_wide = true;
    for (int j = 0; j < self->f->dimension; j++) {
        const flaws found = find_flaws(self, j);
        const double depth = fmin(found.depths[0], found.depths[1]);
        *fits &= depth >= least_kept_depth && found.error <= leeway;
        is_too_wide &= depth > most_kept_depth;
    }
    *fits &= !is_too_wide;
    return FG_OK;
}

/* A curved posterior comes near a face away from the axis. False if that is so nowhere. */
static bool widen(fitter *self, const flaws *found) {
    bool has_changed = false;
    for (int face = 0; face < 2 * self->f->dimension; face++) {
        if (found[face / 2].depths[face % 2] < least_depth) {
            fg_grid_point *half = &self->halves[face / 2];
            self->centre = fg_along(self->centre, face % 2 ? widening : -widening, *half);
            *half = fg_along(*half, widening, *half);
            has_changed = true;
        }
    }
    return has_changed;
}

/* The error goes as the sixth power of the step. False if it is small enough. */
static bool refine(const fitter *self, const flaws *found) {
    fg_mesh *mesh = &self->to->surface.mesh;
    bool has_changed = false;
    for (int j = 0; j < mesh->rank; j++) {
        if (found[j].error > 1) {
            const double growth = fmin(1.1 * pow(found[j].error, 1. / FG_STENCIL), 2);
            mesh->shape[j] = 1 + (size_t)ceil(growth * (double)(mesh->shape[j] - 1));
            has_changed = true;
        }
    }
    return has_changed;
}

static fg_status find_mesh(fitter *self) {
    for (int j = 0; j < self->f->dimension; j++) {
        self->to->surface.mesh.shape[j] = FIRST_NODES;
    }
    FG_TRY(find_box(self));
    for (int round = 0; round < MOST_ROUNDS; round++) {
        flaws found[FG_MOST_AXES] = {0};
        FG_TRY(evaluate_nodes(self));
        for (int j = 0; j < self->f->dimension; j++) {
            found[j] = find_flaws(self, j);
        }
        if (!widen(self, found) && !refine(self, found)) {
            return FG_OK;
        }
    }
    return decline(self->f->context, "fits in no box");
}

/* What lies outside the old surface is only a guess. */
static fg_status check_within(const fitter *self, const fg_grid_space *space,
                              const fg_surface *old) {
    const fg_mesh *mesh = &self->to->surface.mesh;
    const size_t size = fg_mesh_size(mesh);
    const double lowest = fg_largest(self->f->context->isa, size, mesh->values) -
                          (self->to->is_final ? least_final_depth : INFINITY);
    for (size_t i = 0; i < size; i++) {
        const fg_grid_point point = node_at(self, i);
        double x[FG_MOST_AXES];
        for (int j = 0; j < mesh->rank; j++) {
            x[j] = fg_from_line(space->intervals[j], point.at[j]);
        }
        if (mesh->values[i] > lowest && fg_surface_reach(old, x) > 1) {
            return decline(self->f->context, "has drifted to where the last one says nothing");
        }
    }
    return FG_OK;
}

static fg_status fit(request *to, const fg_posterior *posterior, fg_arena *scratch) {
    fitter self = {.to = to, .f = &posterior->integrand, .scratch = scratch};
    bool is_asked_for = false;
    const fg_slice *boxed = NULL;
    for (size_t i = 0; i < posterior->direct.count; i++) {
        is_asked_for |= strcmp(posterior->direct.items[i].plate.batch.factor->name, to->name) == 0;
    }
    if (!is_asked_for || self.f->dimension != to->surface.mesh.rank) {
        return decline(self.f->context, "has other unknowns that need the grid");
    }
    for (int j = 0; j < self.f->dimension; j++) {
        to->surface.intervals[j] = posterior->space.intervals[j];
    }
    for (size_t i = 0; i < posterior->direct.count && !boxed; i++) {
        const fg_slice *slice = &posterior->direct.items[i];
        boxed =
            fg_is_surface(slice->plate.batch.factor) && read_box(&self, &posterior->space, slice)
                ? slice
                : NULL;
    }
    bool fits = false;
    FG_TRY(boxed ? try_kept_mesh(&self, &fits) : FG_OK);
    FG_TRY(fits ? FG_OK : find_mesh(&self));
    if (boxed && !fits) {
        const fg_surface old = fg_surface_of(boxed->plate.batch.factor);
        FG_TRY(check_within(&self, &posterior->space, &old));
    }
    write_box(&self);
    return FG_OK;
}

/* In the planner's place */

static fg_status run(const fg_component *component, const void *plan, fg_arena *scratch,
                     fg_outcome *outcome) {
    (void)outcome; /* all of the component's Z goes into the surface */
    fg_grid_layout layout;
    fg_posterior posterior = {0};
    FG_TRY(fg_lay_out_grid(component, (fg_grid_choice){0}, scratch, &layout));
    fg_status status = fg_posterior_open(&posterior, &layout, scratch);
    status = status == FG_OK ? fit((request *)plan, &posterior, scratch) : status;
    fg_posterior_close(&posterior);
    return status;
}

static fg_status add_flat_surface(fg_context *context, const fg_graph *graph, fg_value references,
                                  request *to, const fg_graph **tied) {
    fg_surface *flat = &to->surface;
    *flat = (fg_surface){.mesh.values = to->centre, .centre = to->centre, .frame = to->frame};
    for (size_t i = 0; i < references.length; i++) {
        fg_reference reference;
        FG_TRY(fg_reference_read(context, graph, &references.items[i], to->arena, &reference));
        const size_t size = fg_variable_at(graph, reference.variable)->size;
        if (size > (size_t)(FG_MOST_AXES - flat->mesh.rank)) {
            return decline(context, "is over too many numbers");
        }
        flat->mesh.rank += (int)size;
    }
    for (int j = 0; j < flat->mesh.rank; j++) {
        flat->mesh.shape[j] = 1;
        flat->intervals[j] = (fg_interval){-INFINITY, INFINITY};
    }
    const fg_value declaration = fg_surface_declaration(flat, to->name, references, to->arena);
    return fg_edit_field(context, graph, "factors", fg_list(&declaration, 1), to->arena, tied);
}

static fg_status sum_up(fg_context *context, const fg_graph *graph, fg_value references,
                        request asked, fg_value *declaration) {
    fg_arena *arena = asked.arena;
    const fg_graph *tied;
    FG_TRY(add_flat_surface(context, graph, references, &asked, &tied));
    const fg_query query = fg_query_default();
    fg_answer rest;
    const fg_status status = fg_infer_by(context, tied, &query, run, &asked, arena, &rest);
    fg_graph_release(tied);
    FG_TRY(status);
    if (!asked.numbers || rest.report.undefined) {
        return decline(context, "has no Z");
    }
    for (size_t i = 0, size = fg_mesh_size(&asked.surface.mesh); i < size; i++) {
        asked.numbers[i] += rest.log_z;
    }
    *declaration = fg_surface_declaration(&asked.surface, asked.name, references, arena);
    return arena->status;
}

fg_status fg_sum_up_as_surface(fg_context *context, const fg_graph *graph, fg_value references,
                               const char *name, fg_arena *arena, fg_value *declaration) {
    return sum_up(context, graph, references, (request){.name = name, .arena = arena}, declaration);
}

fg_status fg_sum_up_for_good(fg_context *context, const fg_graph *graph, fg_value references,
                             const char *name, fg_arena *arena, fg_value *declaration) {
    return sum_up(context, graph, references,
                  (request){.name = name, .is_final = true, .arena = arena}, declaration);
}
