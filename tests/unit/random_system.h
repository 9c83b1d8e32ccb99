/* Random sparse linear-Gaussian systems, each with its posterior by dense algebra. */
#ifndef TESTS_UNIT_RANDOM_SYSTEM_H
#define TESTS_UNIT_RANDOM_SYSTEM_H

#include "base/random.h"
#include "dense_system.h"
#include "infer/gaussian/system.h"
#include "math/dense.h"

enum { MOST_NODES = 64, MOST_TERMS = 256, MOST_EDGES = 4, MOST_SIZE = 12 };

typedef struct {
    uint32_t most_nodes, most_size;
    uint32_t extra_copies; /* of each node's components: so all sizes share a factor */
    double stiff, hard;    /* the chances that a defining term is */
    double units; /* each unknown is given to the solver in units up to e to this power off */
} recipe;

/* Each node has a term that defines it from earlier ones, so Z exists; readings follow. */
typedef struct {
    fg_random random;
    fg_network network;
    uint32_t sizes[MOST_NODES], first_unknown[MOST_NODES + 1];
    uint32_t first_edge[MOST_TERMS + 1], edge_node[MOST_TERMS * MOST_EDGES];
    size_t first_row[MOST_TERMS + 1];
    size_t rows, unknowns;
    double *matrix, *offset, *cov, *unit;
    double *transforms[MOST_TERMS];
    fg_whitening whitenings[MOST_TERMS];

    dense_posterior truth;
    uint32_t wanted_one_in;
    _Atomic uint32_t nodes_checked;
    uint32_t terms_checked;
} model;

/* Its arrays are in the test's arena. */
void draw_model(model *m, recipe r, uint64_t seed);

/* Lists the unknowns of a term, and returns how many there are. */
size_t columns_of(const model *m, uint32_t term, size_t *columns);

fg_source_of_rows source_of(model *m);

#endif
