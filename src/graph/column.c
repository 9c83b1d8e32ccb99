#include "graph/column.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "math/dense.h"

/* Copying a chunk of objects touches the count of each, so those chunks are smaller. */
enum { BITS = 8, BITS_FOR_OBJECTS = 6 };
_Static_assert(FG_CHUNK == 1 << BITS, "a chunk is indexed by BITS bits");

/* Above the leaves, the cells are objects: the chunks below. */
typedef struct fg_chunk {
    uint32_t length; /* the cells past it were never written */
    fg_cell_kind kind;
    fg_cell cells[];
} chunk;

static fg_cell blank(fg_cell_kind kind) {
    return kind == FG_OF_NUMBERS ? (fg_cell){.number = NAN} : (fg_cell){.word = 0};
}

/* The bits of an index that so many levels take up, from the leaves. */
static inline int bits_in(const fg_column *column, int levels) {
    const int wider_leaf = column->kind == FG_OF_OBJECTS ? 0 : BITS - BITS_FOR_OBJECTS;
    return levels > 0 ? BITS_FOR_OBJECTS * levels + wider_leaf : 0;
}

/* The cells that lie under a chunk, if there are so many levels from it to the leaves. */
static inline size_t span_of(const fg_column *column, int levels) {
    return (size_t)1 << bits_in(column, levels);
}

/* The most cells that a chunk at this level has. */
static inline size_t fan_at(const fg_column *column, int level) {
    return level > 0 ? (size_t)1 << BITS_FOR_OBJECTS : span_of(column, 1);
}

static inline size_t slot_at(const fg_column *column, size_t index, int level) {
    return index >> bits_in(column, level) & (fan_at(column, level) - 1);
}

static inline bool reaches(const fg_column *column, size_t index) {
    return index >> bits_in(column, column->height) < fan_at(column, column->height);
}

static void finish_chunk(void *object) {
    const chunk *finished = object;
    for (size_t i = 0; finished->kind == FG_OF_OBJECTS && i < finished->length; i++) {
        fg_release(finished->cells[i].object);
    }
}

fg_column fg_column_share(fg_column column) {
    fg_retain(column.root);
    return column;
}

void fg_column_release(fg_column *column) {
    fg_release(column->root);
    *column = (fg_column){.kind = column->kind};
}

const fg_cell *fg_column_view(const fg_column *column, size_t index, size_t *length) {
    if (!column->root || !reaches(column, index)) {
        return NULL;
    }
    const chunk *at = column->root;
    for (int level = column->height;; level--) {
        const size_t slot = slot_at(column, index, level);
        if (slot < at->length && level == 0) {
            *length = fg_min_size(*length, at->length - slot);
            return &at->cells[slot];
        }
        const bool past_the_end = slot >= at->length;
        at = past_the_end ? NULL : at->cells[slot].object;
        if (!at) {
            const size_t span = span_of(column, level + past_the_end);
            *length = fg_min_size(*length, span - (index & (span - 1)));
            return NULL;
        }
    }
}

/* The chunk at this level that holds the index, if it is no higher than the root. */
static inline const chunk *chunk_at(const fg_column *column, size_t index, int level) {
    const chunk *at = reaches(column, index) ? column->root : NULL;
    for (int above = column->height; at && above > level; above--) {
        const size_t slot = slot_at(column, index, above);
        at = slot < at->length ? at->cells[slot].object : NULL;
    }
    return at;
}

fg_cell fg_column_get(const fg_column *column, size_t index) {
    const chunk *leaf = chunk_at(column, index, 0);
    const size_t slot = slot_at(column, index, 0);
    return leaf && slot < leaf->length ? leaf->cells[slot] : blank(column->kind);
}

void fg_column_prefetch(const fg_column *column, size_t index) {
    const chunk *leaf = chunk_at(column, index, 0);
    if (leaf) {
        __builtin_prefetch(leaf);
        __builtin_prefetch(&leaf->cells[slot_at(column, index, 0)]);
    }
}

/* A private copy in a chunk's place, with at least `needed` cells. A copy of a chunk of numbers
 * that will all be `overwritten` is left unfilled. */
static chunk *copy_chunk(fg_context *context, chunk *old, fg_cell_kind kind, size_t needed,
                         size_t most, bool overwritten) {
    const size_t kept = old ? old->length : 0;
    const size_t length = needed <= kept ? kept : fg_min_size(fg_max_size(needed, 2 * kept), most);
    chunk *copy =
        fg_shared_with_room(context, sizeof *copy, length * sizeof(fg_cell), finish_chunk);
    if (!copy) {
        return NULL;
    }
    copy->length = (uint32_t)length;
    copy->kind = kind;
    if (old && !overwritten) {
        memcpy(copy->cells, old->cells, kept * sizeof(fg_cell));
    }
    if (old && fg_is_sole(old)) {
        old->length = 0; /* the copy takes over its references */
    }
    for (size_t i = 0; old && kind == FG_OF_OBJECTS && i < old->length; i++) {
        fg_retain(copy->cells[i].object);
    }
    if (kind != FG_OF_NUMBERS) {
        memset(copy->cells + kept, 0, (length - kept) * sizeof(fg_cell));
    } else if (!overwritten) {
        fg_fill(length - kept, NAN, (double *)(copy->cells + kept));
    }
    fg_release(old);
    return copy;
}

static bool heighten(fg_context *context, fg_column *column, size_t index) {
    for (; !reaches(column, index); column->height++) {
        if (column->root) {
            chunk *above = copy_chunk(context, NULL, FG_OF_OBJECTS, 1, 1, false);
            if (!above) {
                return false;
            }
            above->cells[0].object = column->root;
            column->root = above;
        }
    }
    return true;
}

static fg_cell *reach(fg_context *context, fg_column *column, size_t index, size_t *length,
                      bool overwrites) {
    if (!heighten(context, column, index)) {
        return NULL;
    }
    *length = fg_min_size(*length, fan_at(column, 0) - slot_at(column, index, 0));
    fg_cell *link = NULL;
    for (int level = column->height; level >= 0; level--) {
        const size_t slot = slot_at(column, index, level);
        const size_t fan = fan_at(column, level);
        const size_t needed = slot + (level > 0 ? 1 : *length);
        chunk *at = link ? link->object : column->root;
        if (!at || needed > at->length || !fg_is_sole(at)) {
            at = copy_chunk(context, at, level > 0 ? FG_OF_OBJECTS : column->kind, needed, fan,
                            overwrites && level == 0 && *length == fan);
        }
        if (!at) {
            return NULL;
        }
        if (link) {
            link->object = at;
        } else {
            column->root = at;
        }
        link = &at->cells[slot];
    }
    return link;
}

fg_cell *fg_column_edit(fg_context *context, fg_column *column, size_t index, size_t *length) {
    return reach(context, column, index, length, false);
}

fg_status fg_column_write(fg_context *context, fg_column *column, size_t first, size_t count,
                          const double *numbers) {
    for (size_t done = 0, length; done < count; done += length) {
        length = count - done;
        fg_cell *cells = reach(context, column, first + done, &length, true);
        if (!cells) {
            return context->error.status;
        }
        memcpy(cells, numbers + done, length * sizeof *cells);
    }
    return FG_OK;
}

fg_status fg_column_put(fg_context *context, fg_column *column, size_t index, void *object) {
    size_t length = 1;
    fg_cell *cell = fg_column_edit(context, column, index, &length);
    if (!cell) {
        fg_release(object);
        return context->error.status;
    }
    fg_release(cell->object);
    cell->object = object;
    return FG_OK;
}

fg_status fg_column_set(fg_context *context, fg_column *column, size_t index, uint64_t word) {
    size_t length = 1;
    fg_cell *cell = fg_column_edit(context, column, index, &length);
    if (!cell) {
        return context->error.status;
    }
    cell->word = word;
    return FG_OK;
}

void fg_column_read(const fg_column *column, size_t first, size_t count, double *out) {
    for (size_t done = 0, length; done < count; done += length) {
        length = count - done;
        const fg_cell *cells = fg_column_view(column, first + done, &length);
        if (cells) {
            memcpy(out + done, cells, length * sizeof *out);
        } else {
            fg_fill(length, NAN, out + done);
        }
    }
}

fg_status fg_column_clear(fg_context *context, fg_column *column, size_t first, size_t count,
                          bool *changed) {
    for (size_t done = 0, length; done < count; done += length) {
        length = count - done;
        const fg_cell *old = fg_column_view(column, first + done, &length);
        if (!old || fg_count_nan(length, &old->number) == length) {
            continue;
        }
        fg_cell *cells = fg_column_edit(context, column, first + done, &length);
        if (!cells) {
            return context->error.status;
        }
        fg_fill(length, NAN, &cells->number);
        *changed = true;
    }
    return FG_OK;
}

/* The end of the largest chunk around the index that both share or lack; the index if none. */
static size_t end_of_shared(const fg_column *a, const fg_column *b, size_t index) {
    for (int level = a->height < b->height ? a->height : b->height; level >= 0; level--) {
        if (chunk_at(a, index, level) == chunk_at(b, index, level)) {
            return (index | (span_of(a, level + 1) - 1)) + 1;
        }
    }
    return index;
}

static bool differ(fg_cell_kind kind, fg_cell a, fg_cell b) {
    return kind == FG_OF_NUMBERS ? a.number != b.number && !(isnan(a.number) && isnan(b.number))
                                 : a.word != b.word;
}

size_t fg_column_next_difference(const fg_column *a, const fg_column *b, size_t first, size_t end) {
    while (first < end && (a->root != b->root)) {
        const size_t shared_end = end_of_shared(a, b, first);
        if (shared_end > first) {
            first = shared_end;
            continue;
        }
        size_t length = end - first;
        const fg_cell *ours = fg_column_view(a, first, &length);
        const fg_cell *theirs = fg_column_view(b, first, &length);
        for (size_t i = 0; ours != theirs && i < length; i++) {
            if (differ(a->kind, ours ? ours[i] : blank(a->kind),
                       theirs ? theirs[i] : blank(a->kind))) {
                return first + i;
            }
        }
        first += length;
    }
    return end;
}

fg_status fg_column_crop(fg_context *context, fg_column *column, size_t first, size_t end) {
    fg_column cropped = {0};
    for (size_t at = first, length; at < end; at += length) {
        length = end - at;
        const fg_cell *old = fg_column_view(column, at, &length);
        if (old && fg_column_write(context, &cropped, at - first, length, &old->number) != FG_OK) {
            fg_column_release(&cropped);
            return context->error.status;
        }
    }
    fg_column_release(column);
    *column = cropped;
    return FG_OK;
}
