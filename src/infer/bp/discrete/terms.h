/* The half of the discrete algebra that reads terms. Each call is the one in algebra.h. */
#ifndef FG_INFER_BP_DISCRETE_TERMS_H
#define FG_INFER_BP_DISCRETE_TERMS_H

#include "infer/component.h"

/* A form's table for one row, raised to a term's exponent. */
typedef struct {
    const double *values; /* it over exp(log_scale), or NULL if that spans too wide a range */
    double log_scale;
    double least; /* of the values that are not zero, or 1 if that is less */
} fg_term_weights;

typedef struct {
    const fg_component *component;
    const fg_network *network;
    const double *exponents; /* by term, or NULL */
    bool maximise; /* messages take the best entry and not the sum, as the query is for the best */

    fg_term_weights *kept; /* by term, or NULL */
    fg_term_weights last;  /* that were read, from ... */
    const fg_form *last_form;
    const double *last_source;
    double last_exponent;

    double *entries;  /* room for one table */
    size_t *strides;  /* ... for one term's edges */
    double *in, *out; /* ... for its cavities and messages */
} fg_discrete_terms;

fg_status fg_discrete_open(const fg_component *component, const double *exponents, fg_arena *arena,
                           void **opened);
fg_status fg_discrete_keep(void *opened, fg_arena *arena);
double fg_discrete_work(const fg_component *component, uint32_t term);
bool fg_discrete_send(void *self, uint32_t term, const double *cavities, double *messages);
double fg_discrete_weigh_term(void *opened, uint32_t term, const double *cavities);
void fg_discrete_give_adjoints(void *opened, uint32_t term, const double *cavities);

#endif
