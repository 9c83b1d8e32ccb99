#include "factors/pose_relation.h"

#include <math.h>

#include "base/memory.h"
#include "factors/types.h"
#include "math/dense.h"

/* How far from one the squared length of a quaternion may be, as for a pose's data. */
static const double most_stretch = 1e-2;

enum { WORK_PER_ROW = 100 };

const fg_pose_space *fg_pose_space_of(fg_domain domain) {
    return domain == FG_POSE2 ? &fg_planar_poses : domain == FG_POSE3 ? &fg_spatial_poses : NULL;
}

bool fg_is_pose_relation(const fg_factor *factor) {
    return (factor->type == &fg_between_type || factor->type == &fg_prior_type) &&
           fg_pose_space_of(factor->arguments[0].domain);
}

static bool is_zero(const fg_argument *argument) {
    return argument->source == FG_FROM_CONSTANT && argument->rank == 0 && argument->numbers[0] == 0;
}

fg_pose_relation fg_pose_relation_of(const fg_batch *batch) {
    static const char *const names[FG_POSE_PARTS] = {"of", "given", "mean"};
    fg_pose_relation relation = {.space = fg_pose_space_of(batch->factor->arguments[0].domain)};
    for (int part = 0; part < FG_POSE_PARTS; part++) {
        fg_input *pose = &relation.poses[part];
        *pose = fg_input_named(batch, names[part]);
        if (!pose->argument || is_zero(pose->argument)) {
            *pose = (fg_input){.values = {relation.space->identity, 0}, .known = true};
        }
    }
    const fg_input precision = fg_input_named(batch, "precision");
    relation.noise = (fg_noise){precision.argument ? precision : fg_input_named(batch, "cov"),
                                precision.argument != NULL, relation.space->dimension};
    return relation;
}

static fg_status check_pose(fg_error *error, const fg_factor *factor, const fg_pose_space *space,
                            const fg_input *pose) {
    const fg_argument *argument = pose->argument;
    if (fg_is_constant(argument) ? !fg_has_shape(pose, 1, &space->size)
                                 : fg_pose_space_of(argument->domain) != space) {
        return fg_refuse_channel(error, factor, argument->channel, "must be a %s like `of`: %s",
                                 fg_domain_names[factor->arguments[0].domain],
                                 space->axes == 2 ? "[x, y, angle]" : "[x, y, z, qx, qy, qz, qw]");
    }
    const bool has_quaternions = fg_is_constant(argument) && space == &fg_spatial_poses;
    const size_t rows = has_quaternions ? fg_distinct_rows(pose->values.stride, factor->count) : 0;
    for (size_t row = 0; row < rows; row++) {
        const double *q = fg_row(pose->values, row) + space->axes;
        if (!(fabs(fg_dot(4, q, q) - 1) <= most_stretch)) {
            return fg_refuse_channel(
                error, factor, argument->channel,
                "must end in a quaternion [qx, qy, qz, qw] of length 1, which item %zu does not",
                row);
        }
    }
    return FG_OK;
}

fg_status fg_pose_relation_check(fg_context *context, const fg_factor *factor) {
    const fg_batch batch = fg_unbound(factor);
    const fg_pose_relation relation = fg_pose_relation_of(&batch);
    for (const fg_input *pose = relation.poses; pose < relation.poses + FG_POSE_PARTS; pose++) {
        FG_TRY(pose->argument ? check_pose(&context->error, factor, relation.space, pose) : FG_OK);
    }
    FG_TRY(fg_require_continuous(&context->error, factor, relation.noise.input.argument->channel));
    FG_TRY(fg_noise_check_shape(&context->error, factor, &relation.noise));
    fg_arena scratch;
    fg_arena_init(&scratch, context);
    const fg_status status = fg_noise_check_values(context, &batch, &relation.noise, &scratch);
    fg_arena_free(&scratch);
    return status;
}

static void compare_row(const fg_pose_relation *relation, size_t row, double *residual,
                        double *const jacobians[FG_POSE_PARTS]) {
    const double *poses[FG_POSE_PARTS];
    for (int part = 0; part < FG_POSE_PARTS; part++) {
        poses[part] = fg_row(relation->poses[part].values, row);
    }
    relation->space->compare(poses, residual, jacobians, relation->space->dimension);
}

/* The form has no ports, and minus the residual for its offset. */
fg_status fg_pose_relation_lower(fg_context *context, const fg_batch *batch, fg_arena *arena,
                                 fg_form *form) {
    for (int i = 0; i < batch->factor->argument_count; i++) {
        if (!batch->operands[i].known) {
            return FG_OK;
        }
    }
    const fg_pose_relation relation = fg_pose_relation_of(batch);
    const size_t height = relation.space->dimension;
    FG_TRY(fg_noise_check_values(context, batch, &relation.noise, arena));
    FG_TRY(fg_spend(context, WORK_PER_ROW * (double)batch->count));
    double *offsets = FG_TAKE(arena, double, fg_multiply_sizes(batch->count, height));
    FG_TRY(arena->status);
    for (size_t row = 0; row < batch->count; row++) {
        compare_row(&relation, row, offsets + row * height, (double *[FG_POSE_PARTS]){0});
    }
    fg_scale(batch->count * height, -1, offsets);
    *form = (fg_form){
        .kind = FG_FORM_LINEAR, .child = -1, .height = height, .offset = {offsets, height}};
    return fg_noise_lower(context, &relation.noise, batch->count, arena, &form->cov);
}

/* The gradient by a pose's numbers is that by its steps, carried along the pose's slope. */
static void pull_back_pose(const fg_pose_relation *relation, int part, const fg_form *form,
                           size_t row) {
    const fg_pose_space *space = relation->space;
    const fg_input *pose = &relation->poses[part];
    double residual[FG_MAX_POSE_DIMENSION];
    double jacobian[FG_MAX_POSE_DIMENSION * FG_MAX_POSE_DIMENSION] = {0};
    double by_step[FG_MAX_POSE_DIMENSION] = {0};
    double slope[FG_MAX_POSE_SIZE * FG_MAX_POSE_DIMENSION];
    double *jacobians[FG_POSE_PARTS] = {0};
    jacobians[part] = jacobian;
    compare_row(relation, row, residual, jacobians);
    fg_multiply(1, space->dimension, space->dimension, -1, fg_sum_row(form->d_offset, row),
                FG_AS_IS, jacobian, FG_AS_IS, by_step);
    space->slope(fg_row(pose->values, row), slope);
    fg_multiply(space->size, 1, space->dimension, 1, slope, FG_AS_IS, by_step, FG_AS_IS,
                fg_sum_row(pose->gradient, row));
}

fg_status fg_pose_relation_pull_back(fg_context *context, const fg_batch *batch,
                                     const fg_form *form, fg_arena *scratch) {
    const fg_pose_relation relation = fg_pose_relation_of(batch);
    for (int part = 0; part < FG_POSE_PARTS; part++) {
        const size_t rows = relation.poses[part].gradient.data ? batch->count : 0;
        FG_TRY(fg_spend(context, 2 * WORK_PER_ROW * (double)rows));
        for (size_t row = 0; row < rows; row++) {
            pull_back_pose(&relation, part, form, row);
        }
    }
    return fg_noise_pull_back(context, &relation.noise, batch->count, form, scratch);
}
