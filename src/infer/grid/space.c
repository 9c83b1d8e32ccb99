#include "infer/grid/space.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "factors/surface.h"
#include "infer/forms/gradient.h"
#include "infer/forms/plate.h"
#include "math/dense.h"

enum { LANDMARKS_PER_ARGUMENT = 32, MOST_LANDMARKS = 256 };

/* Products of a few values within these limits stay finite. */
static const double largest_number = 1e60;
static const double largest_logarithm = 230;

/* Of a logarithm or a logit, before any data. */
static const double curved_scale = 2;

/* Of the way from the centre of a surface's box to a face. */
static const double box_share = 0.2;

static size_t side_of(const fg_variable *variable) {
    return variable->shape[variable->rank - 1];
}

size_t fg_coordinate_count(const fg_component *component, uint32_t node) {
    const fg_variable *variable = fg_state_of_node(component, node)->variable;
    const size_t unknowns = component->network->sizes[node];
    const bool is_whole = unknowns == variable->size;
    if (variable->domain == FG_REAL || variable->domain == FG_POSITIVE) {
        return unknowns;
    }
    if (variable->domain == FG_SIMPLEX && is_whole && side_of(variable) > 1) {
        return unknowns - unknowns / side_of(variable);
    }
    if (variable->domain == FG_COVARIANCE && is_whole) {
        return (unknowns + unknowns / side_of(variable)) / 2;
    }
    return FG_MOST_SAMPLED + 1;
}

/* Values. Each function takes its coordinates from *u onwards, and returns its log volume. */

static double number_at(fg_interval interval, const double **u, double *value) {
    const double coordinate = *(*u)++;
    *value = fg_from_line(interval, coordinate);
    return *value > interval.low && *value < interval.high ? fg_log_stretch(interval, coordinate)
                                                           : NAN;
}

/* The volume is the product of the probabilities. */
static double simplex_at(size_t n, const double **u, double *value) {
    double total = 0;
    double log_product = 0;
    for (size_t i = 0; i < n; i++) {
        const double logit = i + 1 < n ? *(*u)++ : 0;
        value[i] = exp(logit);
        total += value[i];
        log_product += logit;
    }
    for (size_t i = 0; i < n; i++) {
        value[i] /= total;
    }
    return log_product - (double)n * log(total);
}

/* The volume is the product of L's diagonal, to the power n + 1. */
static double matrix_at(size_t n, const double **u, double *value) {
    double lower[2 * FG_MOST_SAMPLED]; /* its triangle has no more than half of those */
    fg_fill(n * n, 0, lower);
    double log_product = 0;
    for (size_t i = 0; i < n; i++) {
        const double log_diagonal = (*u)[i] / 2;
        for (size_t j = 0; j <= i; j++) {
            lower[i * n + j] = exp(log_diagonal) * (j < i ? (*u)[j] : 1);
        }
        *u += i + 1;
        log_product += log_diagonal;
    }
    fg_set_product(n, n, n, lower, FG_AS_IS, lower, FG_TRANSPOSED, value);
    return (double)(n + 1) * log_product;
}

double fg_space_values(const fg_grid_space *space, const double *coordinates, double *values) {
    double held[FG_MOST_SAMPLED];
    double log_volume = 0;
    for (int i = 0; i < space->dimension; i++) {
        const bool is_linear = space->axes[i].growth == FG_GROWS_LINEARLY;
        const bool fits = fabs(coordinates[i]) < (is_linear ? largest_number : largest_logarithm);
        held[i] = fits ? coordinates[i] : 0;
        log_volume = fits ? log_volume : NAN;
    }
    const double *u = held;
    for (int i = 0; i < space->node_count; i++) {
        const fg_variable *variable = fg_state_of_node(space->component, space->nodes[i])->variable;
        const size_t first = space->places[space->nodes[i]];
        for (size_t at = first; at < first + variable->size;) {
            if (variable->domain == FG_SIMPLEX) {
                log_volume += simplex_at(side_of(variable), &u, values + at);
                at += side_of(variable);
            } else if (variable->domain == FG_COVARIANCE) {
                log_volume += matrix_at(side_of(variable), &u, values + at);
                at += side_of(variable) * side_of(variable);
            } else {
                values[at] = space->blank[at];
                log_volume +=
                    isnan(values[at]) ? number_at(space->intervals[at], &u, values + at) : 0;
                at++;
            }
        }
    }
    return log_volume;
}

size_t fg_place_in_surface(const fg_grid_space *space, const fg_slice *slice, size_t row,
                           size_t number, double *known) {
    const fg_batch *batch = &slice->plate.batch;
    int i = 0;
    for (; number >= batch->factor->arguments[i].size; i++) {
        number -= batch->factor->arguments[i].size;
    }
    const uint32_t node = fg_wired_node(&slice->wirings[i], row);
    *known = fg_row(batch->operands[i].values, row)[number];
    return node == FG_NOTHING ? FG_NOTHING : space->places[node] + number;
}

/* Priors */

/* What they say of each number in a vector of values. */
typedef struct {
    double *precision, *pull; /* of Gaussians: the mean is pull / precision */
    double *typical;          /* the mean of any other, or NaN */
    double *spread;           /* on the line, where a surface has a box; or 0 */
} hints;

static void narrow(fg_interval *interval, double low, double high) {
    *interval = (fg_interval){fmax(interval->low, low), fmin(interval->high, high)};
}

static fg_status read_gaussian(const fg_grid_space *space, uint32_t term, uint32_t node,
                               const hints *to, fg_arena *arena) {
    const fg_form *form = &fg_plate_of(space->component, term)->form;
    const size_t width = space->component->network->sizes[node];
    const double *cov = fg_row(form->cov, fg_network_term(space->component->network, term).row);
    double *matrix = FG_TAKE(arena, double, form->height *(width + 1));
    FG_TRY(arena->status);
    double *offset = matrix + form->height * width;
    fg_term_rows(space->component, term, matrix, offset);
    for (size_t at = space->places[node], column = 0; column < width; at++) {
        for (size_t i = 0; i < form->height && isnan(space->blank[at]); i++) {
            const double variance = cov[i * (form->height + 1)];
            const double gain = variance > 0 ? matrix[i * width + column] / variance : 0;
            to->precision[at] += gain * matrix[i * width + column];
            to->pull[at] += gain * offset[i];
        }
        column += isnan(space->blank[at]) != 0;
    }
    return FG_OK;
}

/* Of a slice whose only unknowns are at its first argument. */
static fg_status read_supports(fg_grid_space *space, const fg_slice *slice, const hints *to,
                               fg_arena *arena) {
    fg_context *context = space->component->problem->context;
    const fg_batch *batch = &slice->plate.batch;
    const size_t size = batch->factor->arguments->size;
    fg_plate plate;
    FG_TRY(fg_lower_batch(context, batch, arena, &plate));
    double *mean = FG_TAKE(arena, double, size *(size + 1));
    FG_TRY(arena->status);
    for (size_t row = 0; row < batch->count && plate.form.integrated == 1; row++) {
        const size_t first = space->places[fg_wired_node(slice->wirings, row)];
        FG_TRY(batch->factor->type->predict(context, batch, &plate.form, row, arena, mean,
                                            mean + size));
        for (size_t i = 0; i < size; i++) {
            const fg_support own = batch->factor->type->support(batch, row, i);
            narrow(&space->intervals[first + i], own.low, own.high);
            to->typical[first + i] = mean[i];
            if (own.moves && fg_wants_gradient(&slice->whole->batch)) {
                space->wall = slice;
            }
        }
    }
    return FG_OK;
}

static void read_surface(const fg_grid_space *space, const fg_slice *slice, size_t row,
                         const hints *to) {
    const fg_surface surface = fg_surface_of(slice->plate.batch.factor);
    const size_t n = (size_t)surface.mesh.rank;
    for (size_t j = 0; j < n; j++) {
        double known;
        double sharpness = 0;
        const size_t at = fg_place_in_surface(space, slice, row, j, &known);
        if (at == FG_NOTHING) {
            continue;
        }
        narrow(&space->intervals[at], surface.intervals[j].low, surface.intervals[j].high);
        for (size_t i = 0; i < n; i++) {
            sharpness = hypot(sharpness, surface.frame[i * n + j]);
        }
        if (sharpness > 0) {
            to->typical[at] = fg_from_line(surface.intervals[j], surface.centre[j]);
            to->spread[at] = box_share / sharpness;
        }
    }
}

static fg_status read_priors(fg_grid_space *space, const fg_slice *slice, const hints *to,
                             fg_arena *arena) {
    const fg_network *network = space->component->network;
    const fg_factor *factor = slice->plate.batch.factor;
    for (size_t row = 0; fg_is_surface(factor) && row < slice->plate.batch.count; row++) {
        read_surface(space, slice, row, to);
    }
    if (slice->plate.form.kind == FG_FORM_NONE) {
        bool is_prior = factor->type->support && fg_is_fixed(slice->wirings, space->places);
        for (int i = 1; i < factor->argument_count; i++) {
            is_prior &= !slice->wirings[i].nodes;
        }
        return is_prior ? read_supports(space, slice, to, arena) : FG_OK;
    }
    for (size_t row = 0; row < slice->plate.batch.count; row++) {
        const uint32_t *edges = &network->first_edge[slice->terms[row]];
        const uint32_t node = network->edge_node[edges[0]];
        if (edges[1] - edges[0] == 1 && space->places[node] != FG_NOTHING) {
            FG_TRY(read_gaussian(space, slice->terms[row], node, to, arena));
        }
    }
    return FG_OK;
}

static fg_axis axis_of_number(fg_interval interval, const hints *from, size_t at, double start) {
    const bool has_gaussian = from->precision[at] > 0 && from->spread[at] == 0;
    const double mean = has_gaussian ? from->pull[at] / from->precision[at] : from->typical[at];
    const double centre = fg_to_line(interval, isnan(start) ? mean : start);
    fg_axis axis = {.growth = isinf(interval.low)    ? FG_GROWS_LINEARLY
                              : isinf(interval.high) ? FG_GROWS_EXPONENTIALLY
                                                     : FG_STAYS_BOUNDED,
                    .centre = isfinite(centre) ? centre : 0,
                    .scale = curved_scale};
    if (from->spread[at] > 0) {
        axis.scale = from->spread[at];
        axis.is_boxed = true;
    } else if (axis.growth == FG_GROWS_LINEARLY) {
        axis.scale = has_gaussian ? 1 / sqrt(from->precision[at]) : 1;
        axis.is_guess = !has_gaussian;
    }
    return axis;
}

static void add_axes(fg_grid_space *space, uint32_t node, const hints *from) {
    const fg_variable *variable = fg_state_of_node(space->component, node)->variable;
    const size_t element = fg_network_node(space->component->network, node).element;
    for (size_t i = 0; i < variable->size; i++) {
        const size_t at = space->places[node] + i;
        if (variable->domain == FG_SIMPLEX) {
            if ((i + 1) % side_of(variable) > 0) {
                space->axes[space->dimension++] =
                    (fg_axis){.growth = FG_STAYS_BOUNDED, .scale = curved_scale};
            }
        } else if (variable->domain == FG_COVARIANCE) {
            const size_t row = i / side_of(variable) % side_of(variable);
            if (i % side_of(variable) < row) {
                space->axes[space->dimension++] = (fg_axis){.scale = 1};
            } else if (i % side_of(variable) == row) {
                space->axes[space->dimension++] =
                    axis_of_number(space->intervals[at], from, at, NAN);
            }
        } else if (isnan(space->blank[at])) {
            space->axes[space->dimension++] = axis_of_number(
                space->intervals[at], from, at,
                variable->start ? variable->start[element * variable->size + i] : NAN);
        }
    }
}

/* Landmarks */

static bool reads_node(const fg_slice *slice, uint32_t node) {
    bool reads = false;
    for (int i = 0; i < slice->plate.batch.factor->argument_count; i++) {
        for (size_t k = 0; slice->wirings[i].nodes && k < slice->wirings[i].span; k++) {
            reads |= slice->wirings[i].nodes[k] == node;
        }
    }
    return reads;
}

/* Adds some of the real numbers that differ from row to row, while there is room. */
static size_t sample_data(const fg_slice *slice, size_t count, double *numbers) {
    const fg_batch *batch = &slice->plate.batch;
    for (int i = 0; i < batch->factor->argument_count; i++) {
        const fg_argument *argument = &batch->factor->arguments[i];
        const fg_rows values = batch->operands[i].values;
        const size_t size =
            argument->source == FG_FROM_FORMULA || argument->states > 0 || !values.stride
                ? 0
                : batch->count * argument->size;
        const size_t taken =
            fg_min_size(fg_min_size(size, LANDMARKS_PER_ARGUMENT), MOST_LANDMARKS - count);
        for (size_t k = 0; k < taken; k++) {
            const size_t at = k * size / taken;
            numbers[count] = fg_row(values, at / argument->size)[at % argument->size];
            count += isfinite(numbers[count]) != 0;
        }
    }
    return count;
}

static int compare_numbers(const void *first, const void *second) {
    return (*(const double *)first > *(const double *)second) -
           (*(const double *)first < *(const double *)second);
}

/* For the node's axes, from `first` on. A location is usually found near some of the data. */
static fg_status add_landmarks(fg_grid_space *space, const fg_slices *slices, uint32_t node,
                               int first, fg_arena *arena) {
    double *numbers = FG_TAKE(arena, double, MOST_LANDMARKS);
    size_t count = 0;
    FG_TRY(arena->status);
    for (const fg_slice *slice = slices->items; slice < slices->items + slices->count; slice++) {
        count = reads_node(slice, node) ? sample_data(slice, count, numbers) : count;
    }
    qsort(numbers, count, sizeof *numbers, compare_numbers);
    for (fg_axis *axis = space->axes + first; axis < space->axes + space->dimension; axis++) {
        axis->landmarks = numbers;
        axis->landmark_count = axis->growth == FG_GROWS_LINEARLY ? count : 0;
    }
    return FG_OK;
}

static void describe_numbers(const fg_grid_space *space, uint32_t node) {
    const fg_state *state = fg_state_of_node(space->component, node);
    const fg_variable *variable = state->variable;
    const size_t first = fg_network_node(space->component->network, node).element * variable->size;
    for (size_t i = 0; i < variable->size; i++) {
        const bool is_signed = variable->domain == FG_REAL ||
                               (variable->domain == FG_COVARIANCE &&
                                i / side_of(variable) % side_of(variable) != i % side_of(variable));
        space->blank[space->places[node] + i] = state->values ? state->values[first + i] : NAN;
        space->intervals[space->places[node] + i] =
            (fg_interval){is_signed ? -INFINITY : 0, variable->domain == FG_SIMPLEX ? 1 : INFINITY};
    }
}

fg_status fg_space_init(fg_grid_space *space, const fg_grid_layout *layout, fg_slices slices,
                        fg_arena *arena) {
    *space = (fg_grid_space){.component = layout->component,
                             .places = layout->places,
                             .axes = FG_TAKE(arena, fg_axis, (size_t)layout->dimension),
                             .node_count = layout->node_count,
                             .nodes = layout->nodes};
    for (int i = 0; i < space->node_count; i++) {
        space->width += fg_state_of_node(space->component, space->nodes[i])->variable->size;
    }
    space->blank = FG_TAKE(arena, double, space->width);
    space->intervals = FG_TAKE(arena, fg_interval, space->width);
    const hints priors = {
        FG_ZEROS(arena, double, space->width), FG_ZEROS(arena, double, space->width),
        FG_TAKE(arena, double, space->width), FG_ZEROS(arena, double, space->width)};
    FG_TRY(arena->status);
    fg_fill(space->width, NAN, priors.typical);
    for (int i = 0; i < space->node_count; i++) {
        describe_numbers(space, space->nodes[i]);
    }
    for (size_t i = 0; i < slices.count; i++) {
        FG_TRY(read_priors(space, &slices.items[i], &priors, arena));
    }
    for (int i = 0; i < space->node_count; i++) {
        const int first = space->dimension;
        add_axes(space, space->nodes[i], &priors);
        FG_TRY(add_landmarks(space, &layout->slices, space->nodes[i], first, arena));
    }
    return FG_OK;
}
