#include "infer/mixed/gibbs/leaps.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "math/dense.h"

enum {
    PROBES = 4,
    SETTLING_LEAPS = 6,
    FAIR_TRIAL = 256,
    MOST_NOTED = 4096,
    TRIES_PER_SUCCESS = 50
};

/* Of a leaf's probability, what is spread over all its states: this over the number of leaves. */
static const double spread = 0.05;

fg_status fg_leaps_open(fg_chains *chains, size_t room, fg_leaps *l) {
    size_t states = 0;
    for (uint32_t i = 0; i < chains->tree->leaf_count; i++) {
        states += chains->tree->leaves[i].state_count;
    }
    *l = (fg_leaps){.chains = chains,
                    .room = room,
                    .logs = FG_TAKE(chains->arena, double, states *room),
                    .here = FG_TAKE(chains->arena, double, MOST_NOTED),
                    .there = FG_TAKE(chains->arena, double, MOST_NOTED)};
    for (size_t i = 0; i < FG_CHAINS; i++) {
        l->proposals[i].states = fg_new_states(chains);
    }
    return chains->arena->status;
}

static double log_sum(size_t count, const double *logs) {
    double most = -INFINITY;
    for (size_t i = 0; i < count; i++) {
        most = fmax(most, logs[i]);
    }
    double sum = 0;
    for (size_t i = 0; i < count && most > -INFINITY; i++) {
        sum += exp(logs[i] - most);
    }
    return most + log(sum);
}

static void propose(const fg_leaps *l, size_t haunt, uint32_t *states) {
    const fg_gibbs_tree *tree = l->chains->tree;
    const double *logs = l->logs + haunt;
    for (const fg_leaf *leaf = tree->leaves; leaf < tree->leaves + tree->leaf_count; leaf++) {
        fg_set_leaf_state(
            tree, leaf,
            (uint32_t)fg_random_outcome(&l->chains->random, leaf->state_count, logs, l->room, true),
            states);
        logs += leaf->state_count * l->room;
    }
}

/* Adds the logarithm of the chance that each haunt proposes these states. */
static void add_chances(const fg_leaps *l, const uint32_t *states, double *by_haunt) {
    const fg_gibbs_tree *tree = l->chains->tree;
    const double *logs = l->logs;
    for (const fg_leaf *leaf = tree->leaves; leaf < tree->leaves + tree->leaf_count; leaf++) {
        const size_t state = fg_joint_state(tree->model, leaf->switches, states);
        fg_axpy(l->count, 1, logs + state * l->room, by_haunt);
        logs += leaf->state_count * l->room;
    }
}

static void copy_tallies(const fg_leaps *l, size_t chain, size_t haunt) {
    const fg_gibbs_tree *tree = l->chains->tree;
    const double even = spread / tree->leaf_count;
    double *logs = l->logs + haunt;
    for (const fg_leaf *leaf = tree->leaves; leaf < tree->leaves + tree->leaf_count; leaf++) {
        const double *tallies = l->chains->tallies + FG_CHAINS * leaf->tally_at + chain;
        const size_t count = leaf->state_count;
        for (size_t state = 0; state < count; state++, logs += l->room) {
            const double share =
                count > 1 ? tallies[FG_CHAINS * state] / tallies[FG_CHAINS * count] : 1;
            *logs = log((1 - even) * share + even / (double)count);
        }
    }
}

/* By importance sampling, for the last haunts. */
static fg_status find_masses(fg_leaps *l) {
    const size_t first = l->count - FG_CHAINS;
    double ratios[FG_CHAINS][PROBES];
    for (int probe = 0; probe < PROBES; probe++) {
        for (size_t i = 0; i < FG_CHAINS; i++) {
            propose(l, first + i, l->proposals[i].states);
        }
        double logs[FG_CHAINS];
        FG_TRY(fg_chains_weigh(l->chains, l->proposals, logs));
        for (size_t i = 0; i < FG_CHAINS; i++) {
            double chances[FG_MOST_HAUNTS] = {0};
            add_chances(l, l->proposals[i].states, chances);
            ratios[i][probe] = logs[i] - chances[first + i];
        }
    }
    for (size_t i = 0; i < FG_CHAINS; i++) {
        l->log_masses[first + i] = log_sum(PROBES, ratios[i]);
    }
    return FG_OK;
}

/* Shares follow the roots of the masses, so that a chain is sure to leave a light haunt. */
fg_status fg_leaps_add_haunts(fg_leaps *l) {
    for (size_t chain = 0; chain < FG_CHAINS; chain++) {
        copy_tallies(l, chain, l->count++);
    }
    FG_TRY(find_masses(l));
    for (size_t haunt = 0; haunt < l->count; haunt++) {
        l->log_shares[haunt] = l->log_masses[haunt] / 2;
    }
    const double total = log_sum(l->count, l->log_shares);
    for (size_t haunt = 0; haunt < l->count; haunt++) {
        l->log_shares[haunt] =
            isfinite(total) ? l->log_shares[haunt] - total : -log((double)l->count);
    }
    return FG_OK;
}

/* The logarithms of the posterior over the chance of being proposed. */
static fg_status find_ratios(const fg_leaps *l, fg_gibbs_chain *which, double ratios[FG_CHAINS]) {
    FG_TRY(fg_chains_weigh(l->chains, which, ratios));
    for (size_t i = 0; i < FG_CHAINS; i++) {
        double chances[FG_MOST_HAUNTS];
        memcpy(chances, l->log_shares, sizeof chances);
        add_chances(l, which[i].states, chances);
        ratios[i] -= log_sum(l->count, chances);
    }
    return FG_OK;
}

fg_status fg_leap(fg_leaps *l) {
    fg_chains *chains = l->chains;
    for (size_t i = 0; i < FG_CHAINS; i++) {
        propose(l, fg_random_outcome(&chains->random, l->count, l->log_shares, 1, true),
                l->proposals[i].states);
    }
    double *here = l->here + l->tried % MOST_NOTED;
    double *there = l->there + l->tried % MOST_NOTED;
    FG_TRY(find_ratios(l, chains->each, here));
    FG_TRY(find_ratios(l, l->proposals, there));
    for (size_t i = 0; i < FG_CHAINS; i++) {
        if (log(fg_random_uniform(&chains->random)) < there[i] - here[i]) {
            fg_copy_states(chains, l->proposals[i].states, chains->each[i].states);
            l->accepted++;
        }
    }
    l->tried += FG_CHAINS;
    return FG_OK;
}

fg_status fg_leaps_settle(fg_leaps *l) {
    for (size_t i = 0; i < SETTLING_LEAPS * l->count / FG_CHAINS; i++) {
        FG_TRY(fg_leap(l));
    }
    l->tried = l->accepted = 0;
    return FG_OK;
}

/* At log Z, the proposals are as often taken for the chains' states as those are for proposals. */
double fg_leaps_log_z(const fg_leaps *l, double *error) {
    enum { HALVINGS = 30, REACH = 1000 };
    const size_t count = fg_min_size(l->tried, MOST_NOTED);
    double log_z = *l->here;
    double information = 0;
    for (int halving = 0; halving < HALVINGS; halving++) {
        double excess = information = 0;
        for (size_t i = 0; i < count; i++) {
            const double proposal = 1 / (1 + exp(log_z - l->there[i]));
            const double state = 1 / (1 + exp(l->here[i] - log_z));
            excess += proposal - state;
            information += proposal * (1 - proposal) + state * (1 - state);
        }
        log_z += copysign(ldexp(REACH, -halving), excess);
    }
    *error = 1 / sqrt(information);
    return log_z;
}

bool fg_leaps_pay(const fg_leaps *l) {
    return l->tried < FAIR_TRIAL || l->accepted * TRIES_PER_SUCCESS >= l->tried;
}
