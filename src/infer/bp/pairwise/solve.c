#include "infer/bp/pairwise/solve.h"

#include "infer/bp/pairwise/stages.h"
#include "math/dense.h"

/* With fewer, the `auto` schedule is sequential, which needs fewer sweeps. */
enum { FEWEST_LINKS = 1000 };

/* False if the message is too close to zero. */
static bool load_message(const fg_pairwise *net, const fg_passing *passing, size_t link, int end) {
    const fg_link_group *group = &net->groups[link / FG_GROUP];
    const size_t states = group->ragged ? fg_link_states(net, link, end) : group->states[end];
    const double *from = passing ? fg_message_on(passing, fg_link_edge(net, link, end)) : NULL;
    double *to = net->messages + fg_message_place(net, link, end);
    bool safe = true;
    for (size_t s = 0; s < group->states[end]; s++, to += net->message_stride) {
        *to = s >= states ? 1 : from ? from[s] : 1 / (double)states;
        safe &= *to >= FG_LEAST_PAIRWISE_MESSAGE;
    }
    return safe;
}

static fg_status load_messages(const fg_pairwise *net, const fg_passing *passing) {
    fg_fill(net->message_numbers, 1 / (double)net->most_states, net->messages);
    if (!passing && net->fewest_states == net->most_states) {
        return FG_OK;
    }
    bool safe = true;
    for (size_t link = 0; link < net->group_count * FG_GROUP; link++) {
        safe = safe && load_message(net, passing, link, 0) && load_message(net, passing, link, 1);
    }
    return safe ? FG_OK : FG_DECLINED;
}

static void copy_states(size_t states, const double *from, size_t stride, double *to) {
    for (size_t s = 0; s < states; s++) {
        to[s] = from[s * stride];
    }
}

static void save_messages(const fg_pairwise *net, fg_passing *passing) {
    for (size_t link = 0; link < net->group_count * FG_GROUP; link++) {
        for (int end = 0; end < 2; end++) {
            copy_states(fg_link_states(net, link, end),
                        net->messages + fg_message_place(net, link, end), net->message_stride,
                        fg_message_on(passing, fg_link_edge(net, link, end)));
        }
    }
}

static void give_marginals(const fg_component *component, const fg_pairwise *net) {
    double probs[FG_MOST_PAIRWISE_STATES];
    for (uint32_t node = 0; node < net->network->node_count; node++) {
        copy_states(net->network->sizes[node], net->beliefs + net->belief_of[node],
                    net->belief_stride, probs);
        fg_give_probs(component, node, probs);
    }
}

typedef struct {
    fg_sweep_stages stages;
    const fg_steering *steering;
} run;

static fg_status sweep(void *user, fg_sweeps *sweeps) {
    run *self = user;
    return self->steering ? self->steering->sweep(self->steering->user, &self->stages, sweeps)
                          : fg_stages_sweep(&self->stages, sweeps);
}

static fg_status steer(run *self, fg_arena *arena) {
    const fg_steering *steering = self->steering;
    fg_pairwise_range *pattern = &self->stages.pattern;
    self->stages.send = steering->send;
    self->stages.keeps_tables = true;
    pattern->steering = steering->user;
    return steering->start(steering->user, pattern->net, arena, &pattern->exponents);
}

static fg_status solve_in(fg_arena *arena, const fg_component *component, fg_passing *passing,
                          const fg_steering *steering, fg_outcome *outcome) {
    fg_context *context = component->problem->context;
    const fg_query *query = component->problem->query;
    bool forest;
    FG_TRY(fg_is_forest(context, component->network, &forest));
    if (forest) {
        return FG_DECLINED;
    }
    fg_pairwise net;
    run self = {{.context = context,
                 .send = FG_KERNELS_FOR(fg_links, context->isa)->send,
                 .pattern = {.net = &net, .maximises = query->goal == FG_FIND_BEST}},
                steering};
    FG_TRY(fg_pairwise_lay_out(component, !steering || !steering->tempers, arena, &net));
    FG_TRY(load_messages(&net, passing));
    FG_TRY(steering ? steer(&self, arena) : FG_OK);
    FG_TRY(fg_stages_open(&self.stages, arena));
    FG_TRY(fg_stages_believe(&self.stages));
    FG_TRY(fg_iterate(context, &query->sweeps, sweep, &self, outcome));
    if (query->goal != FG_FIND_BEST) {
        FG_TRY(fg_stages_weigh(&self.stages, &outcome->log_z));
        give_marginals(component, &net);
    }
    outcome->exact = false;
    if (passing) {
        save_messages(&net, passing);
    }
    return FG_OK;
}

bool fg_pairwise_suits(const fg_component *component) {
    const fg_sweep_options *options = &component->problem->query->sweeps;
    const bool floods = options->schedule == FG_SCHEDULE_FLOODING;
    return component->kind == FG_FORM_TABLE && options->max_sweeps > 0 &&
           (floods || options->schedule == FG_SCHEDULE_AUTO) &&
           fg_count_links(component->network) >= (floods ? 1 : FEWEST_LINKS);
}

fg_status fg_pairwise_solve(const fg_component *component, fg_passing *passing,
                            const fg_steering *steering, fg_outcome *outcome) {
    if (!fg_pairwise_suits(component)) {
        return FG_DECLINED;
    }
    fg_arena arena;
    fg_arena_init(&arena, component->problem->context);
    const fg_status status = solve_in(&arena, component, passing, steering, outcome);
    fg_arena_free(&arena);
    return status;
}
