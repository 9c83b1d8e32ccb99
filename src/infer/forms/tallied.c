#include "infer/forms/tallied.h"

#include <math.h>

#include "infer/forms/enumerated.h"
#include "infer/forms/plate.h"
#include "infer/terms/nodes.h"
#include "math/dense.h"
#include "math/strips.h"

enum { OUTCOME = 0, LEAST_REPEATS = 4 /* rows for each row of the short plate */ };

/* Its arrays by count have one more row, for gaps. */
typedef struct {
    fg_stream stream; /* first, so that its address is this one's */
    fg_plate plate;   /* the short one */
    uint32_t *places; /* by row of the long one: its count */
    double *scores, *tallies[FG_STREAM_READERS];
} tally;

static size_t entries_in(const tally *t) {
    return t->plate.batch.count * t->plate.form.size;
}

static void score(const fg_stream *stream, int reader, size_t first, size_t count, double *strips) {
    (void)reader;
    const tally *t = (const tally *)stream;
    const size_t states = t->plate.form.size;
    for (size_t state = 0; state < states; state++, strips += FG_STRIP) {
        for (size_t row = 0; row < count; row++) {
            strips[row] = t->scores[t->places[first + row] * states + state];
        }
    }
}

static void credit(const fg_stream *stream, int reader, size_t first, size_t count, double *strips,
                   double *counts) {
    const tally *t = (const tally *)stream;
    const size_t states = t->plate.form.size;
    for (size_t row = 0; row < count; row++) {
        double *sums = t->tallies[reader] + t->places[first + row] * states;
        for (size_t state = 0; state < states; state++) {
            sums[state] += strips[state * FG_STRIP + row];
        }
    }
    for (size_t state = 0; state < states; state++) {
        counts[state] += fg_sum(count, strips + state * FG_STRIP);
    }
}

static void forget(const fg_stream *stream) {
    const tally *t = (const tally *)stream;
    for (int i = 0; i < FG_STREAM_READERS; i++) {
        fg_fill(entries_in(t), 0, t->tallies[i]);
    }
}

/* All else is the same in every row, but for one hidden state that a formula reads. */
static bool differs_only_in_count(const fg_batch *batch) {
    const fg_operand *outcomes = &batch->operands[OUTCOME];
    bool alike = fg_counts_outcomes(batch->factor) && outcomes->values.stride == 1 &&
                 batch->factor->arguments[OUTCOME].size == 1 && !outcomes->gradient.data;
    int hidden = 0;
    for (int i = OUTCOME + 1; alike && i < batch->factor->argument_count; i++) {
        const fg_argument *argument = &batch->factor->arguments[i];
        const bool is_hidden = argument->source == FG_FROM_VARIABLE && !batch->operands[i].known;
        hidden += is_hidden;
        alike = is_hidden ? argument->in_formula && argument->states > 0
                          : batch->operands[i].values.stride == 0;
    }
    return alike && hidden == 1;
}

/* Returns the short plate's rows, or 0 if some number is no count or is too large. */
static size_t find_places(const fg_batch *batch, uint32_t *places) {
    const double *counts = batch->operands[OUTCOME].values.data;
    const double limit = (double)batch->count / LEAST_REPEATS;
    uint32_t largest = 1; /* a plate of one row would not have a table for each */
    for (size_t row = 0; row < batch->count; row++) {
        const double count = isnan(counts[row]) ? 0 : counts[row];
        places[row] = count >= 0 && count < limit ? (uint32_t)count : 0;
        if (places[row] != count) {
            return 0;
        }
        largest = places[row] > largest ? places[row] : largest;
    }
    for (size_t row = 0; !batch->operands[OUTCOME].known && row < batch->count; row++) {
        places[row] = isnan(counts[row]) ? largest + 1 : places[row];
    }
    return (size_t)largest + 1;
}

static fg_status lower_short(fg_context *context, const fg_batch *batch, size_t rows,
                             fg_arena *arena, fg_plate *plate) {
    fg_operand *operands = fg_arena_copy(arena, batch->operands,
                                         (size_t)batch->factor->argument_count, sizeof *operands);
    double *counts = FG_TAKE(arena, double, rows);
    FG_TRY(arena->status);
    for (size_t row = 0; row < rows; row++) {
        counts[row] = (double)row;
    }
    operands[OUTCOME] = (fg_operand){.values = {counts, 1}, .known = true};
    FG_TRY(fg_lower_batch(context, &(fg_batch){batch->factor, rows, operands}, arena, plate));
    FG_TRY(fg_enumerate(context, arena, plate));
    const fg_form *form = &plate->form;
    return plate->parts && form->port_count == 1 && form->in_logs && form->table.stride > 0
               ? fg_make_adjoints(arena, plate)
               : FG_DECLINED;
}

fg_status fg_stream_tallies(fg_context *context, bool takes_gaps, fg_arena *arena,
                            fg_plate *plate) {
    const fg_batch *batch = &plate->batch;
    if (!differs_only_in_count(batch) || !(takes_gaps || batch->operands[OUTCOME].known)) {
        return FG_DECLINED;
    }
    FG_TRY(fg_spend(context, 2 * (double)batch->count));
    tally *t = FG_TAKE(arena, tally, 1);
    uint32_t *places = FG_TAKE(arena, uint32_t, batch->count);
    FG_TRY(arena->status);
    *t = (tally){.stream = {score, credit, forget}, .places = places};
    const size_t rows = find_places(batch, places);
    FG_TRY(rows > 0 ? lower_short(context, batch, rows, arena, &t->plate) : FG_DECLINED);
    const fg_form *form = &t->plate.form;
    t->scores = FG_ZEROS(arena, double, entries_in(t) + form->size);
    for (int i = 0; i < FG_STREAM_READERS; i++) {
        t->tallies[i] = FG_ZEROS(arena, double, entries_in(t) + form->size);
    }
    FG_TRY(arena->status);
    memcpy(t->scores, form->table.data, entries_in(t) * sizeof *t->scores);
    plate->form = (fg_form){.kind = FG_FORM_TABLE,
                            .ports = form->ports,
                            .port_count = 1,
                            .child = -1,
                            .integrated = batch->operands[OUTCOME].known ? 0 : 1 + OUTCOME,
                            .size = form->size,
                            .in_logs = true,
                            .stream = &t->stream};
    return FG_OK;
}

const fg_plate *fg_gather_tallies(const fg_plate *plate) {
    if (!plate->form.stream || plate->form.stream->score != score) {
        return plate;
    }
    const tally *t = (const tally *)plate->form.stream;
    fg_clear_adjoints(&t->plate);
    for (int i = 0; i < FG_STREAM_READERS; i++) {
        fg_axpy(entries_in(t), 1, t->tallies[i], t->plate.form.counts.data);
    }
    return &t->plate;
}
