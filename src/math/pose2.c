/* Poses in the plane (pose.h). */
#include <math.h>

#include "math/pose.h"

enum { X, Y, ANGLE, SIZE };

static double wrap(double angle) {
    return fabs(angle) <= M_PI ? angle : angle - 2 * M_PI * rint(angle / (2 * M_PI));
}

/* Along an arc, whose chord points halfway through the turn. */
static void move(const double *pose, const double *step, double *moved) {
    const double half = step[ANGLE] / 2;
    const double chord = fabs(half) < 1e-4 ? 1 - half * half / 6 : sin(half) / half;
    const double c = chord * cos(pose[ANGLE] + half);
    const double s = chord * sin(pose[ANGLE] + half);
    moved[X] = pose[X] + c * step[X] - s * step[Y];
    moved[Y] = pose[Y] + s * step[X] + c * step[Y];
    moved[ANGLE] = wrap(pose[ANGLE] + step[ANGLE]);
}

/* Adds the matrix [c -s x; s c y; 0 0 sign]. */
static void add_jacobian(double c, double s, double x, double y, double sign, double *to,
                         size_t stride) {
    if (to) {
        to[X] += c;
        to[Y] -= s;
        to[ANGLE] += x;
        to[stride + X] += s;
        to[stride + Y] += c;
        to[stride + ANGLE] += y;
        to[2 * stride + ANGLE] += sign;
    }
}

static void slope(const double *pose, double *jacobian) {
    for (int i = 0; i < SIZE * SIZE; i++) {
        jacobian[i] = 0;
    }
    add_jacobian(cos(pose[ANGLE]), sin(pose[ANGLE]), 0, 0, 1, jacobian, SIZE);
}

static void compare(const double *const poses[FG_POSE_PARTS], double *residual,
                    double *const jacobians[FG_POSE_PARTS], size_t stride) {
    const double *of = poses[FG_POSE_OF];
    const double *given = poses[FG_POSE_GIVEN];
    const double *mean = poses[FG_POSE_MEAN];
    const double c = cos(given[ANGLE] + mean[ANGLE]);
    const double s = sin(given[ANGLE] + mean[ANGLE]);
    const double mean_c = cos(mean[ANGLE]);
    const double mean_s = sin(mean[ANGLE]);

    /* From `given` to `of`, along the axes that `of` should have. */
    const double x = c * (of[X] - given[X]) + s * (of[Y] - given[Y]);
    const double y = c * (of[Y] - given[Y]) - s * (of[X] - given[X]);
    const double turn = wrap(of[ANGLE] - given[ANGLE] - mean[ANGLE]);
    residual[X] = x - (mean_c * mean[X] + mean_s * mean[Y]);
    residual[Y] = y - (mean_c * mean[Y] - mean_s * mean[X]);
    residual[ANGLE] = turn;

    add_jacobian(cos(turn), sin(turn), 0, 0, 1, jacobians[FG_POSE_OF], stride);
    add_jacobian(-mean_c, mean_s, y, -x, -1, jacobians[FG_POSE_GIVEN], stride);
    add_jacobian(-1, 0, residual[Y], -residual[X], -1, jacobians[FG_POSE_MEAN], stride);
}

static void get_rotation(const double *pose, double *matrix) {
    const double c = cos(pose[ANGLE]);
    const double s = sin(pose[ANGLE]);
    matrix[0] = matrix[3] = c;
    matrix[1] = -s;
    matrix[2] = s;
}

static void set_rotation(const double *matrix, double *pose) {
    pose[ANGLE] = atan2(matrix[2] - matrix[1], matrix[0] + matrix[3]);
}

static const double identity[SIZE] = {0};

const fg_pose_space fg_planar_poses = {
    .size = SIZE,
    .dimension = SIZE,
    .axes = 2,
    .identity = identity,
    .move = move,
    .slope = slope,
    .compare = compare,
    .get_rotation = get_rotation,
    .set_rotation = set_rotation,
};
