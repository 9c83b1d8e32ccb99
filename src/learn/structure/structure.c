#include "learn/structure/structure.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "learn/structure/marks.h"
#include "math/dense.h"

enum { READ_NUMBERS = 4096 };

bool fg_is_directed(const fg_factor *factor) {
    return strcmp(factor->type->channels[0].name, "of") == 0;
}

bool fg_is_scored(const fg_factor *factor, const fg_argument *argument) {
    return fg_is_directed(factor)
               ? argument->channel == 0
               : factor->type->channels[argument->channel].direction == FG_BIDIRECTIONAL;
}

/* Marking */

static fg_status join_relays(fg_structure *s, size_t elements) {
    s->sets = fg_sets_new(s->arena, elements);
    FG_TRY(s->arena->status);
    for (size_t id = 0; id < fg_factor_slots(s->graph); id++) {
        const fg_factor *relay = fg_factor_in_role(s->graph, id, FG_ROLE_RELAY);
        FG_TRY(fg_spend(s->context, relay ? 20 * (double)relay->count : 5));
        for (size_t row = 0; relay && row < relay->count; row++) {
            fg_sets_join(s->sets, (uint32_t)fg_node_of_row(s, &relay->arguments[0], row),
                         (uint32_t)fg_node_of_row(s, &relay->arguments[1], row));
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
        uint8_t *marks =
            s->marks + fg_node_at(s, reference->variable, fg_element(reference, first));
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
    if ((mark_all(s, factor->arguments, FG_CHILD | FG_SCORED) & FG_CHILD) ||
        child->count < factor->count) {
        fg_note_fault(s, fg_variable_at(s->graph, child->variable)->name,
                      "is the child of more than one factor");
    }
}

/* Slices move in straight lines, so their two ends tell. */
static bool comes_before(const fg_factor *factor, const fg_reference *parent) {
    const fg_reference *child = &factor->arguments->reference;
    const size_t ahead = parent->variable >= child->variable;
    const size_t last = factor->count - 1;
    const size_t step = parent->index || child->index || last == 0 ? 1 : last;
    bool comes = true;
    for (size_t row = 0; comes && row <= last; row += step) {
        comes = fg_element(parent, row) + ahead <= fg_element(child, row);
    }
    return comes;
}

/* A density over f(x, parameter) lacks the Jacobian that would normalise it over x. */
static bool reshapes_child(const fg_structure *s, const fg_factor *factor) {
    const fg_argument *child = factor->arguments;
    for (int i = 0; child->source == FG_FROM_FORMULA && i < child->input_count; i++) {
        const fg_argument *input = &factor->arguments[child->first_input + i];
        if (input->source == FG_FROM_VARIABLE && !fg_is_unfixed(s, input)) {
            return true;
        }
    }
    return false;
}

static void mark_factor(fg_structure *s, const fg_factor *factor) {
    const bool directed = fg_is_directed(factor);
    const bool has_child = directed && fg_is_unfixed(s, factor->arguments);
    if ((!directed || reshapes_child(s, factor)) && fg_any_random(s, factor, true)) {
        fg_note_fault(s, factor->name, "has no direction");
    }
    if (has_child) {
        mark_children(s, factor);
    }
    for (int i = directed; i < factor->argument_count; i++) {
        const fg_argument *argument = &factor->arguments[i];
        if (!fg_is_unfixed(s, argument)) {
            continue;
        }
        if (fg_is_scored(factor, argument) || !argument->states) {
            mark_all(s, argument, fg_is_scored(factor, argument) ? FG_SCORED : FG_READ);
        }
        s->runs_forward &= !has_child || comes_before(factor, &argument->reference);
    }
}

static bool is_root(uint8_t marks) {
    return (marks & (FG_READ | FG_SCORED | FG_FIXED)) == FG_READ;
}

static fg_status analyse(fg_structure *s, size_t variables, size_t elements) {
    FG_TRY(fg_count_role(s->graph, FG_ROLE_RELAY) > 0 ? join_relays(s, elements) : FG_OK);
    for (size_t id = 0; id < variables; id++) {
        const size_t count = fg_parameter_of(s->graph, id) ? s->first[id + 1] - s->first[id] : 0;
        for (size_t element = 0; element < count; element++) {
            s->marks[fg_node_at(s, id, element)] |= FG_FIXED;
        }
    }
    for (size_t id = 0; id < fg_factor_slots(s->graph); id++) {
        const fg_factor *factor = fg_factor_in_role(s->graph, id, FG_ROLE_DENSITY);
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
    FG_TRY(s->fault || (s->runs_forward && !s->sets) ? FG_OK
                                                     : fg_structure_find_cycle(s, elements));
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
    if (variable->count > 0 && !(s->has_roots && s->sets) &&
        !fg_has_gaps(revision, variable->id, (fg_extent){0, variable->count})) {
        uint8_t *marks = s->marks + s->first[variable->id];
        const size_t nodes = s->has_roots ? s->first[variable->id + 1] - s->first[variable->id] : 0;
#pragma omp simd
        for (size_t i = 0; i < nodes; i++) {
            marks[i] |= FG_CLAMPED;
        }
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
                s->marks[fg_node_at(s, variable->id, first + i)] |= FG_CLAMPED;
            }
        }
    }
    return FG_OK;
}

static void check_roots(fg_structure *s) {
    for (size_t id = 0; id < fg_variable_slots(s->graph); id++) {
        for (size_t node = s->first[id]; node < s->first[id + 1]; node++) {
            if (!s->fault && is_root(s->marks[node]) && !(s->marks[node] & FG_CLAMPED)) {
                fg_note_fault(
                    s, fg_name_element(fg_variable_at(s->graph, id), node - s->first[id]).text,
                    "has neither a prior nor data");
            }
            s->marks[node] &= (uint8_t)~FG_CLAMPED;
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
