/* Setting aside barren nodes. A factor that is normalised over an unobserved child, which nothing
 * else touches, sums to one: dropping both changes neither Z, nor a gradient, nor any other belief,
 * and may leave the factor's parents barren in turn. */
#include "infer/lower.h"
#include "infer/lowering/outcomes.h"

typedef struct {
    const fg_component *component;
    uint32_t *degrees;
    uint32_t *mixed; /* by node, the XOR of its terms: so its one term, once only one is left */
} pruning;

/* Whether the term is normalised over this node: it is wholly unknown, and at the child port alone.
 */
static bool is_child(const fg_component *component, uint32_t term, uint32_t node) {
    const fg_network *network = component->network;
    const fg_plate *plate = fg_plate_of(component, term);
    const size_t row = fg_network_term(network, term).row;
    const fg_variable *variable =
        component->problem->states[fg_network_node(network, node).variable].variable;
    if (plate->form.child < 0 ||
        (variable->domain != FG_DISCRETE &&
         (variable->domain != FG_REAL || network->sizes[node] != variable->size))) {
        return false;
    }
    int times = 0;
    for (int port = 0; port < plate->form.port_count; port++) {
        const fg_reference *reference = fg_port_reference(plate, port);
        if (!reference) {
            continue;
        }
        const fg_node element = {reference->variable, (uint32_t)fg_element(reference, row)};
        const fg_node root = fg_representative(component->problem, element);
        if (root.variable == variable->id &&
            root.element == fg_network_node(network, node).element) {
            times += port == plate->form.child ? 1 : 2;
        }
    }
    return times == 1;
}

static bool is_barren(const pruning *work, uint32_t node) {
    return work->degrees[node] == 1 && !fg_node_wanted(work->component, node) &&
           (is_child(work->component, work->mixed[node], node) ||
            fg_is_missing_outcome(work->component, work->mixed[node], node));
}

static void toggle_term(const pruning *work, uint32_t term, uint32_t change) {
    const fg_network *network = work->component->network;
    for (uint32_t edge = network->first_edge[term]; edge < network->first_edge[term + 1]; edge++) {
        work->degrees[network->edge_node[edge]] += change;
        work->mixed[network->edge_node[edge]] ^= term;
    }
}

static bool wants_everything(const fg_problem *problem) {
    for (size_t id = 0; id < problem->state_count && fg_may_prune(problem->query); id++) {
        const fg_state *state = &problem->states[id];
        if (!state->known && !state->settled && state->marginals.count < state->variable->count) {
            return false;
        }
    }
    return true;
}

static fg_status prune_nodes(fg_problem *problem, fg_network *network, fg_arena *scratch) {
    FG_TRY(fg_spend(problem->context, 10 * fg_network_size(network)));
    const fg_component whole = {.problem = problem, .network = network};
    const uint32_t count = network->node_count;
    const pruning work = {&whole, FG_ZEROS(scratch, uint32_t, count),
                          FG_ZEROS(scratch, uint32_t, count)};
    uint32_t *part_of = FG_ZEROS(scratch, uint32_t, count);
    uint32_t *pending = FG_TAKE(scratch, uint32_t, count);
    FG_TRY(scratch->status);
    for (uint32_t term = 0; term < network->term_count; term++) {
        toggle_term(&work, term, 1);
    }
    /* A term has one child, so a node is queued at most once, and its term is still there. */
    uint32_t queued = 0;
    for (uint32_t node = 0; node < count; node++) {
        if (is_barren(&work, node)) {
            pending[queued++] = node;
        }
    }
    for (uint32_t done = 0; done < queued; done++) {
        const uint32_t term = work.mixed[pending[done]];
        part_of[pending[done]] = FG_DROPPED;
        toggle_term(&work, term, -1U);
        for (uint32_t edge = network->first_edge[term]; edge < network->first_edge[term + 1];
             edge++) {
            if (is_barren(&work, network->edge_node[edge])) {
                pending[queued++] = network->edge_node[edge];
            }
        }
    }
    return queued > 0 ? fg_deal(problem, network, part_of, 1, network) : FG_OK;
}

fg_status fg_prune(fg_problem *problem, fg_network *network) {
    if (wants_everything(problem)) {
        return FG_OK;
    }
    fg_arena scratch;
    fg_arena_init(&scratch, problem->context);
    const fg_status status = prune_nodes(problem, network, &scratch);
    fg_arena_free(&scratch);
    return status;
}

/* The state of the plate's child, if nothing at all is known or wanted of it; or else NULL. */
static fg_state *idle_child(const fg_problem *problem, const fg_plate *plate) {
    const int port = plate->form.child;
    if (plate->settled || port < 0 || !fg_port_reference(plate, port)) {
        return NULL;
    }
    fg_state *state = &problem->states[fg_port_reference(plate, port)->variable];
    const fg_domain domain = state->variable->domain;
    return !state->values && state->marginals.count == 0 &&
                   (domain == FG_DISCRETE || domain == FG_REAL)
               ? state
               : NULL;
}

fg_status fg_prune_plates(fg_problem *problem) {
    fg_uses uses = {0};
    for (size_t i = 0; i < problem->plate_count && fg_may_prune(problem->query); i++) {
        fg_plate *plate = &problem->plates[i];
        fg_state *child = plate->batch.count > 1 ? idle_child(problem, plate) : NULL;
        FG_TRY(child && !uses.first ? fg_find_uses(problem, &uses) : FG_OK);
        if (child &&
            fg_is_leaf(problem, &uses, plate, plate->form.ports[plate->form.child].argument)) {
            plate->settled = child->settled = true;
        }
    }
    return FG_OK;
}
