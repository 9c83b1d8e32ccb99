/* `surface`: any smooth density of a few numbers, from its logarithm on a mesh. */
#include "factors/surface.h"

#include "factors/likelihood.h"
#include "math/dense.h"

enum { OVER, LOG_VALUES, CENTRE, FRAME, BOUNDS };
enum { AXES = FG_MOST_MESH_AXES, WORK_PER_ROW = 300 };

/* Outside the box the density falls on as a Gaussian would, were each face this many standard
 * deviations from the centre. */
static const double face_deviations = 8;

static const fg_channel channels[] = {
    [OVER] = {"over", FG_TAKES_VARIABLE, FG_BIDIRECTIONAL, FG_CHANNEL_REQUIRED | FG_CHANNEL_LIST,
              "Real or positive variables, with at most four numbers in all.", NULL},
    [LOG_VALUES] = {"log_values", FG_TAKES_NUMBERS, FG_ABSORBING, FG_CHANNEL_REQUIRED,
                    "The log density of u, at even steps of each z from -1 to 1, with an axis for "
                    "each number.",
                    NULL},
    [CENTRE] = {"centre", FG_TAKES_NUMBERS, FG_ABSORBING, FG_CHANNEL_REQUIRED,
                "Of the box that those fill.", NULL},
    [FRAME] = {"frame", FG_TAKES_NUMBERS, FG_ABSORBING, FG_CHANNEL_REQUIRED,
               "The matrix in z = frame (u - centre). Outside the box, where some z is past 1 in "
               "size, the density falls on like a Gaussian.",
               NULL},
    [BOUNDS] = {"bounds", FG_TAKES_NUMBERS, FG_ABSORBING, FG_CHANNEL_INFINITE,
                "A low and a high bound, or null, for each number. Its u is the number itself, or "
                "else its logarithm or probit within the bounds.",
                NULL},
    {0},
};

static const fg_polarity polarities[] = {{"over", "log_values centre frame bounds"}, {0}};

static size_t count_numbers(const fg_factor *factor) {
    size_t count = 0;
    for (int i = 0; i < fg_arguments_in(factor, OVER); i++) {
        count += factor->arguments[i].size;
    }
    return count;
}

static fg_interval interval_of(const fg_factor *factor, size_t number) {
    const fg_argument *bounds = fg_argument_of(factor, BOUNDS);
    const double low = bounds ? bounds->numbers[2 * number] : NAN;
    const double high = bounds ? bounds->numbers[2 * number + 1] : NAN;
    return (fg_interval){isfinite(low) ? low : -INFINITY, isfinite(high) ? high : INFINITY};
}

fg_surface fg_surface_of(const fg_factor *factor) {
    const fg_argument *values = fg_argument_of(factor, LOG_VALUES);
    fg_surface surface = {.mesh = {values->rank, {0}, values->numbers},
                          .centre = fg_argument_of(factor, CENTRE)->numbers,
                          .frame = fg_argument_of(factor, FRAME)->numbers};
    for (int j = 0; j < values->rank; j++) {
        surface.mesh.shape[j] = values->shape[j];
        surface.intervals[j] = interval_of(factor, (size_t)j);
    }
    return surface;
}

fg_value fg_surface_declaration(const fg_surface *surface, const char *name, fg_value references,
                                fg_arena *arena) {
    const fg_mesh *mesh = &surface->mesh;
    const size_t n = (size_t)mesh->rank;
    double bounds[2 * AXES];
    for (size_t i = 0; i < 2 * n; i++) {
        const double bound = i % 2 ? surface->intervals[i / 2].high : surface->intervals[i / 2].low;
        bounds[i] = isfinite(bound) ? bound : NAN;
    }
    fg_builder record = fg_build(arena, 7);
    fg_put(&record, "name", fg_text(name));
    fg_put(&record, "type", fg_text(fg_surface_type.name));
    fg_put(&record, "over", references);
    fg_put(&record, "log_values", fg_tensor(mesh->values, mesh->rank, mesh->shape));
    fg_put(&record, "centre", fg_stack(arena, surface->centre, n, 0, NULL));
    fg_put(&record, "frame", fg_stack(arena, surface->frame, n, 1, &n));
    fg_put(&record, "bounds", fg_stack(arena, bounds, n, 1, &(size_t){2}));
    const fg_value borrowed = fg_built_record(&record);
    return arena->status == FG_OK ? fg_value_copy(arena, &borrowed) : fg_null();
}

/* Checks */

static fg_status require_constant(fg_error *error, const fg_factor *factor, int channel, int rank,
                                  const size_t *shape) {
    const fg_batch batch = fg_unbound(factor);
    const fg_input input = fg_input_of(&batch, channel, 0);
    return !input.argument ||
                   (input.argument->source == FG_FROM_CONSTANT && fg_has_shape(&input, rank, shape))
               ? FG_OK
               : fg_refuse_channel(error, factor, channel, "must be a constant with %s",
                                   fg_name_shape(rank, shape).text);
}

static fg_status check_values(fg_error *error, const fg_factor *factor, size_t numbers) {
    const fg_argument *given = fg_argument_of(factor, LOG_VALUES);
    bool fits = given->source == FG_FROM_CONSTANT && (size_t)given->rank == numbers;
    for (int j = 0; j < given->rank; j++) {
        fits &= given->shape[j] > 0;
    }
    return fits
               ? FG_OK
               : fg_refuse_channel(error, factor, LOG_VALUES,
                                   "must be a constant with %zu axes, none of them empty", numbers);
}

static fg_status check(fg_context *context, const fg_factor *factor) {
    fg_error *error = &context->error;
    const size_t n = count_numbers(factor);
    bool fits = n > 0 && n <= AXES;
    for (int i = 0; i < fg_arguments_in(factor, OVER); i++) {
        fits &=
            factor->arguments[i].domain == FG_REAL || factor->arguments[i].domain == FG_POSITIVE;
    }
    if (!fits) {
        return fg_refuse_channel(error, factor, OVER,
                                 "must be real or positive, with 1 to %d numbers in all", AXES);
    }
    FG_TRY(check_values(error, factor, n));
    FG_TRY(require_constant(error, factor, CENTRE, 1, &n));
    FG_TRY(require_constant(error, factor, FRAME, 2, (size_t[]){n, n}));
    FG_TRY(require_constant(error, factor, BOUNDS, 2, (size_t[]){n, 2}));
    for (size_t i = 0; i < n; i++) {
        const fg_interval interval = interval_of(factor, i);
        if (isfinite(interval.high) && !(isfinite(interval.low) && interval.low < interval.high)) {
            return fg_refuse_channel(error, factor, BOUNDS,
                                     "must have a low bound below each high one");
        }
    }
    return FG_OK;
}

/* The density */

/* One point, in both coordinates, and the nearest point to it in the box. */
typedef struct {
    double u[AXES], z[AXES], nearest[AXES];
    bool is_within_bounds;
} place;

static place place_of(const fg_surface *surface, const double *x) {
    const size_t n = (size_t)surface->mesh.rank;
    place at = {.is_within_bounds = true};
    for (size_t j = 0; j < n; j++) {
        at.u[j] = fg_to_line(surface->intervals[j], x[j]);
        at.is_within_bounds &= isfinite(at.u[j]) != 0;
    }
    for (size_t i = 0; i < n; i++) {
        for (size_t j = 0; j < n; j++) {
            at.z[i] += surface->frame[i * n + j] * (at.u[j] - surface->centre[j]);
        }
        at.nearest[i] = at.z[i] < -1 ? -1 : at.z[i] > 1 ? 1 : at.z[i];
    }
    return at;
}

double fg_surface_reach(const fg_surface *surface, const double *x) {
    const place at = place_of(surface, x);
    double reach = 0;
    for (int j = 0; j < surface->mesh.rank; j++) {
        reach = fmax(reach, fabs(at.z[j]));
    }
    return reach;
}

static place place_in_row(const fg_surface *surface, const fg_batch *batch, size_t row) {
    double x[AXES] = {0};
    for (int i = 0, j = 0; j < surface->mesh.rank; i++) {
        for (size_t k = 0; k < batch->factor->arguments[i].size; k++) {
            x[j++] = fg_row(batch->operands[i].values, row)[k];
        }
    }
    return place_of(surface, x);
}

static double log_density(const fg_surface *surface, const place *at) {
    if (!at->is_within_bounds) {
        return -INFINITY;
    }
    double sum = fg_mesh_at(&surface->mesh, at->nearest, -1);
    for (int j = 0; j < surface->mesh.rank; j++) {
        const double excess = at->z[j] * at->z[j] - at->nearest[j] * at->nearest[j];
        sum -= face_deviations * face_deviations * excess / 2 +
               fg_log_stretch(surface->intervals[j], at->u[j]);
    }
    return sum;
}

static fg_status lower(fg_context *context, const fg_batch *batch, fg_arena *arena, fg_form *form) {
    if (!batch->operands[0].known || !fg_parameters_known(batch)) {
        return FG_OK;
    }
    const fg_surface surface = fg_surface_of(batch->factor);

    double *tables;
    size_t rows;
    FG_TRY(fg_make_log_table(context, batch, arena, form, &tables, &rows));
    FG_TRY(fg_spend(context, WORK_PER_ROW * (double)rows));
    for (size_t row = 0; row < rows; row++) {
        const place at = place_in_row(&surface, batch, row);
        tables[row] = log_density(&surface, &at);
    }
    return FG_OK;
}

/* Of the energy, by each number. */
static void find_slopes(const fg_surface *surface, const place *at, double *slopes) {
    const int n = surface->mesh.rank;
    for (int j = 0; j < n; j++) {
        slopes[j] = fg_log_stretch_slope(surface->intervals[j], at->u[j]);
    }
    for (int i = 0; i < n; i++) {
        const double by_z = at->z[i] == at->nearest[i]
                                ? -fg_mesh_at(&surface->mesh, at->nearest, i)
                                : face_deviations * face_deviations * at->z[i];
        fg_axpy((size_t)n, by_z, surface->frame + (ptrdiff_t)i * n, slopes);
    }
    for (int j = 0; j < n; j++) {
        slopes[j] *= exp(-fg_log_stretch(surface->intervals[j], at->u[j]));
    }
}

static fg_status pull_back(fg_context *context, const fg_batch *batch, const fg_form *form,
                           fg_arena *arena) {
    (void)arena;
    const fg_surface surface = fg_surface_of(batch->factor);
    const size_t rows = fg_distinct_rows(form->counts.stride, batch->count);
    for (size_t row = 0; row < rows; row++) {
        FG_TRY(fg_spend(context, AXES * WORK_PER_ROW));
        const place at = place_in_row(&surface, batch, row);
        double slopes[AXES] = {0};
        find_slopes(&surface, &at, slopes);
        for (int i = 0, j = 0; j < surface.mesh.rank && at.is_within_bounds; i++) {
            const fg_input over = fg_input_of(batch, OVER, i);
            for (size_t k = 0; k < over.size; k++) {
                fg_add_slope(&over, row, k, *fg_sum_row(form->counts, row) * slopes[j++]);
            }
        }
    }
    return FG_OK;
}

const fg_factor_type fg_surface_type = {
    .name = "surface",
    .about = "A smooth weight on a few numbers, with no direction, from a table of its logarithm.",
    .role = FG_ROLE_DENSITY,
    .channels = channels,
    .polarities = polarities,
    .check = check,
    .lower = lower,
    .pull_back = pull_back,
};
