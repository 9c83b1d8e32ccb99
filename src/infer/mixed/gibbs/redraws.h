/* Moves for switches that tables bind tightly, such as a sticky chain or a matching. A tour changes
 * a few at a time, which such tables make slow or forbid.
 *
 * A redraw takes the real nodes given the switches, and then all the switches at once given those.
 * For the best state it takes the best of each. */
#ifndef FG_INFER_MIXED_GIBBS_REDRAWS_H
#define FG_INFER_MIXED_GIBBS_REDRAWS_H

#include "infer/mixed/gibbs/chains.h"

typedef struct {
    fg_chains *chains;
    fg_switches
        switches; /* with a table for each term of the chains' subsystem that has switches */
    double work;  /* of one for each chain; infinite where they are of no use */
} fg_redraws;

/* Close it whatever the outcome. */
fg_status fg_redraws_open(fg_chains *chains, fg_redraws *redraws);
void fg_redraws_close(fg_redraws *redraws);

/* Moves each chain once, where that is of use. */
fg_status fg_redraw(fg_redraws *redraws);

#endif
