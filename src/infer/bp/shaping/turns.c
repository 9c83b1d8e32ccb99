/* The sequential schedule under priorities.
 *
 * News crosses a link in one sweep only if it is sent after what it depends on, and a term's two
 * directions depend on opposite things. So a term whose edges differ in priority has two turns: one
 * for the upper half of their range, at its top, and one for the rest, at theirs. Each turn costs a
 * whole update, which is why there are no more. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "infer/bp/shaping/general.h"

/* The turn of a term's edges whose priorities are from `lowest` to below `limit`. */
static fg_turn turn_within(const fg_passing *passing, uint32_t term, double lowest, double limit) {
    const uint32_t *edges = &passing->network->first_edge[term];
    fg_turn turn = {term, INFINITY, -INFINITY};
    for (uint32_t edge = edges[0]; edge < edges[1]; edge++) {
        const double priority = fg_priority_at(passing, edge);
        if (priority >= lowest && priority < limit) {
            turn.lowest = fmin(turn.lowest, priority);
            turn.highest = fmax(turn.highest, priority);
        }
    }
    return turn;
}

static int by_falling_priority(const void *first, const void *second) {
    const fg_turn *a = first;
    const fg_turn *b = second;
    if (a->highest != b->highest) {
        return a->highest > b->highest ? -1 : 1;
    }
    return (a->term > b->term) - (a->term < b->term);
}

static fg_status list_turns(const fg_passing *passing) {
    fg_shaping *shaping = passing->shaping;
    FG_TRY(fg_spend(passing->context, 100.0 * passing->edge_count));
    shaping->turn_count = 0;
    for (uint32_t term = 0; term < passing->network->term_count; term++) {
        if (fg_arity(passing->network, term) == 1) {
            continue;
        }
        const fg_turn all = turn_within(passing, term, 0, INFINITY);
        const double middle = (all.lowest + all.highest) / 2;
        shaping->turns[shaping->turn_count++] = turn_within(passing, term, middle, INFINITY);
        if (all.lowest < middle) {
            shaping->turns[shaping->turn_count++] = turn_within(passing, term, 0, middle);
        }
    }
    qsort(shaping->turns, shaping->turn_count, sizeof(fg_turn), by_falling_priority);
    return FG_OK;
}

fg_status fg_take_turns(fg_passing *passing, double damping, double *residual) {
    fg_shaping *shaping = passing->shaping;
    const double *priorities = shaping->controls.values[FG_PRIORITY];
    const size_t bytes = passing->edge_count * sizeof *priorities;
    if (memcmp(priorities, shaping->sorted_by, bytes) != 0) {
        memcpy(shaping->sorted_by, priorities, bytes);
        FG_TRY(list_turns(passing));
    }
    fg_status status = FG_OK;
    for (size_t i = 0; i < shaping->turn_count && status == FG_OK; i++) {
        shaping->turn = &shaping->turns[i];
        status = fg_passing_update(passing, shaping->turn->term, damping, residual);
    }
    shaping->turn = NULL;
    return status;
}
