/* The vector kernels. Any number may run at once on ranges that do not overlap.
 *
 * Nothing that underflows in them can matter. Tables, messages and local terms are at most 1, so
 * underflow takes at most 1e-308 / FG_LEAST_BELIEF = 1e-278 from a belief's entry, and 1e-228 from
 * its cavity's, beside outgoing entries of at least FG_LEAST_SUM x the least message = 1e-150. */
#ifndef FG_INFER_BP_PAIRWISE_KERNELS_H
#define FG_INFER_BP_PAIRWISE_KERNELS_H

#include "infer/bp/pairwise/layout.h"

/* The least sums from which a belief and a message may be normalised. */
#define FG_LEAST_BELIEF 1e-30
#define FG_LEAST_SUM 1e-100

/* A range of groups, or of runs of nodes, and what is to be done with it. */
typedef struct {
    const fg_pairwise *net;
    size_t first, end;
    double *room; /* scratch: fg_pairwise_room numbers, aligned to a vector */
    bool weighs;  /* its share of log Z is wanted */

    /* For groups. */
    double *packed;          /* the tables of the first, and after them those of the others */
    bool packs;              /* they are to be made first */
    const double *exponents; /* by link, to raise them to; or NULL */
    bool maximises;          /* max-product */
    bool measures;           /* the residual is wanted */
    double damping;
    size_t sweep;         /* how many went before */
    const void *steering; /* the user of an fg_steering (solve.h) */
} fg_pairwise_range;

/* Vectors of a range's room, for each state. */
enum { FG_CROSSING_VECTORS = 8 };

static inline size_t fg_pairwise_room(const fg_pairwise *net) {
    return net->most_states * FG_CROSSING_VECTORS * FG_GROUP + net->most_packed;
}

typedef struct {
    double residual;
    double log_z;
    bool unsafe; /* a number came too close to zero, and the results are not to be used */
} fg_pairwise_result;

typedef fg_pairwise_result fg_pairwise_kernel(const fg_pairwise_range *range);

typedef struct {
    fg_pairwise_kernel *send;  /* messages from beliefs */
    fg_pairwise_kernel *weigh; /* the logs of the links' sums of table x cavities */
} fg_link_kernels;

/* For other kernels. A vector of links' tables is packed entry by entry, with a largest of 1. */
typedef struct {
    /* Packs as many of a range's groups, from `first` on, as the nearest cache holds, and returns
     * the next. */
    size_t (*pack)(const fg_pairwise_range *range, size_t first);

    /* Unless it is NULL, log_scales gets what scaling takes out of each. */
    void (*pack_vector)(const fg_pairwise_range *range, size_t link, double *packed,
                        double *log_scales);
} fg_link_table_kernels;

typedef struct {
    /* Beliefs from messages. If it weighs, all are normalised, and the normalisers are its share.
     */
    fg_pairwise_kernel *believe;
} fg_node_kernels;

FG_KERNELS_DECLARE(fg_link_kernels, fg_links);
FG_KERNELS_DECLARE(fg_link_table_kernels, fg_link_tables);
FG_KERNELS_DECLARE(fg_node_kernels, fg_nodes);

#endif
