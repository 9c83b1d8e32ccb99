/* A mirror: one revision of a graph, held as an eliminated tree. The mirror of a later revision is
 * made from it, at a cost that follows the edits between them.
 *
 * A mirror is an immutable shared object, which shares nearly all of itself with the one that it
 * was made from, and holds no graph that could hold it. Where these calls cannot vouch for an
 * answer they fail, with FG_DECLINED or any other status, and it is for a batch solve to give it,
 * or to say why there is none. */
#ifndef FG_INFER_INCREMENTAL_MIRROR_H
#define FG_INFER_INCREMENTAL_MIRROR_H

#include "infer/incremental/anchors.h"
#include "infer/incremental/excerpt.h"

enum { FG_MOST_NEWEST = 12 };

typedef struct fg_mirror {
    const fg_graph *witness; /* the revision, as graph/crop.h has it */
    fg_ledger ledger;
    fg_tree tree;
    uint32_t newest[FG_MOST_NEWEST], newest_count; /* the nodes that are kept at the root */

    /* Of a continuous graph. */
    fg_anchors anchors;
    fg_tree tempered; /* if it has robust noise: see tempered.h */
    bool is_nonlinear, has_curvatures, has_robust_noise;
    uint32_t widest_separator; /* in nodes, that a sweep has met */
    size_t rounds;             /* of elimination, that this revision took */
    double staleness; /* the most that the last round left in a term's rows, in tolerances */
} fg_mirror;

/* How an attempt ended that was declined. */
typedef enum {
    FG_MIRROR_OUTDATED, /* most of the graph has changed, or a parameter has */
    FG_MIRROR_UNFIT,    /* the algebra cannot state some term, or has not converged */
    FG_MIRROR_SINGULAR, /* an elimination has failed: Z may not exist, or digits were lost */
} fg_mirror_fault;

/* Each gives a new reference. The first takes about as long as two or three batch solves, and
 * declines a graph that the planner would solve by other means than a tree's. `is_stiff` says that
 * an earlier mirror's elimination has failed. */
fg_status fg_mirror_build(fg_context *context, const fg_graph *graph, bool is_stiff,
                          const fg_mirror **built);
fg_status fg_mirror_advance(fg_context *context, const fg_mirror *earlier, const fg_graph *graph,
                            const fg_mirror **advanced, fg_mirror_fault *fault);

/* answer.c: marginals and log Z. `graph` is the mirror's revision. */
fg_status fg_mirror_answer(fg_context *context, const fg_mirror *mirror, const fg_graph *graph,
                           const fg_query *query, fg_arena *arena, fg_answer *answer);

/* A mirror while it is being made: what the algebras are handed. */
typedef struct fg_update {
    fg_context *context;
    const fg_graph *graph;
    fg_mirror *mirror;
    fg_arena arena;
    fg_changes changes;
    fg_numbering put_in;   /* with robust noise: the terms that the tree has been given */
    fg_mirror_fault fault; /* if it were declined now */
} fg_update;

typedef struct {
    fg_new_term *terms;
    size_t count, capacity;
} fg_term_list;

fg_status fg_list_term(fg_term_list *list, fg_arena *arena, fg_new_term term);

/* Lists the terms that `state` has filled in for an excerpt, in the excerpt's arena. */
fg_status fg_list_terms(const fg_algebra *algebra, const fg_excerpt *excerpt,
                        const fg_tree_term *stated, fg_term_list *list);

/* Puts them in the mirror's tree, in place of any that are `dropped`. That is NULL if they only
 * state terms again. */
fg_status fg_update_tree(fg_update *update, const fg_term_list *list, const fg_numbering *dropped);

#endif
