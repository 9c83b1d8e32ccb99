#include "infer/discrete/junction/grouping.h"

#include "base/buckets.h"

#define ALL_MEMBERS UINT32_MAX
#define UNGROUPED UINT32_MAX

enum {
    LEAST_ENTRIES = 512,  /* of a clique that is worth the trouble */
    MOST_GROUPS = 24,     /* under one clique */
    PASSES_PER_GROUP = 5, /* over its own table, besides those of its operands */
    WORK_PER_ITEM = 15,
};

/* Sets of a clique's members are bits, by their places in it. */
typedef struct {
    uint32_t members, operands;
    double entries;
} group;

/* A clique of the new tree. Units are listed with children before their parents. */
typedef struct {
    uint32_t source;  /* the old clique that it is, or that it is a group under */
    uint32_t members; /* among those of the source: ALL_MEMBERS unless it is a group */
} unit;

typedef struct {
    const fg_network *network;
    const fg_clique_tree *old;
    fg_arena *scratch;
    unit *units;
    uint32_t unit_count;
    uint32_t *unit_of;   /* by old clique */
    uint32_t *parent;    /* by unit */
    uint32_t *term_home; /* by term: its unit */
} regrouper;

static double entries_of(const regrouper *r, uint32_t clique, uint32_t members) {
    const uint32_t *nodes = r->old->members + r->old->first_member[clique];
    double entries = 1;
    for (; members != 0; members &= members - 1) {
        entries *= r->network->sizes[nodes[__builtin_ctz(members)]];
    }
    return entries;
}

static uint32_t set_of(const uint32_t *places, size_t first, size_t end) {
    uint32_t members = 0;
    for (size_t i = first; i < end; i++) {
        members |= 1U << places[i];
    }
    return members;
}

static uint32_t all_of(const fg_clique_tree *tree, uint32_t clique) {
    return ALL_MEMBERS >> (32 - (tree->first_member[clique + 1] - tree->first_member[clique]));
}

static uint32_t child_count(const fg_clique_tree *tree, uint32_t clique) {
    return tree->first_child[clique + 1] - tree->first_child[clique];
}

static uint32_t operand_count(const fg_clique_tree *tree, uint32_t clique) {
    return child_count(tree, clique) + (tree->first_term[clique + 1] - tree->first_term[clique]);
}

/* Returns where the operand's unit is noted, and gives its members. */
static uint32_t *operand_at(const regrouper *r, uint32_t clique, uint32_t index,
                            uint32_t *members) {
    const fg_clique_tree *old = r->old;
    if (index < child_count(old, clique)) {
        const uint32_t child = old->children[old->first_child[clique] + index];
        *members = set_of(old->in_parent, old->first_member[child] + old->own_count[child],
                          old->first_member[child + 1]);
        return &r->parent[r->unit_of[child]];
    }
    const uint32_t term = old->terms[old->first_term[clique] + index - child_count(old, clique)];
    *members =
        set_of(old->edge_place, r->network->first_edge[term], r->network->first_edge[term + 1]);
    return &r->term_home[term];
}

/* Puts an operand in the group to which it adds the least work, if that is less than a pass over
 * the clique, or else in a new one. */
static uint32_t join_group(const regrouper *r, uint32_t clique, double pass, uint32_t members,
                           group *groups, uint32_t *count) {
    uint32_t best = *count;
    group joined = {members, 1, entries_of(r, clique, members)};
    double least = pass;
    for (uint32_t i = 0; i < *count; i++) {
        const group *g = &groups[i];
        const double entries = g->entries * entries_of(r, clique, members & ~g->members);
        const double passes = PASSES_PER_GROUP + g->operands;
        const double added = (passes + 1) * entries - (g->operands > 1 ? passes * g->entries : 0);
        if (added < least) {
            least = added;
            best = i;
            joined = (group){members | g->members, g->operands + 1, entries};
        }
    }
    if (best == MOST_GROUPS || PASSES_PER_GROUP * joined.entries >= pass) {
        return UNGROUPED;
    }
    *count += best == *count;
    groups[best] = joined;
    return best;
}

static bool is_worth_grouping(const regrouper *r, uint32_t clique) {
    return operand_count(r->old, clique) > 2 &&
           entries_of(r, clique, all_of(r->old, clique)) >= LEAST_ENTRIES;
}

/* Lists the units for a clique's groups and for the clique, and tells its operands theirs. */
static void add_units(regrouper *r, uint32_t clique) {
    const uint32_t operands = operand_count(r->old, clique);
    const double pass =
        is_worth_grouping(r, clique) ? entries_of(r, clique, all_of(r->old, clique)) : 0;
    group groups[MOST_GROUPS];
    uint32_t count = 0;
    uint32_t members;
    for (uint32_t i = 0; i < operands; i++) {
        uint32_t *home = operand_at(r, clique, i, &members);
        *home = pass > 0 ? join_group(r, clique, pass, members, groups, &count) : UNGROUPED;
    }
    uint32_t own_unit = r->unit_count;
    for (uint32_t i = 0; i < count; i++) {
        own_unit += groups[i].operands > 1;
    }
    uint32_t group_units[MOST_GROUPS];
    for (uint32_t i = 0; i < count; i++) {
        group_units[i] = groups[i].operands > 1 ? r->unit_count++ : own_unit;
        r->units[group_units[i]] = (unit){clique, groups[i].members};
        r->parent[group_units[i]] = own_unit;
    }
    r->unit_of[clique] = r->unit_count++;
    r->units[own_unit] = (unit){clique, ALL_MEMBERS};
    r->parent[own_unit] = FG_NO_CLIQUE;
    for (uint32_t i = 0; i < operands; i++) {
        uint32_t *home = operand_at(r, clique, i, &members);
        *home = *home < count ? group_units[*home] : own_unit;
    }
}

/* A member's place in a unit, from its place in the unit's source. */
static uint32_t place_in(const regrouper *r, uint32_t index, uint32_t place) {
    return (uint32_t)__builtin_popcount(r->units[index].members & ((1U << place) - 1));
}

static fg_status list_members(const regrouper *r, const uint32_t *postorder, fg_arena *arena,
                              fg_clique_tree *tree) {
    const fg_clique_tree *old = r->old;
    size_t total = 0;
    for (uint32_t i = 0; i < r->unit_count; i++) {
        total += (size_t)__builtin_popcount(r->units[i].members & all_of(old, r->units[i].source));
    }
    size_t *first = FG_ZEROS(arena, size_t, (size_t)r->unit_count + 1);
    uint32_t *own_count = FG_TAKE(arena, uint32_t, r->unit_count);
    uint32_t *members = FG_TAKE(arena, uint32_t, total);
    uint32_t *in_parent = FG_ZEROS(arena, uint32_t, total);
    FG_TRY(arena->status);
    for (uint32_t clique = 0; clique < r->unit_count; clique++) {
        const unit u = r->units[postorder[clique]];
        const bool is_group = u.members != ALL_MEMBERS;
        own_count[clique] = is_group ? 0 : old->own_count[u.source];
        size_t at = first[clique];
        for (uint32_t left = u.members & all_of(old, u.source); left != 0; left &= left - 1, at++) {
            const uint32_t place = (uint32_t)__builtin_ctz(left);
            const size_t from = old->first_member[u.source] + place;
            members[at] = old->members[from];
            if (place >= own_count[clique]) {
                in_parent[at] =
                    is_group ? place
                             : place_in(r, r->parent[postorder[clique]], old->in_parent[from]);
            }
        }
        first[clique + 1] = at;
    }
    tree->first_member = first;
    tree->own_count = own_count;
    tree->members = members;
    tree->in_parent = in_parent;
    return FG_OK;
}

static fg_status list_terms(regrouper *r, const uint32_t *number, fg_arena *arena,
                            fg_clique_tree *tree) {
    const fg_network *network = r->network;
    uint32_t *edge_place = FG_TAKE(arena, uint32_t, network->first_edge[network->term_count]);
    FG_TRY(arena->status);
    for (uint32_t term = 0; term < network->term_count; term++) {
        for (uint32_t i = network->first_edge[term]; i < network->first_edge[term + 1]; i++) {
            edge_place[i] = place_in(r, r->term_home[term], r->old->edge_place[i]);
        }
        r->term_home[term] = number[r->term_home[term]];
    }
    fg_buckets terms;
    FG_TRY(fg_buckets_fill(arena, r->term_home, network->term_count, r->unit_count, &terms));
    tree->first_term = terms.first;
    tree->terms = terms.items;
    tree->edge_place = edge_place;
    return FG_OK;
}

static fg_status write_tree(regrouper *r, fg_arena *arena, fg_clique_tree *tree) {
    uint32_t *number = FG_TAKE(r->scratch, uint32_t, r->unit_count);
    uint32_t *postorder = FG_TAKE(r->scratch, uint32_t, r->unit_count);
    uint32_t *parent = FG_TAKE(arena, uint32_t, r->unit_count);
    FG_TRY(r->scratch->status);
    FG_TRY(arena->status);
    fg_find_postorder(r->unit_count, r->parent, number, postorder);
    for (uint32_t i = 0; i < r->unit_count; i++) {
        parent[number[i]] = r->parent[i] == FG_NO_CLIQUE ? FG_NO_CLIQUE : number[r->parent[i]];
    }
    fg_buckets children;
    FG_TRY(fg_buckets_fill(arena, parent, r->unit_count, r->unit_count, &children));
    *tree = (fg_clique_tree){.clique_count = r->unit_count,
                             .parent = parent,
                             .first_child = children.first,
                             .children = children.items};
    FG_TRY(list_members(r, postorder, arena, tree));
    return list_terms(r, number, arena, tree);
}

static fg_status regroup(fg_context *context, regrouper *r, fg_arena *arena, fg_clique_tree *tree) {
    size_t most_groups = 0;
    for (uint32_t clique = 0; clique < r->old->clique_count; clique++) {
        most_groups += is_worth_grouping(r, clique) ? operand_count(r->old, clique) / 2 : 0;
    }
    if (most_groups == 0) {
        return FG_OK;
    }
    FG_TRY(fg_spend(context, WORK_PER_ITEM * fg_network_size(r->network)));
    r->units = FG_TAKE(r->scratch, unit, r->old->clique_count + most_groups);
    r->parent = FG_TAKE(r->scratch, uint32_t, r->old->clique_count + most_groups);
    r->unit_of = FG_TAKE(r->scratch, uint32_t, r->old->clique_count);
    r->term_home = FG_TAKE(r->scratch, uint32_t, r->network->term_count);
    FG_TRY(r->scratch->status);
    for (uint32_t clique = 0; clique < r->old->clique_count; clique++) {
        add_units(r, clique);
    }
    return r->unit_count > r->old->clique_count ? write_tree(r, arena, tree) : FG_OK;
}

fg_status fg_group_operands(fg_context *context, const fg_network *network, fg_arena *arena,
                            fg_clique_tree *tree) {
    const fg_clique_tree old = *tree;
    fg_arena scratch;
    fg_arena_init(&scratch, context);
    regrouper r = {.network = network, .old = &old, .scratch = &scratch};
    const fg_status status = regroup(context, &r, arena, tree);
    fg_arena_free(&scratch);
    return status;
}
