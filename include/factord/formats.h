/* Files: models that other tools read and write, data as spreadsheets save it, and answers as CSV.
 *
 * A reader turns bytes, plain or gzipped, into a document, in time linear in the file; a writer
 * turns a graph into bytes. Results borrow from the arena, and from the graph if there is one. A
 * file that does not parse is FG_MALFORMED and one that parses but makes no sense is FG_INVALID,
 * both with the line. Any number of threads may call these at once. */
#ifndef FACTORD_FORMATS_H
#define FACTORD_FORMATS_H

#include "factord/graph.h"

/* The most that is read, once unpacked, or written. */
enum { FG_MAX_FILE_BYTES = 1 << 30 };

typedef struct {
    const char *bytes;
    size_t size;
} fg_file;

/* A model file, read. It borrows nothing from the file. */
typedef struct {
    fg_value edit; /* builds the graph from nothing, through fg_graph_edit */
    const long *variable_lines, *factor_lines; /* where each declaration came from, or NULL */
} fg_imported;

/* Which of a table's columns hold data. */
typedef struct {
    const char *const *names; /* NULL for all; a column that names no variable is then refused */
    size_t count;
} fg_columns;

/* The operations that a format lacks are NULL. Call them through the functions below. */
typedef struct {
    const char *name;       /* "bif"; also the usual extension */
    const char *media_type; /* for a Content-Type header */
    fg_status (*read_model)(fg_context *context, fg_file file, fg_arena *scratch, fg_arena *arena,
                            fg_imported *model);
    fg_status (*write_model)(fg_context *context, const fg_graph *graph, fg_arena *arena,
                             fg_file *file);
    fg_status (*read_data)(fg_context *context, const fg_graph *graph, fg_file file,
                           fg_columns columns, fg_arena *arena, fg_value *data);
    fg_status (*read_cases)(fg_context *context, const fg_graph *graph, fg_file file,
                            fg_columns columns, fg_arena *arena, fg_value *cases);
} fg_format;

/* The catalogue, ending with one that has no name. */
extern const fg_format fg_formats[];

/* The format of that name, or NULL. */
const fg_format *fg_format_named(const char *name);

/* Each of these refuses a format that cannot do the job as FG_INVALID, naming those that can. */

fg_status fg_import(fg_context *context, const char *format, fg_file file, fg_arena *arena,
                    fg_imported *model);

/* Refuses a graph that the format cannot hold, naming the variable or factor. Data goes in too.
 */
fg_status fg_export(fg_context *context, const char *format, const fg_graph *graph, fg_arena *arena,
                    fg_file *file);

/* One `data` document, as an edit takes it. The rows of a table are the elements of arrays. */
fg_status fg_import_data(fg_context *context, const char *format, const fg_graph *graph,
                         fg_file file, fg_columns columns, fg_arena *arena, fg_value *data);

/* A list of `data` documents: one for each row of a table. */
fg_status fg_import_cases(fg_context *context, const char *format, const fg_graph *graph,
                          fg_file file, fg_columns columns, fg_arena *arena, fg_value *cases);

/* After fg_graph_edit has refused model->edit: swaps the error's pointer for the file's line. */
void fg_import_locate(const fg_imported *model, fg_error *error);

/* An answer's `beliefs`, or those of each of its `cases`, as CSV with one row a state or component.
 * The answer is the document that would otherwise be sent as JSON. */
fg_status fg_export_beliefs(fg_context *context, const fg_graph *graph, const fg_value *answer,
                            fg_arena *arena, fg_file *file);

#endif
