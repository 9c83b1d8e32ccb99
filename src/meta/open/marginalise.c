/* The frame of a marginalisation: the kernel's variables and wires. */
#include "meta/open/marginalise.h"

#include <math.h>

#include "graph/open/assembly.h"

enum { MOST_NUMBERS = 1024 };

fg_value fg_list_pins(const fg_kernel *kernel, size_t first, size_t count, bool in_model) {
    fg_builder list = fg_build(kernel->arena, count);
    for (const fg_pin *pin = kernel->pins + first; pin < kernel->pins + first + count; pin++) {
        fg_push(&list, in_model ? pin->here : pin->there);
    }
    return fg_built_list(&list);
}

void fg_add_weights(fg_kernel *kernel, size_t count, fg_value log_values) {
    const bool is_tensor = log_values.kind == FG_TENSOR;
    const double *numbers = is_tensor ? log_values.numbers : &log_values.number;
    bool normalised = true;
    for (size_t i = 0; i < (is_tensor ? fg_shape_size(log_values.rank, log_values.shape) : 1);
         i++) {
        normalised &= fabs(numbers[i]) < 1e-12;
    }
    if (!normalised) {
        fg_builder potential = fg_build(kernel->arena, 3);
        fg_put(&potential, "type", fg_text("potential"));
        fg_put(&potential, "over", fg_list_pins(kernel, 0, count, false));
        fg_put(&potential, "log_values", log_values);
        fg_push(&kernel->factors, fg_built_record(&potential));
    }
}

fg_status fg_require_exact(const fg_kernel *kernel, const fg_answer *answer) {
    fg_error *error = &kernel->context->error;
    if (answer->report.undefined) {
        return FG_FAIL(error, FG_UNDERDETERMINED, "the model has no kernel: %s",
                       answer->report.undefined);
    }
    return answer->report.exact
               ? FG_OK
               : FG_FAIL(error, FG_POLARITY, "marginalising needs exact inference. %s",
                         answer->report.reason);
}

/* A slice becomes a variable of its own: x[0] as x_0. */
static const char *name_in_kernel(fg_arena *arena, const fg_variable *variable,
                                  const fg_reference *wire) {
    return wire->count == variable->count ? variable->name
                                          : fg_arena_printf(arena, "%s_%zu", variable->name,
                                                            variable->folded + (size_t)wire->start);
}

static const char *name_of_twin(const fg_kernel *kernel, const fg_reference *wire) {
    for (size_t i = 0; i < kernel->count; i++) {
        const fg_reference *other = kernel->pins[i].wire;
        if (other->variable == wire->variable && other->start == wire->start &&
            other->count == wire->count && other->single == wire->single) {
            return kernel->pins[i].wire_name;
        }
    }
    return NULL;
}

static fg_status add_wire(fg_composition *into, fg_kernel *kernel, const fg_reference *wire,
                          fg_side side) {
    const char *twin = name_of_twin(kernel, wire);
    if (twin) {
        fg_push(&into->wires[side], fg_text(twin));
        return FG_OK;
    }
    const fg_variable *variable = fg_variable_at(kernel->graph, wire->variable);
    if (wire->count * variable->size > MOST_NUMBERS - kernel->size) {
        return FG_FAIL(&into->context->error, FG_TOO_EXPENSIVE,
                       "a kernel's wires may have %d numbers in all", MOST_NUMBERS);
    }
    const fg_home here = fg_home_like(variable, variable->name);
    fg_home there = {.is_array = !wire->single, .count = wire->count};
    const char *name = name_in_kernel(into->arena, variable, wire);
    FG_TRY(into->arena->status);
    FG_TRY(fg_claim(into, FG_VARIABLE_NAMES, name, &there.name));
    fg_push(&into->wires[side], fg_text(there.name));
    fg_declare_home(into, variable, &there);
    for (size_t i = 0; i < wire->count; i++, kernel->count++) {
        kernel->pins[kernel->count] =
            (fg_pin){variable,
                     fg_run_in_home(into->arena, &here, fg_element(wire, i), 1, true),
                     fg_run_in_home(into->arena, &there, i, 1, true),
                     kernel->size,
                     wire,
                     there.name};
        kernel->size += kernel->sizes[kernel->count] = variable->size;
    }
    return into->arena->status;
}

static fg_status add_factors(fg_kernel *kernel) {
    size_t discrete = 0;
    size_t real = 0;
    for (size_t i = 0; i < kernel->count; i++) {
        discrete += kernel->pins[i].variable->domain == FG_DISCRETE;
        real += kernel->pins[i].variable->domain == FG_REAL;
    }
    if (discrete == kernel->count) {
        return fg_tabulate_kernel(kernel);
    }
    return real == kernel->count
               ? fg_regress_kernel(kernel)
               : FG_FAIL(
                     &kernel->context->error, FG_POLARITY,
                     "only a model whose wires are all discrete, or all real, can be marginalised");
}

static fg_status assemble(fg_composition *into, const void *plan) {
    fg_kernel kernel = {.context = into->context,
                        .arena = into->arena,
                        .graph = plan,
                        .pins = FG_TAKE(into->arena, fg_pin, MOST_NUMBERS),
                        .sizes = FG_TAKE(into->arena, size_t, MOST_NUMBERS),
                        .factors = into->factors};
    for (fg_side side = FG_INPUTS; side <= FG_OUTPUTS; side++) {
        fg_wires wires;
        kernel.input_count = kernel.count;
        kernel.input_size = kernel.size;
        FG_TRY(fg_wires_of(into->context, kernel.graph, side, into->arena, &wires));
        for (size_t i = 0; i < wires.count; i++) {
            FG_TRY(add_wire(into, &kernel, &wires.references[i], side));
        }
    }
    FG_TRY(add_factors(&kernel));
    into->factors = kernel.factors;
    return FG_OK;
}

fg_status fg_marginalise(fg_context *context, const fg_graph *graph, fg_arena *scratch,
                         const fg_graph **pure) {
    const fg_status status = fg_build_assembly(context, scratch, assemble, graph, pure);
    context->error.pointer[0] = '\0';
    return fg_in_field(&context->error, "marginalise", status);
}
