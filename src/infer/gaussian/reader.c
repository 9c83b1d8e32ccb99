#include "infer/gaussian/reader.h"

#include "math/dense.h"

enum { LOW = 4 }; /* the greatest height that has code of its own */

fg_status fg_reader_init(fg_reader *reader, const fg_sparse *system, const fg_fronts *fronts,
                         fg_arena *arena) {
    const size_t height = system->source.tallest;
    const size_t width = system->plan->widest_term;
    /* One piece of at least 256 bytes, so that no two threads' readers share a cache line. */
    double *numbers = FG_ZEROS(arena, double, fg_padded(height * (2 * width + 3) + 32));
    uint32_t *indices = FG_TAKE(arena, uint32_t, 2 * fg_padded(width + 32));
    FG_TRY(arena->status);
    *reader = (fg_reader){.system = system,
                          .fronts = fronts,
                          .equations = {.offset = numbers,
                                        .offset_size = numbers + height,
                                        .matrix = numbers + 2 * height},
                          .columns = indices,
                          .column_room = indices,
                          .unknowns = indices + width,
                          .unknown_room = indices + width,
                          .whitened = numbers + height * (width + 2)};
    for (uint32_t column = 0; column < width; column++) {
        reader->column_room[column] = column;
    }
    return FG_OK;
}

void fg_reader_list_unknowns(fg_reader *reader) {
    const fg_network *network = reader->system->network;
    const uint32_t *edges = &network->first_edge[reader->term];
    uint32_t width = 0;
    for (uint32_t edge = edges[0]; edge < edges[1]; edge++) {
        const uint32_t *first = &reader->system->plan->first_unknown[network->edge_node[edge]];
        const uint32_t column = reader->fronts ? reader->fronts->edge_column[edge] : width;
        for (uint32_t k = 0, size = first[1] - first[0]; k < size; k++, width++) {
            reader->column_room[width] = column + k;
            reader->unknown_room[width] = first[0] + k;
        }
    }
    reader->width = width;
}

fg_status fg_reader_expect_posteriors(fg_reader *reader, const fg_sink *sink, fg_arena *arena) {
    const size_t height = reader->system->source.tallest;
    const size_t width = reader->system->plan->widest_term;
    reader->multiplier = FG_TAKE(arena, double, height);
    reader->complement = FG_TAKE(arena, double, height *height);
    reader->cross = FG_TAKE(arena, double, height *width);
    reader->mean = FG_TAKE(arena, double, width);
    reader->cov = sink->with_term_cov ? FG_TAKE(arena, double, width *width) : NULL;
    reader->spare = FG_TAKE(arena, double, height *fg_max_size(height, width));
    return arena->status;
}

void fg_reader_recentre(fg_reader *reader, const double *centre) {
    const fg_equations *equations = &reader->equations;
    for (size_t i = 0; i < equations->height; i++) {
        const double *row = equations->matrix + i * reader->width;
        long double offset = equations->offset[i];
        for (size_t j = 0; j < reader->width; j++) {
            offset -= (long double)row[j] * centre[reader->unknowns[j]];
        }
        equations->offset[i] = (double)offset;
    }
}

/* A column at a time, for a height that is a small constant. */
FG_INLINE void whiten_columns(size_t height, const fg_reader *reader, fg_block rows) {
    const fg_equations *equations = &reader->equations;
    const size_t width = reader->width;
    double transform[LOW * LOW];
    memcpy(transform, equations->transform, height * height * sizeof *transform);
    for (size_t j = 0; j <= width; j++) {
        double column[LOW];
#pragma GCC unroll 4
        for (size_t k = 0; k < height; k++) {
            column[k] = j < width ? equations->matrix[k * width + j] : equations->offset[k];
        }
#pragma GCC unroll 4
        for (size_t i = 0; i < height; i++) {
            double sum = transform[i * height] * column[0];
#pragma GCC unroll 4
            for (size_t k = 1; k < height; k++) {
                sum += transform[i * height + k] * column[k];
            }
            fg_block_row(rows, i)[j] = sum;
        }
    }
}

static void whiten_rows(const fg_reader *reader, fg_block rows) {
    const fg_equations *equations = &reader->equations;
    const size_t height = equations->height;
    const size_t width = reader->width;
    for (size_t i = 0; i < height; i++) {
        double *row = fg_block_row(rows, i);
        const double *weights = equations->transform ? equations->transform + i * height : NULL;
        const double own_weight = weights ? weights[i] : 1;
#pragma omp simd
        for (size_t j = 0; j < width; j++) {
            row[j] = own_weight * equations->matrix[i * width + j];
        }
        row[width] = own_weight * equations->offset[i];
        for (size_t k = 0; weights && k < height; k++) {
            if (k != i && weights[k] != 0) {
                fg_axpy(width, weights[k], equations->matrix + k * width, row);
                row[width] += weights[k] * equations->offset[k];
            }
        }
    }
}

void fg_reader_whiten(const fg_reader *reader, fg_block rows) {
    switch (reader->equations.transform ? reader->equations.height : 0) {
    case 2:
        whiten_columns(2, reader, rows);
        break;
    case 3:
        whiten_columns(3, reader, rows);
        break;
    case LOW:
        whiten_columns(LOW, reader, rows);
        break;
    default:
        whiten_rows(reader, rows);
    }
}

void fg_reader_add_precisions(const fg_reader *reader, double *diagonal) {
    const fg_block rows = fg_reader_whitened(reader);
    for (size_t i = 0; i + reader->equations.hard < reader->equations.height; i++) {
        for (size_t j = 0; j < reader->width; j++) {
            diagonal[reader->unknowns[j]] += fg_block_row(rows, i)[j] * fg_block_row(rows, i)[j];
        }
    }
}

/* x = a b, where a is square and x has so many columns. Either may be x itself. */
static void replace(const fg_reader *reader, fg_block_view a, const double *b, size_t columns,
                    double *x) {
    const size_t height = reader->equations.height;
    fg_fill(height * columns, 0, reader->spare);
    reader->system->kernels->multiply(height, columns, height, 1, a,
                                      (fg_block){(double *)b, columns},
                                      (fg_block){reader->spare, columns});
    memcpy(x, reader->spare, height * columns * sizeof *x);
}

static void unwhiten(const fg_reader *reader) {
    const size_t height = reader->equations.height;
    const double *transform = reader->equations.transform;
    const fg_block_view transposed = {transform, 1, height};
    replace(reader, transposed, reader->multiplier, 1, reader->multiplier);
    replace(reader, transposed, reader->cross, reader->width, reader->cross);
    replace(reader, transposed, reader->complement, height, reader->complement);
    replace(reader, (fg_block_view){reader->complement, height, 1}, transform, height,
            reader->complement);
}

void fg_reader_give(fg_reader *reader, fg_block cov, const fg_sink *sink) {
    const bool is_whitened = reader->equations.transform && !sink->only_term_moments;
    if (is_whitened && reader->equations.height == 1) {
        const double weight = *reader->equations.transform;
        *reader->multiplier *= weight;
        *reader->complement *= weight;
        *reader->complement *= weight;
        for (size_t j = 0; j < reader->width; j++) {
            reader->cross[j] *= weight;
        }
    } else if (is_whitened) {
        unwhiten(reader);
    }
    for (size_t j = 0; j < reader->width; j++) {
        reader->mean[j] = reader->system->means[reader->unknowns[j]];
        for (size_t k = 0; reader->cov && k < reader->width; k++) {
            reader->cov[j * reader->width + k] =
                fg_block_row(cov, reader->columns[j])[reader->columns[k]];
        }
    }
    const fg_linear_posterior posterior = {reader->multiplier, reader->complement, reader->mean,
                                           reader->cross};
    sink->term(sink->user, reader->term, &posterior, reader->cov);
}

static bool wants_clique(const fg_clique_tree *tree, const fg_sink *sink, uint32_t clique) {
    const uint32_t *nodes = &tree->members[tree->first_member[clique]];
    for (uint32_t i = 0; sink->node && i < tree->own_count[clique]; i++) {
        if (sink->wants_node(sink->user, nodes[i])) {
            return true;
        }
    }
    for (uint32_t i = tree->first_term[clique]; sink->term && i < tree->first_term[clique + 1];
         i++) {
        if (sink->wants_term(sink->user, tree->terms[i])) {
            return true;
        }
    }
    return false;
}

fg_status fg_mark_wanted(const fg_fronts *fronts, const fg_sink *sink, fg_arena *arena,
                         const bool **wanted) {
    const fg_clique_tree *tree = &fronts->tree;
    bool *marks = FG_ZEROS(arena, bool, tree->clique_count);
    FG_TRY(arena->status);
    for (uint32_t clique = 0; clique < tree->clique_count; clique++) {
        marks[clique] = marks[clique] || wants_clique(tree, sink, clique);
        if (marks[clique] && tree->parent[clique] != FG_NO_CLIQUE) {
            marks[tree->parent[clique]] = true;
        }
    }
    *wanted = marks;
    return FG_OK;
}

void fg_give_nodes(const fg_sparse *system, const fg_fronts *fronts, uint32_t clique,
                   const double *mean, fg_block cov, const fg_sink *sink) {
    const uint32_t *nodes = &fronts->tree.members[fronts->tree.first_member[clique]];
    size_t column = 0;
    for (uint32_t i = 0; sink->node && i < fronts->tree.own_count[clique]; i++) {
        sink->node(sink->user, nodes[i], mean + column, fg_block_row(cov, column) + column,
                   cov.stride);
        column += system->network->sizes[nodes[i]];
    }
}
