#include "graph/compact/compact.h"

#include <ctype.h>

#include "base/cache.h"
#include "base/memory.h"
#include "graph/compact/groups.h"

/* A twin is made for graphs of this many factors, if it has this many times fewer. */
enum { FEWEST_FACTORS = 128, LEAST_GAIN = 8 };

/* A shared object. */
typedef struct {
    const fg_graph *graph; /* the twin, without data; or NULL */
    fg_seat seats[];
} structure;

typedef struct {
    const fg_graph *graph;
    fg_seat *seats;
    fg_groups pools, plates;
} layout;

/* Variables are alike if they are no arrays or parameters, have the same kind of element, and have
 * names that differ in their digits alone. */
static uint64_t likeness(const fg_graph *graph, const fg_variable *variable) {
    if (variable->is_array || variable->start || fg_parameter_of(graph, variable->id)) {
        return 0;
    }
    char stem[FG_MAX_NAME];
    size_t length = 0;
    for (const char *at = variable->name; *at != '\0'; at++) {
        if (!isdigit((unsigned char)*at)) {
            stem[length++] = *at;
        }
    }
    const fg_key kind = {variable->labels ? fg_hash_value(variable->labels) : variable->states,
                         variable->domain};
    return fg_key_mix(fg_key_mix(kind, stem, length), variable->shape,
                      (size_t)variable->rank * sizeof(size_t))
               .low |
           1;
}

static fg_status find_layout(fg_context *context, fg_arena *arena, layout *found) {
    const size_t count = fg_variable_slots(found->graph);
    FG_TRY(fg_spend(context, 100 * (double)count));
    uint64_t *hashes = FG_TAKE(arena, uint64_t, count);
    FG_TRY(arena->status);
    for (size_t id = 0; id < count; id++) {
        hashes[id] = likeness(found->graph, fg_variable_at(found->graph, id));
    }
    const fg_groups *pools = &found->pools;
    FG_TRY(fg_group_by_hash(context, hashes, count, arena, &found->pools));
    for (uint32_t id = 0, declared = 0; id < count; id++) {
        const uint32_t pool = pools->group_of[id];
        if (pool == FG_NO_GROUP) {
            found->seats[id] = (fg_seat){declared++, 0};
        } else if (pools->members.items[pools->members.first[pool]] == id) {
            for (uint32_t at = pools->members.first[pool]; at < pools->members.first[pool + 1];
                 at++) {
                found->seats[pools->members.items[at]] =
                    (fg_seat){declared, at - pools->members.first[pool]};
            }
            declared++;
        }
    }
    return fg_group_factors(context, found->graph, found->seats, arena, &found->plates);
}

/* A pool goes by the name of its first member. */
static fg_home home_of(const layout *laid, size_t id) {
    const fg_variable *variable = fg_variable_at(laid->graph, id);
    const fg_groups *pools = &laid->pools;
    const uint32_t pool = pools->group_of[id];
    if (pool == FG_NO_GROUP) {
        return fg_home_like(variable, variable->name);
    }
    return (fg_home){
        .name = fg_variable_at(laid->graph, pools->members.items[pools->members.first[pool]])->name,
        .is_array = true,
        .count = pools->members.first[pool + 1] - pools->members.first[pool],
        .offset = laid->seats[id].offset};
}

static fg_status assemble(fg_composition *into, const void *plan) {
    const layout *laid = plan;
    const fg_groups *plates = &laid->plates;
    fg_home *homes = FG_TAKE(into->arena, fg_home, fg_variable_slots(laid->graph));
    FG_TRY(into->arena->status);
    for (size_t id = 0; id < fg_variable_slots(laid->graph); id++) {
        homes[id] = home_of(laid, id);
        if (homes[id].offset == 0) {
            fg_declare_home(into, fg_variable_at(laid->graph, id), &homes[id]);
        }
    }
    const fg_copying from = {.part = &(fg_part){laid->graph, "twin"}, .homes = homes, .copies = 1};
    for (uint32_t plate = 0; plate < plates->count; plate++) {
        FG_TRY(fg_add_plate(into, &from, plates->members.items + plates->members.first[plate],
                            plates->members.first[plate + 1] - plates->members.first[plate]));
    }
    for (size_t id = 0; id < fg_factor_slots(laid->graph); id++) {
        const fg_factor *alone =
            plates->group_of[id] == FG_NO_GROUP ? fg_factor_at(laid->graph, id) : NULL;
        if (alone && alone->type->role != FG_ROLE_DATA) {
            FG_TRY(fg_copy_factor(into, &from, alone));
        }
    }
    return FG_OK;
}

static fg_status derive(fg_context *context, const fg_graph *graph, fg_arena *scratch,
                        structure *made) {
    layout laid = {.graph = graph, .seats = made->seats};
    FG_TRY(find_layout(context, scratch, &laid));
    const size_t left =
        fg_factor_count(graph) - laid.plates.members.first[laid.plates.count] + laid.plates.count;
    if (left * LEAST_GAIN > fg_factor_count(graph)) {
        return FG_OK;
    }
    const fg_status status = fg_build_assembly(context, scratch, assemble, &laid, &made->graph);
    return status == FG_DECLINED || status == FG_INVALID ? FG_OK : status;
}

static void finish_structure(void *object) {
    fg_graph_release(((structure *)object)->graph);
}

static fg_status make_structure(fg_context *context, const fg_graph *graph, void **made) {
    *made = fg_shared_new(context, sizeof(structure) + fg_variable_slots(graph) * sizeof(fg_seat),
                          finish_structure);
    if (!*made) {
        return context->error.status;
    }
    fg_arena scratch;
    fg_arena_init(&scratch, context);
    const fg_status status = derive(context, graph, &scratch, *made);
    fg_arena_free(&scratch);
    return status;
}

static fg_status structure_of(fg_context *context, const fg_graph *graph, const structure **found) {
    return fg_structure_memo(context, graph, FG_MEMO_TWIN, make_structure, (const void **)found);
}

static fg_status seat_element(fg_context *context, const fg_column *from, size_t width,
                              size_t offset, fg_column *to) {
    for (size_t done = 0, length; from->root && done < width; done += length) {
        length = width - done;
        fg_cell *cells = fg_column_edit(context, to, offset * width + done, &length);
        if (!cells) {
            return context->error.status;
        }
        fg_column_read(from, done, length, &cells->number);
    }
    return FG_OK;
}

/* FG_DECLINED if a parameter has no value, since the default start depends on how a graph is
 * written. */
static fg_status seat_holdings(fg_draft *draft, const fg_variable *variable,
                               const fg_holdings *holdings, fg_seat seat) {
    if (holdings->parameter && !holdings->parameter->value) {
        return FG_DECLINED;
    }
    if (variable->is_array == fg_variable_at(draft->graph, seat.variable)->is_array) {
        return fg_share_holdings(draft, seat.variable, holdings);
    }
    fg_holdings *to = fg_holdings_to_change(draft, seat.variable);
    if (!to) {
        return draft->context->error.status;
    }
    FG_TRY(seat_element(draft->context, &holdings->data, variable->size, seat.offset, &to->data));
    return seat_element(draft->context, &holdings->likelihood, variable->states, seat.offset,
                        &to->likelihood);
}

fg_status fg_compact(fg_context *context, const fg_graph *graph, fg_twin *twin) {
    *twin = (fg_twin){0};
    const structure *made = NULL;
    FG_TRY(fg_factor_count(graph) >= FEWEST_FACTORS ? structure_of(context, graph, &made) : FG_OK);
    if (!made || !made->graph) {
        return FG_OK;
    }
    FG_TRY(fg_spend(context, 40 * (double)graph->variable_count));
    fg_draft draft = {.context = context, .graph = fg_graph_branch(context, made->graph)};
    fg_status status = draft.graph ? FG_OK : context->error.status;
    for (size_t id = 0; id < graph->variable_count && status == FG_OK; id++) {
        const fg_holdings *holdings = fg_holdings_of(graph, id);
        if (holdings->data.root || holdings->likelihood.root || holdings->parameter) {
            status = seat_holdings(&draft, fg_variable_at(graph, id), holdings, made->seats[id]);
        }
    }
    if (status != FG_OK) {
        fg_graph_release(draft.graph);
        return status == FG_DECLINED ? FG_OK : status;
    }
    for (int kind = 0; kind < FG_ATTACHMENT_KINDS; kind++) {
        draft.graph->attachments[kind] = fg_retain(graph->attachments[kind]);
    }
    *twin = (fg_twin){draft.graph, made->seats};
    return FG_OK;
}
