#include "infer/incremental/anchors.h"

#include "infer/incremental/words.h"

fg_anchors fg_anchors_empty(void) {
    return (fg_anchors){.places.kind = FG_OF_WORDS};
}

fg_anchors fg_anchors_share(const fg_anchors *anchors) {
    return (fg_anchors){fg_column_share(anchors->places), fg_column_share(anchors->numbers),
                        anchors->number_count};
}

void fg_anchors_release(fg_anchors *anchors) {
    fg_column_release(&anchors->places);
    fg_column_release(&anchors->numbers);
}

bool fg_has_anchor(const fg_anchors *anchors, uint32_t site) {
    return fg_word_at(&anchors->places, site) > 0;
}

static size_t place_of(const fg_anchors *anchors, uint32_t site) {
    return fg_word_at(&anchors->places, site) - 1;
}

void fg_read_anchor(const fg_anchors *anchors, uint32_t site, size_t size, double *anchor) {
    fg_column_read(&anchors->numbers, place_of(anchors, site) + size, size, anchor);
}

void fg_read_step(const fg_anchors *anchors, uint32_t site, size_t dimension, double *step) {
    fg_column_read(&anchors->numbers, place_of(anchors, site), dimension, step);
}

/* NULL stands for zeros. */
static fg_status write_numbers(fg_context *context, fg_column *column, size_t first, size_t count,
                               const double *numbers) {
    for (size_t done = 0, length; done < count; done += length) {
        length = count - done;
        fg_cell *cells = fg_column_edit(context, column, first + done, &length);
        if (!cells) {
            return context->error.status;
        }
        for (size_t i = 0; i < length; i++) {
            cells[i].number = numbers ? numbers[done + i] : 0;
        }
    }
    return FG_OK;
}

fg_status fg_set_anchor(fg_context *context, fg_anchors *anchors, uint32_t site, size_t size,
                        const double *anchor) {
    if (!fg_has_anchor(anchors, site)) {
        FG_TRY(fg_column_set(context, &anchors->places, site, anchors->number_count + 1));
        anchors->number_count += 2 * size;
    }
    const size_t place = place_of(anchors, site);
    FG_TRY(write_numbers(context, &anchors->numbers, place, size, NULL));
    return write_numbers(context, &anchors->numbers, place + size, size, anchor);
}

fg_status fg_note_step(fg_context *context, fg_anchors *anchors, uint32_t site, size_t dimension,
                       const double *step) {
    return write_numbers(context, &anchors->numbers, place_of(anchors, site), dimension, step);
}
