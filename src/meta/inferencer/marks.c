/* For accuracy the mark is a mean over the unknowns: of the total variation distance for a discrete
 * one, and for a real one of log(variance / true variance)^2 + (error in the mean)^2 / true
 * variance. For speed it is the logarithm of the sweeps needed, which is made continuous by taking
 * the residual to fall geometrically.
 *
 * Discrete accuracy is differentiated through the fixed point, at the cost of about one more run.
 * The others take two runs for each number in the parameters, so they suit small rules. */
#include "meta/inferencer/marks.h"

#include <math.h>

#include "infer/bp/discrete/weights.h"
#include "infer/bp/shaping/general.h"
#include "infer/bp/solve.h"
#include "infer/bp/store/store.h"
#include "math/dense.h"

/* Sweeps come whole, so their differences are taken over a wide step. */
static const double nudges[] = {[FG_FOR_ACCURACY] = 1e-4, [FG_FOR_SPEED] = 3e-2};

/* Of a real component whose belief is missing or absurd. */
static const double worst_error = 1e4;

static double true_variance(const fg_belief *truth, size_t component) {
    const size_t size = truth->variable->size;
    return truth->cov[component * size + component % size];
}

static bool is_unsure(const double *probs, size_t states) {
    return fg_dot(states, probs, probs) < 1;
}

static void count_unknowns(const fg_belief *truth, fg_exercise *exercise) {
    const fg_variable *variable = truth->variable;
    for (size_t i = 0; i < variable->count * variable->size; i++) {
        const bool unsure = variable->domain == FG_DISCRETE
                                ? is_unsure(truth->probs + i * variable->states, variable->states)
                                : true_variance(truth, i) > 0;
        exercise->unknowns += unsure;
        exercise->discrete &= !unsure || variable->domain == FG_DISCRETE;
    }
}

fg_status fg_exercise_new(fg_context *context, const fg_course *course, const fg_graph *graph,
                          const fg_sweep_options *sweeps, fg_arena *arena, fg_exercise *exercise) {
    *exercise = (fg_exercise){.graph = graph, .aim = course->aim, .query = fg_query_default()};
    const size_t count = fg_variable_slots(graph);
    if (course->aim == FG_FOR_ACCURACY) {
        fg_reference *all = FG_TAKE(arena, fg_reference, count);
        FG_TRY(arena->status);
        for (size_t id = 0; id < count; id++) {
            all[id] = fg_reference_whole(fg_variable_at(graph, id));
        }
        exercise->query.beliefs = all;
        exercise->query.belief_count = count;
        exercise->query.method = course->truth;
        fg_answer truth;
        const fg_status status = fg_infer(context, graph, &exercise->query, arena, &truth);
        if (status == FG_TOO_EXPENSIVE) {
            return FG_FAIL(&context->error, status,
                           "the true marginals would cost too much; teach on smaller graphs");
        }
        FG_TRY(status);
        exercise->truth = truth.beliefs;
        exercise->discrete = true;
        for (size_t id = 0; id < count; id++) {
            count_unknowns(&truth.beliefs[id], exercise);
        }
    }
    exercise->query.method = FG_METHOD_BP;
    exercise->query.sweeps = *sweeps;
    return FG_OK;
}

static double error_of(const fg_belief *belief, const fg_belief *truth) {
    const fg_variable *variable = truth->variable;
    double sum = 0;
    for (size_t i = 0; i < variable->count * variable->states; i++) {
        sum += fabs(belief->probs[i] - truth->probs[i]) / 2;
    }
    for (size_t i = 0; variable->domain != FG_DISCRETE && i < variable->count * variable->size;
         i++) {
        const double variance = true_variance(truth, i);
        if (variance > 0) {
            const double ratio = log(true_variance(belief, i) / variance);
            const double miss = belief->mean[i] - truth->mean[i];
            sum += fmin(ratio * ratio + miss * miss / variance, worst_error);
        }
    }
    return sum;
}

static double mark_of(const fg_exercise *exercise, const fg_answer *answer) {
    if (exercise->aim == FG_FOR_SPEED) {
        const double reached = log(fmin(fmax(answer->report.residual, 1e-16), 0.5));
        return log((double)answer->report.sweeps * log(exercise->query.sweeps.tolerance) / reached);
    }
    double sum = 0;
    for (size_t id = 0; id < exercise->query.belief_count; id++) {
        sum += error_of(&answer->beliefs[id], &exercise->truth[id]);
    }
    return exercise->unknowns ? sum / (double)exercise->unknowns : 0;
}

typedef struct {
    const fg_exercise *exercise;
    double weight;
    double *const *gradients; /* to find through the fixed point, or NULL */
} attempt;

/* With g = sign(p - truth) / 2, the slope in log p, which is then normalised, is p (g - E[g]). */
static void slopes_at(const attempt *self, fg_passing *passing, uint32_t node, double *slopes) {
    const fg_node at = fg_network_node(passing->network, node);
    const size_t states = passing->network->sizes[node];
    const double *truth = self->exercise->truth[at.variable].probs + at.element * states;
    const double *belief = fg_passing_belief(passing, node);
    const double scale = self->weight / (double)self->exercise->unknowns / 2;
    double mean = 0;
    for (size_t s = 0; s < states; s++) {
        const double p = fg_value_of_weight(belief[s]);
        slopes[s] = p * copysign(scale, p - truth[s]);
        mean += slopes[s];
    }
    for (size_t s = 0; s < states; s++) {
        slopes[s] -= fg_value_of_weight(belief[s]) * mean;
    }
}

static fg_status solve_and_pull_back(void *user, fg_passing *passing, fg_outcome *outcome) {
    const attempt *self = user;
    const fg_network *network = passing->network;
    FG_TRY(fg_passing_solve(passing, outcome));
    if (!self->gradients || passing->forest || passing->component->kind != FG_FORM_TABLE) {
        return FG_OK;
    }
    /* The vector path leaves the messages, and nothing else. */
    FG_TRY(passing->shaping ? FG_OK : fg_passing_shape(passing, passing->arena));
    size_t states = 0;
    for (uint32_t node = 0; node < network->node_count; node++) {
        states += network->sizes[node];
    }
    double *by_node = FG_TAKE(passing->arena, double, states);
    double *by_control[FG_CONTROL_COUNT] = {0};
    for (int control = FG_COUNTING_NUMBER; control < FG_CONTROL_COUNT; control++) {
        by_control[control] = FG_ZEROS(passing->arena, double, passing->edge_count);
    }
    FG_TRY(passing->arena->status);
    states = 0;
    for (uint32_t node = 0; node < network->node_count; states += network->sizes[node++]) {
        slopes_at(self, passing, node, by_node + states);
    }
    FG_TRY(fg_shaping_slopes(passing, by_node, by_control));
    return fg_rule_pull_back(passing->shaping->controls.state, by_control, self->gradients);
}

static fg_status run(fg_context *context, attempt one, const fg_edge_rule *rule, double *mark) {
    fg_query query = one.exercise->query;
    query.sweeps.shaper = &rule->shaper;
    fg_arena arena;
    fg_arena_init(&arena, context);
    fg_answer answer;
    const fg_status status = fg_store_walk(context, one.exercise->graph, NULL, &query,
                                           solve_and_pull_back, &one, &arena, &answer, NULL);
    if (status == FG_OK) {
        *mark = mark_of(one.exercise, &answer);
    }
    fg_arena_free(&arena);
    return status;
}

static fg_status add_differences(fg_context *context, attempt one, fg_edge_rule *rule, size_t id,
                                 double *gradient) {
    const fg_variable *variable = rule->variables[id].variable;
    double *values = rule->variables[id].values;
    for (size_t i = 0; i < variable->count * variable->size; i++) {
        const double value = values[i];
        const double step =
            nudges[one.exercise->aim] * (variable->domain == FG_POSITIVE ? value : 1);
        double above = 0;
        double below = 0;
        values[i] = value + step;
        fg_status status = run(context, one, rule, &above);
        values[i] = value - step;
        status = status == FG_OK ? run(context, one, rule, &below) : status;
        values[i] = value;
        FG_TRY(status);
        gradient[i] += one.weight * (above - below) / (2 * step);
    }
    return FG_OK;
}

fg_status fg_add_mark(fg_context *context, const fg_exercise *exercise, fg_edge_rule *rule,
                      double weight, double *sum, double *const *gradients) {
    const bool by_differences =
        gradients && (!exercise->discrete || rule->shaper.live[FG_CORRECTION]);
    const attempt one = {exercise, weight,
                         by_differences || !exercise->unknowns ? NULL : gradients};
    double mark = 0;
    FG_TRY(run(context, one, rule, &mark));
    *sum += weight * mark;
    for (size_t id = 0; by_differences && id < rule->variable_count; id++) {
        FG_TRY(gradients[id] ? add_differences(context, one, rule, id, gradients[id]) : FG_OK);
    }
    return FG_OK;
}
