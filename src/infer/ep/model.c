#include "infer/ep/model.h"

#include "base/memory.h"

enum { SITE, PREDICTION, LINEAR, IDLE };
enum { WORK_PER_SITE = 100, WORK_PER_TERM = 200 };

static fg_status decline(const fg_ep_model *model, uint32_t node, const char *why) {
    return FG_FAIL(&model->context->error, FG_DECLINED,
                   "expectation propagation cannot take %s, which %s",
                   fg_name_node(&model->component, node).text, why);
}

/* Whether a port is a reading whose factor has no form, and from which nothing else follows. */
static bool is_lone_reading(const fg_plate *plate, uint32_t port, uint32_t degree) {
    return degree == 1 && plate->form.ports[port].argument == 0 && plate->form.port_count > 1 &&
           plate->form.kind == FG_FORM_NONE && fg_is_reading(plate->batch.factor);
}

/* Leaves FG_NOTHING in the places of the nodes that can only be predicted, and classes the terms.
 */
static fg_status find_predictions(const fg_ep_model *model, fg_arena *scratch, uint8_t *class_of) {
    const fg_component *component = &model->component;
    const fg_network *network = component->network;
    const uint32_t *degrees = fg_node_degrees(network, scratch);
    FG_TRY(scratch->status);
    for (uint32_t term = 0; term < network->term_count; term++) {
        const fg_plate *plate = fg_plate_of(component, term);
        class_of[term] = plate->form.kind == FG_FORM_LINEAR ? LINEAR : SITE;
        for (uint32_t edge = network->first_edge[term]; edge < network->first_edge[term + 1];
             edge++) {
            const uint32_t node = network->edge_node[edge];
            const uint32_t port = fg_edge_port(component, term, edge);
            if (fg_state_of_node(component, node)->variable->domain == FG_REAL &&
                !fg_holds_counts(plate, port) && !is_lone_reading(plate, port, degrees[node])) {
                continue;
            }
            if (degrees[node] > 1 || plate->form.kind != FG_FORM_NONE) {
                return decline(model, node, "is neither a real number nor a prediction");
            }
            model->places[node] = FG_NOTHING;
            class_of[term] = component->problem->query->parts || fg_node_wanted(component, node)
                                 ? PREDICTION
                                 : IDLE;
        }
    }
    return FG_OK;
}

/* The system's network */

typedef struct {
    fg_ep_model *model;
    fg_arena *scratch;
    uint32_t *first_edge, *edge_node;
} builder;

/* Writes a term's nodes where the system's next term has its own, and returns how many they are. */
static uint32_t draft_term(const builder *b, uint32_t term) {
    const fg_network *whole = b->model->component.network;
    uint32_t *nodes = b->edge_node + b->first_edge[b->model->network.term_count];
    uint32_t count = 0;
    for (uint32_t edge = whole->first_edge[term]; edge < whole->first_edge[term + 1]; edge++) {
        const uint32_t place = b->model->places[whole->edge_node[edge]];
        if (place != FG_NOTHING) {
            nodes[count++] = place;
        }
    }
    return count;
}

static uint32_t keep_draft(const builder *b, uint32_t degree) {
    const uint32_t term = b->model->network.term_count++;
    b->first_edge[term + 1] = b->first_edge[term] + degree;
    return term;
}

static inline bool is_like_draft(const builder *b, uint32_t term, uint32_t degree) {
    const uint32_t *draft = b->edge_node + b->first_edge[b->model->network.term_count];
    const uint32_t *nodes = b->edge_node + b->first_edge[term];
    bool is = b->first_edge[term + 1] - b->first_edge[term] == degree;
    for (uint32_t i = 0; is && i < degree; i++) {
        is = nodes[i] == draft[i];
    }
    return is;
}

/* The system's term that has the draft's nodes, which is the draft itself if there was none. The
 * slots are a hash table of 1 + a term. */
static uint32_t find_term(const builder *b, uint32_t degree, uint32_t *slots, size_t slot_count) {
    const uint32_t *nodes = b->edge_node + b->first_edge[b->model->network.term_count];
    uint64_t hash = 0;
    for (uint32_t i = 0; i < degree; i++) {
        hash = (hash + nodes[i]) * 0x9E3779B97F4A7C15U;
    }
    size_t at = (hash >> 32) * slot_count >> 32;
    for (; slots[at]; at = (at + 1) % slot_count) {
        if (is_like_draft(b, slots[at] - 1, degree)) {
            return slots[at] - 1;
        }
    }
    slots[at] = 1 + keep_draft(b, degree);
    return slots[at] - 1;
}

/* Gives the system a term for each of the group's bundles, and says which is each row's. */
static fg_status find_bundles(const builder *b, fg_site_group *group, uint32_t *term_of) {
    const fg_network *whole = b->model->component.network;
    const size_t count = fg_site_count(group);
    const size_t before = b->model->network.term_count;
    uint32_t *slots = FG_ZEROS(b->scratch, uint32_t, 2 * count);
    FG_TRY(b->scratch->status);
    uint32_t last = 0;
    for (size_t row = 0; row < count; row++) {
        const uint32_t term = group->projection.slice->terms[row];
        const uint32_t degree = draft_term(b, term);
        if (degree == 0) {
            return decline(b->model, whole->edge_node[whole->first_edge[term]],
                           "depends on no real unknown");
        }
        last = term_of[term] = row > 0 && is_like_draft(b, last, degree)
                                   ? last
                                   : find_term(b, degree, slots, 2 * count);
    }
    group->bundle_count = b->model->network.term_count - before;
    return FG_OK;
}

/* Sorts the group's rows into its bundles, which start empty. */
static fg_status list_rows(fg_ep_model *model, const fg_site_group *group,
                           const uint32_t *term_of) {
    const uint32_t *terms = group->projection.slice->terms;
    const uint32_t count = (uint32_t)fg_site_count(group);
    uint32_t *rows = FG_TAKE(&model->arena, uint32_t, count);
    FG_TRY(model->arena.status);
    for (uint32_t row = 0; row < count; row++) {
        model->bundles[term_of[terms[row]]].count++;
    }
    const uint32_t *end = rows;
    for (fg_bundle *bundle = group->bundles; bundle < group->bundles + group->bundle_count;
         bundle++) {
        const uint32_t *edges = model->network.first_edge + (bundle - model->bundles);
        for (uint32_t edge = edges[0]; edge < edges[1]; edge++) {
            bundle->width += model->network.sizes[model->network.edge_node[edge]];
        }
        bundle->shared = &group->rows;
        bundle->rows = end += bundle->count;
        const double numbers = (double)(bundle->count * group->rows.size) * bundle->width;
        model->work += WORK_PER_TERM + numbers * (2 + bundle->width / 16.0);
    }
    for (uint32_t row = count; row-- > 0;) {
        rows[--model->bundles[term_of[terms[row]]].rows - rows] = row;
    }
    return FG_OK;
}

static fg_status make_bundles(const builder *b) {
    fg_ep_model *model = b->model;
    uint32_t *term_of = FG_TAKE(b->scratch, uint32_t, model->component.network->term_count);
    FG_TRY(b->scratch->status);
    for (size_t i = 0; i < model->group_count; i++) {
        FG_TRY(model->groups[i].is_idle ? FG_OK : find_bundles(b, &model->groups[i], term_of));
    }
    model->bundle_count = model->network.term_count;
    fg_bundle *next = model->bundles = FG_ZEROS(&model->arena, fg_bundle, model->bundle_count);
    FG_TRY(model->arena.status);
    for (size_t i = 0; i < model->group_count; i++) {
        model->groups[i].bundles = next;
        next += model->groups[i].bundle_count;
        FG_TRY(model->groups[i].is_idle ? FG_OK : list_rows(model, &model->groups[i], term_of));
    }
    return FG_OK;
}

static fg_status add_linear_terms(const builder *b, const uint8_t *class_of) {
    fg_ep_model *model = b->model;
    const uint32_t term_count = model->component.network->term_count;
    size_t count = 0;
    for (uint32_t term = 0; term < term_count; term++) {
        count += class_of[term] == LINEAR;
    }
    fg_ep_linear_term *next = model->linear_terms =
        FG_TAKE(&model->arena, fg_ep_linear_term, count);
    FG_TRY(model->arena.status);
    for (uint32_t term = 0; term < term_count; term++) {
        if (class_of[term] == LINEAR) {
            keep_draft(b, draft_term(b, term));
            next++->term = term;
        }
    }
    model->work += WORK_PER_TERM * (double)count;
    return FG_OK;
}

static fg_status make_groups(fg_ep_model *model, const uint8_t *class_of) {
    fg_slices slices;
    FG_TRY(fg_make_slices(&model->component, class_of, 1U << SITE | 1U << PREDICTION | 1U << IDLE,
                          &model->arena, &slices));
    model->groups = FG_ZEROS(&model->arena, fg_site_group, slices.count);
    model->group_count = slices.count;
    FG_TRY(model->arena.status);
    for (size_t i = 0; i < slices.count; i++) {
        fg_site_group *group = &model->groups[i];
        FG_TRY(fg_project(&slices.items[i], model->places, &model->arena, &group->projection));
        group->rows.size = group->projection.size;
        group->is_idle = class_of[*slices.items[i].terms] == IDLE;
        model->site_count += fg_is_predictive(group) ? 0 : fg_site_count(group);
    }
    return FG_OK;
}

static fg_status outline(fg_ep_model *model, fg_arena *scratch) {
    const fg_network *whole = model->component.network;
    fg_arena *arena = &model->arena;
    const builder b = {model, scratch, FG_TAKE(arena, uint32_t, whole->term_count + 1),
                       FG_TAKE(arena, uint32_t, whole->first_edge[whole->term_count])};
    uint32_t *sizes = FG_TAKE(arena, uint32_t, whole->node_count);
    uint8_t *class_of = FG_TAKE(arena, uint8_t, whole->term_count);
    model->places = FG_ZEROS(arena, uint32_t, whole->node_count);
    model->nodes = FG_TAKE(arena, uint32_t, whole->node_count);
    FG_TRY(arena->status);
    FG_TRY(fg_spend(model->context, 20 * fg_network_size(whole)));
    FG_TRY(find_predictions(model, scratch, class_of));
    *b.first_edge = 0;
    model->network =
        (fg_network){.sizes = sizes, .first_edge = b.first_edge, .edge_node = b.edge_node};
    for (uint32_t node = 0; node < whole->node_count; node++) {
        if (model->places[node] != FG_NOTHING) {
            model->places[node] = model->network.node_count++;
            model->nodes[model->places[node]] = node;
            sizes[model->places[node]] = whole->sizes[node];
            model->unknown_count += whole->sizes[node];
        }
    }
    FG_TRY(make_groups(model, class_of));
    FG_TRY(make_bundles(&b));
    return add_linear_terms(&b, class_of);
}

static void finish(void *object) {
    fg_ep_model *model = object;
    fg_release(model->plan);
    fg_arena_free(&model->arena);
}

fg_status fg_ep_outline(const fg_component *component, fg_ep_model **made) {
    fg_context *context = component->problem->context;
    fg_ep_model *model = *made = fg_shared_new(context, sizeof *model, finish);
    if (!model) {
        return context->error.status;
    }
    model->component = *component;
    model->context = context;
    fg_arena scratch;
    fg_arena_init(&scratch, context);
    fg_arena_init(&model->arena, context);
    const fg_status status = outline(model, &scratch);
    fg_arena_free(&scratch);
    return status;
}

fg_status fg_ep_plan(fg_ep_model *model) {
    FG_TRY(fg_sparse_analyse(model->context, &model->network, &model->plan));
    model->first_unknowns = fg_sparse_first_unknowns(model->plan);
    model->work += fg_sparse_work(model->plan) + WORK_PER_SITE * (double)model->site_count;
    return FG_OK;
}

void fg_list_unknowns(const fg_ep_model *model, const fg_bundle *bundle, uint32_t *unknowns) {
    const uint32_t *edges = model->network.first_edge + (bundle - model->bundles);
    for (uint32_t edge = edges[0]; edge < edges[1]; edge++) {
        const uint32_t *span = model->first_unknowns + model->network.edge_node[edge];
        for (uint32_t unknown = span[0]; unknown < span[1]; unknown++) {
            *unknowns++ = unknown;
        }
    }
}
