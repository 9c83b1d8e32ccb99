#include "infer/grid/repeats.h"

#include <string.h>

#include "base/memory.h"

enum {
    FEWEST_ROWS = 32,
    MOST_KINDS = 1 << 13,
    WORK_PER_ARGUMENT = 10,
};

/* A formula's values follow from its inputs, which are arguments too. */
static bool varies(const fg_batch *batch, int argument) {
    return batch->operands[argument].values.stride > 0 &&
           batch->factor->arguments[argument].source != FG_FROM_FORMULA;
}

static uint64_t hash_row(const fg_slice *slice, size_t row) {
    static const uint64_t odd = 0x9E3779B97F4A7C15U;
    const fg_batch *batch = &slice->plate.batch;
    uint64_t hash = 0;
    for (int i = 0; i < batch->factor->argument_count; i++) {
        for (size_t k = 0; varies(batch, i) && k < batch->factor->arguments[i].size; k++) {
            uint64_t bits;
            memcpy(&bits, fg_row(batch->operands[i].values, row) + k, sizeof bits);
            hash = (hash ^ hash >> 32 ^ bits ^ bits >> 32) * odd;
        }
    }
    return hash >> 32;
}

static bool are_alike(const fg_slice *slice, size_t one, size_t other) {
    const fg_batch *batch = &slice->plate.batch;
    bool are = true;
    for (int i = 0; i < batch->factor->argument_count && are; i++) {
        const fg_rows values = batch->operands[i].values;
        are = fg_wired_node(&slice->wirings[i], one) == fg_wired_node(&slice->wirings[i], other) &&
              (!varies(batch, i) || fg_numbers_equal(batch->factor->arguments[i].size,
                                                     fg_row(values, one), fg_row(values, other)));
    }
    return are;
}

static fg_status find_in_slice(const fg_slice *slice, fg_arena *arena, fg_grid_layout *layout) {
    const fg_batch *batch = &slice->plate.batch;
    if (batch->count < FEWEST_ROWS || layout->class_sizes[FG_TERM_DIRECT] < FEWEST_ROWS) {
        return FG_OK;
    }
    const size_t most = fg_min_size(batch->count, MOST_KINDS);
    uint32_t *slots = FG_ZEROS(arena, uint32_t, 2 * most); /* 1 + the first row of a kind */
    FG_TRY(arena->status);
    for (uint32_t row = 0, kinds = 0; row < batch->count && kinds < most; row++) {
        const uint32_t term = slice->terms[row];
        if (layout->class_of[term] != FG_TERM_DIRECT) {
            continue;
        }
        FG_TRY(fg_spend(layout->component->problem->context,
                        WORK_PER_ARGUMENT * (double)batch->factor->argument_count));
        size_t at = hash_row(slice, row) * 2 * most >> 32;
        while (slots[at] && !are_alike(slice, slots[at] - 1, row)) {
            at = (at + 1) % (2 * most);
        }
        if (!slots[at]) {
            slots[at] = row + 1;
            kinds++;
            continue;
        }
        layout->copies[slice->terms[slots[at] - 1]]++;
        layout->class_of[term] = FG_TERM_REPEATED;
        layout->class_sizes[FG_TERM_DIRECT]--;
        layout->class_sizes[FG_TERM_REPEATED]++;
    }
    return FG_OK;
}

fg_status fg_find_repeats(fg_grid_layout *layout, fg_arena *arena) {
    for (size_t i = 0; i < layout->slices.count; i++) {
        FG_TRY(find_in_slice(&layout->slices.items[i], arena, layout));
    }
    return FG_OK;
}
