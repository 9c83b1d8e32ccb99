#include "infer/incremental/excerpt.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "infer/forms/plate.h"
#include "infer/incremental/words.h"
#include "infer/lower.h"
#include "infer/lowering/outcomes.h"
#include "math/dense.h"

enum { WORK_PER_ELEMENT = 150 };

typedef struct {
    uint64_t place; /* its factor's slot, and its row there */
    uint32_t term;
} chosen_row;

/* The chosen rows of one factor. */
typedef struct {
    const fg_factor *factor;
    const chosen_row *rows;
    size_t count;
} chosen_plate;

fg_node fg_original_of(const fg_excerpt *excerpt, fg_node element) {
    const uint64_t key =
        excerpt->elements.keys[excerpt->first_element[element.variable] + element.element];
    return (fg_node){fg_first_of(key), fg_second_of(key)};
}

static void begin(fg_context *context, const fg_graph *graph, const fg_ledger *ledger,
                  fg_query query, fg_arena *arena, fg_excerpt *x) {
    *x = (fg_excerpt){
        .component = {.problem = &x->problem, .network = &x->network},
        .problem = {.context = context, .arena = arena, .graph = graph, .query = &x->query},
        .query = query,
        .ledger = ledger,
        .elements.arena = arena};
}

/* Variables */

static uint64_t key_of(const fg_reference *reference, size_t i) {
    return fg_pair(reference->variable, (uint32_t)fg_element(reference, i));
}

/* A reference's elements in these rows, or with NULL its first `count`. */
static fg_status enrol_elements(fg_excerpt *x, const fg_reference *reference,
                                const chosen_row *rows, size_t count) {
    FG_TRY(fg_spend(x->problem.context, WORK_PER_ELEMENT * (double)count));
    for (size_t i = 0; i < count; i++) {
        FG_TRY(fg_enrol(&x->elements, key_of(reference, rows ? fg_second_of(rows[i].place) : i),
                        NULL));
    }
    return FG_OK;
}

/* A clamp on a parameter takes the place of the optimiser's value. */
static void read_element(const fg_graph *graph, const fg_variable *whole, size_t element,
                         double *value) {
    const fg_parameter *parameter = fg_parameter_of(graph, whole->id);
    fg_read_data(graph, whole->id, element, 1, value);
    for (size_t i = 0; parameter && i < whole->size; i++) {
        value[i] = isnan(value[i]) ? parameter->seen[element * whole->size + i] : value[i];
    }
}

static fg_status cut_variable(fg_excerpt *x, uint32_t id) {
    const fg_graph *graph = x->problem.graph;
    fg_arena *arena = x->problem.arena;
    const uint64_t *keys = x->elements.keys + x->first_element[id];
    const size_t count = x->first_element[id + 1] - x->first_element[id];
    const fg_variable *whole = fg_variable_at(graph, fg_first_of(*keys));
    const size_t size = whole->size;
    const bool has_values = fg_has_data(graph, whole->id) || fg_parameter_of(graph, whole->id);
    fg_variable *cut = fg_arena_copy(arena, whole, 1, sizeof *cut);
    double *values = has_values ? FG_TAKE(arena, double, count *size) : NULL;
    double *start = whole->start ? FG_TAKE(arena, double, count *size) : NULL;
    FG_TRY(arena->status);
    for (size_t i = 0; i < count; i++) {
        if (values) {
            read_element(graph, whole, fg_second_of(keys[i]), values + i * size);
        }
        if (start) {
            memcpy(start + i * size, whole->start + fg_second_of(keys[i]) * size,
                   size * sizeof *start);
        }
    }
    cut->id = id;
    cut->count = count;
    cut->start = start;
    const size_t gaps = values ? fg_count_nan(count * size, values) : count * size;
    x->problem.states[id] =
        (fg_state){.variable = cut, .values = gaps < count * size ? values : NULL, .known = !gaps};
    return FG_OK;
}

static fg_status cut_variables(fg_excerpt *x) {
    fg_arena *arena = x->problem.arena;
    fg_sort_numbering(&x->elements);
    const uint64_t *keys = x->elements.keys;
    x->cut_elements = FG_TAKE(arena, fg_node, x->elements.count);
    FG_TRY(arena->status);
    uint32_t count = 0;
    for (uint32_t i = 0; i < x->elements.count; i++) {
        const bool follows = i > 0 && fg_first_of(keys[i]) == fg_first_of(keys[i - 1]);
        count += !follows;
        x->cut_elements[i] = (fg_node){count - 1, follows ? x->cut_elements[i - 1].element + 1 : 0};
    }
    x->problem.state_count = count;
    x->problem.states = FG_TAKE(arena, fg_state, count);
    x->first_element = FG_ZEROS(arena, size_t, (size_t)count + 1);
    FG_TRY(arena->status);
    for (uint32_t i = 0; i < x->elements.count; i++) {
        x->first_element[x->cut_elements[i].variable + 1] = i + 1;
    }
    for (uint32_t id = 0; id < count; id++) {
        FG_TRY(cut_variable(x, id));
    }
    return FG_OK;
}

/* Makes it refer to the excerpt's elements: those in these rows, as for enrol_elements. */
static fg_status cut_reference(const fg_excerpt *x, const chosen_row *rows, size_t count,
                               fg_reference *reference) {
    uint32_t *index = FG_TAKE(x->problem.arena, uint32_t, count);
    FG_TRY(x->problem.arena->status);
    fg_node cut = {0};
    bool is_run = true;
    for (size_t i = 0; i < count; i++) {
        const uint64_t key = key_of(reference, rows ? fg_second_of(rows[i].place) : i);
        cut = x->cut_elements[fg_number_of(&x->elements, key)];
        index[i] = cut.element;
        is_run &= index[i] == index[0] + i;
    }
    *reference = (fg_reference){.variable = cut.variable,
                                .single = reference->single,
                                .count = count,
                                .start = count > 0 ? (int32_t)index[0] : 0,
                                .step = !reference->single,
                                .index = is_run ? NULL : index};
    return FG_OK;
}

/* Factors */

/* Which of an argument's elements the plate reads, as enrol_elements takes them. */
static chosen_plate span_of(chosen_plate plate, const fg_argument *argument) {
    const bool is_whole = argument->by_state || argument->reference.single;
    return is_whole ? (chosen_plate){plate.factor, NULL, argument->reference.count} : plate;
}

static const double *cut_numbers(chosen_plate plate, const fg_argument *argument, fg_arena *arena) {
    const size_t size = argument->size;
    if (plate.rows[plate.count - 1].place - plate.rows[0].place < plate.count) {
        return argument->numbers + fg_second_of(plate.rows[0].place) * size;
    }
    double *numbers = FG_TAKE(arena, double, plate.count *size);
    for (size_t i = 0; numbers && i < plate.count; i++) {
        memcpy(numbers + i * size, argument->numbers + fg_second_of(plate.rows[i].place) * size,
               size * sizeof *numbers);
    }
    return numbers;
}

static fg_status cut_factor(fg_excerpt *x, chosen_plate plate) {
    fg_arena *arena = x->problem.arena;
    const size_t argument_count = (size_t)plate.factor->argument_count;
    fg_factor *cut = fg_arena_copy(arena, plate.factor, 1, sizeof *cut);
    fg_argument *arguments =
        fg_arena_copy(arena, plate.factor->arguments, argument_count, sizeof *arguments);
    uint32_t *terms = FG_TAKE(arena, uint32_t, plate.count);
    FG_TRY(arena->status);
    cut->count = plate.count;
    cut->arguments = arguments;
    for (fg_argument *argument = arguments; argument < arguments + argument_count; argument++) {
        if (argument->source == FG_FROM_EACH) {
            argument->numbers = cut_numbers(plate, argument, arena);
            cut->prepared = NULL; /* it may be row by row too */
        } else if (argument->source == FG_FROM_VARIABLE) {
            const chosen_plate span = span_of(plate, argument);
            FG_TRY(cut_reference(x, span.rows, span.count, &argument->reference));
        }
    }
    FG_TRY(arena->status);
    for (size_t i = 0; i < plate.count; i++) {
        terms[i] = plate.rows[i].term;
    }
    x->terms[x->problem.plate_count] = terms;
    return fg_lower_density(&x->problem, cut);
}

static fg_status cut_likelihood(fg_excerpt *x, const fg_variable *cut) {
    fg_problem *problem = &x->problem;
    double *table = FG_TAKE(problem->arena, double, cut->count * cut->states);
    uint32_t *terms = FG_TAKE(problem->arena, uint32_t, cut->count);
    FG_TRY(problem->arena->status);
    for (uint32_t i = 0; i < cut->count; i++) {
        const fg_node element = fg_original_of(x, (fg_node){cut->id, i});
        fg_read_likelihood(problem->graph, element.variable, element.element, 1,
                           table + i * cut->states);
        terms[i] = fg_own_term(fg_site_of(x->ledger, element));
    }
    const size_t plate = problem->plate_count;
    FG_TRY(fg_lower_likelihood(problem, cut, table));
    if (problem->plate_count > plate) {
        x->terms[plate] = terms + problem->plates[plate].batch.factor->arguments->reference.start;
    }
    return FG_OK;
}

static int by_place(const void *a, const void *b) {
    const uint64_t one = ((const chosen_row *)a)->place;
    const uint64_t other = ((const chosen_row *)b)->place;
    return (one > other) - (one < other);
}

static fg_status choose_plates(fg_excerpt *x, const fg_numbering *terms, chosen_plate **plates,
                               size_t *count) {
    fg_arena *arena = x->problem.arena;
    FG_TRY(fg_spend(x->problem.context, WORK_PER_ELEMENT * (double)terms->count));
    chosen_row *rows = FG_TAKE(arena, chosen_row, terms->count);
    FG_TRY(arena->status);
    for (uint32_t i = 0; i < terms->count; i++) {
        const uint32_t term = (uint32_t)terms->keys[i];
        rows[i] = (chosen_row){fg_row_of(x->ledger, term), term};
    }
    qsort(rows, terms->count, sizeof *rows, by_place);
    size_t capacity = 0;
    for (uint32_t i = 0; i < terms->count; i++) {
        const uint32_t slot = fg_first_of(rows[i].place);
        if (i == 0 || slot != fg_first_of(rows[i - 1].place)) {
            *plates = fg_arena_grow(arena, *plates, &capacity, *count + 1, sizeof **plates);
            FG_TRY(arena->status);
            (*plates)[(*count)++] =
                (chosen_plate){fg_factor_at(x->problem.graph, slot), rows + i, 0};
        }
        (*plates)[*count - 1].count++;
    }
    return FG_OK;
}

static fg_status lower_plates(fg_excerpt *x, const chosen_plate *plates, size_t count) {
    fg_problem *problem = &x->problem;
    for (const chosen_plate *plate = plates; plate < plates + count; plate++) {
        for (int i = 0; i < plate->factor->argument_count; i++) {
            const fg_argument *argument = &plate->factor->arguments[i];
            const chosen_plate span = span_of(*plate, argument);
            FG_TRY(argument->source == FG_FROM_VARIABLE
                       ? enrol_elements(x, &argument->reference, span.rows, span.count)
                       : FG_OK);
        }
    }
    FG_TRY(cut_variables(x));
    problem->plates = FG_TAKE(problem->arena, fg_plate, count + problem->state_count);
    x->terms = FG_TAKE(problem->arena, const uint32_t *, count + problem->state_count);
    FG_TRY(problem->arena->status);
    for (size_t i = 0; i < count; i++) {
        FG_TRY(cut_factor(x, plates[i]));
    }
    for (uint32_t id = 0; id < problem->state_count; id++) {
        if (fg_has_likelihood(problem->graph, fg_original_of(x, (fg_node){id, 0}).variable)) {
            FG_TRY(cut_likelihood(x, problem->states[id].variable));
        }
    }
    return FG_OK;
}

/* Leaves that their factors integrate out. Only the ledger knows whether other rows read them. */

static bool is_unknown(const fg_state *state, size_t element) {
    const size_t size = state->variable->size;
    return !state->values || fg_count_nan(size, state->values + element * size) > 0;
}

static bool is_leaf(const fg_excerpt *x, fg_node element) {
    return fg_count_uses(x->ledger, fg_site_of(x->ledger, fg_original_of(x, element)), 2) == 1;
}

/* The elements of the plate's leaf that are missing, and that no other row reads. */
static size_t count_leaves(const fg_excerpt *x, const fg_plate *plate, const fg_reference *leaf) {
    size_t count = 0;
    for (size_t row = 0; row < plate->batch.count; row++) {
        const fg_node element = {leaf->variable, (uint32_t)fg_element(leaf, row)};
        count +=
            is_unknown(&x->problem.states[leaf->variable], element.element) && is_leaf(x, element);
    }
    return count;
}

static fg_status settle_leaves(fg_excerpt *x) {
    fg_problem *problem = &x->problem;
    size_t *leaves = FG_ZEROS(problem->arena, size_t, problem->state_count);
    FG_TRY(problem->arena->status);
    for (const fg_plate *plate = problem->plates; plate < problem->plates + problem->plate_count;
         plate++) {
        if (plate->form.integrated) {
            leaves[fg_integrated_of(plate)->variable] +=
                count_leaves(x, plate, fg_integrated_of(plate));
        }
    }
    for (size_t id = 0; id < problem->state_count; id++) {
        fg_state *state = &problem->states[id];
        size_t unknowns = 0;
        for (size_t element = 0; leaves[id] > 0 && element < state->variable->count; element++) {
            unknowns += is_unknown(state, element);
        }
        state->settled = leaves[id] > 0 && leaves[id] == unknowns;
    }
    for (fg_plate *plate = problem->plates; plate < problem->plates + problem->plate_count;
         plate++) {
        if (plate->form.integrated && !problem->states[fg_integrated_of(plate)->variable].settled) {
            FG_TRY(fg_drop_form(problem->arena, plate));
        }
    }
    return FG_OK;
}

/* A missing outcome that no other row reads goes, and so does its term. */
static fg_status drop_missing_outcomes(fg_excerpt *x) {
    const fg_network *network = &x->network;
    uint32_t *part_of = NULL;
    for (uint32_t term = 0; term < network->term_count; term++) {
        const uint32_t node = network->edge_node[network->first_edge[term]];
        if (fg_is_missing_outcome(&x->component, term, node) &&
            is_leaf(x, fg_network_node(network, node))) {
            part_of = part_of ? part_of : FG_ZEROS(x->problem.arena, uint32_t, network->node_count);
            FG_TRY(x->problem.arena->status);
            part_of[node] = FG_DROPPED;
        }
    }
    return part_of ? fg_deal(&x->problem, network, part_of, 1, &x->network) : FG_OK;
}

static fg_status expand(fg_excerpt *x) {
    fg_outcome of_known_rows = {0}; /* a tree needs those one by one */
    FG_TRY(fg_expand(&x->problem, &x->network, &of_known_rows));
    FG_TRY(drop_missing_outcomes(x));
    x->component.kind =
        x->network.node_count > 0 ? fg_kind_of(&x->problem, &x->network) : FG_FORM_NONE;
    x->sites = FG_TAKE(x->problem.arena, uint32_t, x->network.node_count);
    for (uint32_t node = 0; x->sites && node < x->network.node_count; node++) {
        x->sites[node] =
            fg_site_of(x->ledger, fg_original_of(x, fg_network_node(&x->network, node)));
    }
    return of_known_rows.undefined ? FG_DECLINED : x->problem.arena->status;
}

fg_status fg_excerpt_rows(fg_context *context, const fg_graph *graph, const fg_ledger *ledger,
                          const fg_numbering *terms, fg_arena *arena, fg_excerpt *excerpt) {
    begin(context, graph, ledger, fg_query_default(), arena, excerpt);
    chosen_plate *plates = NULL;
    size_t count = 0;
    FG_TRY(choose_plates(excerpt, terms, &plates, &count));
    FG_TRY(lower_plates(excerpt, plates, count));
    FG_TRY(settle_leaves(excerpt));
    return expand(excerpt);
}

fg_status fg_excerpt_beliefs(fg_context *context, const fg_graph *graph, const fg_ledger *ledger,
                             const fg_query *query, fg_arena *arena, fg_arena *results,
                             fg_excerpt *excerpt) {
    begin(context, graph, ledger, *query, arena, excerpt);
    fg_reference *asked = fg_arena_copy(arena, query->beliefs, query->belief_count, sizeof *asked);
    FG_TRY(arena->status);
    excerpt->query.beliefs = asked;
    for (size_t i = 0; i < query->belief_count; i++) {
        FG_TRY(asked[i].count > 0 ? enrol_elements(excerpt, &asked[i], NULL, asked[i].count)
                                  : FG_DECLINED);
    }
    FG_TRY(cut_variables(excerpt));
    for (size_t i = 0; i < query->belief_count; i++) {
        FG_TRY(cut_reference(excerpt, NULL, asked[i].count, &asked[i]));
    }
    FG_TRY(fg_expect_beliefs(&excerpt->problem, results));
    return expand(excerpt);
}
