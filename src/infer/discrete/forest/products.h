/* For each node of a network, the product of any number of messages, in plain numbers where it can
 * be. Whatever is scaled out of any of them adds up in one logarithm.
 *
 * Each entry of a product is zero or within FG_PRODUCT_SPAN of 1. Where the entries drift further
 * apart than that, the node *spills*: it gains a logarithm for each state, into which they are
 * emptied from then on. So a message seldom costs a logarithm, and no evidence is lost, however
 * strong it is.
 *
 * A node whose marginal is wanted has its numbers in the answer, and costs no memory for them. */
#ifndef FG_INFER_DISCRETE_FOREST_PRODUCTS_H
#define FG_INFER_DISCRETE_FOREST_PRODUCTS_H

#include "infer/component.h"
#include "infer/discrete/by_states.h"

#define FG_PRODUCT_SPAN 1e30

typedef struct {
    const fg_component *component;
    fg_arena *arena;
    double **of_node; /* a number for each state; and after those the logarithms, if it has ... */
    bool *spilled;
    long double log_scale;
} fg_products;

/* All start as ones. */
fg_status fg_products_open(const fg_component *component, fg_arena *arena, fg_products *products);

/* The calls below are false if they find a product to be all zeros, or if memory runs out, which
 * shows in the arena's status. */

/* Brings a product that has left its span back into it. */
bool fg_product_rescale(fg_products *products, uint32_t node);

/* These multiply a product by a message. */
bool fg_product_take_logs(fg_products *products, uint32_t node, const double *logs, size_t stride);
FG_INLINE bool fg_product_take(size_t states, fg_products *products, uint32_t node,
                               const double *message, size_t stride) {
    double *product = products->of_node[node];
    bool in_span = true;
    FG_EACH_STATE(s, states) {
        const double entry = product[s] *= message[s * stride];
        in_span &= (entry <= FG_PRODUCT_SPAN) & ((entry >= 1 / FG_PRODUCT_SPAN) | (entry == 0));
    }
    return in_span || fg_product_rescale(products, node);
}

/* Once a node has all its messages, makes their whole product plain numbers whose largest is 1. One
 * that is not zero is raised to at least exp(least_log). */
bool fg_product_level(fg_products *products, uint32_t node, double least_log);

/* Once each node's numbers are its marginal, gives those that are not in the answer already. */
void fg_products_give(const fg_products *products);

#endif
