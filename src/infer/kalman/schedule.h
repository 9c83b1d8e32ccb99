/* A chain's structure as the passes walk it: which pieces sit at which steps, and which steps
 * anybody needs. Its size follows the number of pieces, not the chain's length. */
#ifndef FG_INFER_KALMAN_SCHEDULE_H
#define FG_INFER_KALMAN_SCHEDULE_H

#include <math.h>

#include "infer/component.h"

/* Steps first to end, all of which have the same pieces. */
typedef struct {
    size_t first, end;
    const fg_piece *link; /* NULL at the chain's last step */
    size_t first_site, site_count;
    size_t rows;  /* the sites' heights, summed */
    bool uniform; /* the pieces' matrices and covariances are the same at every step */
    bool wants_adjoints, wants_leaves; /* of any piece, at any step */
} kalman_stretch;

typedef struct {
    const fg_problem *problem;
    const fg_chain *chain;
    kalman_stretch *stretches;
    size_t stretch_count;
    const fg_piece **sites; /* of each stretch in turn */

    /* The most that one step has of sites, of their heights summed, and of their squares. */
    size_t most_sites, most_rows, most_entries;

    bool has_readings;
    bool wants_means, wants_covs; /* of the state, at any step; most adjoints need neither */
    size_t first;                 /* 0, unless it is a part */
    size_t end;                   /* the steps from here on change nothing that is wanted */
    size_t smooth_from; /* the first step of which anything is wanted; `end` if there is none */

    double least_blur; /* the least variance that filter.c adds to a flat origin; usually 0 */
} kalman_schedule;

fg_status fg_kalman_schedule(const fg_problem *problem, const fg_chain *chain, fg_arena *arena,
                             kalman_schedule *schedule);

/* Steps first to end of another, over a chain that has the same links and at least the same sites
 * there. A part that starts past step 0 has no sites at its first step. */
fg_status fg_kalman_schedule_part(const kalman_schedule *whole, const fg_chain *chain, size_t first,
                                  size_t end, fg_arena *arena, kalman_schedule *part);

/* Where the marginal of a site's leaf in this row goes. NULL unless it is wanted and not wholly
 * known; otherwise *index is its place there. */
const fg_marginals *fg_kalman_wanted_leaf(const fg_problem *problem, const fg_piece *site,
                                          size_t row, size_t *index);

static inline size_t piece_end(const fg_piece *piece) {
    return piece->first + piece->plate->batch.count;
}

static inline bool is_missing(const fg_piece *site, size_t row, size_t component) {
    if (site->leaf < 0) {
        return false;
    }
    const fg_rows values = fg_port_operand(site->plate, site->leaf)->values;
    return values.data == NULL || isnan(fg_row(values, row)[component]);
}

/* What the numbers held for a port's matrix are to be multiplied by. No known port is negated. */
static inline double sign_of(const fg_piece *piece, int port) {
    return piece->plate->form.ports[port].negated ? -1 : 1;
}

static inline bool learns(const fg_piece *piece, int port) {
    const fg_form *form = &piece->plate->form;
    return port >= 0 && port != form->child && form->ports[port].d_matrix.data != NULL;
}

static inline bool is_uniform(const fg_piece *piece) {
    const fg_form *form = &piece->plate->form;
    return form->cov.stride == 0 && form->ports[piece->state].matrix.stride == 0 &&
           (piece->next < 0 || form->ports[piece->next].matrix.stride == 0);
}

static inline bool covers(const fg_marginals *marginals, size_t element) {
    return element >= marginals->first && element - marginals->first < marginals->count;
}

#endif
