/* A sweep along a discrete chain, in one heading, a block of steps at a time. Forward and backward
 * are the same recursion over transposed matrices (see fg_hmm_stretch). A sweep writes only to
 * itself and to the rows of its block, so the two may run on different threads. */
#ifndef FG_INFER_DISCRETE_HMM_SWEEP_H
#define FG_INFER_DISCRETE_HMM_SWEEP_H

#include "base/random.h"
#include "infer/discrete/hmm/pieces.h"
#include "math/strips.h"

/* What the sweeps share. Ranges are of blocks. */
typedef struct {
    const fg_problem *problem;
    const fg_chain *chain;
    const fg_hmm_kernels *kernels;
    const fg_strip_kernels *strips;
    fg_isa isa;
    size_t length, states, pitch, block_length, block_count;
    fg_piece_tables links, sites;
    const fg_piece_table *starts; /* the site of the chain's, or NULL */
    bool is_independent;          /* it has no links, and only marginals are asked for */
    bool maximises;
    bool has_streams;                /* among its sites; then a block is as long as a strip */
    bool wants_pairs;                /* some link wants counts */
    size_t first_wanted, end_wanted; /* where posteriors are needed */
    size_t middle;                   /* where the sweeps meet */
    double *stored;                  /* for the wanted steps: the beliefs of the first to pass */
    bool *stored_in_logs;            /* by block */
} fg_hmm;

/* Neighbouring links with the same numbers. Link r of a block leads to its row r from the step
 * before, so a block has one more of them than it has steps. */
typedef struct {
    const double *numbers;
    double *counts;
    size_t from_stride, to_stride; /* in the sweep's heading */
    bool in_logs;
    size_t first, end;
} fg_link_run;

/* A link's matrix, as the kernels take it. */
typedef struct {
    fg_link_run source;
    bool in_logs;
    bool underflowed, has_pairs;
    double log_scale, largest;
    double *entries, *pairs;
} fg_link_matrix;

enum { FG_MOST_MATRICES = 8 };

typedef struct {
    const fg_hmm *hmm;
    fg_hmm_heading heading;

    /* The belief at the last step that it passed. */
    double *carried;
    bool carried_in_logs;
    long double log_scale;

    /* The block in hand. Its arrays have a spare row at each end. */
    size_t block, first_step;
    fg_block_shape shape;
    bool in_logs;
    const fg_hmm_algebra *algebra;
    double *evidence, *messages, *beliefs;
    double *totals;
    double *strips; /* `pitch` of them, if there are streams */
    uint64_t *offsets;
    double block_log_scale;
    double gain; /* the most by which the block's tables can magnify a number, in one step */
    fg_link_run *runs;
    size_t run_count;

    fg_link_matrix matrices[FG_MOST_MATRICES]; /* the ones used last */
    size_t matrix_count, oldest_matrix;

    struct fg_tiling *tiling; /* while it works on segments */

    bool failed, overflowed;
    size_t failed_step; /* where no state is possible, or the logarithms overflow */
} fg_hmm_sweep;

static inline double fg_impossible_in(bool in_logs) {
    return in_logs ? -__builtin_inf() : 0;
}

static inline double fg_neutral_in(bool in_logs) {
    return in_logs ? 0 : 1;
}

static inline double *fg_stored_rows(const fg_hmm *hmm, size_t block) {
    return hmm->stored + (block - hmm->first_wanted) * hmm->block_length * hmm->states;
}

/* sweep.c. A job takes the sweep through one block, or sets `failed`. */
typedef void fg_sweep_job(fg_hmm_sweep *sweep, size_t block);
fg_status fg_sweep_init(fg_hmm_sweep *sweep, const fg_hmm *hmm, fg_hmm_heading heading,
                        fg_arena *arena);
size_t fg_sweep_bytes(const fg_hmm *hmm);
void fg_sweep_open_block(fg_hmm_sweep *sweep, size_t block, bool in_logs);
void fg_sweep_approach(fg_hmm_sweep *sweep, size_t block); /* before the sweeps meet */
void fg_sweep_conclude(fg_hmm_sweep *sweep, size_t block); /* after: gives posteriors and counts */
void fg_sweep_independent(fg_hmm_sweep *sweep, size_t block); /* both, where there are no links */

/* Hands the posteriors of the block in hand to the marginals, and to the sites. */
void fg_sweep_give_posteriors(fg_hmm_sweep *sweep, const double *posteriors);

/* log Z, once both have come to the middle. */
double fg_sweeps_meet(fg_hmm_sweep *forward, const fg_hmm_sweep *backward);

/* stage.c. By heading, a sweep does the job for each index from `at` up or down to `end`. Both
 * stop soon after one has failed. */
typedef struct {
    fg_sweep_job *job;
    double work; /* of one job */
    size_t at[2], end[2];
} fg_sweep_stage;
fg_status fg_sweeps_run(fg_hmm_sweep *sweeps, fg_sweep_stage stage);

/* sites.c. The first fills in the evidence, using the messages as scratch. */
void fg_sweep_weigh_sites(fg_hmm_sweep *sweep);

/* Where one site's table has the block's evidence as it stands, with each step's states side by
 * side: that table, and each step's offset in it. Otherwise NULL. */
const double *fg_sweep_sole_site(const fg_hmm_sweep *sweep, uint64_t *offsets);

/* Where one stream is all that bears on a whole block, these go between it and a strip for each
 * state: scores, and posteriors, which are spoilt. Otherwise they return false. */
bool fg_sweep_score_sole_stream(const fg_hmm_sweep *sweep, double *strips);
bool fg_sweep_credit_sole_stream(const fg_hmm_sweep *sweep, double *strips);

void fg_sweep_credit_sites(fg_hmm_sweep *sweep, const double *posteriors);
const fg_marginals *fg_leaf_marginals(const fg_problem *problem, const fg_piece *site);

/* links.c. Where there is no link, as at the chain's ends, there is one of all ones. */
void fg_sweep_list_links(fg_hmm_sweep *sweep);
fg_link_run fg_sweep_link_of(const fg_hmm_sweep *sweep, const fg_piece_table *link); /* row 0 */
fg_link_matrix *fg_sweep_matrix(fg_hmm_sweep *sweep, const fg_link_run *run);
double *fg_pairs_of(const fg_hmm *hmm, fg_link_matrix *matrix); /* to be added to */
void fg_sweep_hand_in_pairs(fg_hmm_sweep *sweep);

/* paths.c. Paths, at the step that they have been traced back to. */
typedef struct {
    size_t count;
    uint32_t *states; /* by path; zeros at first */
    uint32_t *leaves; /* room for as many, or NULL if no leaf is wanted */
    fg_random random;
} fg_paths;

void fg_sweep_trace_back(fg_hmm_sweep *backward, size_t block, fg_paths *paths);

#endif
