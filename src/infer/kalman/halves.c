#include "infer/kalman/halves.h"

#include "base/fork.h"
#include "base/memory.h"
#include "infer/kalman/apart.h"
#include "infer/kalman/update.h"

/* Ratios of squares, which allow a loss of four digits in the late origin's rows, and of six in the
 * least of its variances. */
#define MOST_CANCELLATION_AT_SEAM 1e8
#define LEAST_PIVOT 1e-6

typedef struct {
    _Alignas(2 * FG_MAX_WIDTH * sizeof(double)) fg_chain chain; /* no cache line has both halves */
    kalman_schedule schedule;
    fg_arena arena;
    kalman_pass pass;
} half;

enum { EARLY, LATE };

typedef struct {
    const kalman_schedule *whole;
    size_t seam;
    half halves[FG_BRANCHES];
    kalman_trail at_seam; /* the late half's; it gives no marginal, but the link's adjoints */

    /* The late origin's rows, as a site of the early half with noise of unit variance. */
    fg_plate plate;
    fg_port port;
    double *rows, *values;
} cut;

/* From `first` to the schedule's end, as far as anything is wanted there. */
static fg_status start_trail(kalman_pass *pass, size_t first) {
    const kalman_schedule *schedule = pass->model.schedule;
    return fg_kalman_trail_init(&schedule->chain->state->marginals, pass->model.size,
                                fg_max_size(first, schedule->smooth_from), schedule->end,
                                pass->arena, &pass->trail);
}

/* Filters what is left, and integrates the flat origin out. */
static fg_status finish_filter(kalman_pass *pass) {
    FG_TRY(FG_KERNELS(fg_kalman_filter)(pass, pass->model.schedule->end));
    FG_KERNELS(fg_kalman_origin_solve)(&pass->origin);
    if (!FG_KERNELS(fg_kalman_origin_is_determined)(&pass->origin)) {
        return fg_kalman_decline(pass, "the readings so far hardly determine the first state");
    }
    pass->log_z += FG_KERNELS(fg_kalman_origin_log_volume)(&pass->origin);
    return FG_OK;
}

static fg_status in_one_piece(const kalman_schedule *schedule, fg_arena *arena, double *log_z,
                              double *blur) {
    kalman_pass pass;
    FG_TRY(FG_KERNELS(fg_kalman_begin)(schedule, arena, &pass));
    FG_TRY(start_trail(&pass, 0));
    FG_TRY(finish_filter(&pass));
    *log_z = pass.log_z;
    const fg_status status = FG_KERNELS(fg_kalman_smooth)(&pass);
    *blur = pass.model.has_exact_readings && pass.vaguest > 0 ? 1 / pass.vaguest : 0;
    return status;
}

/* Setting the halves up */

static fg_status make_plate(cut *self, size_t n, fg_arena *arena) {
    double *noise = FG_TAKE(arena, double, n *n);
    self->rows = FG_ZEROS(arena, double, n *n);
    self->values = FG_ZEROS(arena, double, n);
    FG_TRY(arena->status);
    fg_identity(n, noise);
    self->port = (fg_port){.size = n, .matrix = {self->rows, 0}};
    self->plate.batch.count = 1;
    self->plate.form = (fg_form){.kind = FG_FORM_LINEAR,
                                 .ports = &self->port,
                                 .port_count = 1,
                                 .child = -1,
                                 .height = n,
                                 .offset = {self->values, 0},
                                 .cov = {noise, 0}};
    return FG_OK;
}

static fg_status begin_early(cut *self, half *early) {
    const fg_chain *chain = self->whole->chain;
    size_t count = 0;
    while (count < chain->site_count && chain->sites[count].first <= self->seam) {
        count++;
    }
    fg_piece *sites = FG_TAKE(&early->arena, fg_piece, count + 1);
    FG_TRY(make_plate(self, chain->state->variable->size, &early->arena));
    memcpy(sites, chain->sites, count * sizeof *sites);
    sites[count] = (fg_piece){.plate = &self->plate, .first = self->seam, .next = -1, .leaf = -1};
    early->chain = *chain;
    early->chain.sites = sites;
    early->chain.site_count = count + 1;
    FG_TRY(fg_kalman_schedule_part(self->whole, &early->chain, 0, self->seam + 1, &early->arena,
                                   &early->schedule));
    FG_TRY(FG_KERNELS(fg_kalman_begin)(&early->schedule, &early->arena, &early->pass));
    return start_trail(&early->pass, 0);
}

static fg_status begin_late(cut *self, half *late) {
    kalman_pass *pass = &late->pass;
    FG_TRY(fg_kalman_keep_sums_apart(self->whole->chain, &late->arena, &late->chain));
    FG_TRY(fg_kalman_schedule_part(self->whole, &late->chain, self->seam, self->whole->end,
                                   &late->arena, &late->schedule));
    FG_TRY(FG_KERNELS(fg_kalman_begin)(&late->schedule, &late->arena, pass));
    FG_TRY(fg_kalman_trail_init(&(fg_marginals){0}, pass->model.size, self->seam, self->seam + 1,
                                &late->arena, &pass->trail));
    FG_TRY(FG_KERNELS(fg_kalman_filter)(pass, self->seam + 1));
    self->at_seam = pass->trail;
    return start_trail(pass, self->seam + 1);
}

/* The seam */

static void report_late_rows(cut *self) {
    const kalman_origin *origin = &self->halves[LATE].pass.origin;
    const size_t n = origin->size;
    for (size_t i = 0; i < n; i++) {
        const double weight = sqrt(origin->weights[i]);
        for (size_t j = i; j < n; j++) {
            self->rows[i * n + j] = weight * (j == i ? 1 : origin->upper[i * padded(n) + j]);
        }
        self->values[i] = weight * origin->target[i];
    }
}

/* The Cholesky factor, in which a component that is known has zeros. False if the others are so
 * nearly dependent that it would lose digits. */
static bool find_root(size_t n, const double *cov, double *root) {
    fg_fill(n * padded(n), 0, root);
    for (size_t j = 0; j < n; j++) {
        const double variance = diagonal(n, cov, j);
        const double *own = root + j * padded(n);
        const double pivot = variance - dot(n, own, own);
        if (!(pivot >= LEAST_PIVOT * variance)) {
            return false;
        }
        for (size_t i = n; pivot > 0 && i-- > j;) {
            double *row = root + i * padded(n);
            row[j] = (cov[i * padded(n) + j] - dot(n, row, own)) / sqrt(pivot);
        }
    }
    return true;
}

/* The early half's last estimate is its posterior there, given its own origin. */
static bool settle_late_origin(kalman_pass *early, kalman_origin *origin) {
    const size_t n = origin->size;
    const kalman_estimate *estimate = &early->estimate;
    if (estimate->has_spread) {
        standardise(n, early);
        add_square(n, estimate->cov, 1, estimate->spread, early->matrices[0], estimate->cov);
    }
    scale(n, 1, estimate->mean, origin->mean);
    return find_root(n, estimate->cov, origin->root) &&
           FG_KERNELS(fg_kalman_origin_is_accurate)(origin, MOST_CANCELLATION_AT_SEAM);
}

static fg_status join(cut *self, double *log_z) {
    kalman_pass *early = &self->halves[EARLY].pass;
    kalman_pass *late = &self->halves[LATE].pass;
    report_late_rows(self);
    FG_TRY(finish_filter(early));
    const double normaliser =
        (double)late->origin.size * FG_LOG_TWO_PI / 2; /* the rows have none */
    *log_z = early->log_z + late->log_z + normaliser;
    return settle_late_origin(early, &late->origin)
               ? FG_OK
               : fg_kalman_decline(early, "the halves do not meet accurately");
}

/* Running them */

static kalman_pass *hand_over(half *to, fg_context *context) {
    to->arena.error = &context->error;
    to->pass.context = context;
    return &to->pass;
}

static fg_status filter_half(void *user, size_t index, fg_context *context) {
    cut *self = user;
    return FG_KERNELS(fg_kalman_filter)(hand_over(&self->halves[index], context),
                                        index == EARLY ? self->seam : self->whole->end);
}

static fg_status smooth_half(void *user, size_t index, fg_context *context) {
    cut *self = user;
    kalman_pass *pass = hand_over(&self->halves[index], context);
    FG_TRY(FG_KERNELS(fg_kalman_smooth)(pass));
    if (index == EARLY || self->whole->smooth_from > self->seam) {
        return FG_OK;
    }
    pass->trail = self->at_seam;
    return FG_KERNELS(fg_kalman_smooth)(pass);
}

static fg_status run_halves(cut *self, fg_context *context, double *log_z) {
    FG_TRY(begin_early(self, &self->halves[EARLY]));
    FG_TRY(begin_late(self, &self->halves[LATE]));
    FG_TRY(fg_fork(context, filter_half, self));
    hand_over(&self->halves[EARLY], context);
    FG_TRY(join(self, log_z));
    FG_TRY(fg_fork(context, smooth_half, self));
    fg_kalman_hand_in_sums(&self->halves[LATE].chain, self->whole->chain);
    return FG_OK;
}

static fg_status in_halves(const kalman_schedule *schedule, size_t seam, double *log_z) {
    fg_context *context = schedule->problem->context;
    cut self = {.whole = schedule, .seam = seam};
    fg_arena_init(&self.halves[EARLY].arena, context);
    fg_arena_init(&self.halves[LATE].arena, context);
    const fg_status status = run_halves(&self, context, log_z);
    fg_arena_free(&self.halves[EARLY].arena);
    fg_arena_free(&self.halves[LATE].arena);
    return status;
}

const kalman_kernels FG_KERNELS(fg_kalman) = {in_one_piece, in_halves};
