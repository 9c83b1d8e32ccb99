/* Starting the nodes that an edit has added to a graph whose others have their estimates. */
#include <string.h>

#include "infer/laplace/start.h"
#include "math/dense.h"

enum { MOST_AXES = 3, MOST_PASSES = 4, WORK_PER_TERM = 200 };

/* of = given mean, solved for either of the two. */
static void compose(const fg_pose_space *space, const double *from, const double *mean,
                    fg_pose_part sought, double *pose) {
    const size_t n = space->axes;
    double base[MOST_AXES * MOST_AXES], turn[MOST_AXES * MOST_AXES];
    double rotation[MOST_AXES * MOST_AXES] = {0};
    space->get_rotation(from, base);
    space->get_rotation(mean, turn);
    const bool forward = sought == FG_POSE_OF;
    fg_multiply(n, n, n, 1, base, FG_AS_IS, turn, forward ? FG_AS_IS : FG_TRANSPOSED, rotation);
    space->set_rotation(rotation, pose);
    memcpy(pose, from, n * sizeof *pose);
    fg_multiply(n, 1, n, forward ? 1 : -1, forward ? base : rotation, FG_AS_IS, mean, FG_AS_IS,
                pose);
}

/* If one end of the relation is settled and the other is not, puts that where the relation says. */
static void follow_relation(const fg_estimate *estimate, uint32_t term, bool only_odometry,
                            bool *settled) {
    const fg_network *network = estimate->component->network;
    const uint32_t *nodes = network->edge_node + network->first_edge[term];
    const uint32_t count = network->first_edge[term + 1] - network->first_edge[term];
    const fg_plate *plate = fg_plate_of(estimate->component, term);
    const bool is_open = count == 1 ? !settled[nodes[0]] : settled[nodes[0]] != settled[nodes[1]];
    if (count > 2 || !is_open || !fg_is_pose_relation(plate->batch.factor) ||
        (only_odometry && count == 2 && nodes[0] - nodes[1] + 1 > 2)) {
        return;
    }
    const fg_pose_relation relation = fg_pose_relation_of(&plate->batch);
    if (!relation.poses[FG_POSE_MEAN].known || !relation.noise.input.known) {
        return;
    }
    const size_t row = fg_network_term(network, term).row;
    const double *of = fg_row(relation.poses[FG_POSE_OF].values, row);
    const double *given = fg_row(relation.poses[FG_POSE_GIVEN].values, row);
    const size_t size = relation.space->size;
    const bool forward = fg_count_nan(size, of) > 0 && !settled[nodes[0]];
    const double *from = count == 2 ? fg_value_at(estimate, nodes[forward]) : forward ? given : of;
    const uint32_t node = nodes[count == 2 && !forward];
    if (fg_count_nan(size, from) == 0) {
        compose(relation.space, from, fg_row(relation.poses[FG_POSE_MEAN].values, row),
                forward ? FG_POSE_OF : FG_POSE_GIVEN, fg_value_at(estimate, node));
        settled[node] = true;
    }
}

/* Odometry goes first, as any other relation may be an outlier. Every second pass runs backwards.
 */
static fg_status follow_relations(const fg_estimate *estimate, bool *settled) {
    const uint32_t count = estimate->component->network->term_count;
    FG_TRY(fg_spend(estimate->context, WORK_PER_TERM * (double)count));
    for (int pass = 0; pass < MOST_PASSES; pass++) {
        for (uint32_t i = 0; i < count; i++) {
            follow_relation(estimate, pass % 2 ? count - 1 - i : i, pass < 2, settled);
        }
    }
    return FG_OK;
}

fg_status fg_start_onward(fg_estimate *estimate, bool *settled, bool *guessed, fg_arena *scratch) {
    const uint32_t count = estimate->component->network->node_count;
    FG_TRY(follow_relations(estimate, settled));
    bool any = false;
    for (uint32_t node = 0; node < count; node++) {
        const fg_chart *chart = fg_chart_at(estimate, node);
        any |= !settled[node];
        guessed[node] = settled[node] || fg_take_start(estimate, node) || guessed[node];
        if (!guessed[node] && fg_has_predecessor(estimate, node)) {
            memcpy(fg_value_at(estimate, node), fg_value_at(estimate, node - 1),
                   chart->variable->size * sizeof(double));
        }
    }
    if (!any) {
        return FG_OK;
    }
    fg_selection rest;
    FG_TRY(fg_start_sequence(estimate, guessed, settled, scratch));
    FG_TRY(fg_select_around(estimate->component, settled, scratch, &rest));
    return fg_fit_part(estimate, rest);
}
