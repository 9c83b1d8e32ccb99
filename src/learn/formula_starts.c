#include "learn/formula_starts.h"

#include <math.h>

#include "base/memory.h"

static const double SHRINK = 0.125; /* exact, so that it can be taken back */
enum { MOST_SHRINKS = 16, MOST_INTERCEPTS = 8 };

/* The numbers that may be moved, in the order in which factors first read them. */
typedef struct {
    size_t count;
    size_t *places; /* in the space */
    bool *is_real;  /* with no bound, and so may be shrunk */
    double *default_values;
} lineup;

static bool is_open(const fg_parameter_block *block) {
    const fg_domain domain = block->variable->domain;
    return !block->parameter->value && (domain == FG_REAL || domain == FG_POSITIVE);
}

static void add_block(const fg_run *run, const fg_parameter_block *block, lineup *line) {
    for (size_t i = block->first; i < block->first + block->size; i++) {
        if (!run->objective->space.frozen[i]) {
            line->places[line->count] = i;
            line->is_real[line->count] = block->is_plain;
            line->default_values[line->count++] = run->point.values[i];
        }
    }
}

static fg_status line_up(const fg_run *run, fg_arena *arena, lineup *line) {
    const fg_graph *graph = run->objective->graphs.whole;
    const fg_space *space = &run->objective->space;
    bool *is_listed = FG_ZEROS(arena, bool, space->block_count);
    *line = (lineup){0, FG_TAKE(arena, size_t, space->size), FG_TAKE(arena, bool, space->size),
                     FG_TAKE(arena, double, space->size)};
    FG_TRY(arena->status);
    for (size_t id = 0; id < fg_factor_slots(graph); id++) {
        const fg_factor *factor = fg_factor_at(graph, id);
        for (int i = 0; factor && i < factor->argument_count; i++) {
            const fg_argument *argument = &factor->arguments[i];
            const fg_parameter_block *block =
                argument->in_formula && argument->source == FG_FROM_VARIABLE
                    ? space->block_of[argument->reference.variable]
                    : NULL;
            if (block && block->in_formula && is_open(block) && !is_listed[block - space->blocks]) {
                is_listed[block - space->blocks] = true;
                add_block(run, block, line);
            }
        }
    }
    return FG_OK;
}

static void place(const fg_run *run, size_t i, double value) {
    run->point.values[i] = run->state.stored[i] = value;
}

static void scale(const fg_run *run, const lineup *line, double by) {
    for (size_t k = 0; k < line->count; k++) {
        const size_t i = line->places[k];
        place(run, i, run->point.values[i] * (line->is_real[k] ? by : 1));
    }
}

/* Until the objective is finite, and for `train` until that no longer halves it. *fits if it was
 * finite from the first. */
static fg_status shrink(fg_run *run, const lineup *line, bool *fits) {
    const unsigned wanted = fg_on_batches(run->objective) ? FG_ON_BATCH : 0;
    FG_TRY(fg_evaluate(run->objective, wanted, &run->point));
    *fits = isfinite(run->point.objective);
    for (int i = 0; i < MOST_SHRINKS; i++) {
        const double before = run->point.objective;
        if (isfinite(before) && run->options->tolerance == 0) {
            break;
        }
        scale(run, line, SHRINK);
        FG_TRY(fg_evaluate(run->objective, wanted, &run->point));
        if (isfinite(before) && !(before - run->point.objective > fabs(run->point.objective) + 1)) {
            scale(run, line, 1 / SHRINK);
            run->point.objective = before;
            break;
        }
    }
    return FG_OK;
}

typedef enum { AS_DRAWN, RISING, FALLING } arrangement;

/* A line runs from 0 to 1, where any of these numbers may be. */
static void arrange(const fg_run *run, const lineup *line, arrangement how) {
    for (size_t k = 0; k < line->count; k++) {
        const double share = (double)(k + 1) / (double)(line->count + 1);
        place(run, line->places[k],
              how == AS_DRAWN ? line->default_values[k]
              : how == RISING ? share
                              : 1 - share);
    }
}

static void shift(const fg_run *run, const fg_parameter_block *block, double by) {
    for (size_t i = block->first; i < block->first + block->size; i++) {
        place(run, i, run->point.values[i] + by);
    }
}

/* Moves all of an array's numbers up together, if that lowers the objective. */
static fg_status lift(fg_run *run, const fg_parameter_block *block) {
    static const double heights[] = {1, 0.25};
    const double before = run->point.objective;
    for (size_t i = 0; i < FG_LENGTH(heights); i++) {
        shift(run, block, heights[i]);
        FG_TRY(fg_evaluate(run->objective, 0, &run->point));
        if (run->point.objective < before) {
            return FG_OK;
        }
        shift(run, block, -heights[i]);
    }
    run->point.objective = before;
    return FG_OK;
}

static fg_status lift_arrays(fg_run *run) {
    const bool may_lift = run->options->tolerance > 0 && !fg_on_batches(run->objective);
    FG_EACH_BLOCK(block, &run->objective->space) {
        if (may_lift && block->is_by_row && block->variable->size == 1 && block->is_plain &&
            is_open(block)) {
            FG_TRY(lift(run, block));
        }
    }
    return FG_OK;
}

static fg_status try_arrangement(fg_run *run, const lineup *line, arrangement how, bool *fits) {
    arrange(run, line, how);
    return shrink(run, line, fits);
}

/* Holds each of the few numbers at the ends of the line away from zero, while the others shrink. */
static fg_status find_intercept(fg_run *run, const lineup *line) {
    const size_t tries = 2 * fg_min_size(line->count, MOST_INTERCEPTS);
    for (size_t i = 0; i < tries; i++) {
        const size_t k = i / 2 % 2 ? i / 4 : line->count - 1 - i / 4;
        if (!line->is_real[k]) {
            continue;
        }
        bool fits;
        arrange(run, line, AS_DRAWN);
        place(run, line->places[k], i % 2 ? -0.5 : 0.5);
        line->is_real[k] = false;
        FG_TRY(shrink(run, line, &fits));
        line->is_real[k] = true;
        if (isfinite(run->point.objective)) {
            return FG_OK;
        }
    }
    arrange(run, line, AS_DRAWN);
    return FG_OK;
}

/* Numbers that are out of order may seem to do once shrinking has made them all but equal. So where
 * the drawn ones do not fit as they are, the best arrangement is taken. */
static fg_status adjust(fg_run *run, fg_arena *scratch) {
    lineup line;
    FG_TRY(line_up(run, scratch, &line));
    bool fits = true;
    FG_TRY(line.count > 0 ? try_arrangement(run, &line, AS_DRAWN, &fits) : FG_OK);
    if (!fits) {
        arrangement best = AS_DRAWN;
        double lowest = run->point.objective;
        for (arrangement how = RISING; how <= FALLING; how++) {
            FG_TRY(try_arrangement(run, &line, how, &fits));
            best = run->point.objective < lowest ? how : best;
            lowest = fmin(lowest, run->point.objective);
        }
        if (isinf(lowest)) {
            return find_intercept(run, &line);
        }
        FG_TRY(try_arrangement(run, &line, best, &fits));
    }
    return lift_arrays(run);
}

fg_status fg_adjust_formula_starts(fg_run *run) {
    bool any = false;
    FG_EACH_BLOCK(block, &run->objective->space) {
        any |= block->in_formula && is_open(block);
    }
    if (!any) {
        return FG_OK;
    }
    fg_arena scratch;
    fg_arena_init(&scratch, run->objective->context);
    const fg_status status = adjust(run, &scratch);
    fg_arena_free(&scratch);
    return status;
}
