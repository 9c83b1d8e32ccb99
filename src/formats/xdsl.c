/* Reads GeNIe's XDSL. Its <cpt>, <deterministic> and <noisymax> nodes all become full tables, with
 * the last parent and then the child fastest. Other kinds of node are refused by name. */
#include <math.h>

#include "base/memory.h"
#include "formats/bayes.h"
#include "formats/catalogue.h"
#include "formats/xml.h"

static fg_status read_cpt(fg_bayes *network, const fg_xml *element, fg_bayes_node *child) {
    const fg_xml *table;
    FG_TRY(fg_xml_only_child(network->context, element, "probabilities", &table));
    fg_scanner numbers = fg_xml_words(network->context, table);
    return fg_bayes_read_table(&numbers, FG_BARE_LIST, child, FG_CHILD_FASTEST);
}

static fg_status read_deterministic(fg_bayes *network, const fg_xml *element,
                                    fg_bayes_node *child) {
    const fg_xml *results;
    FG_TRY(fg_xml_only_child(network->context, element, "resultingstates", &results));
    fg_scanner words = fg_xml_words(network->context, results);
    const size_t states = fg_bayes_states(child);
    memset(child->probs, 0, child->rows * states * sizeof *child->probs);
    for (size_t row = 0; row < child->rows; row++) {
        FG_TRY(fg_scan_pay(&words));
        if (!fg_scan_more(&words)) {
            return fg_scan_unexpected(&words, "a state for each joint state of the parents");
        }
        size_t state;
        FG_TRY(fg_bayes_state(network, child, fg_scan_word(&words), &state));
        child->probs[row * states + state] = 1;
    }
    return fg_scan_finish(&words, "no more states than the parents have joint states");
}

/* In a noisy-MAX gate each parent, and the leak, draws a state for the child by itself, and the
 * strongest wins. States run from the strongest, so with the tails T(s) = P(draw >= s),
 *
 *     P(child >= s) = the product of the draws' T(s).
 *
 * <parameters> has a distribution for each state of each parent in turn, and then the leak's. A
 * parent's come in the order in which <strengths> lists its states. */
typedef struct {
    fg_scanner strengths, parameters;
    size_t states; /* of the child */
} gate;

static fg_status read_tails(gate *in, double *tails) {
    for (size_t state = 0; state < in->states; state++) {
        FG_TRY(fg_scan_weight(&in->parameters, "a noisy-MAX parameter", &tails[state]));
    }
    for (size_t state = in->states - 1; state > 0; state--) {
        tails[state - 1] += tails[state];
    }
    if (!(fabs(tails[0] - 1) <= FG_PRINTED_ROW_TOLERANCE)) {
        return FG_FAIL_AT(in->parameters.context, in->parameters.line, FG_INVALID,
                          "a distribution among these noisy-MAX parameters sums to %g, not to 1",
                          tails[0]);
    }
    return FG_OK;
}

/* Multiplies in one parent, whose state moves on every `stride` rows of the child's table. */
static fg_status apply_parent(fg_bayes *network, gate *in, const fg_bayes_node *parent,
                              size_t stride, fg_bayes_node *child) {
    const size_t count = fg_bayes_states(parent);
    double *tails = FG_ZEROS(network->scratch, double, count * in->states);
    FG_TRY(network->scratch->status);
    for (size_t rank = 0; rank < count; rank++) {
        size_t state;
        FG_TRY(fg_scan_count(&in->strengths, "a parent's state", 0, count - 1, &state));
        if (tails[state * in->states] > 0) {
            return FG_FAIL_AT(network->context, in->strengths.line, FG_INVALID,
                              "the strengths of \"%s\" list state %zu of \"%s\" twice", child->name,
                              state, parent->name);
        }
        FG_TRY(read_tails(in, tails + state * in->states));
    }
    FG_TRY(fg_spend(network->context, 2.0 * (double)(child->rows * in->states)));
    for (size_t row = 0; row < child->rows; row++) {
        const double *own = tails + row / stride % count * in->states;
        for (size_t state = 0; state < in->states; state++) {
            child->probs[row * in->states + state] *= own[state];
        }
    }
    return FG_OK;
}

static fg_status read_noisy_max(fg_bayes *network, const fg_xml *element, fg_bayes_node *child) {
    fg_context *context = network->context;
    const fg_xml *parameters;
    FG_TRY(fg_xml_only_child(context, element, "parameters", &parameters));
    const fg_xml *strengths = fg_xml_child(element, "strengths");
    gate in = {fg_xml_words(context, strengths ? strengths : element),
               fg_xml_words(context, parameters), fg_bayes_states(child)};
    for (size_t i = 0; i < child->rows * in.states; i++) {
        child->probs[i] = 1;
    }
    for (size_t i = 0, stride = child->rows; i < child->parent_count; i++) {
        stride /= fg_bayes_states(child->parents[i]);
        FG_TRY(apply_parent(network, &in, child->parents[i], stride, child));
    }
    double *leak = FG_TAKE(network->scratch, double, in.states);
    FG_TRY(network->scratch->status);
    FG_TRY(read_tails(&in, leak));
    for (size_t i = 0; i < child->rows * in.states; i++) {
        const size_t state = i % in.states;
        const double weaker = state + 1 < in.states ? child->probs[i + 1] * leak[state + 1] : 0;
        child->probs[i] = child->probs[i] * leak[state] - weaker;
    }
    FG_TRY(fg_scan_finish(&in.strengths, "one strength for each state of each parent"));
    return fg_scan_finish(&in.parameters, "the parameters to end with the leak's");
}

typedef struct {
    const char *name;
    fg_status (*fill)(fg_bayes *network, const fg_xml *element, fg_bayes_node *child);
    double tolerance;
} node_kind;

static const node_kind *kind_of(const fg_xml *element) {
    static const node_kind kinds[] = {{"cpt", read_cpt, FG_PRINTED_ROW_TOLERANCE},
                                      {"deterministic", read_deterministic, 0},
                                      {"noisymax", read_noisy_max, INFINITY}};
    for (size_t i = 0; i < FG_LENGTH(kinds); i++) {
        if (fg_xml_is(element, kinds[i].name)) {
            return &kinds[i];
        }
    }
    return NULL;
}

static fg_status read_id(fg_context *context, const fg_xml *element, fg_span *id) {
    const char *text = fg_xml_attribute(element, "id");
    if (!text) {
        return FG_FAIL_AT(context, element->line, FG_INVALID, "this <%.80s> has no id",
                          element->name);
    }
    *id = fg_span_of(text, element->line);
    return FG_OK;
}

static fg_status declare_node(fg_bayes *network, const fg_xml *element) {
    fg_span id;
    FG_TRY(read_id(network->context, element, &id));
    if (!kind_of(element)) {
        return fg_bayes_refuse_kind(network->context, id, fg_span_of(element->name, 0));
    }
    if (fg_xml_attribute(element, "dynamic")) {
        return fg_bayes_refuse_kind(network->context, id, fg_span_of("dynamic", 0));
    }
    fg_bayes_node *node;
    FG_TRY(fg_bayes_add_node(network, id, &node));
    for (const fg_xml *part = element->first; part; part = part->next) {
        if (fg_xml_is(part, "state")) {
            FG_TRY(read_id(network->context, part, &id));
            FG_TRY(fg_bayes_add_state(network, node, id));
        }
    }
    return FG_OK;
}

/* aGrUM, unlike GeNIe, writes its tables with the first parent fastest. It signs its files, and
 * GeNIe replaces the signature when it saves one. */
static bool is_by_agrum(const fg_xml *root) {
    const fg_xml *extensions = fg_xml_child(root, "extensions");
    const fg_xml *genie = extensions ? fg_xml_child(extensions, "genie") : NULL;
    const char *writer = genie ? fg_xml_attribute(genie, "app") : NULL;
    return writer && strncmp(writer, "aGrUM", strlen("aGrUM")) == 0;
}

static void reverse_parents(fg_bayes_node *child) {
    for (size_t i = 0, j = child->parent_count; i + 1 < j--; i++) {
        fg_bayes_node *first = child->parents[i];
        child->parents[i] = child->parents[j];
        child->parents[j] = first;
    }
}

static fg_status define_node(fg_bayes *network, const fg_xml *element, bool first_fastest) {
    fg_span id;
    fg_bayes_node *child;
    FG_TRY(read_id(network->context, element, &id));
    FG_TRY(fg_bayes_child(network, id, &child));
    const fg_xml *parents = fg_xml_child(element, "parents");
    if (parents) {
        for (fg_scanner names = fg_xml_words(network->context, parents); fg_scan_more(&names);) {
            FG_TRY(fg_bayes_add_parent(network, child, fg_scan_word(&names)));
        }
    }
    if (first_fastest) {
        reverse_parents(child);
    }
    FG_TRY(fg_bayes_open_table(network, child, element->line));
    const node_kind *kind = kind_of(element);
    FG_TRY(kind->fill(network, element, child));
    return fg_bayes_close_table(network, child, kind->tolerance);
}

fg_status fg_read_xdsl(fg_context *context, fg_file file, fg_arena *scratch, fg_arena *arena,
                       fg_imported *model) {
    const fg_xml *root;
    const fg_xml *nodes;
    FG_TRY(fg_xml_read(context, file, "smile", scratch, &root));
    FG_TRY(fg_xml_only_child(context, root, "nodes", &nodes));
    fg_bayes network = fg_bayes_in(context, scratch, arena);
    const bool first_fastest = is_by_agrum(root);
    for (const fg_xml *element = nodes->first; element; element = element->next) {
        FG_TRY(declare_node(&network, element));
    }
    for (const fg_xml *element = nodes->first; element; element = element->next) {
        FG_TRY(define_node(&network, element, first_fastest));
    }
    return fg_bayes_finish(&network, model);
}
