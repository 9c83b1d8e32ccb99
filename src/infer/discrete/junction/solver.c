/* The exact solver for any discrete network: a component's terms, put to junction_tree.h. */
#include "infer/discrete/dead_end.h"
#include "infer/discrete/junction_tree.h"

static fg_table_view table(const void *component, uint32_t term, size_t *strides) {
    return fg_term_table(component, term, strides);
}

static bool wants_counts(const void *component, uint32_t term) {
    return fg_plate_of(component, term)->form.counts.data != NULL;
}

static bool wants_node(const void *component, uint32_t node) {
    return fg_node_wanted(component, node);
}

static void give_probs(const void *component, uint32_t node, const double *probs) {
    fg_give_probs(component, node, probs);
}

static void give_draw(const void *component, uint32_t node, size_t draw, uint32_t state) {
    fg_give_draw(component, node, draw, &(double){state});
}

static fg_status refuse(const void *user, uint32_t term, bool overflowed) {
    const fg_component *component = user;
    return fg_refuse_dead_end(component->problem, fg_plate_of(component, term),
                              fg_network_term(component->network, term).row, overflowed);
}

static fg_status analyse(const fg_component *component, fg_analysis *analysis) {
    return fg_junction_analyse(component->problem->context, component->network, analysis);
}

static fg_status solve(const fg_component *component, const void *plan, fg_arena *scratch,
                       fg_outcome *outcome) {
    static const fg_table_source source = {table,      wants_counts, wants_node,
                                           give_probs, give_draw,    refuse};
    const fg_query *query = component->problem->query;
    const fg_junction_task task = {.network = component->network,
                                   .plan = plan,
                                   .source = &source,
                                   .user = component,
                                   .goal = query->goal,
                                   .draws = fg_draw_count(query),
                                   .seed = outcome->seed};
    return fg_junction_solve(component->problem->context, &task, scratch, &outcome->log_z);
}

const fg_solver fg_junction_tree_solver = {
    .name = "junction_tree",
    .reason = "The variables are discrete, and their cliques fit the budget.",
    .method = FG_METHOD_EXACT,
    .kind = FG_FORM_TABLE,
    .analyse = analyse,
    .run = solve,
    .best = solve,
    .draw = solve,
};
