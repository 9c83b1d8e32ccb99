#include "infer/loss/loss.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "graph/declaration.h"
#include "graph/private.h"
#include "infer/densities.h"
#include "infer/loss/formula.h"
#include "infer/loss/quantiles.h"
#include "infer/start/start.h"
#include "math/dense.h"

typedef struct {
    fg_context *context;
    const fg_graph *graph;
    const fg_graph *joined; /* the graph with a private subject for each loss that needs one */
    fg_arena *scratch;
    fg_loss_variable *variables; /* by id */
    fg_loss_term *terms;
    size_t term_count;
    fg_builder new_variables, new_factors;
    size_t names;
} losses;

/* Data, and under that a parameter's value. */
static fg_status load(losses *l, const fg_variable *variable) {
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

static fg_status find_gaps(losses *l, const fg_argument *argument, bool *inferred) {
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
static fg_status check_formula(losses *l, const fg_factor *loss, const fg_argument *formula,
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

static fg_status find_inferred(losses *l, const fg_factor *loss, int channel, bool *inferred) {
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
static fg_status join_sides(losses *l, fg_loss_term *term) {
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

static fg_status refuse_inferred(const losses *l, const fg_factor *loss, int channel) {
    return FG_FAIL(&l->context->error, FG_POLARITY,
                   "the loss \"%.80s\" cannot average over its \"%s\" here: clamp it, or hold it "
                   "with an optimiser",
                   loss->name, loss->type->channels[channel].name);
}

static fg_status choose_subject(losses *l, fg_loss_term *term) {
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

static fg_status gather(losses *l) {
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

/* Widens the query to the subjects' beliefs. Differences of gradients need settled messages. */
static fg_status ask_for_subjects(const losses *l, fg_query *query) {
    fg_reference *wanted = FG_TAKE(l->scratch, fg_reference, query->belief_count + l->term_count);
    FG_TRY(l->scratch->status);
    for (size_t i = 0; i < query->belief_count; i++) {
        wanted[i] = query->beliefs[i];
    }
    query->beliefs = wanted;
    for (const fg_loss_term *term = l->terms; term < l->terms + l->term_count; term++) {
        if (term->subject != FG_SUBJECT_NONE) {
            FG_TRY(fg_reference_read(l->context, l->joined, &term->reference, l->scratch,
                                     &wanted[query->belief_count++]));
        }
    }
    if (query->gradient) {
        query->sweeps.tolerance = fmin(query->sweeps.tolerance, 1e-13);
    }
    return FG_OK;
}

/* The losses add to the answer's gradients. Those through beliefs are found from the densities'
 * own, which are then left as they are. */
static fg_status open_gradients(const losses *l, bool through_beliefs, fg_arena *arena,
                                fg_answer *answer) {
    fg_gradient *gradients =
        fg_arena_copy(arena, answer->gradients, answer->gradient_count, sizeof *gradients);
    FG_TRY(arena->status);
    for (fg_gradient *g = gradients; g < gradients + answer->gradient_count; g++) {
        if (through_beliefs) {
            g->values = fg_arena_copy(arena, g->values, g->variable->count * g->variable->size,
                                      sizeof *g->values);
        }
        l->variables[g->variable->id].gradient = g->values;
    }
    answer->gradients = gradients;
    return arena->status;
}

/* The shares of the graph's own densities, and then those of its losses. */
static fg_status add_shares(const losses *l, fg_arena *arena, fg_answer *answer) {
    fg_share *shares = FG_TAKE(arena, fg_share, answer->share_count + l->term_count);
    FG_TRY(arena->status);
    size_t count = 0;
    for (size_t i = 0; i < answer->share_count; i++) {
        const char *name = answer->shares[i].factor;
        if (!name || fg_factor_named(l->graph, name) || !fg_factor_named(l->joined, name)) {
            shares[count++] = answer->shares[i];
        }
    }
    for (const fg_loss_term *term = l->terms; term < l->terms + l->term_count; term++) {
        const char *kind = term->kind ? term->kind : answer->report.free_energy;
        shares[count++] = (fg_share){term->factor->name, term->value, kind, true};
    }
    answer->shares = shares;
    answer->share_count = count;
    return FG_OK;
}

static fg_status leave_undefined(fg_arena *arena, const char *why, fg_answer *answer) {
    answer->loss = answer->free_energy = NAN;
    answer->report.free_energy = "undefined";
    answer->report.undefined = why;
    return arena->status;
}

/* A loss of something that nothing determines has no value, but other beliefs still may. */
static fg_status answer_without_losses(const losses *l, const fg_query *query, fg_arena *arena,
                                       fg_answer *answer) {
    const char *why = fg_arena_printf(arena, "a loss has no value: %s", l->context->error.detail);
    FG_TRY(query->gradient ? FG_UNDERDETERMINED
                           : fg_infer_densities(l->context, l->graph, query, arena, answer));
    return leave_undefined(arena, why, answer);
}

static fg_status add_losses(losses *l, const fg_query *query, fg_arena *arena, fg_answer *answer) {
    fg_query wider = *query;
    FG_TRY(ask_for_subjects(l, &wider));
    fg_answer densities;
    const fg_status status = fg_infer_densities(l->context, l->joined, &wider, arena, &densities);
    if (status != FG_OK) {
        return status == FG_UNDERDETERMINED ? answer_without_losses(l, query, arena, answer)
                                            : status;
    }
    *answer = densities;
    const bool through_beliefs = wider.belief_count > query->belief_count;
    FG_TRY(query->gradient ? open_gradients(l, through_beliefs, arena, answer) : FG_OK);

    const fg_belief *belief = densities.beliefs + query->belief_count;
    for (fg_loss_term *term = l->terms; term < l->terms + l->term_count; term++) {
        term->belief = term->subject == FG_SUBJECT_NONE ? term->belief : *belief++;
    }
    FG_TRY(fg_find_loss_quantiles(l->context, l->joined, query, &densities.report, l->terms,
                                  l->term_count, l->scratch));
    const char *kind = NULL;
    answer->loss = 0;
    for (fg_loss_term *term = l->terms; term < l->terms + l->term_count; term++) {
        FG_TRY(fg_evaluate_loss(l->context, l->variables, query->gradient, l->scratch, term));
        answer->loss += term->value;
        kind = term->kind ? term->kind : kind;
    }
    answer->free_energy = answer->loss - answer->log_z;
    for (size_t i = 0; i < answer->gradient_count; i++) {
        const fg_variable *variable = answer->gradients[i].variable;
        FG_TRY(fg_freeze_gradient(l->graph, variable, l->scratch,
                                  l->variables[variable->id].gradient));
    }
    FG_TRY(query->parts ? add_shares(l, arena, answer) : FG_OK);
    if (!isfinite(answer->loss)) {
        return leave_undefined(arena, "a loss is infinite", answer);
    }
    if (kind && answer->report.exact && !answer->report.undefined) {
        answer->report.free_energy = kind;
    }
    if (answer->gradient_count == 0 || !through_beliefs) {
        return FG_OK;
    }
    return fg_add_belief_gradients(l->context, l->joined, &wider, &densities, l->terms,
                                   l->term_count, l->variables, l->scratch);
}

fg_status fg_infer_losses(fg_context *context, const fg_graph *graph, const fg_query *query,
                          fg_arena *arena, fg_answer *answer) {
    fg_arena scratch;
    fg_arena_init(&scratch, context);
    losses l = {.context = context, .graph = graph, .scratch = &scratch};
    fg_status status = gather(&l);
    if (status == FG_OK) {
        status = add_losses(&l, query, arena, answer);
    }
    fg_graph_release(l.joined);
    fg_arena_free(&scratch);
    return status;
}
