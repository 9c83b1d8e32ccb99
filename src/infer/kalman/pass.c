/* Setting a pass up. */
#include "infer/kalman/pass.h"

static fg_status take_updates(kalman_pass *pass, size_t n, size_t count) {
    fg_arena *arena = pass->arena;
    const size_t group = group_limit(n) > 1 ? padded(group_limit(n)) : 0;
    double *gains = new_vectors(arena, n, count + group); /* side by side, as a group needs them */
    double *others = new_vectors(arena, n, 3 * count);
    pass->updates = FG_TAKE(arena, kalman_update, count);
    pass->group_rows = new_vectors(arena, n, group);
    pass->group_work = new_vectors(arena, n, group);
    FG_TRY(arena->status);
    for (size_t j = 0; j < count; j++, others += 3 * padded(n)) {
        pass->updates[j] = (kalman_update){.gain = gains + j * padded(n),
                                           .sensitivity = others,
                                           .multiplier_spread = others + padded(n),
                                           .curvature = others + 2 * padded(n)};
    }
    return FG_OK;
}

fg_status FG_KERNELS(fg_kalman_begin)(const kalman_schedule *schedule, fg_arena *arena,
                                      kalman_pass *pass) {
    const size_t n = schedule->chain->state->variable->size;
    *pass = (kalman_pass){
        .context = schedule->problem->context,
        .arena = arena,
        .estimate = new_estimate(arena, n),
        .step = schedule->first,
        .spread_end = schedule->end,
        .vectors = {new_vectors(arena, n, 1), new_vectors(arena, n, 1)},
        .matrices = {new_matrix(arena, n), new_matrix(arena, n)},
    };
    FG_TRY(take_updates(pass, n, schedule->most_rows));
    FG_TRY(FG_KERNELS(fg_kalman_model_init)(schedule, arena, &pass->model));
    FG_TRY(FG_KERNELS(fg_kalman_origin_init)(n, arena, &pass->origin));
    return FG_KERNELS(fg_kalman_filter_init)(pass);
}
