/* Values of variables: between documents and flat arrays of numbers that lie in their domain. */
#include <math.h>
#include <string.h>
#include <strings.h>

#include "base/memory.h"
#include "graph/variable.h"
#include "math/dense.h"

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
        if (*numbers && fg_first_bad_state(*numbers, count, variable->states) == count) {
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
