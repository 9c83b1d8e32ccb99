/* Linear response: the covariances that a product of beliefs leaves out (Giordano, Broderick and
 * Jordan, 2015).
 *
 * If the posterior is multiplied by exp(h' T) for some statistics T, their mean moves by Cov(T) h.
 * The fixed point's means are nearly right, and so is that movement, which is (I - M)^-1 V h: V is
 * the belief's own covariance, and M says how each part's best belief follows the others. So each
 * eigenvector of M, of unit variance, adds its square times m / (1 - m) for its eigenvalue m. */
#ifndef FG_INFER_VMP_RESPONSE_H
#define FG_INFER_VMP_RESPONSE_H

#include "infer/vmp/ascent.h"

/* Each direction is a change in the model's `natural`, and then one in the real unknowns' means. */
typedef struct {
    size_t count, length;
    double *directions; /* count x length */
    double *gains;      /* m / (1 - m), which is above -1/2 */
} fg_vmp_response;

/* After an ascent, whose belief it leaves as it was. Where there are more directions than it can
 * afford, it finds those that matter most. The response starts as zeros. */
fg_status fg_vmp_respond(fg_vmp *vmp, const fg_outcome *outcome, fg_vmp_response *response);

static inline const double *fg_direction_of(const fg_vmp_response *response, size_t index) {
    return response->directions + index * response->length;
}

#endif
