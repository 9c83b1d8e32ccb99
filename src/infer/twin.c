#include "infer/twin.h"

#include "graph/compact/compact.h"
#include "infer/densities.h"

static fg_status restore_names(const fg_graph *graph, const fg_query *query, fg_arena *arena,
                               fg_answer *answer) {
    const size_t belief_count = answer->beliefs ? query->belief_count : 0;
    fg_belief *beliefs = fg_arena_copy(arena, answer->beliefs, belief_count, sizeof *beliefs);
    fg_gradient *gradients =
        fg_arena_copy(arena, answer->gradients, answer->gradient_count, sizeof *gradients);
    fg_plan_step *plan = fg_arena_copy(arena, answer->plan, answer->step_count, sizeof *plan);
    FG_TRY(arena->status);
    for (size_t i = 0; i < belief_count; i++) {
        beliefs[i].variable = fg_variable_at(graph, query->beliefs[i].variable);
    }
    for (size_t i = 0; i < answer->gradient_count; i++) {
        gradients[i].variable = fg_variable_named(graph, gradients[i].variable->name);
    }
    for (size_t i = 0; i < answer->step_count; i++) {
        plan[i].variable = fg_variable_named(graph, plan[i].variable)->name;
    }
    answer->beliefs = beliefs;
    answer->gradients = gradients;
    answer->plan = plan;
    return FG_OK;
}

static fg_status ask_twin(fg_context *context, const fg_graph *graph, const fg_twin *twin,
                          const fg_query *query, fg_arena *arena, fg_answer *answer) {
    fg_reference *references =
        fg_arena_copy(arena, query->beliefs, query->belief_count, sizeof *references);
    FG_TRY(arena->status);
    for (fg_reference *reference = references; reference < references + query->belief_count;
         reference++) {
        const fg_seat seat = twin->seats[reference->variable];
        reference->variable = seat.variable;
        reference->start += (int32_t)seat.offset;
    }
    fg_query seated = *query;
    seated.beliefs = references;
    const fg_status status = fg_infer_visiting(context, twin->graph, &seated, NULL, arena, answer);
    const bool names_something = status == FG_OK ? answer->report.undefined != NULL
                                                 : status == FG_INVALID || status == FG_POLARITY ||
                                                       status == FG_IMPOSSIBLE_DATA ||
                                                       status == FG_UNDERDETERMINED;
    FG_TRY(names_something ? FG_DECLINED : status);
    return restore_names(graph, query, arena, answer);
}

fg_status fg_infer_on_twin(fg_context *context, const fg_graph *graph, const fg_query *query,
                           fg_arena *arena, fg_answer *answer) {
    fg_twin twin = {0};
    FG_TRY(query->parts || query->chooser || query->counted || query->sweeps.shaper
               ? FG_OK
               : fg_compact(context, graph, &twin));
    const fg_status status =
        twin.graph ? ask_twin(context, graph, &twin, query, arena, answer) : FG_DECLINED;
    fg_graph_release(twin.graph);
    return status;
}
