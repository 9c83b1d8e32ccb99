/* Heap memory under a budget, and reference-counted objects. Thread-safe. */
#ifndef FG_BASE_MEMORY_H
#define FG_BASE_MEMORY_H

#include <stdint.h>

#include "factord/context.h"

static inline size_t fg_add_sizes(size_t a, size_t b) {
    size_t sum;
    return __builtin_add_overflow(a, b, &sum) ? SIZE_MAX : sum;
}

static inline size_t fg_multiply_sizes(size_t a, size_t b) {
    size_t product;
    return __builtin_mul_overflow(a, b, &product) ? SIZE_MAX : product;
}

static inline size_t fg_min_size(size_t a, size_t b) {
    return a < b ? a : b;
}

static inline size_t fg_max_size(size_t a, size_t b) {
    return a > b ? a : b;
}

#define FG_LENGTH(array) (sizeof(array) / sizeof((array)[0]))

/* Fails with FG_TOO_EXPENSIVE if the bytes could never fit, and with FG_OVERLOADED if they would
 * once others have finished. A NULL budget has room for all that can be addressed. */
fg_status fg_budget_reserve(fg_budget *budget, size_t bytes, fg_error *error);
void fg_budget_return(fg_budget *budget, size_t bytes);

/* Uninitialised memory, or NULL with the error filled in. */
void *fg_allocate(fg_budget *budget, size_t bytes, fg_error *error);
void fg_deallocate(fg_budget *budget, void *memory, size_t bytes);

/* Gives the system the pages that lie free between live blocks. It walks the whole heap. */
void fg_return_holes(void);

/* A zeroed object with one reference, or NULL with the context's error filled in. `finish`, unless
 * NULL, lets go of what the object holds when its last reference goes. */
void *fg_shared_new(fg_context *context, size_t bytes, void (*finish)(void *object));

/* The same, with `room` bytes behind it that are not zeroed. */
void *fg_shared_with_room(fg_context *context, size_t bytes, size_t room,
                          void (*finish)(void *object));

/* Both accept NULL. */
void *fg_retain(const void *object);
void fg_release(const void *object);

/* Whether the caller holds the only reference, and so may change the object. */
bool fg_is_sole(const void *object);

#endif
