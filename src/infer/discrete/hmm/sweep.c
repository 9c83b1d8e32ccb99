/* Each block is tried in scaled probabilities, and done again in logarithms if that was not safe.
 *
 * An underflow loses at most 2^-1022 from a number, which one step magnifies by at most the block's
 * gain and a message's drift. If every entry of every message is far above that, they are all right
 * to rounding and the loss is harmless, as with outlying readings under a transition matrix that
 * has no zeros. Otherwise later evidence could make the lost state the likeliest. To cover its last
 * belief, a block also sends one message past its end. */
#include "infer/discrete/hmm/sweep.h"

#include <math.h>

#include "base/memory.h"
#include "infer/discrete/range_flags.h"
#include "math/dense.h"
#include "math/vector.h"

enum { MATRIX_ENTRIES_KEPT = 1 << 16 };

static const double far_above_underflow = 1 / (FG_SAFE_RANGE * FG_SAFE_RANGE);

static size_t matrices_to_keep(const fg_hmm *hmm) {
    if (hmm->is_independent) {
        return 0;
    }
    const size_t fitting = MATRIX_ENTRIES_KEPT / (hmm->pitch * hmm->pitch);
    return fg_min_size(fg_max_size(fitting, 1), FG_MOST_MATRICES);
}

size_t fg_sweep_bytes(const fg_hmm *hmm) {
    const size_t blocks = 3 + hmm->has_streams;
    const size_t rows = blocks * (hmm->block_length + 2) + 2 * matrices_to_keep(hmm) * hmm->pitch;
    return rows * hmm->pitch * sizeof(double);
}

static double *take_block(const fg_hmm *hmm, fg_arena *arena) {
    double *rows = FG_ZEROS(arena, double, (hmm->block_length + 2) * hmm->pitch);
    return rows ? rows + hmm->pitch : NULL;
}

fg_status fg_sweep_init(fg_hmm_sweep *sweep, const fg_hmm *hmm, fg_hmm_heading heading,
                        fg_arena *arena) {
    *sweep =
        (fg_hmm_sweep){.hmm = hmm,
                       .heading = heading,
                       .carried = FG_ZEROS(arena, double, hmm->pitch),
                       .evidence = take_block(hmm, arena),
                       .messages = take_block(hmm, arena),
                       .beliefs = take_block(hmm, arena),
                       .totals = FG_TAKE(arena, double, hmm->block_length),
                       .strips = hmm->has_streams ? take_block(hmm, arena) : NULL,
                       .offsets = FG_TAKE(arena, uint64_t, hmm->block_length + 1 + FG_MAX_WIDTH),
                       .runs = FG_TAKE(arena, fg_link_run, hmm->block_length + 1),
                       .matrix_count = matrices_to_keep(hmm)};
    const size_t matrix_size = hmm->pitch * hmm->pitch;
    for (size_t i = 0; i < sweep->matrix_count; i++) {
        sweep->matrices[i].entries = FG_ZEROS(arena, double, matrix_size);
        sweep->matrices[i].pairs = FG_TAKE(arena, double, hmm->wants_pairs ? matrix_size : 0);
    }
    FG_TRY(arena->status);
    sweep->carried[0] = 1; /* through the open end, this makes a message of ones */
    return FG_OK;
}

void fg_sweep_open_block(fg_hmm_sweep *sweep, size_t block, bool in_logs) {
    const fg_hmm *hmm = sweep->hmm;
    sweep->block = block;
    sweep->first_step = block * hmm->block_length;
    sweep->shape = (fg_block_shape){
        hmm->states, hmm->pitch, fg_min_size(hmm->block_length, hmm->length - sweep->first_step)};
    sweep->in_logs = in_logs;
    sweep->algebra = hmm->maximises ? &hmm->kernels->best
                     : in_logs      ? &hmm->kernels->logs
                                    : &hmm->kernels->plain;
    sweep->block_log_scale = 0;
    sweep->gain = 1;
}

static fg_block_shape some_rows(const fg_hmm_sweep *sweep, size_t count) {
    return (fg_block_shape){sweep->shape.states, sweep->shape.pitch, count};
}

static ptrdiff_t next_row(const fg_hmm_sweep *sweep) {
    return (sweep->heading == FG_FORWARD ? 1 : -1) * (ptrdiff_t)sweep->shape.pitch;
}

/* Where the row is that a link of the block leads to, in the sweep's heading. */
static ptrdiff_t row_after(const fg_hmm_sweep *sweep, size_t link) {
    return ((ptrdiff_t)link - (sweep->heading == FG_BACKWARD)) * (ptrdiff_t)sweep->shape.pitch;
}

static size_t entrance(const fg_hmm_sweep *sweep) {
    return sweep->heading == FG_FORWARD ? 0 : sweep->shape.count;
}

static size_t way_out(const fg_hmm_sweep *sweep) {
    return sweep->shape.count - entrance(sweep);
}

/* Copies the belief that `carrier` holds into a row, in the terms of the block in hand. */
static void bring_in(fg_hmm_sweep *sweep, const fg_hmm_sweep *carrier, double *row) {
    const fg_hmm *hmm = sweep->hmm;
    memcpy(row, carrier->carried, hmm->pitch * sizeof(double));
    if (sweep->in_logs && !carrier->carried_in_logs) {
        fg_log_all(hmm->isa, hmm->pitch, row, row);
    } else if (carrier->carried_in_logs && !sweep->in_logs) {
        sweep->block_log_scale += hmm->kernels->exponentiate(some_rows(sweep, 1), row);
    }
}

static bool is_wanted(const fg_hmm *hmm, size_t block) {
    return block >= hmm->first_wanted && block < hmm->end_wanted;
}

/* The stored row for the step that a link leads to, or near it; if there is none, any row. */
static const double *stored_after(const fg_hmm_sweep *sweep, size_t link) {
    const fg_hmm *hmm = sweep->hmm;
    const bool is_inner = sweep->block > hmm->first_wanted && sweep->block + 1 < hmm->end_wanted;
    return (is_inner ? fg_stored_rows(hmm, sweep->block) : sweep->messages) + link * hmm->states;
}

/* What the messages of a block were exposed to. */
typedef struct {
    double least_entry, largest_link;
    bool underflowed;
} exposure;

static bool is_safe(const fg_hmm_sweep *sweep, const exposure *e) {
    const int flags = fetestexcept(FE_UNDERFLOW | FE_OVERFLOW);
    return !(flags & FE_OVERFLOW) &&
           (!(flags || e->underflowed) ||
            e->least_entry >= far_above_underflow * sweep->gain * e->largest_link);
}

static bool cross_run(fg_hmm_sweep *sweep, const fg_link_run *run, exposure *e) {
    const fg_link_matrix *matrix = fg_sweep_matrix(sweep, run);
    const bool forward = sweep->heading == FG_FORWARD;
    const size_t count = run->end - run->first;
    const size_t first = forward ? run->first : run->end - 1;
    const ptrdiff_t row = row_after(sweep, first);
    fg_hmm_stretch stretch = {.shape = some_rows(sweep, count),
                              .next_row = next_row(sweep),
                              .matrix = matrix->entries,
                              .evidence = sweep->evidence + row,
                              .messages = sweep->messages + row,
                              .beliefs = sweep->beliefs + row,
                              .stored = stored_after(sweep, first),
                              .least = e->least_entry};
    const size_t taken = sweep->algebra->propagate(&stretch);
    if (taken < count) {
        const size_t link = sweep->first_step + (forward ? first + taken : first - taken);
        sweep->failed_step =
            fg_min_size(forward && link > 0 ? link - 1 : link, sweep->hmm->length - 1);
        return false;
    }
    /* The way out is crossed again by the next block, which takes its matrix's scale. */
    const bool leaves = run->first <= way_out(sweep) && way_out(sweep) < run->end;
    sweep->block_log_scale += stretch.log_scale + (double)(count - leaves) * matrix->log_scale;
    e->least_entry = stretch.least;
    e->largest_link = matrix->largest > e->largest_link ? matrix->largest : e->largest_link;
    e->underflowed |= matrix->underflowed;
    return true;
}

static bool cross_block(fg_hmm_sweep *sweep, size_t block, bool in_logs) {
    fg_clear_range_flags();
    fg_sweep_open_block(sweep, block, in_logs);
    fg_sweep_list_links(sweep);
    fg_sweep_weigh_sites(sweep);
    fg_fill(sweep->shape.pitch, 0, sweep->evidence + row_after(sweep, way_out(sweep)));
    bring_in(sweep, sweep, sweep->beliefs + row_after(sweep, entrance(sweep)) - next_row(sweep));
    exposure e = {.least_entry = INFINITY, .largest_link = 1};
    for (size_t i = 0; i < sweep->run_count; i++) {
        const size_t run = sweep->heading == FG_FORWARD ? i : sweep->run_count - 1 - i;
        if (!cross_run(sweep, &sweep->runs[run], &e)) {
            return false;
        }
    }
    return in_logs || is_safe(sweep, &e);
}

static void leave_block(fg_hmm_sweep *sweep) {
    memcpy(sweep->carried, sweep->beliefs + row_after(sweep, way_out(sweep)) - next_row(sweep),
           sweep->shape.pitch * sizeof(double));
    sweep->carried_in_logs = sweep->in_logs;
    sweep->log_scale += sweep->block_log_scale;
}

static void fail(fg_hmm_sweep *sweep) {
    sweep->failed = true;
    sweep->overflowed = fetestexcept(FE_OVERFLOW);
}

void fg_sweep_approach(fg_hmm_sweep *sweep, size_t block) {
    const fg_hmm *hmm = sweep->hmm;
    const bool done = !hmm->maximises && cross_block(sweep, block, false);
    if (!done && !cross_block(sweep, block, true)) {
        fail(sweep);
        return;
    }
    leave_block(sweep);
    if (is_wanted(hmm, block)) {
        hmm->kernels->pack(sweep->shape, sweep->beliefs, fg_stored_rows(hmm, block));
        hmm->stored_in_logs[block] = sweep->in_logs;
    }
}

double fg_sweeps_meet(fg_hmm_sweep *forward, const fg_hmm_sweep *backward) {
    const fg_hmm *hmm = forward->hmm;
    const bool at_end = hmm->middle == hmm->block_count;
    fg_clear_range_flags();
    fg_sweep_open_block(forward, hmm->middle - at_end, true);
    fg_sweep_list_links(forward);
    bring_in(forward, forward, forward->beliefs - hmm->pitch);
    bring_in(forward, backward, forward->evidence);
    const fg_link_run *link = &forward->runs[at_end ? forward->run_count - 1 : 0];
    fg_hmm_stretch stretch = {.shape = some_rows(forward, 1),
                              .next_row = next_row(forward),
                              .matrix = fg_sweep_matrix(forward, link)->entries,
                              .evidence = forward->evidence,
                              .messages = forward->messages,
                              .beliefs = forward->beliefs,
                              .stored = forward->messages};
    double total = -INFINITY;
    if (forward->algebra->propagate(&stretch) == 1) {
        forward->algebra->meet(stretch.shape, forward->messages, forward->evidence, &total);
    }
    const double log_z =
        (double)(forward->log_scale + backward->log_scale + stretch.log_scale + total);
    if (!isfinite(total)) {
        fail(forward);
    }
    forward->failed_step = at_end ? hmm->length - 1 : forward->first_step;
    return log_z;
}

/* Turns the messages into posteriors, and the evidence into the other sweep's beliefs, scaled so
 * that the belief before a link, its matrix and these multiply to the link's posterior. */
static bool meet_stored(fg_hmm_sweep *sweep) {
    const fg_hmm *hmm = sweep->hmm;
    const size_t size = sweep->shape.count * hmm->pitch;
    const bool stored_in_logs = hmm->stored_in_logs[sweep->block];
    hmm->kernels->unpack(sweep->shape, fg_stored_rows(hmm, sweep->block),
                         fg_impossible_in(stored_in_logs), sweep->evidence);
    if (sweep->in_logs && !stored_in_logs) {
        fg_log_all(hmm->isa, size, sweep->evidence, sweep->evidence);
    }
    const double least =
        sweep->algebra->meet(sweep->shape, sweep->messages, sweep->evidence, sweep->totals);
    if (sweep->in_logs) {
        return true;
    }
    return least >= far_above_underflow && !fetestexcept(FE_OVERFLOW) &&
           (!hmm->wants_pairs ||
            (fg_largest(hmm->isa, size, sweep->evidence) <= FG_SAFE_RANGE &&
             fg_largest(hmm->isa, size, sweep->beliefs - next_row(sweep)) <= FG_SAFE_RANGE));
}

/* Each link is counted on the way in to a step, and the one at the middle only by the forward. */
static void credit_links(fg_hmm_sweep *sweep) {
    const fg_hmm *hmm = sweep->hmm;
    const bool backward = sweep->heading == FG_BACKWARD;
    const size_t end = sweep->shape.count + (backward && sweep->block + 1 != hmm->middle);
    for (size_t i = 0; i < sweep->run_count; i++) {
        const fg_link_run *run = &sweep->runs[i];
        const size_t first = fg_max_size(run->first, backward);
        if (!run->counts || first >= fg_min_size(run->end, end)) {
            continue;
        }
        fg_link_matrix *matrix = fg_sweep_matrix(sweep, run);
        const ptrdiff_t row = row_after(sweep, first);
        sweep->algebra->add_pairs(some_rows(sweep, fg_min_size(run->end, end) - first),
                                  sweep->beliefs + row - next_row(sweep), matrix->entries,
                                  sweep->evidence + row, fg_pairs_of(hmm, matrix));
    }
}

void fg_sweep_give_posteriors(fg_hmm_sweep *sweep, const double *posteriors) {
    const fg_hmm *hmm = sweep->hmm;
    const fg_marginals *wanted = &hmm->chain->state->marginals;
    const size_t first = fg_max_size(wanted->first, sweep->first_step);
    const size_t end =
        fg_min_size(wanted->first + wanted->count, sweep->first_step + sweep->shape.count);
    if (first < end) {
        hmm->kernels->pack(some_rows(sweep, end - first),
                           posteriors + (first - sweep->first_step) * hmm->pitch,
                           wanted->probs + (first - wanted->first) * hmm->states);
    }
    fg_sweep_credit_sites(sweep, posteriors);
}

void fg_sweep_conclude(fg_hmm_sweep *sweep, size_t block) {
    const bool done = !sweep->hmm->stored_in_logs[block] && cross_block(sweep, block, false) &&
                      meet_stored(sweep);
    if (!done && !(cross_block(sweep, block, true) && meet_stored(sweep))) {
        fail(sweep);
        return;
    }
    leave_block(sweep);
    credit_links(sweep);
    fg_sweep_give_posteriors(sweep, sweep->messages);
}

/* Leaves the posteriors in the messages, and each step's log Z in the totals. */
static bool normalise_evidence(fg_hmm_sweep *sweep, size_t block, bool in_logs) {
    const fg_hmm *hmm = sweep->hmm;
    fg_clear_range_flags();
    fg_sweep_open_block(sweep, block, in_logs);
    fg_sweep_weigh_sites(sweep);
    hmm->kernels->fill(sweep->shape, fg_neutral_in(in_logs), fg_neutral_in(in_logs),
                       sweep->messages);
    const double least =
        sweep->algebra->meet(sweep->shape, sweep->messages, sweep->evidence, sweep->totals);
    if (!in_logs) {
        if (!(least >= far_above_underflow * sweep->gain) || fetestexcept(FE_OVERFLOW)) {
            return false;
        }
        fg_log_all(hmm->isa, sweep->shape.count, sweep->totals, sweep->totals);
    }
    double log_z = 0;
    for (size_t r = 0; r < sweep->shape.count; r++) {
        if (!isfinite(sweep->totals[r])) {
            sweep->failed_step = sweep->first_step + r;
            return false;
        }
        log_z += sweep->totals[r];
    }
    sweep->log_scale += sweep->block_log_scale + log_z;
    return true;
}

void fg_sweep_independent(fg_hmm_sweep *sweep, size_t block) {
    if (!normalise_evidence(sweep, block, false) && !normalise_evidence(sweep, block, true)) {
        fail(sweep);
    } else if (is_wanted(sweep->hmm, block)) {
        fg_sweep_give_posteriors(sweep, sweep->messages);
    }
}
