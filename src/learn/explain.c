/* An optimiser step, run backwards: Gauss-Newton on the step's own map from parameters to updates,
 * with its Jacobian by central differences. Each evaluation is the forward call itself, so what is
 * found does give the update, whatever the rules and the Optimizer are. */
#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "factord/learn.h"
#include "graph/private.h"
#include "graph/revision.h"
#include "math/dense.h"

enum { MOST_NUMBERS = 500, MOST_ITERATIONS = 100, MOST_HALVINGS = 30 };

/* All in units of each number's size: the step of a difference; how closely the update is matched;
 * and the least singular value of a Jacobian that determines the answer. */
static const double PROBE = 1e-5;
static const double MATCHED = 1e-10;
static const double SINGULAR = 1e-6;

typedef struct {
    fg_context *context;
    const fg_graph *graph;
    size_t count; /* of variables */
    const fg_variable **variables;
    size_t size;
    double *wanted, *sizes;
    double *point, *misfit, *trial, *trial_misfit;
    double *jacobian; /* transposed */
    double *normal, *direction;
} search;

static size_t numbers_in(const fg_variable *variable) {
    return variable->count * variable->size;
}

static fg_value as_parameters(const search *s, const double *values, fg_arena *arena) {
    fg_builder record = fg_build(arena, s->count);
    for (size_t v = 0; v < s->count; values += numbers_in(s->variables[v++])) {
        const fg_reference whole = fg_reference_whole(s->variables[v]);
        fg_put(&record, s->variables[v]->name,
               fg_elements_value(arena, s->variables[v], &whole, values));
    }
    return fg_built_record(&record);
}

static fg_status read_numbers(const search *s, const fg_value *record, fg_arena *arena,
                              double *out) {
    fg_error *error = &s->context->error;
    for (size_t v = 0; v < s->count; out += numbers_in(s->variables[v++])) {
        const fg_variable *variable = s->variables[v];
        const fg_value shaped =
            fg_stack(arena, NULL, variable->count, variable->rank, variable->shape);
        FG_TRY(arena->status);
        const double *numbers;
        fg_status status = fg_read_shaped(error, fg_field(record, variable->name), shaped.rank,
                                          shaped.shape, arena, &numbers);
        if (status == FG_OK && fg_count_nan(numbers_in(variable), numbers) > 0) {
            status = FG_FAIL(error, FG_INVALID, "no number of an update may be missing");
        }
        FG_TRY(fg_in_field(error, variable->name, status));
        memcpy(out, numbers, numbers_in(variable) * sizeof *out);
    }
    return FG_OK;
}

static fg_status step_from(const search *s, const double *values, fg_arena *arena, double *after) {
    const fg_graph *placed;
    FG_TRY(fg_edit_field(s->context, s->graph, "parameters", as_parameters(s, values, arena), arena,
                         &placed));
    const fg_train_options options = fg_optimise_default();
    fg_training training;
    fg_status status = fg_train(s->context, placed, &options, arena, &training);
    if (status == FG_OK && training.steps == 0) {
        status = FG_FAIL(&s->context->error,
                         training.stopped == FG_STOP_DIVERGED ? FG_INVALID : FG_CANCELLED, "%s",
                         training.report.reason);
    }
    if (status == FG_OK) {
        status = read_numbers(s, &training.parameters, arena, after);
    }
    fg_graph_release(placed);
    return status;
}

/* The update from these values, less the one that is wanted. */
static fg_status find_misfit(const search *s, const double *values, double *misfit) {
    fg_arena arena;
    fg_arena_init(&arena, s->context);
    const fg_status status = step_from(s, values, &arena, misfit);
    fg_arena_free(&arena);
    for (size_t i = 0; status == FG_OK && i < s->size; i++) {
        misfit[i] = (misfit[i] - values[i] - s->wanted[i]) / s->sizes[i];
    }
    return status;
}

static fg_status find_jacobian(const search *s) {
    const size_t n = s->size;
    fg_fill(n * n, 0, s->jacobian);
    for (size_t i = 0; i < 2 * n; i++) {
        const double probe = i % 2 ? PROBE : -PROBE;
        memcpy(s->trial, s->point, n * sizeof *s->trial);
        s->trial[i / 2] += probe * s->sizes[i / 2];
        FG_TRY(find_misfit(s, s->trial, s->trial_misfit));
        fg_axpy(n, 0.5 / probe, s->trial_misfit, s->jacobian + i / 2 * n);
    }
    return FG_OK;
}

/* Factorises J'J + ridge I. */
static bool factorise(const search *s, double ridge) {
    const size_t n = s->size;
    fg_identity(n, s->normal);
    fg_scale(n * n, ridge, s->normal);
    fg_multiply(n, n, n, 1, s->jacobian, FG_AS_IS, s->jacobian, FG_TRANSPOSED, s->normal);
    return fg_cholesky(n, s->normal);
}

/* Takes a Gauss-Newton step, halved until it helps, unless none does. */
static fg_status improve(const search *s, bool *improved) {
    const size_t n = s->size;
    *improved = false;
    if (!factorise(s, SINGULAR * SINGULAR)) {
        return FG_OK;
    }
    fg_fill(n, 0, s->direction);
    fg_multiply(n, 1, n, -1, s->jacobian, FG_AS_IS, s->misfit, FG_AS_IS, s->direction);
    fg_solve_factored(n, s->normal, 1, s->direction);
    for (int halvings = 0; halvings < MOST_HALVINGS && !*improved; halvings++) {
        for (size_t i = 0; i < n; i++) {
            s->trial[i] = s->point[i] + ldexp(s->direction[i], -halvings) * s->sizes[i];
        }
        const fg_status status = find_misfit(s, s->trial, s->trial_misfit);
        FG_TRY(status == FG_INVALID ? FG_OK : status); /* it left the domain */
        *improved = status == FG_OK &&
                    fg_dot(n, s->trial_misfit, s->trial_misfit) < fg_dot(n, s->misfit, s->misfit);
    }
    if (*improved) {
        memcpy(s->point, s->trial, n * sizeof *s->point);
    }
    return FG_OK;
}

static void find_sizes(const search *s) {
    size_t i = 0;
    for (size_t v = 0; v < s->count; v++) {
        for (const size_t end = i + numbers_in(s->variables[v]); i < end; i++) {
            s->sizes[i] =
                s->variables[v]->domain == FG_REAL ? fmax(1, fabs(s->point[i])) : s->point[i];
        }
    }
}

static fg_status find_parameters(const search *s) {
    const double n = (double)s->size;
    bool matched = false;
    bool improved = true;
    for (int iteration = 0; iteration < MOST_ITERATIONS && improved && !matched; iteration++) {
        FG_TRY(fg_spend(s->context, 2 * n * n * n));
        find_sizes(s);
        FG_TRY(find_misfit(s, s->point, s->misfit));
        FG_TRY(find_jacobian(s));
        matched = fg_dot(s->size, s->misfit, s->misfit) <= MATCHED * MATCHED;
        FG_TRY(matched ? FG_OK : improve(s, &improved));
    }
    if (!matched) {
        return FG_FAIL(&s->context->error, FG_IMPOSSIBLE_DATA,
                       "no parameters near the present ones would produce this update");
    }
    return factorise(s, -SINGULAR * SINGULAR)
               ? FG_OK
               : FG_FAIL(&s->context->error, FG_UNDERDETERMINED,
                         "many parameters would produce this update");
}

static fg_status read_names(search *s, const fg_value *update, fg_arena *arena) {
    fg_error *error = &s->context->error;
    if (update->kind != FG_RECORD || update->length == 0) {
        return FG_FAIL(error, FG_INVALID,
                       "an update maps the names of parameters to their changes");
    }
    s->count = update->length;
    s->variables = FG_TAKE(arena, const fg_variable *, update->length);
    FG_TRY(arena->status);
    for (size_t v = 0; v < update->length; v++) {
        const fg_variable *variable = s->variables[v] =
            fg_variable_named(s->graph, update->keys[v]);
        if (!variable || !fg_parameter_of(s->graph, variable->id) ||
            variable->domain > FG_POSITIVE) {
            fg_error_set(error, FG_INVALID, "\"%.300s\" is no real or positive parameter",
                         update->keys[v]);
            return fg_in_field(error, update->keys[v], FG_INVALID);
        }
        s->size += numbers_in(variable);
    }
    return s->size <= MOST_NUMBERS
               ? FG_OK
               : FG_FAIL(error, FG_TOO_EXPENSIVE, "an update is explained for up to %d numbers",
                         MOST_NUMBERS);
}

fg_status fg_explain_update(fg_context *context, const fg_graph *graph, const fg_value *update,
                            fg_arena *arena, fg_value *parameters) {
    search s = {.context = context, .graph = graph};
    FG_TRY(fg_in_field(&context->error, "update", read_names(&s, update, arena)));
    double **const vectors[] = {&s.wanted, &s.sizes,        &s.point,    &s.misfit,
                                &s.trial,  &s.trial_misfit, &s.direction};
    for (size_t i = 0; i < FG_LENGTH(vectors); i++) {
        *vectors[i] = FG_TAKE(arena, double, s.size);
    }
    const size_t square = s.size * s.size;
    s.jacobian = FG_TAKE(arena, double, square);
    s.normal = FG_TAKE(arena, double, square);
    FG_TRY(arena->status);
    FG_TRY(fg_in_field(&context->error, "update", read_numbers(&s, update, arena, s.wanted)));
    FG_TRY(fg_parameter_values(context, graph, arena, parameters));
    FG_TRY(read_numbers(&s, parameters, arena, s.point));
    FG_TRY(find_parameters(&s));
    *parameters = as_parameters(&s, s.point, arena);
    return arena->status;
}
