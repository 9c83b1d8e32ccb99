/* Adaptive quadrature of a tilted distribution on one projection. Panels are halved where their
 * error is large, and added outwards while the mass goes on. */
#ifndef FG_INFER_EP_PANELS_H
#define FG_INFER_EP_PANELS_H

#include "infer/ep/tilt.h"

/* Room for one row at a time. */
typedef struct fg_panels fg_panels;
fg_status fg_panels_new(fg_arena *arena, fg_panels **panels);

/* The points last until the next call. Only the tilter's projection, outcome and walls are read. */
fg_status fg_integrate_by_panels(fg_panels *panels, const fg_tilter *tilter, uint32_t row,
                                 fg_number_tilt tilt, fg_tilt_points *points,
                                 fg_number_tilted *tilted);

#endif
