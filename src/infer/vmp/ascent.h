/* Coordinate ascent on the bound: each sweep gives the real nodes, then each parameter, then the
 * discrete nodes their best belief given the others, so the bound never falls. */
#ifndef FG_INFER_VMP_ASCENT_H
#define FG_INFER_VMP_ASCENT_H

#include "infer/vmp/relations.h"
#include "infer/vmp/tables.h"

/* A shared object (base/memory.h) that borrows from the component's problem, so is never cached. */
typedef struct {
    fg_arena arena;
    fg_component component;
    fg_vmp_model model;
    fg_reals reals;
    fg_states states;
    fg_tally *tallies;
    double work; /* of one sweep */
    double bound;
    struct fg_history *history;
} fg_vmp;

/* FG_DECLINED unless the component is conjugate. The caller releases *made, whatever the outcome.
 */
fg_status fg_vmp_new(const fg_component *component, fg_vmp **made);

/* The first and the last step of a sweep. `gives` is as in reals.h and states.h. Unless `imposed`
 * is NULL it is added to the fields, in place of what the switched relations would add. */
fg_status fg_vmp_update_reals(fg_vmp *vmp, bool gives);
fg_status fg_vmp_update_states(fg_vmp *vmp, const double *imposed, bool gives);

/* The first half of the middle one: what the pools and the tables tell the parameters. */
void fg_vmp_gather(const fg_vmp *vmp);

/* Sweeps from where the belief stands, and fills in the outcome's bound and convergence. */
fg_status fg_vmp_ascend(fg_vmp *vmp, size_t most_sweeps, double tolerance, bool reports,
                        fg_outcome *outcome);

#endif
