#include "learn/restarts.h"

#include <math.h>

#include "base/memory.h"
#include "infer/start/use.h"
#include "learn/curve_starts.h"
#include "learn/result.h"

enum {
    MOST_UNASKED = 12,
    UNASKED_NUMBERS = 60000, /* in the graph, summed over the cases and the unasked restarts */
    CASE_NUMBERS = 100,      /* what it costs to infer at all, in the same terms */
    UNANIMOUS = 3, /* if so many at first all find the same minimum, there is likely no other */
    MOST_IN_CURVE = 16, /* numbers */
    BRIEF_STEPS = 20,
    FURTHER_STEPS = 300,
    ENDLESS_STEPS = 2000, /* a first run that is cut off after so many was getting nowhere */
};

/* In nats. A smaller lead is as likely to come from a state that has settled on a few points. */
static const double CLEAR_LEAD = 2;

static const double CURVE_LEAD = 1e-4; /* a share of the objective, which a loss may scale */
static const double SAME_MINIMUM = 1e-2;

/* Whether a formula is not affine in the parameters, as in a curve's fit. */
static bool bends(const fg_objective *o, const fg_factor *factor, const fg_argument *formula) {
    const size_t count = (size_t)formula->input_count;
    bool *moves = FG_TAKE(o->arena, bool, count);
    const fg_rows *shared = FG_ZEROS(o->arena, fg_rows, count);
    for (size_t i = 0; moves && i < count; i++) {
        const fg_argument *input = &factor->arguments[(size_t)formula->first_input + i];
        moves[i] =
            input->source == FG_FROM_VARIABLE && o->space.block_of[input->reference.variable];
    }
    fg_dependence dependence;
    return o->arena->status == FG_OK &&
           fg_formula_dependence(formula->formula, shared, moves, o->arena, &dependence) == FG_OK &&
           !dependence.affine;
}

/* A covariance that is written as a product bends, but has no other minima worth a search. */
static bool is_noise(const fg_factor *factor, const fg_argument *formula) {
    const fg_meaning meaning = fg_use_of(factor, formula).meaning;
    return meaning == FG_AS_VARIANCE || meaning == FG_AS_PRECISION;
}

static bool fits_a_curve(const fg_objective *o) {
    for (size_t id = 0; o->space.size <= MOST_IN_CURVE && id < fg_factor_slots(o->graphs.whole);
         id++) {
        const fg_factor *factor = fg_factor_at(o->graphs.whole, id);
        for (int i = 0; factor && i < factor->argument_count; i++) {
            if (factor->arguments[i].source == FG_FROM_FORMULA &&
                !is_noise(factor, &factor->arguments[i]) &&
                bends(o, factor, &factor->arguments[i])) {
                return true;
            }
        }
    }
    return false;
}

static size_t count_unasked(const fg_run *first) {
    const fg_objective *o = first->objective;
    const bool is_lost = first->stopped == FG_STOP_STEPS && first->steps >= ENDLESS_STEPS &&
                         first->options->tolerance > 0 && !fg_on_batches(o);
    bool wanted =
        (first->stopped == FG_STOP_CONVERGED || first->stopped == FG_STOP_STALLED || is_lost) &&
        first->point.report.exact;
    FG_EACH_BLOCK(block, &o->space) {
        wanted &= !block->moves || !block->parameter->value;
    }
    double numbers = CASE_NUMBERS;
    for (size_t id = 0; wanted && id < fg_variable_slots(o->graphs.whole); id++) {
        const fg_variable *variable = fg_variable_at(o->graphs.whole, id);
        numbers += (double)variable->count * (double)fg_max_size(variable->size, variable->states);
    }
    const size_t count =
        (size_t)fmin(MOST_UNASKED, UNASKED_NUMBERS / numbers / (double)o->cases.count);
    return wanted && count > 0 && (o->has_hidden_states || fits_a_curve(o)) ? count : 0;
}

/* A variance at its floor wins on the objective by explaining a few points, and is no better. */
static bool is_ahead(const fg_run *run, const fg_run *best, double lead) {
    if (run->stopped == FG_STOP_DIVERGED || fg_run_is_floored(run) != fg_run_is_floored(best)) {
        return run->stopped != FG_STOP_DIVERGED && fg_run_is_floored(best);
    }
    return run->point.objective < best->point.objective - lead;
}

static fg_status run_asked(fg_run *run, const fg_run *best, bool *wins) {
    FG_TRY(fg_run_steps(run));
    *wins = is_ahead(run, best, 0);
    return FG_OK;
}

static fg_status run_until(fg_run *run, size_t steps) {
    const fg_train_options *options = run->options;
    fg_train_options shorter = *options;
    shorter.steps = fg_min_size(steps, options->steps);
    run->options = &shorter;
    const fg_status status = fg_run_steps(run);
    run->options = options;
    return status;
}

static fg_status run_unasked(fg_run *run, const fg_run *best, bool *wins) {
    const double lead =
        run->objective->has_hidden_states ? CLEAR_LEAD : CURVE_LEAD * fabs(best->point.objective);
    FG_TRY(run_until(run, BRIEF_STEPS));
    if (run->stopped == FG_STOP_STEPS && is_ahead(run, best, lead)) {
        FG_TRY(run_until(run, best->steps + FURTHER_STEPS));
    }
    *wins =
        run->stopped == FG_STOP_CONVERGED && !fg_run_is_floored(run) && is_ahead(run, best, lead);
    return FG_OK;
}

/* Two in three of a curve's restarts come from the data. */
static fg_status start_again(fg_run *run, size_t restart, bool is_curve) {
    FG_TRY(fg_out_of_time(run->objective->context) ? FG_CANCELLED : fg_run_start(run, restart));
    return is_curve && restart % 3 != 0 ? fg_start_curve(run, restart) : FG_OK;
}

fg_status fg_run_restarts(fg_run **best, fg_run *spare) {
    const fg_train_options *options = (*best)->options;
    fg_context *context = (*best)->objective->context;
    const bool asked = options->restarts != FG_RESTARTS_AS_NEEDED;
    size_t count = asked ? options->restarts : count_unasked(*best);
    FG_TRY(count > 0 ? fg_run_init((*best)->objective, options, spare)
                     : (*best)->objective->arena->status);
    const bool is_curve =
        count > 0 && !(*best)->objective->has_hidden_states && fits_a_curve((*best)->objective);
    bool unanimous = !asked && !is_curve; /* whose bad starts all end on the same flat line */
    for (size_t restart = 1; restart <= count && !fg_was_cut_short(*best); restart++) {
        bool wins = false;
        fg_status status = start_again(spare, restart, is_curve);
        if (status == FG_OK) {
            status = (asked ? run_asked : run_unasked)(spare, *best, &wins);
        }
        const bool cut_short =
            status == FG_CANCELLED || (status == FG_OK && fg_was_cut_short(spare));
        unanimous &= status == FG_OK &&
                     fabs(spare->point.objective - (*best)->point.objective) < SAME_MINIMUM;
        count = unanimous && restart == UNANIMOUS ? restart : count;
        if (wins) {
            fg_run *beaten = *best;
            *best = spare;
            spare = beaten;
        }
        if (cut_short) {
            (*best)->stopped = fg_out_of_time(context) ? FG_STOP_DEADLINE : FG_STOP_CANCELLED;
        } else if (status == FG_DEFERRED || status == FG_OVERLOADED || status == FG_TOO_EXPENSIVE) {
            return status; /* any other failure is that of a start outside the model's domain */
        }
    }
    return FG_OK;
}
