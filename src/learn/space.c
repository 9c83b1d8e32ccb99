#include "learn/space.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "infer/start/start.h"
#include "math/dense.h"

/* Floors, as shares of the data's variance. A matrix needs more room, to stay invertible. */
static const double FLOOR = 1e-12;
static const double MATRIX_FLOOR = 1e-9;

static fg_parameter_block block_for(const fg_graph *graph, const fg_variable *variable,
                                    size_t first) {
    const fg_parameter *parameter = fg_parameter_of(graph, variable->id);
    const bool has_side = variable->domain == FG_SIMPLEX || variable->domain == FG_COVARIANCE;
    return (fg_parameter_block){.variable = variable,
                                .parameter = parameter,
                                .optimiser = fg_optimiser_of(parameter->optimiser),
                                .first = first,
                                .size = variable->count * variable->size,
                                .side = has_side ? variable->shape[variable->rank - 1] : 1};
}

static fg_status choose_moving(fg_error *error, const fg_graph *graph, const fg_value *names,
                               fg_space *space) {
    for (size_t i = 0; i < fg_length(names); i++) {
        const fg_value name = fg_item(names, i);
        const fg_variable *variable =
            name.kind == FG_TEXT ? fg_variable_named(graph, name.text) : NULL;
        if (!variable || !space->block_of[variable->id]) {
            fg_error_set(error, FG_INVALID, "\"%.300s\" is not the name of a parameter",
                         name.kind == FG_TEXT ? name.text : "");
            return fg_in_field(error, "parameters", fg_in_item(error, i, FG_INVALID));
        }
        space->block_of[variable->id]->moves = true;
    }
    return FG_OK;
}

static void freeze(const fg_graph *graph, const fg_space *space, fg_parameter_block *block) {
    double *clamps = space->typical + block->first; /* not yet in use */
    fg_read_data(graph, block->variable->id, 0, block->variable->count, clamps);
    const bool chosen = block->moves;
    block->moves = false;
    block->is_plain =
        chosen && block->variable->domain == FG_REAL && !fg_has_data(graph, block->variable->id);
    for (size_t i = 0; i < block->size; i++) {
        space->frozen[block->first + i] = !chosen || !isnan(clamps[i]);
        block->moves = block->moves || !space->frozen[block->first + i];
    }
}

fg_status fg_space_new(fg_context *context, const fg_graph *graph, const fg_value *names,
                       fg_arena *arena, fg_space *space) {
    const size_t variables = fg_variable_slots(graph);
    *space = (fg_space){
        .blocks = FG_TAKE(arena, fg_parameter_block, fg_count_role(graph, FG_ROLE_OPTIMISER)),
        .block_of = FG_ZEROS(arena, fg_parameter_block *, variables)};
    FG_TRY(arena->status);
    size_t largest_unit = 0;
    for (size_t id = 0; id < variables; id++) {
        if (fg_parameter_of(graph, id)) {
            fg_parameter_block *block = space->block_of[id] = &space->blocks[space->block_count++];
            *block = block_for(graph, fg_variable_at(graph, id), space->size);
            block->moves = !names;
            space->size = fg_add_sizes(space->size, block->size);
            largest_unit = fg_max_size(largest_unit, fg_unit_of(block));
        }
    }
    FG_TRY(names ? choose_moving(&context->error, graph, names, space) : FG_OK);
    FG_TRY(fg_spend(context, 10 * ((double)variables + (double)space->size)));
    space->frozen = FG_TAKE(arena, bool, space->size);
    space->typical = FG_TAKE(arena, double, space->size);
    space->least = FG_TAKE(arena, double, space->size);
    space->most = FG_TAKE(arena, double, space->size);
    space->scratch = FG_TAKE(arena, double, largest_unit);
    FG_TRY(arena->status);
    FG_EACH_BLOCK(block, space) {
        freeze(graph, space, block);
    }
    return FG_OK;
}

static bool is_matrix(const fg_parameter_block *block) {
    return block->variable->domain == FG_COVARIANCE;
}

static bool on_diagonal(const fg_parameter_block *block, size_t i) {
    const size_t at = i - block->first;
    return at / block->side % block->side == at % block->side;
}

static void bound_noise(const fg_space *space, const fg_parameter_block *block) {
    const bool is_precision = block->meaning == FG_AS_PRECISION;
    const double share = is_matrix(block) && block->side > 1 ? MATRIX_FLOOR : FLOOR;
    double *bounds = is_precision ? space->most : space->least;
    if (block->parameter->value) {
        memcpy(bounds + block->first, block->parameter->value, block->size * sizeof *bounds);
        fg_to_coordinates(block, bounds, bounds);
    }
    for (size_t i = block->first; i < block->first + block->size; i++) {
        double limit = is_precision ? space->typical[i] / share : space->typical[i] * share;
        if (block->variable->domain != FG_REAL) {
            limit = log(limit) / (is_matrix(block) ? 2 : 1);
        }
        if (block->parameter->value) {
            limit = is_precision ? fmax(limit, bounds[i]) : fmin(limit, bounds[i]);
        }
        bounds[i] = on_diagonal(block, i) ? limit : is_precision ? INFINITY : -INFINITY;
    }
}

static fg_status find_biases(const fg_space *space, fg_survey *survey, fg_parameter_block *block) {
    fg_first_layer layer;
    FG_TRY(fg_survey_first_layer(survey, block->variable, &layer));
    const fg_parameter_block *biases = layer.biases ? space->block_of[layer.biases->id] : NULL;
    if (biases && biases != block && block->is_plain && biases->is_plain && !block->is_tied &&
        !biases->is_tied && block->optimiser.rule == biases->optimiser.rule) {
        block->biases = biases;
        block->centre = layer.inputs.mean;
    }
    return FG_OK;
}

fg_status fg_space_measure(fg_space *space, fg_survey *survey) {
    fg_fill(space->size, -INFINITY, space->least);
    fg_fill(space->size, INFINITY, space->most);
    FG_EACH_BLOCK(block, space) {
        const fg_use use = fg_survey_use(survey, block->variable);
        block->meaning = use.meaning;
        block->in_formula = use.argument && use.argument->in_formula;
        block->is_by_row = block->in_formula && block->variable->count > 1 &&
                           !use.argument->reference.single && fg_unit_of(block) == 1;
        FG_TRY(fg_typical_sizes(survey, block->variable, space->typical + block->first));
        FG_TRY(find_biases(space, survey, block));
        if ((use.meaning == FG_AS_VARIANCE || use.meaning == FG_AS_PRECISION) &&
            block->variable->domain != FG_SIMPLEX &&
            is_matrix(block) == (use.argument->rank - use.argument->by_state == 2)) {
            bound_noise(space, block);
            block->is_plain = false;
        }
    }
    return FG_OK;
}

fg_value fg_block_value(fg_arena *arena, const fg_parameter_block *block, const double *numbers) {
    const fg_reference whole = fg_reference_whole(block->variable);
    return fg_elements_value(arena, block->variable, &whole, numbers + block->first);
}

double fg_variance_floor(const fg_space *space, const fg_parameter_block *block, size_t i) {
    const bool is_precision = block->meaning == FG_AS_PRECISION;
    double limit = is_precision ? space->most[i] : space->least[i];
    if (block->variable->domain != FG_REAL) {
        limit = exp(is_matrix(block) ? 2 * limit : limit);
    }
    return fmax(is_precision ? 1 / limit : limit, 0);
}

bool fg_is_floored(const fg_space *space, const fg_parameter_block *block, const double *values,
                   double *coordinates) {
    fg_to_coordinates(block, values, coordinates);
    for (size_t i = block->first; i < block->first + block->size; i++) {
        const double slack =
            block->variable->domain == FG_REAL ? 1e-3 * fabs(coordinates[i]) : 1e-3;
        if (!space->frozen[i] && isfinite(coordinates[i]) &&
            (coordinates[i] - slack <= space->least[i] ||
             coordinates[i] + slack >= space->most[i])) {
            return true;
        }
    }
    return false;
}
