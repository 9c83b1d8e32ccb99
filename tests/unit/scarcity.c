/* The linker sends our calls to malloc and to the arena here (--wrap), so that each piece of an
 * arena can fail, not only each block. */
#include "scarcity.h"

#include <errno.h>
#include <sqlite3.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "factord/arena.h"

static atomic_long allocations_to_fault; /* 0: no fault is planned */

static bool fails(void) {
    return allocations_to_fault > 0 && --allocations_to_fault == 0;
}

void fail_allocation(long which) {
    allocations_to_fault = which;
}

long mend_memory(void) {
    return atomic_exchange(&allocations_to_fault, 0);
}

static fg_arena *perhaps_exhausted(fg_arena *pieces) {
    if (fails()) {
        pieces->status = FG_FAIL(pieces->error, FG_OVERLOADED, "out of memory, as planned");
    }
    return pieces;
}

#define WRAP(name) __typeof__(name) __real_##name, __wrap_##name
WRAP(malloc);
WRAP(fg_arena_take);
WRAP(fg_arena_zeros);
WRAP(fg_arena_copy);
WRAP(fg_arena_text);
WRAP(fg_arena_grow);
WRAP(fg_arena_printf);

void *__wrap_malloc(size_t bytes) {
    if (fails()) {
        errno = ENOMEM;
        return NULL;
    }
    return __real_malloc(bytes);
}

void *__wrap_fg_arena_take(fg_arena *pieces, size_t count, size_t size) {
    return __real_fg_arena_take(perhaps_exhausted(pieces), count, size);
}

void *__wrap_fg_arena_zeros(fg_arena *pieces, size_t count, size_t size) {
    return __real_fg_arena_zeros(perhaps_exhausted(pieces), count, size);
}

void *__wrap_fg_arena_copy(fg_arena *pieces, const void *items, size_t count, size_t size) {
    return __real_fg_arena_copy(perhaps_exhausted(pieces), items, count, size);
}

char *__wrap_fg_arena_text(fg_arena *pieces, const char *text, size_t length) {
    return __real_fg_arena_text(perhaps_exhausted(pieces), text, length);
}

void *__wrap_fg_arena_grow(fg_arena *pieces, void *items, size_t *capacity, size_t needed,
                           size_t size) {
    const bool moves = !items || needed > *capacity;
    return __real_fg_arena_grow(moves ? perhaps_exhausted(pieces) : pieces, items, capacity, needed,
                                size);
}

char *__wrap_fg_arena_printf(fg_arena *pieces, const char *format, ...) {
    char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    const int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    char *copy = __wrap_fg_arena_text(pieces, text, (size_t)length);
    free(text);
    return copy;
}

static sqlite3_mem_methods sqlite_memory;

static void *sqlite_allocate(int bytes) {
    return fails() ? NULL : sqlite_memory.xMalloc(bytes);
}

static void *sqlite_reallocate(void *memory, int bytes) {
    return fails() ? NULL : sqlite_memory.xRealloc(memory, bytes);
}

void hook_library_allocators(void) {
    sqlite3_config(SQLITE_CONFIG_GETMALLOC, &sqlite_memory);
    sqlite3_mem_methods failing = sqlite_memory;
    failing.xMalloc = sqlite_allocate;
    failing.xRealloc = sqlite_reallocate;
    sqlite3_config(SQLITE_CONFIG_MALLOC, &failing);
}
