/* The chains are annealed several times over, to find the data's rival explanations (leaps.h). Then
 * they run until they agree with each other. */
#include "infer/mixed/gibbs/sampler.h"

#include <math.h>

#include "base/memory.h"
#include "infer/mixed/blend.h"
#include "infer/mixed/gibbs/estimates.h"
#include "infer/mixed/gibbs/leaps.h"
#include "infer/mixed/gibbs/redraws.h"

enum {
    /* A sweep is so many tours, or as many as make this work, but at least one. A query that allows
     * only a few sweeps gets short ones. */
    MOST_TOURS_PER_SWEEP = 16,
    WORK_PER_SWEEP = 2000000,
    TOURS_PER_LEAP = 4,

    ANNEALING_SWEEPS = 3,
    STARTING_REDRAWS = 2,
    HAUNTING_TOURS = 4, /* and one sweep */
    FEWEST_SWEEPS = 16,
    FEWEST_REDRAWS = 128,
    USUAL_TOURS = 100,

    /* Quantiles are those of a mixture of Gaussians, of about so many numbers in all. */
    MIXTURE_NUMBERS = 1 << 20,
    FEWEST_GAUSSIANS = 256,
    MOST_GAUSSIANS = 4096,
};

/* The standard error that will do: the first until this much work is done, and then more. */
static const double fine_error = 0.005;
static const double coarse_error = 0.02;
static const double slight_work = 1e8;
static const double most_work = 5e9;
static const double most_tour_work = 5e7;

static const double significance = 3; /* in standard errors */
static const double freezing_power = 20;

typedef struct {
    const fg_mixed *model;
    fg_context *context;
    fg_arena *arena;
    fg_hints hints;
    fg_outcome *outcome;
    fg_chains chains;
    fg_leaps leaps;
    fg_redraws redraws;
    fg_estimates estimates;
    size_t tours_per_sweep, tours_done, redraws_done;
} sampler;

static double work_of_redraws(const sampler *s) {
    return s->redraws_done > 0 ? (double)s->redraws_done * s->redraws.work : 0;
}

static double work_of_tours(const sampler *s) {
    return (double)s->tours_done * s->chains.tree->work;
}

static fg_status redraw(sampler *s) {
    s->redraws_done += isfinite(s->redraws.work);
    return fg_redraw(&s->redraws);
}

/* Redraws get as much work as the tours. */
static fg_status advance(sampler *s, size_t tours, double weight) {
    for (size_t some; tours > 0; tours -= some) {
        const bool leaps = fg_leaps_pay(&s->leaps);
        some = fg_min_size(tours, TOURS_PER_LEAP - s->tours_done % TOURS_PER_LEAP);
        FG_TRY(work_of_redraws(s) + s->redraws.work <= work_of_tours(s) ? redraw(s) : FG_OK);
        FG_TRY(leaps && s->tours_done % TOURS_PER_LEAP == 0 ? fg_leap(&s->leaps) : FG_OK);
        FG_TRY(fg_chains_run(&s->chains, 1, some, weight));
        s->tours_done += some;
    }
    return FG_OK;
}

/* The first chains start at some hints, and the others are annealed. */
static fg_status restart(sampler *s, double power, size_t first_hint, size_t hint_count) {
    const size_t node_count = s->model->component.network->node_count;
    const size_t tours = ANNEALING_SWEEPS * s->tours_per_sweep;
    FG_TRY(hint_count < FG_CHAINS ? fg_chains_anneal(&s->chains, power, tours) : FG_OK);
    for (int i = 0; i < STARTING_REDRAWS && !fg_out_of_time(s->context); i++) {
        FG_TRY(work_of_redraws(s) < most_work / 2 ? redraw(s) : FG_OK);
    }
    for (size_t i = 0; i < hint_count; i++) {
        fg_copy_states(&s->chains, s->hints.states + (first_hint + i) * node_count,
                       s->chains.each[i].states);
    }
    return fg_chains_recentre(&s->chains);
}

/* Hints that fill a round go first. The rest go last, so that their chains carry on from there. */
static fg_status explore(sampler *s) {
    const size_t full = s->hints.count / FG_CHAINS;
    const size_t rounds = fg_min_size(full + s->tours_per_sweep, FG_MOST_HAUNTS / FG_CHAINS);
    FG_TRY(fg_leaps_open(&s->chains, rounds * FG_CHAINS, &s->leaps));
    for (size_t round = 0; round < rounds; round++) {
        const size_t rest = round + 1 == rounds ? s->hints.count % FG_CHAINS : 0;
        FG_TRY(
            restart(s, 1, FG_CHAINS * fg_min_size(round, full), round < full ? FG_CHAINS : rest));
        FG_TRY(fg_chains_run(&s->chains, 1, HAUNTING_TOURS + s->tours_per_sweep, 1));
        FG_TRY(fg_leaps_add_haunts(&s->leaps));
    }
    FG_TRY(fg_leaps_settle(&s->leaps));
    return fg_chains_recentre(&s->chains);
}

/* One exact solve gives the constant that the chains' weights lack. */
static fg_status check_log_z(sampler *s) {
    fg_chains *c = &s->chains;
    double weights[FG_CHAINS];
    fg_subsolution solution;
    FG_TRY(fg_chains_weigh(c, c->each, weights));
    FG_TRY(fg_chains_solve(c, c->each->states, &(fg_sink){.only_log_z = true}, &solution));
    FG_TRY(solution.log_z > -INFINITY ? fg_subsystem_judge(&c->subsystem, &solution, s->outcome)
                                      : fg_subsystem_refuse(&c->subsystem, &solution));
    double error;
    const double log_z = fg_leaps_log_z(&s->leaps, &error) - *weights + solution.log_z +
                         fg_log_of_tables(c->tree, c->each->states);
    if (error < 1 && isfinite(log_z) && !s->outcome->undefined) {
        const bool agrees = fabs(log_z - s->outcome->log_z) <= significance * error;
        s->outcome->log_z = agrees ? s->outcome->log_z : log_z;
        s->outcome->standard_error = error;
    }
    return FG_OK;
}

/* Behind barriers, chains may agree just because leaps have taken them to the same few places. */
static bool has_run_long_enough(const sampler *s) {
    const bool needs_redraws = s->chains.tree->has_barriers && isfinite(s->redraws.work);
    return s->outcome->sweeps >= FEWEST_SWEEPS &&
           (!needs_redraws || s->redraws_done >= FEWEST_REDRAWS);
}

/* Later sweeps weigh more, so that what is left of the start soon fades. */
static fg_status run_until_agreed(sampler *s) {
    const size_t most = s->model->lowered.query->sweeps.max_sweeps;
    fg_outcome *outcome = s->outcome;
    s->estimates = fg_estimates_new(&s->chains);
    FG_TRY(explore(s));
    outcome->converged = false;
    outcome->sweeps = 0;
    for (size_t check = FEWEST_SWEEPS, is_last = false; !outcome->converged && !is_last;) {
        FG_TRY(advance(s, s->tours_per_sweep, sqrt((double)++outcome->sweeps)));
        const double work = work_of_tours(s) + work_of_redraws(s);
        is_last = outcome->sweeps >= most || work > most_work || fg_out_of_time(s->context);
        if (outcome->sweeps == check || is_last) {
            const double enough =
                fmin(fine_error * sqrt(fmax(work / slight_work, 1)), coarse_error);
            outcome->residual = fg_estimates_error(&s->estimates);
            outcome->converged = outcome->residual <= enough && has_run_long_enough(s);
            check += check / 4;
            fg_report_progress(
                s->context, &(fg_progress){"sweep", outcome->sweeps, most, outcome->residual, NAN});
        }
    }
    return check_log_z(s);
}

/* The states of one of `count` draws, which are asked for in order. They go round the chains, and
 * are spread over as many tours as the marginals took. */
static fg_status next_states(sampler *s, size_t draw, size_t count, const uint32_t **states) {
    const size_t tours = s->outcome->sweeps * s->tours_per_sweep;
    const size_t apart = fg_out_of_time(s->context) ? 1 : 1 + tours * FG_CHAINS / count;
    *states = s->chains.each[draw % FG_CHAINS].states;
    return draw > 0 && draw % FG_CHAINS == 0 ? advance(s, apart, 0) : FG_OK;
}

static fg_status give_quantiles(sampler *s) {
    const size_t count =
        fg_min_size(MOST_GAUSSIANS,
                    fg_max_size(FEWEST_GAUSSIANS, MIXTURE_NUMBERS / s->chains.tree->unknown_count));
    fg_blends blends;
    FG_TRY(fg_blends_new(&s->chains.subsystem, FG_NOTHING, count, s->arena, &blends));
    const fg_sink sink = {.wants_node = fg_blends_want, .node = fg_blends_take, .user = &blends};
    for (size_t draw = 0; draw < count && (draw < FG_CHAINS || !fg_out_of_time(s->context));
         draw++) {
        const uint32_t *states;
        fg_subsolution solution;
        FG_TRY(next_states(s, draw, count, &states));
        FG_TRY(fg_chains_solve(&s->chains, states, &sink, &solution));
    }
    return fg_blends_give(&blends);
}

/* The tallies' moments are better than those of the quantiles' mixture, so they go last. */
static fg_status give_marginals(sampler *s) {
    FG_TRY(run_until_agreed(s));
    FG_TRY(s->model->lowered.query->quantile_count > 0 ? give_quantiles(s) : FG_OK);
    fg_estimates_give(&s->estimates);
    return FG_OK;
}

/* Gives the switches' draws that have been noted, and the real nodes given each. */
static fg_status realise(sampler *s, double *log_peak) {
    fg_chains *c = &s->chains;
    fg_switches_give(&c->switches, fg_draw_count(s->model->lowered.query));
    return fg_subsystem_realise(&c->subsystem, &c->switches, fg_random_bits(&c->random),
                                c->each->states, s->arena, log_peak);
}

static fg_status give_draws(sampler *s) {
    const size_t count = s->model->lowered.query->draws;
    FG_TRY(run_until_agreed(s));
    FG_TRY(fg_switches_make_room(&s->chains.switches, count, s->arena));
    for (size_t draw = 0; draw < count; draw++) {
        const uint32_t *states;
        FG_TRY(next_states(s, draw, count, &states));
        fg_switches_note(&s->chains.switches, draw, fg_all_switches(&s->chains.switches), states);
    }
    return realise(s, &(double){0});
}

/* Anneals again and again, until the highest peak so far has been reached several times. */
static fg_status give_best(sampler *s) {
    enum { MOST_ROUNDS = 16, ENOUGH_ARRIVALS = 4, QUENCHING_TOURS = 3 };
    static const double same_height = 1e-4;
    fg_chains *c = &s->chains;
    fg_outcome *outcome = s->outcome;
    double highest = -INFINITY;
    size_t arrivals = 0;
    outcome->sweeps = 0;
    do {
        double heights[FG_CHAINS];
        FG_TRY(restart(s, freezing_power, 0, outcome->sweeps++ == 0 && s->hints.count > 0));
        FG_TRY(fg_chains_run(c, freezing_power * freezing_power, QUENCHING_TOURS, 0));
        FG_TRY(fg_chains_weigh(c, c->each, heights));
        for (size_t i = 0; i < FG_CHAINS; i++) {
            if (heights[i] > highest + same_height) {
                highest = heights[i];
                arrivals = 0;
                fg_switches_note(&c->switches, 0, fg_all_switches(&c->switches), c->each[i].states);
                outcome->log_z = fg_log_of_tables(c->tree, c->each[i].states);
            }
            arrivals += heights[i] >= highest - same_height;
        }
        outcome->converged = arrivals >= ENOUGH_ARRIVALS;
    } while (!outcome->converged && outcome->sweeps < MOST_ROUNDS &&
             (double)outcome->sweeps * USUAL_TOURS * c->tree->work < most_work &&
             !fg_out_of_time(s->context));
    outcome->residual = 0;
    return realise(s, &outcome->log_z);
}

static fg_status sample(sampler *s, fg_gibbs_tree *tree) {
    const fg_goal goal = s->model->lowered.query->goal;
    const size_t most_tours =
        fg_min_size(MOST_TOURS_PER_SWEEP, s->model->lowered.query->sweeps.max_sweeps);
    s->tours_per_sweep =
        (size_t)fmax(fmin(ceil(WORK_PER_SWEEP / tree->work), (double)most_tours), 1);
    FG_TRY(fg_read_leaf_tables(tree, s->arena));
    FG_TRY(fg_chains_open(tree, s->outcome->seed, s->arena, &s->chains));
    FG_TRY(fg_redraws_open(&s->chains, &s->redraws));
    return goal == FG_FIND_BEST    ? give_best(s)
           : goal == FG_FIND_DRAWS ? give_draws(s)
                                   : give_marginals(s);
}

fg_status fg_sampler_run(const void *plan, fg_hints hints, fg_arena *arena, fg_outcome *outcome) {
    const fg_mixed *model = plan;
    sampler s = {.model = model,
                 .context = model->lowered.context,
                 .arena = arena,
                 .hints = hints,
                 .outcome = outcome};
    outcome->exact = false;
    const fg_status status = sample(&s, model->plan);
    fg_redraws_close(&s.redraws);
    fg_chains_close(&s.chains);
    return status;
}

bool fg_sampler_suits(const fg_component *component) {
    const fg_query *query = component->problem->query;
    bool wants_any = fg_draw_count(query) > 0 || query->goal == FG_FIND_PLAN;
    for (uint32_t node = 0; node < component->network->node_count && !wants_any; node++) {
        wants_any = fg_node_wanted(component, node);
    }
    return wants_any && !query->gradient && !query->parts && !query->counted;
}

fg_status fg_sampler_analyse(const fg_component *component, fg_analysis *analysis) {
    fg_context *context = component->problem->context;
    if (!fg_sampler_suits(component)) {
        return FG_FAIL(&context->error, FG_DECLINED, "sampling gives no free energy or gradient");
    }
    fg_mixed *model;
    FG_TRY(fg_mixed_new(component, &model));
    analysis->plan = model;
    fg_gibbs_tree *tree = model->plan = FG_TAKE(&model->arena, fg_gibbs_tree, 1);
    FG_TRY(fg_read_relations(model));
    FG_TRY(fg_gibbs_tree_new(model, &model->arena, analysis->scratch, tree));
    double numbers = (double)fg_tour_room(tree) + 2 * FG_CHAINS * (double)tree->tally_size;
    for (const fg_leaf *leaf = tree->leaves; leaf < tree->leaves + tree->leaf_count; leaf++) {
        numbers += leaf->state_count * (double)fg_triangle_size(leaf->scope.count);
    }
    analysis->bytes = numbers * sizeof(double) + 2 * (double)model->arena.bytes;
    analysis->work = USUAL_TOURS * fmax(tree->work, (double)WORK_PER_SWEEP / MOST_TOURS_PER_SWEEP);
    const bool is_bearable = tree->work <= most_tour_work &&
                             2 * analysis->bytes <= (double)fg_budget_limit(context->budget) &&
                             analysis->work / 1e9 < context->deadline - fg_clock();
    return is_bearable ? FG_OK
                       : FG_FAIL(&context->error, FG_DECLINED,
                                 "sampling would take too much time or memory");
}
