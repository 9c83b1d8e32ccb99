/* The marginals of missing readings.
 *
 * A site says: leaf = target - S x + noise. The noise of a missing component is its regression W on
 * the whitened noise of those that were read, which is `row x - value`, plus a part that nothing
 * has seen. So the component is affine in x, plus noise of covariance C - W W'. */
#include "infer/kalman/pass.h"

/* Each array has a row for each missing component. */
typedef struct kalman_leaves {
    size_t *components;
    double *regression; /* W */
    double *slopes;     /* by x */
    double *with_state; /* slopes times the state's covariance */
    double *spreads;    /* by the origin */
} kalman_leaves;

static fg_status take_room(kalman_pass *pass) {
    const kalman_schedule *schedule = pass->model.schedule;
    fg_arena *arena = pass->arena;
    const size_t n = pass->model.size;
    const kalman_leaves room = {
        .components = FG_TAKE(arena, size_t, schedule->most_rows),
        .regression = FG_TAKE(arena, double, schedule->most_entries),
        .slopes = new_vectors(arena, n, schedule->most_rows),
        .with_state = new_vectors(arena, n, schedule->most_rows),
        .spreads = new_vectors(arena, n, schedule->most_rows),
    };
    pass->leaves = fg_arena_copy(arena, &room, 1, sizeof room);
    return arena->status;
}

static size_t regressor_count(const kalman_site *site) {
    return site->correlated ? site->view.count : 0;
}

/* Fills in the i-th missing component's rows, and returns its mean. */
static double express(const kalman_pass *pass, const kalman_site *site,
                      const kalman_estimate *state, size_t i) {
    const size_t n = pass->model.size;
    const kalman_leaves *leaves = pass->leaves;
    const fg_form *form = &site->piece->plate->form;
    const size_t row = pass->model.step - site->piece->first;
    const size_t component = leaves->components[i];
    const size_t count = regressor_count(site);
    const double *cov = fg_row(form->cov, row) + component * form->height;
    double *slopes = leaves->slopes + i * padded(n);
    double intercept = site->target[component];
    unpack(n, 1, fg_row(form->ports[site->piece->state].matrix, row) + component * n, slopes);
    scale(n, -sign_of(site->piece, site->piece->state), slopes, slopes);
    for (size_t j = 0; j < count; j++) {
        const kalman_reading *reading = &pass->model.readings[site->first_reading + j];
        const double weight = reading->variance * seen_through(&site->view, cov, j);
        leaves->regression[i * count + j] = weight;
        add_scaled(n, weight, reading->row, slopes);
        intercept -= weight * reading->value;
    }
    combine(n, NULL, slopes, state->cov, leaves->with_state + i * padded(n));
    if (state->has_spread) {
        combine(n, NULL, slopes, state->spread, leaves->spreads + i * padded(n));
    }
    return intercept + dot(n, slopes, state->mean);
}

/* Of the i-th and j-th missing components, less their noises' own. */
static double covariance(const kalman_pass *pass, const kalman_site *site, bool has_spread,
                         size_t i, size_t j) {
    const size_t n = pass->model.size;
    const kalman_leaves *leaves = pass->leaves;
    const size_t count = regressor_count(site);
    double sum = dot(n, leaves->with_state + i * padded(n), leaves->slopes + j * padded(n)) -
                 fg_dot(count, leaves->regression + i * count, leaves->regression + j * count);
    if (has_spread) {
        sum += dot(n, leaves->spreads + i * padded(n), leaves->spreads + j * padded(n));
    }
    return sum;
}

static bool is_variance_accurate(const kalman_pass *pass, const kalman_estimate *state, size_t i,
                                 double variance) {
    const size_t n = pass->model.size;
    const double *slopes = pass->leaves->slopes + i * padded(n);
    double terms = 0;
    for (size_t k = 0; k < n; k++) {
        terms += slopes[k] * slopes[k] * diagonal(n, state->cov, k);
    }
    return is_accurate(variance, variance_floor(&pass->model), terms);
}

/* False if a variance is lost in rounding. */
static bool give_leaf(const kalman_pass *pass, const kalman_site *site,
                      const kalman_estimate *state, double *mean, double *cov) {
    const fg_piece *piece = site->piece;
    const size_t height = piece->plate->form.height;
    const size_t row = pass->model.step - piece->first;
    const double *noise = fg_row(piece->plate->form.cov, row);
    size_t *components = pass->leaves->components;
    fg_fill(height * height, 0, cov);
    for (size_t a = 0, i = 0; a < height; a++) {
        if (!site->missing[a]) {
            mean[a] = fg_row(fg_port_operand(piece->plate, piece->leaf)->values, row)[a];
            continue;
        }
        components[i] = a;
        mean[a] = express(pass, site, state, i);
        for (size_t j = 0; j <= i; j++) {
            const size_t b = components[j];
            cov[a * height + b] = cov[b * height + a] =
                noise[a * height + b] + covariance(pass, site, state->has_spread, i, j);
        }
        if (!is_variance_accurate(pass, state, i, cov[a * height + a])) {
            return false;
        }
        cov[a * height + a] = fmax(cov[a * height + a], 0);
        i++;
    }
    return true;
}

fg_status fg_kalman_give_leaves(kalman_pass *pass, const kalman_estimate *posterior) {
    const kalman_model *model = &pass->model;
    if (!pass->leaves) {
        FG_TRY(take_room(pass));
    }
    for (size_t i = 0, index; i < model->site_count; i++) {
        const kalman_site *site = &model->sites[i];
        const size_t height = site->piece->plate->form.height;
        const fg_marginals *wanted = fg_kalman_wanted_leaf(
            model->schedule->problem, site->piece, model->step - site->piece->first, &index);
        if (wanted && !give_leaf(pass, site, posterior, wanted->mean + index * height,
                                 wanted->cov + index * height * height)) {
            return fg_kalman_decline(pass, "a missing reading's variance loses too many digits");
        }
    }
    return FG_OK;
}
