/* Free energy by part. With B the unknowns that the first k parts share with the later ones, and
 * Z_k(B) what those k parts integrate to, their free energies come to
 *
 *     E[-log Z_k(B)] = F(the k parts alone) + the cross-entropy from B's belief to theirs alone,
 *
 * and a part's share is the step from one such sum to the next. The last part has what is left, so
 * the shares add up whatever happens.
 *
 * The parts are eliminated in their order. Each is solved in a window (window.h) with the summaries
 * of the earlier parts that it depends on, and leaves summaries in its turn. So its share is the
 * window's F, plus the worth of the summaries that it leaves, less the worth of those that it uses.
 * A summary is the window's belief about its boundary, wherever a table or a Gaussian says all of
 * that. Elsewhere it is the window's very contents, until those grow long and give way to a belief
 * for each element. So the time is in proportion to the number of parts, where those meet in
 * discrete or real variables, or in poses. */
#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "factord/queries.h"
#include "factors/pose_relation.h"
#include "graph/open/interface.h"
#include "infer/densities.h"
#include "infer/queries/selection.h"
#include "infer/solver.h"
#include "math/dense.h"
#include "meta/open/window.h"

enum { MOST_PARTS_KEPT = 16, MOST_JOINT_STATES = 1 << 16, MOST_JOINT_DISCRETE = 16 };

/* Parts that leave an unknown flat get a prior with this many times its posterior variance. The
 * shares are then off by about the reciprocal. */
static const double diffuseness = 1e8;

typedef struct fg_summary {
    fg_contents contents;
    double worth;          /* a cross-entropy; and, if the contents have parts, their free energy */
    fg_boundary_law joint; /* if it has elements, its cross-entropy is still to be added */
    uint32_t made_by, used_by;
    const struct fg_summary *heir; /* see pass_on */
    struct fg_summary *older;
} summary;

typedef struct {
    fg_context *context;
    fg_arena *arena;
    fg_division division;
    const fg_belief *posterior; /* for each of its `joints` */
    bool exact;
    fg_part_share *shares; /* their `free_energy` is summed up here, with no losses */
    uint32_t last;
    summary *newest;
} pass;

/* One part's turn. */
typedef struct {
    uint32_t part;
    fg_arena scratch;
    fg_contents contents;
    summary **used;
    size_t used_count, used_capacity;
    fg_part_window window;
    fg_answer answer;
} turn;

static fg_touch *touch_of(const pass *self, const fg_reference *element) {
    return &self->division.variables[element->variable].elements[element->start];
}

static fg_boundary_law posterior_of(const pass *self, const fg_reference *element) {
    const fg_belief *joints = &self->posterior[self->division.variables[element->variable].joints];
    return fg_law_of(joints, touch_of(self, element)->place, element);
}

static fg_status use_summary(pass *self, turn *at, summary *used) {
    at->used = fg_arena_grow(&at->scratch, at->used, &at->used_capacity, at->used_count + 1,
                             sizeof(summary *));
    FG_TRY(at->scratch.status);
    at->used[at->used_count++] = used;
    used->used_by = at->part;
    for (size_t i = 0; i < used->contents.part_count; i++) {
        fg_contents_add_part(&at->contents, used->contents.parts[i], &at->scratch);
    }
    for (size_t i = 0; i < used->contents.law_count; i++) {
        fg_contents_add_law(&at->contents, used->contents.laws[i], &at->scratch);
    }
    return fg_spend(self->context, 100 + 20 * (double)used->contents.law_count);
}

static fg_status use_summaries_on(pass *self, turn *at, const fg_reference *reference) {
    const fg_touch *touches = self->division.variables[reference->variable].elements;
    for (size_t i = 0; touches && i < reference->count; i++) {
        summary *found = touches[fg_element(reference, i)].summary;
        FG_TRY(found && found->used_by > at->part ? use_summary(self, at, found) : FG_OK);
    }
    return FG_OK;
}

static fg_status gather(pass *self, turn *at) {
    const fg_buckets *factors = &self->division.factors;
    for (uint32_t k = factors->first[at->part]; k < factors->first[at->part + 1]; k++) {
        const fg_factor *factor = fg_factor_at(self->division.graph, factors->items[k]);
        for (int i = 0; i < factor->argument_count; i++) {
            const fg_argument *argument = &factor->arguments[i];
            FG_TRY(argument->source == FG_FROM_VARIABLE
                       ? use_summaries_on(self, at, &argument->reference)
                       : FG_OK);
        }
    }
    fg_contents_add_part(&at->contents, at->part, &at->scratch);
    return at->scratch.status;
}

/* A new summary for these elements, with nothing in it yet. NULL if memory runs out. */
static summary *leave_summary(pass *self, const turn *at, const fg_reference *elements,
                              size_t count) {
    summary *made = FG_TAKE(self->arena, summary, 1);
    if (made) {
        *made = (summary){.made_by = at->part, .used_by = self->last, .older = self->newest};
        self->newest = made;
    }
    for (size_t i = 0; i < count; i++) {
        touch_of(self, &elements[i])->summary = made;
    }
    return made;
}

/* Leaves the free energy NaN if the window has none. */
static fg_status solve(pass *self, turn *at) {
    fg_graph_release(at->window.graph);
    fg_status status = fg_window_open(self->context, &self->division, &at->contents, at->part,
                                      &at->scratch, &at->window);
    if (status == FG_OK) {
        status = fg_infer_densities(self->context, at->window.graph, &at->window.query,
                                    &at->scratch, &at->answer);
    }
    if (status == FG_UNDERDETERMINED || status == FG_POLARITY) {
        at->answer.free_energy = NAN;
        return FG_OK;
    }
    return status;
}

/* Whether a Gaussian or a table on the element can be a factor beside its data. */
static bool can_be_stated(const pass *self, const fg_reference *element) {
    const fg_graph *graph = self->division.graph;
    const fg_variable *variable = fg_variable_at(graph, element->variable);
    return variable->domain == FG_DISCRETE || fg_pose_space_of(variable->domain) ||
           (variable->domain == FG_REAL && variable->rank <= 1 &&
            (variable->size == 1 || !fg_has_data(graph, variable->id)));
}

/* The priors join the window's contents, and their expected energy is taken off again. */
static fg_status add_diffuse_priors(pass *self, turn *at, double *energy) {
    for (size_t i = 0; i < at->window.count; i++) {
        const fg_boundary_law posterior = posterior_of(self, &at->window.boundary[i]);
        if (posterior.probs || !can_be_stated(self, posterior.elements)) {
            continue;
        }
        const fg_boundary_law prior = fg_law_copy(posterior, self->arena);
        FG_TRY(self->arena->status);
        fg_scale(prior.size * prior.size, diffuseness, (double *)prior.cov);
        double own;
        FG_TRY(fg_cross_entropy(posterior, prior, &at->scratch, &own));
        *energy += own;
        fg_contents_add_law(&at->contents, prior, &at->scratch);
    }
    return at->scratch.status;
}

static bool has_joint(const pass *self, const turn *at) {
    const fg_selection_tally tally =
        fg_tally_of(self->division.graph, at->window.boundary, at->window.count);
    const bool small = tally.all_real ? tally.numbers <= FG_MAX_JOINT_NUMBERS
                                      : tally.discrete_elements == tally.elements &&
                                            tally.elements <= MOST_JOINT_DISCRETE &&
                                            tally.joint_states <= MOST_JOINT_STATES;
    return self->exact && at->answer.report.exact && tally.elements > 1 && small;
}

static bool are_correlated(const pass *self, fg_boundary_law joint) {
    for (size_t i = 0, row = 0; i < joint.count; i++) {
        const size_t end =
            row + fg_variable_at(self->division.graph, joint.elements[i].variable)->size;
        for (; row < end; row++) {
            const double *later = joint.cov + row * joint.size + end;
            if (fg_dot(joint.size - end, later, later) > 0) {
                return true;
            }
        }
    }
    return false;
}

/* The window's joint belief about its boundary, or else a law of no elements. *apart says whether
 * each element's own belief is known to tell as much. */
static fg_status find_joint(pass *self, turn *at, fg_boundary_law *law, bool *apart) {
    *law = (fg_boundary_law){0};
    *apart = at->window.count == 1;
    if (!has_joint(self, at)) {
        return FG_OK;
    }
    fg_joint joint;
    FG_TRY(
        fg_infer_joint(self->context, at->window.graph, &at->window.query, &at->scratch, &joint));
    const fg_boundary_law found = {at->window.boundary, at->window.count, joint.size, joint.probs,
                                   joint.mean,          joint.cov,        NULL};
    *apart = !found.probs && !are_correlated(self, found);
    *law = *apart ? *law : fg_law_copy(found, self->arena);
    return self->arena->status;
}

/* Whether the window's belief about its boundary is exactly a table, or exactly a Gaussian. */
static fg_status is_plain(const pass *self, turn *at, bool *plain) {
    *plain = at->answer.report.exact;
    if (!*plain || at->answer.beliefs->variable->states > 0) {
        return FG_OK;
    }
    fg_query query = at->window.query;
    query.goal = FG_FIND_PLAN;
    fg_answer planned;
    FG_TRY(fg_infer_densities(self->context, at->window.graph, &query, &at->scratch, &planned));
    for (size_t i = 0; i < planned.step_count; i++) {
        *plain &= strcmp(planned.plan[i].method, fg_kalman_solver.name) == 0 ||
                  strcmp(planned.plan[i].method, fg_elimination_solver.name) == 0;
    }
    return FG_OK;
}

static fg_status score_element(const pass *self, turn *at, size_t i, double *entropy) {
    const fg_reference *element = &at->window.boundary[i];
    return fg_cross_entropy(posterior_of(self, element),
                            fg_law_of(&at->answer.beliefs[i], 0, element), &at->scratch, entropy);
}

static fg_status leave_each_element(pass *self, turn *at) {
    for (size_t i = 0; i < at->window.count; i++) {
        const fg_reference *element = &at->window.boundary[i];
        summary *made = leave_summary(self, at, element, 1);
        FG_TRY(self->arena->status);
        const fg_boundary_law law =
            fg_law_copy(fg_law_of(&at->answer.beliefs[i], 0, element), self->arena);
        fg_contents_add_law(&made->contents, law, self->arena);
        FG_TRY(score_element(self, at, i, &made->worth));
    }
    return self->arena->status;
}

/* The window's free energy is part of the summary's worth, since a later window will have it again.
 */
static fg_status leave_contents(pass *self, turn *at, summary *made) {
    const fg_contents *all = &at->contents;
    made->contents = (fg_contents){
        .parts = fg_arena_copy(self->arena, all->parts, all->part_count, sizeof *all->parts),
        .part_count = all->part_count,
        .laws = fg_arena_copy(self->arena, all->laws, all->law_count, sizeof *all->laws),
        .law_count = all->law_count};
    self->shares[at->part].free_energy -= at->answer.free_energy;
    made->worth += at->answer.free_energy;
    return self->arena->status;
}

static fg_status summarise(pass *self, turn *at) {
    bool can_state = true;
    for (size_t i = 0; i < at->window.count; i++) {
        can_state &= can_be_stated(self, &at->window.boundary[i]);
    }
    fg_boundary_law joint;
    bool apart;
    bool plain = false;
    FG_TRY(find_joint(self, at, &joint, &apart));
    FG_TRY(can_state && (apart || joint.count > 0) ? is_plain(self, at, &plain) : FG_OK);
    const bool as_law = plain || (can_state && at->contents.part_count >= MOST_PARTS_KEPT);
    if (as_law && joint.count == 0) {
        return leave_each_element(self, at);
    }
    summary *made = leave_summary(self, at, at->window.boundary, at->window.count);
    FG_TRY(self->arena->status);
    made->joint = joint;
    if (as_law) {
        fg_contents_add_law(&made->contents, joint, self->arena);
        return self->arena->status;
    }
    for (size_t i = 0; joint.count == 0 && i < at->window.count; i++) {
        double entropy;
        FG_TRY(score_element(self, at, i, &entropy));
        made->worth += entropy;
    }
    return leave_contents(self, at, made);
}

/* A part whose window has no free energy has its energy alone, and passes its entropy on. The
 * summaries that it used are then paid for by the part that uses its own. */
static fg_status pass_on(pass *self, turn *at) {
    summary *made = leave_summary(self, at, at->window.boundary, at->window.count);
    FG_TRY(self->arena->status);
    for (size_t i = 0; i < at->used_count; i++) {
        at->used[i]->heir = made;
    }
    at->answer.free_energy = self->shares[at->part].free_energy = self->shares[at->part].energy;
    return leave_contents(self, at, made);
}

static fg_status take_turn(pass *self, turn *at) {
    FG_TRY(gather(self, at));
    FG_TRY(solve(self, at));
    double priors = 0;
    const size_t laws = at->contents.law_count;
    if (!isfinite(at->answer.free_energy)) {
        FG_TRY(add_diffuse_priors(self, at, &priors));
        FG_TRY(at->contents.law_count > laws ? solve(self, at) : FG_OK);
    }
    if (!isfinite(at->answer.free_energy)) {
        at->contents.law_count = laws;
        return pass_on(self, at);
    }
    self->shares[at->part].free_energy = at->answer.free_energy - priors;
    return at->window.count > 0 ? summarise(self, at) : FG_OK;
}

static fg_status score_joints(pass *self) {
    fg_contents joints = {0};
    for (const summary *made = self->newest; made; made = made->older) {
        if (made->joint.count > 0) {
            fg_contents_add_law(&joints, made->joint, self->arena);
        }
    }
    double *entropies = FG_TAKE(self->arena, double, joints.law_count);
    FG_TRY(self->arena->status);
    FG_TRY(joints.law_count > 0
               ? fg_cross_entropies(self->context, self->division.graph, joints.laws,
                                    joints.law_count, self->arena, entropies)
               : FG_OK);
    for (summary *made = self->newest; made; made = made->older) {
        made->worth += made->joint.count > 0 ? *entropies++ : 0;
    }
    return FG_OK;
}

static void settle(pass *self) {
    for (summary *made = self->newest; made; made = made->older) {
        made->used_by = made->heir ? made->heir->used_by : made->used_by;
        self->shares[made->made_by].free_energy += made->worth;
        self->shares[made->used_by].free_energy -= made->worth;
    }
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

static fg_status split(pass *self) {
    FG_TRY(find_posterior(self));
    for (uint32_t part = 0; part < self->last; part++) {
        turn at = {.part = part};
        fg_arena_init(&at.scratch, self->context);
        const fg_status status = take_turn(self, &at);
        fg_graph_release(at.window.graph);
        fg_arena_free(&at.scratch);
        FG_TRY(status);
    }
    FG_TRY(score_joints(self));
    settle(self);
    return FG_OK;
}

fg_status fg_free_energy_by_part(fg_context *context, const fg_graph *graph,
                                 const fg_answer *answer, fg_arena *arena,
                                 const fg_part_share **shares, size_t *count) {
    pass self = {.context = context, .arena = arena, .exact = answer->report.exact};
    FG_TRY(fg_divide(context, graph, arena, &self.division));
    *shares = self.shares = FG_ZEROS(arena, fg_part_share, self.division.count);
    FG_TRY(arena->status);
    *count = add_energies(&self.division, answer, self.shares);
    self.last = (uint32_t)*count - 1;
    FG_TRY(isnan(answer->log_z) ? FG_OK : split(&self));
    double rest = -answer->log_z;
    for (uint32_t part = 0; part <= self.last; part++) {
        fg_part_share *share = &self.shares[part];
        const double own = part == self.last || isnan(rest) ? rest : share->free_energy;
        rest -= own;
        share->entropy = share->energy - own;
        share->free_energy = own + share->loss;
    }
    return FG_OK;
}
