#include "infer/mixed/sum/ward.h"

#include "math/vector_inline.h"

/* The least cost so far in each lane, and its place. Ties go to the later place. */
typedef struct {
    fg_vector cost, place;
} leaders;

FG_INLINE fg_vector places_from(size_t first) {
    return __builtin_convertvector(fg_lane_numbers(), fg_vector) + (double)first;
}

FG_INLINE leaders challenge(leaders best, fg_mask allowed, fg_vector cost, fg_vector place) {
    const fg_mask wins = allowed & (cost <= best.cost);
    return (leaders){fg_select(wins, cost, best.cost), fg_select(wins, place, best.place)};
}

FG_INLINE uint32_t winner(leaders best, double *cost) {
    *cost = -fg_max_across(-best.cost);
    return (uint32_t)fg_max_across(fg_select(best.cost == *cost, best.place, fg_splat(0)));
}

static void find_partner(const fg_clustering *c, size_t place, uint32_t joins) {
    fg_cluster *cluster = &c->clusters[place];
    const double mass = c->masses[place];
    leaders best = {.cost = fg_splat(INFINITY)};
    for (size_t other = cluster->first; other < cluster->end; other += FG_WIDTH) {
        fg_vector divergence = {0};
        for (size_t at = 0; at < c->feature_count * c->stride; at += c->stride) {
            divergence += (fg_load(c->natural + at + other) - c->natural[at + place]) *
                          (fg_load(c->moments + at + other) - c->moments[at + place]);
        }
        const fg_vector masses = fg_load(c->masses + other);
        const fg_vector places = places_from(other);
        best = challenge(best,
                         (masses > 0) & (places != (double)place) & (places < (double)cluster->end),
                         divergence * (mass * masses / (mass + masses)), places);
    }
    cluster->partner = winner(best, &c->least[place]);
    cluster->found_at = joins;
}

static uint32_t find_cheapest(const fg_clustering *c, double *cost) {
    leaders best = {.cost = fg_splat(INFINITY)};
    for (size_t place = 0; place < c->count; place += FG_WIDTH) {
        best = challenge(best, fg_load(c->masses + place) > 0, fg_load(c->least + place),
                         places_from(place));
    }
    return winner(best, cost);
}

static void join(const fg_clustering *c, uint32_t place, uint32_t gone, uint32_t joins) {
    c->masses[place] += c->masses[gone];
    const double share = c->masses[gone] / c->masses[place];
    for (size_t at = 0; at < c->feature_count * c->stride; at += c->stride) {
        c->natural[at + place] += share * (c->natural[at + gone] - c->natural[at + place]);
        c->moments[at + place] += share * (c->moments[at + gone] - c->moments[at + place]);
    }
    c->masses[gone] = 0;
    c->sets[gone] = place;
    c->clusters[gone].changed_at = c->clusters[place].changed_at = joins;
    find_partner(c, place, joins);
}

/* No join brings a cluster nearer to a third than both its parts were. So a cost whose partner has
 * changed is still a lower bound, and is found again only once it is the least. */
static void agglomerate(const fg_clustering *c, size_t most, double harmless) {
    for (size_t place = 0; place < c->count; place++) {
        find_partner(c, place, 0);
    }
    for (uint32_t joins = 0;;) {
        double cost;
        const uint32_t place = find_cheapest(c, &cost);
        if (!(cost < (c->count - joins > most ? INFINITY : harmless))) {
            return;
        }
        const fg_cluster *cluster = &c->clusters[place];
        if (c->clusters[cluster->partner].changed_at > cluster->found_at) {
            find_partner(c, place, joins);
        } else {
            join(c, place, cluster->partner, ++joins);
        }
    }
}

const fg_ward_kernels FG_KERNELS(fg_ward) = {agglomerate};
