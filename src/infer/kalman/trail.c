#include "infer/kalman/trail.h"

#include "base/memory.h"
#include "infer/kalman/algebra.h"

static fg_marginals part_of(const fg_marginals *marginals, size_t n, size_t first, size_t end) {
    first = fg_max_size(first, marginals->first);
    end = fg_min_size(end, marginals->first + marginals->count);
    if (first >= end) {
        return (fg_marginals){0};
    }
    const size_t skipped = first - marginals->first;
    return (fg_marginals){.first = first,
                          .count = end - first,
                          .mean = marginals->mean + skipped * n,
                          .cov = marginals->cov + skipped * n * n};
}

fg_status fg_kalman_trail_init(const fg_marginals *marginals, size_t size, size_t first, size_t end,
                               fg_arena *arena, kalman_trail *trail) {
    const fg_marginals own = part_of(marginals, size, first, end);
    const size_t steps = end - first;
    const size_t pages = steps / KALMAN_PAGE_STEPS + 1;
    *trail = (kalman_trail){
        .arena = arena,
        .marginals = own,
        .size = size,
        .first = first,
        .end = end,
        .means = own.count == steps ? own.mean : fg_arena_take(arena, steps, size * sizeof(double)),
        .cov_pages = FG_ZEROS(arena, double *, pages),
        .spread_pages = FG_ZEROS(arena, double *, pages),
    };
    return arena->status;
}

fg_status fg_kalman_trail_add_run(kalman_trail *trail, size_t first, size_t end,
                                  const double *cov) {
    if (end <= trail->first) {
        return FG_OK;
    }
    const size_t n = trail->size;
    kalman_run *run = FG_TAKE(trail->arena, kalman_run, 1);
    double *packed = FG_TAKE(trail->arena, double, n *n);
    FG_TRY(trail->arena->status);
    pack(n, n, cov, packed);
    *run = (kalman_run){fg_max_size(first, trail->first), end, packed, trail->last_run};
    trail->last_run = run;
    return FG_OK;
}

void fg_kalman_trail_give_means(const kalman_trail *trail) {
    const fg_marginals *marginals = &trail->marginals;
    if (marginals->count > 0 && trail->means != marginals->mean) {
        memcpy(marginals->mean, trail_mean(trail, marginals->first),
               marginals->count * trail->size * sizeof(double));
    }
}

double *fg_kalman_trail_matrix(kalman_trail *trail, double **pages, size_t step) {
    const size_t entries = trail->size * trail->size;
    const size_t place = (step - trail->first) % KALMAN_PAGE_STEPS;
    double **page = &pages[(step - trail->first) / KALMAN_PAGE_STEPS];
    if (!*page) {
        const size_t steps = fg_min_size(KALMAN_PAGE_STEPS, trail->end - (step - place));
        *page = fg_arena_take(trail->arena, steps, entries * sizeof(double));
    }
    return *page ? *page + place * entries : NULL;
}
