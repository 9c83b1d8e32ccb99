#include "infer/vmp/states.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "infer/discrete/dead_end.h"
#include "infer/discrete/junction_tree.h"
#include "math/vector.h"

enum { WORK_PER_ENTRY = 3, SHORTEST_MEAN_RUN = 16 };

typedef struct fg_state_table {
    fg_table_view view;
    uint32_t term;
    bool has_form;
    uint32_t size; /* these three: of one over a single node */
    size_t entry, stride;
} state_table;

static bool is_discrete(const fg_vmp_model *model, uint32_t node) {
    return model->nodes[node].role == FG_VMP_DISCRETE;
}

static size_t entry_of(const fg_states *s, uint32_t linked) {
    return s->model->nodes[s->nodes[linked]].index;
}

static fg_status spend_on_entries(const fg_states *s) {
    return fg_spend(s->model->context, WORK_PER_ENTRY * (double)s->model->entry_count);
}

/* Setting up */

static void add_single(fg_states *s, state_table table, uint32_t node, size_t stride) {
    table.size = s->model->component->network->sizes[node];
    table.entry = s->model->nodes[node].index;
    table.stride = stride;
    for (size_t k = 0; table.has_form && k < table.size; k++) {
        const double value = table.view.values[k * stride];
        s->base[table.entry + k] += table.view.in_logs ? value : log(value);
    }
    if (!table.has_form || table.view.counts) {
        s->singles[s->single_count++] = table;
    }
}

void fg_states_add(fg_states *s, uint32_t term, fg_table_view view, const size_t *strides) {
    const fg_network *outer = s->model->component->network;
    const state_table table = {
        view, term, fg_plate_of(s->model->component, term)->form.kind != FG_FORM_NONE, .size = 0};
    const uint32_t first = s->first_edge[s->link_count];
    uint32_t end = first;
    for (uint32_t edge = outer->first_edge[term]; edge < outer->first_edge[term + 1]; edge++) {
        if (is_discrete(s->model, outer->edge_node[edge])) {
            s->strides[end] = strides[edge - outer->first_edge[term]];
            s->edge_node[end++] = outer->edge_node[edge];
        }
    }
    if (end == first + 1) {
        add_single(s, table, s->edge_node[first], s->strides[first]);
    } else {
        s->links[s->link_count++] = table;
        s->first_edge[s->link_count] = end;
    }
}

static fg_status make_room(fg_states *s) {
    const fg_vmp_model *model = s->model;
    const fg_network *outer = model->component->network;
    size_t singles = 0;
    size_t links = 0;
    size_t edges = 0;
    for (const fg_vmp_group *g = model->groups; g < model->groups + model->group_count; g++) {
        const bool is_table = g->plate->form.kind == FG_FORM_TABLE;
        for (uint32_t term = g->first;
             (is_table || fg_is_tabular(g->conjugacy.family)) && term < g->first + g->count;
             term++) {
            const size_t degree = outer->first_edge[term + 1] - outer->first_edge[term] - !is_table;
            singles += degree == 1;
            links += degree > 1;
            edges += degree > 1 ? degree : 0;
        }
    }
    const size_t nodes = fg_min_size(edges, outer->node_count);
    s->base = FG_ZEROS(model->arena, double, model->entry_count);
    s->fields = FG_TAKE(model->arena, double, model->entry_count);
    s->probs = FG_ZEROS(model->arena, double, model->entry_count);
    s->singles = FG_TAKE(model->arena, state_table, singles);
    s->links = FG_TAKE(model->arena, state_table, links);
    s->first_edge = FG_ZEROS(model->arena, uint32_t, links + nodes + 1);
    s->edge_node = FG_TAKE(model->arena, uint32_t, edges + nodes + 1);
    s->strides = FG_TAKE(model->arena, size_t, edges + 1);
    s->nodes = FG_TAKE(model->arena, uint32_t, nodes);
    s->linked_as = FG_TAKE(model->arena, uint32_t, outer->node_count);
    return model->arena->status;
}

fg_status fg_states_init(const fg_vmp_model *model, fg_states *s) {
    *s = (fg_states){.model = model};
    FG_TRY(make_room(s));
    for (const fg_vmp_group *g = model->groups; g < model->groups + model->group_count; g++) {
        const fg_form *form = &g->plate->form;
        if (form->kind != FG_FORM_TABLE) {
            continue;
        }
        size_t *strides = FG_TAKE(model->arena, size_t, (size_t)form->port_count);
        FG_TRY(model->arena->status);
        FG_TRY(fg_spend(model->context, 30 * (double)g->count));
        for (uint32_t term = g->first; term < g->first + g->count; term++) {
            fg_states_add(s, term, fg_term_table(model->component, term, strides), strides);
        }
    }
    return FG_OK;
}

/* A link as a run of two nodes; or of none, unless it is a whole table between neighbours. */
static fg_markov_run run_of(const fg_states *s, size_t link) {
    const uint32_t *nodes = s->edge_node + s->first_edge[link];
    const size_t *strides = s->strides + s->first_edge[link];
    const bool swapped = nodes[0] > nodes[1];
    const size_t n = s->network.sizes[nodes[0]];
    const bool fits = s->first_edge[link + 1] - s->first_edge[link] == 2 &&
                      s->network.sizes[nodes[1]] == n &&
                      entry_of(s, nodes[!swapped]) == entry_of(s, nodes[swapped]) + n &&
                      strides[0] * strides[1] == n && strides[0] + strides[1] == n + 1;
    return (fg_markov_run){fits ? 2 : 0,
                           n,
                           entry_of(s, nodes[swapped]),
                           s->links[link].view,
                           strides[swapped] == 1,
                           s->links[link].term,
                           s->links[link].has_form};
}

/* Leaves no runs unless they cover all the links, and are long enough to pay. */
static fg_status find_runs(fg_states *s) {
    const size_t most = s->link_count / SHORTEST_MEAN_RUN;
    s->runs = FG_TAKE(s->model->arena, fg_markov_run, most);
    FG_TRY(s->model->arena->status);
    size_t count = 0;
    size_t end = 0; /* of the last run's entries */
    for (size_t link = 0; link < s->link_count; link++) {
        const fg_markov_run next = run_of(s, link);
        fg_markov_run *last = count > 0 ? &s->runs[count - 1] : NULL;
        if (next.length > 0 && last && next.entry + next.states == end &&
            next.is_reversed == last->is_reversed && next.link.values == last->link.values &&
            next.link.counts == last->link.counts) {
            last->length++;
        } else if (next.length > 0 && next.entry >= end && count < most) {
            s->runs[count++] = next;
        } else {
            return FG_OK;
        }
        end = next.entry + 2 * next.states;
    }
    s->run_count = count;
    return FG_OK;
}

fg_status fg_states_open(fg_states *s) {
    const fg_network *outer = s->model->component->network;
    uint32_t edges = s->first_edge[s->link_count];
    uint32_t *sizes = FG_TAKE(s->model->arena, uint32_t, fg_min_size(edges, outer->node_count));
    FG_TRY(s->model->arena->status);
    memset(s->linked_as, 0xff, outer->node_count * sizeof *s->linked_as);
    for (uint32_t edge = 0; edge < edges; edge++) {
        s->linked_as[s->edge_node[edge]] = 0;
    }
    uint32_t count = 0;
    for (uint32_t node = 0; node < outer->node_count; node++) {
        if (s->linked_as[node] != FG_VMP_NONE) {
            s->nodes[count] = node;
            sizes[count] = outer->sizes[node];
            s->linked_as[node] = count++;
        }
    }
    for (uint32_t edge = 0; edge < edges; edge++) {
        s->edge_node[edge] = s->linked_as[s->edge_node[edge]];
    }
    for (uint32_t node = 0; node < count; node++) {
        s->edge_node[edges++] = node;
        s->first_edge[s->link_count + node + 1] = edges;
    }
    s->network = (fg_network){.node_count = count,
                              .term_count = (uint32_t)s->link_count + count,
                              .sizes = sizes,
                              .first_edge = s->first_edge,
                              .edge_node = s->edge_node};
    FG_TRY(find_runs(s));
    const bool draws = s->model->component->problem->query->goal == FG_FIND_DRAWS;
    return count > 0 && (s->run_count == 0 || draws)
               ? fg_junction_analyse(s->model->context, &s->network, &s->analysis)
               : FG_OK;
}

/* The junction tree's side */

static bool wants_counts(const void *user, uint32_t term) {
    const fg_states *s = user;
    return term < s->link_count && s->links[term].view.counts && !s->draws &&
           (s->gives || !s->links[term].has_form);
}

static fg_table_view table(const void *user, uint32_t term, size_t *strides) {
    const fg_states *s = user;
    if (term >= s->link_count) {
        *strides = 1;
        return (fg_table_view){s->fields + entry_of(s, term - (uint32_t)s->link_count), NULL, true};
    }
    for (uint32_t edge = s->first_edge[term]; edge < s->first_edge[term + 1]; edge++) {
        *strides++ = s->strides[edge];
    }
    fg_table_view view = s->links[term].view;
    view.counts = wants_counts(s, term) ? view.counts : NULL;
    return view;
}

static bool wants_node(const void *user, uint32_t node) {
    (void)user;
    (void)node;
    return true;
}

static void give_probs(const void *user, uint32_t node, const double *probs) {
    const fg_states *s = user;
    memcpy(s->probs + entry_of(s, node), probs, s->network.sizes[node] * sizeof *probs);
}

static void give_draw(const void *user, uint32_t node, size_t draw, uint32_t state) {
    const fg_states *s = user;
    s->draws[draw * s->network.node_count + node] = state;
}

/* Blames the first term that touches the node. */
static fg_status refuse_node(const fg_states *s, uint32_t node, bool overflowed) {
    const fg_component *component = s->model->component;
    const fg_network *outer = component->network;
    uint32_t term = 0;
    for (uint32_t edge = 0; outer->edge_node[edge] != node;) {
        term += ++edge == outer->first_edge[term + 1];
    }
    return fg_refuse_dead_end(component->problem, fg_plate_of(component, term),
                              fg_network_term(outer, term).row, overflowed);
}

static fg_status refuse(const void *user, uint32_t term, bool overflowed) {
    const fg_states *s = user;
    return refuse_node(s, s->nodes[s->edge_node[s->first_edge[term]]], overflowed);
}

static fg_status solve_tree(const fg_states *s, fg_junction_task task, double *log_z) {
    static const fg_table_source source = {table,      wants_counts, wants_node,
                                           give_probs, give_draw,    refuse};
    *log_z = 0;
    if (s->link_count == 0) {
        return FG_OK;
    }
    task.network = &s->network;
    task.plan = s->analysis.plan;
    task.source = &source;
    task.user = s;
    fg_arena scratch;
    fg_arena_init(&scratch, s->model->context);
    const fg_status status = fg_junction_solve(s->model->context, &task, &scratch, log_z);
    fg_arena_free(&scratch);
    return status;
}

/* Updating */

static fg_status sum_linked(const fg_states *s, double *log_z) {
    *log_z = 0;
    for (size_t i = 0; i < s->run_count; i++) {
        fg_markov_run run = s->runs[i];
        run.link.counts = s->gives || !run.has_form ? run.link.counts : NULL;
        FG_TRY(fg_solve_run(s->model->component, &run, s->fields, s->probs, log_z));
    }
    return s->run_count > 0 ? FG_OK
                            : solve_tree(s, (fg_junction_task){.goal = FG_FIND_MARGINALS}, log_z);
}

fg_status fg_states_reset(const fg_states *s) {
    FG_TRY(spend_on_entries(s));
    memcpy(s->fields, s->base, s->model->entry_count * sizeof *s->fields);
    for (const state_table *t = s->singles; t < s->singles + s->single_count; t++) {
        for (size_t k = 0; !t->has_form && k < t->size; k++) {
            s->fields[t->entry + k] += t->view.values[k * t->stride];
        }
    }
    return FG_OK;
}

/* Shifts each field to a largest entry of zero, and adds the shifts to *log_z. */
static fg_status level_fields(const fg_states *s, long double *log_z) {
    const fg_network *outer = s->model->component->network;
    for (uint32_t node = 0; node < outer->node_count; node++) {
        if (!is_discrete(s->model, node)) {
            continue;
        }
        double *field = s->fields + s->model->nodes[node].index;
        double largest = -INFINITY;
        for (size_t k = 0; k < outer->sizes[node]; k++) {
            largest = field[k] > largest ? field[k] : largest;
        }
        FG_TRY(isfinite(largest) ? FG_OK : refuse_node(s, node, largest > 0));
        for (size_t k = 0; k < outer->sizes[node]; k++) {
            field[k] -= largest;
        }
        *log_z += largest;
    }
    return FG_OK;
}

static void solve_lone_nodes(const fg_states *s, long double *log_z) {
    const fg_vmp_model *model = s->model;
    const fg_network *outer = model->component->network;
    fg_exp_all(model->context->isa, model->entry_count, s->fields, 0, s->probs);
    double product = 1; /* of the totals, whose logarithms are taken many at a time */
    for (uint32_t node = 0; node < outer->node_count; node++) {
        if (!is_discrete(model, node) || s->linked_as[node] != FG_VMP_NONE) {
            continue;
        }
        double *probs = s->probs + model->nodes[node].index;
        double total = 0;
        for (size_t k = 0; k < outer->sizes[node]; k++) {
            total += probs[k];
        }
        const double scale = 1 / total;
        for (size_t k = 0; k < outer->sizes[node]; k++) {
            probs[k] *= scale;
        }
        product *= total;
        if (product > 0x1p500) {
            *log_z += log(product);
            product = 1;
        }
    }
    *log_z += log(product);
}

fg_status fg_states_update(fg_states *s, bool gives) {
    const fg_component *component = s->model->component;
    long double log_z = 0;
    double of_linked;
    s->gives = gives;
    FG_TRY(spend_on_entries(s));
    FG_TRY(level_fields(s, &log_z));
    solve_lone_nodes(s, &log_z);
    FG_TRY(sum_linked(s, &of_linked));
    s->log_z = (double)(log_z + of_linked);
    for (const state_table *t = s->singles; t < s->singles + s->single_count; t++) {
        for (size_t k = 0; t->view.counts && (gives || !t->has_form) && k < t->size; k++) {
            t->view.counts[k * t->stride] += s->probs[t->entry + k];
        }
    }
    for (uint32_t node = 0; gives && node < component->network->node_count; node++) {
        if (is_discrete(s->model, node)) {
            fg_give_probs(component, node, s->probs + s->model->nodes[node].index);
        }
    }
    return FG_OK;
}

fg_status fg_states_draw(fg_states *s, size_t count, uint64_t seed) {
    s->draws = FG_TAKE(s->model->arena, uint32_t, fg_multiply_sizes(count, s->network.node_count));
    FG_TRY(s->model->arena->status);
    double log_z;
    return solve_tree(s, (fg_junction_task){.goal = FG_FIND_DRAWS, .draws = count, .seed = seed},
                      &log_z);
}

size_t fg_states_drawn(const fg_states *s, size_t draw, uint32_t node, fg_random *random) {
    return s->linked_as[node] != FG_VMP_NONE
               ? s->draws[draw * s->network.node_count + s->linked_as[node]]
               : fg_random_outcome(random, s->model->component->network->sizes[node],
                                   s->probs + s->model->nodes[node].index, 1, false);
}
