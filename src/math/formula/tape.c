/* Unrolling expressions onto a tape. */
#include "math/formula/tape.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/memory.h"
#include "factord/value.h"

enum { SHORTEST_DOT = 4 }; /* a shorter one is quicker across rows than along one */

static const uint32_t first_register = 0;
static const fg_expression placeholder = {.size = 1, .registers = &first_register};

fg_expression fg_tape_fail(fg_formula_tape *tape, const char *format, ...) {
    if (tape->status == FG_OK) {
        char reason[sizeof tape->context->error.detail];
        va_list arguments;
        va_start(arguments, format);
        vsnprintf(reason, sizeof reason, format, arguments);
        va_end(arguments);
        tape->status = FG_FAIL(&tape->context->error, FG_INVALID, "%s", reason);
    }
    return placeholder;
}

/* Whether `count` more steps of work are allowed. */
static bool has_room(fg_formula_tape *tape, size_t count) {
    if (tape->status == FG_OK && fg_add_sizes(tape->length, count) > FG_MAX_OPERATIONS) {
        tape->status = FG_FAIL(&tape->context->error, FG_TOO_EXPENSIVE,
                               "the formula takes over %d operations; use a factor's `A` for large "
                               "matrices",
                               FG_MAX_OPERATIONS);
    }
    if (tape->status == FG_OK) {
        tape->status = fg_spend(tape->context, 10 * (double)count);
    }
    return tape->status == FG_OK;
}

static uint32_t emit(fg_formula_tape *tape, fg_operation operation) {
    if (!has_room(tape, 1)) {
        return 0;
    }
    fg_operation *operations = fg_arena_grow(tape->arena, tape->operations, &tape->capacity,
                                             tape->length + 1, sizeof operation);
    if (!operations) {
        tape->status = tape->arena->status;
        return 0;
    }
    tape->operations = operations;
    operations[tape->length] = operation;
    return (uint32_t)tape->length++;
}

static uint32_t constant(fg_formula_tape *tape, double number) {
    return emit(tape, (fg_operation){.code = FG_OP_CONSTANT, .number = number});
}

static bool is_number(const fg_formula_tape *tape, uint32_t x, double number) {
    return tape->status == FG_OK && tape->operations[x].code == FG_OP_CONSTANT &&
           tape->operations[x].number == number;
}

/* The zeros and ones of matrix literals vanish here, which keeps products short. */
static uint32_t apply(fg_formula_tape *tape, fg_opcode code, uint32_t x, uint32_t z) {
    if (code == FG_OP_MULTIPLY && (is_number(tape, x, 0) || is_number(tape, z, 1))) {
        return x;
    }
    if (code == FG_OP_MULTIPLY && (is_number(tape, z, 0) || is_number(tape, x, 1))) {
        return z;
    }
    if (code == FG_OP_ADD && (is_number(tape, x, 0) || is_number(tape, z, 0))) {
        return is_number(tape, x, 0) ? z : x;
    }
    if (code == FG_OP_POWER && (is_number(tape, z, 1) || is_number(tape, z, 2))) {
        return is_number(tape, z, 1) ? x
                                     : emit(tape, (fg_operation){FG_OP_MULTIPLY, .reads = {x, x}});
    }
    return emit(tape, (fg_operation){code, .reads = {x, z}});
}

/* Gives *out this shape, and returns its registers to fill in; or fails, and returns NULL. */
static uint32_t *shaped(fg_formula_tape *tape, int rank, size_t rows, size_t columns,
                        fg_expression *out) {
    *out = (fg_expression){.rank = rank, .shape = {rows, columns}};
    out->size = fg_shape_size(rank, out->shape);
    uint32_t *registers =
        has_room(tape, out->size) ? FG_TAKE(tape->arena, uint32_t, out->size) : NULL;
    if (!registers) {
        tape->status = tape->status != FG_OK ? tape->status : tape->arena->status;
        *out = placeholder;
        return NULL;
    }
    out->registers = registers;
    return registers;
}

static fg_expression scalar(fg_formula_tape *tape, uint32_t x) {
    fg_expression out;
    uint32_t *registers = shaped(tape, 0, 0, 0, &out);
    if (registers) {
        registers[0] = x;
    }
    return out;
}

fg_expression fg_tape_number(fg_formula_tape *tape, double number) {
    return scalar(tape, constant(tape, number));
}

fg_status fg_tape_input(fg_formula_tape *tape, uint32_t input, int rank, const size_t *shape,
                        fg_expression *out) {
    if (rank > 2 || fg_shape_size(rank, shape) == 0) {
        *out = fg_tape_fail(tape, "a formula reads numbers, vectors and matrices, not %s",
                            fg_name_shape(rank, shape).text);
        return tape->status;
    }
    uint32_t *registers = shaped(tape, rank, rank > 0 ? shape[0] : 0, rank > 1 ? shape[1] : 0, out);
    for (uint32_t i = 0; registers && i < out->size; i++) {
        registers[i] = emit(tape, (fg_operation){FG_OP_INPUT, .places = {{input, i}, {input, i}}});
    }
    return tape->status;
}

static bool same_shape(const fg_expression *x, const fg_expression *z) {
    return x->rank == z->rank && memcmp(x->shape, z->shape, (size_t)x->rank * sizeof(size_t)) == 0;
}

static fg_expression misfit(fg_formula_tape *tape, const char *doing, const fg_expression *x,
                            const fg_expression *z) {
    return fg_tape_fail(tape, "cannot %s %s and %s", doing, fg_name_shape(x->rank, x->shape).text,
                        fg_name_shape(z->rank, z->shape).text);
}

fg_expression fg_tape_binary(fg_formula_tape *tape, fg_opcode code, fg_expression x,
                             fg_expression z) {
    if (x.rank > 0 && z.rank > 0 && !same_shape(&x, &z)) {
        return misfit(tape, "combine, element by element,", &x, &z);
    }
    const fg_expression *larger = x.rank > 0 ? &x : &z;
    fg_expression out;
    uint32_t *registers = shaped(tape, larger->rank, larger->shape[0], larger->shape[1], &out);
    for (size_t i = 0; registers && i < out.size; i++) {
        registers[i] =
            apply(tape, code, x.registers[x.rank > 0 ? i : 0], z.registers[z.rank > 0 ? i : 0]);
    }
    return out;
}

/* Whether these registers are components of one input that lie side by side. */
static bool is_run(const fg_formula_tape *tape, const uint32_t *registers, size_t step,
                   size_t count) {
    const fg_source_place first = tape->operations[registers[0]].places[0];
    bool follows = true;
    for (size_t k = 0; k < count && follows; k++) {
        const fg_operation *operation = &tape->operations[registers[k * step]];
        follows = operation->code == FG_OP_INPUT && operation->places[0].input == first.input &&
                  operation->places[0].component == first.component + k;
    }
    return follows;
}

static uint32_t dot(fg_formula_tape *tape, const uint32_t *x, const uint32_t *z, size_t z_step,
                    size_t count) {
    if (count >= SHORTEST_DOT && tape->status == FG_OK && is_run(tape, x, 1, count) &&
        is_run(tape, z, z_step, count)) {
        return emit(tape, (fg_operation){FG_OP_DOT, (uint32_t)count,
                                         .places = {tape->operations[*x].places[0],
                                                    tape->operations[*z].places[0]}});
    }
    uint32_t sum = apply(tape, FG_OP_MULTIPLY, x[0], z[0]);
    for (size_t k = 1; k < count; k++) {
        sum = apply(tape, FG_OP_ADD, sum, apply(tape, FG_OP_MULTIPLY, x[k], z[k * z_step]));
    }
    return sum;
}

fg_expression fg_tape_matmul(fg_formula_tape *tape, fg_expression x, fg_expression z) {
    if (x.rank == 0 || z.rank == 0 || x.shape[x.rank - 1] != z.shape[0]) {
        return misfit(tape, "take the matrix product of", &x, &z);
    }
    const size_t inner = z.shape[0];
    const size_t rows = x.size / inner;
    const size_t columns = z.size / inner;
    fg_expression out;
    has_room(tape, fg_multiply_sizes(rows, z.size));
    uint32_t *registers =
        shaped(tape, x.rank + z.rank - 2, x.rank == 2 ? rows : columns, columns, &out);
    for (size_t i = 0; registers && i < out.size; i++) {
        registers[i] =
            dot(tape, x.registers + i / columns * inner, z.registers + i % columns, columns, inner);
    }
    return out;
}

/* As a product with a vector that is 1 at the index, and 0 elsewhere. */
fg_expression fg_tape_pick(fg_formula_tape *tape, fg_expression x, int axis, fg_expression index) {
    if (index.states != x.shape[axis] || index.size != 1) {
        return fg_tape_fail(tape, "expected a whole index, or a discrete variable with %zu states",
                            x.shape[axis]);
    }
    fg_expression marks;
    uint32_t *registers = shaped(tape, 1, index.states, 0, &marks);
    for (size_t i = 0; registers && i < index.states; i++) {
        registers[i] = apply(tape, FG_OP_EQUAL, *index.registers, constant(tape, (double)i));
    }
    return axis == 0 ? fg_tape_matmul(tape, marks, x) : fg_tape_matmul(tape, x, marks);
}

fg_expression fg_tape_stack(fg_formula_tape *tape, const fg_expression *items, size_t count) {
    if (items[0].rank == 2) {
        return fg_tape_fail(tape, "a literal has at most two axes");
    }
    for (size_t i = 1; i < count; i++) {
        if (!same_shape(&items[0], &items[i])) {
            return misfit(tape, "put in one list", &items[0], &items[i]);
        }
    }
    fg_expression out;
    uint32_t *registers = shaped(tape, items[0].rank + 1, count, items[0].size, &out);
    for (size_t i = 0; registers && i < out.size; i++) {
        registers[i] = items[i / items[0].size].registers[i % items[0].size];
    }
    return out;
}

fg_expression fg_tape_slice(fg_formula_tape *tape, fg_expression x, int axis, size_t start,
                            size_t stop, bool drop) {
    const size_t width = x.rank == 2 ? x.shape[1] : 1;
    const size_t rows = axis == 0 ? stop - start : x.shape[0];
    const size_t columns = axis == 0 ? width : stop - start;
    fg_expression out;
    uint32_t *registers =
        shaped(tape, x.rank - drop, drop && axis == 0 ? columns : rows, columns, &out);
    for (size_t i = 0; registers && i < out.size; i++) {
        registers[i] =
            x.registers[(axis == 0 ? start * width : start) + i / columns * width + i % columns];
    }
    return out;
}

static fg_expression fold(fg_formula_tape *tape, fg_opcode code, fg_expression x) {
    uint32_t total = x.registers[0];
    for (size_t i = 1; i < x.size; i++) {
        total = apply(tape, code, total, x.registers[i]);
    }
    return scalar(tape, total);
}

static fg_expression sum(fg_formula_tape *tape, fg_expression x) {
    return fold(tape, FG_OP_ADD, x);
}

static fg_expression norm(fg_formula_tape *tape, fg_expression x) {
    return x.size > 1 ? fold(tape, FG_OP_HYPOT, x)
                      : sum(tape, fg_tape_binary(tape, FG_OP_ABS, x, x));
}

static fg_expression softmax(fg_formula_tape *tape, fg_expression x) {
    const fg_expression shifted = fg_tape_binary(tape, FG_OP_SUBTRACT, x, fold(tape, FG_OP_MAX, x));
    const fg_expression weights = fg_tape_binary(tape, FG_OP_EXP, shifted, shifted);
    return fg_tape_binary(tape, FG_OP_DIVIDE, weights, sum(tape, weights));
}

static fg_expression transpose(fg_formula_tape *tape, fg_expression x) {
    fg_expression out = x;
    uint32_t *registers = x.rank == 2 ? shaped(tape, 2, x.shape[1], x.shape[0], &out) : NULL;
    for (size_t i = 0; registers && i < out.size; i++) {
        registers[i] = x.registers[i % x.shape[0] * x.shape[1] + i / x.shape[0]];
    }
    return out;
}

static fg_expression diagonal(fg_formula_tape *tape, fg_expression x) {
    if (x.rank != 1) {
        return fg_tape_fail(tape, "diag takes a vector");
    }
    const uint32_t zero = constant(tape, 0);
    fg_expression out;
    uint32_t *registers = shaped(tape, 2, x.size, x.size, &out);
    for (size_t i = 0; registers && i < out.size; i++) {
        registers[i] = i / x.size == i % x.size ? x.registers[i / x.size] : zero;
    }
    return out;
}

#define ELEMENTWISE(constant, name, ...) {name, constant, NULL},
static const struct {
    const char *name;
    fg_opcode code;
    fg_expression (*of_whole)(fg_formula_tape *tape, fg_expression x); /* in place of the code */
} functions[] = {{"sum", 0, sum},         {"norm", 0, norm},
                 {"softmax", 0, softmax}, {"transpose", 0, transpose},
                 {"diag", 0, diagonal},   FG_BINARIES(ELEMENTWISE) FG_FUNCTIONS(ELEMENTWISE)};

fg_expression fg_tape_call(fg_formula_tape *tape, const char *name, const fg_expression *arguments,
                           size_t count) {
    const char *names[FG_LENGTH(functions) + 1] = {0};
    for (size_t i = 0, listed = 0; i < FG_LENGTH(functions); i++) {
        if (strcmp(functions[i].name, name) != 0) {
            names[listed] = functions[i].name[1] != '\0' ? functions[i].name : NULL;
            listed += names[listed] != NULL;
            continue;
        }
        const int arity = functions[i].of_whole ? 1 : fg_operand_count(functions[i].code);
        if (count != (size_t)arity) {
            return fg_tape_fail(tape, "%s takes %s", name,
                                arity == 1 ? "one argument" : "two arguments");
        }
        return functions[i].of_whole
                   ? functions[i].of_whole(tape, arguments[0])
                   : fg_tape_binary(tape, functions[i].code, arguments[0], arguments[count - 1]);
    }
    return fg_tape_fail(tape, "there is no function %.40s; there are: %s", name,
                        fg_list_words(names).text);
}

fg_status fg_formula_finish(const fg_formula_tape *tape, const fg_expression *result,
                            fg_arena *keep, fg_formula *formula) {
    uint32_t *renamed =
        FG_ZEROS(tape->arena, uint32_t, tape->length); /* at first, 1 if it is needed */
    FG_TRY(tape->arena->status);
    for (size_t i = 0; i < result->size; i++) {
        renamed[result->registers[i]] = 1;
    }
    size_t length = 0;
    double work = 0;
    for (size_t i = tape->length; i-- > 0;) {
        length += renamed[i];
        work += renamed[i] * (4 + (double)tape->operations[i].length / 2);
        if (renamed[i] && fg_operand_count(tape->operations[i].code) > 0) {
            renamed[tape->operations[i].reads[0]] = renamed[tape->operations[i].reads[1]] = 1;
        }
    }
    fg_operation *operations = FG_TAKE(keep, fg_operation, length);
    uint32_t *outputs = FG_TAKE(keep, uint32_t, result->size);
    FG_TRY(keep->status);
    for (uint32_t i = 0, kept = 0; i < tape->length; i++) {
        if (renamed[i]) {
            operations[kept] = tape->operations[i];
            for (int side = 0; side < 2 && fg_operand_count(operations[kept].code) > 0; side++) {
                operations[kept].reads[side] = renamed[operations[kept].reads[side]];
            }
            renamed[i] = kept++;
        }
    }
    for (size_t i = 0; i < result->size; i++) {
        outputs[i] = renamed[result->registers[i]];
    }
    *formula = (fg_formula){operations, length, outputs, result->size, work};
    return FG_OK;
}
