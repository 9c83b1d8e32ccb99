/* An affine formula is f(x) = f(0) + J x. The type's form takes f(0) as a known value, and x joins
 * it as a port with the matrix M J. Parameters move both f(0) and J, and since column j of J is
 * f(e_j) - f(0), reverse passes at those points give all of their gradient. */
#include "infer/forms/formulas.h"

#include <math.h>

#include "base/memory.h"
#include "factors/input.h"
#include "infer/forms/operands.h"
#include "math/dense.h"

/* What a formula reads, with zeros for the unknown. */
typedef struct {
    const fg_argument *formula;
    fg_rows *values;
    fg_sums *gradients;
    bool *unknown;
    bool varies, learns, known;
} inputs;

static fg_status read_inputs(const fg_batch *batch, int argument, fg_arena *arena, inputs *in) {
    const fg_argument *formula = &batch->factor->arguments[argument];
    const size_t count = (size_t)formula->input_count;
    *in = (inputs){formula, FG_TAKE(arena, fg_rows, count), FG_ZEROS(arena, fg_sums, count),
                   FG_TAKE(arena, bool, count), .known = true};
    for (int i = 0; i < formula->input_count && arena->status == FG_OK; i++) {
        const fg_operand *operand = &batch->operands[formula->first_input + i];
        in->unknown[i] = !operand->known;
        if (operand->known) {
            in->values[i] = operand->values;
            in->gradients[i] = operand->gradient;
        } else {
            in->values[i] = (fg_rows){
                FG_ZEROS(arena, double, batch->factor->arguments[formula->first_input + i].size),
                0};
        }
        in->varies |= in->values[i].stride > 0;
        in->learns |= in->gradients[i].data != NULL;
        in->known &= operand->known;
    }
    return arena->status;
}

static fg_status check_finite(fg_context *context, const fg_batch *batch,
                              const fg_argument *formula, const double *values, size_t count) {
    const bool may_vanish =
        batch->factor->type->channels[formula->channel].flags & FG_CHANNEL_INFINITE;
    for (size_t i = isfinite(fg_sum(count, values)) ? count : 0; i < count; i++) {
        if (!isfinite(values[i]) && !(may_vanish && values[i] == -INFINITY)) {
            return fg_refuse_channel(&context->error, batch->factor, formula->channel,
                                     "has a formula that gives %s in row %zu",
                                     isnan(values[i]) ? "no number" : "infinity",
                                     i / formula->size);
        }
    }
    return FG_OK;
}

fg_status fg_run_formula(fg_context *context, const fg_batch *batch, int argument, bool at_zero,
                         fg_arena *arena) {
    inputs in;
    FG_TRY(read_inputs(batch, argument, arena, &in));
    const size_t size = in.formula->size;
    if (!in.known && !at_zero) {
        return fg_make_unknown(arena, size, &batch->operands[argument]);
    }
    const size_t rows = in.varies ? batch->count : 1;
    const size_t stride = in.varies ? size : 0;
    double *values = FG_TAKE(arena, double, rows *size);
    double *gradient = in.learns ? FG_ZEROS(arena, double, rows *size) : NULL;
    FG_TRY(arena->status);
    FG_TRY(fg_formula_evaluate(context, in.formula->formula, in.values, rows, values));
    batch->operands[argument] = (fg_operand){{values, stride}, true, {gradient, stride}};
    return FG_OK;
}

fg_status fg_evaluate_formula(fg_context *context, const fg_batch *batch, int argument,
                              bool at_zero, fg_arena *arena) {
    FG_TRY(fg_run_formula(context, batch, argument, at_zero, arena));
    const fg_argument *formula = &batch->factor->arguments[argument];
    const fg_operand *result = &batch->operands[argument];
    const size_t rows = result->known ? fg_distinct_rows(result->values.stride, batch->count) : 0;
    return check_finite(context, batch, formula, result->values.data, rows * formula->size);
}

fg_status fg_dependence_of(const fg_batch *batch, int argument, fg_arena *arena,
                           fg_dependence *dependence) {
    inputs in;
    FG_TRY(read_inputs(batch, argument, arena, &in));
    return fg_formula_dependence(in.formula->formula, in.values, in.unknown, arena, dependence);
}

/* One reverse pass for each of the formula's outputs. */
static fg_status differentiate(fg_context *context, const inputs *in, int input, size_t width,
                               size_t rows, fg_arena *arena, double *jacobians) {
    const size_t size = in->formula->size;
    fg_sums *wanted = FG_ZEROS(arena, fg_sums, (size_t)in->formula->input_count);
    double *seed = FG_ZEROS(arena, double, size);
    FG_TRY(arena->status);
    for (size_t output = 0; output < size; output++) {
        seed[output] = 1;
        wanted[input - in->formula->first_input] =
            (fg_sums){jacobians + output * width, size * width};
        FG_TRY(fg_formula_pull_back(context, in->formula->formula, in->values, rows,
                                    (fg_rows){seed, 0}, wanted));
        seed[output] = 0;
    }
    return FG_OK;
}

/* out += outer inner, where the first is most often the identity. */
static void add_sparse_product(size_t height, size_t width, size_t size, const double *outer,
                               const double *inner, double *out) {
    for (size_t i = 0; i < height; i++) {
        for (size_t k = 0; k < size; k++) {
            if (outer[i * size + k] != 0) {
                fg_axpy(width, outer[i * size + k], inner + k * width, out + i * width);
            }
        }
    }
}

fg_status fg_find_slope(fg_context *context, const fg_batch *batch, size_t height, bool by_row,
                        fg_arena *arena, fg_slope *slope, fg_port *port) {
    inputs in;
    FG_TRY(read_inputs(batch, slope->formula, arena, &in));
    const size_t size = in.formula->size;
    const size_t width = batch->factor->arguments[slope->input].size;
    const bool varies = by_row || slope->outer.stride > 0;
    const size_t inner_rows = fg_distinct_rows(by_row, batch->count);
    const size_t rows = fg_distinct_rows(varies, batch->count);
    double *jacobians = FG_ZEROS(arena, double, fg_multiply_sizes(inner_rows, size * width));
    double *matrices = FG_ZEROS(arena, double, fg_multiply_sizes(rows, height * width));
    FG_TRY(arena->status);
    FG_TRY(differentiate(context, &in, slope->input, width, inner_rows, arena, jacobians));
    slope->inner = (fg_rows){jacobians, by_row ? size * width : 0};
    FG_TRY(fg_spend(context, (double)rows * (double)(height * width * size + 5)));
    for (size_t row = 0; row < rows; row++) {
        add_sparse_product(height, width, size, fg_row(slope->outer, row),
                           fg_row(slope->inner, row), matrices + row * height * width);
    }
    *port = (fg_port){.argument = slope->input,
                      .size = width,
                      .matrix = {matrices, varies ? height * width : 0},
                      .learns = in.learns};
    return check_finite(context, batch, in.formula, matrices, rows * height * width);
}

static const fg_port *port_of_slope(const fg_plate *plate, int slope) {
    return &plate->form.ports[plate->form.port_count - plate->slope_count + slope];
}

static size_t adjoint_rows(const fg_plate *plate, const fg_port *port) {
    return !port->d_matrix.data ? 0 : port->d_matrix.stride > 0 ? plate->batch.count : 1;
}

/* dM += d(M J) J' */
void fg_pull_back_slopes(const fg_plate *plate) {
    const fg_form *form = &plate->form;
    for (int i = 0; i < plate->slope_count; i++) {
        const fg_slope *slope = &plate->slopes[i];
        const fg_port *added = port_of_slope(plate, i);
        for (const fg_port *own = form->ports; own < port_of_slope(plate, 0); own++) {
            for (size_t row = 0;
                 own->argument == slope->formula && own->learns && row < adjoint_rows(plate, added);
                 row++) {
                fg_multiply(form->height, own->size, added->size, 1,
                            fg_sum_row(added->d_matrix, row), FG_AS_IS, fg_row(slope->inner, row),
                            FG_TRANSPOSED, fg_sum_row(own->d_matrix, row));
            }
        }
    }
}

/* Column j of dJ = M' d(M J) seeds a pass at e_j, and its negative one at zero. */
static fg_status pull_back_jacobian(fg_context *context, const fg_plate *plate, int index,
                                    fg_arena *scratch) {
    const fg_slope *slope = &plate->slopes[index];
    const fg_port *port = port_of_slope(plate, index);
    inputs in;
    FG_TRY(read_inputs(&plate->batch, slope->formula, scratch, &in));
    const size_t size = in.formula->size;
    const size_t rows = in.learns ? adjoint_rows(plate, port) : 0;
    double *seeds = FG_TAKE(scratch, double, rows *size);
    double *point = FG_ZEROS(scratch, double, port->size);
    FG_TRY(scratch->status);
    in.values[slope->input - in.formula->first_input].data = point;
    for (size_t j = 0; j < port->size && rows > 0; j++) {
        fg_fill(rows * size, 0, seeds);
        for (size_t row = 0; row < rows; row++) {
            for (size_t i = 0; i < plate->form.height; i++) {
                fg_axpy(size, fg_sum_row(port->d_matrix, row)[i * port->size + j],
                        fg_row(slope->outer, row) + i * size, seeds + row * size);
            }
        }
        for (int coordinate = 1; coordinate >= 0; coordinate--) {
            point[j] = coordinate;
            FG_TRY(fg_formula_pull_back(context, in.formula->formula, in.values, rows,
                                        (fg_rows){seeds, size}, in.gradients));
            fg_scale(rows * size, -1, seeds);
        }
    }
    return FG_OK;
}

fg_status fg_pull_back_formulas(fg_context *context, const fg_plate *plate, fg_arena *scratch) {
    const fg_batch *batch = &plate->batch;
    for (int i = 0; i < batch->factor->argument_count; i++) {
        const fg_sums seeds = batch->operands[i].gradient;
        if (batch->factor->arguments[i].source == FG_FROM_FORMULA && seeds.data) {
            inputs in;
            FG_TRY(read_inputs(batch, i, scratch, &in));
            FG_TRY(fg_formula_pull_back(context, in.formula->formula, in.values,
                                        in.varies ? batch->count : 1,
                                        (fg_rows){seeds.data, seeds.stride}, in.gradients));
        }
    }
    for (int i = 0; i < plate->slope_count; i++) {
        FG_TRY(pull_back_jacobian(context, plate, i, scratch));
    }
    return FG_OK;
}
