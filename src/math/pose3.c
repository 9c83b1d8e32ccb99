/* Poses in space (pose.h). */
#include <math.h>
#include <string.h>

#include "math/dense.h"
#include "math/pose.h"

enum { AXES = 3, SIZE = 7, DIMENSION = 6, SQUARINGS = 12 };

typedef struct {
    double x, y, z;
} triple;

typedef struct {
    triple v;
    double w;
} quaternion;

static const triple axes[AXES] = {{1, 0, 0}, {0, 1, 0}, {0, 0, 1}};

static inline triple triple_at(const double *numbers) {
    return (triple){numbers[0], numbers[1], numbers[2]};
}

static inline void put(triple a, double *to) {
    to[0] = a.x;
    to[1] = a.y;
    to[2] = a.z;
}

static inline triple times(double scale, triple a) {
    return (triple){scale * a.x, scale * a.y, scale * a.z};
}

/* a + scale b */
static inline triple plus(triple a, double scale, triple b) {
    return (triple){a.x + scale * b.x, a.y + scale * b.y, a.z + scale * b.z};
}

static inline double dot(triple a, triple b) {
    return a.x * b.x + a.y * b.y + a.z * b.z;
}

static inline triple cross(triple a, triple b) {
    return (triple){a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x};
}

static inline quaternion product(quaternion a, quaternion b) {
    return (quaternion){plus(plus(cross(a.v, b.v), a.w, b.v), b.w, a.v), a.w * b.w - dot(a.v, b.v)};
}

static inline quaternion inverse(quaternion q) {
    return (quaternion){times(-1, q.v), q.w};
}

static inline triple rotate(quaternion q, triple a) {
    return plus(a, 2, cross(q.v, plus(cross(q.v, a), q.w, a)));
}

/* Of length one, and with the sign that turns the shorter way. */
static inline quaternion unit(quaternion q) {
    const double scale = copysign(1 / sqrt(dot(q.v, q.v) + q.w * q.w), q.w);
    return (quaternion){times(scale, q.v), scale * q.w};
}

static inline quaternion rotation_of(const double *pose) {
    return unit((quaternion){triple_at(pose + AXES), pose[SIZE - 1]});
}

static void put_rotation(quaternion q, double *pose) {
    q = unit(q);
    put(q.v, pose + AXES);
    pose[SIZE - 1] = q.w;
}

/* Along a screw. With a = |v| and s = sin(a) / a, the translation t becomes
 * t + s^2 v x t + (1 - s cos(a)) / a^2 v x (v x t). */
static void move(const double *pose, const double *step, double *moved) {
    const triple t = triple_at(step);
    const triple v = triple_at(step + AXES);
    const double square = dot(v, v);
    const double a = sqrt(square);
    const double s = a < 1e-4 ? 1 - square / 6 : sin(a) / a;
    const double inward = a < 1e-4 ? 2.0 / 3 : (1 - s * cos(a)) / square;
    const triple chord = plus(plus(t, s * s, cross(v, t)), inward, cross(v, cross(v, t)));
    const quaternion q = rotation_of(pose);
    put(plus(triple_at(pose), 1, rotate(q, chord)), moved);
    put_rotation(product(q, (quaternion){times(s, v), cos(a)}), moved);
}

static inline void add_column(triple column, double *to, size_t stride) {
    to[0] += column.x;
    to[stride] += column.y;
    to[2 * stride] += column.z;
}

static void slope(const double *pose, double *jacobian) {
    const quaternion q = rotation_of(pose);
    fg_fill((size_t)SIZE * DIMENSION, 0, jacobian);
    for (size_t k = 0; k < AXES; k++) {
        const quaternion turned = product(q, (quaternion){axes[k], 0});
        add_column(rotate(q, axes[k]), jacobian + k, DIMENSION);
        add_column(turned.v, jacobian + (size_t)AXES * DIMENSION + AXES + k, DIMENSION);
        jacobian[(size_t)(SIZE - 1) * DIMENSION + AXES + k] = turned.w;
    }
}

/* For a step that undoes itself on the left of the error, about a point `arm` behind its end. */
static inline void add_left_jacobian(quaternion frame, triple arm, quaternion error, double *to,
                                     size_t stride) {
    for (size_t k = 0; to && k < AXES; k++) {
        const triple back = times(-1, rotate(frame, axes[k]));
        add_column(back, to + k, stride);
        add_column(times(2, cross(back, arm)), to + AXES + k, stride);
        add_column(plus(cross(back, error.v), error.w, back), to + AXES * stride + AXES + k,
                   stride);
    }
}

static void compare(const double *const poses[FG_POSE_PARTS], double *residual,
                    double *const jacobians[FG_POSE_PARTS], size_t stride) {
    const quaternion mean_back = inverse(rotation_of(poses[FG_POSE_MEAN]));
    const quaternion back = product(mean_back, inverse(rotation_of(poses[FG_POSE_GIVEN])));
    const quaternion error = unit(product(back, rotation_of(poses[FG_POSE_OF])));
    const triple arm =
        rotate(back, plus(triple_at(poses[FG_POSE_OF]), -1, triple_at(poses[FG_POSE_GIVEN])));
    const triple miss = plus(arm, -1, rotate(mean_back, triple_at(poses[FG_POSE_MEAN])));
    put(miss, residual);
    put(error.v, residual + AXES);

    double *to = jacobians[FG_POSE_OF];
    for (size_t k = 0; to && k < AXES; k++) {
        add_column(rotate(error, axes[k]), to + k, stride);
        add_column(plus(cross(error.v, axes[k]), error.w, axes[k]), to + AXES * stride + AXES + k,
                   stride);
    }
    add_left_jacobian(mean_back, arm, error, jacobians[FG_POSE_GIVEN], stride);
    add_left_jacobian((quaternion){.w = 1}, miss, error, jacobians[FG_POSE_MEAN], stride);
}

static void get_rotation(const double *pose, double *matrix) {
    const quaternion back = inverse(rotation_of(pose));
    for (size_t k = 0; k < AXES; k++) {
        put(rotate(back, axes[k]), matrix + k * AXES);
    }
}

/* The nearest rotation maximises trace(R' M), which is a quadratic form in its quaternion
 * (Davenport). Shifted to be positive and then squared over and over, that form's matrix tends to q
 * q'. */
static void set_rotation(const double *m, double *pose) {
    enum { N = 4 };
    const double shift = sqrt(fg_dot((size_t)AXES * AXES, m, m) * AXES) + 1e-300;
    double form[N][N] = {{shift + m[0] - m[4] - m[8], m[1] + m[3], m[2] + m[6], m[7] - m[5]},
                         {m[1] + m[3], shift + m[4] - m[0] - m[8], m[5] + m[7], m[2] - m[6]},
                         {m[2] + m[6], m[5] + m[7], shift + m[8] - m[0] - m[4], m[3] - m[1]},
                         {m[7] - m[5], m[2] - m[6], m[3] - m[1], shift + m[0] + m[4] + m[8]}};
    for (int round = 0; round < SQUARINGS; round++) {
        const double scale = 1 / (form[0][0] + form[1][1] + form[2][2] + form[3][3]);
        double square[N][N] = {0};
        for (int i = 0; i < N; i++) {
            for (int k = 0; k < N; k++) {
                for (int j = 0; j < N; j++) {
                    square[i][j] += (scale * form[i][k]) * (scale * form[k][j]);
                }
            }
        }
        memcpy(form, square, sizeof form);
    }
    int best = N - 1;
    for (int i = 0; i < N; i++) {
        best = form[i][i] > form[best][best] ? i : best;
    }
    put_rotation((quaternion){triple_at(form[best]), form[best][N - 1]}, pose);
}

static const double identity[SIZE] = {[SIZE - 1] = 1};

const fg_pose_space fg_spatial_poses = {
    .size = SIZE,
    .dimension = DIMENSION,
    .axes = AXES,
    .identity = identity,
    .move = move,
    .slope = slope,
    .compare = compare,
    .get_rotation = get_rotation,
    .set_rotation = set_rotation,
};
