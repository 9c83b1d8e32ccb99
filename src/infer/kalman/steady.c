/* Steady runs, over which the gains stay the same and only means move.
 *
 * A whole step is then one linear map, from the predicted mean x and the step's targets (its
 * `inputs`) to the next prediction and the standardised innovations e. Its matrix is read off the
 * ordinary step, one unit vector at a time. The smoother's step is the transpose:
 *
 *     r = (d next / dx)' (next r) - (de / dx)' e,    and the smoothed mean is x + P r. */
#include "base/memory.h"
#include "infer/kalman/scalar.h"
#include "infer/kalman/targets.h"
#include "infer/kalman/update.h"

enum { BLOCK_STEPS = 504 }; /* inputs fetched at once; not a power of two, to spare the cache */

/* A map's row i is its response to the i-th of: the components of x, then the inputs. */
typedef struct kalman_steady {
    size_t input_count, reading_count;
    double *to_next, *to_innovations, *to_slope;
    double *from_next_slope; /* a row for each component of the next r */
    double *drift;           /* if it is constant; otherwise it follows from inputs */
    double *inputs;          /* BLOCK_STEPS of each */
    double *predicted;       /* P */
    double *cov;             /* smoothed, and packed */
} kalman_steady;

static fg_status take_room(kalman_pass *pass) {
    fg_arena *arena = pass->arena;
    const size_t n = pass->model.size;
    const size_t readings = pass->model.schedule->most_rows;
    const size_t rows = 2 * n + readings;
    const kalman_steady room = {
        .to_next = new_vectors(arena, n, rows),
        .to_innovations = new_vectors(arena, readings + 1, rows),
        .to_slope = new_vectors(arena, n, rows),
        .from_next_slope = new_matrix(arena, n),
        .drift = new_vectors(arena, n, 1),
        .inputs = fg_arena_take(arena, n + readings, BLOCK_STEPS * sizeof(double)),
        .predicted = new_matrix(arena, n),
        .cov = FG_TAKE(arena, double, n *n),
    };
    pass->steady = fg_arena_copy(arena, &room, 1, sizeof room);
    return arena->status;
}

/* The place of the row-th of x's components and the inputs: the sites' targets, then the link's. */
static double *argument(kalman_model *model, double *x, size_t row) {
    if (row < model->size) {
        return &x[row];
    }
    const size_t input = row - model->size;
    return input < model->stretch->rows ? &model->targets[input]
                                        : &model->transition.target[input - model->stretch->rows];
}

static void probe(kalman_pass *pass, size_t row) {
    kalman_model *model = &pass->model;
    const size_t n = model->size;
    double *x = pass->vectors[0];
    double *innovations = pass->steady->to_innovations + row * padded(model->reading_count);
    fg_fill(n, 0, x);
    fg_fill(n, 0, model->transition.target);
    fg_fill(model->stretch->rows, 0, model->targets);
    fg_fill(padded(model->reading_count), 0, innovations);
    *argument(model, x, row) = 1;
    FG_KERNELS(fg_kalman_model_substitute)(model);
    for (size_t j = 0; j < model->reading_count; j++) {
        condition_mean(n, &model->readings[j], &pass->updates[j], x);
        innovations[j] = pass->updates[j].innovation * sqrt(pass->updates[j].precision);
    }
    predict_mean(n, &model->transition, x, pass->steady->to_next + row * padded(n));
}

static fg_status read_off_maps(kalman_pass *pass) {
    if (!pass->steady) {
        FG_TRY(take_room(pass));
    }
    kalman_steady *steady = pass->steady;
    kalman_model *model = &pass->model;
    kalman_transition *transition = &model->transition;
    const size_t n = model->size;
    steady->reading_count = model->reading_count;
    steady->input_count = model->stretch->rows + (transition->varies ? n : 0);
    scale(n, transition->varies ? 0 : 1, transition->drift, steady->drift);
    for (size_t row = 0; row < n + steady->input_count; row++) {
        probe(pass, row);
    }
    find_targets(transition->piece, model->step, 1, transition->target, 1);
    FG_KERNELS(fg_kalman_model_substitute)(model);
    return FG_OK;
}

static void transpose_maps(size_t n, kalman_steady *steady, double *square) {
    const size_t stride = padded(steady->reading_count);
    for (size_t row = 0; row < n + steady->input_count; row++) {
        for (size_t i = 0; i < n; i++) {
            steady->to_slope[row * padded(n) + i] =
                -fg_dot(steady->reading_count, steady->to_innovations + row * stride,
                        steady->to_innovations + i * stride);
        }
    }
    copy_matrix(n, steady->to_next, square); /* without the inputs' rows */
    transpose(n, square, steady->from_next_slope);
}

static void fetch_inputs(const kalman_pass *pass, size_t first, size_t count) {
    const kalman_model *model = &pass->model;
    double *inputs = pass->steady->inputs;
    for (size_t i = 0; i < model->site_count; i++) {
        const fg_piece *site = model->sites[i].piece;
        find_targets(site, first, count, inputs, BLOCK_STEPS);
        inputs += site->plate->form.height * BLOCK_STEPS;
    }
    if (model->transition.varies) {
        find_targets(model->transition.piece, first, count, inputs, BLOCK_STEPS);
    }
}

/* sum + one vector of a map's result, at step t of the block. x comes last, as it is the latest. */
FG_INLINE fg_vector apply(size_t n, const kalman_steady *steady, fg_vector sum, const double *map,
                          size_t stride, const double *x, size_t t) {
    for (size_t j = 0; j < steady->input_count; j++) {
        sum += steady->inputs[j * BLOCK_STEPS + t] * fg_load(map + (n + j) * stride);
    }
#pragma GCC unroll 4
    for (size_t i = 0; i < n; i++) {
        sum += x[i] * fg_load(map + i * stride);
    }
    return sum;
}

/* Returns the misfit. Leaves the predictions in `trail` unless that is NULL. */
FG_INLINE double filter_block(size_t n, kalman_pass *pass, size_t count, double *trail) {
    const kalman_steady steady = *pass->steady;
    const size_t stride = padded(steady.reading_count);
    double *x = pass->estimate.mean;
    double *next = pass->vectors[0];
    fg_vector misfit = {0};
    for (size_t t = 0; t < count; t++) {
        if (trail) {
            pack(n, 1, x, trail + t * n);
        }
        for (size_t i = 0; i < n; i += FG_WIDTH) {
            const fg_vector drift = fg_load(steady.drift + i);
            fg_store(next + i, apply(n, &steady, drift, steady.to_next + i, padded(n), x, t));
        }
        for (size_t j = 0; j < steady.reading_count; j += FG_WIDTH) {
            const fg_vector e =
                apply(n, &steady, (fg_vector){0}, steady.to_innovations + j, stride, x, t);
            misfit += e * e;
        }
        swap_arrays(&x, &next);
    }
    pass->estimate.mean = x;
    pass->vectors[0] = next;
    return fg_sum_across(misfit);
}

FG_INLINE void smooth_block(size_t n, kalman_pass *pass, size_t count, double *slope,
                            double *trail) {
    const kalman_steady steady = *pass->steady;
    double *own = pass->vectors[0];
    double *next = slope;
    double *r = pass->vectors[1];
    for (size_t t = count; t-- > 0;) {
        double *x = trail + t * n;
        for (size_t i = 0; i < n; i += FG_WIDTH) {
            fg_store(own + i,
                     apply(n, &steady, (fg_vector){0}, steady.to_slope + i, padded(n), x, t));
        }
        combine(n, own, next, steady.from_next_slope, r);
        combine(n, NULL, r, steady.predicted, own);
#pragma omp simd
        for (size_t i = 0; i < n; i++) {
            x[i] += own[i];
        }
        swap_arrays(&r, &next);
    }
    scale(n, 1, next, slope);
}

static bool is_scalar(const kalman_pass *pass, size_t count) {
    return pass->model.size == 1 && pass->steady->input_count == 1 &&
           pass->steady->reading_count == 1 && count % FG_WIDTH == 0;
}

static scalar_map scalar_map_of(const double *map) {
    return (scalar_map){map[0], map[padded(1)]};
}

static double filter_any_block(kalman_pass *pass, size_t count, double *trail) {
    const kalman_steady *steady = pass->steady;
    if (is_scalar(pass, count)) {
        return filter_scalars(scalar_map_of(steady->to_next), steady->drift[0],
                              scalar_map_of(steady->to_innovations), count, steady->inputs,
                              pass->estimate.mean, trail);
    }
    return SPECIALISED(filter_block, pass->model.size, pass, count, trail);
}

static void smooth_any_block(kalman_pass *pass, size_t count, double *slope, double *trail) {
    const kalman_steady *steady = pass->steady;
    if (is_scalar(pass, count)) {
        smooth_scalars(steady->from_next_slope[0], scalar_map_of(steady->to_slope),
                       steady->predicted[0], count, steady->inputs, slope, trail);
    } else {
        SPECIALISED(smooth_block, pass->model.size, pass, count, slope, trail);
    }
}

static double work_of(const kalman_pass *pass, size_t steps) {
    const double width = (double)(pass->model.size + pass->steady->input_count);
    return (double)steps * (width + width * width / 16);
}

fg_status FG_KERNELS(fg_kalman_filter_steadily)(kalman_pass *pass, size_t first, size_t end,
                                                double *misfit) {
    const kalman_trail *trail = &pass->trail;
    FG_TRY(read_off_maps(pass));
    while (first < end) {
        const bool kept = first >= trail->first;
        const size_t stop = kept ? end : fg_min_size(end, trail->first);
        const size_t count = fg_min_size(BLOCK_STEPS, stop - first);
        FG_TRY(fg_spend(pass->context, work_of(pass, count)));
        fetch_inputs(pass, first, count);
        *misfit += filter_any_block(pass, count, kept ? trail_mean(trail, first) : NULL);
        first += count;
    }
    return FG_OK;
}

/* Copies what has been written so far, up to a size that stays in the nearest cache. */
static void fill_covs(const kalman_pass *pass, size_t first, size_t end) {
    enum { LONGEST_COPY = 2048 };
    const fg_marginals *marginals = &pass->trail.marginals;
    const size_t entries = pass->model.size * pass->model.size;
    first = fg_max_size(first, marginals->first);
    end = fg_min_size(end, marginals->first + marginals->count);
    if (first >= end) {
        return;
    }
    double *covs = marginals->cov + (first - marginals->first) * entries;
    const size_t total = (end - first) * entries;
    memcpy(covs, pass->steady->cov, entries * sizeof *covs);
    for (size_t done = entries, length = entries; done < total;) {
        memcpy(covs + done, covs, fg_min_size(length, total - done) * sizeof *covs);
        done += length;
        length = done <= LONGEST_COPY ? done : length;
    }
}

fg_status FG_KERNELS(fg_kalman_smooth_steadily)(kalman_pass *pass, size_t first, size_t end,
                                                const double *predicted, const double *cov,
                                                double *slope) {
    const size_t n = pass->model.size;
    FG_TRY(read_off_maps(pass));
    transpose_maps(n, pass->steady, pass->matrices[0]);
    unpack(n, n, predicted, pass->steady->predicted);
    pack(n, n, cov, pass->steady->cov);
    while (end > first) {
        const size_t count = fg_min_size(BLOCK_STEPS, end - first);
        FG_TRY(fg_spend(pass->context, work_of(pass, count) + (double)(count * n * n)));
        end -= count;
        fetch_inputs(pass, end, count);
        smooth_any_block(pass, count, slope, trail_mean(&pass->trail, end));
        fill_covs(pass, end, end + count);
    }
    return FG_OK;
}
