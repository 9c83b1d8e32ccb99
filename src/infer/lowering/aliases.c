/* Relays. The elements that they join share all that is known of any of them, and inference sees
 * just one of them, the representative, whose results the others then copy. */
#include <math.h>
#include <string.h>

#include "base/sets.h"
#include "infer/lower.h"
#include "math/dense.h"

#define NOT_RELAYED SIZE_MAX

/* The elements of the variables that relays touch are numbered from 0, as members. */
typedef struct fg_aliases {
    size_t *first_member; /* by variable, or NOT_RELAYED */
    size_t count;
    fg_node *elements; /* by member */
    uint32_t *roots;   /* by member */
    double **values;   /* by variable: its state's, which are a copy that may be written */
} fg_aliases;

bool fg_is_relayed(const fg_problem *problem, size_t variable) {
    return problem->aliases && problem->aliases->first_member[variable] != NOT_RELAYED;
}

fg_node fg_representative(const fg_problem *problem, fg_node element) {
    if (!fg_is_relayed(problem, element.variable)) {
        return element;
    }
    const fg_aliases *aliases = problem->aliases;
    return aliases
        ->elements[aliases->roots[aliases->first_member[element.variable] + element.element]];
}

static const fg_factor *relay_at(const fg_problem *problem, size_t id) {
    const fg_factor *factor = fg_factor_at(problem->graph, id);
    return factor && factor->type->role == FG_ROLE_RELAY ? factor : NULL;
}

static fg_status number_members(fg_problem *problem, fg_aliases *aliases) {
    aliases->first_member = FG_TAKE(problem->arena, size_t, problem->state_count);
    FG_TRY(problem->arena->status);
    memset(aliases->first_member, 0xFF, problem->state_count * sizeof(size_t));
    for (size_t id = 0; id < fg_factor_slots(problem->graph); id++) {
        const fg_factor *relay = relay_at(problem, id);
        for (int side = 0; relay && side < relay->argument_count; side++) {
            const size_t variable = relay->arguments[side].reference.variable;
            if (aliases->first_member[variable] == NOT_RELAYED) {
                aliases->first_member[variable] = aliases->count;
                aliases->count += problem->states[variable].variable->count;
            }
        }
    }
    if (aliases->count >= UINT32_MAX) {
        return FG_FAIL(&problem->context->error, FG_TOO_EXPENSIVE, "relays join over 4e9 elements");
    }
    return fg_spend(problem->context, 30 * (double)aliases->count);
}

static void join_members(const fg_problem *problem, fg_aliases *aliases) {
    for (size_t id = 0; id < fg_factor_slots(problem->graph); id++) {
        const fg_factor *relay = relay_at(problem, id);
        for (size_t row = 0; relay && row < relay->count; row++) {
            uint32_t ends[2];
            for (int side = 0; side < 2; side++) {
                const fg_reference *reference = &relay->arguments[side].reference;
                ends[side] = (uint32_t)(aliases->first_member[reference->variable] +
                                        fg_element(reference, row));
            }
            fg_sets_join(aliases->roots, ends[0], ends[1]);
        }
    }
    for (uint32_t member = 0; member < aliases->count; member++) {
        aliases->roots[member] = fg_sets_root(aliases->roots, member);
    }
}

/* Any member may come to be known, and any continuous one to carry a parameter's gradient. */
static fg_status open_states(fg_problem *problem, fg_aliases *aliases) {
    aliases->values = FG_ZEROS(problem->arena, double *, problem->state_count);
    FG_TRY(problem->arena->status);
    for (uint32_t id = 0; id < problem->state_count; id++) {
        fg_state *state = &problem->states[id];
        const size_t size = state->variable->count * state->variable->size;
        if (!fg_is_relayed(problem, id)) {
            continue;
        }
        double *values = aliases->values[id] = FG_TAKE(problem->arena, double, size);
        if (values && state->values) {
            memcpy(values, state->values, size * sizeof *values);
        } else if (values) {
            fg_fill(size, NAN, values);
        }
        state->values = values;
        if (!state->gradient && problem->query->gradient &&
            state->variable->domain != FG_DISCRETE) {
            state->gradient = FG_ZEROS(problem->arena, double, size);
        }
        FG_TRY(problem->arena->status);
        for (uint32_t element = 0; element < state->variable->count; element++) {
            aliases->elements[aliases->first_member[id] + element] = (fg_node){id, element};
        }
    }
    return FG_OK;
}

/* A member and its representative. */
typedef struct {
    fg_node own, root;
    fg_state *own_state, *root_state;
    size_t size;
} pair;

static bool pair_of(const fg_problem *problem, size_t member, pair *both) {
    const fg_aliases *aliases = problem->aliases;
    both->own = aliases->elements[member];
    both->root = aliases->elements[aliases->roots[member]];
    both->own_state = &problem->states[both->own.variable];
    both->root_state = &problem->states[both->root.variable];
    both->size = both->own_state->variable->size;
    return aliases->roots[member] != member;
}

static size_t member_count(const fg_problem *problem) {
    return problem->aliases ? problem->aliases->count : 0;
}

static double *values_of(const fg_problem *problem, fg_node node, size_t size) {
    return problem->aliases->values[node.variable] + node.element * size;
}

static fg_status pool_values(const fg_problem *problem, const pair *both) {
    const double *own = values_of(problem, both->own, both->size);
    double *root = values_of(problem, both->root, both->size);
    for (size_t i = 0; i < both->size; i++) {
        if (!isnan(own[i]) && !isnan(root[i]) && own[i] != root[i]) {
            return FG_FAIL(&problem->context->error, FG_IMPOSSIBLE_DATA,
                           "relays make %s equal to %s, but they are held to different values; "
                           "release one of them",
                           fg_name_element(both->own_state->variable, both->own.element).text,
                           fg_name_element(both->root_state->variable, both->root.element).text);
        }
        root[i] = isnan(own[i]) ? root[i] : own[i];
    }
    return FG_OK;
}

static fg_status share_values(fg_problem *problem) {
    pair both;
    for (size_t member = 0; member < member_count(problem); member++) {
        FG_TRY(pair_of(problem, member, &both) ? pool_values(problem, &both) : FG_OK);
    }
    for (size_t member = 0; member < member_count(problem); member++) {
        if (pair_of(problem, member, &both)) {
            memcpy(values_of(problem, both.own, both.size),
                   values_of(problem, both.root, both.size), both.size * sizeof(double));
        }
    }
    for (size_t id = 0; id < problem->state_count; id++) {
        fg_state *state = &problem->states[id];
        if (fg_is_relayed(problem, id)) {
            const size_t size = state->variable->count * state->variable->size;
            const size_t gaps = fg_count_nan(size, state->values);
            state->known = gaps == 0;
            if (gaps == size) {
                state->values = NULL;
                state->gradient = NULL;
            }
        }
    }
    return FG_OK;
}

fg_status fg_merge_relays(fg_problem *problem) {
    if (fg_count_role(problem->graph, FG_ROLE_RELAY) == 0) {
        return FG_OK;
    }
    fg_aliases *aliases = FG_ZEROS(problem->arena, fg_aliases, 1);
    FG_TRY(problem->arena->status);
    FG_TRY(number_members(problem, aliases));
    aliases->elements = FG_TAKE(problem->arena, fg_node, aliases->count);
    aliases->roots = fg_sets_new(problem->arena, aliases->count);
    FG_TRY(problem->arena->status);
    problem->aliases = aliases;
    FG_TRY(open_states(problem, aliases));
    join_members(problem, aliases);
    return share_values(problem);
}

void fg_want_representatives(fg_problem *problem) {
    /* Widening a range can take in members that have representatives of their own. Those come
     * earlier, so one pass backwards reaches them. */
    pair both;
    for (size_t member = member_count(problem); member-- > 0;) {
        if (pair_of(problem, member, &both) &&
            fg_is_wanted(&both.own_state->marginals, both.own.element)) {
            fg_want(&both.root_state->marginals, both.root.element, both.root.element + 1);
        }
    }
}

static void copy_block(double *to, size_t to_index, const double *from, size_t from_index,
                       size_t size) {
    if (to) {
        memcpy(to + to_index * size, from + from_index * size, size * sizeof *to);
    }
}

void fg_share_marginals(const fg_problem *problem) {
    pair both;
    for (size_t member = 0; member < member_count(problem); member++) {
        if (!pair_of(problem, member, &both)) {
            continue;
        }
        const fg_marginals *own = &both.own_state->marginals;
        const fg_marginals *root = &both.root_state->marginals;
        if (fg_is_wanted(own, both.own.element) && fg_is_wanted(root, both.root.element)) {
            const size_t to = both.own.element - own->first;
            const size_t from = both.root.element - root->first;
            copy_block(own->probs, to, root->probs, from, both.own_state->variable->states);
            copy_block(own->mean, to, root->mean, from, both.size);
            const size_t dimension = both.own_state->variable->dimension;
            copy_block(own->cov, to, root->cov, from, dimension * dimension);
            copy_block(own->quantiles, to, root->quantiles, from,
                       both.size * problem->query->quantile_count);
            for (size_t draw = 0; draw < fg_draw_count(problem->query); draw++) {
                copy_block(own->draws, draw * own->count + to, root->draws,
                           draw * root->count + from, both.size);
            }
        }
    }
}

void fg_share_gradients(const fg_problem *problem) {
    pair both;
    for (int summed = 0; summed < 2; summed++) {
        for (size_t member = 0; member < member_count(problem); member++) {
            if (!pair_of(problem, member, &both) || !both.own_state->gradient ||
                !both.root_state->gradient) {
                continue;
            }
            double *own = both.own_state->gradient + both.own.element * both.size;
            double *root = both.root_state->gradient + both.root.element * both.size;
            if (summed) {
                memcpy(own, root, both.size * sizeof *own);
            } else {
                fg_axpy(both.size, 1, own, root);
            }
        }
    }
}
