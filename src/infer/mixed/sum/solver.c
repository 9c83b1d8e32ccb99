/* A Gaussian-sum smoother, for models with many switches along a chain.
 *
 * It follows rival explanations side by side, and merges them only once they predict alike. So it
 * needs no iteration, and cannot circle between two times for one jump as a single Gaussian does.
 * passes.h has the method. */
#include "base/memory.h"
#include "infer/mixed/subsystem.h"
#include "infer/mixed/sum/passes.h"

enum { USUAL_HYPOTHESES = 16, USUAL_BRANCHES_EACH = 4 };

/* The real nodes are drawn exactly, given the switches. */
static fg_status give_draws(const fg_mixed *model, fg_trail *trail, uint64_t seed, fg_arena *arena,
                            fg_arena *scratch) {
    const size_t count = fg_draw_count(model->lowered.query);
    fg_switches switches;
    fg_subsystem reals = {0};
    fg_status status = fg_sum_draw_switches(trail, count, seed, arena, scratch, &switches);
    status = status == FG_OK
                 ? fg_subsystem_open(model, NULL, model->relation_count, true, arena, &reals)
                 : status;
    if (status == FG_OK) {
        fg_switches_give(&switches, count);
        status = fg_subsystem_realise(&reals, &switches, ~seed, trail->window.states, arena, NULL);
    }
    fg_subsystem_close(&reals);
    fg_switches_close(&switches);
    return status;
}

static fg_status solve(const fg_mixed *model, fg_trail *trail, fg_arena *arena, fg_arena scratch[2],
                       fg_outcome *outcome) {
    outcome->exact = false;
    FG_TRY(fg_trail_open(model, arena, trail));
    FG_TRY(fg_sum_filter(trail, scratch, outcome));
    fg_arena_free(scratch);
    FG_TRY(outcome->converged ? FG_OK : fg_sum_settle_doubts(trail, arena, scratch, outcome));
    if (model->lowered.query->goal == FG_FIND_BEST) {
        return fg_sum_give_best(trail, arena, scratch);
    }
    if (model->lowered.query->goal != FG_FIND_DRAWS) {
        return fg_sum_smooth(trail, scratch);
    }
    return trail->legs->is_sampled ? FG_OK
                                   : give_draws(model, trail, outcome->seed, arena, scratch);
}

static fg_status run(const fg_component *component, const void *plan, fg_arena *arena,
                     fg_outcome *outcome) {
    fg_trail trail;
    fg_arena scratch[2]; /* of one stage, and of the next */
    fg_arena_init(&scratch[0], component->problem->context);
    fg_arena_init(&scratch[1], component->problem->context);
    const fg_status status = solve(plan, &trail, arena, scratch, outcome);
    fg_trail_close(&trail);
    fg_arena_free(&scratch[0]);
    fg_arena_free(&scratch[1]);
    return status;
}

static fg_status analyse(const fg_component *component, fg_analysis *analysis) {
    fg_mixed *model;
    FG_TRY(fg_mixed_new(component, &model));
    analysis->plan = model;
    fg_filter_plan *plan = model->plan = FG_TAKE(&model->arena, fg_filter_plan, 1);
    FG_TRY(model->arena.status);
    FG_TRY(fg_plan_filter(model, analysis->scratch, plan));
    FG_TRY(plan->branches ? fg_give_way(component, FG_BRANCHES_OUT) : FG_OK);
    FG_TRY(component->problem->query->goal == FG_FIND_DRAWS ? fg_read_relations(model) : FG_OK);
    const double width = (double)model->widest;
    const double hypotheses = USUAL_HYPOTHESES * (double)plan->count;
    analysis->work = hypotheses * USUAL_BRANCHES_EACH * (100 + 4 * width * width * width);
    analysis->bytes = hypotheses / FG_LEG_LENGTH * (2 + width * width / 4) * sizeof(double) +
                      (double)model->arena.bytes;
    return FG_OK;
}

const fg_solver fg_gaussian_sum_solver = {
    .name = "gaussian_sum",
    .reason =
        "The model is linear and Gaussian given its switches, and a chain, so a smoother follows "
        "its rival explanations and merges those that come to agree.",
    .free_energy = "gaussian_sum",
    .method = FG_METHOD_AUTO,
    .kind = FG_FORM_NONE,
    .analyse = analyse,
    .run = run,
    .best = run,
    .draw = run,
};
