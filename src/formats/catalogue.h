/* Each format's readers and writers, which take plain text with no byte order mark. A model
 * borrows from neither the file nor the scratch, which are gone before its graph is built. */
#ifndef FG_FORMATS_CATALOGUE_H
#define FG_FORMATS_CATALOGUE_H

#include "formats/scanner.h"

typedef fg_status fg_model_reader(fg_context *context, fg_file file, fg_arena *scratch,
                                  fg_arena *arena, fg_imported *model);
typedef fg_status fg_model_writer(fg_context *context, const fg_graph *graph, fg_arena *arena,
                                  fg_file *file);
typedef fg_status fg_data_reader(fg_context *context, const fg_graph *graph, fg_file file,
                                 fg_columns columns, fg_arena *arena, fg_value *document);

fg_model_reader fg_read_bif, fg_read_xmlbif, fg_read_hugin, fg_read_xdsl, fg_read_uai, fg_read_g2o;
fg_model_writer fg_write_bif, fg_write_uai, fg_write_g2o, fg_write_dot;
fg_data_reader fg_read_csv_data, fg_read_csv_cases, fg_read_uai_data, fg_read_uai_cases;

/* The property of a BIF variable that holds its data. */
#define FG_BIF_DATA_PROPERTY "clamped"

/* Of models and evidence alike. */
extern const fg_syntax fg_uai_syntax;

#endif
