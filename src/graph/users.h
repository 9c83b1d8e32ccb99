/* Which factors are on each variable. Private to this folder.
 *
 * Each variable has a chain of links, newest first, and each link names a factor's slot. Links are
 * only ever added, so one may outlive its factor; those are passed over, until the slots are closed
 * up and the chains made anew. */
#ifndef FG_GRAPH_USERS_H
#define FG_GRAPH_USERS_H

#include "graph/factor.h"
#include "graph/index.h"

/* Its columns are of words. Links are numbered from 1, so that 0 ends a chain. */
typedef struct {
    fg_column newest; /* by variable: a link */
    fg_column links;  /* by link: a slot in the high half, and the next link in the low */
    size_t link_count;
    size_t edge_count; /* of the factors that are there now */
} fg_users;

fg_users fg_users_share(fg_users users);
void fg_users_release(fg_users *users);

/* Notes that the slot holds `factor` in place of `old`. Either may be NULL. */
fg_status fg_users_update(fg_context *context, fg_users *users, size_t slot, const fg_factor *old,
                          const fg_factor *factor);

/* For a variable whose id is given up. */
fg_status fg_users_forget(fg_context *context, fg_users *users, size_t variable);

/* for (fg_user_walk walk = fg_walk_users(graph, id); fg_next_user(&walk);) visits each factor on
 * the variable at least once. Factors may be replaced on the way. */
typedef struct {
    const fg_graph *graph;
    size_t variable, link;
    size_t slot;
    const fg_factor *factor;
} fg_user_walk;

fg_user_walk fg_walk_users(const fg_graph *graph, size_t variable);
bool fg_next_user(fg_user_walk *walk);

#endif
