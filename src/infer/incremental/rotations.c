/* Gaussians as products of weighted rows, eliminated by rotations (gaussian/triangle.h).
 *
 * A message has a row for each column of its separator, which starts at that column: its variance,
 * or NaN if there is no such row; its values; and their sizes. Each is a normalised density. */
#include <math.h>

#include "infer/gaussian/triangle.h"
#include "infer/incremental/gaussian.h"
#include "infer/incremental/statement.h"
#include "math/dense.h"

/* A pivot under this share of the terms that made it may be the rounding of a flat direction. */
static const double least_pivot = 1e-11;

typedef struct {
    fg_triangle triangle;
    uint32_t *first_column, *columns;
    double log_normalisers; /* of terms' rows, which are stated without them */
} assembly;

static fg_clique_cost measure(const fg_clique *clique) {
    const fg_front_shape shape = fg_shape_of_clique(clique);
    const double separator = (double)(shape.width - shape.own);
    fg_clique_cost cost = fg_measure_front(shape);
    cost.bytes += separator * (separator + 4) * sizeof(double);
    cost.work += pow((double)shape.width, 3) / 2;
    return cost;
}

/* The last of the `count` + 1 values is the offset. Sizes that are NULL are the values' own. */
static void insert(assembly *a, const uint32_t *columns, size_t count, double variance,
                   const double *values, const double *sizes) {
    fg_weighted_row *row = fg_triangle_blank(&a->triangle, variance, 0);
    for (size_t j = 0; j <= count; j++) {
        const size_t column = j < count ? columns[j] : a->triangle.width;
        row->values[column] = values[j];
        row->sizes[column] = sizes ? sizes[j] : fabs(values[j]);
    }
    fg_triangle_insert(&a->triangle);
}

static fg_status add_term(assembly *a, const fg_tree_term *term) {
    const fg_statement *stated = term->numbers;
    const size_t width =
        fg_list_columns(a->first_column, term->nodes, term->node_count, a->columns);
    for (size_t i = 0; i < stated->height; i++) {
        insert(a, a->columns, width, i + stated->hard < stated->height ? 1 / stated->weight : 0,
               stated->rows + i * (width + 1), NULL);
    }
    a->log_normalisers +=
        (stated->height - stated->hard) * (FG_LOG_TWO_PI - log(stated->weight)) / 2;
    return stated->kind == FG_GROUP_GENERAL ? FG_DECLINED : FG_OK;
}

static void add_message(assembly *a, fg_tree_child child) {
    const fg_clique *clique = child.clique;
    const fg_front_shape shape = fg_shape_of_clique(clique);
    const size_t width = fg_list_columns(a->first_column, child.places,
                                         clique->member_count - clique->own_count, a->columns);
    const double *from = (const double *)clique->numbers + shape.own * shape.stride;
    for (size_t i = 0; i < width; i++) {
        const size_t length = width - i + 1;
        if (!isnan(*from)) {
            insert(a, a->columns + i, length - 1, *from, from + 1, from + 1 + length);
        }
        from += 1 + 2 * length;
    }
}

/* Integrating x out of the density of the row p x + ... gives 1 / |p|. */
static fg_status write_panel(const fg_triangle *triangle, fg_front_shape shape, double *panel,
                             double *log_scale) {
    for (size_t i = 0; i < shape.own; i++, panel += shape.stride) {
        const fg_weighted_row *row = triangle->slots[i];
        if (!row || !(fabs(row->values[i]) > least_pivot * row->sizes[i])) {
            return FG_DECLINED;
        }
        const double pivot = row->values[i];
        panel[i] = row->variance / pivot / pivot;
        for (size_t j = i + 1; j <= shape.width; j++) {
            panel[j] = row->values[j] / pivot;
        }
        *log_scale -= log(fabs(pivot));
    }
    return FG_OK;
}

static void write_message(const fg_triangle *triangle, size_t first, double *to) {
    for (size_t i = first; i < triangle->width; i++) {
        const fg_weighted_row *row = triangle->slots[i];
        const size_t length = triangle->width - i + 1;
        *to = row ? row->variance : NAN;
        if (row) {
            memcpy(to + 1, row->values + i, length * sizeof *to);
            memcpy(to + 1 + length, row->sizes + i, length * sizeof *to);
        }
        to += 1 + 2 * length;
    }
}

static fg_status eliminate_in(fg_arena *arena, const fg_context *context, fg_clique *clique,
                              uint32_t *scratch, double *log_scale) {
    const fg_front_shape shape = fg_shape_of_clique(clique);
    assembly a = {.first_column = scratch, .columns = scratch + clique->member_count + 1};
    fg_qr_tape no_tape = {0};
    FG_TRY(
        fg_triangle_init(&a.triangle, FG_KERNELS_FOR(fg_blocks, context->isa), shape.width, arena));
    a.triangle.tape = &no_tape;
    fg_triangle_clear(&a.triangle, shape.width);
    fg_find_columns(clique, a.first_column);
    for (uint32_t i = 0; i < clique->child_count; i++) {
        add_message(&a, clique->children[i]);
    }
    for (uint32_t i = 0; i < clique->term_count; i++) {
        FG_TRY(add_term(&a, &clique->terms[i]));
    }
    if (a.triangle.redundant_term != FG_NOTHING || a.triangle.impossible_term != FG_NOTHING) {
        return FG_DECLINED;
    }
    fg_triangle_tidy(&a.triangle);
    double *panel = memset(clique->numbers, 0, shape.own * shape.stride * sizeof *panel);
    write_message(&a.triangle, shape.own, panel + shape.own * shape.stride);
    *log_scale = (double)a.triangle.log_z + a.log_normalisers;
    clique->misfit = (double)a.triangle.misfit;
    return write_panel(&a.triangle, shape, panel, log_scale);
}

static fg_status eliminate(fg_context *context, fg_clique *clique, void *scratch,
                           double *log_scale) {
    fg_arena arena;
    fg_arena_init(&arena, context);
    const fg_status status = eliminate_in(&arena, context, clique, scratch, log_scale);
    fg_arena_free(&arena);
    return status;
}

const fg_algebra fg_rotation_algebra = {FG_GAUSSIAN_METHODS, .measure = measure,
                                        .eliminate = eliminate};
