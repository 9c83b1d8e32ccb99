/* A discrete graph as the plain tables that BIF and UAI hold. Arrays and plates are unrolled, and
 * parameters, soft evidence and the data of continuous variables are folded into the numbers. */
#ifndef FG_FORMATS_TABLES_H
#define FG_FORMATS_TABLES_H

#include "formats/printer.h"
#include "infer/problem.h"

/* One element of a discrete variable. */
typedef struct {
    const fg_variable *variable;
    size_t element;
    double state; /* its data, or NaN */
} fg_table_axis;

typedef struct {
    const fg_plate *plate;
    size_t row;
} fg_plate_table;

typedef struct {
    const fg_graph *graph;
    fg_table_axis *axes; /* by variable, and then by element */
    size_t axis_count;
    size_t *first_axis; /* by variable */
    fg_plate_table *tables;
    size_t table_count;
} fg_tables;

/* The index among all axes of the one that this port of the table is. */
size_t fg_table_axis_at(const fg_tables *tables, fg_plate_table table, int port);

/* Prints `count` entries from `first` on, with the last port fastest. */
void fg_print_entries(fg_printer *out, fg_plate_table table, size_t first, size_t count,
                      const char *separator);

/* Fails with FG_INVALID unless this is a Bayesian network: each axis is last in exactly one table,
 * that table is a conditional distribution of it, and there is no cycle. */
fg_status fg_tables_check_directed(fg_context *context, const fg_tables *tables, fg_arena *arena);

/* Unrolls the graph and has `print` write it. Refuses what tables cannot hold, by name. */
typedef fg_status fg_tables_printer(fg_printer *out, const fg_tables *tables);
fg_status fg_write_tables(fg_context *context, const fg_graph *graph, fg_tables_printer *print,
                          fg_arena *arena, fg_file *file);

#endif
