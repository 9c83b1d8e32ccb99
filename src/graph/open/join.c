/* Composition and the tensor product. Joined wires become one variable, so nothing is integrated
 * and no factor is added, save a relay between two slices of different arrays. */
#include <string.h>

#include "graph/open/wires.h"

/* A joined wire is named after what feeds it. */
enum { FEEDS, IS_FED, IS_NAMELESS };

typedef struct {
    fg_wire *wires;
    size_t count, capacity;
} bundle;

typedef struct {
    const fg_part *parts;
    size_t count;
    fg_joining wiring;
    const fg_value *share;
} request;

typedef struct {
    fg_composition *into;
    const request *asked;
    fg_part *parts;       /* with distinct labels */
    size_t *first_member; /* by part, and one past the last */
    fg_member *members;
    fg_home *homes; /* by member */
    bundle inputs, outputs;
    bundle relays; /* their ends, by turns */
} joining;

static fg_status add_wire(const joining *work, bundle *to, fg_wire wire) {
    to->wires =
        fg_arena_grow(work->into->arena, to->wires, &to->capacity, to->count + 1, sizeof wire);
    FG_TRY(work->into->arena->status);
    to->wires[to->count++] = wire;
    return FG_OK;
}

static fg_status add_side(const joining *work, size_t part, fg_side side, bundle *to) {
    fg_wires wires;
    FG_TRY(
        fg_wires_of(work->into->context, work->parts[part].graph, side, work->into->arena, &wires));
    for (size_t i = 0; i < wires.count; i++) {
        const fg_wire wire = {work->first_member[part] + wires.references[i].variable,
                              wires.references[i], wires.texts.items[i].text, false};
        fg_member *member = &work->members[wire.member];
        member->claim = side == FG_INPUTS && member->claim == FEEDS ? IS_FED : member->claim;
        FG_TRY(add_wire(work, to, wire));
    }
    return FG_OK;
}

static bool is_nameless(const char *name) {
    const size_t stem = strlen(FG_NAMELESS);
    return strncmp(name, FG_NAMELESS, stem) == 0 &&
           name[stem + strspn(name + stem, "_0123456789")] == '\0';
}

static fg_status number_members(joining *work) {
    fg_arena *arena = work->into->arena;
    const size_t count = work->asked->count;
    work->parts = fg_arena_copy(arena, work->asked->parts, count, sizeof(fg_part));
    work->first_member = FG_ZEROS(arena, size_t, count + 1);
    FG_TRY(arena->status);
    for (size_t i = 0; i < count; i++) {
        work->first_member[i + 1] = work->first_member[i] + fg_variable_slots(work->parts[i].graph);
        FG_TRY(fg_claim(work->into, FG_LABELS, work->parts[i].label, &work->parts[i].label));
    }
    work->members = FG_TAKE(arena, fg_member, work->first_member[count]);
    work->homes = FG_ZEROS(arena, fg_home, work->first_member[count]);
    FG_TRY(arena->status);
    for (size_t i = 0; i < count; i++) {
        for (size_t member = work->first_member[i]; member < work->first_member[i + 1]; member++) {
            const fg_variable *variable =
                fg_variable_at(work->parts[i].graph, member - work->first_member[i]);
            work->members[member] = (fg_member){&work->parts[i], variable, member, 0,
                                                is_nameless(variable->name) ? IS_NAMELESS : FEEDS};
        }
    }
    return FG_OK;
}

static fg_status connect(joining *work, const fg_wire *from, const fg_wire *to) {
    FG_TRY(fg_check_fit(&work->into->context->error, work->members, from, to));
    if (!fg_merge_ends(work->members, from, to)) {
        FG_TRY(add_wire(work, &work->relays, *from));
        FG_TRY(add_wire(work, &work->relays, *to));
    }
    return FG_OK;
}

static fg_status wire_by_position(joining *work, size_t part, const bundle *inputs) {
    if (inputs->count != work->outputs.count) {
        return FG_FAIL(
            &work->into->context->error, FG_INVALID,
            "the outputs of \"%.80s\" number %zu, and the inputs of \"%.80s\" %zu; pad with an "
            "identity, or compose \"by\": \"name\"",
            work->parts[part - 1].label, work->outputs.count, work->parts[part].label,
            inputs->count);
    }
    for (size_t i = 0; i < inputs->count; i++) {
        FG_TRY(connect(work, &work->outputs.wires[i], &inputs->wires[i]));
    }
    work->outputs.count = 0;
    return FG_OK;
}

static uint64_t key_of(const joining *work, const fg_wire *wire) {
    return fg_hash_local_name(work->members[wire->member].variable->name);
}

/* Each input takes the latest output of its name, less any parts' names, or else stays open. */
static fg_status wire_by_name(joining *work, const bundle *inputs) {
    for (const fg_wire *input = inputs->wires; input < inputs->wires + inputs->count; input++) {
        const size_t after = fg_index_get(&work->into->taken[FG_OUTPUT_NAMES], key_of(work, input));
        if (after > 0) {
            work->outputs.wires[after - 1].joined = true;
        }
        FG_TRY(after > 0 ? connect(work, &work->outputs.wires[after - 1], input)
                         : add_wire(work, &work->inputs, *input));
    }
    return FG_OK;
}

static fg_status wire_part(joining *work, size_t part) {
    const fg_joining wiring = part == 0 ? FG_SIDE_BY_SIDE : work->asked->wiring;
    bundle inputs = {0};
    FG_TRY(add_side(work, part, FG_INPUTS, wiring == FG_SIDE_BY_SIDE ? &work->inputs : &inputs));
    if (wiring != FG_SIDE_BY_SIDE) {
        FG_TRY(wiring == FG_BY_NAME ? wire_by_name(work, &inputs)
                                    : wire_by_position(work, part, &inputs));
    }
    const size_t first = work->outputs.count;
    FG_TRY(add_side(work, part, FG_OUTPUTS, &work->outputs));
    for (size_t i = first; work->asked->wiring == FG_BY_NAME && i < work->outputs.count; i++) {
        FG_TRY(fg_index_set(work->into->context, &work->into->taken[FG_OUTPUT_NAMES],
                            key_of(work, &work->outputs.wires[i]), i + 1));
    }
    return FG_OK;
}

static fg_wire whole_member(const joining *work, size_t member) {
    const fg_variable *variable = work->members[member].variable;
    return (fg_wire){member, fg_reference_whole(variable), variable->name, false};
}

static fg_status share_member(joining *work, size_t first, size_t member) {
    const fg_wire ends[] = {whole_member(work, first), whole_member(work, member)};
    work->homes[member].shared = true;
    work->homes[member].borrowed =
        member != first &&
        fg_parameter_of(work->members[first].part->graph, ends[0].reference.variable);
    return connect(work, &ends[0], &ends[1]);
}

static fg_status share_group(joining *work, const fg_directory *directory, const fg_value *names) {
    size_t first = FG_NO_ID;
    for (size_t i = 0; i < fg_length(names); i++) {
        const fg_value name = fg_item(names, i);
        size_t at = 0;
        size_t member = name.kind == FG_TEXT ? fg_next_called(directory, name.text, &at) : FG_NO_ID;
        if (member == FG_NO_ID) {
            return FG_FAIL(&work->into->context->error, FG_INVALID,
                           "no part has a variable named \"%.80s\"",
                           name.kind == FG_TEXT ? name.text : "that");
        }
        first = first != FG_NO_ID ? first : member;
        for (; member != FG_NO_ID; member = fg_next_called(directory, name.text, &at)) {
            FG_TRY(share_member(work, first, member));
        }
        FG_TRY(fg_spend(work->into->context, 100 + 50 * (double)at));
    }
    if (names->kind == FG_TEXT) {
        work->homes[fg_member_root(work->members, first)].name = names->text;
    }
    return FG_OK;
}

static fg_status share_groups(joining *work, const fg_value *groups) {
    fg_directory directory;
    FG_TRY(fg_directory_of(work->into->context, work->members,
                           work->first_member[work->asked->count], work->into->arena, &directory));
    for (size_t i = 0; i < fg_length(groups); i++) {
        const fg_value group = fg_item(groups, i);
        FG_TRY(share_group(work, &directory, &group));
    }
    return FG_OK;
}

/* Names that are free are kept first, so that a qualified one never takes the place of one. */
static fg_status name_roots(joining *work, bool clashing) {
    fg_composition *into = work->into;
    for (size_t id = 0; id < work->first_member[work->asked->count]; id++) {
        const fg_member *member = &work->members[id];
        fg_home *home = &work->homes[id];
        const char *name = home->name ? home->name : member->variable->name;
        const bool is_named = home->count > 0;
        if (member->parent != id || is_named ||
            (!clashing && fg_is_taken(into, FG_VARIABLE_NAMES, name))) {
            continue;
        }
        if (clashing) {
            name = member->claim == IS_NAMELESS
                       ? FG_NAMELESS
                       : fg_arena_printf(into->arena, "%s.%s", member->part->label, name);
        }
        FG_TRY(fg_claim(into, FG_VARIABLE_NAMES, name, &home->name));
        home->count = 1;
    }
    return FG_OK;
}

static fg_status settle_homes(joining *work) {
    FG_TRY(name_roots(work, false));
    FG_TRY(name_roots(work, true));
    for (size_t id = 0; id < work->first_member[work->asked->count]; id++) {
        const size_t root = fg_member_root(work->members, id);
        const fg_variable *variable = work->members[root].variable;
        fg_home *home = &work->homes[id];
        home->name = work->homes[root].name;
        home->is_array = variable->is_array;
        home->count = variable->count;
        home->folded = variable->folded;
        home->offset = work->members[id].offset;
        if (root == id) {
            fg_declare_home(work->into, variable, home);
        }
    }
    return FG_OK;
}

static fg_value in_home(const joining *work, const fg_wire *wire) {
    return fg_wire_in_home(work->into->arena, &work->homes[wire->member], &wire->reference, 0);
}

static fg_value for_relay(const joining *work, const fg_wire *wire) {
    const fg_home *home = &work->homes[wire->member];
    return fg_run_in_home(work->into->arena, home, home->offset + (size_t)wire->reference.start,
                          wire->reference.count, wire->reference.single);
}

static fg_status assemble(fg_composition *into, const void *plan) {
    const request *asked = plan;
    fg_error *error = &into->context->error;
    joining work = {.into = into, .asked = asked};
    FG_TRY(number_members(&work));
    for (size_t part = 0; part < asked->count; part++) {
        const char *key = asked->wiring == FG_SIDE_BY_SIDE ? "tensor" : "compose";
        FG_TRY(fg_in_field(error, key, fg_in_item(error, part, wire_part(&work, part))));
    }
    FG_TRY(asked->share ? fg_in_field(error, "share", share_groups(&work, asked->share)) : FG_OK);
    FG_TRY(settle_homes(&work));
    for (size_t part = 0; part < asked->count; part++) {
        const fg_copying from = {
            .part = &work.parts[part], .homes = work.homes + work.first_member[part], .copies = 1};
        FG_TRY(fg_copy_part(into, &from));
    }
    for (fg_side side = FG_INPUTS; side <= FG_OUTPUTS; side++) {
        const bundle *open = side == FG_INPUTS ? &work.inputs : &work.outputs;
        for (size_t i = 0; i < open->count; i++) {
            if (!open->wires[i].joined) {
                fg_push(&into->wires[side], in_home(&work, &open->wires[i]));
            }
        }
    }
    for (size_t i = 0; i < work.relays.count; i += 2) {
        FG_TRY(fg_add_relay(into, for_relay(&work, &work.relays.wires[i]),
                            for_relay(&work, &work.relays.wires[i + 1])));
    }
    return into->arena->status;
}

fg_status fg_join_models(fg_context *context, const fg_part *parts, size_t count, fg_joining wiring,
                         const fg_value *share, fg_arena *scratch, const fg_graph **joined) {
    const request asked = {parts, count, wiring, share};
    FG_TRY(fg_check_expansion(context, parts, count, 1));
    return fg_build_assembly(context, scratch, assemble, &asked, joined);
}
