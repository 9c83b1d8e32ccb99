#include "wire/tree.h"

#include <pthread.h>

/* cJSON's hooks belong to the process and are passed nothing, so this is how they find the arena.
 * Nothing else may use cJSON. */
static _Thread_local fg_arena *tree_arena;

static void *take(size_t bytes) {
    return fg_arena_take(tree_arena, bytes, 1);
}

static void leave_to_arena(void *piece) {
    (void)piece;
}

static void install_hooks(void) {
    cJSON_InitHooks(&(cJSON_Hooks){take, leave_to_arena});
}

const cJSON *wire_tree(fg_arena *arena, const char *text, size_t length, size_t *used) {
    static pthread_once_t hooked = PTHREAD_ONCE_INIT;
    pthread_once(&hooked, install_hooks);
    const char *end = text;
    tree_arena = arena;
    const cJSON *tree = cJSON_ParseWithLengthOpts(text, length, &end, false);
    tree_arena = NULL;
    *used = (size_t)(end - text);
    return tree;
}
