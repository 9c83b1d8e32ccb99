/* Ward's clustering of weighted Gaussians. The next two to be joined are those with the least
 *
 *     cost = a b / (a + b) J,
 *
 * where a and b are their masses, and J is the symmetric divergence between them. That is the
 * change in natural parameters times the change in moments, so a cluster is stood for by the mean
 * of each, and nothing is factorised here. It takes time in the square of a group's size. */
#ifndef FG_INFER_MIXED_SUM_WARD_H
#define FG_INFER_MIXED_SUM_WARD_H

#include <stddef.h>

#include "math/simd.h"

typedef struct {
    uint32_t first, end; /* the places of its group: those that it may join */
    uint32_t partner;
    uint32_t found_at, changed_at; /* how many joins there had been when that was found; it grew */
} fg_cluster;

/* The cheapest join is kept for each block of this many places, so that it is soon found again. */
enum { FG_WARD_BLOCK = 64 };

static inline size_t fg_ward_blocks(size_t count) {
    return (count + FG_WARD_BLOCK - 1) / FG_WARD_BLOCK;
}

/* Everything is by place. Arrays of numbers are `stride` long, which leaves FG_MAX_WIDTH zeros. */
typedef struct {
    size_t count, stride, feature_count;
    double *natural, *moments; /* by feature, then place */
    double *masses;            /* zero once a cluster has gone into another */
    double *least;             /* scratch: the cost of joining the partner */
    double *block_least;       /* scratch, by block: the least of those */
    uint32_t *cheapest;        /* and its place */
    fg_cluster *clusters;      /* zero but for their groups */
    uint32_t *sets;            /* base/sets.h: the result */
} fg_clustering;

typedef struct {
    /* Joins until `most` are left, if it can, and then while the cost is under `harmless`. */
    void (*agglomerate)(const fg_clustering *clustering, size_t most, double harmless);
} fg_ward_kernels;

FG_KERNELS_DECLARE(fg_ward_kernels, fg_ward);

#endif
