/* The steps of a tour, and where its messages lie.
 *
 * In a large tree, the messages below each small bough are not kept from tour to tour. All boughs
 * share one place for those, and work them out again as the tour comes in. */
#include "infer/mixed/gibbs/tree.h"
#include "infer/trees/clique_tree.h"

/* In numbers, for one chain. */
enum { BOUGH_SIZE = 1 << 10, LARGE_TREE = 1 << 14 };

typedef struct {
    fg_gibbs_tree *tree;
    uint32_t *parent;
    uint32_t *place;  /* in the postorder */
    size_t *below;    /* the size of all the messages there */
    bool *is_visited; /* it has switches or hosted nodes, at or below it */
    size_t bough_size;
} router;

static size_t size_of_message(const fg_gibbs_tree *tree, uint32_t vertex) {
    return fg_triangle_size(tree->vertices[vertex].shared.count);
}

static void survey(const router *r) {
    const fg_gibbs_tree *tree = r->tree;
    for (uint32_t i = 0; i < tree->leaf_count; i++) {
        r->is_visited[i] = tree->leaves[i].state_count > 1 || tree->leaves[i].hosted.count > 0;
    }
    for (uint32_t vertex = tree->leaf_count; vertex < tree->vertex_count; vertex++) {
        for (int side = 0; side < 2; side++) {
            const uint32_t child = tree->vertices[vertex].children[side];
            r->parent[child] = vertex;
            r->below[vertex] += r->below[child] + size_of_message(tree, child);
            r->is_visited[vertex] |= r->is_visited[child];
        }
    }
    r->parent[tree->vertex_count - 1] = FG_NOTHING;
}

static bool is_below_bough(const router *r, uint32_t vertex) {
    return r->parent[vertex] != FG_NOTHING && r->below[r->parent[vertex]] <= r->bough_size;
}

static void place_messages(const router *r) {
    fg_gibbs_tree *tree = r->tree;
    size_t in_bough = 0;
    tree->message_size = r->bough_size;
    for (uint32_t i = 0; i < tree->vertex_count; i++) {
        const uint32_t vertex = tree->postorder[i];
        size_t *next = is_below_bough(r, vertex) ? &in_bough : &tree->message_size;
        tree->vertices[vertex].message_at = *next;
        *next += size_of_message(tree, vertex);
        in_bough = is_below_bough(r, vertex) ? in_bough : 0;
    }
}

static void add_step(fg_gibbs_tree *tree, uint32_t to, uint32_t one, uint32_t other, bool draws) {
    tree->steps[tree->step_count++] = (fg_tour_step){to, {one, other}, draws};
}

/* What lies below a bough comes just before it in the postorder. */
static void restore_below(const router *r, uint32_t bough) {
    fg_gibbs_tree *tree = r->tree;
    uint32_t first = r->place[bough];
    while (first > 0 && is_below_bough(r, tree->postorder[first - 1])) {
        first--;
    }
    for (uint32_t i = first; i < r->place[bough]; i++) {
        const uint32_t *children = tree->vertices[tree->postorder[i]].children;
        add_step(tree, tree->postorder[i], children[0], children[1], false);
    }
}

/* Depth first: down to each child in turn, and then up. `sides` is by vertex, and zeros. */
static void list_steps(const router *r, uint8_t *sides) {
    fg_gibbs_tree *tree = r->tree;
    for (uint32_t vertex = tree->vertex_count - 1; vertex != FG_NOTHING;) {
        const uint32_t *children = tree->vertices[vertex].children;
        const int side = sides[vertex]++;
        if (vertex < tree->leaf_count || side == 2) {
            add_step(tree, vertex, children[0], children[1], vertex < tree->leaf_count);
            vertex = r->parent[vertex];
        } else if (r->is_visited[children[side]]) {
            add_step(tree, children[side], vertex, children[1 - side], false);
            vertex = children[side];
            if (!is_below_bough(r, vertex)) {
                restore_below(r, vertex);
            }
        }
    }
}

fg_status fg_plan_route(fg_gibbs_tree *tree, fg_arena *arena, fg_arena *scratch) {
    const size_t count = tree->vertex_count;
    router r = {.tree = tree,
                .parent = FG_TAKE(scratch, uint32_t, count),
                .place = FG_TAKE(scratch, uint32_t, count),
                .below = FG_ZEROS(scratch, size_t, count),
                .is_visited = FG_ZEROS(scratch, bool, count)};
    uint8_t *sides = FG_ZEROS(scratch, uint8_t, count);
    tree->postorder = FG_TAKE(arena, uint32_t, count);
    tree->steps = FG_TAKE(arena, fg_tour_step, 3 * count);
    FG_TRY(scratch->status);
    FG_TRY(arena->status);
    survey(&r);
    fg_find_postorder(tree->vertex_count, r.parent, r.place, tree->postorder);
    r.bough_size = r.below[count - 1] > LARGE_TREE ? BOUGH_SIZE : 0;
    place_messages(&r);
    list_steps(&r, sides);
    return FG_OK;
}
