/* Wires of several parts, and which of their variables have become one. Private to this folder. */
#ifndef FG_GRAPH_WIRES_H
#define FG_GRAPH_WIRES_H

#include "base/buckets.h"
#include "graph/open/assembly.h"

/* What a variable of one part has become. All the parts' variables are numbered in a row. */
typedef struct {
    const fg_part *part;
    const fg_variable *variable;
    size_t parent, offset; /* it lies in its parent from this element on; a root is its own */
    int claim;             /* to naming what it is joined with: the lower, the stronger */
} fg_member;

typedef struct {
    size_t member;
    fg_reference reference;
    const char *text;
    bool joined; /* by name, so it is no longer open, though it may feed others */
} fg_wire;

/* The name that identities, copies, cups and caps give their one variable. */
#define FG_NAMELESS "wire"

/* Refuses two ends that differ in type or length, naming both. */
fg_status fg_check_fit(fg_error *error, const fg_member *members, const fg_wire *from,
                       const fg_wire *to);

/* Points the member straight at its root, which it returns. */
size_t fg_member_root(fg_member *members, size_t member);

/* Makes two ends that fit one, by putting a variable inside the other. False if that cannot be
 * done, since each is but a part of an array. */
bool fg_merge_ends(fg_member *members, const fg_wire *from, const fg_wire *to);

/* Variables by the last part of their names, for finding those that answer to a name: their own,
 * less any parts' names before it. */
typedef struct {
    const fg_member *members;
    uint32_t bucket_count;
    fg_buckets buckets;
} fg_directory;

uint64_t fg_hash_local_name(const char *name);
fg_status fg_directory_of(fg_context *context, const fg_member *members, size_t count,
                          fg_arena *arena, fg_directory *directory);

/* The next member that answers to the name, in their order, or FG_NO_ID. *at starts at 0. */
size_t fg_next_called(const fg_directory *directory, const char *name, size_t *at);

#endif
