#include "infer/laplace/expectations.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "infer/forms/gradient.h"
#include "infer/forms/plate.h"
#include "infer/forms/pointwise.h"
#include "infer/laplace/spread.h"
#include "infer/lower.h"
#include "math/dense.h"

/* The shift counts to first order, by differences over this share of it. */
static const double shift_share = 1e-2;

/* The damping that a pull needs, as a share of the diagonal. */
static const double slight_damping = 1e-14;

typedef struct {
    fg_fit *fit;
    double share;      /* that this Gaussian has in the answer */
    double *duals;     /* room for any term's multiplier, complement and cross */
    double **spreads;  /* by group; NULL where no gradient needs them */
    bool is_rehearsal; /* only the spreads are kept */
} expectations;

/* Spreads are kept for the groups whose kind has its bit in `kinds`. */
static fg_status set_up(expectations *e, unsigned kinds) {
    fg_fit *fit = e->fit;
    e->spreads = FG_ZEROS(&fit->arena, double *, fit->group_count);
    e->duals = FG_TAKE(&fit->arena, double, fit->tallest *(1 + fit->tallest + fit->widest));
    FG_TRY(fit->arena.status);
    for (size_t i = 0; i < fit->group_count; i++) {
        fg_group *group = &fit->groups[i];
        if (kinds >> group->kind & 1) {
            FG_TRY(fg_group_make_batch(group, &fit->arena));
            e->spreads[i] = FG_TAKE(&fit->arena, double,
                                    fg_multiply_sizes(group->term_count, fg_spread_size(group)));
        }
    }
    return fit->arena.status;
}

/* The duals that give the Gaussian's share of a term's adjoints (form.h). */
static fg_linear_posterior share_duals(const expectations *e, const fg_fit_term *term,
                                       const fg_linear_posterior *whole) {
    const size_t n = term->height;
    double *multiplier = e->duals, *complement = multiplier + n, *cross = complement + n * n;
    fg_fill(n * (1 + n + term->width), 0, e->duals);
    fg_axpy(n, e->share, whole->multiplier, multiplier);
    fg_axpy(n * n, e->share, whole->complement, complement);
    fg_multiply(n, n, 1, e->share - 1, multiplier, FG_AS_IS, whole->multiplier, FG_AS_IS,
                complement);
    fg_axpy(n * term->width, e->share, whole->cross, cross);
    return (fg_linear_posterior){multiplier, complement, whole->mean, cross};
}

/* A linear plate has adjoints of its own, which are in terms of values and not of steps. */
static void give_adjoints(const fg_fit *fit, uint32_t origin, fg_linear_posterior posterior) {
    const fg_estimate *estimate = fit->estimate;
    const fg_network *network = estimate->component->network;
    double *mean = fit->spare;
    for (uint32_t edge = network->first_edge[origin]; edge < network->first_edge[origin + 1];
         edge++) {
        const uint32_t node = network->edge_node[edge];
        mean += fg_unknown_part(fg_chart_at(estimate, node), fg_value_at(estimate, node), mean);
    }
    fg_axpy((size_t)(mean - fit->spare), 1, posterior.mean, fit->spare);
    posterior.mean = fit->spare;
    fg_term_adjoints(estimate->component, origin, &posterior);
}

static bool wants_term(void *user, uint32_t term) {
    return term < ((const expectations *)user)->fit->first_volume;
}

static void take_term(void *user, uint32_t index, const fg_linear_posterior *posterior,
                      const double *cov) {
    const expectations *e = user;
    const fg_group *group = fg_group_of(e->fit, index);
    const size_t row = index - group->first_term;
    const fg_fit_term term = fg_term_of(group, row);
    double *spreads = e->spreads[group - e->fit->groups];
    if (spreads) {
        fg_keep_spread(group, row, posterior, cov, spreads);
    }
    if (e->is_rehearsal) {
        return;
    }
    if (group->kind != FG_GROUP_LINEAR) {
        /* Half the trace of the curvature times the covariance, to which a hard row adds one. */
        const double *spread = term.is_curvature ? cov : posterior->cross;
        group->plate->energy +=
            e->share * (fg_dot((size_t)term.height * term.width, term.matrix, spread) - term.hard) /
            2;
    } else if (fg_wants_adjoints(&group->plate->form)) {
        give_adjoints(e->fit, group->origins[row],
                      e->share < 1 ? share_duals(e, &term, posterior) : *posterior);
    }
}

/* One group's gradients, while they are being summed. */
typedef struct {
    const fg_group *group;
    const double *kept;
    double *steps;
    double *numbers; /* a weight for each row; or a multiplier and a complement */
    fg_arena *scratch;
} pulling;

/* Central differences take turns to step back and forth. */
static double sign_of(size_t turn) {
    return turn % 2 ? 1 : -1;
}

static fg_status pull_general_at(const pulling *p, double weight) {
    const fg_group *group = p->group;
    fg_fill(group->row_count, weight, p->numbers);
    fg_group_load(group, p->steps);
    FG_TRY(fg_log_density(group->estimate->context, &group->batch, p->numbers, p->scratch,
                          p->numbers + group->row_count));
    fg_arena_free(p->scratch);
    return FG_OK;
}

static fg_status pull_general(const pulling *p) {
    for (size_t point = 0; point <= 2 * p->group->widest; point++) {
        FG_TRY(pull_general_at(p, fg_sigma_point(p->group, p->kept, point, p->steps)));
    }
    return FG_OK;
}

/* The adjoints for one row of a residual, at the point that has been stepped to. */
typedef fg_linear_posterior seeder(const pulling *p, size_t row, size_t turn);

static fg_linear_posterior seed_own(const pulling *p, size_t row, size_t turn) {
    (void)turn;
    const double *kept = p->kept + row * fg_spread_size(p->group);
    return (fg_linear_posterior){.multiplier = kept, .complement = kept + p->group->height};
}

/* A multiplier, with the complement that leaves the noise no adjoint. */
static fg_linear_posterior seed_with(const pulling *p, double scale, const double *numbers,
                                     size_t stride) {
    const size_t n = p->group->height;
    for (size_t i = 0; i < n; i++) {
        p->numbers[i] = scale * numbers[i * stride];
    }
    for (size_t i = 0; i < n * n; i++) {
        p->numbers[n + i] = p->numbers[i / n] * p->numbers[i % n];
    }
    return (fg_linear_posterior){.multiplier = p->numbers, .complement = p->numbers + n};
}

/* Between the two steps in one column, these make the adjoint of that column of the Jacobian. */
static fg_linear_posterior seed_jacobian(const pulling *p, size_t row, size_t turn) {
    const double step = p->steps[row * p->group->widest + turn / 2];
    return seed_with(p, step == 0 ? 0 : 1 / (2 * step),
                     fg_spread_cross(p->group, p->kept, row) + turn / 2, p->group->widest);
}

static fg_linear_posterior seed_shift(const pulling *p, size_t row, size_t turn) {
    return seed_with(p, sign_of(turn) / (2 * shift_share), seed_own(p, row, turn).multiplier, 1);
}

static fg_status pull_residuals_at(const pulling *p, seeder *seed, size_t turn) {
    fg_context *context = p->group->estimate->context;
    fg_plate point;
    fg_group_load(p->group, p->steps);
    FG_TRY(fg_lower_batch(context, &p->group->batch, p->scratch, &point));
    FG_TRY(fg_make_adjoints(p->scratch, &point));
    for (size_t row = 0; row < p->group->row_count; row++) {
        const fg_linear_posterior adjoints = seed(p, row, turn);
        fg_known_row_adjoints(&point, row, &adjoints);
    }
    FG_TRY(fg_pull_back(context, &point, p->scratch));
    fg_arena_free(p->scratch);
    return FG_OK;
}

static fg_status pull_residuals(const pulling *p, const double *reaches) {
    FG_TRY(pull_residuals_at(p, seed_own, 0));
    for (size_t turn = 0; p->group->kind != FG_GROUP_POSES && turn < 2 * p->group->widest; turn++) {
        fg_step_column(p->group, turn / 2, sign_of(turn), reaches, p->steps);
        FG_TRY(pull_residuals_at(p, seed_jacobian, turn));
    }
    return FG_OK;
}

static fg_status pull_shift(const pulling *p, const fg_fit *fit, const double *shift) {
    const fg_group *group = p->group;
    for (size_t turn = 0; group->kind != FG_GROUP_POSES && turn < 2; turn++) {
        for (size_t row = 0; row < group->term_count; row++) {
            fg_fit_gather(fit, group->first_term + (uint32_t)row, shift,
                          p->steps + row * group->widest);
        }
        fg_scale(group->term_count * group->widest, sign_of(turn) * shift_share, p->steps);
        FG_TRY(group->kind == FG_GROUP_GENERAL
                   ? pull_general_at(p, sign_of(turn) / (2 * shift_share))
                   : pull_residuals_at(p, seed_shift, turn));
    }
    return FG_OK;
}

/* Whether the plate wants the gradient of an argument that is not worked out from others. */
static bool is_learned(const fg_group *group, int argument) {
    return group->plate->batch.operands[argument].gradient.data &&
           group->plate->batch.factor->arguments[argument].source != FG_FROM_FORMULA;
}

static void hand_over_gradient(const fg_group *group, int argument, double share) {
    const size_t size = group->batch.factor->arguments[argument].size;
    for (size_t row = 0; row < fg_rows_apart(group, argument); row++) {
        fg_axpy(
            size, share, fg_sum_row(group->batch.operands[argument].gradient, row),
            fg_sum_row(group->plate->batch.operands[argument].gradient, fg_plate_row(group, row)));
    }
}

static fg_status pull_group(const expectations *e, fg_group *group, const double *shift,
                            fg_arena *scratch) {
    fg_fit *fit = e->fit;
    fg_arena *arena = &fit->arena;
    const int count = group->batch.factor->argument_count;
    for (int i = 0; i < count; i++) {
        const size_t size = group->batch.factor->arguments[i].size;
        const size_t rows = fg_rows_apart(group, i);
        group->batch.operands[i].gradient =
            (fg_sums){is_learned(group, i) ? FG_ZEROS(arena, double, rows *size) : NULL,
                      group->batch.operands[i].values.stride ? size : 0};
    }
    const pulling p = {
        group, e->spreads[group - fit->groups],
        FG_ZEROS(arena, double, group->term_count * group->widest),
        FG_TAKE(arena, double, 2 * group->row_count + group->height * (1 + group->height)),
        scratch};
    double *reaches;
    FG_TRY(fg_fit_reaches(fit, group, arena, &reaches));
    FG_TRY(group->kind == FG_GROUP_GENERAL ? pull_general(&p) : pull_residuals(&p, reaches));
    FG_TRY(pull_shift(&p, fit, shift));
    for (int i = 0; i < count; i++) {
        if (is_learned(group, i)) {
            hand_over_gradient(group, i, e->share);
        }
    }
    return FG_OK;
}

/* Gives the sink the pull that shifts the mean, which takes a solve of its own to find. */
static fg_status allow_for_skew(expectations *e, fg_arena *scratch, fg_sink *sink) {
    fg_fit *fit = e->fit;
    fg_solution solution;
    e->is_rehearsal = true;
    FG_TRY(fg_fit_solve(fit, *sink, &solution));
    e->is_rehearsal = false;
    FG_TRY(fg_fit_find_diagonal(fit));
    double *damping = fg_arena_copy(&fit->arena, fit->diagonal, fit->unknown_count, sizeof(double));
    double *pull = FG_ZEROS(&fit->arena, double, fit->unknown_count);
    FG_TRY(fit->arena.status);
    for (size_t i = 0; i < fit->group_count; i++) {
        FG_TRY(e->spreads[i] ? fg_pull_for_skew(fit, &fit->groups[i], e->spreads[i], scratch, pull)
                             : FG_OK);
        fg_arena_free(scratch);
    }
    fg_scale(fit->unknown_count, slight_damping, damping);
    if (isfinite(fg_dot(fit->unknown_count, pull, pull))) {
        sink->damping = damping;
        sink->pull = pull;
    }
    FG_TRY(fg_fit_evaluate(fit));
    for (size_t i = 0; i < fit->group_count; i++) {
        if (e->spreads[i]) {
            fg_ease_robust_rows(&fit->groups[i], e->spreads[i]);
        }
    }
    return FG_OK;
}

static fg_sink sink_of(expectations *e) {
    return (fg_sink){.wants_term = wants_term,
                     .term = take_term,
                     .with_term_cov = e->fit->has_curvatures,
                     .user = e};
}

static fg_status give_expectations(fg_fit *fit, double share, fg_arena *scratch) {
    const bool with_gradient = fit->estimate->component->problem->query->gradient;
    expectations e = {.fit = fit, .share = share};
    fg_sink sink = sink_of(&e);
    fg_solution solution;
    FG_TRY(set_up(&e, with_gradient ? ~(1U << FG_GROUP_LINEAR) : 0));
    FG_TRY(with_gradient ? allow_for_skew(&e, scratch, &sink) : FG_OK);
    FG_TRY(fg_fit_solve(fit, sink, &solution));

    for (size_t i = 0; i < fit->group_count; i++) {
        fg_group *group = &fit->groups[i];
        group->plate->energy += group->kind == FG_GROUP_LINEAR ? 0 : share * group->score.energy;
        if (e.spreads[i] && fg_wants_gradient(&group->plate->batch)) {
            FG_TRY(pull_group(&e, group, solution.means, scratch));
        }
    }
    return FG_OK;
}

/* F is the mean of those of two Gaussians (residuals.h). */
static fg_status give_robust_expectations(fg_fit *fit, fg_arena *scratch) {
    FG_TRY(give_expectations(fit, 0.5, scratch));
    FG_TRY(fg_fit_temper(fit, false));
    return give_expectations(fit, 0.5, scratch);
}

fg_status fg_give_expectations(fg_fit *fit) {
    fg_arena scratch;
    fg_arena_init(&scratch, fit->estimate->context);
    const fg_status status = fit->has_robust_noise ? give_robust_expectations(fit, &scratch)
                                                   : give_expectations(fit, 1, &scratch);
    fg_arena_free(&scratch);
    return status;
}

fg_status fg_find_skew(fg_fit *fit, double *steps) {
    expectations e = {.fit = fit};
    fg_sink sink = sink_of(&e);
    fg_solution solution;
    fg_arena scratch;
    fg_arena_init(&scratch, fit->estimate->context);
    FG_TRY(set_up(&e, 1U << FG_GROUP_GENERAL));
    const fg_status status = allow_for_skew(&e, &scratch, &sink);
    fg_arena_free(&scratch);
    FG_TRY(status);
    FG_TRY(fg_fit_solve(fit, (fg_sink){.damping = sink.damping, .pull = sink.pull}, &solution));
    memcpy(steps, solution.means, fit->unknown_count * sizeof *steps);
    return FG_OK;
}
