/* Repeating a part, as plates. A variable becomes an array with a stretch for each copy. A wire
 * that is carried from copy to copy has one stretch more, so that its input is x[:-1] and its
 * output x[1:]: the very slices of a chain that was written by hand. */
#include "base/memory.h"
#include "graph/open/wires.h"

typedef struct {
    const fg_part *part;
    size_t times, carried;
    const fg_value *share;
} request;

static fg_status mark_called(fg_context *context, const fg_directory *directory,
                             const fg_part *part, fg_value name, fg_home *homes) {
    size_t at = 0;
    size_t id = name.kind == FG_TEXT ? fg_next_called(directory, name.text, &at) : FG_NO_ID;
    if (id == FG_NO_ID) {
        return FG_FAIL(&context->error, FG_INVALID, "\"%.80s\" has no variable named \"%.80s\"",
                       part->label, name.kind == FG_TEXT ? name.text : "that");
    }
    for (; id != FG_NO_ID; id = fg_next_called(directory, name.text, &at)) {
        homes[id].shared = true;
    }
    return fg_spend(context, 100 + 20 * (double)at);
}

static fg_status mark_shared(fg_composition *into, const request *asked, fg_home *homes) {
    const fg_graph *graph = asked->part->graph;
    const fg_value *share = asked->share;
    const size_t count = fg_variable_slots(graph);
    if (!share || share->kind == FG_BOOLEAN) {
        for (size_t id = 0; share && id < count; id++) {
            homes[id].shared = share->truth && fg_parameter_of(graph, id);
        }
        return FG_OK;
    }
    fg_member *members = FG_TAKE(into->arena, fg_member, count);
    FG_TRY(into->arena->status);
    for (size_t id = 0; id < count; id++) {
        members[id] = (fg_member){asked->part, .variable = fg_variable_at(graph, id)};
    }
    fg_directory directory;
    FG_TRY(fg_directory_of(into->context, members, count, into->arena, &directory));
    for (size_t i = 0; i < fg_length(share); i++) {
        FG_TRY(mark_called(into->context, &directory, asked->part, fg_item(share, i), homes));
    }
    return FG_OK;
}

/* A chain's ends, as in a repeat: copies can then overlap, each starting on the last one's end.
 * Not so if it has values, which could disagree there. */
static bool are_ends(const fg_graph *graph, const fg_reference *input, const fg_reference *output) {
    const size_t id = input->variable;
    return id == output->variable && input->start == 0 && (size_t)output->start >= input->count &&
           (size_t)output->start + output->count == fg_variable_at(graph, id)->count &&
           !fg_has_data(graph, id) && !fg_has_likelihood(graph, id) && !fg_parameter_of(graph, id);
}

/* Gives the wire's two ends one home if it can. If not, it needs a relay. */
static fg_status carry(fg_composition *into, const request *asked, const fg_wires *sides,
                       size_t index, fg_home *homes, bool *needs_relay) {
    fg_error *error = &into->context->error;
    const fg_graph *graph = asked->part->graph;
    fg_member members[2];
    fg_wire ends[2];
    bool whole = true;
    for (fg_side side = FG_INPUTS; side <= FG_OUTPUTS; side++) {
        const fg_reference *wire = &sides[side].references[index];
        members[side] =
            (fg_member){.part = asked->part, .variable = fg_variable_at(graph, wire->variable)};
        ends[side] = (fg_wire){side, *wire, sides[side].texts.items[index].text, false};
        whole &= wire->count == members[side].variable->count;
        *needs_relay |= homes[wire->variable].name != NULL;
        if (homes[wire->variable].shared) {
            return FG_FAIL(error, FG_INVALID,
                           "\"%.80s\" cannot be both shared and carried from copy to copy",
                           ends[side].text);
        }
    }
    FG_TRY(fg_check_fit(error, members, &ends[FG_OUTPUTS], &ends[FG_INPUTS]));
    *needs_relay |=
        !whole && !are_ends(graph, &ends[FG_INPUTS].reference, &ends[FG_OUTPUTS].reference);
    if (*needs_relay) {
        return FG_OK;
    }
    const fg_variable *input = members[FG_INPUTS].variable;
    const fg_variable *output = members[FG_OUTPUTS].variable;
    const size_t width = ends[FG_OUTPUTS].reference.count;
    const size_t stride = input == output ? output->count - width : width;
    homes[input->id] = (fg_home){.name = output->name,
                                 .is_array = true,
                                 .count = width + asked->times * stride,
                                 .stride = stride};
    homes[output->id] = homes[input->id];
    homes[output->id].offset = input == output ? 0 : stride;
    fg_declare_home(into, output, &homes[output->id]);
    return FG_OK;
}

static fg_status relay(fg_composition *into, const request *asked, const fg_wires *sides,
                       size_t index, const fg_home *homes) {
    const fg_reference *input = &sides[FG_INPUTS].references[index];
    const fg_reference *output = &sides[FG_OUTPUTS].references[index];
    const size_t joints = asked->times - 1;
    FG_TRY(fg_spend(into->context, 10 * (double)joints * (double)input->count));
    return fg_add_relay(
        into,
        fg_list_in_home(into->arena, &homes[output->variable], output, output->count, 0, joints),
        fg_list_in_home(into->arena, &homes[input->variable], input, input->count, 1, joints));
}

/* A wire that is not carried is there in every copy: as one wire if those lie side by side. */
static fg_status expose(fg_composition *into, const request *asked, const fg_wires *wires,
                        fg_side side, const fg_home *homes) {
    for (size_t i = 0; i < wires->count; i++) {
        fg_reference wire = wires->references[i];
        const fg_home *home = &homes[wire.variable];
        size_t first = 0;
        size_t end = asked->times;
        if (i < asked->carried || home->stride == 0) {
            first = side == FG_INPUTS ? 0 : asked->times - 1;
            end = first + 1;
        } else if (home->stride == wire.count) {
            wire.count *= asked->times;
            wire.single = false;
            end = 1;
        }
        for (size_t copy = first; copy < end; copy++) {
            FG_TRY(fg_spend(into->context, 200));
            fg_push(&into->wires[side], fg_wire_in_home(into->arena, home, &wire, copy));
            FG_TRY(into->arena->status);
        }
    }
    return FG_OK;
}

static void house_the_rest(fg_composition *into, const request *asked, fg_home *homes) {
    for (size_t id = 0; id < fg_variable_slots(asked->part->graph); id++) {
        const fg_variable *variable = fg_variable_at(asked->part->graph, id);
        if (homes[id].name) {
            continue;
        }
        if (homes[id].shared) {
            homes[id] = fg_home_like(variable, variable->name);
            homes[id].shared = true;
        } else {
            homes[id] = (fg_home){.name = variable->name,
                                  .is_array = true,
                                  .count = variable->count * asked->times,
                                  .stride = variable->count};
        }
        fg_declare_home(into, variable, &homes[id]);
    }
}

static fg_status assemble(fg_composition *into, const void *plan) {
    request asked = *(const request *)plan;
    fg_error *error = &into->context->error;
    const fg_graph *graph = asked.part->graph;
    fg_home *homes = FG_ZEROS(into->arena, fg_home, fg_variable_slots(graph));
    fg_wires sides[2];
    FG_TRY(into->arena->status);
    FG_TRY(fg_wires_of(into->context, graph, FG_INPUTS, into->arena, &sides[FG_INPUTS]));
    FG_TRY(fg_wires_of(into->context, graph, FG_OUTPUTS, into->arena, &sides[FG_OUTPUTS]));
    const size_t most = fg_min_size(sides[FG_INPUTS].count, sides[FG_OUTPUTS].count);
    if (asked.carried != FG_CARRY_ALL && asked.carried > most) {
        return fg_in_field(error, "carry",
                           FG_FAIL(error, FG_INVALID, "\"%.80s\" can carry at most %zu wires",
                                   asked.part->label, most));
    }
    asked.carried = fg_min_size(asked.carried, most);
    FG_TRY(fg_in_field(error, "share", mark_shared(into, &asked, homes)));
    bool *needs_relay = FG_ZEROS(into->arena, bool, asked.carried);
    FG_TRY(into->arena->status);
    for (size_t i = 0; i < asked.carried; i++) {
        FG_TRY(fg_in_field(error, "repeat", carry(into, &asked, sides, i, homes, &needs_relay[i])));
    }
    house_the_rest(into, &asked, homes);
    for (fg_side side = FG_INPUTS; side <= FG_OUTPUTS; side++) {
        FG_TRY(expose(into, &asked, &sides[side], side, homes));
    }
    FG_TRY(fg_copy_part(into,
                        &(fg_copying){.part = asked.part, .homes = homes, .copies = asked.times}));
    for (size_t i = 0; i < asked.carried; i++) {
        FG_TRY(needs_relay[i] && asked.times > 1 ? relay(into, &asked, sides, i, homes) : FG_OK);
    }
    return FG_OK;
}

fg_status fg_repeat(fg_context *context, const fg_part *part, size_t times, size_t carried,
                    const fg_value *share, fg_arena *scratch, const fg_graph **repeated) {
    const request asked = {part, times, carried, share};
    FG_TRY(fg_in_field(&context->error, "times", fg_check_expansion(context, part, 1, times)));
    return fg_build_assembly(context, scratch, assemble, &asked, repeated);
}
