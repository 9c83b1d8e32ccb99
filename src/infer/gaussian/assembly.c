#include "infer/gaussian/assembly.h"

#include "base/memory.h"
#include "math/dense.h"

/* A lone row with at most NARROW entries is not worth batching. */
enum { BATCH_ROWS = 64, NARROW = 4, BAND = FG_MAX_WIDTH, NEAR_AHEAD = 6, FAR_AHEAD = 12 };

fg_status fg_assembly_init(fg_assembly *assembly, const fg_sparse *system, fg_arena *arena) {
    const size_t width = system->plan->widest_term;
    const size_t tallest = system->source.tallest;
    const size_t capacity = fg_max_size(
        tallest, fg_min_size(BATCH_ROWS, fg_multiply_sizes(tallest, system->network->term_count)));
    *assembly = (fg_assembly){.batch = FG_ZEROS(arena, double, capacity *fg_padded(width + 1)),
                              .products = FG_ZEROS(arena, double, BAND *fg_padded(width + 1)),
                              .columns = FG_TAKE(arena, uint32_t, width),
                              .capacity = capacity};
    return fg_reader_init(&assembly->reader, system, &system->frontal->fronts, arena);
}

/* Adds `weight` times row i of the products over these columns, from its diagonal on. */
static inline void scatter_row(size_t i, size_t width, const uint32_t *columns, double weight,
                               const double *products, double right_side, fg_block front,
                               size_t front_width) {
    const size_t column = columns[i];
    double *extras = fg_block_row(front, column) + front_width;
    extras[FG_RIGHT_SIDE] += weight * right_side;
    extras[FG_DIAGONAL] += weight * products[i];
    for (size_t j = i; j < width; j++) {
        const size_t other = columns[j];
        fg_block_row(front, fg_min_size(column, other))[fg_max_size(column, other)] +=
            weight * products[j];
    }
}

static void add_row(fg_assembly *assembly, fg_block front, size_t front_width) {
    const fg_reader *reader = &assembly->reader;
    const fg_equations *row = &reader->equations;
    const double precision = row->transform ? row->transform[0] * row->transform[0] : 1;
    for (size_t i = 0; i < reader->width; i++) {
        scatter_row(i, reader->width, reader->columns, precision * row->matrix[i], row->matrix,
                    row->offset[0], front, front_width);
    }
    assembly->offsets += precision * row->offset[0] * row->offset[0];
}

static void add_curvature(const fg_reader *reader, fg_block front, size_t front_width) {
    for (size_t i = 0; i < reader->width; i++) {
        scatter_row(i, reader->width, reader->columns, 1,
                    reader->equations.matrix + i * reader->width, reader->equations.offset[i],
                    front, front_width);
    }
}

static fg_block batch_of(const fg_assembly *assembly) {
    return (fg_block){assembly->batch, fg_padded(assembly->width + 1)};
}

static void add_batch(fg_assembly *assembly, fg_block front, size_t front_width) {
    const size_t width = assembly->width;
    const fg_block batch = batch_of(assembly);
    const fg_block products = {assembly->products, batch.stride};
    for (size_t first = 0; first < width; first += BAND) {
        const size_t rows = fg_min_size(BAND, width - first);
        const fg_block rest = fg_block_at(batch, 0, first);
        memset(products.data, 0, rows * products.stride * sizeof(double));
        assembly->reader.system->kernels->multiply(rows, batch.stride - first, assembly->height, 1,
                                                   fg_block_transposed(rest), rest,
                                                   fg_block_at(products, 0, first));
        for (size_t i = 0; i < rows; i++) {
            const double *row = fg_block_row(products, i);
            scatter_row(first + i, width, assembly->columns, 1, row, row[width], front,
                        front_width);
        }
    }
    for (size_t i = 0; i < assembly->height; i++) {
        assembly->offsets += fg_block_row(batch, i)[width] * fg_block_row(batch, i)[width];
    }
    assembly->height = 0;
}

static bool fits_batch(const fg_assembly *assembly) {
    const fg_reader *reader = &assembly->reader;
    return assembly->height + reader->equations.height <= assembly->capacity &&
           assembly->width == reader->width &&
           memcmp(assembly->columns, reader->columns, reader->width * sizeof(uint32_t)) == 0;
}

/* fg_reader_whiten as one product of whole vectors. */
static void whiten_band(const fg_assembly *assembly, fg_block rows) {
    const fg_equations *equations = &assembly->reader.equations;
    const size_t height = equations->height;
    const size_t width = assembly->width;
    const fg_block raw = {assembly->products, rows.stride};
    for (size_t i = 0; i < height; i++) {
        memcpy(fg_block_row(raw, i), equations->matrix + i * width, width * sizeof(double));
        fg_block_row(raw, i)[width] = equations->offset[i];
    }
    memset(rows.data, 0, height * rows.stride * sizeof(double));
    assembly->reader.system->kernels->multiply(height, rows.stride, height, 1,
                                               (fg_block_view){equations->transform, height, 1},
                                               raw, rows);
}

static void join_batch(fg_assembly *assembly) {
    const fg_reader *reader = &assembly->reader;
    if (assembly->height == 0) {
        assembly->width = reader->width;
        memcpy(assembly->columns, reader->columns, reader->width * sizeof(uint32_t));
    }
    const fg_block rows = fg_block_at(batch_of(assembly), assembly->height, 0);
    if (reader->equations.transform && reader->equations.height > 1 &&
        reader->equations.height <= BAND) {
        whiten_band(assembly, rows);
    } else {
        fg_reader_whiten(reader, rows);
    }
    assembly->height += reader->equations.height;
}

/* Terms come in the tree's order, which jumps about the network's arrays. */
FG_INLINE void fetch_ahead(const fg_reader *reader, size_t at) {
    const fg_network *network = reader->system->network;
    const uint32_t *terms = reader->fronts->tree.terms;
    if (at + FAR_AHEAD < network->term_count) {
        const uint32_t edge = network->first_edge[terms[at + NEAR_AHEAD]];
        __builtin_prefetch(&network->first_edge[terms[at + FAR_AHEAD]]);
        __builtin_prefetch(&reader->fronts->edge_column[edge]);
    }
}

void fg_assemble(fg_assembly *assembly, uint32_t clique, fg_block front) {
    fg_reader *reader = &assembly->reader;
    const fg_clique_tree *tree = &reader->fronts->tree;
    const size_t front_width = fg_front_of(reader->fronts, clique).width;
    for (uint32_t i = tree->first_term[clique]; i < tree->first_term[clique + 1]; i++) {
        fetch_ahead(reader, i);
        fg_reader_read(reader, tree->terms[i]);
        if (reader->equations.is_curvature) {
            add_curvature(reader, front, front_width);
            continue;
        }
        assembly->rows += (double)reader->equations.height;
        if (reader->equations.height == 1 && reader->width <= NARROW) {
            add_row(assembly, front, front_width);
            continue;
        }
        if (assembly->height > 0 && !fits_batch(assembly)) {
            add_batch(assembly, front, front_width);
        }
        join_batch(assembly);
    }
    if (assembly->height > 0) {
        add_batch(assembly, front, front_width);
    }
}
