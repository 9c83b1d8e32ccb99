/* Linear response: what a skewed posterior has that the Gaussian lacks.
 *
 * Where many sites are skewed the same way, as on separable data, the Gaussian is too narrow, yet
 * its mean is still nearly right. That holds too if the posterior is multiplied by exp(h' x), and
 * for a small h the mean then moves by Cov(x) h, and each variance by a third cumulant. So a few
 * more runs, with a pull along the most skewed directions, give the true spread along those. */
#ifndef FG_INFER_EP_RESPONSE_H
#define FG_INFER_EP_RESPONSE_H

#include "infer/ep/model.h"

enum { FG_MOST_PULLS = 48 };

/* By unknown. The covariance gains after after' - before before' (the update of BFGS). */
typedef struct {
    double *pull;    /* h, scaled so that h' x has the variance 1 */
    double *after;   /* Cov(x, h' x) */
    double *before;  /* the same until then, over the deviation that h' x had then */
    double skewness; /* of h' x */
} fg_pull;

typedef struct {
    fg_pull pulls[FG_MOST_PULLS];
    size_t count;
    double *means, *skewnesses; /* by unknown; NULL if the posterior is as good as symmetric */
    double *scores;             /* a standard normal's, at the query's quantiles */
} fg_ep_response;

/* Of settled sites, which it leaves as they were. The response starts as zeros. It may take about
 * `spare_sweeps` on what is not glaring. */
fg_status fg_ep_respond(fg_ep_model *model, double spare_sweeps, fg_arena *arena,
                        fg_ep_response *response);

/* Corrects the marginal that a node of the system has been given, and gives its quantiles. */
void fg_correct_marginal(const fg_ep_model *model, const fg_ep_response *response, uint32_t node);

/* Turns a draw from the Gaussian into one with the corrected spread and skew. */
void fg_correct_draw(const fg_ep_model *model, const fg_ep_response *response, double *unknowns);

#endif
