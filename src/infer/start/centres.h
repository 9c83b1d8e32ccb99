/* Cluster centres, from which the means of a mixture start. */
#ifndef FG_INFER_START_CENTRES_H
#define FG_INFER_START_CENTRES_H

#include "base/random.h"
#include "infer/start/survey.h"

/* `count` centres of the sample's rows, by k-means on standardised components: the tightest of a
 * few tries, each seeded as in k-means++ (Arthur and Vassilvitskii, 2007). */
fg_status fg_find_centres(fg_context *context, const fg_sample *sample, size_t count, int tries,
                          fg_random *random, fg_arena *scratch, double *centres);

#endif
