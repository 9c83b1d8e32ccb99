/* Free energy by part. With B the unknowns that the first k parts share with the later ones, and
 * Z_k(B) what those k parts integrate to, their free energies come to
 *
 *     E[-log Z_k(B)] = F(the k parts alone) + the cross-entropy from B's belief to theirs alone.
 *
 * A part's share is the step from one such sum to the next, so the shares add up whatever happens.
 * The cross-entropy is between joint beliefs where those are exact and small, and otherwise taken
 * element by element. Where the parts alone have no distribution, their entropy goes to the next
 * part.
 *
 * Where B is empty, or is one variable whose belief is a table or a Gaussian, that belief stands in
 * for the k parts from then on. So a chain of parts takes time in proportion to its length. */
#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "factord/queries.h"
#include "graph/open/assembly.h"
#include "graph/private.h"
#include "graph/subgraph.h"
#include "infer/densities.h"
#include "infer/queries/selection.h"
#include "infer/solver.h"
#include "math/dense.h"
#include "meta/open/division.h"

typedef struct {
    fg_context *context;
    fg_arena *arena;
    fg_division division;
    const fg_belief *posterior; /* for each of its `joints` */
    bool exact;

    /* The parts before this one have been summed up. */
    uint32_t first;
    double free_energy;
    fg_builder stand_in; /* an edit */
} pass;

/* The parts from the pass's first up to one, as a graph. */
typedef struct {
    uint32_t part;
    const fg_graph *graph;
    fg_arena scratch;
    fg_query query; /* for B */
    fg_answer answer;
    size_t open_count; /* its variables that later parts touch */
} window;

/* A table, or a Gaussian. */
typedef struct {
    size_t size;
    const double *probs, *mean, *cov;
} law;

/* One of a pose, whose covariance is over other coordinates, has no size. */
static law law_of_element(const fg_belief *belief, size_t i) {
    const size_t states = belief->variable->states;
    const size_t n =
        belief->variable->dimension == belief->variable->size ? belief->variable->size : 0;
    return states > 0 ? (law){states, .probs = belief->probs + i * states}
                      : (law){n, .mean = belief->mean + i * n, .cov = belief->cov + i * n * n};
}

/* Adds the mean under `belief` of -log of `other`. Directions in which that has no spread count as
 * 0. */
static fg_status add_cross_entropy(law belief, law other, double *sum, fg_arena *scratch) {
    const size_t n = belief.size;
    for (size_t state = 0; belief.probs && state < n; state++) {
        *sum -= belief.probs[state] > 0 ? belief.probs[state] * log(other.probs[state]) : 0;
    }
    if (belief.probs || n == 0) {
        return FG_OK;
    }
    double *transform = FG_TAKE(scratch, double, n *n);
    double *spread = FG_TAKE(scratch, double, n *n);
    FG_TRY(scratch->status);
    fg_whitening whitening;
    fg_whiten(n, other.cov, transform, spread, &whitening);
    fg_fill(n * n, 0, spread);
    fg_multiply(n, n, n, 1, transform, FG_AS_IS, belief.cov, FG_AS_IS, spread);
    *sum -= whitening.log_det;
    for (const double *row = transform; row < transform + whitening.rank * n; row += n) {
        const double offset = fg_dot(n, row, belief.mean) - fg_dot(n, row, other.mean);
        *sum +=
            0.5 * (FG_LOG_TWO_PI + offset * offset + fg_dot(n, row, spread + (row - transform)));
    }
    return FG_OK;
}

static const fg_touched *touches_of(const pass *self, const fg_variable *in_window) {
    return &self->division.variables[fg_variable_named(self->division.graph, in_window->name)->id];
}

static fg_status find_boundary(const pass *self, window *at) {
    fg_reference *lists = FG_TAKE(&at->scratch, fg_reference, fg_variable_slots(at->graph));
    at->query = fg_query_default();
    at->query.beliefs = lists;
    for (uint32_t id = 0; id < fg_variable_slots(at->graph); id++) {
        const fg_variable *variable = fg_variable_at(at->graph, id);
        const fg_touched *touched = touches_of(self, variable);
        if (touched->last <= at->part) {
            continue;
        }
        uint32_t *elements = FG_TAKE(&at->scratch, uint32_t, variable->count);
        FG_TRY(at->scratch.status);
        size_t count = 0;
        for (uint32_t element = 0; element < variable->count; element++) {
            const fg_touch *touch = &touched->elements[element];
            elements[count] = element;
            count += touch->first <= at->part && at->part < touch->last;
        }
        lists[at->query.belief_count] =
            (fg_reference){.variable = id, .count = count, .index = elements};
        at->query.belief_count += count > 0;
        at->open_count++;
    }
    return at->scratch.status;
}

static fg_status add_one_by_one(const pass *self, window *at, double *sum) {
    for (size_t k = 0; k < at->query.belief_count; k++) {
        const fg_reference *list = &at->query.beliefs[k];
        const fg_belief *alone = &at->answer.beliefs[k];
        const fg_touched *touched = touches_of(self, alone->variable);
        for (size_t j = 0; j < list->count; j++) {
            const law posterior = law_of_element(&self->posterior[touched->joints],
                                                 touched->elements[list->index[j]].place);
            FG_TRY(add_cross_entropy(posterior, law_of_element(alone, j), sum, &at->scratch));
        }
    }
    return FG_OK;
}

static bool has_joint(const pass *self, const window *at) {
    enum { MOST_STATES = 1 << 16, MOST_DISCRETE = 16 };
    const fg_tally tally = fg_tally_of(at->graph, at->query.beliefs, at->query.belief_count);
    const bool small = tally.all_real ? tally.numbers <= FG_MAX_JOINT_NUMBERS
                                      : tally.discrete_elements == tally.elements &&
                                            tally.elements <= MOST_DISCRETE &&
                                            tally.joint_states <= MOST_STATES;
    return self->exact && at->answer.report.exact && tally.elements > 1 && small;
}

static fg_status add_jointly(const pass *self, window *at, double *sum) {
    const fg_graph *graph = self->division.graph;
    fg_query query = at->query;
    fg_reference *lists =
        fg_arena_copy(&at->scratch, query.beliefs, query.belief_count, sizeof *lists);
    FG_TRY(at->scratch.status);
    for (size_t k = 0; k < query.belief_count; k++) {
        lists[k].variable = fg_variable_named(graph, at->answer.beliefs[k].variable->name)->id;
    }
    query.beliefs = lists;
    fg_joint posterior;
    fg_joint alone;
    FG_TRY(fg_infer_joint(self->context, graph, &query, &at->scratch, &posterior));
    FG_TRY(fg_infer_joint(self->context, at->graph, &at->query, &at->scratch, &alone));
    return add_cross_entropy((law){posterior.size, posterior.probs, posterior.mean, posterior.cov},
                             (law){alone.size, alone.probs, alone.mean, alone.cov}, sum,
                             &at->scratch);
}

/* Whether the window's belief about its one open variable says all that the window does. */
static fg_status can_stand_in(const pass *self, window *at, bool *can) {
    const fg_variable *variable = at->answer.beliefs->variable;
    *can = at->answer.report.exact && variable->count == 1 && variable->rank <= 1 &&
           !fg_has_data(at->graph, variable->id) && !fg_has_likelihood(at->graph, variable->id);
    if (!*can || variable->states > 0) {
        return FG_OK;
    }
    fg_query query = at->query;
    query.goal = FG_FIND_PLAN;
    fg_answer planned;
    FG_TRY(fg_infer_densities(self->context, at->graph, &query, &at->scratch, &planned));
    *can = variable->domain == FG_REAL;
    for (size_t i = 0; i < planned.step_count; i++) {
        *can &= strcmp(planned.plan[i].method, fg_kalman_solver.name) == 0 ||
                strcmp(planned.plan[i].method, fg_elimination_solver.name) == 0;
    }
    return FG_OK;
}

static void state_belief(pass *self, const fg_belief *belief) {
    fg_arena *arena = self->arena;
    const fg_variable *variable = fg_variable_named(self->division.graph, belief->variable->name);
    const size_t square[] = {variable->size, variable->size};
    size_t counter = 0;
    fg_builder factor = fg_build(arena, 5);
    fg_put(&factor, "name", fg_text(fg_private_name(self->division.graph, "", &counter, arena)));
    fg_put(&factor, "type", fg_text(variable->states > 0 ? "prior" : "gaussian"));
    const fg_home home = fg_home_like(variable, variable->name);
    fg_put(&factor, "of", fg_run_in_home(arena, &home, 0, 1, true));
    if (variable->states > 0) {
        fg_put(&factor, "probs", fg_tensor(belief->probs, 1, &variable->states));
    } else {
        fg_put(&factor, "mean", fg_tensor(belief->mean, variable->rank, square));
        fg_put(&factor, "cov", fg_tensor(belief->cov, 2 * variable->rank, square));
    }
    const fg_value borrowed = fg_built_record(&factor);
    fg_put(&self->stand_in, "variables", fg_variable_declaration(variable, arena));
    fg_put(&self->stand_in, "factors",
           arena->status == FG_OK ? fg_value_copy(arena, &borrowed) : fg_null());
}

static fg_status score(pass *self, window *at, double *sum) {
    FG_TRY(find_boundary(self, at));
    FG_TRY(fg_infer_densities(self->context, at->graph, &at->query, &at->scratch, &at->answer));
    const double alone = *sum = self->free_energy + at->answer.free_energy;
    FG_TRY(has_joint(self, at) ? add_jointly(self, at, sum) : add_one_by_one(self, at, sum));
    bool sums_up = at->open_count == 0;
    if (at->open_count == 1 && at->query.belief_count == 1) {
        FG_TRY(can_stand_in(self, at, &sums_up));
    }
    if (sums_up && isfinite(alone)) {
        self->first = at->part + 1;
        self->free_energy = alone;
        self->stand_in = fg_build(self->arena, 2);
        if (at->open_count == 1) {
            state_belief(self, at->answer.beliefs);
        }
    }
    return self->arena->status;
}

/* The free energy, less losses, of the parts up to this one; NaN if they have none alone. */
static fg_status sum_up_to(pass *self, uint32_t part, double *sum) {
    const fg_buckets *factors = &self->division.factors;
    const uint32_t start = factors->first[self->first];
    window at = {.part = part};
    fg_arena_init(&at.scratch, self->context);
    const fg_graph *parts;
    fg_status status = fg_subgraph(self->context, self->division.graph, factors->items + start,
                                   factors->first[part + 1] - start, &at.scratch, &parts);
    if (status == FG_OK) {
        status = fg_edit_built(self->context, parts, &self->stand_in, &at.graph);
    }
    status = status == FG_OK ? score(self, &at, sum) : status;
    fg_graph_release(at.graph);
    fg_graph_release(parts);
    fg_arena_free(&at.scratch);
    if (status == FG_UNDERDETERMINED || status == FG_POLARITY) {
        *sum = NAN;
        return FG_OK;
    }
    return status;
}

static fg_status find_posterior(pass *self) {
    fg_query query = fg_query_default();
    query.beliefs = self->division.joints;
    query.belief_count = self->division.joint_count;
    fg_answer answer = {0};
    FG_TRY(query.belief_count > 0 ? fg_infer_densities(self->context, self->division.graph, &query,
                                                       self->arena, &answer)
                                  : FG_OK);
    self->posterior = answer.beliefs;
    return FG_OK;
}

/* Soft evidence is in no part. Gives how many parts have anything in them. */
static size_t add_energies(const fg_division *division, const fg_answer *answer,
                           fg_part_share *shares) {
    const fg_value parts = fg_parts_of(division->graph);
    size_t count = parts.length;
    for (size_t part = 0; part <= count; part++) {
        shares[part].name = part < count ? parts.keys[part] : "";
    }
    for (const fg_share *share = answer->shares; share < answer->shares + answer->share_count;
         share++) {
        const size_t id = fg_factor_id(division->graph, share->factor);
        const size_t part = id == FG_NO_ID ? parts.length : division->part_of[id];
        *(share->is_loss ? &shares[part].loss : &shares[part].energy) += share->energy;
        count = fg_max_size(count, part + 1);
    }
    return fg_max_size(count, 1);
}

fg_status fg_free_energy_by_part(fg_context *context, const fg_graph *graph,
                                 const fg_answer *answer, fg_arena *arena,
                                 const fg_part_share **shares, size_t *count) {
    pass self = {
        .context = context, .arena = arena, .exact = answer->report.exact, .stand_in.arena = arena};
    FG_TRY(fg_divide(context, graph, arena, &self.division));
    fg_part_share *parts = FG_ZEROS(arena, fg_part_share, self.division.count);
    FG_TRY(arena->status);
    FG_TRY(isnan(answer->log_z) ? FG_OK : find_posterior(&self));
    *shares = parts;
    *count = add_energies(&self.division, answer, parts);
    double before = 0;
    for (uint32_t part = 0; part < *count; part++) {
        double sum = -answer->log_z;
        if (part + 1 < *count && !isnan(sum)) {
            FG_TRY(sum_up_to(&self, part, &sum));
            sum = isfinite(sum) ? sum : before + parts[part].energy;
        }
        parts[part].entropy = parts[part].energy - (sum - before);
        parts[part].free_energy = sum - before + parts[part].loss;
        before = sum;
    }
    return FG_OK;
}
