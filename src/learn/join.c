#include "learn/join.h"

#include "base/memory.h"
#include "factors/types.h"
#include "graph/declaration.h"
#include "graph/private.h"
#include "learn/row_batches.h"
#include "learn/short_cases.h"

/* With more than a few states, a chain keeps a belief for every step, and each step takes so long
 * that little is lost on sequences apart. */
enum { FEW_STATES = 8, MOST_BELIEF_NUMBERS = 1 << 21 };

/* The factors that tell one step from another. */
typedef struct {
    const fg_factor *prior, *transition;
} markov;

/* Whether the factor's first arguments are random, and the rest the same in every row. */
static bool has_random_arguments(const fg_graph *graph, const fg_factor *factor, int count) {
    bool has = factor->argument_count > count;
    for (int i = 0; has && i < factor->argument_count; i++) {
        const fg_argument *argument = &factor->arguments[i];
        has = i < count ? fg_is_random(graph, argument)
                        : !fg_is_random(graph, argument) && fg_follows_rows(graph, argument);
    }
    return has && factor->arguments->domain == FG_DISCRETE;
}

static bool is_prior(const fg_graph *graph, const fg_factor *factor) {
    return factor->type == &fg_prior_type && has_random_arguments(graph, factor, 1) &&
           factor->count == 1 && fg_element(&factor->arguments->reference, 0) == 0;
}

static bool is_transition(const fg_graph *graph, const fg_factor *factor) {
    if (factor->type != &fg_table_type || !has_random_arguments(graph, factor, 2)) {
        return false;
    }
    const fg_reference *after = &factor->arguments[0].reference;
    const fg_reference *before = &factor->arguments[1].reference;
    const size_t links = fg_variable_at(graph, after->variable)->count - 1;
    return after->variable == before->variable && links > 0 && fg_run_length(after) == links &&
           fg_run_length(before) == links && fg_element(after, 0) == 1 &&
           fg_element(before, 0) == 0;
}

static bool find_markov(const fg_graph *graph, markov *found) {
    *found = (markov){0};
    for (size_t id = 0; id < fg_factor_slots(graph); id++) {
        const fg_factor *factor = fg_factor_at(graph, id);
        if (!factor) {
            continue;
        }
        if (!found->prior && is_prior(graph, factor)) {
            found->prior = factor;
        } else if (!found->transition && is_transition(graph, factor)) {
            found->transition = factor;
        } else if (factor->type->role == FG_ROLE_LOSS || !fg_keeps_rows_apart(graph, factor)) {
            return false;
        }
    }
    return found->prior && found->transition &&
           found->prior->arguments->reference.variable ==
               found->transition->arguments->reference.variable;
}

bool fg_can_join(const fg_graph *graph) {
    markov model;
    return fg_common_length(graph) > 0 && find_markov(graph, &model);
}

typedef struct {
    double *numbers;
    size_t capacity; /* in elements */
    bool has_data;
} column;

/* The cases so far. */
typedef struct {
    const fg_graph *graph;
    fg_arena *arena;
    column *columns; /* by variable */
    double *starts;
    size_t count, length;
    bool plain; /* the columns leave nothing out */
} sequences;

static fg_status add_sequence(sequences *all, const fg_graph *applied) {
    const size_t length = fg_end_of_data(all->graph, applied);
    for (size_t id = 0; id < fg_variable_slots(applied); id++) {
        const size_t size = fg_variable_at(applied, id)->size;
        column *to = &all->columns[id];
        if (fg_parameter_of(applied, id)) {
            all->plain &= !fg_has_data(applied, id);
        } else if (length > 0) {
            all->plain &= !fg_has_likelihood(applied, id);
            to->has_data |= fg_has_data(applied, id);
            to->numbers = fg_arena_grow(all->arena, to->numbers, &to->capacity,
                                        all->length + length, size * sizeof *to->numbers);
            FG_TRY(all->arena->status);
            fg_read_data(applied, id, 0, length, to->numbers + all->length * size);
        }
    }
    all->starts[all->count] = (double)all->length;
    all->count += length > 0;
    all->length += length;
    return FG_OK;
}

static fg_status read_sequences(fg_context *context, const fg_value *list, size_t states,
                                sequences *all) {
    for (size_t i = 0; i < list->length && all->plain; i++) {
        const fg_graph *applied;
        FG_TRY(fg_apply_case(context, all->graph, &(fg_case){&list->items[i], i, 1, 0}, &applied));
        const fg_status status = add_sequence(all, applied);
        fg_graph_release(applied);
        FG_TRY(status);
        all->plain &= states <= FEW_STATES || all->length <= MOST_BELIEF_NUMBERS / states;
    }
    return FG_OK;
}

/* The factor over other elements: `count` of them for each of its random arguments in turn. */
static fg_value moved(const sequences *all, const fg_factor *factor, const double *elements,
                      size_t count) {
    fg_arena *arena = all->arena;
    const fg_value old = fg_factor_declaration(all->graph, factor, arena);
    if (arena->status != FG_OK) {
        return fg_null();
    }
    const char *name = fg_variable_at(all->graph, factor->arguments->reference.variable)->name;
    fg_builder record = fg_build(arena, 5);
    fg_put(&record, "name", fg_text(factor->name));
    fg_put(&record, "type", fg_text(factor->type->name));
    fg_put(&record, "probs", *fg_field(&old, "probs"));
    fg_put(&record, "of", fg_indexed(arena, name, fg_stack(arena, elements, count, 0, NULL)));
    if (factor->type == &fg_table_type) {
        fg_put(&record, "given",
               fg_indexed(arena, name, fg_stack(arena, elements + count, count, 0, NULL)));
    }
    return fg_built_record(&record);
}

static fg_value factors_of(const sequences *all, const markov *model) {
    const size_t links = all->length - all->count;
    double *ends = FG_TAKE(all->arena, double, 2 * links);
    for (size_t step = 0, link = 0; ends && link < links; step++) {
        if (step - link == all->count || all->starts[step - link] != (double)step) {
            ends[link] = (double)step;
            ends[links + link++] = (double)step - 1;
        }
    }
    fg_builder factors = fg_build(all->arena, 2);
    fg_push(&factors, moved(all, model->prior, all->starts, all->count));
    fg_push(&factors, moved(all, model->transition, ends, links));
    return fg_built_list(&factors);
}

/* With anything else hidden throughout, the whole would be no chain. */
static bool hides_only(const sequences *all, size_t state) {
    bool only = true;
    for (size_t id = 0; id < fg_variable_slots(all->graph); id++) {
        only &= id == state || fg_parameter_of(all->graph, id) || all->columns[id].has_data;
    }
    return only;
}

static fg_value data_of(const sequences *all) {
    fg_builder data = fg_build(all->arena, fg_variable_slots(all->graph));
    for (size_t id = 0; id < fg_variable_slots(all->graph); id++) {
        const fg_variable *variable = fg_variable_at(all->graph, id);
        if (all->columns[id].has_data) {
            fg_put(&data, variable->name,
                   fg_stack(all->arena, all->columns[id].numbers, all->length, variable->rank,
                            variable->shape));
        }
    }
    return fg_built_record(&data);
}

fg_status fg_join_cases(fg_context *context, const fg_graph *graph, const fg_value *list,
                        fg_arena *arena, const fg_graph **joined) {
    markov model;
    if (!find_markov(graph, &model)) {
        return FG_OK;
    }
    sequences all = {.graph = graph,
                     .arena = arena,
                     .columns = FG_ZEROS(arena, column, fg_variable_slots(graph)),
                     .starts = FG_TAKE(arena, double, list->length),
                     .plain = true};
    FG_TRY(arena->status);
    FG_TRY(read_sequences(context, list, model.prior->arguments->states, &all));
    if (!all.plain || all.length == all.count ||
        !hides_only(&all, model.prior->arguments->reference.variable)) {
        return FG_OK;
    }
    fg_builder edit = fg_build(arena, 2);
    fg_put(&edit, "factors", factors_of(&all, &model));
    fg_put(&edit, "data", data_of(&all));
    const fg_graph *resized;
    FG_TRY(fg_with_rows(context, graph, all.length, &resized));
    const fg_status status = fg_edit_built(context, resized, &edit, joined);
    fg_graph_release(resized);
    return status;
}
