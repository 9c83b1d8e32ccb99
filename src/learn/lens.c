#include "learn/lens.h"

#include <math.h>

#include "learn/lens_kernel.h"
#include "math/dense.h"

static const double ADAM_DECAY = 0.999;
static const double ADAM_EPSILON = 1e-8;

size_t fg_lens_slots(fg_rule rule) {
    return rule == FG_RULE_ADAM ? 2 : rule == FG_RULE_MOMENTUM || rule == FG_RULE_NESTEROV;
}

/* What a moment that began at zero is divided by, after one more step than these. */
static double share_filled(double decay, size_t steps) {
    return 1 - pow(decay, (double)steps + 1);
}

void fg_lens_put(fg_isa isa, const fg_optimiser *optimiser, size_t steps,
                 const fg_put_arrays *arrays) {
    const fg_lens_kernels *kernels = FG_KERNELS_FOR(fg_lens, isa);
    if (optimiser->rule == FG_RULE_ADAM) {
        const fg_adam_step step = {1 - optimiser->momentum, 1 - ADAM_DECAY, ADAM_EPSILON,
                                   optimiser->rate / share_filled(optimiser->momentum, steps),
                                   1 / share_filled(ADAM_DECAY, steps)};
        kernels->adam(step, arrays);
    } else if (optimiser->rule == FG_RULE_GRADIENT_DESCENT) {
        kernels->descend(optimiser->rate, arrays);
    } else {
        kernels->coast(optimiser->rate, optimiser->momentum, arrays);
    }
}

void fg_lens_rates(const fg_optimiser *optimiser, size_t steps, size_t size, const double *slots,
                   double *rates) {
    fg_fill(size, optimiser->rate, rates);
    const double square_share = share_filled(ADAM_DECAY, steps);
    for (size_t i = 0; optimiser->rule == FG_RULE_ADAM && i < size; i++) {
        rates[i] /= sqrt(slots[size + i] / square_share) + ADAM_EPSILON;
    }
}

bool fg_lens_get(const fg_optimiser *optimiser, size_t size, const double *slots,
                 double *parameter) {
    if (optimiser->rule == FG_RULE_NESTEROV) {
        fg_axpy(size, optimiser->momentum, slots, parameter);
    }
    return optimiser->rule == FG_RULE_NESTEROV;
}
