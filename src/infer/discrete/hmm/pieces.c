#include "infer/discrete/hmm/pieces.h"

enum { WORK_PER_PIECE = 40 };

/* Where an entry of the form's table goes when the state becomes the last axis. */
typedef struct {
    size_t states, inner; /* `inner` counts the entries of the axes after the state's */
} transposition;

static transposition transposition_of(const fg_piece *piece) {
    const fg_form *form = &piece->plate->form;
    transposition t = {form->ports[piece->state].size, 1};
    for (int port = piece->state + 1; port < form->port_count; port++) {
        t.inner *= form->ports[port].size;
    }
    return t;
}

/* Adds each rows x columns matrix of `from`, transposed, to `to`. */
static void add_transposed(size_t size, size_t rows, size_t columns, const double *from,
                           double *to) {
    for (size_t start = 0; start < size; start += rows * columns) {
        for (size_t i = 0; i < rows; i++) {
            for (size_t j = 0; j < columns; j++) {
                to[start + j * rows + i] += from[start + i * columns + j];
            }
        }
    }
}

static void transpose(fg_piece_table *table, size_t *strides, double *copy) {
    const fg_piece *piece = table->piece;
    const fg_form *form = &piece->plate->form;
    const transposition t = transposition_of(piece);
    add_transposed(form->size, t.states, t.inner, form->table.data, copy);
    for (int port = piece->state + 1; port < form->port_count; port++) {
        strides[port] *= t.states;
    }
    strides[piece->state] = 1;
    table->table.data = copy;
    table->is_transposed = true;
}

static size_t end_of(const fg_chain *chain, const fg_piece *piece) {
    if (piece->next < 0) {
        return piece->plate == chain->starts ? 1 : piece->first + piece->plate->batch.count;
    }
    return chain->starts ? chain->state->variable->count
                         : piece->first + 1 + piece->plate->batch.count;
}

size_t fg_starts_before(const fg_chain *chain, size_t step) {
    const fg_reference *starts = fg_port_reference(chain->starts, 0);
    size_t low = 0;
    for (size_t high = chain->starts->batch.count; low < high;) {
        const size_t middle = low + (high - low) / 2;
        const bool is_before = fg_element(starts, middle) < step;
        low = is_before ? middle + 1 : low;
        high = is_before ? high : middle;
    }
    return low;
}

static fg_status make_table(const fg_chain *chain, const fg_piece *piece, fg_arena *arena,
                            fg_piece_table *table) {
    const fg_form *form = &piece->plate->form;
    const size_t rows = piece->plate->batch.count;
    const bool is_link = piece->next >= 0;
    size_t *strides = FG_TAKE(arena, size_t, (size_t)form->port_count);
    FG_TRY(arena->status);
    size_t stride = 1;
    for (int port = form->port_count; port-- > 0; stride *= form->ports[port].size) {
        strides[port] = stride;
    }
    const bool is_shared = !form->stream && form->table.stride == 0 &&
                           (!form->counts.data || form->counts.stride == 0);
    *table = (fg_piece_table){.piece = piece,
                              .first = piece->first + is_link,
                              .end = end_of(chain, piece),
                              .table = form->table,
                              .stream = form->stream,
                              .counts = {form->counts, form->counts},
                              .strides = strides,
                              .in_logs = form->in_logs,
                              .is_uniform = is_shared && form->port_count == 1 + is_link};
    if (rows > 1 && form->counts.data && form->counts.stride == 0) {
        table->counts[FG_FORWARD].data = FG_ZEROS(arena, double, form->size);
        table->counts[FG_BACKWARD].data = FG_ZEROS(arena, double, form->size);
    }
    if (rows > 1 && is_shared && !is_link && strides[piece->state] > 1) {
        double *copy = FG_ZEROS(arena, double, form->size);
        FG_TRY(arena->status);
        transpose(table, strides, copy);
    }
    return arena->status;
}

static fg_status list_by_block(size_t block_length, size_t block_count, fg_arena *arena,
                               fg_piece_tables *tables) {
    size_t *first = tables->first_listed = FG_ZEROS(arena, size_t, block_count + 1);
    FG_TRY(arena->status);
    for (size_t i = 0; i < tables->count; i++) {
        const fg_piece_table *table = &tables->tables[i];
        for (size_t b = table->piece->first / block_length; b * block_length < table->end; b++) {
            first[b]++;
        }
    }
    for (size_t b = 0; b < block_count; b++) {
        first[b + 1] += first[b];
    }
    tables->listed = FG_TAKE(arena, uint32_t, first[block_count]);
    FG_TRY(arena->status);
    for (size_t i = tables->count; i-- > 0;) {
        const fg_piece_table *table = &tables->tables[i];
        for (size_t b = table->piece->first / block_length; b * block_length < table->end; b++) {
            tables->listed[--first[b]] = (uint32_t)i;
        }
    }
    return FG_OK;
}

fg_status fg_piece_tables_make(fg_context *context, const fg_chain *chain, bool of_links,
                               size_t block_length, size_t block_count, fg_arena *arena,
                               fg_piece_tables *tables) {
    const fg_piece *pieces = of_links ? chain->links : chain->sites;
    const size_t count = of_links ? chain->link_count : chain->site_count;
    FG_TRY(fg_spend(context, WORK_PER_PIECE * (double)count));
    *tables = (fg_piece_tables){.tables = FG_TAKE(arena, fg_piece_table, count)};
    FG_TRY(arena->status);
    for (size_t i = 0; i < count; i++) {
        if (pieces[i].plate->batch.count > 0) {
            FG_TRY(make_table(chain, &pieces[i], arena, &tables->tables[tables->count++]));
        }
    }
    return list_by_block(block_length, block_count, arena, tables);
}

void fg_piece_tables_hand_in(const fg_piece_tables *tables) {
    for (size_t i = 0; i < tables->count; i++) {
        const fg_piece_table *table = &tables->tables[i];
        const fg_form *form = &table->piece->plate->form;
        if (table->counts[FG_FORWARD].data == form->counts.data) {
            continue;
        }
        const transposition t =
            table->is_transposed ? transposition_of(table->piece) : (transposition){form->size, 1};
        for (fg_hmm_heading heading = FG_FORWARD; heading <= FG_BACKWARD; heading++) {
            add_transposed(form->size, t.inner, t.states, table->counts[heading].data,
                           form->counts.data);
        }
    }
}

void fg_piece_tables_clear_counts(const fg_piece_tables *tables) {
    for (size_t i = 0; i < tables->count; i++) {
        const fg_piece_table *table = &tables->tables[i];
        const size_t rows = table->counts->stride > 0 ? table->end - table->first : 1;
        for (int heading = 0; heading < 2 && table->counts->data; heading++) {
            memset(table->counts[heading].data, 0,
                   rows * table->piece->plate->form.size * sizeof(double));
        }
        if (table->stream) {
            table->stream->forget(table->stream);
        }
    }
}

static bool is_input(const fg_piece *piece, int port) {
    return port != piece->state && port != piece->next && port != piece->leaf;
}

static fg_rows states_from(const fg_piece_table *table, int port, size_t step) {
    const fg_rows values = fg_port_operand(table->piece->plate, port)->values;
    return (fg_rows){fg_row(values, step - table->first), values.stride};
}

void fg_piece_offsets(const fg_hmm_kernels *kernels, const fg_piece_table *table, size_t step,
                      size_t count, size_t row_stride, uint64_t *offsets) {
    const fg_piece *piece = table->piece;
    kernels->start_offsets(count, step - table->first, row_stride, offsets);
    for (int port = 0; port < piece->plate->form.port_count; port++) {
        if (is_input(piece, port)) {
            kernels->add_offsets(count, states_from(table, port, step), table->strides[port],
                                 offsets);
        }
    }
    if (piece->leaf >= 0) {
        kernels->add_offsets(count, states_from(table, piece->leaf, step),
                             table->strides[piece->leaf], offsets);
    }
}

size_t fg_piece_offset_without_leaf(const fg_piece_table *table, size_t step) {
    size_t offset = 0;
    for (int port = 0; port < table->piece->plate->form.port_count; port++) {
        if (is_input(table->piece, port)) {
            offset += (size_t)*states_from(table, port, step).data * table->strides[port];
        }
    }
    return offset;
}
