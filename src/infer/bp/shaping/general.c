#include "infer/bp/shaping/general.h"

#include <math.h>

#include "base/memory.h"

/* Opening */

static fg_status temper(const fg_passing *passing, fg_arena *arena, fg_shaping *shaping) {
    shaping->tempered = passing->self;
    if (!shaping->controls.exponents) {
        return FG_OK;
    }
    return passing->algebra->open(passing->component, shaping->controls.exponents, arena,
                                  &shaping->tempered);
}

static fg_status take_points(const fg_passing *passing, fg_arena *arena, fg_shaping *shaping) {
    const fg_shaper *shaper = shaping->controls.shaper;
    size_t *first = shaping->first_coordinate =
        FG_TAKE(arena, size_t, (size_t)passing->edge_count + 1);
    FG_TRY(arena->status);
    first[0] = 0;
    for (uint32_t edge = 0; edge < passing->edge_count; edge++) {
        const bool moves = shaping->controls.on_loop[fg_term_at(passing, edge)];
        first[edge + 1] = first[edge] + (moves ? fg_size_at(passing, edge) : 0);
    }
    const size_t count = first[passing->edge_count];
    if (shaper->sets[FG_MOMENTUM] || shaper->reads[FG_STRAIGHTNESS]) {
        shaping->last_steps = FG_ZEROS(arena, double, count);
    }
    if (!shaper->sets[FG_EXTRAPOLATION]) {
        return arena->status;
    }
    shaping->points = FG_TAKE(arena, double, count);
    shaping->shares = FG_TAKE(arena, float, count);
    const fg_iterate_shape shape = {1, count, shaping->shares,
                                    passing->component->kind == FG_FORM_TABLE};
    return fg_extrapolator_open(passing->context, shape, arena, &shaping->extrapolator);
}

static fg_status refresh(const fg_passing *passing) {
    const fg_shaping *shaping = passing->shaping;
    double *mean = shaping->controls.features[FG_MESSAGE_MEAN];
    double *certainty = shaping->controls.features[FG_MESSAGE_CERTAINTY];
    for (uint32_t edge = 0; mean && edge < passing->edge_count; edge++) {
        mean[edge] =
            shaping->algebra->mean(fg_size_at(passing, edge), fg_message_on(passing, edge));
    }
    for (uint32_t edge = 0; certainty && edge < passing->edge_count; edge++) {
        certainty[edge] =
            shaping->algebra->certainty(fg_size_at(passing, edge), fg_message_on(passing, edge));
    }
    return fg_controls_refresh(&shaping->controls, passing->earlier_sweeps + shaping->sweeps);
}

fg_status fg_passing_shape(fg_passing *passing, fg_arena *arena) {
    passing->shaping = NULL;
    if (passing->forest || !fg_is_shaped(passing->component->problem)) {
        return FG_OK;
    }
    fg_shaping *shaping = FG_ZEROS(arena, fg_shaping, 1);
    FG_TRY(arena->status);
    FG_TRY(fg_controls_open(passing->component, passing, arena, &shaping->controls));
    shaping->algebra = fg_shaping_algebra_of(passing->component);
    shaping->room = FG_TAKE(arena, double, 4 * passing->widest);
    if (shaping->controls.values[FG_PRIORITY]) {
        shaping->turns = FG_TAKE(arena, fg_turn, 2 * (size_t)passing->network->term_count);
        shaping->sorted_by = FG_ZEROS(arena, double, passing->edge_count);
    }
    FG_TRY(take_points(passing, arena, shaping));
    FG_TRY(temper(passing, arena, shaping));
    passing->shaping = shaping;
    return fg_has_live_controls(&shaping->controls, FG_SCHEDULE_SEQUENTIAL) ? refresh(passing)
                                                                            : FG_OK;
}

/* One term's update */

const double *fg_shaping_reflect(const fg_passing *passing, uint32_t term, const double *cavities) {
    const fg_shaping *shaping = passing->shaping;
    const uint32_t *edges = &passing->network->first_edge[term];
    const double fraction = fg_fraction_of(&shaping->controls, term);
    if (fraction == 1) {
        return cavities;
    }
    for (uint32_t edge = edges[0]; edge < edges[1]; edge++) {
        const size_t size = fg_size_at(passing, edge);
        const size_t at = fg_offset_at(passing, edge) - fg_offset_at(passing, edges[0]);
        double *reflected = shaping->room + at;
        shaping->algebra->raise(size, 1 - fraction, fg_message_on(passing, edge), reflected);
        if (!passing->algebra->multiply(passing->self, size, reflected, cavities + at, reflected,
                                        NULL)) {
            return cavities;
        }
    }
    return shaping->room;
}

bool fg_shaping_send(const fg_passing *passing, uint32_t term, const double *cavities,
                     double *messages) {
    const fg_shaping *shaping = passing->shaping;
    if (!passing->algebra->send(shaping->tempered, term,
                                fg_shaping_reflect(passing, term, cavities), messages)) {
        return false;
    }
    const uint32_t *edges = &passing->network->first_edge[term];
    for (uint32_t edge = edges[0]; edge < edges[1]; edge++) {
        const double power = fg_power_at(&shaping->controls, edge);
        if (power != 1) {
            shaping->algebra->raise(fg_size_at(passing, edge), power, messages, messages);
        }
        messages += fg_width_at(passing, edge);
    }
    return true;
}

/* Lengthens the step to the message by one share of itself and another of the step before. With
 * steps a and b, straightness is 2 a.b / (a.a + b.b). */
static void press_on(const fg_passing *passing, uint32_t edge, double overshoot, double *message) {
    const fg_shaping *shaping = passing->shaping;
    const size_t size = fg_size_at(passing, edge);
    const double momentum = fg_control_at(&shaping->controls, FG_MOMENTUM, edge);
    double *last =
        shaping->last_steps ? shaping->last_steps + shaping->first_coordinate[edge] : NULL;
    double *from = shaping->room;
    double *to = from + size;
    shaping->algebra->locate(size, fg_message_on(passing, edge), from);
    shaping->algebra->locate(size, message, to);
    double along = 0;
    double lengths = 0;
    for (size_t i = 0; i < size; i++) {
        const double before = last ? last[i] : 0;
        const double step = (1 + overshoot) * (to[i] - from[i]) + momentum * before;
        along += step * before;
        lengths += step * step + before * before;
        to[i] = from[i] + step;
        if (last) {
            last[i] = step;
        }
    }
    if (overshoot != 0 || momentum != 0) {
        shaping->algebra->move(size, to, to + size, message);
    }
    if (shaping->controls.features[FG_STRAIGHTNESS]) {
        shaping->controls.features[FG_STRAIGHTNESS][edge] = lengths > 0 ? 2 * along / lengths : 0;
    }
}

void fg_shaping_steer(const fg_passing *passing, uint32_t edge, double change, double *message) {
    const fg_controls *controls = &passing->shaping->controls;
    const double damping = fg_control_at(controls, FG_DAMPING, edge);
    if (damping > 0) {
        passing->algebra->damp(passing->self, fg_size_at(passing, edge), damping,
                               fg_message_on(passing, edge), message);
    }
    if (damping < 0 || passing->shaping->last_steps) {
        press_on(passing, edge, damping < 0 ? -damping : 0, message);
    }
    if (controls->features[FG_CHANGE]) {
        controls->features[FG_CHANGE][edge] = change;
    }
}

/* Between rounds */

static fg_status extrapolate(fg_passing *passing, double damping) {
    fg_shaping *shaping = passing->shaping;
    const size_t *first = shaping->first_coordinate;
    const double *shares = shaping->controls.values[FG_EXTRAPOLATION];
    for (uint32_t edge = 0; edge < passing->edge_count; edge++) {
        shaping->algebra->locate(first[edge + 1] - first[edge], fg_message_on(passing, edge),
                                 shaping->points + first[edge]);
        for (size_t i = first[edge]; i < first[edge + 1]; i++) {
            shaping->shares[i] = (float)shares[edge];
        }
    }
    bool moved;
    FG_TRY(fg_extrapolate(&shaping->extrapolator, damping, shaping->points, &moved));
    for (uint32_t edge = 0; moved && edge < passing->edge_count; edge++) {
        if (shares[edge] > 0) {
            shaping->algebra->move(fg_size_at(passing, edge), shaping->points + first[edge],
                                   shaping->room, fg_message_on(passing, edge));
        }
    }
    fg_cavities_forget(passing);
    return fg_spend(passing->context, 20.0 * passing->edge_count);
}

/* No two sweeps of the residual schedule are the same function, so they cannot be extrapolated. */
fg_status fg_shaping_begin_sweep(fg_passing *passing, fg_schedule schedule, fg_sweeps *sweeps) {
    fg_shaping *shaping = passing->shaping;
    if (!shaping) {
        return FG_OK;
    }
    sweeps->damping = fg_sweep_damping(&shaping->controls, sweeps->damping);
    const fg_rhythm rhythm = fg_rhythm_of(&shaping->controls, schedule);
    if (shaping->points && shaping->sweeps % rhythm.leap == 0 && schedule != FG_SCHEDULE_RESIDUAL) {
        FG_TRY(extrapolate(passing, sweeps->damping));
    }
    const bool is_due = shaping->sweeps > 0 && shaping->sweeps % rhythm.refresh == 0;
    return is_due && fg_has_live_controls(&shaping->controls, schedule) ? refresh(passing) : FG_OK;
}

void fg_shaping_end_sweep(const fg_passing *passing, fg_schedule schedule, fg_sweeps *sweeps) {
    fg_shaping *shaping = passing->shaping;
    if (shaping) {
        const size_t period = fg_rhythm_of(&shaping->controls, schedule).refresh;
        sweeps->residual =
            fg_heed_lag(&shaping->controls, shaping->sweeps++ % period == 0, sweeps->residual);
    }
}
