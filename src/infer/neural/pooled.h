/* Beliefs that are weighted mixtures of several: of draws, or of beliefs given each draw. */
#ifndef FG_INFER_NEURAL_POOLED_H
#define FG_INFER_NEURAL_POOLED_H

#include "factord/infer.h"

/* The sums behind one belief. */
typedef struct {
    const fg_variable *variable;
    size_t count;  /* elements */
    double weight; /* so far */
    double *first; /* probs times the weight, or means */
    double *cov;
} fg_pooled;

/* One for each of the query's beliefs, all empty. A failure shows in the arena's status. */
fg_pooled *fg_pooled_new(const fg_graph *graph, const fg_query *query, fg_arena *arena);

/* Whether all of the query can be answered by pooling. */
bool fg_can_pool(const fg_graph *graph, const fg_query *query);

void fg_pool_belief(fg_pooled *pooled, double weight, const fg_belief *belief);
void fg_pool_draw(fg_pooled *pooled, double weight, const double *values);

/* The beliefs borrow from the sums, which are spent. A failure shows in the arena's status. */
const fg_belief *fg_pooled_beliefs(const fg_pooled *pooled, size_t count, fg_arena *arena);

#endif
