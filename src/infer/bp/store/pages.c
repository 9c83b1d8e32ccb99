/* Reading a store a page at a time.
 *
 * A page is cut from a listing, which the graph's revision keeps until the last page has been read.
 * The first listing has just its page. Each that misses is followed by one GROWTH times as long, so
 * reading all the pages, in any order, takes only a few passes over the graph. */
#include <stdatomic.h>

#include "base/memory.h"
#include "infer/bp/store/addresses.h"
#include "infer/bp/store/contents.h"
#include "infer/bp/store/listing.h"

enum { GROWTH = 16, WORK_PER_RECORD = 500 };

/* Takes over the reference. */
static void keep(const fg_graph *graph, const fg_listing *listing) {
    fg_release(atomic_exchange(&fg_memo_of(graph)->listing, listing));
}

/* A new reference, or NULL. It is taken out to be retained, as another thread may be replacing it.
 */
static const fg_listing *find_kept(const fg_graph *graph, const fg_list_source *source) {
    const fg_listing *listing = atomic_exchange(&fg_memo_of(graph)->listing, NULL);
    if (listing && fg_listing_is_of(listing, source)) {
        keep(graph, fg_retain(listing));
        return listing;
    }
    fg_release(listing);
    return NULL;
}

static fg_status find_listing(fg_context *context, const fg_graph *graph,
                              const fg_list_source *source, size_t first, size_t end,
                              const fg_listing **listing) {
    const fg_listing *kept = find_kept(graph, source);
    if (kept && kept->first <= first && end <= kept->end) {
        *listing = kept;
        return FG_OK;
    }
    const size_t length = kept ? fg_multiply_sizes(kept->end - kept->first, GROWTH) : 0;
    fg_release(kept);
    if (length > 0) {
        first -= first % length;
        end = fg_max_size(end, fg_add_sizes(first, length));
    }
    return fg_listing_new(context, graph, source, first, end, listing);
}

static fg_value record_of(const fg_graph *graph, const fg_listed_message *message,
                          fg_arena *arena) {
    const fg_variable *variable = fg_variable_at(graph, message->node.variable);
    const fg_element_name element = fg_name_element(variable, message->node.element);
    const fg_channel_label channel = fg_label_argument(message->factor, message->argument);
    fg_builder record = fg_build(arena, 8);
    fg_put(&record, "factor", fg_text(message->factor->name));
    fg_put(&record, "row", fg_number(message->row));
    fg_put(&record, "channel", fg_text(fg_arena_printf(arena, "%s", channel.text)));
    fg_put(&record, "to", fg_text(fg_heading_names[message->to]));
    fg_put(&record, "variable", fg_text(fg_arena_printf(arena, "%s", element.text)));
    fg_content_put(variable, message->size, message->numbers, &record);
    return fg_built_record(&record);
}

static fg_status write_page(fg_context *context, const fg_graph *graph, const fg_listing *listing,
                            size_t first, size_t end, fg_arena *arena, fg_value *document) {
    fg_builder list = fg_build(arena, 0);
    for (size_t place = first; place < end && place < listing->total; place++) {
        FG_TRY(fg_spend(context, WORK_PER_RECORD));
        fg_push(&list, record_of(graph, fg_listed_at(listing, place), arena));
        FG_TRY(arena->status);
    }
    fg_builder record = fg_build(arena, 2);
    fg_put(&record, "messages", fg_built_list(&list));
    fg_put(&record, "total", fg_number((double)listing->total));
    *document = fg_built_record(&record);
    return arena->status;
}

fg_status fg_messages_export(fg_context *context, const fg_graph *graph, const fg_messages *from,
                             const fg_message_filter *filter, fg_arena *arena, fg_value *document) {
    fg_list_source source = {from, NULL, filter->variables, filter->to};
    FG_TRY(filter->factor ? fg_find_addressed_factor(&context->error, graph, filter->factor,
                                                     FG_NOT_FOUND, &source.factor)
                          : FG_OK);
    const size_t end = fg_add_sizes(filter->offset, filter->limit);
    const fg_listing *listing;
    FG_TRY(find_listing(context, graph, &source, filter->offset, end, &listing));
    const fg_status status =
        write_page(context, graph, listing, filter->offset, end, arena, document);
    keep(graph, status == FG_OK && end >= listing->total ? NULL : fg_retain(listing));
    fg_release(listing);
    return status;
}
