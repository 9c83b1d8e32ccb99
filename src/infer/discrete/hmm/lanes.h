/* Vector kernels over a tile: a few segments of a chain with few states, one in each lane.
 *
 * A step of the recursion has to wait for the one before, and a few states do not fill a vector, so
 * this takes a step of every segment at once. Each starts from a guess, a halo's length outside
 * itself. Row r of a tile is step r of each segment: a vector for each state. */
#ifndef FG_INFER_DISCRETE_HMM_LANES_H
#define FG_INFER_DISCRETE_HMM_LANES_H

#include "infer/discrete/hmm/kernels.h"
#include "math/strips.h"

enum { FG_MOST_LANE_STATES = 8 };

/* A message at one end of each segment, over its first entry. */
typedef struct {
    double ratios[FG_MOST_LANE_STATES][FG_MAX_WIDTH];
} fg_seam;

typedef struct {
    size_t states, pitch;
    const double *matrix;   /* forward, with rows of `pitch`; its entries are all above zero */
    ptrdiff_t halo, length; /* in steps */
    size_t first_step;      /* of the first segment */
    size_t chain_length;    /* steps outside the chain are passed over */
    double *evidence;       /* rows -halo to length + halo */
    double *beliefs;        /* rows 0 to length: forward beliefs, and then posteriors */

    /* NULL, or for rows -halo to length + halo and that one too: a bit for each lane in which a
     * sequence starts there. The link into such a step is all ones. */
    uint8_t *starts;

    /* By heading: the message that each segment came in with, and the one that it sends on. */
    fg_seam entries[2], exits[2];

    /* These are added to. */
    double log_z;
    double *pairs; /* as fg_hmm_algebra's add_pairs has them, or NULL */
} fg_hmm_tile;

enum { FG_LANE_BLOCK = FG_STRIP }; /* steps that are taken in, or given out, at a time */

/* The evidence for a block of one segment: step r has a number for each state at offsets[r]. */
typedef struct {
    const double *numbers;
    uint64_t offsets[FG_LANE_BLOCK + FG_MAX_WIDTH];
} fg_lane_source;

typedef struct {
    size_t width;

    /* Fills a block of rows from `first` on, with a source for each lane. */
    void (*take_evidence)(fg_hmm_tile *tile, ptrdiff_t first, const fg_lane_source *sources,
                          bool in_logs);

    /* Forward gives log Z and beliefs; backward then gives posteriors and pairs. False if a message
     * was too small or large to be trusted. */
    bool (*sweep)(fg_hmm_tile *tile, fg_hmm_heading heading);

    /* To a block for each lane, in kernels.h's layout with a spare row after it. */
    void (*give_posteriors)(const fg_hmm_tile *tile, ptrdiff_t first, double *const *blocks);

    /* The same two, where each lane's block is a strip for each state, and evidence is in logs. */
    void (*take_strips)(fg_hmm_tile *tile, ptrdiff_t first, double *const *blocks);
    void (*give_strips)(const fg_hmm_tile *tile, ptrdiff_t first, double *const *blocks);
} fg_lane_kernels;

FG_KERNELS_DECLARE(fg_lane_kernels, fg_hmm_lanes);

#endif
