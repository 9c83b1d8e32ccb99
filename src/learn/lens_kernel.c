#include "learn/lens_kernel.h"

#include <math.h>

static void descend(double rate, const fg_put_arrays *arrays) {
    const fg_put_arrays a = *arrays;
#pragma omp simd
    for (size_t i = 0; i < a.size; i++) {
        a.new_parameter[i] = a.parameter[i] - rate * a.gradient[i];
    }
}

static void coast(double rate, double momentum, const fg_put_arrays *arrays) {
    const fg_put_arrays a = *arrays;
#pragma omp simd
    for (size_t i = 0; i < a.size; i++) {
        const double velocity = momentum * a.slots[i] - rate * a.gradient[i];
        a.new_slots[i] = velocity;
        a.new_parameter[i] = a.parameter[i] + velocity;
    }
}

static void adam(fg_adam_step step, const fg_put_arrays *arrays) {
    const fg_put_arrays a = *arrays;
    const double *squares = a.slots + a.size;
#pragma omp simd
    for (size_t i = 0; i < a.size; i++) {
        const double slope = a.gradient[i];
        const double mean = a.slots[i] + step.fresh_mean * (slope - a.slots[i]);
        const double square = squares[i] + step.fresh_square * (slope * slope - squares[i]);
        a.new_slots[i] = mean;
        a.new_slots[a.size + i] = square;
        a.new_parameter[i] =
            a.parameter[i] - step.rate * mean / (sqrt(step.square_scale * square) + step.epsilon);
    }
}

const fg_lens_kernels FG_KERNELS(fg_lens) = {descend, coast, adam};
