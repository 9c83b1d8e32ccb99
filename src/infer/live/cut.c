/* Which rows belong to the older part, and which unknowns it shares with the rest. */
#include <stdlib.h>

#include "base/memory.h"
#include "base/sets.h"
#include "infer/live/live.h"
#include "math/dense.h"

enum { MOST_BOUNDARY = 4096 };

typedef struct {
    fg_context *context;
    const fg_graph *graph;
    fg_arena *arena;
    fg_cut cut;
} cutter;

static const fg_reference *reference_of(const fg_factor *factor, int index) {
    const fg_argument *argument = &factor->arguments[index];
    return argument->source == FG_FROM_VARIABLE ? &argument->reference : NULL;
}

/* One past the last of `count` rows in which the reference is below `dropped`. */
static size_t rows_below(const fg_reference *reference, size_t count, size_t dropped) {
    if (dropped == 0 || count == 0) {
        return 0;
    }
    if (reference->index || reference->step < 0) {
        while (count > 0 && fg_element(reference, count - 1) >= dropped) {
            count--;
        }
        return count;
    }
    const size_t start = (size_t)reference->start;
    if (start >= dropped || reference->single) {
        return start < dropped ? count : 0;
    }
    return fg_min_size(count, (dropped - start - 1) / (size_t)reference->step + 1);
}

static fg_extent span_in_rows(const fg_factor *factor, int index, size_t rows) {
    fg_reference reference = factor->arguments[index].reference;
    reference.count =
        reference.single || factor->arguments[index].by_state ? reference.count : rows;
    return fg_extent_of(&reference);
}

static void take_rows(cutter *self, size_t id, size_t rows) {
    const fg_factor *factor = fg_factor_at(self->graph, id);
    self->cut.rows[id] = rows;
    for (int i = 0; rows > 0 && factor->type->role != FG_ROLE_DATA && i < factor->argument_count;
         i++) {
        if (reference_of(factor, i)) {
            size_t *reached = &self->cut.reached[reference_of(factor, i)->variable];
            *reached = fg_max_size(*reached, span_in_rows(factor, i, rows).end);
        }
    }
}

static fg_status take_older_rows(cutter *self, size_t id, const fg_factor *factor) {
    size_t rows = 0;
    for (int i = 0; i < factor->argument_count; i++) {
        const fg_reference *reference = reference_of(factor, i);
        if (reference) {
            FG_TRY(fg_spend(self->context, 20 + (reference->index ? (double)factor->count : 0)));
            rows = fg_max_size(
                rows, rows_below(reference, factor->count, self->cut.dropped[reference->variable]));
        }
    }
    take_rows(self, id, rows);
    return FG_OK;
}

static bool has_unknowns(const fg_graph *graph, size_t id, fg_extent span) {
    return !fg_parameter_of(graph, id) && fg_has_gaps(graph, id, span);
}

/* Whether a factor is a constant, or says something of the boundary's static unknowns alone. The
 * older part may need it to determine them, and an earlier summary must not be left to pile up. */
static bool belongs_with_older(const cutter *self, const fg_factor *factor) {
    bool has_variables = false;
    bool on_boundary = false;
    for (int i = 0; i < factor->argument_count; i++) {
        if (!reference_of(factor, i)) {
            continue;
        }
        const size_t id = reference_of(factor, i)->variable;
        if (self->cut.dropped[id] > 0 || fg_variable_at(self->graph, id)->has_grown) {
            return false;
        }
        const fg_extent span = span_in_rows(factor, i, factor->count);
        const bool unknown = has_unknowns(self->graph, id, span);
        if (unknown && span.end > self->cut.reached[id]) {
            return false;
        }
        has_variables = true;
        on_boundary |= unknown;
    }
    return on_boundary || !has_variables;
}

static fg_status divide_rows(cutter *self) {
    const size_t slots = fg_factor_slots(self->graph);
    for (size_t id = 0; id < slots; id++) {
        const fg_factor *factor = fg_factor_at(self->graph, id);
        FG_TRY(factor ? take_older_rows(self, id, factor) : FG_OK);
    }
    for (size_t id = 0; id < slots; id++) {
        const fg_factor *factor = fg_factor_at(self->graph, id);
        if (factor && factor->type->role == FG_ROLE_DENSITY && self->cut.rows[id] == 0 &&
            factor->count > 0 && belongs_with_older(self, factor)) {
            take_rows(self, id, factor->count);
        }
    }
    return FG_OK;
}

/* Joins the variables whose unknowns meet in the older part. */
static fg_status find_groups(const cutter *self, uint32_t *groups) {
    const size_t count = fg_variable_slots(self->graph);
    bool *unknown = FG_TAKE(self->arena, bool, count);
    FG_TRY(self->arena->status);
    for (size_t id = 0; id < count; id++) {
        FG_TRY(fg_spend(self->context,
                        (double)(self->cut.reached[id] * fg_variable_at(self->graph, id)->size)));
        unknown[id] = has_unknowns(self->graph, id, (fg_extent){0, self->cut.reached[id]});
    }
    for (size_t id = 0; id < fg_factor_slots(self->graph); id++) {
        const fg_factor *factor = fg_factor_at(self->graph, id);
        const fg_reference *first = NULL;
        for (int i = 0; self->cut.rows[id] > 0 && i < factor->argument_count; i++) {
            const fg_reference *reference = reference_of(factor, i);
            if (reference && unknown[reference->variable]) {
                first = first ? first : reference;
                fg_sets_join(groups, first->variable, reference->variable);
            }
        }
    }
    return FG_OK;
}

static fg_status list_boundary(const cutter *self, size_t id, uint32_t group, size_t *capacity,
                               live_summary *summary) {
    const fg_variable *variable = fg_variable_at(self->graph, id);
    for (size_t element = self->cut.dropped[id]; element < self->cut.reached[id]; element++) {
        FG_TRY(fg_spend(self->context, 20 + (double)variable->size));
        if (!has_unknowns(self->graph, id, (fg_extent){element, element + 1})) {
            continue;
        }
        if (summary->boundary_count == MOST_BOUNDARY) {
            return FG_FAIL(&self->context->error, FG_DECLINED,
                           "they bear on over %d unknowns that stay", MOST_BOUNDARY);
        }
        summary->boundary = fg_arena_grow(self->arena, summary->boundary, capacity,
                                          summary->boundary_count + 1, sizeof(live_element));
        double *known = FG_TAKE(self->arena, double, variable->size);
        FG_TRY(self->arena->status);
        fg_read_data(self->graph, id, element, 1, known);
        summary->boundary[summary->boundary_count++] =
            (live_element){variable, element, known, group};
    }
    return FG_OK;
}

static int by_group(const void *a, const void *b) {
    const live_element *one = a;
    const live_element *other = b;
    if (one->group != other->group) {
        return one->group < other->group ? -1 : 1;
    }
    if (one->variable != other->variable) {
        return one->variable->id < other->variable->id ? -1 : 1;
    }
    return (one->element > other->element) - (one->element < other->element);
}

fg_status fg_live_cut(fg_context *context, const fg_graph *graph, size_t *dropped, fg_arena *arena,
                      live_summary *summary) {
    const size_t count = fg_variable_slots(graph);
    cutter self = {context,
                   graph,
                   arena,
                   {dropped, fg_arena_copy(arena, dropped, count, sizeof *dropped),
                    FG_ZEROS(arena, size_t, fg_factor_slots(graph))}};
    uint32_t *groups = fg_sets_new(arena, count);
    FG_TRY(arena->status);
    FG_TRY(divide_rows(&self));
    FG_TRY(find_groups(&self, groups));
    *summary = (live_summary){.cut = self.cut};
    size_t capacity = 0;
    for (uint32_t id = 0; id < count; id++) {
        FG_TRY(list_boundary(&self, id, fg_sets_root(groups, id), &capacity, summary));
    }
    if (summary->boundary_count > 1) {
        qsort(summary->boundary, summary->boundary_count, sizeof(live_element), by_group);
    }
    return FG_OK;
}
