#include "learn/em/em.h"

#include <math.h>
#include <string.h>

#include "factors/family.h"
#include "factors/pose_relation.h"
#include "factors/robust.h"
#include "factors/types.h"
#include "infer/neural/staged.h"
#include "learn/em/group.h"
#include "math/dense.h"

/* The part that a parameter plays. It has a closed form if it plays just one of these. */
typedef enum { UNUSED, PROBABILITIES, LINEAR, VARIANCE, PRECISION, OTHER } part;

typedef struct {
    const fg_space *space;
    part *parts;               /* by block */
    const fg_factor **culprit; /* by block: the factor that makes its part OTHER */
    bool is_staged;            /* so that its solved problems are not the graph's own */
} casting;

static bool is_relation(const fg_factor *factor) {
    if (factor->type == &fg_prior_type) {
        return (fg_argument_named(factor, "cov") || fg_argument_named(factor, "precision")) &&
               !fg_is_pose_relation(factor) && !fg_has_family(factor);
    }
    return factor->type == &fg_constraint_type ||
           (factor->type == &fg_gaussian_type && !fg_is_robust(factor));
}

static const fg_parameter_block *block_in(const fg_space *space, const fg_argument *argument) {
    return argument && argument->source == FG_FROM_VARIABLE
               ? space->block_of[argument->reference.variable]
               : NULL;
}

static bool wants_em(const fg_parameter_block *block) {
    return block && block->moves && !block->is_tied &&
           (block->optimiser.rule == FG_RULE_EM || block->optimiser.rule == FG_RULE_AUTO);
}

static part part_in(const fg_space *space, const fg_factor *factor, const fg_argument *argument) {
    const fg_use use = fg_use_of(factor, argument);
    const char *channel = factor->type->channels[argument->channel].name;
    if (argument->domain == FG_SIMPLEX &&
        !argument->in_formula) { /* a Dirichlet prior only adds to the counts */
        const bool counted = strcmp(channel, "probs") == 0 ||
                             (argument->channel == 0 && fg_argument_named(factor, "concentration"));
        return counted ? PROBABILITIES : OTHER;
    }
    if (!is_relation(factor) || use.meaning == FG_AS_NUMBER) {
        return OTHER;
    }
    if (use.meaning == FG_AS_VARIANCE || use.meaning == FG_AS_PRECISION) {
        const bool is_matrix = argument->rank - argument->by_state == 2;
        const part noise = use.meaning == FG_AS_VARIANCE ? VARIANCE : PRECISION;
        return is_matrix == (argument->domain == FG_COVARIANCE) ? noise : OTHER;
    }
    return argument->domain == FG_REAL && !wants_em(block_in(space, use.partner)) ? LINEAR : OTHER;
}

static void cast(const casting *c, const fg_factor *factor) {
    for (int i = 0; i < factor->argument_count; i++) {
        const fg_parameter_block *block = block_in(c->space, &factor->arguments[i]);
        if (wants_em(block)) {
            const ptrdiff_t b = block - c->space->blocks;
            const part here =
                c->is_staged ? OTHER : part_in(c->space, factor, &factor->arguments[i]);
            c->culprit[b] = c->parts[b] == OTHER ? c->culprit[b] : factor;
            c->parts[b] = c->parts[b] == UNUSED || c->parts[b] == here ? here : OTHER;
        }
    }
}

static fg_status refuse(fg_error *error, const fg_parameter_block *block, const char *before,
                        const char *name, const char *after) {
    return FG_FAIL(error, FG_INVALID,
                   "the rule `em` cannot apply to \"%.80s\": %s%.200s%s; leave `rule` out, or use "
                   "`lbfgs`",
                   block->variable->name, before, name, after);
}

static fg_status decide(fg_error *error, const casting *c, const fg_factor *loss, const char *fault,
                        fg_parameter_block *block) {
    const ptrdiff_t b = block - c->space->blocks;
    block->has_closed_form = wants_em(block) && !loss && !fault && c->parts[b] != OTHER &&
                             (c->parts[b] != UNUSED || !c->is_staged);
    if (block->has_closed_form || !block->moves || block->is_tied ||
        block->optimiser.rule != FG_RULE_EM) {
        return FG_OK;
    }
    if (loss) {
        return refuse(error, block, "the loss \"", loss->name, "\" depends on it");
    }
    return fault
               ? refuse(error, block, "the graph is not normalised, since ", fault, "")
               : refuse(error, block, "it has no closed form in \"",
                        (c->culprit[b] ? c->culprit[b] : block->parameter->optimiser)->name, "\"");
}

/* A coefficient's estimate needs the moments of what it multiplies. */
static void want_regressors(const fg_space *space, const fg_structure *structure,
                            const fg_factor *factor, fg_em_plan *plan) {
    for (int i = 0; i < factor->argument_count; i++) {
        const fg_parameter_block *block = block_in(space, &factor->arguments[i]);
        const fg_argument *partner = block && block->has_closed_form
                                         ? fg_use_of(factor, &factor->arguments[i]).partner
                                         : NULL;
        if (!partner || partner->source != FG_FROM_VARIABLE || block_in(space, partner)) {
            continue;
        }
        const size_t id = partner->reference.variable;
        if (!plan->belief_of[id] && fg_ever_hidden(structure, id)) {
            plan->beliefs[plan->belief_count++] = id;
            plan->belief_of[id] = plan->belief_count;
        }
    }
}

fg_status fg_em_plan_new(fg_context *context, const fg_graph *graph, const fg_space *space,
                         const fg_factor *const *losses, const fg_structure *structure,
                         const char *fault, fg_arena *arena, fg_em_plan *plan) {
    const size_t variables = fg_variable_slots(graph);
    const casting c = {space, FG_ZEROS(arena, part, space->block_count),
                       FG_ZEROS(arena, const fg_factor *, space->block_count),
                       fg_has_stages(graph)};
    *plan = (fg_em_plan){FG_TAKE(arena, size_t, variables), 0, FG_ZEROS(arena, size_t, variables)};
    FG_TRY(arena->status);
    FG_TRY(fg_spend(context, 200 * (double)fg_factor_slots(graph)));
    for (size_t id = 0; id < fg_factor_slots(graph); id++) {
        const fg_factor *factor = fg_factor_at(graph, id);
        if (factor && factor->type->role != FG_ROLE_OPTIMISER &&
            factor->type->role != FG_ROLE_DATA) {
            cast(&c, factor);
        }
    }
    FG_EACH_BLOCK(block, space) {
        FG_TRY(decide(&context->error, &c, losses[block->variable->id], fault, block));
    }
    for (size_t id = 0; id < fg_factor_slots(graph); id++) {
        if (fg_factor_at(graph, id)) {
            want_regressors(space, structure, fg_factor_at(graph, id), plan);
        }
    }
    return FG_OK;
}

fg_status fg_em_ask(const fg_em_plan *plan, const fg_graph *graph, fg_arena *arena,
                    fg_query *query) {
    fg_reference *beliefs = FG_TAKE(arena, fg_reference, plan->belief_count);
    FG_TRY(arena->status);
    for (size_t i = 0; i < plan->belief_count; i++) {
        beliefs[i] = fg_reference_whole(fg_variable_at(graph, plan->beliefs[i]));
    }
    query->beliefs = beliefs;
    query->belief_count = plan->belief_count;
    return FG_OK;
}

/* An entry's expected count is -p dF/dp. A row that nothing visits stays as it is. */
static void normalise_counts(const fg_space *space, const fg_parameter_block *block,
                             const double *gradient, double *values) {
    for (size_t first = block->first; first < block->first + block->size; first += block->side) {
        double *counts = space->scratch;
        double total = 0;
        for (size_t i = 0; i < block->side; i++) {
            total += counts[i] = fmax(0, -values[first + i] * gradient[first + i]);
        }
        for (size_t i = 0; i < block->side && total > 0 && !space->frozen[first]; i++) {
            values[first + i] = counts[i] / total;
        }
    }
}

fg_status fg_em_finish(const fg_em_step *step, const double *gradient, double *values) {
    FG_EACH_BLOCK(block, step->space) {
        if (block->has_closed_form && block->variable->domain == FG_SIMPLEX) {
            normalise_counts(step->space, block, gradient, values);
        }
    }
    return step->groups ? fg_em_solve_groups(step, values) : FG_OK;
}
