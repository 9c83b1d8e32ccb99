/* The product of all the messages at a node but one.
 *
 * With few edges it is multiplied out each time. A hub keeps a binary tree over its edges, with the
 * product inside each subtree, and a cursor at one edge, with the product outside each subtree that
 * holds it. Moving the cursor mends the subtrees that it leaves and enters, and no others. That is
 * O(log degree) products, and O(1) on average when the edges are visited in order. */
#include <string.h>

#include "infer/bp/passing.h"

#define NOWHERE UINT32_MAX

/* The subtree (level, index) holds the edges from index << level on; level 0 is the messages. */
struct fg_hub {
    const uint32_t *edges;
    uint32_t degree;
    uint32_t cursor; /* NOWHERE if none of the products can be trusted */
    int height;
    size_t size, width;
    double *inside;  /* by the first edge of the subtree's right half */
    double *outside; /* by level */
};

static int bit_length(uint32_t bits) {
    return bits ? 32 - __builtin_clz(bits) : 0;
}

fg_status fg_cavities_open(fg_passing *passing) {
    fg_arena *arena = passing->arena;
    const uint32_t *first = passing->edges_at.first;
    for (uint32_t node = 0; node < passing->network->node_count; node++) {
        const uint32_t degree = first[node + 1] - first[node];
        if (degree <= FG_FEW_MESSAGES) {
            continue;
        }
        if (!passing->hubs) {
            passing->hubs = FG_ZEROS(arena, struct fg_hub *, passing->network->node_count);
            passing->edge_place = FG_TAKE(arena, uint32_t, passing->edge_count);
        }
        const size_t size = passing->network->sizes[node];
        const size_t width = passing->algebra->width(size);
        const int height = bit_length(degree - 1);
        const struct fg_hub hub = {
            .edges = passing->edges_at.items + first[node],
            .degree = degree,
            .cursor = NOWHERE,
            .height = height,
            .size = size,
            .width = width,
            .inside = fg_arena_take(arena, degree, width * sizeof(double)),
            .outside = fg_arena_take(arena, (size_t)height + 1, width * sizeof(double)),
        };
        struct fg_hub *kept = fg_arena_copy(arena, &hub, 1, sizeof hub);
        FG_TRY(arena->status);
        passing->hubs[node] = kept;
        for (uint32_t place = 0; place < degree; place++) {
            passing->edge_place[hub.edges[place]] = place;
        }
    }
    return FG_OK;
}

void fg_cavities_forget(fg_passing *passing) {
    for (uint32_t node = 0; passing->hubs && node < passing->network->node_count; node++) {
        if (passing->hubs[node]) {
            passing->hubs[node]->cursor = NOWHERE;
        }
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

static size_t middle_of(int level, size_t index) {
    return (2 * index + 1) << (level - 1);
}

/* A subtree whose right half is empty is its left half. */
static double *inside(const fg_passing *passing, const struct fg_hub *hub, int level,
                      size_t index) {
    for (; level > 0; level--, index *= 2) {
        if (middle_of(level, index) < hub->degree) {
            return hub->inside + middle_of(level, index) * hub->width;
        }
    }
    return fg_message_on(passing, hub->edges[index]);
}

static bool mend_inside(const fg_passing *passing, struct fg_hub *hub, int level, size_t index) {
    return middle_of(level, index) >= hub->degree ||
           passing->algebra->multiply(passing->self, hub->size,
                                      inside(passing, hub, level - 1, 2 * index),
                                      inside(passing, hub, level - 1, 2 * index + 1),
                                      inside(passing, hub, level, index), NULL);
}

static bool mend_outside(const fg_passing *passing, struct fg_hub *hub, int level, size_t index) {
    double *outside = hub->outside + (size_t)level * hub->width;
    const size_t sibling = index ^ 1;
    if (sibling << level >= hub->degree) {
        memcpy(outside, outside + hub->width, hub->width * sizeof *outside);
        return true;
    }
    return passing->algebra->multiply(passing->self, hub->size, outside + hub->width,
                                      inside(passing, hub, level, sibling), outside, NULL);
}

static bool move_cursor(const fg_passing *passing, struct fg_hub *hub, uint32_t to) {
    bool possible = true;
    int common = hub->height; /* the level of the least subtree that holds both places */
    if (hub->cursor == NOWHERE) {
        fg_passing_start_product(passing, passing->network->edge_node[hub->edges[0]],
                                 hub->outside + (size_t)common * hub->width);
        for (int level = 1; level < common; level++) {
            for (size_t index = 0; index << level < hub->degree; index++) {
                possible = possible && mend_inside(passing, hub, level, index);
            }
        }
    } else {
        common = bit_length(hub->cursor ^ to);
        for (int level = 1; level < common; level++) {
            possible = possible && mend_inside(passing, hub, level, hub->cursor >> level);
        }
    }
    for (int level = common - 1; level >= 0; level--) {
        possible = possible && mend_outside(passing, hub, level, to >> level);
    }
    hub->cursor = possible ? to : NOWHERE;
    return possible;
}

static bool hub_cavity(const fg_passing *passing, struct fg_hub *hub, uint32_t edge,
                       double *cavity) {
    const bool possible = move_cursor(passing, hub, passing->edge_place[edge]);
    memcpy(cavity, hub->outside, hub->width * sizeof *cavity);
    return possible;
}

static bool multiply_all(const fg_passing *passing, size_t size, const double *const *messages,
                         size_t count, double *product) {
    const fg_algebra *algebra = passing->algebra;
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

bool fg_cavity(fg_passing *passing, uint32_t edge, double *cavity) {
    const uint32_t node = passing->network->edge_node[edge];
    if (passing->hubs && passing->hubs[node]) {
        return hub_cavity(passing, passing->hubs[node], edge, cavity);
    }
    const double *others[FG_FEW_MESSAGES];
    size_t count = 0;
    if (passing->tilt && node == passing->tilted) {
        others[count++] = passing->tilt;
    }
    for (uint32_t i = passing->edges_at.first[node]; i < passing->edges_at.first[node + 1]; i++) {
        if (passing->edges_at.items[i] != edge) {
            others[count++] = fg_message_on(passing, passing->edges_at.items[i]);
        }
    }
    return multiply_all(passing, passing->network->sizes[node], others, count, cavity);
}
