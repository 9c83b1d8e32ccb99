/* Which switches are drawn together.
 *
 * A tie is a set of switches that cannot be parted, with their relations: they share a relation, or
 * a table with zeros, which might let none of them change alone. A relation without switches is a
 * tie of its own. Ties that fall in one clique are neighbours, and so the likeliest to be rival
 * explanations of the same data. A leaf takes as many of them as it can afford. */
#include <math.h>

#include "base/sets.h"
#include "infer/gaussian/ordering.h"
#include "infer/mixed/gibbs/tree.h"
#include "infer/trees/clique_tree.h"

enum {
    MOST_TIED_STATES = 4096,
    MOST_TIED_UNKNOWNS = 1024,

    /* A leaf's states; and fewer where its ties have many unknowns each, or are so many that no two
     * are likely to be rivals. */
    USUAL_STATES = 16,
    FEW_UNKNOWNS = 6,
    MANY_TIES = 256,
    FEW_STATES = 4,
};

typedef struct {
    const fg_mixed *model;
    const fg_network *outer;
    fg_arena *scratch;
    uint32_t *sets;        /* of switches */
    double *set_states;    /* by root */
    uint32_t *of_node;     /* the tie of each switch, and later its leaf; FG_NOTHING for a real */
    uint32_t *of_relation; /* likewise */
    uint32_t *roots;       /* by tie: in `sets`, or FG_NOTHING */
    fg_network ties;       /* a term for each, on its real nodes or else on its root */
    bool has_barriers;
} tier;

static fg_status decline(const tier *t) {
    return FG_FAIL(&t->model->lowered.context->error, FG_DECLINED,
                   "too many variables hang on the same switches");
}

/* Unless they would then have more than `most` states. */
static bool tie_together(tier *t, fg_node_list nodes, double most) {
    for (uint32_t i = 1; i < nodes.count; i++) {
        const uint32_t a = fg_sets_root(t->sets, nodes.nodes[0]);
        const uint32_t b = fg_sets_root(t->sets, nodes.nodes[i]);
        const double states = t->set_states[a] * (a == b ? 1 : t->set_states[b]);
        if (states > most) {
            return false;
        }
        fg_sets_join(t->sets, a, b);
        t->set_states[a] = t->set_states[b] = states;
    }
    return true;
}

/* Only a table that is small enough to be a tie is looked through. */
static bool has_zero(const tier *t, uint32_t term) {
    enum { MOST_NODES = 8 };
    const fg_node_list nodes = fg_nodes_of_term(t->outer, term);
    if (nodes.count < 2 || nodes.count > MOST_NODES) {
        return false;
    }
    size_t strides[MOST_NODES];
    const fg_table_view view = fg_term_table(&t->model->component, term, strides);
    for (size_t state = 0, rest = 0; rest == 0 && state < MOST_TIED_STATES; state++) {
        size_t entry = 0;
        rest = state;
        for (uint32_t i = 0; i < nodes.count; rest /= t->outer->sizes[nodes.nodes[i++]]) {
            entry += strides[i] * (rest % t->outer->sizes[nodes.nodes[i]]);
        }
        if (fg_log_entry(view, entry) == -INFINITY) {
            return true;
        }
    }
    return false;
}

static fg_status find_ties(tier *t) {
    const fg_mixed *model = t->model;
    for (uint32_t node = 0; node < t->outer->node_count; node++) {
        t->set_states[node] = t->outer->sizes[node];
    }
    for (uint32_t r = 0; r < model->relation_count; r++) {
        FG_TRY(tie_together(t, model->relations[r].switches, MOST_TIED_STATES) ? FG_OK
                                                                               : decline(t));
    }
    for (uint32_t term = 0; term < t->outer->term_count; term++) {
        if (fg_is_table(model, term) && has_zero(t, term)) {
            t->has_barriers |= !tie_together(t, fg_nodes_of_term(t->outer, term), 4 * USUAL_STATES);
        }
    }
    uint32_t *count = &t->ties.term_count;
    for (uint32_t node = 0; node < t->outer->node_count; node++) {
        const uint32_t root = fg_sets_root(t->sets, node);
        t->roots[*count] = root;
        t->of_node[node] = !fg_is_switch(model, node) ? FG_NOTHING
                           : root == node             ? (*count)++
                                                      : t->of_node[root];
    }
    for (uint32_t r = 0; r < model->relation_count; r++) {
        const fg_node_list switches = model->relations[r].switches;
        t->roots[*count] = FG_NOTHING;
        t->of_relation[r] = switches.count > 0 ? t->of_node[*switches.nodes] : (*count)++;
    }
    return FG_OK;
}

static fg_status link_ties(tier *t) {
    const uint32_t count = t->ties.term_count;
    uint32_t *first_edge = FG_ZEROS(t->scratch, uint32_t, (size_t)count + 1);
    uint32_t *edge_node =
        FG_TAKE(t->scratch, uint32_t, (size_t)count + t->outer->first_edge[t->outer->term_count]);
    uint32_t *seen_until = FG_ZEROS(t->scratch, uint32_t, t->outer->node_count);
    fg_buckets relations;
    FG_TRY(
        fg_buckets_fill(t->scratch, t->of_relation, t->model->relation_count, count, &relations));
    t->ties.first_edge = first_edge;
    t->ties.edge_node = edge_node;
    for (uint32_t tie = 0, edge = 0; tie < count; tie++) {
        for (uint32_t i = relations.first[tie]; i < relations.first[tie + 1]; i++) {
            const fg_node_list reals = t->model->relations[relations.items[i]].reals;
            for (const uint32_t *node = reals.nodes; node < reals.nodes + reals.count; node++) {
                edge_node[edge] = *node;
                edge += seen_until[*node] <= tie;
                seen_until[*node] = tie + 1;
            }
        }
        if (edge == first_edge[tie]) {
            edge_node[edge++] = t->roots[tie];
        }
        first_edge[tie + 1] = edge;
        FG_TRY(fg_term_unknowns(&t->ties, tie) <= MOST_TIED_UNKNOWNS ? FG_OK : decline(t));
    }
    return FG_OK;
}

/* The clique's relations without switches make one leaf. Returns the new number of leaves. */
static uint32_t pack_clique(const tier *t, const fg_clique_tree *cliques, uint32_t clique,
                            uint32_t count, uint32_t *leaf_of_tie) {
    uint32_t plain = FG_NOTHING;
    uint32_t open = FG_NOTHING;
    double states = INFINITY;
    const bool are_many = cliques->first_term[clique + 1] - cliques->first_term[clique] > MANY_TIES;
    for (uint32_t i = cliques->first_term[clique]; i < cliques->first_term[clique + 1]; i++) {
        const uint32_t tie = cliques->terms[i];
        if (t->roots[tie] == FG_NOTHING) {
            leaf_of_tie[tie] = plain = plain == FG_NOTHING ? count++ : plain;
            continue;
        }
        states *= t->set_states[t->roots[tie]];
        const bool is_small = are_many || fg_term_unknowns(&t->ties, tie) > FEW_UNKNOWNS;
        if (states > (is_small ? FEW_STATES : USUAL_STATES)) {
            open = count++;
            states = t->set_states[t->roots[tie]];
        }
        leaf_of_tie[tie] = open;
    }
    return count;
}

static fg_status pack_ties(tier *t, fg_leaf_groups *groups) {
    fg_context *context = t->model->lowered.context;
    uint32_t *order = FG_TAKE(t->scratch, uint32_t, t->outer->node_count);
    uint32_t *leaf_of_tie = FG_TAKE(t->scratch, uint32_t, t->ties.term_count);
    uint32_t *first_leaf = FG_ZEROS(t->scratch, uint32_t, (size_t)t->outer->node_count + 1);
    FG_TRY(t->scratch->status);
    double updates;
    fg_clique_tree cliques;
    FG_TRY(fg_order_nodes(context, &t->ties, order, &updates));
    FG_TRY(fg_clique_tree_build(context, &t->ties, order, NULL, t->scratch, &cliques));
    for (uint32_t c = 0; c < cliques.clique_count; c++) {
        first_leaf[c + 1] = pack_clique(t, &cliques, c, first_leaf[c], leaf_of_tie);
    }
    for (uint32_t node = 0; node < t->outer->node_count; node++) {
        t->of_node[node] =
            t->of_node[node] == FG_NOTHING ? FG_NOTHING : leaf_of_tie[t->of_node[node]];
    }
    for (uint32_t r = 0; r < t->model->relation_count; r++) {
        t->of_relation[r] = leaf_of_tie[t->of_relation[r]];
    }
    *groups = (fg_leaf_groups){cliques.clique_count, first_leaf, cliques.parent};
    return FG_OK;
}

static fg_status make_leaves(const tier *t, uint32_t count, fg_arena *arena, fg_gibbs_tree *tree) {
    fg_buckets switches;
    tree->leaves = FG_TAKE(arena, fg_leaf, count);
    tree->leaf_count = count;
    tree->leaf_of = t->of_node;
    tree->has_barriers = t->has_barriers;
    FG_TRY(fg_buckets_fill(arena, t->of_node, t->outer->node_count, count, &switches));
    for (uint32_t i = 0; i < count; i++) {
        fg_leaf *leaf = &tree->leaves[i];
        *leaf = (fg_leaf){.switches = fg_nodes_in_bucket(switches, i), .state_count = 1};
        for (uint32_t k = 0; k < leaf->switches.count; k++) {
            leaf->state_count *= t->outer->sizes[leaf->switches.nodes[k]];
        }
    }
    return fg_buckets_fill(arena, t->of_relation, t->model->relation_count, count,
                           &tree->relations);
}

fg_status fg_find_leaves(const fg_mixed *model, fg_arena *arena, fg_arena *scratch,
                         fg_gibbs_tree *tree, fg_leaf_groups *groups) {
    const fg_network *outer = model->component.network;
    tier t = {.model = model,
              .outer = outer,
              .scratch = scratch,
              .sets = fg_sets_new(scratch, outer->node_count),
              .set_states = FG_TAKE(scratch, double, outer->node_count),
              .of_node = FG_TAKE(arena, uint32_t, outer->node_count),
              .of_relation = FG_TAKE(scratch, uint32_t, model->relation_count),
              .roots =
                  FG_TAKE(scratch, uint32_t, (size_t)outer->node_count + model->relation_count + 1),
              .ties = {.node_count = outer->node_count, .sizes = outer->sizes}};
    FG_TRY(arena->status);
    FG_TRY(scratch->status);
    FG_TRY(fg_spend(model->lowered.context, 100 * fg_network_size(outer)));
    FG_TRY(find_ties(&t));
    FG_TRY(link_ties(&t));
    FG_TRY(pack_ties(&t, groups));
    return make_leaves(&t, groups->first_leaf[groups->count], arena, tree);
}
