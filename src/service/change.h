/* How a write's handler describes its change. Each of these moves call->revision on, so the rest of
 * the handler sees the outcome; nobody else does unless the handler succeeds. A call makes at most
 * one change to the graph, and all that it passes here must last as long as its arena. */
#ifndef SERVICE_CHANGE_H
#define SERVICE_CHANGE_H

#include "service/call.h"

/* fg_graph_edit. An edit that changes nothing takes no revision. */
fg_status change_edit(call *self, const fg_value *edit, unsigned flags);

/* The same, with fg_graph_edit_naming. */
fg_status change_edit_naming(call *self, const fg_value *edit, unsigned flags, fg_builder *names);

/* Puts a new graph, built by the edit from nothing, in the place of any that is there. */
fg_status change_create(call *self, const fg_value *edit);

/* Likewise for a graph that is already made. Takes over the caller's reference. */
void change_adopt(call *self, const fg_graph *graph, const char *detail);

/* Likewise for a copy of another graph. */
fg_status change_fork(call *self, const char *source);

void change_delete(call *self);

/* A deletion because the graph is now on that shard. */
void change_depart(call *self, const char *shard);

/* Before any of those: the change takes at least this revision. */
void change_start_at(call *self, uint64_t least);

/* Takes over the caller's reference. Messages take no revision. */
void change_messages(call *self, const fg_messages *messages);

/* Assigns another graph's published revision, from any shard, if the caller may read it. Clear it
 * afterwards. */
fg_status change_pin_operand(call *self, const char *name, revision *pinned);

/* Likewise, but gives a reference to the graph alone. */
fg_status change_take_operand(call *self, const char *name, const fg_graph **graph);

/* Refuses, as FG_BUSY, a change that a training under way would undo when it ends. */
fg_status change_check_not_training(call *self);

#endif
