#include "wire/array.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"

/* X(name, C type) */
#define DTYPES(X) X(f64, double) X(f32, float) X(i32, int32_t) X(i64, int64_t) X(u8, uint8_t)

/* The data may have any alignment, hence memcpy. */
#define DEFINE_WIDEN(name, type)                                                                   \
    static void widen_##name(const char *restrict data, size_t count, double *restrict numbers) {  \
        _Pragma("omp simd") for (size_t i = 0; i < count; i++) {                                   \
            type item;                                                                             \
            memcpy(&item, data + i * sizeof item, sizeof item);                                    \
            numbers[i] = (double)item;                                                             \
        }                                                                                          \
    }
DTYPES(DEFINE_WIDEN)

typedef struct {
    size_t size;
    void (*widen)(const char *data, size_t count, double *numbers);
} dtype;

#define DTYPE_ENTRY(name, type) {sizeof(type), widen_##name},
#define DTYPE_NAME(name, type) #name,
static const dtype dtypes[] = {DTYPES(DTYPE_ENTRY)};
static const char *const dtype_names[] = {DTYPES(DTYPE_NAME) NULL};

/* Every whole number up to this is a double. */
#define MAX_EXTENT 0x1p53

typedef struct {
    const dtype *type;
    int rank;
    size_t shape[FG_MAX_RANK];
    size_t offset;
} layout;

bool wire_describes_array(const fg_value *record) {
    const fg_value *type = fg_field(record, "dtype");
    const size_t fields = fg_field(record, "offset") ? 3 : 2;
    return type && type->kind == FG_TEXT && fg_field(record, "shape") && record->length == fields;
}

static fg_status read_shape(fg_error *error, const fg_value *axes, layout *array) {
    const size_t rank = fg_length(axes);
    if (rank > FG_MAX_RANK) {
        return FG_FAIL(error, FG_INVALID, "an array may have at most %d axes", FG_MAX_RANK);
    }
    array->rank = (int)rank;
    for (size_t i = 0; i < rank; i++) {
        const fg_value axis = fg_item(axes, i);
        const double least = i > 0 && array->shape[0] > 0 ? 1 : 0;
        if (axis.kind != FG_NUMBER || !(axis.number >= least && axis.number <= MAX_EXTENT) ||
            axis.number != floor(axis.number)) {
            return fg_in_item(
                error, i,
                FG_FAIL(error, FG_INVALID, "this axis must be a whole number from %g", least));
        }
        array->shape[i] = (size_t)axis.number;
    }
    return FG_OK;
}

static fg_status read_layout(fg_error *error, const fg_value *description, layout *array) {
    int type = 0;
    FG_TRY(fg_read_choice(error, description, "dtype", dtype_names, &type));
    array->type = &dtypes[type];
    FG_TRY(fg_require(error, description, "offset"));
    FG_TRY(fg_read_count(error, description, "offset", 0, (size_t)MAX_EXTENT, &array->offset));
    return fg_in_field(error, "shape", read_shape(error, fg_field(description, "shape"), array));
}

static fg_status read_numbers(fg_context *context, const layout *array, wire_data data,
                              size_t count, fg_arena *arena, const double **numbers) {
    const char *start = data.bytes + array->offset;
    if (data.lasts && array->type->widen == widen_f64 && (uintptr_t)start % _Alignof(double) == 0) {
        *numbers = (const double *)start;
        return FG_OK;
    }
    FG_TRY(fg_spend(context, 2.0 * (double)count));
    double *widened = FG_TAKE(arena, double, count);
    FG_TRY(arena->status);
    array->type->widen(start, count, widened);
    *numbers = widened;
    return FG_OK;
}

fg_status wire_read_array(fg_context *context, const fg_value *description, wire_data data,
                          fg_arena *arena, fg_value *array) {
    layout given = {0};
    FG_TRY(read_layout(&context->error, description, &given));
    const size_t count = fg_shape_size(given.rank, given.shape);
    const size_t bytes = fg_multiply_sizes(count, given.type->size);
    if (fg_add_sizes(given.offset, bytes) > data.length) {
        return FG_FAIL(&context->error, FG_MALFORMED,
                       "the array needs %zu bytes from offset %zu, but only %zu follow the JSON",
                       bytes, given.offset, data.length);
    }
    if (count == 0) {
        *array = fg_list(NULL, 0);
        return FG_OK;
    }
    const double *numbers = NULL;
    FG_TRY(read_numbers(context, &given, data, count, arena, &numbers));
    const size_t *shape = fg_arena_copy(arena, given.shape, (size_t)given.rank, sizeof *shape);
    FG_TRY(arena->status);
    *array = given.rank == 0 && isnan(*numbers) ? fg_null() : fg_tensor(numbers, given.rank, shape);
    return FG_OK;
}
