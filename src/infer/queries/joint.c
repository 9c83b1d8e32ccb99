/* Joint beliefs: what may be asked for, and what both kinds of joint share. */
#include <string.h>

#include "infer/queries/joiner.h"
#include "infer/solver.h"

/* A chain's own method is about this many times quicker than the general one, once it is long. */
enum { CHAIN_ADVANTAGE = 8, LONG_CHAIN = 256 };

fg_status fg_planned_method(const fg_joiner *j, const char **method) {
    fg_query query = fg_query_like(j->query, j->query->beliefs, j->query->belief_count);
    query.goal = FG_FIND_PLAN;
    fg_answer answer;
    FG_TRY(fg_infer_densities(j->context, j->graph, &query, j->scratch, &answer));
    *method = answer.report.method;
    return FG_OK;
}

fg_status fg_spares_a_chain(const fg_joiner *j, size_t inferences, bool *spares) {
    const char *method = "";
    if (inferences <= CHAIN_ADVANTAGE && fg_joined_variable(j, 0)->count >= LONG_CHAIN) {
        FG_TRY(fg_planned_method(j, &method));
    }
    *spares = strcmp(method, fg_kalman_solver.name) == 0 || strcmp(method, fg_hmm_solver.name) == 0;
    return FG_OK;
}

static fg_status check_size(fg_error *error, fg_selection_tally tally) {
    if (tally.elements == 0) {
        return FG_FAIL(error, FG_INVALID, "a joint belief needs at least one element");
    }
    if (tally.discrete_elements > 0 && tally.discrete_elements < tally.elements) {
        return FG_FAIL(error, FG_INVALID,
                       "a joint belief is of discrete elements or of continuous ones, not both; "
                       "draw samples instead");
    }
    if (tally.joint_states > FG_MAX_JOINT_ENTRIES || tally.discrete_elements > FG_MAX_RANK ||
        tally.numbers > FG_MAX_JOINT_NUMBERS) {
        return FG_FAIL(
            error, FG_TOO_EXPENSIVE,
            "a joint belief has at most %d discrete elements with %d joint states, or %d "
            "continuous numbers; ask for fewer, or draw samples instead",
            FG_MAX_RANK, FG_MAX_JOINT_ENTRIES, FG_MAX_JOINT_NUMBERS);
    }
    return FG_OK;
}

/* Their numbers are no vector: an angle wraps round. */
static fg_status refuse_poses(const fg_joiner *j) {
    for (size_t i = 0; i < j->query->belief_count; i++) {
        const fg_variable *variable = fg_variable_at(j->graph, j->query->beliefs[i].variable);
        if (variable->domain == FG_POSE2 || variable->domain == FG_POSE3) {
            return FG_FAIL(
                &j->context->error, FG_INVALID,
                "\"%.80s\" is a pose, and poses have no joint belief; draw samples instead",
                variable->name);
        }
    }
    return FG_OK;
}

static fg_status join(fg_joiner *j) {
    const fg_query *query = j->query;
    const fg_selection_tally tally = fg_tally_of(j->graph, query->beliefs, query->belief_count);
    const bool discrete = tally.discrete_elements > 0;
    FG_TRY(check_size(&j->context->error, tally));
    FG_TRY(refuse_poses(j));
    *j->joint = (fg_joint){.elements = fg_split_references(j->arena, query->beliefs,
                                                           query->belief_count, tally.elements),
                           .element_count = tally.elements,
                           .size = discrete ? tally.joint_states : tally.numbers,
                           .report = fg_report_start()};
    FG_TRY(j->arena->status);
    return discrete ? fg_find_joint_table(j) : fg_find_joint_moments(j);
}

fg_status fg_infer_joint(fg_context *context, const fg_graph *graph, const fg_query *query,
                         fg_arena *arena, fg_joint *joint) {
    fg_arena scratch;
    fg_arena_init(&scratch, context);
    fg_joiner j = {.context = context,
                   .graph = graph,
                   .query = query,
                   .arena = arena,
                   .scratch = &scratch,
                   .joint = joint};
    const fg_status status = join(&j);
    fg_arena_free(&scratch);
    return status;
}
