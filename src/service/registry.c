#include "service/registry.h"

#include <string.h>

#include "base/memory.h"
#include "service/events.h"

void revision_assign(revision *to, const revision *from) {
    const revision old = *to;
    *to = *from;
    if (to->graph) {
        fg_graph_retain(to->graph);
    }
    fg_messages_retain(to->messages);
    fg_graph_release(old.graph);
    fg_messages_release(old.messages);
}

void revision_clear(revision *held) {
    revision_assign(held, &(revision){0});
}

void revision_set_graph(revision *held, const fg_graph *graph) {
    fg_graph_release(held->graph);
    held->graph = graph;
}

void registry_init(registry *all) {
    *all = (registry){.lock = PTHREAD_MUTEX_INITIALIZER};
}

static size_t entry_bytes(const char *name) {
    return sizeof(graph_entry) + strlen(name) + 1;
}

static void free_entry(graph_entry *entry) {
    revision_clear(&entry->published);
    revision_clear(&entry->tip);
    events_free(entry);
    fg_deallocate(NULL, entry, entry_bytes(entry->name));
}

static void free_list(registry *all) {
    fg_deallocate(NULL, (void *)all->entries, all->capacity * sizeof(graph_entry *));
}

void registry_free(registry *all) {
    for (size_t i = 0; i < all->count; i++) {
        free_entry(all->entries[i]);
    }
    free_list(all);
    pthread_mutex_destroy(&all->lock);
}

/* The index of the first entry whose name is not below this one. */
static size_t place_of(const registry *all, const char *name) {
    size_t low = 0;
    for (size_t high = all->count; low < high;) {
        const size_t middle = low + (high - low) / 2;
        if (strcmp(all->entries[middle]->name, name) < 0) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

graph_entry *registry_find(const registry *all, const char *name) {
    const size_t place = place_of(all, name);
    const bool found = place < all->count && strcmp(all->entries[place]->name, name) == 0;
    return found ? all->entries[place] : NULL;
}

graph_entry *registry_find_held(const registry *all, const char *name) {
    graph_entry *entry = registry_find(all, name);
    return entry && entry->published.graph ? entry : NULL;
}

static fg_status widen(registry *all, fg_error *error) {
    const size_t capacity = 2 * all->capacity + 16;
    graph_entry **wider =
        (graph_entry **)fg_allocate(NULL, capacity * sizeof(graph_entry *), error);
    if (!wider) {
        return error->status;
    }
    for (size_t i = 0; i < all->count; i++) {
        wider[i] = all->entries[i];
    }
    free_list(all);
    all->entries = wider;
    all->capacity = capacity;
    return FG_OK;
}

static fg_status insert(registry *all, graph_entry *entry, fg_error *error) {
    FG_TRY(all->count == all->capacity ? widen(all, error) : FG_OK);
    const size_t place = place_of(all, entry->name);
    memmove((void *)&all->entries[place + 1], (void *)&all->entries[place],
            (all->count++ - place) * sizeof(graph_entry *));
    all->entries[place] = entry;
    return FG_OK;
}

static graph_entry *add(registry *all, const char *name, fg_error *error) {
    graph_entry *entry = fg_allocate(NULL, entry_bytes(name), error);
    if (!entry) {
        return NULL;
    }
    *entry = (graph_entry){0};
    memcpy(entry->name, name, strlen(name) + 1);
    TAILQ_INIT(&entry->waiting);
    TAILQ_INIT(&entry->settling);

    pthread_mutex_lock(&all->lock);
    const fg_status status = insert(all, entry, error);
    pthread_mutex_unlock(&all->lock);
    if (status != FG_OK) {
        free_entry(entry);
        return NULL;
    }
    return entry;
}

graph_entry *registry_enter(registry *all, const char *name, fg_error *error) {
    graph_entry *entry = registry_find(all, name);
    if (entry || (entry = add(all, name, error))) {
        entry->users++;
    }
    return entry;
}

void registry_leave(registry *all, graph_entry *entry) {
    if (--entry->users > 0 || entry->published.graph) {
        return;
    }
    events_free(entry);
    if (entry->issued == 0) {
        pthread_mutex_lock(&all->lock);
        const size_t place = place_of(all, entry->name);
        memmove((void *)&all->entries[place], (void *)&all->entries[place + 1],
                (--all->count - place) * sizeof(graph_entry *));
        pthread_mutex_unlock(&all->lock);
        free_entry(entry);
    }
}

void registry_set_tip(registry *all, graph_entry *entry, const revision *tip) {
    all->graphs -= entry->tip.graph != NULL;
    all->graphs += tip->graph != NULL;
    entry->issued = tip->number > entry->issued ? tip->number : entry->issued;
    revision_assign(&entry->tip, tip);
}

void registry_publish(registry *all, graph_entry *entry, const revision *published) {
    pthread_mutex_lock(&all->lock);
    revision_assign(&entry->published, published);
    pthread_mutex_unlock(&all->lock);
}

fg_status registry_pin(registry *all, const char *name, revision *pinned, fg_error *error) {
    pthread_mutex_lock(&all->lock);
    const graph_entry *found = registry_find_held(all, name);
    if (found) {
        revision_assign(pinned, &found->published);
    }
    pthread_mutex_unlock(&all->lock);
    return found ? FG_OK : registry_refuse_missing(name, error);
}

fg_status registry_refuse_missing(const char *name, fg_error *error) {
    return FG_FAIL(error, FG_NOT_FOUND, "there is no graph named \"%s\"; GET /v1/graphs lists them",
                   name);
}
