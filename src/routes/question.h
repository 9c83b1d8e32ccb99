/* From a request's arguments to the engine's query. */
#ifndef ROUTES_QUESTION_H
#define ROUTES_QUESTION_H

#include "factord/learn.h"
#include "service/call.h"

/* The fields that question_read_method reads, for a route's list of those it knows. */
#define METHOD_FIELDS "method", "schedule", "damping", "tolerance", "max_sweeps"

enum { MAX_SWEEPS = 1000000000, MAX_QUANTILES = 1000 };

typedef struct {
    fg_query query;
    const char *const *keys; /* of the beliefs in the reply; NULL if none were asked for */
    bool packed;             /* the beliefs of single discrete elements go in one array */
    bool by_index; /* some belief was asked for by `var` and `index`, so its key lacks the latter */
} question;

/* Asks for the free energy alone. */
question question_default(void);

/* Reads the references in that field, on the call's revision. If it is absent, asks for every
 * variable where `all` is set, and else for none. */
fg_status question_read_beliefs(call *self, const fg_value *input, const char *field, bool all,
                                question *asked);

/* Reads a field that must be there, on the call's revision, keeping its order and its repeats. */
fg_status question_read_references(call *self, const fg_value *input, const char *field,
                                   const fg_reference **references, size_t *count);

/* Reads those of METHOD_FIELDS that are given. */
fg_status question_read_method(fg_error *error, const fg_value *input, fg_method *method,
                               fg_sweep_options *sweeps);

/* Likewise for a training, with `steps`, `batch`, `seed` and `parameters`. `tolerance` is then the
 * training's, and not that of its sweeps. */
fg_status question_read_training(fg_error *error, const fg_value *input, fg_train_options *options);

/* Puts private data, unless that is NULL, into the call's own copy of the graph. */
fg_status question_suppose(call *self, const fg_value *data);

/* Reads `seed`, if it is given. */
fg_status question_read_seed(fg_error *error, const fg_value *input, uint64_t *seed);

/* Reads the method, `seed`, `quantiles`, and the beliefs in that field: without it, all of them. */
fg_status question_read(call *self, const fg_value *input, const char *field, question *asked);

#endif
