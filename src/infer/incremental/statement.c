#include "infer/incremental/statement.h"

#include <string.h>

#include "infer/laplace/start.h"
#include "math/simd.h"

enum { MOST_POSE_NUMBERS = FG_MAX_POSE_DIMENSION * (2 * FG_MAX_POSE_DIMENSION + 1) };

/* What follows the rows of a relation between poses. */
typedef struct {
    fg_robustness robustness;
    double log_det;
    double numbers[]; /* its transform, and then its mean */
} relation;

_Static_assert(sizeof(fg_statement) + sizeof(relation) +
                       sizeof(double[MOST_POSE_NUMBERS + FG_MAX_POSE_SIZE]) +
                       sizeof(double[FG_MAX_POSE_DIMENSION][FG_MAX_POSE_DIMENSION]) <=
                   FG_MOST_POSE_BYTES,
               "a relation between spatial poses fits");

static relation *relation_in(const fg_statement *statement) {
    return (relation *)(statement->rows + statement->height * (2 * (size_t)statement->height + 1));
}

FG_INLINE void whiten(const fg_fit_term *term, size_t height, size_t width, double *rows) {
    const double *offset = fg_offset_of(term);
    for (size_t i = 0; i < height; i++) {
        const double *weights = term->transform + i * height;
        for (size_t j = 0; j <= width; j++) {
            double sum = 0;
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

/* `tail` is the bytes that are to follow its rows. */
static fg_statement *state(const fg_fit_term *term, fg_group_kind kind, size_t tail,
                           fg_arena *arena, fg_tree_term *stated) {
    const size_t bytes =
        sizeof(fg_statement) + term->height * (term->width + (size_t)1) * sizeof(double) + tail;
    fg_statement *statement = fg_arena_take(arena, bytes <= UINT32_MAX ? bytes : SIZE_MAX, 1);
    if (statement) {
        *statement = (fg_statement){term->height, term->hard, kind};
        write_rows(term, statement->rows);
    }
    *stated = (fg_tree_term){
        .numbers = statement, .bytes = (uint32_t)bytes, .log_scale = -term->constant};
    return statement;
}

static void state_poses(const fg_group *group, fg_arena *arena, fg_tree_term *terms) {
    const fg_pose_relation poses = fg_pose_relation_of(&group->plate->batch);
    const size_t n = poses.space->dimension;
    const size_t tail = sizeof(relation) + (n * n + poses.space->size) * sizeof(double);
    for (size_t row = 0; row < group->row_count; row++) {
        const fg_fit_term *term = &group->terms[row];
        fg_binding bindings[FG_POSE_PARTS];
        fg_bind_poses(group, &poses, row, bindings);
        const bool is_plain = bindings[FG_POSE_OF].column == 0 &&
                              bindings[FG_POSE_GIVEN].column == n &&
                              bindings[FG_POSE_MEAN].column == FG_NOTHING;
        const fg_statement *statement =
            state(term, is_plain ? FG_GROUP_POSES : FG_GROUP_RESIDUAL, is_plain ? tail : 0, arena,
                  &terms[group->origins[row]]);
        if (statement && is_plain) {
            relation *kept = relation_in(statement);
            *kept = (relation){group->robustness, .log_det = term->log_det};
            memcpy(kept->numbers, term->transform, n * n * sizeof(double));
            memcpy(kept->numbers + n * n, bindings[FG_POSE_MEAN].value,
                   poses.space->size * sizeof(double));
        }
    }
}

static fg_status state_fit(fg_fit *fit, fg_arena *arena, fg_tree_term *terms) {
    FG_TRY(fg_fit_expand(fit));
    FG_TRY(fit->has_curvatures ? fg_fit_expand(fit) : FG_OK); /* now that it has their scales */
    for (const fg_group *group = fit->groups; group < fit->groups + fit->group_count; group++) {
        for (size_t row = 0; row < group->row_count; row++) {
            if (group->terms[row].hard > 0 && group->kind != FG_GROUP_LINEAR) {
                return FG_DECLINED;
            }
            if (group->kind != FG_GROUP_POSES) {
                state(&group->terms[row], group->kind, 0, arena, &terms[group->origins[row]]);
            }
        }
        if (group->kind == FG_GROUP_POSES) {
            state_poses(group, arena, terms);
        }
    }
    const fg_network *network = &fit->network;
    for (uint32_t volume = fit->first_volume; volume < network->term_count; volume++) {
        const uint32_t node = fit->selection.nodes[network->edge_node[network->first_edge[volume]]];
        state(&fit->terms[volume], FG_GROUP_GENERAL, 0, arena, &terms[fit->first_volume + node]);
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

double fg_restate_poses(const fg_tree_term *term, const double *of, const double *given,
                        fg_statement *to) {
    const fg_statement *from = term->numbers;
    const relation *kept = relation_in(from);
    const uint32_t n = from->height;
    const fg_binding bindings[FG_POSE_PARTS] = {
        [FG_POSE_OF] = {of, .column = 0},
        [FG_POSE_GIVEN] = {given, .column = n},
        [FG_POSE_MEAN] = {kept->numbers + (size_t)n * n, .column = FG_NOTHING}};
    double numbers[MOST_POSE_NUMBERS];
    fg_fit_term fitted = {numbers, kept->numbers, n, 2 * n, .log_det = kept->log_det};
    fg_score score = {0};
    fg_compare_poses(n == fg_planar_poses.dimension ? &fg_planar_poses : &fg_spatial_poses,
                     bindings, &fitted);
    fg_weigh_term(&kept->robustness, &fitted, &score);
    memcpy(to, from, term->bytes);
    write_rows(&fitted, to->rows);
    return -fitted.constant;
}
