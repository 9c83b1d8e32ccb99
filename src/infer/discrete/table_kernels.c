/* A table is seen as rows, each being its last few axes. The rows that an operand cannot tell apart
 * are taken together, so a vector of the operand is gathered or scattered once for all of them, and
 * the table itself is only ever read and written in whole vectors. */
#include "infer/discrete/table_kernels.h"

#include <float.h>

#include "base/memory.h"
#include "math/vector_inline.h"

enum {
    MOST_SCALAR = 32, /* entries of a table that is not worth vectors */
    LEAST_PLAIN_ROW = 8,
    LEAST_MIXED_ROW = 32,
};

/* How an operand varies along a row. */
typedef enum { CONSTANT, PACKED, MIXED } row_kind;

/* Row (i, j) starts at distinct[i] + alike[j] in the table, and at starts[i] in the operand. */
typedef struct {
    row_kind kind;
    size_t length;
    const size_t *along; /* the operand's offsets along a mixed row */
    const size_t *distinct, *starts, *alike;
    size_t distinct_count, alike_count;
} row_plan;

/* Extends a list of offsets by a slower axis. */
FG_INLINE size_t add_axis(size_t *offsets, size_t count, size_t length, size_t stride) {
    if (count == 1) {
        for (size_t i = 1; i < length; i++) {
            offsets[i] = i * stride;
        }
        return length;
    }
    for (size_t i = count; i < count * length; i++) {
        offsets[i] = offsets[i - count] + stride;
    }
    return count * length;
}

FG_INLINE void list_offsets(const fg_table *table, uint32_t first_axis, const size_t *strides) {
    size_t count = 1;
    table->offsets[0] = 0;
    for (uint32_t axis = table->rank; axis-- > first_axis;) {
        count = add_axis(table->offsets, count, table->axes[axis], strides[axis]);
    }
}

/* Sets the kind and length of a row, and returns its first axis. */
static uint32_t choose_row(const fg_table *table, const size_t *strides, row_plan *plan) {
    uint32_t axis = table->rank;
    plan->kind = strides[axis - 1] == 0 ? CONSTANT : PACKED;
    plan->length = 1;
    while (axis > 0 && strides[axis - 1] == (plan->kind == CONSTANT ? 0 : plan->length)) {
        plan->length *= table->axes[--axis];
    }
    if (plan->length >= LEAST_PLAIN_ROW) {
        return axis;
    }
    plan->kind = MIXED;
    while (axis > 0 && plan->length < LEAST_MIXED_ROW) {
        plan->length *= table->axes[--axis];
    }
    return axis;
}

static row_plan plan_rows(const fg_table *table, const size_t *strides) {
    row_plan plan = {.along = table->offsets, .distinct_count = 1, .alike_count = 1};
    const uint32_t first_axis = choose_row(table, strides, &plan);
    if (plan.kind == MIXED) {
        list_offsets(table, first_axis, strides);
        memset(table->offsets + plan.length, 0, FG_WIDTH * sizeof(size_t));
    }
    const size_t most_rows = table->size / LEAST_PLAIN_ROW;
    size_t *distinct = table->offsets + table->size + FG_WIDTH;
    size_t *starts = distinct + most_rows;
    size_t *alike = starts + most_rows;
    distinct[0] = starts[0] = alike[0] = 0;
    size_t stride = plan.length;
    for (uint32_t axis = first_axis; axis-- > 0; stride *= table->axes[axis]) {
        const size_t length = table->axes[axis];
        if (strides[axis] == 0) {
            plan.alike_count = add_axis(alike, plan.alike_count, length, stride);
        } else {
            add_axis(starts, plan.distinct_count, length, strides[axis]);
            plan.distinct_count = add_axis(distinct, plan.distinct_count, length, stride);
        }
    }
    plan.distinct = distinct;
    plan.starts = starts;
    plan.alike = alike;
    return plan;
}

/* These two cost nothing extra where `count` is the constant FG_WIDTH. */
FG_INLINE fg_vector load(const double *from, size_t count) {
    return count == FG_WIDTH ? fg_load(from) : fg_load_some(from, count, 0);
}

FG_INLINE void store(double *to, size_t count, fg_vector vector) {
    if (count == FG_WIDTH) {
        fg_store(to, vector);
    } else {
        fg_store_some(to, count, vector);
    }
}

FG_INLINE fg_vector fetch(const row_plan *plan, const double *row, size_t at, size_t count) {
    if (plan->kind != MIXED) {
        return plan->kind == PACKED ? load(row + at, count) : fg_splat(row[0]);
    }
    const size_t *o = plan->along + at;
#if FG_WIDTH == 8
    return (fg_vector){row[o[0]], row[o[1]], row[o[2]], row[o[3]],
                       row[o[4]], row[o[5]], row[o[6]], row[o[7]]};
#elif FG_WIDTH == 4
    return (fg_vector){row[o[0]], row[o[1]], row[o[2]], row[o[3]]};
#else
    return (fg_vector){row[o[0]], row[o[1]]};
#endif
}

#define COMBINED(how, entry, operand)                                                              \
    ((how) == FG_COPY ? (operand) : (how) == FG_ADD ? (entry) + (operand) : (entry) * (operand))

FG_INLINE void combine_column(const row_plan *plan, fg_combination how, double *column,
                              size_t count, fg_vector operand) {
    for (size_t j = 0; j < plan->alike_count; j++) {
        double *entries = column + plan->alike[j];
        store(entries, count, COMBINED(how, load(entries, count), operand));
    }
}

FG_INLINE void combine_by(const fg_table *table, fg_combination how, const double *operand,
                          const size_t *strides) {
    if (table->size <= MOST_SCALAR) {
        list_offsets(table, 0, strides);
        for (size_t i = 0; i < table->size; i++) {
            table->entries[i] = COMBINED(how, table->entries[i], operand[table->offsets[i]]);
        }
        return;
    }
    const row_plan plan = plan_rows(table, strides);
    for (size_t i = 0; i < plan.distinct_count; i++) {
        double *entries = table->entries + plan.distinct[i];
        const double *row = operand + plan.starts[i];
        size_t at = 0;
        for (; at + FG_WIDTH <= plan.length; at += FG_WIDTH) {
            combine_column(&plan, how, entries + at, FG_WIDTH, fetch(&plan, row, at, FG_WIDTH));
        }
        if (at < plan.length) {
            const size_t count = plan.length % FG_WIDTH;
            combine_column(&plan, how, entries + at, count, fetch(&plan, row, at, count));
        }
    }
}

static void combine(const fg_table *table, fg_combination how, const double *operand,
                    const size_t *strides) {
    if (how == FG_COPY) {
        combine_by(table, FG_COPY, operand, strides);
    } else if (how == FG_MULTIPLY) {
        combine_by(table, FG_MULTIPLY, operand, strides);
    } else {
        combine_by(table, FG_ADD, operand, strides);
    }
}

/* Adds a column's sum to a row of sums, or returns it if the row is one number. */
FG_INLINE fg_vector project_column(const row_plan *plan, const double *entries, double *row,
                                   size_t at, size_t count) {
    fg_vector sum = load(entries + at, count);
    for (size_t j = 1; j < plan->alike_count; j++) {
        sum += load(entries + at + plan->alike[j], count);
    }
    if (plan->kind == CONSTANT) {
        return sum;
    }
    if (plan->kind == PACKED) {
        store(row + at, count, load(row + at, count) + sum);
    } else {
#pragma GCC unroll 8
        for (size_t lane = 0; lane < count; lane++) {
            row[plan->along[at + lane]] += sum[lane];
        }
    }
    return fg_splat(0);
}

static void project(const fg_table *table, double *sums, const size_t *strides) {
    if (table->size <= MOST_SCALAR) {
        list_offsets(table, 0, strides);
        for (size_t i = 0; i < table->size; i++) {
            sums[table->offsets[i]] += table->entries[i];
        }
        return;
    }
    const row_plan plan = plan_rows(table, strides);
    for (size_t i = 0; i < plan.distinct_count; i++) {
        const double *entries = table->entries + plan.distinct[i];
        double *row = sums + plan.starts[i];
        fg_vector total = fg_splat(0);
        size_t at = 0;
        for (; at + FG_WIDTH <= plan.length; at += FG_WIDTH) {
            total += project_column(&plan, entries, row, at, FG_WIDTH);
        }
        if (at < plan.length) {
            total += project_column(&plan, entries, row, at, plan.length % FG_WIDTH);
        }
        if (plan.kind == CONSTANT) {
            row[0] += fg_sum_across(total);
        }
    }
}

FG_INLINE fg_vector column_most(const fg_table *table, size_t width, size_t at, size_t count,
                                fg_vector most) {
    for (size_t i = at; i < table->size; i += width) {
        most = fg_max(most, load(table->entries + i, count));
    }
    return most;
}

static void fold_best(const fg_table *table, size_t width, double *best) {
    for (size_t at = 0; at < width; at += FG_WIDTH) {
        const size_t count = fg_min_size(FG_WIDTH, width - at);
        store(best + at, count, column_most(table, width, at, count, load(best + at, count)));
    }
}

static void fold_logs(const fg_table *table, size_t width, double *sums) {
    for (size_t at = 0; at < width; at += FG_WIDTH) {
        const size_t count = fg_min_size(FG_WIDTH, width - at);
        const fg_vector before = load(sums + at, count);
        const fg_vector most =
            column_most(table, width, at, count, fg_max(before, fg_splat(-DBL_MAX)));
        fg_vector sum = fg_exp(before - most);
        for (size_t i = at; i < table->size; i += width) {
            sum += fg_exp(load(table->entries + i, count) - most);
        }
        store(sums + at, count, most + fg_log(sum));
    }
}

static fg_table_range range(size_t n, const double *x) {
    fg_vector least = fg_splat(INFINITY);
    fg_vector most = fg_splat(0);
    for (size_t at = 0; at < n; at += FG_WIDTH) {
        const fg_vector some = load(x + at, fg_min_size(FG_WIDTH, n - at));
        least = fg_min(least, fg_select(some > 0, some, fg_splat(INFINITY)));
        most = fg_max(most, some);
    }
    return (fg_table_range){-fg_max_across(-least), fg_max_across(most)};
}

static void rescale(size_t n, double scale, double shift, double *x) {
#pragma omp simd
    for (size_t i = 0; i < n; i++) {
        x[i] = scale * x[i] + shift;
    }
}

static void divide(size_t n, const double *above, double scale, double *x) {
    for (size_t at = 0; at < n; at += FG_WIDTH) {
        const size_t count = fg_min_size(FG_WIDTH, n - at);
        const fg_vector below = fg_max(load(x + at, count), fg_splat(DBL_MIN));
        store(x + at, count, load(above + at, count) / below * scale);
    }
}

static void divide_logs(size_t n, const double *above, double shift, double *x) {
    for (size_t at = 0; at < n; at += FG_WIDTH) {
        const size_t count = fg_min_size(FG_WIDTH, n - at);
        const fg_vector below = fg_max(load(x + at, count) - shift, fg_splat(-DBL_MAX));
        store(x + at, count, fg_log(load(above + at, count)) - below);
    }
}

const fg_table_kernels FG_KERNELS(fg_tables) = {.combine = combine,
                                                .project = project,
                                                .fold_logs = fold_logs,
                                                .fold_best = fold_best,
                                                .range = range,
                                                .rescale = rescale,
                                                .divide = divide,
                                                .divide_logs = divide_logs};
