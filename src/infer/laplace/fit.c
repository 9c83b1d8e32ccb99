/* Building a fit, and evaluating it. */
#include "infer/laplace/fit.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "infer/laplace/curvature.h"
#include "infer/laplace/residuals.h"
#include "math/dense.h"

enum { WORK_PER_TERM = 40, WORK_PER_MOVE = 40 };

static const fg_chart *chart_at(const fg_fit *fit, uint32_t place) {
    return fg_chart_at(fit->estimate, fit->selection.nodes[place]);
}

static bool has_volume(const fg_fit *fit, uint32_t place) {
    return fit->estimate->in_charts && fg_chart_is_curved(chart_at(fit, place));
}

static fg_status make_groups(fg_fit *fit) {
    const fg_component *component = fit->estimate->component;
    const uint32_t *origins = fit->selection.terms;
    size_t capacity = 0;
    for (uint32_t first = 0, end = 0; first < fit->selection.term_count; first = end) {
        while (end < fit->selection.term_count &&
               fg_plate_of(component, origins[end]) == fg_plate_of(component, origins[first])) {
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

static fg_status number_unknowns(fg_fit *fit) {
    const uint32_t count = fit->selection.node_count;
    uint32_t *sizes = FG_TAKE(&fit->arena, uint32_t, count);
    uint32_t *first_unknown = FG_TAKE(&fit->arena, uint32_t, (size_t)count + 1);
    FG_TRY(fit->arena.status);
    for (uint32_t place = 0; place < count; place++) {
        first_unknown[place] = (uint32_t)fit->unknown_count;
        sizes[place] = (uint32_t)chart_at(fit, place)->dimension;
        fit->unknown_count += sizes[place];
    }
    first_unknown[count] = (uint32_t)fit->unknown_count;
    fit->first_unknown = first_unknown;
    fit->network = (fg_network){.node_count = count, .sizes = sizes};
    return FG_OK;
}

static void number_terms(fg_fit *fit) {
    for (fg_group *group = fit->groups; group < fit->groups + fit->group_count; group++) {
        group->first_term = fit->first_volume;
        fit->first_volume += (uint32_t)group->term_count;
    }
    fit->network.term_count = fit->first_volume;
    for (uint32_t place = 0; place < fit->selection.node_count; place++) {
        fit->network.term_count += has_volume(fit, place);
    }
}

/* The component's edges that go to free nodes, and then one for each volume. */
static fg_status list_edges(fg_fit *fit) {
    const fg_network *whole = fit->estimate->component->network;
    const fg_group *const end = fit->groups + fit->group_count;
    size_t most = fit->network.term_count - fit->first_volume;
    for (const fg_group *group = fit->groups; group < end; group++) {
        for (size_t i = 0; i < group->term_count; i++) {
            most += whole->first_edge[group->origins[i] + 1] - whole->first_edge[group->origins[i]];
        }
    }
    uint32_t *first_edge = FG_TAKE(&fit->arena, uint32_t, (size_t)fit->network.term_count + 1);
    uint32_t *edge_node = FG_TAKE(&fit->arena, uint32_t, most);
    FG_TRY(fit->arena.status);
    fit->network.first_edge = first_edge;
    fit->network.edge_node = edge_node;
    uint32_t count = *first_edge = 0;
    for (const fg_group *group = fit->groups; group < end; group++) {
        for (size_t i = 0; i < group->term_count; i++, *++first_edge = count) {
            const uint32_t *first = &whole->first_edge[group->origins[i]];
            for (uint32_t edge = first[0]; edge < first[1]; edge++) {
                edge_node[count] = fit->estimate->places[whole->edge_node[edge]];
                count += edge_node[count] != FG_NOTHING;
            }
        }
    }
    for (uint32_t place = 0; place < fit->selection.node_count; place++) {
        if (has_volume(fit, place)) {
            edge_node[count++] = place;
            *++first_edge = count;
        }
    }
    return FG_OK;
}

/* A fit that has just the component's nodes and terms shares its edges. */
static fg_status make_network(fg_fit *fit) {
    const fg_network *whole = fit->estimate->component->network;
    FG_TRY(fg_spend(fit->estimate->context, WORK_PER_TERM * (double)fit->selection.term_count));
    FG_TRY(number_unknowns(fit));
    number_terms(fit);
    if (fit->network.node_count < whole->node_count || fit->first_volume < whole->term_count ||
        fit->network.term_count > fit->first_volume) {
        return list_edges(fit);
    }
    fit->network.first_edge = whole->first_edge;
    fit->network.edge_node = whole->edge_node;
    return FG_OK;
}

static fg_status measure_widths(fg_fit *fit, fg_group *group) {
    group->widest = fg_term_unknowns(&fit->network, group->first_term);
    bool differ = false;
    for (uint32_t i = 1; i < group->term_count; i++) {
        const size_t width = fg_term_unknowns(&fit->network, group->first_term + i);
        differ |= width != group->widest;
        group->widest = fg_max_size(group->widest, width);
    }
    uint32_t *widths = differ ? FG_TAKE(&fit->arena, uint32_t, group->term_count) : NULL;
    for (uint32_t i = 0; widths && i < group->term_count; i++) {
        widths[i] = (uint32_t)fg_term_unknowns(&fit->network, group->first_term + i);
    }
    group->widths = widths;
    return fit->arena.status;
}

/* Room for so many terms of this shape. */
static fg_sums take_equations(fg_fit *fit, size_t count, size_t height, size_t width) {
    const size_t stride = fg_multiply_sizes(height, width + 1);
    fit->tallest = fg_max_size(fit->tallest, height);
    fit->widest = fg_max_size(fit->widest, width);
    return (fg_sums){FG_TAKE(&fit->arena, double, fg_multiply_sizes(count, stride)), stride};
}

static fg_status make_terms(fg_fit *fit, fg_group *group) {
    const size_t count = group->term_count;
    const bool is_general = group->kind == FG_GROUP_GENERAL;
    FG_TRY(measure_widths(fit, group));
    fit->has_curvatures |= is_general;
    group->equations =
        take_equations(fit, count, is_general ? group->widest : group->height, group->widest);
    group->weights =
        group->robustness.kind != FG_NOT_ROBUST ? FG_ZEROS(&fit->arena, double, count) : NULL;
    fit->has_robust_noise |= group->weights != NULL;
    group->constants = fit->estimate->by_row ? FG_ZEROS(&fit->arena, double, count) : NULL;
    return fit->arena.status;
}

static fg_status make_volumes(fg_fit *fit) {
    const uint32_t count = fit->network.term_count - fit->first_volume;
    fit->has_curvatures |= count > 0;
    fit->volumes = FG_TAKE(&fit->arena, fg_fit_term, count);
    for (uint32_t i = 0; fit->volumes && i < count; i++) {
        const uint32_t width = (uint32_t)fg_term_unknowns(&fit->network, fit->first_volume + i);
        fit->volumes[i] = (fg_fit_term){take_equations(fit, 1, width, width).data, .height = width,
                                        .width = width, .is_curvature = true, .weight = 1};
    }
    return fit->arena.status;
}

fg_status fg_fit_open(fg_fit *fit, fg_estimate *estimate, fg_selection selection) {
    *fit = (fg_fit){.estimate = estimate, .selection = selection};
    fg_arena_init(&fit->arena, estimate->context);
    for (uint32_t place = 0; place < selection.node_count; place++) {
        estimate->places[selection.nodes[place]] = place;
    }
    FG_TRY(make_groups(fit));
    FG_TRY(make_network(fit));
    for (size_t i = 0; i < fit->group_count; i++) {
        FG_TRY(make_terms(fit, &fit->groups[i]));
    }
    FG_TRY(make_volumes(fit));
    fit->spare = FG_TAKE(&fit->arena, double, fit->widest + fit->tallest);
    FG_TRY(fit->arena.status);
    FG_TRY(fg_fit_evaluate(fit));
    for (size_t i = 0; i < fit->group_count; i++) {
        fit->has_hard_rows |= fit->groups[i].has_hard_rows;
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
        fg_fit_term *term = &fit->volumes[i - fit->first_volume];
        const uint32_t node =
            fit->selection.nodes[fit->network.edge_node[fit->network.first_edge[i]]];
        fg_fill(term->height * ((size_t)term->width + 1), 0, term->matrix);
        term->constant =
            fg_chart_volume(fg_chart_at(fit->estimate, node), fg_value_at(fit->estimate, node),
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

fg_status fg_fit_temper(fg_fit *fit, bool is_tempered) {
    for (size_t i = 0; i < fit->group_count; i++) {
        fit->groups[i].is_tempered = is_tempered;
    }
    return fg_fit_evaluate(fit);
}

fg_status fg_fit_move(const fg_fit *fit, const double *steps, double share) {
    fg_estimate *estimate = fit->estimate;
    FG_TRY(fg_spend(estimate->context, WORK_PER_MOVE * (double)fit->selection.node_count));
    for (uint32_t place = 0; place < fit->selection.node_count; place++) {
        const fg_chart *chart = chart_at(fit, place);
        for (size_t k = 0; k < chart->dimension; k++) {
            chart->scratch[k] = share * *steps++;
        }
        fg_chart_move(chart, chart->scratch, fg_value_at(estimate, fit->selection.nodes[place]));
    }
    return FG_OK;
}
