/* Declaring variables. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "graph/declared.h"
#include "graph/room.h"

enum { MOST_STATES = 1 << 24, MOST_AXES = FG_MAX_RANK - 2 };

const char *const fg_domain_names[] = {"discrete",   "real",  "positive", "simplex",
                                       "covariance", "pose2", "pose3",    NULL};

static const fg_declared *declared_of(const fg_variable *variable) {
    return (const fg_declared *)variable;
}

static void finish_declared(void *object) {
    fg_declared *finished = object;
    fg_release(finished->origin);
    fg_release(finished->start.claim);
    fg_arena_free(&finished->arena);
}

fg_declared *fg_declared_new(fg_context *context, size_t room) {
    return fg_shared_with_room(context, sizeof(fg_declared), offsetof(fg_declared, arena), room,
                               finish_declared);
}

const fg_variable *fg_variable_origin(const fg_variable *variable) {
    return declared_of(variable)->origin ? declared_of(variable)->origin : variable;
}

static int compare_labels(const void *a, const void *b) {
    return strcmp(((const fg_labelled_state *)a)->label, ((const fg_labelled_state *)b)->label);
}

ptrdiff_t fg_state_labelled(const fg_variable *variable, const char *label) {
    if (!variable->labels) {
        return -1;
    }
    const fg_labelled_state sought = {.label = label};
    const fg_labelled_state *found = bsearch(&sought, declared_of(variable)->by_label,
                                             variable->states, sizeof sought, compare_labels);
    return found ? (ptrdiff_t)found->state : -1;
}

bool fg_has_numeric_labels(const fg_variable *variable) {
    return declared_of(variable)->numeric_labels;
}

fg_value fg_variable_declaration(const fg_variable *variable) {
    return declared_of(variable)->declaration;
}

fg_element_name fg_name_element(const fg_variable *variable, size_t element) {
    fg_element_name name;
    if (variable->is_array) {
        snprintf(name.text, sizeof name.text, "%s[%zu]", variable->name,
                 variable->folded + element);
    } else {
        snprintf(name.text, sizeof name.text, "%s", variable->name);
    }
    return name;
}

fg_status fg_read_name(fg_error *error, const fg_value *declaration, const char **name) {
    FG_TRY(fg_read_text(error, declaration, "name", name));
    if (!*name) {
        return FG_OK;
    }
    bool printable = true;
    size_t length = 0;
    for (; (*name)[length] != '\0'; length++) {
        printable = printable && (unsigned char)(*name)[length] >= ' ';
    }
    if (length == 0 || length > FG_MAX_NAME || !printable) {
        fg_error_set(error, FG_INVALID, "a name has 1 to %d bytes, and no control characters",
                     FG_MAX_NAME);
        return fg_in_field(error, "name", FG_INVALID);
    }
    return FG_OK;
}

static bool is_whole(const fg_value *value, double most) {
    return value->kind == FG_NUMBER && value->number >= 1 && value->number <= most &&
           value->number == floor(value->number);
}

static bool reads_as_number(const char *label) {
    char *end;
    return isfinite(strtod(label, &end)) && end != label && *end == '\0';
}

static fg_status read_labels(fg_error *error, const fg_value *labels, fg_declared *made) {
    const size_t states = labels->length;
    made->by_label = FG_TAKE(&made->arena, fg_labelled_state, states);
    FG_TRY(made->arena.status);
    for (size_t state = 0; state < states; state++) {
        if (labels->items[state].kind != FG_TEXT) {
            return fg_in_item(error, state, FG_FAIL(error, FG_INVALID, "a label must be text"));
        }
        made->by_label[state] = (fg_labelled_state){labels->items[state].text, state};
        made->numeric_labels |= reads_as_number(labels->items[state].text);
    }
    qsort(made->by_label, states, sizeof *made->by_label, compare_labels);
    for (size_t i = 1; i < states; i++) {
        if (compare_labels(&made->by_label[i - 1], &made->by_label[i]) == 0) {
            return FG_FAIL(error, FG_INVALID, "\"%s\" has the label \"%.80s\" twice",
                           made->variable.name, made->by_label[i].label);
        }
    }
    made->variable.labels = labels;
    made->variable.states = states;
    return FG_OK;
}

static fg_status read_states(fg_error *error, const fg_value *states, fg_declared *made) {
    if ((states != NULL) != (made->variable.domain == FG_DISCRETE)) {
        return FG_FAIL(error, FG_INVALID,
                       "\"%s\": a discrete variable needs \"states\", and no other type takes them",
                       made->variable.name);
    }
    if (!states) {
        return FG_OK;
    }
    if (states->kind == FG_LIST && states->length >= 1 && states->length <= MOST_STATES) {
        return read_labels(error, states, made);
    }
    if (!is_whole(states, MOST_STATES)) {
        return FG_FAIL(error, FG_INVALID,
                       "the states of \"%s\" must be a whole number from 1 to %d, or a list of "
                       "labels in quotes",
                       made->variable.name, MOST_STATES);
    }
    made->variable.states = (size_t)states->number;
    return FG_OK;
}

/* NULL if the shape suits the domain. */
static const char *shape_needed(const fg_variable *variable) {
    const int rank = variable->rank;
    switch (variable->domain) {
    case FG_DISCRETE:
    case FG_POSE2:
    case FG_POSE3:
        return rank == 0 ? NULL : "no shape; \"count\" makes an array";
    case FG_SIMPLEX:
        return rank >= 1 ? NULL : "a shape, whose last axis sums to 1";
    case FG_COVARIANCE:
        return rank >= 2 && variable->shape[rank - 1] == variable->shape[rank - 2]
                   ? NULL
                   : "the shape [d, d] or [k, d, d]";
    default:
        return NULL;
    }
}

static fg_status read_shape(fg_error *error, const fg_value *axes, fg_declared *made) {
    fg_variable *variable = &made->variable;
    const size_t rank = axes ? fg_length(axes) : 0;
    if (rank > MOST_AXES) {
        return FG_FAIL(error, FG_INVALID, "a shape has at most %d axes", MOST_AXES);
    }
    size_t *shape = FG_TAKE(&made->arena, size_t, rank);
    FG_TRY(made->arena.status);
    for (size_t axis = 0; axis < rank; axis++) {
        const fg_value length = fg_item(axes, axis);
        if (!is_whole(&length, 0x1p53)) {
            return FG_FAIL(error, FG_INVALID,
                           "the shape of \"%s\" must be a list of whole numbers, each at least 1",
                           variable->name);
        }
        shape[axis] = (size_t)length.number;
    }
    variable->rank = (int)rank;
    variable->shape = shape;
    variable->size = fg_shape_size(variable->rank, shape);
    const char *needed = shape_needed(variable);
    return needed ? FG_FAIL(error, FG_INVALID, "\"%s\" is of type %s, which takes %s",
                            variable->name, fg_domain_names[variable->domain], needed)
                  : FG_OK;
}

/* [x, y, angle] or [x, y, z, qx, qy, qz, qw], whose steps have 3 or 6 components. */
static void shape_pose(fg_variable *variable) {
    static const size_t sizes[] = {3, 7};
    const bool spatial = variable->domain == FG_POSE3;
    variable->rank = 1;
    variable->shape = &sizes[spatial];
    variable->size = sizes[spatial];
    variable->dimension = spatial ? 6 : 3;
}

static fg_status read_start(fg_context *context, const fg_value *start, fg_declared *made) {
    fg_variable *variable = &made->variable;
    const fg_reference whole = fg_reference_whole(variable);
    return start
               ? fg_read_elements(context, variable, &whole, start, &made->arena, &variable->start)
               : FG_OK;
}

fg_status fg_check_variable_size(fg_context *context, const fg_variable *variable) {
    const size_t each = fg_max_size(variable->size, variable->states);
    const double numbers = (double)fg_max_size(variable->count, 1) * (double)each;
    const double room = fmin((double)fg_budget_limit(context->budget) / sizeof(double), 0x1p40);
    if (variable->count > FG_MAX_COUNT || each > FG_MAX_COUNT || numbers > room) {
        return FG_FAIL(&context->error, FG_TOO_EXPENSIVE,
                       "\"%s\" would have %zu elements of %zu numbers; an array has at most %d "
                       "elements, and memory allows %.3g numbers",
                       variable->name, variable->count, each, FG_MAX_COUNT, room);
    }
    return FG_OK;
}

static fg_status read_declaration(fg_context *context, const fg_value *given, fg_declared *made) {
    static const char *const fields[] = {"name",   "type",  "count",  "shape",
                                         "states", "start", "folded", NULL};
    fg_error *error = &context->error;
    FG_TRY(fg_check_fields(error, given, fields));
    FG_TRY(fg_require(error, given, "name"));
    FG_TRY(fg_require(error, given, "type"));
    made->declaration = fg_value_copy(&made->arena, given);
    FG_TRY(made->arena.status);

    const fg_value *own = &made->declaration;
    fg_variable *variable = &made->variable;
    int domain = 0;
    FG_TRY(fg_read_name(error, own, &variable->name));
    FG_TRY(fg_read_choice(error, own, "type", fg_domain_names, &domain));
    variable->domain = (fg_domain)domain;
    variable->is_array = fg_given(own, "count") != NULL;
    variable->count = 1;
    FG_TRY(fg_read_count(error, own, "count", 0, SIZE_MAX, &variable->count));
    FG_TRY(fg_read_count(error, own, "folded", 0,
                         variable->is_array ? fg_min_size(variable->count, FG_MAX_COUNT) : 0,
                         &variable->folded));
    variable->count -= variable->folded;
    FG_TRY(fg_in_field(error, "states", read_states(error, fg_given(own, "states"), made)));
    FG_TRY(fg_in_field(error, "shape", read_shape(error, fg_given(own, "shape"), made)));
    variable->dimension = variable->size;
    if (variable->domain == FG_POSE2 || variable->domain == FG_POSE3) {
        shape_pose(variable);
    }
    FG_TRY(fg_in_field(error, variable->is_array ? "count" : "shape",
                       fg_check_variable_size(context, variable)));
    return fg_in_field(error, "start", read_start(context, fg_given(own, "start"), made));
}

bool fg_same_elements(const fg_variable *a, const fg_variable *b) {
    return a->domain == b->domain && a->states == b->states && a->rank == b->rank &&
           memcmp(a->shape, b->shape, (size_t)a->rank * sizeof *a->shape) == 0 &&
           (a->labels && b->labels ? fg_value_equal(a->labels, b->labels) : a->labels == b->labels);
}

static bool same_start(const fg_variable *a, const fg_variable *b) {
    return a->start && b->start ? fg_numbers_equal(a->count * a->size, a->start, b->start)
                                : a->start == b->start;
}

/* The data that still means the same stays. Rebinding sees to the parameter. */
static fg_status redeclare(fg_draft *draft, const fg_variable *old, fg_variable *variable) {
    const bool alike = fg_same_elements(old, variable) && old->folded == variable->folded;
    if (alike && old->is_array == variable->is_array && old->count == variable->count &&
        same_start(old, variable)) {
        return FG_OK;
    }
    if (!(draft->flags & FG_EDIT_REPLACE) || !draft->base ||
        old->id >= draft->base->variable_count) {
        fg_error *error = &draft->context->error;
        fg_error_set(error, FG_EXISTS,
                     "a different variable is already named \"%s\"; choose another name, or "
                     "replace it with ?replace=true",
                     old->name);
        return fg_in_field(error, "name", FG_EXISTS);
    }
    const size_t kept = alike ? fg_min_size(old->count, variable->count) : 0;
    const fg_reference lost = {
        .variable = old->id, .count = old->count - kept, .start = (ptrdiff_t)kept, .step = 1};
    FG_TRY(fg_unclamp(draft, &lost));
    fg_entry *entry = fg_entry_to_change(draft, old->id);
    if (!entry) {
        return draft->context->error.status;
    }
    variable->id = old->id;
    fg_release(entry->variable);
    entry->variable = fg_retain(variable);
    fg_release(entry->parameter);
    entry->parameter = NULL;
    draft->changed = draft->restructured = draft->displaced = true;
    return FG_OK;
}

static fg_status add(fg_draft *draft, fg_variable *variable) {
    fg_graph *graph = draft->graph;
    variable->id = (uint32_t)graph->variable_count;
    fg_entry *entry = fg_entry_to_change(draft, variable->id);
    if (!entry) {
        return draft->context->error.status;
    }
    entry->variable = fg_retain(variable);
    graph->variable_count++;
    draft->changed = draft->restructured = true;
    return fg_index_add_name(draft->context, &graph->variable_names, variable->name, variable->id);
}

static size_t room_for(const fg_value *declaration) {
    const fg_value *states = fg_given(declaration, "states");
    const fg_value *shape = fg_given(declaration, "shape");
    return fg_room_for(declaration) + (shape ? fg_length(shape) * sizeof(size_t) : 0) +
           (states && states->kind == FG_LIST ? states->length * sizeof(fg_labelled_state) : 0);
}

fg_status fg_declare_variable(fg_draft *draft, const fg_value *declaration) {
    fg_context *context = draft->context;
    FG_TRY(fg_spend(context, 500));
    fg_declared *made = fg_declared_new(context, room_for(declaration));
    if (!made) {
        return context->error.status;
    }
    fg_status status = read_declaration(context, declaration, made);
    if (status == FG_OK) {
        const fg_variable *old = fg_variable_named(draft->graph, made->variable.name);
        status = old ? redeclare(draft, old, &made->variable) : add(draft, &made->variable);
    }
    fg_release(made);
    return status;
}
