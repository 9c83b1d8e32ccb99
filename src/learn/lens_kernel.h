/* The lenses' puts, each in one pass over the numbers. */
#ifndef FG_LEARN_LENS_KERNEL_H
#define FG_LEARN_LENS_KERNEL_H

#include "learn/lens.h"
#include "math/simd.h"

/* With the corrections for the moments' start at zero taken into the last two. */
typedef struct {
    double fresh_mean, fresh_square; /* the new gradient's share in each moment */
    double epsilon;
    double rate, square_scale;
} fg_adam_step;

typedef struct {
    void (*descend)(double rate, const fg_put_arrays *arrays);
    void (*coast)(double rate, double momentum, const fg_put_arrays *arrays);
    void (*adam)(fg_adam_step step, const fg_put_arrays *arrays);
} fg_lens_kernels;

FG_KERNELS_DECLARE(fg_lens_kernels, fg_lens);

#endif
