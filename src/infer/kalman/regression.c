/* A smoothed covariance as a sum, for steps where the smoother's difference P - P N P cancels. That
 * is where the filter knows far less than the smoother, as near the end of a long gap in a trend.
 *
 * The state is regressed on the next one (Rauch, Tung and Striebel), by J = P A' inverse(A P A' +
 * Q). With K = I - J A and the next step's smoothed covariance S, this step's is
 *
 *     K P K' + J (Q + S) J'. */
#include "infer/kalman/pass.h"

typedef struct kalman_regression {
    double *gain, *kept; /* J' and K' */
    double *middle, *half, *turned;
    double *lower, *solved; /* packed */
} kalman_regression;

static fg_status take_room(kalman_pass *pass) {
    fg_arena *arena = pass->arena;
    const size_t n = pass->model.size;
    const kalman_regression room = {new_matrix(arena, n),        new_matrix(arena, n),
                                    new_matrix(arena, n),        new_matrix(arena, n),
                                    new_matrix(arena, n),        FG_TAKE(arena, double, n *n),
                                    FG_TAKE(arena, double, n *n)};
    pass->regression = fg_arena_copy(arena, &room, 1, sizeof room);
    return arena->status;
}

/* False unless the prediction's covariance can be inverted accurately. */
static bool find_regression(const kalman_pass *pass) {
    const size_t n = pass->model.size;
    const kalman_transition *transition = &pass->model.transition;
    const kalman_regression *room = pass->regression;
    multiply(n, NULL, 1, transition->matrix.entries, pass->estimate.cov, room->half);
    multiply(n, transition->cov, 1, room->half, transition->transposed.entries, room->middle);
    pack(n, n, room->middle, room->lower);
    if (!fg_cholesky(n, room->lower)) {
        return false;
    }
    for (size_t i = 0; i < n; i++) {
        const double root = room->lower[i * n + i];
        if (!is_accurate(root * root, 0, diagonal(n, room->middle, i))) {
            return false;
        }
    }
    pack(n, n, room->half, room->solved);
    fg_solve_factored(n, room->lower, n, room->solved);
    unpack(n, n, room->solved, room->gain);
    return true;
}

/* cov += map' inner map, and the sizes of the terms on its diagonal go to `terms`. */
static void add_carried(const kalman_pass *pass, const double *map, const double *inner,
                        double *cov, double *terms) {
    const size_t n = pass->model.size;
    const kalman_regression *room = pass->regression;
    multiply(n, NULL, 1, inner, map, room->half);
    transpose(n, map, room->turned);
    multiply_symmetric(n, cov, 1, room->turned, room->half, cov);
    weigh_squares(n, inner, padded(n) + 1, map, room->half);
    add_scaled(n, 1, room->half, terms);
}

bool fg_kalman_regress(kalman_pass *pass, const double *next_cov, double *cov, double *terms) {
    const size_t n = pass->model.size;
    const kalman_transition *transition = &pass->model.transition;
    if (!transition->piece || (!pass->regression && take_room(pass) != FG_OK) ||
        !find_regression(pass)) {
        return false;
    }
    const kalman_regression *room = pass->regression;
    multiply(n, NULL, -1, transition->transposed.entries, room->gain, room->kept);
    for (size_t i = 0; i < n; i++) {
        room->kept[i * padded(n) + i] += 1;
    }
    copy_matrix(n, transition->cov, room->middle);
    fg_axpy(n * padded(n), 1, next_cov, room->middle);
    fg_fill(n * padded(n), 0, cov);
    fg_fill(n, 0, terms);
    add_carried(pass, room->kept, pass->estimate.cov, cov, terms);
    add_carried(pass, room->gain, room->middle, cov, terms);
    return true;
}
