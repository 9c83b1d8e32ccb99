/* The bytes that stand for a document, on disk and in a packed list. Every number keeps all its
 * bits.
 *
 *   value   a tag byte, and then by tag:
 *   0 null, 1 false, 2 true   nothing
 *   3 number                  a little-endian double
 *   4 text                    UTF-8 and a NUL
 *   5 tensor                  rank, axes, zeros up to a multiple of 8 from the start, doubles
 *   6 list                    length, values
 *   7 record                  length, and for each field its key as text and then its value
 *   8 narrow tensor           rank, axes, and a signed byte for each number, with -128 for NaN
 *   9 alike record            the values of a record with the keys of the item before it
 *   10 packed list            length, size in bytes, zeros as for a tensor, and its batches: lists
 *
 * A tensor that is `from_text` has 16 added to its tag. Ranks, sizes, axes and lengths are unsigned
 * LEB128. */
#ifndef FG_BASE_CODEC_H
#define FG_BASE_CODEC_H

#include "factord/value.h"

/* Where bytes go. When the buffer is full and more are to come, `spill` is shown all of it. */
typedef struct {
    char *buffer;
    size_t capacity;
    fg_status (*spill)(void *user, const char *bytes, size_t length);
    void *user;
    size_t spilled, buffered;
} fg_byte_sink;

/* Allocates nothing. The last bytes are left in the buffer. */
fg_status fg_encode(const fg_value *document, fg_byte_sink *sink, fg_error *error);

/* The bytes must be aligned to 8, and the document borrows from them and from the arena. Anything
 * that is no encoding fails as FG_STORAGE. */
fg_status fg_decode(const char *bytes, size_t length, fg_arena *arena, fg_value *document);

/* The same for the batch of a packed list that starts at byte *at, which moves on to the next. */
fg_status fg_decode_batch(const fg_value *packed, size_t *at, fg_arena *arena, fg_value *list);

#endif
