#include "math/formula/machine.h"

#include "math/dense.h"
#include "math/special.h"
#include "math/tall.h"
#include "math/vector_inline.h"

static double *values_of(const fg_machine *machine, size_t r) {
    return machine->values + r * machine->block;
}

static double *adjoints_of(const fg_machine *machine, size_t r) {
    return machine->uses[r].learns ? machine->adjoints + r * machine->block : NULL;
}

/* The components from a place on, in the rows from `first` on. */
static fg_rows input_at(const fg_machine *machine, fg_source_place place, size_t first) {
    const fg_rows input = machine->inputs[place.input];
    return (fg_rows){fg_row(input, first) + place.component, input.stride};
}

static fg_sums gradient_at(const fg_sums *gradients, fg_source_place place, size_t first) {
    const fg_sums gradient = gradients[place.input];
    return (fg_sums){gradient.data ? fg_sum_row(gradient, first) + place.component : NULL,
                     gradient.stride};
}

/* Forward */

static void load(fg_rows input, size_t count, double *restrict out) {
#pragma GCC unroll 4
    for (size_t i = 0; i < count; i++) {
        out[i] = input.data[i * input.stride];
    }
}

/* The functions that the C library would take one number at a time. False for the others. */
static bool compute_in_vectors(fg_opcode code, size_t count, const double *xs, double *out) {
    if (code != FG_OP_EXP && code != FG_OP_LOG && code != FG_OP_LOGISTIC) {
        return false;
    }
    for (size_t i = 0; i < count; i += FG_WIDTH) {
        const size_t some = fg_some_of(count - i);
        const fg_vector x = fg_load_some(xs + i, some, 1);
        fg_vector y = code == FG_OP_LOG ? fg_log(x) : fg_exp(code == FG_OP_EXP ? x : fg_min(x, -x));
        if (code == FG_OP_LOGISTIC) {
            y = fg_select(x < 0, y, fg_splat(1)) / (1 + y);
        }
        fg_store_some(out + i, some, y);
    }
    return true;
}

/* NOLINTBEGIN(bugprone-branch-clone): it takes all loops under `omp simd` for the same */
static void compute(fg_opcode code, size_t count, const double *xs, const double *zs,
                    double *restrict out) {
    if (count > 1 && compute_in_vectors(code, count, xs, out)) {
        return;
    }
    switch (code) {
#define VALUE(constant, name, value, ...)                                                          \
    case constant:                                                                                 \
        _Pragma("omp simd") for (size_t i = 0; i < count; i++) {                                   \
            const double x = xs[i];                                                                \
            const double z __attribute__((unused)) = zs[i];                                        \
            out[i] = value;                                                                        \
        }                                                                                          \
        break;
        FG_BINARIES(VALUE)
        FG_FUNCTIONS(VALUE)
    default:
        break;
    }
}

static void forward(const fg_machine *machine, size_t first, size_t count) {
    for (size_t r = 0; r < machine->formula->length; r++) {
        const fg_operation *operation = &machine->formula->operations[r];
        const fg_register_use use = machine->uses[r];
        if (!use.needed || (first > 0 && !use.varies)) {
            continue;
        }
        double *out = values_of(machine, r);
        const size_t distinct = use.varies ? count : 1;
        if (operation->code == FG_OP_CONSTANT) {
            out[0] = operation->number;
        } else if (operation->code == FG_OP_INPUT) {
            load(input_at(machine, operation->places[0], first), distinct, out);
        } else if (operation->code == FG_OP_DOT) {
            FG_KERNELS(fg_tall).dots(distinct, operation->length,
                                     input_at(machine, operation->places[0], first),
                                     input_at(machine, operation->places[1], first), out);
        } else {
            compute(operation->code, distinct, values_of(machine, operation->reads[0]),
                    values_of(machine, operation->reads[1]), out);
        }
        if (distinct < count) {
            fg_fill(count - distinct, out[0], out + distinct);
        }
    }
}

/* Backward */

/* Where the seed is zero nothing is added, even through an infinite slope. As a choice between
 * doubles this would be vectorised only with AVX-512. */
FG_INLINE double seeded(double seed, double slope) {
    uint64_t bits;
    memcpy(&bits, &slope, sizeof bits);
    bits &= seed != 0 ? UINT64_MAX : 0;
    memcpy(&slope, &bits, sizeof bits);
    return seed * slope;
}

static void propagate(fg_opcode code, size_t count, const double *xs, const double *zs,
                      const double *ys, const double *seeds, double *d_x, double *d_z) {
    switch (code) {
#define ADD_SLOPE(slope, into)                                                                     \
    if (into) {                                                                                    \
        _Pragma("omp simd") for (size_t i = 0; i < count; i++) {                                   \
            const double x __attribute__((unused)) = xs[i];                                        \
            const double z __attribute__((unused)) = zs[i];                                        \
            const double y __attribute__((unused)) = ys[i];                                        \
            (into)[i] += seeded(seeds[i], slope);                                                  \
        }                                                                                          \
    }
#define BINARY_SLOPES(constant, name, value, in_x, in_z)                                           \
    case constant:                                                                                 \
        ADD_SLOPE(in_x, d_x) ADD_SLOPE(in_z, d_z) break;
#define SLOPE(constant, name, value, in_x)                                                         \
    case constant:                                                                                 \
        ADD_SLOPE(in_x, d_x) break;
        FG_BINARIES(BINARY_SLOPES)
        FG_FUNCTIONS(SLOPE)
    default:
        break;
    }
}

/* NOLINTEND(bugprone-branch-clone) */

static void sow(fg_rows seeds, size_t count, double *adjoints) {
    for (size_t i = 0; i < count; i += FG_WIDTH) {
        const size_t some = fg_some_of(count - i);
        fg_store_some(adjoints + i, some,
                      fg_load_some(adjoints + i, some, 0) + fg_load_rows(seeds, i, some));
    }
}

static void credit(fg_sums gradient, size_t count, const double *adjoints) {
    if (gradient.stride > 0) {
        for (size_t i = 0; i < count; i++) {
            gradient.data[i * gradient.stride] += adjoints[i];
        }
        return;
    }
    fg_vector sum = fg_splat(0);
    for (size_t i = 0; i < count; i += FG_WIDTH) {
        sum += fg_load_some(adjoints + i, fg_some_of(count - i), 0);
    }
    *gradient.data += fg_sum_across(sum);
}

/* One factor's gradient, from the other's values. */
static void credit_dot(size_t length, fg_sums gradient, fg_rows other, size_t count,
                       const double *adjoints) {
    if (gradient.stride == 0) {
        FG_KERNELS(fg_tall).add_rows(count, length, adjoints, other, gradient.data);
        return;
    }
    for (size_t i = 0; i < count; i++) {
        double *sums = fg_sum_row(gradient, i);
        for (size_t k = 0; k < length; k += FG_WIDTH) {
            const size_t some = fg_some_of(length - k);
            fg_store_some(sums + k, some,
                          fg_load_some(sums + k, some, 0) +
                              adjoints[i] * fg_load_some(fg_row(other, i) + k, some, 0));
        }
    }
}

static void backward(const fg_machine *machine, size_t first, size_t count, fg_rows seeds,
                     const fg_sums *gradients) {
    const fg_formula *formula = machine->formula;
    for (size_t output = 0; output < formula->size; output++) {
        double *adjoints = adjoints_of(machine, formula->outputs[output]);
        if (adjoints) {
            sow((fg_rows){fg_row(seeds, first) + output, seeds.stride}, count, adjoints);
        }
    }
    for (size_t r = formula->length; r-- > 0;) {
        const fg_operation *operation = &formula->operations[r];
        double *adjoints = adjoints_of(machine, r);
        if (!adjoints) {
            continue;
        }
        if (operation->code == FG_OP_INPUT) {
            credit(gradient_at(gradients, operation->places[0], first), count, adjoints);
        } else if (operation->code == FG_OP_DOT) {
            for (int side = 0; side < 2; side++) {
                const fg_sums gradient = gradient_at(gradients, operation->places[side], first);
                if (gradient.data) {
                    credit_dot(operation->length, gradient,
                               input_at(machine, operation->places[1 - side], first), count,
                               adjoints);
                }
            }
        } else {
            const size_t x = operation->reads[0];
            const size_t z = operation->reads[1];
            propagate(operation->code, count, values_of(machine, x), values_of(machine, z),
                      values_of(machine, r), adjoints, adjoints_of(machine, x),
                      adjoints_of(machine, z));
        }
        memset(adjoints, 0, count * sizeof *adjoints);
    }
}

const fg_machine_kernels FG_KERNELS(fg_machine) = {forward, backward};
