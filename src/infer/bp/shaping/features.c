#include "infer/bp/shaping/features.h"

#include "base/memory.h"
#include "infer/bp/shaping/algebra.h"

/* Nodes are numbered so that each is next to an earlier one, and otherwise as they were given,
 * which keeps a sweep's reads close together. A scan takes those that are next to a numbered node,
 * each followed, breadth first, by any that it reaches and that the scan had to pass over. */
typedef struct {
    const fg_edge_survey *survey;
    fg_buckets edges_at; /* by node */
    bool *reached;       /* by node */
    bool *crossed;       /* by term */
    uint32_t *order;     /* of the nodes */
    uint32_t count, scanned;
} numbering;

static void explore(numbering *self, uint32_t from) {
    const fg_network *network = self->survey->component->network;
    for (uint32_t i = self->edges_at.first[from]; i < self->edges_at.first[from + 1]; i++) {
        const uint32_t term = self->survey->edge_term[self->edges_at.items[i]];
        for (uint32_t k = 0; !self->crossed[term] && k < fg_arity(network, term); k++) {
            const uint32_t node = network->edge_node[network->first_edge[term] + k];
            if (!self->reached[node] && node < self->scanned) {
                self->order[self->count++] = node;
            }
            self->reached[node] = true;
        }
        self->crossed[term] = true;
    }
}

static fg_status find_places(fg_edge_survey *survey, fg_arena *arena) {
    const fg_network *network = survey->component->network;
    const uint32_t nodes = network->node_count;
    numbering self = {.survey = survey,
                      .reached = FG_ZEROS(arena, bool, nodes),
                      .crossed = FG_ZEROS(arena, bool, network->term_count),
                      .order = FG_TAKE(arena, uint32_t, nodes)};
    survey->place = FG_TAKE(arena, double, nodes);
    FG_TRY(arena->status);
    FG_TRY(fg_buckets_fill(arena, network->edge_node, network->first_edge[network->term_count],
                           nodes, &self.edges_at));
    self.reached[0] = true;
    for (uint32_t done = 0, root = 0; done < nodes; done++) {
        for (; self.count == done && self.scanned < nodes; self.scanned++) {
            self.order[done] = self.scanned;
            self.count += self.reached[self.scanned];
        }
        for (; self.count == done; root++) { /* another connected part begins */
            self.order[done] = root;
            self.count += !self.reached[root];
            self.reached[root] = true;
        }
        survey->place[self.order[done]] = (done + 1.0) / nodes;
        explore(&self, self.order[done]);
    }
    return FG_OK;
}

static size_t transfer_size(const fg_component *component, uint32_t first_edge) {
    return fg_freedom_at(component, first_edge) * fg_freedom_at(component, first_edge + 1);
}

static fg_status take_transfers(fg_edge_survey *survey, fg_arena *arena) {
    const fg_component *component = survey->component;
    const fg_network *network = component->network;
    size_t total = 0;
    survey->is_scalar = true;
    for (uint32_t term = 0; term < network->term_count; term++) {
        const uint32_t edge = network->first_edge[term];
        if (fg_arity(network, term) == 2) {
            total = fg_add_sizes(total, transfer_size(component, edge));
            survey->is_scalar &= transfer_size(component, edge) == 1;
            survey->most_freedom =
                fg_max_size(survey->most_freedom, fg_max_size(fg_freedom_at(component, edge),
                                                              fg_freedom_at(component, edge + 1)));
        }
    }
    double *numbers = fg_arena_take(arena, total, 2 * sizeof(double));
    survey->transfers = FG_ZEROS(arena, double *, network->first_edge[network->term_count]);
    FG_TRY(arena->status);
    for (uint32_t term = 0; term < network->term_count; term++) {
        const uint32_t edge = network->first_edge[term];
        for (uint32_t end = 0; end < 2 && fg_arity(network, term) == 2; end++) {
            survey->transfers[edge + end] = numbers;
            numbers += transfer_size(component, edge);
        }
    }
    return FG_OK;
}

static fg_status sum_by_node(const fg_network *network, const double *by_edge, fg_arena *arena,
                             double **sums) {
    *sums = FG_ZEROS(arena, double, network->node_count);
    FG_TRY(arena->status);
    for (uint32_t edge = 0; edge < network->first_edge[network->term_count]; edge++) {
        (*sums)[network->edge_node[edge]] += by_edge[edge];
    }
    return FG_OK;
}

static bool any_wanted(const bool *wanted, fg_feature first) {
    bool any = false;
    for (int feature = (int)first; !fg_is_live(feature); feature++) {
        any |= wanted[feature];
    }
    return any;
}

fg_status fg_survey_edges(fg_edge_survey *survey, const bool wanted[FG_FEATURE_COUNT],
                          fg_arena *arena) {
    const fg_network *network = survey->component->network;
    const uint32_t edges = network->first_edge[network->term_count];
    survey->room = FG_TAKE(arena, double, (size_t)FG_MESSAGE_MEAN *FG_EDGES_AT_ONCE);
    FG_TRY(arena->status);
    FG_TRY(fg_spend(survey->component->problem->context, 20.0 * edges));
    FG_TRY(wanted[FG_INWARDNESS] ? find_places(survey, arena) : FG_OK);
    if (any_wanted(wanted, FG_STRENGTH)) {
        survey->certainty = FG_TAKE(arena, double, network->node_count);
        survey->strength = FG_ZEROS(arena, double, edges);
        FG_TRY(take_transfers(survey, arena));
        FG_TRY(fg_shaping_algebra_of(survey->component)->find_transfers(survey, arena));
        fg_find_strengths(survey);
        FG_TRY(sum_by_node(network, survey->strength, arena, &survey->strength_at));
    }
    if (any_wanted(wanted, FG_LOOPS)) {
        survey->loops = FG_ZEROS(arena, double, edges);
        survey->absolute = FG_ZEROS(arena, double, edges);
        survey->squared = FG_ZEROS(arena, double, edges);
        FG_TRY(fg_find_short_loops(survey, arena));
        FG_TRY(sum_by_node(network, survey->loops, arena, &survey->loops_at));
    }
    return FG_OK;
}

/* A number for each edge: one at its node, less one of its own. Either may be NULL, for zero. */
typedef struct {
    const double *by_node, *less;
} quantity;

static inline double value_at(const fg_network *network, quantity it, size_t edge) {
    return (it.by_node ? it.by_node[network->edge_node[edge]] : 0) - (it.less ? it.less[edge] : 0);
}

static const double *ahead(const fg_edge_survey *survey, quantity it, const fg_edge_run *run,
                           double *out) {
    for (size_t i = 0; i < run->count; i++) {
        out[i] = value_at(survey->component->network, it, run->first + i);
    }
    return out;
}

/* `scale` times the mean over the term's other edges. */
static const double *behind(const fg_edge_survey *survey, quantity it, double scale,
                            const fg_edge_run *run, double *out) {
    const fg_network *network = survey->component->network;
    const size_t end = run->first + run->count;
    for (size_t edge = run->first; edge < end;) {
        const uint32_t *edges = &network->first_edge[survey->edge_term[edge]];
        const uint32_t others = edges[1] - edges[0] - 1;
        const double share = others > 1 ? scale / others : scale;
        double sum = 0;
        for (uint32_t each = edges[0]; each < edges[1]; each++) {
            sum += value_at(network, it, each);
        }
        for (; edge < edges[1] && edge < end; edge++) {
            out[edge - run->first] = share * (sum - value_at(network, it, edge));
        }
    }
    return out;
}

static const double *inward(const fg_edge_survey *survey, const fg_edge_run *run, double *out) {
    const quantity place = {survey->place, NULL};
    behind(survey, place, 1, run, out);
    for (size_t i = 0; i < run->count; i++) {
        const bool to_earlier =
            value_at(survey->component->network, place, run->first + i) < out[i];
        out[i] = to_earlier ? out[i] : -out[i];
    }
    return out;
}

const double *fg_read_feature(const fg_edge_survey *survey, fg_feature feature,
                              const fg_edge_run *run) {
    const quantity other_strengths = {survey->strength_at, survey->strength};
    const quantity other_loops = {survey->loops_at, survey->loops};
    const quantity certainty = {survey->certainty, NULL};
    double *out = survey->room + (size_t)feature * FG_EDGES_AT_ONCE;
    switch (feature) {
    case FG_STRENGTH:
        return survey->strength + run->first;
    case FG_STRENGTH_BEHIND:
        return behind(survey, other_strengths, 1, run, out);
    case FG_STRENGTH_AHEAD:
        return ahead(survey, other_strengths, run, out);
    case FG_CERTAINTY_BEHIND:
        return behind(survey, certainty, 1, run, out);
    case FG_CERTAINTY_AHEAD:
        return ahead(survey, certainty, run, out);
    case FG_LOOPS:
        return survey->loops + run->first;
    case FG_LOOPS_BACK:
        return behind(survey, (quantity){NULL, survey->loops}, -1, run, out);
    case FG_LOOPS_ABSOLUTE:
        return survey->absolute + run->first;
    case FG_LOOPS_SQUARED:
        return survey->squared + run->first;
    case FG_LOOPS_BEHIND:
        return behind(survey, other_loops, 1, run, out);
    case FG_LOOPS_AHEAD:
        return ahead(survey, other_loops, run, out);
    default:
        return inward(survey, run, out);
    }
}
