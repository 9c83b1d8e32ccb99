#include "infer/incremental/growth.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "infer/incremental/words.h"

/* A bundle takes this many terms or children, and one more for each member. */
enum { LEAST_BUNDLE = 16, WORK_PER_INPUT = 60, WORK_PER_CLIQUE = 100 };

/* Past this, one clique costs an update as much as a batch solve of most graphs. */
static const double most_clique_bytes = 256e6;

fg_status fg_open_path(fg_context *context, const fg_tree *tree, uint32_t id,
                       fg_numbering *opened) {
    for (; id != FG_NOWHERE && fg_number_of(opened, id) == FG_UNNUMBERED;
         id = (uint32_t)fg_word_at(&tree->parents, id)) {
        FG_TRY(fg_spend(context, WORK_PER_CLIQUE));
        FG_TRY(fg_enrol(opened, id, NULL));
    }
    return FG_OK;
}

const fg_clique **fg_hold_cliques(const fg_tree *tree, const fg_numbering *opened) {
    const fg_clique **held = FG_TAKE(opened->arena, const fg_clique *, opened->count);
    for (uint32_t i = 0; held && i < opened->count; i++) {
        held[i] = fg_retain(fg_clique_at(tree, (uint32_t)opened->keys[i]));
    }
    return held;
}

void fg_release_cliques(const fg_clique *const *held, size_t count) {
    for (size_t i = 0; i < count; i++) {
        fg_release(held[i]);
    }
}

size_t fg_most_bundles(size_t terms_and_children) {
    return terms_and_children / (LEAST_BUNDLE - 1);
}

static uint32_t separator_count(const fg_clique *clique) {
    return clique->member_count - clique->own_count;
}

static size_t aligned(size_t bytes) {
    return (bytes + sizeof(double) - 1) / sizeof(double) * sizeof(double);
}

/* A clique is one object: itself, its terms, its children, all numbers, and then all indices. */
typedef struct {
    char *numbers;
    uint32_t *indices;
} packer;

static const uint32_t *pack_indices(packer *to, const uint32_t *indices, size_t count) {
    for (size_t i = 0; i < count; i++) {
        to->indices[i] = indices[i];
    }
    to->indices += count;
    return to->indices - count;
}

/* Leaves the clique's own numbers unset. NULL if memory runs out. */
static fg_clique *pack(fg_context *context, const fg_clique *draft, size_t own_bytes) {
    size_t bytes = aligned(own_bytes);
    size_t indices = 2 * (size_t)draft->member_count;
    for (uint32_t i = 0; i < draft->term_count; i++) {
        bytes += aligned(draft->terms[i].bytes);
        indices += draft->terms[i].node_count;
    }
    for (uint32_t i = 0; i < draft->child_count; i++) {
        indices += separator_count(draft->children[i].clique);
    }
    const size_t head = sizeof *draft + draft->term_count * sizeof(fg_tree_term) +
                        draft->child_count * sizeof(fg_tree_child);
    fg_clique *clique =
        fg_shared_with_room(context, 0, head + bytes + indices * sizeof(uint32_t), NULL);
    if (!clique) {
        return NULL;
    }
    fg_tree_term *terms = (fg_tree_term *)(clique + 1);
    fg_tree_child *children = (fg_tree_child *)(terms + draft->term_count);
    packer to = {(char *)clique + head, (uint32_t *)((char *)clique + head + bytes)};
    *clique = *draft;
    clique->members = pack_indices(&to, draft->members, draft->member_count);
    clique->sizes = pack_indices(&to, draft->sizes, draft->member_count);
    clique->terms = terms;
    clique->children = children;
    for (uint32_t i = 0; i < draft->term_count; i++) {
        const fg_tree_term *term = &draft->terms[i];
        terms[i] = *term;
        terms[i].nodes = pack_indices(&to, term->nodes, term->node_count);
        terms[i].numbers = term->bytes > 0 ? memcpy(to.numbers, term->numbers, term->bytes) : NULL;
        to.numbers += aligned(term->bytes);
    }
    for (uint32_t i = 0; i < draft->child_count; i++) {
        const fg_tree_child *child = &draft->children[i];
        children[i] = (fg_tree_child){
            child->clique, pack_indices(&to, child->places, separator_count(child->clique))};
    }
    clique->numbers = to.numbers;
    return clique;
}

static uint32_t take_id(fg_growth *growth) {
    fg_tree *tree = growth->tree;
    while (growth->spare_count > 0) {
        const uint32_t id = (uint32_t)growth->spare_ids[--growth->spare_count];
        if (id != FG_ROOT) {
            return id;
        }
    }
    const uint32_t id = tree->free_id;
    if (id == FG_NOWHERE) {
        return tree->id_count++;
    }
    tree->free_id = (uint32_t)fg_word_at(&tree->parents, id);
    return id;
}

fg_status fg_finish_growth(fg_growth *growth) {
    fg_tree *tree = growth->tree;
    while (growth->spare_count > 0) {
        const uint32_t id = (uint32_t)growth->spare_ids[--growth->spare_count];
        if (id != FG_ROOT) {
            FG_TRY(fg_column_put(growth->context, &tree->cliques, id, NULL));
            FG_TRY(fg_column_set(growth->context, &tree->parents, id, tree->free_id));
            tree->free_id = id;
        }
    }
    return FG_OK;
}

/* Points what is in the clique to it. */
static fg_status adopt(const fg_growth *growth, const fg_clique *clique) {
    fg_context *context = growth->context;
    fg_tree *tree = growth->tree;
    for (uint32_t i = 0; i < clique->own_count; i++) {
        FG_TRY(fg_column_set(context, &tree->node_homes, clique->members[i], clique->id));
    }
    for (uint32_t i = 0; i < clique->term_count; i++) {
        FG_TRY(fg_column_set(context, &tree->term_homes, clique->terms[i].id, clique->id));
    }
    for (uint32_t i = 0; i < clique->child_count; i++) {
        FG_TRY(fg_column_set(context, &tree->parents, clique->children[i].clique->id, clique->id));
    }
    return FG_OK;
}

/* Adds the shares of what is in the clique to its log Z. */
static fg_status complete_log_z(fg_clique *clique) {
    for (uint32_t i = 0; i < clique->term_count; i++) {
        clique->log_z += clique->terms[i].log_scale;
    }
    for (uint32_t i = 0; i < clique->child_count; i++) {
        clique->log_z += clique->children[i].clique->log_z;
        clique->misfit += clique->children[i].clique->misfit;
    }
    return isfinite(clique->log_z) ? FG_OK : FG_DECLINED;
}

static fg_status make_clique(fg_growth *growth, fg_clique draft, const fg_clique **made) {
    fg_context *context = growth->context;
    const fg_algebra *algebra = growth->tree->algebra;
    const fg_clique_cost cost =
        draft.member_count > 0 ? algebra->measure(&draft) : (fg_clique_cost){0};
    if (!(cost.bytes + cost.belief_bytes + cost.scratch_bytes <= most_clique_bytes)) {
        return FG_DECLINED;
    }
    FG_TRY(fg_spend(context, cost.work + WORK_PER_INPUT * (draft.term_count + draft.child_count)));
    FG_TRY(fg_make_scratch(growth->arena, cost, &growth->scratch, &growth->scratch_bytes));
    draft.id = draft.id == FG_NOWHERE ? take_id(growth) : draft.id;
    draft.update = growth->tree->updates;
    draft.log_z = draft.misfit = 0;
    fg_clique *clique = pack(context, &draft, (size_t)cost.bytes);
    FG_TRY(clique ? fg_column_put(context, &growth->tree->cliques, draft.id, clique)
                  : context->error.status);
    *made = clique;
    FG_TRY(draft.member_count > 0
               ? algebra->eliminate(context, clique, growth->scratch, &clique->log_z)
               : FG_OK);
    return complete_log_z(clique);
}

fg_status fg_replace_clique(fg_growth *growth, fg_clique draft) {
    const fg_clique *made;
    return make_clique(growth, draft, &made);
}

static fg_status add_as_drafted(fg_growth *growth, fg_clique draft, const fg_clique **made) {
    size_t size = 0;
    for (uint32_t i = 0; i < draft.member_count; i++) {
        size += draft.sizes[i];
        draft.own_size = i < draft.own_count ? (uint32_t)size : draft.own_size;
    }
    draft.size = (uint32_t)size;
    FG_TRY(size <= UINT32_MAX ? make_clique(growth, draft, made) : FG_DECLINED);
    return adopt(growth, *made);
}

/* A bundle's members, as they are gathered from among its parent's. */
typedef struct {
    const fg_clique *parent;
    fg_arena *arena;
    uint32_t *members, *sizes, *in_parent;
    uint32_t *in_bundle; /* by the parent's member: its place plus one, or zero */
    uint32_t count;
} roster;

/* The same nodes' places in the bundle. */
static const uint32_t *enrol(roster *r, const uint32_t *places, uint32_t count) {
    uint32_t *moved = FG_TAKE(r->arena, uint32_t, count);
    for (uint32_t i = 0; moved && i < count; i++) {
        const uint32_t place = places[i];
        if (r->in_bundle[place] == 0) {
            r->members[r->count] = r->parent->members[place];
            r->sizes[r->count] = r->parent->sizes[place];
            r->in_parent[r->count] = place;
            r->in_bundle[place] = ++r->count;
        }
        moved[i] = r->in_bundle[place] - 1;
    }
    return moved;
}

/* Moves the draft's first terms and children into a bundle, which becomes its last child. */
static fg_status bundle(fg_growth *growth, fg_clique *draft, uint32_t term_count,
                        uint32_t child_count) {
    fg_arena *arena = growth->arena;
    const size_t most = draft->member_count;
    uint32_t *lists = FG_ZEROS(arena, uint32_t, 4 * most);
    fg_tree_term *terms = fg_arena_copy(arena, draft->terms, term_count, sizeof *terms);
    fg_tree_child *children = fg_arena_copy(arena, draft->children, child_count, sizeof *children);
    FG_TRY(arena->status);
    roster r = {draft, arena, lists, lists + most, lists + 2 * most, lists + 3 * most, 0};
    for (uint32_t i = 0; i < term_count; i++) {
        terms[i].nodes = enrol(&r, terms[i].nodes, terms[i].node_count);
    }
    for (uint32_t i = 0; i < child_count; i++) {
        children[i].places = enrol(&r, children[i].places, separator_count(children[i].clique));
    }
    FG_TRY(arena->status);
    fg_tree_child *last = (fg_tree_child *)&draft->children[draft->child_count];
    last->places = r.in_parent;
    draft->terms += term_count;
    draft->term_count -= term_count;
    draft->children += child_count;
    draft->child_count = draft->child_count - child_count + 1;
    const fg_clique bundled = {.member_count = r.count,
                               .term_count = term_count,
                               .child_count = child_count,
                               .members = r.members,
                               .sizes = r.sizes,
                               .terms = terms,
                               .children = children};
    return add_as_drafted(growth, bundled, &last->clique);
}

/* Bundles queue up behind the other children, so those of a large hub form a balanced tree. */
fg_status fg_add_clique(fg_growth *growth, fg_clique draft, const fg_clique **made) {
    const uint32_t size = LEAST_BUNDLE + draft.member_count;
    while (draft.term_count > 2 * size) {
        FG_TRY(bundle(growth, &draft, size, 0));
    }
    while (draft.child_count > 2 * size) {
        FG_TRY(bundle(growth, &draft, 0, size));
    }
    return add_as_drafted(growth, draft, made);
}
