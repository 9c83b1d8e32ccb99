/* Several flooding sweeps in one trip through memory.
 *
 * Where links only join nodes of the same stripe or of neighbouring ones, a sweep is a stencil on a
 * line. Position 2t is the links whose later node is in stripe t, and position 2t + 1 the stripe's
 * nodes. Even half-sweeps update even positions and odd ones odd, and each update reads only its
 * two neighbours. So any order that respects that gives the same numbers, and these orders follow
 * diagonals, on which each position is updated many times while it is in the cache.
 *
 * The line is cut into segments. Each first does the trapezoid that it can do alone; then the
 * triangles between them are filled in. Trapezoids may run at once, and so may triangles. */
#ifndef FG_INFER_BP_PAIRWISE_WAVES_H
#define FG_INFER_BP_PAIRWISE_WAVES_H

#include <stdbool.h>
#include <stddef.h>

typedef struct {
    size_t positions;
    size_t half_sweeps;
    size_t segments; /* none shorter than 2 x half_sweeps */
} fg_waves;

/* `arrives` on the first visit of a trapezoid or triangle to the position. Its last visit there
 * comes before it arrives half_sweeps positions further on. */
typedef void fg_wave_step(void *user, size_t half_sweep, size_t position, bool arrives);

void fg_wave_trapezoid(const fg_waves *waves, size_t segment, fg_wave_step *step, void *user);

/* The one after a segment, which is not the last. */
void fg_wave_triangle(const fg_waves *waves, size_t segment, fg_wave_step *step, void *user);

#endif
