#include "infer/grid/parts.h"

#include "base/memory.h"
#include "infer/lower.h"

enum {
    WORK_PER_ROW = 100,
    WORK_PER_PART = 5000,
    WORK_PER_NESTED_SOLVE = 300000,
    WORK_PER_NESTED_EDGE = 600
};

/* For a network without a form, the most accurate first. */
static const fg_solver *const inner_solvers[] = {&fg_conjugate_solver, &fg_ep_solver,
                                                 &fg_laplace_solver};

/* A network being filled in. */
typedef struct {
    fg_network *network;
    fg_node *nodes;
    fg_term *terms;
    uint32_t *sizes, *first_edge, *edge_node, *edge_port;
    uint32_t *renamed; /* by node of the component: whether it is here, and then its number */
} builder;

static fg_status start_network(const fg_network *outer, fg_arena *arena, fg_network *network,
                               builder *b) {
    const size_t edges = outer->first_edge[outer->term_count];
    *b = (builder){network,
                   FG_TAKE(arena, fg_node, outer->node_count),
                   FG_TAKE(arena, fg_term, outer->term_count),
                   FG_TAKE(arena, uint32_t, outer->node_count),
                   FG_ZEROS(arena, uint32_t, outer->term_count + 1),
                   FG_TAKE(arena, uint32_t, edges),
                   FG_TAKE(arena, uint32_t, edges),
                   FG_ZEROS(arena, uint32_t, outer->node_count)};
    *network = (fg_network){0,
                            0,
                            fg_listed_pairs(b->nodes),
                            b->sizes,
                            fg_listed_pairs(b->terms),
                            b->first_edge,
                            b->edge_node,
                            b->edge_port};
    return arena->status;
}

/* False if the row has no unknown port. */
static bool add_term(const builder *b, const fg_slice *slice, const fg_form *form, fg_term term) {
    const uint32_t first = b->first_edge[b->network->term_count];
    uint32_t end = first;
    for (int port = 0; port < form->port_count; port++) {
        const fg_wiring *wiring = &slice->wirings[form->ports[port].argument];
        const uint32_t node = wiring->fixed ? FG_NOTHING : fg_wired_node(wiring, term.row);
        if (node == FG_NOTHING) {
            continue;
        }
        b->renamed[node] = true;
        uint32_t edge = first;
        while (edge < end && b->edge_node[edge] != node) {
            edge++;
        }
        if (edge == end) {
            b->edge_node[end] = node;
            b->edge_port[end++] = (uint32_t)port;
        }
    }
    if (end > first) {
        b->terms[b->network->term_count++] = term;
        b->first_edge[b->network->term_count] = end;
    }
    return end > first;
}

/* Nodes keep the order that they have in the component, which solvers rely on. */
static void number_nodes(const builder *b, const fg_network *outer) {
    fg_network *network = b->network;
    for (uint32_t node = 0; node < outer->node_count; node++) {
        if (b->renamed[node]) {
            b->nodes[network->node_count] = fg_network_node(outer, node);
            b->sizes[network->node_count] = outer->sizes[node];
            b->renamed[node] = network->node_count++;
        }
    }
    for (uint32_t edge = 0; edge < b->first_edge[network->term_count]; edge++) {
        b->edge_node[edge] = b->renamed[b->edge_node[edge]];
    }
}

static fg_status try_solver(fg_remainder *r, const fg_solver *solver, fg_remainder_part *part) {
    fg_analysis analysis = {0};
    const fg_status status = fg_method_for(solver, r->query.goal)
                                 ? fg_analyse(solver, &part->component, &analysis)
                                 : FG_DECLINED;
    if (status != FG_OK) {
        fg_release(analysis.plan);
        return status;
    }
    part->solver = solver;
    part->plan = analysis.plan;
    r->work += WORK_PER_PART + analysis.work;
    return FG_OK;
}

/* Under a nested grid, all rows are in the part of kind FG_FORM_NONE. */
static fg_status make_part(fg_remainder *r, fg_form_kind kind) {
    fg_remainder_part *part = &r->parts[kind];
    builder b;
    FG_TRY(start_network(r->layout->component->network, r->arena, &part->network, &b));
    for (uint32_t i = 0; i < r->slices.count; i++) {
        const fg_slice *slice = &r->slices.items[i];
        const fg_form *form = &r->problem.plates[i].form;
        for (uint32_t row = 0;
             (form->kind == kind || kind == FG_FORM_NONE) && row < slice->plate.batch.count;
             row++) {
            r->has_edges[slice->terms[row]] = add_term(&b, slice, form, (fg_term){i, row});
        }
    }
    number_nodes(&b, r->layout->component->network);
    part->component = (fg_component){&r->problem, kind, NULL, &part->network};
    r->work += WORK_PER_ROW * (double)part->network.term_count;
    return part->network.term_count > 0 && kind != FG_FORM_NONE
               ? try_solver(r, fg_exact_solver_for(kind), part)
               : FG_OK;
}

/* The inner solvers take discrete nodes only as predictions. */
static fg_status make_nested_part(fg_remainder *r) {
    const fg_remainder_part *part = &r->parts[FG_FORM_NONE];
    FG_TRY(make_part(r, FG_FORM_NONE));
    r->work += WORK_PER_NESTED_SOLVE + WORK_PER_NESTED_EDGE * fg_network_size(&part->network);
    const uint32_t *degrees = fg_node_degrees(&part->network, r->arena);
    FG_TRY(r->arena->status);
    for (uint32_t node = 0; node < part->network.node_count; node++) {
        if (degrees[node] > 1 &&
            fg_state_of_node(&part->component, node)->variable->domain == FG_DISCRETE) {
            return FG_FAIL(&r->problem.context->error, FG_DECLINED,
                           "a nested grid cannot take %s, which is discrete",
                           fg_name_node(&part->component, node).text);
        }
    }
    return FG_OK;
}

fg_status fg_make_parts(fg_remainder *r) {
    r->has_parts = true;
    if (r->layout->is_nested) {
        return make_nested_part(r);
    }
    FG_TRY(make_part(r, FG_FORM_TABLE));
    return make_part(r, FG_FORM_LINEAR);
}

/* The chains' solvers take a variable whole, and so every plate around it. */
static fg_status find_chain(fg_remainder *r) {
    const fg_component *outer = r->layout->component;
    fg_uses uses;
    FG_TRY(fg_find_uses(&r->problem, &uses));
    for (size_t id = 0; id < r->problem.state_count && !r->chain.state; id++) {
        const fg_variable *variable = r->problem.states[id].variable;
        const uint32_t node = variable->count < FG_SHORTEST_CHAIN
                                  ? FG_NOTHING
                                  : fg_node_of_element(outer, (fg_node){(uint32_t)id, 0});
        size_t plates = 0;
        for (uint32_t use = uses.first[id]; use < uses.first[id + 1]; use++) {
            plates += use == uses.first[id] || uses.plates[use] != uses.plates[use - 1];
        }
        if (node != FG_NOTHING && plates == r->slices.count &&
            fg_node_of_element(outer, (fg_node){(uint32_t)id, (uint32_t)variable->count - 1}) ==
                node + variable->count - 1) {
            FG_TRY(fg_find_chain(&r->problem, &uses, id, &r->chain));
        }
    }
    if (!r->chain.state) {
        return FG_DECLINED;
    }
    const bool is_discrete = r->chain.state->variable->domain == FG_DISCRETE;
    r->along_chain.component =
        (fg_component){&r->problem, is_discrete ? FG_FORM_TABLE : FG_FORM_LINEAR, &r->chain, NULL};
    return try_solver(r, is_discrete ? &fg_hmm_solver : &fg_kalman_solver, &r->along_chain);
}

fg_status fg_make_chain_part(fg_remainder *r) {
    r->problem.arena = r->arena; /* for the chain's pieces, which must last */
    const fg_status status = find_chain(r);
    r->problem.arena = &r->scratch;
    return status;
}

fg_status fg_analyse_nested_part(fg_remainder *r) {
    fg_remainder_part *part = &r->parts[FG_FORM_NONE];
    fg_release(part->plan);
    part->plan = NULL;
    if (part->solver) {
        return try_solver(r, part->solver, part);
    }
    fg_status status = FG_DECLINED;
    for (size_t i = 0; i < FG_LENGTH(inner_solvers) && status == FG_DECLINED; i++) {
        status = try_solver(r, inner_solvers[i], part);
    }
    if (part->solver == &fg_laplace_solver) { /* whose residual is a square, over the misfit */
        r->query.sweeps.tolerance = fg_query_default().sweeps.tolerance;
    }
    return status;
}
