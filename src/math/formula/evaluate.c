/* Running a tape over many rows, a block at a time, on the machine. */
#include <string.h>

#include "base/memory.h"
#include "math/formula/machine.h"

enum { WIDEST_BLOCK = 256, NARROWEST_BLOCK = 2 * FG_MAX_WIDTH, CACHED_NUMBERS = 1 << 14 };
enum { SHORT_TAPE = 16 }; /* registers and their adjoints, that fit on the stack */

static void trace_inputs(const fg_machine *machine, const fg_sums *gradients,
                         fg_register_use *uses) {
    for (size_t r = 0; r < machine->formula->length; r++) {
        const fg_operation *operation = &machine->formula->operations[r];
        if (operation->code == FG_OP_INPUT || operation->code == FG_OP_DOT) {
            for (int side = 0; side < 2; side++) {
                uses[r].varies |= machine->inputs[operation->places[side].input].stride > 0;
                uses[r].learns |= gradients && gradients[operation->places[side].input].data;
            }
        } else if (operation->code != FG_OP_CONSTANT) {
            uses[r].varies = uses[operation->reads[0]].varies || uses[operation->reads[1]].varies;
            uses[r].learns = uses[operation->reads[0]].learns || uses[operation->reads[1]].learns;
        }
        uses[r].needed = !gradients;
    }
}

/* The slopes of a sum read no value, and those of a product read the other factor alone. */
static void find_needs_of_slopes(const fg_formula *formula, fg_register_use *uses) {
    for (size_t r = formula->length; r-- > 0;) {
        const fg_opcode code = formula->operations[r].code;
        if (fg_operand_count(code) == 0) {
            continue;
        }
        fg_register_use *x = &uses[formula->operations[r].reads[0]];
        fg_register_use *z = &uses[formula->operations[r].reads[1]];
        const bool is_product = code == FG_OP_MULTIPLY;
        uses[r].needed |=
            uses[r].learns && code != FG_OP_ADD && code != FG_OP_SUBTRACT && !is_product;
        x->needed |= uses[r].needed || (is_product && z->learns);
        z->needed |= uses[r].needed || (is_product && x->learns);
    }
}

static fg_status prepare(fg_machine *machine, size_t count, const fg_sums *gradients,
                         fg_arena *scratch) {
    const size_t length = machine->formula->length;
    const size_t cached = CACHED_NUMBERS / length / FG_MAX_WIDTH * FG_MAX_WIDTH;
    machine->block =
        fg_min_size(count, fg_max_size(NARROWEST_BLOCK, fg_min_size(cached, WIDEST_BLOCK)));
    machine->values = FG_TAKE(scratch, double, length * machine->block);
    machine->adjoints = gradients ? FG_ZEROS(scratch, double, length * machine->block) : NULL;
    fg_register_use *uses = FG_ZEROS(scratch, fg_register_use, length);
    FG_TRY(scratch->status);
    machine->uses = uses;
    trace_inputs(machine, gradients, uses);
    if (gradients) {
        find_needs_of_slopes(machine->formula, uses);
    }
    return FG_OK;
}

static void write_outputs(const fg_machine *machine, size_t count, double *out) {
    const size_t size = machine->formula->size;
    if (size == 1) {
        memcpy(out, machine->values + *machine->formula->outputs * machine->block,
               count * sizeof *out);
        return;
    }
    for (size_t output = 0; output < size; output++) {
        const double *values = machine->values + machine->formula->outputs[output] * machine->block;
        for (size_t i = 0; i < count; i++) {
            out[i * size + output] = values[i];
        }
    }
}

/* Writes the outputs, or with `gradients` runs backwards from the seeds. */
static fg_status execute(fg_context *context, const fg_formula *formula, const fg_rows *inputs,
                         size_t count, double *out, fg_rows seeds, const fg_sums *gradients) {
    const fg_machine_kernels *kernels = FG_KERNELS_FOR(fg_machine, context->isa);
    fg_machine machine = {.formula = formula, .inputs = inputs};
    double room[SHORT_TAPE * WIDEST_BLOCK];
    fg_arena scratch;
    fg_arena_init_frugal(&scratch, context, room, sizeof room);
    fg_status status = prepare(&machine, count, gradients, &scratch);
    for (size_t first = 0; first < count && status == FG_OK; first += machine.block) {
        const size_t rows = fg_min_size(machine.block, count - first);
        kernels->forward(&machine, first, rows);
        if (gradients) {
            kernels->backward(&machine, first, rows, seeds, gradients);
        } else {
            write_outputs(&machine, rows, out + first * formula->size);
        }
        status = fg_spend(context, (double)rows * formula->work);
    }
    fg_arena_free(&scratch);
    return status;
}

fg_status fg_formula_evaluate(fg_context *context, const fg_formula *formula, const fg_rows *inputs,
                              size_t count, double *out) {
    return execute(context, formula, inputs, count, out, (fg_rows){0}, NULL);
}

fg_status fg_formula_pull_back(fg_context *context, const fg_formula *formula,
                               const fg_rows *inputs, size_t count, fg_rows seeds,
                               const fg_sums *gradients) {
    return execute(context, formula, inputs, count, NULL, seeds, gradients);
}
