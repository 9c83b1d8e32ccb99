/* The vector machine that runs a tape: a register holds a block of rows, so that each operation is
 * one short loop. Private to this folder. */
#ifndef FG_MATH_MACHINE_H
#define FG_MATH_MACHINE_H

#include "math/formula/tape.h"
#include "math/simd.h"

typedef struct {
    bool varies; /* between rows; if not, it is computed for the first block alone */
    bool learns; /* an input whose gradient is wanted flows into it */
    bool needed; /* its value is, for an output or for a slope */
} fg_register_use;

typedef struct {
    const fg_formula *formula;
    const fg_rows *inputs;
    const fg_register_use *uses;
    size_t block;     /* rows in a register */
    double *values;   /* by register */
    double *adjoints; /* likewise; zero between blocks */
} fg_machine;

/* Each works on the block of `count` rows from `first` on. */
typedef struct {
    void (*forward)(const fg_machine *machine, size_t first, size_t count);
    void (*backward)(const fg_machine *machine, size_t first, size_t count, fg_rows seeds,
                     const fg_sums *gradients);
} fg_machine_kernels;

FG_KERNELS_DECLARE(fg_machine_kernels, fg_machine);

#endif
