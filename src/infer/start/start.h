/* Where a parameter starts if nobody has said, and how large its numbers are likely to be. */
#ifndef FG_INFER_START_START_H
#define FG_INFER_START_START_H

#include "infer/start/survey.h"

/* The seed of the start that a graph shows before it is trained. */
enum { FG_DEFAULT_SEED = 0 };

/* Fills in the whole variable, with values that suit the channel that reads it: scaled to the data
 * nearby, and distinct across states. They depend on the survey and the seed alone. A `bold` start
 * strays further from the most promising one, as a restart should. */
fg_status fg_start(fg_context *context, fg_survey *survey, const fg_variable *variable,
                   uint64_t seed, bool bold, double *values);

/* fg_start with a survey of its own, for a single parameter. */
fg_status fg_default_start(fg_context *context, const fg_graph *graph, const fg_variable *variable,
                           uint64_t seed, double *values);

/* A typical size for each of the variable's numbers, above zero. For a variance it is that of the
 * data, and for a precision the inverse. */
fg_status fg_typical_sizes(fg_survey *survey, const fg_variable *variable, double *sizes);

#endif
