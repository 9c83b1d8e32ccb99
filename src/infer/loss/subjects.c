#include "infer/loss/subjects.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "graph/declaration.h"
#include "graph/private.h"
#include "infer/loss/formula.h"
#include "infer/start/start.h"
#include "math/dense.h"

/* Data, and under that a parameter's value. */
static fg_status load(fg_losses *l, const fg_variable *variable) {
    const fg_parameter *parameter = fg_parameter_of(l->graph, variable->id);
    double **values = &l->variables[variable->id].values;
    if (*values || !(parameter || fg_has_data(l->graph, variable->id))) {
        return FG_OK;
    }
    const size_t size = variable->count * variable->size;
    FG_TRY(fg_spend(l->context, (double)size));
    *values = FG_TAKE(l->scratch, double, size);
    double *start = parameter && !parameter->seen ? FG_TAKE(l->scratch, double, size) : NULL;
    FG_TRY(l->scratch->status);
    FG_TRY(start ? fg_default_start(l->context, l->graph, variable, FG_DEFAULT_SEED, start)
                 : FG_OK);
    if (parameter && !fg_has_data(l->graph, variable->id)) {
        memcpy(*values, start ? start : parameter->seen, size * sizeof(double));
        return FG_OK;
    }
    fg_read_data(l->graph, variable->id, 0, variable->count, *values);
    for (size_t i = 0; parameter && i < size; i++) {
        if (isnan((*values)[i])) {
            (*values)[i] = start ? start[i] : parameter->seen[i];
        }
    }
    return FG_OK;
}

static fg_status find_gaps(fg_losses *l, const fg_argument *argument, bool *inferred) {
    *inferred = false;
    if (argument->source != FG_FROM_VARIABLE) {
        return FG_OK;
    }
    const fg_reference *reference = &argument->reference;
    FG_TRY(load(l, fg_variable_at(l->graph, reference->variable)));
    const double *values = l->variables[reference->variable].values;
    const size_t run = fg_run_length(reference);
    for (size_t i = 0; i < reference->count && !*inferred; i += run) {
        *inferred = !values || fg_count_nan(run * argument->size,
                                            values + fg_element(reference, i) * argument->size);
    }
    return FG_OK;
}

/* A function may read `of`. Other formulas must be affine in what is inferred, and that continuous.
 */
static fg_status check_formula(fg_losses *l, const fg_factor *loss, const fg_argument *formula,
                               bool *inferred) {
    const size_t count = (size_t)formula->input_count;
    const fg_argument *inputs = loss->arguments + formula->first_input;
    const bool is_function = formula->channel == FG_LOSS_FUNCTION;
    bool *unknown = FG_TAKE(l->scratch, bool, count);
    const fg_rows *shared = FG_ZEROS(l->scratch, fg_rows, count);
    FG_TRY(l->scratch->status);
    bool allowed = true;
    for (size_t i = 0; i < count; i++) {
        FG_TRY(find_gaps(l, &inputs[i], &unknown[i]));
        *inferred |= unknown[i] && !is_function;
        allowed &= !unknown[i] || (is_function ? fg_reads_of(loss, &inputs[i]) : !inputs[i].states);
    }
    fg_dependence dependence = {.affine = true};
    FG_TRY(*inferred
               ? fg_formula_dependence(formula->formula, shared, unknown, l->scratch, &dependence)
               : FG_OK);
    if (allowed && dependence.affine) {
        return FG_OK;
    }
    return FG_FAIL(
        &l->context->error, FG_POLARITY,
        "the loss \"%.80s\" cannot average over all that the formula in its `%s` reads: make one "
        "inferred variable its `of`, and write the cost of that as its `function`",
        loss->name, loss->type->channels[formula->channel].name);
}

static fg_status find_inferred(fg_losses *l, const fg_factor *loss, int channel, bool *inferred) {
    const fg_argument *argument = fg_argument_of(loss, channel);
    *inferred = false;
    if (argument && argument->source == FG_FROM_FORMULA) {
        return check_formula(l, loss, argument, inferred);
    }
    return argument ? find_gaps(l, argument, inferred) : FG_OK;
}

static fg_value list_of_two(fg_arena *arena, fg_value first, fg_value second) {
    fg_builder list = fg_build(arena, 2);
    fg_push(&list, first);
    fg_push(&list, second);
    return fg_built_list(&list);
}

/* State i less state j is the child's state i - j + target - 1. */
static void define_state_difference(fg_arena *arena, size_t of, size_t target, fg_builder *variable,
                                    fg_builder *factor) {
    const size_t shape[] = {target, of + target - 1};
    double *table = FG_ZEROS(arena, double, fg_multiply_sizes(of * target, shape[1]));
    for (size_t pair = 0; table && pair < of * target; pair++) {
        table[pair * shape[1] + pair / target + target - 1 - pair % target] = 1;
    }
    fg_put(variable, "type", fg_text("discrete"));
    fg_put(variable, "states", fg_number((double)shape[1]));
    fg_put(factor, "type", fg_text("table"));
    fg_put(factor, "probs", fg_stack(arena, table, of, 2, shape));
}

static void define_difference(fg_arena *arena, size_t of, size_t target, fg_builder *variable,
                              fg_builder *factor) {
    double *column = FG_TAKE(arena, double, of);
    if (column) {
        fg_fill(of, -1, column);
    }
    fg_put(variable, "type", fg_text("real"));
    fg_put(variable, "shape", fg_number((double)of));
    fg_put(factor, "type", fg_text("gaussian"));
    fg_put(factor, "cov", fg_number(0));
    fg_put(factor, "A",
           list_of_two(arena, fg_number(1),
                       target == of ? fg_number(-1) : fg_stack(arena, column, of, 0, NULL)));
}

/* The subject is a deterministic child of both sides, which changes neither them nor Z. */
static fg_status join_sides(fg_losses *l, fg_loss_term *term) {
    const fg_factor *loss = term->factor;
    const fg_argument *of = fg_argument_of(loss, FG_LOSS_OF);
    const fg_argument *target = fg_argument_of(loss, FG_LOSS_TARGET);
    fg_arena *arena = l->scratch;
    term->subject = FG_SUBJECT_BOTH;
    term->reference = fg_text(fg_private_name(l->graph, loss->name, &l->names, arena));

    const fg_value declared = fg_factor_declaration(l->graph, loss, arena);
    FG_TRY(arena->status);
    fg_builder variable = fg_build(arena, 4);
    fg_builder factor = fg_build(arena, 6);
    fg_put(&variable, "name", term->reference);
    fg_put(&variable, "count", fg_number((double)loss->count));
    fg_put(&factor, "name", term->reference);
    fg_put(&factor, "of", term->reference);
    fg_put(&factor, "given",
           list_of_two(arena, *fg_field(&declared, "of"), *fg_field(&declared, "target")));
    if (of->states) {
        define_state_difference(arena, of->states, target->states, &variable, &factor);
    } else {
        define_difference(arena, of->size, target->size, &variable, &factor);
    }
    fg_push(&l->new_variables, fg_built_record(&variable));
    fg_push(&l->new_factors, fg_built_record(&factor));
    return arena->status;
}

static fg_status refuse_inferred(const fg_losses *l, const fg_factor *loss, int channel) {
    return FG_FAIL(&l->context->error, FG_POLARITY,
                   "the loss \"%.80s\" cannot average over its \"%s\" here: clamp it, or hold it "
                   "with an optimiser",
                   loss->name, loss->type->channels[channel].name);
}

static fg_status choose_subject(fg_losses *l, fg_loss_term *term) {
    const fg_factor *loss = term->factor;
    bool inferred[FG_LOSS_DELTA + 1];
    for (int channel = 0; channel <= FG_LOSS_DELTA; channel++) {
        FG_TRY(find_inferred(l, loss, channel, &inferred[channel]));
        FG_TRY(channel > FG_LOSS_TARGET && inferred[channel] ? refuse_inferred(l, loss, channel)
                                                             : FG_OK);
    }
    const fg_argument *of = fg_argument_of(loss, FG_LOSS_OF);
    const fg_argument *target = fg_argument_of(loss, FG_LOSS_TARGET);
    const bool is_distance = fg_loss_function_of(loss) != FG_CROSS_ENTROPY;
    if (!is_distance && of->domain == FG_SIMPLEX && inferred[FG_LOSS_OF]) {
        return refuse_inferred(l, loss, FG_LOSS_OF);
    }
    const bool of_is_belief = inferred[FG_LOSS_OF] || (!is_distance && of->states);
    if (loss->count == 0 || (!of_is_belief && !inferred[FG_LOSS_TARGET])) {
        return FG_OK;
    }
    if (inferred[FG_LOSS_TARGET] ? !of_is_belief && target->states
                                 : of->source == FG_FROM_VARIABLE) {
        term->subject = of_is_belief ? FG_SUBJECT_OF : FG_SUBJECT_TARGET;
        const fg_value declared = fg_factor_declaration(l->graph, loss, l->scratch);
        FG_TRY(l->scratch->status);
        term->reference = *fg_field(&declared, of_is_belief ? "of" : "target");
        term->repeats = (of_is_belief ? of : target)->reference.single;
        return FG_OK;
    }
    return is_distance && !of->states == !target->states
               ? join_sides(l, term)
               : refuse_inferred(l, loss, inferred[FG_LOSS_TARGET] ? FG_LOSS_TARGET : FG_LOSS_OF);
}

fg_status fg_gather_losses(fg_losses *l) {
    const size_t slots = fg_factor_slots(l->graph);
    size_t capacity = 0;
    l->variables = FG_ZEROS(l->scratch, fg_loss_variable, fg_variable_slots(l->graph));
    l->new_variables = fg_build(l->scratch, 0);
    l->new_factors = fg_build(l->scratch, 0);
    FG_TRY(fg_spend(l->context, 5 * (double)slots));
    for (size_t id = 0; id < slots; id++) {
        const fg_factor *factor = fg_factor_at(l->graph, id);
        if (factor && factor->type->role == FG_ROLE_LOSS) {
            l->terms =
                fg_arena_grow(l->scratch, l->terms, &capacity, l->term_count + 1, sizeof *l->terms);
            FG_TRY(l->scratch->status);
            l->terms[l->term_count] = (fg_loss_term){.factor = factor};
            FG_TRY(choose_subject(l, &l->terms[l->term_count++]));
        }
    }
    fg_builder edit = fg_build(l->scratch, 2);
    fg_put(&edit, "variables", fg_built_list(&l->new_variables));
    fg_put(&edit, "factors", fg_built_list(&l->new_factors));
    return fg_edit_built(l->context, l->graph, &edit, &l->joined);
}
