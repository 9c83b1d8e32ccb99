/* The half of the Gaussian algebra that reads terms. Each call is the one in algebra.h. */
#ifndef FG_INFER_BP_GAUSSIAN_TERMS_H
#define FG_INFER_BP_GAUSSIAN_TERMS_H

#include "infer/bp/gaussian/equations.h"
#include "infer/bp/gaussian/whitening.h"

typedef struct {
    const fg_component *component;
    fg_whitener whitener;

    /* Scratch for one node. */
    fg_system node_system;
    double *solution, *mean, *cov;

    /* Scratch for one term. */
    fg_system *halves; /* by depth */
    struct fg_term_scratch *scratch;
} fg_gaussian_terms;

fg_status fg_gaussian_open(const fg_component *component, const double *exponents, fg_arena *arena,
                           void **opened);
fg_status fg_gaussian_keep(void *opened, fg_arena *arena);
double fg_gaussian_work(const fg_component *component, uint32_t term);
bool fg_gaussian_send(void *opened, uint32_t term, const double *cavities, double *messages);
double fg_gaussian_weigh_term(void *opened, uint32_t term, const double *cavities);
void fg_gaussian_give_adjoints(void *opened, uint32_t term, const double *cavities);

/* For a term with two edges: the regression of the node at edge `ahead` (0 or 1), which has this
 * cavity, on the other. With n unknowns in all, `scratch` has n (n + 2). */
void fg_gaussian_transfer(void *opened, uint32_t term, bool ahead, const double *cavity,
                          double *scratch, double *matrix);

#endif
