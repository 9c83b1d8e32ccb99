/* With t = 4 / (4 + z), the tail is t exp(-z^2 / 2) times a function of t that is smooth from 0 to
 * 1. The polynomial below is that function's Chebyshev approximation in 2 t - 1. */
#include "math/normal_tail.h"

#include "math/vector_inline.h"

/* The highest power first. */
static const double coefficients[] = {
    8.789231066702325e-11, 2.9355268848117663e-11, -9.495104649893623e-10,  1.505250931987869e-10,
    5.401106710680101e-09, -4.470468102375854e-09, -2.1783236553668727e-08, 3.995669152609669e-08,
    6.817940208155963e-08, -2.562081265236581e-07, -1.5749935662910555e-07, 1.4804097004947042e-06,
    1.791815994676254e-07, -8.786280640031454e-06, -4.770662713356697e-07,  5.777375499800162e-05,
    3.333607817507696e-05, -0.0004077046169516111, -0.0008699230918471039,  0.0018850472418548913,
    0.015099143722734017,  0.04663046448990883,    0.09678435018555363,     0.15197416049297308,
    0.18882128260393788};

static void logs(size_t n, const double *scores, double *beyond, double *short_of) {
    for (size_t i = 0; i < n; i += FG_WIDTH) {
        const size_t some = fg_some_of(n - i);
        const fg_vector score = fg_load_some(scores + i, some, 0);
        const fg_vector z = fg_max(score, -score);
        const fg_vector t = 4 / (4 + z);
        fg_vector rest = {0};
#pragma GCC unroll 25
        for (size_t k = 0; k < sizeof coefficients / sizeof *coefficients; k++) {
            rest = rest * (2 * t - 1) + coefficients[k];
        }
        const fg_vector tail = t * rest * fg_exp(-0.5 * z * z);
        const fg_vector bulk = 1 - tail; /* the quotient below restores what this rounds away */
        fg_store_some(beyond + i, some, fg_log(t * rest) - 0.5 * z * z);
        fg_store_some(short_of + i, some, fg_log(bulk) + ((1 - bulk) - tail) / bulk);
    }
}

const fg_normal_tail_kernels FG_KERNELS(fg_normal_tail) = {logs};
