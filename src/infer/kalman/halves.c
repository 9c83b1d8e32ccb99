#include "infer/kalman/halves.h"

#include "base/fork.h"
#include "base/memory.h"
#include "infer/kalman/pass.h"
#include "math/dense.h"

enum {
    FEWEST_MEMORIES = 12, /* how many times a chain must outlast its memory, for a cut to pay */
    LONG_LULL = 256,      /* a model that stays the same for so many steps probably goes on so */
    SMOOTHED_WORK = 3,    /* of a step that is smoothed, over that of one that is only filtered */
};

static const double LEAST_WORK = 2e5; /* that is worth a second thread, in fg_spend's units */

typedef struct {
    const kalman_kernels *kernels;
    kalman_pass *early, *late;
    size_t seam;
    double early_log_z;
} halves;

/* Adjoints. Where all rows of a plate add to the same sums, the late half has sums of its own. */

enum { OFFSET_SUMS = -2, COV_SUMS = -1 }; /* and then those of each port's matrix */

/* NULL unless they are wanted, and shared by all rows. */
static fg_sums *shared_sums(fg_form *form, int which, size_t *size) {
    fg_sums *sums = which == OFFSET_SUMS ? &form->d_offset
                    : which == COV_SUMS  ? &form->d_cov
                                         : &form->ports[which].d_matrix;
    *size = form->height * (which == OFFSET_SUMS ? 1
                            : which == COV_SUMS  ? form->height
                                                 : form->ports[which].size);
    return sums->data && sums->stride == 0 ? sums : NULL;
}

static bool shares_adjoints(const fg_plate *plate) {
    return plate->batch.count > 1 && fg_wants_adjoints(&plate->form);
}

static fg_status keep_sums_apart(fg_arena *arena, fg_piece *piece) {
    const fg_form *form = &piece->plate->form;
    fg_plate *copy = fg_arena_copy(arena, piece->plate, 1, sizeof *copy);
    fg_port *ports = fg_arena_copy(arena, form->ports, (size_t)form->port_count, sizeof *ports);
    FG_TRY(arena->status);
    copy->form.ports = ports;
    for (int which = OFFSET_SUMS; which < form->port_count; which++) {
        size_t size;
        fg_sums *sums = shared_sums(&copy->form, which, &size);
        if (sums) {
            sums->data = FG_ZEROS(arena, double, size);
        }
    }
    piece->plate = copy;
    return arena->status;
}

static fg_status copy_pieces(fg_arena *arena, const fg_piece **pieces, size_t count) {
    fg_piece *copies = fg_arena_copy(arena, *pieces, count, sizeof *copies);
    FG_TRY(arena->status);
    for (size_t i = 0; i < count; i++) {
        FG_TRY(shares_adjoints(copies[i].plate) ? keep_sums_apart(arena, &copies[i]) : FG_OK);
    }
    *pieces = copies;
    return FG_OK;
}

static void hand_in_sums(const fg_piece *copies, const fg_piece *pieces, size_t count) {
    for (size_t i = 0; i < count; i++) {
        fg_form from = copies[i].plate->form;
        fg_form to = pieces[i].plate->form;
        for (int which = OFFSET_SUMS; shares_adjoints(pieces[i].plate) && which < to.port_count;
             which++) {
            size_t size;
            const fg_sums *sums = shared_sums(&from, which, &size);
            if (sums) {
                fg_axpy(size, 1, sums->data, shared_sums(&to, which, &size)->data);
            }
        }
    }
}

/* The halves */

/* Filters from a flat origin at `first` until that is forgotten. FG_DECLINED if it is not by `end`.
 */
static fg_status probe(const kalman_kernels *kernels, const kalman_schedule *schedule, size_t first,
                       size_t end, kalman_pass *pass) {
    FG_TRY(kernels->begin(schedule, first, pass));
    FG_TRY(kernels->filter(pass, end, KALMAN_UNTIL_FORGOTTEN));
    return pass->estimate.has_spread ? FG_DECLINED : FG_OK;
}

static fg_status find_halo_end(const halves *self, size_t *end) {
    const kalman_pass *early = self->early;
    const kalman_schedule *schedule = early->model.schedule;
    kalman_pass third = {.context = early->context, .arena = early->arena};
    const fg_status status = probe(self->kernels, schedule, self->seam, schedule->end, &third);
    *end = status == FG_OK ? third.step : schedule->end;
    return status == FG_DECLINED ? FG_OK : status;
}

/* Leaves the early half with the message that the steps after the seam send it. */
static fg_status cross_halo(const halves *self) {
    kalman_pass *early = self->early;
    const kalman_trail own = early->trail;
    size_t end;
    FG_TRY(find_halo_end(self, &end));
    FG_TRY(fg_kalman_trail_init(NULL, own.size, self->seam, end, early->arena, &early->trail));
    FG_TRY(self->kernels->filter(early, end, KALMAN_TO_THE_END));
    FG_TRY(self->kernels->smooth(early));
    early->trail = own;
    return FG_OK;
}

static fg_status run_early(halves *self) {
    kalman_pass *early = self->early;
    FG_TRY(self->kernels->filter(early, self->seam, KALMAN_TO_THE_END));
    self->early_log_z = early->log_z;
    if (early->trail.first >= self->seam) {
        return FG_OK;
    }
    fg_kalman_trail_cut(&early->trail, self->seam);
    FG_TRY(cross_halo(self));
    return self->kernels->smooth(early);
}

static fg_status run_to_the_end(const kalman_kernels *kernels, kalman_pass *pass) {
    FG_TRY(kernels->filter(pass, pass->model.schedule->end, KALMAN_TO_THE_END));
    return kernels->smooth(pass);
}

static fg_status run_half(void *user, size_t index, fg_context *context) {
    halves *self = user;
    kalman_pass *pass = index == 0 ? self->early : self->late;
    fg_error *error = pass->arena->error;
    pass->context = context;
    pass->arena->error = &context->error;
    const fg_status status = index == 0 ? run_early(self) : run_to_the_end(self->kernels, pass);
    pass->arena->error = error;
    return status;
}

/* Leaves a trail from here on, as far as anything is wanted. */
static fg_status start_trail(kalman_pass *pass) {
    const kalman_schedule *schedule = pass->model.schedule;
    return fg_kalman_trail_init(&schedule->chain->state->marginals, pass->model.size,
                                fg_max_size(pass->step, schedule->smooth_from), schedule->end,
                                pass->arena, &pass->trail);
}

/* Where the late half should start. It has `memory` steps to forget, and the early half about twice
 * as many to cross in the halo. */
static size_t choose_start(const kalman_schedule *schedule, size_t memory) {
    const size_t unwanted = schedule->smooth_from;
    const size_t half = (unwanted + SMOOTHED_WORK * (schedule->end - unwanted)) / 2;
    return (half < unwanted ? half : unwanted + (half - unwanted) / SMOOTHED_WORK) - 2 * memory;
}

/* Takes over from a pass that has just forgotten its origin, unless it sets *is_cut to false. */
static fg_status run_halves(const kalman_kernels *kernels, kalman_pass *early, fg_arena *arena,
                            bool *is_cut) {
    fg_context *context = early->context;
    const kalman_schedule *whole = early->model.schedule;
    fg_chain chain = *whole->chain;
    kalman_schedule schedule;
    FG_TRY(copy_pieces(arena, &chain.links, chain.link_count));
    FG_TRY(copy_pieces(arena, &chain.sites, chain.site_count));
    FG_TRY(fg_kalman_schedule(whole->problem, &chain, arena, &schedule));

    kalman_pass *late = FG_ZEROS(arena, kalman_pass, 1);
    FG_TRY(arena->status);
    *late = (kalman_pass){.context = context, .arena = arena};
    const size_t first = choose_start(whole, early->step);
    const fg_status status =
        probe(kernels, &schedule, first, first + 2 * whole->end / FEWEST_MEMORIES, late);
    *is_cut = status != FG_DECLINED;
    if (status != FG_OK) {
        return *is_cut ? status : FG_OK;
    }
    late->log_z = 0;
    FG_TRY(start_trail(late));
    halves self = {kernels, early, late, late->step, 0};
    FG_TRY(fg_fork(context, run_half, &self));
    early->log_z = self.early_log_z + late->log_z;
    hand_in_sums(chain.links, whole->chain->links, chain.link_count);
    hand_in_sums(chain.sites, whole->chain->sites, chain.site_count);
    return FG_OK;
}

static bool is_worth_cutting(const kalman_kernels *kernels, const kalman_pass *pass) {
    const kalman_schedule *schedule = pass->model.schedule;
    const size_t n = pass->model.size;
    const size_t lull_end = pass->step + LONG_LULL;
    const bool settles = !pass->model.stretch->wants_adjoints &&
                         kernels->next_change(&pass->model, lull_end) == lull_end;
    const double work = settles ? (double)(n * n + 3) : step_work(n, schedule->most_rows);
    return (double)schedule->end * work >= LEAST_WORK;
}

fg_status fg_kalman_run_passes(const kalman_schedule *schedule, fg_arena *scratch, double *log_z) {
    fg_context *context = schedule->problem->context;
    const kalman_kernels *kernels = FG_KERNELS_FOR(fg_kalman, context->isa);
    kalman_pass pass = {.context = context, .arena = scratch};
    FG_TRY(kernels->begin(schedule, 0, &pass));
    FG_TRY(start_trail(&pass));
    FG_TRY(kernels->filter(&pass, schedule->end / FEWEST_MEMORIES, KALMAN_UNTIL_FORGOTTEN));
    bool is_cut = !pass.estimate.has_spread && is_worth_cutting(kernels, &pass);
    if (is_cut) {
        fg_arena late;
        fg_arena_init(&late, context);
        const fg_status status = run_halves(kernels, &pass, &late, &is_cut);
        fg_arena_free(&late);
        FG_TRY(status);
    }
    FG_TRY(is_cut ? FG_OK : run_to_the_end(kernels, &pass));
    *log_z = pass.log_z;
    return FG_OK;
}
