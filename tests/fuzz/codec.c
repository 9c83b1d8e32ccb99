/* The input is a document as the store encodes it. What decodes must survive being encoded. */
#include "base/codec.h"

#include "base/packing.h"
#include "fuzz.h"

static fg_status pass_over(void *user, const fg_value *item) {
    (void)user, (void)item;
    return FG_OK;
}

void fuzz_one(fg_context *context, fg_arena *arena, const char *bytes, size_t length) {
    fg_value document;
    if (!fuzz_accepted(context, fg_decode(bytes, length, arena, &document))) {
        return;
    }
    fuzz_accepted(context, fg_visit_items(context, &document, pass_over, NULL));

    /* A count is never written longer than it was read. */
    fg_byte_sink sink = {.buffer = FG_TAKE(arena, char, length), .capacity = length};
    fg_value again;
    if (fuzz_completed(context, arena->status) &&
        fuzz_completed(context, fg_encode(&document, &sink, &context->error)) &&
        fuzz_completed(context, fg_decode(sink.buffer, sink.buffered, arena, &again))) {
        fuzz_require(again.kind == document.kind && again.length == document.length,
                     "the document changed");
    }
}
