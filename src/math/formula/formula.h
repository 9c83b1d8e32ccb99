/* Formulas: text that is parsed once into a tape of scalar operations, evaluated a block of rows at
 * a time, and differentiated in reverse.
 *
 * Vectors and matrices exist only while parsing, as lists of the tape's registers, so evaluation,
 * derivatives and the test for being affine know scalars alone. The one exception is the dot
 * product of two inputs, which is a single operation. */
#ifndef FG_MATH_FORMULA_H
#define FG_MATH_FORMULA_H

#include <stdint.h>

#include "factord/arena.h"
#include "math/rows.h"

enum { FG_MAX_OPERATIONS = 1 << 20, FG_MAX_FORMULA_DEPTH = 64 };

/* An operation's result is the register with its own index, and it reads earlier ones. */
typedef struct fg_operation fg_operation;

typedef struct {
    fg_context *context;
    fg_arena *arena;
    fg_operation *operations;
    size_t length, capacity;
    fg_status status; /* sticky, like an arena's */
    int depth;        /* of nested brackets and formulas */
} fg_formula_tape;

/* A scalar, vector or matrix on a tape. */
typedef struct {
    int rank;
    size_t shape[2];
    size_t size;
    const uint32_t *registers;
    size_t states; /* if it is a discrete variable, and so may be an index; otherwise 0 */
} fg_expression;

/* Reads the caller's input with this number. Axes past the second are refused. */
fg_status fg_tape_input(fg_formula_tape *tape, uint32_t input, int rank, const size_t *shape,
                        fg_expression *out);

/* Says what a name stands for, or returns FG_NOT_FOUND. `subscript` is the "[...]" that follows it,
 * or NULL; set *took_subscript if the name and that together were resolved. */
typedef fg_status fg_resolver(void *user, const char *name, const char *subscript,
                              bool *took_subscript, fg_expression *out);

/* Refuses bad text as FG_INVALID, giving the character's place. */
fg_status fg_formula_parse(fg_formula_tape *tape, const char *text, fg_resolver *resolve,
                           void *user, fg_expression *out);

/* In text that parses, the next name that is not a function's, or NULL. *subscript is the length of
 * the "[...]" that follows its *length bytes, spaces included, or 0. */
const char *fg_formula_next_name(const char *text, size_t *length, size_t *subscript);

typedef struct {
    const fg_operation *operations;
    size_t length;
    const uint32_t *outputs; /* registers */
    size_t size;
    double work; /* for one row, in fg_spend's units */
} fg_formula;

/* Copies into `keep` the operations that the result depends on. */
fg_status fg_formula_finish(const fg_formula_tape *tape, const fg_expression *result,
                            fg_arena *keep, fg_formula *formula);

/* Writes `size` numbers for each of `count` rows. */
fg_status fg_formula_evaluate(fg_context *context, const fg_formula *formula, const fg_rows *inputs,
                              size_t count, double *out);

/* Adds to each input's gradient, where wanted, that of the sum over rows of seeds . outputs. */
fg_status fg_formula_pull_back(fg_context *context, const fg_formula *formula,
                               const fg_rows *inputs, size_t count, fg_rows seeds,
                               const fg_sums *gradients);

/* How the outputs depend on the inputs that are `unknown`. */
typedef struct {
    bool affine;
    bool slope_varies; /* if affine: the derivatives depend on an input that has a stride */
} fg_dependence;
fg_status fg_formula_dependence(const fg_formula *formula, const fg_rows *inputs,
                                const bool *unknown, fg_arena *scratch, fg_dependence *dependence);

#endif
