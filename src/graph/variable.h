/* Making variables. Private to this folder.
 *
 * A variable is a shared object. As it is declared, its shape, start and name lie behind it, and
 * its labels are a shared object too. One that is altered borrows them from that origin. */
#ifndef FG_GRAPH_VARIABLE_H
#define FG_GRAPH_VARIABLE_H

#include "graph/draft.h"

fg_status fg_check_variable_size(fg_context *context, const fg_variable *variable);

/* domain.c: the place of the first number that is neither NaN nor a state, or `count`. */
size_t fg_first_bad_state(const double *values, size_t count, size_t states);

/* labels.c: a shared object for `labels`, from a list of distinct texts. `likely`, unless NULL, is
 * such an object that may well be the same. */
fg_status fg_read_labels(fg_context *context, const char *variable, const fg_value *list,
                         const fg_value *likely, const fg_value **labels);

/* A label that the two give to different states, or NULL. */
const char *fg_misplaced_label(const fg_variable *one, const fg_variable *other);

#endif
