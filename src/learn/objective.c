/* Setting the objective up; evaluation.c has its value at a point. */
#include "learn/objective.h"

#include "base/memory.h"
#include "graph/private.h"
#include "infer/lowering/states.h"
#include "infer/neural/staged.h"
#include "learn/row_batches.h"
#include "learn/statistics.h"
#include "learn/structure/collapse.h"

static fg_status check_case(const fg_objective *o, const fg_graph *applied) {
    FG_EACH_BLOCK(block, &o->space) {
        const size_t id = block->variable->id;
        if (fg_has_data(applied, id) && !fg_has_data(o->graphs.whole, id)) {
            return FG_FAIL(&o->context->error, FG_INVALID,
                           "\"%s\" is a parameter, which all cases share", block->variable->name);
        }
    }
    return FG_OK;
}

static fg_status observe_case(fg_objective *o, fg_structure *structure, fg_case *one) {
    const fg_graph *applied;
    FG_TRY(fg_apply_case(o->context, o->graphs.whole, one, &applied));
    fg_status status = fg_in_case(o->context, one, check_case(o, applied));
    if (status == FG_OK) {
        status = fg_structure_observe(structure, applied);
    }
    if (status == FG_OK && one->data) {
        status = fg_survey_observe(o->survey, applied);
    }
    if (status == FG_OK && o->cases.count == 1 && one->weight == 1) { /* it can stay in place */
        fg_graph_release(o->graphs.whole);
        o->graphs.whole = fg_graph_retain(applied);
        one->data = NULL;
    }
    fg_graph_release(applied);
    return status;
}

static bool has_hidden_states(const fg_graph *graph, const fg_structure *structure) {
    for (size_t id = 0; id < fg_variable_slots(graph); id++) {
        if (fg_variable_at(graph, id)->states > 1 && !fg_ever_observed(structure, id)) {
            return true;
        }
    }
    return false;
}

/* With no data the clamped graph is the free one, and only losses and penalties are left. */
static fg_status require_data(const fg_objective *o, const fg_structure *structure) {
    bool any = o->graphs.bare || o->outside || o->proximal ||
               fg_count_role(o->graphs.whole, FG_ROLE_LOSS) > 0;
    for (size_t id = 0; id < fg_variable_slots(o->graphs.whole); id++) {
        any |= fg_ever_observed(structure, id) && !o->space.block_of[id];
    }
    return any ? FG_OK
               : FG_FAIL(&o->context->error, FG_COLLAPSE,
                         "training would lower the energy everywhere: %s, and there is no data to "
                         "set against the rest; clamp some, or give `cases`",
                         o->fault);
}

static fg_status derive_graphs(fg_objective *o, const fg_structure *structure) {
    const fg_value penalties = fg_penalties(structure);
    if (penalties.length > 0) {
        FG_TRY(fg_edit_field(o->context, o->graphs.whole, "remove", penalties, o->arena,
                             &o->graphs.bare));
    }
    if (!o->fault) {
        return o->arena->status;
    }
    FG_TRY(require_data(o, structure));
    o->released = fg_released_when_free(structure, &o->has_inputs);
    return fg_edit_field(o->context, o->graphs.whole, "remove", fg_absent_when_free(structure),
                         o->arena, &o->graphs.free);
}

static fg_status shorten(const fg_objective *o, const fg_graph *graph, const fg_graph **shortened) {
    return graph ? fg_with_rows(o->context, graph, o->rows.batch, shortened) : FG_OK;
}

static fg_status prepare_row_batches(fg_objective *o, const fg_train_options *options) {
    size_t count;
    FG_TRY(fg_count_independent_rows(&o->context->error, o->graphs.whole, &count));
    FG_TRY(fg_blank_cases(count, options->batch, options->seed, o->arena, &o->rows));
    if (o->rows.batch == 0) {
        return FG_OK;
    }
    FG_TRY(shorten(o, o->graphs.whole, &o->shortened.whole));
    FG_TRY(shorten(o, o->graphs.bare, &o->shortened.bare));
    return shorten(o, o->graphs.free, &o->shortened.free);
}

static fg_status find_short_cases(fg_objective *o) {
    const fg_graph *graph = o->graphs.whole;
    const size_t least = o->cases.count > 1 && !o->fault ? fg_least_length(graph) : 0;
    if (least == 0) {
        return FG_OK;
    }
    o->short_cases = FG_ZEROS(o->arena, fg_short_case, o->cases.all[o->cases.count - 1].index + 1);
    FG_TRY(o->arena->status);
    for (const fg_case *one = o->cases.all; one < o->cases.all + o->cases.count; one++) {
        const fg_graph *applied;
        FG_TRY(fg_apply_case(o->context, graph, one, &applied));
        const fg_status status =
            fg_measure_case(graph, applied, least, o->arena, &o->short_cases[one->index]);
        fg_graph_release(applied);
        FG_TRY(status);
    }
    return FG_OK;
}

fg_status fg_objective_init(fg_context *context, const fg_graph *graph,
                            const fg_train_options *options, fg_arena *arena, fg_objective *o) {
    *o = (fg_objective){.context = context,
                        .arena = arena,
                        .query = {.method = options->method, .sweeps = options->sweeps},
                        .graphs.whole = fg_graph_retain(graph),
                        .outside = options->outside,
                        .seed = options->seed << 32};
    fg_arena_init(&o->for_curvature, context);
    fg_structure *structure;
    const fg_factor **losses;
    FG_TRY(fg_space_new(context, graph, options->parameters, arena, &o->space));
    FG_TRY(fg_proximal_new(context, graph, &o->space, arena, &o->proximal));
    FG_TRY(fg_set_ratios_aside(context, &o->space, arena, &o->graphs.whole));
    FG_TRY(fg_cases_new(context, options->cases, options->batch, options->seed, arena, &o->cases));
    FG_TRY(fg_survey_new(context, graph, arena, &o->survey));
    FG_TRY(fg_structure_new(context, o->graphs.whole, arena, &structure));
    for (size_t i = 0; i < o->cases.count; i++) {
        FG_TRY(observe_case(o, structure, &o->cases.all[i]));
    }
    FG_TRY(fg_space_measure(&o->space, o->survey));
    FG_TRY(fg_check_losses(context, o->graphs.whole, &o->space, structure, arena, &losses));
    o->fault = fg_structure_fault(structure);
    o->has_hidden_states = has_hidden_states(o->graphs.whole, structure);
    FG_TRY(options->statistics ? fg_accept_statistics(o, options, &o->fault) : FG_OK);
    FG_TRY(fg_em_plan_new(context, o->graphs.whole, &o->space, losses, structure, o->fault, arena,
                          &o->em));
    FG_EACH_BLOCK(block, &o->space) {
        block->has_closed_form &=
            !o->outside && (!o->statistics || block->variable->domain == FG_SIMPLEX);
    }
    FG_TRY(o->statistics ? FG_OK : derive_graphs(o, structure));
    FG_TRY(find_short_cases(o));
    const bool has_one_case =
        !options->cases || fg_length(options->cases) == 1 || options->cases->kind != FG_LIST;
    FG_TRY(options->batch > 0 && has_one_case && !o->statistics ? prepare_row_batches(o, options)
                                                                : FG_OK);
    return o->rows.batch > 0 ? FG_OK
                             : fg_flatten_data(context, o->graphs.whole, arena, &o->query.flat);
}

void fg_objective_drift(fg_objective *o, bool drifts) {
    for (size_t i = 0; i < FG_LENGTH(o->messages); i++) {
        fg_messages_release(o->messages[i]);
        o->messages[i] = NULL;
    }
    o->drifts = drifts;
    o->warm = drifts && !fg_has_stages(o->graphs.whole) && o->query.method == FG_METHOD_BP &&
              o->cases.count == 1 && o->cases.all->weight == 1 && !fg_on_batches(o) &&
              fg_count_role(o->graphs.whole, FG_ROLE_LOSS) == 0;
}

void fg_release_family(const fg_graph_family *graphs) {
    fg_graph_release(graphs->whole);
    fg_graph_release(graphs->bare);
    fg_graph_release(graphs->free);
}

void fg_objective_free(fg_objective *o) {
    fg_objective_drift(o, false);
    fg_release_family(&o->graphs);
    fg_release_family(&o->shortened);
    fg_arena_free(&o->for_curvature);
}

fg_point fg_point_new(const fg_objective *o) {
    return (fg_point){.values = FG_TAKE(o->arena, double, o->space.size),
                      .gradient = FG_TAKE(o->arena, double, o->space.size),
                      .closed_form = FG_TAKE(o->arena, double, o->space.size)};
}
