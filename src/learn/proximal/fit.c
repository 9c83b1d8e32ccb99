/* Whether an Optimizer fits the graph that it is attached to, and which of its losses count. */
#include <string.h>

#include "base/sets.h"
#include "factord/learn.h"
#include "factors/loss.h"
#include "learn/proximal/proximal.h"
#include "learn/proximal/split.h"

const fg_variable *fg_parameter_behind(const fg_graph *base, const fg_variable *variable,
                                       fg_parameter_aspect *part) {
    static const char *const endings[] = {".value", ".gradient", ".step", NULL};
    const fg_variable *found = fg_variable_named(base, variable->name);
    const char *dot = strrchr(variable->name, '.');
    *part = found || !dot ? FG_THE_BLOCK : (fg_parameter_aspect)(1 + fg_word_index(endings, dot));
    if (*part != FG_THE_BLOCK) {
        char stem[FG_MAX_NAME + 1] = {0};
        memcpy(stem, variable->name, (size_t)(dot - variable->name));
        found = fg_variable_named(base, stem);
    }
    return found && fg_parameter_of(base, found->id) ? found : NULL;
}

static fg_status check_variable(fg_error *error, const fg_graph *optimizer, const fg_variable *own,
                                const fg_variable *parameter) {
    const size_t size = parameter->count * parameter->size;
    if (own->domain != FG_REAL || own->count * own->size != size) {
        return FG_FAIL(error, FG_INVALID,
                       "the Optimizer's \"%.80s\" must be real, with the %zu coordinates of the "
                       "parameter \"%.80s\"",
                       own->name, size, parameter->name);
    }
    if (fg_parameter_of(optimizer, own->id)) {
        return FG_FAIL(error, FG_INVALID,
                       "the Optimizer's \"%.80s\" is set in each step, so no optimiser of its own "
                       "may hold it",
                       own->name);
    }
    return FG_OK;
}

/* What decides each of an Optimizer's variables in a step. Arrays are by variable. */
typedef struct {
    const fg_graph *optimizer;
    bool *given;      /* it is clamped, a parameter, or an input of the step */
    bool *held;       /* it is a block, or in a factor that is no loss */
    uint32_t *joined; /* sets, by those factors, of the variables that are not given */
    bool *has_block;  /* by the root of such a set */
} roles;

static fg_status read_variables(fg_error *error, const fg_graph *base, const roles *self) {
    const fg_graph *optimizer = self->optimizer;
    bool meets = fg_variable_slots(optimizer) == 0;
    for (size_t id = 0; id < fg_variable_slots(optimizer); id++) {
        const fg_variable *own = fg_variable_at(optimizer, id);
        fg_parameter_aspect part;
        const fg_variable *parameter = fg_parameter_behind(base, own, &part);
        FG_TRY(parameter ? check_variable(error, optimizer, own, parameter) : FG_OK);
        const bool is_block = parameter && part == FG_THE_BLOCK;
        self->held[id] = self->has_block[id] = is_block;
        self->given[id] = !is_block && (parameter || fg_has_data(optimizer, id) ||
                                        fg_parameter_of(optimizer, id));
        meets |= is_block;
    }
    return meets
               ? FG_OK
               : FG_FAIL(error, FG_INVALID,
                         "none of the Optimizer's variables, such as \"%.80s\", has the name of a "
                         "parameter of this graph",
                         fg_variable_at(optimizer, 0)->name);
}

static bool is_unknown(const roles *self, const fg_argument *argument) {
    return argument->source == FG_FROM_VARIABLE && !self->given[argument->reference.variable];
}

static void join_unknowns(const roles *self, const fg_factor *factor) {
    const fg_argument *first = NULL;
    for (int i = 0; i < factor->argument_count; i++) {
        const fg_argument *argument = &factor->arguments[i];
        if (is_unknown(self, argument)) {
            first = first ? first : argument;
            self->held[argument->reference.variable] = true;
            fg_sets_join(self->joined, first->reference.variable, argument->reference.variable);
        }
    }
}

static bool can_be_split(const roles *self, const fg_factor *loss) {
    if (fg_loss_function_of(loss) > FG_HUBER_LOSS) {
        return false;
    }
    const fg_split sides = fg_sides_of(self->optimizer, loss);
    bool fits = sides.other->size == sides.moving->size ||
                (fg_is_constant(sides.other) && sides.other->size == 1);
    for (int channel = FG_LOSS_WEIGHT; channel <= FG_LOSS_DELTA; channel++) {
        const fg_argument *argument = fg_argument_of(loss, channel);
        fits &= !argument || (argument->source != FG_FROM_FORMULA && !is_unknown(self, argument));
    }
    return fits;
}

/* A variable that nothing holds, such as a target that is clamped only for training, would just
 * move to where the loss is zero. */
static fg_status judge_loss(fg_error *error, const roles *self, const fg_factor *loss,
                            bool *counts) {
    const fg_variable *loose = NULL;
    bool any_held = false;
    bool moves = false;
    for (int i = 0; i < loss->argument_count; i++) {
        if (is_unknown(self, &loss->arguments[i])) {
            const uint32_t id = loss->arguments[i].reference.variable;
            loose = self->held[id] ? loose : fg_variable_at(self->optimizer, id);
            any_held |= self->held[id];
            moves |= self->has_block[fg_sets_root(self->joined, id)];
        }
    }
    if (loose && !any_held) {
        return FG_FAIL(error, FG_INVALID,
                       "the Optimizer's loss \"%.80s\" is of \"%.80s\", which is no parameter of "
                       "this graph, and follows from none",
                       loss->name, loose->name);
    }
    *counts = moves && !loose && loss->count > 0;
    return !*counts || can_be_split(self, loss)
               ? FG_OK
               : FG_FAIL(error, FG_INVALID,
                         "the Optimizer's loss \"%.80s\" must be squared, absolute or huber, with "
                         "sides of one size and a `weight` and `delta` that are known",
                         loss->name);
}

fg_status fg_find_step_losses(fg_context *context, const fg_graph *base, const fg_graph *optimizer,
                              fg_arena *arena, const bool **counts) {
    const size_t variables = fg_variable_slots(optimizer);
    const size_t factors = fg_factor_slots(optimizer);
    FG_TRY(fg_spend(context, 200 * (double)(variables + factors)));
    const roles self = {optimizer, FG_TAKE(arena, bool, variables), FG_TAKE(arena, bool, variables),
                        fg_sets_new(arena, variables), FG_TAKE(arena, bool, variables)};
    bool *counted = FG_ZEROS(arena, bool, factors);
    FG_TRY(arena->status);
    FG_TRY(read_variables(&context->error, base, &self));
    for (size_t id = 0; id < factors; id++) {
        const fg_factor *factor = fg_factor_at(optimizer, id);
        if (factor && factor->type->role != FG_ROLE_LOSS) {
            join_unknowns(&self, factor);
        }
    }
    for (uint32_t id = 0; id < variables; id++) {
        self.has_block[fg_sets_root(self.joined, id)] |= self.has_block[id];
    }
    for (size_t id = 0; id < factors; id++) {
        const fg_factor *factor = fg_factor_at(optimizer, id);
        if (factor && factor->type->role == FG_ROLE_LOSS) {
            FG_TRY(judge_loss(&context->error, &self, factor, &counted[id]));
        }
    }
    *counts = counted;
    return FG_OK;
}

fg_status fg_check_optimizer(fg_context *context, const fg_graph *base, const fg_graph *optimizer) {
    fg_arena arena;
    fg_arena_init(&arena, context);
    const bool *counts;
    const fg_status status = fg_find_step_losses(context, base, optimizer, &arena, &counts);
    fg_arena_free(&arena);
    return status;
}
