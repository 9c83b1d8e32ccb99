/* Shortcuts for the commonest Gaussian messages by far: one soft equation a x = b in a scalar, or
 * none. They work with the precision a^2 and the shift a b, which for a scalar loses no digits, and
 * leave to the general code (equations.h) whatever is hard, or so large or small that squares might
 * not fit. */
#ifndef FG_INFER_BP_GAUSSIAN_SCALARS_H
#define FG_INFER_BP_GAUSSIAN_SCALARS_H

#include <math.h>
#include <stdbool.h>

typedef struct {
    double precision, shift;
} fg_scalar_information;

static inline bool fg_is_ordinary(const double *message) {
    return (message[0] > 1e-60 || message[0] == 0) && message[0] < 1e60 && fabs(message[1]) < 1e60;
}

static inline void fg_add_information(double share, const double *message,
                                      fg_scalar_information *sum) {
    sum->precision += share * message[0] * message[0];
    sum->shift += share * message[0] * message[1];
}

static inline void fg_put_information(fg_scalar_information information, double *message) {
    message[0] = sqrt(information.precision);
    message[1] = message[0] > 0 ? information.shift / message[0] : 0;
}

/* What the soft equation `own` x + `other` y = offset says of x, given a cavity a y = b. Rotating y
 * out leaves (a own x = a offset - other b) / sqrt(a^2 + other^2). */
static inline bool fg_send_scalar(double own, double other, double offset, const double *cavity,
                                  double *message) {
    const double squares = cavity[0] * cavity[0] + other * other;
    if (!fg_is_ordinary(cavity) || !(squares > 1e-120 && squares < 1e120)) {
        return false;
    }
    const double scale = copysign(1, own) / sqrt(squares);
    message[0] = scale * cavity[0] * own;
    message[1] = message[0] > 0 ? scale * cavity[0] * offset - scale * other * cavity[1] : 0;
    return true;
}

#endif
