/* The tilted distributions (tilt.h) of many sites on one number each, with a row in each lane. */
#ifndef FG_INFER_EP_TILT_KERNEL_H
#define FG_INFER_EP_TILT_KERNEL_H

#include "infer/ep/rules.h"
#include "math/simd.h"

enum { FG_TILT_STRIP = 128 };

/* By row. The first two are given, and the rest are found; those in the middle are of t. */
typedef struct {
    double pull[FG_TILT_STRIP], precision[FG_TILT_STRIP];
    double log_z[FG_TILT_STRIP];
    double mean[FG_TILT_STRIP], variance[FG_TILT_STRIP], third[FG_TILT_STRIP];
    double roughness[FG_TILT_STRIP]; /* the sum of the sizes of the rule's probes; or NaN */
} fg_tilt_strips;

typedef struct {
    /* `logs` has log f for each row and then each of the rule's points. */
    void (*integrate)(const fg_quadrature_rule *rule, size_t count, const double *logs,
                      fg_tilt_strips *strips);
} fg_tilt_kernels;

FG_KERNELS_DECLARE(fg_tilt_kernels, fg_tilting);

#endif
