#include "random_system.h"

#include <math.h>
#include <string.h>

#include "support.h"

static void add_term(model *m, uint32_t node, uint32_t others_below, size_t height) {
    const uint32_t term = m->network.term_count++;
    uint32_t edge = m->first_edge[term];
    m->edge_node[edge++] = node;
    for (uint32_t other = 0; other < others_below; other++) {
        if (other != node && edge - m->first_edge[term] < MOST_EDGES &&
            fg_random_below(&m->random, others_below) < 2) {
            m->edge_node[edge++] = other;
        }
    }
    m->first_edge[term + 1] = edge;
    m->rows = m->first_row[term + 1] = m->first_row[term] + height;
}

static void draw_structure(model *m, recipe r) {
    const uint32_t count = 1 + (uint32_t)fg_random_below(&m->random, r.most_nodes);
    m->network = (fg_network){.node_count = count,
                              .sizes = m->sizes,
                              .first_edge = m->first_edge,
                              .edge_node = m->edge_node};
    for (uint32_t node = 0; node < count; node++) {
        m->sizes[node] =
            (1 + r.extra_copies) * (1 + (uint32_t)fg_random_below(&m->random, r.most_size));
        m->unknowns = m->first_unknown[node + 1] = m->first_unknown[node] + m->sizes[node];
        add_term(m, node, node, m->sizes[node]);
    }
    for (size_t readings = fg_random_below(&m->random, (size_t)2 * count); readings > 0;
         readings--) {
        add_term(m, (uint32_t)fg_random_below(&m->random, count), count,
                 1 + fg_random_below(&m->random, 3));
    }
}

size_t columns_of(const model *m, uint32_t term, size_t *columns) {
    size_t width = 0;
    for (uint32_t edge = m->first_edge[term]; edge < m->first_edge[term + 1]; edge++) {
        for (uint32_t k = 0; k < m->sizes[m->edge_node[edge]]; k++) {
            columns[width++] = m->first_unknown[m->edge_node[edge]] + k;
        }
    }
    return width;
}

/* A Gram matrix of small integers, which is exactly of its rank. */
static void draw_noise(model *m, uint32_t term, size_t rank, double scale) {
    const size_t first = m->first_row[term];
    const size_t height = m->first_row[term + 1] - first;
    double root[MOST_SIZE * MOST_SIZE];
    double cov[MOST_SIZE * MOST_SIZE] = {0};
    for (size_t i = 0; i < height * rank; i++) {
        root[i] =
            i / rank == i % rank ? (double)height : (double)fg_random_below(&m->random, 3) - 1;
    }
    fg_multiply(height, height, rank, scale, root, FG_AS_IS, root, FG_TRANSPOSED, cov);
    for (size_t i = 0; i < height; i++) {
        memcpy(&m->cov[(first + i) * m->rows + first], &cov[i * height], height * sizeof(double));
    }
    m->transforms[term] = FG_TAKE(&arena, double, height *height);
    ck_assert(fg_whiten(height, cov, m->transforms[term], root, &m->whitenings[term]));
}

static void draw_term(model *m, recipe r, uint32_t term) {
    const bool defines = term < m->network.node_count;
    const size_t height = m->first_row[term + 1] - m->first_row[term];
    size_t columns[MOST_EDGES * MOST_SIZE];
    const size_t width = columns_of(m, term, columns);
    for (size_t i = 0; i < height; i++) {
        const size_t row = m->first_row[term] + i;
        m->offset[row] = fg_random_normal(&m->random);
        for (size_t j = 0; j < width; j++) {
            m->matrix[row * m->unknowns + columns[j]] =
                defines && j < height ? i == j : fg_random_normal(&m->random) / sqrt((double)width);
        }
    }
    const bool hard = defines && fg_random_uniform(&m->random) < r.hard;
    const bool stiff = defines && fg_random_uniform(&m->random) < r.stiff;
    draw_noise(m, term, hard ? fg_random_below(&m->random, height) : height,
               stiff ? exp2(-(double)fg_random_below(&m->random, 80)) : 0.25);
}

void draw_model(model *m, recipe r, uint64_t seed) {
    *m = (model){.random = fg_random_seeded(seed)};
    draw_structure(m, r);
    m->matrix = FG_ZEROS(&arena, double, m->rows * m->unknowns);
    m->cov = FG_ZEROS(&arena, double, m->rows * m->rows);
    m->offset = FG_TAKE(&arena, double, m->rows);
    m->unit = FG_TAKE(&arena, double, m->unknowns);
    for (uint32_t term = 0; term < m->network.term_count; term++) {
        draw_term(m, r, term);
    }
    for (size_t j = 0; j < m->unknowns; j++) {
        m->unit[j] = exp(r.units * (2 * fg_random_uniform(&m->random) - 1));
    }
    m->truth = solve_densely((dense_system){m->rows, m->unknowns, m->matrix, m->offset, m->cov});
}

static void read_term(void *user, uint32_t term, fg_equations *equations) {
    const model *m = user;
    size_t columns[MOST_EDGES * MOST_SIZE];
    const size_t width = columns_of(m, term, columns);
    equations->height = m->first_row[term + 1] - m->first_row[term];
    equations->hard = equations->height - m->whitenings[term].rank;
    equations->transform = m->transforms[term];
    for (size_t i = 0; i < equations->height; i++) {
        const size_t row = m->first_row[term] + i;
        equations->offset[i] = equations->offset_size[i] = m->offset[row];
        for (size_t j = 0; j < width; j++) {
            equations->matrix[i * width + j] =
                m->matrix[row * m->unknowns + columns[j]] * m->unit[columns[j]];
        }
    }
}

fg_source_of_rows source_of(model *m) {
    fg_source_of_rows source = {.read = read_term, .user = m, .tallest = MOST_SIZE};
    for (uint32_t term = 0; term < m->network.term_count; term++) {
        source.any_hard |= m->whitenings[term].rank < m->first_row[term + 1] - m->first_row[term];
    }
    return source;
}
