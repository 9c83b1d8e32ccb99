/* A run of discrete nodes that one table links in a row, put to the forward-backward solver. That
 * is many times quicker than a junction tree. */
#ifndef FG_INFER_VMP_RUN_H
#define FG_INFER_VMP_RUN_H

#include "infer/component.h"

typedef struct {
    size_t length, states;
    size_t entry;       /* of the first node; the others' follow it */
    fg_table_view link; /* states x states */
    bool is_reversed;   /* the later node is the table's first axis */
    uint32_t term;      /* the first link */
    bool has_form;      /* so its counts are its plate's adjoints */
} fg_markov_run;

/* Writes the run's marginals, given its fields, adds to the link's counts, and adds to *log_z. */
fg_status fg_solve_run(const fg_component *component, const fg_markov_run *run,
                       const double *fields, double *probs, double *log_z);

#endif
