/* Long lists of small records, held in their encoding (codec.h), which takes about a quarter of the
 * memory of their values. An FG_PACKED value is a series of encoded lists, its batches. Only one
 * batch at a time exists as values, as it is made and as it is read. */
#ifndef FG_BASE_PACKING_H
#define FG_BASE_PACKING_H

#include "factord/value.h"

/* Gives the `count` items of a list from `first` on. Calls come in the order of the items. */
typedef fg_status fg_batch_maker(void *user, size_t first, size_t count, fg_arena *arena,
                                 fg_value *batch);

/* The result borrows from the arena alone. FG_DECLINED if it would take over `most_bytes`. */
fg_status fg_pack(fg_context *context, size_t length, fg_batch_maker *make, void *user,
                  size_t most_bytes, fg_arena *arena, fg_value *packed);

/* The first batch of a packed list; any other value as it is. */
fg_status fg_first_batch(const fg_value *value, fg_arena *arena, fg_value *batch);

/* Shows each item of a list, packed or not, and points a failure at it. Any other value is shown
 * whole. An item lasts only as long as its visit. */
typedef fg_status fg_item_visitor(void *user, const fg_value *item);
fg_status fg_visit_items(fg_context *context, const fg_value *value, fg_item_visitor *visit,
                         void *user);

#endif
