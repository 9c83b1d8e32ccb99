#include "infer/mixed/exact/blocks.h"

#include "base/sets.h"

enum { MOST_SCOPE = 64, WORK_PER_BLOCK = 4000, WORK_PER_SOLVE = 600, WORK_PER_RELATION = 60 };

static const double most_entries = 1 << 24; /* in one block's table */

typedef struct {
    fg_mixed *model;
    fg_blocks *found;
    double most_work;
    const uint32_t *degrees; /* by node */
} finder;

static bool may_be_leaf(const finder *f, const fg_relation *relation) {
    return relation->case_count > 1 && relation->child != FG_NOTHING &&
           f->degrees[relation->child] == 1;
}

/* A leaf's other nodes must each be in some relation of the core. `held` starts false. */
static void find_leaves(const finder *f, bool *held, bool *is_leaf) {
    const fg_mixed *model = f->model;
    const fg_relation *end = model->relations + model->relation_count;
    for (const fg_relation *relation = model->relations; relation < end; relation++) {
        for (uint32_t i = 0; i < relation->reals.count; i++) {
            held[relation->reals.nodes[i]] |= !may_be_leaf(f, relation);
        }
    }
    for (const fg_relation *relation = model->relations; relation < end; relation++, is_leaf++) {
        *is_leaf = may_be_leaf(f, relation);
        for (uint32_t i = 0; i < relation->reals.count; i++) {
            *is_leaf &=
                held[relation->reals.nodes[i]] || relation->reals.nodes[i] == relation->child;
        }
    }
}

static fg_status find_groups(finder *f, fg_arena *scratch) {
    fg_mixed *model = f->model;
    const uint32_t node_count = model->component.network->node_count;
    uint32_t *sets = fg_sets_new(scratch, node_count);
    uint32_t *group_after = FG_ZEROS(scratch, uint32_t, node_count); /* by root: its group + 1 */
    uint32_t *keys = FG_TAKE(scratch, uint32_t, model->relation_count);
    bool *held = FG_ZEROS(scratch, bool, node_count);
    bool *is_leaf = FG_TAKE(scratch, bool, model->relation_count);
    f->degrees = fg_node_degrees(model->component.network, scratch);
    FG_TRY(scratch->status);
    find_leaves(f, held, is_leaf);
    for (uint32_t r = 0; r < model->relation_count; r++) {
        const fg_node_list reals = model->relations[r].reals;
        for (uint32_t i = 1; i < reals.count; i++) {
            fg_sets_join(sets, reals.nodes[0], reals.nodes[i]);
        }
    }
    for (uint32_t r = 0; r < model->relation_count; r++) {
        const fg_node_list reals = model->relations[r].reals;
        uint32_t alone = 0;
        uint32_t *after =
            reals.count > 0 ? &group_after[fg_sets_root(sets, reals.nodes[0])] : &alone;
        *after = *after ? *after : ++f->found->group_count;
        keys[r] = 2 * (*after - 1) + is_leaf[r];
    }
    return fg_buckets_fill(&model->arena, keys, model->relation_count, 2 * f->found->group_count,
                           &f->found->relations);
}

/* A block, while relations are added to it. */
typedef struct {
    uint32_t switches[MOST_SCOPE];
    uint32_t count;
    double entries, work_per_solve;
} draft;

static void add_relation(const fg_mixed *model, const fg_relation *relation, draft *d) {
    const double width = (double)relation->width;
    d->work_per_solve +=
        WORK_PER_RELATION + width * width * (width + (double)relation->cases->rows.height);
    for (uint32_t i = 0; i < relation->switches.count && d->entries <= most_entries; i++) {
        const uint32_t node = relation->switches.nodes[i];
        if (fg_place_in((fg_node_list){d->switches, d->count}, node) == d->count &&
            model->component.network->sizes[node] > 1) {
            d->switches[d->count++] = node;
            d->entries *= model->component.network->sizes[node];
        }
    }
}

static fg_status decline(const fg_mixed *model) {
    return FG_FAIL(&model->lowered.context->error, FG_DECLINED,
                   "the switches have too many joint states to go through them all");
}

static fg_status add_block(finder *f, fg_block_of_relations block, const draft *d) {
    fg_blocks *found = f->found;
    found->work += WORK_PER_BLOCK + 2 * d->entries * d->work_per_solve;
    found->entries += d->entries;
    if (d->entries > most_entries || found->work > f->most_work) {
        return decline(f->model);
    }
    found->blocks[found->count] = block;
    found->scopes[found->count++] = (fg_node_list){
        fg_arena_copy(&f->model->arena, d->switches, d->count, sizeof(uint32_t)), d->count};
    return f->model->arena.status;
}

/* The best state needs the height of a leaf's peak, which does not depend on the core. */
static fg_status add_group(finder *f, uint32_t group) {
    const fg_mixed *model = f->model;
    const fg_query *query = model->lowered.query;
    const uint32_t *first = &f->found->relations.first[2 * (size_t)group];
    const uint32_t *relations = f->found->relations.items;
    const draft empty = {.entries = 1, .work_per_solve = WORK_PER_SOLVE};
    draft core = empty;
    for (uint32_t i = first[0]; i < first[1]; i++) {
        add_relation(model, &model->relations[relations[i]], &core);
    }
    FG_TRY(first[1] > first[0] ? add_block(f, (fg_block_of_relations){group, FG_NOTHING}, &core)
                               : FG_OK);
    for (uint32_t i = first[1]; i < first[2] && query->goal != FG_FIND_DRAWS; i++) {
        const fg_relation *leaf = &model->relations[relations[i]];
        if (query->goal == FG_FIND_BEST || query->parts ||
            fg_node_wanted(&model->component, leaf->child)) {
            draft d = query->goal == FG_FIND_BEST ? empty : core;
            add_relation(model, leaf, &d);
            FG_TRY(add_block(f, (fg_block_of_relations){group, relations[i]}, &d));
        }
    }
    return FG_OK;
}

/* One real node of a term, after joining them all. FG_NOTHING if it has none, or may be a leaf. */
static uint32_t join_core_term(const fg_mixed *model, fg_node_list nodes, const uint32_t *degrees,
                               uint32_t *sets) {
    uint32_t real = FG_NOTHING;
    bool is_core = true;
    for (const uint32_t *node = nodes.nodes; node < nodes.nodes + nodes.count; node++) {
        if (!fg_is_switch(model, *node)) {
            fg_sets_join(sets, real == FG_NOTHING ? *node : real, *node);
            is_core &= degrees[*node] > 1;
            real = *node;
        }
    }
    return is_core ? real : FG_NOTHING;
}

/* Turns away a large model before its relations are read, by a count that may be too low. */
static fg_status check_cores(const fg_mixed *model, fg_arena *scratch) {
    const fg_network *network = model->component.network;
    const uint32_t *degrees = fg_node_degrees(network, scratch);
    uint32_t *sets = fg_sets_new(scratch, network->node_count);
    uint8_t *counts = FG_ZEROS(scratch, uint8_t, network->node_count); /* 1 for a counted switch */
    FG_TRY(scratch->status);
    for (int pass = 0; pass < 2; pass++) {
        for (uint32_t term = 0; term < network->term_count; term++) {
            const fg_node_list nodes = fg_nodes_of_term(network, term);
            const uint32_t real = join_core_term(model, nodes, degrees, sets);
            for (uint32_t i = 0; pass == 1 && real != FG_NOTHING && i < nodes.count; i++) {
                const uint32_t node = nodes.nodes[i];
                if (fg_is_switch(model, node) && network->sizes[node] > 1 && counts[node] == 0) {
                    counts[node] = 1;
                    FG_TRY(++counts[fg_sets_root(sets, real)] < MOST_SCOPE ? FG_OK
                                                                           : decline(model));
                }
            }
        }
    }
    return FG_OK;
}

fg_status fg_find_blocks(fg_mixed *model, double most_work, fg_arena *scratch, fg_blocks *blocks) {
    FG_TRY(check_cores(model, scratch));
    FG_TRY(fg_read_relations(model));
    *blocks =
        (fg_blocks){.blocks = FG_TAKE(&model->arena, fg_block_of_relations, model->relation_count),
                    .scopes = FG_TAKE(&model->arena, fg_node_list, model->relation_count)};
    FG_TRY(model->arena.status);
    finder f = {.model = model, .found = blocks, .most_work = most_work};
    FG_TRY(find_groups(&f, scratch));
    for (uint32_t group = 0; group < blocks->group_count; group++) {
        FG_TRY(add_group(&f, group));
    }
    return FG_OK;
}
