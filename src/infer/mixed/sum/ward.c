#include "infer/mixed/sum/ward.h"

#include "base/memory.h"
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

/* Returns the place of the least of some costs. */
static uint32_t find_least(const double *costs, size_t first, size_t end, double *cost) {
    leaders best = {.cost = fg_splat(INFINITY)};
    for (size_t place = first; place < end; place += FG_WIDTH) {
        const fg_vector places = places_from(place);
        best = challenge(best, places < (double)end, fg_load(costs + place), places);
    }
    return winner(best, cost);
}

static void review_block(const fg_clustering *c, size_t block) {
    const size_t first = block * FG_WARD_BLOCK;
    c->cheapest[block] = find_least(c->least, first, fg_min_size(first + FG_WARD_BLOCK, c->count),
                                    &c->block_least[block]);
}

static void join(const fg_clustering *c, uint32_t place, uint32_t gone, uint32_t joins) {
    c->masses[place] += c->masses[gone];
    const double share = c->masses[gone] / c->masses[place];
    for (size_t at = 0; at < c->feature_count * c->stride; at += c->stride) {
        c->natural[at + place] += share * (c->natural[at + gone] - c->natural[at + place]);
        c->moments[at + place] += share * (c->moments[at + gone] - c->moments[at + place]);
    }
    c->masses[gone] = 0;
    c->least[gone] = INFINITY;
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
    const size_t blocks = fg_ward_blocks(c->count);
    for (size_t block = 0; block < blocks; block++) {
        review_block(c, block);
    }
    for (uint32_t joins = 0;;) {
        double cost = c->block_least[0];
        const uint32_t block = blocks > 1 ? find_least(c->block_least, 0, blocks, &cost) : 0;
        const uint32_t place = c->cheapest[block];
        if (!(cost < (c->count - joins > most ? INFINITY : harmless))) {
            return;
        }
        const uint32_t partner = c->clusters[place].partner;
        if (c->clusters[partner].changed_at > c->clusters[place].found_at) {
            find_partner(c, place, joins);
        } else {
            join(c, place, partner, ++joins);
        }
        review_block(c, block);
        if (partner / FG_WARD_BLOCK != block) {
            review_block(c, partner / FG_WARD_BLOCK);
        }
    }
}

const fg_ward_kernels FG_KERNELS(fg_ward) = {agglomerate};
