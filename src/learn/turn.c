#include "learn/turn.h"

#include <math.h>
#include <string.h>

#include "factors/input.h"
#include "learn/search/scales.h"
#include "math/dense.h"

static const double GROWTH = 1.25;
static const double LEAST_RATE = 1e-30;
static const double MOST_RATE = 1e6;

fg_turner fg_turner_new(fg_objective *objective, const fg_rule *rules, const size_t *steps) {
    fg_arena *arena = objective->arena;
    bool may_turn = objective->proximal || fg_on_batches(objective);
    FG_EACH_BLOCK(block, &objective->space) {
        may_turn |= fg_rule_has_rate(block->optimiser.rule);
    }
    const size_t n = may_turn ? objective->space.size : 0;
    const size_t scaled = objective->proximal || fg_on_batches(objective) ? n : 0;
    return (fg_turner){.objective = objective,
                       .rules = rules,
                       .steps = steps,
                       .found_rate = 1,
                       .pace = 1,
                       .start = FG_ZEROS(arena, double, n),
                       .slopes = FG_ZEROS(arena, double, n),
                       .coordinates = FG_ZEROS(arena, double, n),
                       .last_step = FG_ZEROS(arena, double, scaled),
                       .rates = FG_ZEROS(arena, double, scaled),
                       .new_slopes = FG_ZEROS(arena, double, scaled)};
}

static fg_optimiser optimiser_of(const fg_turner *t, const fg_parameter_block *block) {
    fg_optimiser optimiser = block->optimiser;
    optimiser.rule = t->rules[block - t->objective->space.blocks];
    return optimiser;
}

static bool finds_rate(const fg_turner *t, const fg_parameter_block *block) {
    return block->optimiser.rule == FG_RULE_AUTO &&
           optimiser_of(t, block).rule == FG_RULE_GRADIENT_DESCENT;
}

/* The default rule on batches: adam, centred and with each coordinate in its own scale, so that the
 * units of the data do not matter. */
static bool is_scaled_adam(const fg_turner *t, const fg_parameter_block *block) {
    return block->optimiser.rule == FG_RULE_AUTO && !block->is_tied &&
           optimiser_of(t, block).rule == FG_RULE_ADAM;
}

/* Its values are its coordinates, and nothing comes between its put and its get. */
static bool is_direct(const fg_turner *t, const fg_parameter_block *block) {
    return block->moves && block->is_plain && !t->objective->proximal &&
           fg_rule_has_rate(block->optimiser.rule);
}

static double *slots_in(const fg_lens_state *state, const fg_parameter_block *block) {
    return state->slots + FG_MOST_SLOTS * block->first;
}

static void put_lens(const fg_turner *t, const fg_parameter_block *block,
                     const fg_put_arrays *arrays) {
    const fg_optimiser optimiser = optimiser_of(t, block);
    fg_lens_put(t->objective->context->isa, &optimiser,
                t->steps[block - t->objective->space.blocks], arrays);
}

/* Leaves the step alone in the coordinates. */
static void put_in_scales(const fg_turner *t, const fg_parameter_block *block,
                          const fg_point *point, fg_put_arrays arrays) {
    const fg_space *space = &t->objective->space;
    const size_t first = block->first;
    double *scales = t->rates;
    fg_guess_scales(space, block, point->values, scales);
    memcpy(t->new_slopes + first, arrays.gradient, block->size * sizeof(double));
    if (block->biases) {
        fg_to_slopes(space, block->biases, point->values, point->gradient, t->new_slopes);
        fg_centre_slopes(block, t->new_slopes);
    }
#pragma omp simd
    for (size_t i = first; i < first + block->size; i++) {
        t->new_slopes[i] *= scales[i];
        t->coordinates[i] = 0;
    }
    arrays.gradient = t->new_slopes + first;
    arrays.parameter = arrays.new_parameter;
    put_lens(t, block, &arrays);
#pragma omp simd
    for (size_t i = first; i < first + block->size; i++) {
        t->coordinates[i] *= t->pace * scales[i];
    }
}

static void take_scaled_steps(const fg_turner *t) {
    FG_EACH_BLOCK(block, &t->objective->space) {
        if (is_scaled_adam(t, block) && block->biases) {
            fg_uncentre_step(block, t->coordinates);
        }
    }
    FG_EACH_BLOCK(block, &t->objective->space) {
        if (is_scaled_adam(t, block)) {
            fg_axpy(block->size, 1, t->start + block->first, t->coordinates + block->first);
        }
    }
}

/* From the start and the slopes, to the coordinates. */
static void put(const fg_turner *t, const fg_parameter_block *block, const fg_point *point,
                const double *slots, double *new_slots) {
    const fg_space *space = &t->objective->space;
    const fg_optimiser optimiser = optimiser_of(t, block);
    const size_t first = block->first;
    const fg_put_arrays arrays = {block->size, t->slopes + first,      t->start + first,
                                  slots,       t->coordinates + first, new_slots};
    if (block->is_tied) {
        memcpy(t->last_step + first, slots + fg_lens_slots(optimiser.rule) * block->size,
               block->size * sizeof *slots);
    }
    if (finds_rate(t, block)) {
        fg_guess_scales(space, block, point->values, t->rates);
        for (size_t i = first; i < first + block->size; i++) {
            t->rates[i] *= t->found_rate * t->rates[i];
            t->coordinates[i] = t->start[i] - t->rates[i] * t->slopes[i];
        }
    } else if (is_scaled_adam(t, block)) {
        put_in_scales(t, block, point, arrays);
    } else {
        put_lens(t, block, &arrays);
        if (block->is_tied) {
            fg_lens_rates(&optimiser, t->steps[block - space->blocks], block->size, new_slots,
                          t->rates + first);
        }
    }
}

/* A velocity is the step that was taken, not the one that the rule proposed. */
static void note_step(const fg_turner *t, const fg_parameter_block *block, double *slots) {
    const size_t own = fg_lens_slots(optimiser_of(t, block).rule);
    double *step = slots + own * block->size;
    for (size_t i = 0; i < block->size; i++) {
        step[i] = t->coordinates[block->first + i] - t->start[block->first + i];
    }
    if (own == 1) {
        memcpy(slots, step, block->size * sizeof *slots);
    }
}

static void get(const fg_turner *t, const fg_parameter_block *block, const fg_lens_state *next,
                double *seen) {
    const fg_space *space = &t->objective->space;
    const fg_optimiser optimiser = optimiser_of(t, block);
    double *slots = slots_in(next, block);
    fg_to_values(space, block, t->coordinates, next->stored);
    if (block->is_tied) {
        note_step(t, block, slots);
    }
    if (fg_lens_get(&optimiser, block->size, slots, t->coordinates + block->first)) {
        fg_to_values(space, block, t->coordinates, seen);
    } else {
        memcpy(seen + block->first, next->stored + block->first, block->size * sizeof *seen);
    }
}

static void turn_directly(const fg_turner *t, const fg_parameter_block *block,
                          const fg_point *point, const fg_lens_state *state,
                          const fg_lens_state *next, double *seen) {
    const size_t first = block->first;
    put_lens(t, block,
             &(fg_put_arrays){block->size, point->gradient + first, state->stored + first,
                              slots_in(state, block), next->stored + first, slots_in(next, block)});
    memcpy(seen + first, next->stored + first, block->size * sizeof *seen);
    fg_lens_get(&block->optimiser, block->size, slots_in(next, block), seen + first);
}

/* What is frozen, or has no lens, keeps the values that this copies. */
static void begin_turn(const fg_turner *t, const fg_parameter_block *block, const fg_point *point,
                       const fg_lens_state *state, const fg_lens_state *next, double *seen) {
    const fg_objective *o = t->objective;
    const bool turns = fg_rule_has_rate(optimiser_of(t, block).rule);
    if (!turns || !block->is_plain) {
        const size_t bytes = block->size * sizeof(double);
        memcpy(next->stored + block->first, state->stored + block->first, bytes);
        memcpy(seen + block->first, point->values + block->first, bytes);
    }
    if (turns || o->proximal) {
        fg_to_coordinates(block, turns ? state->stored : point->values, t->start);
        fg_to_slopes(&o->space, block, point->values, point->gradient, t->slopes);
    }
    if (turns) {
        put(t, block, point, slots_in(state, block), slots_in(next, block));
    }
}

fg_status fg_turn_lenses(const fg_turner *t, const fg_point *point, const fg_lens_state *state,
                         const fg_lens_state *next, double *seen) {
    const fg_objective *o = t->objective;
    FG_EACH_BLOCK(block, &o->space) {
        if (is_direct(t, block)) {
            turn_directly(t, block, point, state, next, seen);
        } else {
            begin_turn(t, block, point, state, next, seen);
        }
    }
    take_scaled_steps(t);
    if (o->proximal && fg_all_finite(o->space.size, t->coordinates)) {
        const fg_proposal proposal = {point->values, t->start, t->slopes, t->last_step, t->rates};
        FG_TRY(fg_proximal_step(o->proximal, &proposal, t->coordinates));
    }
    FG_EACH_BLOCK(block, &o->space) {
        if (fg_rule_has_rate(optimiser_of(t, block).rule) && !is_direct(t, block)) {
            get(t, block, next, seen);
        }
    }
    return FG_OK;
}

bool fg_finds_rate(const fg_turner *t) {
    FG_EACH_BLOCK(block, &t->objective->space) {
        if (finds_rate(t, block)) {
            return true;
        }
    }
    return false;
}

/* The curvature is read off the slopes, which rounding disturbs far less than it does F. */
bool fg_has_overshot(fg_turner *t, const fg_point *after) {
    const fg_space *space = &t->objective->space;
    double bend = isinf(after->objective) ? INFINITY : 0;
    double allowed = 0;
    FG_EACH_BLOCK(block, space) {
        if (!finds_rate(t, block) || isinf(bend)) {
            continue;
        }
        fg_to_slopes(space, block, after->values, after->gradient, t->new_slopes);
        for (size_t i = block->first; i < block->first + block->size; i++) {
            const double step = t->coordinates[i] - t->start[i];
            bend += step * (t->new_slopes[i] - t->slopes[i]);
            allowed += step * step / t->rates[i];
        }
    }
    const bool overshot = bend > allowed && t->found_rate > LEAST_RATE;
    t->found_rate = overshot ? t->found_rate / 2 : fmin(GROWTH * t->found_rate, MOST_RATE);
    return overshot;
}
