/* Cases: independent sets of data, each of which is laid over the graph's own in turn. */
#ifndef FG_LEARN_CASES_H
#define FG_LEARN_CASES_H

#include "base/random.h"
#include "factord/graph.h"

typedef struct {
    const fg_value *data; /* NULL for the graph as it is */
    size_t index;         /* in the list that was given, or SIZE_MAX */
    double weight;        /* how many times it counts */
    uint64_t hash;
} fg_case;

typedef struct {
    fg_case *all;
    size_t count;
    size_t batch; /* 0: every step takes them all */
    size_t next;  /* in this pass over them */
    fg_random random;
} fg_cases;

/* With no list there is one case, which has no data. Without batches, equal cases are merged. */
fg_status fg_cases_new(fg_context *context, const fg_value *list, size_t batch, uint64_t seed,
                       fg_arena *arena, fg_cases *cases);

/* Cases that have only their indices. */
fg_status fg_blank_cases(size_t count, size_t batch, uint64_t seed, fg_arena *arena,
                         fg_cases *cases);

/* The next `batch` cases. Each pass draws them afresh, without replacement. */
const fg_case *fg_next_batch(fg_cases *cases);

/* The graph with a case's data. An error's pointer is into the list. */
fg_status fg_apply_case(fg_context *context, const fg_graph *graph, const fg_case *one,
                        const fg_graph **applied);

/* Says in the context's error which case failed, unless status is FG_OK. Returns status. */
fg_status fg_in_case(fg_context *context, const fg_case *one, fg_status status);

#endif
