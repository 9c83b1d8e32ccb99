/* The links of a block, and their matrices. The last few matrices are kept, so a link that is
 * shared, or that an input chooses among a few, is laid out once and sums its counts in place. */
#include <fenv.h>
#include <math.h>

#include "base/memory.h"
#include "infer/discrete/hmm/sweep.h"
#include "math/vector.h"

static bool have_same_numbers(const fg_link_run *a, const fg_link_run *b) {
    return a->numbers == b->numbers && a->counts == b->counts && a->from_stride == b->from_stride &&
           a->to_stride == b->to_stride && a->in_logs == b->in_logs;
}

static void append_links(fg_hmm_sweep *sweep, fg_link_run run, size_t count) {
    fg_link_run *last = sweep->run_count > 0 ? &sweep->runs[sweep->run_count - 1] : NULL;
    if (last && have_same_numbers(last, &run)) {
        last->end += count;
        return;
    }
    run.first = last ? last->end : 0;
    run.end = run.first + count;
    sweep->runs[sweep->run_count++] = run;
}

static void append_ones(fg_hmm_sweep *sweep, size_t count) {
    static const double one = 1;
    append_links(sweep, (fg_link_run){.numbers = &one}, count);
}

/* The link into the first step of a sequence has that step's table in each of its rows. */
static void append_sequences(fg_hmm_sweep *sweep, fg_link_run within, size_t step, size_t end) {
    const fg_piece_table *starts = sweep->hmm->starts;
    const fg_reference *steps = fg_port_reference(starts->piece->plate, 0);
    const fg_link_run between = {.numbers = starts->table.data,
                                 .counts = starts->counts[sweep->heading].data,
                                 .from_stride = sweep->heading == FG_BACKWARD,
                                 .to_stride = sweep->heading == FG_FORWARD,
                                 .in_logs = starts->in_logs};
    for (size_t next = fg_starts_before(sweep->hmm->chain, step); step < end; next++) {
        const size_t start = next < steps->count ? fg_min_size(fg_element(steps, next), end) : end;
        if (start > step) {
            append_links(sweep, within, start - step);
        }
        if (start < end) {
            append_links(sweep, between, 1);
        }
        step = start + 1;
    }
}

fg_link_run fg_sweep_link_of(const fg_hmm_sweep *sweep, const fg_piece_table *link) {
    const bool forward = sweep->heading == FG_FORWARD;
    return (fg_link_run){
        .numbers = link->table.data,
        .counts = link->counts[sweep->heading].data,
        .from_stride = link->strides[forward ? link->piece->state : link->piece->next],
        .to_stride = link->strides[forward ? link->piece->next : link->piece->state],
        .in_logs = link->in_logs};
}

static void append_piece(fg_hmm_sweep *sweep, const fg_piece_table *link) {
    const fg_sums counts = link->counts[sweep->heading];
    const size_t step = fg_max_size(link->first, sweep->first_step);
    const size_t count = fg_min_size(link->end, sweep->first_step + sweep->shape.count + 1) - step;
    fg_link_run run = fg_sweep_link_of(sweep, link);
    if (sweep->hmm->starts) {
        append_sequences(sweep, run, step, step + count);
        return;
    }
    if (link->is_uniform) {
        append_links(sweep, run, count);
        return;
    }
    fg_piece_offsets(sweep->hmm->kernels, link, step, count, 0, sweep->offsets);
    for (size_t i = 0; i < count; i++) {
        const size_t row = step + i - link->first;
        run.numbers = fg_row(link->table, row) + sweep->offsets[i];
        run.counts = counts.data ? fg_sum_row(counts, row) + sweep->offsets[i] : NULL;
        append_links(sweep, run, 1);
    }
}

void fg_sweep_list_links(fg_hmm_sweep *sweep) {
    const fg_piece_tables *links = &sweep->hmm->links;
    sweep->run_count = 0;
    if (links->count == 0) {
        append_ones(sweep, sweep->shape.count + 1);
        return;
    }
    if (sweep->block == 0) {
        append_ones(sweep, 1);
    }
    for (size_t i = links->first_listed[sweep->block]; i < links->first_listed[sweep->block + 1];
         i++) {
        append_piece(sweep, &links->tables[links->listed[i]]);
    }
    if (sweep->block + 1 == sweep->hmm->block_count) {
        append_ones(sweep, 1);
    }
}

double *fg_pairs_of(const fg_hmm *hmm, fg_link_matrix *matrix) {
    if (!matrix->has_pairs) {
        memset(matrix->pairs, 0, hmm->pitch * hmm->pitch * sizeof(double));
        matrix->has_pairs = true;
    }
    return matrix->pairs;
}

static void hand_in(const fg_hmm *hmm, fg_link_matrix *matrix) {
    const fg_link_run *source = &matrix->source;
    for (size_t i = 0; matrix->has_pairs && i < hmm->states; i++) {
        for (size_t j = 0; j < hmm->states; j++) {
            const size_t at = i * hmm->pitch + j;
            source->counts[i * source->from_stride + j * source->to_stride] +=
                matrix->pairs[at] * (matrix->in_logs ? 1 : matrix->entries[at]);
        }
    }
    matrix->has_pairs = false;
}

void fg_sweep_hand_in_pairs(fg_hmm_sweep *sweep) {
    for (size_t i = 0; i < sweep->matrix_count; i++) {
        hand_in(sweep->hmm, &sweep->matrices[i]);
    }
}

static void lay_out(const fg_hmm *hmm, fg_link_matrix *matrix) {
    const fg_link_run source = matrix->source;
    const size_t size = hmm->states * hmm->pitch;
    double *entries = matrix->entries;
    matrix->largest =
        hmm->kernels->lay_out((fg_block_shape){hmm->states, hmm->pitch, hmm->states},
                              source.numbers, source.from_stride, source.to_stride, entries);
    matrix->log_scale = 0;
    matrix->underflowed = false;
    if (matrix->in_logs && !source.in_logs) {
        fg_log_all(hmm->isa, size, entries, entries);
    } else if (source.in_logs && !matrix->in_logs) {
        matrix->log_scale = isfinite(matrix->largest) ? matrix->largest : 0;
        fg_exp_all(hmm->isa, size, entries, -matrix->log_scale, entries);
        matrix->underflowed = fetestexcept(FE_UNDERFLOW);
        matrix->largest = 1;
    }
}

fg_link_matrix *fg_sweep_matrix(fg_hmm_sweep *sweep, const fg_link_run *run) {
    for (size_t i = 0; i < sweep->matrix_count; i++) {
        fg_link_matrix *matrix = &sweep->matrices[i];
        if (have_same_numbers(&matrix->source, run) && matrix->in_logs == sweep->in_logs) {
            return matrix;
        }
    }
    fg_link_matrix *matrix = &sweep->matrices[sweep->oldest_matrix++];
    sweep->oldest_matrix = sweep->oldest_matrix < sweep->matrix_count ? sweep->oldest_matrix : 0;
    hand_in(sweep->hmm, matrix);
    matrix->source = *run;
    matrix->in_logs = sweep->in_logs;
    lay_out(sweep->hmm, matrix);
    return matrix;
}
