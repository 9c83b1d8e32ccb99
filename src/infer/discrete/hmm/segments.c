#include "infer/discrete/hmm/segments.h"

#include <math.h>

#include "base/memory.h"
#include "infer/discrete/range_flags.h"
#include "math/dense.h"

enum {
    LEAST_STEPS = 32 * FG_LANE_BLOCK,
    CACHED_BLOCKS =
        40, /* the states times the blocks of a segment, in a tile that fits the second cache */
};

/* In blocks, though with very few states a segment may be longer. The second is for a chain that
 * forgets slowly. */
typedef struct {
    size_t halo, longest_segment;
} cut;
static const cut cuts[] = {{1, 8}, {6, 16}};

/* Of the matrix's entries, and of what the sites can magnify an underflow by. */
static const double least_entry = 0x1p-100;
static const double largest_entry = 0x1p20;
static const double largest_gain = 0x1p100;

static const double seam_tolerance = 0x1p-45;

/* What one sweep works with. */
typedef struct fg_tiling {
    const fg_lane_kernels *kernels;
    size_t halo, segment; /* in blocks */
    bool in_logs, wants_posteriors;
    fg_hmm_tile tile;
    fg_lane_source sources[FG_MAX_WIDTH];
    double *blocks[FG_MAX_WIDTH];       /* by lane */
    fg_seam (*entries)[2], (*exits)[2]; /* by tile and heading; both sweeps share them */
} tiling;

bool fg_suits_segments(const fg_hmm *hmm) {
    const fg_form *link = hmm->chain->link_count == 1 ? &hmm->chain->links->plate->form : NULL;
    return link && link->port_count == 2 && link->table.stride == 0 && link->counts.stride == 0 &&
           hmm->states > 1 && hmm->states <= FG_MOST_LANE_STATES && hmm->length >= LEAST_STEPS &&
           hmm->problem->query->goal == FG_FIND_MARGINALS;
}

/* The chain's block for a lane, `offset` blocks into its segment; past the last if there is none.
 */
static size_t block_for(const tiling *t, size_t tile, size_t lane, ptrdiff_t offset) {
    return (tile * t->kernels->width + lane) * t->segment + (size_t)offset;
}

/* Steps past the chain's end get whatever the lane's own block holds. */
static void find_rows(fg_hmm_sweep *sweep, size_t block, size_t lane) {
    const fg_hmm *hmm = sweep->hmm;
    tiling *t = sweep->tiling;
    fg_lane_source *source = &t->sources[lane];
    if (block < hmm->block_count) {
        fg_sweep_open_block(sweep, block, t->in_logs);
        source->numbers = fg_sweep_sole_site(sweep, source->offsets);
        if (source->numbers) {
            return;
        }
        fg_sweep_weigh_sites(sweep);
        sweep->failed |= !(sweep->gain <= largest_gain);
        memcpy(t->blocks[lane], sweep->evidence, sweep->shape.count * hmm->pitch * sizeof(double));
    }
    source->numbers = t->blocks[lane];
    hmm->kernels->start_offsets(FG_LANE_BLOCK, 0, hmm->pitch, source->offsets);
}

static void find_strips(fg_hmm_sweep *sweep, size_t block, size_t lane) {
    const fg_hmm *hmm = sweep->hmm;
    double *strips = sweep->tiling->blocks[lane];
    if (block >= hmm->block_count) {
        return;
    }
    fg_sweep_open_block(sweep, block, true);
    if (!fg_sweep_score_sole_stream(sweep, strips)) {
        fg_sweep_weigh_sites(sweep);
        hmm->strips->to_strips(hmm->pitch, sweep->shape.count, sweep->evidence, strips);
    }
}

static void take_evidence(fg_hmm_sweep *sweep, size_t tile, ptrdiff_t offset) {
    tiling *t = sweep->tiling;
    const bool in_strips = sweep->hmm->has_streams;
    for (size_t lane = 0; lane < t->kernels->width; lane++) {
        (in_strips ? find_strips : find_rows)(sweep, block_for(t, tile, lane, offset), lane);
    }
    if (in_strips) {
        t->kernels->take_strips(&t->tile, offset * FG_LANE_BLOCK, t->blocks);
    } else {
        t->kernels->take_evidence(&t->tile, offset * FG_LANE_BLOCK, t->sources, t->in_logs);
    }
}

static void give_posteriors(fg_hmm_sweep *sweep, size_t tile, ptrdiff_t offset) {
    const fg_hmm *hmm = sweep->hmm;
    tiling *t = sweep->tiling;
    const bool in_strips = hmm->has_streams && hmm->chain->state->marginals.count == 0;
    (in_strips ? t->kernels->give_strips
               : t->kernels->give_posteriors)(&t->tile, offset * FG_LANE_BLOCK, t->blocks);
    for (size_t lane = 0; lane < t->kernels->width; lane++) {
        const size_t block = block_for(t, tile, lane, offset);
        if (block >= hmm->block_count) {
            return;
        }
        fg_sweep_open_block(sweep, block, false);
        if (!in_strips) {
            fg_sweep_give_posteriors(sweep, t->blocks[lane]);
        } else if (!fg_sweep_credit_sole_stream(sweep, t->blocks[lane])) {
            hmm->strips->to_rows(hmm->pitch, sweep->shape.count, t->blocks[lane], sweep->messages);
            fg_sweep_give_posteriors(sweep, sweep->messages);
        }
    }
}

/* The first step of a sequence takes its table as evidence, or gives it its posterior. The chain's
 * own first step is a site. */
static void visit_starts(fg_hmm_sweep *sweep, size_t lane, ptrdiff_t first, ptrdiff_t end,
                         bool gives) {
    const fg_hmm *hmm = sweep->hmm;
    const fg_hmm_tile *tile = &sweep->tiling->tile;
    const size_t width = sweep->tiling->kernels->width;
    const fg_reference *steps = fg_port_reference(hmm->chain->starts, 0);
    const ptrdiff_t origin = (ptrdiff_t)tile->first_step + (ptrdiff_t)lane * tile->length;
    for (size_t next =
             fg_starts_before(hmm->chain, origin + first > 1 ? (size_t)(origin + first) : 1);
         next < steps->count && (ptrdiff_t)fg_element(steps, next) < origin + end; next++) {
        const ptrdiff_t row = (ptrdiff_t)fg_element(steps, next) - origin;
        const ptrdiff_t at = row * (ptrdiff_t)(hmm->states * width) + (ptrdiff_t)lane;
        tile->starts[row] |= (uint8_t)(1U << lane);
        for (size_t i = 0; i < hmm->states; i++) {
            if (gives) {
                hmm->starts->counts[sweep->heading].data[i] += (tile->beliefs + at)[i * width];
            } else {
                (tile->evidence + at)[i * width] *= hmm->starts->table.data[i];
            }
        }
    }
}

static void take_starts(fg_hmm_sweep *sweep) {
    const fg_hmm_tile *tile = &sweep->tiling->tile;
    memset(tile->starts - tile->halo, 0, (size_t)(tile->length + 2 * tile->halo + 1));
    for (size_t lane = 0; lane < sweep->tiling->kernels->width; lane++) {
        visit_starts(sweep, lane, -tile->halo, tile->length + tile->halo, false);
    }
}

/* Whether a segment and the one before it agree on the messages between them. */
static bool is_seam_sound(const fg_hmm *hmm, const tiling *t, size_t segment) {
    if (segment * t->segment >= hmm->block_count) {
        return true;
    }
    const size_t width = t->kernels->width;
    bool sound = true;
    for (size_t heading = 0; heading <= t->wants_posteriors; heading++) {
        const size_t from = segment - (heading == FG_FORWARD);
        const size_t to = segment - (heading == FG_BACKWARD);
        for (size_t i = 0; i < hmm->states; i++) {
            const double sent = t->exits[from / width][heading].ratios[i][from % width];
            const double guessed = t->entries[to / width][heading].ratios[i][to % width];
            sound &= fabs(sent - guessed) <= seam_tolerance * sent;
        }
    }
    return sound;
}

static void solve_tile(fg_hmm_sweep *sweep, size_t index) {
    tiling *t = sweep->tiling;
    const size_t width = t->kernels->width;
    t->tile.first_step = block_for(t, index, 0, 0) * FG_LANE_BLOCK;
    const fg_piece_table *starts = sweep->hmm->starts;
    const size_t end = t->segment + (t->wants_posteriors || starts ? t->halo : 0);
    for (ptrdiff_t offset = -(ptrdiff_t)t->halo; offset < (ptrdiff_t)end; offset++) {
        take_evidence(sweep, index, offset);
    }
    if (starts) {
        take_starts(sweep);
    }
    for (size_t heading = 0; heading <= t->wants_posteriors; heading++) {
        sweep->failed |= !t->kernels->sweep(&t->tile, (fg_hmm_heading)heading);
        t->entries[index][heading] = t->tile.entries[heading];
        t->exits[index][heading] = t->tile.exits[heading];
    }
    for (size_t lane = 1; lane < width; lane++) {
        sweep->failed |= !is_seam_sound(sweep->hmm, t, index * width + lane);
    }
    for (size_t lane = 0; starts && starts->counts->data && lane < width; lane++) {
        visit_starts(sweep, lane, 0, t->tile.length, true);
    }
    for (size_t offset = 0; t->wants_posteriors && !sweep->failed && offset < t->segment;
         offset++) {
        give_posteriors(sweep, index, (ptrdiff_t)offset);
    }
}

static size_t divide_up(size_t count, size_t by) {
    return (count + by - 1) / by;
}

/* Segments are as long as gives each sweep the same number of tiles. Returns that of both. */
static size_t plan_tiles(const fg_hmm *hmm, cut by, const double *matrix, tiling *t) {
    const fg_lane_kernels *kernels = FG_KERNELS_FOR(fg_hmm_lanes, hmm->isa);
    const size_t longest = fg_max_size(by.longest_segment, CACHED_BLOCKS / hmm->states);
    const size_t pairs = divide_up(hmm->block_count, 2 * kernels->width * longest);
    *t = (tiling){.kernels = kernels,
                  .halo = by.halo,
                  .segment = divide_up(hmm->block_count, 2 * kernels->width * pairs),
                  .wants_posteriors = hmm->first_wanted < hmm->end_wanted};
    for (size_t i = 0; i < hmm->sites.count; i++) {
        t->in_logs |= hmm->sites.tables[i].in_logs;
    }
    t->tile = (fg_hmm_tile){.states = hmm->states,
                            .pitch = hmm->pitch,
                            .matrix = matrix,
                            .halo = (ptrdiff_t)(t->halo * FG_LANE_BLOCK),
                            .length = (ptrdiff_t)(t->segment * FG_LANE_BLOCK),
                            .chain_length = hmm->length};
    return divide_up(hmm->block_count, kernels->width * t->segment);
}

static fg_status make_room(const fg_hmm *hmm, fg_arena *scratch, tiling *t) {
    const size_t row = hmm->states * t->kernels->width;
    const size_t halo = row * (size_t)t->tile.halo;
    const size_t segment = row * (size_t)t->tile.length;
    double *evidence = FG_TAKE(scratch, double, segment + 2 * halo);
    uint8_t *starts = FG_TAKE(scratch, uint8_t, (size_t)(t->tile.length + 2 * t->tile.halo + 1));
    t->tile.beliefs = t->wants_posteriors ? FG_TAKE(scratch, double, segment) : NULL;
    t->tile.pairs = hmm->wants_pairs ? FG_ZEROS(scratch, double, hmm->pitch * hmm->pitch) : NULL;
    for (size_t lane = 0; lane < t->kernels->width; lane++) {
        t->blocks[lane] = FG_ZEROS(scratch, double, (FG_LANE_BLOCK + 1) * hmm->pitch);
    }
    FG_TRY(scratch->status);
    t->tile.evidence = evidence + halo;
    t->tile.starts = hmm->starts ? starts + t->tile.halo : NULL;
    return FG_OK;
}

static fg_status solve_cut(const fg_hmm *hmm, fg_hmm_sweep *sweeps, cut by, fg_link_matrix *matrix,
                           fg_arena *scratch, double *log_z) {
    tiling *halves = FG_TAKE(scratch, tiling, 2);
    FG_TRY(scratch->status);
    const size_t tiles = plan_tiles(hmm, by, matrix->entries, halves);
    halves->entries = fg_arena_take(scratch, tiles, sizeof *halves->entries);
    halves->exits = fg_arena_take(scratch, tiles, sizeof *halves->exits);
    halves[1] = halves[0];
    for (int i = 0; i < 2; i++) {
        FG_TRY(make_room(hmm, scratch, &halves[i]));
        sweeps[i].tiling = &halves[i];
    }
    const size_t width = halves->kernels->width;
    const double steps = (double)(width * (halves->segment + 2 * by.halo) * FG_LANE_BLOCK);
    FG_TRY(fg_sweeps_run(sweeps, (fg_sweep_stage){.job = solve_tile,
                                                  .work = steps * (2 + (double)hmm->states),
                                                  .at = {0, tiles},
                                                  .end = {tiles / 2, tiles / 2}}));
    const size_t links = hmm->chain->links->plate->batch.count;
    *log_z = halves[0].tile.log_z + halves[1].tile.log_z + (double)links * matrix->log_scale;
    bool sound = !sweeps[0].failed && !sweeps[1].failed && isfinite(*log_z);
    for (size_t tile = 1; tile < tiles && sound; tile++) {
        sound = is_seam_sound(hmm, halves, tile * width);
    }
    if (!sound) {
        sweeps[0].failed = sweeps[1].failed = false;
        fg_piece_tables_clear_counts(&hmm->sites);
        return FG_DECLINED;
    }
    for (int i = 0; i < 2 && hmm->wants_pairs; i++) {
        fg_axpy(hmm->pitch * hmm->pitch, 1, halves[i].tile.pairs, fg_pairs_of(hmm, matrix));
    }
    return FG_OK;
}

static bool mixes(const fg_hmm *hmm, const fg_link_matrix *matrix) {
    bool positive = true;
    for (size_t i = 0; i < hmm->states * hmm->pitch; i++) {
        positive &= matrix->entries[i] >= least_entry;
    }
    return positive && matrix->largest <= largest_entry;
}

static bool can_take_starts(const fg_hmm *hmm) {
    const fg_piece_table *starts = hmm->starts;
    return !starts || (!starts->in_logs &&
                       fg_largest_magnitude(hmm->states, starts->table.data) <= largest_entry);
}

fg_status fg_solve_in_segments(const fg_hmm *hmm, fg_hmm_sweep *sweeps, double *log_z) {
    fg_hmm_sweep *forward = &sweeps[FG_FORWARD];
    fg_clear_range_flags();
    fg_sweep_open_block(forward, 1, false);
    const fg_link_run link = fg_sweep_link_of(forward, hmm->links.tables);
    fg_link_matrix *matrix = fg_sweep_matrix(forward, &link);
    FG_TRY(mixes(hmm, matrix) && can_take_starts(hmm) ? FG_OK : FG_DECLINED);
    fg_status status = FG_DECLINED;
    for (size_t i = 0; i < FG_LENGTH(cuts) && status == FG_DECLINED; i++) {
        fg_arena scratch;
        fg_arena_init(&scratch, hmm->problem->context);
        status = solve_cut(hmm, sweeps, cuts[i], matrix, &scratch, log_z);
        fg_arena_free(&scratch);
    }
    return status;
}
