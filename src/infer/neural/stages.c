#include "infer/neural/stages.h"

#include <math.h>

#include "base/memory.h"
#include "infer/forms/formulas.h"
#include "infer/forms/operands.h"
#include "infer/lower.h"
#include "math/dense.h"

static size_t numbers_in(const fg_stage *stage) {
    return stage->output->variable->count * stage->output->variable->size;
}

/* The state that a factor would give its value, if nothing of that is known yet; or NULL. */
static fg_state *output_of(const fg_problem *problem, const fg_factor *factor) {
    const fg_argument *of = &factor->arguments[FG_NETWORK_OF];
    if (of->source != FG_FROM_VARIABLE || of->domain != FG_REAL) {
        return NULL;
    }
    const fg_reference *reference = &of->reference;
    fg_state *state = &problem->states[reference->variable];
    const size_t count = state->variable->count;
    const bool whole =
        factor->count == count && reference->count == count && fg_run_length(reference) == count;
    return whole && !state->values && !state->known ? state : NULL;
}

/* The first of a factor's inputs that is not wholly known, or NULL. */
static fg_status find_unknown(fg_problem *problem, const fg_factor *factor,
                              const fg_argument **unknown) {
    fg_batch batch;
    FG_TRY(fg_spend(problem->context, 500));
    FG_TRY(fg_load_batch(problem, factor, &batch));
    *unknown = NULL;
    for (int i = 1; i < factor->argument_count && !*unknown; i++) {
        if (!batch.operands[i].known && factor->arguments[i].source == FG_FROM_VARIABLE &&
            factor->arguments[i].channel > 0) {
            *unknown = &factor->arguments[i];
        }
    }
    return FG_OK;
}

static fg_status add_if_ready(fg_stages *stages, const fg_factor *factor) {
    fg_problem *problem = &stages->problem;
    fg_stage stage = {.factor = factor, .output = output_of(problem, factor)};
    if (!stage.output) {
        return FG_OK;
    }
    const fg_argument *unknown;
    FG_TRY(find_unknown(problem, factor, &unknown));
    if (unknown) {
        return FG_OK;
    }
    const size_t size = numbers_in(&stage);
    double *values = FG_ZEROS(problem->arena, double, size);
    stage.output->values = values;
    stage.output->gradient =
        problem->query->gradient ? FG_ZEROS(problem->arena, double, size) : NULL;
    stage.output->known = true;
    if (factor->type->role == FG_ROLE_INVERSE) {
        stage.drawn = values;
        stage.noise = FG_TAKE(problem->arena, double, size);
        stages->pairs = fg_max_size(stages->pairs, fg_inverse_pairs(factor));
    }
    stages->all[stages->count++] = stage;
    return problem->arena->status;
}

/* An inverse stands aside for a variable that is observed, but not for one that it cannot reach. */
static fg_status check_inverse(const fg_stages *stages, const fg_factor *factor) {
    const fg_state *state = &stages->problem.states[factor->arguments->reference.variable];
    if (factor->type->role != FG_ROLE_INVERSE || state->known) {
        return FG_OK;
    }
    return FG_FAIL(&stages->problem.context->error, FG_POLARITY,
                   "the inverse \"%.80s\" needs all of `given` known, and must give all of \"%s\" "
                   "with none of it clamped; to infer without it, name a `method`",
                   factor->name, state->variable->name);
}

/* Without noise a network has no density, so nothing can be inferred back through it. */
static fg_status check_function(fg_problem *problem, const fg_factor *factor) {
    const fg_argument *unknown = NULL;
    FG_TRY(fg_is_function(factor) ? find_unknown(problem, factor, &unknown) : FG_OK);
    if (!unknown) {
        return FG_OK;
    }
    return FG_FAIL(&problem->context->error, FG_POLARITY,
                   "the network \"%.80s\" has no noise, so it only runs forwards, and needs all of "
                   "\"%.80s\" in its `%s` known; clamp that, or give the network a `cov`",
                   factor->name, problem->states[unknown->reference.variable].variable->name,
                   factor->type->channels[unknown->channel].name);
}

fg_status fg_find_stages(fg_stages *stages, bool with_inverses, fg_arena *results) {
    fg_problem *problem = &stages->problem;
    FG_TRY(fg_load_states(problem, results));
    const fg_factor **candidates = NULL;
    size_t count = 0;
    size_t capacity = 0;
    for (size_t id = 0; id < fg_factor_slots(problem->graph); id++) {
        const fg_factor *factor = fg_factor_at(problem->graph, id);
        if (factor &&
            (fg_is_function(factor) || (with_inverses && factor->type->role == FG_ROLE_INVERSE))) {
            candidates = fg_arena_grow(problem->arena, candidates, &capacity, count + 1,
                                       sizeof(const fg_factor *));
            FG_TRY(problem->arena->status);
            candidates[count++] = factor;
        }
    }
    stages->all = FG_TAKE(problem->arena, fg_stage, count);
    FG_TRY(problem->arena->status);
    for (size_t before = SIZE_MAX; before != stages->count;) {
        before = stages->count;
        for (size_t i = 0; i < count; i++) {
            FG_TRY(add_if_ready(stages, candidates[i]));
        }
    }
    for (size_t i = 0; i < count; i++) {
        FG_TRY(check_inverse(stages, candidates[i]));
    }
    for (size_t i = 0; i < count; i++) {
        FG_TRY(check_function(problem, candidates[i]));
    }
    return FG_OK;
}

/* Of an inverse: where the mean of number i of its output is. Its log variance is a row further. */
static size_t mean_place(const fg_stage *stage, size_t i) {
    return i + i / stage->output->variable->size * stage->output->variable->size;
}

static double log_variance(const fg_stage *stage, size_t i) {
    return stage->perceptron->outputs[mean_place(stage, i) + stage->output->variable->size];
}

static void draw(fg_stages *stages, const fg_stage *stage, size_t pass, double *entropy) {
    for (size_t i = 0; i < numbers_in(stage); i++) {
        stage->noise[i] = pass % 2 ? -stage->noise[i] : fg_random_normal(&stages->random);
        stage->drawn[i] = stage->perceptron->outputs[mean_place(stage, i)] +
                          exp(log_variance(stage, i) / 2) * stage->noise[i];
        *entropy += (1 + FG_LOG_TWO_PI + log_variance(stage, i)) / 2;
    }
}

fg_status fg_run_stages(fg_stages *stages, size_t pass, fg_arena *arena, double *entropy) {
    fg_problem problem = stages->problem;
    problem.arena = arena;
    *entropy = 0;
    for (fg_stage *stage = stages->all; stage < stages->all + stages->count; stage++) {
        fg_batch batch;
        FG_TRY(fg_load_batch(&problem, stage->factor, &batch));
        for (int i = 0; i < stage->factor->argument_count; i++) {
            if (stage->factor->arguments[i].source == FG_FROM_FORMULA) {
                FG_TRY(fg_evaluate_formula(problem.context, &batch, i, false, arena));
            }
        }
        FG_TRY(fg_perceptron_run(problem.context, &batch, FG_NETWORK_GIVEN, arena,
                                 &stage->perceptron));
        if (stage->noise) {
            FG_TRY(fg_spend(problem.context, 30 * (double)numbers_in(stage)));
            draw(stages, stage, pass, entropy);
        } else {
            stage->output->values = stage->perceptron->outputs;
        }
    }
    return FG_OK;
}

static const double *inverse_gradient(const fg_stage *stage, double weight, fg_arena *arena) {
    double *d_outputs = FG_TAKE(arena, double, 2 * numbers_in(stage));
    for (size_t i = 0; d_outputs && i < numbers_in(stage); i++) {
        const double slope = stage->output->gradient[i];
        d_outputs[mean_place(stage, i)] = slope;
        d_outputs[mean_place(stage, i) + stage->output->variable->size] =
            (slope * exp(log_variance(stage, i) / 2) * stage->noise[i] - weight) / 2;
    }
    return d_outputs;
}

fg_status fg_pull_back_stages(fg_stages *stages, double weight, fg_arena *arena) {
    fg_context *context = stages->problem.context;
    for (size_t k = stages->count; k-- > 0;) {
        const fg_stage *stage = &stages->all[k];
        const fg_plate plate = {.batch = stage->perceptron->batch};
        const double *d_outputs =
            stage->noise ? inverse_gradient(stage, weight, arena) : stage->output->gradient;
        FG_TRY(arena->status);
        FG_TRY(fg_perceptron_pull_back(context, stage->perceptron, 1, d_outputs, arena));
        FG_TRY(fg_pull_back_formulas(context, &plate, arena));
        fg_scatter_gradients(&stages->problem, &plate.batch);
        fg_fill(numbers_in(stage), 0, stage->output->gradient);
    }
    return FG_OK;
}

fg_status fg_posterior_of(const fg_stage *stage, const fg_reference *elements, fg_arena *arena,
                          fg_belief *belief) {
    const size_t n = stage->output->variable->size;
    double *mean = FG_TAKE(arena, double, elements->count *n);
    double *cov = FG_ZEROS(arena, double, fg_multiply_sizes(elements->count * n, n));
    FG_TRY(arena->status);
    for (size_t at = 0; at < elements->count * n; at++) {
        const size_t i = fg_element(elements, at / n) * n + at % n;
        mean[at] = stage->perceptron->outputs[mean_place(stage, i)];
        cov[at * n + at % n] = exp(log_variance(stage, i));
    }
    *belief = (fg_belief){.variable = stage->output->variable, .mean = mean, .cov = cov};
    return FG_OK;
}
