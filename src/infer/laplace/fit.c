/* Building a fit, and evaluating it. */
#include "infer/laplace/fit.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "math/dense.h"

enum { WORK_PER_EDGE = 20, WORK_PER_MOVE = 40 };

static const fg_chart *chart_at(const fg_fit *fit, uint32_t place) {
    return &fit->estimate->charts[fit->selection.nodes[place]];
}

static bool has_volume(const fg_fit *fit, uint32_t place) {
    return fit->estimate->in_charts && fg_chart_is_curved(chart_at(fit, place));
}

static fg_status make_groups(fg_fit *fit) {
    const fg_term *terms = fit->estimate->component->network->terms;
    const uint32_t *origins = fit->selection.terms;
    size_t capacity = 0;
    for (uint32_t first = 0, end = 0; first < fit->selection.term_count; first = end) {
        while (end < fit->selection.term_count &&
               terms[origins[end]].plate == terms[origins[first]].plate) {
            end++;
        }
        fit->groups = fg_arena_grow(&fit->arena, fit->groups, &capacity, fit->group_count + 1,
                                    sizeof(fg_group));
        FG_TRY(fit->arena.status);
        FG_TRY(fg_group_init(&fit->groups[fit->group_count++], fit->estimate, origins + first,
                             end - first, &fit->arena));
    }
    return FG_OK;
}

/* The network while it is being written. */
typedef struct {
    fg_fit *fit;
    uint32_t *sizes, *first_unknown, *first_edge, *edge_node;
    uint32_t edge_count;
    size_t number_count;
} builder;

/* Ends a term with the edges that have been added since the last. A height of 0 is a curvature. */
static size_t end_term(builder *b, size_t height) {
    fg_fit *fit = b->fit;
    const uint32_t term = fit->network.term_count++;
    uint32_t width = 0;
    for (uint32_t edge = b->first_edge[term]; edge < b->edge_count; edge++) {
        width += b->sizes[b->edge_node[edge]];
    }
    b->first_edge[term + 1] = b->edge_count;
    fit->terms[term] = (fg_fit_term){.height = height > 0 ? (uint32_t)height : width,
                                     .width = width,
                                     .is_curvature = height == 0,
                                     .weight = 1};
    fit->has_curvatures |= height == 0;
    fit->tallest = fg_max_size(fit->tallest, fit->terms[term].height);
    fit->widest = fg_max_size(fit->widest, width);
    b->number_count = fg_add_sizes(b->number_count, fit->terms[term].height * ((size_t)width + 1));
    return width;
}

static void add_group(builder *b, fg_group *group) {
    const fg_estimate *estimate = b->fit->estimate;
    const fg_network *whole = estimate->component->network;
    group->terms = &b->fit->terms[b->fit->network.term_count];
    for (size_t i = 0; i < group->term_count; i++) {
        const uint32_t *first = &whole->first_edge[group->origins[i]];
        for (uint32_t edge = first[0]; edge < first[1]; edge++) {
            if (estimate->places[whole->edge_node[edge]] != FG_NOTHING) {
                b->edge_node[b->edge_count++] = estimate->places[whole->edge_node[edge]];
            }
        }
        const size_t width = end_term(b, group->kind == FG_GROUP_GENERAL ? 0 : group->height);
        group->widest = fg_max_size(group->widest, width);
    }
}

static fg_status make_room(builder *b) {
    fg_fit *fit = b->fit;
    const uint32_t *first_edge = fit->estimate->component->network->first_edge;
    size_t terms = 0;
    for (uint32_t place = 0; place < fit->selection.node_count; place++) {
        terms += has_volume(fit, place);
    }
    size_t edges = terms;
    for (const fg_group *group = fit->groups; group < fit->groups + fit->group_count; group++) {
        terms += group->term_count;
        for (size_t i = 0; i < group->term_count; i++) {
            edges += first_edge[group->origins[i] + 1] - first_edge[group->origins[i]];
        }
    }
    FG_TRY(fg_spend(fit->estimate->context, WORK_PER_EDGE * (double)edges));
    fit->terms = FG_TAKE(&fit->arena, fg_fit_term, terms);
    fit->network.node_count = fit->selection.node_count;
    fit->network.sizes = b->sizes = FG_TAKE(&fit->arena, uint32_t, fit->selection.node_count);
    fit->first_unknown = b->first_unknown =
        FG_ZEROS(&fit->arena, uint32_t, (size_t)fit->selection.node_count + 1);
    fit->network.first_edge = b->first_edge = FG_ZEROS(&fit->arena, uint32_t, terms + 1);
    fit->network.edge_node = b->edge_node = FG_TAKE(&fit->arena, uint32_t, edges);
    return fit->arena.status;
}

static fg_status make_network(fg_fit *fit) {
    builder b = {.fit = fit};
    FG_TRY(make_room(&b));
    for (uint32_t place = 0; place < fit->selection.node_count; place++) {
        b.sizes[place] = (uint32_t)chart_at(fit, place)->dimension;
        fit->unknown_count += b.sizes[place];
        b.first_unknown[place + 1] = (uint32_t)fit->unknown_count;
    }
    for (size_t i = 0; i < fit->group_count; i++) {
        add_group(&b, &fit->groups[i]);
    }
    fit->first_volume = fit->network.term_count;
    for (uint32_t place = 0; place < fit->selection.node_count; place++) {
        if (has_volume(fit, place)) {
            b.edge_node[b.edge_count++] = place;
            end_term(&b, 0);
        }
    }
    double *numbers = FG_TAKE(&fit->arena, double, b.number_count);
    fit->diagonal = FG_ZEROS(&fit->arena, double, fit->unknown_count);
    fit->spare = FG_TAKE(&fit->arena, double, fit->widest + fit->tallest);
    FG_TRY(fit->arena.status);
    for (fg_fit_term *term = fit->terms; term < fit->terms + fit->network.term_count; term++) {
        term->matrix = numbers;
        numbers += term->height * ((size_t)term->width + 1);
    }
    return FG_OK;
}

fg_status fg_fit_open(fg_fit *fit, fg_estimate *estimate, fg_selection selection) {
    *fit = (fg_fit){.estimate = estimate, .selection = selection};
    fg_arena_init(&fit->arena, estimate->context);
    for (uint32_t place = 0; place < selection.node_count; place++) {
        estimate->places[selection.nodes[place]] = place;
    }
    FG_TRY(make_groups(fit));
    FG_TRY(make_network(fit));
    FG_TRY(fg_fit_evaluate(fit));
    for (uint32_t term = 0; term < fit->first_volume; term++) {
        fit->has_hard_rows |= fit->terms[term].hard > 0;
    }
    return FG_OK;
}

void fg_fit_close(fg_fit *fit) {
    for (uint32_t place = 0; place < fit->selection.node_count; place++) {
        fit->estimate->places[fit->selection.nodes[place]] = FG_NOTHING;
    }
    fg_release(fit->plan);
    fg_arena_free(&fit->arena);
    *fit = (fg_fit){0};
}

static fg_status evaluate_group(fg_fit *fit, fg_group *group) {
    fg_context *context = fit->estimate->context;
    fg_arena scratch;
    fg_arena_init(&scratch, context);
    const fg_status status = group->kind == FG_GROUP_GENERAL
                                 ? fg_evaluate_general(group, &scratch)
                                 : fg_evaluate_residuals(group, &fit->arena, &scratch);
    fg_arena_free(&scratch);
    if (status == FG_OK && !isfinite(group->score.energy + group->score.violation)) {
        return FG_FAIL(&context->error, FG_INVALID, "factor \"%s\" has no finite density",
                       group->plate->batch.factor->name);
    }
    return status;
}

fg_status fg_fit_evaluate(fg_fit *fit) {
    fg_score score = {0};
    for (size_t i = 0; i < fit->group_count; i++) {
        FG_TRY(evaluate_group(fit, &fit->groups[i]));
        fg_add_score(&score, fit->groups[i].score);
    }
    for (uint32_t i = fit->first_volume; i < fit->network.term_count; i++) {
        fg_fit_term *term = &fit->terms[i];
        const uint32_t node =
            fit->selection.nodes[fit->network.edge_node[fit->network.first_edge[i]]];
        fg_fill(term->height * ((size_t)term->width + 1), 0, term->matrix);
        term->constant = fg_chart_volume(&fit->estimate->charts[node], fit->estimate->values[node],
                                         term->matrix, fg_offset_of(term));
        score.energy += term->constant;
    }
    if (!isfinite(score.energy)) {
        return FG_FAIL(&fit->estimate->context->error, FG_INVALID,
                       "a value is at the edge of its domain");
    }
    fit->score = score;
    return FG_OK;
}

fg_status fg_fit_move(const fg_fit *fit, const double *steps, double share) {
    fg_estimate *estimate = fit->estimate;
    FG_TRY(fg_spend(estimate->context, WORK_PER_MOVE * (double)fit->selection.node_count));
    for (uint32_t place = 0; place < fit->selection.node_count; place++) {
        const fg_chart *chart = chart_at(fit, place);
        for (size_t k = 0; k < chart->dimension; k++) {
            chart->scratch[k] = share * *steps++;
        }
        fg_chart_move(chart, chart->scratch, estimate->values[fit->selection.nodes[place]]);
    }
    return FG_OK;
}
