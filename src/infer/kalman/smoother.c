/* The backward pass: the disturbance smoother (de Jong, 1989; Koopman, 1993), which inverts no
 * covariance.
 *
 * At each step it recalls the prediction, repeats the readings, and joins the filtered estimate to
 * the message from later steps. Then it takes that message back through the readings (passage.h).
 */
#include "infer/kalman/passage.h"
#include "infer/kalman/settling.h"

typedef struct kalman_smoother {
    kalman_smoothed step;
    kalman_message message; /* to the model's step */
    const kalman_run *run;  /* the latest that does not lie after that step */
    double *cov;            /* the posterior's, with the origin integrated out */
    double *next_cov;       /* the posterior's at the step after, given the origin */
    kalman_settling settling;
} smoother;

static bool is_in_run(const smoother *self, size_t step) {
    return self->run && step < self->run->end;
}

FG_INLINE void recall(size_t n, kalman_pass *pass, const smoother *self) {
    const size_t step = pass->model.step;
    kalman_trail *trail = &pass->trail;
    kalman_estimate *estimate = &pass->estimate;
    unpack(n, 1, trail_mean(trail, step), estimate->mean);
    if (!self->step.settled) {
        unpack(n, n, is_in_run(self, step) ? self->run->cov : trail_cov(trail, step),
               estimate->cov);
    }
    if (!IS_SMALL(n) && !is_in_run(self, step) && covers(&trail->marginals, step - 1)) {
        fetch_ahead(trail_cov(trail, step - 1), n * n);
    }
    estimate->has_spread = step < pass->spread_end;
    if (estimate->has_spread) {
        unpack(n, n, fg_kalman_trail_matrix(trail, trail->spread_pages, step), estimate->spread);
        standardise(n, pass);
    }
}

FG_INLINE void repeat_readings(size_t n, kalman_pass *pass, bool settled) {
    kalman_estimate *estimate = &pass->estimate;
    for (size_t j = 0; !settled && j < pass->model.reading_count;) {
        j = condition_cov(n, pass, j);
    }
    for (size_t j = 0; j < pass->model.reading_count; j++) {
        const kalman_reading *reading = &pass->model.readings[j];
        condition_mean(n, reading, &pass->updates[j], estimate->mean);
        if (estimate->has_spread) {
            condition_spread(n, reading, &pass->updates[j], estimate->spread);
        }
    }
}

/* r becomes A' r, and N becomes A' N A. The message as it was is kept as the step's `next`. */
FG_INLINE void back_through_transition(size_t n, kalman_pass *pass, smoother *self) {
    const kalman_transition *transition = &pass->model.transition;
    kalman_message *message = &self->message;
    kalman_message *next = &self->step.next;
    swap_arrays(&message->slope, &next->slope);
    combine(n, NULL, next->slope, transition->matrix.entries, message->slope);
    if (!self->step.settled) {
        swap_arrays(&message->curvature, &next->curvature);
        apply_to_both_sides(n, &transition->transposed, &transition->matrix, NULL, next->curvature,
                            pass->matrices, message->curvature);
    }
    if (pass->estimate.has_spread) {
        swap_arrays(&message->slope_spread, &next->slope_spread);
        apply_map(n, &transition->transposed, next->slope_spread, message->slope_spread);
    }
}

/* Integrates the origin out of the posterior. False if a variance is lost beside its `terms`. */
FG_INLINE bool complete_cov(size_t n, kalman_pass *pass, smoother *self, const double *terms) {
    kalman_estimate *posterior = &self->step.posterior;
    self->cov = posterior->cov;
    if (posterior->has_spread) {
        self->cov = pass->matrices[1];
        add_square(n, posterior->cov, 1, posterior->spread, pass->matrices[0], self->cov);
    }
    const double floor = variance_floor(&pass->model);
    for (size_t i = 0; i < n; i++) {
        double *variance = &self->cov[i * padded(n) + i];
        if (!is_accurate(*variance, floor, terms[i]) || isinf(*variance)) {
            return false;
        }
        if (*variance < 0) {
            *variance = 0;
        }
    }
    return true;
}

static __attribute__((noinline)) bool join_by_regression(kalman_pass *pass, smoother *self) {
    double *terms = pass->vectors[0];
    return fg_kalman_regress(pass, self->next_cov, self->step.posterior.cov, terms) &&
           complete_cov(pass->model.size, pass, self, terms);
}

/* False if a variance is lost in rounding. */
FG_INLINE bool join_covs(size_t n, kalman_pass *pass, smoother *self) {
    const kalman_estimate *filtered = &pass->estimate;
    kalman_estimate *posterior = &self->step.posterior;
    swap_arrays(&posterior->cov, &self->next_cov);
    multiply(n, NULL, 1, self->message.curvature, filtered->cov, pass->matrices[0]);
    multiply_symmetric(n, filtered->cov, -1, filtered->cov, pass->matrices[0], posterior->cov);
    double *terms = pass->vectors[0];
    weigh_squares(n, self->message.curvature, padded(n) + 1, filtered->cov, terms);
    for (size_t i = 0; i < n; i++) {
        terms[i] += diagonal(n, filtered->cov, i);
    }
    return complete_cov(n, pass, self, terms) || join_by_regression(pass, self);
}

FG_INLINE fg_status give_state(size_t n, kalman_pass *pass, smoother *self) {
    const size_t step = pass->model.step;
    const kalman_estimate *filtered = &pass->estimate;
    kalman_estimate *posterior = &self->step.posterior;
    posterior->has_spread = filtered->has_spread;
    if (posterior->has_spread) {
        multiply(n, filtered->spread, 1, filtered->cov, self->message.slope_spread,
                 posterior->spread);
    }
    if (pass->model.schedule->wants_covs && !self->step.settled && !join_covs(n, pass, self)) {
        FG_TRY(pass->arena->status);
        return fg_kalman_decline(pass, "a smoothed variance loses too many digits");
    }
    combine(n, filtered->mean, self->message.slope, filtered->cov, posterior->mean);
    pack(n, 1, posterior->mean, trail_mean(&pass->trail, step));
    if (covers(&pass->trail.marginals, step)) {
        pack(n, n, self->cov, trail_cov(&pass->trail, step));
    }
    return FG_OK;
}

FG_INLINE fg_status smooth_step(size_t n, kalman_pass *pass, smoother *self) {
    recall(n, pass, self);
    repeat_readings(n, pass, self->step.settled);
    if (pass->model.transition.piece) {
        back_through_transition(n, pass, self);
    }
    FG_TRY(pass->model.schedule->wants_means ? give_state(n, pass, self) : FG_OK);
    back_through_readings(n, pass, self->step.settled, &self->message);
    return FG_OK;
}

static fg_status smooth_any_step(kalman_pass *pass, smoother *self) {
    return SPECIALISED(smooth_step, pass->model.size, pass, self);
}

static bool owes_leaves(const kalman_model *model) {
    return model->stretch->wants_leaves && model->reading_count < model->stretch->rows;
}

/* With N settled too, takes the rest of the run: all at once if only the state is wanted there. */
static fg_status run_steadily(kalman_pass *pass, smoother *self, size_t *step) {
    const kalman_model *model = &pass->model;
    if (model->stretch->wants_adjoints || owes_leaves(model)) {
        self->step.settled = true;
        return FG_OK;
    }
    const size_t end = *step;
    *step = self->run->first;
    return FG_KERNELS(fg_kalman_smooth_steadily)(pass, *step, end, self->run->cov, self->cov,
                                                 self->message.slope);
}

static void expect_run(smoother *self, const kalman_run *run) {
    self->run = run;
    self->step.settled = false;
    restart_settling(&self->settling);
}

static fg_status smooth_steps(kalman_pass *pass, smoother *self) {
    const kalman_model *model = &pass->model;
    const double work = 2 * step_work(model->size, model->schedule->most_rows);
    for (size_t step = pass->trail.end; step-- > pass->trail.first;) {
        if (self->run && step < self->run->first) {
            expect_run(self, self->run->earlier);
        }
        FG_TRY(fg_spend(pass->context, work));
        FG_TRY(move_to(pass, step));
        FG_TRY(smooth_any_step(pass, self));
        if (owes_leaves(model)) {
            FG_TRY(fg_kalman_give_leaves(pass, &self->step.posterior));
        }
        if (model->stretch->wants_adjoints) {
            FG_TRY(FG_KERNELS(fg_kalman_add_adjoints)(pass, &self->step));
        }
        if (is_in_run(self, step) && !self->step.settled &&
            has_settled(&self->settling, self->message.curvature, 0)) {
            FG_TRY(run_steadily(pass, self, &step));
        }
    }
    return FG_OK;
}

static kalman_message new_message(fg_arena *arena, size_t n) {
    return (kalman_message){new_vectors(arena, n, 1), new_matrix(arena, n), new_matrix(arena, n)};
}

static fg_status take_room(kalman_pass *pass) {
    const size_t n = pass->model.size;
    smoother room = {
        .step = {.posterior = new_estimate(pass->arena, n), .next = new_message(pass->arena, n)},
        .message = new_message(pass->arena, n),
        .next_cov = new_matrix(pass->arena, n),
    };
    room.cov = room.step.posterior.cov;
    pass->smoother = fg_arena_copy(pass->arena, &room, 1, sizeof room);
    FG_TRY(pass->arena->status);
    return fg_kalman_settling_init(n, pass->arena, &pass->smoother->settling);
}

fg_status FG_KERNELS(fg_kalman_smooth)(kalman_pass *pass) {
    if (pass->trail.first == pass->trail.end) {
        return FG_OK;
    }
    FG_TRY(pass->smoother ? FG_OK : take_room(pass));
    expect_run(pass->smoother, pass->trail.last_run);
    FG_TRY(smooth_steps(pass, pass->smoother));
    fg_kalman_trail_give_means(&pass->trail);
    return FG_OK;
}
