/* Differentiating through a discrete fixed point, in the logarithms of messages.
 *
 * On an edge of a term whose counting number is 1 / a, the message is t = p u, where p is its
 * power, u is what the tempered term sends, and u follows the other edges' reflected cavities n =
 * belief - a t. So with l the adjoint of t and v that of n,
 *
 *     v = (du/dn)' p l        l = (the function's slope at the node) + (sum of v there) - a v,
 *
 * which is itself solved by sweeps. The small matrices du/dn, and the slopes of u in the term's
 * exponent, are finite differences. */
#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "infer/bp/discrete/weights.h"
#include "infer/bp/shaping/general.h"
#include "math/dense.h"

static const double nudge = 1e-6;
static const double settled = 1e-5; /* the last sweep's step, as a share of the first's */
static const double step_share = 0.7;
enum { MOST_SWEEPS = 300 };

typedef struct {
    fg_passing *passing;
    const fg_controls *controls;
    double **jacobians; /* by term: rows are the states of n, and columns those of u */
    double *sent;       /* u, laid out like the messages, as are the next two */
    double *by_exponent;
    double *v;
    double **total;  /* by node: l + a v */
    double *nudged;  /* room for one term's numbers, as is the next */
    double *powered; /* p l */
} adjoints;

static size_t width_of(const fg_passing *passing, uint32_t term) {
    const uint32_t *edges = &passing->network->first_edge[term];
    return fg_offset_at(passing, edges[1]) - fg_offset_at(passing, edges[0]);
}

static size_t start_of(const fg_passing *passing, uint32_t term) {
    return fg_offset_at(passing, passing->network->first_edge[term]);
}

static double exponent_of(const adjoints *self, uint32_t term) {
    return self->controls->exponents ? self->controls->exponents[term] : 1;
}

/* A state that is ruled out stays so, and has no slope. */
static double finite_log(double weight) {
    return weight == 0 ? 0 : fg_log_of_weight(weight);
}

static void send_logs(const adjoints *self, void *terms, uint32_t term, const double *cavities,
                      double *logs) {
    self->passing->algebra->send(terms, term, cavities, logs);
    for (size_t i = 0; i < width_of(self->passing, term); i++) {
        logs[i] = finite_log(logs[i]);
    }
}

static void find_slopes(const adjoints *self, void *terms, uint32_t term, const double *cavities,
                        double *slopes) {
    const double *sent = self->sent + start_of(self->passing, term);
    send_logs(self, terms, term, cavities, slopes);
    for (size_t i = 0; i < width_of(self->passing, term); i++) {
        slopes[i] = (slopes[i] - sent[i]) / nudge;
    }
}

static fg_status linearise(adjoints *self, void *hotter, uint32_t term) {
    fg_passing *passing = self->passing;
    void *tempered = passing->shaping->tempered;
    const size_t width = width_of(passing, term);
    FG_TRY(fg_spend(passing->context, (double)(width + 2) * fg_work_of(passing, term)));
    self->jacobians[term] = fg_arena_take(passing->arena, width, width * sizeof(double));
    FG_TRY(passing->arena->status);
    FG_TRY(fg_passing_gather(passing, term, passing->cavities));
    const double *cavities = fg_shaping_reflect(passing, term, passing->cavities);
    send_logs(self, tempered, term, cavities, self->sent + start_of(passing, term));
    find_slopes(self, hotter, term, cavities, self->by_exponent + start_of(passing, term));
    memcpy(self->nudged, cavities, width * sizeof *cavities);
    for (size_t i = 0; i < width; i++) {
        self->nudged[i] = cavities[i] < 0 ? cavities[i] + nudge : cavities[i] * exp(nudge);
        find_slopes(self, tempered, term, self->nudged, self->jacobians[term] + i * width);
        self->nudged[i] = cavities[i];
    }
    return FG_OK;
}

static fg_status linearise_all(adjoints *self) {
    const fg_passing *passing = self->passing;
    const uint32_t count = passing->network->term_count;
    double *exponents = FG_TAKE(passing->arena, double, count);

    FG_TRY(passing->arena->status);
    for (uint32_t term = 0; term < count; term++) {
        exponents[term] = exponent_of(self, term) + (fg_is_shaped_term(passing, term) ? nudge : 0);
    }
    void *hotter;
    FG_TRY(passing->algebra->open(passing->component, exponents, passing->arena, &hotter));
    for (uint32_t term = 0; term < count; term++) {
        FG_TRY(fg_arity(passing->network, term) > 1 ? linearise(self, hotter, term) : FG_OK);
    }
    return FG_OK;
}

static void find_powered(const adjoints *self, uint32_t term) {
    const fg_passing *passing = self->passing;
    const uint32_t *edges = &passing->network->first_edge[term];
    double *powered = self->powered;
    for (uint32_t edge = edges[0]; edge < edges[1]; edge++) {
        const double *total = self->total[passing->network->edge_node[edge]];
        const double *v = self->v + fg_offset_at(passing, edge);
        const double power = fg_power_at(self->controls, edge);
        for (size_t s = 0; s < fg_size_at(passing, edge); s++) {
            *powered++ = power * (total[s] - fg_fraction_of(self->controls, term) * v[s]);
        }
    }
}

/* Returns the size of the step. */
static double update(const adjoints *self, uint32_t term) {
    const fg_passing *passing = self->passing;
    const uint32_t *edges = &passing->network->first_edge[term];
    const size_t width = width_of(passing, term);
    const double *row = self->jacobians[term];
    double moved = 0;
    find_powered(self, term);
    for (uint32_t edge = edges[0]; edge < edges[1]; edge++) {
        double *v = self->v + fg_offset_at(passing, edge);
        for (size_t s = 0; s < fg_size_at(passing, edge); s++, row += width) {
            const double step = step_share * (fg_dot(width, row, self->powered) - v[s]);
            v[s] += step;
            self->total[passing->network->edge_node[edge]][s] += step;
            moved += fabs(step);
        }
    }
    return moved;
}

static fg_status solve(const adjoints *self, bool *stable) {
    const fg_passing *passing = self->passing;
    double first = 0;
    double moved = 0;
    for (int sweep = 0; sweep < MOST_SWEEPS && moved >= settled * first; sweep++) {
        moved = 0;
        for (uint32_t term = passing->network->term_count; term-- > 0;) {
            FG_TRY(fg_spend(passing->context, fg_work_of(passing, term)));
            moved += self->jacobians[term] ? update(self, term) : 0;
        }
        first = sweep == 0 ? moved : first;
    }
    *stable = moved < sqrt(settled) * first;
    return FG_OK;
}

/* The power is the correction over a, and the exponent is the emphasis times a. */
static void give_slopes(const adjoints *self, uint32_t term, double *const *by_control) {
    const fg_passing *passing = self->passing;
    const uint32_t *edges = &passing->network->first_edge[term];
    const double a = fg_fraction_of(self->controls, term);
    const size_t start = start_of(passing, term);
    find_powered(self, term);
    const double by_exponent =
        fg_dot(width_of(passing, term), self->powered, self->by_exponent + start);
    double by_a = by_exponent * exponent_of(self, term) / a;
    for (uint32_t edge = edges[0]; edge < edges[1]; edge++) {
        const size_t size = fg_size_at(passing, edge);
        const size_t at = fg_offset_at(passing, edge);
        const double by_log_power = fg_dot(size, self->powered + at - start, self->sent + at);
        by_control[FG_CORRECTION][edge] =
            by_log_power / fg_control_at(self->controls, FG_CORRECTION, edge);
        by_a -= by_log_power / a;
        for (size_t s = 0; s < size; s++) {
            by_a -= self->v[at + s] * finite_log(passing->messages[at + s]);
        }
    }
    for (uint32_t edge = edges[0]; edge < edges[1]; edge++) {
        by_control[FG_COUNTING_NUMBER][edge] = -by_a * a * a / (edges[1] - edges[0]);
        by_control[FG_EMPHASIS][edge] = by_exponent * a / (edges[1] - edges[0]);
    }
}

/* A control that is held at a limit has no slope. */
static void drop_bounded(const fg_passing *passing, fg_control control, double *slopes) {
    for (uint32_t edge = 0; edge < passing->edge_count; edge++) {
        const double value = fg_control_at(&passing->shaping->controls, control, edge);
        if (value == fg_limits_of[control].least || value == fg_limits_of[control].most) {
            slopes[edge] = 0;
        }
    }
}

fg_status fg_shaping_slopes(fg_passing *passing, const double *by_node,
                            double *const by_control[FG_CONTROL_COUNT]) {
    const fg_network *network = passing->network;
    fg_arena *arena = passing->arena;
    const size_t numbers = fg_offset_at(passing, passing->edge_count);
    adjoints self = {
        .passing = passing,
        .controls = &passing->shaping->controls,
        .jacobians = FG_ZEROS(arena, double *, network->term_count),
        .sent = FG_TAKE(arena, double, numbers),
        .by_exponent = FG_TAKE(arena, double, numbers),
        .v = FG_ZEROS(arena, double, numbers),
        .total = FG_TAKE(arena, double *, network->node_count),
        .nudged = FG_TAKE(arena, double, passing->widest),
        .powered = FG_TAKE(arena, double, passing->widest),
    };
    for (uint32_t node = 0; arena->status == FG_OK && node < network->node_count; node++) {
        self.total[node] = fg_arena_copy(arena, by_node, network->sizes[node], sizeof(double));
        by_node += network->sizes[node];
    }
    FG_TRY(arena->status);
    FG_TRY(linearise_all(&self));
    bool stable;
    FG_TRY(solve(&self, &stable));
    for (uint32_t term = 0; stable && term < network->term_count; term++) {
        if (fg_is_shaped_term(passing, term)) {
            give_slopes(&self, term, by_control);
        }
    }
    for (fg_control control = FG_COUNTING_NUMBER; control < FG_CONTROL_COUNT; control++) {
        drop_bounded(passing, control, by_control[control]);
    }
    return FG_OK;
}
