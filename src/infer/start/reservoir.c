#include "infer/start/reservoir.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "math/dense.h"

enum {
    SAMPLE_ROWS = 1024,
    MANY_ROWS = 16 * SAMPLE_ROWS,
    READ_NUMBERS = 4096, /* of data, at a time */
};

static const double WILD = 4;       /* standard deviations */
static const double DWARFED = 1e-4; /* a share of the variance */

/* The chance of row n is k / n for a sample of k, which changes so slowly that the wait for the
 * next can be drawn as a geometric one.
 */
fg_status fg_offer_rows(fg_sampler *sampler, const double *rows, size_t count, size_t size,
                        fg_reservoir *into) {
    into->sample.size = size;
    FG_TRY(fg_spend(sampler->context, (double)count * (5 + (double)size)));
    for (const double *row = rows; row < rows + count * size; row += size) {
        if (isnan(row[0]) && fg_count_nan(size, row) == size) {
            continue;
        }
        size_t place = into->offered++;
        if (into->passing > 0) {
            into->passing--;
            continue;
        }
        if (place < SAMPLE_ROWS) {
            into->rows = fg_arena_grow(sampler->arena, into->rows, &into->capacity, place + 1,
                                       size * sizeof *row);
            FG_TRY(sampler->arena->status);
        } else {
            const double rate = -log1p(-SAMPLE_ROWS / ((double)into->offered + 1));
            into->passing = (size_t)(-log(1 - fg_random_uniform(&sampler->random)) / rate);
            place = fg_random_below(&sampler->random, SAMPLE_ROWS);
        }
        memcpy(into->rows + place * size, row, size * sizeof *row);
    }
    return FG_OK;
}

/* Fills an empty reservoir with a row from each of as many equal stretches. That gives each row the
 * same chance too, and reads only those that are kept. If it meets a gap, it is left empty. */
static fg_status pick_rows(fg_sampler *sampler, const fg_graph *graph, const fg_variable *variable,
                           fg_reservoir *into) {
    const size_t size = into->sample.size = variable->size;
    FG_TRY(fg_spend(sampler->context, (double)(SAMPLE_ROWS * (20 + size))));
    into->rows = fg_arena_grow(sampler->arena, into->rows, &into->capacity, SAMPLE_ROWS,
                               size * sizeof *into->rows);
    FG_TRY(sampler->arena->status);
    for (size_t i = 0; i < SAMPLE_ROWS; i++) {
        const size_t first = i * variable->count / SAMPLE_ROWS;
        const size_t end = (i + 1) * variable->count / SAMPLE_ROWS;
        fg_read_data(graph, variable->id, first + fg_random_below(&sampler->random, end - first), 1,
                     into->rows + i * size);
    }
    into->offered = fg_count_nan(SAMPLE_ROWS * size, into->rows) == 0 ? variable->count : 0;
    return FG_OK;
}

fg_status fg_offer_data(fg_sampler *sampler, const fg_graph *graph, const fg_variable *variable,
                        fg_arena *scratch, fg_reservoir *into) {
    if (into->offered == 0 && variable->count >= MANY_ROWS) {
        FG_TRY(pick_rows(sampler, graph, variable, into));
        if (into->offered > 0) {
            return FG_OK;
        }
    }
    const size_t run = fg_min_size(variable->count, 1 + READ_NUMBERS / variable->size);
    double *rows = FG_TAKE(scratch, double, run * variable->size);
    FG_TRY(scratch->status);
    for (size_t first = 0; first < variable->count; first += run) {
        const size_t count = fg_min_size(run, variable->count - first);
        fg_read_data(graph, variable->id, first, count, rows);
        FG_TRY(fg_offer_rows(sampler, rows, count, variable->size, into));
    }
    return FG_OK;
}

typedef struct {
    double mean, variance;
} moments;

/* Of the values within `reach` of a centre. Measuring from the first of them makes the variance of
 * a constant exactly zero. */
static moments moments_near(const fg_sample *sample, size_t component, double centre,
                            double reach) {
    const double *values = sample->rows + component;
    const size_t end = sample->count * sample->size;
    double origin = 0;
    double count = 0;
    double sum = 0;
    double squares = 0;
    for (size_t i = 0; i < end; i += sample->size) {
        if (fabs(values[i] - centre) <= reach) {
            origin = count++ == 0 ? values[i] : origin;
            sum += values[i] - origin;
            squares += (values[i] - origin) * (values[i] - origin);
        }
    }
    const double offset = count > 0 ? sum / count : 0;
    return (moments){origin + offset, squares > 0 ? squares / count - offset * offset : 0};
}

/* A few wild values that dwarf the rest do not set the scale. A component that never varies takes
 * its square for a variance, or failing that 1. */
static void find_moments(const fg_sample *sample, size_t component, double *mean,
                         double *variance) {
    const moments all = moments_near(sample, component, 0, INFINITY);
    const moments tame = moments_near(sample, component, all.mean, WILD * sqrt(all.variance));
    const moments kept = tame.variance > 0 && tame.variance < DWARFED * all.variance ? tame : all;
    *mean = kept.mean;
    *variance = kept.variance > 0 ? kept.variance : kept.mean * kept.mean;
    *variance = isnormal(*variance) ? *variance : 1;
}

fg_status fg_read_reservoir(const fg_sampler *sampler, fg_reservoir *from,
                            const fg_sample **sample) {
    *sample = from && from->offered > 0 ? &from->sample : NULL;
    if (!*sample || from->sample.mean) {
        return FG_OK;
    }
    const size_t size = from->sample.size;
    from->sample.rows = from->rows;
    from->sample.count = fg_min_size(from->offered, SAMPLE_ROWS);
    FG_TRY(fg_spend(sampler->context, 5 * (double)(size * from->sample.count)));
    double *both = FG_TAKE(sampler->arena, double, 2 * size);
    FG_TRY(sampler->arena->status);
    for (size_t i = 0; i < size; i++) {
        find_moments(&from->sample, i, &both[i], &both[size + i]);
    }
    from->sample.mean = both;
    from->sample.variance = both + size;
    return FG_OK;
}
