/* Values of variables: between documents and flat arrays of numbers that lie in their domain. */
#include <math.h>
#include <string.h>
#include <strings.h>

#include "base/memory.h"
#include "graph/revision.h"
#include "math/dense.h"

/* How far the sum of a simplex may be from 1, and a covariance from its transpose. */
static const double rounding = 1e-6;

/* Arrays up to this long are written with labels, for people to read. */
enum { MOST_SPELT = 1000 };

/* Whether two shapes are the same but for axes of length one. */
static bool shapes_agree(int rank, const size_t *shape, int other_rank, const size_t *other) {
    for (int i = 0, j = 0;; i++, j++) {
        while (i < rank && shape[i] == 1) {
            i++;
        }
        while (j < other_rank && other[j] == 1) {
            j++;
        }
        if (i == rank || j == other_rank || shape[i] != other[j]) {
            return i == rank && j == other_rank;
        }
    }
}

/* The numbers of a number or tensor that has the shape, or NULL. */
static const double *numbers_shaped(const fg_value *value, int rank, const size_t *shape) {
    if (value->kind == FG_NUMBER && shapes_agree(0, NULL, rank, shape)) {
        return &value->number;
    }
    const bool fits =
        value->kind == FG_TENSOR && shapes_agree(value->rank, value->shape, rank, shape);
    return fits ? value->numbers : NULL;
}

static fg_status refuse_shape(fg_error *error, const fg_value *value, int rank,
                              const size_t *shape) {
    const fg_phrase got = value->kind == FG_TENSOR   ? fg_name_shape(value->rank, value->shape)
                          : value->kind == FG_LIST   ? fg_name_shape(1, &value->length)
                          : value->kind == FG_NUMBER ? fg_name_shape(0, NULL)
                                                     : (fg_phrase){"something that is no number"};
    return FG_FAIL(error, FG_INVALID, "expected %s, and got %s", fg_name_shape(rank, shape).text,
                   got.text);
}

static fg_status flatten(fg_error *error, const fg_value *value, int rank, const size_t *shape,
                         double *out) {
    const size_t size = fg_shape_size(rank, shape);
    const double *numbers = numbers_shaped(value, rank, shape);
    if (numbers) {
        memcpy(out, numbers, size * sizeof *out);
    } else if (value->kind == FG_NULL) {
        fg_fill(size, NAN, out);
    } else if (value->kind == FG_LIST && rank > 0 && value->length == shape[0]) {
        for (size_t i = 0; i < value->length; i++) {
            double *row = out + i * (size / shape[0]);
            FG_TRY(
                fg_in_item(error, i, flatten(error, &value->items[i], rank - 1, shape + 1, row)));
        }
    } else {
        return refuse_shape(error, value, rank, shape);
    }
    return FG_OK;
}

fg_status fg_read_shaped(fg_error *error, const fg_value *value, int rank, const size_t *shape,
                         fg_arena *arena, const double **numbers) {
    *numbers = numbers_shaped(value, rank, shape);
    if (*numbers) {
        return FG_OK;
    }
    if (value->kind != FG_NULL &&
        !(value->kind == FG_LIST && rank > 0 && value->length == shape[0])) {
        return refuse_shape(error, value, rank, shape);
    }
    double *flat = FG_TAKE(arena, double, fg_shape_size(rank, shape));
    FG_TRY(arena->status);
    *numbers = flat;
    return flatten(error, value, rank, shape, flat);
}

static bool is_simplex(size_t n, const double *x) {
    double sum = 0;
    for (size_t i = 0; i < n; i++) {
        sum += x[i] >= 0 ? x[i] : NAN;
    }
    return fabs(sum - 1) <= rounding;
}

static bool is_covariance(size_t n, const double *a, double *scratch) {
    for (size_t i = 0; i < n; i++) {
        for (size_t j = 0; j <= i; j++) {
            const double scale = sqrt(a[i * n + i]) * sqrt(a[j * n + j]);
            if (!(fabs(a[i * n + j] - a[j * n + i]) <= rounding * scale)) {
                return false;
            }
        }
    }
    memcpy(scratch, a, n * n * sizeof *a);
    return fg_cholesky(n, scratch);
}

/* Above 0 unless the number is NaN, or a whole one below `states`. Adding 2^52 rounds it. */
static double faults_as_state(double number, double states) {
    const double rounded = (number + 0x1p52) - 0x1p52;
    return (number < 0 ? 1.0 : 0.0) + (number >= states ? 1.0 : 0.0) +
           (fabs(number - rounded) > 0 ? 1.0 : 0.0);
}

/* The place of the first number that is no state, or `count`. */
static size_t first_bad_state(const double *values, size_t count, size_t states) {
    const double limit = (double)states;
    double faults = 0;
#pragma omp simd reduction(+ : faults) simdlen(8)
    for (size_t i = 0; i < count; i++) {
        faults += faults_as_state(values[i], limit);
    }
    size_t i = faults > 0 ? 0 : count;
    while (i < count && faults_as_state(values[i], limit) == 0) {
        i++;
    }
    return i;
}

/* The place of the first number that is infinite or at most `floor`, or `count`. */
static size_t first_out_of_range(const double *values, size_t count, double floor) {
    double outside = 0;
#pragma omp simd reduction(+ : outside) simdlen(16)
    for (size_t i = 0; i < count; i++) {
        outside += (values[i] <= floor ? 1.0 : 0.0) + (values[i] == INFINITY ? 1.0 : 0.0);
    }
    size_t i = outside > 0 ? 0 : count;
    while (i < count && !(values[i] <= floor || values[i] == INFINITY)) {
        i++;
    }
    return i;
}

/* Simplices and covariances are checked a row or a matrix at a time, which has no gaps or is one.
 */
static fg_status check_blocks(fg_context *context, const fg_variable *variable,
                              const double *values, size_t numbers) {
    const bool simplex = variable->domain == FG_SIMPLEX;
    const size_t side = variable->shape[variable->rank - 1];
    const size_t block = simplex ? side : side * side;
    FG_TRY(fg_spend(context, (double)numbers * (simplex ? 1 : (double)side)));
    fg_arena arena;
    fg_arena_init(&arena, context);
    double *scratch = simplex ? NULL : FG_TAKE(&arena, double, block);
    fg_status status = arena.status;
    for (size_t at = 0; at < numbers && status == FG_OK; at += block) {
        if (fg_count_nan(block, values + at) < block &&
            !(simplex ? is_simplex(side, values + at)
                      : is_covariance(side, values + at, scratch))) {
            status = FG_FAIL(&context->error, FG_INVALID, "\"%s\" must %s, unlike %s %zu",
                             variable->name,
                             simplex ? "have rows that sum to 1 and are not negative"
                                     : "be symmetric and positive definite",
                             simplex ? "row" : "matrix", at / block);
        }
    }
    fg_arena_free(&arena);
    return status;
}

/* Files print quaternions to a few digits, so whoever uses one normalises it. */
static fg_status check_poses(fg_error *error, const fg_variable *variable, const double *values,
                             size_t count) {
    const size_t size = variable->size;
    for (size_t i = 0; i < count; i++) {
        const double *pose = values + i * size;
        const size_t gaps = fg_count_nan(size, pose);
        if (gaps > 0 && gaps < size) {
            return FG_FAIL(error, FG_INVALID,
                           "pose %zu of \"%s\" must be given whole, or not at all", i,
                           variable->name);
        }
        if (variable->domain == FG_POSE3 && fabs(fg_dot(4, pose + 3, pose + 3) - 1) > 1e-2) {
            return FG_FAIL(
                error, FG_INVALID,
                "pose %zu of \"%s\" must end in a quaternion [qx, qy, qz, qw] of length 1", i,
                variable->name);
        }
    }
    return FG_OK;
}

fg_status fg_check_domain(fg_context *context, const fg_variable *variable, const double *values,
                          size_t count, bool gaps) {
    fg_error *error = &context->error;
    const size_t numbers = count * variable->size;
    FG_TRY(fg_spend(context, (double)numbers));
    if (!gaps && fg_count_nan(numbers, values) > 0) {
        return FG_FAIL(error, FG_INVALID, "no value of \"%s\" may be missing here", variable->name);
    }
    if (variable->domain == FG_DISCRETE) {
        const size_t bad = first_bad_state(values, numbers, variable->states);
        return bad == numbers
                   ? FG_OK
                   : FG_FAIL(error, FG_INVALID,
                             "%g (value %zu) is no state of \"%s\", which has states 0 to %zu",
                             values[bad], bad, variable->name, variable->states - 1);
    }
    const bool positive = variable->domain == FG_POSITIVE;
    const size_t bad = first_out_of_range(values, numbers, positive ? 0 : -INFINITY);
    if (bad < numbers) {
        return FG_FAIL(error, FG_INVALID, "\"%s\" must be finite%s, and number %zu is %g",
                       variable->name, positive ? " and above zero" : "", bad, values[bad]);
    }
    if (variable->domain == FG_POSE2 || variable->domain == FG_POSE3) {
        return check_poses(error, variable, values, count);
    }
    const bool in_blocks = variable->domain == FG_SIMPLEX || variable->domain == FG_COVARIANCE;
    return in_blocks ? check_blocks(context, variable, values, numbers) : FG_OK;
}

static fg_phrase list_labels(const fg_variable *variable) {
    enum { SHOWN = 12 };
    const char *labels[SHOWN + 2] = {0};
    for (size_t state = 0; state < variable->states && state <= SHOWN; state++) {
        labels[state] = state < SHOWN ? variable->labels->items[state].text : "...";
    }
    return fg_list_words(labels);
}

/* Two texts can look the same and differ, if one has accents as characters of their own. UTF-8
 * starts the usual ones of those with this byte. */
static const char *accent_hint(const fg_variable *variable, const char *got) {
    const char combining = '\xCC';
    return strchr(got, combining) || strchr(list_labels(variable).text, combining)
               ? "; if two look alike, their accents are encoded differently, so normalise both to "
                 "NFC"
               : "";
}

static fg_status refuse_index(fg_error *error, const fg_variable *variable) {
    return FG_FAIL(error, FG_INVALID,
                   "the labels of \"%s\" look like numbers, so a number is ambiguous; give a label "
                   "in quotes, one of: %s",
                   variable->name, list_labels(variable).text);
}

/* True and false are the states with those labels, or 1 and 0 of two that have none. */
static ptrdiff_t state_of_truth(const fg_variable *variable, bool truth) {
    if (!variable->labels) {
        return variable->states == 2 ? truth : -1;
    }
    for (size_t state = 0; state < variable->states; state++) {
        if (strcasecmp(variable->labels->items[state].text, truth ? "true" : "false") == 0) {
            return (ptrdiff_t)state;
        }
    }
    return -1;
}

static fg_status read_state(fg_error *error, const fg_variable *variable, const fg_value *value,
                            double *state) {
    if (value->kind == FG_NULL) {
        *state = NAN;
        return FG_OK;
    }
    if (value->kind == FG_NUMBER) {
        *state = value->number;
        return fg_has_numeric_labels(variable) ? refuse_index(error, variable) : FG_OK;
    }
    const ptrdiff_t found = value->kind == FG_TEXT      ? fg_state_labelled(variable, value->text)
                            : value->kind == FG_BOOLEAN ? state_of_truth(variable, value->truth)
                                                        : -1;
    *state = (double)found;
    if (found >= 0) {
        return FG_OK;
    }
    const char *got = value->kind == FG_TEXT ? value->text : "that";
    return variable->labels
               ? FG_FAIL(error, FG_INVALID, "%.80s is no state of \"%s\", which has: %s%s", got,
                         variable->name, list_labels(variable).text, accent_hint(variable, got))
               : FG_FAIL(error, FG_INVALID,
                         "%.80s is no state of \"%s\", which takes the numbers 0 to %zu", got,
                         variable->name, variable->states - 1);
}

static fg_status read_indices(fg_error *error, const fg_variable *variable, size_t count,
                              const fg_value *tensor, double *states) {
    const double *numbers = numbers_shaped(tensor, 1, &count);
    if (!numbers) {
        return refuse_shape(error, tensor, 1, &count);
    }
    const double gap = tensor->from_text ? NAN : -1;
    for (size_t i = 0; i < count; i++) {
        states[i] = numbers[i] == gap ? NAN : numbers[i];
    }
    const bool ambiguous = fg_has_numeric_labels(variable) && fg_count_nan(count, states) < count;
    return ambiguous ? refuse_index(error, variable) : FG_OK;
}

static fg_status read_states(fg_error *error, const fg_variable *variable, size_t count,
                             const fg_value *value, fg_arena *arena, const double **numbers) {
    if (value->kind != FG_NULL && value->kind != FG_TENSOR && fg_length(value) != count) {
        return FG_FAIL(error, FG_INVALID, "expected %zu states of \"%s\", and got %zu", count,
                       variable->name, fg_length(value));
    }
    double *states = FG_TAKE(arena, double, count);
    FG_TRY(arena->status);
    *numbers = states;
    if (value->kind == FG_TENSOR) {
        return read_indices(error, variable, count, value, states);
    }
    for (size_t i = 0; i < count; i++) {
        const bool listed = value->kind == FG_LIST;
        const fg_status status =
            read_state(error, variable, listed ? &value->items[i] : value, &states[i]);
        FG_TRY(listed ? fg_in_item(error, i, status) : status);
    }
    return FG_OK;
}

fg_status fg_read_elements(fg_context *context, const fg_variable *variable,
                           const fg_reference *reference, const fg_value *value, fg_arena *arena,
                           const double **numbers) {
    fg_error *error = &context->error;
    FG_TRY(fg_spend(context, (double)reference->count * (double)variable->size));
    if (variable->domain == FG_DISCRETE) {
        const size_t count = reference->count;
        *numbers = fg_has_numeric_labels(variable) ? NULL : numbers_shaped(value, 1, &count);
        if (*numbers && first_bad_state(*numbers, count, variable->states) == count) {
            return FG_OK; /* the usual case, which needs no copy */
        }
        FG_TRY(read_states(error, variable, reference->count, value, arena, numbers));
    } else {
        size_t shape[FG_MAX_RANK] = {reference->count};
        memcpy(shape + 1, variable->shape, (size_t)variable->rank * sizeof *shape);
        const int skipped = reference->single && !(value->kind == FG_LIST && value->length == 1);
        FG_TRY(fg_read_shaped(error, value, variable->rank + 1 - skipped, shape + skipped, arena,
                              numbers));
    }
    return fg_check_domain(context, variable, *numbers, reference->count, true);
}

fg_value fg_elements_value(fg_arena *arena, const fg_variable *variable,
                           const fg_reference *reference, const double *numbers) {
    const size_t count = reference->count;
    if (variable->labels && (count <= MOST_SPELT || fg_has_numeric_labels(variable)) &&
        fg_count_nan(count, numbers) < count) {
        fg_builder labels = fg_build(arena, count);
        for (size_t i = 0; i < count; i++) {
            fg_push(&labels,
                    isnan(numbers[i]) ? fg_null() : variable->labels->items[(size_t)numbers[i]]);
        }
        return reference->single && labels.length == 1 ? labels.items[0] : fg_built_list(&labels);
    }
    if (!reference->single) {
        return fg_stack(arena, numbers, count, variable->rank, variable->shape);
    }
    return variable->rank == 0 && isnan(numbers[0])
               ? fg_null()
               : fg_tensor(numbers, variable->rank, variable->shape);
}
