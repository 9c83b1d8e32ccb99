#include "base/memory.h"

#include <malloc.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "base/growth.h"

enum { HUGE_PAGE = 2 << 20 };

struct fg_budget {
    size_t limit;
    atomic_size_t used;
};

/* Sits just before each shared object. */
typedef struct {
    _Alignas(max_align_t) atomic_size_t references;
    void (*finish)(void *object);
    fg_budget *budget;
    size_t bytes;
} shared_header;

fg_budget *fg_budget_new(size_t bytes) {
    fg_budget *budget = malloc(sizeof *budget);
    if (budget) {
        budget->limit = bytes;
        atomic_init(&budget->used, 0);
    }
    return budget;
}

void fg_budget_free(fg_budget *budget) {
    free(budget);
}

size_t fg_budget_limit(const fg_budget *budget) {
    return budget ? budget->limit : SIZE_MAX;
}

size_t fg_budget_used(const fg_budget *budget) {
    return budget ? atomic_load_explicit(&budget->used, memory_order_relaxed) : 0;
}

fg_status fg_budget_reserve(fg_budget *budget, size_t bytes, fg_error *error) {
    const size_t limit = fg_min_size(fg_budget_limit(budget), PTRDIFF_MAX);
    if (bytes > limit) {
        return FG_FAIL(error, FG_TOO_EXPENSIVE,
                       "this needs over %.0f MB of memory and the limit is %.0f MB; ask for less, "
                       "or raise the limit",
                       (double)bytes / 1e6, (double)limit / 1e6);
    }
    if (budget &&
        atomic_fetch_add_explicit(&budget->used, bytes, memory_order_relaxed) > limit - bytes) {
        fg_budget_return(budget, bytes);
        return FG_FAIL(error, FG_OVERLOADED,
                       "the %.0f MB of memory allowed are in use; try again, or delete a graph",
                       (double)limit / 1e6);
    }
    return FG_OK;
}

void fg_budget_return(fg_budget *budget, size_t bytes) {
    if (budget) {
        atomic_fetch_sub_explicit(&budget->used, bytes, memory_order_relaxed);
    }
}

/* Faulting a large array in by small pages takes longer than most kernels take to fill it. */
static void prefer_huge_pages(char *memory, size_t bytes) {
    const size_t skipped = -(uintptr_t)memory % HUGE_PAGE;
    if (bytes >= skipped + HUGE_PAGE) {
        madvise(memory + skipped, (bytes - skipped) / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
    }
}

void *fg_reallocate(fg_budget *budget, void *memory, size_t bytes, size_t more, fg_error *error) {
    if (fg_budget_reserve(budget, more, error) != FG_OK) {
        return NULL;
    }
    void *longer = memory ? realloc(memory, bytes + more) : malloc(more);
    if (!longer) {
        fg_budget_return(budget, more);
        fg_error_set(error, FG_OVERLOADED, "the system is out of memory; try again");
    }
    return longer;
}

void *fg_allocate(fg_budget *budget, size_t bytes, fg_error *error) {
    void *memory = fg_reallocate(budget, NULL, 0, bytes, error);
    if (memory) {
        prefer_huge_pages(memory, bytes);
    }
    return memory;
}

void fg_deallocate(fg_budget *budget, void *memory, size_t bytes) {
    if (memory) {
        free(memory);
        fg_budget_return(budget, bytes);
    }
}

void fg_return_holes(void) {
    malloc_trim(0);
}

static shared_header *header_of(const void *object) {
    return (shared_header *)object - 1;
}

void *fg_shared_with_room(fg_context *context, size_t bytes, size_t room,
                          void (*finish)(void *object)) {
    const size_t whole = fg_add_sizes(fg_add_sizes(bytes, room), sizeof(shared_header));
    shared_header *header = fg_allocate(context->budget, whole, &context->error);
    if (!header) {
        return NULL;
    }
    *header = (shared_header){1, finish, context->budget, whole};
    return memset(header + 1, 0, bytes);
}

void *fg_shared_new(fg_context *context, size_t bytes, void (*finish)(void *object)) {
    return fg_shared_with_room(context, bytes, 0, finish);
}

void *fg_retain(const void *object) {
    if (object) {
        atomic_fetch_add_explicit(&header_of(object)->references, 1, memory_order_relaxed);
    }
    return (void *)object;
}

void fg_release(const void *object) {
    if (!object) {
        return;
    }
    shared_header *header = header_of(object);
    if (atomic_fetch_sub_explicit(&header->references, 1, memory_order_acq_rel) == 1) {
        if (header->finish) {
            header->finish(header + 1);
        }
        fg_deallocate(header->budget, header, header->bytes);
    }
}

bool fg_is_sole(const void *object) {
    return atomic_load_explicit(&header_of(object)->references, memory_order_acquire) == 1;
}
