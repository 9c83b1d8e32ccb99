/* Giving some terms of a tree new numbers. The cliques on their paths keep their ids, members and
 * children, so nothing has to be ordered or planned: each is copied and eliminated again. */
#include "base/memory.h"
#include "infer/incremental/growth.h"
#include "infer/incremental/words.h"

typedef struct {
    fg_growth growth;
    const fg_new_term *terms;
    fg_numbering ids;    /* of those */
    fg_numbering opened; /* cliques */

    /* For one clique after another. */
    fg_tree_term *term_room;
    fg_tree_child *child_room;
    size_t term_capacity, child_capacity;
} refresh;

/* A term may come back with its nodes in another order. One that has other nodes is declined. */
static fg_status replace_term(refresh *r, const fg_clique *clique, fg_tree_term *term) {
    const uint32_t number = fg_number_of(&r->ids, term->id);
    if (number == FG_UNNUMBERED) {
        return FG_OK;
    }
    const fg_tree_term old = *term;
    *term = r->terms[number].term;
    uint32_t *places = FG_TAKE(r->growth.arena, uint32_t, old.node_count);
    FG_TRY(r->growth.arena->status);
    uint32_t found = 0;
    for (uint32_t i = 0; term->node_count == old.node_count && i < old.node_count; i++) {
        for (uint32_t tried = 0, at = i; found == i && tried < old.node_count; tried++) {
            places[i] = old.nodes[at];
            found += clique->members[places[i]] == term->nodes[i];
            at = at + 1 < old.node_count ? at + 1 : 0;
        }
    }
    term->nodes = places;
    return found == old.node_count ? FG_OK : FG_DECLINED;
}

static fg_status refresh_clique(refresh *r, const fg_clique *old) {
    fg_arena *arena = r->growth.arena;
    r->term_room =
        fg_arena_grow(arena, r->term_room, &r->term_capacity, old->term_count, sizeof *old->terms);
    r->child_room = fg_arena_grow(arena, r->child_room, &r->child_capacity, old->child_count,
                                  sizeof *old->children);
    FG_TRY(arena->status);
    for (uint32_t i = 0; i < old->term_count; i++) {
        r->term_room[i] = old->terms[i];
        FG_TRY(replace_term(r, old, &r->term_room[i]));
    }
    for (uint32_t i = 0; i < old->child_count; i++) {
        r->child_room[i] = old->children[i];
        r->child_room[i].clique = fg_clique_at(r->growth.tree, old->children[i].clique->id);
    }
    fg_clique draft = *old;
    draft.terms = r->term_room;
    draft.children = r->child_room;
    return fg_replace_clique(&r->growth, draft);
}

/* Each path was opened upwards, until it met an earlier one. So with the later paths first, every
 * clique comes before its parent. */
static fg_status refresh_paths(refresh *r, const fg_clique *const *held) {
    const fg_column *parents = &r->growth.tree->parents;
    for (uint32_t end = r->opened.count, first = end; end > 0; end = first) {
        first--;
        while (first > 0 && fg_word_at(parents, held[first - 1]->id) == held[first]->id) {
            first--;
        }
        for (uint32_t i = first; i < end; i++) {
            FG_TRY(refresh_clique(r, held[i]));
        }
    }
    return FG_OK;
}

/* An order that was made a top at a time is a poor one. So a refresh that reaches a third of the
 * tree orders that anew, if the tree has grown by a few hundredths since the last did. */
static bool is_mending_due(const fg_tree *tree, uint32_t opened) {
    return opened >= tree->id_count / 3 && tree->id_count - tree->mended_at > tree->mended_at / 32;
}

static fg_status refresh_terms(refresh *r, const fg_tree_edit *edit) {
    fg_context *context = r->growth.context;
    fg_tree *tree = r->growth.tree;
    for (const fg_new_term *at = edit->added; at < edit->added + edit->added_count; at++) {
        FG_TRY(fg_enrol(&r->ids, at->term.id, NULL));
        FG_TRY(fg_open_path(context, tree, (uint32_t)fg_word_at(&tree->term_homes, at->term.id),
                            &r->opened));
    }
    if (is_mending_due(tree, r->opened.count)) {
        tree->mended_at = tree->id_count;
        return fg_tree_update(context, tree, edit);
    }
    const fg_clique **held = fg_hold_cliques(tree, &r->opened);
    FG_TRY(r->growth.arena->status);
    tree->updates++;
    const fg_status status = refresh_paths(r, held);
    fg_release_cliques(held, r->opened.count);
    return status;
}

fg_status fg_tree_refresh(fg_context *context, fg_tree *tree, const fg_tree_edit *edit) {
    fg_arena arena;
    fg_arena_init(&arena, context);
    refresh r = {
        {context, tree, .arena = &arena}, edit->added, .ids.arena = &arena, .opened.arena = &arena};
    const fg_status status = refresh_terms(&r, edit);
    fg_arena_free(&arena);
    return status;
}
