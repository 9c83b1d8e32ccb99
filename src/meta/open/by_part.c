/* Free energy by part. With B the unknowns that the first k parts share with the later ones, and
 * Z_k(B) what those k parts integrate to, their free energies come to
 *
 *     E[-log Z_k(B)] = F(the k parts alone) + the cross-entropy from B's belief to theirs alone,
 *
 * and a part's share is the step from one such sum to the next. The last part has what is left, so
 * the shares add up whatever happens.
 *
 * The parts are eliminated in their order. Each is solved in a window (window.h) with the summaries
 * (summary.h) of the earlier parts that it depends on, and leaves summaries in its turn. So its
 * share is the window's F, plus the worth of the summaries that it leaves, less the worth of those
 * that it uses. */
#include <math.h>

#include "base/memory.h"
#include "graph/open/interface.h"
#include "infer/densities.h"
#include "math/dense.h"
#include "meta/open/summary.h"

/* Parts that leave an unknown flat get a prior with this many times its posterior variance. The
 * shares are then off by about the reciprocal. */
static const double diffuseness = 1e8;

static fg_status use_summary(fg_split_pass *self, fg_part_turn *at, fg_summary *used) {
    at->used = fg_arena_grow(&at->scratch, at->used, &at->used_capacity, at->used_count + 1,
                             sizeof(fg_summary *));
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

static fg_status use_summaries_on(fg_split_pass *self, fg_part_turn *at,
                                  const fg_reference *reference) {
    const fg_touch *touches = self->division.variables[reference->variable].elements;
    for (size_t i = 0; touches && i < reference->count; i++) {
        fg_summary *found = touches[fg_element(reference, i)].summary;
        FG_TRY(found && found->used_by > at->part ? use_summary(self, at, found) : FG_OK);
    }
    return FG_OK;
}

static fg_status gather(fg_split_pass *self, fg_part_turn *at) {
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

/* Leaves the free energy NaN if the window has none. */
static fg_status solve(fg_split_pass *self, fg_part_turn *at) {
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

/* The priors join the window's contents, and their expected energy is taken off again. */
static fg_status add_diffuse_priors(fg_split_pass *self, fg_part_turn *at, double *energy) {
    for (size_t i = 0; i < at->window.count; i++) {
        const fg_boundary_law posterior = fg_posterior_law(self, &at->window.boundary[i]);
        if (posterior.probs || !fg_can_be_stated(self, posterior.elements)) {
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

static fg_status take_turn(fg_split_pass *self, fg_part_turn *at) {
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
        return fg_pass_on(self, at);
    }
    self->shares[at->part].free_energy = at->answer.free_energy - priors;
    return at->window.count > 0 ? fg_summarise(self, at) : FG_OK;
}

static fg_status score_joints(fg_split_pass *self) {
    fg_contents joints = {0};
    for (const fg_summary *made = self->newest; made; made = made->older) {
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
    for (fg_summary *made = self->newest; made; made = made->older) {
        made->worth += made->joint.count > 0 ? *entropies++ : 0;
    }
    return FG_OK;
}

static void settle(fg_split_pass *self) {
    for (fg_summary *made = self->newest; made; made = made->older) {
        made->used_by = made->heir ? made->heir->used_by : made->used_by;
        self->shares[made->made_by].free_energy += made->worth;
        self->shares[made->used_by].free_energy -= made->worth;
    }
}

static fg_status find_posterior(fg_split_pass *self) {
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

static fg_status split(fg_split_pass *self) {
    FG_TRY(find_posterior(self));
    for (uint32_t part = 0; part < self->last; part++) {
        fg_part_turn at = {.part = part};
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
    fg_split_pass self = {.context = context, .arena = arena, .exact = answer->report.exact};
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
