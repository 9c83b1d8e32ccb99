#include "infer/grid/cells.h"

#include <math.h>
#include <string.h>

enum { LEAST_ROOM = 512 };

/* In standard deviations: where the stretch sets in. */
static const double even_reach = 5;

/* Of the Student's t densities that divide the integrand among the patches. */
static const double sharing_degrees = 30;

/* Of a log weight, from one cell to the next: past this no parabola fits. */
static const double steepest_slope = 6;

/* Geometry */

static double log_claim(const fg_patch *patch, int dimension, fg_grid_point point) {
    const double square = fg_distance_squared(&patch->mode, dimension, point);
    return patch->mode.height - (sharing_degrees + dimension) / 2 * log1p(square / sharing_degrees);
}

double fg_locate(const fg_lattice *lattice, int patch, fg_grid_point index, fg_grid_point *point) {
    const int dimension = lattice->integrand->dimension;
    const fg_patch *own = &lattice->patches[patch];
    double volume = 1;
    *point = own->mode.peak;
    for (int j = 0; j < dimension; j++) {
        const double growth = exp(index.at[j] * own->steps[j] / even_reach);
        *point = fg_along(*point, even_reach * (growth - 1 / growth) / 2, own->mode.frame[j]);
        volume *= own->steps[j] * (growth + 1 / growth) / 2;
    }
    if (lattice->patch_count > 1) {
        const double claim = log_claim(own, dimension, *point);
        double claims = 0;
        for (int other = 0; other < lattice->patch_count; other++) {
            claims += exp(log_claim(&lattice->patches[other], dimension, *point) - claim);
        }
        volume /= claims;
    }
    return own->log_volume + log(volume);
}

/* The table of cells */

uint32_t *fg_slot_for(const fg_lattice *lattice, const fg_lattice_cell *key) {
    uint64_t hash = key->patch;
    for (int j = 0; j < FG_MOST_AXES; j++) {
        hash = (hash + (uint32_t)key->index[j]) * 0x9E3779B97F4A7C15U;
    }
    for (size_t at = hash >> 40;; at++) {
        uint32_t *slot = &lattice->slots[at & (lattice->slot_count - 1)];
        if (*slot == FG_NO_CELL ||
            (lattice->cells[*slot].patch == key->patch &&
             memcmp(lattice->cells[*slot].index, key->index, sizeof key->index) == 0)) {
            return slot;
        }
    }
}

uint32_t fg_neighbour(const fg_lattice *lattice, size_t cell, int axis, int step) {
    fg_lattice_cell key = lattice->cells[cell];
    key.index[axis] += step;
    return *fg_slot_for(lattice, &key);
}

fg_parabola fg_weight_along(const fg_lattice *lattice, size_t cell, int axis) {
    double rises[2];
    for (int side = 0; side < 2; side++) {
        const uint32_t next = fg_neighbour(lattice, cell, axis, 2 * side - 1);
        rises[side] = next == FG_NO_CELL
                          ? NAN
                          : lattice->cells[next].log_weight - lattice->cells[cell].log_weight;
    }
    const bool is_smooth = fabs(rises[0]) < steepest_slope && fabs(rises[1]) < steepest_slope;
    return is_smooth ? (fg_parabola){(rises[1] - rises[0]) / 2, (rises[1] + rises[0]) / 2}
                     : (fg_parabola){0};
}

/* There are twice as many slots as there is room for cells. */
fg_status fg_make_room_for_cells(fg_lattice *lattice, size_t count, fg_arena *arena) {
    if (2 * count <= lattice->slot_count) {
        return FG_OK;
    }
    size_t capacity = LEAST_ROOM;
    while (capacity < count) {
        capacity *= 2;
    }
    fg_lattice_cell *cells = FG_TAKE(arena, fg_lattice_cell, capacity);
    lattice->slot_count = 2 * capacity;
    lattice->slots = FG_TAKE(arena, uint32_t, lattice->slot_count);
    FG_TRY(arena->status);
    memset(lattice->slots, 0xFF, lattice->slot_count * sizeof *lattice->slots);
    const fg_lattice_cell *old = lattice->cells;
    lattice->cells = cells;
    for (uint32_t i = 0; i < lattice->cell_count; i++) {
        cells[i] = old[i];
        *fg_slot_for(lattice, &cells[i]) = i;
    }
    return FG_OK;
}
