#include "infer/incremental/statement.h"

#include <math.h>
#include <string.h>

#include "infer/laplace/parts.h"
#include "infer/laplace/residuals.h"
#include "math/dense.h"
#include "math/simd.h"

/* What follows the rows of a robust term, or of a relation between poses. */
typedef struct {
    fg_robustness robustness;
    double log_det;
    double numbers[]; /* of a relation: its transform, and then its mean */
} appendix;

static appendix *appendix_of(const fg_statement *statement, size_t width) {
    return (appendix *)(statement->rows + statement->height * (width + 1));
}

FG_INLINE void whiten(const fg_fit_term *term, size_t height, size_t width, double *restrict rows) {
    const double *offset = term->matrix + height * width;
    for (size_t i = 0; i < height; i++) {
        const double *weights = term->transform + i * height;
#pragma GCC unroll 7
        for (size_t j = 0; j <= width; j++) {
            double sum = 0;
#pragma GCC unroll 3
            for (size_t k = 0; k < height; k++) {
                sum += weights[k] * (j < width ? term->matrix[k * width + j] : offset[k]);
            }
            *rows++ = sum;
        }
    }
}

static void write_rows(const fg_fit_term *term, double *rows) {
    if (term->is_curvature) {
        for (size_t i = 0; i < term->height; i++, rows += term->width + 1) {
            memcpy(rows, term->matrix + i * term->width, term->width * sizeof *rows);
            rows[term->width] = fg_offset_of(term)[i];
        }
    } else if (term->height == 3 && term->width == 6) { /* as between planar poses */
        whiten(term, 3, 6, rows);
    } else {
        whiten(term, term->height, term->width, rows);
    }
}

/* Leaves room for `more` numbers in the appendix. NULL if memory runs out. */
static fg_statement *state(const fg_fit_term *term, fg_group_kind kind, fg_robustness robustness,
                           size_t more, fg_arena *arena, fg_tree_term *stated) {
    const bool is_robust = robustness.kind != FG_NOT_ROBUST;
    const bool has_appendix = is_robust || more > 0;
    const size_t count = term->height * (term->width + (size_t)1);
    const size_t bytes = sizeof(fg_statement) + (count + more) * sizeof(double) +
                         (has_appendix ? sizeof(appendix) : 0);
    fg_statement *statement = fg_arena_take(arena, bytes <= UINT32_MAX ? bytes : SIZE_MAX, 1);
    if (!statement) {
        return NULL;
    }
    *statement = (fg_statement){term->height, term->hard, kind, is_robust, term->weight};
    write_rows(term, statement->rows);
    if (is_robust) {
        fg_scale(count, 1 / sqrt(term->weight), statement->rows);
    }
    if (has_appendix) {
        *appendix_of(statement, term->width) = (appendix){robustness, term->log_det};
    }
    *stated = (fg_tree_term){
        .numbers = statement, .bytes = (uint32_t)bytes, .log_scale = -term->constant};
    return statement;
}

static void state_poses(const fg_group *group, fg_arena *arena, fg_tree_term *terms) {
    const fg_pose_relation poses = fg_pose_relation_of(&group->plate->batch);
    const size_t n = poses.space->dimension;
    for (size_t row = 0; row < group->row_count; row++) {
        const fg_fit_term term = fg_term_of(group, row);
        fg_slot_binding bindings[FG_POSE_PARTS];
        fg_bind_poses(group, &poses, row, bindings);
        const bool is_plain = bindings[FG_POSE_OF].column == 0 &&
                              bindings[FG_POSE_GIVEN].column == n &&
                              bindings[FG_POSE_MEAN].column == FG_NOTHING;
        const fg_statement *statement =
            state(&term, is_plain ? FG_GROUP_POSES : FG_GROUP_RESIDUAL, group->robustness,
                  is_plain ? n * n + poses.space->size : 0, arena, &terms[group->origins[row]]);
        if (statement && is_plain) {
            double *kept = appendix_of(statement, term.width)->numbers;
            memcpy(kept, term.transform, n * n * sizeof *kept);
            memcpy(kept + n * n, bindings[FG_POSE_MEAN].value, poses.space->size * sizeof *kept);
        }
    }
}

/* Tails this heavy give a graph many modes of nearly equal height, and the one that its edits lead
 * to is often not the one that a batch solve finds. */
static bool has_heavy_tails(const fg_robustness *noise) {
    const double fewest_degrees = 4;
    return noise->kind != FG_NOT_ROBUST && noise->kind != FG_HUBER &&
           noise->tuning < fewest_degrees;
}

static fg_status state_group(const fg_group *group, fg_arena *arena, fg_tree_term *terms) {
    if (has_heavy_tails(&group->robustness) ||
        (group->has_hard_rows && group->kind != FG_GROUP_LINEAR)) {
        return FG_DECLINED;
    }
    if (group->kind == FG_GROUP_POSES) {
        state_poses(group, arena, terms);
        return arena->status;
    }
    for (size_t row = 0; row < group->row_count; row++) {
        const fg_fit_term term = fg_term_of(group, row);
        state(&term, group->kind, group->robustness, 0, arena, &terms[group->origins[row]]);
    }
    return arena->status;
}

static fg_status state_fit(fg_fit *fit, fg_arena *arena, fg_tree_term *terms) {
    FG_TRY(fg_fit_expand(fit));
    FG_TRY(fit->has_curvatures ? fg_fit_expand(fit) : FG_OK); /* now that it has their scales */
    for (size_t i = 0; i < fit->group_count; i++) {
        FG_TRY(state_group(&fit->groups[i], arena, terms));
    }
    const fg_network *network = &fit->network;
    for (uint32_t volume = fit->first_volume; volume < network->term_count; volume++) {
        const uint32_t node = fit->selection.nodes[network->edge_node[network->first_edge[volume]]];
        state(&fit->volumes[volume - fit->first_volume], FG_GROUP_GENERAL, (fg_robustness){0}, 0,
              arena, &terms[fit->first_volume + node]);
    }
    return arena->status;
}

fg_status fg_state_about(fg_estimate *estimate, fg_tree_term *terms) {
    fg_arena *arena = estimate->component->problem->arena;
    fg_selection whole;
    FG_TRY(fg_select_around(estimate->component, NULL, arena, &whole));
    estimate->by_row = true;
    fg_fit fit;
    fg_status status = fg_fit_open(&fit, estimate, whole);
    status = status == FG_OK ? state_fit(&fit, arena, terms) : status;
    fg_fit_close(&fit);
    return status;
}

void fg_restate_poses(const fg_statement *statement, const double *of, const double *given,
                      double *rows) {
    const uint32_t n = statement->height;
    const double *kept = appendix_of(statement, 2 * (size_t)n)->numbers;
    const fg_slot_binding bindings[FG_POSE_PARTS] = {
        [FG_POSE_OF] = {of, .column = 0},
        [FG_POSE_GIVEN] = {given, .column = n},
        [FG_POSE_MEAN] = {kept + (size_t)n * n, .column = FG_NOTHING}};
    double numbers[FG_MOST_POSE_NUMBERS];
    fg_fit_term term = {numbers, kept, .height = n, .width = 2 * n};
    fg_compare_poses(n == fg_planar_poses.dimension ? &fg_planar_poses : &fg_spatial_poses,
                     bindings, &term);
    write_rows(&term, rows);
}

double fg_weight_at(const fg_statement *statement, size_t width, double square, double *log_scale) {
    const appendix *noise = appendix_of(statement, width);
    double weight;
    const double energy = fg_robust_energy(&noise->robustness, square, &weight);
    *log_scale = noise->log_det - (energy - weight * square / 2);
    return weight;
}

void fg_temper_statement(fg_statement *statement, size_t width) {
    statement->weight =
        fg_tempered_weight(&appendix_of(statement, width)->robustness, statement->weight);
}
