#include "infer/gaussian/augmented.h"

#include <math.h>

#include "base/buckets.h"
#include "math/dense.h"

/* Multipliers that wait for one node are all joined to each other, so only so many may. */
enum { MOST_WAITING = 32 };

/* Rotations take about this many times the work of a Cholesky factorisation. */
static const double most_growth = 30;

static uint32_t hard_rows_of(const fg_augmented *a, uint32_t term) {
    return a->first_hard[term + 1] - a->first_hard[term];
}

/* Counts the hard rows, and sums the soft ones' precisions. */
static fg_status survey_terms(fg_augmented *a) {
    fg_reader *reader = &a->reader;
    for (uint32_t term = 0; term < a->outer->network->term_count; term++) {
        FG_TRY(fg_spend_on_term(a->outer, term));
        fg_reader_read(reader, term);
        fg_reader_add_precisions(reader, a->precisions);
        a->first_hard[term + 1] = a->first_hard[term] + (uint32_t)reader->equations.hard;
    }
    return FG_OK;
}

/* A scale at which the row weighs about as much as the soft ones on its unknowns. Those that have
 * none take their precision from it. */
static double scale_row(fg_augmented *a, const double *row) {
    const fg_reader *reader = &a->reader;
    double variance = 0;
    size_t entries = 0;
    for (size_t j = 0; j < reader->width; j++) {
        const double precision = a->precisions[reader->unknowns[j]];
        variance += precision > 0 ? row[j] * row[j] / precision : 0;
        entries += row[j] != 0;
    }
    variance = variance > 0 ? variance : fg_dot(reader->width, row, row);
    for (size_t j = 0; j < reader->width; j++) {
        double *precision = &a->precisions[reader->unknowns[j]];
        *precision = *precision > 0 ? *precision : row[j] * row[j] / variance;
        a->fixed[reader->unknowns[j]] |= entries == 1 && row[j] != 0;
    }
    return 1 / sqrt(variance);
}

static fg_status scale_rows(fg_augmented *a) {
    for (uint32_t term = 0; term < a->outer->network->term_count; term++) {
        FG_TRY(fg_spend_on_term(a->outer, term));
        const uint32_t hard = hard_rows_of(a, term);
        if (hard > 0) {
            fg_reader_read(&a->reader, term);
            const fg_block rows =
                fg_block_at(fg_reader_whitened(&a->reader), a->reader.equations.height - hard, 0);
            for (uint32_t i = 0; i < hard; i++) {
                a->scales[a->first_hard[term] + i] = scale_row(a, fg_block_row(rows, i));
            }
        }
    }
    return FG_OK;
}

/* The system claims twice the height that it has, so the outer term is read into the upper half of
 * the arrays, and whitened into the lower. */
static void read_term(void *user, uint32_t term, fg_equations *equations) {
    const fg_augmented *a = user;
    const fg_source_of_rows *source = &a->outer->source;
    const size_t hard = hard_rows_of(a, term);
    if (hard == 0) {
        source->read(source->user, term, equations);
        return;
    }
    fg_equations raw = {.matrix = equations->matrix + source->tallest * a->plan->widest_term,
                        .offset = equations->offset + source->tallest,
                        .offset_size = equations->offset_size};
    source->read(source->user, term, &raw);
    const size_t soft = raw.height - hard;
    const size_t width = fg_term_unknowns(a->outer->network, term);
    for (size_t i = 0; i < raw.height; i++) {
        const double scale = i < soft ? 1 : a->scales[a->first_hard[term] + i - soft];
        double *row = equations->matrix + i * (width + hard);
        for (size_t j = 0; j < width + hard; j++) {
            row[j] = j >= width && j - width + soft == i;
        }
        equations->offset[i] = 0;
        for (size_t k = 0; k < raw.height; k++) {
            const double weight = raw.transform ? raw.transform[i * raw.height + k] : i == k;
            if (weight != 0) {
                fg_axpy(width, scale * weight, raw.matrix + k * width, row);
                equations->offset[i] += scale * weight * raw.offset[k];
            }
        }
    }
    equations->height = raw.height;
    equations->transform = NULL;
}

static fg_status extend_network(fg_augmented *a, fg_arena *arena) {
    const fg_network *outer = a->outer->network;
    const size_t most_added = fg_min_size(outer->term_count, a->first_hard[outer->term_count]);
    uint32_t *sizes = FG_TAKE(arena, uint32_t, outer->node_count + most_added);
    uint32_t *first_edge = FG_ZEROS(arena, uint32_t, (size_t)outer->term_count + 1);
    uint32_t *edge_node =
        FG_TAKE(arena, uint32_t, outer->first_edge[outer->term_count] + most_added);
    FG_TRY(arena->status);
    uint32_t count = outer->node_count;
    memcpy(sizes, outer->sizes, count * sizeof *sizes);
    for (uint32_t term = 0, edge = 0; term < outer->term_count; term++) {
        for (uint32_t e = outer->first_edge[term]; e < outer->first_edge[term + 1]; e++) {
            edge_node[edge++] = outer->edge_node[e];
        }
        if (hard_rows_of(a, term) > 0) {
            sizes[count] = hard_rows_of(a, term);
            edge_node[edge++] = count++;
        }
        first_edge[term + 1] = edge;
    }
    a->network = (fg_network){.node_count = count,
                              .term_count = outer->term_count,
                              .sizes = sizes,
                              .first_edge = first_edge,
                              .edge_node = edge_node};
    return FG_OK;
}

/* The step of the last of a term's nodes that is not in too many hard terms, or FG_NOTHING. */
static uint32_t last_step_of(const fg_network *network, uint32_t term, const uint32_t *step_of,
                             const uint32_t *hard_terms) {
    uint32_t end = 0;
    for (uint32_t edge = network->first_edge[term]; edge < network->first_edge[term + 1]; edge++) {
        const uint32_t node = network->edge_node[edge];
        end = hard_terms[node] <= MOST_WAITING && step_of[node] >= end ? step_of[node] + 1 : end;
    }
    return end > 0 ? end - 1 : FG_NOTHING;
}

/* Sorts all the nodes by the step of the outer order at which they go. Some may have none. */
static fg_status sort_nodes(const fg_augmented *a, fg_arena *arena, fg_buckets *sorted) {
    const fg_network *outer = a->outer->network;
    uint32_t *step_of = FG_TAKE(arena, uint32_t, a->network.node_count);
    uint32_t *hard_terms = FG_ZEROS(arena, uint32_t, outer->node_count);
    FG_TRY(arena->status);
    for (uint32_t step = 0; step < outer->node_count; step++) {
        step_of[a->outer->plan->order[step]] = step;
    }
    for (uint32_t term = 0; term < outer->term_count; term++) {
        for (uint32_t edge = outer->first_edge[term]; edge < outer->first_edge[term + 1]; edge++) {
            hard_terms[outer->edge_node[edge]] += hard_rows_of(a, term) > 0;
        }
    }
    for (uint32_t term = 0, node = outer->node_count; term < outer->term_count; term++) {
        if (hard_rows_of(a, term) > 0) {
            step_of[node++] = last_step_of(outer, term, step_of, hard_terms);
        }
    }
    return fg_buckets_fill(arena, step_of, a->network.node_count, outer->node_count, sorted);
}

static fg_status make_system(fg_augmented *a, fg_arena *arena) {
    const fg_sparse *outer = a->outer;
    fg_buckets sorted;
    FG_TRY(extend_network(a, arena));
    FG_TRY(sort_nodes(a, arena, &sorted));
    if (sorted.first[outer->network->node_count] < a->network.node_count) {
        return FG_OK;
    }
    const fg_order order = {sorted.items, outer->plan->updates};
    FG_TRY(fg_plan_in_order(outer->context, &a->network, &order, &a->plan));
    if (fg_sparse_work(a->plan) > most_growth * fg_sparse_work(outer->plan)) {
        return FG_OK;
    }
    const fg_source_of_rows source = {read_term, a, 2 * outer->source.tallest, false};
    FG_TRY(fg_sparse_new(outer->context, &a->network, a->plan, source, arena, &a->system));
    a->system->first_multiplier = outer->plan->unknown_count;
    return FG_OK;
}

fg_status fg_augment(const fg_sparse *outer, fg_arena *arena, fg_augmented *augmented) {
    const uint32_t term_count = outer->network->term_count;
    *augmented = (fg_augmented){.outer = outer,
                                .first_hard = FG_ZEROS(arena, uint32_t, (size_t)term_count + 1),
                                .precisions = FG_ZEROS(arena, double, outer->plan->unknown_count),
                                .fixed = FG_ZEROS(arena, bool, outer->plan->unknown_count)};
    FG_TRY(fg_reader_init(&augmented->reader, outer, NULL, arena));
    FG_TRY(survey_terms(augmented));
    if (augmented->first_hard[term_count] > outer->plan->unknown_count) {
        return FG_OK; /* so many cannot be independent */
    }
    augmented->scales = FG_TAKE(arena, double, augmented->first_hard[term_count]);
    FG_TRY(arena->status);
    FG_TRY(scale_rows(augmented));
    return make_system(augmented, arena);
}
