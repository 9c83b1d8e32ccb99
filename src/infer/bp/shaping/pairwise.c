#include "infer/bp/shaping/pairwise.h"

#include "base/memory.h"
#include "infer/bp/discrete/weights.h"
#include "infer/bp/pairwise/solve.h"
#include "infer/bp/shaping/controls.h"
#include "infer/bp/shaping/extrapolation.h"

typedef struct {
    fg_link_controls lanes; /* first, for the kernel */
    fg_controls controls;
    size_t earlier_sweeps; /* that the store has had */
    const fg_pairwise *net;
    uint32_t *edges; /* by end and then by link */
    float *shares;   /* of the leap, laid out like one plane of the messages; or NULL */
    fg_extrapolator extrapolator;
} helm;

static void spread_shares(const helm *self) {
    const fg_pairwise *net = self->net;
    const double *by_edge = self->controls.values[FG_EXTRAPOLATION];
    for (size_t link = 0; link < self->lanes.links; link++) {
        const fg_link_group *group = &net->groups[link / FG_GROUP];
        for (int end = 0; end < 2; end++) {
            float *shares = self->shares + fg_message_place(net, link, end);
            for (size_t s = 0; s < (net->in_planes ? 1 : group->states[end]); s++) {
                shares[s] = (float)by_edge[self->edges[(size_t)end * self->lanes.links + link]];
            }
        }
    }
}

/* Brings into the lanes either the live controls or the others. */
static void spread_controls(const helm *self, bool live) {
    const fg_controls *controls = &self->controls;
    const fg_link_controls *lanes = &self->lanes;
    double *const copies[] = {[FG_DAMPING] = lanes->dampings, [FG_MOMENTUM] = lanes->momenta};
    for (size_t control = 0; control < FG_LENGTH(copies); control++) {
        const bool due = copies[control] && controls->shaper->live[control] == live;
        for (size_t i = 0; due && i < 2 * lanes->links; i++) {
            copies[control][i] = controls->values[control][self->edges[i]];
        }
    }
    if (lanes->powers && controls->shaper->live[FG_CORRECTION] == live) {
        for (size_t i = 0; i < 2 * lanes->links; i++) {
            lanes->powers[i] = fg_power_at(controls, self->edges[i]);
        }
    }
    if (self->shares && controls->shaper->live[FG_EXTRAPOLATION] == live) {
        spread_shares(self);
    }
}

static void collect(const helm *self, const double *by_lane, double *by_edge) {
    for (size_t i = 0; by_edge && i < 2 * self->lanes.links; i++) {
        by_edge[self->edges[i]] = by_lane[i];
    }
}

/* The features of the messages to one end of `count` links of a group, which have these states. */
FG_INLINE void read_links(size_t states, const helm *self, size_t link, size_t count, int end) {
    const fg_pairwise *net = self->net;
    double *means = self->controls.features[FG_MESSAGE_MEAN];
    double *certainties = self->controls.features[FG_MESSAGE_CERTAINTY];
    const uint32_t *edges = self->edges + (size_t)end * self->lanes.links + link;
    const double *message = net->messages + fg_message_place(net, link, end);
    for (size_t i = 0; i < count; i++, message += fg_item_stride(net, states)) {
        if (means) {
            means[edges[i]] = fg_mean_state(states, message, net->message_stride);
        }
        if (certainties) {
            certainties[edges[i]] = fg_certainty(states, message, net->message_stride);
        }
    }
}

static void read_messages(const helm *self) {
    for (size_t link = 0, count; link < self->lanes.links; link += count) {
        count = self->net->groups[link / FG_GROUP].ragged ? 1 : FG_GROUP;
        for (int end = 0; end < 2; end++) {
            const size_t states = fg_link_states(self->net, link, end);
            FG_BY_STATES(read_links, states, self, link, count, end);
        }
    }
}

static fg_status refresh(const helm *self, size_t sweeps_done) {
    double *const *features = self->controls.features;
    collect(self, self->lanes.changes, features[FG_CHANGE]);
    collect(self, self->lanes.straightnesses, features[FG_STRAIGHTNESS]);
    if (features[FG_MESSAGE_MEAN] || features[FG_MESSAGE_CERTAINTY]) {
        read_messages(self);
    }
    FG_TRY(fg_controls_refresh(&self->controls, sweeps_done));
    spread_controls(self, true);
    return FG_OK;
}

static fg_status extrapolate(helm *self, const fg_sweep_stages *stages, double damping) {
    bool moved;
    FG_TRY(fg_extrapolate(&self->extrapolator, damping, self->net->messages, &moved));
    return moved ? fg_stages_believe(stages) : FG_OK;
}

/* Whether something that is done with this period is due. No wave may run past the next time. */
static bool is_due(size_t period, size_t done, fg_sweeps *sweeps) {
    sweeps->most = fg_min_size(sweeps->most, period - done % period);
    return done % period == 0;
}

static fg_status sweep(void *user, fg_sweep_stages *stages, fg_sweeps *sweeps) {
    helm *self = user;
    const fg_rhythm rhythm = fg_rhythm_of(&self->controls, FG_SCHEDULE_FLOODING);
    const size_t done = stages->pattern.sweep;
    sweeps->damping = fg_sweep_damping(&self->controls, sweeps->damping);
    if (self->shares && is_due(rhythm.leap, done, sweeps)) {
        FG_TRY(extrapolate(self, stages, sweeps->damping));
    }
    const bool refreshes = fg_has_live_controls(&self->controls, FG_SCHEDULE_FLOODING) &&
                           is_due(rhythm.refresh, done, sweeps);
    if (refreshes) {
        FG_TRY(refresh(self, self->earlier_sweeps + done));
    }
    stages->pattern.measures = refreshes && fg_moves_fixed_points(&self->controls);
    FG_TRY(fg_stages_sweep(stages, sweeps));
    sweeps->residual = fg_heed_lag(&self->controls, refreshes, sweeps->residual);
    return FG_OK;
}

static double *take_if(bool wanted, size_t count, fg_arena *arena) {
    return wanted ? FG_ZEROS(arena, double, count) : NULL;
}

static fg_status take_lanes(helm *self, fg_arena *arena) {
    const fg_shaper *shaper = self->controls.shaper;
    const fg_pairwise *net = self->net;
    const size_t links = net->group_count * FG_GROUP;
    const size_t numbers = net->message_numbers;
    self->edges = FG_TAKE(arena, uint32_t, 2 * links);
    self->lanes = (fg_link_controls){
        .links = links,
        .reflections = take_if(self->controls.fractions, links, arena),
        .powers =
            take_if(self->controls.fractions || shaper->sets[FG_CORRECTION], 2 * links, arena),
        .dampings = take_if(shaper->sets[FG_DAMPING], 2 * links, arena),
        .momenta = take_if(shaper->sets[FG_MOMENTUM], 2 * links, arena),
        .changes = take_if(shaper->reads[FG_CHANGE], 2 * links, arena),
        .straightnesses = take_if(shaper->reads[FG_STRAIGHTNESS], 2 * links, arena),
        .last_steps =
            take_if(shaper->sets[FG_MOMENTUM] || shaper->reads[FG_STRAIGHTNESS], numbers, arena),
    };
    if (!shaper->sets[FG_EXTRAPOLATION]) {
        return arena->status;
    }
    const size_t width = net->in_planes ? net->message_stride : numbers;
    self->shares = FG_ZEROS(arena, float, width);
    const fg_iterate_shape shape = {
        .planes = net->in_planes ? net->most_states : 1,
        .width = width,
        .shares = self->shares,
        .positive = true,
    };
    return fg_extrapolator_open(self->controls.component->problem->context, shape, arena,
                                &self->extrapolator);
}

static fg_status start(void *user, const fg_pairwise *net, fg_arena *arena,
                       const double **exponents) {
    helm *self = user;
    const fg_controls *controls = &self->controls;
    self->net = net;
    FG_TRY(take_lanes(self, arena));
    const size_t links = self->lanes.links;
    double *by_link = take_if(controls->exponents, links, arena);
    FG_TRY(arena->status);
    FG_TRY(fg_spend(controls->component->problem->context, 20 * (double)links));
    for (size_t link = 0; link < links; link++) {
        self->edges[link] = fg_link_edge(net, link, 0);
        self->edges[links + link] = fg_link_edge(net, link, 1);
        if (by_link) {
            by_link[link] = controls->exponents[net->term_of[link]];
        }
        if (self->lanes.reflections) {
            self->lanes.reflections[link] = 1 - controls->fractions[net->term_of[link]];
        }
    }
    *exponents = by_link;
    spread_controls(self, false);
    return FG_OK;
}

static fg_status solve_in(fg_arena *arena, const fg_component *component, fg_passing *passing,
                          fg_outcome *outcome) {
    bool forest;
    FG_TRY(fg_is_forest(component->problem->context, component->network, &forest));
    if (forest) {
        return FG_DECLINED;
    }
    helm self = {.earlier_sweeps = passing ? passing->earlier_sweeps : 0};
    FG_TRY(fg_controls_open(component, NULL, arena, &self.controls));
    const fg_steering steering = {
        .user = &self,
        .send = FG_KERNELS_FOR(fg_shaped_links, component->problem->context->isa)->send,
        .tempers = self.controls.exponents != NULL,
        .start = start,
        .sweep = sweep,
    };
    return fg_pairwise_solve(component, passing, &steering, outcome);
}

fg_status fg_shape_pairwise(const fg_component *component, fg_passing *passing,
                            fg_outcome *outcome) {
    if (!fg_pairwise_suits(component)) {
        return FG_DECLINED;
    }
    fg_arena arena;
    fg_arena_init(&arena, component->problem->context);
    const fg_status status = solve_in(&arena, component, passing, outcome);
    fg_arena_free(&arena);
    return status;
}
