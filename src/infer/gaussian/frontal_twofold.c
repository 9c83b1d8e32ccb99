/* What the multifrontal method does differently in twofold numbers, besides its kernels. The
 * whitened rows are taken as exact, as rotations take them, and nothing is rounded after that. */
#include "infer/gaussian/frontal.h"

/* Adds row i of a term's products, from its diagonal on. The right side comes last in it. */
static void scatter_row(const fg_reader *reader, size_t i, fg_block products, fg_block front,
                        size_t front_width) {
    const size_t to_low = front_width * front.stride;
    const size_t column = reader->columns[i];
    double *extras = fg_block_row(front, column) + front_width;
    fg_twofold_add_to(extras + FG_RIGHT_SIDE, to_low,
                      fg_twofold_at(products.data + reader->width, products.stride));
    extras[FG_DIAGONAL] += products.data[i];
    for (size_t j = i; j < reader->width; j++) {
        const size_t other = reader->columns[j];
        fg_twofold_add_to(fg_block_row(front, fg_min_size(column, other)) +
                              fg_max_size(column, other),
                          to_low, fg_twofold_at(products.data + j, products.stride));
    }
}

void fg_assemble_twofold(const fg_frontal *factors, fg_assembly *assembly, uint32_t clique,
                         fg_block front, fg_twofold *misfit) {
    fg_reader *reader = &assembly->reader;
    const fg_clique_tree *tree = &reader->fronts->tree;
    const size_t front_width = fg_front_of(reader->fronts, clique).width;
    for (uint32_t at = tree->first_term[clique]; at < tree->first_term[clique + 1]; at++) {
        fg_reader_read(reader, tree->terms[at]);
        const size_t height = reader->equations.height;
        const size_t width = reader->width;
        const fg_block rows = {assembly->batch, fg_padded(width + 1)};
        const fg_block products = {assembly->products, rows.stride};
        fg_reader_whiten(reader, rows);
        for (size_t i = 0; i < width; i++) {
            factors->kernels.column_products(height, i, rows, products.data);
            scatter_row(reader, i, products, front, front_width);
        }
        factors->kernels.column_products(height, width, rows, products.data);
        const fg_twofold offsets = fg_twofold_at(products.data + width, products.stride);
        *misfit = fg_twofold_tidy(fg_twofold_sum(*misfit, offsets));
        assembly->offsets += offsets.high;
        assembly->rows += (double)height;
    }
}

void fg_extend_add_twofold(fg_front child, fg_upper complement, size_t parent_width,
                           fg_block parent) {
    const size_t to_low = parent_width * parent.stride;
    for (size_t i = 0; i < child.separator; i++) {
        const double *from = fg_upper_row(complement, i);
        double *to = fg_block_row(parent, child.in_parent[i]);
        for (size_t j = i; j < child.separator + FG_EXTRA_COLUMNS; j++) {
            const size_t place =
                j < child.separator ? child.in_parent[j] : parent_width + j - child.separator;
            fg_twofold_add_to(to + place, to_low, fg_twofold_at(from + j, complement.to_low));
        }
    }
}

/* The sum of row[j] x[places[j]], added to `start`. */
static fg_twofold weigh(double start, size_t width, const double *row, const double *x,
                        size_t to_low, const uint32_t *places) {
    fg_twofold sum = fg_twofold_of(start);
    for (size_t j = 0; j < width; j++) {
        sum = fg_twofold_add_product(sum, fg_twofold_of(row[j]),
                                     fg_twofold_at(x + places[j], to_low));
    }
    return fg_twofold_tidy(sum);
}

/* The formulas are those of fg_cholesky_give_term. */
void fg_give_term_twofold(const fg_frontal *factors, fg_block cov, size_t to_low) {
    fg_reader *reader = &factors->cholesky->reader;
    const size_t height = reader->equations.height;
    const size_t width = reader->width;
    const fg_block rows = fg_reader_whitened(reader);
    double *cross_lows = factors->lanes[0].vector;
    for (size_t i = 0; i < height; i++) {
        const double *row = fg_block_row(rows, i);
        double *cross = reader->cross + i * width;
        reader->multiplier[i] = weigh(-row[width], width, row, factors->means,
                                      reader->system->plan->unknown_count, reader->unknowns)
                                    .high;
        for (size_t j = 0; j < width; j++) {
            const fg_twofold entry = weigh(0, width, row, fg_block_row(cov, reader->columns[j]),
                                           to_low, reader->columns);
            cross[j] = entry.high;
            cross_lows[j] = entry.low;
        }
        for (size_t k = 0; k <= i; k++) {
            fg_twofold entry = fg_twofold_of(i == k);
            for (size_t j = 0; j < width; j++) {
                entry = fg_twofold_add_product(entry, fg_twofold_of(-fg_block_row(rows, k)[j]),
                                               (fg_twofold){cross[j], cross_lows[j]});
            }
            reader->complement[i * height + k] = reader->complement[k * height + i] =
                entry.high + entry.low;
        }
    }
    fg_reader_give(reader, cov, factors->cholesky->sink);
}
