#include "infer/laplace/residuals.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "base/parallel.h"
#include "factors/pose_relation.h"
#include "infer/forms/pointwise.h"
#include "math/dense.h"

enum { WORK_PER_POSE_ROW = 120, ROWS_PER_TASK = 512 };

/* With precision = L L', the transform is L'. Returns its log determinant. */
static double whiten_precision(size_t n, const double *precision, double *transform) {
    memcpy(transform, precision, n * n * sizeof *transform);
    fg_cholesky(n, transform);
    double determinant = 1;
    for (size_t i = 0; i < n; i++) {
        determinant *= transform[i * n + i];
        for (size_t j = 0; j < i; j++) {
            transform[j * n + i] = transform[i * n + j];
            transform[i * n + j] = 0;
        }
    }
    return log(determinant);
}

/* The noise, as matrices that are laid out by the plate's rows or by the group's. */
typedef struct {
    fg_rows matrices;
    bool by_plate_row, is_precision;
} noise_rows;

static fg_status make_room_for_noise(fg_group *group, noise_rows noise, fg_arena *arena) {
    const size_t size = group->height * group->height;
    const bool by_row = noise.matrices.stride > 0;
    const size_t count = by_row ? group->row_count : 1;
    group->transforms =
        (fg_sums){FG_TAKE(arena, double, fg_multiply_sizes(count, size)), by_row ? size : 0};
    group->whitenings = FG_TAKE(arena, fg_whitening, count);
    return arena->status;
}

/* Noise is the same at every estimate, so this is done once. */
static fg_status whiten(fg_group *group, noise_rows noise, fg_arena *scratch) {
    const size_t n = group->height;
    const size_t count = group->transforms.stride > 0 ? group->row_count : 1;
    double *spare = FG_TAKE(scratch, double, n *n);
    FG_TRY(scratch->status);
    FG_TRY(fg_spend(group->estimate->context, (double)count * (30 + (double)(n * n * n))));
    for (size_t row = 0; row < count; row++) {
        const double *matrix =
            fg_row(noise.matrices, noise.by_plate_row ? fg_plate_row(group, row) : row);
        double *transform = fg_sum_row(group->transforms, row);
        fg_whitening *whitening = &group->whitenings[row];
        *whitening = (fg_whitening){.rank = n};
        if (noise.is_precision) {
            whitening->log_det = whiten_precision(n, matrix, transform);
        } else {
            fg_whiten(n, matrix, transform, spare, whitening);
        }
        group->has_hard_rows |= whitening->rank < n;
    }
    group->is_whitened = true;
    return group->has_hard_rows && group->robustness.kind != FG_NOT_ROBUST
               ? fg_refuse_singular_robust(&group->estimate->context->error,
                                           group->plate->batch.factor)
               : FG_OK;
}

/* Scores a row whose equations have been filled in, and weighs them if its noise is robust. */
static inline void weigh_row(const fg_group *group, size_t row, fg_score *score) {
    const fg_fit_term term = fg_term_of(group, row);
    const size_t n = term.height;
    const double square = fg_misfit_of(&term, &score->violation);
    double weight = 1, constant = group->robustness.log_normaliser;
    if (group->weights) {
        constant = fg_robust_energy(&group->robustness, square, &weight);
        constant -= weight * square / 2;
        group->weights[row] = weight;
        const double root = sqrt(fg_stiffness_of(group, weight));
        fg_scale(n * term.width, root, term.matrix);
        fg_scale(n, root > 0 ? weight / root : 0, fg_offset_of(&term));
    }
    constant -= term.log_det + term.hard * FG_LOG_TWO_PI / 2;
    if (group->constants) {
        group->constants[row] = constant;
    }
    score->energy += constant + weight * square / 2;
    score->misfit += weight * square;
}

/* Linear plates */

/* `all` is the rows of fg_term_rows, over nodes that need not be free. */
static void keep_free_columns(const fg_group *group, size_t row, const double *all, double *part) {
    const fg_estimate *estimate = group->estimate;
    const fg_network *network = estimate->component->network;
    const uint32_t *first = &network->first_edge[group->origins[row]];
    const fg_fit_term term = fg_term_of(group, row);
    double *to = term.matrix, *offset = fg_offset_of(&term);
    for (size_t i = 0; i < term.height; i++) {
        for (uint32_t edge = first[0]; edge < first[1]; edge++) {
            const uint32_t node = network->edge_node[edge];
            const size_t size =
                fg_unknown_part(fg_chart_at(estimate, node), fg_value_at(estimate, node), part);
            const bool is_free = estimate->places[node] != FG_NOTHING;
            for (size_t j = 0; j < size; j++, all++) {
                offset[i] -= *all * part[j];
                if (is_free) {
                    *to++ = *all;
                }
            }
        }
    }
}

static fg_status evaluate_linear(fg_group *group, fg_arena *arena, fg_arena *scratch) {
    const fg_form *form = &group->plate->form;
    size_t width = 0;
    for (int port = 0; port < form->port_count; port++) {
        width += form->ports[port].size;
    }
    double *all = FG_TAKE(scratch, double, (group->height + 1) * width);
    FG_TRY(scratch->status);
    if (!group->is_whitened) {
        const noise_rows noise = {form->cov, .by_plate_row = true};
        FG_TRY(make_room_for_noise(group, noise, arena));
        FG_TRY(whiten(group, noise, scratch));
    }
    for (size_t row = 0; row < group->row_count; row++) {
        FG_TRY(fg_spend(group->estimate->context, 30 + 3 * (double)(group->height * width)));
        const fg_fit_term term = fg_term_of(group, row);
        fg_term_rows(group->estimate->component, group->origins[row], all, fg_offset_of(&term));
        keep_free_columns(group, row, all, all + group->height * width);
        weigh_row(group, row, &group->score);
    }
    return FG_OK;
}

/* Relations between poses */

typedef struct {
    const fg_group *group;
    fg_pose_relation relation;
    fg_score *scores; /* by task */
} pose_job;

void fg_compare_poses(const fg_pose_space *space, const fg_slot_binding bindings[FG_POSE_PARTS],
                      fg_fit_term *term) {
    const double *poses[FG_POSE_PARTS];
    double *jacobians[FG_POSE_PARTS];
    for (int part = 0; part < FG_POSE_PARTS; part++) {
        poses[part] = bindings[part].value;
        jacobians[part] =
            bindings[part].column == FG_NOTHING ? NULL : term->matrix + bindings[part].column;
    }
    double *offset = fg_offset_of(term);
    memset(term->matrix, 0, (size_t)(offset - term->matrix) * sizeof *offset);
    space->compare(poses, offset, jacobians, term->width);
    for (size_t i = 0; i < term->height; i++) {
        offset[i] = -offset[i];
    }
}

static void compare_poses(void *user, size_t task, int lane) {
    (void)lane;
    const pose_job *job = user;
    const fg_group *group = job->group;
    const size_t end = fg_min_size(group->row_count, (task + 1) * ROWS_PER_TASK);
    fg_score score = {0};
    for (size_t row = task * ROWS_PER_TASK; row < end; row++) {
        fg_fit_term term = fg_term_of(group, row);
        fg_slot_binding bindings[FG_POSE_PARTS];
        fg_bind_poses(group, &job->relation, row, bindings);
        fg_compare_poses(job->relation.space, bindings, &term);
        weigh_row(group, row, &score);
    }
    job->scores[task] = score;
}

static fg_status whiten_poses(fg_group *group, fg_noise noise, fg_arena *arena, fg_arena *scratch) {
    fg_context *context = group->estimate->context;
    const fg_batch *batch = &group->plate->batch;
    noise_rows rows = {.by_plate_row = true, .is_precision = noise.is_precision};
    FG_TRY(fg_noise_check_values(context, batch, &noise, scratch));
    FG_TRY(fg_broadcast(context, fg_noise_layout(&noise), noise.input.values, 1, batch->count,
                        scratch, &rows.matrices));
    FG_TRY(make_room_for_noise(group, rows, arena));
    return whiten(group, rows, scratch);
}

static fg_status evaluate_poses(fg_group *group, fg_arena *arena, fg_arena *scratch) {
    fg_context *context = group->estimate->context;
    const size_t tasks = (group->row_count - 1) / ROWS_PER_TASK + 1;
    pose_job job = {group, fg_pose_relation_of(&group->plate->batch),
                    FG_TAKE(scratch, fg_score, tasks)};
    FG_TRY(scratch->status);
    FG_TRY(group->is_whitened ? FG_OK : whiten_poses(group, job.relation.noise, arena, scratch));
    FG_TRY(fg_spend(context, WORK_PER_POSE_ROW * (double)group->row_count));
    fg_parallel(context, tasks, compare_poses, &job);
    for (size_t task = 0; task < tasks; task++) {
        fg_add_score(&group->score, job.scores[task]);
    }
    return FG_OK;
}

/* Any other residual */

static void add_port(const fg_group *group, const fg_port *port) {
    size_t slot = 0;
    while (group->slots[slot].argument != port->argument) {
        slot++;
    }
    for (size_t row = 0; row < group->row_count; row++) {
        const fg_slot_binding *binding = &fg_bindings_of(group, row)[slot];
        const fg_fit_term term = fg_term_of(group, row);
        for (size_t i = 0; binding->column != FG_NOTHING && i < term.height; i++) {
            fg_chart_pull(fg_chart_at(group->estimate, binding->node),
                          fg_row(group->batch.operands[port->argument].values, row),
                          fg_row(port->matrix, row) + i * port->size,
                          term.matrix + i * term.width + binding->column);
        }
    }
}

fg_status fg_linearise_group(fg_group *group, const double *steps, fg_arena *scratch,
                             fg_rows *cov) {
    fg_context *context = group->estimate->context;
    fg_form form;
    fg_group_load(group, steps);
    FG_TRY(fg_linearise(context, &group->batch, group->free, scratch, &form));
    FG_TRY(fg_spend(context,
                    (double)group->row_count * (40 + 4 * (double)(group->height * group->widest))));
    fg_fill(group->row_count * group->equations.stride, 0, group->equations.data);
    for (size_t row = 0; row < group->row_count; row++) {
        const fg_fit_term term = fg_term_of(group, row);
        fg_copy_few(term.height, fg_row(form.offset, row), fg_offset_of(&term));
    }
    for (int port = 0; port < form.port_count; port++) {
        add_port(group, &form.ports[port]);
    }
    *cov = form.cov;
    return FG_OK;
}

/* The first piece shows how the noise is laid out. */
static fg_status evaluate_piece(fg_group *group, size_t first, fg_arena *arena, fg_arena *scratch) {
    const size_t count = fg_min_size(group->row_count - first, FG_PIECE_ROWS);
    fg_group piece = count == group->row_count ? *group : fg_piece_of(group, first, count);
    noise_rows noise = {0};
    FG_TRY(fg_group_make_batch(&piece, scratch));
    FG_TRY(fg_linearise_group(&piece, NULL, scratch, &noise.matrices));
    if (!group->whitenings) {
        FG_TRY(make_room_for_noise(group, noise, arena));
        piece.transforms = group->transforms;
        piece.whitenings = group->whitenings;
    }
    FG_TRY(group->is_whitened ? FG_OK : whiten(&piece, noise, scratch));
    group->has_hard_rows = piece.has_hard_rows;
    for (size_t row = 0; row < count; row++) {
        weigh_row(&piece, row, &group->score);
    }
    return FG_OK;
}

static fg_status evaluate_batch(fg_group *group, fg_arena *arena, fg_arena *scratch) {
    for (size_t first = 0; first < group->row_count; first += FG_PIECE_ROWS) {
        FG_TRY(evaluate_piece(group, first, arena, scratch));
        fg_arena_free(scratch);
    }
    group->is_whitened = true;
    return FG_OK;
}

fg_status fg_evaluate_residuals(fg_group *group, fg_arena *arena, fg_arena *scratch) {
    group->score = (fg_score){0};
    return (group->kind == FG_GROUP_LINEAR  ? evaluate_linear
            : group->kind == FG_GROUP_POSES ? evaluate_poses
                                            : evaluate_batch)(group, arena, scratch);
}
