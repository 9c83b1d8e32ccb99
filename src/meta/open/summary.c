#include "meta/open/summary.h"

#include "factord/queries.h"
#include "factors/pose_relation.h"
#include "infer/queries/selection.h"
#include "math/dense.h"

enum { MOST_PARTS_KEPT = 16, MOST_JOINT_STATES = 1 << 16, MOST_JOINT_DISCRETE = 16 };

static fg_touch *touch_of(const fg_split_pass *self, const fg_reference *element) {
    return &self->division.variables[element->variable].elements[element->start];
}

fg_boundary_law fg_posterior_law(const fg_split_pass *self, const fg_reference *element) {
    const fg_belief *joints = &self->posterior[self->division.variables[element->variable].joints];
    return fg_law_of(joints, touch_of(self, element)->place, element);
}

/* A new summary for these elements, with nothing in it yet. NULL if memory runs out. */
static fg_summary *leave_summary(fg_split_pass *self, const fg_part_turn *at,
                                 const fg_reference *elements, size_t count) {
    fg_summary *made = FG_TAKE(self->arena, fg_summary, 1);
    if (made) {
        *made = (fg_summary){.made_by = at->part, .used_by = self->last, .older = self->newest};
        self->newest = made;
    }
    for (size_t i = 0; i < count; i++) {
        touch_of(self, &elements[i])->summary = made;
    }
    return made;
}

bool fg_can_be_stated(const fg_split_pass *self, const fg_reference *element) {
    const fg_graph *graph = self->division.graph;
    const fg_variable *variable = fg_variable_at(graph, element->variable);
    return variable->domain == FG_DISCRETE || fg_pose_space_of(variable->domain) ||
           (variable->domain == FG_REAL && variable->rank <= 1 &&
            (variable->size == 1 || !fg_has_data(graph, variable->id)));
}

static bool has_joint(const fg_split_pass *self, const fg_part_turn *at) {
    const fg_selection_tally tally =
        fg_tally_of(self->division.graph, at->window.boundary, at->window.count);
    const bool small = tally.all_real ? tally.numbers <= FG_MAX_JOINT_NUMBERS
                                      : tally.discrete_elements == tally.elements &&
                                            tally.elements <= MOST_JOINT_DISCRETE &&
                                            tally.joint_states <= MOST_JOINT_STATES;
    return self->exact && at->answer.report.exact && tally.elements > 1 && small;
}

static bool are_correlated(const fg_split_pass *self, fg_boundary_law joint) {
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
static fg_status find_joint(fg_split_pass *self, fg_part_turn *at, fg_boundary_law *law,
                            bool *apart) {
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
static fg_status is_plain(const fg_split_pass *self, fg_part_turn *at, bool *plain) {
    *plain = at->answer.report.exact;
    return !*plain || at->answer.beliefs->variable->states > 0
               ? FG_OK
               : fg_is_all_gaussian(self->context, at->window.graph, &at->window.query,
                                    &at->scratch, plain);
}

static fg_status score_element(const fg_split_pass *self, fg_part_turn *at, size_t i,
                               double *entropy) {
    const fg_reference *element = &at->window.boundary[i];
    return fg_cross_entropy(fg_posterior_law(self, element),
                            fg_law_of(&at->answer.beliefs[i], 0, element), &at->scratch, entropy);
}

static fg_status leave_each_element(fg_split_pass *self, fg_part_turn *at) {
    for (size_t i = 0; i < at->window.count; i++) {
        const fg_reference *element = &at->window.boundary[i];
        fg_summary *made = leave_summary(self, at, element, 1);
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
static fg_status leave_contents(fg_split_pass *self, fg_part_turn *at, fg_summary *made) {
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

fg_status fg_summarise(fg_split_pass *self, fg_part_turn *at) {
    bool can_state = true;
    for (size_t i = 0; i < at->window.count; i++) {
        can_state &= fg_can_be_stated(self, &at->window.boundary[i]);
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
    fg_summary *made = leave_summary(self, at, at->window.boundary, at->window.count);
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

fg_status fg_pass_on(fg_split_pass *self, fg_part_turn *at) {
    fg_summary *made = leave_summary(self, at, at->window.boundary, at->window.count);
    FG_TRY(self->arena->status);
    for (size_t i = 0; i < at->used_count; i++) {
        at->used[i]->heir = made;
    }
    at->answer.free_energy = self->shares[at->part].free_energy = self->shares[at->part].energy;
    return leave_contents(self, at, made);
}
