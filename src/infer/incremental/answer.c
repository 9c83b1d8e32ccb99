/* A mirror's answer: log Z from the root, and each belief from the path down to its node. */
#include <math.h>

#include "infer/incremental/gaussian.h"
#include "infer/incremental/staleness.h"
#include "infer/incremental/tempered.h"
#include "infer/lower.h"

static const char exact_reason[] =
    "The graph has grown by edits, so only the cliques that they touch were eliminated again.";
static const char nonlinear_reason[] =
    "The graph has grown by edits, so the Laplace approximation was brought to the mode again just "
    "where the estimates had moved.";

static fg_status read_site(fg_tree_reader *reader, uint32_t site, fg_member_belief *belief) {
    const fg_clique *home = site == FG_NO_SITE ? NULL : fg_home_of_node(reader->tree, site);
    FG_TRY(home ? fg_read_clique(reader, home, &belief->clique) : FG_DECLINED);
    belief->member = 0;
    while (home->members[belief->member] != site) {
        belief->member++;
    }
    return FG_OK;
}

static fg_status give_beliefs(const fg_mirror *mirror, const fg_excerpt *excerpt) {
    const fg_component *component = &excerpt->component;
    fg_tree_reader reader = {excerpt->problem.context, &mirror->tree,
                             .known.arena = excerpt->problem.arena};
    fg_tree_reader tempered = reader;
    tempered.tree = &mirror->tempered;
    for (uint32_t node = 0; node < excerpt->network.node_count; node++) {
        fg_member_belief belief, spread;
        FG_TRY(read_site(&reader, excerpt->sites[node], &belief));
        if (mirror->has_robust_noise) {
            FG_TRY(read_site(&tempered, excerpt->sites[node], &spread));
            FG_TRY(fg_give_from_two(mirror, belief, spread, component, node));
        } else {
            FG_TRY(
                mirror->tree.algebra->give(mirror, belief.clique, belief.member, component, node));
        }
    }
    return FG_OK;
}

static fg_status find_beliefs(fg_context *context, const fg_mirror *mirror, const fg_graph *graph,
                              const fg_query *query, fg_arena *scratch, fg_arena *arena,
                              fg_answer *answer) {
    fg_excerpt excerpt;
    FG_TRY(fg_excerpt_beliefs(context, graph, &mirror->ledger, query, scratch, arena, &excerpt));
    FG_TRY(give_beliefs(mirror, &excerpt));
    const fg_status status = fg_collect_beliefs(&excerpt.problem, arena, answer);
    FG_TRY(status == FG_UNDERDETERMINED ? FG_DECLINED : status);
    for (size_t i = 0; i < query->belief_count; i++) {
        ((fg_belief *)answer->beliefs)[i].variable =
            fg_variable_at(graph, query->beliefs[i].variable);
    }
    return FG_OK;
}

fg_status fg_mirror_answer(fg_context *context, const fg_mirror *mirror, const fg_graph *graph,
                           const fg_query *query, fg_arena *arena, fg_answer *answer) {
    const bool exact = !mirror->is_nonlinear;
    *answer =
        (fg_answer){.report = {.method = exact ? mirror->tree.algebra->method : "laplace",
                               .reason = exact ? exact_reason : nonlinear_reason,
                               .exact = exact,
                               .converged = true,
                               .sweeps = mirror->rounds,
                               .residual = mirror->staleness * FG_RESIDUAL_TOLERANCE,
                               .free_energy = exact ? "exact" : "laplace"},
                    .log_z = mirror->has_robust_noise ? fg_robust_log_z(mirror)
                                                      : fg_clique_at(&mirror->tree, FG_ROOT)->log_z,
                    .energy = NAN,
                    .entropy = NAN};
    fg_node idle;
    if (fg_find_idle(&mirror->ledger, &idle)) {
        answer->report.undefined = fg_arena_printf(
            arena, "no factor determines %s",
            fg_name_element(fg_variable_at(graph, idle.variable), idle.element).text);
        answer->report.free_energy = "undefined";
        answer->log_z = NAN;
        FG_TRY(arena->status);
    }
    answer->free_energy = 0 - answer->log_z;
    fg_arena scratch;
    fg_arena_init(&scratch, context);
    const fg_status status = find_beliefs(context, mirror, graph, query, &scratch, arena, answer);
    fg_arena_free(&scratch);
    return status;
}
