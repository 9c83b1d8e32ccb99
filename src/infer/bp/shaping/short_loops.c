/* The loops of two to four links, and their gains (features.h).
 *
 * Each loop is found once, from its lowest node. List the paths of one link or two that lead from
 * there through higher nodes: any two that end at the same node, and have no link in common, make
 * a loop. One of four links is made so at the opposite node alone, and a shorter one at its highest
 * node alone. */
#include <math.h>

#include "infer/bp/shaping/features.h"
#include "math/dense.h"

enum {
    LONGEST_LOOP = 4,
    MOST_LINKS = 12, /* at a node that is searched through; the work grows with the cube of this */
    MOST_PATHS = MOST_LINKS * MOST_LINKS,
};

#define NONE UINT32_MAX

/* Edges stand for steps along links, each to the node that it is at. */
typedef struct {
    uint32_t first, second; /* the second may be NONE */
    uint32_t end;           /* node */
    uint32_t rival;         /* the path before it with the same end, or NONE */
} path;

typedef struct {
    const fg_edge_survey *survey;
    const uint32_t *edge_node;
    fg_buckets steps_from; /* by node: to others that are searched through */
    uint32_t *last_path;   /* by node: that ends there, or NONE */
    double *products[2];
    path paths[MOST_PATHS];
    uint32_t path_count;
    size_t loop_count; /* from the present node */
} search;

/* The trace of a b, where a is rows x columns. */
static double trace_of_product(size_t rows, size_t columns, const double *a, const double *b) {
    double trace = 0;
    for (size_t i = 0; i < rows; i++) {
        for (size_t j = 0; j < columns; j++) {
            trace += a[i * columns + j] * b[j * rows + i];
        }
    }
    return trace;
}

void fg_find_strengths(const fg_edge_survey *survey) {
    const fg_component *component = survey->component;
    const fg_network *network = component->network;
    for (uint32_t term = 0; term < network->term_count; term++) {
        const uint32_t edge = network->first_edge[term];
        if (survey->transfers[edge]) {
            survey->strength[edge] = survey->strength[edge + 1] =
                trace_of_product(fg_freedom_at(component, edge), fg_freedom_at(component, edge + 1),
                                 survey->transfers[edge], survey->transfers[edge + 1]);
        }
    }
}

static double scalar_gain(double *const *transfers, const uint32_t *steps, int length) {
    double gain = 1;
    for (int i = 0; i < length; i++) {
        gain *= *transfers[steps[i]];
    }
    return gain;
}

static double matrix_gain(const search *self, const uint32_t *steps, int length) {
    const fg_component *component = self->survey->component;
    double *const *transfers = self->survey->transfers;
    const size_t start = fg_freedom_at(component, steps[length - 1]);
    size_t behind = fg_freedom_at(component, steps[0]);
    const double *product = transfers[steps[0]];
    for (int i = 1; i < length - 1; i++) {
        const size_t ahead = fg_freedom_at(component, steps[i]);
        double *next = self->products[i % 2];
        fg_set_product(ahead, start, behind, transfers[steps[i]], FG_AS_IS, product, FG_AS_IS,
                       next);
        product = next;
        behind = ahead;
    }
    return trace_of_product(start, behind, transfers[steps[length - 1]], product);
}

/* Out along one path, and back along the other. */
static void add_loop(search *self, const path *out, const path *back) {
    const fg_edge_survey *survey = self->survey;
    uint32_t steps[LONGEST_LOOP] = {out->first, out->second};
    int length = out->second == NONE ? 1 : 2;
    if (back->second != NONE) {
        steps[length++] = fg_opposite(survey, back->second);
    }
    steps[length++] = fg_opposite(survey, back->first);
    const double gain = survey->is_scalar ? scalar_gain(survey->transfers, steps, length)
                                          : matrix_gain(self, steps, length);
    for (int i = 0; i < length; i++) {
        survey->loops[steps[i]] += gain;
        survey->absolute[steps[i]] += fabs(gain);
        survey->squared[steps[i]] += gain * gain;
    }
    self->loop_count++;
}

static uint32_t middle_of(const search *self, const path *it) {
    return it->second == NONE ? NONE : self->edge_node[it->first];
}

static bool make_a_loop(const search *self, const path *a, const path *b) {
    const uint32_t one = middle_of(self, a);
    const uint32_t other = middle_of(self, b);
    if (one != NONE && other != NONE) {
        return one != other;
    }
    return one == other || (one == NONE ? other : one) < a->end;
}

static void add_path(search *self, uint32_t first, uint32_t second) {
    const uint32_t end = self->edge_node[second == NONE ? first : second];
    path *added = &self->paths[self->path_count];
    *added = (path){first, second, end, self->last_path[end]};
    self->last_path[end] = self->path_count++;
    for (uint32_t rival = added->rival; rival != NONE; rival = self->paths[rival].rival) {
        if (make_a_loop(self, added, &self->paths[rival])) {
            add_loop(self, added, &self->paths[rival]);
            add_loop(self, &self->paths[rival], added);
        }
    }
}

/* Adds each path that is `first`, unless that is NONE, and then a step from `node`. */
static void step_from(search *self, uint32_t home, uint32_t first, uint32_t node) {
    for (uint32_t i = self->steps_from.first[node]; i < self->steps_from.first[node + 1]; i++) {
        const uint32_t step = self->steps_from.items[i];
        if (self->edge_node[step] > home) {
            add_path(self, first == NONE ? step : first, first == NONE ? NONE : step);
        }
    }
}

static void search_from(search *self, uint32_t home) {
    self->path_count = 0;
    self->loop_count = 0;
    step_from(self, home, NONE, home);
    for (uint32_t i = 0, short_paths = self->path_count; i < short_paths; i++) {
        step_from(self, home, self->paths[i].first, self->paths[i].end);
    }
    for (uint32_t i = 0; i < self->path_count; i++) {
        self->last_path[self->paths[i].end] = NONE;
    }
}

static fg_status list_steps(search *self, fg_arena *arena) {
    const fg_edge_survey *survey = self->survey;
    const fg_network *network = survey->component->network;
    const uint32_t edges = network->first_edge[network->term_count];
    uint32_t *links = FG_ZEROS(arena, uint32_t, network->node_count);
    uint32_t *origin = FG_TAKE(arena, uint32_t, edges);
    FG_TRY(arena->status);
    for (uint32_t edge = 0; edge < edges; edge++) {
        links[self->edge_node[edge]] += survey->transfers[edge] != NULL;
    }
    for (uint32_t edge = 0; edge < edges; edge++) {
        const uint32_t from =
            survey->transfers[edge] ? self->edge_node[fg_opposite(survey, edge)] : NONE;
        const bool searched =
            from != NONE && links[from] <= MOST_LINKS && links[self->edge_node[edge]] <= MOST_LINKS;
        origin[edge] = searched ? from : NONE;
    }
    return fg_buckets_fill(arena, origin, edges, network->node_count, &self->steps_from);
}

fg_status fg_find_short_loops(const fg_edge_survey *survey, fg_arena *arena) {
    const fg_network *network = survey->component->network;
    const size_t most = survey->most_freedom;
    search self = {
        .survey = survey,
        .edge_node = network->edge_node,
        .last_path = FG_TAKE(arena, uint32_t, network->node_count),
        .products = {fg_arena_take(arena, most, most * sizeof(double)),
                     fg_arena_take(arena, most, most * sizeof(double))},
    };
    FG_TRY(arena->status);
    FG_TRY(list_steps(&self, arena));
    for (uint32_t node = 0; node < network->node_count; node++) {
        self.last_path[node] = NONE;
    }
    const double work_per_loop = 20 + (double)(most * most * most);
    for (uint32_t home = 0; home < network->node_count; home++) {
        search_from(&self, home);
        FG_TRY(fg_spend(survey->component->problem->context,
                        10.0 * self.path_count + work_per_loop * (double)self.loop_count));
    }
    return FG_OK;
}
