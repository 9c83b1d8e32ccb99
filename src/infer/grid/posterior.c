/* A direct slice is a table of rows by points, and is evaluated along whichever is longer. */
#include "infer/grid/posterior.h"

#include <math.h>

#include "base/memory.h"
#include "infer/forms/concave.h"
#include "infer/forms/gradient.h"
#include "infer/forms/plate.h"
#include "infer/lower.h"
#include "math/dense.h"

enum { BLOCK = 512, WORK_PER_POINT = 100, WORK_PER_CALL = 600 };

/* A point this far below the highest, in the logarithm, needs only a rough height. */
static const double negligible_fall = 25;

/* Some points of a block, and the sums of their log densities so far. */
typedef struct {
    const double *values;
    double *logs;
    size_t count;
} points;

static void note_wall(fg_posterior *p, const fg_slice *slice, const fg_scores *scores) {
    if (scores->sum == -INFINITY && fg_wants_gradient(&slice->whole->batch)) {
        p->wall = slice;
    }
}

static double times_of(const fg_posterior *p, const fg_slice *slice, size_t row) {
    return 1 + (double)p->layout->copies[slice->terms[row]];
}

static fg_status add_at_point(fg_posterior *p, const fg_slice *slice, const double *values,
                              double *sum) {
    fg_plate plate;
    fg_scores scores = {.log_density = p->row_logs};
    FG_TRY(fg_spend(p->integrand.context, WORK_PER_CALL));
    fg_status status = fg_lower_slice(slice, p->layout->places, values, &p->scratch, &plate);
    if (status == FG_OK) {
        status = fg_score_known(p->integrand.context, &plate, 0, plate.batch.count, &scores);
    }
    for (size_t row = 0;
         p->row_logs && status == FG_OK && isfinite(scores.sum) && row < plate.batch.count; row++) {
        scores.sum += (times_of(p, slice, row) - 1) * p->row_logs[row];
    }
    fg_arena_free(&p->scratch);
    note_wall(p, slice, &scores);
    *sum += status == FG_INVALID || scores.is_singular ? -INFINITY : scores.sum;
    return status == FG_INVALID ? FG_OK : status;
}

/* FG_INVALID too if the row is a hard constraint somewhere, which no lattice can meet. */
static fg_status try_row(fg_posterior *p, const fg_slice *slice, size_t row, points at) {
    const fg_factor *factor = slice->plate.batch.factor;
    const fg_batch batch = {factor, at.count,
                            FG_TAKE(&p->scratch, fg_operand, (size_t)factor->argument_count)};
    FG_TRY(p->scratch.status);
    for (int i = 0; i < factor->argument_count; i++) {
        const uint32_t node = fg_wired_node(&slice->wirings[i], row);
        const fg_rows own = slice->plate.batch.operands[i].values;
        batch.operands[i] =
            (fg_operand){.values.data = own.data ? fg_row(own, row) : NULL, .known = true};
        if (node != FG_NOTHING) {
            batch.operands[i].values =
                (fg_rows){at.values + p->layout->places[node], p->space.width};
        }
    }
    double logs[BLOCK];
    fg_plate plate;
    fg_scores scores = {.log_density = logs};
    FG_TRY(fg_lower_batch(p->integrand.context, &batch, &p->scratch, &plate));
    FG_TRY(fg_score_known(p->integrand.context, &plate, 0, at.count, &scores));
    note_wall(p, slice, &scores);
    fg_axpy(scores.is_singular ? 0 : at.count, times_of(p, slice, row), logs, at.logs);
    return scores.is_singular ? FG_INVALID : FG_OK;
}

/* One bad point fails its whole batch, so that is halved until the point stands alone. */
/* NOLINTNEXTLINE(misc-no-recursion): no deeper than the logarithm of BLOCK */
static fg_status add_row(fg_posterior *p, const fg_slice *slice, size_t row, points at) {
    for (; at.count > 0 && !isfinite(*at.logs); at.count--) {
        at.values += p->space.width;
        at.logs++;
    }
    FG_TRY(fg_spend(p->integrand.context, WORK_PER_CALL));
    const fg_status status = at.count > 0 ? try_row(p, slice, row, at) : FG_OK;
    fg_arena_free(&p->scratch);
    if (status != FG_INVALID) {
        return status;
    }
    if (at.count == 1) {
        *at.logs = -INFINITY;
        return FG_OK;
    }
    const size_t half = at.count / 2;
    FG_TRY(add_row(p, slice, row, (points){at.values, at.logs, half}));
    return add_row(p, slice, row,
                   (points){at.values + half * p->space.width, at.logs + half, at.count - half});
}

static fg_status add_slice(fg_posterior *p, const fg_slice *slice, points at) {
    const fg_batch *batch = &slice->plate.batch;
    bool by_row = batch->count < at.count;
    for (int i = 0; i < batch->factor->argument_count; i++) {
        by_row &= slice->wirings[i].span <= 1; /* otherwise the values may not lie side by side */
    }
    for (size_t row = 0; by_row && row < batch->count; row++) {
        FG_TRY(add_row(p, slice, row, at));
    }
    for (size_t i = 0; !by_row && i < at.count; i++) {
        FG_TRY(isfinite(at.logs[i])
                   ? add_at_point(p, slice, at.values + i * p->space.width, &at.logs[i])
                   : FG_OK);
    }
    return FG_OK;
}

/* Leaves the points' values in the posterior. */
static fg_status add_direct_terms(fg_posterior *p, size_t count, fg_rows block, double *logs) {
    const bool counts_volume = p->layout->component->problem->query->goal != FG_FIND_BEST;
    const size_t width = p->space.width;
    bool is_beyond[BLOCK];
    FG_TRY(fg_spend(p->integrand.context, WORK_PER_POINT * (double)count));
    for (size_t i = 0; i < count; i++) {
        logs[i] = fg_space_values(&p->space, fg_row(block, i), p->values + i * width);
        is_beyond[i] = isnan(logs[i]);
        logs[i] = counts_volume || is_beyond[i] ? logs[i] : 0;
    }
    for (size_t i = 0; i < p->direct.count; i++) {
        FG_TRY(add_slice(p, &p->direct.items[i], (points){p->values, logs, count}));
    }
    for (size_t i = 0; i < count; i++) {
        logs[i] = is_beyond[i] ? NAN : isfinite(logs[i]) ? logs[i] : -INFINITY;
    }
    return FG_OK;
}

static fg_status evaluate_block(fg_posterior *p, size_t count, fg_rows block, double *logs) {
    FG_TRY(add_direct_terms(p, count, block, logs));
    for (size_t i = 0; i < count && p->coupled.slices.count > 0; i++) {
        double log_z = 0;
        p->coupled.mode.record = p->highest - logs[i];
        p->coupled.sites.floor = p->highest - logs[i] - negligible_fall;
        FG_TRY(isfinite(logs[i])
                   ? fg_remainder_solve(&p->coupled, p->values + i * p->space.width, 0, 0, &log_z)
                   : FG_OK);
        logs[i] += log_z;
        p->highest = logs[i] > p->highest ? logs[i] : p->highest;
    }
    return FG_OK;
}

fg_status fg_log_densities(fg_posterior *posterior, size_t count, fg_rows coordinates,
                           double *logs) {
    for (size_t first = 0; first < count; first += BLOCK) {
        const fg_rows block = {fg_row(coordinates, first), coordinates.stride};
        FG_TRY(evaluate_block(posterior, fg_min_size(BLOCK, count - first), block, logs + first));
    }
    return FG_OK;
}

/* Worth knowing where there are many such posteriors, as each would be searched for other modes. */
static fg_status has_one_mode(const fg_grid_layout *layout, fg_arena *arena, bool *has) {
    *has = layout->siblings >= FG_MANY_SIBLINGS;
    for (size_t i = 0; *has && i < layout->slices.count; i++) {
        FG_TRY(fg_is_log_concave(&layout->slices.items[i].plate, NULL, arena, has));
    }
    return FG_OK;
}

static fg_status evaluate(void *user, size_t count, const fg_grid_point *all, double *logs) {
    return fg_log_densities(user, count, fg_rows_of_points(all), logs);
}

static fg_status evaluate_prior(void *user, size_t count, const fg_grid_point *all, double *logs) {
    fg_status status = FG_OK;
    for (size_t i = 0; i < count && status == FG_OK; i++) {
        status = add_direct_terms(user, 1, fg_rows_of_points(all + i), logs + i);
    }
    return status;
}

fg_status fg_posterior_open(fg_posterior *posterior, const fg_grid_layout *layout,
                            fg_arena *arena) {
    const fg_component *component = layout->component;
    fg_context *context = component->problem->context;
    *posterior = (fg_posterior){.layout = layout, .highest = -INFINITY};
    fg_arena_init(&posterior->scratch, context);
    FG_TRY(fg_make_slices(component, layout->class_of, 1U << FG_TERM_DIRECT, arena,
                          &posterior->direct));
    FG_TRY(fg_space_init(&posterior->space, layout, posterior->direct, arena));
    for (size_t i = 0; i < posterior->direct.count; i++) {
        FG_TRY(fg_fix_slice(&posterior->direct.items[i], layout->places, arena));
    }
    FG_TRY(fg_remainder_open(&posterior->coupled, layout, 1U << FG_TERM_COUPLED, false, arena));
    posterior->values = FG_TAKE(arena, double, BLOCK * posterior->space.width);
    if (layout->class_sizes[FG_TERM_REPEATED] > 0) {
        posterior->row_logs = FG_TAKE(arena, double, layout->class_sizes[FG_TERM_DIRECT]);
    }
    posterior->integrand = (fg_integrand){context,
                                          layout->dimension,
                                          posterior->space.axes,
                                          fg_work_per_point(layout) + posterior->coupled.work,
                                          evaluate,
                                          posterior,
                                          false,
                                          layout->is_nested ? evaluate_prior : NULL};
    FG_TRY(has_one_mode(layout, arena, &posterior->integrand.has_one_mode));
    return arena->status;
}

void fg_posterior_close(fg_posterior *posterior) {
    fg_remainder_close(&posterior->coupled);
    fg_arena_free(&posterior->scratch);
}
