#include "learn/proximal/split.h"

#include <math.h>
#include <string.h>

#include "factors/loss.h"
#include "graph/declaration.h"

static bool is_fixed(const fg_graph *optimizer, const fg_argument *side) {
    return fg_is_constant(side) ||
           (side->source == FG_FROM_VARIABLE && fg_has_data(optimizer, side->reference.variable));
}

fg_split fg_sides_of(const fg_graph *optimizer, const fg_factor *loss) {
    const fg_argument *of = fg_argument_of(loss, FG_LOSS_OF);
    const fg_argument *target = fg_argument_of(loss, FG_LOSS_TARGET);
    const bool swapped = is_fixed(optimizer, of) && !fg_is_constant(target);
    const fg_argument *moving = swapped ? target : of;
    return (fg_split){.optimizer = optimizer,
                      .loss = loss,
                      .moving = moving,
                      .other = swapped ? of : target,
                      .size = loss->count * moving->size};
}

fg_split fg_split_new(const fg_graph *optimizer, const fg_factor *loss, fg_arena *arena) {
    fg_split split = fg_sides_of(optimizer, loss);
    split.copy = FG_ZEROS(arena, double, split.size);
    split.force = FG_ZEROS(arena, double, split.size);
    return split;
}

/* Where an argument that is no formula has its numbers for a row. */
static const double *row_of(const fg_argument *argument, double *const *values, size_t row) {
    if (fg_is_constant(argument)) {
        return argument->numbers + (argument->source == FG_FROM_EACH ? row * argument->size : 0);
    }
    return values[argument->reference.variable] +
           fg_element(&argument->reference, row) * argument->size;
}

/* What such an argument has for number i of d. One that is left out is 1. */
static double number_of(const fg_split *split, const fg_argument *argument, double *const *values,
                        size_t i) {
    return argument ? row_of(argument, values, i / split->moving->size)[i % argument->size] : 1;
}

fg_status fg_split_pull(const fg_split *split, double rate, fg_arena *arena, fg_value *over,
                        const double **centres) {
    const bool to_constant = fg_is_constant(split->other);
    const fg_value declared = fg_factor_declaration(split->optimizer, split->loss, arena);
    double *numbers = FG_TAKE(arena, double, split->size);
    fg_builder sides = fg_build(arena, 2);
    FG_TRY(arena->status);
    for (size_t i = 0; i < split->size; i++) {
        numbers[i] = split->copy[i] - rate * split->force[i] +
                     (to_constant ? number_of(split, split->other, NULL, i) : 0);
    }
    const fg_channel *channels = split->loss->type->channels;
    const fg_value moving = *fg_field(&declared, channels[split->moving->channel].name);
    fg_push(&sides, moving);
    fg_push(&sides, *fg_field(&declared, channels[split->other->channel].name));
    *over = to_constant ? moving : fg_built_list(&sides);
    *centres = numbers;
    return arena->status;
}

static fg_status read_rows(const fg_argument *argument, size_t count, double *const *values,
                           fg_arena *arena, fg_rows *rows) {
    double *numbers = fg_arena_take(arena, count, argument->size * sizeof(double));
    FG_TRY(arena->status);
    for (size_t row = 0; row < count; row++) {
        memcpy(numbers + row * argument->size, row_of(argument, values, row),
               argument->size * sizeof(double));
    }
    *rows = (fg_rows){numbers, argument->size};
    return FG_OK;
}

static fg_status read_side(fg_context *context, const fg_factor *loss, const fg_argument *side,
                           double *const *values, fg_arena *arena, fg_rows *rows) {
    if (side->source != FG_FROM_FORMULA) {
        return read_rows(side, loss->count, values, arena, rows);
    }
    fg_rows *inputs = FG_TAKE(arena, fg_rows, (size_t)side->input_count);
    double *numbers = fg_arena_take(arena, loss->count, side->size * sizeof(double));
    FG_TRY(arena->status);
    for (int i = 0; i < side->input_count; i++) {
        FG_TRY(read_rows(&loss->arguments[side->first_input + i], loss->count, values, arena,
                         &inputs[i]));
    }
    *rows = (fg_rows){numbers, side->size};
    return fg_formula_evaluate(context, side->formula, inputs, loss->count, numbers);
}

/* The value for number i of d that minimises the loss plus (value - x)^2 / (2 rate). */
static double shrink(const fg_split *split, double *const *values, size_t i, double rate,
                     double x) {
    const fg_loss_function function = fg_loss_function_of(split->loss);
    const double step =
        rate * number_of(split, fg_argument_of(split->loss, FG_LOSS_WEIGHT), values, i);
    const double delta = number_of(split, fg_argument_of(split->loss, FG_LOSS_DELTA), values, i);
    const double smooth = x / (1 + step);
    if (function == FG_SQUARED_LOSS || (function == FG_HUBER_LOSS && fabs(smooth) <= delta)) {
        return smooth;
    }
    return copysign(fmax(0, fabs(x) - step * delta), x);
}

fg_status fg_split_update(fg_context *context, const fg_split *split, double rate,
                          double *const *values, fg_arena *arena, double *unsettled) {
    fg_rows moving;
    fg_rows other;
    FG_TRY(fg_spend(context, 50 * (double)split->size));
    FG_TRY(read_side(context, split->loss, split->moving, values, arena, &moving));
    FG_TRY(read_side(context, split->loss, split->other, values, arena, &other));
    for (size_t i = 0; i < split->size; i++) {
        const double d =
            moving.data[i] - fg_row(other, i / split->moving->size)[i % split->other->size];
        const double copy = shrink(split, values, i, rate, d + rate * split->force[i]);
        *unsettled = fmax(*unsettled, fabs(d - copy) + fabs(copy - split->copy[i]));
        split->force[i] += (d - copy) / rate;
        split->copy[i] = copy;
    }
    return FG_OK;
}

size_t fg_penalised_place(const fg_split *split, size_t i) {
    const size_t size = split->moving->size;
    return fg_element(&split->moving->reference, i / size) * size + i % size;
}

void fg_split_snap(const fg_split *split, double *const *values) {
    if (split->moving->source != FG_FROM_VARIABLE || !is_fixed(split->optimizer, split->other)) {
        return;
    }
    for (size_t i = 0; i < split->size; i++) {
        if (split->copy[i] == 0) {
            values[split->moving->reference.variable][fg_penalised_place(split, i)] =
                number_of(split, split->other, values, i);
        }
    }
}

bool fg_is_plain_penalty(const fg_split *split) {
    bool plain = split->moving->source == FG_FROM_VARIABLE;
    for (int i = 0; i < split->loss->argument_count; i++) {
        const fg_argument *argument = &split->loss->arguments[i];
        plain &= argument == split->moving || fg_is_constant(argument) ||
                 argument->source == FG_FROM_WORD;
    }
    return plain;
}

double fg_penalise(const fg_split *split, size_t i, double rate, double x) {
    const double target = number_of(split, split->other, NULL, i);
    return target + shrink(split, NULL, i, rate, x - target);
}
