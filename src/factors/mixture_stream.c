/* A mixture's table as a stream (graph/form.h). */
#include "factors/mixture_blocks.h"
#include "math/dense.h"

/* With more, to score a row twice takes longer than to store its scores and fetch them. */
enum { MOST_MOMENTS = 32 };

typedef struct {
    fg_stream stream; /* first, so that its address is this one's */
    fg_mixture_blocks blocks;
    fg_mixture_reader readers[FG_STREAM_READERS];
} source;

static void score(const fg_stream *stream, int reader, size_t first, size_t count, double *strips) {
    const source *s = (const source *)stream;
    fg_mixture_score_block(&s->blocks, &s->readers[reader], first, count, strips);
}

static void credit(const fg_stream *stream, int reader, size_t first, size_t count, double *strips,
                   double *counts) {
    const source *s = (const source *)stream;
    fg_mixture_weigh_block(&s->blocks, &s->readers[reader], first, count, strips, counts);
}

static void forget(const fg_stream *stream) {
    const source *s = (const source *)stream;
    for (int i = 0; i < FG_STREAM_READERS; i++) {
        fg_fill(s->blocks.mixture->states * s->blocks.moment_count, 0, s->readers[i].moments);
    }
}

fg_status fg_mixture_open_stream(fg_context *context, const fg_mixture *mixture, fg_arena *arena,
                                 const fg_stream **stream) {
    source *s = FG_TAKE(arena, source, 1);
    FG_TRY(arena->status);
    s->stream = (fg_stream){score, credit, forget};
    FG_TRY(fg_mixture_open_blocks(context, mixture, arena, &s->blocks));
    FG_TRY(s->blocks.moment_count <= MOST_MOMENTS ? fg_mixture_whiten(context, arena, &s->blocks)
                                                  : FG_DECLINED);
    for (int i = 0; i < FG_STREAM_READERS; i++) {
        FG_TRY(fg_mixture_reader_init(&s->blocks, true, arena, &s->readers[i]));
    }
    *stream = &s->stream;
    return FG_OK;
}

fg_status fg_mixture_weigh_stream(fg_context *context, const fg_form *form, fg_arena *scratch) {
    const source *s = (const source *)form->stream;
    fg_axpy(form->size, 1, form->counts.data, s->blocks.mixture->totals);
    return fg_mixture_hand_in(context, &s->blocks, s->readers, FG_STREAM_READERS, scratch);
}
