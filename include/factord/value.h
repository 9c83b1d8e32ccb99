/* Documents: the form in which models, edits and data enter and leave the engine. It is JSON's
 * data model plus dense tensors, with no tie to any encoding, so one document serves a request, an
 * imported file, an export and the journal.
 *
 * A value borrows all that it points to, usually from an arena. */
#ifndef FACTORD_VALUE_H
#define FACTORD_VALUE_H

#include <stdbool.h>
#include <stddef.h>

#include "factord/arena.h"

enum { FG_MAX_RANK = 64 };

typedef enum {
    FG_NULL,
    FG_BOOLEAN,
    FG_NUMBER,
    FG_TEXT,
    FG_TENSOR,
    FG_LIST,
    FG_RECORD,
    FG_PACKED
} fg_kind;

/* A tensor is a rectangular nest of lists of numbers, row-major, with NaN for null. Whoever builds
 * a document gives every non-empty nest of that kind as a tensor, never as an FG_LIST.
 *
 * FG_PACKED is a long list in a compact encoding (base/packing.h). It stands only for the
 * `variables` or `factors` of an edit that is on its way to fg_graph_edit or to disk. */
typedef struct fg_value {
    fg_kind kind;
    short rank;     /* of a tensor: at least 1 */
    bool from_text; /* a tensor was spelt out, with null at hand, so -1 is no code for a gap */
    size_t length;  /* a list's items, a record's fields, a tensor's first axis */
    union {
        bool truth;
        double number;
        const char *text; /* UTF-8 */
        struct {
            const double *numbers;
            const size_t *shape;
        };
        struct {
            const struct fg_value *items;
            const char *const *keys; /* of a record; distinct */
        };
        struct {
            const char *bytes; /* of a packed list; aligned to 8 */
            size_t byte_count;
        };
    };
} fg_value;

static inline fg_value fg_null(void) {
    return (fg_value){.kind = FG_NULL};
}

static inline fg_value fg_boolean(bool truth) {
    return (fg_value){.kind = FG_BOOLEAN, .truth = truth};
}

static inline fg_value fg_number(double number) {
    return (fg_value){.kind = FG_NUMBER, .number = number};
}

static inline fg_value fg_text(const char *text) {
    return (fg_value){.kind = FG_TEXT, .text = text};
}

static inline fg_value fg_list(const fg_value *items, size_t length) {
    return (fg_value){.kind = FG_LIST, .length = length, .items = items};
}

/* Rank 0 gives a number. */
fg_value fg_tensor(const double *numbers, int rank, const size_t *shape);

/* A tensor whose shape is `count` and then the given axes; the shape is kept in the arena. */
fg_value fg_stack(fg_arena *arena, const double *numbers, size_t count, int rank,
                  const size_t *shape);

/* Builds a record or a list. A failure to allocate shows in the arena's status. */
typedef struct {
    fg_arena *arena;
    fg_value *items;
    const char **keys;
    size_t length, capacity;
} fg_builder;

fg_builder fg_build(fg_arena *arena, size_t expected);
void fg_put(fg_builder *record, const char *key, fg_value value);
void fg_push(fg_builder *list, fg_value value);
fg_value fg_built_record(const fg_builder *record);
fg_value fg_built_list(const fg_builder *list);

/* NULL if the value is no record or lacks the key. Linear in the number of fields. */
const fg_value *fg_field(const fg_value *record, const char *key);

/* Likewise, but also NULL if the field is null. */
const fg_value *fg_given(const fg_value *record, const char *key);

/* Lists and tensors as sequences. Any other value is a sequence of one: itself. */
size_t fg_length(const fg_value *value);
fg_value fg_item(const fg_value *value, size_t index);

/* The product of the axes, saturating at SIZE_MAX. */
size_t fg_shape_size(int rank, const size_t *shape);

/* Records are equal whatever the order of their fields, and NaN equals NaN. */
bool fg_value_equal(const fg_value *a, const fg_value *b);
bool fg_numbers_equal(size_t count, const double *a, const double *b);

/* A copy that borrows from the arena alone. A failure shows in the arena's status. */
fg_value fg_value_copy(fg_arena *arena, const fg_value *value);

/* Reading a record's fields. Each refuses as FG_INVALID, with the pointer at the field, and leaves
 * *out as it was where the field is absent or null. Lists of names end with NULL. */
fg_status fg_check_fields(fg_error *error, const fg_value *record, const char *const *known);
fg_status fg_require(fg_error *error, const fg_value *record, const char *key);
fg_status fg_read_boolean(fg_error *error, const fg_value *record, const char *key, bool *out);
fg_status fg_read_text(fg_error *error, const fg_value *record, const char *key, const char **out);
fg_status fg_read_number(fg_error *error, const fg_value *record, const char *key, double least,
                         double most, double *out);
fg_status fg_read_count(fg_error *error, const fg_value *record, const char *key, size_t least,
                        size_t most, size_t *out);
fg_status fg_read_choice(fg_error *error, const fg_value *record, const char *key,
                         const char *const *choices, int *out);

/* The word's place in the list, or -1. */
int fg_word_index(const char *const *words, const char *word);

/* Pieces of messages: "a, b, c", and "shape [2, 3]" or "a single value". */
typedef struct {
    char text[256];
} fg_phrase;
fg_phrase fg_list_words(const char *const *words);
fg_phrase fg_name_shape(int rank, const size_t *shape);

#endif
