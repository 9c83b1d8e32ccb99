#include "service/events.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"
#include "service/timestamp.h"
#include "wire/write.h"

typedef struct feed {
    fg_budget *budget;
    uint64_t first, next; /* ids; they start from the clock, so none recurs after a restart */
    LIST_HEAD(, subscription) listeners;
    event ring[EVENTS_KEPT];
} feed;

event events_about(const revision *state, const char *action, double free_energy) {
    return (event){.type = state->graph ? "revision" : "deleted",
                   .action = action,
                   .revision = state->number,
                   .progress.free_energy = free_energy};
}

static void wake_all(const feed *events) {
    subscription *listener;
    LIST_FOREACH (listener, &events->listeners, link) {
        listener->wake(listener);
    }
}

void events_publish(graph_entry *entry, const event *happened) {
    feed *events = entry->feed;
    if (events) {
        events->ring[events->next++ % EVENTS_KEPT] = *happened;
        wake_all(events);
    }
}

void events_drop_listeners(graph_entry *entry) {
    feed *events = entry->feed;
    if (events) {
        events->first = ++events->next;
        wake_all(events);
    }
}

/* Whether every event from this id on can still be read. */
static bool reaches(const feed *events, uint64_t id) {
    return id >= events->first && id <= events->next && events->next - id <= EVENTS_KEPT;
}

static fg_status open_feed(graph_entry *entry, fg_budget *budget, fg_error *error) {
    feed *events = fg_allocate(budget, sizeof *events, error);
    if (!events) {
        return error->status;
    }
    events->budget = budget;
    events->first = events->next = (uint64_t)timestamp_now();
    LIST_INIT(&events->listeners);
    entry->feed = events;
    return FG_OK;
}

fg_status events_subscribe(graph_entry *entry, const char *last_id, fg_budget *budget,
                           subscription *listener, fg_error *error) {
    if (!entry->feed) {
        FG_TRY(open_feed(entry, budget, error));
    }
    const uint64_t resumed = last_id ? strtoull(last_id, NULL, 10) + 1 : 0;
    listener->entry = entry;
    listener->greet = !reaches(entry->feed, resumed);
    listener->next = resumed;
    LIST_INSERT_HEAD(&entry->feed->listeners, listener, link);
    return FG_OK;
}

void events_unsubscribe(subscription *listener) {
    LIST_REMOVE(listener, link);
}

void events_put_progress(fg_builder *record, const fg_progress *progress) {
    if (progress->stage) {
        fg_put(record, "done", fg_number((double)progress->done));
        fg_put(record, "total", fg_number((double)progress->total));
        fg_put(record, "residual", fg_number(progress->residual));
    }
    fg_put(record, "free_energy", fg_number(progress->free_energy));
}

static fg_value describe(fg_arena *arena, const event *happened) {
    fg_builder data = fg_build(arena, 6);
    fg_put(&data, "revision", fg_number((double)happened->revision));
    if (happened->action) {
        fg_put(&data, "action", fg_text(happened->action));
    }
    events_put_progress(&data, &happened->progress);
    return fg_built_record(&data);
}

static ssize_t print_event(uint64_t id, const event *happened, char *text) {
    fg_context context;
    fg_context_init(&context);
    fg_arena arena;
    fg_arena_init(&arena, &context);
    const fg_value data = describe(&arena, happened);
    char json[EVENT_ROOM];
    const int size = arena.status == FG_OK ? (int)wire_print_json(&data, json, sizeof json) : 0;
    const int length =
        size > 0 ? snprintf(text, EVENT_ROOM, "id: %" PRIu64 "\nevent: %s\ndata: %.*s\n\n", id,
                            happened->type, size, json)
                 : -1;
    fg_arena_free(&arena);
    return length < EVENT_ROOM ? length : -1;
}

ssize_t events_read(subscription *listener, char *text) {
    const feed *events = listener->entry->feed;
    if (listener->greet) {
        listener->greet = false;
        listener->next = events->next;
        const event current = events_about(&listener->entry->published, NULL, NAN);
        return print_event(events->next - 1, &current, text);
    }
    if (listener->next == events->next) {
        return 0;
    }
    if (!reaches(events, listener->next)) {
        return -1;
    }
    const uint64_t id = listener->next++;
    return print_event(id, &events->ring[id % EVENTS_KEPT], text);
}

void events_free(graph_entry *entry) {
    if (entry->feed) {
        fg_deallocate(entry->feed->budget, entry->feed, sizeof(feed));
        entry->feed = NULL;
    }
}
