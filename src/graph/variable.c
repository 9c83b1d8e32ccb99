/* Variables, from their declarations and back. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/memory.h"
#include "graph/variable.h"

enum { MOST_STATES = 1 << 24, MOST_AXES = FG_MAX_RANK - 2 };

const char *const fg_domain_names[] = {"discrete",   "real",  "positive", "simplex",
                                       "covariance", "pose2", "pose3",    NULL};

static bool is_pose(const fg_variable *variable) {
    return variable->domain == FG_POSE2 || variable->domain == FG_POSE3;
}

static fg_value write_shape(const fg_variable *variable, fg_arena *arena) {
    double *axes = FG_TAKE(arena, double, (size_t)variable->rank);
    for (int axis = 0; axes && axis < variable->rank; axis++) {
        axes[axis] = (double)variable->shape[axis];
    }
    return fg_stack(arena, axes, (size_t)variable->rank, 0, NULL);
}

fg_builder fg_variable_fields(const fg_variable *variable, size_t spare, fg_arena *arena) {
    const bool has_shape = variable->rank > 0 && !is_pose(variable);
    const bool has_start = variable->start && variable->count > 0;
    fg_builder record = fg_build(arena, spare + 2 + variable->is_array + (variable->folded > 0) +
                                            (variable->states > 0) + has_shape + has_start);
    fg_put(&record, "name", fg_text(variable->name));
    fg_put(&record, "type", fg_text(fg_domain_names[variable->domain]));
    if (variable->states > 0) {
        fg_put(&record, "states",
               variable->labels ? *variable->labels : fg_number((double)variable->states));
    }
    if (has_shape) {
        fg_put(&record, "shape", write_shape(variable, arena));
    }
    if (variable->is_array) {
        fg_put(&record, "count", fg_number((double)(variable->folded + variable->count)));
    }
    if (variable->folded > 0) {
        fg_put(&record, "folded", fg_number((double)variable->folded));
    }
    if (has_start) {
        const fg_reference whole = fg_reference_whole(variable);
        fg_put(&record, "start", fg_elements_value(arena, variable, &whole, variable->start));
    }
    return record;
}

fg_value fg_variable_declaration(const fg_variable *variable, fg_arena *arena) {
    const fg_builder record = fg_variable_fields(variable, 0, arena);
    return fg_built_record(&record);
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

static fg_status read_states(fg_draft *draft, const fg_value *states, fg_variable *variable) {
    fg_error *error = &draft->context->error;
    if ((states != NULL) != (variable->domain == FG_DISCRETE)) {
        return FG_FAIL(error, FG_INVALID,
                       "\"%s\": a discrete variable needs \"states\", and no other type takes them",
                       variable->name);
    }
    if (!states) {
        return FG_OK;
    }
    if (states->kind == FG_LIST && states->length >= 1 && states->length <= MOST_STATES) {
        const size_t count = draft->graph->variable_count;
        variable->states = states->length;
        return fg_read_labels(draft->context, variable->name, states,
                              count > 0 ? fg_variable_at(draft->graph, count - 1)->labels : NULL,
                              &variable->labels);
    }
    if (!is_whole(states, MOST_STATES)) {
        return FG_FAIL(error, FG_INVALID,
                       "the states of \"%s\" must be a whole number from 1 to %d, or a list of "
                       "labels in quotes",
                       variable->name, MOST_STATES);
    }
    variable->states = (size_t)states->number;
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

static fg_status read_shape(fg_error *error, const fg_value *axes, size_t shape[MOST_AXES],
                            fg_variable *variable) {
    const size_t rank = axes ? fg_length(axes) : 0;
    if (rank > MOST_AXES) {
        return FG_FAIL(error, FG_INVALID, "a shape has at most %d axes", MOST_AXES);
    }
    for (size_t axis = 0; axis < rank; axis++) {
        const fg_value length = fg_item(axes, axis);
        if (!is_whole(&length, 0x1p53)) {
            return FG_FAIL(error, FG_INVALID,
                           "the shape of \"%s\" must be a list of whole numbers, each at least 1",
                           variable->name);
        }
        shape[axis] = (size_t)length.number;
    }
    variable->rank = (uint8_t)rank;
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

static fg_status read_start(fg_draft *draft, const fg_value *start, fg_variable *variable) {
    const fg_reference whole = fg_reference_whole(variable);
    return start ? fg_read_elements(draft->context, variable, &whole, start, draft->arena,
                                    &variable->start)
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

/* The variable borrows from the declaration and the shape. Its labels are the caller's to release.
 */
static fg_status read_declaration(fg_draft *draft, const fg_value *given, size_t shape[MOST_AXES],
                                  fg_variable *variable) {
    static const char *const fields[] = {"name",   "type",  "count",  "shape",
                                         "states", "start", "folded", NULL};
    fg_error *error = &draft->context->error;
    FG_TRY(fg_check_fields(error, given, fields));
    FG_TRY(fg_require(error, given, "name"));
    FG_TRY(fg_require(error, given, "type"));
    int domain = 0;
    FG_TRY(fg_read_name(error, given, &variable->name));
    FG_TRY(fg_read_choice(error, given, "type", fg_domain_names, &domain));
    variable->domain = (fg_domain)domain;
    variable->is_array = fg_given(given, "count") != NULL;
    variable->count = 1;
    FG_TRY(fg_read_count(error, given, "count", 0, SIZE_MAX, &variable->count));
    FG_TRY(fg_read_count(error, given, "folded", 0,
                         variable->is_array ? fg_min_size(variable->count, FG_MAX_COUNT) : 0,
                         &variable->folded));
    variable->count -= variable->folded;
    FG_TRY(fg_in_field(error, "states", read_states(draft, fg_given(given, "states"), variable)));
    FG_TRY(
        fg_in_field(error, "shape", read_shape(error, fg_given(given, "shape"), shape, variable)));
    variable->dimension = variable->size;
    if (is_pose(variable)) {
        shape_pose(variable);
    }
    FG_TRY(fg_in_field(error, variable->is_array ? "count" : "shape",
                       fg_check_variable_size(draft->context, variable)));
    return fg_in_field(error, "start", read_start(draft, fg_given(given, "start"), variable));
}

static void finish_declared(void *object) {
    fg_release(((fg_variable *)object)->labels);
}

/* Puts a copy of the variable, which borrows nothing, at this id. */
static fg_status keep(fg_draft *draft, const fg_variable *variable, size_t id) {
    const size_t shape_bytes = (size_t)variable->rank * sizeof(size_t);
    const size_t start_bytes =
        variable->start ? variable->count * variable->size * sizeof(double) : 0;
    const size_t name_bytes = strlen(variable->name) + 1;
    fg_variable *copy = fg_shared_with_room(
        draft->context, sizeof *copy, shape_bytes + start_bytes + name_bytes, finish_declared);
    if (!copy) {
        return draft->context->error.status;
    }
    char *room = (char *)(copy + 1);
    *copy = *variable;
    copy->id = (uint32_t)id;
    copy->labels = fg_retain(variable->labels);
    copy->shape = memcpy(room, variable->shape, shape_bytes);
    copy->start = variable->start ? memcpy(room + shape_bytes, variable->start, start_bytes) : NULL;
    copy->name = memcpy(room + shape_bytes + start_bytes, variable->name, name_bytes);
    return fg_put_variable(draft, copy);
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
static fg_status redeclare(fg_draft *draft, const fg_variable *old, const fg_variable *variable) {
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
        .variable = old->id, .count = old->count - kept, .start = (int32_t)kept, .step = 1};
    FG_TRY(fg_unclamp(draft, &lost));
    FG_TRY(fg_parameter_of(draft->graph, old->id) ? fg_drop_parameter(draft, old) : FG_OK);
    draft->displaced = true;
    return keep(draft, variable, old->id);
}

/* Text that is a variable's name means that variable. So a new one named "x[3]" would capture the
 * factors on that element of x, once they were written out and read again. */
static fg_status check_not_capturing(const fg_draft *draft, const char *name) {
    const char *subscript = strrchr(name, '[');
    if (!subscript || draft->graph->factor_count == 0) {
        return FG_OK;
    }
    const char *stem = fg_arena_text(draft->arena, name, (size_t)(subscript - name));
    FG_TRY(draft->arena->status);
    const fg_variable *array = fg_variable_named(draft->graph, stem);
    if (!array) {
        return FG_OK;
    }
    for (fg_user_walk walk = fg_walk_users(draft->graph, array->id); fg_next_user(&walk);) {
        FG_TRY(fg_spend(draft->context, 30 * (double)walk.factor->argument_count));
        for (int i = 0; i < walk.factor->argument_count; i++) {
            const fg_argument *argument = &walk.factor->arguments[i];
            if (argument->source == FG_FROM_VARIABLE && argument->reference.variable == array->id &&
                argument->subscript && strcmp(argument->subscript, subscript) == 0) {
                return FG_FAIL(&draft->context->error, FG_EXISTS,
                               "in the factor \"%.80s\", \"%s\" means a part of an array; choose "
                               "another name",
                               walk.factor->name, name);
            }
        }
    }
    return FG_OK;
}

static fg_status add(fg_draft *draft, const fg_variable *variable) {
    fg_graph *graph = draft->graph;
    const size_t id = graph->variable_count;
    if (id == FG_MAX_COUNT) {
        return FG_FAIL(&draft->context->error, FG_TOO_EXPENSIVE,
                       "a graph has at most %d variables; declare arrays", FG_MAX_COUNT);
    }
    FG_TRY(fg_in_field(&draft->context->error, "name", check_not_capturing(draft, variable->name)));
    FG_TRY(keep(draft, variable, id));
    graph->variable_count++;
    return fg_index_add_name(draft->context, &graph->variable_names, variable->name, id);
}

fg_status fg_declare_variable(fg_draft *draft, const fg_value *declaration) {
    FG_TRY(fg_spend(draft->context, 500));
    fg_index_prefetch_name(&draft->graph->variable_names, fg_field(declaration, "name"));
    size_t shape[MOST_AXES];
    fg_variable variable = {0};
    fg_status status = read_declaration(draft, declaration, shape, &variable);
    if (status == FG_OK) {
        const fg_variable *old = fg_variable_named(draft->graph, variable.name);
        status = old ? redeclare(draft, old, &variable) : add(draft, &variable);
    }
    fg_release(variable.labels);
    return status;
}
