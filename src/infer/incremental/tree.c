/* Holding a tree, and reading from it. */
#include "infer/incremental/tree.h"

#include "base/memory.h"
#include "infer/incremental/words.h"

enum { LEAST_SCRATCH = 4096 }; /* an arena aligns a piece that large as the algebras need */

fg_tree fg_tree_empty(const fg_algebra *algebra) {
    const fg_column words = {.kind = FG_OF_WORDS};
    return (fg_tree){algebra, {.kind = FG_OF_OBJECTS}, words, words,
                     words,   .id_count = FG_ROOT + 1};
}

fg_tree fg_tree_share(const fg_tree *tree) {
    fg_tree shared = *tree;
    shared.cliques = fg_column_share(tree->cliques);
    shared.parents = fg_column_share(tree->parents);
    shared.node_homes = fg_column_share(tree->node_homes);
    shared.term_homes = fg_column_share(tree->term_homes);
    return shared;
}

void fg_tree_release(fg_tree *tree) {
    fg_column_release(&tree->cliques);
    fg_column_release(&tree->parents);
    fg_column_release(&tree->node_homes);
    fg_column_release(&tree->term_homes);
}

const fg_clique *fg_clique_at(const fg_tree *tree, uint32_t id) {
    return fg_column_get(&tree->cliques, id).object;
}

const fg_clique *fg_home_of_node(const fg_tree *tree, uint32_t node) {
    return fg_clique_at(tree, (uint32_t)fg_word_at(&tree->node_homes, node));
}

static const fg_tree_term *find_term(const fg_tree *tree, uint32_t id, const fg_clique **home) {
    *home = fg_clique_at(tree, (uint32_t)fg_word_at(&tree->term_homes, id));
    const fg_tree_term *term = *home ? (*home)->terms : NULL;
    while (term && term->id != id) {
        term++;
    }
    return term;
}

size_t fg_width_of_term(const fg_new_term *term) {
    size_t width = 0;
    for (uint32_t i = 0; i < term->term.node_count; i++) {
        width += term->sizes[i];
    }
    return width;
}

fg_status fg_recall_term(const fg_tree *tree, uint32_t id, fg_arena *arena, fg_new_term *recalled) {
    const fg_clique *home;
    const fg_tree_term *term = find_term(tree, id, &home);
    uint32_t *names = FG_TAKE(arena, uint32_t, 2 * (size_t)term->node_count);
    FG_TRY(arena->status);
    uint32_t *sizes = names + term->node_count;
    for (uint32_t i = 0; i < term->node_count; i++) {
        names[i] = home->members[term->nodes[i]];
        sizes[i] = home->sizes[term->nodes[i]];
    }
    *recalled = (fg_new_term){*term, sizes};
    recalled->term.nodes = names;
    return FG_OK;
}

fg_status fg_make_scratch(fg_arena *arena, fg_clique_cost cost, void **scratch, size_t *bytes) {
    *scratch = fg_arena_grow(arena, *scratch, bytes,
                             fg_max_size((size_t)cost.scratch_bytes, LEAST_SCRATCH), 1);
    return arena->status;
}

static const fg_clique *parent_of(const fg_tree *tree, const fg_clique *clique) {
    return fg_clique_at(tree, (uint32_t)fg_word_at(&tree->parents, clique->id));
}

/* From the belief of the clique's parent, if that matters. */
static fg_status descend(fg_tree_reader *reader, const fg_clique *clique, void **belief) {
    const fg_algebra *algebra = reader->tree->algebra;
    fg_clique_belief parent = {parent_of(reader->tree, clique), NULL};
    if (clique->member_count > clique->own_count) {
        parent.belief = reader->beliefs[fg_number_of(&reader->known, parent.clique->id)];
    }
    const fg_tree_child *child = parent.clique->children;
    while (child->clique != clique) {
        child++;
    }
    const fg_clique_cost cost = algebra->measure(clique);
    FG_TRY(fg_spend(reader->context, cost.work));
    *belief = fg_arena_take(reader->known.arena, (size_t)cost.belief_bytes, 1);
    FG_TRY(fg_make_scratch(reader->known.arena, cost, &reader->scratch, &reader->scratch_bytes));
    algebra->descend(reader->context, parent, *child, reader->scratch, *belief);
    return FG_OK;
}

/* The path is numbered on the way up, and its beliefs are found on the way back. */
fg_status fg_read_clique(fg_tree_reader *reader, const fg_clique *clique,
                         fg_clique_belief *belief) {
    fg_numbering *known = &reader->known;
    const uint32_t first = known->count;
    for (const fg_clique *at = clique; at && fg_number_of(known, at->id) == FG_UNNUMBERED;
         at = at->member_count > at->own_count ? parent_of(reader->tree, at) : NULL) {
        FG_TRY(fg_enrol(known, at->id, NULL));
    }
    reader->beliefs = (const void **)fg_arena_grow(known->arena, (void *)reader->beliefs,
                                                   &reader->capacity, known->count, sizeof(void *));
    FG_TRY(known->arena->status);
    for (uint32_t number = known->count; number-- > first;) {
        void *found;
        FG_TRY(descend(reader, fg_clique_at(reader->tree, (uint32_t)known->keys[number]), &found));
        reader->beliefs[number] = found;
    }
    *belief = (fg_clique_belief){clique, reader->beliefs[fg_number_of(known, clique->id)]};
    return FG_OK;
}
