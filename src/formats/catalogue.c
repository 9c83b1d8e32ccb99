/* The table of formats, and what is done to every file before its format's reader sees it. */
#include "formats/catalogue.h"

#include <stdio.h>

#include "base/utf8.h"
#include "formats/gzip.h"

#define PLAIN_TEXT "text/plain; charset=utf-8"

const fg_format fg_formats[] = {
    {"bif", PLAIN_TEXT, .read_model = fg_read_bif, .write_model = fg_write_bif},
    {"xmlbif", "application/xml", .read_model = fg_read_xmlbif},
    {"net", PLAIN_TEXT, .read_model = fg_read_hugin},
    {"xdsl", "application/xml", .read_model = fg_read_xdsl},
    {"uai", PLAIN_TEXT, .read_model = fg_read_uai, .write_model = fg_write_uai},
    {"g2o", PLAIN_TEXT, .read_model = fg_read_g2o, .write_model = fg_write_g2o},
    {"dot", "text/vnd.graphviz; charset=utf-8", .write_model = fg_write_dot},
    {"csv", "text/csv; charset=utf-8", .read_data = fg_read_csv_data,
     .read_cases = fg_read_csv_cases},
    {"evid", PLAIN_TEXT, .read_data = fg_read_uai_data, .read_cases = fg_read_uai_cases},
    {NULL},
};

const fg_format *fg_format_named(const char *name) {
    for (const fg_format *format = fg_formats; format->name; format++) {
        if (strcmp(format->name, name) == 0) {
            return format;
        }
    }
    return NULL;
}

typedef enum { READ_MODEL, WRITE_MODEL, READ_DATA, READ_CASES } job;

static bool does(const fg_format *format, job wanted) {
    const bool jobs[] = {[READ_MODEL] = format->read_model != NULL,
                         [WRITE_MODEL] = format->write_model != NULL,
                         [READ_DATA] = format->read_data != NULL,
                         [READ_CASES] = format->read_cases != NULL};
    return jobs[wanted];
}

static fg_status choose(fg_context *context, const char *name, job wanted,
                        const fg_format **format) {
    static const char *const jobs[] = {[READ_MODEL] = "a graph is read from",
                                       [WRITE_MODEL] = "a graph is written as",
                                       [READ_DATA] = "data is read from",
                                       [READ_CASES] = "cases are read from"};
    *format = fg_format_named(name);
    if (*format && does(*format, wanted)) {
        return FG_OK;
    }
    char able[128] = "";
    size_t used = 0;
    for (const fg_format *other = fg_formats; other->name && used < sizeof able; other++) {
        if (does(other, wanted)) {
            used += (size_t)snprintf(able + used, sizeof able - used, ", %s", other->name);
        }
    }
    return FG_FAIL(&context->error, FG_INVALID, "%s json%s, but not \"%.40s\"", jobs[wanted], able,
                   name);
}

static fg_status open_text(fg_context *context, fg_arena *arena, fg_file *file) {
    if (file->size == 0) {
        return FG_FAIL_AT(context, 1, FG_MALFORMED, "the file is empty");
    }
    if (file->size > FG_MAX_FILE_BYTES) {
        return FG_FAIL(&context->error, FG_TOO_LARGE, "the file is larger than %d bytes",
                       FG_MAX_FILE_BYTES);
    }
    FG_TRY(fg_gunzip(context, arena, file));
    const size_t mark = fg_utf8_mark(file->bytes, file->size);
    *file = (fg_file){file->bytes + mark, file->size - mark};
    if (memchr(file->bytes, '\0', file->size)) {
        return FG_FAIL_AT(context, 1, FG_MALFORMED,
                          "the file is binary or UTF-16; save it as UTF-8 text");
    }
    return FG_OK;
}

fg_status fg_import(fg_context *context, const char *format, fg_file file, fg_arena *arena,
                    fg_imported *model) {
    const fg_format *chosen;
    FG_TRY(choose(context, format, READ_MODEL, &chosen));
    fg_arena scratch;
    fg_arena_init(&scratch, context);
    fg_status status = open_text(context, &scratch, &file);
    status = status == FG_OK ? chosen->read_model(context, file, &scratch, arena, model) : status;
    fg_arena_free(&scratch);
    return status;
}

fg_status fg_export(fg_context *context, const char *format, const fg_graph *graph, fg_arena *arena,
                    fg_file *file) {
    const fg_format *chosen;
    FG_TRY(choose(context, format, WRITE_MODEL, &chosen));
    return chosen->write_model(context, graph, arena, file);
}

fg_status fg_import_data(fg_context *context, const char *format, const fg_graph *graph,
                         fg_file file, fg_columns columns, fg_arena *arena, fg_value *data) {
    const fg_format *chosen;
    FG_TRY(choose(context, format, READ_DATA, &chosen));
    FG_TRY(open_text(context, arena, &file));
    return chosen->read_data(context, graph, file, columns, arena, data);
}

fg_status fg_import_cases(fg_context *context, const char *format, const fg_graph *graph,
                          fg_file file, fg_columns columns, fg_arena *arena, fg_value *cases) {
    const fg_format *chosen;
    FG_TRY(choose(context, format, READ_CASES, &chosen));
    FG_TRY(open_text(context, arena, &file));
    return chosen->read_cases(context, graph, file, columns, arena, cases);
}
