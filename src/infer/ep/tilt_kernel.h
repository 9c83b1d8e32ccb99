/* Sites on one number each, a strip of them at a time, with a row in each lane: from their beliefs
 * to their tilted distributions (tilt.h), and from those to the sites that match them (site.h). */
#ifndef FG_INFER_EP_TILT_KERNEL_H
#define FG_INFER_EP_TILT_KERNEL_H

#include <stdbool.h>

#include "infer/ep/rules.h"
#include "math/simd.h"

enum { FG_TILT_STRIP = 256 };

/* The arrays are by row: the fields of fg_number_tilt, and then those of fg_number_tilted. */
typedef struct {
    size_t first, count; /* among the group's rows */
    double mean[FG_TILT_STRIP], deviation[FG_TILT_STRIP];
    double pull[FG_TILT_STRIP], precision[FG_TILT_STRIP];
    double log_scale[FG_TILT_STRIP], mass[FG_TILT_STRIP]; /* log_z is the first + log the second */
    double shift[FG_TILT_STRIP], variance[FG_TILT_STRIP], third[FG_TILT_STRIP];
} fg_tilt_strip;

/* A rule, and some of a strip's rows to try it on.
 *
 * The errors of many weak sites add up, so a rule must find a density smooth in proportion to its
 * site's strength too, unless the roughness is below `harmless`. */
typedef struct {
    const fg_quadrature_rule *rule;
    double harmless;
    const uint32_t *rows; /* the group's, rising */
    size_t count;
} fg_tilt_trial;

/* Of the distances from beliefs to tilted distributions, in standard deviations. */
typedef struct {
    double log_z, squares, largest;
    size_t furthest_row;
    double widest; /* variance of s */
} fg_tilt_sums;

/* Arrays that are not a strip's are the whole group's, laid out as in site.h. */
typedef struct {
    /* Fills in the tilts. False if some belief is NaN. */
    bool (*open)(const double *beliefs, const double *sites, fg_tilt_strip *strip);

    /* Writes s for each row and then each point. It may write FG_MAX_WIDTH numbers more. */
    void (*place)(const fg_tilt_trial *trial, const fg_tilt_strip *strip, double *s);

    /* From log f at those points, with as many to spare, fills in the tilted distributions. Lists
     * the rows that the rule does not resolve, and returns how many they are. */
    size_t (*integrate)(const fg_tilt_trial *trial, const double *logs, fg_tilt_strip *strip,
                        uint32_t *unresolved);

    /* fg_match_moments and fg_find_lean. The site of a number that is certain is left empty. */
    fg_tilt_sums (*match)(const fg_tilt_strip *strip, double least_precision, double *sites,
                          double *leans);
} fg_tilt_kernels;

FG_KERNELS_DECLARE(fg_tilt_kernels, fg_tilting);

#endif
