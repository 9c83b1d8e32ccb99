/* The discrete side of a mixed component: its own tables, and further ones in logarithms that stand
 * for its Gaussian side, on one junction tree. */
#ifndef FG_INFER_MIXED_SWITCHES_H
#define FG_INFER_MIXED_SWITCHES_H

#include "infer/discrete/junction_tree.h"
#include "infer/mixed/relations.h"

typedef struct {
    const fg_mixed *model;
    fg_network network;    /* the own tables, then the further ones; and a last node of one state */
    uint32_t own_count;    /* of tables */
    const uint32_t *terms; /* by own table: the component's term */
    const uint32_t *nodes; /* the component's nodes */
    const uint32_t *places; /* the reverse of that */
    const size_t *table_at; /* by further table, and one more, in the next two */
    double *logs;           /* zeros at first */
    double *counts;
    fg_analysis analysis;
    bool is_final;   /* of the sum in hand */
    uint32_t *draws; /* by draw, then node of this network */
} fg_switches;

/* Each scope makes a further table, and may be empty. FG_DECLINED if the tree is too wide. Close it
 * whatever the outcome. */
fg_status fg_switches_open(const fg_mixed *model, const fg_node_list *scopes, size_t count,
                           fg_arena *arena, fg_switches *switches);
void fg_switches_close(fg_switches *switches);

/* Finds the counts of the further tables. If `is_final`, also gives the marginals and counts that
 * are wanted of the component's switches and own tables. */
fg_status fg_switches_sum(fg_switches *switches, bool is_final, double *log_z);

/* Finds the best joint state, or some draws. */
fg_status fg_switches_choose(fg_switches *switches, fg_goal goal, size_t count, uint64_t seed,
                             fg_arena *arena, double *log_z);

/* In place of that, for draws that are found elsewhere. */
fg_status fg_switches_make_room(fg_switches *switches, size_t count, fg_arena *arena);
void fg_switches_note(const fg_switches *switches, size_t draw, fg_node_list nodes,
                      const uint32_t *states);

/* Gives the first draws to the component. */
void fg_switches_give(const fg_switches *switches, size_t count);

fg_node_list fg_all_switches(const fg_switches *switches);

/* Copies the states of some nodes in one draw to `states`, which is by the component's node. */
void fg_switches_recall(const fg_switches *switches, size_t draw, fg_node_list nodes,
                        uint32_t *states);

#endif
