#include "infer/gaussian/partial_sums.h"

#include "base/memory.h"
#include "math/dense.h"

enum {
    FEWEST_NODES = 32, /* in a long term */
    NODES_PER_ROW = 8, /* at least, for each long row that a node is in: else the block is dense */
    LEAST_FILL = 8,    /* pairs of nodes that long terms join, for each edge of the network */
    WORK_PER_EDGE = 10,
};

/* A term that is cut: its rows, and its posterior as the parts hand it in. */
typedef struct {
    size_t width;
    fg_equations equations;
    double *multiplier, *complement, *mean, *cross;
    size_t parts_waiting;
} long_sum;

/* A term of the cut network. Its columns are a node of the whole's, then s before, then s after. */
typedef struct {
    long_sum *sum; /* NULL if it is a whole term */
    uint32_t whole;
    uint32_t first_column, end_column;
} part;

struct fg_partial_sums {
    const fg_component *component;
    fg_network network;
    part *parts;
    fg_source_of_rows source; /* of the whole terms */
    const fg_sink *sink;
};

/* Cutting */

static size_t edges_of(const fg_network *network, uint32_t term) {
    return network->first_edge[term + 1] - network->first_edge[term];
}

static uint32_t height_of(const fg_component *component, uint32_t term) {
    return (uint32_t)fg_plate_of(component, term)->form.height;
}

/* Hard rows slow the whole system, so the long terms have to be a good share of it. */
static bool long_terms_matter(const fg_network *network) {
    double pairs = 0;
    for (uint32_t term = 0; term < network->term_count; term++) {
        const size_t edges = edges_of(network, term);
        pairs += edges >= FEWEST_NODES ? (double)edges * (double)edges : 0;
    }
    return pairs > LEAST_FILL * (double)network->first_edge[network->term_count];
}

/* Marks the terms to cut, and returns how many partial sums that takes. */
static size_t choose_terms(const fg_component *component, size_t *rows_on, bool *is_cut) {
    const fg_network *network = component->network;
    const uint32_t *first = network->first_edge;
    for (uint32_t term = 0; term < network->term_count; term++) {
        const size_t rows = edges_of(network, term) < FEWEST_NODES ? 0 : height_of(component, term);
        for (uint32_t edge = first[term]; edge < first[term + 1]; edge++) {
            rows_on[network->edge_node[edge]] += rows;
        }
    }
    size_t added = 0;
    for (uint32_t term = 0; term < network->term_count; term++) {
        const size_t edges = edges_of(network, term);
        is_cut[term] = edges >= FEWEST_NODES;
        for (uint32_t edge = first[term]; is_cut[term] && edge < first[term + 1]; edge++) {
            is_cut[term] = NODES_PER_ROW * rows_on[network->edge_node[edge]] <= edges;
        }
        added += is_cut[term] ? edges - 1 : 0;
    }
    return added;
}

/* The cut network, as it grows. */
typedef struct {
    fg_partial_sums *sums;
    uint32_t *sizes, *first_edge, *edge_node;
} builder;

static void add_parts(const builder *b, uint32_t term, long_sum *sum) {
    const fg_network *outer = b->sums->component->network;
    fg_network *network = &b->sums->network;
    const uint32_t end = outer->first_edge[term + 1];
    uint32_t column = 0;
    for (uint32_t from = outer->first_edge[term]; from < end;) {
        uint32_t edge = b->first_edge[network->term_count];
        const uint32_t first_column = column;
        for (const uint32_t stop = sum ? from + 1 : end; from < stop; from++) {
            b->edge_node[edge++] = outer->edge_node[from];
            column += outer->sizes[outer->edge_node[from]];
        }
        if (first_column > 0) {
            b->edge_node[edge++] = network->node_count - 1;
        }
        if (from < end) {
            b->sizes[network->node_count] = height_of(b->sums->component, term);
            b->edge_node[edge++] = network->node_count++;
        }
        b->sums->parts[network->term_count++] = (part){sum, term, first_column, column};
        b->first_edge[network->term_count] = edge;
    }
    if (sum) {
        *sum = (long_sum){.width = column, .parts_waiting = edges_of(outer, term)};
    }
}

static fg_status build(const fg_component *component, const bool *is_cut, size_t added,
                       fg_arena *arena, fg_partial_sums **sums) {
    const fg_network *outer = component->network;
    const builder b = {FG_TAKE(arena, fg_partial_sums, 1),
                       FG_TAKE(arena, uint32_t, outer->node_count + added),
                       FG_ZEROS(arena, uint32_t, outer->term_count + added + 1),
                       FG_TAKE(arena, uint32_t, outer->first_edge[outer->term_count] + 2 * added)};
    part *parts = FG_TAKE(arena, part, outer->term_count + added);
    FG_TRY(arena->status);
    memcpy(b.sizes, outer->sizes, outer->node_count * sizeof *b.sizes);
    *b.sums = (fg_partial_sums){.component = component,
                                .network = {.node_count = outer->node_count,
                                            .sizes = b.sizes,
                                            .first_edge = b.first_edge,
                                            .edge_node = b.edge_node},
                                .parts = parts};
    for (uint32_t term = 0; term < outer->term_count; term++) {
        long_sum *sum = is_cut[term] ? FG_TAKE(arena, long_sum, 1) : NULL;
        FG_TRY(arena->status);
        add_parts(&b, term, sum);
    }
    *sums = b.sums;
    return FG_OK;
}

fg_status fg_cut_long_sums(const fg_component *component, fg_arena *arena, fg_partial_sums **sums,
                           const fg_network **network) {
    const fg_network *outer = *network = component->network;
    *sums = NULL;
    if (!long_terms_matter(outer)) {
        return FG_OK;
    }
    const double edges = outer->first_edge[outer->term_count];
    FG_TRY(fg_spend(component->problem->context, WORK_PER_EDGE * edges));
    size_t *rows_on = FG_ZEROS(arena, size_t, outer->node_count);
    bool *is_cut = FG_TAKE(arena, bool, outer->term_count);
    FG_TRY(arena->status);
    const size_t added = choose_terms(component, rows_on, is_cut);
    if (added > 0) {
        FG_TRY(build(component, is_cut, added, arena, sums));
        *network = &(*sums)->network;
    }
    return FG_OK;
}

/* Reading */

static size_t width_of(const part *p) {
    const size_t partial_sums = (p->first_column > 0) + (p->end_column < p->sum->width);
    return p->end_column - p->first_column + partial_sums * p->sum->equations.height;
}

static void read_part(void *user, uint32_t term, fg_equations *equations) {
    const fg_partial_sums *sums = user;
    const part *p = &sums->parts[term];
    if (!p->sum) {
        sums->source.read(sums->source.user, p->whole, equations);
        return;
    }
    const fg_equations *whole = &p->sum->equations;
    const size_t height = whole->height;
    const size_t own = p->end_column - p->first_column;
    const size_t width = width_of(p);
    const bool is_last = p->end_column == p->sum->width;
    for (size_t i = 0; i < height; i++) {
        double *row = equations->matrix + i * width;
        memcpy(row, whole->matrix + i * p->sum->width + p->first_column, own * sizeof *row);
        fg_fill(width - own, 0, row + own);
        if (p->first_column > 0) {
            row[own + i] = 1;
        }
        if (!is_last) {
            row[width - height + i] = -1;
        }
        equations->offset[i] = is_last ? whole->offset[i] : 0;
        equations->offset_size[i] = is_last ? whole->offset_size[i] : 0;
    }
    equations->height = height;
    equations->hard = is_last ? whole->hard : height;
    equations->transform = is_last ? whole->transform : NULL;
}

static fg_status read_sum(const fg_partial_sums *sums, uint32_t term, fg_arena *arena,
                          long_sum *sum) {
    const size_t height = height_of(sums->component, term);
    const size_t entries = height * sum->width;
    FG_TRY(fg_spend(sums->component->problem->context, WORK_PER_EDGE * (double)entries));
    sum->equations = (fg_equations){.matrix = FG_TAKE(arena, double, entries),
                                    .offset = FG_TAKE(arena, double, height),
                                    .offset_size = FG_ZEROS(arena, double, height)};
    sum->multiplier = FG_TAKE(arena, double, height);
    sum->complement = FG_TAKE(arena, double, height *height);
    sum->mean = FG_TAKE(arena, double, sum->width);
    sum->cross = FG_TAKE(arena, double, entries);
    FG_TRY(arena->status);
    sums->source.read(sums->source.user, term, &sum->equations);
    return FG_OK;
}

fg_status fg_read_long_sums(fg_partial_sums *sums, fg_arena *arena, fg_source_of_rows *source) {
    sums->source = *source;
    *source = (fg_source_of_rows){read_part, sums, source->tallest, true};
    for (const part *p = sums->parts; p < sums->parts + sums->network.term_count; p++) {
        FG_TRY(p->sum && p->first_column == 0 ? read_sum(sums, p->whole, arena, p->sum) : FG_OK);
    }
    return FG_OK;
}

/* Solving */

static bool is_own_node(const fg_partial_sums *sums, uint32_t node) {
    return node < sums->component->network->node_count;
}

static bool wants_node(void *user, uint32_t node) {
    const fg_partial_sums *sums = user;
    return is_own_node(sums, node) && sums->sink->wants_node(sums->sink->user, node);
}

static void give_node(void *user, uint32_t node, const double *mean, const double *cov,
                      size_t stride) {
    const fg_partial_sums *sums = user;
    if (is_own_node(sums, node)) {
        sums->sink->node(sums->sink->user, node, mean, cov, stride);
    }
}

static bool wants_part(void *user, uint32_t term) {
    const fg_partial_sums *sums = user;
    return sums->sink->wants_term(sums->sink->user, sums->parts[term].whole);
}

static void gather(const part *p, const fg_linear_posterior *posterior) {
    const long_sum *sum = p->sum;
    const size_t height = sum->equations.height;
    const size_t bytes = (p->end_column - p->first_column) * sizeof(double);
    memcpy(sum->mean + p->first_column, posterior->mean, bytes);
    for (size_t i = 0; i < height; i++) {
        memcpy(sum->cross + i * sum->width + p->first_column, posterior->cross + i * width_of(p),
               bytes);
    }
    if (p->end_column == sum->width) {
        memcpy(sum->multiplier, posterior->multiplier, height * sizeof(double));
        memcpy(sum->complement, posterior->complement, height * height * sizeof(double));
    }
}

static void give_part(void *user, uint32_t term, const fg_linear_posterior *posterior,
                      const double *cov) {
    const fg_partial_sums *sums = user;
    const part *p = &sums->parts[term];
    long_sum *sum = p->sum;
    if (!sum) {
        sums->sink->term(sums->sink->user, p->whole, posterior, cov);
        return;
    }
    gather(p, posterior);
    if (--sum->parts_waiting == 0) {
        const fg_linear_posterior whole = {sum->multiplier, sum->complement, sum->mean, sum->cross};
        sums->sink->term(sums->sink->user, p->whole, &whole, NULL);
    }
}

static void give_draw(void *user, size_t index, const double *values) {
    const fg_partial_sums *sums = user;
    sums->sink->draw(sums->sink->user, index, values);
}

static uint32_t whole_of(const fg_partial_sums *sums, uint32_t term) {
    return term == FG_NOTHING ? FG_NOTHING : sums->parts[term].whole;
}

fg_status fg_solve_partial_sums(fg_partial_sums *sums, fg_sparse *system, const fg_sink *sink,
                                fg_solution *solution) {
    fg_sink relay = *sink;
    sums->sink = sink;
    relay.user = sums;
    relay.wants_node = wants_node;
    relay.node = sink->node ? give_node : NULL;
    relay.wants_term = wants_part;
    relay.term = sink->term ? give_part : NULL;
    relay.draw = sink->draw ? give_draw : NULL;
    FG_TRY(fg_sparse_solve(system, &relay, solution));
    solution->redundant_term = whole_of(sums, solution->redundant_term);
    solution->impossible_term = whole_of(sums, solution->impossible_term);
    if (solution->flat_node != FG_NOTHING && !is_own_node(sums, solution->flat_node)) {
        solution->flat_node = 0; /* a partial sum alone is loose only if it has overflowed */
    }
    return FG_OK;
}
