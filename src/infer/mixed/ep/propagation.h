/* Expectation propagation for models with many switches that are no chain. It is smooth in the
 * parameters, so it gives their log Z and gradients; but it sees only one explanation of the data.
 *
 * Each switched relation stands as a site (site.h) in one sparse Gaussian system, and as a table on
 * one junction tree, and both sides are solved exactly in every sweep. A table weighs each case
 * against what the rest of the model predicts. Mean field would weigh it against a belief that the
 * relation has itself shaped, which locks in the first guess. */
#ifndef FG_INFER_MIXED_EP_PROPAGATION_H
#define FG_INFER_MIXED_EP_PROPAGATION_H

#include "infer/mixed/relations.h"

/* For a model whose relations have been read. Gives nothing to the component, and writes the
 * switches' likeliest states, by node. */
fg_status fg_propagate_switches(const fg_mixed *model, uint32_t *likeliest, double *log_z);

#endif
