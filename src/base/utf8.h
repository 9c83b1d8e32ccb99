/* Well-formed UTF-8, as table 3-7 of the Unicode Standard defines it. */
#ifndef FG_BASE_UTF8_H
#define FG_BASE_UTF8_H

#include <stddef.h>
#include <string.h>

/* The bytes in the character that starts the text, or 0 if it is ill-formed: cut short, overlong,
 * a surrogate or past U+10FFFF. Reads at most `available` bytes (at least 1), and none past a NUL.
 */
static inline size_t fg_utf8_character(const char *text, size_t available) {
    const unsigned char *bytes = (const unsigned char *)text;
    const unsigned lead = bytes[0];
    if (lead < 0x80) {
        return 1;
    }
    const size_t length = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
    if (lead < 0xC2 || lead > 0xF4 || length > available) {
        return 0;
    }
    const unsigned least = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
    const unsigned most = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
    if (bytes[1] < least || bytes[1] > most) {
        return 0;
    }
    for (size_t i = 2; i < length; i++) {
        if ((bytes[i] & 0xC0) != 0x80) {
            return 0;
        }
    }
    return length;
}

/* The bytes in the byte order mark that starts the text, or 0 if none does. */
static inline size_t fg_utf8_mark(const char *text, size_t length) {
    return length >= 3 && memcmp(text, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0;
}

#endif
