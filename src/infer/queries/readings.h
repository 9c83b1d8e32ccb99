/* What a candidate would read in each scenario: its forecasts, and readings simulated from them. */
#ifndef FG_INFER_QUERIES_READINGS_H
#define FG_INFER_QUERIES_READINGS_H

#include "factord/arena.h"

typedef enum {
    FG_FORECAST_PROBS,
    FG_FORECAST_COUNTS, /* a mean and a covariance, of whole numbers: see math/counts.h */
    FG_FORECAST_CURVES, /* a mean and a covariance, and then each number's quantiles at
                           fg_curve_score */
} fg_forecast_kind;

/* Of a curve of that many pieces: the standard normal value, from -4 to 4, that has the same
 * probability as one of their ends. */
static inline double fg_curve_score(size_t pieces, double end) {
    return 8 * end / (double)pieces - 4;
}

/* One candidate's belief in scenario s is at s * stride in `numbers`. */
typedef struct {
    fg_forecast_kind kind;
    size_t size;   /* states, or components */
    size_t pieces; /* of a curve: a power of two */
    size_t stride;
    const double *numbers;
} fg_forecasts;

typedef struct fg_readings {
    /* Turns standard normal noise into a reading from one scenario, and leaves its log density
     * under each scenario in the scores, up to a constant. */
    void (*simulate)(const struct fg_readings *readings, size_t scenario, const double *noise);
    double work; /* of that */
    double *scores;
    size_t count, size; /* of scenarios, and of a reading */
    const void *laws;   /* their distributions, as `simulate` needs them */
} fg_readings;

/* For forecasts of any kind but probabilities. */
fg_status fg_readings_init(fg_context *context, const fg_forecasts *forecasts, size_t count,
                           fg_arena *arena, fg_readings *readings);

#endif
