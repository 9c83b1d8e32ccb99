/* What the multifrontal method does differently in twofold numbers, besides its kernels. The
 * whitened rows are taken as exact, as rotations take them, and nothing is rounded after that. */
#include "infer/gaussian/frontal.h"
#include "math/dense.h"

void fg_assemble_twofold(const fg_frontal *factors, int lane, uint32_t clique, fg_block front,
                         fg_twofold *misfit) {
    fg_assembly *assembly = &factors->lanes[lane].assembly;
    fg_reader *reader = &assembly->reader;
    const fg_clique_tree *tree = &reader->fronts->tree;
    const fg_front_shape shape = fg_shape_of(fg_front_of(reader->fronts, clique));
    double *spread = factors->lanes[lane].vector; /* a row, in the front's columns */
    double offsets[2] = {0};
    for (uint32_t at = tree->first_term[clique]; at < tree->first_term[clique + 1]; at++) {
        fg_reader_read(reader, tree->terms[at]);
        const fg_block rows = fg_reader_whitened(reader);
        fg_fill(shape.stride, 0, spread);
        for (size_t i = 0; i < reader->equations.height; i++) {
            const double *row = fg_block_row(rows, i);
            for (size_t j = 0; j < reader->width; j++) {
                spread[reader->columns[j]] = row[j];
                fg_block_row(front, reader->columns[j])[shape.width + FG_DIAGONAL] +=
                    row[j] * row[j];
            }
            spread[shape.width + FG_RIGHT_SIDE] = row[reader->width];
            factors->kernels.add_row(shape, reader->width, reader->columns, spread, front.data,
                                     offsets);
        }
        assembly->rows += (double)reader->equations.height;
    }
    *misfit = fg_twofold_tidy(fg_twofold_sum(*misfit, fg_twofold_at(offsets, 1)));
    assembly->offsets += offsets[0];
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
