#include "graph/users.h"

#include "graph/draft.h"

fg_users fg_users_share(fg_users users) {
    users.newest = fg_column_share(users.newest);
    users.links = fg_column_share(users.links);
    return users;
}

void fg_users_release(fg_users *users) {
    fg_column_release(&users->newest);
    fg_column_release(&users->links);
    users->link_count = users->edge_count = 0;
}

/* The variable that a factor has as this argument, or FG_NO_ID. */
static size_t variable_in(const fg_factor *factor, int argument) {
    return factor && argument < factor->argument_count &&
                   factor->arguments[argument].source == FG_FROM_VARIABLE
               ? factor->arguments[argument].reference.variable
               : FG_NO_ID;
}

static fg_status add_link(fg_context *context, fg_users *users, size_t variable, size_t slot) {
    const uint64_t next = fg_column_get(&users->newest, variable).word;
    FG_TRY(fg_column_set(context, &users->links, ++users->link_count, (uint64_t)slot << 32 | next));
    return fg_column_set(context, &users->newest, variable, users->link_count);
}

fg_status fg_users_update(fg_context *context, fg_users *users, size_t slot, const fg_factor *old,
                          const fg_factor *factor) {
    for (int i = 0; old && i < old->argument_count; i++) {
        users->edge_count -= variable_in(old, i) != FG_NO_ID;
    }
    for (int i = 0; factor && i < factor->argument_count; i++) {
        const size_t variable = variable_in(factor, i);
        users->edge_count += variable != FG_NO_ID;
        if (variable != FG_NO_ID && variable != variable_in(old, i)) {
            FG_TRY(add_link(context, users, variable, slot));
        }
    }
    return FG_OK;
}

fg_status fg_users_forget(fg_context *context, fg_users *users, size_t variable) {
    return fg_column_set(context, &users->newest, variable, 0);
}

fg_user_walk fg_walk_users(const fg_graph *graph, size_t variable) {
    return (fg_user_walk){graph, variable, fg_column_get(&graph->users.newest, variable).word, 0,
                          NULL};
}

bool fg_next_user(fg_user_walk *walk) {
    while (walk->link != 0) {
        const uint64_t link = fg_column_get(&walk->graph->users.links, walk->link).word;
        walk->link = link & UINT32_MAX;
        walk->slot = link >> 32;
        walk->factor = fg_factor_at(walk->graph, walk->slot);
        for (int i = 0; walk->factor && i < walk->factor->argument_count; i++) {
            if (variable_in(walk->factor, i) == walk->variable) {
                return true;
            }
        }
    }
    return false;
}
