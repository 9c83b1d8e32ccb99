/* A transition's matrix, or its transpose, as something to multiply by. Those of trends, seasons
 * and autoregressions are mostly zeros, and then take time that is quadratic in the state's size.
 */
#ifndef FG_INFER_KALMAN_MAP_H
#define FG_INFER_KALMAN_MAP_H

#include "infer/kalman/algebra.h"

enum { LEAST_SPARSITY = 4 }; /* entries for each that is not zero, for a list of those to pay */

typedef struct {
    double *entries; /* padded */

    /* If it is sparse, row i is zero save in columns[starts[i]] up to columns[starts[i + 1]]. */
    bool is_sparse;
    uint32_t *starts, *columns;
} kalman_map;

static inline kalman_map new_map(fg_arena *arena, size_t n) {
    return (kalman_map){new_matrix(arena, n), false, FG_TAKE(arena, uint32_t, n + 1),
                        FG_TAKE(arena, uint32_t, n * n / LEAST_SPARSITY)};
}

/* Call when the entries have changed. Only a matrix that `lasts` for many steps repays a list. */
FG_INLINE void list_entries(size_t n, bool lasts, kalman_map *map) {
    uint32_t count = 0;
    map->is_sparse = false;
    if (!lasts || n <= FG_MAX_WIDTH) {
        return;
    }
    for (size_t i = 0; i < n; i++) {
        map->starts[i] = count;
        for (uint32_t j = 0; j < n; j++) {
            if (map->entries[i * padded(n) + j] == 0) {
                continue;
            }
            if (count == n * n / LEAST_SPARSITY) {
                return;
            }
            map->columns[count++] = j;
        }
    }
    map->starts[n] = count;
    map->is_sparse = true;
}

FG_INLINE size_t apply_sparse_strip(size_t vectors, size_t first, size_t n, const kalman_map *map,
                                    const double *base, const double *matrix, double *out) {
    for (size_t i = 0; i < n; i++) {
        const size_t at = i * padded(n) + first;
        fg_vector sums[TILE_VECTORS] = {0};
        for (size_t k = map->starts[i]; k < map->starts[i + 1]; k++) {
            const size_t column = map->columns[k];
#pragma GCC unroll 4
            for (size_t j = 0; j < vectors; j++) {
                sums[j] += map->entries[i * padded(n) + column] *
                           fg_load(matrix + column * padded(n) + first + j * FG_WIDTH);
            }
        }
#pragma GCC unroll 4
        for (size_t j = 0; j < vectors; j++) {
            const size_t place = at + j * FG_WIDTH;
            fg_store(out + place, base ? fg_load(base + place) + sums[j] : sums[j]);
        }
    }
    return vectors * FG_WIDTH;
}

OUT_OF_LINE void apply_sparse(size_t n, kalman_map map, const double *base, const double *matrix,
                              double *out) {
    BY_STRIPS(apply_sparse_strip, n, n, &map, base, matrix, out);
}

/* out = map matrix */
FG_INLINE void apply_map(size_t n, const kalman_map *map, const double *matrix, double *out) {
    if (!IS_SMALL(n) && map->is_sparse) {
        apply_sparse(n, *map, NULL, matrix, out);
    } else {
        multiply(n, NULL, 1, map->entries, matrix, out);
    }
}

/* out = base + map symmetric map', which may be in place. `work` is two matrices. */
FG_INLINE void apply_to_both_sides(size_t n, const kalman_map *map, const kalman_map *transposed,
                                   const double *base, const double *symmetric, double *const *work,
                                   double *out) {
    apply_map(n, map, symmetric, work[0]);
    if (!IS_SMALL(n) && map->is_sparse) {
        transpose(n, work[0], work[1]);
        apply_sparse(n, *map, base, work[1], out);
        symmetrise(n, out);
    } else {
        multiply_symmetric(n, base, 1, work[0], transposed->entries, out);
    }
}

#endif
