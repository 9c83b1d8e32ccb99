#include "infer/start/centres.h"

#include <math.h>
#include <string.h>

#include "math/dense.h"

enum { ROUNDS = 10 };

typedef struct {
    size_t size, count, wanted;
    double *points;    /* count x size, standardised, with gaps at the mean */
    double *distances; /* squared, from each point to its nearest centre */
    double *centres;   /* wanted x size */
    double *sums;      /* wanted x (size + 1): of each centre's points, and then their number */
} clustering;

static double distance(size_t size, const double *a, const double *b) {
    double sum = 0;
    for (size_t i = 0; i < size; i++) {
        sum += (a[i] - b[i]) * (a[i] - b[i]);
    }
    return sum;
}

/* Each centre is a point, drawn in proportion to its squared distance from those before. */
static void scatter(clustering *c, fg_random *random) {
    fg_fill(c->count, 1, c->distances);
    double total = (double)c->count;
    for (size_t k = 0; k < c->wanted; k++) {
        size_t chosen = 0;
        double left = total * fg_random_uniform(random);
        while (chosen + 1 < c->count && (left -= c->distances[chosen]) > 0) {
            chosen++;
        }
        double *centre = c->centres + k * c->size;
        memcpy(centre, c->points + chosen * c->size, c->size * sizeof *centre);
        total = 0;
        for (size_t i = 0; i < c->count; i++) {
            const double to_this = distance(c->size, c->points + i * c->size, centre);
            c->distances[i] = k == 0 ? to_this : fmin(c->distances[i], to_this);
            total += c->distances[i];
        }
    }
}

/* Moves each centre to the mean of its points. Returns the sum of squared distances before. */
static double settle(clustering *c) {
    const size_t width = c->size + 1;
    fg_fill(c->wanted * width, 0, c->sums);
    double total = 0;
    for (const double *point = c->points; point < c->points + c->count * c->size;
         point += c->size) {
        size_t nearest = 0;
        double least = INFINITY;
        for (size_t k = 0; k < c->wanted; k++) {
            const double to_this = distance(c->size, point, c->centres + k * c->size);
            nearest = to_this < least ? k : nearest;
            least = to_this < least ? to_this : least;
        }
        fg_axpy(c->size, 1, point, c->sums + nearest * width);
        c->sums[nearest * width + c->size]++;
        total += least;
    }
    for (size_t k = 0; k < c->wanted; k++) {
        const double *sum = c->sums + k * width;
        for (size_t i = 0; i < c->size && sum[c->size] > 0; i++) {
            c->centres[k * c->size + i] = sum[i] / sum[c->size];
        }
    }
    return total;
}

fg_status fg_find_centres(fg_context *context, const fg_sample *sample, size_t count, int tries,
                          fg_random *random, fg_arena *scratch, double *centres) {
    const size_t size = sample->size;
    clustering c = {.size = size,
                    .count = sample->count,
                    .wanted = count,
                    .points = FG_TAKE(scratch, double, sample->count *size),
                    .distances = FG_TAKE(scratch, double, sample->count),
                    .centres = FG_TAKE(scratch, double, count *size),
                    .sums = FG_TAKE(scratch, double, count *(size + 1))};
    FG_TRY(scratch->status);
    for (size_t i = 0; i < c.count * size; i++) {
        const double score =
            (sample->rows[i] - sample->mean[i % size]) / sqrt(sample->variance[i % size]);
        c.points[i] = isnan(score) ? 0 : score;
    }

    double tightest = INFINITY;
    for (int try = 0; try < tries; try++) {
        double spread = 0;
        scatter(&c, random);
        for (int round = 0; round < ROUNDS; round++) {
            FG_TRY(fg_spend(context, (double)c.count * (double)(count * (size + 2))));
            spread = settle(&c);
        }
        if (try == 0 || spread < tightest) {
            tightest = spread;
            memcpy(centres, c.centres, count * size * sizeof *centres);
        }
    }
    for (size_t i = 0; i < count * size; i++) {
        centres[i] = sample->mean[i % size] + centres[i] * sqrt(sample->variance[i % size]);
    }
    return FG_OK;
}
