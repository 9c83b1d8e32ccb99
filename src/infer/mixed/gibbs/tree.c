/* From the leaves to the root. Vertices are joined as their cliques are, and in pairs within each.
 * An unknown is shared for as long as some leaf that has it is still outside. */
#include "infer/mixed/gibbs/tree.h"

#include "base/memory.h"

/* In nanoseconds, for all the chains. */
enum { WORK_PER_SUM = 40, WORK_PER_ROW = 10, WORK_PER_DRAW = 100 };

typedef struct {
    fg_gibbs_tree *tree;
    const fg_network *network;
    fg_arena *arena, *scratch;
    uint32_t *holders;   /* by unknown: how many leaves have it */
    uint32_t **inside;   /* by vertex, beside its shared unknowns: how many of those are below it */
    uint32_t *counts;    /* by unknown: zeros between uses */
    uint32_t *listed;    /* the unknowns whose count is not zero */
    uint32_t list_count; /* of those */
} builder;

static void count_unknown(builder *b, uint32_t unknown, uint32_t count) {
    b->listed[b->list_count] = unknown;
    b->list_count += b->counts[unknown] == 0;
    b->counts[unknown] += count;
}

static void list_nodes(builder *b, fg_node_list nodes) {
    for (const uint32_t *node = nodes.nodes; node < nodes.nodes + nodes.count; node++) {
        for (uint32_t k = 0; k < b->network->sizes[*node]; k++) {
            count_unknown(b, b->tree->first_unknown[*node] + k, 1);
        }
    }
}

/* A wanted node goes to the leaf with the most switched relations on it, since a leaf averages over
 * its own switches exactly. */
static fg_status choose_hosts(const builder *b, fg_buckets *hosted) {
    const fg_gibbs_tree *tree = b->tree;
    const uint32_t node_count = b->network->node_count;
    uint32_t *hosts = FG_TAKE(b->scratch, uint32_t, node_count);
    struct {
        uint32_t leaf, score, best;
    } *bids = fg_arena_zeros(b->scratch, node_count, sizeof *bids);
    FG_TRY(b->scratch->status);
    for (uint32_t leaf = 0; leaf < tree->leaf_count; leaf++) {
        for (uint32_t i = tree->relations.first[leaf]; i < tree->relations.first[leaf + 1]; i++) {
            const fg_relation *relation = &tree->model->relations[tree->relations.items[i]];
            for (uint32_t k = 0; k < relation->reals.count; k++) {
                const uint32_t node = relation->reals.nodes[k];
                bids[node].score = (bids[node].leaf == leaf + 1 ? bids[node].score : 1) +
                                   (relation->case_count > 1);
                bids[node].leaf = leaf + 1;
                hosts[node] = bids[node].score > bids[node].best ? leaf : hosts[node];
                bids[node].best = (uint32_t)fg_max_size(bids[node].best, bids[node].score);
            }
        }
    }
    for (uint32_t node = 0; node < node_count; node++) {
        const bool is_wanted = bids[node].best > 0 && fg_node_wanted(&tree->model->component, node);
        hosts[node] = is_wanted ? hosts[node] : FG_NOTHING;
    }
    return fg_buckets_fill(b->arena, hosts, node_count, tree->leaf_count, hosted);
}

/* Of eliminating all but `kept` rows from a sum. */
static double work_of_sum(builder *b, size_t rows, size_t kept) {
    b->tree->widest = fg_max_size(b->tree->widest, rows);
    const double n = (double)rows;
    const double k = (double)kept;
    return WORK_PER_SUM + WORK_PER_ROW * (n - k) + n * n + (n * n * n - k * k * k) / 6;
}

static fg_status lay_out_leaf(builder *b, uint32_t index, fg_node_list hosted) {
    fg_gibbs_tree *tree = b->tree;
    fg_leaf *leaf = &tree->leaves[index];
    count_unknown(b, 0, 1);
    list_nodes(b, leaf->hosted = hosted);
    leaf->hosted_rows = b->list_count;
    for (uint32_t i = tree->relations.first[index]; i < tree->relations.first[index + 1]; i++) {
        list_nodes(b, tree->model->relations[tree->relations.items[i]].reals);
    }
    leaf->scope = (fg_unknowns){fg_arena_copy(b->arena, b->listed, b->list_count, sizeof(uint32_t)),
                                b->list_count};
    for (; b->list_count > 0; b->list_count--) {
        b->counts[b->listed[b->list_count - 1]] = 0;
        b->holders[b->listed[b->list_count - 1]]++;
    }
    const size_t moments = fg_triangle_size(leaf->hosted_rows);
    leaf->tally_at = tree->tally_size;
    tree->tally_size += leaf->state_count + moments;
    tree->largest_outcomes = fg_max_size(tree->largest_outcomes, leaf->state_count * (1 + moments));
    tree->work += WORK_PER_DRAW + (leaf->state_count + 1) * work_of_sum(b, leaf->scope.count, 1);
    return b->arena->status;
}

/* Makes the next vertex, out of the unknowns that have been counted. */
static fg_status add_vertex(builder *b, uint32_t left, uint32_t right) {
    fg_gibbs_tree *tree = b->tree;
    FG_TRY(fg_spend(tree->model->lowered.context, 100 + 10 * (double)b->list_count));
    uint32_t *shared = FG_TAKE(b->arena, uint32_t, b->list_count);
    uint32_t *inside = b->inside[tree->vertex_count] = FG_TAKE(b->scratch, uint32_t, b->list_count);
    FG_TRY(b->arena->status);
    FG_TRY(b->scratch->status);
    uint32_t count = 0;
    for (const uint32_t *unknown = b->listed; unknown < b->listed + b->list_count; unknown++) {
        shared[count] = *unknown;
        inside[count] = b->counts[*unknown];
        count += *unknown == 0 || inside[count] < b->holders[*unknown];
        b->counts[*unknown] = 0;
    }
    b->list_count = 0;
    tree->vertices[tree->vertex_count++] =
        (fg_vertex){.shared = {shared, count}, .children = {left, right}};
    return FG_OK;
}

static fg_status join(builder *b, const uint32_t children[2]) {
    fg_gibbs_tree *tree = b->tree;
    for (int side = 0; side < 2; side++) {
        const fg_unknowns shared = tree->vertices[children[side]].shared;
        for (uint32_t i = 0; i < shared.count; i++) {
            count_unknown(b, shared.items[i], b->inside[children[side]][i]);
        }
    }
    const uint32_t rows = b->list_count;
    const uint32_t made = tree->vertex_count;
    FG_TRY(add_vertex(b, children[0], children[1]));
    tree->work += work_of_sum(b, rows, tree->vertices[made].shared.count) +
                  work_of_sum(b, rows, tree->vertices[children[0]].shared.count) +
                  work_of_sum(b, rows, tree->vertices[children[1]].shared.count);
    return FG_OK;
}

/* Joins the vertices on a stack from `first` up into one, if there are any. */
static fg_status join_top(builder *b, uint32_t *stack, uint32_t first, uint32_t *height) {
    while (*height > first + 1) {
        uint32_t left = first;
        for (uint32_t i = first; i < *height; i += 2) {
            FG_TRY(i + 1 < *height ? join(b, stack + i) : FG_OK);
            stack[left++] = i + 1 < *height ? b->tree->vertex_count - 1 : stack[i];
        }
        *height = left;
    }
    return FG_OK;
}

/* A group's leaves are joined first, since its children's messages may be far larger. */
static fg_status join_groups(builder *b, const fg_leaf_groups *groups) {
    uint32_t *stack = FG_TAKE(b->scratch, uint32_t, b->tree->leaf_count);
    uint32_t *waiting = FG_ZEROS(b->scratch, uint32_t, groups->count); /* of its children's */
    FG_TRY(b->scratch->status);
    uint32_t height = 0;
    for (uint32_t group = 0; group < groups->count; group++) {
        const uint32_t first_own = height;
        const uint32_t first = height - waiting[group];
        for (uint32_t i = groups->first_leaf[group]; i < groups->first_leaf[group + 1]; i++) {
            stack[height++] = i;
        }
        FG_TRY(join_top(b, stack, first_own, &height));
        FG_TRY(join_top(b, stack, first, &height));
        if (groups->parent[group] < groups->count) {
            waiting[groups->parent[group]] += height - first;
        }
    }
    return join_top(b, stack, 0, &height);
}

static fg_status number_unknowns(fg_gibbs_tree *tree, fg_arena *arena) {
    const fg_network *network = tree->model->component.network;
    uint32_t *first = FG_TAKE(arena, uint32_t, network->node_count);
    FG_TRY(arena->status);
    tree->first_unknown = first;
    tree->unknown_count = 1;
    for (uint32_t node = 0; node < network->node_count; node++) {
        first[node] = tree->unknown_count;
        tree->unknown_count += fg_is_switch(tree->model, node) ? 0 : network->sizes[node];
    }
    return FG_OK;
}

fg_status fg_gibbs_tree_new(const fg_mixed *model, fg_arena *arena, fg_arena *scratch,
                            fg_gibbs_tree *tree) {
    *tree = (fg_gibbs_tree){.model = model};
    fg_leaf_groups groups;
    FG_TRY(number_unknowns(tree, arena));
    FG_TRY(fg_find_leaves(model, arena, scratch, tree, &groups));
    const size_t most_vertices = 2 * (size_t)tree->leaf_count;
    tree->vertices = FG_TAKE(arena, fg_vertex, most_vertices);
    builder b = {.tree = tree,
                 .network = model->component.network,
                 .arena = arena,
                 .scratch = scratch,
                 .holders = FG_ZEROS(scratch, uint32_t, tree->unknown_count),
                 .inside = FG_TAKE(scratch, uint32_t *, most_vertices),
                 .counts = FG_ZEROS(scratch, uint32_t, tree->unknown_count),
                 .listed = FG_TAKE(scratch, uint32_t, (size_t)tree->unknown_count + 1)};
    fg_buckets hosted;
    FG_TRY(choose_hosts(&b, &hosted));
    for (uint32_t leaf = 0; leaf < tree->leaf_count; leaf++) {
        FG_TRY(lay_out_leaf(&b, leaf, fg_nodes_in_bucket(hosted, leaf)));
    }
    for (const fg_leaf *leaf = tree->leaves; leaf < tree->leaves + tree->leaf_count; leaf++) {
        for (uint32_t i = 0; i < leaf->scope.count; i++) {
            count_unknown(&b, leaf->scope.items[i], 1);
        }
        FG_TRY(add_vertex(&b, FG_NOTHING, FG_NOTHING));
    }
    FG_TRY(join_groups(&b, &groups));
    return fg_plan_route(tree, arena, scratch);
}
