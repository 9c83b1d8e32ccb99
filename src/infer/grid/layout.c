/* Every small variable that stands in the way of a form starts on the grid. Then each is taken off
 * again if the forms survive that, the largest and least connected first. For a nested grid,
 * only the hyperparameters start on it, and some factors are left without a form. */
#include "infer/grid/layout.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "infer/grid/repeats.h"
#include "infer/grid/space.h"
#include "infer/lower.h"

enum {
    WORK_PER_POINT = 100,
    WORK_PER_ROW = 12,
    WORK_PER_PROBE = 500,
    MUCH_DATA = 100,     /* rows for each unknown */
    MOST_PAIRS = 1 << 26 /* of a candidate and a slice */
};

/* The nodes of one variable, which go on the grid together. */
typedef struct {
    uint32_t first, end;
    size_t coordinates, degree;
} candidate;

typedef struct {
    fg_grid_layout *layout;
    fg_context *context;
    const uint32_t *degrees;
    fg_arena *arena;
    bool is_sampled;
} chooser;

static int most_coordinates(const chooser *c) {
    return c->is_sampled ? FG_MOST_SAMPLED : FG_MOST_AXES;
}

static fg_status decline(const chooser *c, uint32_t node) {
    return FG_FAIL(&c->context->error, FG_DECLINED,
                   "%s takes at most %d unknown numbers that are neither discrete nor linear and "
                   "Gaussian, and has no room for %s",
                   c->is_sampled ? "sampling" : "the grid", most_coordinates(c),
                   fg_name_node(c->layout->component, node).text);
}

static void set_places(const chooser *c, const candidate *variable, uint32_t place) {
    for (uint32_t node = variable->first; node < variable->end; node++) {
        c->layout->places[node] = place;
    }
}

/* Whether the type can itself give all that is asked of the nodes. Of a mixture over the form's
 * ports, it gives only two moments. */
static bool may_integrate(const chooser *c, const fg_factor *factor, const fg_form *form,
                          const fg_wiring *wiring) {
    const fg_component *component = c->layout->component;
    const fg_query *query = component->problem->query;
    const bool counts = fg_counts_outcomes(factor) && form->port_count == 0;
    bool may = (query->goal != FG_FIND_BEST || counts) &&
               (wiring->rows > 1 || c->degrees[wiring->any] == 1);
    const bool answers = query->goal == FG_FIND_DRAWS ? factor->type->draw && form->port_count == 0
                                                      : query->quantile_count == 0 || counts;
    for (size_t row = 0; row < wiring->rows && may; row++) {
        const uint32_t node = wiring->nodes[row];
        may = node == FG_NOTHING ||
              (c->degrees[node] == 1 && (answers || !fg_node_wanted(component, node)));
    }
    return may;
}

/* A node off the grid that an exact solver could not take in this slice, or FG_NOTHING. */
static fg_status find_obstacle(const chooser *c, const fg_slice *slice, uint32_t *obstacle) {
    const fg_factor *factor = slice->plate.batch.factor;
    fg_form form;
    FG_TRY(fg_spend(c->context, WORK_PER_PROBE));
    FG_TRY(fg_probe_slice(slice, c->layout->places, c->arena, &form));
    *obstacle = FG_NOTHING;
    for (int i = 0; i < factor->argument_count; i++) {
        const fg_wiring *wiring = &slice->wirings[i];
        if (!wiring->nodes || fg_is_fixed(wiring, c->layout->places)) {
            continue;
        }
        const fg_domain domain = fg_state_of_node(slice->component, wiring->any)->variable->domain;
        const bool fits = form.integrated == i + 1 ? may_integrate(c, factor, &form, wiring)
                          : form.kind == FG_FORM_LINEAR
                              ? domain == FG_REAL && wiring->span == 1
                              : form.kind == FG_FORM_TABLE && domain == FG_DISCRETE;
        if (!fits && (*obstacle == FG_NOTHING || domain != FG_DISCRETE)) {
            *obstacle = wiring->any;
        }
    }
    return FG_OK;
}

static bool holds(const fg_wiring *wiring, const candidate *variable) {
    return wiring->nodes && wiring->any >= variable->first && wiring->any < variable->end;
}

static bool touches(const fg_slice *slice, const candidate *variable) {
    for (int i = 0; i < slice->plate.batch.factor->argument_count; i++) {
        if (holds(&slice->wirings[i], variable)) {
            return true;
        }
    }
    return false;
}

/* Among the slices that touch the variable, or all if that is NULL. */
static fg_status find_any_obstacle(const chooser *c, const candidate *variable,
                                   uint32_t *obstacle) {
    const fg_slices *slices = &c->layout->slices;
    *obstacle = FG_NOTHING;
    FG_TRY(fg_spend(c->context, 5 * (double)slices->count));
    for (size_t i = 0; i < slices->count && *obstacle == FG_NOTHING; i++) {
        if (!variable || touches(&slices->items[i], variable)) {
            FG_TRY(find_obstacle(c, &slices->items[i], obstacle));
        }
    }
    return FG_OK;
}

static bool has_open_counts(const fg_plate *plate) {
    bool has = false;
    for (int port = 0; port < plate->form.port_count; port++) {
        has |= fg_holds_counts(plate, (uint32_t)port);
    }
    return has;
}

static void mark_counts_of(const chooser *c, uint32_t term) {
    const fg_component *component = c->layout->component;
    const fg_network *network = component->network;
    for (uint32_t edge = network->first_edge[term]; edge < network->first_edge[term + 1]; edge++) {
        if (fg_holds_counts(fg_plate_of(component, term), fg_edge_port(component, term, edge))) {
            c->layout->places[network->edge_node[edge]] = FG_NOTHING;
            c->layout->is_count[network->edge_node[edge]] = true;
        }
    }
}

/* A count can have no place on the grid. */
static void mark_counts(const chooser *c) {
    const fg_network *network = c->layout->component->network;
    for (uint32_t first = 0, end; first < network->term_count; first = end) {
        end = fg_end_of_plate(network, first);
        const bool has_counts = has_open_counts(fg_plate_of(c->layout->component, first));
        for (uint32_t term = first; has_counts && term < end; term++) {
            mark_counts_of(c, term);
        }
    }
}

static size_t list_candidates(const chooser *c, candidate *candidates) {
    const fg_component *component = c->layout->component;
    const fg_network *network = component->network;
    size_t count = 0;
    for (candidate next = {0}; next.first < network->node_count;
         next = (candidate){.first = next.end, .end = next.end}) {
        for (; next.end < network->node_count && fg_network_node(network, next.end).variable ==
                                                     fg_network_node(network, next.first).variable;
             next.end++) {
            next.coordinates += c->layout->places[next.end] == FG_NOTHING
                                    ? FG_MOST_SAMPLED + 1
                                    : fg_coordinate_count(component, next.end);
            next.degree += c->degrees[next.end];
        }
        const bool is_small = next.coordinates <= (size_t)most_coordinates(c);
        set_places(c, &next, is_small ? 0 : FG_NOTHING);
        candidates[count] = next;
        count += is_small;
    }
    return count;
}

/* Whether an argument sets how a factor ties other unknowns together or spreads them: it is noise
 * or a coefficient, or a parameter of a prior. In a formula with a long array, so is a positive
 * number, and any number if fixing it leaves the factor linear. */
static bool is_hyperparameter(const fg_slice *slice, int index, bool turns_linear) {
    const fg_factor *factor = slice->plate.batch.factor;
    const fg_argument *argument = &factor->arguments[index];
    const bool may_tie = argument->in_formula && (argument->domain == FG_POSITIVE || turns_linear);
    bool is = factor->type->channels[argument->channel].direction == FG_ABSORBING ||
              (factor->type->support && argument->channel > 0);
    for (int i = 0; may_tie && i < factor->argument_count; i++) {
        is |= factor->arguments[i].in_formula && slice->wirings[i].rows > 1 &&
              slice->wirings[i].nodes && i != index;
    }
    return is && slice->plate.form.kind == FG_FORM_NONE;
}

/* Marks the node that stands for each such argument's wiring. */
static fg_status mark_hyperparameters(const chooser *c, const fg_slice *slice, bool *is_marked) {
    fg_form form;
    FG_TRY(fg_spend(c->context, WORK_PER_PROBE));
    FG_TRY(fg_probe_slice(slice, c->layout->places, c->arena, &form));
    for (int i = 0; i < slice->plate.batch.factor->argument_count; i++) {
        const fg_wiring *wiring = &slice->wirings[i];
        if (wiring->nodes &&
            is_hyperparameter(slice, i, form.kind == FG_FORM_LINEAR && wiring->rows == 1)) {
            is_marked[wiring->any] = true;
        }
    }
    return FG_OK;
}

/* Takes the other candidates off the grid and the list. */
static fg_status keep_hyperparameters(const chooser *c, candidate *candidates, size_t *count) {
    const fg_slices *slices = &c->layout->slices;
    bool *is_marked = FG_ZEROS(c->arena, bool, c->layout->component->network->node_count);
    FG_TRY(c->arena->status);
    for (const candidate *variable = candidates; variable < candidates + *count; variable++) {
        const bool is_real_array =
            variable->end - variable->first > 1 &&
            fg_state_of_node(c->layout->component, variable->first)->variable->domain == FG_REAL;
        set_places(c, variable, is_real_array ? FG_NOTHING : 0); /* for the probes */
    }
    for (size_t i = 0; i < slices->count; i++) {
        FG_TRY(mark_hyperparameters(c, &slices->items[i], is_marked));
    }
    size_t kept = 0;
    for (const candidate *variable = candidates; variable < candidates + *count; variable++) {
        const bool is = memchr(is_marked + variable->first, true, variable->end - variable->first);
        set_places(c, variable, is ? 0 : FG_NOTHING);
        candidates[kept] = *variable;
        kept += is;
    }
    *count = kept;
    return FG_OK;
}

static int compare_candidates(const void *first, const void *second) {
    const candidate *a = first;
    const candidate *b = second;
    if (a->coordinates != b->coordinates) {
        return a->coordinates > b->coordinates ? -1 : 1;
    }
    return a->degree != b->degree ? (a->degree < b->degree ? -1 : 1) : a->first > b->first ? -1 : 1;
}

static fg_status choose_nodes(const chooser *c) {
    fg_grid_layout *layout = c->layout;
    candidate *candidates = FG_TAKE(c->arena, candidate, layout->component->network->node_count);
    FG_TRY(c->arena->status);
    mark_counts(c);
    size_t count = list_candidates(c, candidates);
    uint32_t obstacle = count * layout->slices.count < MOST_PAIRS ? FG_NOTHING : 0;
    if (obstacle == FG_NOTHING && layout->is_nested) {
        FG_TRY(keep_hyperparameters(c, candidates, &count));
    } else if (obstacle == FG_NOTHING) {
        FG_TRY(find_any_obstacle(c, NULL, &obstacle));
    }
    if (obstacle != FG_NOTHING) {
        return decline(c, obstacle);
    }
    qsort(candidates, count, sizeof *candidates, compare_candidates);
    for (const candidate *variable = candidates; variable < candidates + count; variable++) {
        set_places(c, variable, FG_NOTHING);
        FG_TRY(find_any_obstacle(c, variable, &obstacle));
        if (obstacle != FG_NOTHING) {
            set_places(c, variable, 0);
            layout->dimension += (int)variable->coordinates;
        }
        if (layout->dimension > most_coordinates(c)) {
            return decline(c, variable->first);
        }
    }
    return layout->is_nested && layout->dimension == 0
               ? FG_FAIL(&c->context->error, FG_DECLINED, "there are no hyperparameters")
               : FG_OK;
}

/* Relays may have joined an argument's rows to several variables. */
static fg_status check_wirings(const chooser *c, const fg_slice *slice) {
    const uint32_t *places = c->layout->places;
    for (int i = 0; i < slice->plate.batch.factor->argument_count; i++) {
        const fg_wiring *wiring = &slice->wirings[i];
        for (size_t at = 0; wiring->nodes && at < wiring->rows * wiring->span; at++) {
            const uint32_t node = wiring->nodes[at];
            if (node != FG_NOTHING && (places[node] != FG_NOTHING) != fg_is_fixed(wiring, places)) {
                return decline(c, node);
            }
        }
    }
    return FG_OK;
}

/* The node over which the row sums to one, if nothing else touches it; or FG_NOTHING. */
static uint32_t leaf_of(const chooser *c, const fg_slice *slice, int argument, size_t row) {
    const uint32_t node = argument < 0 ? FG_NOTHING : fg_wired_node(&slice->wirings[argument], row);
    if (node == FG_NOTHING || c->degrees[node] > 1 || c->layout->places[node] != FG_NOTHING) {
        return FG_NOTHING;
    }
    const fg_variable *variable = fg_state_of_node(slice->component, node)->variable;
    bool is_leaf = variable->states > 0 || slice->component->network->sizes[node] == variable->size;
    for (int i = 0; i < slice->plate.batch.factor->argument_count; i++) {
        is_leaf &= i == argument || fg_wired_node(&slice->wirings[i], row) != node;
    }
    return is_leaf ? node : FG_NOTHING;
}

static size_t count_off_grid(const fg_grid_layout *layout, uint32_t term) {
    const fg_network *network = layout->component->network;
    size_t count = 0;
    for (uint32_t edge = network->first_edge[term]; edge < network->first_edge[term + 1]; edge++) {
        count += layout->places[network->edge_node[edge]] == FG_NOTHING;
    }
    return count;
}

static fg_status classify(const chooser *c, const fg_slice *slice) {
    fg_grid_layout *layout = c->layout;
    const fg_query *query = layout->component->problem->query;
    fg_form form;
    FG_TRY(fg_probe_slice(slice, layout->places, c->arena, &form));
    const int normalised = query->goal == FG_FIND_BEST ? -1 : fg_normalised_argument(&form);
    const bool may_forecast = form.kind == FG_FORM_TABLE && form.port_count == 1 &&
                              form.child == 0 && fg_draw_count(query) == 0 &&
                              !layout->has_accounts && !c->is_sampled;
    const bool is_all_wanted = !fg_may_prune(query) || fg_wants_adjoints(&slice->whole->form);
    for (size_t row = 0; row < slice->plate.batch.count; row++) {
        const uint32_t term = slice->terms[row];
        const uint32_t leaf = leaf_of(c, slice, normalised, row);
        const size_t off_grid = count_off_grid(layout, term);
        fg_term_class class = off_grid > 0 ? FG_TERM_COUPLED : FG_TERM_DIRECT;
        if (leaf != FG_NOTHING) {
            class = !is_all_wanted && !fg_node_wanted(layout->component, leaf) ? FG_TERM_IDLE
                    : may_forecast && off_grid == 1                            ? FG_TERM_FORECAST
                                                                               : FG_TERM_PREDICTIVE;
            layout->is_forecast[leaf] = class == FG_TERM_FORECAST;
        }
        layout->class_of[term] = (uint8_t) class;
        layout->class_sizes[class]++;
    }
    return FG_OK;
}

/* As such a spread shrinks, the density in the grid's coordinates narrows and rises without end. */
static size_t measure_funnel(const fg_grid_layout *layout, const fg_slice *slice) {
    const fg_factor *factor = slice->plate.batch.factor;
    for (int i = 1; i < factor->argument_count && fg_is_fixed(slice->wirings, layout->places);
         i++) {
        if (fg_is_fixed(&slice->wirings[i], layout->places) && is_hyperparameter(slice, i, false)) {
            return slice->wirings->rows * factor->arguments->size;
        }
    }
    return 0;
}

static void number_places(fg_grid_layout *layout) {
    const fg_component *component = layout->component;
    for (uint32_t node = 0, place = 0; node < component->network->node_count; node++) {
        if (layout->places[node] != FG_NOTHING) {
            layout->nodes[layout->node_count++] = node;
            layout->places[node] = place;
            place += (uint32_t)fg_state_of_node(component, node)->variable->size;
        }
    }
}

static double count_siblings(fg_slices slices) {
    double fewest = INFINITY;
    for (const fg_slice *slice = slices.items; slice < slices.items + slices.count; slice++) {
        fewest = fmin(fewest, (double)slice->whole->batch.count / (double)slice->plate.batch.count);
    }
    return fewest;
}

fg_status fg_outline_grid(const fg_component *component, fg_grid_choice choice, fg_arena *arena,
                          fg_grid_layout *layout) {
    const fg_network *network = component->network;
    const fg_query *query = component->problem->query;
    *layout = (fg_grid_layout){.component = component,
                               .places = FG_ZEROS(arena, uint32_t, network->node_count),
                               .nodes = FG_TAKE(arena, uint32_t, FG_MOST_SAMPLED),
                               .is_nested = choice.is_nested,
                               .has_accounts = query->parts || query->gradient,
                               .class_of = FG_TAKE(arena, uint8_t, network->term_count),
                               .copies = FG_ZEROS(arena, uint32_t, network->term_count),
                               .is_count = FG_ZEROS(arena, bool, network->node_count),
                               .is_forecast = FG_ZEROS(arena, bool, network->node_count)};
    const chooser c = {layout, component->problem->context, fg_node_degrees(network, arena), arena,
                       choice.is_sampled};
    FG_TRY(arena->status);
    FG_TRY(fg_make_slices(component, NULL, 1, arena, &layout->slices));
    FG_TRY(choose_nodes(&c));
    number_places(layout);
    layout->siblings = count_siblings(layout->slices);
    const fg_slice *end = layout->slices.items + layout->slices.count;
    for (const fg_slice *slice = layout->slices.items; slice < end; slice++) {
        FG_TRY(check_wirings(&c, slice));
        layout->has_accounts |= fg_wants_adjoints(&slice->whole->form);
        layout->funnel =
            layout->is_nested ? 0 : fg_max_size(layout->funnel, measure_funnel(layout, slice));
    }
    for (const fg_slice *slice = layout->slices.items; slice < end; slice++) {
        FG_TRY(classify(&c, slice));
    }
    return FG_OK;
}

fg_status fg_lay_out_grid(const fg_component *component, fg_grid_choice choice, fg_arena *arena,
                          fg_grid_layout *layout) {
    FG_TRY(fg_outline_grid(component, choice, arena, layout));
    return fg_find_repeats(layout, arena);
}

/* The joint mode of a hierarchy is off by a share of each group's spread, which is the more
 * standard deviations the more groups there are. */
bool fg_has_much_data(const fg_grid_layout *layout) {
    const size_t *terms = layout->class_sizes;
    const fg_network *network = layout->component->network;
    const size_t leaves = terms[FG_TERM_PREDICTIVE] + terms[FG_TERM_FORECAST] + terms[FG_TERM_IDLE];
    uint32_t widest = 0;
    for (uint32_t node = 0; node < network->node_count; node++) {
        const bool is_real = fg_state_of_node(layout->component, node)->variable->domain == FG_REAL;
        widest = is_real && network->sizes[node] > widest ? network->sizes[node] : widest;
    }
    const double nodes = fmax((double)(network->node_count - leaves), layout->dimension);
    const double groups = layout->is_nested ? sqrt(nodes) : 1;
    return (double)(network->term_count - leaves) >= MUCH_DATA * fmax(nodes * groups, widest);
}

double fg_work_per_point(const fg_grid_layout *layout) {
    return WORK_PER_POINT + WORK_PER_ROW * (double)layout->class_sizes[FG_TERM_DIRECT];
}
