#include "infer/bp/pairwise/waves.h"

/* At half-sweep h it has the positions from low + h low_slope up to high + h high_slope. */
typedef struct {
    ptrdiff_t low, low_slope, high, high_slope;
} region;

static ptrdiff_t start_of(const fg_waves *waves, size_t segment) {
    return (ptrdiff_t)(waves->positions * segment / waves->segments);
}

static bool holds(region area, ptrdiff_t h, ptrdiff_t position) {
    return h >= 0 && position >= area.low + h * area.low_slope &&
           position < area.high + h * area.high_slope;
}

static void cover(const fg_waves *waves, region area, fg_wave_step *step, void *user) {
    const ptrdiff_t height = (ptrdiff_t)waves->half_sweeps;
    for (ptrdiff_t diagonal = area.low & ~(ptrdiff_t)1; diagonal < area.high + 2 * height;
         diagonal += 2) {
        for (ptrdiff_t h = 0; h < height; h++) {
            const ptrdiff_t position = diagonal - h;
            if (holds(area, h, position)) {
                step(user, (size_t)h, (size_t)position, !holds(area, h - 2, position));
            }
        }
    }
}

void fg_wave_trapezoid(const fg_waves *waves, size_t segment, fg_wave_step *step, void *user) {
    const region area = {start_of(waves, segment), segment > 0 ? 1 : 0,
                         start_of(waves, segment + 1), segment + 1 < waves->segments ? -1 : 0};
    cover(waves, area, step, user);
}

void fg_wave_triangle(const fg_waves *waves, size_t segment, fg_wave_step *step, void *user) {
    const ptrdiff_t border = start_of(waves, segment + 1);
    cover(waves, (region){border, -1, border, 1}, step, user);
}
