#include "infer/vmp/model.h"

#include <string.h>

#include "base/memory.h"
#include "infer/terms/nodes.h"

fg_status fg_vmp_decline(const fg_vmp_model *model, const fg_vmp_group *group, const char *why) {
    return FG_FAIL(&model->context->error, FG_DECLINED, "factor \"%.80s\" %s",
                   group->plate->batch.factor->name, why);
}

fg_status fg_vmp_decline_use(const fg_vmp_model *model, const fg_vmp_group *group, uint32_t node) {
    return FG_FAIL(&model->context->error, FG_DECLINED,
                   "%s has no prior that is conjugate to factor \"%.80s\"",
                   fg_name_node(model->component, node).text, group->plate->batch.factor->name);
}

int fg_vmp_argument(const fg_vmp_group *group, int channel) {
    const fg_factor *factor = group->plate->batch.factor;
    const fg_argument *argument = channel < 0 ? NULL : fg_argument_of(factor, channel);
    return argument ? (int)(argument - factor->arguments) : -1;
}

fg_vmp_place fg_vmp_locate(const fg_vmp_model *model, const fg_vmp_group *group, size_t i,
                           int argument, size_t component) {
    const fg_batch *batch = &group->plate->batch;
    if (argument < 0 || batch->factor->arguments[argument].source != FG_FROM_VARIABLE ||
        batch->operands[argument].known) {
        return (fg_vmp_place){FG_VMP_NONE, component};
    }
    const fg_problem *problem = model->component->problem;
    const fg_argument *given = &batch->factor->arguments[argument];
    const size_t size = problem->states[given->reference.variable].variable->size;
    const size_t later = component < size ? 0 : component / size;
    const size_t element =
        fg_element(&given->reference, given->by_state ? later : fg_vmp_row(model, group, i));
    const fg_node sought = {given->reference.variable, (uint32_t)element};
    return (fg_vmp_place){fg_node_of_element(model->component, sought), component - later * size};
}

fg_conjugate *fg_vmp_conjugate(const fg_vmp_model *model, uint32_t node) {
    return model->nodes[node].role == FG_VMP_PARAMETER
               ? &model->conjugates[model->nodes[node].index]
               : NULL;
}

bool fg_vmp_expect(const fg_vmp_model *model) {
    bool proper = true;
    for (size_t i = 0; i < model->conjugate_count && proper; i++) {
        proper = fg_conjugate_expect(&model->conjugates[i], model->scratch);
    }
    return proper;
}

static const fg_variable *variable_of(const fg_vmp_model *model, uint32_t node) {
    return fg_state_of_node(model->component, node)->variable;
}

static bool is_wholly_unknown(const fg_vmp_model *model, uint32_t node) {
    const fg_variable *variable = variable_of(model, node);
    return variable->domain == FG_DISCRETE ||
           model->component->network->sizes[node] == variable->size;
}

/* Groups */

static fg_status open_group(fg_vmp_model *model, uint32_t term) {
    fg_plate *plate =
        &model->component->problem->plates[fg_network_term(model->component->network, term).plate];
    const fg_factor *factor = plate->batch.factor;
    fg_vmp_group *group = &model->groups[model->group_count++];
    *group = (fg_vmp_group){.plate = plate, .first = term, .parameter = -1};
    if (plate->form.kind != FG_FORM_NONE) {
        return FG_OK;
    }
    if (factor->type->conjugacy) {
        group->conjugacy = factor->type->conjugacy(factor);
    }
    return group->conjugacy.family == FG_IS_OTHER
               ? fg_vmp_decline(model, group, "is conjugate to no prior")
               : FG_OK;
}

static fg_status find_groups(fg_vmp_model *model) {
    const fg_network *network = model->component->network;
    size_t count = 0;
    for (uint32_t term = 0; term < network->term_count; term = fg_end_of_plate(network, term)) {
        count++;
    }
    model->groups = FG_TAKE(model->arena, fg_vmp_group, count);
    FG_TRY(model->arena->status);
    for (uint32_t first = 0, end; first < network->term_count; first = end) {
        end = fg_end_of_plate(network, first);
        FG_TRY(open_group(model, first));
        model->groups[model->group_count - 1].count = end - first;
    }
    return FG_OK;
}

/* Parameters */

static bool is_prior(const fg_vmp_group *group) {
    return fg_is_law(group->conjugacy.family) && group->conjugacy.family != FG_IS_POISSON;
}

static fg_status add_parameter(fg_vmp_model *model, const fg_vmp_group *group, uint32_t node) {
    if (model->nodes[node].role == FG_VMP_PARAMETER || !is_wholly_unknown(model, node)) {
        return fg_vmp_decline(model, group, "is a second prior, or one on a partly known value");
    }
    const fg_variable *variable = variable_of(model, node);
    fg_conjugate *c = &model->conjugates[model->conjugate_count];
    const bool has_axis = variable->domain == FG_SIMPLEX || variable->domain == FG_COVARIANCE;
    *c = (fg_conjugate){.node = node,
                        .family = group->conjugacy.family,
                        .side = has_axis && variable->rank > 0 ? variable->shape[variable->rank - 1]
                                                               : 1};
    c->side += c->family == FG_IS_BETA;
    c->blocks = variable->size / fg_block_width(c);
    model->length += c->blocks * fg_block_length(c);
    model->nodes[node].role = FG_VMP_PARAMETER;
    model->nodes[node].index = model->conjugate_count++;
    return FG_OK;
}

static fg_status lay_out_parameters(fg_vmp_model *model) {
    size_t longest = 0;
    for (size_t i = 0; i < model->conjugate_count; i++) {
        longest = fg_max_size(longest, fg_block_length(&model->conjugates[i]));
    }
    double *fixed = FG_ZEROS(model->arena, double, model->length);
    double *expected = FG_ZEROS(model->arena, double, model->length);
    model->natural = FG_ZEROS(model->arena, double, model->length);
    model->gathered = FG_ZEROS(model->arena, double, model->length);
    model->scratch = FG_TAKE(model->arena, double, 4 * longest);
    FG_TRY(model->arena->status);
    for (size_t i = 0, at = 0; i < model->conjugate_count; i++) {
        fg_conjugate *c = &model->conjugates[i];
        c->fixed = fixed + at;
        c->expected = expected + at;
        c->natural = model->natural + at;
        c->gathered = model->gathered + at;
        at += c->blocks * fg_block_length(c);
    }
    return FG_OK;
}

static fg_status find_parameters(fg_vmp_model *model) {
    const fg_vmp_group *end = model->groups + model->group_count;
    size_t most = 0;
    for (const fg_vmp_group *group = model->groups; group < end; group++) {
        most += is_prior(group) ? group->count : 0;
    }
    model->conjugates = FG_TAKE(model->arena, fg_conjugate, most);
    FG_TRY(model->arena->status);
    for (const fg_vmp_group *group = model->groups; group < end; group++) {
        for (size_t i = 0; is_prior(group) && i < group->count; i++) {
            const int of = fg_vmp_argument(group, group->conjugacy.of);
            const uint32_t node = fg_vmp_locate(model, group, i, of, 0).node;
            FG_TRY(node == FG_VMP_NONE ? FG_OK : add_parameter(model, group, node));
        }
    }
    return lay_out_parameters(model);
}

/* Barren terms */

/* The node over which the group's i-th term sums to one, or FG_VMP_NONE. */
static uint32_t child_of(const fg_vmp_model *model, const fg_vmp_group *group, size_t i) {
    const fg_form *form = &group->plate->form;
    const int of = form->kind == FG_FORM_NONE ? fg_vmp_argument(group, group->conjugacy.of)
                   : form->child >= 0         ? form->ports[form->child].argument
                                              : -1;
    const uint32_t node = fg_vmp_locate(model, group, i, of, 0).node;
    if (node == FG_VMP_NONE || model->nodes[node].role == FG_VMP_PARAMETER ||
        !(is_wholly_unknown(model, node) || group->conjugacy.family == FG_IS_POISSON)) {
        return FG_VMP_NONE;
    }
    for (int port = 0; port < form->port_count; port++) {
        const int other = form->ports[port].argument;
        if (other != of && fg_vmp_locate(model, group, i, other, 0).node == node) {
            return FG_VMP_NONE;
        }
    }
    return node;
}

static bool has_open_switch(const fg_vmp_model *model, uint32_t term) {
    const fg_network *network = model->component->network;
    bool found = false;
    for (uint32_t edge = network->first_edge[term]; edge < network->first_edge[term + 1]; edge++) {
        found |= model->nodes[network->edge_node[edge]].role == FG_VMP_DISCRETE;
    }
    return found;
}

/* Each term's child, where it may prove barren. Makes leaves of those that are. */
static void find_children(fg_vmp_model *model, const fg_vmp_group *group, uint32_t *parent_terms) {
    const fg_exponential_family family = group->conjugacy.family;
    for (uint32_t i = 0; i < group->count; i++) {
        const uint32_t child = child_of(model, group, i);
        if (child == FG_VMP_NONE) {
            continue;
        }
        fg_vmp_node *node = &model->nodes[child];
        if (family != FG_IS_OTHER && !fg_is_tabular(family) && node->degree == 1 &&
            variable_of(model, child)->domain == FG_REAL) {
            node->role = FG_VMP_LEAF;
        } else if (family == FG_IS_POISSON || family == FG_IS_BINOMIAL ||
                   (fg_is_normal(family) && has_open_switch(model, group->first + i))) {
            continue; /* no Gaussian could carry its prediction on */
        }
        parent_terms[child] = group->first + i;
    }
}

/* Peels barren terms off from the leaves inwards. A node with two terms that are normalised over it
 * remembers one, which is enough: neither can go while the other stays. */
static fg_status find_barren_terms(fg_vmp_model *model) {
    const fg_network *network = model->component->network;
    uint32_t *parent_terms = FG_TAKE(model->arena, uint32_t, network->node_count);
    uint32_t *left = FG_TAKE(model->arena, uint32_t, network->node_count);
    uint32_t *queue = FG_TAKE(model->arena, uint32_t, network->node_count);
    model->children = FG_TAKE(model->arena, uint32_t, network->term_count);
    FG_TRY(model->arena->status);
    memset(parent_terms, 0xff, network->node_count * sizeof *parent_terms);
    memset(model->children, 0xff, network->term_count * sizeof *model->children);
    for (size_t i = 0; i < model->group_count; i++) {
        find_children(model, &model->groups[i], parent_terms);
    }
    size_t queued = 0;
    for (uint32_t node = 0; node < network->node_count; node++) {
        left[node] = model->nodes[node].degree;
        if (left[node] == 1 && parent_terms[node] != FG_VMP_NONE) {
            queue[queued++] = node;
        }
    }
    for (size_t done = 0; done < queued; done++) {
        const uint32_t term = parent_terms[queue[done]];
        model->children[term] = queue[done];
        for (uint32_t e = network->first_edge[term]; e < network->first_edge[term + 1]; e++) {
            const uint32_t node = network->edge_node[e];
            if (--left[node] == 1 && parent_terms[node] != FG_VMP_NONE) {
                queue[queued++] = node;
            }
        }
    }
    return FG_OK;
}

static fg_status number_nodes(fg_vmp_model *model) {
    const fg_network *network = model->component->network;
    for (uint32_t i = 0; i < network->node_count; i++) {
        fg_vmp_node *node = &model->nodes[i];
        if (node->role == FG_VMP_DISCRETE) {
            node->index = model->entry_count;
            model->entry_count += network->sizes[i];
        } else if (node->role == FG_VMP_REAL && variable_of(model, i)->domain == FG_REAL) {
            node->index = model->real_count++;
        } else if (node->role == FG_VMP_REAL) {
            return FG_FAIL(&model->context->error, FG_DECLINED, "%s has no conjugate prior",
                           fg_name_node(model->component, i).text);
        }
    }
    return FG_OK;
}

fg_status fg_vmp_model_init(const fg_component *component, fg_arena *arena, fg_vmp_model *model) {
    const fg_network *network = component->network;
    *model = (fg_vmp_model){.component = component,
                            .context = component->problem->context,
                            .arena = arena,
                            .nodes = FG_ZEROS(arena, fg_vmp_node, network->node_count)};
    FG_TRY(arena->status);
    FG_TRY(fg_spend(model->context, 20 * fg_network_size(network)));
    FG_TRY(find_groups(model));
    for (uint32_t node = 0; node < network->node_count; node++) {
        const bool discrete = variable_of(model, node)->domain == FG_DISCRETE;
        model->nodes[node].role = discrete ? FG_VMP_DISCRETE : FG_VMP_REAL;
    }
    for (uint32_t edge = 0; edge < network->first_edge[network->term_count]; edge++) {
        model->nodes[network->edge_node[edge]].degree++;
    }
    FG_TRY(find_parameters(model));
    FG_TRY(find_barren_terms(model));
    return number_nodes(model);
}
