/* The product of all the messages at a node but one.
 *
 * With few edges it is multiplied out each time. A hub has its edges in blocks of a few, which are
 * the leaves of a binary tree. It keeps the product inside each subtree, and a cursor at one block,
 * with the product outside each subtree that holds it. Moving the cursor mends the subtrees that it
 * leaves and enters, and no others. That is O(log degree) products, and O(1) on average when the
 * edges are visited in order. */
#include <string.h>

#include "base/memory.h"
#include "infer/bp/passing.h"
#include "math/simd.h"

enum { BLOCK = FG_FEW_MESSAGES, NOWHERE = 0, ROOT = 1 };

/* Subtree i has the halves 2i and 2i + 1, unless it is block i - block_count. */
struct fg_hub {
    const uint32_t *edges; /* rising */
    uint32_t node, degree, block_count;
    uint32_t cursor; /* a subtree that is a block, or NOWHERE if no product can be trusted */
    size_t size, width;
    double *inside;  /* by subtree */
    double *outside; /* by depth */
};

static uint32_t depth_of(uint32_t subtree) {
    return 31 - (uint32_t)__builtin_clz(subtree);
}

static bool is_hub(const fg_passing *passing, uint32_t node) {
    return fg_degree(passing, node) > FG_FEW_MESSAGES;
}

static struct fg_hub new_hub(const fg_passing *passing, uint32_t node) {
    const uint32_t blocks = (fg_degree(passing, node) - 1) / BLOCK + 1;
    const size_t width = passing->algebra->width(passing->network->sizes[node]);
    return (struct fg_hub){
        .edges = passing->edges_at.items + passing->edges_at.first[node],
        .node = node,
        .degree = fg_degree(passing, node),
        .block_count = blocks,
        .size = passing->network->sizes[node],
        .width = width,
        .inside = fg_arena_take(passing->arena, 2 * (size_t)blocks, width * sizeof(double)),
        .outside = fg_arena_take(passing->arena, depth_of(2 * blocks) + 1, width * sizeof(double)),
    };
}

fg_status fg_cavities_open(fg_passing *passing) {
    const uint32_t nodes = passing->network->node_count;
    size_t hubs = 0;
    for (uint32_t node = 0; node < nodes; node++) {
        hubs += is_hub(passing, node);
    }
    passing->hubs = FG_TAKE(passing->arena, struct fg_hub, hubs);
    passing->hub_of = FG_TAKE(passing->arena, uint32_t, hubs > 0 ? nodes : 0);
    FG_TRY(passing->arena->status);
    for (uint32_t node = 0; passing->hub_count < hubs; node++) {
        if (is_hub(passing, node)) {
            passing->hub_of[node] = passing->hub_count;
            passing->hubs[passing->hub_count++] = new_hub(passing, node);
        }
    }
    return passing->arena->status;
}

void fg_cavities_forget(fg_passing *passing) {
    for (uint32_t i = 0; i < passing->hub_count; i++) {
        passing->hubs[i].cursor = NOWHERE;
    }
}

void fg_passing_tilt(fg_passing *passing, uint32_t node, const double *tilt) {
    passing->tilted = node;
    passing->tilt = tilt;
    fg_cavities_forget(passing);
}

void fg_passing_start_product(const fg_passing *passing, uint32_t node, double *product) {
    const size_t size = passing->network->sizes[node];
    if (passing->tilt && node == passing->tilted) {
        memcpy(product, passing->tilt, passing->algebra->width(size) * sizeof *product);
    } else {
        passing->algebra->flatten(size, product);
    }
}

static bool multiply_all(const fg_passing *passing, size_t size, const double *const *messages,
                         size_t count, double *product) {
    const fg_message_algebra *algebra = passing->algebra;
    if (count == 0) {
        algebra->flatten(size, product);
        return true;
    }
    if (algebra->multiply_few(size, messages, count, product)) {
        return true;
    }
    memcpy(product, messages[0], algebra->width(size) * sizeof *product);
    bool possible = true;
    for (size_t i = 1; i < count && possible; i++) {
        possible = algebra->multiply(passing->self, size, product, messages[i], product, NULL);
    }
    return possible;
}

/* Lists the messages on some edges, but for one edge's, and returns how many that makes. */
static size_t list_messages(const fg_passing *passing, const uint32_t *edges, size_t count,
                            uint32_t but, const double **messages) {
    size_t listed = 0;
    for (size_t i = 0; i < count; i++) {
        if (edges[i] != but) {
            messages[listed++] = fg_message_on(passing, edges[i]);
        }
    }
    return listed;
}

static bool multiply_block(const fg_passing *passing, const struct fg_hub *hub, uint32_t subtree,
                           uint32_t but, double *product) {
    const size_t first = (size_t)(subtree - hub->block_count) * BLOCK;
    const double *messages[BLOCK];
    const size_t count = list_messages(passing, hub->edges + first,
                                       fg_min_size(BLOCK, hub->degree - first), but, messages);
    return multiply_all(passing, hub->size, messages, count, product);
}

static double *inside(const struct fg_hub *hub, uint32_t subtree) {
    return hub->inside + subtree * hub->width;
}

static double *outside(const struct fg_hub *hub, uint32_t subtree) {
    return hub->outside + depth_of(subtree) * hub->width;
}

static bool mend_inside(const fg_passing *passing, const struct fg_hub *hub, uint32_t subtree) {
    if (subtree >= hub->block_count) {
        return multiply_block(passing, hub, subtree, passing->edge_count, inside(hub, subtree));
    }
    return passing->algebra->multiply(passing->self, hub->size, inside(hub, 2 * subtree),
                                      inside(hub, 2 * subtree + 1), inside(hub, subtree), NULL);
}

static bool mend_outside(const fg_passing *passing, const struct fg_hub *hub, uint32_t subtree) {
    return passing->algebra->multiply(passing->self, hub->size, outside(hub, subtree / 2),
                                      inside(hub, subtree ^ 1), outside(hub, subtree), NULL);
}

static bool move_cursor(const fg_passing *passing, struct fg_hub *hub, uint32_t to) {
    bool possible = true;
    uint32_t common = to; /* becomes the least subtree that holds both places */
    if (hub->cursor == NOWHERE) {
        common = ROOT;
        fg_passing_start_product(passing, hub->node, outside(hub, ROOT));
        for (uint32_t subtree = 2 * hub->block_count - 1; subtree > ROOT; subtree--) {
            possible = possible && mend_inside(passing, hub, subtree);
        }
    }
    for (uint32_t left = hub->cursor; left != NOWHERE && left != common;) {
        if (left > common) {
            possible = possible && mend_inside(passing, hub, left);
            left /= 2;
        } else {
            common /= 2;
        }
    }
    for (uint32_t below = depth_of(to) - depth_of(common); below-- > 0;) {
        possible = possible && mend_outside(passing, hub, to >> below);
    }
    hub->cursor = possible ? to : NOWHERE;
    return possible;
}

/* The subtree that is an edge's block. It is most often the cursor, or next to that. */
static uint32_t find_block(const struct fg_hub *hub, uint32_t edge) {
    size_t first = 0;
    size_t end = hub->block_count;
    if (hub->cursor != NOWHERE) {
        const size_t at = hub->cursor - hub->block_count;
        first = at > 0 && hub->edges[(at - 1) * BLOCK] <= edge ? at - 1 : first;
        end = at + 2 < end && edge < hub->edges[(at + 2) * BLOCK] ? at + 2 : end;
    }
    for (size_t count = end - first; count > 1; count -= count / 2) {
        first += hub->edges[(first + count / 2) * BLOCK] <= edge ? count / 2 : 0;
    }
    return hub->block_count + (uint32_t)first;
}

static bool hub_cavity(const fg_passing *passing, struct fg_hub *hub, uint32_t edge,
                       double *cavity) {
    const uint32_t block = find_block(hub, edge);
    return move_cursor(passing, hub, block) && multiply_block(passing, hub, block, edge, cavity) &&
           passing->algebra->multiply(passing->self, hub->size, cavity, outside(hub, block), cavity,
                                      NULL);
}

bool fg_cavity(fg_passing *passing, uint32_t edge, double *cavity) {
    const uint32_t node = passing->network->edge_node[edge];
    if (is_hub(passing, node)) {
        return hub_cavity(passing, &passing->hubs[passing->hub_of[node]], edge, cavity);
    }
    const double *others[FG_FEW_MESSAGES];
    size_t count = 0;
    if (passing->tilt && node == passing->tilted) {
        others[count++] = passing->tilt;
    }
    count += list_messages(passing, passing->edges_at.items + passing->edges_at.first[node],
                           fg_degree(passing, node), edge, others + count);
    return multiply_all(passing, passing->network->sizes[node], others, count, cavity);
}

FG_INLINE void fetch_place(const fg_passing *passing, uint32_t node) {
    __builtin_prefetch(&passing->edges_at.first[node]);
    __builtin_prefetch(&passing->network->sizes[node]);
    __builtin_prefetch(&passing->hub_of[passing->hub_count > 0 ? node : 0]);
}

FG_INLINE void fetch_edges(const fg_passing *passing, uint32_t node) {
    __builtin_prefetch(&passing->edges_at.items[passing->edges_at.first[node]]);
    __builtin_prefetch(&passing->edges_at.items[passing->edges_at.first[node + 1] - 1]);
    if (is_hub(passing, node)) {
        __builtin_prefetch(&passing->hubs[passing->hub_of[node]]);
    }
}

/* A large hub is left out: it would use few of its messages. */
FG_INLINE void fetch_messages(const fg_passing *passing, uint32_t node) {
    enum { MOST_FETCHED = 4 * BLOCK };
    if (fg_degree(passing, node) > MOST_FETCHED) {
        return;
    }
    for (uint32_t i = passing->edges_at.first[node]; i < passing->edges_at.first[node + 1]; i++) {
        const uint32_t edge = passing->edges_at.items[i];
        __builtin_prefetch(fg_message_on(passing, edge));
        __builtin_prefetch(fg_message_on(passing, edge + 1) - 1);
    }
    if (is_hub(passing, node)) {
        const struct fg_hub *hub = &passing->hubs[passing->hub_of[node]];
        __builtin_prefetch(inside(hub, 2 * ROOT));
        __builtin_prefetch(inside(hub, 2 * ROOT + 1));
        __builtin_prefetch(outside(hub, ROOT));
    }
}

void fg_cavities_fetch(const fg_passing *passing, uint32_t soon, uint32_t later, uint32_t last) {
    const uint32_t *first_edge = passing->network->first_edge;
    const uint32_t *nodes = passing->network->edge_node;
    for (uint32_t edge = first_edge[last]; edge < first_edge[last + 1]; edge++) {
        fetch_place(passing, nodes[edge]);
    }
    for (uint32_t edge = first_edge[later]; edge < first_edge[later + 1]; edge++) {
        fetch_edges(passing, nodes[edge]);
    }
    for (uint32_t edge = first_edge[soon]; edge < first_edge[soon + 1]; edge++) {
        fetch_messages(passing, nodes[edge]);
    }
}

void fg_cavities_fetch_node(const fg_passing *passing, uint32_t node) {
    if (passing->scattered && node < passing->network->node_count) {
        fetch_messages(passing, node);
    }
}
