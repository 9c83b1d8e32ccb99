/* Linear response: covariances from how the means move when a node is pulled (Welling and Teh,
 * 2004). Converged Gaussian means are right, so these covariances are too, at the cost of one more
 * run for each component that is asked for.
 *
 * Let a node's belief have soft equations R x = d, which S solves, and let C be its true
 * covariance. Tilting it by R x = d + e_k moves its mean by column k of D = C R' inverse(R C R' +
 * I). So with M = R D, C = D inverse(I - M) S'. */
#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "infer/bp/gaussian/equations.h"
#include "infer/bp/passing.h"
#include "math/dense.h"

/* About a minute. */
static const double most_work = 6e10;

typedef struct {
    fg_passing *passing;
    fg_outcome *outcome;
    double *fixed_point;
    fg_system system;
    double *belief, *tilt;
    double *solution, *moved; /* as fg_system_solve gives them: untilted, and tilted */
    double *shifts;           /* D', and then inverse(I - M) D' */
    double *complement;       /* I - M */
    double *mean, *cov;
} responder;

static void solve_belief(responder *self, size_t size, const double *belief, double *solution) {
    fg_system_clear(&self->system, size);
    fg_system_add_message(&self->system, belief, 0, size);
    fg_system_eliminate(&self->system, 0, size);
    fg_system_solve(&self->system, solution);
}

static fg_status find_shift(responder *self, uint32_t node, size_t row, double *shift) {
    fg_passing *passing = self->passing;
    const size_t size = passing->network->sizes[node];
    memcpy(self->tilt, self->belief, passing->algebra->width(size) * sizeof(double));
    self->tilt[row * (size + 1) + size] += 1;
    fg_passing_tilt(passing, node, self->tilt);

    fg_outcome tilted = {0};
    FG_TRY(fg_passing_run(passing, &tilted));
    self->outcome->converged &= tilted.converged;
    self->outcome->sweeps += tilted.sweeps;
    self->outcome->residual = fmax(self->outcome->residual, tilted.residual);

    solve_belief(self, size, fg_passing_belief(passing, node), self->moved);
    for (size_t i = 0; i < size; i++) {
        shift[i] = self->moved[i * (size + 1) + size] - self->mean[i];
    }
    memcpy(passing->messages, self->fixed_point,
           fg_offset_at(passing, passing->edge_count) * sizeof(double));
    fg_passing_tilt(passing, node, NULL);
    return FG_OK;
}

/* Multiplies out C. S is the same as C R' for the belief's own covariance, which is `cov` so far.
 */
static bool combine(responder *self, size_t size, size_t soft, const double *rows) {
    double *sources = self->moved; /* S' */
    for (size_t k = 0; k < soft; k++) {
        for (size_t j = 0; j < soft; j++) {
            self->complement[k * soft + j] =
                (k == j) - fg_dot(size, rows + k * (size + 1), self->shifts + j * size);
        }
        for (size_t i = 0; i < size; i++) {
            sources[k * size + i] = fg_dot(size, rows + k * (size + 1), self->cov + i * size);
        }
    }
    if (!fg_cholesky(soft, self->complement)) {
        return false;
    }
    fg_solve_factored(soft, self->complement, size, self->shifts);
    fg_fill(size * size, 0, self->cov);
    fg_multiply(size, size, soft, 0.5, self->shifts, FG_TRANSPOSED, sources, FG_AS_IS, self->cov);
    fg_multiply(size, size, soft, 0.5, sources, FG_TRANSPOSED, self->shifts, FG_AS_IS, self->cov);
    return true;
}

/* A belief that is improper, or that does not respond as a Gaussian would, is left as it was. */
static fg_status respond(responder *self, uint32_t node) {
    fg_passing *passing = self->passing;
    const size_t size = passing->network->sizes[node];
    memcpy(self->belief, fg_passing_belief(passing, node),
           passing->algebra->width(size) * sizeof(double));
    const fg_gaussian_message equations = fg_read_gaussian(size, self->belief);
    const size_t hard = equations.hard;
    if (equations.count < size) {
        return FG_OK;
    }
    solve_belief(self, size, self->belief, self->solution);
    for (size_t i = 0; i < size; i++) {
        const double *sources = self->solution + i * (size + 1);
        self->mean[i] = sources[size];
        for (size_t j = 0; j < size; j++) {
            self->cov[i * size + j] = fg_dot(size, sources, self->solution + j * (size + 1));
        }
    }
    for (size_t row = hard; row < size; row++) {
        FG_TRY(find_shift(self, node, row, self->shifts + (row - hard) * size));
    }
    if (combine(self, size, size - hard, self->belief + hard * (size + 1))) {
        fg_give_moments(passing->component, node, self->mean, self->cov, size);
    } else {
        self->outcome->converged = false;
    }
    return FG_OK;
}

static fg_status check_work(const fg_passing *passing, size_t sweeps, size_t *largest) {
    double runs = 0;
    double sweep = 0;
    for (uint32_t node = 0; node < passing->network->node_count; node++) {
        runs += fg_node_wanted(passing->component, node) ? passing->network->sizes[node] : 0;
        *largest = fg_max_size(*largest, passing->network->sizes[node]);
    }
    for (uint32_t term = 0; term < passing->network->term_count; term++) {
        sweep += fg_work_of(passing, term);
    }
    const double work = runs * sweep * (double)sweeps;
    return work <= most_work
               ? FG_OK
               : FG_FAIL(&passing->context->error, FG_TOO_EXPENSIVE,
                         "linear response would take about %.3g s; ask for fewer `beliefs`, or "
                         "leave out `method`",
                         work / 1e9);
}

static fg_status respond_all(fg_passing *passing, fg_outcome *outcome) {
    fg_arena *arena = passing->arena;
    size_t size = 0;
    FG_TRY(check_work(passing, outcome->sweeps, &size));
    const size_t width = passing->algebra->width(size);
    responder self = {
        .passing = passing,
        .outcome = outcome,
        .fixed_point = fg_arena_copy(arena, passing->messages,
                                     fg_offset_at(passing, passing->edge_count), sizeof(double)),
        .system = fg_system_new(arena, size, size),
        .belief = FG_TAKE(arena, double, width),
        .tilt = FG_TAKE(arena, double, width),
        .solution = FG_TAKE(arena, double, width),
        .moved = FG_TAKE(arena, double, width),
        .shifts = FG_TAKE(arena, double, width),
        .complement = FG_TAKE(arena, double, width),
        .mean = FG_TAKE(arena, double, size),
        .cov = FG_TAKE(arena, double, width),
    };
    FG_TRY(arena->status);
    for (uint32_t node = 0; outcome->converged && node < passing->network->node_count; node++) {
        FG_TRY(fg_node_wanted(passing->component, node) ? respond(&self, node) : FG_OK);
    }
    return FG_OK;
}

/* The messages are plain ones, whatever Inferencer the graph has. */
static fg_status run(const fg_component *component, const void *plan, fg_arena *scratch,
                     fg_outcome *outcome) {
    (void)plan;
    fg_passing passing;
    FG_TRY(fg_passing_open(component, scratch, &passing));
    FG_TRY(fg_passing_run(&passing, outcome));
    FG_TRY(fg_passing_weigh(&passing, outcome));
    FG_TRY(fg_passing_give_marginals(&passing));
    FG_TRY(outcome->undefined ? FG_OK : fg_passing_give_adjoints(&passing));
    if (component->kind == FG_FORM_TABLE) {
        outcome->reason = "Linear response gives covariances, which `joint` asks for. Discrete "
                          "marginals are those of belief propagation.";
        return FG_OK;
    }
    return passing.forest || !outcome->converged ? FG_OK : respond_all(&passing, outcome);
}

#define RESPONSE_SOLVER                                                                            \
    .name = "linear_response",                                                                     \
    .reason = "Covariances come from how belief propagation's means respond to a pull.",           \
    .free_energy = "bethe", .method = FG_METHOD_LINEAR_RESPONSE, .run = run

const fg_solver fg_discrete_response_solver = {RESPONSE_SOLVER, .kind = FG_FORM_TABLE};
const fg_solver fg_gaussian_response_solver = {RESPONSE_SOLVER, .kind = FG_FORM_LINEAR};
