/* The operations on one graph, or on none: naming it, and rearranging its wires. */
#include <math.h>
#include <string.h>

#include "graph/open/wires.h"
#include "graph/private.h"

static fg_status assemble_qualified(fg_composition *into, const void *plan) {
    const fg_part *part = plan;
    fg_home *homes = FG_TAKE(into->arena, fg_home, fg_variable_slots(part->graph));
    for (size_t id = 0; id < fg_variable_slots(part->graph) && into->arena->status == FG_OK; id++) {
        const fg_variable *variable = fg_variable_at(part->graph, id);
        homes[id] = fg_home_like(
            variable, fg_arena_printf(into->arena, "%s.%s", part->label, variable->name));
        fg_declare_home(into, variable, &homes[id]);
    }
    for (fg_side side = FG_INPUTS; side <= FG_OUTPUTS; side++) {
        fg_wires wires;
        FG_TRY(fg_wires_of(into->context, part->graph, side, into->arena, &wires));
        for (size_t i = 0; i < wires.count; i++) {
            fg_push(&into->wires[side],
                    fg_wire_in_home(into->arena, &homes[wires.references[i].variable],
                                    &wires.references[i], 0));
        }
    }
    return fg_copy_part(
        into, &(fg_copying){.part = part, .homes = homes, .copies = 1, .qualifies = true});
}

fg_status fg_qualify(fg_context *context, const fg_part *part, fg_arena *scratch,
                     const fg_graph **qualified) {
    return fg_build_assembly(context, scratch, assemble_qualified, part, qualified);
}

fg_status fg_spider(fg_context *context, const fg_value *variable, size_t inputs, size_t outputs,
                    fg_arena *scratch, const fg_graph **spider) {
    static const char *const fields[] = {"type", "count", "shape", "states", "name", NULL};
    const char *name = FG_NAMELESS;
    FG_TRY(fg_check_fields(&context->error, variable, fields));
    FG_TRY(fg_read_text(&context->error, variable, "name", &name));
    fg_builder declaration = fg_build(scratch, variable->length + 1);
    fg_put(&declaration, "name", fg_text(name));
    for (size_t i = 0; i < variable->length; i++) {
        if (strcmp(variable->keys[i], "name") != 0) {
            fg_put(&declaration, variable->keys[i], variable->items[i]);
        }
    }
    const fg_value wires[] = {fg_text(name), fg_text(name)};
    fg_builder edit = fg_build(scratch, 3);
    fg_put(&edit, "variables", fg_built_record(&declaration));
    fg_put(&edit, "inputs", fg_list(wires, inputs));
    fg_put(&edit, "outputs", fg_list(wires, outputs));
    const fg_status status = fg_edit_built(context, NULL, &edit, spider);
    char *pointer = context->error.pointer;
    if (status != FG_OK && strncmp(pointer, "/variables", strlen("/variables")) == 0) {
        memmove(pointer, pointer + strlen("/variables"),
                strlen(pointer + strlen("/variables")) + 1);
    }
    return status;
}

fg_status fg_reveal(fg_context *context, const fg_graph *graph, const fg_value *variables,
                    fg_arena *scratch, const fg_graph **revealed) {
    fg_wires old;
    FG_TRY(fg_wires_of(context, graph, FG_OUTPUTS, scratch, &old));
    fg_builder outputs = fg_build(scratch, fg_length(variables) + old.count);
    for (size_t i = 0; i < fg_length(variables); i++) {
        fg_push(&outputs, fg_item(variables, i));
    }
    for (size_t i = 0; i < old.count; i++) {
        fg_push(&outputs, old.texts.items[i]);
    }
    const fg_status status =
        fg_edit_field(context, graph, "outputs", fg_built_list(&outputs), scratch, revealed);
    context->error.pointer[0] = '\0';
    return fg_in_field(&context->error, "variables", status);
}

/* The wires that are still to be placed. Links count from 1, so that 0 is none. */
typedef struct {
    const fg_wires *wires;
    bool *placed;
    fg_index firsts; /* by text: a link to the first wire with it that may not be placed yet */
    size_t *next;    /* by wire: a link to the next with its text */
} unplaced;

static fg_status link_namesakes(fg_context *context, unplaced *left) {
    for (size_t i = left->wires->count; i-- > 0;) {
        const uint64_t hash = fg_hash_text(left->wires->texts.items[i].text);
        left->next[i] = fg_index_get(&left->firsts, hash);
        FG_TRY(fg_index_set(context, &left->firsts, hash, i + 1));
    }
    return FG_OK;
}

/* `which` is a wire's position or its text. */
static fg_status place_wire(fg_context *context, unplaced *left, fg_value which, fg_builder *list) {
    size_t link = 0;
    if (which.kind == FG_TEXT) {
        const uint64_t hash = fg_hash_text(which.text);
        for (link = fg_index_get(&left->firsts, hash); link > 0 && left->placed[link - 1];) {
            link = left->next[link - 1];
        }
        FG_TRY(fg_index_set(context, &left->firsts, hash, link));
    } else if (which.kind == FG_NUMBER && which.number >= 0 &&
               which.number < (double)left->wires->count && which.number == floor(which.number)) {
        link = (size_t)which.number + 1;
    }
    if (link == 0 || left->placed[link - 1]) {
        return FG_FAIL(&context->error, FG_INVALID,
                       "this is not the name or position of a wire that is still to be placed");
    }
    left->placed[link - 1] = true;
    fg_push(list, left->wires->texts.items[link - 1]);
    return FG_OK;
}

static fg_status reorder(fg_context *context, const fg_wires *old, const fg_value *order,
                         fg_arena *scratch, fg_value *wires) {
    fg_error *error = &context->error;
    if (fg_length(order) != old->count) {
        return FG_FAIL(error, FG_INVALID,
                       "a permutation lists each of the %zu wires once, and this has %zu",
                       old->count, fg_length(order));
    }
    FG_TRY(fg_spend(context, 200 * (double)old->count));
    unplaced left = {old, FG_ZEROS(scratch, bool, old->count),
                     .next = FG_TAKE(scratch, size_t, old->count)};
    fg_builder list = fg_build(scratch, old->count);
    FG_TRY(scratch->status);
    fg_status status = link_namesakes(context, &left);
    for (size_t i = 0; i < old->count && status == FG_OK; i++) {
        status = fg_in_item(error, i, place_wire(context, &left, fg_item(order, i), &list));
    }
    fg_column_release(&left.firsts.cells);
    *wires = fg_built_list(&list);
    return status;
}

fg_status fg_permute(fg_context *context, const fg_graph *graph, const fg_value *order,
                     fg_arena *scratch, const fg_graph **permuted) {
    fg_builder edit = fg_build(scratch, 2);
    for (fg_side side = FG_INPUTS; side <= FG_OUTPUTS; side++) {
        const char *key = side == FG_INPUTS ? "inputs" : "outputs";
        const fg_value *asked = fg_given(order, key);
        fg_wires old;
        FG_TRY(fg_wires_of(context, graph, side, scratch, &old));
        FG_TRY(asked ? fg_in_field(&context->error, key,
                                   reorder(context, &old, asked, scratch, &old.texts))
                     : FG_OK);
        fg_put(&edit, key, old.texts);
    }
    return fg_edit_built(context, graph, &edit, permuted);
}
