/* An update of a tree: its top is taken apart into a small network, which is then ordered and
 * eliminated as a batch solver would. */
#include "base/memory.h"
#include "infer/incremental/growth.h"
#include "infer/incremental/ordering.h"
#include "infer/incremental/words.h"

enum { WORK_PER_EDGE = 30 };

/* What the top is the product of: a term, or the message of a subtree that stays. */
typedef struct {
    const fg_tree_term *term;
    const fg_clique *subtree;
} input;

typedef struct {
    fg_context *context;
    fg_tree *tree;
    const fg_tree_edit *edit;
    fg_arena arena;

    fg_numbering opened;    /* the ids of the top's cliques */
    const fg_clique **held; /* those cliques, which the inputs borrow from */
    uint32_t held_count;

    /* The network. Its terms are the inputs that have nodes; the others belong to the root. */
    fg_numbering nodes;
    uint32_t *sizes, *first_edge, *edge_node;
    input *inputs, *loose;
    uint32_t input_count, loose_count;
} top;

static fg_status open_path(top *t, uint32_t id) {
    return fg_open_path(t->context, t->tree, id, &t->opened);
}

static fg_status drop_term(top *t, uint32_t id) {
    const uint32_t home = (uint32_t)fg_word_at(&t->tree->term_homes, id);
    FG_TRY(open_path(t, home));
    return home == FG_NOWHERE ? FG_OK : fg_column_set(t->context, &t->tree->term_homes, id, 0);
}

static fg_status open_top(top *t) {
    const fg_tree_edit *edit = t->edit;
    FG_TRY(t->tree->updates > 0 ? open_path(t, FG_ROOT) : FG_OK);
    for (size_t i = 0; i < edit->dropped_count; i++) {
        FG_TRY(drop_term(t, (uint32_t)edit->dropped[i]));
    }
    for (size_t i = 0; i < edit->added_count; i++) {
        const fg_tree_term *term = &edit->added[i].term;
        FG_TRY(drop_term(t, term->id));
        for (uint32_t k = 0; k < term->node_count; k++) {
            FG_TRY(open_path(t, (uint32_t)fg_word_at(&t->tree->node_homes, term->nodes[k])));
        }
    }
    t->held = fg_hold_cliques(t->tree, &t->opened);
    t->held_count = t->held ? t->opened.count : 0;
    return t->arena.status;
}

/* Every node of the top is the own one of an opened clique, or is new. They are numbered by name,
 * which is by age, since orderings break their ties by number. */
static fg_status number_nodes(top *t) {
    size_t inputs = t->edit->added_count;
    size_t edges = 0;
    for (const fg_clique **at = t->held; at < t->held + t->held_count; at++) {
        const fg_clique *clique = *at;
        for (uint32_t i = 0; i < clique->own_count; i++) {
            FG_TRY(fg_enrol(&t->nodes, clique->members[i], NULL));
        }
        for (uint32_t i = 0; i < clique->term_count; i++) {
            edges += clique->terms[i].node_count;
        }
        edges += (size_t)clique->child_count * clique->member_count;
        inputs += (size_t)clique->term_count + clique->child_count;
    }
    for (size_t i = 0; i < t->edit->added_count; i++) {
        const fg_tree_term *term = &t->edit->added[i].term;
        for (uint32_t k = 0; k < term->node_count; k++) {
            FG_TRY(fg_enrol(&t->nodes, term->nodes[k], NULL));
        }
        edges += term->node_count;
    }
    FG_TRY(edges < UINT32_MAX ? fg_spend(t->context, WORK_PER_EDGE * (double)edges) : FG_DECLINED);
    fg_sort_numbering(&t->nodes);
    t->sizes = FG_ZEROS(&t->arena, uint32_t, t->nodes.count);
    t->first_edge = FG_ZEROS(&t->arena, uint32_t, inputs + 1);
    t->edge_node = FG_TAKE(&t->arena, uint32_t, edges);
    t->inputs = FG_TAKE(&t->arena, input, inputs);
    t->loose = FG_TAKE(&t->arena, input, inputs);
    return t->arena.status;
}

/* Its nodes are names[places[i]], or with no places names[i]. */
static void add_input(top *t, input item, uint32_t count, const uint32_t *places,
                      const uint32_t *names, const uint32_t *sizes) {
    if (count == 0) {
        t->loose[t->loose_count++] = item;
        return;
    }
    uint32_t edge = t->first_edge[t->input_count];
    for (uint32_t i = 0; i < count; i++) {
        const uint32_t place = places ? places[i] : i;
        const uint32_t node = fg_number_of(&t->nodes, names[place]);
        t->edge_node[edge++] = node;
        t->sizes[node] = sizes[place];
    }
    t->inputs[t->input_count++] = item;
    t->first_edge[t->input_count] = edge;
}

static void gather_inputs(top *t) {
    for (const fg_clique **at = t->held; at < t->held + t->held_count; at++) {
        const fg_clique *clique = *at;
        for (uint32_t i = 0; i < clique->child_count; i++) {
            const fg_clique *child = clique->children[i].clique;
            if (fg_number_of(&t->opened, child->id) == FG_UNNUMBERED) {
                add_input(t, (input){.subtree = child}, child->member_count - child->own_count,
                          clique->children[i].places, clique->members, clique->sizes);
            }
        }
        for (const fg_tree_term *term = clique->terms; term < clique->terms + clique->term_count;
             term++) {
            if (fg_word_at(&t->tree->term_homes, term->id) != FG_NOWHERE) {
                add_input(t, (input){.term = term}, term->node_count, term->nodes, clique->members,
                          clique->sizes);
            }
        }
    }
    for (size_t i = 0; i < t->edit->added_count; i++) {
        const fg_new_term *added = &t->edit->added[i];
        add_input(t, (input){.term = &added->term}, added->term.node_count, NULL, added->term.nodes,
                  added->sizes);
    }
}

static fg_status order_nodes(top *t, const fg_network *network, uint32_t *order) {
    bool *is_last = FG_ZEROS(&t->arena, bool, network->node_count);
    FG_TRY(t->arena.status);
    for (size_t i = 0; i < t->edit->last_count; i++) {
        const uint32_t node = fg_number_of(&t->nodes, t->edit->last[i]);
        if (node != FG_UNNUMBERED) {
            is_last[node] = true;
        }
    }
    const fg_algebra *algebra = t->tree->algebra;
    return (algebra->order ? algebra->order : fg_order_towards)(t->context, network, is_last,
                                                                order);
}

/* A clique while its lists are being written. They serve one clique after another. */
typedef struct {
    fg_clique clique;
    uint32_t *members, *sizes;
    fg_tree_term *terms;
    fg_tree_child *children;
} draft;

static void restart(draft *d) {
    d->clique = (fg_clique){
        .members = d->members, .sizes = d->sizes, .terms = d->terms, .children = d->children};
}

static void draft_input(draft *d, input item, const uint32_t *places) {
    if (item.term) {
        d->terms[d->clique.term_count] = *item.term;
        d->terms[d->clique.term_count++].nodes = places;
    } else {
        d->children[d->clique.child_count++] = (fg_tree_child){item.subtree, places};
    }
}

static void draft_clique(const top *t, const fg_clique_tree *plan, uint32_t index,
                         const fg_clique *const *made, draft *d) {
    restart(d);
    d->clique.own_count = plan->own_count[index];
    for (size_t at = plan->first_member[index]; at < plan->first_member[index + 1]; at++) {
        d->members[d->clique.member_count] = (uint32_t)t->nodes.keys[plan->members[at]];
        d->sizes[d->clique.member_count++] = t->sizes[plan->members[at]];
    }
    for (uint32_t at = plan->first_term[index]; at < plan->first_term[index + 1]; at++) {
        const uint32_t term = plan->terms[at];
        draft_input(d, t->inputs[term], plan->edge_place + t->first_edge[term]);
    }
    for (uint32_t at = plan->first_child[index]; at < plan->first_child[index + 1]; at++) {
        const uint32_t child = plan->children[at];
        draft_input(d, (input){.subtree = made[child]},
                    plan->in_parent + plan->first_member[child] + plan->own_count[child]);
    }
}

static fg_status make_draft(top *t, const fg_clique_tree *plan, draft *d) {
    size_t members = 0;
    size_t inputs = 0;
    size_t at_root = t->loose_count;
    for (uint32_t i = 0; i < plan->clique_count; i++) {
        members = fg_max_size(members, plan->first_member[i + 1] - plan->first_member[i]);
        inputs = fg_max_size(inputs, (plan->first_term[i + 1] - plan->first_term[i]) +
                                         (plan->first_child[i + 1] - plan->first_child[i]));
        at_root += plan->parent[i] == FG_NO_CLIQUE;
    }
    inputs = fg_max_size(inputs, at_root);
    *d = (draft){.members = FG_TAKE(&t->arena, uint32_t, members),
                 .sizes = FG_TAKE(&t->arena, uint32_t, members),
                 .terms = FG_TAKE(&t->arena, fg_tree_term, inputs),
                 .children = FG_TAKE(&t->arena, fg_tree_child, inputs + fg_most_bundles(inputs))};
    return t->arena.status;
}

static fg_status eliminate(top *t, const fg_clique_tree *plan) {
    fg_growth growth = {t->context, t->tree, &t->arena, t->opened.keys, t->opened.count, NULL, 0};
    const fg_clique **made = FG_ZEROS(&t->arena, const fg_clique *, (size_t)plan->clique_count + 1);
    draft d;
    FG_TRY(make_draft(t, plan, &d));
    for (uint32_t index = 0; index < plan->clique_count; index++) {
        draft_clique(t, plan, index, made, &d);
        if (d.clique.term_count + d.clique.child_count > 0) {
            FG_TRY(fg_add_clique(&growth, d.clique, &made[index]));
        } else { /* a node that has lost all its terms */
            FG_TRY(fg_column_set(t->context, &t->tree->node_homes, d.members[0], FG_NOWHERE));
        }
    }
    restart(&d);
    d.clique.id = FG_ROOT;
    for (uint32_t i = 0; i < t->loose_count; i++) {
        draft_input(&d, t->loose[i], NULL);
    }
    for (uint32_t index = 0; index < plan->clique_count; index++) {
        if (made[index] && plan->parent[index] == FG_NO_CLIQUE) {
            draft_input(&d, (input){.subtree = made[index]}, NULL);
        }
    }
    FG_TRY(fg_add_clique(&growth, d.clique, &made[plan->clique_count]));
    return fg_finish_growth(&growth);
}

static fg_status update(top *t) {
    FG_TRY(open_top(t));
    FG_TRY(number_nodes(t));
    gather_inputs(t);
    const fg_network network = {.node_count = t->nodes.count,
                                .term_count = t->input_count,
                                .sizes = t->sizes,
                                .first_edge = t->first_edge,
                                .edge_node = t->edge_node};
    uint32_t *order = FG_TAKE(&t->arena, uint32_t, network.node_count);
    FG_TRY(t->arena.status);
    FG_TRY(order_nodes(t, &network, order));
    fg_clique_tree plan;
    FG_TRY(fg_clique_tree_build(t->context, &network, order, t->tree->algebra->fold, &t->arena,
                                &plan));
    t->tree->updates++;
    return eliminate(t, &plan);
}

fg_status fg_tree_update(fg_context *context, fg_tree *tree, const fg_tree_edit *edit) {
    top t = {.context = context, .tree = tree, .edit = edit};
    fg_arena_init(&t.arena, context);
    t.opened.arena = t.nodes.arena = &t.arena;
    const fg_status status = update(&t);
    fg_release_cliques(t.held, t.held_count);
    fg_arena_free(&t.arena);
    return status;
}
