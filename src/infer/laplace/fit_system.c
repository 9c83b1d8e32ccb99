/* A fit about its estimate, as a sparse system. */
#include <math.h>
#include <string.h>

#include "infer/laplace/curvature.h"
#include "infer/laplace/fit.h"
#include "math/dense.h"

/* Finite differences step this share of a standard deviation, or at first of the value; but never
 * so little that the value's own rounding would show. */
static const double reach = 1e-4;
static const double least_reach = 1e-10;

static fg_status spend_on_terms(const fg_fit *fit) {
    const double each = 20 + (double)(fit->tallest * fit->tallest) * (double)fit->widest / 2;
    return fg_spend(fit->estimate->context, fmin(each, 1e3) * fit->network.term_count);
}

void fg_fit_gather(const fg_fit *fit, uint32_t term, const double *by_unknown, double *by_column) {
    const fg_network *network = &fit->network;
    for (uint32_t edge = network->first_edge[term]; edge < network->first_edge[term + 1]; edge++) {
        const uint32_t place = network->edge_node[edge];
        memcpy(by_column, by_unknown + fit->first_unknown[place],
               network->sizes[place] * sizeof(double));
        by_column += network->sizes[place];
    }
}

/* The size, for rounding, of what each of a term's columns steps from. Other charts are relative.
 */
static void gather_magnitudes(const fg_fit *fit, uint32_t term, double *by_column) {
    const fg_network *network = &fit->network;
    for (uint32_t edge = network->first_edge[term]; edge < network->first_edge[term + 1]; edge++) {
        const uint32_t node = fit->selection.nodes[network->edge_node[edge]];
        const fg_chart *chart = fg_chart_at(fit->estimate, node);
        if (chart->variable->domain == FG_REAL) {
            fg_unknown_part(chart, fg_value_at(fit->estimate, node), by_column);
        } else {
            fg_fill(chart->dimension, 1, by_column);
        }
        for (size_t k = 0; k < chart->dimension; k++, by_column++) {
            *by_column = fabs(*by_column);
        }
    }
}

static double curvature_in(const fg_fit_term *term, size_t column) {
    if (term->is_curvature) {
        return fabs(term->matrix[column * term->width + column]);
    }
    double sum = 0;
    for (size_t i = 0; i + term->hard < term->height; i++) {
        double white = 0;
        for (size_t k = 0; k < term->height; k++) {
            white += term->transform[i * term->height + k] * term->matrix[k * term->width + column];
        }
        sum += white * white;
    }
    return sum;
}

fg_status fg_fit_find_diagonal(fg_fit *fit) {
    const fg_network *network = &fit->network;
    FG_TRY(spend_on_terms(fit));
    fit->diagonal =
        fit->diagonal ? fit->diagonal : FG_TAKE(&fit->arena, double, fit->unknown_count);
    FG_TRY(fit->arena.status);
    fg_fill(fit->unknown_count, 0, fit->diagonal);
    for (uint32_t term = 0; term < network->term_count; term++) {
        const fg_fit_term equations = fg_fit_term_at(fit, term);
        size_t column = 0;
        for (uint32_t edge = network->first_edge[term]; edge < network->first_edge[term + 1];
             edge++) {
            const uint32_t *first = &fit->first_unknown[network->edge_node[edge]];
            for (uint32_t unknown = first[0]; unknown < first[1]; unknown++) {
                fit->diagonal[unknown] += curvature_in(&equations, column++);
            }
        }
    }
    fit->log_diagonal = 0;
    for (size_t i = 0; i < fit->unknown_count; i++) {
        fit->diagonal[i] = fit->diagonal[i] > 0 ? fit->diagonal[i] : 1;
        fit->log_diagonal += fit->has_curvatures ? log(fit->diagonal[i]) : 0;
    }
    fit->has_diagonal = true;
    return FG_OK;
}

fg_status fg_fit_reaches(const fg_fit *fit, const fg_group *group, fg_arena *arena,
                         double **reaches) {
    *reaches = FG_ZEROS(arena, double, group->term_count * group->widest);
    double *diagonal = FG_TAKE(arena, double, group->widest);
    FG_TRY(arena->status);
    for (size_t i = 0; i < group->term_count; i++) {
        const uint32_t term = group->first_term + (uint32_t)i;
        double *row = *reaches + i * group->widest;
        gather_magnitudes(fit, term, row);
        if (fit->has_diagonal) {
            fg_fit_gather(fit, term, fit->diagonal, diagonal);
        }
        for (size_t j = 0, width = fg_term_of(group, i).width; j < width; j++) {
            const double scale = fit->has_diagonal ? fmin(1 / sqrt(diagonal[j]), 1 + row[j])
                                                   : row[j] + (row[j] == 0);
            row[j] = fmax(reach * scale, least_reach * row[j]);
        }
    }
    return FG_OK;
}

fg_status fg_fit_expand(fg_fit *fit) {
    fg_arena scratch;
    fg_arena_init(&scratch, fit->estimate->context);
    fg_status status = FG_OK;
    for (size_t i = 0; i < fit->group_count && status == FG_OK; i++) {
        double *reaches;
        if (fit->groups[i].kind == FG_GROUP_GENERAL) {
            status = fg_fit_reaches(fit, &fit->groups[i], &scratch, &reaches);
            status =
                status == FG_OK ? fg_find_curvatures(&fit->groups[i], reaches, &scratch) : status;
            fg_arena_free(&scratch);
        }
    }
    return status == FG_OK && fit->has_curvatures ? fg_fit_find_diagonal(fit) : status;
}

/* `magnitudes` is scratch for a row. */
static void measure_offsets(const fg_fit *fit, uint32_t index, double *magnitudes, double *sizes) {
    const fg_fit_term term = fg_fit_term_at(fit, index);
    gather_magnitudes(fit, index, magnitudes);
    for (size_t i = 0; i < term.height; i++) {
        sizes[i] = fabs(fg_offset_of(&term)[i]);
        for (size_t j = 0; j < term.width; j++) {
            sizes[i] += fabs(term.matrix[i * term.width + j]) * magnitudes[j];
        }
    }
}

static void read_term(void *user, uint32_t index, fg_equations *equations) {
    const fg_fit *fit = user;
    const fg_fit_term term = fg_fit_term_at(fit, index);
    if (term.hard > 0) {
        measure_offsets(fit, index, equations->matrix, equations->offset_size);
    }
    equations->height = term.height;
    equations->hard = term.hard;
    equations->transform = term.transform;
    equations->is_curvature = term.is_curvature && !fit->convexified;
    fg_copy_few((size_t)term.height * term.width, term.matrix, equations->matrix);
    fg_copy_few(term.height, fg_offset_of(&term), equations->offset);
    if (term.is_curvature && fit->convexified) {
        double *scales = equations->offset_size; /* which only hard rows use */
        fg_fit_gather(fit, index, fit->diagonal, scales);
        fg_convexify(term.width, scales, equations->matrix, equations->offset);
    }
}

/* A volume is no term of the component, and has no hard rows to be named for. */
static uint32_t origin_of(const fg_fit *fit, uint32_t term) {
    const fg_group *group = term < fit->first_volume ? fg_group_of(fit, term) : NULL;
    return group ? group->origins[term - group->first_term] : FG_NOTHING;
}

fg_status fg_fit_solve(fg_fit *fit, fg_sink sink, fg_solution *solution) {
    if (!fit->system) {
        const fg_source_of_rows source = {read_term, fit, fit->tallest, fit->has_hard_rows};
        FG_TRY(fg_sparse_analyse(fit->estimate->context, &fit->network, &fit->plan));
        FG_TRY(fg_sparse_new(fit->estimate->context, &fit->network, fit->plan, source, &fit->arena,
                             &fit->system));
        fg_sparse_lend(fit->system, fit->estimate->loan);
    }
    fit->convexified = fit->has_curvatures && fit->has_hard_rows;
    sink.cholesky_only = fit->has_curvatures && !fit->convexified;
    sink.rough = !fit->has_curvatures; /* differences have few digits to lose */
    FG_TRY(fg_sparse_solve(fit->system, &sink, solution));
    if (solution->unstable) {
        fit->convexified = true;
        sink.cholesky_only = false;
        FG_TRY(fg_sparse_solve(fit->system, &sink, solution));
    }
    if (solution->flat_node != FG_NOTHING) {
        solution->flat_node = fit->selection.nodes[solution->flat_node];
    }
    solution->redundant_term = origin_of(fit, solution->redundant_term);
    solution->impossible_term = origin_of(fit, solution->impossible_term);
    return FG_OK;
}

fg_status fg_fit_mend_curvatures(fg_fit *fit) {
    fg_solution solution;
    FG_TRY(fg_fit_solve(fit, (fg_sink){0}, &solution));
    for (size_t i = 0; fit->convexified && i < fit->group_count; i++) {
        FG_TRY(fit->groups[i].kind == FG_GROUP_GENERAL
                   ? fg_clip_curvatures(&fit->groups[i], &fit->arena)
                   : FG_OK);
    }
    return FG_OK;
}

/* `x` is the step in the term's columns, followed by room for its height. */
static void forecast_term(const fg_fit_term *term, double *x, fg_forecast *sum) {
    double *moved = x + term->width;
    const double *offset = fg_offset_of(term);
    for (size_t i = 0; i < term->height; i++) {
        moved[i] = fg_dot(term->width, term->matrix + i * term->width, x);
    }
    if (term->is_curvature) {
        sum->gain += fg_dot(term->width, offset, x) - fg_dot(term->width, moved, x) / 2;
        sum->length += fabs(fg_dot(term->width, moved, x));
        return;
    }
    for (size_t i = 0; i + term->hard < term->height; i++) {
        const double *weights = term->transform + i * term->height;
        const double change = fg_dot(term->height, weights, moved);
        sum->gain += change * (fg_dot(term->height, weights, offset) - change / 2);
        sum->length += change * change;
    }
}

fg_status fg_fit_forecast(const fg_fit *fit, const double *steps, fg_forecast *forecast) {
    FG_TRY(spend_on_terms(fit));
    *forecast = (fg_forecast){0};
    for (uint32_t term = 0; term < fit->network.term_count; term++) {
        fg_fit_gather(fit, term, steps, fit->spare);
        const fg_fit_term equations = fg_fit_term_at(fit, term);
        forecast_term(&equations, fit->spare, forecast);
    }
    return FG_OK;
}

double fg_fit_hard_scale(const fg_fit *fit) {
    double scale = 0;
    for (uint32_t index = 0; fit->has_hard_rows && index < fit->first_volume; index++) {
        const fg_fit_term term = fg_fit_term_at(fit, index);
        double *sizes = fit->spare + term.width;
        if (term.hard > 0) {
            measure_offsets(fit, index, fit->spare, sizes);
        }
        for (size_t i = (size_t)(term.height - term.hard) * term.height;
             i < (size_t)term.height * term.height; i++) {
            scale += fabs(term.transform[i]) * sizes[i % term.height];
        }
    }
    return scale;
}
