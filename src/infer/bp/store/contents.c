#include "infer/bp/store/contents.h"

#include <math.h>

#include "infer/bp/discrete/weights.h"
#include "infer/bp/gaussian/equations.h"
#include "math/dense.h"

static void put_discrete(size_t size, const double *message, fg_builder *record) {
    double *probs = FG_TAKE(record->arena, double, 2 * size);
    if (!probs) {
        return;
    }
    double *logs = probs + size;
    bool faint = false;
    for (size_t s = 0; s < size; s++) {
        probs[s] = fg_value_of_weight(message[s]);
        logs[s] = message[s] == 0 ? NAN : fg_log_of_weight(message[s]);
        faint |= message[s] < 0;
    }
    fg_put(record, "probs", fg_stack(record->arena, probs, size, 0, NULL));
    if (faint) {
        fg_put(record, "log_probs", fg_stack(record->arena, logs, size, 0, NULL));
    }
}

static void sum_information(size_t size, double sign, const fg_gaussian_message *message,
                            double *precision, double *shift) {
    for (size_t i = message->hard; i < message->count; i++) {
        const double *row = message->numbers + i * (size + 1);
        fg_multiply(size, size, 1, sign, row, FG_AS_IS, row, FG_AS_IS, precision);
        fg_axpy(size, sign * row[size], row, shift);
    }
}

static double sign_of_pivot(size_t size, const double *row) {
    double pivot = 0;
    for (size_t j = 0; j < size; j++) {
        pivot = fabs(row[j]) > fabs(pivot) ? row[j] : pivot;
    }
    return copysign(1, pivot);
}

static void put_gaussian(size_t size, bool scalar, const fg_gaussian_message *message,
                         fg_builder *record) {
    fg_arena *arena = record->arena;
    const size_t hard = message->hard;
    double *precision = FG_ZEROS(arena, double, size *size);
    double *shift = FG_ZEROS(arena, double, size);
    double *matrix = FG_TAKE(arena, double, hard *size);
    double *equals = FG_TAKE(arena, double, hard);
    if (arena->status != FG_OK) {
        return;
    }
    for (size_t i = 0; i < hard; i++) {
        const double *row = message->numbers + i * (size + 1);
        const double sign = sign_of_pivot(size, row);
        for (size_t j = 0; j < size; j++) {
            matrix[i * size + j] = 0 + sign * row[j];
        }
        equals[i] = 0 + sign * row[size];
    }
    sum_information(size, 1, message, precision, shift);
    fg_put(record, "precision",
           scalar ? fg_number(*precision) : fg_stack(arena, precision, size, 1, &size));
    fg_put(record, "shift", scalar ? fg_number(*shift) : fg_stack(arena, shift, size, 0, NULL));
    if (hard > 0) {
        fg_builder equations = fg_build(arena, 2);
        fg_put(&equations, "A", fg_stack(arena, matrix, hard, 1, &size));
        fg_put(&equations, "equals", fg_stack(arena, equals, hard, 0, NULL));
        fg_put(record, "hard", fg_built_record(&equations));
    }
}

void fg_content_put(const fg_variable *variable, size_t size, const double *message,
                    fg_builder *record) {
    if (variable->domain == FG_DISCRETE) {
        put_discrete(size, message, record);
        return;
    }
    const fg_gaussian_message read = fg_read_gaussian(size, message);
    put_gaussian(size, variable->rank == 0, &read, record);
}

static fg_status refuse(fg_error *error, const char *key, const char *fault) {
    return fg_in_field(error, key, FG_FAIL(error, FG_INVALID, "`%s` %s", key, fault));
}

/* Nulls pass, as NaN. */
static fg_status read_numbers(fg_error *error, const fg_value *record, const char *key,
                              size_t count, const double **numbers) {
    FG_TRY(fg_require(error, record, key));
    const fg_value *value = fg_field(record, key);
    if (value->kind == FG_NUMBER && count == 1) {
        *numbers = &value->number;
    } else if (value->kind == FG_TENSOR && fg_shape_size(value->rank, value->shape) == count) {
        *numbers = value->numbers;
    } else {
        return fg_in_field(
            error, key, FG_FAIL(error, FG_INVALID, "`%s` must hold %zu numbers here", key, count));
    }
    return FG_OK;
}

static fg_status read_finite(fg_error *error, const fg_value *record, const char *key, size_t count,
                             const double **numbers) {
    FG_TRY(read_numbers(error, record, key, count, numbers));
    for (size_t i = 0; i < count; i++) {
        if (!isfinite((*numbers)[i])) {
            return refuse(error, key, "must be finite");
        }
    }
    return FG_OK;
}

static fg_status read_discrete(fg_error *error, const fg_value *record, size_t size,
                               double *message) {
    const bool in_logs = fg_field(record, "log_probs") != NULL;
    const char *key = in_logs ? "log_probs" : "probs";
    const double *numbers;
    FG_TRY(read_numbers(error, record, key, size, &numbers));
    for (size_t s = 0; s < size; s++) {
        message[s] = !in_logs ? log(numbers[s]) : isnan(numbers[s]) ? -INFINITY : numbers[s];
        if (!(message[s] < INFINITY)) {
            return refuse(error, key,
                          in_logs ? "must be finite, or null" : "must be finite, and not negative");
        }
    }
    return fg_normalise_logs(size, message) > -INFINITY
               ? FG_OK
               : refuse(error, key, "rules out every state");
}

/* A covariance or a precision S with its vector v, seen through the T for which T S T' is
 * diag(1, ..., 1, 0, ..., 0). */
typedef struct {
    const double *matrix, *vector;
    double *transform;
    size_t rank;
} whitened;

static fg_status read_whitened(fg_arena *arena, const fg_value *record, const char *matrix_key,
                               const char *vector_key, size_t size, whitened *read) {
    fg_error *error = arena->error;
    FG_TRY(read_finite(error, record, matrix_key, size * size, &read->matrix));
    FG_TRY(read_finite(error, record, vector_key, size, &read->vector));
    read->transform = FG_TAKE(arena, double, 2 * size * size);
    FG_TRY(arena->status);
    const double *s = read->matrix;
    fg_whitening whitening;
    if (!fg_is_symmetric(size, s, 1e-9) ||
        !fg_whiten(size, s, read->transform, read->transform + size * size, &whitening)) {
        return refuse(error, matrix_key, "must be symmetric and positive semidefinite");
    }
    read->rank = whitening.rank;
    return FG_OK;
}

/* The equations are T x = T mean. */
static fg_status add_moments(fg_arena *arena, const fg_value *record, fg_system *system) {
    const size_t size = system->unknowns;
    whitened cov;
    FG_TRY(read_whitened(arena, record, "cov", "mean", size, &cov));
    for (size_t i = 0; i < size; i++) {
        const double *row = cov.transform + i * size;
        fg_system_add(system, i >= cov.rank, 1, row, 0, size, fg_dot(size, row, cov.vector));
    }
    return FG_OK;
}

/* The equations are T precision x = T shift, whose last rows must say nothing. */
static fg_status add_information(fg_arena *arena, const fg_value *record, fg_system *system) {
    const size_t size = system->unknowns;
    whitened precision;
    FG_TRY(read_whitened(arena, record, "precision", "shift", size, &precision));
    for (size_t i = 0; i < size; i++) {
        const double *row = precision.transform + i * size;
        const double b = fg_dot(size, row, precision.vector);
        double reach = 0;
        for (size_t j = 0; j < size; j++) {
            reach += fabs(row[j] * precision.vector[j]);
        }
        if (i < precision.rank) {
            fg_multiply(1, size, size, 1, row, FG_AS_IS, precision.matrix, FG_AS_IS,
                        fg_system_add(system, false, 1, NULL, 0, 0, b));
        } else if (fabs(b) > 1e-6 * reach) {
            return refuse(arena->error, "shift", "must be zero in directions with no precision");
        }
    }
    return FG_OK;
}

static fg_status add_hard(fg_error *error, const fg_value *hard, fg_system *system) {
    const size_t size = system->unknowns;
    FG_TRY(fg_check_fields(error, hard, (const char *const[]){"A", "equals", NULL}));
    FG_TRY(fg_require(error, hard, "equals"));
    const size_t count = fg_length(fg_field(hard, "equals"));
    if (count > size) {
        return refuse(error, "equals", "has more equations than the variable has unknowns");
    }
    const double *matrix;
    const double *equals;
    FG_TRY(read_finite(error, hard, "A", count * size, &matrix));
    FG_TRY(read_finite(error, hard, "equals", count, &equals));
    for (size_t i = 0; i < count; i++) {
        fg_system_add(system, true, 1, matrix + i * size, 0, size, equals[i]);
    }
    return FG_OK;
}

static fg_status read_gaussian(fg_arena *arena, const fg_value *record, size_t size,
                               double *message) {
    fg_system system = fg_system_new(arena, 2 * size, size);
    FG_TRY(arena->status);
    fg_system_clear(&system, size);
    const bool as_moments = fg_field(record, "cov") || fg_field(record, "mean");
    if (as_moments && (fg_field(record, "precision") || fg_field(record, "shift"))) {
        return FG_FAIL(arena->error, FG_INVALID,
                       "give `mean` and `cov`, or `shift` and `precision`, but not both");
    }
    FG_TRY((as_moments ? add_moments : add_information)(arena, record, &system));
    const fg_value *hard = fg_field(record, "hard");
    if (hard) {
        FG_TRY(fg_in_field(arena->error, "hard", add_hard(arena->error, hard, &system)));
    }
    return fg_system_to_message(&system, message, NULL)
               ? FG_OK
               : refuse(arena->error, "hard", "has no solution");
}

fg_status fg_gaussian_divide(size_t size, const double *a, const double *b, fg_arena *scratch,
                             double *quotient) {
    const fg_gaussian_message above = fg_read_gaussian(size, a);
    const fg_gaussian_message below = fg_read_gaussian(size, b);
    double *precision = FG_ZEROS(scratch, double, size *size);
    double *shift = FG_ZEROS(scratch, double, size);
    fg_builder fields = fg_build(scratch, 2);
    fg_put(&fields, "precision", fg_stack(scratch, precision, size, 1, &size));
    fg_put(&fields, "shift", fg_stack(scratch, shift, size, 0, NULL));
    FG_TRY(scratch->status);
    sum_information(size, 1, &above, precision, shift);
    sum_information(size, -1, &below, precision, shift);
    const fg_value record = fg_built_record(&fields);
    return above.hard + below.hard > 0 ? refuse(scratch->error, "hard", "cannot be divided")
                                       : read_gaussian(scratch, &record, size, quotient);
}

#define ADDRESS_FIELDS "factor", "row", "channel", "to", "variable"

fg_status fg_content_read(const fg_passing *passing, uint32_t node, const fg_value *record,
                          double *message) {
    static const char *const discrete[] = {ADDRESS_FIELDS, "probs", "log_probs", NULL};
    static const char *const gaussian[] = {ADDRESS_FIELDS, "precision", "shift", "hard",
                                           "mean",         "cov",       NULL};
    fg_error *error = &passing->context->error;
    const size_t size = passing->network->sizes[node];
    if (passing->component->kind == FG_FORM_TABLE) {
        FG_TRY(fg_check_fields(error, record, discrete));
        return read_discrete(error, record, size, message);
    }
    FG_TRY(fg_check_fields(error, record, gaussian));
    return read_gaussian(passing->arena, record, size, message);
}
