#include "learn/cases.h"

#include <stdlib.h>
#include <string.h>

#include "graph/index.h"
#include "graph/private.h"

static int by_index(const void *a, const void *b) {
    const fg_case *one = a;
    const fg_case *other = b;
    return (one->index > other->index) - (one->index < other->index);
}

static int by_hash(const void *a, const void *b) {
    const fg_case *one = a;
    const fg_case *other = b;
    if (one->hash != other->hash) {
        return one->hash < other->hash ? -1 : 1;
    }
    return by_index(a, b);
}

static fg_status merge_equal(fg_context *context, fg_cases *cases) {
    for (size_t i = 0; i < cases->count; i++) {
        FG_TRY(fg_spend(context, 200 + 100 * (double)cases->all[i].data->length));
        cases->all[i].hash = fg_hash_value(cases->all[i].data);
    }
    qsort(cases->all, cases->count, sizeof *cases->all, by_hash);
    size_t kept = 0;
    for (size_t i = 1; i < cases->count; i++) {
        if (cases->all[i].hash == cases->all[kept].hash &&
            fg_value_equal(cases->all[i].data, cases->all[kept].data)) {
            cases->all[kept].weight++;
        } else {
            cases->all[++kept] = cases->all[i];
        }
    }
    cases->count = kept + 1;
    qsort(cases->all, cases->count, sizeof *cases->all, by_index); /* the first bad one is blamed */
    return FG_OK;
}

fg_status fg_blank_cases(size_t count, size_t batch, uint64_t seed, fg_arena *arena,
                         fg_cases *cases) {
    *cases = (fg_cases){.all = FG_TAKE(arena, fg_case, count),
                        .count = count,
                        .batch = batch < count ? batch : 0,
                        .random = fg_random_seeded(seed)};
    FG_TRY(arena->status);
    for (size_t i = 0; i < count; i++) {
        cases->all[i] = (fg_case){NULL, i, 1, 0};
    }
    return FG_OK;
}

fg_status fg_cases_new(fg_context *context, const fg_value *list, size_t batch, uint64_t seed,
                       fg_arena *arena, fg_cases *cases) {
    fg_error *error = &context->error;
    const bool is_list = list && list->kind == FG_LIST;
    const size_t count = is_list ? list->length : 1;
    if (count == 0) {
        return fg_in_field(error, "cases", FG_FAIL(error, FG_INVALID, "there are no cases"));
    }
    FG_TRY(fg_blank_cases(count, batch, seed, arena, cases));
    for (size_t i = 0; i < count; i++) {
        cases->all[i].data = is_list ? &list->items[i] : list;
    }
    return count > 1 && cases->batch == 0 ? merge_equal(context, cases) : FG_OK;
}

const fg_case *fg_next_batch(fg_cases *cases) {
    const size_t first = cases->next + cases->batch <= cases->count ? cases->next : 0;
    cases->next = first + cases->batch;
    for (size_t i = first; i < cases->next; i++) {
        const size_t other = i + fg_random_below(&cases->random, cases->count - i);
        const fg_case drawn = cases->all[other];
        cases->all[other] = cases->all[i];
        cases->all[i] = drawn;
    }
    return cases->all + first;
}

fg_status fg_in_case(fg_context *context, const fg_case *one, fg_status status) {
    fg_error *error = &context->error;
    return one->data && one->index != SIZE_MAX
               ? fg_in_field(error, "cases", fg_in_item(error, one->index, status))
               : status;
}

fg_status fg_apply_case(fg_context *context, const fg_graph *graph, const fg_case *one,
                        const fg_graph **applied) {
    static const char field[] = "/data";
    if (!one->data) {
        *applied = fg_graph_retain(graph);
        return FG_OK;
    }
    const fg_status status = fg_edit_field(context, graph, field + 1, *one->data, NULL, applied);
    char *pointer = context->error.pointer;
    if (status != FG_OK && strncmp(pointer, field, sizeof field - 1) == 0) {
        memmove(pointer, pointer + sizeof field - 1, strlen(pointer + sizeof field - 1) + 1);
    }
    return fg_in_case(context, one, status);
}
