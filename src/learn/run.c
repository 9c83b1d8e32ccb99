#include "learn/run.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "factors/input.h"
#include "infer/start/start.h"
#include "learn/search/plateau.h"
#include "math/dense.h"

enum {
    EM_STEPS = 10,   /* of the default rule */
    LENS_STEPS = 10, /* over which a lens must be still, to have converged */
    CREEP_STEPS = 100,
};

static const double FIRST_PACE = 5;
static const double MOST_CREEP = 1e-7;

static fg_lens_state state_new(fg_arena *arena, size_t size) {
    return (fg_lens_state){FG_TAKE(arena, double, size),
                           FG_TAKE(arena, double, fg_multiply_sizes(FG_MOST_SLOTS, size))};
}

fg_status fg_run_init(fg_objective *objective, const fg_train_options *options, fg_run *run) {
    fg_arena *arena = objective->arena;
    const fg_space *space = &objective->space;
    *run = (fg_run){.objective = objective,
                    .options = options,
                    .rules = FG_ZEROS(arena, fg_rule, space->block_count),
                    .point = fg_point_new(objective),
                    .state = state_new(arena, space->size),
                    .trial = fg_point_new(objective),
                    .trial_state = state_new(arena, space->size),
                    .steps_taken = FG_TAKE(arena, size_t, space->block_count)};
    run->turner = fg_turner_new(objective, run->rules, run->steps_taken);
    return fg_lbfgs_init(objective, run->rules, &run->lbfgs);
}

/* Rules */

static fg_rule *rule_of(const fg_run *run, const fg_parameter_block *block) {
    return &run->rules[block - run->objective->space.blocks];
}

static unsigned bit(fg_rule rule) {
    return 1U << rule;
}

static const unsigned LENSES = 1U << FG_RULE_GRADIENT_DESCENT | 1U << FG_RULE_MOMENTUM |
                               1U << FG_RULE_NESTEROV | 1U << FG_RULE_ADAM;

static unsigned rules_in_force(const fg_run *run) {
    unsigned rules = 0;
    FG_EACH_BLOCK(block, &run->objective->space) {
        rules |= bit(*rule_of(run, block));
    }
    return rules & ~bit(FG_RULE_AUTO);
}

static bool seeks_convergence(const fg_run *run) {
    return run->options->tolerance > 0;
}

/* The default rule keeps no state for adam, which it would take for that of L-BFGS. */
bool fg_keeps_state(const fg_run *run, const fg_parameter_block *block) {
    return block->optimiser.rule != FG_RULE_AUTO || !fg_on_batches(run->objective);
}

size_t fg_steps_taken(const fg_run *run, const fg_parameter_block *block) {
    const bool resumes = run->resumes && fg_keeps_state(run, block);
    return fg_add_sizes(run->steps, resumes ? block->parameter->steps : 0);
}

/* Steps that are asked for one by one follow the same course as when asked for together. */
static bool has_em_steps_left(const fg_run *run, const fg_parameter_block *block) {
    return (seeks_convergence(run) ? run->steps : fg_steps_taken(run, block)) < EM_STEPS;
}

static fg_status choose_rule(fg_run *run, const fg_parameter_block *block) {
    const bool batched = fg_on_batches(run->objective);
    fg_rule rule = block->moves ? block->optimiser.rule : FG_RULE_AUTO;
    if (block->moves && rule == FG_RULE_AUTO) {
        const bool closed =
            block->has_closed_form && (run->objective->statistics || has_em_steps_left(run, block));
        rule = batched          ? FG_RULE_ADAM
               : block->is_tied ? FG_RULE_GRADIENT_DESCENT
               : closed         ? FG_RULE_EM
                                : FG_RULE_LBFGS;
    }
    *rule_of(run, block) = rule;
    if (block->is_tied && (rule == FG_RULE_EM || rule == FG_RULE_LBFGS)) {
        return FG_FAIL(&run->objective->context->error, FG_INVALID,
                       "the attached Optimizer ties \"%s\", so its rule cannot be `%s`; leave "
                       "`rule` out, or use one with a rate",
                       block->variable->name, fg_rule_names[rule]);
    }
    if (run->objective->statistics && block->moves && !fg_rule_has_rate(block->optimiser.rule) &&
        !(rule == FG_RULE_EM && block->has_closed_form)) {
        return FG_FAIL(&run->objective->context->error, FG_INVALID,
                       "the rule of \"%s\" needs the cases themselves; with `statistics`, use a "
                       "rule with a rate, or `em` for a simplex",
                       block->variable->name);
    }
    if (batched && (rule == FG_RULE_EM || rule == FG_RULE_LBFGS)) {
        fg_error *error = &run->objective->context->error;
        fg_error_set(error, FG_INVALID,
                     "the rule `%s` of \"%s\" needs all the cases in each step; leave out `batch`, "
                     "or use `adam`",
                     fg_rule_names[rule], block->variable->name);
        return fg_in_field(error, "batch", FG_INVALID);
    }
    return FG_OK;
}

/* Passes the default rule's parameters from EM to L-BFGS: all of them, or those whose time is up.
 * Returns whether there were any. */
static bool hand_over(fg_run *run, bool all) {
    bool any = false;
    FG_EACH_BLOCK(block, &run->objective->space) {
        if (*rule_of(run, block) == FG_RULE_EM && block->optimiser.rule == FG_RULE_AUTO &&
            (all || !has_em_steps_left(run, block))) {
            *rule_of(run, block) = FG_RULE_LBFGS;
            fg_lbfgs_reset(&run->lbfgs);
            any = true;
        }
    }
    return any;
}

/* Starting */

static fg_status start_block(fg_run *run, const fg_parameter_block *block, size_t restart) {
    const fg_objective *o = run->objective;
    const fg_parameter *parameter = block->parameter;
    const size_t bytes = block->size * sizeof(double);
    double *stored = run->state.stored + block->first;
    double *seen = run->point.values + block->first;
    double *slots = run->state.slots + FG_MOST_SLOTS * block->first;
    fg_fill(fg_slots_of(block, *rule_of(run, block)) * block->size, 0, slots);
    if (!parameter->value || (restart > 0 && block->moves)) {
        const uint64_t seed =
            run->options->seed + (block->moves ? restart * 0x9e3779b97f4a7c15 : 0);
        FG_TRY(fg_start(o->context, o->survey, block->variable, seed, restart > 0 && block->moves,
                        stored));
        for (size_t i = 0; parameter->value && i < block->size; i++) {
            stored[i] = o->space.frozen[block->first + i] ? parameter->value[i] : stored[i];
        }
        memcpy(seen, stored, bytes);
        return FG_OK;
    }
    memcpy(stored, parameter->value, bytes);
    memcpy(seen, parameter->seen, bytes);
    if (parameter->slot_count > 0 && fg_rule_has_rate(*rule_of(run, block)) &&
        fg_keeps_state(run, block) &&
        parameter->slot_count == fg_slots_of(block, *rule_of(run, block))) {
        memcpy(slots, parameter->slots, parameter->slot_count * bytes);
    }
    return FG_OK;
}

fg_status fg_run_start(fg_run *run, size_t restart) {
    run->resumes = restart == 0;
    run->steps = run->used = 0;
    fg_lbfgs_reset(&run->lbfgs);
    FG_EACH_BLOCK(block, &run->objective->space) {
        FG_TRY(choose_rule(run, block));
        FG_TRY(start_block(run, block, restart));
    }
    fg_objective_drift(run->objective, (rules_in_force(run) & ~LENSES) == 0);
    return run->resumes ? fg_lbfgs_recall(&run->lbfgs) : FG_OK;
}

/* Stepping */

static double magnitude(const fg_run *run) {
    const double objective = run->point.objective;
    return fabs(objective) + fmin(1, fabs(run->first_objective - objective));
}

static double negligible(const fg_run *run) {
    return fmax(run->options->tolerance, 8 * DBL_EPSILON) * magnitude(run);
}

/* What the next step, if there is one, needs to know of a point. */
static unsigned wanted_after(const fg_run *run, size_t steps) {
    if (steps >= run->options->steps) {
        return 0;
    }
    const bool closed = rules_in_force(run) & bit(FG_RULE_EM);
    return FG_WITH_GRADIENT | FG_ON_BATCH | (closed ? FG_WITH_CLOSED_FORM : 0);
}

/* Training on batches starts boldly, and slows to a halt so that their noise averages out. */
static double pace(const fg_run *run) {
    const double left = 1 - (double)run->steps / (double)run->options->steps;
    return seeks_convergence(run) ? FIRST_PACE * left * left : 1;
}

static fg_status propose(fg_run *run, unsigned wanted) {
    const fg_space *space = &run->objective->space;
    FG_EACH_BLOCK(block, space) {
        run->steps_taken[block - space->blocks] = fg_steps_taken(run, block);
    }
    run->turner.pace = pace(run);
    FG_TRY(fg_turn_lenses(&run->turner, &run->point, &run->state, &run->trial_state,
                          run->trial.values));
    FG_EACH_BLOCK(block, space) {
        if (*rule_of(run, block) == FG_RULE_EM) {
            memcpy(run->trial.values + block->first, run->point.closed_form + block->first,
                   block->size * sizeof(double));
        }
    }
    return fg_evaluate(run->objective, wanted, &run->trial);
}

/* A value that is not finite has no objective. */
static bool has_diverged(const fg_run *run) {
    bool finite = !isinf(run->trial.objective);
    FG_EACH_BLOCK(block, &run->objective->space) {
        const fg_rule rule = *rule_of(run, block);
        finite &= !fg_rule_has_rate(rule) ||
                  fg_all_finite(fg_slots_of(block, rule) * block->size,
                                run->trial_state.slots + FG_MOST_SLOTS * block->first);
    }
    return !finite;
}

/* The lenses and EM. An EM step that would raise F, by rounding or at a floor, is not taken. */
static fg_status step_together(fg_run *run, unsigned rules, unsigned wanted) {
    const bool finds_rate = fg_finds_rate(&run->turner);
    do {
        FG_TRY(propose(run, wanted | (finds_rate ? FG_WITH_GRADIENT : 0)));
    } while (finds_rate && fg_has_overshot(&run->turner, &run->trial));
    if (rules & LENSES) {
        if (has_diverged(run)) {
            run->stopped = FG_STOP_DIVERGED;
            return FG_OK;
        }
    } else if (run->trial.objective > run->point.objective &&
               (run->trial.report.exact || isinf(run->trial.objective))) {
        return FG_OK;
    }
    fg_swap_points(&run->point, &run->trial);
    const fg_lens_state state = run->state;
    run->state = run->trial_state;
    run->trial_state = state;
    return FG_OK;
}

/* The gain of the step that was `age` before the last. */
static double gain(const fg_run *run, size_t age) {
    const size_t step = run->steps - 1 - age;
    return (step > 0 ? run->trace[step - 1] : run->first_objective) - run->trace[step];
}

static bool was_still(const fg_run *run, size_t steps) {
    double moved = 0;
    for (size_t age = 0; age < steps && age < run->steps; age++) {
        moved += fabs(gain(run, age));
    }
    return run->steps >= steps && moved <= negligible(run);
}

/* EM's gains shrink by a steady ratio, so what is left of them is a geometric series. */
static bool em_has_converged(const fg_run *run) {
    const double last = fabs(gain(run, 0));
    if (last <= 8 * DBL_EPSILON * magnitude(run)) {
        return true;
    }
    return run->steps > 1 && last <= negligible(run) * (1 - last / fabs(gain(run, 1)));
}

/* Along a ridge that runs out to an edge of the model, as when a covariance loses rank, a search
 * gains a little in every step without end. */
static bool only_creeps(const fg_run *run) {
    const double share = fmin(MOST_CREEP, CREEP_STEPS * CREEP_STEPS * run->options->tolerance);
    return run->steps > CREEP_STEPS &&
           run->trace[run->steps - 1 - CREEP_STEPS] - run->point.objective <=
               share * magnitude(run);
}

static void judge(fg_run *run, unsigned rules, fg_search searched) {
    const bool em_done = !(rules & bit(FG_RULE_EM)) || em_has_converged(run);
    if (hand_over(run, em_done && seeks_convergence(run)) || !seeks_convergence(run) ||
        fg_on_batches(run->objective)) {
        return;
    }
    if (rules & LENSES) {
        run->stopped = was_still(run, LENS_STEPS) ? FG_STOP_CONVERGED : run->stopped;
    } else if (em_done && searched != FG_SEARCH_MOVED) {
        run->stopped = searched == FG_SEARCH_SETTLED ? FG_STOP_CONVERGED : FG_STOP_STALLED;
    } else if (em_done && (was_still(run, 3) || only_creeps(run))) {
        run->stopped = run->lbfgs.met_edge ? FG_STOP_STALLED : FG_STOP_CONVERGED;
    }
}

static fg_status search(fg_run *run, unsigned wanted, fg_search *searched) {
    fg_lbfgs *lbfgs = &run->lbfgs;
    run->measured_at = lbfgs->measured ? run->measured_at : run->point.objective;
    FG_TRY(seeks_convergence(run) ? fg_lbfgs_measure(lbfgs, &run->point) : FG_OK);
    return fg_lbfgs_step(lbfgs, wanted, negligible(run), &run->point, searched);
}

/* A search may stand still on a plateau, or because scales that were measured far away no longer
 * hold. */
static fg_status look_again(fg_run *run, unsigned wanted) {
    const double far = run->lbfgs.has_kinks ? 100 * negligible(run) : 0.1;
    bool goes_on = run->lbfgs.measured && run->measured_at - run->point.objective > far;
    FG_TRY(goes_on ? FG_OK
                   : fg_leave_plateau(&run->lbfgs, wanted, negligible(run), &run->point, &goes_on));
    if (goes_on) {
        fg_lbfgs_reset(&run->lbfgs);
        run->stopped = FG_STOP_STEPS;
        run->trace[run->steps - 1] = run->point.objective;
    }
    return FG_OK;
}

static fg_status take_step(fg_run *run) {
    fg_objective *o = run->objective;
    run->trace = fg_arena_grow(o->arena, run->trace, &run->trace_capacity, run->steps + 1,
                               sizeof *run->trace);
    FG_TRY(o->arena->status);
    FG_TRY(fg_spend(o->context, 100 + 10 * (double)o->space.size));
    if ((rules_in_force(run) & bit(FG_RULE_EM)) && !run->point.has_closed_form) {
        hand_over(run, true);
        if (rules_in_force(run) & bit(FG_RULE_EM)) {
            o->context->error = o->obstacle;
            return o->obstacle.status;
        }
    }
    const unsigned rules = rules_in_force(run);
    const bool searches = rules & bit(FG_RULE_LBFGS);
    const unsigned wanted = wanted_after(run, run->steps + 1) | (searches ? FG_WITH_GRADIENT : 0);
    fg_search searched = FG_SEARCH_SETTLED;
    FG_TRY(rules & ~bit(FG_RULE_LBFGS) ? step_together(run, rules, wanted) : FG_OK);
    if (run->stopped == FG_STOP_DIVERGED) {
        return FG_OK;
    }
    FG_TRY(searches ? search(run, wanted, &searched) : FG_OK);
    run->used |= rules;
    run->trace[run->steps++] = run->point.objective;
    fg_report_progress(o->context, &(fg_progress){"step", run->steps, run->options->steps,
                                                  fabs(gain(run, 0)), run->point.free_energy});
    judge(run, rules, searched);
    return run->stopped != FG_STOP_STEPS && searches ? look_again(run, wanted) : FG_OK;
}

static fg_status take_steps(fg_run *run) {
    fg_objective *o = run->objective;
    while (run->stopped == FG_STOP_STEPS && run->steps < run->options->steps) {
        FG_TRY(fg_out_of_time(o->context) ? FG_OK : take_step(run));
        if (fg_out_of_time(o->context) && run->steps < run->options->steps &&
            (run->stopped == FG_STOP_STEPS || run->stopped == FG_STOP_STALLED)) {
            run->stopped = FG_STOP_DEADLINE;
        }
    }
    return FG_OK;
}

fg_status fg_run_steps(fg_run *run) {
    fg_objective *o = run->objective;
    FG_TRY(fg_evaluate(o, wanted_after(run, 0), &run->point));
    if (isinf(run->point.objective)) {
        o->context->error = o->obstacle;
        return o->obstacle.status;
    }
    run->first_objective = run->point.objective;
    run->stopped = FG_STOP_STEPS;
    fg_status status = take_steps(run);
    if (status == FG_CANCELLED) {
        run->stopped = FG_STOP_CANCELLED;
        status = FG_OK;
    }
    FG_EACH_BLOCK(block, &o->space) {
        if (block->moves && *rule_of(run, block) != FG_RULE_NESTEROV) {
            memcpy(run->state.stored + block->first, run->point.values + block->first,
                   block->size * sizeof(double));
        }
    }
    if (status == FG_OK && fg_on_batches(o) && run->steps < run->options->steps) {
        run->point.objective = run->point.free_energy = NAN; /* only a batch has been there */
    }
    return status;
}
