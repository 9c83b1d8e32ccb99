#include "infer/ep/model.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "infer/linear_term.h"
#include "math/dense.h"

enum { SITE, PREDICTION, LINEAR, CLASS_COUNT };
enum { BLOCK = 64, WORK_PER_TERM = 50 };

static fg_status decline(const fg_ep_model *model, uint32_t node, const char *why) {
    return FG_FAIL(&model->context->error, FG_DECLINED,
                   "expectation propagation cannot take %s, which %s",
                   fg_name_node(model->component, node).text, why);
}

/* Leaves FG_NOTHING in the places of the nodes that are not real numbers, and classes the terms. */
static fg_status find_predictions(const fg_ep_model *model, fg_arena *arena, uint8_t *class_of) {
    const fg_component *component = model->component;
    const fg_network *network = component->network;
    const uint32_t *degrees = fg_node_degrees(network, arena);
    FG_TRY(arena->status);
    for (uint32_t term = 0; term < network->term_count; term++) {
        const fg_plate *plate = fg_plate_of(component, term);
        class_of[term] = plate->form.kind == FG_FORM_LINEAR ? LINEAR : SITE;
        for (uint32_t edge = network->first_edge[term]; edge < network->first_edge[term + 1];
             edge++) {
            const uint32_t node = network->edge_node[edge];
            if (fg_state_of_node(component, node)->variable->domain == FG_REAL &&
                !fg_holds_counts(plate, fg_edge_port(component, term, edge))) {
                continue;
            }
            if (degrees[node] > 1 || plate->form.kind != FG_FORM_NONE) {
                return decline(model, node, "is neither a real number nor a prediction");
            }
            model->places[node] = FG_NOTHING;
            class_of[term] = PREDICTION;
        }
    }
    return FG_OK;
}

static fg_status make_network(fg_ep_model *model, fg_arena *arena) {
    const fg_network *whole = model->component->network;
    uint32_t *sizes = FG_TAKE(arena, uint32_t, whole->node_count);
    uint32_t *first_edge = FG_ZEROS(arena, uint32_t, whole->term_count + 1);
    uint32_t *edge_node = FG_TAKE(arena, uint32_t, whole->first_edge[whole->term_count]);
    FG_TRY(arena->status);
    uint32_t count = 0;
    for (uint32_t node = 0; node < whole->node_count; node++) {
        if (model->places[node] != FG_NOTHING) {
            model->nodes[count] = node;
            sizes[count] = whole->sizes[node];
            model->places[node] = count++;
        }
    }
    for (uint32_t term = 0, end = 0; term < whole->term_count; term++) {
        for (uint32_t edge = whole->first_edge[term]; edge < whole->first_edge[term + 1]; edge++) {
            if (model->places[whole->edge_node[edge]] != FG_NOTHING) {
                edge_node[end++] = model->places[whole->edge_node[edge]];
            }
        }
        first_edge[term + 1] = end;
        if (end == first_edge[term]) {
            return decline(model, whole->edge_node[whole->first_edge[term]],
                           "depends on no real unknown");
        }
    }
    model->network = (fg_network){.node_count = count,
                                  .term_count = whole->term_count,
                                  .sizes = sizes,
                                  .first_edge = first_edge,
                                  .edge_node = edge_node};
    return FG_OK;
}

fg_status fg_ep_outline(fg_ep_model *model, const fg_component *component, fg_arena *arena) {
    const fg_network *network = component->network;
    *model = (fg_ep_model){.component = component,
                           .context = component->problem->context,
                           .places = FG_ZEROS(arena, uint32_t, network->node_count),
                           .nodes = FG_TAKE(arena, uint32_t, network->node_count)};
    uint8_t *class_of = FG_TAKE(arena, uint8_t, network->term_count);
    fg_slices slices;
    FG_TRY(arena->status);
    FG_TRY(fg_spend(model->context, 10 * fg_network_size(network)));
    FG_TRY(find_predictions(model, arena, class_of));
    FG_TRY(make_network(model, arena));
    FG_TRY(fg_make_slices(component, class_of, 1U << SITE | 1U << PREDICTION, arena, &slices));
    model->groups = FG_ZEROS(arena, fg_site_group, slices.count);
    model->group_count = slices.count;
    FG_TRY(arena->status);
    for (size_t i = 0; i < slices.count; i++) {
        fg_site_group *group = &model->groups[i];
        FG_TRY(fg_project(&slices.items[i], model->places, arena, &group->projection));
        model->site_count += fg_is_predictive(group) ? 0 : fg_site_count(group);
    }
    return FG_OK;
}

/* Numbers */

static fg_status find_matrices(const fg_ep_model *model, const fg_site_group *group) {
    fg_arena scratch;
    fg_arena_init(&scratch, model->context);
    const fg_status status = fg_find_projections(&group->projection, model->places, group->widths,
                                                 group->matrices, &scratch);
    fg_arena_free(&scratch);
    return status;
}

static fg_status fill_group(fg_ep_model *model, fg_site_group *group, fg_arena *arena) {
    const fg_network *network = &model->network;
    const size_t size = group->projection.size;
    const size_t count = fg_site_count(group);
    const size_t length = count * fg_site_length(size);
    FG_TRY(model->rules[size].count ? FG_OK : fg_hermite_init(&model->rules[size], size, arena));
    FG_TRY(fg_spend(model->context, WORK_PER_TERM * (double)length));
    *group = (fg_site_group){group->projection,
                             &model->rules[size],
                             .matrices = FG_TAKE(arena, double *, count),
                             .widths = FG_ZEROS(arena, uint32_t, count),
                             .sites = FG_ZEROS(arena, double, length),
                             .equations = FG_ZEROS(arena, double, length),
                             .kept = FG_ZEROS(arena, double, length),
                             .proposed = FG_ZEROS(arena, double, length),
                             .aims = FG_ZEROS(arena, double, length),
                             .beliefs = FG_TAKE(arena, double, length),
                             .walls = FG_TAKE(arena, double, 2 * count)};
    FG_TRY(arena->status);
    fg_fill(2 * count, NAN, group->walls);
    for (uint32_t row = 0; row < count; row++) {
        const uint32_t term = group->projection.slice->terms[row];
        for (uint32_t edge = network->first_edge[term]; edge < network->first_edge[term + 1];
             edge++) {
            group->widths[row] += network->sizes[network->edge_node[edge]];
        }
        group->matrices[row] = FG_ZEROS(arena, double, size *(group->widths[row] + 1));
        model->terms[term] = (fg_ep_term){.group = group, .row = row};
    }
    FG_TRY(arena->status);
    return find_matrices(model, group);
}

static fg_status whiten_linear_terms(fg_ep_model *model, fg_arena *arena,
                                     fg_source_of_rows *source) {
    fg_term_noise noise = {0};
    for (uint32_t term = 0; term < model->network.term_count; term++) {
        if (fg_plate_of(model->component, term)->form.kind == FG_FORM_LINEAR) {
            FG_TRY(fg_find_term_noise(model->component, term, arena, &noise, source));
            model->terms[term] = (fg_ep_term){.hard = noise.hard, .transform = noise.transform};
            model->log_det += noise.log_det;
        }
    }
    return FG_OK;
}

static void read_site(const fg_ep_term *term, fg_equations *equations) {
    const size_t size = term->group->projection.size;
    const size_t width = term->group->widths[term->row];
    const double *matrix = term->group->matrices[term->row];
    const double *own = term->group->equations + term->row * fg_site_length(size);
    const double *root = own + size;
    equations->height = size;
    for (size_t i = 0; i < size; i++) {
        double *row = equations->matrix + i * width;
        equations->offset[i] = own[i];
        for (size_t k = i; k < size; k++) {
            equations->offset[i] -= root[i * size + k] * matrix[size * width + k];
            for (size_t j = 0; j < width; j++) {
                row[j] = (k > i ? row[j] : 0) + root[i * size + k] * matrix[k * width + j];
            }
        }
    }
}

static void read_term(void *user, uint32_t index, fg_equations *equations) {
    const fg_ep_model *model = user;
    const fg_ep_term *term = &model->terms[index];
    equations->hard = term->hard;
    equations->transform = term->transform;
    if (term->group) {
        read_site(term, equations);
    } else {
        fg_read_linear_term(model->component, index, equations);
    }
}

fg_status fg_ep_fill(fg_ep_model *model, const fg_sparse_plan *plan, fg_arena *arena) {
    fg_source_of_rows source = {.read = read_term, .user = model};
    model->first_unknowns = fg_sparse_first_unknowns(plan);
    model->terms = FG_TAKE(arena, fg_ep_term, model->network.term_count);
    FG_TRY(arena->status);
    for (size_t i = 0; i < model->group_count; i++) {
        FG_TRY(fill_group(model, &model->groups[i], arena));
        source.tallest = fg_max_size(source.tallest, model->groups[i].projection.size);
    }
    FG_TRY(whiten_linear_terms(model, arena, &source));
    return fg_sparse_new(model->context, &model->network, plan, source, arena, &model->system);
}

void fg_note_belief(const fg_ep_term *term, const double *mean, const double *cov) {
    const size_t size = term->group->projection.size;
    const size_t width = term->group->widths[term->row];
    const double *matrix = term->group->matrices[term->row];
    double *belief = term->group->beliefs + term->row * fg_site_length(size);
    fg_fill(size * size, 0, belief + size);
    for (size_t a = 0; a < size; a++) {
        belief[a] = matrix[size * width + a] + fg_dot(width, matrix + a * width, mean);
        for (size_t j = 0; j < width; j++) {
            const double cross = fg_dot(width, cov + j * width, matrix + a * width);
            for (size_t b = 0; b < size; b++) {
                belief[size + a * size + b] += cross * matrix[b * width + j];
            }
        }
    }
}

fg_status fg_tilt_group(const fg_site_group *group, const fg_tilter *tilter, bool *is_broken) {
    const size_t size = group->projection.size;
    const size_t block = BLOCK / (size * size);
    for (size_t first = 0; first < fg_site_count(group) && !*is_broken; first += block) {
        const size_t count = fg_min_size(block, fg_site_count(group) - first);
        fg_tilt tilts[BLOCK];
        for (size_t i = 0; i < count; i++) {
            const size_t at = (first + i) * fg_site_length(size);
            *is_broken |= !fg_make_tilt(size, group->beliefs + at, group->sites + at, &tilts[i]);
        }
        FG_TRY(*is_broken ? FG_OK : fg_tilt_rows(tilter, first, count, tilts));
    }
    return FG_OK;
}
