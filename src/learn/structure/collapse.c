#include "learn/structure/collapse.h"

#include "base/sets.h"
#include "factors/loss.h"
#include "factors/neural.h"
#include "factors/types.h"
#include "graph/private.h"

static const uint32_t NO_GROUP = UINT32_MAX;

typedef struct {
    const fg_parameter_block *learned; /* a parameter in it that moves */
    const fg_factor *loss;             /* one that reads it */
    bool anchored;                     /* it has data to explain */
} group;

typedef struct {
    const fg_graph *graph;
    const fg_structure *structure;
    uint32_t *sets;
    group *groups; /* by the variable that stands for each */
} grouping;

static uint32_t group_of(const grouping *g, const fg_argument *argument) {
    return argument && argument->source == FG_FROM_VARIABLE &&
                   fg_ever_hidden(g->structure, argument->reference.variable)
               ? fg_sets_root(g->sets, argument->reference.variable)
               : NO_GROUP;
}

static bool is_data(const grouping *g, const fg_argument *argument) {
    return argument->source == FG_FROM_VARIABLE
               ? fg_ever_observed(g->structure, argument->reference.variable)
               : fg_is_constant(argument);
}

/* Returns the one group that the factor's arguments are then in. */
static uint32_t tie(const grouping *g, const fg_factor *factor) {
    uint32_t tied = NO_GROUP;
    for (int i = 0; i < factor->argument_count; i++) {
        const uint32_t other = group_of(g, &factor->arguments[i]);
        if (other != NO_GROUP) {
            fg_sets_join(g->sets, tied == NO_GROUP ? other : tied, other);
            tied = fg_sets_root(g->sets, other);
        }
    }
    return tied;
}

static bool ties(const fg_factor *factor) {
    return factor && (factor->type->role == FG_ROLE_DENSITY || factor->type->role == FG_ROLE_RELAY);
}

static void note_density(const grouping *g, const fg_factor *factor) {
    const uint32_t tied = tie(g, factor);
    for (int i = 0; tied != NO_GROUP && i < factor->argument_count; i++) {
        const fg_argument *argument = &factor->arguments[i];
        const bool counts = argument->source == FG_FROM_VARIABLE || argument->channel == 0;
        g->groups[tied].anchored |=
            counts && fg_is_scored(factor, argument) && is_data(g, argument);
    }
}

/* A loss holds one side to data if the other is data. A single constant is no more than a penalty,
 * which both sides of another loss can satisfy together. */
static void note_loss(const grouping *g, const fg_factor *loss) {
    for (int i = 0; i < loss->argument_count; i++) {
        const fg_argument *argument = &loss->arguments[i];
        const uint32_t read = group_of(g, argument);
        if (read == NO_GROUP) {
            continue;
        }
        g->groups[read].loss = loss;
        if (argument->channel <= FG_LOSS_TARGET) {
            const fg_argument *other = fg_argument_of(loss, FG_LOSS_TARGET - argument->channel);
            g->groups[read].anchored |=
                other && other->source != FG_FROM_CONSTANT && is_data(g, other);
        }
    }
}

/* The parameter by which one side could go wherever a loss would have it, or NULL. */
static const fg_parameter_block *loose_parameter(const grouping *g, const fg_factor *loss,
                                                 int channel) {
    for (int i = 0; i < loss->argument_count; i++) {
        const uint32_t in = group_of(g, &loss->arguments[i]);
        if (loss->arguments[i].channel == channel && in != NO_GROUP && !g->groups[in].anchored &&
            g->groups[in].learned) {
            return g->groups[in].learned;
        }
    }
    return NULL;
}

static fg_status check_loss(fg_error *error, const grouping *g, const fg_space *space,
                            const fg_factor *loss) {
    for (int i = 0; i < loss->argument_count; i++) {
        const fg_argument *argument = &loss->arguments[i];
        const int channel = argument->channel;
        const uint32_t in = group_of(g, argument);
        const fg_parameter_block *block =
            in == NO_GROUP ? NULL : space->block_of[argument->reference.variable];
        if (channel >= FG_LOSS_WEIGHT && block && block->moves) {
            return FG_FAIL(error, FG_COLLAPSE,
                           "the `%s` of the loss \"%.80s\" is the parameter \"%.80s\", which would "
                           "just go to zero; make it a constant, or clamp it",
                           loss->type->channels[channel].name, loss->name, block->variable->name);
        }
    }
    const fg_parameter_block *one = loose_parameter(g, loss, FG_LOSS_OF);
    const fg_parameter_block *other = loose_parameter(g, loss, FG_LOSS_TARGET);
    if (one && other) {
        return FG_FAIL(error, FG_COLLAPSE,
                       "the two sides of the loss \"%.80s\" can meet without any data, through "
                       "\"%.80s\" and \"%.80s\"; clamp one side, or give it data to explain",
                       loss->name, one->variable->name, other->variable->name);
    }
    return FG_OK;
}

static void form_groups(const grouping *g, const fg_space *space) {
    const size_t slots = fg_factor_slots(g->graph);
    for (size_t id = 0; id < slots; id++) {
        if (ties(fg_factor_at(g->graph, id))) {
            tie(g, fg_factor_at(g->graph, id));
        }
    }
    FG_EACH_BLOCK(block, space) {
        if (block->moves) {
            g->groups[fg_sets_root(g->sets, block->variable->id)].learned = block;
        }
    }
    for (size_t id = 0; id < slots; id++) {
        const fg_factor *factor = fg_factor_at(g->graph, id);
        if (ties(factor)) {
            note_density(g, factor);
        } else if (factor && factor->type->role == FG_ROLE_LOSS) {
            note_loss(g, factor);
        }
    }
}

fg_status fg_check_losses(fg_context *context, const fg_graph *graph, const fg_space *space,
                          const fg_structure *structure, fg_arena *arena,
                          const fg_factor ***dependent) {
    const size_t variables = fg_variable_slots(graph);
    *dependent = FG_ZEROS(arena, const fg_factor *, variables);
    if (fg_count_role(graph, FG_ROLE_LOSS) == 0) {
        return arena->status;
    }
    const grouping g = {graph, structure, fg_sets_new(arena, variables),
                        FG_ZEROS(arena, group, variables)};
    FG_TRY(arena->status);
    FG_TRY(fg_spend(context, 200 * (double)fg_factor_slots(graph)));
    form_groups(&g, space);
    for (size_t id = 0; id < fg_factor_slots(graph); id++) {
        const fg_factor *loss = fg_factor_at(graph, id);
        if (loss && loss->type->role == FG_ROLE_LOSS) {
            FG_TRY(check_loss(&context->error, &g, space, loss));
        }
    }
    for (uint32_t id = 0; id < variables; id++) {
        (*dependent)[id] = g.groups[fg_sets_root(g.sets, id)].loss;
    }
    return FG_OK;
}

static bool has_moving_weights(const fg_space *space, const fg_factor *ratio) {
    for (int i = 0; i < ratio->argument_count; i++) {
        const fg_argument *argument = &ratio->arguments[i];
        const bool is_weight =
            argument->source == FG_FROM_VARIABLE && argument->channel != FG_RATIO_OVER;
        const fg_parameter_block *block =
            is_weight ? space->block_of[argument->reference.variable] : NULL;
        if (block && block->moves) {
            return true;
        }
    }
    return false;
}

fg_status fg_set_ratios_aside(fg_context *context, const fg_space *space, fg_arena *arena,
                              const fg_graph **graph) {
    const fg_graph *whole = *graph;
    fg_builder names = fg_build(arena, 0);
    for (size_t id = 0; id < fg_factor_slots(whole); id++) {
        const fg_factor *factor = fg_factor_at(whole, id);
        if (!factor || factor->type != &fg_ratio_type || !has_moving_weights(space, factor)) {
            continue;
        }
        if (fg_count_role(whole, FG_ROLE_LOSS) == 0) {
            return FG_FAIL(&context->error, FG_COLLAPSE,
                           "the ratio \"%.80s\" would just raise its logit everywhere; train its "
                           "weights as a classifier, with a `network` and a `cross_entropy` loss",
                           factor->name);
        }
        fg_push(&names, fg_text(factor->name));
    }
    FG_TRY(fg_edit_field(context, whole, "remove", fg_built_list(&names), arena, graph));
    fg_graph_release(whole);
    return FG_OK;
}
