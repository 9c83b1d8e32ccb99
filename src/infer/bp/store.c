/* A store is a list of records, each a message under a 64-bit fingerprint of its factor's name, its
 * row and argument there, and its node. Records are in the order in which edges were met, so while
 * the graph's structure stands the next record is always the one wanted, and no index is built. */
#include "infer/bp/store.h"

#include <math.h>
#include <string.h>

#include "base/cache.h"
#include "base/memory.h"
#include "infer/bp/solve.h"
#include "infer/densities.h"

typedef struct {
    uint64_t key;
    const double *message;
    size_t width;
} record;

struct fg_messages {
    fg_arena arena;
    record *records;
    size_t count, capacity;
    bool holds_cavities; /* each under the complement of its edge's key */
};

typedef struct {
    const fg_messages *from;
    fg_messages *to;
    fg_store_visit *visit;
    void *user;
    size_t next;          /* the record of `from` that is expected */
    const record **index; /* open addressing, once an expectation has failed */
    size_t mask;
    fg_arena arena;
} session;

const fg_messages *fg_messages_retain(const fg_messages *messages) {
    return fg_retain(messages);
}

void fg_messages_release(const fg_messages *messages) {
    fg_release(messages);
}

static void finish(void *messages) {
    fg_arena_free(&((fg_messages *)messages)->arena);
}

static fg_status new_store(fg_context *context, fg_messages **made) {
    *made = fg_shared_new(context, sizeof **made, finish);
    if (!*made) {
        return context->error.status;
    }
    fg_arena_init(&(*made)->arena, context);
    return FG_OK;
}

/* Keys and messages outlive the process this way, so a change to either is one to the format of the
 * server's store. */
fg_value fg_messages_save(const fg_messages *messages, fg_arena *arena) {
    size_t total = 0;
    for (size_t i = 0; i < messages->count; i++) {
        total += messages->records[i].width;
    }
    double *keys = FG_TAKE(arena, double, messages->count);
    double *widths = FG_TAKE(arena, double, messages->count);
    double *numbers = FG_TAKE(arena, double, total);
    double *next = numbers;
    for (size_t i = 0; numbers && i < messages->count; i++) {
        const record *each = &messages->records[i];
        memcpy(&keys[i], &each->key, sizeof *keys);
        widths[i] = (double)each->width;
        next = mempcpy(next, each->message, each->width * sizeof *next);
    }
    fg_builder saved = fg_build(arena, 4);
    fg_put(&saved, "cavities", fg_boolean(messages->holds_cavities));
    if (total > 0) {
        fg_put(&saved, "keys", fg_stack(arena, keys, messages->count, 0, NULL));
        fg_put(&saved, "widths", fg_stack(arena, widths, messages->count, 0, NULL));
        fg_put(&saved, "numbers", fg_stack(arena, numbers, total, 0, NULL));
    }
    return fg_built_record(&saved);
}

/* One of no length, unless the record has such a tensor. */
static fg_value saved_array(const fg_value *saved, const char *key) {
    const fg_value *array = fg_field(saved, key);
    return array && array->kind == FG_TENSOR ? *array : (fg_value){0};
}

static fg_status restore_into(fg_error *error, const fg_value *saved, fg_messages *to) {
    const fg_value keys = saved_array(saved, "keys");
    const fg_value widths = saved_array(saved, "widths");
    const fg_value numbers = saved_array(saved, "numbers");
    const double *kept = fg_arena_copy(&to->arena, numbers.numbers, numbers.length, sizeof *kept);
    to->records = FG_TAKE(&to->arena, record, keys.length);
    FG_TRY(to->arena.status);
    for (size_t used = 0; to->count < keys.length; to->count++) {
        const double width = to->count < widths.length ? widths.numbers[to->count] : NAN;
        if (!(width >= 0 && width <= (double)(numbers.length - used))) {
            return FG_FAIL(error, FG_INVALID, "the saved messages do not fit their widths");
        }
        record *each = &to->records[to->count];
        *each = (record){.message = kept + used, .width = (size_t)width};
        memcpy(&each->key, &keys.numbers[to->count], sizeof each->key);
        used += each->width;
    }
    return fg_read_boolean(error, saved, "cavities", &to->holds_cavities);
}

fg_status fg_messages_restore(fg_context *context, const fg_value *saved, const fg_messages **to) {
    fg_messages *restored;
    FG_TRY(new_store(context, &restored));
    const fg_status status = restore_into(&context->error, saved, restored);
    if (status == FG_OK) {
        *to = restored;
    } else {
        fg_release(restored);
    }
    return status;
}

static uint64_t mix(uint64_t key, uint64_t word) {
    const unsigned __int128 product = (unsigned __int128)(key ^ word) * 0x9e3779b97f4a7c15U;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

/* A message is only of use to a node with the same states, or the same unknown components. */
static uint64_t mix_node(uint64_t key, const fg_passing *passing, uint32_t edge) {
    const fg_node node = passing->network->nodes[passing->network->edge_node[edge]];
    const fg_state *state = &passing->component->problem->states[node.variable];
    const size_t size = state->variable->size;
    key = mix(key, (uint64_t)node.variable << 32 | node.element);
    key = mix(key, (uint64_t)passing->component->kind << 32 | fg_size_at(passing, edge));
    for (size_t i = 0; state->values && i < size; i++) {
        key = isnan(state->values[node.element * size + i]) ? key : mix(key, i);
    }
    return key;
}

static void find_keys(const fg_passing *passing, uint64_t *keys) {
    const fg_plate *plate = NULL;
    uint64_t of_name = 0;
    for (uint32_t edge = 0; edge < passing->edge_count; edge++) {
        const uint32_t term = passing->edge_term[edge];
        if (plate != fg_plate_of(passing->component, term)) {
            plate = fg_plate_of(passing->component, term);
            of_name = fg_key_start(plate->batch.factor->name).low;
        }
        const uint64_t place =
            (uint64_t)fg_argument_at(passing, edge) << 32 | passing->network->terms[term].row;
        keys[edge] = mix_node(mix(of_name, place), passing, edge);
    }
}

static fg_status build_index(session *self) {
    const fg_messages *from = self->from;
    for (self->mask = 1; self->mask < 2 * from->count;) {
        self->mask = 2 * self->mask + 1;
    }
    self->index = FG_ZEROS(&self->arena, const record *, self->mask + 1);
    FG_TRY(self->arena.status);
    for (const record *each = from->records; each < from->records + from->count; each++) {
        size_t slot = each->key & self->mask;
        while (self->index[slot]) {
            slot = (slot + 1) & self->mask;
        }
        self->index[slot] = each;
    }
    return FG_OK;
}

static fg_status find(session *self, uint64_t key, const record **found) {
    const fg_messages *from = self->from;
    if (self->next < from->count && from->records[self->next].key == key) {
        *found = &from->records[self->next++];
        return FG_OK;
    }
    if (!self->index) {
        FG_TRY(build_index(self));
    }
    *found = NULL;
    for (size_t slot = key & self->mask; self->index[slot]; slot = (slot + 1) & self->mask) {
        if (self->index[slot]->key == key) {
            *found = self->index[slot];
            self->next = (size_t)(self->index[slot] - from->records) + 1;
            break;
        }
    }
    return FG_OK;
}

fg_status fg_passing_hold(fg_passing *passing, uint32_t edge, const double *cavity) {
    if (!passing->held) {
        passing->held = FG_ZEROS(passing->arena, const double *, passing->edge_count);
        FG_TRY(passing->arena->status);
    }
    passing->held[edge] = cavity;
    return FG_OK;
}

static fg_status load(session *self, fg_passing *passing, const uint64_t *keys) {
    for (uint32_t edge = 0; edge < passing->edge_count; edge++) {
        const size_t width = fg_width_at(passing, edge);
        const record *found;
        FG_TRY(find(self, keys[edge], &found));
        if (found && found->width == width) {
            memcpy(fg_message_on(passing, edge), found->message, width * sizeof(double));
            passing->resumed = true;
        }
        if (self->from->holds_cavities) {
            FG_TRY(find(self, ~keys[edge], &found));
            FG_TRY(found && found->width == width ? fg_passing_hold(passing, edge, found->message)
                                                  : FG_OK);
        }
    }
    return FG_OK;
}

static fg_status save(fg_messages *to, const fg_passing *passing, const uint64_t *keys) {
    const size_t most = to->count + (size_t)passing->edge_count * (passing->held ? 2 : 1);
    to->records = fg_arena_grow(&to->arena, to->records, &to->capacity, most, sizeof(record));
    const double *messages = fg_arena_copy(&to->arena, passing->messages,
                                           passing->offset[passing->edge_count], sizeof(double));
    FG_TRY(to->arena.status);
    for (uint32_t edge = 0; edge < passing->edge_count; edge++) {
        const size_t width = fg_width_at(passing, edge);
        to->records[to->count++] = (record){keys[edge], messages + passing->offset[edge], width};
        if (passing->held && passing->held[edge]) {
            to->records[to->count++] = (record){
                ~keys[edge], fg_arena_copy(&to->arena, passing->held[edge], width, sizeof(double)),
                width};
            to->holds_cavities = true;
        }
    }
    return to->arena.status;
}

static fg_status run(const fg_component *component, const void *plan, fg_arena *scratch,
                     fg_outcome *outcome) {
    session *self = *(session *const *)plan;
    fg_passing passing;
    FG_TRY(fg_passing_open(component, scratch, &passing));
    uint64_t *keys = FG_TAKE(scratch, uint64_t, passing.edge_count);
    FG_TRY(scratch->status);
    FG_TRY(fg_spend(passing.context, 30.0 * passing.edge_count));
    find_keys(&passing, keys);
    FG_TRY(self->from ? load(self, &passing, keys) : FG_OK);
    FG_TRY(self->visit(self->user, &passing, outcome));
    return self->to ? save(self->to, &passing, keys) : FG_OK;
}

static const fg_solver *choose(const fg_component *component) {
    static const fg_solver from_store = {
        .name = "bp",
        .reason = "These beliefs come from the message store.",
        .free_energy = "bethe",
        .method = FG_METHOD_BP,
        .run = run,
    };
    return component->kind == FG_FORM_NONE ? NULL : &from_store;
}

/* The chooser's plan is a pointer to the session, as a plan is constant and a session is not. */
static fg_status infer_in(session *self, fg_context *context, const fg_graph *graph,
                          const fg_query *query, bool with_losses, fg_arena *arena,
                          fg_answer *answer) {
    fg_arena_init(&self->arena, context);
    fg_query chosen = *query;
    chosen.chooser = &(fg_chooser){choose, &self};
    const fg_status status =
        (with_losses ? fg_infer : fg_infer_densities)(context, graph, &chosen, arena, answer);
    fg_arena_free(&self->arena);
    return status;
}

fg_status fg_store_walk(fg_context *context, const fg_graph *graph, const fg_messages *from,
                        const fg_query *query, fg_store_visit *visit, void *user, fg_arena *arena,
                        fg_answer *answer, const fg_messages **to) {
    session self = {.from = from, .visit = visit, .user = user};
    if (to) {
        FG_TRY(new_store(context, &self.to));
    }
    const fg_status status = infer_in(&self, context, graph, query, false, arena, answer);
    if (status != FG_OK) {
        fg_release(self.to);
    } else if (to) {
        *to = self.to;
    }
    return status;
}

static fg_status solve(void *user, fg_passing *passing, fg_outcome *outcome) {
    (void)user;
    return fg_passing_solve(passing, outcome);
}

static fg_status only_read(fg_context *context, const fg_graph *graph, const fg_messages *from,
                           const fg_query *query, fg_arena *arena, fg_answer *answer) {
    fg_query reading = *query;
    reading.sweeps.max_sweeps = 0;
    session self = {.from = from, .visit = solve};
    return infer_in(&self, context, graph, &reading, true, arena, answer);
}

/* Losses may take several inferences, which must all see the same messages: they are read off the
 * new store. */
fg_status fg_messages_step(fg_context *context, const fg_graph *graph, const fg_messages *from,
                           const fg_query *query, fg_arena *arena, fg_answer *answer,
                           const fg_messages **to) {
    const fg_messages *stepped = NULL;
    fg_status status;
    if (query->sweeps.max_sweeps == 0) {
        stepped = fg_messages_retain(from);
        status = only_read(context, graph, from, query, arena, answer);
    } else {
        status = fg_store_walk(context, graph, from, query, solve, NULL, arena, answer, &stepped);
        if (status == FG_OK && fg_count_role(graph, FG_ROLE_LOSS) > 0) {
            const size_t sweeps = answer->report.sweeps;
            status = only_read(context, graph, stepped, query, arena, answer);
            answer->report.sweeps = sweeps;
        }
    }
    if (status == FG_OK && to) {
        *to = stepped;
    } else {
        fg_messages_release(stepped);
    }
    return status;
}
