/* Clique trees of random networks, against elimination on a dense adjacency matrix. */
#include "infer/trees/clique_tree.h"

#include <stdatomic.h>

#include "base/random.h"
#include "support.h"

enum { MOST_NODES = 60, MOST_TERMS = 70, MOST_ARITY = 4 };

static uint32_t *shuffled(fg_random *random, uint32_t count) {
    uint32_t *items = FG_ZEROS(&arena, uint32_t, count);
    for (uint32_t i = 0; i < count; i++) {
        const size_t other = fg_random_below(random, i + 1);
        items[i] = items[other];
        items[other] = i;
    }
    return items;
}

static fg_network random_network(fg_random *random) {
    const uint32_t node_count = MOST_ARITY + fg_random_below(random, MOST_NODES - MOST_ARITY);
    const uint32_t term_count = fg_random_below(random, MOST_TERMS);
    uint32_t *sizes = FG_TAKE(&arena, uint32_t, node_count);
    uint32_t *first_edge = FG_ZEROS(&arena, uint32_t, term_count + 1);
    uint32_t *edge_node = FG_TAKE(&arena, uint32_t, (size_t)term_count * MOST_ARITY);
    for (uint32_t node = 0; node < node_count; node++) {
        sizes[node] = 1 + fg_random_below(random, 3);
    }
    for (uint32_t term = 0; term < term_count; term++) {
        const uint32_t arity = 1 + fg_random_below(random, term % 4 ? 2 : MOST_ARITY);
        memcpy(edge_node + first_edge[term], shuffled(random, node_count),
               arity * sizeof(uint32_t));
        first_edge[term + 1] = first_edge[term] + arity;
    }
    return (fg_network){.node_count = node_count,
                        .term_count = term_count,
                        .sizes = sizes,
                        .first_edge = first_edge,
                        .edge_node = edge_node};
}

static uint64_t set_of(const uint32_t *nodes, size_t count) {
    uint64_t set = 0;
    for (size_t i = 0; i < count; i++) {
        set |= UINT64_C(1) << nodes[i];
    }
    return set;
}

static void join(uint64_t *neighbours, uint64_t set) {
    for (int node = 0; node < MOST_NODES; node++) {
        neighbours[node] |= set >> node & 1 ? set : 0;
    }
}

/* Gives each node's neighbours at the time that it goes. */
static void eliminate(const fg_network *network, const uint32_t *order, uint64_t *neighbours) {
    for (uint32_t term = 0; term < network->term_count; term++) {
        const uint32_t *edges = &network->first_edge[term];
        join(neighbours, set_of(network->edge_node + edges[0], edges[1] - edges[0]));
    }
    for (uint32_t step = 0; step < network->node_count; step++) {
        neighbours[order[step]] &= ~set_of(order, step + 1);
        join(neighbours, neighbours[order[step]]);
    }
}

static bool fold_small(size_t child_own, size_t child_separator, size_t parent_own,
                       size_t parent_separator) {
    return child_own * (parent_own + parent_separator - child_separator) < 8;
}

static void check_terms(const fg_network *network, const fg_clique_tree *tree, uint32_t clique) {
    const uint32_t *members = tree->members + tree->first_member[clique];
    for (uint32_t i = tree->first_term[clique]; i < tree->first_term[clique + 1]; i++) {
        const uint32_t *edges = &network->first_edge[tree->terms[i]];
        for (uint32_t edge = edges[0]; edge < edges[1]; edge++) {
            ck_assert(members[tree->edge_place[edge]] == network->edge_node[edge]);
        }
    }
}

static void check_separator(const fg_clique_tree *tree, uint32_t clique) {
    const size_t begin = tree->first_member[clique] + tree->own_count[clique];
    const uint32_t parent = tree->parent[clique];
    ck_assert(parent > clique);
    ck_assert((parent == FG_NO_CLIQUE) == (begin == tree->first_member[clique + 1]));
    for (size_t i = begin; i < tree->first_member[clique + 1]; i++) {
        ck_assert(tree->members[tree->first_member[parent] + tree->in_parent[i]] ==
                  tree->members[i]);
        ck_assert(i == begin || tree->in_parent[i] > tree->in_parent[i - 1]);
    }
}

START_TEST(cliques_are_those_of_elimination) {
    fg_random random = fg_random_seeded(_i);
    for (int trial = 0; trial < 40; trial++) {
        const fg_network network = random_network(&random);
        const uint32_t *order = shuffled(&random, network.node_count);
        uint64_t neighbours[MOST_NODES] = {0};
        eliminate(&network, order, neighbours);
        fg_clique_tree tree;
        assert_ok(
            fg_clique_tree_build(&context, &network, order, _i ? fold_small : NULL, &arena, &tree));
        uint64_t gone = 0;
        for (uint32_t clique = 0; clique < tree.clique_count; clique++) {
            const uint32_t *members = tree.members + tree.first_member[clique];
            const size_t count = tree.first_member[clique + 1] - tree.first_member[clique];
            for (uint32_t i = 0; i < tree.own_count[clique]; i++) {
                const uint64_t later = set_of(members + i + 1, count - i - 1);
                const bool may_hold_zeros = _i && i + 1 < tree.own_count[clique];
                ck_assert(later == (neighbours[members[i]] | (may_hold_zeros ? later : 0)));
                gone ^= set_of(members + i, 1);
            }
            check_separator(&tree, clique);
            check_terms(&network, &tree, clique);
        }
        ck_assert(gone == set_of(order, network.node_count));
        ck_assert(tree.first_term[tree.clique_count] == network.term_count);
    }
}
END_TEST

typedef struct {
    atomic_uint clock;
    unsigned *time; /* by clique; 0 until it is visited */
    uint32_t stop_at;
} logbook;

static bool log_visit(void *user, uint32_t clique, int lane) {
    (void)lane;
    logbook *log = user;
    log->time[clique] = ++log->clock;
    return clique != log->stop_at;
}

START_TEST(threads_keep_the_order_of_a_pass) {
    const fg_pass pass = _i;
    fg_random random = fg_random_seeded(5);
    for (int trial = 0; trial < 40; trial++) {
        const fg_network network = random_network(&random);
        fg_clique_tree tree;
        assert_ok(fg_clique_tree_build(&context, &network, shuffled(&random, network.node_count),
                                       NULL, &arena, &tree));
        float work[MOST_NODES];
        for (uint32_t clique = 0; clique < tree.clique_count; clique++) {
            work[clique] = (float)(1 << fg_random_below(&random, 20));
        }
        logbook log = {.time = FG_ZEROS(&arena, unsigned, tree.clique_count),
                       .stop_at = trial % 4 ? FG_NO_CLIQUE : tree.clique_count / 2};
        uint32_t stopped_at;
        assert_ok(fg_clique_tree_walk(&context, &tree, pass, work, log_visit, &log, &stopped_at));
        ck_assert(stopped_at == log.stop_at);
        ck_assert(stopped_at != FG_NO_CLIQUE || log.clock == tree.clique_count);
        for (uint32_t clique = 0; clique < tree.clique_count; clique++) {
            const uint32_t parent = tree.parent[clique];
            const uint32_t before = pass == FG_INWARD ? clique : parent;
            const uint32_t after = pass == FG_INWARD ? parent : clique;
            if (parent != FG_NO_CLIQUE && log.time[after] > 0) {
                ck_assert(log.time[before] > 0 && log.time[before] < log.time[after]);
                ck_assert(before != stopped_at);
            }
        }
    }
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, cliques_are_those_of_elimination, 0, 2);
    tcase_add_loop_test(tests, threads_keep_the_order_of_a_pass, FG_INWARD, FG_OUTWARD + 1);
}
