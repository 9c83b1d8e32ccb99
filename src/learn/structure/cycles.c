/* The search for a directed cycle: depth first, from each child to its parents. */
#include "learn/structure/marks.h"

/* The row that an element is the child of. */
typedef struct {
    uint32_t factor, row;
} origin;

/* A child that this one depends on and that is not done with, or SIZE_MAX. */
static size_t next_parent(const fg_structure *s, const origin *origins, size_t node) {
    const fg_factor *factor = fg_factor_at(s->graph, origins[node].factor);
    for (int i = 1; i < factor->argument_count; i++) {
        if (fg_is_unfixed(s, &factor->arguments[i])) {
            const size_t parent = fg_node_of_row(s, &factor->arguments[i], origins[node].row);
            if ((s->marks[parent] & (FG_CHILD | FG_DONE_WITH)) == FG_CHILD) {
                return parent;
            }
        }
    }
    return SIZE_MAX;
}

static void find_origins(const fg_structure *s, origin *origins) {
    for (uint32_t id = 0; id < fg_factor_slots(s->graph); id++) {
        const fg_factor *factor = fg_factor_in_role(s->graph, id, FG_ROLE_DENSITY);
        if (factor && fg_is_directed(factor) && fg_is_unfixed(s, factor->arguments)) {
            for (uint32_t row = 0; row < factor->count; row++) {
                origins[fg_node_of_row(s, factor->arguments, row)] = (origin){id, row};
            }
        }
    }
}

fg_status fg_structure_find_cycle(fg_structure *s, size_t elements) {
    FG_TRY(fg_spend(s->context, 3 * (double)elements));
    uint32_t *path = FG_TAKE(s->arena, uint32_t, elements);
    origin *origins = FG_TAKE(s->arena, origin, elements);
    FG_TRY(s->arena->status);
    find_origins(s, origins);
    for (size_t start = 0; start < elements; start++) {
        size_t depth = (s->marks[start] & (FG_CHILD | FG_DONE_WITH)) == FG_CHILD;
        path[0] = (uint32_t)start;
        while (depth > 0) {
            FG_TRY(fg_spend(s->context, 30));
            const size_t node = path[depth - 1];
            const size_t parent = next_parent(s, origins, node);
            s->marks[node] |= parent == SIZE_MAX ? FG_DONE_WITH : FG_ON_PATH;
            if (parent == SIZE_MAX) {
                depth--;
            } else if (s->marks[parent] & FG_ON_PATH) {
                fg_note_fault(s, fg_factor_at(s->graph, origins[node].factor)->name,
                              "lies on a directed cycle");
                return FG_OK;
            } else {
                path[depth++] = (uint32_t)parent;
            }
        }
    }
    return FG_OK;
}
