/* The real nodes, given drawn switches. Draws that have the same cases throughout share a solve,
 * and sorting by a hash brings them together. */
#include <math.h>
#include <stdlib.h>

#include "base/random.h"
#include "infer/mixed/subsystem.h"

enum { WORK_PER_CASE = 20 };

typedef struct {
    uint64_t hash;
    size_t draw;
} marked_draw;

typedef struct {
    fg_subsystem *subsystem;
    const fg_switches *switches;
    uint32_t *states;
    const marked_draw *batch;
} realiser;

static int by_hash(const void *a, const void *b) {
    const marked_draw *one = a;
    const marked_draw *other = b;
    return one->hash != other->hash ? (one->hash > other->hash ? 1 : -1)
                                    : (one->draw > other->draw) - (one->draw < other->draw);
}

static const fg_switch_case *case_in(const realiser *r, size_t draw, uint32_t term) {
    const fg_relation *relation = r->subsystem->relations[term];
    fg_switches_recall(r->switches, draw, relation->switches, r->states);
    return fg_case_at(r->subsystem->model, relation, r->states);
}

static bool has_the_cases_in_hand(const realiser *r, size_t draw) {
    for (uint32_t term = 0; term < r->subsystem->count; term++) {
        if (&case_in(r, draw, term)->rows != r->subsystem->rows[term]) {
            return false;
        }
    }
    return true;
}

static void give_reals(void *user, size_t index, const double *values) {
    const realiser *r = user;
    const fg_subsystem *s = r->subsystem;
    for (uint32_t node = 0; node < s->network.node_count; node++) {
        fg_give_draw(&s->model->component, s->nodes[node], r->batch[index].draw, values);
        values += s->network.sizes[node];
    }
}

static fg_status sort_draws(const realiser *r, size_t count, marked_draw *draws) {
    const fg_subsystem *s = r->subsystem;
    for (size_t draw = 0; draw < count; draw++) {
        FG_TRY(fg_spend(s->model->lowered.context, 100 + WORK_PER_CASE * (double)s->count));
        uint64_t hash = 0;
        for (uint32_t term = 0; term < s->count; term++) {
            hash = (hash + (uint64_t)(case_in(r, draw, term) - s->relations[term]->cases)) *
                   UINT64_C(0x9e3779b97f4a7c15);
            hash ^= hash >> 29;
        }
        draws[draw] = (marked_draw){hash, draw};
    }
    qsort(draws, count, sizeof *draws, by_hash);
    return FG_OK;
}

fg_status fg_subsystem_realise(fg_subsystem *s, const fg_switches *switches, uint64_t seed,
                               uint32_t *states, fg_arena *scratch, double *log_peak) {
    const fg_component *component = &s->model->component;
    const bool at_peak = component->problem->query->goal == FG_FIND_BEST;
    const size_t count = fg_draw_count(component->problem->query);
    marked_draw *draws = FG_TAKE(scratch, marked_draw, count);
    FG_TRY(scratch->status);
    realiser r = {s, switches, states, draws};
    FG_TRY(sort_draws(&r, count, draws));
    fg_random random = fg_random_seeded(seed);
    for (size_t alike; r.batch < draws + count; r.batch += alike) {
        for (uint32_t term = 0; term < s->count; term++) {
            s->rows[term] = &case_in(&r, r.batch->draw, term)->rows;
        }
        alike = 1;
        while (r.batch + alike < draws + count && has_the_cases_in_hand(&r, r.batch[alike].draw)) {
            alike++;
        }
        const fg_sink drawing = {
            .user = &r, .draw = give_reals, .draw_count = alike, .seed = fg_random_bits(&random)};
        fg_subsolution solution;
        FG_TRY(fg_subsystem_solve_leniently(s, at_peak ? &(fg_sink){0} : &drawing, &solution));
        if (solution.log_z == -INFINITY) {
            return fg_subsystem_refuse(s, &solution);
        }
        if (at_peak) {
            give_reals(&r, 0, solution.means);
            *log_peak += solution.log_peak;
        }
    }
    return FG_OK;
}
