#include "infer/bp/store/listing.h"

#include <string.h>

#include "base/memory.h"
#include "infer/bp/store/addresses.h"
#include "infer/bp/store/store.h"

enum { BLOCK = 256, WORK_PER_EDGE = 5, WORK_PER_MESSAGE = 60 };

typedef struct {
    fg_listing *listing;
    bool *chosen; /* by element of the source's variable, or NULL */
} lister;

const fg_listed_message *fg_listed_at(const fg_listing *listing, size_t place) {
    const size_t i = place - listing->first;
    return &listing->blocks[i / BLOCK][i % BLOCK];
}

/* The message is the one that `total` is about to count. */
static fg_status add(fg_listing *listing, fg_listed_message message) {
    const size_t i = listing->total - listing->first;
    if (i % BLOCK == 0) {
        listing->blocks = (fg_listed_message **)fg_arena_grow(
            &listing->arena, (void *)listing->blocks, &listing->block_capacity, i / BLOCK + 1,
            sizeof(fg_listed_message *));
        fg_listed_message *block = FG_TAKE(&listing->arena, fg_listed_message, BLOCK);
        FG_TRY(listing->arena.status);
        listing->blocks[i / BLOCK] = block;
    }
    listing->blocks[i / BLOCK][i % BLOCK] = message;
    return listing->arena.status;
}

/* It lasts until `cavities` is next used. */
static const double *message_to(fg_passing *passing, uint32_t edge, fg_heading to) {
    if (to == FG_TO_VARIABLE) {
        return fg_message_on(passing, edge);
    }
    if (passing->held && passing->held[edge]) {
        return passing->held[edge];
    }
    if (!fg_cavity(passing, edge, passing->cavities)) {
        passing->algebra->flatten(fg_size_at(passing, edge), passing->cavities);
    }
    return passing->cavities;
}

static fg_status copy_message(fg_listing *listing, fg_passing *passing, uint32_t edge,
                              fg_heading to) {
    const size_t width = fg_width_at(passing, edge);
    FG_TRY(fg_spend(passing->context, WORK_PER_MESSAGE + (double)width));
    const fg_listed_message message = {
        .factor = fg_edge_factor(passing, edge),
        .numbers =
            fg_arena_copy(&listing->arena, message_to(passing, edge, to), width, sizeof(double)),
        .node = fg_network_node(passing->network, passing->network->edge_node[edge]),
        .size = (uint32_t)fg_size_at(passing, edge),
        .row = fg_edge_row(passing, edge),
        .argument = fg_argument_at(passing, fg_term_at(passing, edge), edge),
        .to = to,
    };
    return add(listing, message);
}

static fg_status list_edge(fg_listing *listing, fg_passing *passing, uint32_t edge) {
    for (fg_heading to = 0; to < FG_TO_EITHER; to++) {
        if (listing->source.to == to || listing->source.to == FG_TO_EITHER) {
            const bool is_kept = listing->total >= listing->first && listing->total < listing->end;
            FG_TRY(is_kept ? copy_message(listing, passing, edge, to) : FG_OK);
            listing->total++;
        }
    }
    return FG_OK;
}

static bool factor_passes(const lister *self, const fg_passing *passing, uint32_t term) {
    const fg_factor *factor = fg_plate_of(passing->component, term)->batch.factor;
    const fg_factor *sought = self->listing->source.factor;
    return factor ==
           (sought ? sought : fg_factor_named(passing->component->problem->graph, factor->name));
}

static bool node_passes(const lister *self, const fg_network *network, uint32_t edge) {
    const fg_node node = fg_network_node(network, network->edge_node[edge]);
    return !self->chosen || (node.variable == self->listing->source.variables->variable &&
                             self->chosen[node.element]);
}

static fg_status list_component(void *user, fg_passing *passing, fg_outcome *outcome) {
    (void)outcome;
    const lister *self = user;
    const fg_network *network = passing->network;
    FG_TRY(fg_spend(passing->context, WORK_PER_EDGE * (double)passing->edge_count));
    for (uint32_t first = 0, end; first < network->term_count; first = end) {
        end = fg_end_of_plate(network, first);
        const bool passes = factor_passes(self, passing, first);
        for (uint32_t edge = network->first_edge[first]; passes && edge < network->first_edge[end];
             edge++) {
            FG_TRY(node_passes(self, network, edge) ? list_edge(self->listing, passing, edge)
                                                    : FG_OK);
        }
    }
    return FG_OK;
}

static const fg_reference *copy_reference(const fg_reference *reference, fg_arena *arena) {
    fg_reference copy = *reference;
    if (copy.index) {
        copy.index = fg_arena_copy(arena, copy.index, copy.count, sizeof *copy.index);
    }
    return fg_arena_copy(arena, &copy, 1, sizeof copy);
}

static fg_status fill(fg_context *context, const fg_graph *graph, fg_arena *scratch,
                      fg_listing *listing) {
    lister self = {listing, NULL};
    const fg_reference *variables = listing->source.variables;
    if (variables) {
        listing->source.variables = copy_reference(variables, &listing->arena);
        FG_TRY(listing->arena.status);
        self.chosen = FG_ZEROS(scratch, bool, fg_variable_at(graph, variables->variable)->count);
        FG_TRY(scratch->status);
        for (size_t i = 0; i < variables->count; i++) {
            self.chosen[fg_element(variables, i)] = true;
        }
    }
    return fg_store_visit_all(context, graph, listing->source.store, list_component, &self, scratch,
                              NULL);
}

static void finish_listing(void *object) {
    fg_listing *listing = object;
    fg_messages_release(listing->source.store);
    fg_arena_free(&listing->arena);
}

fg_status fg_listing_new(fg_context *context, const fg_graph *graph, const fg_list_source *source,
                         size_t first, size_t end, const fg_listing **made) {
    *made = NULL;
    fg_listing *listing = fg_shared_new(context, sizeof *listing, finish_listing);
    if (!listing) {
        return context->error.status;
    }
    *listing = (fg_listing){.source = *source, .first = first, .end = end};
    fg_messages_retain(source->store);
    fg_arena_init(&listing->arena, context);
    fg_arena scratch;
    fg_arena_init(&scratch, context);
    const fg_status status = fill(context, graph, &scratch, listing);
    fg_arena_free(&scratch);
    *made = status == FG_OK ? fg_retain(listing) : NULL;
    fg_release(listing);
    return status;
}

static bool are_written_alike(const fg_reference *a, const fg_reference *b) {
    if (!a || !b || a->variable != b->variable || a->count != b->count) {
        return a == b;
    }
    return a->index && b->index
               ? memcmp(a->index, b->index, a->count * sizeof *a->index) == 0
               : !a->index && !b->index && a->start == b->start && a->step == b->step;
}

bool fg_listing_is_of(const fg_listing *listing, const fg_list_source *source) {
    const fg_list_source *own = &listing->source;
    return own->store == source->store && own->factor == source->factor && own->to == source->to &&
           are_written_alike(own->variables, source->variables);
}
