/* A survey of a graph: what reads each variable, and a sample of the data. Default starts, the
 * scales that training works in, and the floors of variances all come from it. It takes one pass
 * over the factors and the data, and lives in an arena. */
#ifndef FG_INFER_START_SURVEY_H
#define FG_INFER_START_SURVEY_H

#include "infer/start/reservoir.h"
#include "infer/start/use.h"

typedef struct fg_survey fg_survey;

/* Surveys the graph with its own data. */
fg_status fg_survey_new(fg_context *context, const fg_graph *graph, fg_arena *arena,
                        fg_survey **survey);

/* Also samples the data of another revision with the same variables. Comes before any reading. */
fg_status fg_survey_observe(fg_survey *survey, const fg_graph *revision);

/* The first argument that reads a variable. A prior on it or a `ratio` counts only if nothing else
 * does. */
fg_use fg_survey_use(const fg_survey *survey, const fg_variable *variable);

/* Where a bounded prior, or being a probability, confines a variable. Empty if nothing does. */
fg_interval fg_survey_support(const fg_survey *survey, const fg_variable *variable);

/* The sample of an argument's own values; or, if it has none and `nearby` is set, of the data that
 * factors tie it to. *sample is NULL if there is none. */
fg_status fg_survey_sample(fg_survey *survey, const fg_factor *factor, const fg_argument *argument,
                           bool nearby, const fg_sample **sample);

/* The first layer of a perceptron, as it bears on a parameter that is its weights or its biases. */
typedef struct {
    const fg_variable *weights, *biases; /* NULL for one that is not a whole parameter */
    const double *set_weights;           /* their value, or NULL */
    bool biases_are_set;
    fg_sample inputs; /* side by side, and with no rows; one without data counts as standard */
} fg_first_layer;

/* Leaves it all zero for any other parameter. */
fg_status fg_survey_first_layer(fg_survey *survey, const fg_variable *variable,
                                fg_first_layer *layer);

/* The variance that constant noise gives an inferred variable, or NaN if it is learned or none. */
double fg_survey_set_variance(const fg_survey *survey, const fg_argument *argument);

#endif
