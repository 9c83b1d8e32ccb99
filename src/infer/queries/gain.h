/* Mutual information, from a candidate's belief in each scenario: the mean divergence of those
 * beliefs from their mixture. */
#ifndef FG_INFER_QUERIES_GAIN_H
#define FG_INFER_QUERIES_GAIN_H

#include "infer/queries/readings.h"
#include "infer/queries/scenarios.h"

typedef struct {
    double value, standard_error;
} fg_gain;

fg_status fg_discrete_gain(fg_context *context, const fg_scenarios *scenarios,
                           const fg_forecasts *forecasts, fg_arena *scratch, fg_gain *gain);

/* Standard normal vectors, the same for every candidate so that their gains compare well. Those of
 * a scenario are stratified in their first component. */
typedef struct {
    size_t per_scenario, size;
    const double *numbers;
} fg_shared_normals;

fg_status fg_draw_noise(fg_context *context, const fg_scenarios *scenarios, size_t size,
                        uint64_t seed, fg_arena *arena, fg_shared_normals *noise);

/* For a continuous candidate, from simulated readings. It cannot pass the weights' entropy. */
fg_status fg_simulated_gain(fg_context *context, const fg_scenarios *scenarios,
                            const fg_forecasts *forecasts, const fg_shared_normals *noise,
                            fg_arena *scratch, fg_gain *gain);

/* In a Gaussian model, from the candidate's covariance before and after the rest is known. */
fg_status fg_gaussian_gain(size_t size, const double *before, const double *after,
                           fg_arena *scratch, fg_gain *gain);

#endif
