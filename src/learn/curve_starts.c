#include "learn/curve_starts.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"

enum { GUESSES = 40 };

/* The data that the parameter's factor has in one of its arguments, or NULL. */
static fg_status draw_axis(fg_survey *survey, const fg_parameter_block *block, fg_random *random,
                           const fg_sample **axis) {
    const fg_factor *factor = fg_survey_use(survey, block->variable).factor;
    size_t axes = 0;
    *axis = NULL;
    for (int i = 0; i < factor->argument_count; i++) {
        const fg_sample *sample;
        FG_TRY(fg_survey_sample(survey, factor, &factor->arguments[i], false, &sample));
        if (sample && sample->count > 1 && fg_random_below(random, ++axes) == 0) {
            *axis = sample;
        }
    }
    return FG_OK;
}

static double guess_on(const fg_sample *axis, fg_random *random) {
    const size_t at = fg_random_below(random, axis->count * axis->size);
    const double share = exp(fg_random_normal(random));
    const double length = share * sqrt(axis->variance[at % axis->size]);
    switch (fg_random_below(random, 6)) {
    case 0:
    case 1:
        return axis->rows[at];
    case 2:
        return length / 2;
    case 3:
        return fg_random_uniform(random) < 0.5 ? -length : length;
    case 4:
        return 1 / length;
    default:
        return share;
    }
}

static fg_status guess(const fg_objective *o, fg_random *random, double *values) {
    FG_EACH_BLOCK(block, &o->space) {
        const fg_domain domain = block->variable->domain;
        const bool is_open = block->in_formula && (domain == FG_REAL || domain == FG_POSITIVE);
        for (size_t i = block->first; is_open && i < block->first + block->size; i++) {
            const fg_sample *axis;
            FG_TRY(draw_axis(o->survey, block, random, &axis));
            const double value = axis && !o->space.frozen[i] ? guess_on(axis, random) : NAN;
            if (isnormal(value)) {
                values[i] = domain == FG_POSITIVE ? fabs(value) : value;
            }
        }
    }
    return FG_OK;
}

fg_status fg_start_curve(fg_run *run, size_t restart) {
    fg_objective *o = run->objective;
    const size_t bytes = o->space.size * sizeof(double);
    fg_random random = fg_random_seeded(run->options->seed + (restart << 32));
    double lowest = INFINITY;
    for (int i = 0; i < GUESSES && !fg_out_of_time(o->context); i++) {
        FG_TRY(guess(o, &random, run->point.values));
        FG_TRY(fg_evaluate(o, 0, &run->point));
        if (run->point.objective < lowest) {
            lowest = run->point.objective;
            memcpy(run->state.stored, run->point.values, bytes);
        }
    }
    memcpy(run->point.values, run->state.stored, bytes);
    return FG_OK;
}
