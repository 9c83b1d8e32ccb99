/* Cutting a network into parts, in linear time, keeping the order of nodes and terms. */
#include "base/sets.h"
#include "infer/lower.h"

/* A part being filled in. */
typedef struct {
    fg_pairs node_list, term_list;
    fg_pair_writer nodes, terms;
    uint32_t *sizes, *first_edge, *edge_node, *edge_port;
    uint32_t node_count, term_count, edge_count;
} filling;

static uint32_t part_of_term(const fg_network *network, const uint32_t *part_of, uint32_t term) {
    uint32_t part = 0;
    for (uint32_t edge = network->first_edge[term];
         edge < network->first_edge[term + 1] && part != FG_DROPPED; edge++) {
        part = part_of[network->edge_node[edge]];
    }
    return part;
}

static fg_status size_parts(fg_arena *arena, const fg_network *network, const uint32_t *part_of,
                            filling *parts, size_t count) {
    for (uint32_t node = 0; node < network->node_count; node++) {
        if (part_of[node] != FG_DROPPED) {
            parts[part_of[node]].node_count++;
        }
    }
    for (uint32_t term = 0; term < network->term_count; term++) {
        const uint32_t part = part_of_term(network, part_of, term);
        if (part != FG_DROPPED) {
            parts[part].term_count++;
            parts[part].edge_count += fg_arity(network, term);
        }
    }
    for (filling *part = parts; part < parts + count; part++) {
        part->nodes = fg_pairs_begin(arena, part->node_count, &part->node_list);
        part->terms = fg_pairs_begin(arena, part->term_count, &part->term_list);
        part->sizes = FG_TAKE(arena, uint32_t, part->node_count);
        part->first_edge = FG_ZEROS(arena, uint32_t, part->term_count + 1);
        part->edge_node = FG_TAKE(arena, uint32_t, part->edge_count);
        part->edge_port = network->edge_port ? FG_TAKE(arena, uint32_t, part->edge_count) : NULL;
        part->edge_count = 0;
    }
    return arena->status;
}

fg_status fg_deal(fg_problem *problem, const fg_network *network, const uint32_t *part_of,
                  size_t count, fg_network *out) {
    filling *parts = FG_ZEROS(problem->arena, filling, count);
    uint32_t *renamed = FG_TAKE(problem->arena, uint32_t, network->node_count);
    FG_TRY(problem->arena->status);
    FG_TRY(size_parts(problem->arena, network, part_of, parts, count));
    for (uint32_t node = 0; node < network->node_count; node++) {
        if (part_of[node] != FG_DROPPED) {
            filling *part = &parts[part_of[node]];
            const fg_node element = fg_network_node(network, node);
            renamed[node] = part->nodes.count;
            part->sizes[renamed[node]] = network->sizes[node];
            FG_TRY(fg_pairs_add(&part->nodes, element.variable, element.element));
        }
    }
    for (uint32_t term = 0; term < network->term_count; term++) {
        const uint32_t index = part_of_term(network, part_of, term);
        if (index == FG_DROPPED) {
            continue;
        }
        filling *part = &parts[index];
        for (uint32_t edge = network->first_edge[term]; edge < network->first_edge[term + 1];
             edge++) {
            if (part->edge_port) {
                part->edge_port[part->edge_count] = network->edge_port[edge];
            }
            part->edge_node[part->edge_count++] = renamed[network->edge_node[edge]];
        }
        const fg_term row = fg_network_term(network, term);
        FG_TRY(fg_pairs_add(&part->terms, row.plate, row.row));
        part->first_edge[part->terms.count] = part->edge_count;
    }
    for (size_t i = 0; i < count; i++) {
        const filling *part = &parts[i];
        out[i] = (fg_network){part->node_count, part->term_count, part->node_list, part->sizes,
                              part->term_list,  part->first_edge, part->edge_node, part->edge_port};
    }
    return FG_OK;
}

static fg_form_kind kind_of_node(const fg_problem *problem, const fg_network *network,
                                 uint32_t node) {
    const fg_domain domain =
        problem->states[fg_network_node(network, node).variable].variable->domain;
    return domain == FG_DISCRETE ? FG_FORM_TABLE
           : domain == FG_REAL   ? FG_FORM_LINEAR
                                 : FG_FORM_NONE;
}

static fg_form_kind kind_of_term(const fg_problem *problem, const fg_network *network,
                                 uint32_t term) {
    return problem->plates[fg_network_term(network, term).plate].form.kind;
}

fg_form_kind fg_kind_of(const fg_problem *problem, const fg_network *network) {
    const fg_form_kind kind = kind_of_node(problem, network, 0);
    for (size_t node = 0; node < network->node_count;
         node = fg_pairs_run_end(&network->nodes, node, network->node_count)) {
        if (kind_of_node(problem, network, (uint32_t)node) != kind) {
            return FG_FORM_NONE;
        }
    }
    for (uint32_t term = 0; term < network->term_count; term = fg_end_of_plate(network, term)) {
        if (kind_of_term(problem, network, term) != kind) {
            return FG_FORM_NONE;
        }
    }
    return kind;
}

/* Notes at each root the kind of its part. */
static void find_kinds(const fg_problem *problem, const fg_network *network, const uint32_t *roots,
                       fg_form_kind *kinds) {
    for (uint32_t node = 0; node < network->node_count; node++) {
        kinds[node] = kind_of_node(problem, network, node);
        if (kinds[node] != kinds[roots[node]]) {
            kinds[roots[node]] = FG_FORM_NONE;
        }
    }
    for (uint32_t term = 0; term < network->term_count; term++) {
        const uint32_t root = roots[network->edge_node[network->first_edge[term]]];
        if (kind_of_term(problem, network, term) != kinds[root]) {
            kinds[root] = FG_FORM_NONE;
        }
    }
}

static fg_status split_in(fg_arena *scratch, fg_problem *problem, const fg_network *network,
                          bool by_kind, fg_network **parts, size_t *count) {
    FG_TRY(fg_spend(problem->context, 15 * fg_network_size(network)));
    uint32_t *roots = fg_sets_new(scratch, network->node_count);
    uint32_t *part_of = FG_TAKE(scratch, uint32_t, network->node_count);
    fg_form_kind *kinds = FG_TAKE(scratch, fg_form_kind, network->node_count);
    FG_TRY(scratch->status);
    for (uint32_t term = 0; term < network->term_count; term++) {
        for (uint32_t edge = network->first_edge[term] + 1; edge < network->first_edge[term + 1];
             edge++) {
            fg_sets_join(roots, network->edge_node[edge - 1], network->edge_node[edge]);
        }
    }
    for (uint32_t node = 0; node < network->node_count; node++) {
        roots[node] = fg_sets_root(roots, node);
    }
    find_kinds(problem, network, roots, kinds);

    uint32_t shared[] = {[FG_FORM_TABLE] = FG_DROPPED, [FG_FORM_LINEAR] = FG_DROPPED};
    uint32_t used = 0;
    for (uint32_t node = 0; node < network->node_count; node++) {
        if (roots[node] != node) {
            part_of[node] = part_of[roots[node]];
        } else if (by_kind && kinds[node] != FG_FORM_NONE) {
            shared[kinds[node]] = shared[kinds[node]] == FG_DROPPED ? used++ : shared[kinds[node]];
            part_of[node] = shared[kinds[node]];
        } else {
            part_of[node] = used++;
        }
    }
    *count = used;
    *parts = FG_TAKE(problem->arena, fg_network, used);
    FG_TRY(problem->arena->status);
    if (used == 1) {
        **parts = *network;
        return FG_OK;
    }
    return fg_deal(problem, network, part_of, used, *parts);
}

fg_status fg_split_network(fg_problem *problem, const fg_network *network, bool by_kind,
                           fg_network **parts, size_t *count) {
    fg_arena scratch;
    fg_arena_init(&scratch, problem->context);
    const fg_status status = split_in(&scratch, problem, network, by_kind, parts, count);
    fg_arena_free(&scratch);
    return status;
}
