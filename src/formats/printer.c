#include "formats/printer.h"

#include "base/digits.h"
#include "base/growth.h"
#include "base/memory.h"
#include "formats/decimal.h"

fg_printer fg_printer_in(fg_context *context, fg_arena *arena) {
    return (fg_printer){.context = context, .arena = arena};
}

static fg_status make_room(fg_printer *printer, size_t count) {
    enum { LEAST_STRETCH = 256, MOST_STRETCH = 64 << 10, WORK_PER_BYTE = 5 };
    if (count > FG_MAX_FILE_BYTES - printer->size) {
        return FG_FAIL(&printer->context->error, FG_TOO_EXPENSIVE,
                       "the file would be larger than %d bytes", FG_MAX_FILE_BYTES);
    }
    const size_t stretch = count + fg_min_size(printer->size + LEAST_STRETCH, MOST_STRETCH);
    FG_TRY(fg_spend(printer->context, WORK_PER_BYTE * (double)stretch));
    printer->end = fg_min_size(printer->size + stretch, (size_t)FG_MAX_FILE_BYTES + 1);
    printer->bytes =
        fg_arena_regrow(printer->arena, printer->bytes, &printer->capacity, printer->end, 1);
    return printer->arena->status;
}

bool fg_printer_make_room(fg_printer *printer, size_t count) {
    printer->status = printer->status == FG_OK ? make_room(printer, count) : printer->status;
    printer->end = printer->status == FG_OK ? printer->end : 0;
    return printer->status == FG_OK;
}

void fg_print_count(fg_printer *printer, size_t count) {
    char digits[FG_MAX_DIGITS];
    const char *first = fg_digits_before(digits + sizeof digits, count);
    fg_print_bytes(printer, first, (size_t)(digits + sizeof digits - first));
}

void fg_print_number(fg_printer *printer, double number) {
    char text[FG_DECIMAL_ROOM];
    fg_print_bytes(printer, text, fg_decimal_print(number, text));
}

void fg_print_numbers(fg_printer *printer, const double *numbers, size_t count,
                      const char *separator) {
    for (size_t i = 0; i < count && printer->status == FG_OK; i++) {
        fg_print(printer, i > 0 ? separator : "");
        fg_print_number(printer, numbers[i]);
    }
}

void fg_print_escaped(fg_printer *printer, const char *text) {
    for (size_t plain; text[plain = strcspn(text, "\"\\")] != '\0'; text += plain + 1) {
        fg_print_bytes(printer, text, plain);
        fg_print(printer, text[plain] == '"' ? "\\\"" : "\\\\");
    }
    fg_print(printer, text);
}

void fg_print_quoted(fg_printer *printer, const char *text) {
    fg_print(printer, "\"");
    fg_print_escaped(printer, text);
    fg_print(printer, "\"");
}

fg_status fg_printer_finish(fg_printer *printer, fg_file *file) {
    fg_print(printer, "");
    *file = (fg_file){printer->bytes, printer->size};
    return printer->status;
}
