#include "learn/structure.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "base/sets.h"
#include "math/dense.h"

enum { READ_NUMBERS = 4096 };

/* Marks on an element; where relays join several, on the one that stands for them. */
enum {
    FIXED = 1,  /* a parameter */
    SCORED = 2, /* some density is over it */
    CHILD = 4,  /* that density is directed */
    READ = 8,   /* by some density, and it is continuous */
    CLAMPED = 16,
    OPEN = 32, /* in the search for cycles: on the path, and done with */
    CLOSED = 64,
};

typedef struct {
    uint32_t factor, row;
} origin;

struct fg_structure {
    fg_context *context;
    const fg_graph *graph;
    fg_arena *arena;
    size_t *first; /* by variable, and then the number of elements */
    uint8_t *marks;
    uint32_t *sets;  /* NULL without relays */
    origin *origins; /* of each child, for the search for cycles */
    bool *observed, *hidden;
    bool has_roots;
    bool runs_forward; /* every parent comes before its child, by element and then by variable */
    const char *fault;
};

static size_t node_at(const fg_structure *s, size_t variable, size_t element) {
    const size_t node = s->first[variable] + element;
    return s->sets ? fg_sets_root(s->sets, (uint32_t)node) : node;
}

static size_t node_of(const fg_structure *s, const fg_argument *argument, size_t row) {
    return node_at(s, argument->reference.variable,
                   fg_element(&argument->reference, argument->by_state ? 0 : row));
}

static bool is_random(const fg_structure *s, const fg_argument *argument) {
    return argument->source == FG_FROM_VARIABLE && argument->reference.count > 0 &&
           !(s->marks[node_of(s, argument, 0)] & FIXED);
}

static const fg_factor *factor_in_role(const fg_graph *graph, size_t id, fg_role role) {
    const fg_factor *factor = fg_factor_at(graph, id);
    return factor && factor->type->role == role ? factor : NULL;
}

bool fg_is_directed(const fg_factor *factor) {
    return strcmp(factor->type->channels[0].name, "of") == 0;
}

bool fg_scores(const fg_factor *factor, const fg_argument *argument) {
    return fg_is_directed(factor)
               ? argument->channel == 0
               : factor->type->channels[argument->channel].direction == FG_BIDIRECTIONAL;
}

static bool any_random(const fg_structure *s, const fg_factor *factor, bool scored) {
    for (int i = 0; i < factor->argument_count; i++) {
        const fg_argument *argument = &factor->arguments[i];
        if (is_random(s, argument) && (!scored || fg_scores(factor, argument))) {
            return true;
        }
    }
    return false;
}

static void find_fault(fg_structure *s, const char *name, const char *predicate) {
    s->fault = s->fault ? s->fault : fg_arena_printf(s->arena, "\"%.80s\" %s", name, predicate);
}

/* Marking */

static fg_status join_relays(fg_structure *s, size_t elements) {
    s->sets = fg_sets_new(s->arena, elements);
    FG_TRY(s->arena->status);
    for (size_t id = 0; id < fg_factor_slots(s->graph); id++) {
        const fg_factor *relay = factor_in_role(s->graph, id, FG_ROLE_RELAY);
        FG_TRY(fg_spend(s->context, relay ? 20 * (double)relay->count : 5));
        for (size_t row = 0; relay && row < relay->count; row++) {
            fg_sets_join(s->sets, (uint32_t)node_of(s, &relay->arguments[0], row),
                         (uint32_t)node_of(s, &relay->arguments[1], row));
        }
    }
    return FG_OK;
}

/* Marks all that an argument refers to. Returns the marks that any of it had before. */
static uint8_t mark_all(const fg_structure *s, const fg_argument *argument, uint8_t mark) {
    const fg_reference *reference = &argument->reference;
    const size_t run = s->sets ? 1 : fg_run_length(reference);
    uint8_t before = 0;
    for (size_t first = 0; first < reference->count; first += run) {
        uint8_t *marks = s->marks + node_at(s, reference->variable, fg_element(reference, first));
#pragma omp simd reduction(| : before)
        for (size_t i = 0; i < run; i++) {
            before |= marks[i];
            marks[i] |= mark;
        }
    }
    return before;
}

static void mark_children(fg_structure *s, const fg_factor *factor) {
    const fg_reference *child = &factor->arguments->reference;
    if ((mark_all(s, factor->arguments, CHILD | SCORED) & CHILD) || child->count < factor->count) {
        find_fault(s, fg_variable_at(s->graph, child->variable)->name,
                   "is the child of more than one factor");
    }
}

/* Slices move in straight lines, so their two ends tell. */
static bool comes_before(const fg_factor *factor, const fg_reference *parent) {
    const fg_reference *child = &factor->arguments->reference;
    const size_t ahead = parent->variable >= child->variable;
    const size_t last = factor->count - 1;
    return !parent->index && !child->index &&
           fg_element(parent, 0) + ahead <= fg_element(child, 0) &&
           fg_element(parent, last) + ahead <= fg_element(child, last);
}

/* A density over f(x, parameter) lacks the Jacobian that would normalise it over x. */
static bool reshapes_child(const fg_structure *s, const fg_factor *factor) {
    const fg_argument *child = factor->arguments;
    for (int i = 0; child->source == FG_FROM_FORMULA && i < child->input_count; i++) {
        const fg_argument *input = &factor->arguments[child->first_input + i];
        if (input->source == FG_FROM_VARIABLE && !is_random(s, input)) {
            return true;
        }
    }
    return false;
}

static void mark_factor(fg_structure *s, const fg_factor *factor) {
    const bool directed = fg_is_directed(factor);
    const bool has_child = directed && is_random(s, factor->arguments);
    if ((!directed || reshapes_child(s, factor)) && any_random(s, factor, true)) {
        find_fault(s, factor->name, "has no direction");
    }
    if (has_child) {
        mark_children(s, factor);
    }
    for (int i = directed; i < factor->argument_count; i++) {
        const fg_argument *argument = &factor->arguments[i];
        if (!is_random(s, argument)) {
            continue;
        }
        if (fg_scores(factor, argument) || !argument->states) {
            mark_all(s, argument, fg_scores(factor, argument) ? SCORED : READ);
        }
        s->runs_forward &= !has_child || comes_before(factor, &argument->reference);
    }
}

static bool is_root(uint8_t marks) {
    return (marks & (READ | SCORED | FIXED)) == READ;
}

/* Cycles */

/* A child that this one depends on and that is not done with, or SIZE_MAX. */
static size_t next_parent(const fg_structure *s, size_t node) {
    const fg_factor *factor = fg_factor_at(s->graph, s->origins[node].factor);
    for (int i = 1; i < factor->argument_count; i++) {
        if (is_random(s, &factor->arguments[i])) {
            const size_t parent = node_of(s, &factor->arguments[i], s->origins[node].row);
            if ((s->marks[parent] & (CHILD | CLOSED)) == CHILD) {
                return parent;
            }
        }
    }
    return SIZE_MAX;
}

static void find_origins(const fg_structure *s) {
    for (uint32_t id = 0; id < fg_factor_slots(s->graph); id++) {
        const fg_factor *factor = factor_in_role(s->graph, id, FG_ROLE_DENSITY);
        if (factor && fg_is_directed(factor) && is_random(s, factor->arguments)) {
            for (uint32_t row = 0; row < factor->count; row++) {
                s->origins[node_of(s, factor->arguments, row)] = (origin){id, row};
            }
        }
    }
}

static fg_status find_cycle(fg_structure *s, size_t elements) {
    FG_TRY(fg_spend(s->context, 3 * (double)elements));
    uint32_t *path = FG_TAKE(s->arena, uint32_t, elements);
    s->origins = FG_TAKE(s->arena, origin, elements);
    FG_TRY(s->arena->status);
    find_origins(s);
    for (size_t start = 0; start < elements; start++) {
        size_t depth = (s->marks[start] & (CHILD | CLOSED)) == CHILD;
        path[0] = (uint32_t)start;
        while (depth > 0) {
            FG_TRY(fg_spend(s->context, 30));
            const size_t node = path[depth - 1];
            const size_t parent = next_parent(s, node);
            s->marks[node] |= parent == SIZE_MAX ? CLOSED : OPEN;
            if (parent == SIZE_MAX) {
                depth--;
            } else if (s->marks[parent] & OPEN) {
                find_fault(s, fg_factor_at(s->graph, s->origins[node].factor)->name,
                           "lies on a directed cycle");
                return FG_OK;
            } else {
                path[depth++] = (uint32_t)parent;
            }
        }
    }
    return FG_OK;
}

static fg_status analyse(fg_structure *s, size_t variables, size_t elements) {
    FG_TRY(fg_count_role(s->graph, FG_ROLE_RELAY) > 0 ? join_relays(s, elements) : FG_OK);
    for (size_t id = 0; id < variables; id++) {
        const size_t count = fg_parameter_of(s->graph, id) ? s->first[id + 1] - s->first[id] : 0;
        for (size_t element = 0; element < count; element++) {
            s->marks[node_at(s, id, element)] |= FIXED;
        }
    }
    for (size_t id = 0; id < fg_factor_slots(s->graph); id++) {
        const fg_factor *factor = factor_in_role(s->graph, id, FG_ROLE_DENSITY);
        if (factor && factor->count > 0) {
            FG_TRY(fg_spend(s->context, (50 + 2 * (double)factor->count) * factor->argument_count));
            mark_factor(s, factor);
        }
    }
    const uint8_t *marks = s->marks;
    uint8_t roots = 0;
#pragma omp simd reduction(| : roots)
    for (size_t node = 0; node < elements; node++) {
        roots |= is_root(marks[node]);
    }
    s->has_roots = roots;
    FG_TRY(s->fault || (s->runs_forward && !s->sets) ? FG_OK : find_cycle(s, elements));
    return s->arena->status;
}

fg_status fg_structure_new(fg_context *context, const fg_graph *graph, fg_arena *arena,
                           fg_structure **structure) {
    const size_t variables = fg_variable_slots(graph);
    fg_structure *s = *structure = FG_TAKE(arena, fg_structure, 1);
    size_t *first = FG_ZEROS(arena, size_t, variables + 1);
    FG_TRY(arena->status);
    for (size_t id = 0; id < variables; id++) {
        first[id + 1] = first[id] + fg_variable_at(graph, id)->count;
    }
    const size_t elements = first[variables];
    if (elements >= UINT32_MAX) {
        return FG_FAIL(&context->error, FG_TOO_EXPENSIVE, "%zu elements are too many to train on",
                       elements);
    }
    FG_TRY(fg_spend(context, 2 * (double)elements));
    *s = (fg_structure){.context = context,
                        .graph = graph,
                        .arena = arena,
                        .first = first,
                        .marks = FG_ZEROS(arena, uint8_t, elements),

                        .observed = FG_ZEROS(arena, bool, variables),
                        .hidden = FG_ZEROS(arena, bool, variables),
                        .runs_forward = true};
    FG_TRY(arena->status);
    return analyse(s, variables, elements);
}

/* Data */

static fg_status mark_clamped(fg_structure *s, const fg_graph *revision,
                              const fg_variable *variable, fg_arena *scratch) {
    const size_t size = variable->size;
    if (!s->has_roots && variable->count > 0 &&
        !fg_has_gaps(revision, variable->id, (fg_extent){0, variable->count})) {
        s->observed[variable->id] = true;
        return fg_spend(s->context, (double)(variable->count * size));
    }
    const size_t run = fg_min_size(variable->count, 1 + READ_NUMBERS / size);
    double *values = FG_TAKE(scratch, double, run *size);
    FG_TRY(scratch->status);
    for (size_t first = 0; first < variable->count; first += run) {
        const size_t count = fg_min_size(run, variable->count - first);
        FG_TRY(fg_spend(s->context, 3 * (double)(count * size)));
        fg_read_data(revision, variable->id, first, count, values);
        const size_t gaps = fg_count_nan(count * size, values);
        s->hidden[variable->id] |= gaps > 0;
        s->observed[variable->id] |= gaps < count * size;
        for (size_t i = 0; s->has_roots && i < count; i++) {
            if (gaps == 0 || fg_count_nan(size, values + i * size) == 0) {
                s->marks[node_at(s, variable->id, first + i)] |= CLAMPED;
            }
        }
    }
    return FG_OK;
}

static void check_roots(fg_structure *s) {
    for (size_t id = 0; id < fg_variable_slots(s->graph); id++) {
        for (size_t node = s->first[id]; node < s->first[id + 1]; node++) {
            if (!s->fault && is_root(s->marks[node]) && !(s->marks[node] & CLAMPED)) {
                find_fault(s,
                           fg_name_element(fg_variable_at(s->graph, id), node - s->first[id]).text,
                           "has neither a prior nor data");
            }
            s->marks[node] &= (uint8_t)~CLAMPED;
        }
    }
}

fg_status fg_structure_observe(fg_structure *s, const fg_graph *revision) {
    fg_arena scratch;
    fg_arena_init(&scratch, s->context);
    fg_status status = FG_OK;
    for (size_t id = 0; id < fg_variable_slots(s->graph) && status == FG_OK; id++) {
        s->observed[id] |= fg_has_likelihood(revision, id);
        if (fg_has_data(revision, id)) {
            status = mark_clamped(s, revision, fg_variable_at(s->graph, id), &scratch);
        } else {
            s->hidden[id] = true;
        }
    }
    fg_arena_free(&scratch);
    FG_TRY(status);
    if (s->has_roots) {
        check_roots(s);
    }
    return s->arena->status;
}

const char *fg_structure_fault(const fg_structure *s) {
    return s->fault;
}

bool fg_ever_observed(const fg_structure *s, size_t variable) {
    return s->observed[variable];
}

bool fg_ever_hidden(const fg_structure *s, size_t variable) {
    return s->hidden[variable];
}

/* Derived graphs */

static fg_value list_factors(const fg_structure *s, bool when_free) {
    fg_builder names = fg_build(s->arena, 0);
    for (size_t id = 0; id < fg_factor_slots(s->graph); id++) {
        const fg_factor *density = factor_in_role(s->graph, id, FG_ROLE_DENSITY);
        const fg_factor *loss = factor_in_role(s->graph, id, FG_ROLE_LOSS);
        const fg_factor *factor = density ? density : loss;
        if (factor && ((loss && when_free) || !any_random(s, factor, when_free))) {
            fg_push(&names, fg_text(factor->name));
        }
    }
    return fg_built_list(&names);
}

fg_value fg_penalties(const fg_structure *s) {
    return list_factors(s, false);
}

fg_value fg_absent_when_free(const fg_structure *s) {
    return list_factors(s, true);
}

fg_value fg_released_when_free(const fg_structure *s, bool *has_inputs) {
    fg_builder references = fg_build(s->arena, 0);
    *has_inputs = false;
    for (size_t id = 0; id < fg_variable_slots(s->graph); id++) {
        const fg_variable *variable = fg_variable_at(s->graph, id);
        if (!s->observed[id] || fg_parameter_of(s->graph, id)) {
            continue;
        }
        double *index = FG_TAKE(s->arena, double, variable->count);
        size_t count = 0;
        for (size_t element = 0; index && element < variable->count; element++) {
            index[count] = (double)element;
            count += (s->marks[node_at(s, id, element)] & SCORED) != 0;
        }
        *has_inputs |= count < variable->count;
        if (count == variable->count) {
            fg_push(&references, fg_text(variable->name));
        } else if (count > 0) {
            fg_builder some = fg_build(s->arena, 2);
            fg_put(&some, "var", fg_text(variable->name));
            fg_put(&some, "index", fg_stack(s->arena, index, count, 0, NULL));
            fg_push(&references, fg_built_record(&some));
        }
    }
    return fg_built_list(&references);
}
