/* Whether two factors were declared alike, and a hash that agrees with that. A reference counts by
 * its text, so that a factor is still known once its variable has been replaced by a longer one. */
#include <string.h>

#include "base/memory.h"
#include "graph/binder.h"
#include "graph/declaration.h"
#include "graph/index.h"

static size_t numbers_in(const fg_factor *factor, const fg_argument *constant) {
    return constant->size * (constant->source == FG_FROM_EACH ? factor->count : 1);
}

static bool same_reference(const fg_argument *a, const fg_argument *b) {
    const fg_reference *one = &a->reference;
    const fg_reference *other = &b->reference;
    if (one->variable != other->variable || one->listed != other->listed) {
        return false;
    }
    bool same = one->listed ? one->count == other->count : strcmp(a->subscript, b->subscript) == 0;
    for (size_t row = 0; same && one->listed && row < one->count; row++) {
        same = fg_element(one, row) == fg_element(other, row);
    }
    return same;
}

/* A name that is bound to an array shows in the arguments that pick its elements. */
/* NOLINTNEXTLINE(misc-no-recursion): as deep as one declaration */
static bool same_wording(const fg_wording *a, const fg_wording *b) {
    bool same = a->count == b->count && strcmp(a->text, b->text) == 0;
    for (size_t i = 0; same && i < a->count; i++) {
        const fg_binding *one = &a->bindings[i];
        const fg_binding *other = b->bindings;
        while (other < b->bindings + b->count - 1 && strcmp(other->name, one->name) != 0) {
            other++;
        }
        same = strcmp(other->name, one->name) == 0 && !one->formula == !other->formula &&
               (!one->formula || same_wording(one->formula, other->formula));
    }
    return same;
}

static bool same_argument(const fg_factor *one, const fg_factor *other, int index) {
    const fg_argument *a = &one->arguments[index];
    const fg_argument *b = &other->arguments[index];
    if (a->channel != b->channel || a->source != b->source || a->by_state != b->by_state ||
        a->word != b->word) {
        return false;
    }
    if (fg_is_constant(a)) {
        return a->rank == b->rank && numbers_in(one, a) == numbers_in(other, b) &&
               (a->rank == 0 || memcmp(a->shape, b->shape, a->rank * sizeof *a->shape) == 0) &&
               fg_numbers_equal(numbers_in(one, a), a->numbers, b->numbers);
    }
    return a->source == FG_FROM_VARIABLE  ? same_reference(a, b)
           : a->source == FG_FROM_FORMULA ? same_wording(fg_wording_of(a), fg_wording_of(b))
                                          : true;
}

static bool same_from(const fg_factor *a, const fg_factor *b, int first) {
    bool same = a->type == b->type && a->argument_count == b->argument_count &&
                a->folded == b->folded &&
                (a->document && b->document ? fg_value_equal(a->document, b->document)
                                            : a->document == b->document);
    for (int i = first; same && i < a->argument_count; i++) {
        same = same_argument(a, b, i);
    }
    return same;
}

bool fg_same_factor(const fg_factor *a, const fg_factor *b) {
    return same_from(a, b, 0);
}

bool fg_same_settings(const fg_factor *a, const fg_factor *b) {
    return same_from(a, b, 1);
}

/* Of its last elements alone, since a plate is hashed again at every append. */
static uint64_t hash_list(const fg_reference *list, uint64_t seed) {
    enum { MOST_HASHED = 16 };
    size_t last[MOST_HASHED];
    const size_t count = fg_min_size(list->count, MOST_HASHED);
    for (size_t k = 0; k < count; k++) {
        last[k] = fg_element(list, list->count - 1 - k);
    }
    return fg_hash_bytes(last, count * sizeof *last, seed + list->count);
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static uint64_t hash_wording(const fg_wording *wording, uint64_t seed) {
    uint64_t sum = seed; /* a sum, as the order of the bindings does not matter */
    for (size_t i = 0; i < wording->count; i++) {
        sum += wording->bindings[i].formula ? hash_wording(wording->bindings[i].formula, 0) : 0;
    }
    return fg_hash_bytes(wording->text, strlen(wording->text), sum);
}

static uint64_t hash_argument(const fg_factor *factor, const fg_argument *argument, uint64_t seed) {
    const uint32_t traits[] = {argument->reference.variable,
                               (uint32_t)argument->channel << 8 | argument->word};
    seed = fg_hash_bytes(traits, sizeof traits, seed);
    if (fg_is_constant(argument)) {
        return fg_hash_numbers(argument->numbers, numbers_in(factor, argument), seed);
    }
    if (argument->source != FG_FROM_VARIABLE) {
        return argument->source == FG_FROM_FORMULA ? hash_wording(fg_wording_of(argument), seed)
                                                   : seed;
    }
    return argument->reference.listed
               ? hash_list(&argument->reference, seed)
               : fg_hash_bytes(argument->subscript, strlen(argument->subscript), seed);
}

uint64_t fg_hash_factor(const fg_factor *factor) {
    uint64_t hash = fg_hash_text(factor->type->name);
    for (int i = 0; i < factor->argument_count; i++) {
        hash = hash_argument(factor, &factor->arguments[i], hash);
    }
    return hash;
}
