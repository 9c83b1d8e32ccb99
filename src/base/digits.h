/* Whole numbers as decimal text, where snprintf would be most of the cost. */
#ifndef FG_BASE_DIGITS_H
#define FG_BASE_DIGITS_H

#include <stdint.h>

enum { FG_MAX_DIGITS = 20 };

/* Writes the digits so that they stop just before `end`, and returns where they start. */
static inline char *fg_digits_before(char *end, uint64_t number) {
    do {
        *--end = (char)('0' + number % 10);
        number /= 10;
    } while (number > 0);
    return end;
}

#endif
