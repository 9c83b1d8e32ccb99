/* Seeded random linear chains, built directly as components, and their exact answers. */
#ifndef TESTS_UNIT_RANDOM_CHAIN_H
#define TESTS_UNIT_RANDOM_CHAIN_H

#include <stdint.h>

#include "infer/solver.h"

typedef struct {
    uint64_t seed;
    size_t steps, size;
    size_t height, sensors; /* the readings' size, and how many plates of them run side by side */
    double prior;           /* the scale of its covariance; infinite for none */
    double process, noise;  /* likewise, for links and readings */
    double decay;           /* about the size of the transition's eigenvalues; 0: a random walk */
    double missing;         /* the chance of each number */
    double clamped;         /* the chance that a number of the state is known */
    size_t gap_first, gap_end; /* steps with no readings at all */
    size_t piece_rows;         /* cuts the plates into pieces so long; 0 leaves them whole */
    bool singular;             /* the process noise has rank one */
    bool sparse;     /* the transition is zero but in its first row and below its diagonal */
    bool direct;     /* each reading is one component, with noise of its own */
    bool varying;    /* matrices and offsets differ from row to row */
    bool controlled; /* each plate has a known port too */
    bool undirected; /* the links have no child */
    bool adjoints;
} chain_recipe;

/* State 0 is the chain's, and the others are leaves. All marginals are wanted. */
fg_component random_chain(chain_recipe recipe);

/* Does all that a solver would, by dense algebra in quadruple precision. Returns log Z. */
double solve_densely(const fg_component *component);

#endif
