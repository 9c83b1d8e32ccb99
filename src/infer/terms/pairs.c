#include "infer/terms/pairs.h"

#include <stdbool.h>

#include "base/memory.h"

/* A short list is not worth blocks. Room that is outgrown stays in the arena, so it grows fast. */
enum { FIRST_ROOM = 1024, GROWTH = 16 };

size_t fg_pairs_run_end(const fg_pairs *pairs, size_t index, size_t count) {
    const uint32_t first = fg_pair_at(pairs, index).first;
    while (index < count && fg_pair_at(pairs, index).first == first) {
        const size_t block = index / FG_PAIRS_PER_BLOCK;
        const bool is_listed = !pairs->blocks || pairs->blocks[block].first == FG_LISTED_BLOCK;
        index = is_listed ? index + 1 : (block + 1) * FG_PAIRS_PER_BLOCK;
    }
    return index;
}

fg_pair_writer fg_pairs_begin(fg_arena *arena, uint32_t most, fg_pairs *list) {
    const uint32_t room = (uint32_t)fg_min_size(most, FIRST_ROOM);
    fg_pair_writer writer = {list, arena, FG_TAKE(arena, fg_index_pair, room), .most = most,
                             .room = room};
    if (most > room &&
        (writer.blocks = FG_TAKE(arena, fg_index_pair, most / FG_PAIRS_PER_BLOCK + 1))) {
        writer.blocks[0] = (fg_index_pair){FG_LISTED_BLOCK, 0};
    }
    *list = (fg_pairs){writer.listed, writer.blocks};
    return writer;
}

static bool counts_up(const fg_index_pair *block) {
    bool counts = true;
    for (uint32_t i = 1; i < FG_PAIRS_PER_BLOCK && counts; i++) {
        counts = block[i].first == block->first && block[i].second == block->second + i;
    }
    return counts;
}

static fg_status grow(fg_pair_writer *writer) {
    const uint32_t room = (uint32_t)fg_min_size(writer->most, (size_t)writer->room * GROWTH);
    fg_index_pair *listed = FG_TAKE(writer->arena, fg_index_pair, room);
    FG_TRY(writer->arena->status);
    writer->list->listed = writer->listed =
        memcpy(listed, writer->listed, writer->start * sizeof *listed);
    writer->room = room;
    return FG_OK;
}

fg_status fg_pairs_close_block(fg_pair_writer *writer) {
    const size_t next = writer->count / FG_PAIRS_PER_BLOCK;
    if (writer->blocks && counts_up(writer->listed + writer->start)) {
        writer->blocks[next - 1] = writer->listed[writer->start];
    } else {
        writer->start += FG_PAIRS_PER_BLOCK;
    }
    if (writer->blocks) {
        writer->blocks[next] = (fg_index_pair){FG_LISTED_BLOCK, writer->start};
    }
    return writer->start == writer->room && writer->room < writer->most ? grow(writer) : FG_OK;
}
