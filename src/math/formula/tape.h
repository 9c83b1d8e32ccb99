/* The operations on a tape, and the algebra of expressions over them. Private to this folder. */
#ifndef FG_MATH_TAPE_H
#define FG_MATH_TAPE_H

#include "math/formula/formula.h"

/* X(constant, name, value, slope) for the functions of one number x, whose value is y. */
#define FG_FUNCTIONS(X)                                                                            \
    X(FG_OP_EXP, "exp", exp(x), y)                                                                 \
    X(FG_OP_EXPM1, "expm1", expm1(x), y + 1)                                                       \
    X(FG_OP_LOG, "log", log(x), 1 / x)                                                             \
    X(FG_OP_LOG1P, "log1p", log1p(x), 1 / (1 + x))                                                 \
    X(FG_OP_LOG10, "log10", log10(x), M_LOG10E / x)                                                \
    X(FG_OP_SQRT, "sqrt", sqrt(x), 0.5 / y)                                                        \
    X(FG_OP_ABS, "abs", fabs(x), (x > 0) - (x < 0))                                                \
    X(FG_OP_SIN, "sin", sin(x), cos(x))                                                            \
    X(FG_OP_COS, "cos", cos(x), -sin(x))                                                           \
    X(FG_OP_TAN, "tan", tan(x), 1 + y * y)                                                         \
    X(FG_OP_ASIN, "asin", asin(x), 1 / sqrt(1 - x * x))                                            \
    X(FG_OP_ACOS, "acos", acos(x), -1 / sqrt(1 - x * x))                                           \
    X(FG_OP_ATAN, "atan", atan(x), 1 / (1 + x * x))                                                \
    X(FG_OP_SINH, "sinh", sinh(x), cosh(x))                                                        \
    X(FG_OP_COSH, "cosh", cosh(x), sinh(x))                                                        \
    X(FG_OP_TANH, "tanh", tanh(x), 1 - y * y)                                                      \
    X(FG_OP_WRAP, "wrap", remainder(x, 2 * M_PI), 1)                                               \
    X(FG_OP_ERF, "erf", erf(x), exp(-x *x) * M_2_SQRTPI)                                           \
    X(FG_OP_NORMCDF, "normcdf", fg_normal_cdf(x), fg_normal_pdf(x))                                \
    X(FG_OP_LOGISTIC, "logistic", fg_logistic(x), y *(1 - y))                                      \
    X(FG_OP_LOGIT, "logit", log(x / (1 - x)), 1 / (x * (1 - x)))                                   \
    X(FG_OP_SOFTPLUS, "softplus", fg_softplus(x), fg_logistic(x))

/* X(constant, name, value, slope in x, slope in z) for those of two numbers, x and z. */
#define FG_BINARIES(X)                                                                             \
    X(FG_OP_ADD, "+", x + z, 1, 1)                                                                 \
    X(FG_OP_SUBTRACT, "-", x - z, 1, -1)                                                           \
    X(FG_OP_MULTIPLY, "*", (x) * (z), z, x)                                                        \
    X(FG_OP_DIVIDE, "/", x / z, 1 / z, -y / z)                                                     \
    X(FG_OP_EQUAL, "=", isnan(x) ? x : x == z, 0, 0)                                               \
    X(FG_OP_POWER, "pow", pow(x, z), z == 0 ? 0 : z * pow(x, z - 1), x > 0 ? y * log(x) : 0)       \
    X(FG_OP_ATAN2, "atan2", atan2(x, z), z / (x * x + z * z), -x / (x * x + z * z))                \
    X(FG_OP_HYPOT, "hypot", hypot(x, z), y > 0 ? x / y : 0, y > 0 ? z / y : 0)                     \
    X(FG_OP_MIN, "min", x < z || isnan(x) ? x : z, x < z, !(x < z))                                \
    X(FG_OP_MAX, "max", x > z || isnan(x) ? x : z, x > z, !(x > z))

#define FG_OPCODE(constant, ...) constant,
typedef enum {
    FG_OP_CONSTANT,
    FG_OP_INPUT,
    FG_OP_DOT, /* of two runs of inputs' components, which are read in place */
    FG_BINARIES(FG_OPCODE) FG_FUNCTIONS(FG_OPCODE)
} fg_opcode;
#undef FG_OPCODE

static inline int fg_operand_count(fg_opcode code) {
    return code < FG_OP_ADD ? 0 : code < FG_OP_EXP ? 2 : 1;
}

typedef struct {
    uint32_t input, component;
} fg_source_place;

struct fg_operation {
    fg_opcode code;
    uint32_t length; /* of a dot product */
    union {
        uint32_t reads[2];
        fg_source_place places[2]; /* an input has the same one twice */
        double number;
    };
};

/* These fail into the tape's status, and then give a scalar that is safe to go on with. Messages
 * name no place; the parser adds it. */
fg_expression fg_tape_fail(fg_formula_tape *tape, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
fg_expression fg_tape_number(fg_formula_tape *tape, double number);
fg_expression fg_tape_binary(fg_formula_tape *tape, fg_opcode code, fg_expression x,
                             fg_expression z);
fg_expression fg_tape_matmul(fg_formula_tape *tape, fg_expression x, fg_expression z);
fg_expression fg_tape_stack(fg_formula_tape *tape, const fg_expression *items, size_t count);
fg_expression fg_tape_call(fg_formula_tape *tape, const char *name, const fg_expression *arguments,
                           size_t count);

/* Keeps `start` to `stop` of an axis, or with `drop` just `start`, without the axis. */
fg_expression fg_tape_slice(fg_formula_tape *tape, fg_expression x, int axis, size_t start,
                            size_t stop, bool drop);

/* Drops an axis, keeping the part that a discrete variable's state picks. */
fg_expression fg_tape_pick(fg_formula_tape *tape, fg_expression x, int axis, fg_expression index);

#endif
