/* One group of boundary elements: how to ask for their joint belief, and how to state it.
 *
 * Inference gives marginals, so several elements get a variable that is a copy of them all: their
 * unknown components stacked, or their states as the digits of one. */
#ifndef FG_INFER_LIVE_GROUP_H
#define FG_INFER_LIVE_GROUP_H

#include "infer/live/live.h"

typedef struct {
    const live_element *elements;
    size_t count;
    bool discrete;
    size_t size;    /* joint states, or unknown components */
    bool stacked;   /* it needs that copy */
    fg_value texts; /* a reference to each element */
    fg_value asked; /* the reference whose marginal is the joint belief */
} live_group;

/* A failure shows in the arena's status. */
fg_value fg_live_reference(const live_element *element, fg_arena *arena);

/* Reads the group that starts at `elements`. Declines one whose belief no factor could state. */
fg_status fg_live_group(fg_context *context, const live_element *elements, size_t available,
                        fg_arena *arena, live_group *group);

/* Declares the copy. A failure shows in the builders' arena, as it does below. */
void fg_live_stack(live_group *group, const char *name, fg_builder *variables, fg_builder *factors);

/* The factor that states a Gaussian belief, or a discrete one's logarithms. */
fg_value fg_live_gaussian(const live_group *group, const char *name, const fg_belief *belief,
                          fg_arena *arena);
fg_value fg_live_potential(const live_group *group, const char *name, const double *logs,
                           fg_arena *arena);

#endif
