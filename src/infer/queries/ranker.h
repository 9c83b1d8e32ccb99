/* The state of one ranking of candidates, which information.c and forecasts.c share. */
#ifndef FG_INFER_QUERIES_RANKER_H
#define FG_INFER_QUERIES_RANKER_H

#include "infer/queries/gain.h"
#include "infer/queries/selection.h"

typedef struct {
    fg_context *context;
    const fg_graph *graph;
    fg_query query; /* for the candidates */
    fg_query about;
    const fg_reference *both; /* the candidates, and then those */
    size_t samples;           /* as asked for, or 0 */
    fg_selection_tally of_candidates, of_about;
    const fg_reference *candidates; /* one by one */
    size_t widest;                  /* the most states or components of any */
    fg_arena *held, *scratch;       /* the second is emptied after each step */
    double *gain, *standard_error;
    bool is_sampled;
    fg_report report;
} fg_ranker;

static inline void fg_note_gain(fg_ranker *r, size_t candidate, fg_gain gain) {
    r->gain[candidate] = gain.value;
    r->standard_error[candidate] = gain.standard_error;
    fg_arena_free(r->scratch);
}

static inline bool fg_has_continuous_candidates(const fg_ranker *r) {
    return r->of_candidates.discrete_elements < r->of_candidates.elements;
}

/* forecasts.c. Each finds all the gains, from scenarios of `about`: its every state; the points of
 * the grid, or else FG_DECLINED; or a sample. */
fg_status fg_rank_by_listing(fg_ranker *r);
fg_status fg_rank_by_grid(fg_ranker *r);
fg_status fg_rank_by_sampling(fg_ranker *r);

#endif
