/* A Gaussian-sum smoother, for models with many switches along a chain.
 *
 * It follows rival explanations side by side, and merges them only once they predict alike. So it
 * needs no iteration, and cannot circle between two times for one jump as a single Gaussian does.
 * passes.h has the method. */
#include "base/memory.h"
#include "infer/mixed/sum/passes.h"

enum { USUAL_HYPOTHESES = 16 };

typedef struct {
    fg_arena trail;
    fg_arena scratch[2]; /* of one stage, and of the next */
} arenas;

static fg_status solve(const fg_mixed *model, fg_arena *arena, arenas *own, fg_outcome *outcome) {
    fg_window window;
    fg_trail trail;
    outcome->exact = false;
    FG_TRY(fg_window_init(model, model->plan, arena, &window));
    FG_TRY(fg_sum_filter(&window, arena, &own->trail, own->scratch, &trail, outcome));
    return fg_draw_count(model->lowered.query) > 0
               ? fg_sum_draw(&window, &trail, outcome->seed, arena, own->scratch)
               : fg_sum_smooth(&window, &trail, own->scratch);
}

static fg_status run(const fg_component *component, const void *plan, fg_arena *arena,
                     fg_outcome *outcome) {
    arenas own;
    fg_arena_init(&own.trail, component->problem->context);
    fg_arena_init(&own.scratch[0], component->problem->context);
    fg_arena_init(&own.scratch[1], component->problem->context);
    const fg_status status = solve(plan, arena, &own, outcome);
    fg_arena_free(&own.trail);
    fg_arena_free(&own.scratch[0]);
    fg_arena_free(&own.scratch[1]);
    return status;
}

static fg_status analyse(const fg_component *component, fg_analysis *analysis) {
    fg_mixed *model;
    FG_TRY(fg_mixed_new(component, &model));
    analysis->plan = model;
    fg_filter_plan *plan = model->plan = FG_TAKE(&model->arena, fg_filter_plan, 1);
    FG_TRY(model->arena.status);
    FG_TRY(fg_plan_filter(model, analysis->scratch, plan));
    for (uint32_t i = 0; i < model->relation_count; i++) {
        const double width = (double)model->relations[i].width;
        const double branches = USUAL_HYPOTHESES * (double)model->relations[i].case_count;
        analysis->work += branches * (100 + 4 * width * width * width);
        analysis->bytes += USUAL_HYPOTHESES * (2 + width * width / 4) * sizeof(double);
    }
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
