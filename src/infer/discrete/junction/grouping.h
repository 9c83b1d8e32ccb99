/* Every operand of a clique, a term or a child's message, costs a pass over the clique's whole
 * table. Where several operands involve only a few of its members, they are moved to a new and
 * small clique of those members, which has no nodes of its own and is one operand in their place.
 */
#ifndef FG_INFER_DISCRETE_JUNCTION_GROUPING_H
#define FG_INFER_DISCRETE_JUNCTION_GROUPING_H

#include "infer/trees/clique_tree.h"

/* Replaces the tree by one in the arena, if any group pays. No clique has over 32 members. */
fg_status fg_group_operands(fg_context *context, const fg_network *network, fg_arena *arena,
                            fg_clique_tree *tree);

#endif
