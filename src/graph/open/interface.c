#include "graph/open/interface.h"

#include "base/memory.h"

enum { PARTS = 2, FIELDS = 3 };
static const char *const keys[FIELDS] = {
    [FG_INPUTS] = "inputs", [FG_OUTPUTS] = "outputs", [PARTS] = "parts"};

/* A shared object. A field that was never set is null. */
typedef struct fg_stored_interface {
    fg_value fields[FIELDS];
    fg_arena arena;
} stored;

static fg_value field_of(const fg_graph *graph, int field) {
    return graph->interface ? graph->interface->fields[field] : fg_null();
}

fg_value fg_parts_of(const fg_graph *graph) {
    const fg_value parts = field_of(graph, PARTS);
    return parts.kind == FG_RECORD ? parts : (fg_value){.kind = FG_RECORD};
}

static fg_status read_wire(fg_context *context, const fg_graph *graph, const fg_value *text,
                           fg_arena *arena, fg_reference *wire) {
    FG_TRY(fg_spend(context, 200));
    FG_TRY(fg_reference_read(context, graph, text, arena, wire));
    if (text->kind != FG_TEXT || fg_run_length(wire) < wire->count) {
        return FG_FAIL(&context->error, FG_INVALID,
                       "a wire is a variable's name, an element or an unbroken slice");
    }
    return FG_OK;
}

fg_status fg_wires_of(fg_context *context, const fg_graph *graph, fg_side side, fg_arena *arena,
                      fg_wires *wires) {
    const fg_value texts = field_of(graph, (int)side);
    const size_t count = texts.kind == FG_LIST ? texts.length : 0;
    fg_reference *references = FG_TAKE(arena, fg_reference, count);
    FG_TRY(arena->status);
    for (size_t i = 0; i < count; i++) {
        FG_TRY(fg_in_item(&context->error, i,
                          read_wire(context, graph, &texts.items[i], arena, &references[i])));
    }
    *wires = (fg_wires){fg_list(texts.items, count), count, references};
    return FG_OK;
}

static fg_status check_parts(fg_error *error, const fg_value *parts) {
    bool valid = parts->kind == FG_NULL || parts->kind == FG_RECORD;
    for (size_t i = 0; valid && i < parts->length; i++) {
        const fg_value *names = &parts->items[i];
        valid = names->kind == FG_LIST;
        for (size_t j = 0; valid && j < names->length; j++) {
            valid = names->items[j].kind == FG_TEXT;
        }
    }
    return valid ? FG_OK
                 : FG_FAIL(error, FG_INVALID,
                           "`parts` maps each part's name to a list of its factors' names");
}

static void finish_stored(void *object) {
    fg_arena_free(&((stored *)object)->arena);
}

static fg_status store(fg_draft *draft, const fg_value *fields) {
    stored *made = fg_shared_new(draft->context, sizeof *made, finish_stored);
    if (!made) {
        return draft->context->error.status;
    }
    fg_arena_init(&made->arena, draft->context);
    for (int field = 0; field < FIELDS; field++) {
        made->fields[field] = fg_value_copy(&made->arena, &fields[field]);
    }
    fg_release(draft->graph->interface);
    draft->graph->interface = made;
    draft->changed = true;
    return made->arena.status;
}

/* Leaves out the wires that a fold has taken elements from. */
static fg_status drop_folded(fg_draft *draft, fg_value *wires) {
    fg_builder left = fg_build(draft->arena, wires->length);
    for (size_t i = 0; i < wires->length; i++) {
        fg_reference wire;
        const fg_status status =
            read_wire(draft->context, draft->graph, &wires->items[i], draft->arena, &wire);
        FG_TRY(status == FG_INVALID ? FG_OK : status);
        if (status == FG_OK) {
            fg_push(&left, wires->items[i]);
        }
    }
    *wires = fg_built_list(&left);
    return draft->arena->status;
}

fg_status fg_edit_interface(fg_draft *draft, const fg_value *edit) {
    fg_error *error = &draft->context->error;
    fg_value fields[FIELDS];
    bool differs = false;
    for (int field = 0; field < FIELDS; field++) {
        const fg_value *given = fg_given(edit, keys[field]);
        const fg_value old = field_of(draft->graph, field);
        fields[field] = !given                                     ? old
                        : given->kind == FG_LIST || field == PARTS ? *given
                                                                   : fg_list(given, 1);
        const bool may_lose = !given && old.kind == FG_LIST && fg_given(edit, "fold");
        FG_TRY(may_lose ? drop_folded(draft, &fields[field]) : FG_OK);
        differs |= (given || may_lose) && !fg_value_equal(&old, &fields[field]);
    }
    if (differs) {
        FG_TRY(fg_in_field(error, keys[PARTS], check_parts(error, &fields[PARTS])));
        FG_TRY(store(draft, fields));
    }
    for (fg_side side = FG_INPUTS; side <= FG_OUTPUTS && (differs || draft->displaced); side++) {
        fg_wires wires;
        FG_TRY(fg_in_field(error, keys[side],
                           fg_wires_of(draft->context, draft->graph, side, draft->arena, &wires)));
    }
    return FG_OK;
}

void fg_export_interface(const fg_graph *graph, fg_builder *document) {
    for (int field = 0; field < FIELDS; field++) {
        if (field_of(graph, field).kind != FG_NULL) {
            fg_put(document, keys[field], field_of(graph, field));
        }
    }
}

fg_status fg_graph_interface(fg_context *context, const fg_graph *graph, fg_arena *arena,
                             fg_interface *interface) {
    bool *is_wire = FG_ZEROS(arena, bool, graph->variable_count);
    fg_wires sides[2];
    FG_TRY(arena->status);
    for (fg_side side = FG_INPUTS; side <= FG_OUTPUTS; side++) {
        FG_TRY(fg_wires_of(context, graph, side, arena, &sides[side]));
        for (const fg_reference *wire = sides[side].references;
             wire < sides[side].references + sides[side].count; wire++) {
            is_wire[wire->variable] |= wire->count == fg_variable_at(graph, wire->variable)->count;
        }
    }
    fg_builder latent = fg_build(arena, 0);
    for (size_t id = 0; id < graph->variable_count; id++) {
        const fg_variable *variable = fg_variable_at(graph, id);
        FG_TRY(fg_spend(context, 30 + (fg_has_data(graph, id) ? (double)variable->count : 0)));
        if (!is_wire[id] && !fg_parameter_of(graph, id) &&
            fg_has_gaps(graph, id, (fg_extent){0, variable->count})) {
            fg_push(&latent, fg_text(variable->name));
        }
    }
    *interface = (fg_interface){
        field_of(graph, FG_INPUTS).kind != FG_NULL || field_of(graph, FG_OUTPUTS).kind != FG_NULL,
        sides[FG_INPUTS].texts, sides[FG_OUTPUTS].texts, fg_built_list(&latent)};
    return arena->status;
}

fg_status fg_describe_interface(fg_context *context, const fg_graph *graph, fg_builder *summary) {
    if (!graph->interface) {
        return FG_OK;
    }
    fg_interface interface;
    FG_TRY(fg_graph_interface(context, graph, summary->arena, &interface));
    fg_put(summary, "inputs", interface.inputs);
    fg_put(summary, "outputs", interface.outputs);
    fg_put(summary, "latent", interface.latent);
    fg_put(summary, "pure", fg_boolean(interface.latent.length == 0));
    fg_put(summary, "distribution", fg_boolean(interface.inputs.length == 0));
    fg_put(summary, "closed", fg_boolean(interface.inputs.length + interface.outputs.length == 0));
    fg_put(summary, "parts", fg_parts_of(graph));
    return summary->arena->status;
}
