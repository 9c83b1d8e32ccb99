/* The Gaussian side of a mixed component: some of its relations as a sparse system, each standing
 * as rows that the caller sets and may change between solves. */
#ifndef FG_INFER_MIXED_SUBSYSTEM_H
#define FG_INFER_MIXED_SUBSYSTEM_H

#include "infer/gaussian/system.h"
#include "infer/mixed/switches.h"

/* Its terms and nodes have numbers of their own, which a sink's callbacks are given. */
typedef struct {
    const fg_mixed *model;
    uint32_t count;                /* of terms; those after the network's have no real nodes */
    const fg_relation **relations; /* by term */
    const fg_white_rows **rows;    /* by term */
    const uint32_t *nodes;         /* the component's */
    fg_network network;
    const fg_sparse_plan *plan;
    fg_sparse *system;
    double *spare;

    /* For fg_subsystem_solve_leniently. */
    fg_arena *arena;
    const double *sharpness;
    bool is_softened;
} fg_subsystem;

/* NULL `relations` are all the model's. Unless `as_cases`, a relation with switches will stand as
 * soft rows, no more of them than its width. Close it whatever the outcome. */
fg_status fg_subsystem_open(const fg_mixed *model, const uint32_t *relations, uint32_t count,
                            bool as_cases, fg_arena *arena, fg_subsystem *subsystem);
void fg_subsystem_close(fg_subsystem *subsystem);

/* Sets every term's rows to those of its case. `states` is by the component's node. */
void fg_subsystem_set_cases(fg_subsystem *subsystem, const uint32_t *states);

/* Of one row of any case of a term, at values that are laid out as a solution's means. */
double fg_subsystem_residual(const fg_subsystem *subsystem, uint32_t term,
                             const fg_white_rows *rows, size_t row, const double *values);

/* Both are minus infinity if hard rows contradict each other, at the impossible term; or if they
 * overflow. */
typedef struct {
    double log_z;
    double log_peak; /* of the density, unless the sink asks only for log Z */
    const double *means;
    uint32_t impossible_term;
    uint32_t redundant_term; /* has a hard row that others imply, so log_z means nothing */
} fg_subsolution;

/* Fails with FG_UNDERDETERMINED where some node is flat, as the cases then cannot be weighed. */
fg_status fg_subsystem_solve(const fg_subsystem *subsystem, const fg_sink *sink,
                             fg_subsolution *result);

/* For cases that were chosen with their hard rows softened (softening.h), and so may contradict
 * each other by as little as data is rounded. Those are fitted by least squares, and count as
 * redundant. Worse ones are impossible, but still have means. */
fg_status fg_subsystem_solve_leniently(fg_subsystem *subsystem, const fg_sink *sink,
                                       fg_subsolution *result);

/* Fails with FG_IMPOSSIBLE_DATA, for a solution whose log Z is minus infinity. */
fg_status fg_subsystem_refuse(const fg_subsystem *subsystem, const fg_subsolution *solution);

/* Leaves the outcome's Z undefined if the solution has a redundant term. */
fg_status fg_subsystem_judge(const fg_subsystem *subsystem, const fg_subsolution *solution,
                             fg_outcome *outcome);

/* realise.c. Gives the real nodes for each of the switches' draws: at random, or at the peak for
 * the best, whose logarithm is then added to *log_peak. `states` is scratch, by the component's
 * node. */
fg_status fg_subsystem_realise(fg_subsystem *subsystem, const fg_switches *switches, uint64_t seed,
                               uint32_t *states, fg_arena *scratch, double *log_peak);

#endif
