#include "infer/mixed/gibbs/chains.h"

#include <math.h>
#include <string.h>

#include "math/dense.h"

enum { STAGES = 12 };

static const double flattest_power = 0.05;

uint32_t *fg_new_states(const fg_chains *c) {
    return FG_ZEROS(c->arena, uint32_t, c->tree->model->component.network->node_count);
}

void fg_copy_states(const fg_chains *c, const uint32_t *from, uint32_t *to) {
    memcpy(to, from, c->tree->model->component.network->node_count * sizeof *to);
}

static fg_status draw_starts(fg_chains *c) {
    double log_z;
    FG_TRY(fg_switches_choose(&c->switches, FG_FIND_DRAWS, FG_CHAINS, fg_random_bits(&c->random),
                              c->arena, &log_z));
    for (size_t i = 0; i < FG_CHAINS; i++) {
        c->each[i] =
            (fg_gibbs_chain){fg_new_states(c), fg_random_seeded(fg_random_bits(&c->random))};
        FG_TRY(c->arena->status);
        fg_switches_recall(&c->switches, i, fg_all_switches(&c->switches), c->each[i].states);
    }
    return FG_OK;
}

fg_status fg_chains_open(const fg_gibbs_tree *tree, uint64_t seed, fg_arena *arena, fg_chains *c) {
    const fg_mixed *model = tree->model;
    *c = (fg_chains){.tree = tree,
                     .context = model->lowered.context,
                     .arena = arena,
                     .centre = FG_ZEROS(arena, double, tree->unknown_count),
                     .spreads = FG_TAKE(arena, double, tree->unknown_count),
                     .tallies = FG_TAKE(arena, double, FG_CHAINS * tree->tally_size),
                     .random = fg_random_seeded(seed)};
    c->tours =
        (fg_tours){.tree = tree,
                   .chains = c->each,
                   .room = FG_TAKE(arena, double, fg_tour_room(tree)),
                   .places = FG_ZEROS(arena, uint32_t, tree->unknown_count + 2 * tree->widest)};
    FG_TRY(fg_subsystem_open(model, NULL, model->relation_count, true, arena, &c->subsystem));
    FG_TRY(fg_switches_open(model, NULL, 0, arena, &c->switches));
    FG_TRY(draw_starts(c));
    fg_fill(tree->unknown_count, INFINITY, c->spreads);
    return fg_chains_recentre(c);
}

void fg_chains_close(fg_chains *c) {
    fg_subsystem_close(&c->subsystem);
    fg_switches_close(&c->switches);
}

fg_status fg_chains_solve(fg_chains *c, const uint32_t *states, const fg_sink *sink,
                          fg_subsolution *solution) {
    fg_subsystem_set_cases(&c->subsystem, states);
    return fg_subsystem_solve_leniently(&c->subsystem, sink, solution);
}

static bool wants_every_node(void *user, uint32_t node) {
    (void)user, (void)node;
    return true;
}

static void note_moments(void *user, uint32_t node, const double *mean, const double *cov,
                         size_t stride) {
    const fg_chains *c = user;
    const uint32_t first = c->tree->first_unknown[c->subsystem.nodes[node]];
    for (size_t i = 0; i < c->subsystem.network.sizes[node]; i++) {
        c->centre[first + i] = mean[i];
        c->spreads[first + i] = fmin(c->spreads[first + i], sqrt(fmax(cov[i * (stride + 1)], 0)));
    }
}

fg_status fg_chains_recentre(fg_chains *c) {
    const fg_sink sink = {.wants_node = wants_every_node, .node = note_moments, .user = c};
    fg_subsolution solution;
    FG_TRY(fg_chains_solve(c, c->each->states, &sink, &solution));
    fg_fill(FG_CHAINS * c->tree->tally_size, 0, c->tallies);
    fg_arena scratch;
    fg_arena_init(&scratch, c->context);
    const fg_status status = fg_write_leaf_gaussians(c->tree, c->centre, c->spreads, &scratch);
    fg_arena_free(&scratch);
    return status;
}

fg_status fg_chains_run(fg_chains *c, double power, size_t tours, double weight) {
    c->tours.power = power;
    c->tours.count = tours;
    c->tours.weight = weight;
    c->tours.tallies = weight > 0 ? c->tallies : NULL;
    return FG_KERNELS_FOR(fg_tour, c->context->isa)->run(&c->tours);
}

fg_status fg_chains_anneal(fg_chains *c, double power, size_t tours) {
    for (int stage = 0; stage <= STAGES && !fg_out_of_time(c->context); stage++) {
        const double flatness = pow(1 - (double)stage / STAGES, 2);
        FG_TRY(stage == STAGES / 2 ? fg_chains_recentre(c) : FG_OK);
        FG_TRY(
            fg_chains_run(c, power * pow(flattest_power / power, flatness), 1 + tours / STAGES, 0));
    }
    return FG_OK;
}

fg_status fg_chains_weigh(const fg_chains *c, fg_gibbs_chain *which, double logs[FG_CHAINS]) {
    FG_TRY(fg_spend(c->context, c->tree->work / 3));
    fg_tours tours = c->tours;
    tours.chains = which;
    FG_KERNELS_FOR(fg_tour, c->context->isa)->weigh(&tours, logs);
    for (size_t i = 0; i < FG_CHAINS; i++) {
        logs[i] += fg_log_of_tables(c->tree, which[i].states);
    }
    return FG_OK;
}
