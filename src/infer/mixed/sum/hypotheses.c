/* Merges are chosen by Ward's method. The mass that it gives a hypothesis falls more slowly than
 * its weight, because one that is unlikely now may be the one that later readings bear out. */
#include "infer/mixed/sum/hypotheses.h"

#include <math.h>
#include <string.h>

#include "base/buckets.h"
#include "base/memory.h"
#include "base/sets.h"
#include "infer/mixed/sum/ward.h"
#include "math/dense.h"
#include "math/mixture.h"

static const double usual_depth = 20;
static const double least_mass = 1e-100;
static const double least_variance = 1e-10; /* as a share of the spread of all the hypotheses */

fg_hypotheses fg_hypotheses_new(size_t room, size_t size, size_t most_flat, fg_arena *arena) {
    const size_t stride = size * (1 + size + most_flat);
    return (fg_hypotheses){.size = (uint32_t)size,
                           .stride = (uint32_t)stride,
                           .items = FG_TAKE(arena, fg_hypothesis, room),
                           .numbers = FG_TAKE(arena, double, fg_multiply_sizes(room, stride))};
}

void fg_floored_root(const fg_hypotheses *list, size_t index, const double *floors, double *lower) {
    const size_t size = list->size;
    double widening = 1;
    do {
        memcpy(lower, fg_cov_of(list, index), size * size * sizeof *lower);
        for (size_t i = 0; i < size; i++) {
            lower[i * (size + 1)] += floors[i] > 0 ? widening * floors[i] : 1;
        }
        widening *= 1e3;
    } while (!fg_cholesky(size, lower) && isfinite(widening));
}

fg_hypotheses fg_hypotheses_copy(const fg_hypotheses *list, fg_arena *arena) {
    fg_hypotheses copy = *list;
    copy.items = fg_arena_copy(arena, list->items, list->count, sizeof *list->items);
    copy.numbers = fg_arena_copy(arena, list->numbers, list->count, list->stride * sizeof(double));
    return copy;
}

/* With d the mean less the centre, the natural parameters are inverse(cov) d and -inverse(cov) / 2,
 * and the moments are d and cov + d d'. `spare` holds size (2 size + 1) numbers. */
static void find_features(const fg_clustering *c, size_t place, const fg_hypotheses *list,
                          size_t index, const double *centre, const double *floors, double *spare) {
    const size_t size = list->size;
    const double *cov = fg_cov_of(list, index);
    double *precision = spare + size * size;
    double *apart = precision + size * size;
    fg_floored_root(list, index, floors, spare);
    fg_cholesky_inverse(size, spare, precision);
    for (size_t i = 0; i < size; i++) {
        apart[i] = fg_mean_of(list, index)[i] - centre[i];
    }
    for (size_t i = 0, at = place; i < size; i++) {
        c->natural[at] = fg_dot(size, precision + i * size, apart);
        c->moments[at] = apart[i];
        at += c->stride;
        for (size_t j = 0; j <= i; j++, at += c->stride) {
            c->natural[at] = (i == j ? -0.5 : -1) * precision[i * size + j];
            c->moments[at] = cov[i * size + j] + apart[i] * apart[j];
        }
    }
}

/* The root of the weight. Or a power of the depth, so that a hypothesis which is unlike all others
 * is kept however unlikely it is. */
static double mass_of(double depth, bool spares) {
    const double remoteness = 1 + depth / usual_depth;
    return fmax(spares ? 1 / (remoteness * remoteness) : exp(-depth / 2), least_mass);
}

/* `indices` gives the hypothesis at each place. */
static fg_status describe(const fg_clustering *c, const fg_hypotheses *list,
                          const uint32_t *indices, bool spares, fg_arena *scratch) {
    const size_t size = list->size;
    double *floors = FG_ZEROS(scratch, double, size);
    double *spare = FG_TAKE(scratch, double, size *(2 * size + 1));
    FG_TRY(scratch->status);
    uint32_t heaviest = indices[0];
    for (size_t place = 1; place < c->count; place++) {
        if (list->items[indices[place]].log_weight > list->items[heaviest].log_weight) {
            heaviest = indices[place];
        }
    }
    const double *centre = fg_mean_of(list, heaviest);
    for (size_t place = 0; place < c->count; place++) {
        const double log_weight =
            list->items[indices[place]].log_weight - list->items[heaviest].log_weight;
        c->masses[place] = mass_of(-log_weight, spares);
        for (size_t i = 0; i < size; i++) {
            const double apart = fg_mean_of(list, indices[place])[i] - centre[i];
            floors[i] += least_variance * c->masses[place] *
                         (fg_cov_of(list, indices[place])[i * (size + 1)] + apart * apart);
        }
    }
    for (size_t place = 0; place < c->count; place++) {
        find_features(c, place, list, indices[place], centre, floors, spare);
    }
    return FG_OK;
}

/* Leaves out those that are impossible or flat. */
static fg_status sort_by_group(const fg_hypotheses *list, uint32_t group_count, fg_arena *scratch,
                               fg_buckets *groups) {
    uint32_t *keys = FG_TAKE(scratch, uint32_t, list->count);
    FG_TRY(scratch->status);
    for (size_t i = 0; i < list->count; i++) {
        const fg_hypothesis *item = &list->items[i];
        keys[i] = item->log_weight > -INFINITY && item->flat == 0 ? item->group : group_count;
    }
    return fg_buckets_fill(scratch, keys, list->count, group_count, groups);
}

static fg_status start_clustering(const fg_hypotheses *list, const fg_buckets *groups, size_t count,
                                  fg_arena *scratch, fg_clustering *c) {
    const size_t stride = count + FG_MAX_WIDTH;
    const size_t feature_count = (size_t)list->size * (list->size + 3) / 2;
    *c = (fg_clustering){.count = count,
                         .stride = stride,
                         .feature_count = feature_count,
                         .natural = FG_ZEROS(scratch, double, feature_count *stride),
                         .moments = FG_ZEROS(scratch, double, feature_count *stride),
                         .masses = FG_ZEROS(scratch, double, stride),
                         .least = FG_ZEROS(scratch, double, stride),
                         .block_least =
                             FG_ZEROS(scratch, double, fg_ward_blocks(count) + FG_MAX_WIDTH),
                         .cheapest = FG_TAKE(scratch, uint32_t, fg_ward_blocks(count)),
                         .clusters = FG_TAKE(scratch, fg_cluster, count),
                         .sets = fg_sets_new(scratch, (uint32_t)count)};
    FG_TRY(scratch->status);
    for (size_t place = 0; place < count; place++) {
        const uint32_t *span = &groups->first[list->items[groups->items[place]].group];
        c->clusters[place] = (fg_cluster){.first = span[0], .end = span[1]};
    }
    return FG_OK;
}

fg_status fg_choose_merges(fg_context *context, const fg_hypotheses *list, uint32_t group_count,
                           fg_effort effort, fg_arena *scratch, fg_fate *fates, uint32_t *left) {
    const double side = list->size + 2;
    FG_TRY(
        fg_spend(context, list->count * side * side * (side + list->count / (4.0 * group_count))));
    fg_buckets groups;
    fg_clustering c;
    FG_TRY(sort_by_group(list, group_count, scratch, &groups));
    FG_TRY(start_clustering(list, &groups, groups.first[group_count], scratch, &c));
    if (c.count > 0) {
        FG_TRY(describe(&c, list, groups.items, effort.spares, scratch));
        FG_KERNELS_FOR(fg_ward, context->isa)->agglomerate(&c, effort.most, effort.harmless);
    }
    *left = 0;
    for (size_t i = 0; i < list->count; i++) {
        const bool is_flat = list->items[i].log_weight > -INFINITY && list->items[i].flat > 0;
        fates[i] = is_flat ? (*left)++ : FG_NO_FATE;
    }
    for (uint32_t place = 0; place < c.count; place++) {
        fg_fate *fate = &fates[groups.items[fg_sets_root(c.sets, place)]];
        *fate = *fate == FG_NO_FATE ? (*left)++ : *fate;
        fates[groups.items[place]] = *fate;
    }
    return FG_OK;
}

fg_status fg_merge(const fg_hypotheses *list, const fg_fate *fates, uint32_t left, fg_arena *arena,
                   fg_hypotheses *merged) {
    size_t most_flat = 0;
    for (size_t i = 0; i < list->count; i++) {
        most_flat =
            fates[i] == FG_NO_FATE ? most_flat : fg_max_size(most_flat, list->items[i].flat);
    }
    *merged = fg_hypotheses_new(left, list->size, most_flat, arena);
    FG_TRY(arena->status);
    for (merged->count = 0; merged->count < left; merged->count++) {
        merged->items[merged->count].log_weight = -INFINITY;
    }
    for (size_t i = 0; i < list->count; i++) {
        if (fates[i] == FG_NO_FATE) {
            continue;
        }
        const fg_hypothesis *from = &list->items[i];
        fg_hypothesis *to = &merged->items[fates[i]];
        if (to->log_weight == -INFINITY) {
            *to = *from;
            memcpy(fg_mean_of(merged, fates[i]), fg_mean_of(list, i),
                   (size_t)list->size * (1 + list->size + from->flat) * sizeof(double));
            continue;
        }
        const double odds = exp(-fabs(from->log_weight - to->log_weight));
        const double share = (from->log_weight > to->log_weight ? 1 : odds) / (1 + odds);
        to->log_weight = fmax(from->log_weight, to->log_weight) + log(1 + odds);
        to->depth += (float)share * (from->depth - to->depth);
        fg_mix_moments(list->size, share, fg_mean_of(list, i), fg_cov_of(list, i), list->size,
                       fg_mean_of(merged, fates[i]), fg_cov_of(merged, fates[i]));
    }
    return FG_OK;
}
