/* A mixture's whole table, and its whole table of counts, in parts that threads share. */
#include <math.h>

#include "base/memory.h"
#include "base/parallel.h"
#include "factors/mixture_blocks.h"
#include "math/dense.h"

/* The rows are cut into parts by their size alone, so that sums do not depend on the threads. */
enum { MOST_PARTS = 8 };
static const double least_work_per_part = 5e4;
static const double slice = 1e6; /* for each part, between two calls of fg_spend */

typedef struct {
    size_t next, end; /* rows */
    double *by_state; /* a strip for each state */
    double *totals;   /* by state, when weighing */
} part;

/* It either fills the table or weighs the counts. */
typedef struct {
    fg_mixture_blocks blocks;
    double *table;
    const double *counts;
    double block_work;
    size_t part_count;
    part parts[MOST_PARTS];
    fg_mixture_reader readers[MOST_PARTS];
} pass;

/* Each part has moments of its own, so it has at least as many rows as those have columns. */
static fg_status cut_parts(pass *all, fg_arena *scratch) {
    const fg_mixture_blocks *b = &all->blocks;
    const size_t states = b->mixture->states;
    const size_t rows = b->linear->batch.count;
    const size_t block_count = (rows + FG_STRIP - 1) / FG_STRIP;
    const size_t products = b->is_diagonal ? b->height * (1 + b->width) : b->moment_count;
    all->block_work = FG_STRIP * (double)states * (2 + (double)products / 8);
    const double worthwhile = (double)block_count * all->block_work / least_work_per_part;
    const size_t affordable = rows / (FG_STRIP + states * (b->height + b->width));
    const size_t count =
        fg_max_size(1, fg_min_size((size_t)fmin(worthwhile, MOST_PARTS), affordable));
    for (size_t i = 0; i < count; i++) {
        all->parts[i] =
            (part){.next = i * block_count / count * FG_STRIP,
                   .end = fg_min_size((i + 1) * block_count / count * FG_STRIP, rows),
                   .by_state = FG_TAKE(scratch, double, fg_multiply_sizes(states, FG_STRIP)),
                   .totals = FG_ZEROS(scratch, double, states)};
        FG_TRY(fg_mixture_reader_init(b, all->counts != NULL, scratch, &all->readers[i]));
    }
    all->part_count = count;
    return FG_OK;
}

static size_t end_of_slice(const pass *all, const part *p) {
    return fg_min_size(p->end, p->next + FG_STRIP * (1 + (size_t)(slice / all->block_work)));
}

static void take_slice(void *user, size_t index, int lane) {
    (void)lane;
    const pass *all = user;
    const fg_mixture_blocks *b = &all->blocks;
    const size_t states = b->mixture->states;
    const part *p = &all->parts[index];
    const size_t end = end_of_slice(all, p);
    for (size_t first = p->next; first < end; first += FG_STRIP) {
        const size_t count = fg_min_size(FG_STRIP, end - first);
        if (all->counts) {
            b->strips->to_strips(states, count, all->counts + first * states, p->by_state);
            fg_mixture_weigh_block(b, &all->readers[index], first, count, p->by_state, p->totals);
        } else {
            fg_mixture_score_block(b, &all->readers[index], first, count, p->by_state);
            b->strips->to_rows(states, count, p->by_state, all->table + first * states);
        }
    }
}

static fg_status take_all_rows(fg_context *context, pass *all, fg_arena *scratch) {
    FG_TRY(cut_parts(all, scratch));
    for (;;) {
        size_t rows = 0;
        for (const part *p = all->parts; p < all->parts + all->part_count; p++) {
            rows += end_of_slice(all, p) - p->next;
        }
        if (rows == 0) {
            return FG_OK;
        }
        FG_TRY(fg_spend(context, (double)rows / FG_STRIP * all->block_work));
        fg_parallel(context, all->part_count, take_slice, all);
        for (part *p = all->parts; p < all->parts + all->part_count; p++) {
            p->next = end_of_slice(all, p);
        }
    }
}

fg_status fg_mixture_score_table(fg_context *context, const fg_mixture *mixture, fg_arena *scratch,
                                 double *table) {
    pass all = {0};
    all.table = table;
    FG_TRY(fg_mixture_open_blocks(context, mixture, scratch, &all.blocks));
    FG_TRY(fg_mixture_whiten(context, scratch, &all.blocks));
    return take_all_rows(context, &all, scratch);
}

fg_status fg_mixture_weigh_table(fg_context *context, const fg_mixture *mixture,
                                 const double *counts, fg_arena *scratch) {
    pass all = {.counts = counts};
    FG_TRY(fg_mixture_open_blocks(context, mixture, scratch, &all.blocks));
    FG_TRY(take_all_rows(context, &all, scratch));
    for (size_t i = 0; i < all.part_count; i++) {
        fg_axpy(mixture->states, 1, all.parts[i].totals, mixture->totals);
    }
    return fg_mixture_hand_in(context, &all.blocks, all.readers, all.part_count, scratch);
}
