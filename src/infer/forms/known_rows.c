/* Rows with no unknowns: each is just a number in Z, and needs no solver. */
#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "factors/residual.h"
#include "infer/alike/rows.h"
#include "infer/forms/gradient.h"
#include "infer/forms/plate.h"
#include "infer/forms/scalar_rows.h"
#include "infer/forms/stretches.h"
#include "infer/lower.h"
#include "math/block.h"
#include "math/dense.h"
#include "math/vector.h"

enum { BLOCK = 256 };

/* How far from zero a hard residual may be, relative to the numbers that it is the sum of. */
static const double hard_tolerance = 1e-9;

/* Takes one row's score. False if scoring should stop there. */
static bool add_score(fg_scores *scores, size_t row, double value) {
    scores->sum += value;
    if (scores->log_density) {
        scores->log_density[row] = value;
    } else if (value == -INFINITY) {
        scores->impossible_row = row;
        return false;
    }
    return true;
}

static void find_entries(const fg_plate *plate, size_t first, size_t count, size_t *entries) {
    const fg_form *form = &plate->form;
    memset(entries, 0, count * sizeof *entries);
    for (int port = 0; port < form->port_count; port++) {
        const fg_rows states = fg_port_operand(plate, port)->values;
        const size_t size = form->ports[port].size;
        for (size_t i = 0; i < count; i++) {
            entries[i] = entries[i] * size + (size_t)(int64_t)*fg_row(states, first + i);
        }
    }
}

/* add_score for each of a block of rows. */
static bool add_scores(fg_scores *scores, size_t first, size_t count, const double *values) {
    const double sum = fg_sum(count, values);
    for (size_t i = 0; !isfinite(sum) && i < count; i++) {
        if (!add_score(scores, first + i, values[i])) {
            return false;
        }
    }
    if (isfinite(sum)) {
        scores->sum += sum;
        if (scores->log_density) {
            memcpy(scores->log_density + first, values, count * sizeof *values);
        }
    }
    return true;
}

/* A table without ports has the rows' scores as they are. */
static bool is_list_of_logs(const fg_form *form) {
    return form->port_count == 0 && form->in_logs && form->table.stride == 1;
}

static fg_status score_list(fg_context *context, const fg_form *form, size_t first, size_t count,
                            fg_scores *scores) {
    double *counts = form->counts.data;
    if (counts && scores->weights) {
        fg_axpy(count, 1, scores->weights + first, counts + first);
    } else if (counts) {
#pragma omp simd
        for (size_t row = first; row < first + count; row++) {
            counts[row] += 1;
        }
    }
    add_scores(scores, first, count, form->table.data + first);
    return fg_spend(context, (double)count);
}

static fg_status score_tables(fg_context *context, const fg_plate *plate, size_t first,
                              size_t count, fg_scores *scores) {
    static const double one = 1;
    const fg_form form = plate->form;
    const fg_rows weights = scores->weights ? (fg_rows){scores->weights, 1} : (fg_rows){&one, 0};
    bool goes_on = true;
    for (size_t end = first + count; first < end && goes_on; first += BLOCK) {
        const size_t rows = fg_min_size(BLOCK, end - first);
        size_t entries[BLOCK];
        double values[BLOCK];
        FG_TRY(fg_spend(context, (form.in_logs ? 4 : 15) * (double)rows));
        find_entries(plate, first, rows, entries);
        for (size_t i = 0; i < rows; i++) {
            values[i] = fg_row(form.table, first + i)[entries[i]];
        }
        for (size_t i = 0; form.counts.data && i < rows; i++) {
            fg_sum_row(form.counts, first + i)[entries[i]] += *fg_row(weights, first + i);
        }
        if (!form.in_logs) {
            fg_log_all(context->isa, rows, values, values);
        }
        goes_on = add_scores(scores, first, rows, values);
    }
    return FG_OK;
}

typedef struct {
    const fg_block_kernels *kernels;
    const double *cov; /* that `transform` and `precision` were made from */
    fg_whitening whitening;
    double *transform, *precision, *complement;
    double *residual, *magnitude, *white, *multiplier;
} linear_work;

static void whiten(size_t height, const double *cov, bool for_adjoints, linear_work *work) {
    fg_whiten(height, cov, work->transform, work->precision, &work->whitening);
    work->cov = cov;
    if (for_adjoints) {
        const fg_block transform = {work->transform, height};
        fg_fill(height * height, 0, work->precision);
        work->kernels->multiply(height, height, work->whitening.rank, 1,
                                fg_block_transposed(transform), transform,
                                (fg_block){work->precision, height});
    }
}

static bool hard_rows_hold(size_t height, const linear_work *work) {
    for (size_t i = work->whitening.rank; i < height; i++) {
        double scale = 0;
        for (size_t j = 0; j < height; j++) {
            scale += fabs(work->transform[i * height + j]) * work->magnitude[j];
        }
        if (fabs(work->white[i]) > hard_tolerance * scale) {
            return false;
        }
    }
    return true;
}

/* A weight w scales every adjoint if u becomes w u, and D becomes w D + (w^2 - w) u u'. */
static void add_adjoints(const fg_plate *plate, size_t row, double weight, linear_work *work) {
    const size_t height = plate->form.height;
    double *u = work->multiplier;
    for (size_t i = 0; i < height; i++) {
        u[i] = fg_dot(height, work->precision + i * height, work->residual);
    }
    for (size_t i = 0; i < height; i++) {
        for (size_t j = 0; j < height; j++) {
            work->complement[i * height + j] =
                weight * (work->precision[i * height + j] + (weight - 1) * u[i] * u[j]);
        }
    }
    fg_scale(height, weight, u);
    fg_known_row_adjoints(plate, row,
                          &(fg_linear_posterior){.multiplier = u, .complement = work->complement});
}

static double score_linear(const fg_plate *plate, size_t row, double weight, linear_work *work) {
    const fg_form *form = &plate->form;
    const size_t height = form->height;
    if (work->cov != fg_row(form->cov, row)) {
        whiten(height, fg_row(form->cov, row), fg_wants_adjoints(form), work);
    }
    const size_t rank = work->whitening.rank;
    fg_find_residual(&plate->batch, &plate->form, row, work->residual, work->magnitude);
    for (size_t i = 0; i < height; i++) {
        work->white[i] = fg_dot(height, work->transform + i * height, work->residual);
    }
    if (!hard_rows_hold(height, work)) {
        return -INFINITY;
    }
    if (fg_wants_adjoints(form)) {
        add_adjoints(plate, row, weight, work);
    }
    return work->whitening.log_det -
           0.5 * ((double)rank * FG_LOG_TWO_PI + fg_dot(rank, work->white, work->white));
}

static linear_work linear_work_new(fg_isa isa, fg_arena *arena, size_t height) {
    return (linear_work){.kernels = FG_KERNELS_FOR(fg_blocks, isa),
                         .transform = FG_TAKE(arena, double, height *height),
                         .precision = FG_TAKE(arena, double, height *height),
                         .complement = FG_TAKE(arena, double, height *height),
                         .residual = FG_TAKE(arena, double, height),
                         .magnitude = FG_TAKE(arena, double, height),
                         .white = FG_TAKE(arena, double, height),
                         .multiplier = FG_TAKE(arena, double, height)};
}

static fg_status score_one_by_one(fg_context *context, const fg_plate *plate, size_t first,
                                  size_t count, fg_arena *scratch, fg_scores *scores) {
    linear_work work = linear_work_new(context->isa, scratch, plate->form.height);
    FG_TRY(scratch->status);
    const double height = (double)plate->form.height;
    const double each = 15 + height * height * (plate->form.cov.stride > 0 ? height : 3);
    for (size_t row = first; row < first + count; row++) {
        FG_TRY((row - first) % BLOCK == 0
                   ? fg_spend(context, each * (double)fg_min_size(BLOCK, first + count - row))
                   : FG_OK);
        const double weight = scores->weights ? scores->weights[row] : 1;
        const double value = score_linear(plate, row, weight, &work);
        scores->is_singular |= work.whitening.rank < plate->form.height;
        if (!add_score(scores, row, value)) {
            break;
        }
    }
    return FG_OK;
}

static fg_status score_linear_rows(fg_context *context, const fg_plate *plate, size_t first,
                                   size_t count, fg_arena *scratch, fg_scores *scores) {
    const bool is_scalar = plate->form.height == 1;
    if (count >= FG_FEWEST_ALIKE && !scores->weights && !scores->log_density &&
        (!is_scalar || fg_wants_adjoints(&plate->form))) {
        const fg_piece piece = {.plate = plate, .state = -1, .next = -1, .leaf = -1};
        const fg_status status =
            fg_solve_alike(context, NULL, &piece, 1, first, count, scratch, &scores->sum);
        scores->impossible_row = first;
        if (status != FG_DECLINED) {
            return status;
        }
    }
    while (is_scalar && count > 0) {
        const size_t rows = fg_min_size(FG_SCALAR_ROWS, count);
        FG_TRY(fg_spend(context, 5 * (double)rows));
        if (!fg_score_scalar_rows(context->isa, plate, first, rows, scores)) {
            break;
        }
        first += rows;
        count -= rows;
    }
    return count > 0 ? score_one_by_one(context, plate, first, count, scratch, scores) : FG_OK;
}

fg_status fg_score_known(fg_context *context, const fg_plate *plate, size_t first, size_t count,
                         fg_scores *scores) {
    if (plate->form.kind != FG_FORM_LINEAR) {
        return is_list_of_logs(&plate->form)
                   ? score_list(context, &plate->form, first, count, scores)
                   : score_tables(context, plate, first, count, scores);
    }
    fg_arena scratch;
    fg_arena_init(&scratch, context);
    const fg_status status = score_linear_rows(context, plate, first, count, &scratch, scores);
    fg_arena_free(&scratch);
    return status;
}

/* Rows of a plate that has no form, as it is long or for its other rows, are lowered here. */

static fg_status score_stretch(void *user, const fg_stretch *stretch) {
    fg_scores *total = (fg_scores *)user + stretch->branch;
    fg_scores scores = {0};
    fg_plate part;
    if (total->sum == -INFINITY) {
        return FG_OK;
    }
    FG_TRY(fg_lower_batch(stretch->context, &stretch->batch, stretch->scratch, &part));
    FG_TRY(fg_wants_gradient(&part.batch) ? fg_make_adjoints(stretch->scratch, &part) : FG_OK);
    FG_TRY(fg_score_known(stretch->context, &part, 0, part.batch.count, &scores));
    total->sum += scores.sum;
    total->impossible_row = stretch->first + scores.impossible_row;
    total->is_singular |= scores.is_singular;
    return fg_pull_back(stretch->context, &part, stretch->scratch);
}

static fg_status score_apart(const fg_problem *problem, const fg_plate *plate, size_t first,
                             size_t count, fg_scores *scores) {
    fg_scores totals[FG_BRANCHES] = {0};
    fg_batch rows;
    FG_TRY(fg_rows_of(&plate->batch, first, count, problem->arena, &rows));
    for (int i = 0; i < rows.factor->argument_count; i++) {
        rows.operands[i].known = true;
    }
    const fg_status status = fg_for_stretches(problem->context, &rows, score_stretch, totals);
    if (status == FG_INVALID) { /* again and in one piece, for the error to have the right row */
        fg_plate unused;
        FG_TRY(fg_lower_batch(problem->context, &rows, problem->arena, &unused));
    }
    for (size_t b = 0; b < FG_BRANCHES && scores->sum != -INFINITY; b++) {
        scores->sum += totals[b].sum;
        scores->impossible_row = first + totals[b].impossible_row;
        scores->is_singular |= totals[b].is_singular;
    }
    return status;
}

fg_status fg_score_rows(const fg_problem *problem, fg_plate *plate, size_t first, size_t count,
                        fg_outcome *outcome) {
    fg_scores scores = {0};
    if (plate->form.kind == FG_FORM_NONE) {
        FG_TRY(score_apart(problem, plate, first, count, &scores));
        plate->energy -= scores.sum;
    } else {
        FG_TRY(fg_score_known(problem->context, plate, first, count, &scores));
    }
    if (scores.sum == -INFINITY) {
        return fg_impossible(problem, plate, scores.impossible_row);
    }
    outcome->log_z += scores.sum;
    if (scores.is_singular && !outcome->undefined) {
        outcome->undefined = fg_arena_printf(problem->arena,
                                             "factor \"%s\" is a hard constraint that the data "
                                             "already satisfies, so its density is infinite",
                                             plate->batch.factor->name);
    }
    return problem->arena->status;
}
