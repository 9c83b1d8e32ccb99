/* The slots that hold a graph's factors, and the indices over them: by name, by declaration, by
 * variable, and by whether they follow an array's end. A change costs time for its own factor
 * alone, once the closing up of empty slots is spread over the removals that left them. */
#include "base/memory.h"
#include "graph/declaration.h"
#include "graph/draft.h"

enum { WORD_BITS = 64 };

size_t fg_factor_id(const fg_graph *graph, const char *name) {
    return fg_index_find_name(&graph->factor_names, name, fg_factor_name_of, graph);
}

size_t fg_count_type(const fg_graph *graph, const fg_factor_type *type) {
    return fg_index_get(&graph->types, (uintptr_t)type);
}

/* A word of `declarations` counts factors in its high half. Its low half is one more than the slot
 * of one of them, or 0 once that one has gone. */
static fg_status tally(fg_draft *draft, size_t id, const fg_factor *factor, uint64_t hash,
                       int change) {
    fg_graph *graph = draft->graph;
    graph->factor_count += (size_t)change;
    graph->by_role[factor->type->role] += (size_t)change;
    uint64_t *word;
    FG_TRY(fg_index_edit(draft->context, &graph->types, (uintptr_t)factor->type, &word));
    *word += (uint64_t)change;
    FG_TRY(fg_index_edit(draft->context, &graph->declarations, hash, &word));
    const uint64_t count = (*word >> 32) + (uint64_t)change;
    const uint64_t example = *word & UINT32_MAX;
    *word = count << 32 | (change > 0 ? id + 1 : example == id + 1 ? 0 : example);
    return FG_OK;
}

fg_status fg_find_twin(const fg_draft *draft, const fg_factor *factor, const fg_factor **twin) {
    const uint64_t hash = draft->base ? fg_hash_factor(factor) : 0;
    const uint64_t word = draft->base ? fg_index_get(&draft->base->declarations, hash) : 0;
    const bool may_be = word != 0 && fg_index_get(&draft->graph->declarations, hash) != 0;
    const size_t slots = may_be ? draft->base->factor_slots : 0;
    for (size_t tried = 0; tried < slots; tried++) { /* from the example on */
        FG_TRY(fg_spend(draft->context, 30));
        *twin = fg_factor_at(draft->graph, ((word & UINT32_MAX) + slots - 1 + tried) % slots);
        if (*twin && fg_same_factor(*twin, factor)) {
            return FG_OK;
        }
    }
    *twin = NULL;
    return FG_OK;
}

static bool follows_an_end(const fg_factor *factor) {
    for (int i = 0; factor && i < factor->argument_count; i++) {
        if (factor->arguments[i].reference.open_ended || factor->arguments[i].reference.from_end) {
            return true;
        }
    }
    return false;
}

static fg_status mark_follower(fg_draft *draft, size_t id, const fg_factor *factor) {
    fg_column *followers = &draft->graph->followers;
    const uint64_t bit = (uint64_t)1 << id % WORD_BITS;
    const uint64_t old = fg_column_get(followers, id / WORD_BITS).word;
    const uint64_t word = follows_an_end(factor) ? old | bit : old & ~bit;
    return word == old ? FG_OK : fg_column_set(draft->context, followers, id / WORD_BITS, word);
}

size_t fg_next_follower(const fg_graph *graph, size_t slot) {
    while (slot < graph->factor_slots) {
        size_t words = graph->factor_slots / WORD_BITS + 1;
        const fg_cell *cell = fg_column_view(&graph->followers, slot / WORD_BITS, &words);
        const uint64_t later = cell ? cell->word >> slot % WORD_BITS : 0;
        if (later != 0) {
            return slot + (size_t)__builtin_ctzll(later);
        }
        slot = (slot / WORD_BITS + (cell ? 1 : words)) * WORD_BITS;
    }
    return graph->factor_slots;
}

static fg_status fill_slot(fg_draft *draft, size_t id, const fg_factor *factor) {
    fg_context *context = draft->context;
    fg_graph *graph = draft->graph;
    const fg_factor *old = fg_factor_at(graph, id);
    const uint64_t hash = factor ? fg_hash_factor(factor) : 0;
    fg_index_prefetch(&graph->declarations, hash);
    FG_TRY(old ? tally(draft, id, old, fg_hash_factor(old), -1) : FG_OK);
    FG_TRY(fg_users_update(context, &graph->users, id, old, factor));
    FG_TRY(mark_follower(draft, id, factor));
    if (!old != !factor) {
        FG_TRY(old ? fg_index_remove_name(context, &graph->factor_names, old->name, id)
                   : fg_index_add_name(context, &graph->factor_names, factor->name, id));
    }
    FG_TRY(fg_column_put(context, &graph->factors, id, fg_retain(factor)));
    return factor ? tally(draft, id, factor, hash, 1) : FG_OK;
}

fg_status fg_put_factor(fg_draft *draft, size_t id, const fg_factor *factor) {
    const fg_factor *old = fg_factor_at(draft->graph, id);
    const bool was_optimiser = old && old->type->role == FG_ROLE_OPTIMISER;
    if (factor && factor->type->role == FG_ROLE_OPTIMISER) {
        FG_TRY(fg_attach_optimiser(draft, factor, was_optimiser ? old : NULL));
    }
    if (was_optimiser) {
        FG_TRY(fg_detach_optimiser(draft, old));
    }
    draft->changed = draft->restructured = true;
    return fill_slot(draft, id, factor);
}

fg_status fg_close_up_slots(fg_draft *draft) {
    enum { SLACK = 64 };
    fg_graph *graph = draft->graph;
    const size_t slots = graph->factor_slots;
    if (slots <= 2 * graph->factor_count + SLACK &&
        graph->users.link_count <= 2 * graph->users.edge_count + SLACK) {
        return FG_OK;
    }
    fg_column old = fg_column_share(graph->factors);
    fg_drop_factors(graph);
    fg_status status = fg_spend(draft->context, 500 * (double)slots);
    for (size_t id = 0; id < slots && status == FG_OK; id++) {
        const fg_factor *factor = fg_column_get(&old, id).object;
        status = factor ? fill_slot(draft, graph->factor_slots++, factor) : FG_OK;
    }
    fg_column_release(&old);
    return status;
}
