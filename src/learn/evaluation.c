/* The objective and its gradient at one point: see objective.h. */
#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "factors/input.h"
#include "graph/private.h"
#include "learn/objective.h"
#include "learn/row_batches.h"
#include "learn/statistics.h"
#include "math/dense.h"

typedef struct {
    fg_objective *objective;
    unsigned wanted;
    fg_point *point;
    fg_arena arena;
    fg_em_step em;
    size_t answers;
    fg_graph_family graphs; /* at the point */
} evaluation;

/* A report's texts may die with its answer. */
static const char *keep_text(fg_arena *arena, const char *kept, const char *text) {
    return !text || (kept && strcmp(kept, text) == 0) ? kept
                                                      : fg_arena_text(arena, text, strlen(text));
}

static int inexactness(const fg_report *report) {
    return !report->exact + !report->converged;
}

static void keep_report(fg_arena *arena, const fg_report *report, fg_report *kept) {
    *kept = (fg_report){.method = keep_text(arena, kept->method, report->method),
                        .reason = keep_text(arena, kept->reason, report->reason),
                        .exact = report->exact,
                        .converged = report->converged,
                        .sweeps = report->sweeps,
                        .residual = report->residual,
                        .free_energy = keep_text(arena, kept->free_energy, report->free_energy)};
}

static fg_status infer(evaluation *e, const fg_graph *graph, double weight, fg_arena *arena,
                       fg_answer *answer) {
    fg_objective *o = e->objective;
    fg_query query = o->query;
    query.gradient = e->wanted & FG_WITH_GRADIENT;
    query.seed = o->drifts && query.gradient ? ++o->seed : 0;
    if (o->warm) {
        const fg_messages **kept = &o->messages[weight < 0];
        const fg_messages *before = *kept;
        if (!before) { /* until messages have reached everywhere there may be no beliefs */
            query.sweeps.max_sweeps =
                fg_max_size(query.sweeps.max_sweeps, fg_query_default().sweeps.max_sweeps);
        }
        FG_TRY(fg_messages_step(o->context, graph, before, &query, arena, answer, kept));
        fg_messages_release(before);
        return FG_OK;
    }
    if (!(e->wanted & FG_WITH_CLOSED_FORM)) {
        return fg_infer(o->context, graph, &query, arena, answer);
    }
    fg_query for_em = query;
    FG_TRY(fg_em_ask(&o->em, graph, arena, &for_em));
    e->em.weight = weight;
    FG_TRY(fg_infer_visiting(o->context, graph, &for_em, &(fg_visitor){fg_em_visit, &e->em}, arena,
                             answer));
    return fg_count_role(graph, FG_ROLE_LOSS) > 0
               ? fg_infer(o->context, graph, &query, arena, answer)
               : FG_OK;
}

static fg_status add_answer(evaluation *e, const fg_answer *answer, double weight) {
    fg_objective *o = e->objective;
    fg_point *point = e->point;
    if (answer->report.undefined) {
        return FG_FAIL(&o->context->error, FG_UNDERDETERMINED,
                       "there is no free energy to lower: %s", answer->report.undefined);
    }
    point->objective += weight * answer->free_energy;
    point->free_energy += weight > 0 ? weight * answer->free_energy : 0;
    for (size_t i = 0; i < answer->gradient_count; i++) {
        const fg_parameter_block *block = o->space.block_of[answer->gradients[i].variable->id];
        fg_axpy(block->size, weight, answer->gradients[i].values, point->gradient + block->first);
    }
    if (e->answers++ == 0 || inexactness(&answer->report) > inexactness(&point->report)) {
        keep_report(o->arena, &answer->report, &point->report);
    }
    return o->arena->status;
}

static fg_status add_graph(evaluation *e, const fg_graph *graph, double weight) {
    fg_arena arena;
    fg_arena_init(&arena, e->objective->context);
    fg_answer answer;
    fg_status status = infer(e, graph, weight, &arena, &answer);
    if (status == FG_OK) {
        status = add_answer(e, &answer, weight);
    }
    fg_arena_free(&arena);
    return status;
}

static fg_status add_free_graph(evaluation *e, const fg_graph *clamped, double weight) {
    const fg_objective *o = e->objective;
    const fg_graph *released;
    FG_TRY(fg_edit_field(o->context, clamped, "release", o->released, NULL, &released));
    const fg_status status = add_graph(e, released, weight);
    fg_graph_release(released);
    if (status != FG_UNDERDETERMINED) {
        return status;
    }
    return FG_FAIL(
        &o->context->error, FG_COLLAPSE,
        "training would lower the energy everywhere, not just at the data: %s, and "
        "without its data the graph cannot be normalised; give each root a prior, however "
        "wide, and write any relation without a direction as a `gaussian`",
        o->fault);
}

/* A negative weight is that of the free graph. */
static fg_status add_case(evaluation *e, const fg_graph *graph, const fg_case *one, double weight) {
    fg_context *context = e->objective->context;
    if (weight == 0) {
        return FG_OK;
    }
    const fg_graph *applied;
    const fg_short_case *short_cases = e->objective->short_cases;
    FG_TRY(short_cases && short_cases[one->index].length > 0
               ? fg_apply_short_case(context, graph, &short_cases[one->index], &applied)
               : fg_apply_case(context, graph, one, &applied));
    const fg_status status =
        weight > 0 ? add_graph(e, applied, weight) : add_free_graph(e, applied, weight);
    fg_graph_release(applied);
    return fg_in_case(context, one, status);
}

/* Each case counts `scale` times its weight. */
static fg_status add_cases(evaluation *e, const fg_case *cases, size_t count, double scale) {
    const fg_objective *o = e->objective;
    double total = 0;
    for (size_t i = 0; i < count; i++) {
        const double weight = cases[i].weight * scale;
        const double with_penalties =
            !e->graphs.bare ? weight : i == 0 && !(e->wanted & FG_WITHOUT_PENALTIES);
        FG_TRY(add_case(e, e->graphs.whole, &cases[i], with_penalties));
        FG_TRY(add_case(e, e->graphs.bare, &cases[i], weight - with_penalties));
        FG_TRY(o->has_inputs ? add_case(e, e->graphs.free, &cases[i], -weight) : FG_OK);
        total += weight;
    }
    return e->graphs.free && !o->has_inputs ? add_free_graph(e, e->graphs.free, -total) : FG_OK;
}

static bool takes_rows(const evaluation *e) {
    return (e->wanted & FG_ON_BATCH) && e->objective->rows.batch > 0;
}

static fg_status add_data(evaluation *e) {
    fg_objective *o = e->objective;
    fg_cases *source = takes_rows(e) ? &o->rows : &o->cases;
    if (!(e->wanted & FG_ON_BATCH) || source->batch == 0) {
        return add_cases(e, source->all, source->count, 1);
    }
    const fg_case *batch = fg_next_batch(source);
    const double scale = (double)source->count / (double)source->batch;
    if (!takes_rows(e)) {
        return add_cases(e, batch, source->batch, scale);
    }
    const fg_value data = fg_data_of_rows(o->graphs.whole, batch, source->batch, &e->arena);
    FG_TRY(e->arena.status);
    return add_cases(e, &(fg_case){&data, SIZE_MAX, 1, 0}, 1, scale);
}

static fg_status add_outside(evaluation *e) {
    const fg_objective *o = e->objective;
    double **gradients = FG_ZEROS(&e->arena, double *, fg_variable_slots(e->graphs.whole));
    FG_TRY(e->arena.status);
    FG_EACH_BLOCK(block, &o->space) {
        gradients[block->variable->id] = e->point->gradient + block->first;
    }
    return o->outside->add(o->outside->user, e->graphs.whole, &e->point->objective,
                           e->wanted & FG_WITH_GRADIENT ? gradients : NULL);
}

static void add_pseudocounts(const fg_space *space, fg_point *point) {
    FG_EACH_BLOCK(block, space) {
        for (size_t i = block->first; block->pseudocount > 0 && i < block->first + block->size;
             i++) {
            point->objective -= block->pseudocount * log(point->values[i]);
            point->gradient[i] -= block->pseudocount / point->values[i];
        }
    }
}

fg_status fg_place_values(const fg_objective *o, const fg_graph *graph, const double *values,
                          fg_arena *scratch, const fg_graph **placed) {
    fg_builder record = fg_build(scratch, o->space.block_count);
    FG_EACH_BLOCK(block, &o->space) {
        if (block->moves || !block->parameter->value) {
            fg_put(&record, block->variable->name, fg_block_value(scratch, block, values));
        }
    }
    return fg_edit_field(o->context, graph, "parameters", fg_built_record(&record), scratch,
                         placed);
}

static fg_status place_graphs(evaluation *e) {
    const fg_objective *o = e->objective;
    const bool needs_bare = o->cases.count > 1 || o->cases.all->weight > 1 || takes_rows(e) ||
                            (e->wanted & FG_WITHOUT_PENALTIES);
    const fg_graph_family *graphs = takes_rows(e) ? &o->shortened : &o->graphs;
    const fg_graph *const from[] = {graphs->whole, needs_bare ? graphs->bare : NULL, graphs->free};
    const fg_graph **const to[] = {&e->graphs.whole, &e->graphs.bare, &e->graphs.free};
    for (size_t i = 0; i < FG_LENGTH(from); i++) {
        FG_TRY(from[i] ? fg_place_values(o, from[i], e->point->values, &e->arena, to[i]) : FG_OK);
    }
    return FG_OK;
}

static fg_status evaluate(evaluation *e) {
    fg_objective *o = e->objective;
    fg_point *point = e->point;
    const size_t size = o->space.size;
    FG_TRY(fg_spend(o->context, 20 * (double)size));
    FG_TRY(place_graphs(e));
    if (o->statistics) {
        fg_read_statistics(o, point);
    } else {
        FG_TRY(add_data(e));
    }
    FG_TRY(o->outside ? add_outside(e) : FG_OK);
    add_pseudocounts(&o->space, point);
    if (!isfinite(point->objective) || !fg_all_finite(size, point->gradient)) {
        return FG_FAIL(&o->context->error, FG_INVALID,
                       "the free energy or its gradient is not finite at these parameters");
    }
    if (e->em.obstacle) {
        fg_error_set(&o->obstacle, FG_INVALID,
                     "the rule `em` cannot apply, since %s; leave `rule` out, or use `lbfgs`",
                     e->em.obstacle);
    }
    point->has_closed_form = (e->wanted & FG_WITH_CLOSED_FORM) && !e->em.obstacle;
    if (!point->has_closed_form) {
        return FG_OK;
    }
    memcpy(point->closed_form, point->values, size * sizeof *point->values);
    return fg_em_finish(&e->em, point->gradient, point->closed_form);
}

fg_status fg_evaluate(fg_objective *o, unsigned wanted, fg_point *point) {
    evaluation e = {.objective = o, .wanted = wanted, .point = point};
    fg_arena_init(&e.arena, o->context);
    e.em =
        (fg_em_step){.context = o->context, .space = &o->space, .plan = &o->em, .arena = &e.arena};
    point->objective = point->free_energy = 0;
    point->has_closed_form = false;
    fg_fill(o->space.size, 0, point->gradient);

    const fg_status status = evaluate(&e);
    fg_release_family(&e.graphs);
    fg_arena_free(&e.arena);
    if (status == FG_INVALID || status == FG_IMPOSSIBLE_DATA || status == FG_UNDERDETERMINED ||
        status == FG_COLLAPSE) {
        o->obstacle = o->context->error;
        point->objective = point->free_energy = INFINITY;
        return FG_OK;
    }
    return status;
}
