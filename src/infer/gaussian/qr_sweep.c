#include "infer/gaussian/qr_sweep.h"

#include <math.h>

#include "base/memory.h"
#include "base/random.h"

/* Its coefficients run from `lead` to the separator's end, and the next row follows them. */
typedef struct fg_qr_message_row {
    double offset, offset_size, variance;
    uint32_t term, lead;
    double coefficients[];
} message_row;

static message_row *row_after(message_row *row, size_t separator) {
    return (message_row *)(row->coefficients + (separator - row->lead));
}

fg_status fg_qr_sweep_init(fg_qr_sweep *sweep, const fg_sparse *system, const fg_fronts *fronts,
                           fg_arena *arena) {
    *sweep = (fg_qr_sweep){.system = system,
                           .fronts = fronts,
                           .arena = arena,
                           .messages = FG_ZEROS(arena, fg_qr_message, fronts->tree.clique_count)};
    FG_TRY(fg_reader_init(&sweep->reader, system, fronts, arena));
    return fg_triangle_init(&sweep->triangle, system->kernels, fronts->widest, arena);
}

static void insert_bare_rows(fg_qr_sweep *sweep) {
    const fg_reader *reader = &sweep->reader;
    for (size_t i = 0; i < reader->equations.height; i++) {
        fg_weighted_row *row = fg_triangle_blank(&sweep->triangle, 0, reader->term);
        for (size_t j = 0; j < reader->width; j++) {
            const double coefficient = reader->equations.matrix[i * reader->width + j];
            row->values[reader->columns[j]] = coefficient;
            row->sizes[reader->columns[j]] = fabs(coefficient);
        }
        fg_triangle_insert(&sweep->triangle);
    }
}

/* Raises a row's sizes to those of `weight` times one of the term's equations. */
static void raise_sizes(const fg_qr_sweep *sweep, size_t equation, double weight, double *sizes) {
    const fg_reader *reader = &sweep->reader;
    const fg_equations *equations = &reader->equations;
    for (size_t j = 0; j <= reader->width; j++) {
        const bool is_offset = j == reader->width;
        const double *offsets = equations->hard > 0 ? equations->offset_size : equations->offset;
        const double size =
            fabs(weight *
                 (is_offset ? offsets[equation] : equations->matrix[equation * reader->width + j]));
        double *to = &sizes[is_offset ? sweep->triangle.width : reader->columns[j]];
        *to = size > *to ? size : *to;
    }
}

static void insert_whitened_rows(fg_qr_sweep *sweep) {
    fg_reader *reader = &sweep->reader;
    const fg_equations *equations = &reader->equations;
    const size_t height = equations->height;
    if (sweep->centre) {
        fg_reader_recentre(reader, sweep->centre);
    }
    const fg_block rows = fg_reader_whitened(reader);
    if (sweep->noise != 0) {
        fg_random random = fg_random_seeded(sweep->noise + reader->term);
        for (size_t i = 0; i + equations->hard < height; i++) {
            fg_block_row(rows, i)[reader->width] += fg_random_normal(&random);
        }
    }
    for (size_t i = 0; i < height; i++) {
        const double variance = i + equations->hard < height;
        fg_weighted_row *row = fg_triangle_blank(&sweep->triangle, variance, reader->term);
        for (size_t j = 0; j < reader->width; j++) {
            row->values[reader->columns[j]] = fg_block_row(rows, i)[j];
        }
        row->values[sweep->triangle.width] = fg_block_row(rows, i)[reader->width];
        for (size_t k = 0; k < height; k++) {
            const double weight =
                equations->transform ? equations->transform[i * height + k] : k == i;
            if (weight != 0) {
                raise_sizes(sweep, k, weight, row->sizes);
            }
        }
        fg_triangle_insert(&sweep->triangle);
    }
}

/* Sizes start afresh in a message, since along a chain they would outgrow the true errors. */
static void insert_message(fg_qr_sweep *sweep, uint32_t child) {
    const fg_front front = fg_front_of(sweep->fronts, child);
    message_row *from = sweep->messages[child].rows;
    for (uint32_t i = 0; i < sweep->messages[child].count; i++) {
        fg_weighted_row *row = fg_triangle_blank(&sweep->triangle, from->variance, from->term);
        for (size_t j = from->lead; j < front.separator; j++) {
            row->values[front.in_parent[j]] = from->coefficients[j - from->lead];
            row->sizes[front.in_parent[j]] = fabs(from->coefficients[j - from->lead]);
        }
        row->values[sweep->triangle.width] = from->offset;
        row->sizes[sweep->triangle.width] = from->offset_size;
        fg_triangle_insert(&sweep->triangle);
        from = row_after(from, front.separator);
    }
}

static fg_status spend_on_rows(const fg_qr_sweep *sweep, size_t rows) {
    const double width = (double)sweep->triangle.width;
    return fg_spend(sweep->system->context,
                    (double)rows *
                        (30 + width + (10 + width / 8) * (double)sweep->triangle.filled));
}

/* Bare rows are there to fill slots, and have nothing to add once that is done. */
static bool takes_more_rows(const fg_qr_sweep *sweep) {
    return !sweep->unweighted || sweep->triangle.filled < sweep->triangle.width;
}

static void start_tape(fg_qr_sweep *sweep, fg_qr_tape *tape) {
    tape->step_count = tape->row_count = 0;
    sweep->triangle.tape = tape;
}

/* Pins and damping. Their duals are never asked for, so they stay off the tapes. */
static void insert_priors(fg_qr_sweep *sweep, fg_front front) {
    for (size_t j = 0; j < front.own; j++) {
        const uint32_t unknown = front.unknowns[j];
        if (sweep->damping && sweep->damping[unknown] > 0) {
            const double variance = sweep->unweighted ? 0 : 1 / sweep->damping[unknown];
            const double target = sweep->pull ? sweep->pull[unknown] * variance : 0;
            fg_triangle_pin(&sweep->triangle, j,
                            target - (sweep->centre ? sweep->centre[unknown] : 0), variance);
        } else if (sweep->pinned && sweep->pinned[unknown]) {
            fg_triangle_pin(&sweep->triangle, j, 0, 0);
        }
    }
}

static void note_length(const fg_qr_tape *tape, fg_qr_tape *longest) {
    longest->step_count = fg_max_size(longest->step_count, tape->step_count);
    longest->row_count = fg_max_size(longest->row_count, tape->row_count);
}

fg_status fg_qr_sweep_absorb(fg_qr_sweep *sweep, uint32_t clique) {
    const fg_clique_tree *tree = &sweep->fronts->tree;
    const fg_front front = fg_front_of(sweep->fronts, clique);
    fg_triangle_clear(&sweep->triangle, front.width);
    insert_priors(sweep, front);
    start_tape(sweep, &sweep->term_tape);
    for (uint32_t i = tree->first_term[clique];
         i < tree->first_term[clique + 1] && takes_more_rows(sweep); i++) {
        fg_reader_read(&sweep->reader, tree->terms[i]);
        FG_TRY(spend_on_rows(sweep, sweep->reader.equations.height));
        (sweep->unweighted ? insert_bare_rows : insert_whitened_rows)(sweep);
    }
    start_tape(sweep, &sweep->child_tape);
    for (uint32_t i = tree->first_child[clique];
         i < tree->first_child[clique + 1] && takes_more_rows(sweep); i++) {
        FG_TRY(spend_on_rows(sweep, sweep->messages[tree->children[i]].count));
        insert_message(sweep, tree->children[i]);
    }
    note_length(&sweep->term_tape, &sweep->longest_term_tape);
    note_length(&sweep->child_tape, &sweep->longest_child_tape);
    fg_triangle_tidy(&sweep->triangle);
    return FG_OK;
}

static fg_status make_room(fg_qr_sweep *sweep, fg_front front, fg_qr_message *message) {
    size_t bytes = 0;
    for (size_t j = front.own; j < front.width; j++) {
        if (sweep->triangle.slots[j]) {
            message->count++;
            bytes += sizeof(message_row) + (front.width - j) * sizeof(double);
        }
    }
    message->rows = fg_arena_take(sweep->arena, bytes, 1);
    return sweep->arena->status;
}

fg_status fg_qr_sweep_send(fg_qr_sweep *sweep, uint32_t clique) {
    const fg_front front = fg_front_of(sweep->fronts, clique);
    fg_qr_message *message = &sweep->messages[clique];
    if (!message->rows) {
        FG_TRY(make_room(sweep, front, message));
    }
    message_row *to = message->rows;
    for (size_t j = front.own; j < front.width; j++) {
        const fg_weighted_row *row = sweep->triangle.slots[j];
        if (row) {
            *to = (message_row){.offset = row->values[front.width],
                                .offset_size = row->sizes[front.width],
                                .variance = row->variance,
                                .term = row->term,
                                .lead = (uint32_t)(j - front.own)};
            memcpy(to->coefficients, row->values + j, (front.width - j) * sizeof(double));
            to = row_after(to, front.separator);
        }
    }
    return FG_OK;
}
