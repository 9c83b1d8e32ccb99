/* C has no shortest printer, and its strtod is slow and needs a NUL; C++17 has both. */
#include "formats/decimal.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstdint>
#include <iterator>

size_t fg_decimal_print(double number, char out[FG_DECIMAL_ROOM]) {
    return static_cast<size_t>(std::to_chars(out, out + FG_DECIMAL_ROOM, number).ptr - out);
}

/* Whether a number that is out of a double's range is so by being tiny. */
static bool underflows(const char *first, const char *last) {
    long double wide = 0;
    if (std::from_chars(first, last, wide).ec == std::errc()) {
        return std::fabs(wide) < 1;
    }
    return std::find(first + 1, last, '-') != last;
}

static constexpr auto is_digit = [](char c) { return c >= '0' && c <= '9'; };

/* Up to 15 digits are an exact double, as is their power of ten, so one division rounds correctly.
 * May give 0 for any text, and does unless it starts with such a number, with no sign or exponent.
 */
static size_t parse_short(const char *text, size_t length, double *number) {
    static const double tens[] = {1e0, 1e1, 1e2,  1e3,  1e4,  1e5,  1e6, 1e7,
                                  1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14};
    const size_t most = std::min(length, std::size(tens));
    if (length > most && std::all_of(text + most / 2, text + most, is_digit)) {
        return 0; /* it most likely has too many */
    }
    int64_t digits = 0;
    size_t point = 0;
    size_t used = 0;
    for (; used < most; used++) {
        if (is_digit(text[used])) {
            digits = 10 * digits + (text[used] - '0');
        } else if (text[used] == '.' && point == 0 && used > 0) {
            point = used;
        } else {
            break;
        }
    }
    if (used < length && (used == most || text[used] == 'e' || text[used] == 'E')) {
        return 0;
    }
    *number = static_cast<double>(digits) / tens[point > 0 ? used - point - 1 : 0];
    return used;
}

size_t fg_decimal_parse(const char *text, size_t length, double *number) {
    const size_t sign = length > 0 && text[0] == '-' ? 1 : 0;
    if (const size_t used = parse_short(text + sign, length - sign, number)) {
        *number = sign > 0 ? -*number : *number;
        return sign + used;
    }
    const bool plus = length > 1 && text[0] == '+' && text[1] != '-';
    const char *first = text + (plus ? 1 : 0);
    const auto [last, fault] = std::from_chars(first, text + length, *number);
    if (fault == std::errc::result_out_of_range && underflows(first, last)) {
        *number = 0;
    } else if (fault != std::errc() || !std::isfinite(*number)) {
        return 0;
    }
    return static_cast<size_t>(last - text);
}
