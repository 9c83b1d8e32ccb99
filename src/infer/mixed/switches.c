#include "infer/mixed/switches.h"

#include <string.h>

#include "base/memory.h"
#include "infer/discrete/dead_end.h"

static bool is_own(const fg_switches *s, uint32_t term) {
    return term < s->own_count;
}

static bool is_outer_node(const fg_switches *s, uint32_t node) {
    return node + 1 < s->network.node_count;
}

static fg_table_view table(const void *user, uint32_t term, size_t *strides) {
    const fg_switches *s = user;
    if (is_own(s, term)) {
        return fg_term_table(&s->model->component, s->terms[term], strides);
    }
    const uint32_t *edges = &s->network.first_edge[term];
    size_t stride = 1;
    for (uint32_t edge = edges[1]; edge-- > edges[0];
         stride *= s->network.sizes[s->network.edge_node[edge]]) {
        strides[edge - edges[0]] = stride;
    }
    const size_t at = s->table_at[term - s->own_count];
    return (fg_table_view){s->logs + at, s->counts + at, true};
}

static bool is_choosing(const fg_switches *s) {
    return s->draws != NULL;
}

static bool wants_counts(const void *user, uint32_t term) {
    const fg_switches *s = user;
    return is_own(s, term)
               ? s->is_final && fg_plate_of(&s->model->component, s->terms[term])->form.counts.data
               : !is_choosing(s);
}

static bool wants_node(const void *user, uint32_t node) {
    const fg_switches *s = user;
    return is_outer_node(s, node) &&
           (is_choosing(s) ||
            (s->is_final && fg_node_wanted(&s->model->component, s->nodes[node])));
}

static void give_probs(const void *user, uint32_t node, const double *probs) {
    const fg_switches *s = user;
    fg_give_probs(&s->model->component, s->nodes[node], probs);
}

static void give_draw(const void *user, uint32_t node, size_t draw, uint32_t state) {
    const fg_switches *s = user;
    s->draws[draw * s->network.node_count + node] = state;
}

/* For a further table, blames the last term of the component that touches its first node. */
static fg_status refuse(const void *user, uint32_t term, bool overflowed) {
    const fg_switches *s = user;
    const fg_component *component = &s->model->component;
    const fg_network *outer = component->network;
    const uint32_t node = s->network.edge_node[s->network.first_edge[term]];
    uint32_t blamed = is_own(s, term) ? s->terms[term] : 0;
    for (uint32_t other = 0;
         !is_own(s, term) && is_outer_node(s, node) && other < outer->term_count; other++) {
        for (uint32_t edge = outer->first_edge[other]; edge < outer->first_edge[other + 1];
             edge++) {
            blamed = outer->edge_node[edge] == s->nodes[node] ? other : blamed;
        }
    }
    return fg_refuse_dead_end(component->problem, fg_plate_of(component, blamed),
                              fg_network_term(outer, blamed).row, overflowed);
}

static fg_status list_nodes(fg_switches *s, fg_arena *arena) {
    const fg_network *outer = s->model->component.network;
    uint32_t *nodes = FG_TAKE(arena, uint32_t, outer->node_count);
    uint32_t *places = FG_TAKE(arena, uint32_t, outer->node_count);
    uint32_t *sizes = FG_TAKE(arena, uint32_t, (size_t)outer->node_count + 1);
    FG_TRY(arena->status);
    uint32_t count = 0;
    for (uint32_t node = 0; node < outer->node_count; node++) {
        places[node] = count;
        if (fg_is_switch(s->model, node)) {
            nodes[count] = node;
            sizes[count++] = outer->sizes[node];
        }
    }
    sizes[count] = 1;
    s->nodes = nodes;
    s->places = places;
    s->network = (fg_network){.node_count = count + 1, .sizes = sizes};
    return FG_OK;
}

/* Returns the table's size. One over no nodes hangs on the last node. */
static size_t add_table(fg_switches *s, fg_node_list scope, uint32_t *first_edge,
                        uint32_t *edge_node) {
    uint32_t edge = first_edge[s->network.term_count];
    size_t size = 1;
    for (uint32_t i = 0; i < scope.count; i++) {
        edge_node[edge++] = s->places[scope.nodes[i]];
        size *= s->network.sizes[s->places[scope.nodes[i]]];
    }
    if (scope.count == 0) {
        edge_node[edge++] = s->network.node_count - 1;
    }
    first_edge[++s->network.term_count] = edge;
    return size;
}

fg_status fg_switches_open(const fg_mixed *model, const fg_node_list *scopes, size_t count,
                           fg_arena *arena, fg_switches *s) {
    const fg_network *outer = model->component.network;
    *s = (fg_switches){.model = model};
    FG_TRY(list_nodes(s, arena));
    size_t edges = outer->first_edge[outer->term_count];
    for (size_t i = 0; i < count; i++) {
        edges += scopes[i].count + 1;
    }
    uint32_t *terms = FG_TAKE(arena, uint32_t, outer->term_count);
    uint32_t *first_edge = FG_ZEROS(arena, uint32_t, outer->term_count + count + 1);
    uint32_t *edge_node = FG_TAKE(arena, uint32_t, edges);
    size_t *table_at = FG_ZEROS(arena, size_t, count + 1);
    FG_TRY(arena->status);

    for (uint32_t term = 0; term < outer->term_count; term++) {
        if (fg_is_table(model, term)) {
            add_table(s, fg_nodes_of_term(outer, term), first_edge, edge_node);
            terms[s->own_count++] = term;
        }
    }
    for (size_t i = 0; i < count; i++) {
        table_at[i + 1] = table_at[i] + add_table(s, scopes[i], first_edge, edge_node);
    }
    s->terms = terms;
    s->table_at = table_at;
    s->network.first_edge = first_edge;
    s->network.edge_node = edge_node;
    s->logs = FG_ZEROS(arena, double, table_at[count]);
    s->counts = FG_TAKE(arena, double, table_at[count]);
    FG_TRY(arena->status);
    return fg_junction_analyse(model->lowered.context, &s->network, &s->analysis);
}

void fg_switches_close(fg_switches *switches) {
    fg_release(switches->analysis.plan);
    switches->analysis.plan = NULL;
}

static fg_status solve(fg_switches *s, fg_junction_task task, double *log_z) {
    static const fg_table_source source = {table,      wants_counts, wants_node,
                                           give_probs, give_draw,    refuse};
    task.network = &s->network;
    task.plan = s->analysis.plan;
    task.source = &source;
    task.user = s;
    fg_arena scratch;
    fg_arena_init(&scratch, s->model->lowered.context);
    const fg_status status = fg_junction_solve(s->model->lowered.context, &task, &scratch, log_z);
    fg_arena_free(&scratch);
    return status;
}

fg_status fg_switches_sum(fg_switches *s, bool is_final, double *log_z) {
    s->is_final = is_final;
    memset(s->counts, 0, s->table_at[s->network.term_count - s->own_count] * sizeof *s->counts);
    return solve(s, (fg_junction_task){.goal = FG_FIND_MARGINALS}, log_z);
}

fg_status fg_switches_make_room(fg_switches *s, size_t count, fg_arena *arena) {
    s->draws = FG_TAKE(arena, uint32_t, fg_multiply_sizes(count, s->network.node_count));
    return arena->status;
}

fg_status fg_switches_choose(fg_switches *s, fg_goal goal, size_t count, uint64_t seed,
                             fg_arena *arena, double *log_z) {
    FG_TRY(fg_switches_make_room(s, count, arena));
    return solve(s, (fg_junction_task){.goal = goal, .draws = count, .seed = seed}, log_z);
}

void fg_switches_note(const fg_switches *s, size_t draw, fg_node_list nodes,
                      const uint32_t *states) {
    for (uint32_t i = 0; i < nodes.count; i++) {
        s->draws[draw * s->network.node_count + s->places[nodes.nodes[i]]] = states[nodes.nodes[i]];
    }
}

void fg_switches_give(const fg_switches *s, size_t count) {
    for (size_t draw = 0; draw < count; draw++) {
        for (uint32_t node = 0; is_outer_node(s, node); node++) {
            fg_give_draw(&s->model->component, s->nodes[node], draw,
                         &(double){s->draws[draw * s->network.node_count + node]});
        }
    }
}

fg_node_list fg_all_switches(const fg_switches *s) {
    return (fg_node_list){s->nodes, s->network.node_count - 1};
}

void fg_switches_recall(const fg_switches *s, size_t draw, fg_node_list nodes, uint32_t *states) {
    for (uint32_t i = 0; i < nodes.count; i++) {
        states[nodes.nodes[i]] = s->draws[draw * s->network.node_count + s->places[nodes.nodes[i]]];
    }
}
