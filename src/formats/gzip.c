#include "formats/gzip.h"

#define ZLIB_CONST
#include <zlib.h>

#include "base/growth.h"
#include "base/memory.h"

enum {
    SLICE = 256 << 10,
    WORK_PER_BYTE = 3,
    GZIP_WINDOW = 16 + MAX_WBITS,
    BEST_RATIO = 1032, /* that deflate can reach */
};

static void *take(void *arena, unsigned count, unsigned size) {
    return fg_arena_take(arena, count, size);
}

static void leave(void *arena, void *piece) {
    (void)arena;
    (void)piece;
}

/* A gzip file ends with the size of its last member, which is nearly always its only one. */
static size_t likely_size(fg_file file) {
    size_t size = 0;
    for (size_t i = 1; i <= 4 && i <= file.size; i++) {
        size = size << 8 | (unsigned char)file.bytes[file.size - i];
    }
    const bool credible = size <= FG_MAX_FILE_BYTES && size / BEST_RATIO <= file.size;
    return credible ? size : file.size;
}

static fg_status unpack(fg_context *context, z_stream *stream, fg_arena *arena, fg_file *file) {
    const Bytef *end = (const Bytef *)file->bytes + file->size;
    size_t size = 0;
    size_t capacity = 0;
    char *text = fg_arena_regrow(arena, NULL, &capacity, likely_size(*file) + 1, 1);
    stream->next_in = (const Bytef *)file->bytes;
    for (int result = Z_OK; result != Z_STREAM_END || stream->next_in < end;) {
        if (result == Z_STREAM_END) {
            inflateReset(stream);
        }
        text = fg_arena_regrow(arena, text, &capacity, size + 1, 1);
        FG_TRY(arena->status);
        stream->avail_in = (uInt)fg_min_size(SLICE, end - stream->next_in);
        stream->avail_out = (uInt)fg_min_size(SLICE, capacity - size);
        stream->next_out = (Bytef *)text + size;
        FG_TRY(fg_spend(context, WORK_PER_BYTE * (double)stream->avail_out));
        result = inflate(stream, Z_NO_FLUSH);
        FG_TRY(arena->status);
        size = (size_t)((char *)stream->next_out - text);
        if (result != Z_OK && result != Z_STREAM_END) {
            return FG_FAIL(&context->error, FG_MALFORMED, "the gzip file is damaged: %s",
                           stream->msg ? stream->msg : "it ends early");
        }
        if (size > FG_MAX_FILE_BYTES) {
            return FG_FAIL(&context->error, FG_TOO_LARGE,
                           "the gzip file unpacks to more than %d bytes", FG_MAX_FILE_BYTES);
        }
    }
    *file = (fg_file){text, size};
    return FG_OK;
}

fg_status fg_gunzip(fg_context *context, fg_arena *arena, fg_file *file) {
    if (file->size < 2 || file->bytes[0] != '\x1f' || file->bytes[1] != '\x8b') {
        return FG_OK;
    }
    z_stream stream = {.zalloc = take, .zfree = leave, .opaque = arena};
    if (inflateInit2(&stream, GZIP_WINDOW) != Z_OK) {
        FG_TRY(arena->status);
        return FG_FAIL(&context->error, FG_OVERLOADED, "zlib could not start");
    }
    const fg_status status = unpack(context, &stream, arena, file);
    inflateEnd(&stream);
    return status;
}
