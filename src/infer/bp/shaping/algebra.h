/* What shaping needs to know about one family of messages, beyond its algebra (algebra.h). */
#ifndef FG_INFER_BP_SHAPING_ALGEBRA_H
#define FG_INFER_BP_SHAPING_ALGEBRA_H

#include "infer/bp/shaping/features.h"

typedef struct {
    /* `raised` may be the message. What that rules out stays ruled out. */
    void (*raise)(size_t size, double power, const double *message, double *raised);

    double (*mean)(size_t size, const double *message);
    double (*certainty)(size_t size, const double *message); /* from 0 if it is flat, to 1 */

    /* A message as a point of `size` coordinates, among which steps can be taken. */
    void (*locate)(size_t size, const double *message, double *point);

    /* Moves a message to a point, or as near as it may. `scratch` has size (size + 2) numbers. */
    void (*move)(size_t size, const double *point, double *scratch, double *message);

    /* Fills in the survey's certainties and transfers, for which it has the room. */
    fg_status (*find_transfers)(const fg_edge_survey *survey, fg_arena *arena);
} fg_shaping_algebra;

extern const fg_shaping_algebra fg_discrete_shaping, fg_gaussian_shaping;

static inline const fg_shaping_algebra *fg_shaping_algebra_of(const fg_component *component) {
    return component->kind == FG_FORM_TABLE ? &fg_discrete_shaping : &fg_gaussian_shaping;
}

#endif
