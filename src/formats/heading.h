/* The heading of a CSV file: which row it is, and what each of its columns holds.
 *
 * A column is headed by a reference, such as `rain` or `flow[10:]`, or by a reference and a
 * component, such as `position.0`. Names match in any case where that leaves no doubt. The heading
 * is the row near the top, and the delimiter the one, with the most such names. */
#ifndef FG_FORMATS_HEADING_H
#define FG_FORMATS_HEADING_H

#include "formats/scanner.h"

/* The elements that one column, or one for each component, gives values to. */
typedef struct {
    const char *key; /* the reference as text */
    const fg_variable *variable;
    fg_reference reference;
    size_t *columns; /* by component */
} fg_target;

typedef struct {
    char delimiter;
    long line;
    size_t width;
    bool *unnamed; /* by column: it must stay empty, as its values would have nowhere to go */
    fg_target *targets;
    size_t target_count;
} fg_csv_heading;

fg_status fg_csv_heading_find(fg_context *context, const fg_graph *graph, fg_file file,
                              fg_columns chosen, fg_arena *arena, fg_csv_heading *heading);

#endif
