#include "infer/gaussian/flat.h"

#include <math.h>

#include "base/random.h"
#include "infer/gaussian/qr_sweep.h"

/* A pivot is faint under this share of its diagonal entry of H. */
static const double faint = 1e-17;

/* The direction z behind it is flat if z' H z is under this share of z' diagonal(H) z, and most of
 * even that is from terms in which z cancels to within `unmoved`. */
static const double flat = 1e-26, unmoved = 1e-5;

/* It moves an unknown if by this share of its whole length. */
static const double moved = 1e-10;

/* A sum that is under this share of its terms has cancelled. */
static const double cancelled = 1e-10;

/* A direction's entries stay within this factor of one, so that none decays into a zero. */
static const double most_range = 1e150;

/* Pins the columns that no row starts at. */
static fg_status find_pins(fg_qr_sweep *sweep, fg_flatness flatness, bool *any) {
    for (uint32_t clique = 0; clique < sweep->fronts->tree.clique_count; clique++) {
        FG_TRY(fg_qr_sweep_absorb(sweep, clique));
        FG_TRY(fg_qr_sweep_send(sweep, clique));
        const fg_front front = fg_front_of(sweep->fronts, clique);
        for (size_t j = 0; j < front.own; j++) {
            if (!sweep->triangle.slots[j]) {
                *any = flatness.pinned[front.unknowns[j]] = flatness.loose[front.unknowns[j]] =
                    true;
            }
        }
    }
    return FG_OK;
}

/* The entry of a flat direction at the column where this row starts, given the later ones. */
static double entry_at(const fg_weighted_row *row, size_t lead, fg_front front,
                       const double *direction) {
    double sum = 0;
    double size = 0;
    for (size_t j = lead + 1; j < front.width; j++) {
        const double term = row->values[j] * direction[front.unknowns[j]];
        sum -= term;
        size += fabs(term);
    }
    if (fabs(sum) <= cancelled * size) {
        return 0;
    }
    const double entry = sum / row->values[lead];
    return copysign(fmin(fmax(fabs(entry), 1 / most_range), most_range), entry);
}

/* Back-substitutes for the entries of a direction that are given as zero. */
static fg_status find_direction(fg_qr_sweep *sweep, double *direction) {
    for (uint32_t clique = sweep->fronts->tree.clique_count; clique-- > 0;) {
        FG_TRY(fg_qr_sweep_absorb(sweep, clique));
        const fg_front front = fg_front_of(sweep->fronts, clique);
        for (size_t j = front.own; j-- > 0;) {
            const fg_weighted_row *row = sweep->triangle.slots[j];
            double *entry = &direction[front.unknowns[j]];
            *entry = *entry == 0 && row ? entry_at(row, j, front, direction) : *entry;
        }
    }
    return FG_OK;
}

/* One flat direction that is chosen at random moves all that any does. */
static fg_status find_loose(fg_qr_sweep *sweep, fg_flatness flatness) {
    const size_t count = sweep->system->plan->unknown_count;
    double *direction = FG_TAKE(sweep->arena, double, count);
    FG_TRY(sweep->arena->status);
    fg_random random = fg_random_seeded(0);
    for (size_t i = 0; i < count; i++) {
        direction[i] = flatness.pinned[i] ? 1 + fg_random_uniform(&random) : 0;
    }
    FG_TRY(find_direction(sweep, direction));
    for (size_t i = 0; i < count; i++) {
        flatness.loose[i] = direction[i] != 0;
    }
    return FG_OK;
}

static fg_status find_flatness(const fg_sparse *system, const fg_fronts *fronts,
                               const fg_sink *sink, fg_arena *scratch, fg_flatness flatness) {
    fg_qr_sweep sweep;
    FG_TRY(fg_qr_sweep_init(&sweep, system, fronts, scratch));
    sweep.unweighted = true;

    sweep.damping = sink->damping;
    bool any = false;
    FG_TRY(find_pins(&sweep, flatness, &any));
    return any && !sink->only_log_z ? find_loose(&sweep, flatness) : FG_OK;
}

fg_status fg_find_flatness(const fg_sparse *system, const fg_fronts *fronts, const fg_sink *sink,
                           fg_flatness flatness) {
    fg_arena scratch;
    fg_arena_init(&scratch, system->context);
    const fg_status status = find_flatness(system, fronts, sink, &scratch, flatness);
    fg_arena_free(&scratch);
    return status;
}

static fg_status find_diagonal(fg_qr_sweep *sweep, double *diagonal) {
    fg_reader *reader = &sweep->reader;
    for (uint32_t term = 0; term < sweep->system->network->term_count; term++) {
        FG_TRY(fg_spend_on_term(sweep->system, term));
        fg_reader_read(reader, term);
        fg_reader_add_precisions(reader, diagonal);
    }
    return FG_OK;
}

/* The whitened misfit that a direction gives a term, or zero if it cancels there. */
static double plain_misfit(const fg_qr_sweep *sweep, const double *direction) {
    const fg_reader *reader = &sweep->reader;
    const fg_block rows = fg_reader_whitened(reader);
    double misfit = 0;
    double size = 0;
    for (size_t i = 0; i + reader->equations.hard < reader->equations.height; i++) {
        double sum = 0;
        for (size_t j = 0; j < reader->width; j++) {
            const double term = fg_block_row(rows, i)[j] * direction[reader->unknowns[j]];
            sum += term;
            size += term * term;
        }
        misfit += sum * sum;
    }
    return misfit <= unmoved * unmoved * size ? 0 : misfit;
}

static fg_status sum_plain_misfits(fg_qr_sweep *sweep, const double *direction, double *sum) {
    for (uint32_t term = 0; term < sweep->system->network->term_count; term++) {
        FG_TRY(fg_spend_on_term(sweep->system, term));
        fg_reader_read(&sweep->reader, term);
        *sum += plain_misfit(sweep, direction);
    }
    return FG_OK;
}

fg_status fg_find_hidden_flatness(fg_qr_sweep *sweep, const double *precisions,
                                  fg_flatness flatness, bool *found) {
    const size_t count = sweep->system->plan->unknown_count;
    double *diagonal = FG_ZEROS(sweep->arena, double, count);
    double *direction = FG_ZEROS(sweep->arena, double, count);
    FG_TRY(sweep->arena->status);
    FG_TRY(find_diagonal(sweep, diagonal));
    fg_random random = fg_random_seeded(0);
    double misfit = 0;
    for (size_t i = 0; i < count; i++) {
        if (precisions[i] < faint * diagonal[i]) {
            direction[i] = (1 + fg_random_uniform(&random)) / sqrt(diagonal[i]);
            misfit += precisions[i] * direction[i] * direction[i];
        }
    }
    FG_TRY(misfit > 0 ? find_direction(sweep, direction) : FG_OK);
    double length = 0;
    for (size_t i = 0; i < count; i++) {
        length += diagonal[i] * direction[i] * direction[i];
    }
    double plain = 0;
    FG_TRY(misfit < flat * length ? sum_plain_misfits(sweep, direction, &plain) : FG_OK);
    *found = misfit < flat * length && plain < misfit / 2;
    for (size_t i = 0; *found && i < count; i++) {
        flatness.pinned[i] |= precisions[i] < faint * diagonal[i];
        flatness.loose[i] |= diagonal[i] > 0
                                 ? fabs(direction[i]) * sqrt(diagonal[i] / length) > moved
                                 : direction[i] != 0;
    }
    return FG_OK;
}

static bool rows_sum_to_zero(const fg_reader *reader) {
    for (size_t i = 0; i < reader->equations.height; i++) {
        double sum = 0;
        for (size_t j = 0; j < reader->width; j++) {
            sum += reader->equations.matrix[i * reader->width + j];
        }
        if (sum != 0) {
            return false;
        }
    }
    return true;
}

fg_status fg_shifts_freely(const fg_sparse *system, fg_arena *scratch, bool *shifts) {
    fg_reader reader;
    FG_TRY(fg_reader_init(&reader, system, NULL, scratch));
    *shifts = system->network->node_count > 0;
    for (uint32_t term = 0; *shifts && term < system->network->term_count; term++) {
        FG_TRY(fg_spend_on_term(system, term));
        fg_reader_read(&reader, term);
        *shifts = rows_sum_to_zero(&reader);
    }
    return FG_OK;
}
