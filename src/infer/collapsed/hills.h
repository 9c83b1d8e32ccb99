/* The modes of a posterior in dozens of dimensions, by climbs from seeded starts. */
#ifndef FG_INFER_COLLAPSED_HILLS_H
#define FG_INFER_COLLAPSED_HILLS_H

#include "infer/collapsed/ascent.h"

enum { FG_MOST_HILLS = 32 };

/* Past this work, the search and the sample each save what they can. */
#define FG_PATIENT_WORK 3e9

typedef struct {
    fg_hill items[FG_MOST_HILLS];
    size_t count;
} fg_hills;

/* About the work of finding and surveying one hill, from that of a point. */
double fg_search_work(int dimension, double work);

/* Gives those that hold a fair share of the mass, the heaviest first; or the highest, if the query
 * is for the best assignment. Where the model is symmetric, as a mixture is under a swap of its
 * labels, it gives one. FG_DECLINED if the best climb found no peak. */
fg_status fg_find_hills(fg_posterior *posterior, fg_arena *arena, fg_hills *hills);

/* Fits the ellipsoid to the fall of the density over one standard deviation. */
fg_status fg_survey_hill(fg_posterior *posterior, fg_arena *scratch, const fg_hill *hill);

#endif
