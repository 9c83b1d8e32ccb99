/* A text file being written into an arena. After a failure nothing more is written, and `status`
 * stays set: so print freely, and check once in each turn of a long loop. */
#ifndef FG_FORMATS_PRINTER_H
#define FG_FORMATS_PRINTER_H

#include <string.h>

#include "factord/formats.h"

typedef struct {
    fg_context *context;
    fg_arena *arena;
    fg_status status;
    char *bytes;
    size_t size, capacity;
    size_t end; /* of the room whose work has been announced */
} fg_printer;

fg_printer fg_printer_in(fg_context *context, fg_arena *arena);

/* Announces the next stretch of work, and moves `end` so that `count` more bytes fit. */
bool fg_printer_make_room(fg_printer *printer, size_t count);

static inline void fg_print_bytes(fg_printer *printer, const char *bytes, size_t count) {
    if (printer->size + count < printer->end || fg_printer_make_room(printer, count)) {
        memcpy(printer->bytes + printer->size, bytes, count);
        printer->size += count;
    }
}

static inline void fg_print(fg_printer *printer, const char *text) {
    fg_print_bytes(printer, text, strlen(text));
}

void fg_print_count(fg_printer *printer, size_t count);

/* The shortest text that reads back as this finite number. */
void fg_print_number(fg_printer *printer, double number);
void fg_print_numbers(fg_printer *printer, const double *numbers, size_t count,
                      const char *separator);

/* The inside of a string in double quotes: a backslash goes before each quote and backslash. */
void fg_print_escaped(fg_printer *printer, const char *text);
void fg_print_quoted(fg_printer *printer, const char *text);

fg_status fg_printer_finish(fg_printer *printer, fg_file *file);

#endif
