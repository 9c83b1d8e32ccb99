#include "infer/live/group.h"

#include <math.h>

#include "base/memory.h"
#include "infer/queries/probes.h"
#include "math/dense.h"

enum { MOST_JOINT_STATES = 1024, MOST_JOINT_COMPONENTS = 256, MOST_ELEMENTS = 60 };

static fg_status check_group(fg_error *error, const live_group *group) {
    for (size_t i = 0; i < group->count; i++) {
        const fg_variable *variable = group->elements[i].variable;
        const bool is_pose = variable->domain == FG_POSE2 || variable->domain == FG_POSE3;
        const fg_domain expected = group->discrete ? FG_DISCRETE : FG_REAL;
        if (variable->domain != expected && !(is_pose && !group->stacked)) {
            return FG_FAIL(error, FG_DECLINED, "a fold cannot state what they say of %s",
                           fg_name_element(variable, group->elements[i].element).text);
        }
    }
    if (group->stacked &&
        (group->count > MOST_ELEMENTS ||
         group->size > (group->discrete ? MOST_JOINT_STATES : MOST_JOINT_COMPONENTS))) {
        return FG_FAIL(error, FG_DECLINED,
                       "they tie together %zu elements that stay, such as %s, which is too many",
                       group->count,
                       fg_name_element(group->elements->variable, group->elements->element).text);
    }
    return FG_OK;
}

fg_value fg_live_reference(const live_element *element, fg_arena *arena) {
    return fg_text(
        fg_arena_printf(arena, "%s", fg_name_element(element->variable, element->element).text));
}

fg_status fg_live_group(fg_context *context, const live_element *elements, size_t available,
                        fg_arena *arena, live_group *group) {
    const bool discrete = elements->variable->domain == FG_DISCRETE;
    *group = (live_group){.elements = elements, .discrete = discrete, .size = discrete};
    fg_builder texts = fg_build(arena, 1);
    for (; group->count < available && elements[group->count].group == elements->group;
         group->count++) {
        const live_element *one = &elements[group->count];
        group->size = discrete ? fg_multiply_sizes(group->size, one->variable->states)
                               : group->size + fg_count_nan(one->variable->size, one->known);
        fg_push(&texts, fg_live_reference(one, arena));
    }
    FG_TRY(arena->status);
    group->stacked = group->count > 1 || (!discrete && group->size < elements->variable->size);
    group->texts = fg_built_list(&texts);
    group->asked = group->texts.items[0];
    return check_group(&context->error, group);
}

static fg_value matrix_of(fg_arena *arena, const double *numbers, size_t height, size_t width) {
    return fg_stack(arena, numbers, height, 1, &width);
}

/* For each element, the matrix that puts its unknown components in their places in the stack. */
static fg_value selections(const live_group *group, fg_arena *arena) {
    fg_builder list = fg_build(arena, group->count);
    for (size_t i = 0, row = 0; i < group->count; i++) {
        const size_t width = group->elements[i].variable->size;
        double *matrix = FG_ZEROS(arena, double, group->size *width);
        for (size_t j = 0; matrix && j < width; j++) {
            if (isnan(group->elements[i].known[j])) {
                matrix[row++ * width + j] = 1;
            }
        }
        fg_push(&list, matrix_of(arena, matrix, group->size, width));
    }
    return fg_built_list(&list);
}

/* A tensor with an axis for each element's states, and with `copied` one for the copy's. */
static fg_value table_of(const live_group *group, const double *numbers, bool copied,
                         fg_arena *arena) {
    size_t *shape = FG_TAKE(arena, size_t, group->count + 1);
    if (!shape) {
        return fg_null();
    }
    for (size_t i = 0; i <= group->count; i++) {
        shape[i] = i < group->count ? group->elements[i].variable->states : group->size;
    }
    return fg_tensor(numbers, (int)group->count + copied, shape);
}

static fg_builder declaration(fg_arena *arena, const char *name, const char *type) {
    fg_builder record = fg_build(arena, 6);
    fg_put(&record, "name", fg_text(name));
    fg_put(&record, "type", fg_text(type));
    return record;
}

void fg_live_stack(live_group *group, const char *name, fg_builder *variables,
                   fg_builder *factors) {
    fg_arena *arena = factors->arena;
    group->asked = fg_text(name);
    if (!group->discrete) {
        const fg_linear_probe stack = {name, group->texts, selections(group, arena),
                                       .height = group->size};
        fg_declare_probe(&stack, variables, factors);
        return;
    }
    double *identity = FG_TAKE(arena, double, group->size * group->size);
    if (identity) {
        fg_identity(group->size, identity);
    }
    fg_builder variable = declaration(arena, name, "discrete");
    fg_builder factor = declaration(arena, name, "table");
    fg_put(&variable, "states", fg_number((double)group->size));
    fg_put(&factor, "of", group->asked);
    fg_put(&factor, "given", group->texts);
    fg_put(&factor, "probs", table_of(group, identity, true, arena));
    fg_push(variables, fg_built_record(&variable));
    fg_push(factors, fg_built_record(&factor));
}

fg_value fg_live_gaussian(const live_group *group, const char *name, const fg_belief *belief,
                          fg_arena *arena) {
    const size_t side = group->stacked ? group->size : group->elements->variable->dimension;
    fg_builder factor = declaration(arena, name, group->stacked ? "constraint" : "prior");
    fg_put(&factor, group->stacked ? "over" : "of", group->stacked ? group->texts : group->asked);
    if (group->stacked) {
        fg_put(&factor, "A", selections(group, arena));
    }
    fg_put(&factor, group->stacked ? "equals" : "mean",
           fg_stack(arena, belief->mean, group->size, 0, NULL));
    fg_put(&factor, "cov", matrix_of(arena, belief->cov, side, side));
    return fg_built_record(&factor);
}

fg_value fg_live_potential(const live_group *group, const char *name, const double *logs,
                           fg_arena *arena) {
    fg_builder factor = declaration(arena, name, "potential");
    fg_put(&factor, "over", group->texts);
    fg_put(&factor, "log_values", table_of(group, logs, false, arena));
    return fg_built_record(&factor);
}
