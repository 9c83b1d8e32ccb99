/* Refusals in the model's own words. */
#include <stdio.h>
#include <string.h>

#include "infer/lower.h"
#include "infer/terms/nodes.h"

enum { MOST_NAMED = 6, MOST_HOPS = 8 };

static fg_element_name name_row(const fg_plate *plate, size_t row) {
    fg_element_name name;
    const fg_factor *factor = plate->batch.factor;
    if (factor->count > 1) {
        snprintf(name.text, sizeof name.text, "\"%.80s\" (row %zu)", factor->name, row);
    } else {
        snprintf(name.text, sizeof name.text, "\"%.80s\"", factor->name);
    }
    return name;
}

/* By variable, `reached` has how many plates away it is, counting from 1; or 0. */
static bool has_unknown_within(const fg_problem *problem, const fg_plate *plate,
                               const unsigned char *reached, unsigned char hops) {
    for (int port = 0; port < plate->form.port_count; port++) {
        const fg_reference *reference = fg_port_reference(plate, port);
        if (reference && reached[reference->variable] != 0 &&
            reached[reference->variable] <= hops && !problem->states[reference->variable].known) {
            return true;
        }
    }
    return false;
}

/* Marks with `hop` the variables that share a plate with an unknown of an earlier hop. */
static void spread(const fg_problem *problem, unsigned char *reached, unsigned char hop) {
    for (size_t i = 0; i < problem->plate_count; i++) {
        const fg_plate *plate = &problem->plates[i];
        const bool is_near = has_unknown_within(problem, plate, reached, hop - 1);
        for (int port = 0; is_near && port < plate->form.port_count; port++) {
            const fg_reference *reference = fg_port_reference(plate, port);
            if (reference && reached[reference->variable] == 0) {
                reached[reference->variable] = hop;
            }
        }
    }
}

static bool has_evidence(const fg_problem *problem, size_t id) {
    return fg_has_data(problem->graph, id) || fg_has_likelihood(problem->graph, id);
}

fg_status fg_impossible(const fg_problem *problem, const fg_plate *plate, size_t row) {
    unsigned char *reached = FG_ZEROS(problem->arena, unsigned char, problem->state_count);
    FG_TRY(problem->arena->status);
    fg_element_name elements[MOST_NAMED];
    const char *names[MOST_NAMED + 1] = {0};
    size_t named = 0;
    for (int port = 0; port < plate->form.port_count; port++) {
        const fg_reference *reference = fg_port_reference(plate, port);
        if (!reference) {
            continue;
        }
        reached[reference->variable] = 1;
        if (named < MOST_NAMED && has_evidence(problem, reference->variable)) {
            elements[named] = fg_name_element(problem->states[reference->variable].variable,
                                              fg_element(reference, row));
            names[named] = elements[named].text;
            named++;
        }
    }
    for (unsigned char hop = 2; hop <= MOST_HOPS && named < 2; hop++) {
        spread(problem, reached, hop);
        for (size_t id = 0; id < problem->state_count && named < MOST_NAMED; id++) {
            if (reached[id] == hop && has_evidence(problem, id)) {
                names[named++] = problem->states[id].variable->name;
            }
        }
    }
    fg_error *error = &problem->context->error;
    if (named == 0) {
        return FG_FAIL(error, FG_IMPOSSIBLE_DATA,
                       "the factors contradict each other, as shows at factor %s: nothing "
                       "satisfies them all",
                       name_row(plate, row).text);
    }
    return FG_FAIL(error, FG_IMPOSSIBLE_DATA,
                   "the data has probability zero, as shows at factor %s; correct or release the "
                   "data near it: %s",
                   name_row(plate, row).text, fg_list_words(names).text);
}

static bool names_channel(const char *names, const char *channel) {
    const size_t length = strlen(channel);
    for (const char *at = names; at && (at = strstr(at, channel)); at += length) {
        if ((at == names || at[-1] == ' ') && (at[length] == ' ' || at[length] == '\0')) {
            return true;
        }
    }
    return false;
}

/* How much is wrong with this argument being unknown: most if no polarity solves for it. */
static int fault_in(const fg_plate *plate, int index) {
    const fg_factor *factor = plate->batch.factor;
    const fg_argument *argument = &factor->arguments[index];
    const char *channel = factor->type->channels[argument->channel].name;
    if (plate->batch.operands[index].known || argument->source != FG_FROM_VARIABLE) {
        return 0;
    }
    int fault = argument->domain == FG_DISCRETE || argument->domain == FG_REAL ? 0 : 2;
    if (plate->form.kind == FG_FORM_NONE) {
        bool solved = false;
        bool given = false;
        for (const fg_polarity *polarity = factor->type->polarities; polarity && polarity->solves;
             polarity++) {
            solved |= names_channel(polarity->solves, channel);
            given |= names_channel(polarity->given, channel);
        }
        fault += 1 + given + 4 * !solved;
    }
    return fault;
}

fg_status fg_refuse_polarity(const fg_component *component, const char *obstacle) {
    const fg_problem *problem = component->problem;
    const fg_network *network = component->network;
    const fg_factor *factor = NULL;
    const fg_argument *culprit = NULL;
    int worst = 0;
    for (uint32_t term = 0; term < network->term_count; term++) {
        const fg_plate *plate = fg_plate_of(component, term);
        for (int i = 0; i < plate->batch.factor->argument_count; i++) {
            if (fault_in(plate, i) > worst) {
                worst = fault_in(plate, i);
                factor = plate->batch.factor;
                culprit = &factor->arguments[i];
            }
        }
    }
    if (!culprit) {
        return FG_FAIL(&problem->context->error, FG_POLARITY,
                       "no method can infer %s together with its neighbours; clamp it, or give it "
                       "an optimiser",
                       fg_name_node(component, 0).text);
    }
    const fg_variable *variable = problem->states[culprit->reference.variable].variable;
    return FG_FAIL(&problem->context->error, FG_POLARITY,
                   "factor \"%.80s\" cannot be solved for `%s`, where the %s variable \"%.80s\" is "
                   "unknown; clamp that variable%s%s%s",
                   factor->name, factor->type->channels[culprit->channel].name,
                   fg_domain_names[variable->domain], variable->name,
                   variable->domain == FG_DISCRETE ? "" : ", or give it an optimiser",
                   obstacle ? ". The nearest method declined: " : "", obstacle ? obstacle : "");
}

fg_status fg_decline_counts(const fg_component *component, bool only_wanted, const char *why) {
    const fg_network *network = component->network;
    for (uint32_t term = 0; term < network->term_count; term++) {
        const fg_plate *plate = fg_plate_of(component, term);
        for (uint32_t edge = network->first_edge[term]; edge < network->first_edge[term + 1];
             edge++) {
            const uint32_t node = network->edge_node[edge];
            if (fg_holds_counts(plate, fg_edge_port(component, term, edge)) &&
                (!only_wanted || fg_node_wanted(component, node))) {
                return FG_FAIL(&component->problem->context->error, FG_DECLINED,
                               "%s %s, which is a count", why, fg_name_node(component, node).text);
            }
        }
    }
    return FG_OK;
}
