/* Builds a clique tree without ever forming the filled graph.
 *
 * The elimination tree and the size of each node's separator (Gilbert, Ng and Peyton) settle which
 * nodes share a clique. Only then are members listed, for the cliques that remain. Steps, leaders
 * and joins are as in joins.h. */
#include "infer/trees/clique_tree.h"

#include "base/buckets.h"
#include "base/sets.h"
#include "infer/trees/joins.h"

enum { WORK_PER_ITEM = 15, WORK_PER_MEMBER = 4 };

/* A set of nodes, measured. Differences wrap, and their sums come out right. */
typedef struct {
    uint32_t nodes, size;
} extent;

typedef struct {
    const fg_network *network;
    const uint32_t *order;
    uint32_t step_count;
    fg_joins joins;
    fg_arena *scratch;
    fg_arena *brief; /* for what only one stage needs */

    /* By step. */
    extent *separator;
    bool *folded; /* is in its parent's clique */
    uint32_t *clique;
    uint32_t *spare; /* each stage's own */

    uint32_t *postorder; /* of steps */
} builder;

/* One sweep sizes the subtrees, and one back lays them out. An entry of `place` is first its
 * subtree's size, and then the end of the room that is left for its children. */
void fg_find_postorder(uint32_t count, const uint32_t *parent, uint32_t *place,
                       uint32_t *postorder) {
    for (uint32_t item = 0; item < count; item++) {
        place[item] = 1;
    }
    for (uint32_t item = 0; item < count; item++) {
        if (parent[item] < count) {
            place[parent[item]] += place[item];
        }
    }
    uint32_t room_for_roots = count;
    for (uint32_t item = count; item-- > 0;) {
        uint32_t *end = parent[item] < count ? &place[parent[item]] : &room_for_roots;
        const uint32_t last = *end - 1;
        *end -= place[item];
        place[item] = last;
        postorder[last] = item;
    }
    for (uint32_t at = 0; at < count; at++) {
        place[postorder[at]] = at;
    }
}

static void extend(extent *set, extent by) {
    set->nodes += by.nodes;
    set->size += by.size;
}

static extent extent_of(const builder *b, uint32_t step) {
    return (extent){1, b->network->sizes[b->order[step]]};
}

/* For each step, the later ones that are joined to it as their leader. */
static fg_status list_followers(const builder *b, fg_buckets *followers) {
    const fg_joins *joins = &b->joins;
    const uint32_t count = joins->first[b->step_count];
    uint32_t *first = FG_ZEROS(b->brief, uint32_t, (size_t)b->step_count + 1);
    uint32_t *items = FG_TAKE(b->brief, uint32_t, count);
    FG_TRY(b->brief->status);
    for (uint32_t i = 0; i < count; i++) {
        first[joins->joins[i].leader]++;
    }
    for (uint32_t step = 0; step < b->step_count; step++) {
        first[step + 1] += first[step];
    }
    for (uint32_t step = 0; step < b->step_count; step++) {
        for (uint32_t i = joins->first[step]; i < joins->first[step + 1]; i++) {
            items[--first[joins->joins[i].leader]] = step;
        }
    }
    *followers = (fg_buckets){first, items};
    return FG_OK;
}

/* A node is in the separators on the paths up to it from the leaders of its terms. So it is counted
 * at each leader and discounted where that path meets the one before, and subtrees are summed. */
static fg_status measure_separators(builder *b) {
    fg_buckets followers;
    FG_TRY(list_followers(b, &followers));
    uint32_t *above = b->spare;
    uint32_t *last_leader = FG_TAKE(b->brief, uint32_t, b->step_count);
    FG_TRY(b->brief->status);

    for (uint32_t step = 0; step < b->step_count; step++) {
        above[step] = last_leader[step] = step;
    }
    for (uint32_t place = 0; place < b->step_count; place++) {
        const uint32_t step = b->postorder[place];
        for (uint32_t i = followers.first[step]; i < followers.first[step + 1]; i++) {
            const uint32_t later = followers.items[i];
            const extent node = extent_of(b, later);
            extend(&b->separator[step], node);
            extend(&b->separator[fg_sets_root(above, last_leader[later])],
                   (extent){-node.nodes, -node.size});
            last_leader[later] = step;
        }
        const uint32_t parent = b->joins.parent[step];
        if (parent != FG_NO_STEP) {
            above[step] = parent;
            extend(&b->separator[parent], b->separator[step]);
        }
    }
    fg_arena_free(b->brief);
    return FG_OK;
}

/* Folds into each step one child that costs nothing, and then those that the rule accepts. */
static fg_status fold_steps(builder *b, fg_fold_rule *fold) {
    fg_buckets children;
    FG_TRY(fg_buckets_fill(b->brief, b->joins.parent, b->step_count, b->step_count, &children));
    uint32_t *own = b->spare;

    for (uint32_t step = 0; step < b->step_count; step++) {
        const extent separator = b->separator[step];
        own[step] = extent_of(b, step).size;
        for (uint32_t i = children.first[step + 1]; i-- > children.first[step];) {
            const uint32_t child = children.items[i];
            if (b->separator[child].nodes == separator.nodes + 1) {
                b->folded[child] = true;
                own[step] += own[child];
                break;
            }
        }
        for (uint32_t i = children.first[step + 1]; fold && i-- > children.first[step];) {
            const uint32_t child = children.items[i];
            if (!b->folded[child] &&
                fold(own[child], b->separator[child].size, own[step], separator.size)) {
                b->folded[child] = true;
                own[step] += own[child];
            }
        }
    }
    fg_arena_free(b->brief);
    return FG_OK;
}

/* Numbers the cliques by the postorder of their last steps, and returns how many there are. */
static uint32_t number_cliques(builder *b) {
    uint32_t count = 0;
    for (uint32_t place = 0; place < b->step_count; place++) {
        if (!b->folded[b->postorder[place]]) {
            b->clique[b->postorder[place]] = count++;
        }
    }
    for (uint32_t step = b->step_count; step-- > 0;) {
        if (b->folded[step]) {
            b->clique[step] = b->clique[b->joins.parent[step]];
        }
    }
    return count;
}

/* Fills in all but the members and the terms. */
static fg_status link_cliques(builder *b, fg_arena *arena, fg_clique_tree *tree) {
    const uint32_t count = number_cliques(b);
    uint32_t *parent = FG_TAKE(arena, uint32_t, count);
    uint32_t *own_count = FG_ZEROS(arena, uint32_t, count);
    size_t *first_member = FG_ZEROS(arena, size_t, (size_t)count + 1);
    FG_TRY(arena->status);

    for (uint32_t step = 0; step < b->step_count; step++) {
        const uint32_t clique = b->clique[step];
        own_count[clique]++;
        if (!b->folded[step]) {
            const uint32_t above = b->joins.parent[step];
            parent[clique] = above == FG_NO_STEP ? FG_NO_CLIQUE : b->clique[above];
            first_member[clique + 1] = own_count[clique] + b->separator[step].nodes;
        }
    }
    for (uint32_t clique = 0; clique < count; clique++) {
        first_member[clique + 1] += first_member[clique];
    }
    fg_buckets children;
    FG_TRY(fg_buckets_fill(arena, parent, count, count, &children));
    *tree = (fg_clique_tree){.clique_count = count,
                             .parent = parent,
                             .first_child = children.first,
                             .children = children.items,
                             .first_member = first_member,
                             .own_count = own_count};
    return FG_OK;
}

/* The members of the cliques, while they are being listed. */
typedef struct {
    const fg_clique_tree *tree;
    uint32_t *members, *in_parent;
    uint32_t *filled; /* by clique */
} roster;

static bool is_newest(const roster *r, uint32_t clique, uint32_t node) {
    const uint32_t filled = r->filled[clique];
    return filled > 0 && r->members[r->tree->first_member[clique] + filled - 1] == node;
}

static void enrol(roster *r, uint32_t clique, uint32_t node, uint32_t in_parent) {
    const size_t at = r->tree->first_member[clique] + r->filled[clique]++;
    r->members[at] = node;
    r->in_parent[at] = in_parent;
}

/* Adds a node to each clique from this one up to the first that has it. Returns its place here. */
static uint32_t enrol_upwards(roster *r, uint32_t start, uint32_t node) {
    bool arrived = is_newest(r, start, node);
    for (uint32_t clique = start; !arrived; clique = r->tree->parent[clique]) {
        const uint32_t parent = r->tree->parent[clique];
        arrived = is_newest(r, parent, node);
        enrol(r, clique, node, r->filled[parent] - arrived);
    }
    return r->filled[start] - 1;
}

/* Nodes join their cliques in the order of elimination, so every list comes out sorted. Gives the
 * places of the joins' edges, and that of each step in its own clique. */
static fg_status list_members(const builder *b, fg_arena *arena, fg_clique_tree *tree,
                              uint32_t *edge_place, uint32_t *own_place) {
    const size_t member_count = tree->first_member[tree->clique_count];
    roster r = {.tree = tree,
                .members = FG_TAKE(arena, uint32_t, member_count),
                .in_parent = FG_TAKE(arena, uint32_t, member_count),
                .filled = FG_ZEROS(b->brief, uint32_t, tree->clique_count)};
    FG_TRY(arena->status);
    FG_TRY(b->brief->status);

    for (uint32_t step = 0; step < b->step_count; step++) {
        const uint32_t node = b->order[step];
        own_place[step] = r.filled[b->clique[step]];
        enrol(&r, b->clique[step], node, 0);
        for (uint32_t i = b->joins.first[step]; i < b->joins.first[step + 1]; i++) {
            const fg_join join = b->joins.joins[i];
            edge_place[join.edge] = enrol_upwards(&r, b->clique[join.leader], node);
        }
    }
    tree->members = r.members;
    tree->in_parent = r.in_parent;
    return FG_OK;
}

/* Also gives the places of the leaders' edges. */
static fg_status list_terms(const builder *b, fg_arena *arena, fg_clique_tree *tree,
                            uint32_t *edge_place, const uint32_t *own_place) {
    const fg_network *network = b->network;
    uint32_t *home = FG_TAKE(b->brief, uint32_t, network->term_count);
    FG_TRY(b->brief->status);
    for (uint32_t term = 0; term < network->term_count; term++) {
        const uint32_t leader = fg_leader_of(network, b->joins.step_of, term);
        home[term] = b->clique[leader];
        for (uint32_t e = network->first_edge[term]; e < network->first_edge[term + 1]; e++) {
            if (network->edge_node[e] == b->order[leader]) {
                edge_place[e] = own_place[leader];
            }
        }
    }
    fg_buckets terms;
    FG_TRY(fg_buckets_fill(arena, home, network->term_count, tree->clique_count, &terms));
    tree->first_term = terms.first;
    tree->terms = terms.items;
    return FG_OK;
}

static fg_status build(fg_context *context, builder *b, fg_fold_rule *fold, fg_arena *arena,
                       fg_clique_tree *tree) {
    FG_TRY(fg_find_joins(context, b->network, b->order, b->scratch, &b->joins));
    FG_TRY(fg_spend(context, WORK_PER_ITEM * fg_network_size(b->network)));
    b->separator = FG_ZEROS(b->scratch, extent, b->step_count);
    b->folded = FG_ZEROS(b->scratch, bool, b->step_count);
    b->clique = FG_TAKE(b->scratch, uint32_t, b->step_count);
    b->postorder = FG_TAKE(b->scratch, uint32_t, b->step_count);
    b->spare = FG_TAKE(b->scratch, uint32_t, b->step_count);
    FG_TRY(b->scratch->status);

    fg_find_postorder(b->step_count, b->joins.parent, b->spare, b->postorder);
    FG_TRY(measure_separators(b));
    FG_TRY(fold_steps(b, fold));
    FG_TRY(link_cliques(b, arena, tree));
    FG_TRY(fg_spend(context, WORK_PER_MEMBER * (double)tree->first_member[tree->clique_count]));
    uint32_t *edge_place = FG_TAKE(arena, uint32_t, b->network->first_edge[b->network->term_count]);
    FG_TRY(arena->status);
    tree->edge_place = edge_place;
    FG_TRY(list_members(b, arena, tree, edge_place, b->spare));
    return list_terms(b, arena, tree, edge_place, b->spare);
}

fg_status fg_clique_tree_build(fg_context *context, const fg_network *network,
                               const uint32_t *order, fg_fold_rule *fold, fg_arena *arena,
                               fg_clique_tree *tree) {
    fg_arena scratch, brief;
    fg_arena_init(&scratch, context);
    fg_arena_init(&brief, context);
    builder b = {.network = network,
                 .order = order,
                 .step_count = network->node_count,
                 .scratch = &scratch,
                 .brief = &brief};
    const fg_status status = build(context, &b, fold, arena, tree);
    fg_arena_free(&brief);
    fg_arena_free(&scratch);
    return status;
}
