/* Assembling a graph from copies of others, as one edit. Private to this folder.
 *
 * An operation decides where each of its operands' variables lives in the new graph. Their factors,
 * data and parameters then follow, with every reference rewritten to those homes. */
#ifndef FG_GRAPH_ASSEMBLY_H
#define FG_GRAPH_ASSEMBLY_H

#include "graph/declaration.h"
#include "graph/open/interface.h"
#include "graph/open/operations.h"

/* In copy k, a variable's element i is element offset + k stride + i of its home. */
typedef struct {
    const char *name;
    bool is_array;
    size_t count, folded; /* as a variable has them */
    size_t offset, stride;
    bool shared;   /* parts have it in common, so a factor on such variables alone counts once */
    bool borrowed; /* and another part gives its optimiser and its value */
} fg_home;

static inline fg_home fg_home_like(const fg_variable *variable, const char *name) {
    return (fg_home){.name = name,
                     .is_array = variable->is_array,
                     .count = variable->count,
                     .folded = variable->folded};
}

typedef struct {
    const fg_part *part;
    const fg_home *homes; /* by variable */
    size_t copies;
    bool qualifies;          /* its factors take its label before their names, and make one part */
    const fg_factor *factor; /* whose references are being moved, or NULL for those of data */
} fg_copying;

typedef enum {
    FG_VARIABLE_NAMES,
    FG_FACTOR_NAMES,
    FG_PART_NAMES,
    FG_LABELS,
    FG_COMMON_FACTORS, /* by declaration: the part that gave it */
    FG_OUTPUT_NAMES,   /* one more than the place of the latest such output */
    FG_NAME_KINDS
} fg_name_kind;

typedef struct {
    fg_context *context;
    fg_arena *arena;
    fg_builder variables, factors, data, parameters, states, parts, wires[2];
    fg_index taken[FG_NAME_KINDS];
} fg_composition;

typedef fg_status fg_assembler(fg_composition *into, const void *plan);

/* Has `assemble` fill in an empty assembly, and builds the graph. */
fg_status fg_build_assembly(fg_context *context, fg_arena *scratch, fg_assembler *assemble,
                            const void *plan, const fg_graph **graph);

/* Refuses operands whose copies would not fit in the memory budget. */
fg_status fg_check_expansion(fg_context *context, const fg_part *parts, size_t count,
                             size_t copies);

/* Takes the name, or the first of name_2, name_3, ... that is free. */
bool fg_is_taken(const fg_composition *into, fg_name_kind kind, const char *name);
fg_status fg_claim(fg_composition *into, fg_name_kind kind, const char *name, const char **claimed);

void fg_declare_home(fg_composition *into, const fg_variable *variable, const fg_home *home);
fg_status fg_add_relay(fg_composition *into, fg_value one, fg_value other);

/* All of a part's factors, data and parameters; or one factor that is no `data` factor. */
fg_status fg_copy_part(fg_composition *into, const fg_copying *from);
fg_status fg_copy_factor(fg_composition *into, const fg_copying *from, const fg_factor *factor);

/* rewrite.c. Failures to allocate show in the arena's status. */

/* An unbroken run of a home's elements, as a reference. */
fg_value fg_run_in_home(fg_arena *arena, const fg_home *home, size_t first, size_t count,
                        bool single);
fg_value fg_wire_in_home(fg_arena *arena, const fg_home *home, const fg_reference *wire,
                         size_t copy);

fg_status fg_read_in_part(fg_composition *into, const fg_copying *from, const fg_value *text,
                          fg_reference *reference);

/* A list of what a reference means in each of some copies, for a plate of `rows`. */
fg_value fg_list_in_home(fg_arena *arena, const fg_home *home, const fg_reference *reference,
                         size_t rows, size_t first_copy, size_t copies);

/* A reference to the elements of one copy, or with FG_ALL_COPIES of all, for a plate of `rows`. */
#define FG_ALL_COPIES SIZE_MAX
fg_status fg_move_reference(fg_composition *into, const fg_copying *from, const fg_value *text,
                            size_t rows, size_t copy, fg_value *moved);

/* What a channel of a plate of `rows` holds, for the plate of all its copies. */
fg_status fg_move_argument(fg_composition *into, const fg_copying *from, const fg_value *value,
                           size_t rows, fg_value *moved);

/* The value `copies` times over, along its first axis or along a new one. */
fg_value fg_tile(fg_arena *arena, const fg_value *value, size_t copies, bool along_first);

#endif
