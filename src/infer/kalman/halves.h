/* Both passes over a schedule: in one piece, or in two halves side by side.
 *
 * The halves meet at a step called the seam. The late half takes the state there for its origin
 * (origin.h), and the readings there are the early half's. Once both have filtered, the late origin
 * holds all that later readings say of that state, in as many rows as it has components. The early
 * half reads those too, which gives it the state's posterior, and that is the late origin's. Then
 * both smooth. Nothing is approximated, and the chain need not forget its past. */
#ifndef FG_INFER_KALMAN_HALVES_H
#define FG_INFER_KALMAN_HALVES_H

#include "infer/kalman/schedule.h"
#include "math/simd.h"

/* Both give all that is wanted of the chain. */
typedef struct {
    /* If it declines and has set *blur above zero, that is worth a try as the least_blur. */
    fg_status (*in_one_piece)(const kalman_schedule *schedule, fg_arena *arena, double *log_z,
                              double *blur);

    /* The seam is neither the first step nor the last. This also declines where more digits would
     * be lost at the seam than one piece need lose. */
    fg_status (*in_halves)(const kalman_schedule *schedule, size_t seam, double *log_z);
} kalman_kernels;
FG_KERNELS_DECLARE(kalman_kernels, fg_kalman);

#endif
